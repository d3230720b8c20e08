/* Elementary functions in f32. Infinities, NaNs and subnormals mostly take care of themselves, by
 * way of the hardware's approximations, whose errors are kept out of the leading terms. */
#include "llvm/elementary.h"

#include "hlo/opcode.h"
#include "llvm/formula.h"
#include "llvm/math_library.h"
#include "llvm/polynomials.h"
#include "llvm/tensor.h"

#include <math.h>

/* Adding this rounds a small number to an integer, which is then the low bits of the sum. */
static const double ROUNDER = 0x1.8p23;

/* By how much the nearest float exceeds pi/2. */
static const long double HALF_PI_EXCESS = 4.37113900018624283083602e-8L;

enum { EXPONENT_SHIFT = 23, BIAS = 127, ONE_BITS = 0x3f800000, ROOT_HALF_BITS = 0x3f3504f3 };

static ir_value polynomial(ir_builder *ir, ir_value x, const float *terms, int count)
{
    ir_value sum = like(ir, x, terms[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = ir_multiply_add(ir, sum, x, like(ir, x, terms[i]));
    return sum;
}

#define POLYNOMIAL(ir, x, terms) polynomial(ir, x, terms, (int)COUNT_OF(terms))

/* x * constant + y, with the constant as the sum of several floats. */
static ir_value times_long_plus(ir_builder *ir, ir_value x, long double constant, int parts,
                                ir_value y)
{
    for (int i = 0; i < parts; i++) {
        y = times_plus(ir, x, (float)constant, y);
        constant -= (float)constant;
    }
    return y;
}

static ir_value bits_of(ir_builder *ir, ir_value x)
{
    return ir_reinterpret(ir, x, HLO_S32);
}

/* 2^n, from ROUNDER + BIAS + n. */
static ir_value power_of_two(ir_builder *ir, ir_value biased)
{
    return ir_reinterpret(ir, shifted(ir, bits_of(ir, biased), EXPONENT_SHIFT), biased.type);
}

static ir_value hardware(ir_builder *ir, const char *name, ir_value x)
{
    return IR_APPLY(ir, name, x.type, x);
}

/* Flushes subnormals, which saves three instructions. */
static ir_value hardware_exp2(ir_builder *ir, ir_value x)
{
    return hardware(ir, "llvm.nvvm.ex2.approx.ftz.f32", x);
}

/* Good to 11 bits. */
static ir_value hardware_tanh(ir_builder *ir, ir_value x)
{
    const ir_value result = IR_INTRINSIC(ir, "tanh", x);
    LLVMSetFastMathFlags(result.llvm, LLVMFastMathApproxFunc);
    return result;
}

/* The lesser, or the limit for a NaN. */
static ir_value at_most(ir_builder *ir, ir_value x, double limit)
{
    return IR_APPLY(ir, "llvm.nvvm.fmin.f", x.type, x, like(ir, x, limit));
}

/* The hardware's is exact at whole numbers, on which programs rely to scale by powers of two. */
ir_value elementary_exp2(ir_builder *ir, ir_value x)
{
    return x.type == HLO_F16 ? hardware_exp2(ir, x) : hardware(ir, "llvm.nvvm.ex2.approx.f32", x);
}

/* exp(x) = 2^n 2^(x log2(e) - n). Saturation, which is free, keeps n among the normal exponents;
 * beyond them the second factor grows or shrinks, and the product overflows or underflows. */
ir_value elementary_exp(ir_builder *ir, ir_value x)
{
    if (x.type == HLO_BF16 || x.type == HLO_F16)
        return elementary_exp2(ir, times(ir, x, M_LOG2E));

    const double steps = 253; /* from 2^-126 to 2^127 */
    const ir_value place = times_plus(ir, x, M_LOG2E / steps, like(ir, x, 126 / steps));
    const ir_value biased = times_plus(ir, hardware(ir, "llvm.nvvm.saturate.f", place), steps,
                                       like(ir, x, ROUNDER + 1));
    const ir_value minus_n = ir_subtract(ir, like(ir, x, ROUNDER + BIAS), biased);
    const ir_value rest = hardware_exp2(ir, times_long_plus(ir, x, M_LOG2El, 2, minus_n));
    return ir_multiply(ir, rest, power_of_two(ir, biased));
}

ir_value elementary_rough_exp(ir_builder *ir, ir_value x)
{
    return hardware_exp2(ir, times(ir, x, M_LOG2E));
}

ir_value elementary_rough_exp2(ir_builder *ir, ir_value x)
{
    return hardware_exp2(ir, x);
}

/* The top bit of the exponent chooses a scale of 2^64 or 2^-64, which leaves the hardware no
 * subnormal to flush on either side. */
ir_value elementary_rough_reciprocal(ir_builder *ir, ir_value x)
{
    enum { TWO_OR_MORE = 0x40000000, UPWARD_BITS = (BIAS + 64) << EXPONENT_SHIFT };
    const ir_value bits =
        tensor_mask_and_flip(ir, ir_reinterpret(ir, x, HLO_U32), TWO_OR_MORE, UPWARD_BITS);
    const ir_value scale = ir_reinterpret(ir, bits, x.type);
    return ir_multiply(ir, elementary_coarse_reciprocal(ir, ir_multiply(ir, x, scale)), scale);
}

ir_value elementary_coarse_reciprocal(ir_builder *ir, ir_value x)
{
    return hardware(ir, "llvm.nvvm.rcp.approx.ftz.f", x);
}

/* expm1(x) = 2 (s expm1(r) + s - 1/2), where x = n log(2) + r and s = 2^(n - 1), as 2^n itself may
 * overflow before the result does. */
ir_value elementary_expm1(ir_builder *ir, ir_value x)
{
    const ir_value bounded = ir_minimum(ir, ir_maximum(ir, x, like(ir, x, -20)), like(ir, x, 89));
    const ir_value biased = times_plus(ir, bounded, M_LOG2E, like(ir, x, ROUNDER + BIAS - 1));
    const ir_value n = plus(ir, biased, -(ROUNDER + BIAS - 1));
    const ir_value r = times_long_plus(ir, n, -M_LN2l, 2, bounded);
    const ir_value square = ir_multiply(ir, r, r);
    const ir_value small = ir_multiply_add(ir, POLYNOMIAL(ir, r, expm1_terms), square, r);
    const ir_value s = power_of_two(ir, biased);
    const ir_value result = times(ir, ir_multiply_add(ir, small, s, plus(ir, s, -0.5)), 2);
    return ir_select(ir, is(ir, IR_INTRINSIC(ir, "fabs", x), HLO_LT, 0x1p-25), x, result);
}

/* A normal x is 2^n (1 + f), with 1 + f between the roots of 1/2 and 2. */
typedef struct {
    ir_value n_in_place; /* where an f32 has its exponent */
    ir_value f;
} split_float;

static split_float split(ir_builder *ir, ir_value x)
{
    const ir_value bits = bits_of(ir, x);
    const ir_value n_in_place = masked(ir, plus(ir, bits, -ROOT_HALF_BITS), ~ones(EXPONENT_SHIFT));
    const ir_value mantissa = ir_reinterpret(ir, ir_subtract(ir, bits, n_in_place), x.type);
    return (split_float){n_in_place, plus(ir, mantissa, -1)};
}

/* The logarithm of 2^n (1 + f) is n log(2) + f + tail f. */
typedef struct {
    ir_value n, f, tail;
} log_series;

/* Taking n from the hardware's logarithm brings the special values with it. */
static log_series expand_log(ir_builder *ir, ir_value rough_log2, ir_value f)
{
    const ir_value n = IR_INTRINSIC(ir, "roundeven", ir_subtract(ir, rough_log2, f));
    return (log_series){n, f, ir_multiply(ir, POLYNOMIAL(ir, f, log_terms), f)};
}

static log_series expand_log_of(ir_builder *ir, ir_value x)
{
    const ir_value raised = times(ir, x, 0x1p24);
    const ir_value normal = ir_select(ir, is(ir, x, HLO_LT, 0x1p-126), raised, x);
    const ir_value f = split(ir, normal).f;
    return expand_log(ir, hardware(ir, "llvm.nvvm.lg2.approx.f", x), f);
}

static ir_value natural_log(ir_builder *ir, log_series x)
{
    return times_plus(ir, x.n, M_LN2, ir_multiply_add(ir, x.tail, x.f, x.f));
}

ir_value elementary_log(ir_builder *ir, ir_value x)
{
    return natural_log(ir, expand_log_of(ir, x));
}

/* Exact at powers of two, where f is 0. */
ir_value elementary_log2(ir_builder *ir, ir_value x)
{
    const log_series terms = expand_log_of(ir, x);
    const ir_value rest = times(ir, ir_multiply(ir, terms.tail, terms.f), M_LOG2E);
    return ir_add(ir, terms.n, times_plus(ir, terms.f, M_LOG2E, rest));
}

/* The logarithm of 1 + x, with what that sum lost put back into f. */
ir_value elementary_log1p(ir_builder *ir, ir_value x)
{
    const ir_value sum = plus(ir, x, 1);
    const ir_value lost = at_most(ir, ir_subtract(ir, x, plus(ir, sum, -1)), 1);
    const split_float parts = split(ir, sum);
    const ir_value inverse = ir_subtract(ir, ir_integer(ir, HLO_S32, ONE_BITS), parts.n_in_place);
    const ir_value scale =
        ir_reinterpret(ir, ir_maximum(ir, inverse, like(ir, inverse, 0)), x.type);
    const ir_value f = ir_multiply_add(ir, lost, scale, parts.f);
    const ir_value rough = hardware(ir, "llvm.nvvm.lg2.approx.ftz.f", sum);
    const ir_value result = natural_log(ir, expand_log(ir, rough, f));
    return IR_INTRINSIC(ir, "copysign", result, x);
}

/* 1 - 2 / (exp(2x) + 1) */
ir_value elementary_short_tanh(ir_builder *ir, ir_value x, double scale)
{
    const ir_value divisor = plus(ir, hardware_exp2(ir, times(ir, x, 2 * M_LOG2E * scale)), 1);
    return times_plus(ir, hardware(ir, "llvm.nvvm.rcp.approx.ftz.f", divisor), -2, like(ir, x, 1));
}

ir_value elementary_coarse_tanh(ir_builder *ir, ir_value x, double scale)
{
    const ir_value exponent = times(ir, IR_INTRINSIC(ir, "fabs", x), -2 * M_LOG2E * scale);
    const ir_value decay = hardware(ir, "llvm.nvvm.ex2.approx.ftz.f32", exponent);
    const ir_value factor = POLYNOMIAL(ir, decay, tanh_coarse_terms);
    return IR_INTRINSIC(ir, "copysign", ir_multiply_add(ir, ir_negate(ir, decay), factor, factor),
                        x);
}

/* A polynomial near zero, and 1 - 2 / (exp(2x) + 1) further out. */
ir_value elementary_tanh(ir_builder *ir, ir_value x)
{
    if (x.type == HLO_BF16)
        return hardware_tanh(ir, x);
    const ir_value size = IR_INTRINSIC(ir, "fabs", x);
    const ir_value square = ir_multiply(ir, x, x);
    const ir_value tail = ir_multiply(ir, POLYNOMIAL(ir, square, tanh_terms), square);
    const ir_value near = ir_multiply_add(ir, tail, size, size);
    const ir_value divisor = plus(ir, hardware_exp2(ir, times(ir, size, 2 * M_LOG2E)), 1);
    const ir_value far =
        times_plus(ir, hardware(ir, "llvm.nvvm.rcp.approx.ftz.f", divisor), -2, like(ir, x, 1));
    return IR_INTRINSIC(ir, "copysign", ir_select(ir, is(ir, size, HLO_GT, 0.875), far, near), x);
}

ir_value elementary_erf(ir_builder *ir, ir_value x)
{
    const ir_value square = ir_multiply(ir, x, x);
    if (x.type == HLO_BF16) {
        const ir_value slope = POLYNOMIAL(ir, at_most(ir, square, 16), erf_rough_terms);
        return hardware_tanh(ir, ir_multiply(ir, slope, x));
    }
    const ir_value near = ir_multiply_add(ir, POLYNOMIAL(ir, square, erf_near_terms), x, x);
    const ir_value size = IR_INTRINSIC(ir, "fabs", x);
    const ir_value bounded = at_most(ir, size, 4);
    const ir_value exponent = ir_multiply(ir, POLYNOMIAL(ir, bounded, erf_far_terms), bounded);
    const ir_value far = ir_subtract(ir, like(ir, x, 1), hardware_exp2(ir, exponent));
    const ir_value signed_far = IR_INTRINSIC(ir, "copysign", far, x);
    return ir_select(ir, is(ir, size, HLO_GT, 0.9375), signed_far, near);
}

ir_value elementary_rsqrt(ir_builder *ir, ir_value x)
{
    return hardware(ir, "llvm.nvvm.rsqrt.approx.f", x);
}

/* With |x| = n pi/2 + r, the result is the sine or cosine of r, as n says. A sine and a cosine of
 * one argument share all but the last steps. */
static ir_value sine_or_cosine(ir_builder *ir, hlo_opcode opcode, ir_value x)
{
    const ir_value size = IR_INTRINSIC(ir, "fabs", x);
    const ir_value rounded = times_plus(ir, size, M_2_PI, like(ir, x, ROUNDER));
    const ir_value n = plus(ir, rounded, -ROUNDER);
    const ir_value rough = times_plus(ir, n, -(float)M_PI_2, size);
    const ir_value r = times_long_plus(ir, n, HALF_PI_EXCESS, 2, rough);
    const ir_value square = ir_multiply(ir, r, r);
    const ir_value tail = ir_multiply(ir, POLYNOMIAL(ir, square, sine_terms), square);
    const ir_value sine = ir_multiply_add(ir, tail, r, r);
    const ir_value cosine =
        ir_multiply_add(ir, POLYNOMIAL(ir, square, cosine_terms), square, like(ir, x, 1));

    const ir_value quadrant = plus(ir, bits_of(ir, rounded), opcode == HLO_COSINE);
    const ir_value chosen = ir_select(ir, is(ir, masked(ir, quadrant, 1), HLO_NE, 0), cosine, sine);
    ir_value sign = shifted(ir, quadrant, 30);
    if (opcode == HLO_SINE)
        sign = ir_xor(ir, sign, bits_of(ir, x));
    sign = masked(ir, sign, 0x80000000);
    const ir_value ordinary = ir_reinterpret(ir, ir_xor(ir, bits_of(ir, chosen), sign), x.type);

    const ir_variable result = ir_local(ir, ordinary);
    IR_IF (ir, is(ir, size, HLO_GT, 0x1p17))
        ir_set(ir, result, math_library_call(ir, opcode == HLO_SINE ? "sin" : "cos", &x, 1));
    return ir_get(ir, result);
}

ir_value elementary_sin(ir_builder *ir, ir_value x)
{
    return sine_or_cosine(ir, HLO_SINE, x);
}

ir_value elementary_cos(ir_builder *ir, ir_value x)
{
    return sine_or_cosine(ir, HLO_COSINE, x);
}
