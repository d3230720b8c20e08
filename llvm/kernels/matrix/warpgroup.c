#include "llvm/kernels/matrix/warpgroup.h"

#include "llvm/tensor.h"

#include <string.h>

typedef const index_expression *expression;

enum { GROUP_ROWS = WARPGROUP_WARPS * FRAGMENT_ROWS };

static group_operand describe(const warp_tile *tile, panel from, expression line, int offset,
                              int slice)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const panel_plan *planned = from.planned;
    const int span_bytes = planned->span * hlo_type_bytes(planned->type);
    expression depth = index_constant(indices, (int64_t)slice * slice_depth(tile));
    expression place =
        panel_plain_offset(indices, planned, index_affine(indices, 1, line, offset), depth);
    const ir_value first = tensor_descriptor(
        emitter->ir, shared_at(emitter, from.base, index_varying_part(indices, place)), span_bytes,
        planned->is_depth_minor ? WIDEST_ACCESS_BYTES : planned->major * span_bytes);
    return (group_operand){
        NULL, tensor_advance_descriptor(emitter->ir, first, (int)index_constant_term(place)),
        !planned->is_depth_minor,
        planned->is_depth_minor ? SLICE_BYTES : slice_depth(tile) * span_bytes};
}

/* Two siblings' panels may lie as one of twice the lines would. One wgmma then takes both, and
 * reads the rows once. */
static bool lie_as_one(const warp_tile *tiles, int count, const panel *rights)
{
    enum { WIDEST_WGMMA = 256 };
    REQUIRE(count == 2 && tiles->down == 1 && rights[0].base == rights[1].base);
    const panel_plan *first = rights[0].planned, *second = rights[1].planned;
    return 2 * first->lines <= WIDEST_WGMMA && first->is_depth_minor == second->is_depth_minor &&
           first->span == second->span && (!first->is_depth_minor || first->span == first->depth) &&
           second->offset - first->offset ==
               first->lines * first->depth * hlo_type_bytes(first->type);
}

void multiply_slices_by_group(const warp_tile *tiles, int count, ir_value *words, panel left,
                              const panel *rights, slice_range slices, bool adds)
{
    element_emitter *emitter = tiles->emitter;
    const int each = tiles->across * FRAGMENT_ELEMENTS;
    expression first_row = index_affine(emitter->indices, GROUP_ROWS,
                                        index_divide(emitter->indices, tiles->row, GROUP_ROWS), 0);
    const int per_tile = tiles->sums.count;
    ir_value *sums = NEW_ARRAY(emitter->memory, ir_value, count * per_tile);
    for (int i = 0; i < count; i++)
        memcpy(&sums[i * per_tile], carried_get(emitter, tiles[i].sums),
               (size_t)per_tile * sizeof *sums);

    const int together = lie_as_one(tiles, count, rights) ? 2 : 1;
    group_products products = {0};
    for (int nth = 0; nth < slices.count; nth++) {
        const int slice = slices.first + nth;
        for (int down = 0; down < tiles->down; down++) {
            const group_operand rows =
                words ? (group_operand){&words[(nth * tiles->down + down) * LEFT_WORDS]}
                      : describe(tiles, left, first_row, down * tiles->row_step, slice);
            for (int i = 0; i < count; i += together)
                PUSH(emitter->memory, &products,
                     (group_product){rows, describe(tiles, rights[i], tiles->column, 0, slice),
                                     i * per_tile + down * each, adds || slice > 0});
        }
    }
    tensor_multiply_group(emitter->ir, tiles->engine, together * tiles->across * FRAGMENT_COLUMNS,
                          products, slices.trips, sums, count * per_tile);
    for (int i = 0; i < count; i++)
        carried_set(emitter, tiles[i].sums, &sums[i * per_tile]);
}

void multiply_by_group(const warp_tile *tiles, int count, ir_value *words, panel left,
                       const panel *rights, bool adds)
{
    const slice_range all = {0, rights->planned->depth / slice_depth(tiles), 1};
    multiply_slices_by_group(tiles, count, words, left, rights, all, adds);
}

static bool has_even_slices(const panel_plan *planned)
{
    return !planned->is_depth_minor || planned->span == planned->depth;
}

/* A trip's own instructions must take less time than its products. */
int multiply_in_trips(const warp_tile *tiles, int count, panel left, const panel *rights)
{
    enum { FEWEST_SUMS = 64, MOST_PENDING_GROUPS = 7 };
    const int slices = left.planned->depth / slice_depth(tiles);
    bool loops = count * tiles->sums.count >= FEWEST_SUMS && slices <= MOST_PENDING_GROUPS &&
                 has_even_slices(left.planned);
    for (int i = 0; i < count; i++)
        loops &= has_even_slices(rights[i].planned);
    const slice_range range = {0, loops ? 1 : slices, loops ? slices : 1};
    multiply_slices_by_group(tiles, count, NULL, left, rights, range, true);
    return range.trips;
}

void await_tiles(const warp_tile *tiles, int count)
{
    if (count == 0 || tiles->engine->unit != UNIT_WGMMA)
        return;
    tensor_await_products(tiles->emitter->ir, 0);
    for (const warp_tile *tile = tiles; tile < tiles + count; tile++) {
        ir_value *sums = carried_get(tile->emitter, tile->sums);
        tensor_pin(tile->emitter->ir, sums, tile->sums.count);
        carried_set(tile->emitter, tile->sums, sums);
    }
}
