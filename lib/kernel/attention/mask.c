#include "kernel/attention/mask.h"

#include "hlo/number.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"

#include <math.h>

enum { DEEPEST_FORMULA = 24 };

static bool only_moves(const hlo_instruction *x)
{
    return hlo_is_free_move(x) || x->opcode == HLO_SLICE;
}

bool passes_ranges(const hlo_instruction *x)
{
    const hlo_type type = hlo_type_of(x);
    REQUIRE(type == HLO_PRED || type == HLO_S32 || type == HLO_S64);
    switch (x->opcode) {
    case HLO_IOTA:
    case HLO_SELECT: return true;
    case HLO_AND:
    case HLO_OR:
    case HLO_NOT: return type == HLO_PRED;
    case HLO_ADD:
    case HLO_SUBTRACT:
    case HLO_NEGATE:
    case HLO_ABS:
    case HLO_SIGN:
    case HLO_MINIMUM:
    case HLO_MAXIMUM:
    case HLO_CLAMP: return type == HLO_S32;
    case HLO_MULTIPLY:
    case HLO_DIVIDE:
    case HLO_REMAINDER: return type == HLO_S32 && hlo_splat_value(hlo_operand(x, 1)) > 0;
    case HLO_COMPARE:
    case HLO_CONVERT: {
        const hlo_type from = hlo_type_of(hlo_operand(x, 0));
        return from == HLO_S32 ? x->opcode == HLO_COMPARE || type == HLO_S64
                               : from == HLO_S64 && x->opcode == HLO_COMPARE;
    }
    default: return only_moves(x);
    }
}

static bool depends_on_position(const hlo_instruction *x, int *budget)
{
    REQUIRE(passes_ranges(x) && --*budget > 0);
    FOR_EACH (operand, &x->operands)
        if (depends_on_position(*operand, budget))
            return true;
    return x->opcode == HLO_IOTA;
}

bool is_score_type(hlo_type type)
{
    return hlo_is_float(type) && hlo_type_bits(type) >= 16;
}

static const hlo_instruction *toward_condition(const hlo_instruction *x, int *position)
{
    *position = x->operands.count == 2 && hlo_splat_literal(hlo_operand(x, 0));
    return hlo_operand(x, *position);
}

/* A step from one choice to another, as in (1 - mask) * filler. NaN unless it is sure to give the
 * same whether or not the program rounds it. */
static double next_choice(const hlo_instruction *x, int position, double value)
{
    const hlo_type type = hlo_type_of(x);
    if (x->opcode == HLO_CONVERT)
        return hlo_float_decode(type, hlo_float_encode(type, value));
    const double other = hlo_splat_value(hlo_operand(x, !position));
    const double result = x->opcode == HLO_MULTIPLY ? value * other
                          : position                ? other - value
                                                    : value - other;
    return hlo_float_decode(type, hlo_float_encode(type, result)) == result ? result : NAN;
}

const hlo_instruction *find_choice(const hlo_instruction *x, double values[2])
{
    while (only_moves(x))
        x = hlo_operand(x, 0);
    const bool is_step =
        x->opcode == HLO_CONVERT ||
        ((x->opcode == HLO_MULTIPLY || x->opcode == HLO_SUBTRACT) &&
         (hlo_splat_literal(hlo_operand(x, 0)) || hlo_splat_literal(hlo_operand(x, 1))));
    if (is_step && is_score_type(hlo_type_of(x))) {
        int position;
        const hlo_instruction *condition = toward_condition(x, &position);
        values[0] = 0;
        values[1] = 1;
        if (hlo_type_of(condition) != HLO_PRED)
            condition =
                is_score_type(hlo_type_of(condition)) ? find_choice(condition, values) : NULL;
        for (int i = 0; condition && i < 2; i++)
            if (isnan(values[i] = next_choice(x, position, values[i])))
                return NULL;
        return condition;
    }
    for (int i = 0; i < 2; i++)
        if (x->opcode != HLO_SELECT || isnan(values[i] = hlo_splat_value(hlo_operand(x, 2 - i))))
            return NULL;
    return hlo_operand(x, 0);
}

static const hlo_instruction *find_condition(const hlo_instruction *x, double values[2])
{
    values[0] = 0;
    values[1] = 1;
    return hlo_type_of(x) == HLO_PRED ? x : find_choice(x, values);
}

const hlo_instruction *find_gate_condition(const hlo_instruction *x, double values[2])
{
    const hlo_instruction *condition = find_condition(x, values);
    int budget = 8 * DEEPEST_FORMULA;
    return condition && depends_on_position(condition, &budget) ? condition : NULL;
}

const index_point *condition_point(index_context *context, const attention_mask *mask,
                                   const index_point *score)
{
    for (const hlo_instruction *x = mask->gate; x != mask->condition;) {
        int position;
        const hlo_instruction *next = toward_condition(x, &position);
        score = index_reads_of(context, x, score, NULL).items[position].point;
        x = next;
    }
    return score;
}

int varying_axes(const index_point *point, const index_expression *const variables[2])
{
    int axes = 0;
    FOR_EACH (coordinate, point)
        for (int i = 0; i < 2; i++)
            axes |= mentions_variable(*coordinate, variables[i]) << i;
    return axes;
}

bool is_scanned(const attention_findings *found, const hlo_instruction *x, int axes)
{
    enum { FEWEST_SCANNED_COLUMNS = 1024, FEWEST_SCANNED_ROWS = 64 };
    return (axes == ALONG_ROWS || axes == ALONG_COLUMNS) &&
           found->column_count >= FEWEST_SCANNED_COLUMNS &&
           found->row_count >= FEWEST_SCANNED_ROWS &&
           (hlo_type_of(x) == HLO_S32 || hlo_type_of(x) == HLO_PRED);
}

typedef struct {
    index_context *context;
    const attention_findings *found;
    const index_expression *variables[2];
    int budget;
} scan_search;

static bool has_scanned_part(scan_search *search, const hlo_instruction *x,
                             const index_point *point)
{
    if (!passes_ranges(x) || --search->budget < 0)
        return is_scanned(search->found, x, varying_axes(point, search->variables));
    const index_reads reads = index_reads_of(search->context, x, point, NULL);
    FOR_EACH (read, &reads)
        if (has_scanned_part(search, read->array, read->point))
            return true;
    return false;
}

static bool can_be_scanned(index_context *context, const attention_findings *found,
                           const attention_mask *mask)
{
    const index_point *score = index_any_point(context, hlo_sizes(mask->gate));
    scan_search search = {context, found, {score->items[1], score->items[2]}, 8 * DEEPEST_FORMULA};
    return has_scanned_part(&search, mask->condition, condition_point(context, mask, score));
}

/* What is known of a value where the gate is closed. A finite filler plus a score is not known. */
typedef struct {
    enum { UNKNOWN, ZERO, AT_MOST_FILLER, AT_MOST_CEILING } state;
    double filler;
    const hlo_instruction *ceiling;
} closed_value;

typedef struct {
    const attention_findings *found;
    attention_mask *mask;
    double closed_gate;
    closed_value *values; /* by instruction id */
} closed_sweep;

static const closed_value unknown = {UNKNOWN};

static closed_value known_constant(double value)
{
    return (closed_value){value == 0                ? ZERO
                          : value <= HIGHEST_FILLER ? AT_MOST_FILLER
                                                    : UNKNOWN,
                          value};
}

static bool is_infinitely_low(closed_value x)
{
    return x.state == AT_MOST_FILLER && x.filler == -INFINITY;
}

static closed_value value_of(const closed_sweep *sweep, const hlo_instruction *x)
{
    if (x == sweep->mask->gate)
        return known_constant(sweep->closed_gate);
    return hlo_splat_literal(x) ? known_constant(hlo_splat_value(x)) : sweep->values[x->id];
}

/* Of the first two operands. */
static closed_value product_of(const hlo_instruction *x, const closed_value *operands)
{
    for (int side = 0; side < (x->opcode == HLO_DIVIDE ? 1 : 2); side++) {
        const double scale = hlo_splat_value(hlo_operand(x, !side)), filler = operands[side].filler;
        if (operands[side].state == ZERO)
            return operands[side];
        if (operands[side].state == AT_MOST_FILLER && scale > 0)
            return known_constant(x->opcode == HLO_DIVIDE ? filler / scale : filler * scale);
    }
    return unknown;
}

static closed_value sum_of(closed_value x, closed_value y)
{
    return is_infinitely_low(x) ? x : is_infinitely_low(y) ? y : unknown;
}

static closed_value minimum_of(const hlo_instruction *x, const closed_value *operands)
{
    for (int side = 0; side < 2; side++)
        if (operands[side].state == AT_MOST_FILLER)
            return operands[side];
    const hlo_instruction *spread = hlo_operand(x, 1);
    if (spread->opcode != HLO_BROADCAST || hlo_rank(hlo_operand(spread, 0)) > 0 ||
        hlo_splat_literal(spread))
        return unknown;
    return (closed_value){AT_MOST_CEILING, .ceiling = hlo_operand(spread, 0)};
}

static closed_value choice_of(const closed_sweep *sweep, const hlo_instruction *condition,
                              closed_value if_true, closed_value if_false)
{
    const hlo_instruction *gate = sweep->mask->gate;
    if (condition == gate)
        return sweep->closed_gate ? if_true : if_false;
    if (condition->opcode == HLO_COMPARE && condition->attributes->direction == HLO_EQ &&
        hlo_operand(condition, 0) == gate &&
        hlo_splat_value(hlo_operand(condition, 1)) == sweep->closed_gate)
        return if_true;
    if (if_true.state != if_false.state || if_true.ceiling != if_false.ceiling)
        return unknown;
    return if_true.filler > if_false.filler ? if_true : if_false;
}

/* Can closed scores be negligible beside the maximum? Records the condition for that in the mask.
 * Half of a filler is clear of any rounding on its way. */
static bool require_maximum_above(attention_mask *mask, closed_value scores)
{
    if (scores.state == AT_MOST_FILLER) {
        mask->floor = fmax(mask->floor, scores.filler / 2);
        return true;
    }
    REQUIRE(scores.state == AT_MOST_CEILING && (!mask->ceiling || mask->ceiling == scores.ceiling));
    mask->ceiling = scores.ceiling;
    return true;
}

static bool exponential_vanishes(const closed_sweep *sweep, const hlo_instruction *exponential)
{
    const attention_findings *found = sweep->found;
    attention_mask *mask = sweep->mask;
    const hlo_instruction *difference = hlo_operand(exponential, 0);
    if (exponential == found->exponential || value_of(sweep, difference).state == AT_MOST_FILLER)
        return true;
    if (difference->opcode == HLO_CONVERT && is_score_type(hlo_type_of(hlo_operand(difference, 0))))
        difference = hlo_operand(difference, 0);
    REQUIRE(!found->maximum && difference->opcode == HLO_SUBTRACT);
    const hlo_instruction *greatest = hlo_operand(difference, 1);
    REQUIRE(has_instruction(found->by_query, greatest) &&
            (!mask->maximum || mask->maximum == greatest) &&
            require_maximum_above(mask, value_of(sweep, hlo_operand(difference, 0))));
    mask->maximum = greatest;
    return true;
}

static closed_value evaluate(const closed_sweep *sweep, const hlo_instruction *x)
{
    closed_value operands[3] = {0};
    for (int i = 0; i < x->operands.count; i++)
        operands[i] = value_of(sweep, hlo_operand(x, i));
    const closed_value zero_or_unknown = operands[0].state == ZERO ? operands[0] : unknown;
    switch (x->opcode) {
    case HLO_SELECT: return choice_of(sweep, hlo_operand(x, 0), operands[1], operands[2]);
    case HLO_CONVERT:
        return operands[0].state == AT_MOST_FILLER && is_score_type(hlo_type_of(x))
                   ? operands[0]
                   : zero_or_unknown;
    case HLO_NEGATE: return zero_or_unknown;
    case HLO_DIVIDE:
    case HLO_MULTIPLY: return product_of(x, operands);
    case HLO_FMA: return sum_of(product_of(x, operands), operands[2]);
    case HLO_ADD: return sum_of(operands[0], operands[1]);
    case HLO_SUBTRACT: return sum_of(operands[0], unknown);
    case HLO_MINIMUM: return minimum_of(x, operands);
    case HLO_EXPONENTIAL: return exponential_vanishes(sweep, x) ? known_constant(0) : unknown;
    default: return unknown;
    }
}

static bool empties_sinks(const closed_sweep *sweep)
{
    const attention_findings *found = sweep->found;
    FOR_EACH (each, &found->swept)
        sweep->values[(*each)->id] = evaluate(sweep, *each);
    REQUIRE(!found->maximum ||
            require_maximum_above(sweep->mask, value_of(sweep, hlo_operand(found->maximum, 0))));
    const hlo_instructions *kinds[] = {&found->reductions, &found->products};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        FOR_EACH (sink, kinds[i])
            REQUIRE(value_of(sweep, hlo_operand(*sink, 0)).state == ZERO &&
                    ((*sink)->opcode == HLO_DOT || reducer_of(*sink) == HLO_ADD));
    }
    return !found->batch_sum || value_of(sweep, batch_terms(found)).state == ZERO;
}

static bool try_gate(index_context *context, const attention_findings *found,
                     const hlo_instruction *gate, bool by_position, attention_mask *mask)
{
    double values[2];
    const hlo_instruction *condition =
        (by_position ? find_gate_condition : find_condition)(gate, values);
    REQUIRE(condition &&
            (by_position || can_be_scanned(context, found, &(attention_mask){gate, condition})));
    for (int is_open_when = 1; is_open_when >= 0; is_open_when--) {
        *mask = (attention_mask){gate, condition, is_open_when, values[is_open_when], -INFINITY};
        closed_value *known = NEW_ARRAY(context->memory, closed_value, gate->parent->id_limit);
        if (empties_sinks(&(closed_sweep){found, mask, values[!is_open_when], known}))
            return true;
    }
    return false;
}

bool mask_has_floor(const attention_mask *mask)
{
    return mask->gate && (mask->floor > -INFINITY || mask->ceiling);
}

attention_mask find_mask(index_context *context, const attention_findings *found)
{
    attention_mask mask;
    for (int by_position = 1; by_position >= 0; by_position--)
        FOR_EACH (each, &found->swept)
            FOR_EACH (operand, &(*each)->operands)
                if (!has_instruction(found->swept, *operand) &&
                    try_gate(context, found, *operand, by_position, &mask))
                    return mask;
    return (attention_mask){0};
}
