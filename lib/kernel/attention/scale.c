#include "kernel/attention/scale.h"

#include "hlo/query.h"

#include <math.h>

/* The operand that x equals where the mask is open, but for a factor; or NULL. */
static const hlo_instruction *unscaled_operand(const attention_mask *mask, const hlo_instruction *x,
                                               double *factor)
{
    const hlo_instruction *first = hlo_operand(x, 0), *last = LAST(&x->operands);
    const bool is_unrounded = hlo_type_of(x) == HLO_F32 || x->attributes->excess_precision;
    const bool adds_nothing = is_unrounded && mask->gate && mask->open_value == 0;
    *factor = 1;
    switch (x->opcode) {
    case HLO_CONVERT:
        return hlo_type_of(x) == HLO_F32 && is_score_type(hlo_type_of(first)) &&
                       hlo_type_bits(hlo_type_of(first)) <= 32
                   ? first
                   : NULL;
    case HLO_SELECT:
        if (first == mask->gate)
            return hlo_operand(x, mask->open_value ? 1 : 2);
        return first->opcode == HLO_COMPARE && first->attributes->direction == HLO_EQ &&
                       hlo_operand(first, 0) == mask->gate &&
                       !isnan(hlo_splat_value(hlo_operand(first, 1)))
                   ? hlo_operand(x,
                                 hlo_splat_value(hlo_operand(first, 1)) == mask->open_value ? 1 : 2)
                   : NULL;
    case HLO_ADD:
        return !adds_nothing         ? NULL
               : last == mask->gate  ? first
               : first == mask->gate ? last
                                     : NULL;
    case HLO_FMA:
    case HLO_MULTIPLY: {
        const int side = hlo_splat_literal(first) != NULL;
        *factor = hlo_splat_value(hlo_operand(x, !side));
        const bool is_product =
            x->opcode == HLO_FMA ? adds_nothing && last == mask->gate : is_unrounded;
        return is_product && *factor >= 0x1p-16 && *factor <= 0x1p16 ? hlo_operand(x, side) : NULL;
    }
    default: return NULL;
    }
}

scaled_scores find_scale(const attention_findings *found)
{
    scaled_scores scaled = {hlo_operand(found->maximum, 0), 1};
    while (has_instruction(found->swept, scaled.base)) {
        double factor;
        const hlo_instruction *operand = unscaled_operand(&found->mask, scaled.base, &factor);
        if (!operand || (factor != 1 && scaled.scale != 1))
            break;
        scaled = (scaled_scores){operand, scaled.scale * factor};
    }
    return scaled;
}
