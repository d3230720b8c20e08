/* Conversions of narrow floats: one routine for all formats, and the hardware's where it agrees. */
#include "llvm/narrow.h"

#include "hlo/number.h"
#include "llvm/formula.h"

#include <math.h>

enum { F32_MANTISSA_BITS = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000, F32_NAN = 0x7fc00000 };

static ir_value word(ir_builder *ir, uint64_t bits)
{
    return ir_constant(ir, HLO_U32, bits);
}

static ir_value decode_f16(ir_builder *ir, ir_value bits)
{
    LLVMValueRef half = LLVMBuildBitCast(ir->builder, ir_resize(ir, bits, HLO_U16).llvm,
                                         LLVMHalfTypeInContext(ir->context), "");
    return (ir_value){LLVMBuildFPExt(ir->builder, half, ir_carrier_type(ir, HLO_F32), ""), HLO_F32};
}

/* The least value, 2^-127, is subnormal as an f32. All ones is NaN, as infinity times 0 is. */
static ir_value decode_exponent_only(ir_builder *ir, ir_value bits)
{
    const ir_value image = ir_maximum(ir, shifted(ir, bits, F32_MANTISSA_BITS), word(ir, 0x400000));
    const ir_value power = ir_reinterpret(ir, image, HLO_F32);
    return times_plus(ir, power, 0, power);
}

/* With its fields where an f32 has them, a number is off by only a power of two, even a subnormal.
 */
static ir_value decode_any(ir_builder *ir, hlo_type type, ir_value bits)
{
    const hlo_float_format format = hlo_types[type].format;
    const int sign = hlo_sign_position(type);
    const ir_value magnitude = masked(ir, bits, ones(sign));
    const ir_value fields = shifted(ir, magnitude, F32_MANTISSA_BITS - format.mantissa_bits);
    const ir_value scaled =
        times(ir, ir_reinterpret(ir, fields, HLO_F32), ldexp(1, F32_BIAS - format.bias));
    ir_value image = ir_reinterpret(ir, scaled, HLO_U32);

    if (format.style == HLO_IEEE) {
        const ir_value is_special = is(ir, magnitude, HLO_GE, (double)hlo_highest_bits(type));
        image = ir_select(ir, is_special, ir_or(ir, fields, word(ir, F32_INFINITY)), image);
    } else if (format.style == HLO_FINITE_NAN) {
        image =
            ir_select(ir, is(ir, magnitude, HLO_EQ, (double)ones(sign)), word(ir, F32_NAN), image);
    }
    image = ir_or(ir, image, masked(ir, shifted(ir, bits, 31 - sign), 0x80000000));
    if (format.style == HLO_UNSIGNED_ZERO)
        image = ir_select(ir, is(ir, bits, HLO_EQ, 1 << sign), word(ir, F32_NAN), image);
    return ir_reinterpret(ir, image, HLO_F32);
}

ir_value narrow_e4m3_pair_to_f16(ir_builder *ir, ir_value bits)
{
    LLVMValueRef pair = ir_resize(ir, bits, HLO_U16).llvm;
    LLVMValueRef halves = ir_call(ir, "llvm.nvvm.e4m3x2.to.f16x2.rn",
                                  LLVMVectorType(LLVMHalfTypeInContext(ir->context), 2), &pair, 1);
    return ir_reinterpret(ir, (ir_value){halves, HLO_F16}, HLO_U32);
}

ir_value narrow_decode(ir_builder *ir, hlo_type type, ir_value bits)
{
    if (type == HLO_F8E4M3FN && target_has(ir->target, FEATURE_CONVERT_F8))
        return decode_f16(ir, narrow_e4m3_pair_to_f16(ir, bits));
    switch (type) {
    case HLO_BF16: return ir_reinterpret(ir, shifted(ir, bits, 16), HLO_F32);
    case HLO_F16: return decode_f16(ir, bits);
    case HLO_F8E5M2: return decode_f16(ir, shifted(ir, bits, 8));
    case HLO_F8E8M0FNU: return decode_exponent_only(ir, bits);
    default: return decode_any(ir, type, bits);
    }
}

/* The encoding of a magnitude, as if the exponent had no upper limit. */
static ir_value round_magnitude(ir_builder *ir, hlo_float_format format, ir_value magnitude)
{
    /* Adding just under half a unit, and the unit's own bit, rounds to even. With no mantissa that
     * bit is the hidden one. */
    const int dropped = F32_MANTISSA_BITS - format.mantissa_bits;
    const ir_value image = ir_reinterpret(ir, magnitude, HLO_U32);
    const ir_value odd =
        format.mantissa_bits ? masked(ir, shifted(ir, image, -dropped), 1) : word(ir, 1);
    const uint64_t rebias = (uint64_t)(F32_BIAS - format.bias) << F32_MANTISSA_BITS;
    const ir_value raised =
        ir_add(ir, ir_add(ir, image, odd), word(ir, ones(dropped - 1) - rebias));
    const ir_value normal = shifted(ir, raised, -dropped);
    if (format.style == HLO_EXPONENT_ONLY)
        return ir_select(ir, is(ir, magnitude, HLO_LT, 0x1.8p-127), word(ir, 0), normal);
    if (format.bias == F32_BIAS)
        return normal;

    /* Adding a number whose last place is the least subnormal leaves their count in the mantissa.
     */
    const double anchor = ldexp(1, 1 - format.bias + dropped);
    const ir_value sum = ir_reinterpret(ir, plus(ir, magnitude, anchor), HLO_U32);
    const ir_value subnormal = ir_subtract(ir, sum, word(ir, hlo_float_encode(HLO_F32, anchor)));
    return ir_select(ir, is(ir, magnitude, HLO_LT, ldexp(1, 1 - format.bias)), subnormal, normal);
}

static ir_value encode_any(ir_builder *ir, hlo_type type, ir_value x)
{
    const hlo_float_format format = hlo_types[type].format;
    const ir_value nan = word(ir, hlo_float_encode(type, NAN));
    const ir_value overflow = word(ir, hlo_float_encode(type, INFINITY));
    const ir_value rounded = round_magnitude(ir, format, IR_INTRINSIC(ir, "fabs", x));
    ir_value magnitude = ir_minimum(ir, rounded, overflow);
    if (format.style == HLO_IEEE || format.style == HLO_FINITE_ONLY || format.bias == F32_BIAS)
        magnitude = ir_select(ir, is_nan(ir, x), nan, magnitude);
    if (format.style == HLO_EXPONENT_ONLY)
        return ir_select(ir, is(ir, x, HLO_GT, 0), magnitude, nan);

    const ir_value sign = shifted(ir, ir_reinterpret(ir, x, HLO_U32), -31);
    const ir_value placed = shifted(ir, sign, hlo_sign_position(type));
    if (format.style == HLO_FINITE_ONLY) /* NaN becomes the zero of the opposite sign */
        return ir_xor(ir, magnitude, placed);
    const ir_value bits = ir_or(ir, magnitude, placed);
    if (format.style == HLO_UNSIGNED_ZERO)
        return ir_select(ir, is(ir, magnitude, HLO_EQ, 0), magnitude, bits);
    return bits;
}

/* The hardware saturates, and the encoding of an overflow is the next one up. Halfway to it, a
 * value goes to the even one of the two. */
static ir_value encode_f8_pair(ir_builder *ir, hlo_type type, const ir_value *pair)
{
    const bool is_e4m3 = type == HLO_F8E4M3FN;
    const char *name = is_e4m3 ? "llvm.nvvm.ff.to.e4m3x2.rn" : "llvm.nvvm.ff.to.e5m2x2.rn";
    ir_value bits = ir_resize(ir, IR_APPLY(ir, name, HLO_U16, pair[1], pair[0]), HLO_U32);
    for (int i = 0; i < 2; i++) {
        const ir_value size = IR_INTRINSIC(ir, "fabs", pair[i]);
        const ir_value overflows =
            is_e4m3 ? is(ir, size, HLO_GT, 464) : is(ir, size, HLO_GE, 61440);
        bits = ir_select(ir, overflows, plus(ir, bits, 1 << 8 * i), bits);
    }
    return bits;
}

static bool encodes_pairs(const ir_builder *ir, hlo_type type)
{
    if (type == HLO_F8E4M3FN || type == HLO_F8E5M2)
        return target_has(ir->target, FEATURE_CONVERT_F8);
    return (type == HLO_F16 || type == HLO_BF16) && target_has(ir->target, FEATURE_CONVERT_PAIRS);
}

ir_value narrow_encode(ir_builder *ir, hlo_type type, ir_value x)
{
    if (encodes_pairs(ir, type))
        return narrow_encode_pair(ir, type, x, like(ir, x, 0));
    if (type != HLO_F16)
        return encode_any(ir, type, x);
    LLVMValueRef half =
        LLVMBuildFPTrunc(ir->builder, x.llvm, LLVMHalfTypeInContext(ir->context), "");
    return ir_resize(ir, ir_reinterpret(ir, (ir_value){half, type}, HLO_U16), HLO_U32);
}

ir_value narrow_encode_pair(ir_builder *ir, hlo_type type, ir_value low, ir_value high)
{
    if (!encodes_pairs(ir, type)) {
        const ir_value low_bits = narrow_encode(ir, type, low);
        const ir_value high_bits = narrow_encode(ir, type, high);
        return ir_or(ir, low_bits, shifted(ir, high_bits, 8 * hlo_type_bytes(type)));
    }
    if (hlo_type_bits(type) == 8)
        return encode_f8_pair(ir, type, (ir_value[]){low, high});
    const bool is_half = type == HLO_F16;
    LLVMTypeRef element = (is_half ? LLVMHalfTypeInContext : LLVMBFloatTypeInContext)(ir->context);
    LLVMValueRef pair =
        ir_call(ir, is_half ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn",
                LLVMVectorType(element, 2), (LLVMValueRef[]){high.llvm, low.llvm}, 2);
    return ir_reinterpret(ir, (ir_value){pair, type}, HLO_U32);
}
