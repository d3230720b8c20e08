#include "fusion/attention/ceiling.h"

#include "hlo/query.h"
#include "index/map.h"
#include "kernel/attention/mask.h"

#include <float.h>
#include <math.h>

enum {
    LONGEST_FORMULA = 64,

    /* Finding the largest elements takes a launch, and reads those arrays once more. */
    FEWEST_QUERIES_AND_KEYS = 512,
    LEAST_SCORES_FOR_EACH_ELEMENT = 2,
};

/* Twice the rounding error of the coarsest type that a step of the formula may have. */
static const double slack = 0x1p-7;

/* A value is at most `constant + variable`. */
typedef struct {
    double constant;
    hlo_instruction *variable; /* f32[], never negative; or NULL for 0 */
} upper_bound;

static const upper_bound unbounded = {INFINITY};

typedef struct {
    const score_region *region;
    hlo_builder *builder;
    const hlo_instruction *gate;
    double closed_gate;
    bool has_sum;
    int budget;
} bound_search;

static upper_bound scaled(const bound_search *search, upper_bound x, double scale)
{
    if (!(scale > 0))
        return unbounded;
    x.constant *= scale;
    if (x.variable)
        x.variable =
            hlo_multiply(search->builder, x.variable, hlo_scalar(search->builder, HLO_F32, scale));
    return x;
}

static upper_bound after_rounding(const bound_search *search, upper_bound x)
{
    upper_bound wider = scaled(search, x, 1 + slack);
    wider.constant = x.constant * (1 + copysign(slack, x.constant));
    return wider;
}

/* For a sum or a maximum. */
static upper_bound combined(const bound_search *search, hlo_opcode opcode, upper_bound x,
                            upper_bound y)
{
    const double low = fmin(x.constant, y.constant), high = fmax(x.constant, y.constant);
    return (upper_bound){opcode == HLO_MAXIMUM ? high
                         : low == -INFINITY    ? low
                                               : low + high,
                         !x.variable ? y.variable
                         : !y.variable
                             ? x.variable
                             : hlo_binary(search->builder, opcode, x.variable, y.variable)};
}

static hlo_instruction *source_of(hlo_instruction *x)
{
    while (hlo_is_free_move(x))
        x = hlo_operand(x, 0);
    return x;
}

/* The greatest of 0 and an array's elements, or of their magnitudes. NULL if that costs too much.
 */
static hlo_instruction *largest_element(const bound_search *search, hlo_instruction *x,
                                        bool in_magnitude)
{
    hlo_builder *builder = search->builder;
    const int64_t *extents = search->region->extents;
    const int64_t scores = extents[ROLE_BATCH] * extents[ROLE_QUERY] * extents[ROLE_KEY];
    x = source_of(x);
    if (extents[ROLE_QUERY] < FEWEST_QUERIES_AND_KEYS ||
        extents[ROLE_KEY] < FEWEST_QUERIES_AND_KEYS ||
        hlo_element_count(x->shape) > scores / LEAST_SCORES_FOR_EACH_ELEMENT)
        return NULL;
    x = hlo_convert(builder, x, HLO_F32);
    x = in_magnitude ? hlo_unary(builder, HLO_ABS, x)
                     : hlo_binary(builder, HLO_MAXIMUM, x, hlo_scalar(builder, HLO_F32, 0));
    const hlo_list all = hlo_list_range(search->region->memory, 0, hlo_rank(x));
    return all.count ? hlo_reduce(builder, HLO_MAXIMUM, x, all) : x;
}

/* |q . k| <= depth * max |q| * max |k| */
static upper_bound bound_of_dot(const bound_search *search, const hlo_instruction *dot)
{
    hlo_instruction *left = largest_element(search, hlo_operand(dot, 0), true);
    hlo_instruction *right = largest_element(search, hlo_operand(dot, 1), true);
    if (!left || !right)
        return unbounded;
    return scaled(search, (upper_bound){0, hlo_multiply(search->builder, left, right)},
                  (double)index_depth(dot));
}

static upper_bound bound_of_operand(const bound_search *search, hlo_instruction *x)
{
    const double constant = hlo_splat_value(x);
    if (!isnan(constant))
        return (upper_bound){constant};
    double choices[2];
    if (find_choice(x, choices))
        return (upper_bound){fmax(choices[0], choices[1])};
    hlo_instruction *largest = largest_element(search, x, false);
    return largest ? (upper_bound){0, largest} : unbounded;
}

static upper_bound bound_where_closed(bound_search *search, hlo_instruction *x);

static upper_bound bound_of_operation(bound_search *search, const hlo_instruction *x)
{
    hlo_instruction *const *operands = x->operands.items;
    switch (x->opcode) {
    case HLO_DOT: return bound_of_dot(search, x);
    case HLO_TANH: return (upper_bound){1};
    case HLO_CONVERT: return bound_where_closed(search, operands[0]);
    case HLO_DIVIDE:
        return scaled(search, bound_where_closed(search, operands[0]),
                      1 / hlo_splat_value(operands[1]));
    case HLO_MULTIPLY: {
        const int side = hlo_splat_literal(operands[0]) != NULL;
        return scaled(search, bound_where_closed(search, operands[side]),
                      hlo_splat_value(operands[!side]));
    }
    case HLO_SELECT:
        if (operands[0] == search->gate)
            return bound_where_closed(search, operands[search->closed_gate ? 1 : 2]);
        operands++;
        __attribute__((fallthrough));
    case HLO_ADD: {
        search->has_sum |= x->opcode == HLO_ADD;
        const upper_bound first = bound_where_closed(search, operands[0]);
        return combined(search, x->opcode == HLO_ADD ? HLO_ADD : HLO_MAXIMUM, first,
                        bound_where_closed(search, operands[1]));
    }
    default: return unbounded;
    }
}

static upper_bound bound_where_closed(bound_search *search, hlo_instruction *x)
{
    if (--search->budget < 0 || !is_score_type(hlo_type_of(x)))
        return unbounded;
    if (x == search->gate)
        return (upper_bound){search->closed_gate};
    if (!is_in_region(search->region, x))
        return bound_of_operand(search, x);
    if (only_reorders(x))
        return bound_where_closed(search, hlo_operand(x, 0));
    return after_rounding(search, bound_of_operation(search, x));
}

/* A NaN among the operands must spoil no more scores than it does without the ceiling. */
static hlo_instruction *as_scalar(const bound_search *search, upper_bound bound, hlo_type type)
{
    hlo_builder *builder = search->builder;
    bound = after_rounding(search, bound);
    if (!bound.variable)
        return hlo_scalar(builder, type, bound.constant);
    hlo_instruction *sum = hlo_add(builder, bound.variable,
                                   hlo_scalar(builder, HLO_F32, fmax(bound.constant, -FLT_MAX)));
    hlo_instruction *is_number = hlo_compare(builder, HLO_EQ, sum, sum);
    return hlo_convert(
        builder, hlo_select(builder, is_number, sum, hlo_scalar(builder, HLO_F32, INFINITY)), type);
}

score_ceiling find_ceiling(const score_region *region, hlo_builder *builder)
{
    hlo_instruction *scores = hlo_operand(region->maximum, 0);
    while (only_reorders(scores))
        scores = hlo_operand(scores, 0);
    score_ceiling found = {0};
    FOR_EACH (member, &region->members) {
        FOR_EACH (gate, &(*member)->operands) {
            double values[2];
            if ((*member)->opcode == HLO_DOT || is_in_region(region, *gate) ||
                !find_gate_condition(*gate, values))
                continue;
            for (int i = 0; i < 2; i++) {
                bound_search search = {region, builder, *gate, values[i],
                                       .budget = LONGEST_FORMULA};
                const upper_bound bound = bound_where_closed(&search, scores);
                if (!(bound.constant <= HIGHEST_FILLER))
                    continue;
                if (!search.has_sum || bound.constant == -INFINITY)
                    return (score_ceiling){0}; /* the filler speaks for itself */
                if (!found.scores)
                    found = (score_ceiling){scores, as_scalar(&search, bound, hlo_type_of(scores)),
                                            *gate, region->views[(*member)->id], values[i]};
            }
        }
    }
    return found;
}

hlo_instruction *state_ceiling(hlo_builder *builder, const score_ceiling *ceiling,
                               hlo_instruction *scores, hlo_instruction *gate)
{
    hlo_instruction *capped = hlo_binary(builder, HLO_MINIMUM, scores, ceiling->value);
    if (hlo_type_of(gate) == HLO_PRED)
        return ceiling->closed_gate ? hlo_select(builder, gate, capped, scores)
                                    : hlo_select(builder, gate, scores, capped);
    hlo_instruction *is_closed =
        hlo_compare(builder, HLO_EQ, gate, hlo_splat_like(builder, gate, ceiling->closed_gate));
    return hlo_select(builder, is_closed, capped, scores);
}
