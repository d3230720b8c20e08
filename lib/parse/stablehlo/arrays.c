/* The operations on arrays that a row of the table cannot translate alone. */
#include "parse/stablehlo/translator.h"

hlo_instruction *translate_identity(site *at)
{
    return operand(at, 0);
}

hlo_instruction *translate_constant(site *at)
{
    const hlo_shape *type = at->request.shape;
    if (type == &mlir_unwritten_type) /* true or false */
        type = hlo_array_shape(at->context->scratch, HLO_PRED, HLO_NO_LIST);
    const span value = required_attribute(at, "value|passing|#0");
    if (!hlo_is_array(type) || !mlir_is_static(type))
        site_fails(at, "cannot be %s", mlir_type_string(at->context->scratch, type));
    if (has_failed(at))
        return NULL;
    void **literal = MAP_SLOT(&at->context->constants, at->source);
    if (!*literal)
        *literal = (void *)mlir_dense(at->tree, hlo_builder_memory(&at->builder), value, type);
    hlo_instruction *constant =
        hlo_build(&at->builder, &(hlo_request){HLO_CONSTANT, .attributes.literal = *literal});
    return hlo_rank(constant) ? constant
                              : hlo_broadcast(&at->builder, constant, type->sizes, HLO_NO_LIST);
}

/* HLO's broadcast only adds dimensions, so those of size 1 that stretch are dropped first. */
hlo_instruction *broadcast_to(site *at, hlo_instruction *x, hlo_list sizes, hlo_list targets)
{
    arena *scratch = at->context->scratch;
    if (targets.count != hlo_rank(x)) /* for its error */
        return hlo_broadcast(&at->builder, x, sizes, targets);
    VECTOR(int64_t) kept = {0};
    for (int i = 0; i < targets.count; i++) {
        const int64_t target = targets.items[i];
        if (hlo_size(x, i) != 1 || target < 0 || target >= sizes.count || sizes.items[target] == 1)
            PUSH(scratch, &kept, i);
    }
    const hlo_list positions = {kept.items, kept.count};
    const hlo_list dimensions = hlo_list_pick(scratch, targets, positions);
    if (positions.count < hlo_rank(x))
        x = reshape_sized(
            at, x, hlo_list_pick(scratch, hlo_sizes(x), positions),
            run_shape_of(at->context, x)
                ? size_list_pick(formulas_of(at->context), run_sizes_of(at->context, x), positions)
                : (size_list){0});
    if (!has_varying_sizes(at, HLO_OPERANDS(x), at->given))
        return hlo_broadcast(&at->builder, x, sizes, dimensions);
    return build_sized(at,
                       &(hlo_request){HLO_BROADCAST, HLO_OPERANDS(x),
                                      .shape = &(hlo_shape){hlo_type_of(x), sizes},
                                      .attributes.dimensions = dimensions},
                       at->given);
}

hlo_instruction *translate_broadcast(site *at)
{
    return broadcast_to(at, operand(at, 0), at->request.shape->sizes,
                        at->request.attributes.dimensions);
}

hlo_instruction *translate_leading_broadcast(site *at)
{
    const int rank = at->request.shape->sizes.count, added = rank - hlo_rank(operand(at, 0));
    if (added >= 0)
        at->request.attributes.dimensions = hlo_list_range(at->context->scratch, added, rank);
    return build_request(at);
}

/* The last operand is the sizes of the result. */
hlo_instruction *translate_dynamic_result(site *at)
{
    hlo_request *request = &at->request;
    request->shape = resized(at, request->shape, POP(&request->operands), &at->given.sizes);
    return has_failed(at)                     ? NULL
           : request->opcode == HLO_BROADCAST ? translate_broadcast(at)
                                              : build_request(at);
}

const hlo_shape *resized(site *at, const hlo_shape *type, const hlo_instruction *sizes,
                         size_list *formulas)
{
    const hlo_list known = varying_integers(at, sizes, formulas);
    if (hlo_is_array(type) && hlo_sizes_are_valid(known))
        return hlo_array_shape(at->context->scratch, type->type, known);
    text listed = {.memory = at->context->scratch};
    hlo_list_print(known, "[]", &listed);
    site_fails(at, "a result cannot have the sizes %s", text_string(&listed));
    return type;
}

hlo_instruction *translate_dimension_size(site *at)
{
    const hlo_instruction *checked = hlo_build(&at->builder, &at->request);
    if (has_failed(at))
        return NULL;
    set_run_shape(at->context, checked, NULL);
    const int64_t dimension = checked->attributes->dimensions.items[0];
    const int64_t size = hlo_size(operand(at, 0), dimension);
    if (size > INT32_MAX)
        return site_fails(at, "this size does not fit in s32");
    const size_list formulas = run_sizes_of(at->context, operand(at, 0));
    return formulas.count ? build_size(&at->builder, formulas.items[dimension], HLO_S32)
                          : hlo_scalar(&at->builder, HLO_S32, (double)size);
}

/* The pretty form is [start:limit:stride, ...]. */
hlo_instruction *translate_slice(site *at)
{
    arena *scratch = at->context->scratch;
    hlo_attributes *slice = &at->request.attributes;
    const mlir_items ranges = mlir_items_of(at->tree, attribute(at, "#0"));
    if (!ranges.count)
        return build_request(at);
    int64_t *starts = NEW_ARRAY(scratch, int64_t, 3 * ranges.count);
    int64_t *limits = starts + ranges.count, *strides = limits + ranges.count;
    for (int i = 0; i < ranges.count; i++) {
        scanner in = mlir_scan(at->tree, ranges.items[i]);
        strides[i] = 1;
        if (scan_integer(&in, &starts[i]) && scan_expect(&in, ':') &&
            scan_integer(&in, &limits[i]) && scan_accept(&in, ':'))
            scan_integer(&in, &strides[i]);
    }
    slice->starts = (hlo_list){starts, ranges.count};
    slice->limits = (hlo_list){limits, ranges.count};
    slice->strides = (hlo_list){strides, ranges.count};
    return build_request(at);
}

/* The start need not be known if the limit is the start plus known sizes, as JAX writes it. */
hlo_instruction *translate_dynamic_slice(site *at)
{
    hlo_builder *builder = &at->builder;
    hlo_instruction *x = operand(at, 0), *start = operand(at, 1), *limit = operand(at, 2);
    const hlo_list strides = at->request.attributes.strides;
    const bool is_sum = limit->opcode == HLO_ADD &&
                        (hlo_operand(limit, 0) == start || hlo_operand(limit, 1) == start);
    if (known_value(at->context, start) || size_values(at->context, start).count || !is_sum ||
        !hlo_list_all_are(strides, 1)) {
        at->request.attributes.starts = varying_integers(at, start, &at->given.starts);
        at->request.attributes.limits = varying_integers(at, limit, &at->given.limits);
        at->request.operands.count = 1;
        return build_request(at);
    }
    const hlo_list sizes =
        varying_integers(at, hlo_operand(limit, hlo_operand(limit, 0) == start), &at->given.sizes);
    at->request = (hlo_request){HLO_DYNAMIC_SLICE, .attributes.slice_sizes = sizes};
    PUSH(at->context->scratch, &at->request.operands, x);
    for (int i = 0; i < sizes.count; i++)
        PUSH(at->context->scratch, &at->request.operands,
             hlo_reshape(builder, hlo_slice_along(builder, start, 0, i, i + 1), HLO_NO_LIST));
    return build_request(at);
}

hlo_instruction *translate_compare(site *at)
{
    static const char *const types[] = {"NOTYPE", "TOTALORDER", "WEAKORDER", "FLOAT",
                                        "SIGNED", "UNSIGNED",   NULL};
    const unsigned type = mlir_choice(at->tree, attribute(at, "compare_type|#1"), types);
    at->request.attributes.total_order = type == 1;
    at->request.attributes.weak_order = type == 2;
    return build_request(at);
}

/* A complex number loses its imaginary part, even on the way to a boolean. */
hlo_instruction *translate_convert(site *at)
{
    if (hlo_is_complex(hlo_type_of(operand(at, 0))) && !hlo_is_complex(at->request.shape->type))
        at->request.operands.items[0] = hlo_unary(&at->builder, HLO_REAL, operand(at, 0));
    return build_request(at);
}

/* The pretty form is `format = e5m10`. */
hlo_instruction *translate_reduce_precision(site *at)
{
    hlo_attributes *bits = &at->request.attributes;
    if (mlir_has(attribute(at, "format"))) {
        scanner in = mlir_scan(at->tree, attribute(at, "format"));
        if (scan_expect(&in, 'e') && scan_integer(&in, &bits->exponent_bits) &&
            scan_expect(&in, 'm'))
            scan_integer(&in, &bits->mantissa_bits);
    }
    return build_request(at);
}

hlo_instruction *translate_rng_bits(site *at)
{
    static const char *const names[] = {"DEFAULT", "THREE_FRY", "PHILOX", NULL};
    static const char *const algorithms[] = {"rng_default", "rng_three_fry", "rng_philox"};
    const span algorithm = required_attribute(at, "rng_algorithm|algorithm");
    at->request.attributes.algorithm = algorithms[mlir_choice(at->tree, algorithm, names)];
    if (!mlir_is_static(at->request.shape))
        return site_fails(at, "the sizes of its result must be written");
    return build_request(at);
}

static void translate_regions(site *at)
{
    FOR_EACH (region, &at->source->regions)
        PUSH(at->context->scratch, &at->request.called, translate_region_apart(at, *region, NULL));
}

hlo_instruction *translate_map(site *at)
{
    translate_regions(at);
    return build_request(at);
}

hlo_instruction *translate_sort(site *at)
{
    const span given = attribute(at, "dimension");
    const int64_t dimension = mlir_has(given) ? mlir_integer(at->tree, given) : -1;
    at->request.attributes.dimensions = hlo_list_repeat(
        at->context->scratch, dimension < 0 ? dimension + hlo_rank(operand(at, 0)) : dimension, 1);
    return translate_map(at);
}

/* A reducer may work in a wider type than its operands, which HLO's may not. The operands are the
 * arrays, then a scatter's indices, and then an initial value or an update for each array. */
static void promote_operands(site *at, const hlo_computation *reducer)
{
    hlo_instructions *operands = &at->request.operands;
    const int count = reducer->parameters.count / 2;
    if (count != operands->count / 2)
        return;
    for (int i = 0; i < 2 * count; i++) {
        hlo_instruction **each = &operands->items[i < count ? i : operands->count - 2 * count + i];
        const hlo_type type = hlo_type_of(reducer->parameters.items[i]);
        if (hlo_is_array((*each)->shape) && hlo_type_bits(type) > hlo_type_bits(hlo_type_of(*each)))
            *each = hlo_convert(&at->builder, *each, type);
    }
}

hlo_instruction *translate_reduction(site *at)
{
    hlo_request *request = &at->request;
    const span applied = attribute(at, "applies");
    if (mlir_has(applied)) {
        const operation_rule *rule = find_rule(at->context, applied);
        if (!rule || !hlo_opcode_is(rule->opcode, HLO_ELEMENTWISE))
            return site_fails(at, "cannot apply %.*s", SPAN_TEXT(applied));
        PUSH(at->context->scratch, &request->called,
             hlo_reducer(&at->builder, rule->opcode, hlo_type_of(operand(at, 1))));
    }
    translate_regions(at);
    split_padding(at, mlir_integers(at->tree, attribute(at, "padding")));
    if (request->called.count == 1 && !has_failed(at))
        promote_operands(at, request->called.items[0]);
    return build_request(at);
}
