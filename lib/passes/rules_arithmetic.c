/* Rules for elementwise operations.
 *
 * These are tempting, and wrong for floats: x + 0 => x (for -0), x * 0 => 0 and x - x => 0 (for NaN
 * and infinity), 0 - x => -x (for 0), x == x => true, and power(x, 0.5) => sqrt(x) (for -0 and
 * -infinity). */
#include "hlo/number.h"
#include "hlo/query.h"
#include "passes/rules.h"

#include <float.h>
#include <math.h>

static bool is_integral(const hlo_instruction *x)
{
    return hlo_is_integer(hlo_type_of(x)) || hlo_type_of(x) == HLO_PRED;
}

static const hlo_literal *real_splat(const hlo_instruction *x)
{
    return hlo_is_complex(hlo_type_of(x)) ? NULL : hlo_splat_literal(x);
}

static bool has_bits(const hlo_instruction *x, uint64_t bits)
{
    const hlo_literal *literal = real_splat(x);
    return literal && hlo_literal_bits(literal, 0) == bits;
}

static bool has_value(const hlo_instruction *x, double value)
{
    const hlo_literal *literal = real_splat(x);
    return literal && hlo_literal_real(literal, 0) == value;
}

static hlo_instruction *left(const hlo_instruction *instruction)
{
    return hlo_operand(instruction, 0);
}

static hlo_instruction *right(const hlo_instruction *instruction)
{
    return hlo_operand(instruction, 1);
}

static hlo_instruction *constant_to_right(hlo_builder *builder, hlo_instruction *x)
{
    if (!hlo_opcode_is(x->opcode, HLO_COMMUTES) || !hlo_splat_literal(left(x)) ||
        hlo_splat_literal(right(x)))
        return NULL;
    return hlo_build_like(builder, x, HLO_OPERANDS(right(x), left(x)));
}

static hlo_instruction *identity_operand(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    uint64_t identity;
    const bool applies = hlo_opcode_is(x->opcode, HLO_COMMUTES) && real_splat(right(x)) &&
                         hlo_identity_bits(x->opcode, hlo_type_of(x), &identity) &&
                         has_bits(right(x), identity);
    return applies ? left(x) : NULL;
}

static hlo_instruction *zero_bits_operand(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    return has_bits(right(x), 0) && has_value(right(x), 0) ? left(x) : NULL;
}

static hlo_instruction *unit_operand(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    return has_value(right(x), 1) ? left(x) : NULL;
}

static hlo_instruction *absorbing_zero(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    return is_integral(x) && has_bits(right(x), 0) ? right(x) : NULL;
}

static hlo_instruction *absorbing_true(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    return hlo_type_of(x) == HLO_PRED && has_bits(right(x), 1) ? right(x) : NULL;
}

static hlo_instruction *test_of_truth(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    const hlo_direction direction = x->attributes->direction;
    return hlo_type_of(left(x)) == HLO_PRED && (direction == HLO_EQ || direction == HLO_NE) &&
                   has_bits(right(x), direction == HLO_EQ)
               ? left(x)
               : NULL;
}

static hlo_instruction *same_operands(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    return left(x) == right(x) ? left(x) : NULL;
}

static hlo_instruction *cancelling_operands(hlo_builder *builder, hlo_instruction *x)
{
    return is_integral(x) && left(x) == right(x) ? hlo_splat_like(builder, x, 0) : NULL;
}

static hlo_instruction *undoes_itself(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    return left(x)->opcode == x->opcode && hlo_type_of(x) != HLO_F8E8M0FNU ? left(left(x)) : NULL;
}

static hlo_instruction *gather_constants(hlo_builder *builder, hlo_instruction *x)
{
    const hlo_instruction *inner = left(x);
    if (!hlo_is_integer(hlo_type_of(x)) || inner->opcode != x->opcode || !real_splat(right(x)) ||
        !real_splat(right(inner)))
        return NULL;
    hlo_instruction *both = hlo_binary(builder, x->opcode, right(inner), right(x));
    return hlo_binary(builder, x->opcode, left(inner), both);
}

static hlo_instruction *divide_by_power_of_two(hlo_builder *builder, hlo_instruction *x)
{
    const hlo_type type = hlo_type_of(x);
    const hlo_literal *literal = hlo_is_float(type) ? real_splat(right(x)) : NULL;
    if (!literal)
        return NULL;
    int exponent;
    const double divisor = hlo_literal_real(literal, 0), inverse = 1 / divisor;
    if (fabs(frexp(divisor, &exponent)) != 0.5 || !isfinite(inverse) ||
        hlo_float_decode(type, hlo_float_encode(type, inverse)) != inverse)
        return NULL;
    return hlo_multiply(builder, left(x), hlo_splat_like(builder, x, inverse));
}

/* In f32, whose error the narrow result's rounding hides. An f32 itself has no such room, and
 * waits for fusion/shaping/quotients.c. */
static hlo_instruction *divide_by_constant(hlo_builder *builder, hlo_instruction *x)
{
    const hlo_type type = hlo_type_of(x);
    const hlo_literal *literal = hlo_is_narrow_float(type) ? real_splat(right(x)) : NULL;
    if (!literal)
        return NULL;
    const double divisor = hlo_literal_real(literal, 0);
    if (!(fabs(divisor) >= FLT_MIN && fabs(1 / divisor) >= FLT_MIN))
        return NULL;
    hlo_instruction *wide = hlo_convert(builder, left(x), HLO_F32);
    wide = hlo_multiply(builder, wide, hlo_splat_like(builder, wide, 1 / divisor));
    return hlo_convert(builder, wide, type);
}

static hlo_instruction *square(hlo_builder *builder, hlo_instruction *x)
{
    return has_value(right(x), 2) ? hlo_multiply(builder, left(x), left(x)) : NULL;
}

static hlo_instruction *reciprocal(hlo_builder *builder, hlo_instruction *x)
{
    if (!hlo_is_float(hlo_type_of(x)) || !has_value(right(x), -1))
        return NULL;
    return hlo_divide(builder, hlo_splat_like(builder, x, 1), left(x));
}

static hlo_instruction *compare_with_itself(hlo_builder *builder, hlo_instruction *x)
{
    if (left(x) != right(x) || !is_integral(left(x)))
        return NULL;
    const hlo_direction direction = x->attributes->direction;
    return hlo_splat_like(builder, x,
                          direction == HLO_EQ || direction == HLO_LE || direction == HLO_GE);
}

/* A mask is often kept as numbers, and tested again. Gives the pred that x is made from, and the
 * values of x where that is false and true. */
static hlo_instruction *flag_of(const hlo_instruction *x, double values[2])
{
    if (hlo_is_complex(hlo_type_of(x)) || (hlo_type_bits(hlo_type_of(x)) > 32 && is_integral(x)))
        return NULL;
    for (int i = 0; i < 2; i++)
        values[i] = x->opcode == HLO_SELECT ? hlo_splat_value(hlo_operand(x, 2 - i)) : i;
    const bool is_flag = x->opcode == HLO_SELECT
                             ? hlo_rank(left(x)) == hlo_rank(x)
                             : x->opcode == HLO_CONVERT && hlo_type_of(left(x)) == HLO_PRED &&
                                   hlo_type_bits(hlo_type_of(x)) >= 8 &&
                                   converts_exactly(HLO_PRED, hlo_type_of(x));
    return is_flag && !isnan(values[0]) && !isnan(values[1]) ? left(x) : NULL;
}

static bool holds(hlo_direction direction, double x, double y)
{
    switch (direction) {
    case HLO_EQ: return x == y;
    case HLO_NE: return x != y;
    case HLO_LT: return x < y;
    case HLO_LE: return x <= y;
    case HLO_GT: return x > y;
    default: return x >= y;
    }
}

/* A total order tells the zeros apart, so a -0 is left alone. */
static hlo_instruction *test_of_flag(hlo_builder *builder, hlo_instruction *x)
{
    double values[3] = {[2] = hlo_splat_value(right(x))};
    hlo_instruction *flag = isnan(values[2]) ? NULL : flag_of(left(x), values);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        if (!flag || (values[i] == 0 && signbit(values[i])))
            return NULL;
    const bool if_true = holds(x->attributes->direction, values[1], values[2]);
    if (if_true == holds(x->attributes->direction, values[0], values[2]))
        return hlo_splat_like(builder, x, if_true);
    return if_true ? flag : hlo_unary(builder, HLO_NOT, flag);
}

static hlo_instruction *product_of_flags(hlo_builder *builder, hlo_instruction *x)
{
    FOR_EACH (operand, &x->operands)
        if ((*operand)->opcode != HLO_CONVERT || !flag_of(*operand, (double[2]){0}))
            return NULL;
    return hlo_convert(builder, hlo_binary(builder, HLO_AND, left(left(x)), left(right(x))),
                       hlo_type_of(x));
}

static hlo_instruction *known_choice(UNUSED hlo_builder *builder, hlo_instruction *select)
{
    int64_t choice = 1;
    if (hlo_operand(select, 1) != hlo_operand(select, 2) && !known_integer(left(select), &choice))
        return NULL;
    return hlo_operand(select, choice ? 1 : 2);
}

static hlo_instruction *negated_choice(hlo_builder *builder, hlo_instruction *select)
{
    if (left(select)->opcode != HLO_NOT)
        return NULL;
    return hlo_select(builder, left(left(select)), hlo_operand(select, 2), hlo_operand(select, 1));
}

static hlo_instruction *same_type(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    return hlo_type_of(left(x)) == hlo_type_of(x) ? left(x) : NULL;
}

/* From an integer through a float to an integer saturates, where a direct conversion wraps. */
static hlo_instruction *convert_twice(hlo_builder *builder, hlo_instruction *x)
{
    if (left(x)->opcode != HLO_CONVERT)
        return NULL;
    hlo_instruction *source = left(left(x));
    const hlo_type from = hlo_type_of(source), via = hlo_type_of(left(x)), to = hlo_type_of(x);
    if (!converts_exactly(from, via) || (!hlo_is_float(from) && hlo_is_float(via) &&
                                         hlo_is_integer(to) && !converts_exactly(from, to)))
        return NULL;
    return hlo_convert(builder, source, to);
}

static hlo_instruction *reinterpret_twice(hlo_builder *builder, hlo_instruction *x)
{
    if (left(x)->opcode != HLO_BITCAST_CONVERT || hlo_rank(left(left(x))) != hlo_rank(x) ||
        hlo_type_of(left(x)) == HLO_PRED)
        return NULL;
    return hlo_bitcast_convert(builder, left(left(x)), hlo_type_of(x));
}

static hlo_instruction *part_of_pair(UNUSED hlo_builder *builder, hlo_instruction *x)
{
    return left(x)->opcode == HLO_COMPLEX ? hlo_operand(left(x), x->opcode == HLO_IMAG) : NULL;
}

/* clang-format off */
const simplification arithmetic_rules[] = {
    {ANY_ELEMENTWISE,            "c op x => x op c",                  constant_to_right},
    {ANY_ELEMENTWISE,            "x op identity => x",                identity_operand},
    {HLO_SUBTRACT,               "x - 0 => x",                        zero_bits_operand},
    {HLO_SHIFT_LEFT,             "x << 0 => x",                       zero_bits_operand},
    {HLO_SHIFT_RIGHT_LOGICAL,    "x >> 0 => x",                       zero_bits_operand},
    {HLO_SHIFT_RIGHT_ARITHMETIC, "x >> 0 => x",                       zero_bits_operand},
    {HLO_MULTIPLY,               "i * 0 => 0",                        absorbing_zero},
    {HLO_AND,                    "i & 0 => 0",                        absorbing_zero},
    {HLO_OR,                     "p | true => true",                  absorbing_true},
    {HLO_AND,                    "i & i => i",                        same_operands},
    {HLO_OR,                     "i | i => i",                        same_operands},
    {HLO_MAXIMUM,                "max(x, x) => x",                    same_operands},
    {HLO_MINIMUM,                "min(x, x) => x",                    same_operands},
    {HLO_SUBTRACT,               "i - i => 0",                        cancelling_operands},
    {HLO_XOR,                    "i ^ i => 0",                        cancelling_operands},
    {HLO_NEGATE,                 "-(-x) => x",                        undoes_itself},
    {HLO_NOT,                    "~(~i) => i",                        undoes_itself},
    {HLO_ADD,                    "(i + c) + d => i + (c + d)",        gather_constants},
    {HLO_MULTIPLY,               "(i * c) * d => i * (c * d)",        gather_constants},
    {HLO_DIVIDE,                 "x / 1 => x",                        unit_operand},
    {HLO_DIVIDE,                 "x / 2^n => x * 2^-n",               divide_by_power_of_two},
    {HLO_DIVIDE,                 "x / c => x * (1 / c)",              divide_by_constant, FP_CHANGES_ROUNDING},
    {HLO_POWER,                  "power(x, 1) => x",                  unit_operand},
    {HLO_POWER,                  "power(x, 2) => x * x",              square},
    {HLO_POWER,                  "power(x, -1) => 1 / x",             reciprocal},
    {HLO_COMPARE,                "i == i => true",                    compare_with_itself},
    {HLO_COMPARE,                "p != false => p",                   test_of_truth},
    {HLO_COMPARE,                "select(p, 1, 0) > 0 => p",          test_of_flag},
    {HLO_MULTIPLY,               "convert(p) * convert(q) => convert(p & q)", product_of_flags},
    {HLO_SELECT,                 "select(true, x, y) => x",           known_choice},
    {HLO_SELECT,                 "select(!p, x, y) => select(p, y, x)", negated_choice},
    {HLO_CONVERT,                "convert(x) => x",                   same_type},
    {HLO_CONVERT,                "convert(widen(x)) => convert(x)",   convert_twice},
    {HLO_BITCAST_CONVERT,        "bits(x) => x",                      same_type},
    {HLO_BITCAST_CONVERT,        "bits(bits(x)) => bits(x)",          reinterpret_twice},
    {HLO_REAL,                   "real(complex(x, y)) => x",          part_of_pair},
    {HLO_IMAG,                   "imag(complex(x, y)) => y",          part_of_pair},
    {0},
};
/* clang-format on */
