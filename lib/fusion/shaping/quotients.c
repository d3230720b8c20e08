/* A division of f32 by a constant is cheaper as a product. But one rounded reciprocal errs the same
 * way for every dividend, and misses exact quotients: 41 * (1 / 41) is less than 1. So the
 * reciprocal is taken in two parts (Brisebarre, Muller and Raina, 2004), which leaves an error of
 * 2^-46 before the result is rounded:
 *
 *     x / c   =>   fma(x, high, x * low)
 *
 * This comes after attention has been found, which needs to see that the quotient is linear. */
#include "fusion/shaping/rules.h"
#include "hlo/query.h"
#include "passes/support.h"

#include <math.h>

/* False unless both parts of the reciprocal are normal numbers. */
static bool find_reciprocal(const hlo_instruction *division, double *reciprocal)
{
    REQUIRE(hlo_type_of(division) == HLO_F32 && !hlo_is_exact(division));
    *reciprocal = 1 / hlo_splat_value(hlo_operand(division, 1));
    return fabs(*reciprocal) > 0x1p-78 && fabs(*reciprocal) < 0x1p126;
}

/* The high part is rounded toward zero. Both parts then have one sign, so that an infinite
 * dividend makes no NaN, and a zero keeps its sign. */
hlo_instruction *shape_quotient(UNUSED void *context, hlo_builder *builder,
                                hlo_instruction *division)
{
    double reciprocal;
    if (!find_reciprocal(division, &reciprocal))
        return NULL;
    float high = (float)reciprocal;
    if (fabsf(high) > fabs(reciprocal))
        high = nextafterf(high, 0);
    hlo_instruction *x = hlo_operand(division, 0), *factor = hlo_splat_like(builder, x, high);
    if (high == reciprocal)
        return hlo_multiply(builder, x, factor);
    hlo_instruction *rest = hlo_multiply(builder, x, hlo_splat_like(builder, x, reciprocal - high));
    return hlo_ternary(builder, HLO_FMA, x, factor, rest);
}

static hlo_instruction *times_reciprocal(UNUSED void *context, hlo_builder *builder,
                                         hlo_instruction *division)
{
    double reciprocal;
    if (!find_reciprocal(division, &reciprocal))
        return NULL;
    hlo_instruction *x = hlo_operand(division, 0);
    return hlo_multiply(builder, x, hlo_splat_like(builder, x, reciprocal));
}

/* The only fusions so far are attention. Its weights have 11 bits at most, so one part will do. */
hlo_instruction *shape_fused_quotients(void *context, hlo_builder *builder, hlo_instruction *fusion)
{
    static const hlo_rewriter rules = {.on = {[HLO_DIVIDE] = times_reciprocal}};
    bool changed = false;
    hlo_rewrite(fusion->called.items[0], &rules, context, &changed, builder->error);
    return changed ? fusion : NULL;
}
