#include "fusion/attention/region.h"

#include "hlo/query.h"
#include "kernel/attention/match.h"

enum { FEWEST_KEYS = 16, MOST_MEMBERS = 256, MOST_DIGITS = 16, FARTHEST_SCORE = 6 };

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
    if (is_in_region(region, instruction))
        return view_equal(region->views[instruction->id], view);
    region->views[instruction->id] = view;
    PUSH(region->memory, &region->members, instruction);
    return view.count > 0 && view.count <= MOST_DIGITS && region->members.count <= MOST_MEMBERS &&
           !hlo_is_root(instruction) && !hlo_is_exact(instruction) &&
           !instruction->attributes->result_accuracy;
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

static bool view_dot_sink(const score_region *region, int side, const array_view *scores,
                          region_sink *sink)
{
    arena *memory = region->memory;
    const hlo_instruction *dot = sink->instruction, *other = hlo_operand(dot, !side);
    const hlo_attributes *attributes = dot->attributes;
    const hlo_list kept = hlo_dot_free_dimensions(memory, dot, side);
    const hlo_list features = hlo_dot_free_dimensions(memory, dot, !side);
    const bool over_keys = are_all(region, scores, attributes->contracting[side], ROLE_KEY);
    sink->sums_over = over_keys ? ROLE_KEY : ROLE_QUERY;
    REQUIRE(are_all(region, scores, attributes->contracting[side], sink->sums_over));
    REQUIRE(are_all(region, scores, kept, over_keys ? ROLE_QUERY : ROLE_KEY));
    REQUIRE(suits_attention(
        dot, hlo_list_product(hlo_list_pick(memory, hlo_sizes(other), features)), region->scope));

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

static bool view_reduce_sink(score_region *region, const array_view *scores, region_sink *sink)
{
    hlo_instruction *reduce = sink->instruction;
    const hlo_list reduced = reduce->attributes->dimensions;
    hlo_opcode opcode;
    REQUIRE(is_plain_float_reduce(reduce, &opcode) && are_all(region, scores, reduced, ROLE_KEY));
    if (opcode == HLO_MAXIMUM) {
        REQUIRE(!region->maximum);
        region->maximum = reduce;
    }
    sink->sums_over = ROLE_KEY;
    sink->view =
        view_join(region->memory, scores,
                  hlo_list_others(region->memory, hlo_rank(hlo_operand(reduce, 0)), reduced));
    return true;
}

static bool add_sink(score_region *region, hlo_instruction *user, const hlo_instruction *member)
{
    region_sink sink = {user};
    const array_view *scores =
        view_by_dimension(region->memory, region->views[member->id], hlo_sizes(member));
    REQUIRE(scores && !hlo_is_exact(user));
    if (user->opcode == HLO_DOT)
        REQUIRE(view_dot_sink(region, hlo_operand(user, 1) == member, scores, &sink));
    else
        REQUIRE(user->opcode == HLO_REDUCE && view_reduce_sink(region, scores, &sink));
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

static bool follow(score_region *region, const hlo_instruction *member)
{
    const array_view view = region->views[member->id];
    FOR_EACH (user, &member->users)
        REQUIRE(keeps_elements(*user)
                    ? add_member(region, *user, user_view(region->memory, *user, view))
                    : add_sink(region, *user, member));
    if (hlo_opcode_is(member->opcode, HLO_ELEMENTWISE))
        FOR_EACH (operand, &member->operands)
            REQUIRE(add_other_scores(region, *operand, view, FARTHEST_SCORE));
    return true;
}

/* Without a product, such scores are cheaper to compute in each kernel that reads them. */
static bool splits_in_vain(const score_region *region)
{
    FOR_EACH (sink, &region->sinks)
        REQUIRE(sink->instruction->opcode != HLO_DOT);
    FOR_EACH (member, &region->members)
        if ((*member)->opcode == HLO_DOT && is_split_for_tf32(*member, region->scope))
            return true;
    return false;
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
    REQUIRE(region->extents[ROLE_KEY] >= FEWEST_KEYS);
    REQUIRE(view_score(region, dot, view, &region->scores[dot->id]) &&
            add_member(region, dot, view));
    for (int i = 0; i < region->members.count; i++)
        REQUIRE(follow(region, region->members.items[i]));

    /* A sink's other operand is read from memory. */
    FOR_EACH (sink, &region->sinks)
        REQUIRE(!is_in_region(region, hlo_operand(sink->instruction, !sink->dot.query_side)) &&
                !is_in_region(region, sink->instruction));
    return region->maximum && !splits_in_vain(region);
}

/* A quick test, which spares most dots the tables of a region. */
static bool reaches_maximum(const hlo_instruction *x, int *budget)
{
    hlo_opcode opcode;
    FOR_EACH (user, &x->users)
        if (--*budget > 0 && (keeps_elements(*user)
                                  ? reaches_maximum(*user, budget)
                                  : is_plain_float_reduce(*user, &opcode) && opcode == HLO_MAXIMUM))
            return true;
    return false;
}

bool find_region(arena *memory, hlo_instruction *dot, const kernel_scope *scope,
                 score_region *region)
{
    int budget = 4 * MOST_MEMBERS;
    REQUIRE(can_make_scores(dot, scope) && reaches_maximum(dot, &budget));
    const int id_limit = dot->parent->id_limit;
    for (int query_side = 0; query_side < 2; query_side++) {
        *region = (score_region){memory, scope, NEW_ARRAY(memory, array_view, id_limit),
                                 NEW_ARRAY(memory, dot_views, id_limit), id_limit};
        if (grow(region, dot, query_side))
            return true;
    }
    return false;
}
