/* The loop kernel: each thread makes one vector of every output, or a stack of them. */
#include "kernel/loop/layout.h"
#include "llvm/kernels/frame.h"

static void emit_outputs(const kernel_frame *at, expressions offsets)
{
    element_emitter *emitter = at->emitter;
    const hlo_instructions outputs = emitter->kernel->tiling->analysis.outputs;
    tile_layout *layouts = NEW_ARRAY(emitter->memory, tile_layout, outputs.count);
    const ir_value **values = NEW_ARRAY(emitter->memory, const ir_value *, outputs.count);

    /* Every load comes before the first store, since an output may lie where an operand does. */
    for (int i = 0; i < outputs.count; i++) {
        layouts[i] = layout_at_offsets(emitter, offsets, hlo_sizes(outputs.items[i]));
        values[i] = element_emit(emitter, outputs.items[i], layouts[i]);
    }
    for (int i = 0; i < outputs.count; i++)
        element_store(emitter, at->outputs[i], outputs.items[i]->shape, layouts[i], NULL,
                      values[i]);
}

void emit_loop_body(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const plan_tiling *tiling = emitter->kernel->tiling;
    if (!tiling->loop) {
        for_flat_tiles(at, emit_outputs);
        return;
    }
    const int tile = tiling->loop->height * tiling->vector;
    const int64_t threads = tiling->analysis.elements / tile;
    const index_expression *in_grid =
        index_combine(indices, emitter->kernel->threads, at->block, at->thread);
    ELEMENT_IF (emitter, index_below(indices, in_grid, threads)) {
        const index_expression *thread =
            element_variable(emitter, element_index(emitter, in_grid), threads);
        expressions offsets = {NEW_ARRAY(emitter->memory, const index_expression *, tile), tile};
        loop_offsets(indices, tiling->loop, tiling->vector, thread, offsets.items);
        emit_outputs(at, offsets);
    }
}
