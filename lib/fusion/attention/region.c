#include "fusion/attention/region.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"

enum {
    FEWEST_KEYS = 16, /* or else the next two: many heads are still bound by memory */
    FEWEST_KEYS_OF_MANY = 4,
    MANY_HEADS = 256,
    MOST_MEMBERS = 256,
    MOST_DIGITS = 16,
    FARTHEST_SCORE = 6,
    MOST_STORES = 2
};

const bool *find_descendants(arena *memory, const hlo_instruction *source)
{
    bool *is_reached = NEW_ARRAY(memory, bool, source->parent->id_limit);
    VECTOR(const hlo_instruction *) pending = {0};
    PUSH(memory, &pending, source);
    is_reached[source->id] = true;
    while (pending.count) {
        const hlo_instruction *reached = POP(&pending);
        FOR_EACH (user, &reached->users) {
            if (!is_reached[(*user)->id])
                PUSH(memory, &pending, *user);
            is_reached[(*user)->id] = true;
        }
    }
    return is_reached;
}

static bool refuse(score_region *region, const char *reason)
{
    region->refusal = reason;
    return false;
}

static array_view permuted(arena *memory, array_view view, hlo_list sizes, hlo_list order)
{
    const array_view *dimensions = view_by_dimension(memory, view, sizes);
    return dimensions ? view_join(memory, dimensions, order) : (array_view){0};
}

array_view user_view(arena *memory, const hlo_instruction *user, array_view view)
{
    if (user->opcode != HLO_TRANSPOSE)
        return view;
    return permuted(memory, view, hlo_sizes(hlo_operand(user, 0)), user->attributes->dimensions);
}

static array_view operand_view(arena *memory, const hlo_instruction *user, array_view view)
{
    if (user->opcode != HLO_TRANSPOSE)
        return view;
    return permuted(memory, view, hlo_sizes(user),
                    hlo_list_inverse(memory, user->attributes->dimensions));
}

static bool keeps_elements(const hlo_instruction *instruction)
{
    return only_reorders(instruction) || hlo_opcode_is(instruction->opcode, HLO_ELEMENTWISE);
}

static bool add_member(score_region *region, hlo_instruction *instruction, array_view view)
{
    static const char scrambled[] = "a reshape or transpose mixes up the scores' dimensions";
    if (is_in_region(region, instruction))
        return view_equal(region->views[instruction->id], view) || refuse(region, scrambled);
    region->views[instruction->id] = view;
    PUSH(region->memory, &region->members, instruction);
    if (view.count == 0 || view.count > MOST_DIGITS)
        return refuse(region, scrambled);
    if (hlo_is_exact(instruction) || instruction->attributes->result_accuracy)
        return refuse(region, "a part of it is marked exact, or sets a result_accuracy");
    return region->members.count <= MOST_MEMBERS ||
           refuse(region, "too many operations work on the scores");
}

/* Dots */

/* Where an operand's free dimensions are in the result. */
static hlo_list free_in_result(arena *memory, const hlo_instruction *dot, int side)
{
    const int count = hlo_dot_free_dimensions(memory, dot, side).count;
    const int first = side == 0 ? dot->attributes->batch[0].count : hlo_rank(dot) - count;
    return hlo_list_range(memory, first, first + count);
}

static void copy_dimensions(array_view *to, hlo_list places, const array_view *from,
                            hlo_list sources)
{
    for (int i = 0; i < places.count; i++)
        to[places.items[i]] = from[sources.items[i]];
}

static bool are_all(const score_region *region, const array_view *dimensions, hlo_list which,
                    digit_role role)
{
    const array_view joined = view_join(region->memory, dimensions, which);
    return view_is_all(joined, role) && view_extent(joined, role) == region->extents[role];
}

bool is_split_for_tf32(const hlo_instruction *dot, const kernel_scope *scope)
{
    return hlo_accumulator_type(dot) == HLO_F32 && index_depth(dot) <= SHORT_DEPTH &&
           !dot->attributes->algorithm && !suits_attention(dot, index_depth(dot), scope);
}

static bool can_make_scores(const hlo_instruction *dot, const kernel_scope *scope)
{
    return suits_attention(dot, index_depth(dot), scope) || is_split_for_tf32(dot, scope);
}

/* Does a dot make the scores of this view from queries and keys? If so, views its operands. */
static bool view_score(const score_region *region, const hlo_instruction *dot, array_view view,
                       dot_views *views)
{
    arena *memory = region->memory;
    const array_view *result = view_by_dimension(memory, view, hlo_sizes(dot));
    const hlo_list batch = hlo_list_range(memory, 0, dot->attributes->batch[0].count);
    REQUIRE(result && can_make_scores(dot, region->scope));
    views->query_side = are_all(region, result, free_in_result(memory, dot, 0), ROLE_KEY);
    for (int side = 0; side < 2; side++) {
        const hlo_instruction *operand = hlo_operand(dot, side);
        const hlo_list own = free_in_result(memory, dot, side);
        REQUIRE(are_all(region, result, own, side == views->query_side ? ROLE_QUERY : ROLE_KEY));
        array_view *dimensions = NEW_ARRAY(memory, array_view, hlo_rank(operand));
        copy_dimensions(dimensions, dot->attributes->batch[side], result, batch);
        copy_dimensions(dimensions, hlo_dot_free_dimensions(memory, dot, side), result, own);
        view_assign(memory, dimensions, hlo_sizes(operand), dot->attributes->contracting[side],
                    ROLE_FEATURE);
        views->operands[side] = view_join_all(memory, dimensions, hlo_rank(operand));
    }
    return true;
}

static bool view_dot_sink(score_region *region, int side, const array_view *scores,
                          region_sink *sink)
{
    arena *memory = region->memory;
    const hlo_instruction *dot = sink->instruction, *other = hlo_operand(dot, !side);
    const hlo_attributes *attributes = dot->attributes;
    const hlo_list kept = hlo_dot_free_dimensions(memory, dot, side);
    const hlo_list features = hlo_dot_free_dimensions(memory, dot, !side);
    const bool over_keys = are_all(region, scores, attributes->contracting[side], ROLE_KEY);
    sink->sums_over = over_keys ? ROLE_KEY : ROLE_QUERY;
    if (!are_all(region, scores, attributes->contracting[side], sink->sums_over) ||
        !are_all(region, scores, kept, over_keys ? ROLE_QUERY : ROLE_KEY))
        return refuse(region, "a dot sums the scores over neither the keys nor the queries");
    const char *reason = why_unfit_for_attention(
        dot, hlo_list_product(hlo_list_pick(memory, hlo_sizes(other), features)), region->scope);
    if (reason)
        return refuse(region, reason);

    array_view *values = NEW_ARRAY(memory, array_view, hlo_rank(other) + 1);
    copy_dimensions(values, attributes->batch[!side], scores, attributes->batch[side]);
    copy_dimensions(values, attributes->contracting[!side], scores, attributes->contracting[side]);
    view_assign(memory, values, hlo_sizes(other), features, ROLE_FEATURE);
    sink->dot.query_side = side;
    sink->dot.operands[!side] = view_join_all(memory, values, hlo_rank(other));

    array_view *result = NEW_ARRAY(memory, array_view, hlo_rank(dot) + 1);
    copy_dimensions(result, hlo_list_range(memory, 0, attributes->batch[side].count), scores,
                    attributes->batch[side]);
    copy_dimensions(result, free_in_result(memory, dot, side), scores, kept);
    copy_dimensions(result, free_in_result(memory, dot, !side), values, features);
    sink->view = view_join_all(memory, result, hlo_rank(dot));
    return true;
}

/* Sinks */

/* Is it a reduction from the identity that a sweep can take, and if so which? */
static bool is_swept_reduce(const hlo_instruction *reduce, hlo_opcode *opcode)
{
    REQUIRE(reduce->opcode == HLO_REDUCE && reduce->operands.count == 2 && !hlo_is_exact(reduce));
    if (hlo_type_of(reduce) != HLO_PRED)
        return is_plain_float_reduce(reduce, opcode);
    const hlo_literal *initial = hlo_splat_literal(hlo_operand(reduce, 1));
    REQUIRE(initial && hlo_simple_reducer(reduce->called.items[0], opcode));
    *opcode = *opcode == HLO_MAXIMUM ? HLO_OR : *opcode == HLO_MINIMUM ? HLO_AND : *opcode;
    return *opcode == (hlo_literal_bits(initial, 0) ? HLO_AND : HLO_OR);
}

/* A sweep can sum over digits of the batch that are neighbours in its number. */
static bool view_addends(array_view summed, region_sink *sink)
{
    int64_t limit = 0;
    sink->addends = view_extent(summed, ROLE_BATCH);
    sink->addend_stride = INT64_MAX;
    FOR_EACH (digit, &summed) {
        sink->addend_stride = minimum(sink->addend_stride, digit->weight);
        limit = maximum(limit, digit->weight * digit->size);
    }
    return sink->reducer == HLO_ADD && summed.count && limit == sink->addends * sink->addend_stride;
}

/* A sweep takes the dimensions of one role, if the reduce has all of those, or some of the batch.
 */
static bool view_reduce_sink(const score_region *region, const array_view *scores, digit_role role,
                             region_sink *sink)
{
    arena *memory = region->memory;
    const hlo_list reduced = sink->instruction->attributes->dimensions;
    VECTOR(int64_t) taken = {0}, others = {0};
    FOR_EACH (dimension, &reduced)
        if (view_is_all(scores[*dimension], role))
            PUSH(memory, &taken, *dimension);
    const hlo_list swept = {taken.items, taken.count};
    REQUIRE(role == ROLE_BATCH ? view_addends(view_join(memory, scores, swept), sink)
                               : are_all(region, scores, swept, role) && region->extents[role] > 1);
    const hlo_list kept = hlo_list_others(memory, hlo_rank(sink->member), swept);
    for (int i = 0; i < kept.count; i++)
        if (hlo_list_find(reduced, kept.items[i]) >= 0)
            PUSH(memory, &others, i);
    sink->kind = role == ROLE_BATCH ? SINK_BATCH_SUM : SINK_REDUCTION;
    sink->sums_over = role == ROLE_BATCH ? ROLE_KEY : role;
    sink->view = view_join(memory, scores, kept);
    sink->sizes = hlo_list_pick(memory, hlo_sizes(sink->member), kept);
    sink->others = (hlo_list){others.items, others.count};
    return true;
}

static void add_store(score_region *region, hlo_instruction *member)
{
    FOR_EACH (sink, &region->sinks)
        if (sink->instruction == member)
            return;
    PUSH(region->memory, &region->sinks,
         (region_sink){SINK_STORE, member, member, ROLE_KEY, region->views[member->id],
                       hlo_sizes(member)});
}

static bool add_sink(score_region *region, hlo_instruction *user, hlo_instruction *member)
{
    region_sink sink = {SINK_PRODUCT, user, member};
    const array_view *scores =
        view_by_dimension(region->memory, region->views[member->id], hlo_sizes(member));
    if (user->opcode == HLO_DOT) {
        sink.sizes = hlo_sizes(user);
        REQUIRE(scores || refuse(region, "a reshape mixes up the scores' dimensions"));
        REQUIRE(view_dot_sink(region, hlo_operand(user, 1) == member, scores, &sink));
    } else if (!scores || !is_swept_reduce(user, &sink.reducer) ||
               !(view_reduce_sink(region, scores, ROLE_KEY, &sink) ||
                 view_reduce_sink(region, scores, ROLE_QUERY, &sink) ||
                 view_reduce_sink(region, scores, ROLE_BATCH, &sink))) {
        add_store(region, member);
        return true;
    }
    PUSH(region->memory, &region->sinks, sink);
    return true;
}

/* Growing */

/* Looks a short way back from an operand for more dots that make scores. */
static bool add_other_scores(score_region *region, hlo_instruction *x, array_view view, int reach)
{
    if (is_in_region(region, x) || view.count == 0 || reach == 0)
        return true;
    if (x->opcode == HLO_DOT && view_score(region, x, view, &region->scores[x->id]))
        return add_member(region, x, view);
    for (int i = 0; keeps_elements(x) && i < x->operands.count; i++)
        REQUIRE(add_other_scores(region, hlo_operand(x, i), operand_view(region->memory, x, view),
                                 reach - 1));
    return true;
}

static bool follow(score_region *region, hlo_instruction *member)
{
    const array_view view = region->views[member->id];
    if (hlo_is_root(member))
        add_store(region, member);
    FOR_EACH (user, &member->users)
        REQUIRE(keeps_elements(*user)
                    ? add_member(region, *user, user_view(region->memory, *user, view))
                    : add_sink(region, *user, member));
    if (hlo_opcode_is(member->opcode, HLO_ELEMENTWISE))
        FOR_EACH (operand, &member->operands)
            REQUIRE(add_other_scores(region, *operand, view, FARTHEST_SCORE));
    return true;
}

/* maximum(reduce, other), where nothing else reads the reduce, becomes the softmax's sink. */
static void find_least_maximum(score_region *region)
{
    region_sink *sink = region->softmax;
    for (hlo_instruction *x = region->maximum; x->users.count == 1 && !hlo_is_root(x);) {
        hlo_instruction *user = x->users.items[0];
        if (user->opcode == HLO_MAXIMUM && hlo_operand(user, 0) != hlo_operand(user, 1)) {
            region->least_maximum = hlo_operand(user, hlo_operand(user, 0) == x);
            sink->instruction = user;
            sink->sizes = hlo_sizes(user);
            return;
        }
        const bool adds_units = user->opcode == HLO_BROADCAST &&
                                hlo_element_count(user->shape) == hlo_element_count(x->shape) &&
                                hlo_list_is_range(user->attributes->dimensions, 0);
        if (user->opcode != HLO_RESHAPE && !adds_units)
            return;
        x = user;
    }
}

/* The first maximum over the keys that an exponential follows. */
static bool find_softmax(score_region *region)
{
    FOR_EACH (sink, &region->sinks) {
        if (!is_row_statistic(sink) || sink->reducer != HLO_MAXIMUM)
            continue;
        const bool *follows = find_descendants(region->memory, sink->instruction);
        FOR_EACH (member, &region->members) {
            if ((*member)->opcode != HLO_EXPONENTIAL || !follows[(*member)->id])
                continue;
            region->maximum = sink->instruction;
            region->softmax = sink;
            find_least_maximum(region);
            return true;
        }
    }
    return false;
}

/* Without a product, scores that are stored anyway or that need splitting are cheaper to leave to
 * other kernels. */
static bool is_worth_sweeping(score_region *region)
{
    int products = 0, stores = 0;
    FOR_EACH (sink, &region->sinks) {
        products += sink->kind == SINK_PRODUCT;
        stores += is_by_score(sink);
    }
    bool is_split = false;
    FOR_EACH (member, &region->members)
        is_split |= (*member)->opcode == HLO_DOT && is_split_for_tf32(*member, region->scope);
    return (products ? stores <= MOST_STORES : !stores && !is_split) ||
           refuse(region, "other operations need the scores or the weights whole");
}

static bool grow(score_region *region, hlo_instruction *dot, int query_side)
{
    arena *memory = region->memory;
    array_view *result = NEW_ARRAY(memory, array_view, hlo_rank(dot) + 1);
    view_assign(memory, result, hlo_sizes(dot),
                hlo_list_range(memory, 0, dot->attributes->batch[0].count), ROLE_BATCH);
    view_assign(memory, result, hlo_sizes(dot), free_in_result(memory, dot, query_side),
                ROLE_QUERY);
    view_assign(memory, result, hlo_sizes(dot), free_in_result(memory, dot, !query_side), ROLE_KEY);
    const array_view view = view_join_all(memory, result, hlo_rank(dot));
    for (digit_role role = ROLE_BATCH; role < ROLE_FEATURE; role++)
        region->extents[role] = view_extent(view, role);
    REQUIRE(view_score(region, dot, view, &region->scores[dot->id]) &&
            add_member(region, dot, view));
    for (int i = 0; i < region->members.count; i++)
        REQUIRE(follow(region, region->members.items[i]));

    /* A product's other operand is read from memory. */
    FOR_EACH (sink, &region->sinks)
        if (sink->kind == SINK_PRODUCT &&
            (is_in_region(region, hlo_operand(sink->instruction, !sink->dot.query_side)) ||
             is_in_region(region, sink->instruction)))
            return refuse(region, "a dot multiplies scores by scores");
    REQUIRE(find_softmax(region));
    if (region->extents[ROLE_KEY] <
        (region->extents[ROLE_BATCH] >= MANY_HEADS ? FEWEST_KEYS_OF_MANY : FEWEST_KEYS))
        return refuse(region, "it has fewer than 16 keys, or than 4 with many heads");
    return is_worth_sweeping(region);
}

bool find_region(arena *memory, hlo_instruction *dot, const kernel_scope *scope,
                 score_region *region)
{
    *region = (score_region){0};
    if (!can_make_scores(dot, scope))
        return refuse(region, why_unfit_for_attention(dot, index_depth(dot), scope));
    const int id_limit = dot->parent->id_limit;
    const char *reason = NULL;
    for (int query_side = 0; query_side < 2; query_side++) {
        *region = (score_region){memory, scope, NEW_ARRAY(memory, array_view, id_limit),
                                 NEW_ARRAY(memory, dot_views, id_limit), id_limit};
        if (grow(region, dot, query_side))
            return true;
        reason = reason ? reason : region->refusal;
    }
    return refuse(region, reason ? reason : "its softmax is not over the keys of one dot");
}
