/* Ragged dots, as one batched dot. The ragged dimension has m rows in g groups, and each group is
 * cut into tiles of one size. There are as many tiles as the worst sharing of the rows needs. Those
 * that are left over are not chosen by a select, from which the GEMM knows to skip them. With no
 * more rows than groups, as in a decoding step, each row is a tile. Either way, only the matrices
 * of groups that have rows are read. */
#include "expand/rules.h"

#include "base/integer.h"

typedef struct {
    int64_t batch, rows, groups, tile_rows, count;
    bool are_rows;               /* tile i is row i, so that nothing need move */
    hlo_instruction *ends;       /* [batch, groups, 1]: the row after each group */
    hlo_instruction *tile_ends;  /* the tile after each group */
    hlo_instruction *offsets;    /* a group's rows, less their slots in the tiles */
    hlo_instruction *tile_group; /* [batch, tiles, 1] */
} tiling;

/* For each of 0 ... n - 1, how many of the `ends` it has reached, as [batch, n, 1]. */
static hlo_instruction *find_groups(hlo_builder *builder, const tiling *tiles,
                                    hlo_instruction *ends, int64_t n)
{
    hlo_instruction *position = hlo_iota(builder, hlo_type_of(ends), HLO_LIST(1, n, 1), 1);
    ends = hlo_reshape(builder, ends, HLO_LIST(tiles->batch, 1, tiles->groups));
    hlo_instruction *reached = holds(builder, position, HLO_GE, ends);
    return reduce_along(builder, HLO_ADD, hlo_convert(builder, reached, hlo_type_of(ends)), 2);
}

static hlo_instruction *one_later(hlo_builder *builder, hlo_instruction *ends)
{
    return hlo_pad_along(builder, ends, hlo_scalar(builder, hlo_type_of(ends), 0), 1, 1, -1);
}

/* Where each group has a matrix, a tile is as tall as a GEMM's, or as a cluster's if groups are
 * long. If they are short, it holds nearly any, so that few matrices are read twice. */
static int64_t rows_for_matrix(int64_t rows, int64_t groups)
{
    enum { GEMM_ROWS = 128, LONG_GROUP = 384 };
    const int64_t mean = ceiling_divide(rows, groups);
    if (mean >= LONG_GROUP)
        return 2L * GEMM_ROWS;
    return mean == 1 ? 1 : minimum(minimum(next_power_of_two(2 * mean), GEMM_ROWS), rows);
}

/* `sizes` is [groups], or has a row of that for each of `batch`. Groups stop at the last row. An
 * empty group has `fewest` tiles, 0 or 1. */
static tiling make_tiling(hlo_builder *builder, hlo_instruction *sizes, int64_t batch, int64_t rows,
                          int fewest)
{
    const int64_t groups = hlo_size(sizes, hlo_rank(sizes) - 1);
    tiling tiles = {batch, rows, groups,
                    fewest ? ceiling_divide(rows, groups) : rows_for_matrix(rows, groups)};
    tiles.count = fewest ? 2 * groups : (rows + groups * (tiles.tile_rows - 1)) / tiles.tile_rows;
    tiles.are_rows = !fewest && tiles.tile_rows == 1;
    sizes = hlo_convert(builder, around_axis(builder, sizes, hlo_rank(sizes) - 1), HLO_S64);
    sizes = combine_number(builder, HLO_MAXIMUM,
                           stretch(builder, sizes, HLO_LIST(batch, groups, 1)), 0);
    sizes = combine_number(builder, HLO_MINIMUM, sizes, rows);
    tiles.ends =
        combine_number(builder, HLO_MINIMUM, accumulate_along(builder, HLO_ADD, sizes, 1), rows);
    tiles.ends =
        hlo_convert(builder, tiles.ends, index_type(2 * (rows + groups * tiles.tile_rows)));
    if (tiles.are_rows) {
        tiles.tile_group = find_groups(builder, &tiles, tiles.ends, rows);
        return tiles;
    }

    hlo_instruction *starts = one_later(builder, tiles.ends);
    hlo_instruction *counts = combine_number(
        builder, HLO_ADD, subtract(builder, tiles.ends, starts), tiles.tile_rows - 1);
    counts = combine_number(builder, HLO_MAXIMUM,
                            combine_number(builder, HLO_DIVIDE, counts, tiles.tile_rows), fewest);
    tiles.tile_ends = accumulate_along(builder, HLO_ADD, counts, 1);
    tiles.offsets = subtract(builder, starts,
                             combine_number(builder, HLO_MULTIPLY,
                                            one_later(builder, tiles.tile_ends), tiles.tile_rows));
    tiles.tile_group = find_groups(builder, &tiles, tiles.tile_ends, tiles.count);
    return tiles;
}

/* [batch, rows, width] as [batch, slots in all the tiles, width], with zeros past each group's end.
 */
static hlo_instruction *into_tiles(hlo_builder *builder, const tiling *tiles, hlo_instruction *x,
                                   int64_t width)
{
    x = hlo_reshape(builder, x, HLO_LIST(tiles->batch, tiles->rows, width));
    const int64_t count = tiles->count;
    const hlo_list by_slot = HLO_LIST(tiles->batch, count * tiles->tile_rows, 1);
    hlo_instruction *row = hlo_iota(builder, hlo_type_of(tiles->ends), by_slot, 1);
    row = hlo_reshape(builder, row, HLO_LIST(tiles->batch, count, tiles->tile_rows));
    row = add(builder, row, gather_along(builder, tiles->offsets, tiles->tile_group, 1));
    hlo_instruction *is_in_group =
        holds(builder, row, HLO_LT, gather_along(builder, tiles->ends, tiles->tile_group, 1));

    x = gather_along(builder, x, hlo_reshape(builder, row, by_slot), 1);
    return choose_number(builder, hlo_reshape(builder, is_in_group, by_slot), x, 0);
}

/* The same as [batch, tiles, rows of a tile, width], with no zeros, so that TMA can load it as it
 * lies. A tile runs on into the next group, and one that would pass the last row starts sooner. */
static hlo_instruction *as_slices(hlo_builder *builder, const tiling *tiles, hlo_instruction *x,
                                  int64_t width)
{
    x = hlo_reshape(builder, x, HLO_LIST(tiles->batch, tiles->rows, width));
    if (tiles->are_rows)
        return x;
    hlo_instruction *tile =
        positions_along(builder, tiles->tile_group, 1, hlo_type_of(tiles->ends));
    tile = combine_number(builder, HLO_MULTIPLY, tile, tiles->tile_rows);
    hlo_instruction *start =
        add(builder, tile, gather_along(builder, tiles->offsets, tiles->tile_group, 1));
    const hlo_indexing indexing = {.window = HLO_LIST(2, 3),
                                   .start_index_map = HLO_LIST(1),
                                   .operand_batching = HLO_LIST(0),
                                   .indices_batching = HLO_LIST(0),
                                   .index_vector_dimension = 2};
    return hlo_build(
        builder,
        &(hlo_request){HLO_GATHER, HLO_OPERANDS(x, start),
                       .attributes = {.indexing = indexing,
                                      .slice_sizes = HLO_LIST(1, tiles->tile_rows, width)}});
}

/* The reverse of that, with zeros past the last group. */
static hlo_instruction *out_of_slices(hlo_builder *builder, const tiling *tiles, hlo_instruction *x,
                                      int64_t width)
{
    hlo_instruction *group = find_groups(builder, tiles, tiles->ends, tiles->rows);
    if (!tiles->are_rows) {
        hlo_instruction *is_used = holds_number(builder, tiles->tile_group, HLO_LT, tiles->groups);
        is_used = hlo_reshape(builder, is_used, HLO_LIST(tiles->batch, tiles->count, 1, 1));
        is_used = stretch(builder, is_used, hlo_sizes(x));
        hlo_instruction *zeros = hlo_splat_like(builder, x, 0);
        x = hlo_build(builder, &(hlo_request){HLO_SELECT, HLO_OPERANDS(is_used, x, zeros),
                                              .attributes = {.mark = HLO_MARK_ENDS_EPILOGUE}});
    }
    x = hlo_reshape(builder, x, HLO_LIST(tiles->batch, tiles->count * tiles->tile_rows, width));
    if (!tiles->are_rows) {
        hlo_instruction *row = positions_along(builder, group, 1, hlo_type_of(group));
        hlo_instruction *slot =
            subtract(builder, row, gather_along(builder, tiles->offsets, group, 1));
        hlo_instruction *start =
            subtract(builder, row, combine_number(builder, HLO_REMAINDER, slot, tiles->tile_rows));
        hlo_instruction *sooner =
            combine_number(builder, HLO_SUBTRACT, start, tiles->rows - tiles->tile_rows);
        x = gather_along(builder, x,
                         add(builder, slot, combine_number(builder, HLO_MAXIMUM, sooner, 0)), 1);
    }
    return choose_number(builder, holds_number(builder, group, HLO_LT, tiles->groups), x, 0);
}

/* A dot with the precision of `ragged`. */
static hlo_instruction *plain_dot(hlo_builder *builder, const hlo_instruction *ragged,
                                  hlo_instructions operands, hlo_type type, const hlo_list batch[2],
                                  const hlo_list contracting[2])
{
    const hlo_attributes *given = ragged->attributes;
    const hlo_request request = {
        HLO_DOT, operands,
        .shape = hlo_shape_with_type(hlo_builder_memory(builder), ragged->shape, type),
        .attributes = {.batch = {batch[0], batch[1]},
                       .contracting = {contracting[0], contracting[1]},
                       .precision = {given->precision[0], given->precision[1]},
                       .algorithm = given->algorithm}};
    return hlo_build(builder, &request);
}

/* The product of each tile of x with that of y, which is contracted along its rows. */
static hlo_instruction *tile_products(hlo_builder *builder, const hlo_instruction *ragged,
                                      hlo_type type, hlo_instruction *x, int64_t contracted,
                                      hlo_instruction *y)
{
    return plain_dot(builder, ragged, HLO_OPERANDS(x, y), type,
                     (hlo_list[]){HLO_LIST(0, 1), HLO_LIST(0, 1)},
                     (hlo_list[]){HLO_LIST(contracted), HLO_LIST(2)});
}

/* Transposes x so that it has these three lists of its dimensions in order. */
static hlo_instruction *arranged(hlo_builder *builder, hlo_instruction *x, hlo_list first,
                                 hlo_list second, hlo_list third)
{
    arena *memory = hlo_builder_memory(builder);
    return hlo_transpose(builder, x,
                         hlo_list_join(memory, hlo_list_join(memory, first, second), third));
}

static int64_t extent(hlo_builder *builder, const hlo_instruction *x, hlo_list dimensions)
{
    return hlo_list_product(hlo_list_pick(hlo_builder_memory(builder), hlo_sizes(x), dimensions));
}

static hlo_list free_dimensions(hlo_builder *builder, const hlo_instruction *dot, int side)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_attributes *given = dot->attributes;
    hlo_list taken = hlo_list_join(memory, given->batch[side], given->contracting[side]);
    if (side == 1)
        taken = hlo_list_join(memory, taken, given->groups);
    return hlo_list_others(memory, hlo_rank(hlo_operand(dot, side)), taken);
}

/* [b, x, m, y, k] times [b, g, k, n] is [b, x, m, y, n], where each group of m has its own matrix.
 */
static hlo_instruction *ragged_rows(hlo_builder *builder, const hlo_instruction *dot)
{
    const hlo_attributes *given = dot->attributes;
    hlo_instruction *left = hlo_operand(dot, 0), *right = hlo_operand(dot, 1);
    const hlo_list left_free = free_dimensions(builder, dot, 0),
                   right_free = free_dimensions(builder, dot, 1);
    const hlo_list before = {left_free.items, hlo_list_find(left_free, given->ragged.items[0])};
    const int64_t b = extent(builder, left, given->batch[0]), x = extent(builder, left, before);
    const int64_t m = extent(builder, left, given->ragged),
                  y = extent(builder, left, left_free) / x / m;
    const int64_t k = extent(builder, left, given->contracting[0]),
                  n = extent(builder, right, right_free);
    const tiling tiles = make_tiling(builder, hlo_operand(dot, 2), b * x, m, 0);
    const int64_t g = tiles.groups;

    left = as_slices(builder, &tiles,
                     arranged(builder, left, given->batch[0], left_free, given->contracting[0]),
                     y * k);
    left = hlo_reshape(builder, left, HLO_LIST(b * x, tiles.count, tiles.tile_rows * y, k));
    right = arranged(builder, right,
                     hlo_list_join(hlo_builder_memory(builder), given->batch[1], given->groups),
                     given->contracting[1], right_free);
    right = hlo_reshape(builder, right, HLO_LIST(b, g, k, n));
    right =
        gather_along(builder, right,
                     hlo_reshape(builder, tiles.tile_group, HLO_LIST(b, x * tiles.count, 1, 1)), 1);
    right = hlo_reshape(builder, right, HLO_LIST(b * x, tiles.count, k, n));
    return out_of_slices(builder, &tiles,
                         tile_products(builder, dot, hlo_type_of(dot), left, 3, right), y * n);
}

/* [b, x, m, y, f] times [b, x, m, y, n] is [g, b, f, n], where each group of m has its own sum. */
static hlo_instruction *ragged_sums(hlo_builder *builder, const hlo_instruction *dot)
{
    const hlo_attributes *given = dot->attributes;
    const hlo_instruction *left = hlo_operand(dot, 0);
    const hlo_list summed = given->contracting[0];
    const hlo_list before = {summed.items, hlo_list_find(summed, given->ragged.items[0])};
    const int64_t b = extent(builder, left, given->batch[0]), x = extent(builder, left, before);
    const int64_t m = extent(builder, left, given->ragged),
                  y = extent(builder, left, summed) / x / m;
    const tiling tiles = make_tiling(builder, hlo_operand(dot, 2), b * x, m, 1);
    const int64_t g = tiles.groups;

    hlo_instruction *sides[2];
    int64_t area = 1;
    for (int side = 0; side < 2; side++) {
        hlo_instruction *operand = hlo_operand(dot, side);
        const hlo_list free = free_dimensions(builder, dot, side);
        const int64_t width = extent(builder, operand, free);
        operand = arranged(builder, operand, given->batch[side], given->contracting[side], free);
        sides[side] = hlo_reshape(builder, into_tiles(builder, &tiles, operand, y * width),
                                  HLO_LIST(b * x, tiles.count, tiles.tile_rows * y, width));
        area *= width;
    }
    const hlo_type wide = hlo_is_narrow_float(hlo_type_of(dot)) ? HLO_F32 : hlo_type_of(dot);
    hlo_instruction *sums =
        around_axis(builder, tile_products(builder, dot, wide, sides[0], 2, sides[1]), 1);
    sums = accumulate_runs(builder, HLO_ADD, tiles.tile_group, sums, 1);
    sums =
        gather_along(builder, sums, combine_number(builder, HLO_SUBTRACT, tiles.tile_ends, 1), 1);
    sums = hlo_reduce(builder, HLO_ADD, hlo_reshape(builder, sums, HLO_LIST(b, x, g, area)),
                      HLO_LIST(1));
    return hlo_convert(builder, hlo_transpose(builder, sums, HLO_LIST(1, 0, 2)), hlo_type_of(dot));
}

hlo_instruction *expand_ragged_dot(void *context, hlo_builder *builder, hlo_instruction *dot)
{
    (void)context;
    const hlo_attributes *given = dot->attributes;
    const int64_t ragged = given->ragged.items[0];
    if (hlo_list_find(given->batch[0], ragged) >= 0) /* the groups change nothing */
        return plain_dot(builder, dot, operand_range(builder, dot, 0, 2), hlo_type_of(dot),
                         given->batch, given->contracting);
    const bool is_summed = hlo_list_find(given->contracting[0], ragged) >= 0;
    return hlo_reshape(builder, is_summed ? ragged_sums(builder, dot) : ragged_rows(builder, dot),
                       hlo_sizes(dot));
}
