/* Functions, and the operations that run regions. A region reads values from around it, and a
 * computation cannot: constants are made again inside it, and the rest become arguments. */
#include "parse/stablehlo/translator.h"

#include "hlo/tuple.h"

static bool is_constant_array(const hlo_instruction *value)
{
    return value->opcode == HLO_CONSTANT ||
           (value->opcode == HLO_BROADCAST && hlo_operand(value, 0)->opcode == HLO_CONSTANT);
}

static bool can_be_remade(translator *context, const hlo_instruction *value)
{
    return is_constant_array(value) ||
           (hlo_is_array(value->shape) && known_value(context, value)) ||
           is_varying_size(context, value);
}

static hlo_instruction *remake(translator *context, hlo_builder *inner, hlo_instruction *value)
{
    if (is_varying_size(context, value))
        return build_size_values(inner, size_values(context, value), value->shape);
    hlo_instruction *source = is_constant_array(value) && value->operands.count
                                  ? remake(context, inner, hlo_operand(value, 0))
                                  : NULL;
    hlo_instruction *clone = is_constant_array(value)
                                 ? hlo_clone_instruction(inner->computation, value, &source)
                                 : hlo_constant(inner, known_value(context, value));
    note_if_known(context, clone);
    set_run_shape(context, clone, run_shape_of(context, value));
    return clone;
}

/* What regions are passed, as a tuple: any values of their own, and then what they capture. */
typedef struct {
    hlo_instructions values;
    map positions; /* of the captures, by value */
} closure;

static void add_captures(site *at, closure *passed, const mlir_region *region)
{
    translator *context = at->context;
    passed->positions.memory = context->scratch;
    FOR_EACH (capture, &region->captures) {
        hlo_instruction *value = context->values[(*capture)->id];
        if (can_be_remade(context, value) || MAP_GET(&passed->positions, *capture))
            continue;
        *MAP_SLOT(&passed->positions, *capture) =
            COPY_ARRAY(context->scratch, &passed->values.count, 1);
        PUSH(context->scratch, &passed->values, value);
    }
}

/* Translates a region in another computation, where `inside` stands for the closure's values. */
static hlo_instructions translate_within(site *at, hlo_builder *inner, const mlir_region *region,
                                         hlo_instructions arguments, const closure *passed,
                                         hlo_instructions inside)
{
    translator *context = at->context;
    hlo_instructions outside = {0}, results = {0};
    FOR_EACH (capture, &region->captures) {
        hlo_instruction **value = &context->values[(*capture)->id];
        const int *position = passed ? MAP_GET(&passed->positions, *capture) : NULL;
        if (!position && !can_be_remade(context, *value)) {
            site_fails(at, "its region can read only constants from outside");
            return results;
        }
        PUSH(context->scratch, &outside, *value);
        *value = position ? inside.items[*position] : remake(context, inner, *value);
    }
    translate_region(context, inner, region, arguments, &results);
    for (int i = 0; i < outside.count; i++)
        context->values[region->captures.items[i]->id] = outside.items[i];
    return results;
}

static hlo_instruction *add_parameter(site *at, hlo_builder *inner, const hlo_shape *shape)
{
    if (!mlir_is_static(shape))
        site_fails(at, "an argument of its region cannot be %s",
                   mlir_type_string(at->context->scratch, shape));
    return hlo_parameter(inner, shape);
}

/* The parameters have `shapes`, or with NULL the types that were written. */
hlo_computation *translate_region_apart(site *at, const mlir_region *region,
                                        const hlo_shape *const *shapes)
{
    hlo_builder inner = hlo_builder_for_new(&at->builder, "region");
    hlo_instructions parameters = {0};
    for (int i = 0; i < region->arguments.count; i++)
        PUSH(at->context->scratch, &parameters,
             add_parameter(at, &inner, shapes ? shapes[i] : region->arguments.items[i]->type));
    inner.computation->root =
        one_or_tuple(&inner, translate_within(at, &inner, region, parameters, NULL, parameters));
    return inner.computation;
}

const mlir_operation *find_function(translator *context, span symbol)
{
    const char *name = mlir_string(context->tree, symbol);
    const mlir_operation *function = map_get(&context->functions, name, strlen(name));
    if (!function)
        mlir_fails(context->tree, symbol, "there is no function named '%.100s'", name);
    return function;
}

/* JAX passes the symbolic sizes and the platform index to each function, and does not always mark
 * them. So where there are any, every known scalar is taken for one. */
const hlo_literal *fixed_argument(const translator *context, const hlo_instruction *given)
{
    return context->is_polymorphic && given && hlo_is_array(given->shape) && !hlo_rank(given)
               ? known_value(context, given)
               : NULL;
}

static hlo_instruction *add_parameter_for(site *at, hlo_builder *inner,
                                          const hlo_instruction *given)
{
    hlo_instruction *parameter = add_parameter(at, inner, given->shape);
    set_run_shape(at->context, parameter, run_shape_of(at->context, given));
    return parameter;
}

static hlo_instruction *add_argument(site *at, hlo_builder *inner, const hlo_instruction *given)
{
    hlo_instruction *parameter = add_parameter_for(at, inner, given);
    if (is_varying_size(at->context, given))
        return build_size_values(inner, size_values(at->context, given), given->shape);
    const hlo_literal *constant = fixed_argument(at->context, given);
    return constant ? hlo_constant(inner, constant) : parameter;
}

hlo_instruction *call_region(site *at, const mlir_region *region, hlo_instructions arguments)
{
    hlo_builder inner = hlo_builder_for_new(&at->builder, "region");
    hlo_instructions values = {0};
    FOR_EACH (given, &arguments)
        PUSH(at->context->scratch, &values, add_argument(at, &inner, *given));
    inner.computation->root =
        one_or_tuple(&inner, translate_within(at, &inner, region, values, NULL, values));
    return hlo_build(&at->builder, &(hlo_request){HLO_CALL, arguments, {&inner.computation, 1}});
}

/* All that a function's translation depends on. */
static text translation_key(translator *context, const mlir_operation *function,
                            const hlo_instructions *arguments)
{
    text key = {.memory = context->scratch};
    text_append_bytes(&key, &function, sizeof function);
    text_append(&key, context->is_exact ? "!" : " ");
    for (int i = 0; arguments && i < arguments->count; i++) {
        const hlo_literal *constant = fixed_argument(context, arguments->items[i]);
        hlo_shape_print(arguments->items[i]->shape, &key);
        if (constant)
            hlo_print_integer(hlo_literal_integer(constant, 0), &key);
        print_run_shape(run_shape_of(context, arguments->items[i]), &key);
        const size_list values = size_values(context, arguments->items[i]);
        for (int j = 0; j < values.count && size_list_varies(values); j++)
            text_format(&key, "=%d", values.items[j]->id);
    }
    return key;
}

static void translate_body(site *at, hlo_builder *inner, const mlir_operation *function,
                           const hlo_instructions *arguments)
{
    translator *context = at->context;
    const mlir_region *body = function->regions.items[0];
    hlo_instructions values = {0}, results = {0};
    for (int i = 0; i < body->arguments.count; i++)
        PUSH(context->scratch, &values,
             arguments ? add_argument(at, inner, arguments->items[i])
                       : add_parameter(at, inner, body->arguments.items[i]->type));
    if (translate_region(context, inner, body, values, &results) &&
        check_returned(context, function, results)) {
        inner->computation->root = one_or_tuple(inner, results);
        note_cost(context, inner->computation);
    }
}

bool check_returned(translator *context, const mlir_operation *function, hlo_instructions results)
{
    const span end = LAST(&function->regions.items[0]->operations)->name;
    if (results.count != function->results.count)
        return mlir_fails(context->tree, end, "this function must return %d values, not %d",
                          function->results.count, results.count);
    for (int i = 0; i < results.count; i++)
        if (!mlir_type_admits(function->results.items[i]->type, results.items[i]->shape))
            return mlir_fails(context->tree, end, "result %d must be %s, not %s", i,
                              mlir_type_string(context->scratch, function->results.items[i]->type),
                              hlo_shape_string(context->scratch, results.items[i]->shape));
    return true;
}

/* With no `arguments`, for the types that were written. NULL is an error. */
hlo_computation *translate_function(site *at, span symbol, const hlo_instructions *arguments)
{
    translator *context = at->context;
    const mlir_operation *function = has_failed(at) ? NULL : find_function(context, symbol);
    if (!function)
        return NULL;
    const char *name = mlir_string(at->tree, symbol);
    const int count = function->regions.items[0]->arguments.count;
    if (arguments && arguments->count != count)
        site_fails(at, "%.100s takes %d arguments, not %d", name, count, arguments->count);
    if (MAP_GET(&context->active, function))
        site_fails(at, "%.100s calls itself, and recursion is not supported", name);
    if (has_failed(at))
        return NULL;

    const text key = translation_key(context, function, arguments);
    hlo_computation *made = map_get(&context->translations, key.characters, key.length);
    if (made)
        return made;
    hlo_builder inner = hlo_builder_for_new(&at->builder, name);
    inner.origin = (hlo_origin){at->builder.origin.where};
    *MAP_SLOT(&context->active, function) = context;
    translate_body(at, &inner, function, arguments);
    *MAP_SLOT(&context->active, function) = NULL;
    *map_slot(&context->translations, key.characters, key.length) = inner.computation;
    return has_failed(at) ? NULL : inner.computation;
}

static hlo_instruction *call_function(site *at, const char *names)
{
    hlo_computation *callee =
        translate_function(at, required_attribute(at, names), &at->request.operands);
    return hlo_build(&at->builder, &(hlo_request){HLO_CALL, at->request.operands, {&callee, 1}});
}

hlo_instruction *translate_call(site *at)
{
    return call_function(at, "callee|#0");
}

/* Older exports leave the body out, and a scan with no input takes its length from elsewhere. */
static bool has_scan_body(const site *at)
{
    REQUIRE(at->source->regions.count == 1 && at->request.operands.count);
    const mlir_values arguments = at->source->regions.items[0]->arguments;
    return arguments.count && arguments.items[0]->type->sizes.count < hlo_rank(operand(at, 0));
}

/* jax.export wraps chlo's operations as composites. Any other means its decomposition, whatever its
 * name suggests. */
hlo_instruction *translate_composite(site *at)
{
    const char *name = mlir_string(at->tree, required_attribute(at, "name|#0"));
    const bool is_chlo = !strncmp(name, "chlo.", strlen("chlo.")) &&
                         mlir_integer(at->tree, attribute(at, "version")) == 1;
    const operation_rule *rule =
        is_chlo ? find_rule(at->context, (span){name, strlen(name)}) : NULL;
    if (!rule || rule->opcode == HLO_CALL || is_quantized(at) ||
        (rule->opcode == HLO_SCAN && !has_scan_body(at)))
        return call_function(at, "decomposition");
    at->attributes = mlir_fields_of(at->tree, attribute(at, "composite_attributes"));
    return apply_rule(at, rule);
}

hlo_instruction *translate_while(site *at)
{
    arena *scratch = at->context->scratch;
    const int count = at->request.operands.count;
    if (at->source->regions.count != 2)
        return site_fails(at, "needs a condition and a body");
    closure passed = {at->request.operands};
    FOR_EACH (region, &at->source->regions)
        add_captures(at, &passed, *region);
    hlo_instruction *initial = hlo_tuple(&at->builder, passed.values);

    hlo_computation *parts[2];
    for (int is_body = 0; is_body < 2; is_body++) {
        hlo_builder inner = hlo_builder_for_new(&at->builder, is_body ? "body" : "condition");
        const hlo_instructions state =
            hlo_tuple_elements(scratch, &inner, add_parameter_for(at, &inner, initial));
        if (has_failed(at))
            return NULL;
        hlo_instructions results =
            translate_within(at, &inner, at->source->regions.items[is_body],
                             (hlo_instructions){state.items, count}, &passed, state);
        for (int i = count; is_body && i < state.count; i++)
            PUSH(scratch, &results, state.items[i]);
        parts[is_body] = inner.computation;
        inner.computation->root =
            is_body ? hlo_tuple(&inner, results) : one_or_tuple(&inner, results);
    }
    require_same_run_shape(at, initial, parts[1]->root);
    hlo_instruction *loop = hlo_while(&at->builder, parts[0], parts[1], initial);
    return has_failed(at) ? NULL
           : count == 1   ? hlo_element(&at->builder, loop, 0)
                          : hlo_tuple_prefix(&at->builder, loop, count);
}

/* Only the chosen branch is translated, since the others may be for another platform. */
static hlo_instruction *take_branch(site *at, const hlo_literal *selector)
{
    const int last = at->source->regions.count - 1;
    const int64_t value = hlo_literal_integer(selector, 0);
    const int64_t index = selector->shape->type == HLO_PRED ? !value : value;
    hlo_instructions results = {0};
    translate_region(at->context, &at->builder,
                     at->source->regions.items[index >= 0 && index < last ? index : last],
                     (hlo_instructions){0}, &results);
    return one_or_tuple(&at->builder, results);
}

hlo_instruction *translate_branches(site *at)
{
    arena *scratch = at->context->scratch;
    hlo_request *request = &at->request;
    const hlo_literal *selector = known_value(at->context, operand(at, 0));
    if (selector && at->source->regions.count && hlo_is_array(selector->shape) &&
        !selector->shape->sizes.count)
        return take_branch(at, selector);

    FOR_EACH (region, &at->source->regions) {
        closure passed = {0};
        add_captures(at, &passed, *region);
        hlo_instruction *argument = hlo_tuple(&at->builder, passed.values);
        hlo_builder inner = hlo_builder_for_new(&at->builder, "branch");
        const hlo_instructions inside =
            hlo_tuple_elements(scratch, &inner, add_parameter_for(at, &inner, argument));
        if (has_failed(at))
            return NULL;
        inner.computation->root = one_or_tuple(
            &inner, translate_within(at, &inner, *region, (hlo_instructions){0}, &passed, inside));
        PUSH(scratch, &request->operands, argument);
        PUSH(scratch, &request->called, inner.computation);
        require_same_run_shape(at, request->called.items[0]->root, inner.computation->root);
    }
    return build_request(at);
}

hlo_instruction *translate_barrier(site *at)
{
    return hlo_unary(&at->builder, HLO_OPT_BARRIER,
                     one_or_tuple(&at->builder, at->request.operands));
}

/* The body takes a slice of each input, and each carry whole. */
hlo_instruction *translate_scan(site *at)
{
    arena *scratch = at->context->scratch;
    hlo_request *request = &at->request;
    const int count = request->operands.count;
    const mlir_region *body = at->source->regions.count == 1 ? at->source->regions.items[0] : NULL;
    if (!body || body->arguments.count != count)
        return site_fails(at, "needs a body with an argument for each operand");
    const hlo_shape **shapes = NEW_ARRAY(scratch, const hlo_shape *, count);
    for (int i = 0; i < count; i++) {
        const hlo_shape *whole = shapes[i] = operand(at, i)->shape;
        const int rank = whole->sizes.count;
        if (body->arguments.items[i]->type->sizes.count == rank) {
            request->attributes.carry_count++;
            continue;
        }
        const hlo_list kept = hlo_list_others(scratch, rank, request->attributes.dimensions);
        shapes[i] =
            hlo_array_shape(scratch, whole->type, hlo_list_pick(scratch, whole->sizes, kept));
    }
    if (mlir_integer(at->tree, attribute(at, "is_associative")))
        request->attributes.others = ", is_associative=true";
    PUSH(scratch, &request->called, translate_region_apart(at, body, shapes));
    return build_request(at);
}

/* An operation that only says how its region is to be run. */
hlo_instruction *translate_inline_region(site *at)
{
    if (at->source->regions.count != 1)
        return site_fails(at, "needs a body");
    const mlir_region *body = at->source->regions.items[0];
    hlo_instructions results = {0};
    translate_region(at->context, &at->builder, body,
                     body->arguments.count ? at->request.operands : (hlo_instructions){0},
                     &results);
    return one_or_tuple(&at->builder, results);
}
