/* Ragged dots, as one batched dot. The ragged dimension has m rows in g groups, and each group is
 * cut into tiles of one size. There are as many tiles as the worst sharing of the rows needs. Those
 * that are left over are not chosen by a select, from which the GEMM knows to skip them. With no
 * more rows than groups, as in a decoding step, each row is a tile. Either way, only the matrices
 * of groups that have rows are read.
 *
 * A ragged dot that reads the results of others with the same groups takes them in their tiles. */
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

/* Zeros in the tiles that no group has. Right after a product, this lets the GEMM skip them. */
static hlo_instruction *zero_spare_tiles(hlo_builder *builder, const tiling *tiles,
                                         hlo_instruction *x, hlo_mark mark)
{
    hlo_instruction *is_used = holds_number(builder, tiles->tile_group, HLO_LT, tiles->groups);
    is_used = hlo_reshape(builder, is_used, HLO_LIST(tiles->batch, tiles->count, 1, 1));
    is_used = stretch(builder, is_used, hlo_sizes(x));
    hlo_instruction *zeros = hlo_splat_like(builder, x, 0);
    return hlo_build(builder, &(hlo_request){HLO_SELECT, HLO_OPERANDS(is_used, x, zeros),
                                             .attributes = {.mark = mark}});
}

/* The reverse of `as_slices`, with zeros past the last group. */
static hlo_instruction *out_of_slices(hlo_builder *builder, const tiling *tiles, hlo_instruction *x,
                                      int64_t width)
{
    hlo_instruction *group = find_groups(builder, tiles, tiles->ends, tiles->rows);
    if (!tiles->are_rows)
        x = zero_spare_tiles(builder, tiles, x, HLO_MARK_ENDS_EPILOGUE);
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

hlo_instruction *multiply_rows(hlo_builder *builder, const hlo_instruction *dot,
                               hlo_instruction *rows, hlo_instruction *groups)
{
    groups = hlo_reshape(builder, groups, HLO_LIST(hlo_size(rows, 0), 1, 1));
    hlo_instruction *matrices = gather_along(builder, hlo_operand(dot, 1), groups, 0);
    return plain_dot(builder, dot, HLO_OPERANDS(rows, matrices), hlo_type_of(dot),
                     (hlo_list[]){HLO_LIST(0), HLO_LIST(0)}, dot->attributes->contracting);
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
typedef struct {
    const hlo_instruction *dot;
    hlo_list left_free, right_free;
    int64_t b, x, m, y, k, g, n;
} row_product;

static row_product describe_rows(hlo_builder *builder, const hlo_instruction *dot)
{
    const hlo_attributes *given = dot->attributes;
    const hlo_instruction *left = hlo_operand(dot, 0), *right = hlo_operand(dot, 1);
    row_product product = {dot, free_dimensions(builder, dot, 0), free_dimensions(builder, dot, 1)};
    const hlo_list before = {product.left_free.items,
                             hlo_list_find(product.left_free, given->ragged.items[0])};
    product.b = extent(builder, left, given->batch[0]);
    product.x = extent(builder, left, before);
    product.m = extent(builder, left, given->ragged);
    product.y = extent(builder, left, product.left_free) / product.x / product.m;
    product.k = extent(builder, left, given->contracting[0]);
    product.g = extent(builder, right, given->groups);
    product.n = extent(builder, right, product.right_free);
    return product;
}

static tiling tile_rows_of(hlo_builder *builder, const row_product *product)
{
    return make_tiling(builder, hlo_operand(product->dot, 2), product->b * product->x, product->m,
                       0);
}

static hlo_instruction *slice_left(hlo_builder *builder, const row_product *product,
                                   const tiling *tiles)
{
    const hlo_attributes *given = product->dot->attributes;
    return as_slices(builder, tiles,
                     arranged(builder, hlo_operand(product->dot, 0), given->batch[0],
                              product->left_free, given->contracting[0]),
                     product->y * product->k);
}

/* Multiplies each tile of the left operand by its group's matrix. */
static hlo_instruction *multiply_tiles(hlo_builder *builder, const row_product *product,
                                       const tiling *tiles, hlo_instruction *left)
{
    const hlo_instruction *dot = product->dot;
    const hlo_attributes *given = dot->attributes;
    const int64_t b = product->b, k = product->k, n = product->n;
    left = hlo_reshape(builder, left,
                       HLO_LIST(tiles->batch, tiles->count, tiles->tile_rows * product->y, k));
    hlo_instruction *right =
        arranged(builder, hlo_operand(dot, 1),
                 hlo_list_join(hlo_builder_memory(builder), given->batch[1], given->groups),
                 given->contracting[1], product->right_free);
    right = hlo_reshape(builder, right, HLO_LIST(b, product->g, k, n));
    right = gather_along(
        builder, right,
        hlo_reshape(builder, tiles->tile_group, HLO_LIST(b, product->x * tiles->count, 1, 1)), 1);
    right = hlo_reshape(builder, right, HLO_LIST(tiles->batch, tiles->count, k, n));
    return tile_products(builder, dot, hlo_type_of(dot), left, 3, right);
}

static hlo_instruction *ragged_rows(hlo_builder *builder, const hlo_instruction *dot)
{
    const row_product product = describe_rows(builder, dot);
    const tiling tiles = tile_rows_of(builder, &product);
    hlo_instruction *left = slice_left(builder, &product, &tiles);
    return out_of_slices(builder, &tiles, multiply_tiles(builder, &product, &tiles, left),
                         product.y * product.n);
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

/* Chains. The reader's left operand is made by elementwise work from its sources, which are ragged
 * dots with the same groups, and from broadcasts. All of that is done in the tiles. A slot that is
 * not its group's then holds rubbish, but rows do not mix, and the reader's result drops it. */

typedef struct {
    hlo_instruction *original;
    bool is_in_tiles; /* it is a source, or is made from one */
    hlo_instruction *in_tiles;
} chain_link;

typedef VECTOR(chain_link) chain; /* each before its operands */

static chain_link *find_link(const chain *links, const hlo_instruction *instruction)
{
    FOR_EACH (link, links)
        if (link->original == instruction)
            return link;
    return NULL;
}

static bool is_in_tiles(const chain *links, const hlo_instruction *instruction)
{
    const chain_link *link = find_link(links, instruction);
    return link && link->is_in_tiles;
}

static bool is_elementwise(const hlo_instruction *x)
{
    return hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) &&
           (x->opcode != HLO_BITCAST_CONVERT || hlo_rank(x) == hlo_rank(hlo_operand(x, 0)));
}

/* Is the left operand [b, x, m, y, k] as it stands? Then m is at the same place in the result. */
static bool has_rows_in_order(hlo_builder *builder, const hlo_instruction *dot)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_attributes *given = dot->attributes;
    const hlo_list free = free_dimensions(builder, dot, 0);
    const hlo_list order =
        hlo_list_join(memory, hlo_list_join(memory, given->batch[0], free), given->contracting[0]);
    for (int i = 0; i < order.count; i++)
        if (order.items[i] != i)
            return false;
    return hlo_list_find(free, given->ragged.items[0]) >= 0;
}

static bool is_source(hlo_builder *builder, const hlo_instruction *x, const hlo_instruction *reader)
{
    return x->opcode == HLO_RAGGED_DOT && hlo_operand(x, 2) == hlo_operand(reader, 2) &&
           hlo_list_equal(x->attributes->ragged, reader->attributes->ragged) &&
           has_rows_in_order(builder, x);
}

/* Takes in only what nothing else reads, which would have to be gathered all the same. */
static void extend_chain(hlo_builder *builder, arena *memory, chain *links, hlo_instruction *x,
                         const hlo_instruction *reader)
{
    if (find_link(links, x) || x == x->parent->root ||
        !(is_elementwise(x) || is_source(builder, x, reader)))
        return;
    FOR_EACH (user, &x->users) {
        const bool is_left = *user == reader && x != hlo_operand(reader, 1);
        if (!is_left && !(find_link(links, *user) && is_elementwise(*user)))
            return;
    }
    PUSH(memory, links, (chain_link){x, x->opcode == HLO_RAGGED_DOT});
}

static chain find_chain(hlo_builder *builder, arena *memory, const hlo_instruction *reader)
{
    enum { MOST_LINKS = 256 }; /* since each look-up passes them all */
    chain links = {0};
    extend_chain(builder, memory, &links, hlo_operand(reader, 0), reader);
    for (int i = 0; i < links.count && links.count < MOST_LINKS; i++) {
        const hlo_instruction *user = links.items[i].original;
        FOR_EACH (operand, &user->operands)
            extend_chain(builder, memory, &links, *operand, reader);
    }
    for (int i = links.count - 1; i >= 0; i--)
        FOR_EACH (operand, &links.items[i].original->operands)
            links.items[i].is_in_tiles |= is_in_tiles(&links, *operand);
    return links;
}

/* Is it one GEMM, of a product or a gated pair, with an epilogue that reads no other matrix? */
static bool is_one_gemm(const chain *links)
{
    const hlo_instruction *first = NULL;
    int sources = 0;
    FOR_EACH (link, links) {
        const hlo_instruction *x = link->original;
        if (x->opcode == HLO_RAGGED_DOT) {
            first = first ? first : x;
            if (++sources > 2 || hlo_operand(x, 0) != hlo_operand(first, 0))
                return false;
        } else if (link->is_in_tiles) {
            FOR_EACH (operand, &x->operands)
                if (!is_in_tiles(links, *operand) && hlo_rank(*operand) > 0 &&
                    (*operand)->opcode != HLO_BROADCAST)
                    return false;
        }
    }
    return sources > 0;
}

/* `sizes` are [batch, tiles, rows of a tile, width]. */
static hlo_instruction *operand_in_tiles(hlo_builder *builder, const chain *links,
                                         const tiling *tiles, hlo_instruction *x, hlo_list sizes)
{
    if (is_in_tiles(links, x))
        return find_link(links, x)->in_tiles;
    if (hlo_rank(x) == 0)
        return x;
    if (hlo_rank(hlo_operand(x, 0)) == 0)
        return stretch(builder, hlo_operand(x, 0), sizes);
    return as_slices(builder, tiles, x, sizes.items[3]);
}

static hlo_instruction *link_in_tiles(hlo_builder *builder, const chain *links, const tiling *tiles,
                                      const hlo_instruction *x, hlo_list sizes)
{
    if (x->opcode == HLO_RAGGED_DOT) {
        const row_product product = describe_rows(builder, x);
        hlo_instruction *left = slice_left(builder, &product, tiles);
        hlo_instruction *result = multiply_tiles(builder, &product, tiles, left);
        return hlo_reshape(builder, zero_spare_tiles(builder, tiles, result, HLO_UNMARKED), sizes);
    }
    hlo_instructions operands = {0};
    FOR_EACH (operand, &x->operands)
        PUSH(hlo_builder_memory(builder), &operands,
             operand_in_tiles(builder, links, tiles, *operand, sizes));
    return hlo_build_like(builder, x, operands);
}

hlo_instruction *expand_ragged_chain(void *context, hlo_builder *builder, hlo_instruction *reader)
{
    const pass_context *pass = context;
    if (!has_rows_in_order(builder, reader))
        return NULL;
    const row_product product = describe_rows(builder, reader);
    const chain links = find_chain(builder, pass->scratch, reader);
    if (rows_for_matrix(product.m, product.g) == 1 || !is_one_gemm(&links))
        return NULL;

    const tiling tiles = tile_rows_of(builder, &product);
    const hlo_list sizes =
        HLO_LIST(tiles.batch, tiles.count, tiles.tile_rows, product.y * product.k);
    for (int i = links.count - 1; i >= 0; i--) {
        chain_link *link = &links.items[i];
        hlo_builder beside = hlo_builder_at(link->original, builder->error);
        if (link->is_in_tiles)
            link->in_tiles = link_in_tiles(&beside, &links, &tiles, link->original, sizes);
    }
    hlo_instruction *left =
        zero_spare_tiles(builder, &tiles, links.items[0].in_tiles, HLO_MARK_ENDS_EPILOGUE);
    hlo_instruction *result = multiply_tiles(builder, &product, &tiles, left);
    return hlo_reshape(builder, out_of_slices(builder, &tiles, result, product.y * product.n),
                       hlo_sizes(reader));
}
