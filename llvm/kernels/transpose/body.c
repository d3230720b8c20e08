/* The transpose kernel: a tile passes through shared memory, so that lanes run down it as they read
 * and across it as they write. A thread turns its patch over in registers, so accesses are wide on
 * both sides, in both memories.
 *
 * In shared memory, each row of patches is rotated by its number. A warp then meets each bank once,
 * whichever way its lanes run. */
#include "base/integer.h"
#include "kernel/transpose/layout.h"
#include "llvm/kernels/frame.h"

typedef const index_expression *expression;

/* A thread's elements: where they are in the result and in the tile, and whether they exist. */
typedef struct {
    expressions offsets, exists;
    tile_layout slots;
} patches;

static hlo_list tile_sizes(arena *memory, const transpose_tiling *tiling)
{
    return hlo_list_copy(
        memory, HLO_LIST(tiling->side, tiling->patch_height, tiling->side, tiling->patch_width));
}

/* The patch at a row and a column of the block's tile. One past an edge is a copy of another. */
static void add_patch(const kernel_frame *at, patches *all, expression row, expression column)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const transpose_tiling *tiling = emitter->kernel->layout->transpose;
    const transpose_findings *found = emitter->kernel->layout->problem.findings.transpose;
    const int64_t counts[] = {found->height / tiling->patch_height,
                              found->width / tiling->patch_width};
    const index_point *tile =
        index_delinearize(indices, at->block,
                          HLO_LIST(found->batch, ceiling_divide(counts[0], tiling->side),
                                   ceiling_divide(counts[1], tiling->side)));

    expression patch[] = {row, column}, exists = index_constant(indices, 1);
    for (int axis = 0; axis < 2; axis++) {
        expression position =
            index_combine(indices, tiling->side, tile->items[1 + axis], patch[axis]);
        exists = index_both(indices, exists, index_below(indices, position, counts[axis]));
        position = index_confine(indices, position, counts[axis]);
        patch[axis] = element_variable(emitter, element_index(emitter, position), counts[axis]);
    }
    expression first =
        index_combine(indices, found->height * found->width, tile->items[0],
                      index_combine(indices, tiling->patch_height * found->width, patch[0],
                                    index_affine(indices, tiling->patch_width, patch[1], 0)));
    expression rotated =
        index_modulo(indices, index_combine(indices, 1, row, column), tiling->side);

    for (int i = 0; i < tiling->patch_height; i++) {
        for (int j = 0; j < tiling->patch_width; j++) {
            expression slot[] = {row, index_constant(indices, i), rotated, NULL};
            slot[3] = index_constant(indices, j);
            PUSH(emitter->memory, &all->slots, index_point_of(indices, slot, COUNT_OF(slot)));
            PUSH(emitter->memory, &all->offsets,
                 index_affine(indices, 1, first, i * found->width + j));
            PUSH(emitter->memory, &all->exists, exists);
        }
    }
}

static patches patches_of_thread(const kernel_frame *at, bool lanes_run_down)
{
    index_context *indices = at->emitter->indices;
    const int side = at->emitter->kernel->layout->transpose->side;
    expression fast = index_modulo(indices, at->thread, side);
    patches all = {0};
    for (int first = 0; first < side; first += at->emitter->kernel->threads / side) {
        expression slow = index_affine(indices, 1, index_divide(indices, at->thread, side), first);
        add_patch(at, &all, lanes_run_down ? fast : slow, lanes_run_down ? slow : fast);
    }
    return all;
}

static void move_tiles(const kernel_frame *at, const patches *own, bool is_inward)
{
    element_emitter *emitter = at->emitter;
    const kernel_layout *layout = emitter->kernel->layout;
    int offset = 0;
    FOR_EACH (each, &layout->problem.heroes) {
        const hlo_instruction *transpose = *each;
        LLVMValueRef tile = bytes_on(emitter, at->shared, offset);
        const hlo_shape *shape = hlo_array_shape(emitter->memory, hlo_type_of(transpose),
                                                 tile_sizes(emitter->memory, layout->transpose));
        const tile_layout points = layout_at_offsets(emitter, own->offsets, hlo_sizes(transpose));
        if (is_inward)
            element_store(emitter, tile, shape, own->slots, NULL,
                          element_emit(emitter, transpose, points));
        else
            element_define(emitter, transpose, points,
                           element_load(emitter, tile, shape, own->slots, false));
        offset += transpose_tile_bytes(layout->transpose, hlo_type_of(transpose));
    }
}

static hlo_list tile_counts(const kernel_frame *at)
{
    const transpose_tiling *tiling = at->emitter->kernel->layout->transpose;
    const transpose_findings *found = at->emitter->kernel->layout->problem.findings.transpose;
    return hlo_list_copy(
        at->emitter->memory,
        HLO_LIST(found->batch,
                 ceiling_divide(found->height, (int64_t)tiling->side * tiling->patch_height),
                 ceiling_divide(found->width, (int64_t)tiling->side * tiling->patch_width)));
}

/* The offsets of a block's tile, and of what follows its rows where it overhangs. */
static expression span_tile(const kernel_frame *at, expression block, index_spans *spans)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const transpose_tiling *tiling = emitter->kernel->layout->transpose;
    const transpose_findings *found = emitter->kernel->layout->problem.findings.transpose;
    const int height = tiling->side * tiling->patch_height,
              width = tiling->side * tiling->patch_width;
    const index_point *tile = index_delinearize(indices, block, tile_counts(at));
    expression row = add_span(emitter, spans, index_affine(indices, height, tile->items[1], 0),
                              minimum(height, found->height));
    expression column = add_span(emitter, spans, index_affine(indices, width, tile->items[2], 0),
                                 minimum(width, found->width));
    row = index_combine(indices, found->height, tile->items[0], row);
    return index_combine(indices, found->width, row, column);
}

static void list_tile(const kernel_frame *at, expression block, made_elements *made)
{
    frame_add_outputs(at, span_tile(at, block, &made->spans), made);
}

static void transpose_tile(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    const patches read = patches_of_thread(at, true);
    move_tiles(at, &read, true);
    frame_barrier(at);
    const patches written = patches_of_thread(at, false);
    move_tiles(at, &written, false);

    const hlo_instructions outputs = emitter->kernel->layout->problem.outputs;
    for (int i = 0; i < outputs.count; i++) {
        const tile_layout layout =
            layout_at_offsets(emitter, written.offsets, hlo_sizes(outputs.items[i]));
        element_store(emitter, at->outputs[i], outputs.items[i]->shape, layout,
                      written.exists.items, element_emit(emitter, outputs.items[i], layout));
    }
}

static void emit_block(const kernel_frame *at)
{
    index_spans spans = {0};
    expression offset = span_tile(at, at->block, &spans);
    ELEMENT_IF (at->emitter, frame_may_need(at, offset, spans))
        transpose_tile(at);
}

void emit_transpose_body(const kernel_frame *at)
{
    frame_take_turns(at, (block_work){hlo_list_product(tile_counts(at)), 1, list_tile, emit_block});
}
