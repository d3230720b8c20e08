/* MLIR's arith dialect. Its integers have no sign: each operation says how it takes them. */
#include "parse/stablehlo/arith.h"

/* An i1 becomes a byte, in which true is 1 or -1. */
static hlo_instruction *with_sign(site *at, hlo_instruction *x, hlo_type_class sign)
{
    const hlo_type type = hlo_type_of(x);
    if (type != HLO_PRED && !hlo_is_integer(type))
        return x;
    x = hlo_convert(&at->builder, x,
                    hlo_integer_type(sign, type == HLO_PRED ? 8 : hlo_type_bits(type)));
    return type == HLO_PRED && sign == HLO_SIGNED ? hlo_unary(&at->builder, HLO_NEGATE, x) : x;
}

/* An integer keeps its low bits, of which an i1 has one. */
static hlo_instruction *truncated(site *at, hlo_instruction *x, hlo_type type)
{
    if (type == HLO_PRED && hlo_is_integer(hlo_type_of(x)))
        x = hlo_binary(&at->builder, HLO_AND, x, hlo_splat_like(&at->builder, x, 1));
    return hlo_convert(&at->builder, x, type);
}

static hlo_instruction *build_with_sign(site *at, hlo_type_class sign)
{
    const hlo_type type = hlo_type_of(operand(at, 0));
    FOR_EACH (x, &at->request.operands)
        *x = with_sign(at, *x, sign);
    return truncated(at, build_request(at), type);
}

static hlo_instruction *as_signed(site *at)
{
    return build_with_sign(at, HLO_SIGNED);
}

static hlo_instruction *as_unsigned(site *at)
{
    return build_with_sign(at, HLO_UNSIGNED);
}

/* The pretty form names a rounding mode first, and the generic form numbers it. */
static hlo_instruction *to_nearest(site *at)
{
    const span word = attribute(at, "#0");
    const bool is_named = mlir_has(word) && !span_is(mlir_peek_name(word.characters), "fastmath");
    if (is_named ? !span_is(mlir_peek_name(word.characters), "to_nearest_even")
                 : mlir_integer(at->tree, attribute(at, "roundingmode")) != 0)
        return site_fails(at, "only the rounding mode to_nearest_even is supported");
    return build_request(at);
}

/* The quotient is moved by one where truncation went the wrong way. */
hlo_instruction *divide_rounding(site *at)
{
    hlo_builder *builder = &at->builder;
    const bool rounds_up = strstr(at->rule->name, "ceil");
    const hlo_type_class sign = strstr(at->rule->name, "ui") ? HLO_UNSIGNED : HLO_SIGNED;
    hlo_instruction *x = with_sign(at, operand(at, 0), sign),
                    *y = with_sign(at, operand(at, 1), sign);
    hlo_instruction *zero = hlo_splat_like(builder, x, 0);
    hlo_instruction *rest = hlo_binary(builder, HLO_REMAINDER, x, y);
    hlo_instruction *is_inexact = hlo_compare(builder, HLO_NE, rest, zero);
    hlo_instruction *signs = hlo_binary(builder, HLO_XOR, x, y);
    hlo_instruction *is_wrong = hlo_compare(builder, rounds_up ? HLO_GE : HLO_LT, signs, zero);
    hlo_instruction *step =
        hlo_convert(builder, hlo_binary(builder, HLO_AND, is_inexact, is_wrong), hlo_type_of(x));
    hlo_instruction *quotient =
        hlo_binary(builder, rounds_up ? HLO_ADD : HLO_SUBTRACT, hlo_divide(builder, x, y), step);
    return truncated(at, quotient, hlo_type_of(operand(at, 0)));
}

static hlo_instruction *cast_signed(site *at)
{
    return truncated(at, with_sign(at, operand(at, 0), HLO_SIGNED), at->request.shape->type);
}

static hlo_instruction *cast_unsigned(site *at)
{
    const hlo_type type = at->request.shape->type;
    hlo_instruction *x = with_sign(at, operand(at, 0), HLO_UNSIGNED);
    if (hlo_is_integer(type))
        x = hlo_convert(&at->builder, x, hlo_integer_type(HLO_UNSIGNED, hlo_type_bits(type)));
    return truncated(at, x, type);
}

/* The pretty form names it, and the generic form gives its position among `names`. */
static unsigned predicate_of(site *at, const char *const *names, int count)
{
    const span number = attribute(at, "predicate");
    if (!mlir_has(number))
        return mlir_choice(at->tree, required_attribute(at, "#0"), names);
    const int64_t position = mlir_integer(at->tree, number);
    if (position < 0 || position >= count)
        site_fails(at, "its predicate is out of range");
    return has_failed(at) ? 0 : (unsigned)position;
}

static hlo_instruction *compare_integers(site *at)
{
    static const char *const names[] = {"eq",  "ne",  "slt", "sle", "sgt", "sge",
                                        "ult", "ule", "ugt", "uge", NULL};
    static const hlo_direction directions[] = {HLO_EQ, HLO_NE, HLO_LT, HLO_LE, HLO_GT,
                                               HLO_GE, HLO_LT, HLO_LE, HLO_GT, HLO_GE};
    const unsigned which = predicate_of(at, names, COUNT_OF(directions));
    const hlo_type_class sign = *names[which] == 's' ? HLO_SIGNED : HLO_UNSIGNED;
    hlo_instruction *x = with_sign(at, operand(at, 0), sign);
    return hlo_compare(&at->builder, directions[which], x, with_sign(at, operand(at, 1), sign));
}

/* A predicate is a set of outcomes. One that takes in "unordered" is the negation of the rest. */
static hlo_instruction *compare_floats(site *at)
{
    static const char *const names[] = {"false", "oeq", "ogt", "oge",  "olt", "ole",
                                        "one",   "ord", "ueq", "ugt",  "uge", "ult",
                                        "ule",   "une", "uno", "true", NULL};
    static const char *const sets[] = {"",   "=",  ">",   ">=", "<",   "<=",  "<>", "<=>",
                                       "?=", "?>", "?>=", "?<", "?<=", "?<>", "?",  "?<=>"};
    static const hlo_direction outcomes[] = {HLO_LT, HLO_EQ, HLO_GT};
    hlo_builder *builder = &at->builder;
    const char *set = sets[predicate_of(at, names, COUNT_OF(sets))];
    const bool is_negated = *set == '?';
    hlo_instruction *any = hlo_splat(builder, HLO_PRED, hlo_sizes(operand(at, 0)), 0);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        if ((strchr(set, "<=>"[i]) != NULL) != is_negated)
            any = hlo_binary(builder, HLO_OR, any,
                             hlo_compare(builder, outcomes[i], operand(at, 0), operand(at, 1)));
    return is_negated ? hlo_unary(builder, HLO_NOT, any) : any;
}

/* maxnumf and minnumf give the other operand for a NaN. */
static hlo_instruction *extreme_number(site *at)
{
    hlo_builder *builder = &at->builder;
    hlo_instruction *result = build_request(at);
    for (int side = 0; side < 2; side++) {
        hlo_instruction *x = operand(at, side);
        result =
            hlo_select(builder, hlo_compare(builder, HLO_NE, x, x), operand(at, !side), result);
    }
    return result;
}

/* clang-format off */
static const operation_rule rules[] = {
    {"arith.constant", HLO_CONSTANT, 0, translate_constant},
    {"arith.addf", HLO_ADD, 2, to_nearest},      {"arith.addi", HLO_ADD, 2, as_signed},
    {"arith.subf", HLO_SUBTRACT, 2, to_nearest}, {"arith.subi", HLO_SUBTRACT, 2, as_signed},
    {"arith.mulf", HLO_MULTIPLY, 2, to_nearest}, {"arith.muli", HLO_MULTIPLY, 2, as_signed},
    {"arith.divf", HLO_DIVIDE, 2, to_nearest},   {"arith.divsi", HLO_DIVIDE, 2, as_signed},
    {"arith.remf", HLO_REMAINDER},               {"arith.remsi", HLO_REMAINDER, 2, as_signed},
    {"arith.maximumf", HLO_MAXIMUM},             {"arith.maxsi", HLO_MAXIMUM, 2, as_signed},
    {"arith.minimumf", HLO_MINIMUM},             {"arith.minsi", HLO_MINIMUM, 2, as_signed},
    {"arith.negf", HLO_NEGATE},      {"arith.select", HLO_SELECT},
    {"arith.andi", HLO_AND},         {"arith.ori", HLO_OR},
    {"arith.xori", HLO_XOR},         {"arith.shli", HLO_SHIFT_LEFT},
    {"arith.shrsi", HLO_SHIFT_RIGHT_ARITHMETIC},
    {"arith.shrui", HLO_SHIFT_RIGHT_LOGICAL},
    {"arith.divui", HLO_DIVIDE, 2, as_unsigned},
    {"arith.remui", HLO_REMAINDER, 2, as_unsigned},
    {"arith.maxui", HLO_MAXIMUM, 2, as_unsigned},
    {"arith.minui", HLO_MINIMUM, 2, as_unsigned},
    {"arith.maxnumf", HLO_MAXIMUM, 2, extreme_number},
    {"arith.minnumf", HLO_MINIMUM, 2, extreme_number},
    {"arith.ceildivsi", HLO_DIVIDE, 2, divide_rounding},
    {"arith.ceildivui", HLO_DIVIDE, 2, divide_rounding},
    {"arith.floordivsi", HLO_DIVIDE, 2, divide_rounding},
    {"arith.cmpf", HLO_COMPARE, 2, compare_floats},
    {"arith.cmpi", HLO_COMPARE, 2, compare_integers},
    {"arith.bitcast", HLO_BITCAST_CONVERT},
    {"arith.extf", HLO_CONVERT},     {"arith.fptosi", HLO_CONVERT},
    {"arith.truncf", HLO_CONVERT, 1, to_nearest},
    {"arith.extsi", HLO_CONVERT, 1, cast_signed},
    {"arith.index_cast", HLO_CONVERT, 1, cast_signed},
    {"arith.sitofp", HLO_CONVERT, 1, cast_signed},
    {"arith.trunci", HLO_CONVERT, 1, cast_signed},
    {"arith.extui", HLO_CONVERT, 1, cast_unsigned},
    {"arith.fptoui", HLO_CONVERT, 1, cast_unsigned},
    {"arith.index_castui", HLO_CONVERT, 1, cast_unsigned},
    {"arith.uitofp", HLO_CONVERT, 1, cast_unsigned},
};
/* clang-format on */

const operation_rule *find_arith_rule(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (!strcmp(rules[i].name, name))
            return &rules[i];
    return NULL;
}
