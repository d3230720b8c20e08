/* Quantised types. A value is its integers, and the type that the text gives it says what they
 * stand for. So an operation that only moves values works on the integers, and any other is what
 * the specification calls dequantize_op_quantize. */
#include "parse/stablehlo/translator.h"

static const mlir_quantization *quantization_of(const site *at, const mlir_value *value)
{
    return MAP_GET(&at->tree->quantizations, value->type);
}

static bool any_is_quantized(const site *at, mlir_values values)
{
    FOR_EACH (value, &values)
        if (quantization_of(at, *value))
            return true;
    return false;
}

bool is_quantized(const site *at)
{
    return at->tree->quantizations.count && (any_is_quantized(at, at->source->operands) ||
                                             any_is_quantized(at, at->source->results));
}

/* The scales or the zero points, with one for each element of `x`. */
static hlo_instruction *spread(site *at, const mlir_quantization *how, const double *numbers,
                               const hlo_instruction *x)
{
    hlo_builder *builder = &at->builder;
    if (how->dimension < 0)
        return hlo_splat(builder, how->expressed, hlo_sizes(x), numbers[0]);
    arena *memory = hlo_builder_memory(builder);
    const int count = how->scales.count;
    hlo_literal *list =
        hlo_literal_create(memory, hlo_array_shape(memory, how->expressed, HLO_LIST(count)));
    for (int i = 0; i < count; i++)
        hlo_literal_set_real(list, i, numbers[i]);
    return hlo_broadcast(builder, hlo_constant(builder, list), hlo_sizes(x),
                         HLO_LIST(how->dimension));
}

static hlo_instruction *dequantize(site *at, hlo_instruction *x, const mlir_quantization *how)
{
    hlo_builder *builder = &at->builder;
    x = hlo_convert(builder, x, how->expressed);
    x = hlo_subtract(builder, x, spread(at, how, how->zero_points.items, x));
    return hlo_multiply(builder, x, spread(at, how, how->scales.items, x));
}

static hlo_instruction *quantize(site *at, hlo_instruction *x, const mlir_quantization *how,
                                 hlo_type stored)
{
    hlo_builder *builder = &at->builder;
    x = hlo_divide(builder, x, spread(at, how, how->scales.items, x));
    x = hlo_add(builder, x, spread(at, how, how->zero_points.items, x));
    hlo_instruction *least = hlo_splat_like(builder, x, (double)how->least);
    x = hlo_ternary(builder, HLO_CLAMP, least, x,
                    hlo_splat_like(builder, x, (double)how->greatest));
    return hlo_convert(builder, hlo_unary(builder, HLO_ROUND_NEAREST_EVEN, x), stored);
}

/* The dimension is left out, since moving an array may renumber that. */
static bool same_scales(const mlir_quantization *a, const mlir_quantization *b)
{
    REQUIRE(a->least == b->least && a->greatest == b->greatest &&
            a->scales.count == b->scales.count);
    for (int i = 0; i < a->scales.count; i++)
        REQUIRE(a->scales.items[i] == b->scales.items[i] &&
                a->zero_points.items[i] == b->zero_points.items[i]);
    return true;
}

/* Do an operand's integers mean in the result what they did? */
static bool keeps_scales(const site *at)
{
    const mlir_values results = at->source->results;
    const mlir_quantization *result =
        results.count == 1 ? quantization_of(at, *results.items) : NULL;
    FOR_EACH (each, &at->source->operands) {
        const mlir_quantization *given = quantization_of(at, *each);
        REQUIRE(!result || !given || same_scales(given, result));
    }
    return true;
}

static bool works_on_integers(const site *at, const operation_rule *rule)
{
    switch (rule->opcode) {
    case HLO_BITCAST_CONVERT:
    case HLO_CONSTANT:
    case HLO_COPY:
    case HLO_GET_DIMENSION_SIZE:
    case HLO_GET_TUPLE_ELEMENT:
    case HLO_OPT_BARRIER:
    case HLO_TUPLE: return true;
    case HLO_ALL_REDUCE: return rule->translate != translate_replica_sum;
    case HLO_CALL: return rule->translate != translate_implicit_broadcast;
    case HLO_CUSTOM_CALL: return rule->translate == translate_custom_call;
    default:
        return at->source->regions.count ||
               (hlo_opcode_is(rule->opcode, HLO_MOVES | HLO_COLLECTIVE) && keeps_scales(at));
    }
}

/* A reducer is given the integers as they are, so it must take them to mean the same. */
static bool suits_reducer(const site *at, const operation_rule *rule)
{
    if ((rule->translate != translate_reduction && rule->translate != translate_collective) ||
        !at->source->regions.count)
        return true;
    const mlir_values arguments = LAST(&at->source->regions)->arguments;
    for (int i = 0; i < arguments.count / 2 && i < at->source->operands.count; i++) {
        const mlir_quantization *given = quantization_of(at, at->source->operands.items[i]);
        const mlir_quantization *taken = quantization_of(at, arguments.items[i]);
        REQUIRE(given && taken ? same_scales(given, taken) : given == taken);
    }
    return true;
}

hlo_instruction *apply_to_quantized(site *at, const operation_rule *rule)
{
    if (!suits_reducer(at, rule))
        return site_fails(at, "its region must be quantised as its operands are");
    if (works_on_integers(at, rule))
        return apply_rule(at, rule);
    const mlir_values operands = at->source->operands, results = at->source->results;
    if (results.count != 1)
        return site_fails(at, "does not take quantised types");

    for (int i = 0; i < operands.count; i++) {
        const mlir_quantization *how = quantization_of(at, operands.items[i]);
        if (how)
            at->request.operands.items[i] = dequantize(at, operand(at, i), how);
    }
    const mlir_quantization *how = quantization_of(at, results.items[0]);
    const hlo_shape *declared = at->request.shape;
    if (how)
        at->request.shape = hlo_shape_with_type(at->context->scratch, declared, how->expressed);
    hlo_instruction *value = has_failed(at) ? NULL : apply_rule(at, rule);
    return how && !has_failed(at) ? quantize(at, value, how, declared->type) : value;
}
