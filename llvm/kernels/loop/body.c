/* The loop kernel: each thread makes one vector of every output, or a stack of them. */
#include "kernel/loop/layout.h"
#include "llvm/kernels/frame.h"

static void emit_outputs(const kernel_frame *at, expressions offsets)
{
    emit_outputs_at(at, offsets, NULL);
}

void emit_loop_body(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const kernel_layout *layout = emitter->kernel->layout;
    if (!layout->loop) {
        for_flat_tiles(at, emit_outputs);
        return;
    }
    const int tile = layout->loop->height * layout->vector;
    const int64_t threads = layout->problem.elements / tile;
    const index_expression *in_grid =
        index_combine(indices, emitter->kernel->threads, at->block, at->thread);
    ELEMENT_IF (emitter, index_below(indices, in_grid, threads)) {
        const index_expression *thread =
            element_variable(emitter, element_index(emitter, in_grid), threads);
        expressions offsets = {NEW_ARRAY(emitter->memory, const index_expression *, tile), tile};
        loop_offsets(indices, layout->loop, layout->vector, thread, offsets.items);
        ELEMENT_IF (emitter, frame_may_need_any(at, offsets))
            emit_outputs(at, offsets);
    }
}
