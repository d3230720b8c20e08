/* Settles the types that each product multiplies in, from the product as it was written. They must
 * not depend on the kind of kernel that it ends in: fusion would then cost accuracy, and two copies
 * of one product would differ. */
#include "fusion/fusion.h"
#include "hlo/query.h"
#include "hlo/visitor.h"
#include "kernel/matrix/engine.h"
#include "passes/rounding.h"
#include "passes/support.h"

#include <math.h>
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
    const bool is_alike = hlo_type_of(dot) == HLO_F32 &&
                          (source == HLO_F16 || source == HLO_BF16) &&
                          find_tensor_engine(dot, UNIT_MMA, scope, &engine);
    return is_alike && source == source_type(hlo_operand(dot, 1)) ? source : HLO_TOKEN;
}

static void narrow_operand(hlo_builder *builder, hlo_instruction *product, int side, hlo_type type)
{
    hlo_instruction *wide = hlo_operand(product, side);
    hlo_set_operand(product, side, narrowed(builder, wide, type));
    hlo_remove_if_dead(wide);
}

static bool narrow_operands(hlo_builder *builder, hlo_instruction *dot, hlo_type type)
{
    REQUIRE(type != HLO_TOKEN &&
            (hlo_type_of(hlo_operand(dot, 0)) != type || hlo_type_of(hlo_operand(dot, 1)) != type));
    for (int side = 0; side < 2; side++)
        narrow_operand(builder, dot, side, type);
    return true;
}

/* A product in s32 of widened bytes has the same value without that, whatever their signs. */
static bool narrow_to_bytes(hlo_builder *builder, hlo_instruction *product)
{
    REQUIRE(hlo_type_of(product) == HLO_S32 &&
            hlo_type_bits(hlo_type_of(hlo_operand(product, 0))) > 8);
    hlo_type types[2];
    for (int side = 0; side < 2; side++) {
        types[side] = source_type(hlo_operand(product, side));
        REQUIRE(types[side] == HLO_S8 || types[side] == HLO_U8);
    }
    for (int side = 0; side < 2; side++)
        narrow_operand(builder, product, side, types[side]);
    return true;
}

/* PyTorch writes 16-bit attention in f32. The next two rules give it back its own type. */

static hlo_instruction *before_moves(hlo_instruction *x)
{
    while (hlo_is_free_move(x))
        x = hlo_operand(x, 0);
    return x;
}

/* If x is a moderate constant times another array, returns that and multiplies `scale` by it. */
static hlo_instruction *unscaled(hlo_builder *builder, hlo_instruction *x, double *scale)
{
    const hlo_instruction *product = before_moves(x);
    if (product->opcode != HLO_MULTIPLY || hlo_type_of(product) != HLO_F32 || hlo_is_exact(product))
        return x;
    const int side = hlo_splat_literal(hlo_operand(product, 0)) != NULL;
    const double factor = hlo_splat_value(hlo_operand(product, !side));
    if (!(fabs(factor) >= 0x1p-6 && fabs(factor) <= 0x1p6) ||
        hlo_type_bits(source_type(hlo_operand(product, side))) != 16)
        return x;
    if (x != product)
        return hlo_build_like(builder, x,
                              HLO_OPERANDS(unscaled(builder, hlo_operand(x, 0), scale)));
    *scale *= factor;
    return hlo_operand(product, side);
}

/* dot(widen(x) * a, widen(y) * b)  =>  dot(x, y) * (a * b), whose products are exact */
static hlo_instruction *scale_after(hlo_builder *builder, const hlo_instruction *dot,
                                    const kernel_scope *scope)
{
    matrix_engine engine;
    if (hlo_type_of(dot) != HLO_F32 || dot->attributes->algorithm ||
        !find_tensor_engine(dot, UNIT_MMA, scope, &engine) || engine.types[0] != HLO_F32)
        return NULL;
    double scale = 1;
    hlo_instruction *operands[2], *scaled = NULL;
    for (int side = 0; side < 2; side++)
        operands[side] = unscaled(builder, hlo_operand(dot, side), &scale);
    const hlo_type type = source_type(operands[0]);
    if (scale != 1 && (type == HLO_F16 || type == HLO_BF16) && source_type(operands[1]) == type) {
        hlo_instruction *left = narrowed(builder, operands[0], type);
        scaled =
            hlo_build_like(builder, dot, HLO_OPERANDS(left, narrowed(builder, operands[1], type)));
        scaled = hlo_multiply(builder, scaled, hlo_scalar(builder, HLO_F32, scale));
    }
    for (int side = 0; side < 2; side++)
        hlo_remove_if_dead(operands[side]);
    return scaled;
}

/* exp(x) / sum(exp(x)), with some of its elements perhaps zeroed. */
static bool is_softmax(hlo_instruction *x)
{
    x = before_moves(x);
    for (int position = 1; x->opcode == HLO_SELECT && position < 3; position++)
        if (hlo_splat_value(hlo_operand(x, 3 - position)) == 0)
            return is_softmax(hlo_operand(x, position));
    REQUIRE(x->opcode == HLO_DIVIDE);
    const hlo_instruction *terms = before_moves(hlo_operand(x, 0));
    const hlo_instruction *sum = before_moves(hlo_operand(x, 1));
    return terms->opcode == HLO_EXPONENTIAL && sum->opcode == HLO_REDUCE &&
           before_moves(hlo_operand(sum, 0)) == terms;
}

/* A softmax in f32 that averages 16-bit values, with the average rounded to their type at once, is
 * rounded to that type too. The two roundings are of one size. */
static hlo_type type_of_average(const hlo_instruction *dot, const kernel_scope *scope)
{
    const hlo_instruction *last = dot;
    while (last->users.count == 1 && !hlo_is_root(last) && (last == dot || hlo_is_free_move(last)))
        last = last->users.items[0];
    const hlo_type type = hlo_type_of(last);
    matrix_engine engine;
    if (last->opcode != HLO_CONVERT || (type != HLO_F16 && type != HLO_BF16) ||
        hlo_type_of(dot) != HLO_F32 || dot->attributes->algorithm ||
        !find_tensor_engine(dot, UNIT_MMA, scope, &engine))
        return HLO_TOKEN;
    for (int side = 0; side < 2; side++)
        if (source_type(hlo_operand(dot, side)) == type && is_softmax(hlo_operand(dot, !side)))
            return type;
    return HLO_TOKEN;
}

static hlo_instruction *settle_product(void *context, hlo_builder *builder,
                                       hlo_instruction *product)
{
    const pass_context *pass = context;
    if (narrow_to_bytes(builder, product))
        return product;
    if (product->opcode == HLO_DOT) {
        if (narrow_operands(builder, product, narrow_type(product, &pass->scope)) ||
            narrow_operands(builder, product, type_of_average(product, &pass->scope)))
            return product;
        hlo_instruction *scaled = scale_after(builder, product, &pass->scope);
        if (scaled)
            return scaled;
    }
    return !is_worth_tf32(pass->scratch, product) && forbid_tf32(product) ? product : NULL;
}

bool settle_products(pass_context *pass)
{
    static const hlo_rewriter rules = {
        .on = {[HLO_DOT] = settle_product, [HLO_CONVOLUTION] = settle_product}};
    return hlo_rewrite_module(pass->module, &rules, pass, &pass->changed, pass->error);
}
