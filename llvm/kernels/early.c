/* What a kernel does while the ones before it still run (PTX ISA, "griddepcontrol"). */
#include "base/integer.h"
#include "llvm/formula.h"
#include "llvm/kernels/frame.h"
#include "llvm/tensor.h"

/* L2 serves the whole device, so it does not matter which block asks for what. Those that start
 * first each take an equal piece. */
static void prefetch_start(const kernel_frame *at, LLVMValueRef array, int64_t bytes)
{
    element_emitter *emitter = at->emitter;
    ir_builder *ir = emitter->ir;
    const plan_kernel *kernel = emitter->kernel;
    const int64_t blocks = minimum(kernel->blocks, kernel->tiling->analysis.scope.multiprocessors);
    const int64_t piece = round_up(ceiling_divide(bytes, blocks), CACHE_LINE_BYTES);
    ELEMENT_IF (emitter, index_below(emitter->indices, at->block, ceiling_divide(bytes, piece))) {
        const ir_value first =
            times(ir, ir_resize(ir, element_index(emitter, at->block), HLO_U32), (double)piece);
        const ir_value left = ir_subtract(ir, like(ir, first, (double)bytes), first);
        tensor_prefetch_bytes(ir, gpu_element_address(ir, array, HLO_U8, first),
                              ir_minimum(ir, left, like(ir, first, (double)piece)));
    }
}

void frame_prefetch_weights(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    const plan_kernel *kernel = emitter->kernel;
    ELEMENT_IF (emitter, index_below(emitter->indices, at->thread, 1))
        for (int i = 0; i < kernel->operand_count; i++) {
            const int64_t bytes = kernel->early_operands[i].prefetched_bytes;
            if (bytes >= CACHE_LINE_BYTES)
                prefetch_start(at, emitter->operands[i], bytes - bytes % WIDEST_ACCESS_BYTES);
        }
}

void frame_await(const kernel_frame *at)
{
    if (!at->must_await || !*at->must_await)
        return;
    ir_builder *ir = at->emitter->ir;
    LLVMTypeRef nothing = LLVMVoidTypeInContext(ir->context);
    ir_call(ir, "llvm.nvvm.griddepcontrol.wait", nothing, NULL, 0);
    ir_call(ir, "llvm.nvvm.griddepcontrol.launch.dependents", nothing, NULL, 0);
    *at->must_await = false;
}
