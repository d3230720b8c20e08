/* The exact GELU is x erfc(-x / sqrt(2)) / 2, and HLO has no erfc. So it arrives spelled out, in
 * some sixty operations from `jax.export`, or in half as many from our own reader. That is more
 * work than the product before it. This pass finds either spelling, and puts the cheapest formula
 * that is as good in its place: a dozen operations, where the result is rounded to 16 bits. */
#include "hlo/notation.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "parse/shorthands/shorthands.h"
#include "passes/passes.h"
#include "passes/support.h"

#include <string.h>

/* clang-format off */
static const char *const formulas[] = {
    /* What StableHLO's legalisation of chlo.erfc writes for f32, with Cephes's coefficients. */
    "exported(x):"
    "  a, s = abs(x), x * x;"
    "  r = 1 / s;"
    "  p = polynomial(r, 2.32682e-2, -0.138703942, 0.368742466, -0.582473278, 0.621000468,"
    "    -0.494451523, 0.340488, -0.274112701, 0.563825965);"
    "  q = polynomial(r, -10.477664, 12.9772, -7.49551868, 2.92101908, -1.01526523, 0.42184633,"
    "    -0.282076746, 0.564189494);"
    "  y = -s < -88.7228394 ? 0 : exponential(-s) * (1 / a) * (a < 2 ? p : q);"
    "  t = polynomial(s, 7.85386146e-5, -8.0101937e-4, 5.18832775e-3, -2.68538129e-2,"
    "    0.112835854, -0.37612626, 1.12837911);"
    "  a < 1 ? 1 - x * t : x < 0 ? 2 - y : y",

    /* erfc(a) = 2^(a P(a)), by minimax fits that reach to where the type underflows: 4 for f16, and
     * 9.6 for bf16. Past there a P(a) keeps falling, so it needs no bound. */
    "reflected(x, t): y = exp2(t); x < 0 ? 2 - y : y",
    "f16(x): a = abs(x); reflected(x, a * polynomial(a, -1.99703263e-5, 0.000481936178,"
    "  -0.00520454487, 0.0338680781, -0.152383775, -0.917103946, -1.62805974))",
    "bf16(x): a = abs(x); reflected(x, a * polynomial(a, -4.04111233e-8, 2.12314694e-6,"
    "  -4.89619015e-5, 0.000655758369, -0.00570909586, 0.0344844796, -0.15235506, -0.917706549,"
    "  -1.62777722))",
    NULL,
};
/* clang-format on */

/* Each spelling as a computation on one scalar, in the simplifier's canonical form. */
typedef struct {
    const hlo_instruction *exported, *own;
} spellings;

static hlo_instruction *apply(hlo_builder *builder, const char *name, hlo_instruction *x)
{
    return build_formula(builder, formulas, name, (formula_values){{x}, 1}).items[0];
}

static const hlo_instruction *spell(const pass_context *pass, hlo_module *module, bool is_own)
{
    hlo_builder builder = {hlo_computation_create(module, "erfc"), pass->error};
    hlo_instruction *x =
        hlo_parameter(&builder, hlo_array_shape(module->memory, HLO_F32, HLO_NO_LIST));
    builder.computation->root =
        is_own ? build_special(&builder, "erfc", HLO_OPERANDS(x)) : apply(&builder, "exported", x);
    pass_context inner = *pass;
    inner.module = module;
    simplify_computation(&inner, builder.computation);
    return builder.computation->root;
}

static bool follows(hlo_instruction *value, const hlo_instruction *pattern,
                    hlo_instruction **argument)
{
    REQUIRE(hlo_is_array(value->shape) && hlo_type_of(value) == hlo_type_of(pattern));
    if (pattern->opcode == HLO_PARAMETER) {
        *argument = *argument ? *argument : value;
        return *argument == value;
    }
    if (pattern->opcode == HLO_CONSTANT)
        return hlo_splat_value(value) == hlo_splat_value(pattern);
    REQUIRE(value->opcode == pattern->opcode && !hlo_is_exact(value) &&
            hlo_attributes_equal(value->attributes, pattern->attributes));
    for (int i = 0; i < pattern->operands.count; i++)
        REQUIRE(follows(hlo_operand(value, i), hlo_operand(pattern, i), argument));
    return true;
}

/* NULL if the value is not that pattern's function of anything. */
static hlo_instruction *argument_of(hlo_instruction *value, const hlo_instruction *pattern)
{
    hlo_instruction *argument = NULL;
    return follows(value, pattern, &argument) ? argument : NULL;
}

/* The 16-bit type that a value is rounded to before anything else sees it, or else its own. */
static hlo_type type_as_seen(const hlo_instruction *value)
{
    const hlo_instruction *user = value->users.count == 1 ? value->users.items[0] : NULL;
    const bool is_narrowed = user && !hlo_is_root(value) && user->opcode == HLO_CONVERT &&
                             (hlo_type_of(user) == HLO_F16 || hlo_type_of(user) == HLO_BF16);
    return hlo_type_of(is_narrowed ? user : value);
}

/* f16 has nothing as small as the subnormals of f32, so its power of two need not make those. */
static hlo_instruction *apply_narrow(hlo_builder *builder, hlo_type type, hlo_instruction *x)
{
    hlo_instruction *reflected = apply(builder, hlo_type_name(type), x);
    FOR_EACH (operand, &reflected->operands)
        if (type == HLO_F16 && (*operand)->opcode == HLO_EXP2)
            editable_attributes(*operand)->result_accuracy = HLO_ROUGH_ACCURACY;
    return reflected;
}

static hlo_instruction *shorten(void *context, hlo_builder *builder, hlo_instruction *select)
{
    const spellings *known = context;
    hlo_instruction *exported = argument_of(select, known->exported);
    hlo_instruction *x = exported ? exported : argument_of(select, known->own);
    if (x && type_as_seen(select) != HLO_F32)
        return apply_narrow(builder, type_as_seen(select), x);
    return exported ? build_special(builder, "erfc", HLO_OPERANDS(x)) : NULL;
}

bool shorten_erfc(pass_context *pass)
{
    static const hlo_rewriter rules = {.on = {[HLO_SELECT] = shorten}};
    bool has_exponential = false;
    FOR_EACH (computation, &pass->module->computations)
        has_exponential |= hlo_may_hold(*computation, HLO_EXPONENTIAL);
    if (!has_exponential)
        return true;
    hlo_module *patterns = hlo_module_create("patterns");
    spellings known = {.exported = spell(pass, patterns, false)};
    known.own = spell(pass, patterns, true);
    const bool succeeded =
        hlo_rewrite_module(pass->module, &rules, &known, &pass->changed, pass->error);
    hlo_module_destroy(patterns);
    return succeeded;
}
