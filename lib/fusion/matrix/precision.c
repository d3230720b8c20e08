/* Settles the types that each product multiplies in, from the product as it was written. They must
 * not depend on the kind of kernel that it ends in: fusion would then cost accuracy, and two copies
 * of one product would differ. */
#include "fusion/fusion.h"
#include "hlo/visitor.h"
#include "kernel/matrix/engine.h"
#include "passes/rounding.h"
#include "passes/support.h"

#include <string.h>

/* The type that x was widened from, or else its own. */
static hlo_type source_type(const hlo_instruction *x)
{
    while (hlo_is_free_move(x))
        x = hlo_operand(x, 0);
    const bool widens = x->opcode == HLO_CONVERT &&
                        converts_exactly(hlo_type_of(hlo_operand(x, 0)), hlo_type_of(x));
    return hlo_type_of(widens ? hlo_operand(x, 0) : x);
}

/* convert(x), or what x was widened from. */
static hlo_instruction *narrowed(hlo_builder *builder, hlo_instruction *x, hlo_type type)
{
    if (hlo_type_of(x) == type || source_type(x) != type)
        return hlo_convert(builder, x, type);
    if (x->opcode == HLO_CONVERT)
        return hlo_operand(x, 0);
    return hlo_build_like(builder, x, HLO_OPERANDS(narrowed(builder, hlo_operand(x, 0), type)));
}

/* The type to which a dot's operands can be narrowed, or a token.
 *
 * An algorithm that multiplies in one pass of a 16-bit type rounds its operands to that. For the
 * others, full f32 is at least as exact as they promise.
 *
 * Operands that were widened give the same products without that. Their sums may differ, so a dot
 * that must be in full f32 stays so. */
static hlo_type narrow_type(const hlo_instruction *dot, const kernel_scope *scope)
{
    const char *algorithm = dot->attributes->algorithm;
    if (algorithm && !strstr(algorithm, "_x") && strstr(algorithm, "_bf16_bf16_"))
        return HLO_BF16;
    if (algorithm && !strstr(algorithm, "_x") && strstr(algorithm, "_f16_f16_"))
        return HLO_F16;
    const hlo_type source = source_type(hlo_operand(dot, 0));
    matrix_engine engine;
    const bool is_alike = hlo_type_of(dot) == HLO_S32
                              ? source == HLO_S8
                              : hlo_type_of(dot) == HLO_F32 &&
                                    (source == HLO_F16 || source == HLO_BF16) &&
                                    find_tensor_engine(dot, UNIT_MMA, scope, &engine);
    return is_alike && source == source_type(hlo_operand(dot, 1)) ? source : HLO_TOKEN;
}

static bool narrow_operands(hlo_builder *builder, hlo_instruction *dot, hlo_type type)
{
    REQUIRE(type != HLO_TOKEN &&
            (hlo_type_of(hlo_operand(dot, 0)) != type || hlo_type_of(hlo_operand(dot, 1)) != type));
    for (int side = 0; side < 2; side++) {
        hlo_instruction *wide = hlo_operand(dot, side);
        hlo_set_operand(dot, side, narrowed(builder, wide, type));
        hlo_remove_if_dead(wide);
    }
    return true;
}

static hlo_instruction *settle_product(void *context, hlo_builder *builder,
                                       hlo_instruction *product)
{
    const pass_context *pass = context;
    if (product->opcode == HLO_DOT &&
        narrow_operands(builder, product, narrow_type(product, &pass->scope)))
        return product;
    return !is_worth_tf32(pass->scratch, product) && forbid_tf32(product) ? product : NULL;
}

bool settle_products(pass_context *pass)
{
    static const hlo_rewriter rules = {
        .on = {[HLO_DOT] = settle_product, [HLO_CONVOLUTION] = settle_product}};
    return hlo_rewrite_module(pass->module, &rules, pass, &pass->changed, pass->error);
}
