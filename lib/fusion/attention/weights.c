#include "fusion/attention/weights.h"

#include "fusion/attention/interval.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"

#include <math.h>
#include <stdlib.h>

static double magnitude_of(const sweep *self, const hlo_instruction *x)
{
    return greatest_magnitude(x, MAP_GET(&self->rebuilt, self->exponential));
}

static weighting with_factor(const sweep *self, weighting weights, hlo_opcode opcode,
                             hlo_instruction *statistic)
{
    if (!statistic)
        return (weighting){0};
    statistic = hlo_convert(self->builder, statistic, HLO_F32);
    if (!weights.factor && opcode == HLO_DIVIDE)
        weights.factor = hlo_splat_like(self->builder, statistic, 1);
    weights.factor =
        weights.factor ? hlo_binary(self->builder, opcode, weights.factor, statistic) : statistic;
    return weights;
}

/* The greatest term is always 1, so scaled by dropout's 1 / 0.9, say, it would round the same way
 * for every query. The terms keep a power of two, and the factor takes the rest, which is under 1.
 */
static weighting with_mantissa_in_factor(const sweep *self, weighting weights, hlo_opcode opcode,
                                         hlo_instruction **constant)
{
    enum { GREATEST_EXPONENT = 14 }; /* that any type of 16 bits has, either way */
    const bool divides = opcode == HLO_DIVIDE;
    const double value = hlo_splat_value(*constant);
    int exponent;
    const double mantissa = frexp(divides ? 1 / value : value, &exponent);
    if (!isnormal(mantissa) || fabs(mantissa) == 0.5 || abs(exponent) > GREATEST_EXPONENT ||
        hlo_type_bits(hlo_type_of(*constant)) < 16)
        return weights;
    *constant = hlo_splat_like(self->builder, *constant, ldexp(1, divides ? -exponent : exponent));
    return with_factor(self, weights, HLO_MULTIPLY,
                       hlo_splat(self->builder, HLO_F32, canonical_sizes(self, 2), mantissa));
}

static weighting kept_if(const sweep *self, weighting weights, hlo_instruction *condition)
{
    if (!condition)
        return (weighting){0};
    weights.is_kept = weights.is_kept
                          ? hlo_binary(self->builder, HLO_AND, weights.is_kept, condition)
                          : condition;
    return weights;
}

/* x is linear in its operand at `position`, and another is a statistic. */
static weighting with_statistic(sweep *self, weighting rest, const hlo_instruction *x, int position)
{
    const array_view view = self->region->views[x->id];
    if (x->opcode != HLO_SELECT)
        return with_factor(self, rest, x->opcode,
                           rebuild_statistic(self, hlo_operand(x, !position), view));
    hlo_instruction *condition = rebuild_statistic(self, hlo_operand(x, 0), view);
    if (condition && position == 2)
        condition = hlo_unary(self->builder, HLO_NOT, condition);
    return kept_if(self, rest, condition);
}

static weighting factor_out(sweep *self, hlo_instruction *x, array_view view, int reach)
{
    if (x == self->exponential)
        return (weighting){MAP_GET(&self->rebuilt, x), .exponentials = 1,
                           .passes_f16 = hlo_type_of(x) == HLO_F16};
    if (!self->is_late[x->id])
        return (weighting){rebuild(self, x, view)};
    if (!is_in_region(self->region, x) || x->opcode == HLO_DOT || reach == 0)
        return (weighting){0};
    view = self->region->views[x->id];
    if (only_reorders(x))
        return factor_out(self, hlo_operand(x, 0), view, reach);
    for (int i = 0; x->operands.count > 1 && i < x->operands.count; i++) {
        const hlo_instruction *other = hlo_operand(x, x->opcode == HLO_SELECT ? 0 : !i);
        if (is_linear_in(x, i) && self->is_late[other->id] && !is_in_region(self->region, other))
            return with_statistic(self, factor_out(self, hlo_operand(x, i), view, reach - 1), x, i);
    }

    weighting whole = {0};
    hlo_instruction *operands[3];
    for (int i = 0; i < x->operands.count; i++) {
        const weighting part = factor_out(self, hlo_operand(x, i), view, reach - 1);
        if (!part.terms || (self->is_late[hlo_operand(x, i)->id] && !is_linear_in(x, i)))
            return (weighting){0};
        operands[i] = part.terms;
        whole.exponentials += part.exponentials;
        whole.passes_f16 |= part.passes_f16;
        whole.is_guarded |= part.is_guarded || (part.factor && x->opcode == HLO_SELECT);
        if (part.factor)
            whole = with_factor(self, whole, HLO_MULTIPLY, part.factor);
        if (part.is_kept)
            whole = kept_if(self, whole, part.is_kept);
    }
    for (int i = 0; i < 2 && (x->opcode == HLO_MULTIPLY || x->opcode == HLO_DIVIDE); i++)
        if (is_linear_in(x, i) && self->is_late[hlo_operand(x, i)->id])
            whole = with_mantissa_in_factor(self, whole, x->opcode, &operands[!i]);
    whole.terms = hlo_build_like(self->builder, x, (hlo_instructions){operands, x->operands.count});
    if (hlo_type_of(x) != HLO_F16)
        return whole;
    whole.passes_f16 = true;
    return magnitude_of(self, whole.terms) <= GREATEST_F16 ? whole : (weighting){0};
}

weighting rebuild_weights(sweep *self, hlo_instruction *x)
{
    enum { LONGEST_PRODUCT = 12 };
    const weighting weights = factor_out(self, x, self->region->views[x->id], LONGEST_PRODUCT);
    const bool may_underflow =
        weights.passes_f16 && weights.factor && magnitude_of(self, weights.factor) > 1;
    return weights.exponentials == 1 && !may_underflow ? weights : (weighting){0};
}

static hlo_instruction *spread_over(hlo_builder *builder, hlo_instruction *statistic,
                                    const hlo_instruction *total)
{
    return hlo_broadcast(builder, statistic, hlo_sizes(total), HLO_LIST(0, 1));
}

/* A query whose weights are all removed gives 0, though its factor is then 1 / 0 or NaN. That is
 * how a softmax with `where=` treats a row that is wholly masked. */
hlo_instruction *apply_weighting(hlo_builder *builder, hlo_instruction *total, weighting weights)
{
    hlo_instruction *zero = hlo_splat_like(builder, total, 0), *result = total;
    if (weights.factor)
        result = hlo_multiply(builder, total, spread_over(builder, weights.factor, total));
    if (weights.factor && weights.is_guarded)
        result = hlo_select(builder, hlo_compare(builder, HLO_EQ, total, zero), total, result);
    if (weights.is_kept)
        result = hlo_select(builder, spread_over(builder, weights.is_kept, total), result, zero);
    return result;
}
