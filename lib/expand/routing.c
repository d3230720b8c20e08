/* Rows that are sorted, worked on, and put back, as a mixture of experts has them:
 *
 *     order = argsort(experts)
 *     y = ragged_dot(x[order], weights, bincount(experts))[argsort(order)]
 *
 * The sort serves only to let rows share a matrix. Where few would, as in a step of decoding, each
 * row takes its matrix where it stands, and both sorts and the counts go:
 *
 *     y[i] = x[i] weights[experts[i]]
 *
 * Otherwise the sorted keys still give each row's matrix without the counts, and the second sort is
 * only the inverse of a permutation, which a scatter makes. */
#include "expand/rules.h"

#include "base/map.h"
#include "hlo/lines.h"
#include "hlo/query.h"
#include "hlo/range.h"

/* Permutations */

/* The operand of a step that changes no integer of it, nor their order; or NULL. */
static hlo_instruction *unchanged_operand(const hlo_instruction *x)
{
    hlo_range ranges[3];
    const bool compares = x->opcode == HLO_SELECT && hlo_operand(x, 0)->opcode == HLO_COMPARE &&
                          hlo_operand(x, 0)->attributes->direction == HLO_LT;
    const hlo_instruction *bounded = compares ? hlo_operand(x, 0) : x;
    if (x->opcode == HLO_RESHAPE)
        return hlo_operand(x, 0);
    if (!hlo_opcode_is(x->opcode, HLO_ELEMENTWISE))
        return NULL;
    for (int i = 0; i < bounded->operands.count; i++)
        ranges[i] = hlo_integer_range(hlo_operand(bounded, i));
    switch (x->opcode) {
    case HLO_CONVERT: {
        const int bits = hlo_type_bits(hlo_type_of(x));
        const bool fits = hlo_is_integer(hlo_type_of(x)) && bits > 1 && ranges->low >= 0 &&
                          ranges->high < (double)(UINT64_C(1) << (bits - 1));
        return fits ? hlo_operand(x, 0) : NULL;
    }
    case HLO_SELECT: return compares && ranges[0].low >= ranges[1].high ? hlo_operand(x, 2) : NULL;
    case HLO_MAXIMUM: return ranges[0].low >= ranges[1].high ? hlo_operand(x, 0) : NULL;
    case HLO_MINIMUM: return ranges[0].high <= ranges[1].low ? hlo_operand(x, 0) : NULL;
    case HLO_CLAMP:
        return ranges[0].high <= ranges[1].low && ranges[1].high <= ranges[2].low
                   ? hlo_operand(x, 1)
                   : NULL;
    default: return NULL;
    }
}

/* Looks through the wrapping and the clipping of indices that are known to need none. */
static hlo_instruction *plain_indices(hlo_instruction *x)
{
    for (hlo_instruction *operand = x; operand; operand = unchanged_operand(x))
        x = operand;
    return x;
}

/* Is it 0, 1, ..., with no wrapping? */
static bool counts_up(const hlo_instruction *x)
{
    return x->opcode == HLO_IOTA && hlo_rank(x) == 1 && hlo_integer_range(x).low == 0 &&
           hlo_integer_range(x).high == (double)hlo_size(x, 0) - 1;
}

/* Does it sort one whole line by its first operand, which is of integers, least first? */
static bool sorts_integers(const hlo_instruction *sort)
{
    REQUIRE(sort->opcode == HLO_SORT && !hlo_live_length(sort) &&
            hlo_rank(hlo_operand(sort, 0)) == 1 &&
            hlo_is_integer(hlo_type_of(hlo_operand(sort, 0))));
    const hlo_computation *comparator = sort->called.items[0];
    const hlo_instruction *test = comparator->root;
    return test->opcode == HLO_COMPARE && test->attributes->direction == HLO_LT &&
           hlo_operand(test, 0) == comparator->parameters.items[0] &&
           hlo_operand(test, 1) == comparator->parameters.items[1];
}

/* The sort whose order some indices are, or NULL. */
static const hlo_instruction *sort_of_order(hlo_instruction *indices)
{
    const hlo_instruction *x = plain_indices(indices);
    const hlo_instruction *sort = x->opcode == HLO_GET_TUPLE_ELEMENT ? hlo_operand(x, 0) : NULL;
    return sort && sorts_integers(sort) && counts_up(hlo_operand(sort, (int)x->attributes->number))
               ? sort
               : NULL;
}

/* Does a gather or a scatter move one whole row of its operand for each index? `rows` are those. */
static bool moves_whole_rows(const hlo_instruction *x, const hlo_instruction *rows)
{
    const hlo_indexing *indexing = &x->attributes->indexing;
    const hlo_instruction *array = hlo_operand(x, 0);
    return hlo_list_equal(indexing->start_index_map, HLO_LIST(0)) &&
           hlo_list_equal(indexing->collapsed, HLO_LIST(0)) && !indexing->operand_batching.count &&
           (!indexing->window.count ||
            indexing->window.items[0] == hlo_rank(rows) - indexing->window.count) &&
           hlo_element_count(rows->shape) * hlo_size(array, 0) ==
               hlo_element_count(array->shape) * hlo_element_count(hlo_operand(x, 1)->shape);
}

static bool scatters_rows(const hlo_instruction *x)
{
    return x->opcode == HLO_SCATTER && x->operands.count == 3 &&
           moves_whole_rows(x, hlo_operand(x, 2));
}

/* The sort that a scatter undoes, by putting each row back where that took it from; or NULL. */
static const hlo_instruction *sort_undone_by(const hlo_instruction *x)
{
    return scatters_rows(x) &&
                   x->called.items[0]->root == x->called.items[0]->parameters.items[1] &&
                   hlo_size(x, 0) == hlo_element_count(hlo_operand(x, 1)->shape)
               ? sort_of_order(hlo_operand(x, 1))
               : NULL;
}

/* The sort whose order some indices are the inverse of, or NULL. */
static const hlo_instruction *sort_of_inverse(hlo_instruction *indices)
{
    const hlo_instruction *x = plain_indices(indices), *second = sort_of_order(indices);
    if (second)
        return sort_of_order(hlo_operand(second, 0));
    return x->opcode == HLO_SCATTER && counts_up(hlo_operand(x, 2)) ? sort_undone_by(x) : NULL;
}

static hlo_instruction *scatter_by(hlo_builder *outer, hlo_instruction *order, hlo_instruction *x)
{
    hlo_builder builder = hlo_builder_for_new(outer, "replace");
    const hlo_shape *scalar =
        hlo_array_shape(hlo_builder_memory(outer), hlo_type_of(x), HLO_NO_LIST);
    hlo_parameter(&builder, scalar);
    builder.computation->root = hlo_parameter(&builder, scalar);
    const hlo_indexing indexing = {.collapsed = HLO_LIST(0),
                                   .start_index_map = HLO_LIST(0),
                                   .index_vector_dimension = 1,
                                   .unique_indices = true};
    return hlo_build(outer, &(hlo_request){HLO_SCATTER,
                                           HLO_OPERANDS(hlo_splat_like(outer, x, 0), order, x),
                                           {&builder.computation, 1},
                                           .attributes.indexing = indexing});
}

/* sort(order, x) => (iota, scatter(order, x)). A line that a warp can sort is as soon done so. */
static hlo_instruction *sort_by_permutation(void *context, hlo_builder *builder,
                                            hlo_instruction *sort)
{
    enum { LONGEST_IN_WARP = 512 };
    (void)context;
    hlo_instruction *order = hlo_operand(sort, 0);
    if (sort->operands.count != 2 || !sorts_integers(sort) || !sort_of_order(order) ||
        hlo_size(order, 0) <= LONGEST_IN_WARP)
        return NULL;
    hlo_instruction *keys = hlo_iota(builder, hlo_type_of(order), hlo_sizes(order), 0);
    return hlo_tuple(builder, HLO_OPERANDS(keys, scatter_by(builder, order, hlo_operand(sort, 1))));
}

/* Work on sorted rows */

/* The arrays whose rows are in the order of a sort, each made from the same row of others. */
typedef struct {
    arena *memory;
    const hlo_instruction *sort;
    int64_t rows;
    hlo_instructions members; /* each after its operands */
    map unsorted;             /* from a member to itself, and later to its rows as they were */
} sorted_work;

/* Has a ragged dot a row for each of the sort's keys, and are its sizes the number of times that
 * each group is among those? Then each sorted row's group is its key. */
static bool groups_by_keys(const hlo_instruction *sort, const hlo_instruction *dot)
{
    REQUIRE(hlo_size(dot, 0) == hlo_size(hlo_operand(sort, 0), 0));
    const hlo_instruction *counts = hlo_operand(dot, 2);
    while (counts->opcode == HLO_CONVERT && hlo_is_integer(hlo_type_of(counts)) &&
           hlo_type_bits(hlo_type_of(counts)) >= 32)
        counts = hlo_operand(counts, 0);
    hlo_opcode opcode;
    REQUIRE(scatters_rows(counts) && hlo_rank(counts) == 1 && hlo_is_integer(hlo_type_of(counts)) &&
            hlo_type_bits(hlo_type_of(counts)) >= 32 &&
            hlo_splat_value(hlo_operand(counts, 0)) == 0 &&
            hlo_splat_value(hlo_operand(counts, 2)) == 1 &&
            hlo_simple_reducer(counts->called.items[0], &opcode) && opcode == HLO_ADD);
    const hlo_instruction *keys = plain_indices(hlo_operand(sort, 0));
    const hlo_range range = hlo_integer_range(keys);
    return plain_indices(hlo_operand(counts, 1)) == keys && range.low >= 0 &&
           range.high < (double)hlo_size(counts, 0);
}

static bool has_matrix_for_each_row(const hlo_instruction *dot)
{
    const hlo_attributes *given = dot->attributes;
    return hlo_rank(hlo_operand(dot, 0)) == 2 && hlo_rank(hlo_operand(dot, 1)) == 3 &&
           hlo_list_equal(given->ragged, HLO_LIST(0)) &&
           hlo_list_equal(given->groups, HLO_LIST(0)) &&
           hlo_list_equal(given->contracting[0], HLO_LIST(1));
}

/* Is each row of x made from that row of one operand alone? The others are then left as they are.
 */
static bool takes_rows_of(const hlo_instruction *x, int position)
{
    const hlo_attributes *given = x->attributes;
    switch (x->opcode) {
    case HLO_BROADCAST: return given->dimensions.count && given->dimensions.items[0] == 0;
    case HLO_GATHER: return position == 1;
    case HLO_RAGGED_DOT:
    case HLO_REDUCE: return position == 0;
    case HLO_GET_TUPLE_ELEMENT: return false;
    default: return hlo_rank(hlo_operand(x, position)) > 0;
    }
}

static bool keeps_rows_apart(const hlo_instruction *x)
{
    const hlo_attributes *given = x->attributes;
    switch (x->opcode) {
    case HLO_BROADCAST: return hlo_list_find(given->dimensions, 0) <= 0;
    case HLO_CONCATENATE:
    case HLO_REDUCE: return hlo_list_find(given->dimensions, 0) < 0;
    case HLO_GATHER:
        return hlo_list_find(given->indexing.window, 0) < 0 &&
               given->indexing.index_vector_dimension > 0 &&
               hlo_list_find(given->indexing.indices_batching, 0) < 0;
    case HLO_GET_TUPLE_ELEMENT: return sorts_integers(hlo_operand(x, 0));
    case HLO_RAGGED_DOT: return has_matrix_for_each_row(x);
    case HLO_RESHAPE:
    case HLO_SLICE: return true; /* since their operands must have as many rows */
    default: return hlo_opcode_is(x->opcode, HLO_ELEMENTWISE);
    }
}

static bool add_member(sorted_work *work, hlo_instruction *x, int depth)
{
    enum { DEEPEST = 64 };
    if (*MAP_SLOT(&work->unsorted, x))
        return true;
    REQUIRE(depth < DEEPEST && hlo_is_array(x->shape) && hlo_rank(x) > 0 &&
            hlo_size(x, 0) == work->rows && !hlo_is_exact(x) && keeps_rows_apart(x));
    for (int i = 0; i < x->operands.count; i++)
        REQUIRE(!takes_rows_of(x, i) || add_member(work, hlo_operand(x, i), depth + 1));
    if (x->opcode == HLO_GET_TUPLE_ELEMENT) {
        REQUIRE(!work->sort || work->sort == hlo_operand(x, 0));
        work->sort = hlo_operand(x, 0);
    }
    REQUIRE(x->opcode != HLO_RAGGED_DOT || (work->sort && groups_by_keys(work->sort, x)));
    PUSH(work->memory, &work->members, x);
    *MAP_SLOT(&work->unsorted, x) = x;
    return true;
}

/* Otherwise a product would have to be made in both orders. */
static bool is_only_read_by(sorted_work *work, const hlo_instruction *x,
                            const hlo_instruction *reader, bool *is_seen)
{
    REQUIRE(!hlo_is_root(x));
    FOR_EACH (user, &x->users) {
        if (*user == reader || is_seen[(*user)->id])
            continue;
        is_seen[(*user)->id] = true;
        REQUIRE(*MAP_SLOT(&work->unsorted, *user) && is_only_read_by(work, *user, reader, is_seen));
    }
    return true;
}

/* How many rows are likely to have the group of an earlier one, at most. Those of one line of a
 * top-k never have. */
static double expected_repeats(const sorted_work *work, int64_t groups)
{
    const hlo_instruction *keys = plain_indices(hlo_operand(work->sort, 0));
    const bool are_chosen = keys->opcode == HLO_GET_TUPLE_ELEMENT &&
                            keys->attributes->number == 1 &&
                            hlo_operand(keys, 0)->opcode == HLO_TOPK;
    const int64_t distinct = are_chosen ? hlo_operand(keys, 0)->attributes->k : 1;
    return (double)work->rows * (double)(work->rows - distinct) / 2 / (double)groups;
}

/* Rows that are apart may each bring their matrix from device memory. That is weighed against the
 * launches that go: two sorts, the counts, and their sums. Expansions serve every target, so a
 * launch is taken to last as long as a fast card streams 2 MB. */
static bool gains_unsorted(sorted_work *work, const hlo_instruction *reader)
{
    enum { SAVED_LAUNCHES = 4, BYTES_WORTH_A_LAUNCH = 2 << 20 };
    bool *is_seen = NEW_ARRAY(work->memory, bool, reader->parent->id_limit);
    bool has_product = false;
    double bytes = 0;
    FOR_EACH (member, &work->members) {
        if ((*member)->opcode != HLO_RAGGED_DOT)
            continue;
        const hlo_instruction *matrices = hlo_operand(*member, 1);
        const int64_t groups = hlo_size(matrices, 0);
        REQUIRE(work->rows <= groups && is_only_read_by(work, *member, reader, is_seen));
        bytes += expected_repeats(work, groups) * (double)hlo_shape_bytes(matrices->shape) /
                 (double)groups;
        has_product = true;
    }
    return has_product && bytes < SAVED_LAUNCHES * BYTES_WORTH_A_LAUNCH;
}

static hlo_instruction *unsort_member(sorted_work *work, hlo_instruction *x, diagnostic *error)
{
    if (x->opcode == HLO_GET_TUPLE_ELEMENT)
        return hlo_operand(work->sort, (int)x->attributes->number);
    hlo_builder builder = hlo_builder_at(x, error);
    hlo_instructions operands = operand_range(&builder, x, 0, x->operands.count);
    for (int i = 0; i < operands.count; i++)
        if (takes_rows_of(x, i))
            operands.items[i] = *MAP_SLOT(&work->unsorted, operands.items[i]);
    return x->opcode == HLO_RAGGED_DOT
               ? multiply_rows(&builder, x, operands.items[0], hlo_operand(work->sort, 0))
               : hlo_build_like(&builder, x, operands);
}

/* Replaces some operands of `reader` in a list by their rows as they were before a sort, if they
 * are all sorted by it and that gains. Any sort will do where none is given. */
static bool unsort(const pass_context *pass, const hlo_instruction *reader,
                   const hlo_instruction *sort, hlo_instructions arrays)
{
    REQUIRE(hlo_rank(arrays.items[0]) > 0 && hlo_may_hold(reader->parent, HLO_RAGGED_DOT));
    sorted_work work = {pass->scratch, sort, hlo_size(arrays.items[0], 0),
                        .unsorted = {.memory = pass->scratch}};
    FOR_EACH (array, &arrays)
        REQUIRE(add_member(&work, *array, 0));
    REQUIRE(gains_unsorted(&work, reader));
    FOR_EACH (member, &work.members) {
        hlo_instruction *made = unsort_member(&work, *member, pass->error);
        *MAP_SLOT(&work.unsorted, *member) = made;
    }
    FOR_EACH (array, &arrays)
        *array = *MAP_SLOT(&work.unsorted, *array);
    return true;
}

/* The rules */

/* f(x[order])[inverse(order)] => f(x) */
static hlo_instruction *gather_back(void *context, hlo_builder *builder, hlo_instruction *gather)
{
    hlo_instruction *rows = hlo_operand(gather, 0);
    const hlo_instruction *sort = sort_of_inverse(hlo_operand(gather, 1));
    return sort && moves_whole_rows(gather, gather) &&
                   unsort(context, gather, sort, (hlo_instructions){&rows, 1})
               ? hlo_reshape(builder, rows, hlo_sizes(gather))
               : NULL;
}

/* The same by a scatter. One that adds up rows may take them in any order. */
static hlo_instruction *scatter_back(void *context, hlo_builder *builder, hlo_instruction *scatter)
{
    if (!scatters_rows(scatter) || hlo_is_exact(scatter))
        return NULL;
    const hlo_instructions operands = operand_range(builder, scatter, 0, 3);
    const hlo_instruction *sort = sort_undone_by(scatter);
    if (sort)
        return unsort(context, scatter, sort, (hlo_instructions){operands.items + 2, 1})
                   ? hlo_reshape(builder, operands.items[2], hlo_sizes(scatter))
                   : NULL;
    hlo_opcode opcode;
    if (!hlo_simple_reducer(scatter->called.items[0], &opcode) ||
        scatter->attributes->indexing.index_vector_dimension == 0 ||
        !unsort(context, scatter, NULL, (hlo_instructions){operands.items + 1, 2}))
        return NULL;
    hlo_request request = {HLO_SCATTER, operands, scatter->called,
                           .attributes = *scatter->attributes};
    request.attributes.indexing.indices_are_sorted = false;
    return hlo_build(builder, &request);
}

/* Does it sort a top-k's indices, say, and their positions? Nothing else then has to come first. */
static bool is_plain_argsort(const hlo_instruction *sort)
{
    REQUIRE(sorts_integers(sort) && sort->operands.count == 2 && counts_up(hlo_operand(sort, 1)));
    hlo_instruction *keys = hlo_operand(sort, 0);
    return plain_indices(keys) == (keys->opcode == HLO_RESHAPE ? hlo_operand(keys, 0) : keys);
}

/* With no more rows than groups, each row takes its own matrix, as it would in `expand_ragged_dot`.
 */
static hlo_instruction *group_by_sorted_keys(void *context, hlo_builder *builder,
                                             hlo_instruction *dot)
{
    (void)context;
    if (!has_matrix_for_each_row(dot) || hlo_size(dot, 0) > hlo_size(hlo_operand(dot, 1), 0))
        return NULL;
    HLO_FOR_EACH_INSTRUCTION (sort, dot->parent)
        if (is_plain_argsort(sort) && groups_by_keys(sort, dot))
            return multiply_rows(builder, dot, hlo_operand(dot, 0), hlo_element(builder, sort, 0));
    return NULL;
}

bool shorten_routing(pass_context *pass)
{
    static const hlo_rewriter rules = {.on = {[HLO_GATHER] = gather_back,
                                              [HLO_SCATTER] = scatter_back,
                                              [HLO_SORT] = sort_by_permutation}};
    static const hlo_rewriter others = {.on[HLO_RAGGED_DOT] = group_by_sorted_keys};
    TRY(hlo_rewrite_module(pass->module, &rules, pass, &pass->changed, pass->error));
    return hlo_rewrite_module(pass->module, &others, pass, &pass->changed, pass->error);
}
