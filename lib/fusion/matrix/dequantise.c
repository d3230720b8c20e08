#include "fusion/matrix/dequantise.h"

#include "hlo/query.h"
#include "hlo/range.h"

/* Every float type of 16 bits or more holds the integers up to the first of these. The second is
 * 2^23 as an f32, whose last bit stands for 1. */
enum { GREATEST_SMALL = 256, TWO_TO_23 = 0x4b000000, DEEPEST = 10 };

/* Integers */

static bool is_small(const hlo_instruction *x)
{
    const hlo_range range = hlo_integer_range(x);
    return range.low >= 0 && range.high <= GREATEST_SMALL;
}

/* A weight less its zero point, in a type where that cannot wrap. */
static bool is_small_difference(const hlo_instruction *x)
{
    return x->opcode == HLO_SUBTRACT && hlo_is_signed(hlo_type_of(x)) &&
           hlo_type_bits(hlo_type_of(x)) > 8 && is_small(hlo_operand(x, 0)) &&
           is_small(hlo_operand(x, 1));
}

/* 2^23 + x, as an f32. A mask before it joins the same logic instruction. */
static hlo_instruction *biased(hlo_builder *builder, hlo_instruction *x)
{
    if (hlo_is_free_move(x))
        return hlo_build_like(builder, x, HLO_OPERANDS(biased(builder, hlo_operand(x, 0))));
    x = hlo_convert(builder, x, HLO_S32);
    x = hlo_binary(builder, HLO_OR, x, hlo_scalar_bits(builder, HLO_S32, TWO_TO_23));
    return hlo_bitcast_convert(builder, x, HLO_F32);
}

static bool is_quantum(const hlo_instruction *x)
{
    while (hlo_is_free_move(x))
        x = hlo_operand(x, 0);
    const hlo_type type = hlo_type_of(x);
    return (hlo_is_integer(type) && hlo_type_bits(type) <= 8) || is_small(x) ||
           is_small_difference(x) || type == HLO_F8E4M3FN || type == HLO_F8E5M2;
}

static hlo_instruction *quantum_to_f32(hlo_builder *builder, hlo_instruction *x)
{
    if (hlo_is_free_move(x))
        return hlo_build_like(builder, x, HLO_OPERANDS(quantum_to_f32(builder, hlo_operand(x, 0))));
    if (hlo_type_bits(hlo_type_of(x)) <= 8)
        return hlo_convert(builder, x, HLO_F32);
    const bool has_zero_point = is_small_difference(x);
    hlo_instruction *weight = biased(builder, has_zero_point ? hlo_operand(x, 0) : x);
    return hlo_subtract(builder, weight,
                        has_zero_point ? biased(builder, hlo_operand(x, 1))
                                       : hlo_scalar_bits(builder, HLO_F32, TWO_TO_23));
}

/* Floats */

static bool is_private(const hlo_instruction *x)
{
    const hlo_type type = hlo_type_of(x);
    return (type == HLO_F32 || type == HLO_BF16 || type == HLO_F16) && x->users.count == 1 &&
           !hlo_is_root(x) && !hlo_is_exact(x);
}

/* A narrowing from f32 is a rounding that the program asks for, and stays. */
static bool is_dequantised(const hlo_instruction *x, int depth)
{
    REQUIRE(is_private(x) && depth < DEEPEST);
    if (x->opcode == HLO_CONVERT)
        return is_quantum(hlo_operand(x, 0)) ||
               (hlo_type_of(x) == HLO_F32 && is_dequantised(hlo_operand(x, 0), depth + 1));
    REQUIRE(hlo_is_free_move(x) || x->opcode == HLO_MULTIPLY || x->opcode == HLO_SUBTRACT ||
            x->opcode == HLO_ADD);
    FOR_EACH (operand, &x->operands)
        if (is_dequantised(*operand, depth + 1))
            return true;
    return false;
}

/* A scale is converted before it is spread. */
static hlo_instruction *widened(hlo_builder *builder, hlo_instruction *x)
{
    if (x->opcode != HLO_BROADCAST || hlo_type_of(x) == HLO_F32)
        return hlo_convert(builder, x, HLO_F32);
    return hlo_build_like(builder, x, HLO_OPERANDS(widened(builder, hlo_operand(x, 0))));
}

hlo_instruction *dequantise_to_f32(hlo_builder *builder, hlo_instruction *x)
{
    if (!is_dequantised(x, 0))
        return widened(builder, x);
    hlo_instruction *first = hlo_operand(x, 0);
    if (x->opcode == HLO_CONVERT)
        return is_quantum(first) ? quantum_to_f32(builder, first)
                                 : dequantise_to_f32(builder, first);
    hlo_instructions operands = {0};
    FOR_EACH (operand, &x->operands)
        PUSH(hlo_builder_memory(builder), &operands, dequantise_to_f32(builder, *operand));
    return hlo_build_like(builder, x, operands);
}
