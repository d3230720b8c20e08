/* Custom calls. Some are operations that StableHLO lacks, and become HLO here. The others stay
 * calls, as XLA would print them. */
#include "parse/stablehlo/translator.h"

#include "hlo/print_values.h"

#include <stdlib.h>

static hlo_instruction *check_at_each_run(site *at)
{
    size_list values = {0};
    for (int i = 1; i < at->request.operands.count; i++) {
        const size_list value = size_values(at->context, operand(at, i));
        if (value.count != 1)
            return site_fails(at, "the values in its message must follow from the sizes");
        PUSH(at->context->scratch, &values, value.items[0]);
    }
    require_holds(at, operand(at, 0), mlir_string(at->tree, attribute(at, "error_message")),
                  values);
    return hlo_tuple(&at->builder, (hlo_instructions){0});
}

/* Checks a constraint on the symbolic sizes. In its message, {0} is the next operand. */
static hlo_instruction *check_assertion(site *at)
{
    if (is_varying_size(at->context, operand(at, 0)))
        return check_at_each_run(at);
    const hlo_list holds = known_integers(at, operand(at, 0));
    if (!holds.count || holds.items[0])
        return hlo_tuple(&at->builder, (hlo_instructions){0});
    text message = {.memory = at->context->scratch};
    for (const char *next = mlir_string(at->tree, attribute(at, "error_message")); *next; next++) {
        const size_t digits = *next == '{' ? strspn(next + 1, "0123456789") : 0;
        const int position = digits && digits < 3 ? atoi(next + 1) + 1 : 0;
        const hlo_list value =
            position && next[digits + 1] == '}' && position < at->request.operands.count
                ? varying_integers(at, operand(at, position), &(size_list){0})
                : HLO_NO_LIST;
        if (value.count) {
            hlo_print_integer(value.items[0], &message);
            next += digits + 1;
        } else {
            text_append_bytes(&message, next, 1);
        }
    }
    mlir_fails(at->tree, at->source->name, "the sizes from --shape do not suit this export: %s",
               text_string(&message));
    return NULL;
}

static hlo_instruction *top_k(site *at, hlo_instruction *x, int64_t k, bool largest)
{
    return build_sized(
        at, &(hlo_request){HLO_TOPK, HLO_OPERANDS(x), .attributes = {.k = k, .largest = largest}},
        at->given);
}

static hlo_instruction *dynamic_top_k(site *at)
{
    const hlo_list k = varying_integers(at, operand(at, 1), &at->given.sizes);
    return k.count == 1 ? top_k(at, operand(at, 0), k.items[0], true)
                        : site_fails(at, "needs one k");
}

/* Is it `first > second`, or `first < second`, on its first two parameters? */
static bool is_plain_order(const hlo_computation *comparator, bool *is_descending)
{
    const hlo_instruction *root = comparator->root;
    *is_descending = root->attributes->direction == HLO_GT;
    REQUIRE(root->opcode == HLO_COMPARE &&
            (*is_descending || root->attributes->direction == HLO_LT));
    return comparator->parameters.count == 4 &&
           hlo_operand(root, 0) == comparator->parameters.items[0] &&
           hlo_operand(root, 1) == comparator->parameters.items[1];
}

static hlo_instruction *top_k_along(site *at, int64_t dimension, int64_t k, bool largest)
{
    arena *scratch = at->context->scratch;
    hlo_builder *builder = &at->builder;
    const int last = hlo_rank(operand(at, 0)) - 1;
    hlo_list swap = hlo_list_range(scratch, 0, last + 1);
    swap = hlo_list_with(scratch, hlo_list_with(scratch, swap, dimension, last), last, dimension);
    hlo_instruction *top = top_k(at, hlo_transpose(builder, operand(at, 0), swap), k, largest);
    hlo_instruction *values = hlo_transpose(builder, hlo_element(builder, top, 0), swap);
    hlo_instruction *indices = hlo_transpose(builder, hlo_element(builder, top, 1), swap);
    return hlo_tuple(builder, HLO_OPERANDS(values, indices));
}

/* The exact answer is a valid approximate one. The operands are arrays, an initial value for each,
 * and perhaps k. The results may be longer than k, so their size is what counts. */
static hlo_instruction *approximate_top_k(site *at)
{
    hlo_request *request = &at->request;
    const mlir_dictionary options = mlir_fields_of(at->tree, attribute(at, "mhlo.backend_config"));
    const int64_t dimension = mlir_integer(at->tree, mlir_find(options, "reduction_dim"));
    const hlo_shape *first =
        request->shape->elements.count ? request->shape->elements.items[0] : request->shape;
    if (request->called.count != 1 || dimension < 0 || dimension >= first->sizes.count ||
        first->sizes.count != hlo_rank(operand(at, 0)))
        return site_fails(at, "ApproxTopK needs a comparator, and a reduction_dim in range");
    const int64_t k = first->sizes.items[dimension];
    request->operands.count /= 2;
    if (at->given.sizes.count)
        at->given.sizes =
            size_list_pick(formulas_of(at->context), at->given.sizes, HLO_LIST(dimension));

    const hlo_instruction *positions = LAST(&request->operands);
    bool largest;
    if (request->operands.count == 2 && is_plain_order(request->called.items[0], &largest) &&
        positions->opcode == HLO_IOTA && positions->attributes->number == dimension &&
        hlo_type_of(positions) == HLO_S32)
        return top_k_along(at, dimension, k, largest);

    hlo_instruction *sorted = hlo_build(
        &at->builder,
        &(hlo_request){HLO_SORT, request->operands, request->called,
                       .attributes = {.dimensions = HLO_LIST(dimension), .is_stable = true}});
    const int count = request->operands.count;
    for (int i = 0; i < count; i++)
        request->operands.items[i] = hlo_slice_along(
            &at->builder, count == 1 ? sorted : hlo_element(&at->builder, sorted, i), dimension, 0,
            k);
    return one_or_tuple(&at->builder, request->operands);
}

/* The window's sizes, strides, two dilations and padding are the last five operands. */
static hlo_instruction *dynamic_reduce_window(site *at)
{
    hlo_request *request = &at->request;
    hlo_window *window = &request->attributes.window;
    request->opcode = HLO_REDUCE_WINDOW;
    request->attributes = hlo_no_attributes;
    split_padding_operand(at, POP(&request->operands));
    window->window_dilations = known_integers(at, POP(&request->operands));
    window->base_dilations = known_integers(at, POP(&request->operands));
    window->strides = known_integers(at, POP(&request->operands));
    window->sizes = varying_integers(at, POP(&request->operands), &at->given.sizes);
    return build_request(at);
}

static hlo_instruction *dynamic_rng_bits(site *at)
{
    hlo_request *request = &at->request;
    if (request->shape->elements.count != 2)
        return site_fails(at, "needs two results");
    const hlo_shape *results[] = {
        operand(at, 0)->shape,
        resized(at, request->shape->elements.items[1], POP(&request->operands), &at->given.sizes)};
    request->shape = hlo_tuple_shape(at->context->scratch, results, 2);
    request->opcode = HLO_RNG_BIT_GENERATOR;
    request->attributes = hlo_no_attributes;
    return translate_rng_bits(at);
}

static const struct {
    const char *target;
    int least_operands;
    translation *translate;
} targets[] = {
    {"ApproxTopK", 2, approximate_top_k},
    {"ragged_all_to_all", 6, translate_ragged_all_to_all},
    {"shape_assertion", 1, check_assertion},
    {"stablehlo.dynamic_approx_top_k", 3, approximate_top_k},
    {"stablehlo.dynamic_reduce_window", 7, dynamic_reduce_window},
    {"stablehlo.dynamic_rng_bit_generator", 2, dynamic_rng_bits},
    {"stablehlo.dynamic_top_k", 2, dynamic_top_k},
    {"Sharding", 1, translate_annotation},
};

/* With symbolic shapes, the last operands are the sizes of the results. Gives the formulas of each,
 * or NULL; and the site those of the first. */
static const size_list *take_result_sizes(site *at)
{
    hlo_request *request = &at->request;
    const mlir_values results = at->source->results;
    const hlo_list positions = mlir_integers(at->tree, attribute(at, "indices_of_shape_operands"));
    if (!positions.count)
        return NULL;
    const int first = request->operands.count - results.count;
    if (first < 0 || positions.count != results.count || !hlo_list_is_range(positions, first)) {
        site_fails(at, "the sizes of its results must be its last operands");
        return NULL;
    }
    size_list *formulas = NEW_ARRAY(at->context->scratch, size_list, results.count);
    const hlo_shape **shapes = NEW_ARRAY(at->context->scratch, const hlo_shape *, results.count);
    for (int i = 0; i < results.count; i++)
        shapes[i] = resized(at, results.items[i]->type, operand(at, first + i), &formulas[i]);
    request->shape = results.count == 1
                         ? shapes[0]
                         : hlo_tuple_shape(at->context->scratch, shapes, results.count);
    request->operands.count = first;
    at->given.sizes = formulas[0];
    return formulas;
}

/* A dictionary stays as it is, if HLO text could hold it so; anything else is quoted. */
static const char *translate_config(site *at)
{
    const span config = attribute(at, "mhlo.backend_config|backend_config");
    if (!mlir_has(config))
        return NULL;
    const bool is_string = *config.characters == '"';
    const char *contents =
        is_string ? mlir_string(at->tree, config)
                  : arena_string(at->context->scratch, config.characters, config.length);
    diagnostic ignored = {.failed = true};
    scanner in = scan_start(&(source_file){"", contents, strlen(contents)}, &ignored);
    span whole;
    if (*contents == '{' && scan_verbatim(&in, &whole) && whole.length == strlen(contents))
        return contents;
    text quoted = {.memory = at->context->scratch};
    hlo_print_quoted(contents, &quoted);
    return *contents ? quoted.characters : NULL;
}

/* `array` with the `number`th of a list of layouts, if there is one. */
static const hlo_shape *laid_out(site *at, const hlo_shape *array, mlir_items layouts, int number)
{
    if (number >= layouts.count || array->sizes.count < 2)
        return array;
    const hlo_list order = mlir_integers(at->tree, layouts.items[number]);
    bool is_valid = order.count == array->sizes.count;
    for (int i = 0; i < order.count; i++)
        is_valid &= hlo_list_find(order, i) >= 0;
    if (is_valid)
        return hlo_shape_with_layout(at->context->scratch, array, order);
    mlir_fails(at->tree, layouts.items[number], "this is no layout for %s",
               hlo_shape_string(at->context->scratch, array));
    return array;
}

static void print_aliases(site *at, text *out)
{
    mlir_tree *tree = at->tree;
    const mlir_items aliases = mlir_items_of(tree, attribute(at, "output_operand_aliases"));
    FOR_EACH (alias, &aliases) {
        const mlir_dictionary fields = mlir_fields_of(tree, *alias);
        text_append(out, alias == aliases.items ? ", output_to_operand_aliasing={" : ", ");
        hlo_list_print(mlir_integers(tree, mlir_find(fields, "output_tuple_indices")), "{}", out);
        text_format(out, ": (%lld, ",
                    (long long)mlir_integer(tree, mlir_find(fields, "operand_index")));
        hlo_list_print(mlir_integers(tree, mlir_find(fields, "operand_tuple_indices")), "{}", out);
        text_append(out, alias == &LAST(&aliases) ? ")}" : ")");
    }
}

/* Code outside the module finds its arrays by these. Every other value stays row-major. */
static hlo_instruction *build_with_layouts(site *at, const size_list *result_sizes)
{
    arena *scratch = at->context->scratch;
    hlo_request *request = &at->request;
    const mlir_items operands = mlir_items_of(at->tree, attribute(at, "operand_layouts"));
    const mlir_items results = mlir_items_of(at->tree, attribute(at, "result_layouts"));
    text kept = {.memory = scratch};
    for (int i = 0; operands.count && i < request->operands.count; i++) {
        text_append(&kept, i ? ", " : ", operand_layout_constraints={");
        hlo_shape_print(laid_out(at, operand(at, i)->shape, operands, i), &kept);
    }
    text_append(&kept, kept.length ? "}" : "");
    print_aliases(at, &kept);
    request->attributes.others = kept.length ? kept.characters : NULL;

    const hlo_shape *plain = request->shape;
    const hlo_shape **elements = NEW_ARRAY(scratch, const hlo_shape *, plain->elements.count);
    for (int i = 0; i < plain->elements.count; i++)
        elements[i] = laid_out(at, plain->elements.items[i], results, i);
    request->shape = hlo_is_tuple(plain) ? hlo_tuple_shape(scratch, elements, plain->elements.count)
                                         : laid_out(at, plain, results, 0);
    clear_call_operands(at);
    hlo_instruction *call = hlo_build(&at->builder, request);
    if (!has_failed(at))
        set_call_sizes(at, call, result_sizes);
    if (has_failed(at) || hlo_shape_equal(plain, call->shape))
        return call;
    hlo_instruction *copy = hlo_unary(&at->builder, HLO_COPY, call);
    copy->shape = hlo_shape_copy(hlo_builder_memory(&at->builder), plain);
    return copy;
}

hlo_instruction *translate_custom_call(site *at)
{
    hlo_request *request = &at->request;
    const char *target = request->attributes.custom_call_target;
    const bool is_ours = !application_serves(at->context->options, target);

    /* Older exports wrap top-k, erf and tan in this way. */
    if (is_ours && !strncmp(target, "mhlo.", strlen("mhlo."))) {
        const operation_rule *rule = find_rule(at->context, (span){target, strlen(target)});
        if (rule && (rule->opcode == HLO_TOPK || hlo_opcode_is(rule->opcode, HLO_COSTLY))) {
            at->attributes = mlir_fields_of(at->tree, attribute(at, "mhlo.attributes"));
            return apply_rule(at, rule);
        }
    }
    const size_list *result_sizes = take_result_sizes(at);
    const mlir_items callees = mlir_items_of(at->tree, attribute(at, "called_computations"));
    FOR_EACH (callee, &callees)
        PUSH(at->context->scratch, &request->called, translate_function(at, *callee, NULL));
    if (has_failed(at))
        return NULL;

    for (size_t i = 0; is_ours && i < COUNT_OF(targets); i++)
        if (!strcmp(target, targets[i].target))
            return request->operands.count < targets[i].least_operands
                       ? site_fails(at, "%s has too few operands", target)
                       : targets[i].translate(at);
    if (!mlir_is_static(request->shape))
        return site_fails(at, "the sizes of the results of '%.100s' are not known", target);
    request->attributes.backend_config = translate_config(at);
    return build_with_layouts(at, result_sizes);
}
