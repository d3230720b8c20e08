/* What each elementwise opcode does to integers and real floats.
 *
 * The arithmetic that IEEE 754 rounds correctly is done in double, which is enough for a second
 * rounding to a narrower type to do no harm. Other functions are libm's, in long double. */
#include "eval/element.h"

#include <math.h>

static bool holds(hlo_direction direction, bool less, bool equal, bool greater)
{
    switch (direction) {
    case HLO_EQ: return equal;
    case HLO_NE: return !equal;
    case HLO_LT: return less;
    case HLO_LE: return less || equal;
    case HLO_GT: return greater;
    default: return greater || equal;
    }
}

/* Complex numbers are ordered by their real parts, and then by their imaginary parts. */
static bool compare(const hlo_instruction *instruction, const element *operands)
{
    const hlo_direction direction = instruction->attributes->direction;
    const hlo_type type = hlo_type_of(hlo_operand(instruction, 0));
    if (!hlo_is_complex(type) && (!hlo_is_float(type) || instruction->attributes->total_order)) {
        const int order = eval_total_order(type, operands[0], operands[1]);
        return holds(direction, (order < 0), order == 0, (order > 0));
    }
    const wide x = eval_widen(type, operands[0]);
    const wide y = eval_widen(type, operands[1]);
    const bool tied = creall(x) == creall(y);
    const long double a = tied ? cimagl(x) : creall(x), b = tied ? cimagl(y) : creall(y);
    return holds(direction, (a < b), a == b, (a > b));
}

/* Integers here are extended to 64 bits, by their sign if they have one. */

static uint64_t integer_quotient(bool is_signed, uint64_t x, uint64_t y)
{
    if (y == 0)
        return UINT64_MAX;
    if (!is_signed)
        return x / y;
    return y == UINT64_MAX ? -x : (uint64_t)((int64_t)x / (int64_t)y);
}

/* A negative power is the integer part of a reciprocal. */
static uint64_t integer_power(bool is_signed, uint64_t base, uint64_t exponent)
{
    if (is_signed && (int64_t)exponent < 0 && base != 1 && base != UINT64_MAX)
        return 0;
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

static uint64_t high_product(hlo_type type, uint64_t x, uint64_t y)
{
    if (hlo_is_signed(type))
        return (uint64_t)((__int128)(int64_t)x * (int64_t)y >> hlo_type_bits(type));
    return (uint64_t)((unsigned __int128)x * y >> hlo_type_bits(type));
}

static uint64_t shift(hlo_opcode opcode, int width, uint64_t bits, uint64_t count)
{
    const bool too_far = count >= (uint64_t)width;
    if (opcode == HLO_SHIFT_RIGHT_ARITHMETIC)
        return (uint64_t)((int64_t)(bits << (64 - width)) >> (too_far ? 63 : 64 - width + count));
    return too_far ? 0 : opcode == HLO_SHIFT_LEFT ? bits << count : bits >> count;
}

static bool compute_integer(hlo_opcode opcode, hlo_type type, const element *operands,
                            uint64_t *result)
{
    const bool is_signed = hlo_is_signed(type);
    const int width = type == HLO_PRED ? 1 : hlo_type_bits(type);
    const uint64_t bits = operands[0].bits;
    const uint64_t x = (uint64_t)hlo_integer_wrap(type, bits);
    const uint64_t y = (uint64_t)hlo_integer_wrap(type, operands[1].bits);
    const bool negative = is_signed && (int64_t)x < 0;
    const bool less = is_signed ? (int64_t)x < (int64_t)y : x < y;
    switch (opcode) {
    case HLO_ABS: *result = negative ? -x : x; break;
    case HLO_NEGATE: *result = -x; break;
    case HLO_SIGN: *result = negative ? UINT64_MAX : x != 0; break;
    case HLO_NOT: *result = type == HLO_PRED ? !x : ~x; break;
    case HLO_POPCNT: *result = (uint64_t)__builtin_popcountll(bits); break;
    case HLO_COUNT_LEADING_ZEROS:
        *result = (uint64_t)(bits ? __builtin_clzll(bits) - (64 - width) : width);
        break;
    case HLO_ADD: *result = x + y; break;
    case HLO_SUBTRACT: *result = x - y; break;
    case HLO_MULTIPLY: *result = x * y; break;
    case HLO_MULHI: *result = high_product(type, x, y); break;
    case HLO_DIVIDE: *result = integer_quotient(is_signed, x, y); break;
    case HLO_REMAINDER: *result = x - integer_quotient(is_signed, x, y) * y; break;
    case HLO_POWER: *result = integer_power(is_signed, x, y); break;
    case HLO_MAXIMUM: *result = less ? y : x; break;
    case HLO_MINIMUM: *result = less ? x : y; break;
    case HLO_AND: *result = x & y; break;
    case HLO_OR: *result = x | y; break;
    case HLO_XOR: *result = x ^ y; break;
    case HLO_SHIFT_LEFT:
    case HLO_SHIFT_RIGHT_ARITHMETIC:
    case HLO_SHIFT_RIGHT_LOGICAL: *result = shift(opcode, width, bits, operands[1].bits); break;
    default: return false;
    }
    return true;
}

static long double logistic(long double x)
{
    return 1 / (1 + expl(-x));
}

static long double reciprocal_root(long double x)
{
    return 1 / sqrtl(x);
}

static long double (*const real_functions[HLO_OPCODE_COUNT])(long double) = {
    [HLO_ACOS] = acosl,
    [HLO_ACOSH] = acoshl,
    [HLO_ASIN] = asinl,
    [HLO_ASINH] = asinhl,
    [HLO_ATANH] = atanhl,
    [HLO_CBRT] = cbrtl,
    [HLO_COSH] = coshl,
    [HLO_COSINE] = cosl,
    [HLO_ERF] = erfl,
    [HLO_EXP2] = exp2l,
    [HLO_EXPONENTIAL] = expl,
    [HLO_EXPONENTIAL_MINUS_ONE] = expm1l,
    [HLO_LOG] = logl,
    [HLO_LOG_PLUS_ONE] = log1pl,
    [HLO_LOG2] = log2l,
    [HLO_LOGISTIC] = logistic,
    [HLO_RSQRT] = reciprocal_root,
    [HLO_SINE] = sinl,
    [HLO_SINH] = sinhl,
    [HLO_TAN] = tanl,
    [HLO_TANH] = tanhl,
};

static double real_extreme(bool greatest, double x, double y)
{
    if (isnan(x) || isnan(y))
        return isnan(x) ? x : y;
    const bool less = x == y ? signbit(x) : x < y;
    return less == greatest ? y : x;
}

/* For a narrower type, a sum that is not exact moves a little toward what it lost, so that it
 * cannot pass for a tie. The product is exact there. */
static long double multiply_add(hlo_type type, double x, double y, double z)
{
    if (type == HLO_F64)
        return fma(x, y, z);
    const double product = x * y, sum = product + z;
    const double lost = fabs(product) > fabs(z) ? z - (sum - product) : product - (sum - z);
    return isfinite(sum) && lost != 0 ? sum + copysignl(sum * 0x1p-60L, lost) : sum;
}

static bool compute_real(hlo_opcode opcode, hlo_type type, const double *operands,
                         long double *result)
{
    const double x = operands[0], y = operands[1];
    switch (opcode) {
    case HLO_ABS: *result = fabs(x); break;
    case HLO_NEGATE: *result = -x; break;
    case HLO_SIGN: *result = x == 0 || isnan(x) ? x : copysign(1, x); break;
    case HLO_CEIL: *result = ceil(x); break;
    case HLO_FLOOR: *result = floor(x); break;
    case HLO_ROUND_NEAREST_AFZ: *result = round(x); break;
    case HLO_ROUND_NEAREST_EVEN: *result = rint(x); break;
    case HLO_IS_FINITE: *result = isfinite(x) != 0; break;
    case HLO_REAL: *result = x; break;
    case HLO_IMAG: *result = 0; break;
    case HLO_SQRT: *result = sqrt(x); break;
    case HLO_ADD: *result = x + y; break;
    case HLO_SUBTRACT: *result = x - y; break;
    case HLO_MULTIPLY: *result = x * y; break;
    case HLO_DIVIDE: *result = x / y; break;
    case HLO_REMAINDER: *result = fmod(x, y); break;
    case HLO_POWER: *result = powl(x, y); break;
    case HLO_ATAN2: *result = atan2l(x, y); break;
    case HLO_MAXIMUM:
    case HLO_MINIMUM: *result = real_extreme(opcode == HLO_MAXIMUM, x, y); break;
    case HLO_FMA: *result = multiply_add(type, x, y, operands[2]); break;
    default:
        if (!real_functions[opcode])
            return false;
        *result = real_functions[opcode](x);
    }
    return true;
}

/* Rounds the mantissa where it lies, so a subnormal is rounded as if it were normal. What then
 * falls outside the normal range of the narrower exponent becomes zero or infinite. */
static element reduce_precision(const hlo_instruction *instruction, element operand)
{
    const hlo_type type = hlo_type_of(instruction);
    const hlo_float_format *format = &hlo_types[type].format;
    const hlo_attributes *wanted = instruction->attributes;
    double value = hlo_float_decode(type, operand.bits);
    if (!isfinite(value) || value == 0)
        return operand;
    if (wanted->mantissa_bits < format->mantissa_bits) {
        const uint64_t unit = UINT64_C(1) << (format->mantissa_bits - wanted->mantissa_bits);
        const uint64_t rounded = (operand.bits + unit / 2 - !(operand.bits & unit)) & -unit;
        const int exponent = ilogb(value) < 1 - format->bias ? 1 - format->bias : ilogb(value);
        const double steps = (double)(int64_t)(rounded - operand.bits);
        value = copysign(fabs(value) + ldexp(steps, exponent - format->mantissa_bits), value);
    }
    if (wanted->exponent_bits < format->exponent_bits && value != 0) {
        const int bias = (1 << (wanted->exponent_bits - 1)) - 1;
        if (ilogb(value) > bias)
            value = copysign(INFINITY, value);
        else if (ilogb(value) < 1 - bias)
            value = copysign(0, value);
    }
    return (element){hlo_float_encode(type, value)};
}

/* Rounds away from zero if the random bits, as a fraction, are below what truncation would lose. */
static element stochastic_convert(const hlo_instruction *instruction, const element *operands)
{
    const hlo_type type = hlo_type_of(instruction);
    const double value =
        hlo_float_decode(hlo_type_of(hlo_operand(instruction, 0)), operands[0].bits);
    const double magnitude = fabs(value);
    double below = floor(magnitude), above = below + 1;
    if (hlo_is_float(type)) {
        uint64_t bits = hlo_float_encode(type, magnitude);
        bits -= bits && hlo_float_decode(type, bits) > magnitude;
        below = hlo_float_decode(type, bits);
        above = hlo_float_decode(type, bits + 1);
    }
    if (!isfinite(above) || !(below < magnitude && magnitude < above))
        return eval_narrow(type, value);
    const int width = hlo_type_bits(hlo_type_of(hlo_operand(instruction, 1)));
    const uint64_t threshold = (uint64_t)ldexp((magnitude - below) / (above - below), width);
    return eval_narrow(type, copysign(operands[1].bits < threshold ? above : below, value));
}

/* Between types of one width, where c64 may meet a real type of 64 bits. */
static element reinterpret(hlo_type to, hlo_type from, element value)
{
    if (from == HLO_C64)
        value = (element){value.bits | value.imaginary_bits << 32};
    return to == HLO_C64 ? (element){value.bits & UINT32_MAX, value.bits >> 32} : value;
}

/* An opcode that has no attributes, on the types of `instruction`. */
static bool compute(const hlo_instruction *instruction, hlo_opcode opcode, const element *operands,
                    element *result)
{
    const hlo_type type = hlo_type_of(hlo_operand(instruction, 0));
    const int count = hlo_opcodes[opcode].operand_count;
    const element pair[2] = {operands[0], operands[count > 1]};
    if (hlo_is_float(type)) {
        double reals[3] = {0};
        for (int i = 0; i < count; i++)
            reals[i] = hlo_float_decode(type, operands[i].bits);
        long double real;
        REQUIRE(compute_real(opcode, type, reals, &real));
        *result = eval_narrow(hlo_type_of(instruction), real);
    } else if (hlo_is_complex(type)) {
        wide number;
        REQUIRE(
            eval_complex(opcode, eval_widen(type, pair[0]), eval_widen(type, pair[1]), &number));
        *result = eval_narrow(hlo_type_of(instruction), number);
    } else {
        uint64_t integer;
        REQUIRE(compute_integer(opcode, type, pair, &integer));
        *result = eval_wrap(hlo_type_of(instruction), integer);
    }
    return true;
}

static bool clamp_between(const hlo_instruction *instruction, const element *operands,
                          element *result)
{
    element pair[2] = {[1] = operands[2]};
    return compute(instruction, HLO_MAXIMUM, operands, &pair[0]) &&
           compute(instruction, HLO_MINIMUM, pair, result);
}

element eval_scalar(const hlo_instruction *instruction, const element *operands, diagnostic *error)
{
    const hlo_type type = hlo_type_of(hlo_operand(instruction, 0));
    element result = {0};
    bool known;
    switch (instruction->opcode) {
    case HLO_COPY: return operands[0];
    case HLO_BITCAST_CONVERT: return reinterpret(hlo_type_of(instruction), type, operands[0]);
    case HLO_SELECT: return operands[operands[0].bits ? 1 : 2];
    case HLO_COMPARE: return (element){compare(instruction, operands)};
    case HLO_COMPLEX: return (element){operands[0].bits, operands[1].bits};
    case HLO_CONVERT: return eval_convert(hlo_type_of(instruction), type, operands[0]);
    case HLO_STOCHASTIC_CONVERT: return stochastic_convert(instruction, operands);
    case HLO_REDUCE_PRECISION: return reduce_precision(instruction, operands[0]);
    case HLO_CLAMP: known = clamp_between(instruction, operands, &result); break;
    default: known = compute(instruction, instruction->opcode, operands, &result);
    }
    if (!known)
        diagnose(error, instruction->origin.where, "%s is not defined for %s",
                 hlo_opcode_name(instruction->opcode), hlo_type_name(type));
    return result;
}
