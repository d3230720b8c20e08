#include "llvm/kernels/gemm/early.h"

#include "kernel/gemm/layout.h"

static bool may_start_early(const kernel_frame *at)
{
    const kernel_layout *layout = at->emitter->kernel->layout;
    const pipeline_plan *planned = &layout->gemm->pipeline;
    if (layout->problem.prologue.reduces.count)
        REQUIRE(planned->has_producer
                    ? planned->prologue_warps || at->emitter->kernel->config.resident_vectors
                    : !at->kept);
    if (!layout->problem.prologue.reduces.count || planned->has_producer)
        REQUIRE(frame_is_early(at) &&
                (at->wait->is_for_each_warp ? layout->gemm->streams_once || at->is_task
                                            : !planned->has_producer));
    return gemm_may_load_early(at->emitter->kernel);
}

unsigned find_early_panels(const kernel_frame *at)
{
    if (!may_start_early(at))
        return 0;
    const plan_kernel *kernel = at->emitter->kernel;
    const gemm_findings *found = kernel->layout->problem.findings.gemm;
    const pipeline_plan *planned = &kernel->layout->gemm->pipeline;
    const load_path fill = planned->has_producer ? LOAD_TMA : LOAD_CP_ASYNC;
    unsigned panels = 0;
    for (int i = 0; i <= found->outputs.products.count; i++) {
        const matrix_operand *operand = &found->operands[i];
        if (!frame_is_early(at) ||
            frame_has_at_start(at, hlo_operand(operand->product, operand->side)))
            panels |= (unsigned)(planned->panels[i].fill == fill) << i;
        else if (i == 0 && kernel->config.raw_rows) /* the multipliers load their sides */
            return 0;
    }
    return panels;
}
