/* GPTQ's act-order gives each row of the depth any group, and a kernel that gathers their scales
 * then waits for the banks of shared memory. With the rows sorted by group, the eight that it
 * gathers together are nearly always of one. The vectors are gathered in the same order:
 *
 *     x @ f(codes, scales[g])   =>   x[:, order] @ f(unpack(pack(codes[order])), scales[g[order]])
 *
 * The order is a permutation whatever g holds, and nothing relies on the sizes of the groups. */
#include "cost/cost.h"
#include "hlo/query.h"
#include "hlo/range.h"
#include "hlo/visitor.h"
#include "weights/rewrites.h"

enum { WORD_BITS = 32, MOST_VISITS = 32, MOST_ROWS = 1 << 16 };

typedef struct {
    const weight_graph *graph;
    const region *region;
    int visits, gathers;
    hlo_instruction *groups; /* the indices of all the gathers */
    hlo_list code_sources;   /* the weights that the codes are unpacked from */
} formula_search;

/* Finding */

static int bits_of_codes(const hlo_instruction *x)
{
    const hlo_range range = hlo_integer_range(x);
    return range.low < 0 || range.high > UINT8_MAX ? 0 : range.high < 16 ? 4 : 8;
}

/* Packed again, they must take no more room than they did. */
static bool are_codes(const formula_search *search, const hlo_instruction *x, int axis)
{
    const int bits = bits_of_codes(x);
    int64_t stored_bytes = 0;
    FOR_EACH (number, &node_in(search->region, x)->sources)
        stored_bytes += node_bytes(search->graph->weights.items[*number]);
    return bits && hlo_size(x, axis) % (WORD_BITS / bits) == 0 &&
           hlo_element_count(x->shape) * bits / 8 <= stored_bytes;
}

static int axis_of_operand(const hlo_instruction *x, int axis)
{
    return x->opcode == HLO_TRANSPOSE ? (int)x->attributes->dimensions.items[axis] : axis;
}

static bool passes_order_on(const hlo_instruction *x)
{
    return x->opcode == HLO_TRANSPOSE || hlo_opcode_is(x->opcode, HLO_ELEMENTWISE);
}

static bool can_reorder(formula_search *search, hlo_instruction *x, int axis)
{
    if (hlo_is_same_along(x, axis))
        return true;
    REQUIRE(++search->visits <= MOST_VISITS && x->users.count == 1 && !hlo_is_exact(x) &&
            depends_on_weights(node_in(search->region, x)));
    if (x->opcode == HLO_GATHER) {
        REQUIRE(search->gathers++ == 0 || search->groups == hlo_operand(x, 1));
        search->groups = hlo_operand(x, 1);
        return hlo_gathers_rows(x, axis);
    }
    if (!passes_order_on(x)) {
        search->code_sources = hlo_list_join(search->graph->memory, search->code_sources,
                                             node_in(search->region, x)->sources);
        return are_codes(search, x, axis);
    }
    FOR_EACH (operand, &x->operands)
        REQUIRE(can_reorder(search, *operand, axis_of_operand(x, axis)));
    return true;
}

/* Rewriting */

static hlo_instruction *take(hlo_builder *builder, hlo_instruction *x, int axis,
                             hlo_instruction *order)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_indexing indexing = {.window = hlo_list_others(memory, hlo_rank(x), HLO_LIST(axis)),
                                   .collapsed = HLO_LIST(axis),
                                   .start_index_map = HLO_LIST(axis),
                                   .index_vector_dimension = 1};
    return hlo_build(builder, &(hlo_request){HLO_GATHER, HLO_OPERANDS(x, order),
                                             .attributes = {.indexing = indexing,
                                                            .slice_sizes = hlo_list_with(
                                                                memory, hlo_sizes(x), axis, 1)}});
}

/* A stable argsort, by counting the keys that come before each. The load can only map and reduce,
 * and a few thousand keys make a pass no longer than that over their weights. */
static hlo_instruction *sorting_order(hlo_builder *builder, hlo_instruction *keys)
{
    const int64_t count = hlo_element_count(keys->shape);
    const hlo_list pairs = HLO_LIST(count, count);
    hlo_instruction *own = hlo_broadcast(builder, keys, pairs, HLO_LIST(0));
    hlo_instruction *other = hlo_broadcast(builder, keys, pairs, HLO_LIST(1));
    hlo_instruction *row = hlo_iota(builder, HLO_S32, pairs, 0);
    hlo_instruction *column = hlo_iota(builder, HLO_S32, pairs, 1);
    hlo_instruction *is_tie = hlo_compare(builder, HLO_EQ, other, own);
    hlo_instruction *is_earlier = hlo_compare(builder, HLO_LT, column, row);
    hlo_instruction *precedes =
        hlo_select(builder, is_tie, is_earlier, hlo_compare(builder, HLO_LT, other, own));
    hlo_instruction *places =
        hlo_reduce(builder, HLO_ADD, hlo_convert(builder, precedes, HLO_S32), HLO_LIST(1));
    hlo_instruction *goes_there =
        hlo_compare(builder, HLO_EQ, hlo_broadcast(builder, places, pairs, HLO_LIST(1)), row);
    return hlo_reduce(builder, HLO_ADD,
                      hlo_select(builder, goes_there, column, hlo_scalar(builder, HLO_S32, 0)),
                      HLO_LIST(1));
}

static hlo_instruction *reorder_codes(hlo_builder *builder, hlo_instruction *x, int axis,
                                      hlo_instruction *order)
{
    const int bits = bits_of_codes(x), count = WORD_BITS / bits;
    const hlo_list sizes = axis ? HLO_LIST(hlo_size(x, 0), hlo_size(x, 1) / count, count)
                                : HLO_LIST(hlo_size(x, 0) / count, count, hlo_size(x, 1));
    hlo_instruction *positions = hlo_iota(builder, HLO_U32, sizes, axis + 1);
    hlo_instruction *shifts = hlo_multiply(builder, positions, hlo_scalar(builder, HLO_U32, bits));
    hlo_instruction *codes = take(builder, hlo_convert(builder, x, HLO_U32), axis, order);
    codes = hlo_binary(builder, HLO_SHIFT_LEFT, hlo_reshape(builder, codes, sizes), shifts);
    hlo_instruction *words = hlo_reduce(builder, HLO_OR, codes, HLO_LIST(axis + 1));

    codes = hlo_broadcast(builder, words, sizes, HLO_LIST(0, 2 - axis));
    codes = hlo_binary(builder, HLO_SHIFT_RIGHT_LOGICAL, codes, shifts);
    codes = hlo_binary(builder, HLO_AND, codes, hlo_scalar(builder, HLO_U32, (1 << bits) - 1));
    return hlo_convert(builder, hlo_reshape(builder, codes, hlo_sizes(x)), hlo_type_of(x));
}

static hlo_instruction *reorder(hlo_builder *builder, hlo_instruction *x, int axis,
                                hlo_instruction *order, hlo_instruction *sorted_groups)
{
    if (hlo_is_same_along(x, axis))
        return x;
    if (x->opcode == HLO_GATHER) {
        hlo_attributes attributes = *x->attributes;
        attributes.indexing.indices_are_sorted = false;
        return hlo_build(builder,
                         &(hlo_request){HLO_GATHER, HLO_OPERANDS(hlo_operand(x, 0), sorted_groups),
                                        .attributes = attributes});
    }
    if (!passes_order_on(x))
        return reorder_codes(builder, x, axis, order);
    hlo_instruction *operands[3];
    for (int i = 0; i < x->operands.count; i++)
        operands[i] =
            reorder(builder, hlo_operand(x, i), axis_of_operand(x, axis), order, sorted_groups);
    return hlo_clone_instruction(x->parent, x, operands);
}

/* The vectors' gather may cost a launch. Every entry must choose alike, or the weights would have
 * two forms, so their number does not count. */
static bool is_worth_sorting(const formula_search *search, const hlo_instruction *weights,
                             const pass_options *options)
{
    const double gathered_bytes = 2.0 * search->gathers * (double)hlo_element_count(weights->shape);
    return options->forced_choices & FORCE_SORTED_GROUPS ||
           scattered_rows_seconds(gathered_bytes, options->target) >
               start_seconds(SCOPE_LAUNCH, options->target) -
                   dependent_launch_saving(options->target);
}

static bool may_sort(formula_search *search, const hlo_instruction *dot, int side,
                     const pass_options *options)
{
    REQUIRE(dot->opcode == HLO_DOT && !node_in(search->region, dot));
    hlo_instruction *weights = hlo_operand(dot, side);
    const hlo_list summed = dot->attributes->contracting[side];
    REQUIRE(summed.count == 1 && hlo_rank(weights) == 2 &&
            hlo_type_bits(hlo_type_of(weights)) == 16);
    return can_reorder(search, weights, (int)summed.items[0]) && search->code_sources.count &&
           search->groups && hlo_size(weights, summed.items[0]) <= MOST_ROWS &&
           depends_on_weights(node_in(search->region, search->groups)) &&
           is_worth_sorting(search, weights, options);
}

static void sort_side(weight_graph *graph, hlo_instruction *dot, int side, hlo_instruction *groups)
{
    hlo_instruction *weights = hlo_operand(dot, side), *vectors = hlo_operand(dot, !side);
    const hlo_list *summed = dot->attributes->contracting;
    const int axis = (int)summed[side].items[0];
    hlo_builder builder = hlo_builder_at(dot, graph->builder.error);
    hlo_instruction *keys = hlo_reshape(&builder, groups, HLO_LIST(hlo_size(weights, axis)));
    hlo_instruction *order = sorting_order(&builder, keys);
    groups = hlo_reshape(&builder, take(&builder, keys, 0, order), hlo_sizes(groups));
    hlo_set_operand(dot, side, reorder(&builder, weights, axis, order, groups));
    hlo_set_operand(dot, !side, take(&builder, vectors, (int)summed[!side].items[0], order));
    hlo_remove_if_dead(weights);
}

/* Choosing. A large weight is stored in one form, so if its readers differed about the order of its
 * rows, each run would sort them. */

typedef struct {
    const weight_node *groups; /* that some reader would have it sorted by */
    bool is_disputed;
} wanted_order;

typedef struct {
    hlo_instruction *dot;
    int side;
    formula_search found;
} sorting;

typedef VECTOR(sorting) sortings;

static bool only_passes_on(const region *self, const hlo_instruction *x)
{
    return node_in(self, x) || (x->opcode == HLO_TUPLE && !(self->entry && hlo_is_root(x)));
}

static void note_reader(const region *self, hlo_instruction *reader, int side, weight_graph *graph,
                        const pass_options *options, wanted_order *orders, sortings *all)
{
    formula_search search = {graph, self};
    const bool would_sort = may_sort(&search, reader, side, options);
    if (would_sort)
        PUSH(graph->memory, all, ((sorting){reader, side, search}));
    FOR_EACH (number, &node_in(self, hlo_operand(reader, side))->sources) {
        wanted_order *own = &orders[*number];
        const weight_node *groups = would_sort && hlo_list_find(search.code_sources, *number) >= 0
                                        ? node_in(self, search.groups)
                                        : NULL;
        own->is_disputed |= !groups || (own->groups && own->groups != groups);
        own->groups = groups;
    }
}

static bool is_agreed(const sorting *own, const wanted_order *orders)
{
    FOR_EACH (number, &own->found.code_sources)
        REQUIRE(!orders[*number].is_disputed);
    return true;
}

void sort_rows_by_group(weight_graph *graph, regions all, const pass_options *options)
{
    wanted_order *orders = NEW_ARRAY(graph->memory, wanted_order, graph->weights.count);
    sortings found = {0};
    FOR_EACH (each, &all)
        FOR_EACH (reader, &(*each)->order)
            for (int i = 0; i < (*reader)->operands.count && !only_passes_on(*each, *reader); i++)
                if (depends_on_weights(node_in(*each, hlo_operand(*reader, i))))
                    note_reader(*each, *reader, i, graph, options, orders, &found);
    FOR_EACH (own, &found)
        if (is_agreed(own, orders))
            sort_side(graph, own->dot, own->side, own->found.groups);
}
