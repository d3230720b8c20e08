#include "fusion/attention/interval.h"

#include "hlo/query.h"
#include "kernel/attention/mask.h"

#include <math.h>

enum { DEEPEST_FORMULA = 10 };

typedef struct {
    double low, high;
} interval;

static interval hull(interval x, interval y)
{
    return (interval){fmin(x.low, y.low), fmax(x.high, y.high)};
}

/* fmin and fmax pass over the NaN of 0 * inf. */
static interval times(interval x, double y)
{
    return (interval){fmin(x.low * y, x.high * y), fmax(x.low * y, x.high * y)};
}

static interval product(interval x, interval y)
{
    return hull(times(x, y.low), times(x, y.high));
}

static interval of_type(hlo_type type)
{
    const double most = type == HLO_PRED ? 1 : type == HLO_F16 ? GREATEST_F16 : INFINITY;
    return (interval){type == HLO_PRED ? 0 : -most, most};
}

/* Are they the exponential, less at most those keys whose scores are -inf? Then the greatest
 * score's 1 is among them. */
static bool has_greatest_weight(const hlo_instruction *terms, const hlo_instruction *exponential)
{
    const hlo_instruction *scores = hlo_operand(hlo_operand(exponential, 0), 0);
    const hlo_instruction *spread = hlo_operand(hlo_operand(exponential, 0), 1);
    REQUIRE(hlo_operand(spread, 0)->opcode == HLO_REDUCE); /* or else the 1 may be a sink's */
    if (terms->opcode == HLO_CONVERT)
        return has_greatest_weight(hlo_operand(terms, 0), exponential);
    if (terms->opcode != HLO_SELECT || scores->opcode != HLO_SELECT ||
        hlo_operand(terms, 0) != hlo_operand(scores, 0))
        return terms == exponential;
    const int closed = hlo_splat_value(hlo_operand(terms, 1)) == 0 ? 1 : 2;
    return hlo_splat_value(hlo_operand(terms, closed)) == 0 &&
           hlo_splat_value(hlo_operand(scores, closed)) == -INFINITY &&
           has_greatest_weight(hlo_operand(terms, 3 - closed), exponential);
}

static interval interval_of(const hlo_instruction *x, const hlo_instruction *exponential, int depth)
{
    const interval anything = of_type(hlo_type_of(x));
    const double constant = hlo_splat_value(x);
    if (!isnan(constant))
        return (interval){constant, constant};
    if (x == exponential)
        return (interval){0, 1};
    if (depth == DEEPEST_FORMULA || !is_score_type(hlo_type_of(x)))
        return anything;
#define OPERAND(position) interval_of(hlo_operand(x, position), exponential, depth + 1)
    hlo_opcode reducer;
    switch (x->opcode) {
    case HLO_BROADCAST:
    case HLO_RESHAPE:
    case HLO_TRANSPOSE:
    case HLO_CONVERT: return OPERAND(0);
    case HLO_NEGATE: return times(OPERAND(0), -1);
    case HLO_SELECT: return hull(OPERAND(1), OPERAND(2));
    case HLO_MULTIPLY: return product(OPERAND(0), OPERAND(1));
    case HLO_DIVIDE: {
        const interval divisor = OPERAND(1);
        return divisor.low > 0 || divisor.high < 0
                   ? product(OPERAND(0), (interval){1 / divisor.high, 1 / divisor.low})
                   : (interval){-INFINITY, INFINITY};
    }
    case HLO_ADD:
    case HLO_MAXIMUM: {
        const interval left = OPERAND(0), right = OPERAND(1);
        return x->opcode == HLO_ADD
                   ? (interval){left.low + right.low, left.high + right.high}
                   : (interval){fmax(left.low, right.low), fmax(left.high, right.high)};
    }
    case HLO_REDUCE:
        return hlo_simple_reducer(x->called.items[0], &reducer) && reducer == HLO_ADD &&
                       has_greatest_weight(hlo_operand(x, 0), exponential)
                   ? (interval){1, INFINITY}
                   : anything;
    default: return anything;
    }
#undef OPERAND
}

double greatest_magnitude(const hlo_instruction *x, const hlo_instruction *exponential)
{
    const interval values = interval_of(x, exponential, 0);
    return values.low <= values.high ? fmax(-values.low, values.high) : INFINITY;
}
