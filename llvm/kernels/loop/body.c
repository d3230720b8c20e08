/* The loop kernel: each thread makes one vector of every output, or a stack of them. */
#include "kernel/loop/layout.h"
#include "llvm/kernels/frame.h"

static void emit_outputs(const kernel_frame *at, expressions offsets)
{
    emit_outputs_at(at, offsets, NULL);
}

static void emit_block(const kernel_frame *at)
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

static void list_tile(const kernel_frame *at, const index_expression *thread, made_elements *made)
{
    const kernel_layout *layout = at->emitter->kernel->layout;
    const int tile = layout->loop->height * layout->vector;
    const index_expression **offsets =
        NEW_ARRAY(at->emitter->memory, const index_expression *, tile);
    loop_offsets(at->emitter->indices, layout->loop, layout->vector, thread, offsets);
    for (int i = 0; i < tile; i += layout->vector)
        frame_add_outputs(at, add_span(at->emitter, &made->spans, offsets[i], layout->vector),
                          made);
}

void emit_loop_body(const kernel_frame *at)
{
    const plan_kernel *kernel = at->emitter->kernel;
    const kernel_layout *layout = kernel->layout;
    const int64_t threads =
        flat_threads(&layout->problem, layout->vector) / (layout->loop ? layout->loop->height : 1);
    frame_take_turns(at, (block_work){threads, kernel->threads,
                                      layout->loop ? list_tile : frame_list_vectors, emit_block});
}
