#include "llvm/kernels/matrix/warp_tile.h"

typedef const index_expression *expression;

warp_tile warp_tile_create(const pipeline *self, const matrix_engine *engine, int rows, int columns,
                           int warps_across)
{
    element_emitter *emitter = self->at->emitter;
    index_context *indices = emitter->indices;
    warp_tile tile = {emitter, engine, self->lane};
    tile.row_step = self->planned->warps / warps_across * FRAGMENT_ROWS;
    tile.down = rows / tile.row_step;
    tile.across = columns / warps_across / FRAGMENT_COLUMNS;
    tile.row =
        index_affine(indices, FRAGMENT_ROWS, index_divide(indices, self->warp, warps_across), 0);
    tile.column = index_affine(indices, columns / warps_across,
                               index_modulo(indices, self->warp, warps_across), 0);
    const int count = tile.down * tile.across * FRAGMENT_ELEMENTS;
    ir_value *zeros = NEW_ARRAY(emitter->memory, ir_value, count);
    for (int i = 0; i < count; i++)
        zeros[i] = ir_constant(emitter->ir, engine->accumulator, 0);
    tile.sums = carry_values(emitter, zeros, count);
    return tile;
}

expression by_lane(const warp_tile *tile, expression first, int scale, int divisor, int modulus,
                   int offset)
{
    index_context *indices = tile->emitter->indices;
    expression digit = index_modulo(indices, index_divide(indices, tile->lane, divisor), modulus);
    return index_combine(indices, scale, digit, index_affine(indices, 1, first, offset));
}

expression warp_tile_row(const warp_tile *tile, int element)
{
    const int fragment = element / FRAGMENT_ELEMENTS / tile->across;
    return by_lane(tile, tile->row, 1, 4, 8, fragment * tile->row_step + element / 2 % 2 * 8);
}

expression warp_tile_column(const warp_tile *tile, int element)
{
    const int fragment = element / FRAGMENT_ELEMENTS % tile->across;
    return by_lane(tile, tile->column, 2, 1, 4, fragment * FRAGMENT_COLUMNS + element % 2);
}

expression warp_tile_line(const warp_tile *tile, expression row, expression nth)
{
    index_context *indices = tile->emitter->indices;
    if (tile->lines_in_word < 4)
        return index_combine(indices, 1, row, nth);
    expression fragment = index_divide(indices, row, FRAGMENT_ROWS);
    expression word = index_combine(indices, FRAGMENT_ROWS / 2, index_divide(indices, fragment, 2),
                                    index_divide(indices, nth, 2));
    expression pair = index_combine(indices, 2, word, index_modulo(indices, fragment, 2));
    return index_combine(indices, 2, pair, index_modulo(indices, nth, 2));
}

int slice_depth(const warp_tile *tile)
{
    return SLICE_BYTES / hlo_type_bytes(tile->engine->types[0]);
}
