#include "llvm/kernels/gemm/issuer.h"

#include "kernel/gemm/layout.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/tensor_memory.h"

static int product_count(const plan_kernel *kernel)
{
    const gemm_findings *found = kernel->layout->problem.findings.gemm;
    return found->outputs.products.count;
}

static ir_value first_column(const pipeline *self, slot_use use, int product)
{
    ir_builder *ir = self->at->emitter->ir;
    const plan_kernel *kernel = self->at->emitter->kernel;
    return times(ir, plus(ir, times(ir, use.slot, product_count(kernel)), product),
                 kernel->config.columns);
}

void issue_turn(pipeline *issuer, const main_loop *loop)
{
    ir_builder *ir = issuer->at->emitter->ir;
    const plan_kernel *kernel = issuer->at->emitter->kernel;
    const slot_use use = slot_next(issuer, 1);
    slot_await_return(issuer, use, WHOLE_SLOT);
    PIPELINE_FOR(issuer, step, loop)
    {
        held_product product = {&kernel->layout->gemm->engine,
                                .left = pipeline_panel(issuer, &step, 0),
                                .adds = ir_compare(ir, HLO_NE, step.loop.counter, loop->first)};
        if (product.engine->scale_block) {
            product.scales = &issuer->planned->panels[2];
            product.scale_column = issuer->planned->tensor_memory.slots * kernel->config.columns;
        }
        for (int i = 0; i < product_count(kernel); i++) {
            product.column = first_column(issuer, use, i);
            product.right = pipeline_panel(issuer, &step, 1 + i);
            issue_product(issuer, &product);
        }
    }
    slot_publish(issuer, use);
}

/* A warp can reach only the quarter of the lanes that its number gives, so two share each. */
void collect_turn(pipeline *reader, const main_loop *loop, warp_tile *tiles)
{
    element_emitter *emitter = reader->at->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const int count = product_count(emitter->kernel);
    const index_expression *run =
        index_combine(indices, 2, index_modulo(indices, reader->warp, WARPGROUP_WARPS),
                      index_divide(indices, reader->warp, WARPGROUP_WARPS));
    for (int i = 0; i < count; i++)
        tiles[i].row = index_affine(indices, FRAGMENT_ROWS, run, 0);
    const slot_use use = slot_next(reader, 1);
    slot_await_result(reader, use);
    ELEMENT_IF (emitter, as_condition(emitter, ir_compare(ir, HLO_LT, loop->first, loop->limit)))
        for (int i = 0; i < count; i++)
            load_held_tile(reader, &tiles[i], first_column(reader, use, i));
    slot_return(reader, use, WHOLE_SLOT);
}
