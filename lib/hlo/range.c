#include "hlo/range.h"

#include "hlo/lines.h"
#include "hlo/query.h"

#include <math.h>

enum { MOST_VISITS = 64 };

static hlo_range range_of(const hlo_instruction *x, int *visits);

/* Sums near 2^53 would round, so 64-bit types are taken to have no bounds. */
static hlo_range range_of_type(hlo_type type)
{
    const int bits = hlo_type_bits(type);
    if (!hlo_is_integer(type) || bits == 64)
        return (hlo_range){-INFINITY, INFINITY};
    const double low = hlo_is_signed(type) ? -ldexp(1, bits - 1) : 0;
    return (hlo_range){low, low + ldexp(1, bits) - 1};
}

static hlo_range combine(hlo_opcode opcode, hlo_range a, hlo_range b)
{
    switch (opcode) {
    case HLO_ADD: return (hlo_range){a.low + b.low, a.high + b.high};
    case HLO_SUBTRACT: return (hlo_range){a.low - b.high, a.high - b.low};
    case HLO_MINIMUM: return (hlo_range){fmin(a.low, b.low), fmin(a.high, b.high)};
    case HLO_MAXIMUM: return (hlo_range){fmax(a.low, b.low), fmax(a.high, b.high)};
    case HLO_AND:
        return (hlo_range){a.low >= 0 || b.low >= 0 ? 0 : -INFINITY,
                           fmin(a.low >= 0 ? a.high : INFINITY, b.low >= 0 ? b.high : INFINITY)};
    default: return (hlo_range){fmin(a.low, b.low), fmax(a.high, b.high)};
    }
}

/* As in JAX's select(i < 0, i + n, i), where i is never negative. */
static bool is_never_less(const hlo_instruction *condition, int *visits)
{
    REQUIRE(condition->opcode == HLO_COMPARE && condition->attributes->direction == HLO_LT);
    const hlo_range left = range_of(hlo_operand(condition, 0), visits);
    return left.low >= range_of(hlo_operand(condition, 1), visits).high;
}

static hlo_range combine_operands(hlo_opcode opcode, const hlo_instruction *x, int first,
                                  int *visits)
{
    const hlo_range left = range_of(hlo_operand(x, first), visits);
    return combine(opcode, left, range_of(hlo_operand(x, first + 1), visits));
}

/* A result of a tuple, or of what only moves or picks the elements of lines. */
static hlo_range range_of_result(const hlo_instruction *x, int *visits)
{
    const hlo_instruction *results = hlo_operand(x, 0);
    const int number = (int)x->attributes->number;
    switch (results->opcode) {
    case HLO_TUPLE: return range_of(hlo_operand(results, number), visits);
    case HLO_PARTITION: return range_of(hlo_operand(results, 2 + number), visits);
    case HLO_SORT:
        return hlo_live_length(results) ? range_of_type(hlo_type_of(x))
                                        : range_of(hlo_operand(results, number), visits);
    case HLO_TOPK: {
        const hlo_instruction *lines = hlo_operand(results, 0);
        return number == 1 && !hlo_live_length(results)
                   ? (hlo_range){0, (double)hlo_size(lines, hlo_rank(lines) - 1) - 1}
                   : range_of_type(hlo_type_of(x));
    }
    default: return range_of_type(hlo_type_of(x));
    }
}

static hlo_range before_wrapping(const hlo_instruction *x, int *visits)
{
    const double splat = hlo_splat_value(x);
    if (!isnan(splat))
        return (hlo_range){splat, splat};
    switch (x->opcode) {
    case HLO_IOTA: return (hlo_range){0, (double)hlo_size(x, x->attributes->number) - 1};
    case HLO_GET_TUPLE_ELEMENT: return range_of_result(x, visits);
    case HLO_BROADCAST:
    case HLO_CONVERT:
    case HLO_GATHER:
    case HLO_RESHAPE:
    case HLO_REVERSE:
    case HLO_SLICE:
    case HLO_TRANSPOSE: return range_of(hlo_operand(x, 0), visits);
    case HLO_ADD:
    case HLO_AND:
    case HLO_MAXIMUM:
    case HLO_MINIMUM:
    case HLO_PAD:
    case HLO_SUBTRACT: return combine_operands(x->opcode, x, 0, visits);
    case HLO_CLAMP: {
        const hlo_range raised = combine_operands(HLO_MAXIMUM, x, 0, visits);
        return combine(HLO_MINIMUM, raised, range_of(hlo_operand(x, 2), visits));
    }
    case HLO_SELECT:
        return is_never_less(hlo_operand(x, 0), visits)
                   ? range_of(hlo_operand(x, 2), visits)
                   : combine_operands(HLO_SELECT, x, 1, visits);
    default: return range_of_type(hlo_type_of(x));
    }
}

static hlo_range range_of(const hlo_instruction *x, int *visits)
{
    const hlo_type type = hlo_type_of(x);
    const hlo_range whole = range_of_type(type);
    if (!hlo_is_integer(type) || ++*visits > MOST_VISITS)
        return whole;
    const hlo_range own = before_wrapping(x, visits);
    const bool is_wide = isinf(whole.high);
    const double least = !is_wide ? whole.low : hlo_is_signed(type) ? -0x1p52 : 0;
    if (own.low >= least && own.high <= (is_wide ? 0x1p52 : whole.high))
        return own;

    /* One bound of a minimum or a maximum holds whatever the other operand is. */
    const bool cannot_wrap = x->opcode == HLO_MINIMUM || x->opcode == HLO_MAXIMUM;
    return cannot_wrap ? (hlo_range){fabs(own.low) <= 0x1p52 ? own.low : -INFINITY,
                                     fabs(own.high) <= 0x1p52 ? own.high : INFINITY}
                       : whole;
}

hlo_range hlo_integer_range(const hlo_instruction *x)
{
    return range_of(x, &(int){0});
}
