/* What each operation is in HLO. An elementwise one that has HLO's name needs no row. */
#include "parse/stablehlo/translator.h"

#define FIELD(kind, field) HLO_SYNTAX_##kind, offsetof(hlo_attributes, field)
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define FIELDS(...) ((const hlo_syntax[]){__VA_ARGS__, {0}})

/* clang-format off */
#define LIST(names, field)    {names, FIELD(LIST, field)}
#define INTEGER(names, field) {names, FIELD(INTEGER, field)}
#define FLAG(names, field)    {names, FIELD(BOOLEAN, field)}
#define NEEDED(kind, names, field, ...) {names, FIELD(kind, field), HLO_REQUIRED, __VA_ARGS__}

#define DIMENSIONS(names) NEEDED(LIST, names, dimensions)
#define BATCH_NORM FIELDS(NEEDED(REAL, "epsilon", epsilon), NEEDED(INTEGER, "feature_index", number))
#define DOT \
    LIST("lhs_batching_dimensions|lhs_batching_dims", batch[0]), \
    LIST("rhs_batching_dimensions|rhs_batching_dims", batch[1]), \
    LIST("lhs_contracting_dimensions|lhs_contracting_dims", contracting[0]), \
    LIST("rhs_contracting_dimensions|rhs_contracting_dims", contracting[1])
#define CONVOLUTION \
    LIST("window_strides|stride", window.strides), \
    LIST("lhs_dilation|lhs_dilate", window.base_dilations), \
    LIST("rhs_dilation|rhs_dilate", window.window_dilations), \
    LIST("window_reversal|reverse", window.reversals), \
    INTEGER("feature_group_count", feature_group_count), \
    INTEGER("batch_group_count", batch_group_count)
#define WINDOW \
    LIST("window_dimensions", window.sizes), LIST("window_strides", window.strides), \
    LIST("base_dilations", window.base_dilations), \
    LIST("window_dilations", window.window_dilations)
#define INDEXING(window_name, collapsed_name, map_name, operand_name, indices_name) \
    LIST(window_name, indexing.window), LIST(collapsed_name, indexing.collapsed), \
    LIST(map_name, indexing.start_index_map), LIST(operand_name, indexing.operand_batching), \
    LIST(indices_name, indexing.indices_batching), \
    INTEGER("index_vector_dim", indexing.index_vector_dimension), \
    FLAG("indices_are_sorted", indexing.indices_are_sorted)
#define GATHER \
    INDEXING("offset_dims", "collapsed_slice_dims", "start_index_map", "operand_batching_dims", \
             "start_indices_batching_dims")
#define SPECIAL(name, operands) {name, HLO_CUSTOM_CALL, operands, translate_special}

static const operation_rule rules[] = {
    /* Leaves, and elements. */
    {"constant", HLO_CONSTANT, 0, translate_constant},
    {"constant_like", HLO_CONSTANT, 1, translate_constant_like},
    {"iota", HLO_IOTA, 0, NULL, FIELDS(NEEDED(INTEGER, "iota_dimension|dim", number))},
    {"compare", HLO_COMPARE, 2, translate_compare,
     FIELDS(NEEDED(CHOICE, "comparison_direction|#0", direction,
                   CHOICES("EQ", "NE", "LT", "LE", "GT", "GE")))},
    {"convert", HLO_CONVERT, 1, translate_convert},
    {"uniform_dequantize", HLO_CONVERT, 1, translate_identity},
    {"unrealized_conversion_cast", HLO_COPY, 1, translate_identity}, /* to or from VHLO's types */
    {"uniform_quantize", HLO_CONVERT, 1, translate_identity},
    {"reduce_precision", HLO_REDUCE_PRECISION, 1, translate_reduce_precision,
     FIELDS(INTEGER("exponent_bits", exponent_bits), INTEGER("mantissa_bits", mantissa_bits))},
    {"map", HLO_MAP, 1, translate_map, FIELDS(LIST("dimensions", dimensions))},
    {"next_after", HLO_CUSTOM_CALL, 2, translate_next_after},
    SPECIAL("atan", 1), SPECIAL("bessel_i1e", 1), SPECIAL("conj", 1), SPECIAL("digamma", 1),
    SPECIAL("erf_inv", 1), SPECIAL("erfc", 1), SPECIAL("is_inf", 1), SPECIAL("is_neg_inf", 1),
    SPECIAL("is_pos_inf", 1), SPECIAL("lgamma", 1), SPECIAL("polygamma", 2), SPECIAL("square", 1),
    SPECIAL("zeta", 2),

    /* Movement. */
    {"broadcast", HLO_BROADCAST, 1, translate_leading_broadcast},
    {"broadcast_in_dim", HLO_BROADCAST, 1, translate_broadcast,
     FIELDS(DIMENSIONS("broadcast_dimensions|dims"))},
    {"concatenate", HLO_CONCATENATE, 1, NULL, FIELDS(DIMENSIONS("dimension|dim"))},
    {"dynamic_slice", HLO_DYNAMIC_SLICE, 1, NULL,
     FIELDS(NEEDED(LIST, "slice_sizes|sizes", slice_sizes))},
    {"dynamic_update_slice", HLO_DYNAMIC_UPDATE_SLICE},
    {"gather", HLO_GATHER, 2, NULL, FIELDS(GATHER, NEEDED(LIST, "slice_sizes", slice_sizes)),
     "dimension_numbers"},
    {"pad", HLO_PAD, 2, NULL,
     FIELDS(NEEDED(LIST, "edge_padding_low|low", padding_low),
            NEEDED(LIST, "edge_padding_high|high", padding_high),
            NEEDED(LIST, "interior_padding|interior", padding_interior))},
    {"reshape", HLO_RESHAPE},
    {"reverse", HLO_REVERSE, 1, NULL, FIELDS(DIMENSIONS("dimensions|dims"))},
    {"slice", HLO_SLICE, 1, translate_slice,
     FIELDS(LIST("start_indices", starts), LIST("limit_indices", limits), LIST("strides", strides))},
    {"torch_index_select", HLO_GATHER, 2, translate_index_select},
    {"transpose", HLO_TRANSPOSE, 1, NULL, FIELDS(DIMENSIONS("permutation|dims"))},

    /* The forms for symbolic shapes. */
    {"get_dimension_size", HLO_GET_DIMENSION_SIZE, 1, translate_dimension_size,
     FIELDS(DIMENSIONS("dimension|dim"))},
    {"dynamic_broadcast_in_dim", HLO_BROADCAST, 2, translate_dynamic_result,
     FIELDS(DIMENSIONS("broadcast_dimensions|dims"))},
    {"dynamic_iota", HLO_IOTA, 1, translate_dynamic_result,
     FIELDS(NEEDED(INTEGER, "iota_dimension|dim", number))},
    {"dynamic_reshape", HLO_RESHAPE, 2, translate_dynamic_result},
    {"dynamic_conv", HLO_CONVOLUTION, 3, translate_convolution, FIELDS(CONVOLUTION), "window"},
    {"dynamic_gather", HLO_GATHER, 3, NULL, FIELDS(GATHER, LIST("%2", slice_sizes)),
     "dimension_numbers"},
    {"dynamic_pad", HLO_PAD, 5, NULL,
     FIELDS(LIST("%4", padding_interior), LIST("%3", padding_high), LIST("%2", padding_low))},
    {"set_dimension_size", HLO_SET_DIMENSION_SIZE, 2, NULL, FIELDS(DIMENSIONS("dimension|dim"))},
    {"real_dynamic_slice", HLO_SLICE, 4, translate_dynamic_slice, FIELDS(LIST("%3", strides))},

    /* Reductions and orders. */
    {"reduce", HLO_REDUCE, 2, translate_reduction, FIELDS(DIMENSIONS("dimensions"))},
    {"reduce_window", HLO_REDUCE_WINDOW, 2, translate_reduction, FIELDS(WINDOW)},
    {"select_and_scatter", HLO_SELECT_AND_SCATTER, 3, translate_reduction, FIELDS(WINDOW)},
    {"scatter", HLO_SCATTER, 3, translate_reduction,
     FIELDS(INDEXING("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims",
                     "input_batching_dims", "scatter_indices_batching_dims"),
            FLAG("unique_indices", indexing.unique_indices)),
     "scatter_dimension_numbers"},
    {"scan", HLO_SCAN, 1, translate_scan,
     FIELDS(DIMENSIONS("dimension"), FLAG("is_reverse", is_reverse))},
    {"sort", HLO_SORT, 1, translate_sort, FIELDS(FLAG("is_stable", is_stable))},
    {"top_k", HLO_TOPK, 1, NULL, FIELDS(NEEDED(INTEGER, "k", k), FLAG("largest", largest))},
    {"topk", HLO_TOPK, 1, NULL, FIELDS(NEEDED(INTEGER, "k", k), FLAG("largest", largest))},

    /* Linear algebra. */
    {"batch_norm_grad", HLO_BATCH_NORM_GRAD, 0, NULL, BATCH_NORM},
    {"batch_norm_inference", HLO_BATCH_NORM_INFERENCE, 0, NULL, BATCH_NORM},
    {"batch_norm_training", HLO_BATCH_NORM_TRAINING, 0, NULL, BATCH_NORM},
    {"cholesky", HLO_CHOLESKY, 1, NULL, FIELDS(FLAG("lower", lower))},
    {"convolution", HLO_CONVOLUTION, 2, translate_convolution, FIELDS(CONVOLUTION), "window"},
    {"dot", HLO_DOT, 2, translate_plain_dot},
    {"dot_general", HLO_DOT, 2, translate_dot, FIELDS(DOT), "dot_dimension_numbers"},
    {"einsum", HLO_DOT, 2, translate_einsum},
    {"unary_einsum", HLO_DOT, 1, translate_einsum},
    {"ragged_dot", HLO_RAGGED_DOT, 3, translate_ragged_dot},
    {"fft", HLO_FFT, 1, NULL,
     FIELDS(NEEDED(CHOICE, "fft_type|type", fft_type, CHOICES("FFT", "IFFT", "RFFT", "IRFFT")),
            NEEDED(LIST, "fft_length|length", fft_length))},
    {"triangular_solve", HLO_TRIANGULAR_SOLVE, 2, NULL,
     FIELDS(FLAG("left_side", left_side), FLAG("lower", lower), FLAG("unit_diagonal", unit_diagonal),
            NEEDED(CHOICE, "transpose_a", transpose_a,
                   CHOICES("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")))},

    /* Random numbers. */
    {"rng", HLO_RNG, 3, translate_dynamic_result,
     FIELDS(NEEDED(CHOICE, "rng_distribution|distribution", distribution,
                   CHOICES("UNIFORM", "NORMAL")))},
    {"rng_bit_generator", HLO_RNG_BIT_GENERATOR, 1, translate_rng_bits},

    /* Control. */
    {"call", HLO_CALL, 0, translate_call},
    {"case", HLO_CONDITIONAL, 1, translate_branches},
    {"composite", HLO_CALL, 0, translate_composite},
    {"custom_call", HLO_CUSTOM_CALL, 0, translate_custom_call,
     FIELDS(NEEDED(STRING, "call_target_name|#0", custom_call_target),
            FLAG("has_side_effect", has_side_effect))},
    {"if", HLO_CONDITIONAL, 1, translate_branches},
    {"while", HLO_WHILE, 0, translate_while},
    {"async_done", HLO_COPY, 1, translate_identity},
    {"async_start", HLO_CALL, 0, translate_inline_region},
    {"fusion", HLO_CALL, 0, translate_inline_region},
    {"add_dependency", HLO_ADD_DEPENDENCY},
    {"after_all", HLO_AFTER_ALL},
    {"create_token", HLO_AFTER_ALL},
    {"get_tuple_element", HLO_GET_TUPLE_ELEMENT, 1, NULL,
     FIELDS(NEEDED(INTEGER, "index|#0", number))},
    {"optimization_barrier", HLO_OPT_BARRIER, 0, translate_barrier},
    {"tuple", HLO_TUPLE},

    /* Other devices, and the host. */
    {"all_gather", HLO_ALL_GATHER, 1, translate_collective, FIELDS(DIMENSIONS("all_gather_dim"))},
    {"all_reduce", HLO_ALL_REDUCE, 1, translate_collective},
    {"all_to_all", HLO_ALL_TO_ALL, 1, translate_all_to_all, FIELDS(DIMENSIONS("split_dimension"))},
    {"collective_broadcast", HLO_COLLECTIVE_BROADCAST, 1, translate_collective},
    {"collective_permute", HLO_COLLECTIVE_PERMUTE, 1, translate_collective},
    {"collective_reduce", HLO_COLLECTIVE_REDUCE, 1, translate_collective},
    {"cross-replica-sum", HLO_ALL_REDUCE, 1, translate_replica_sum},
    {"reduce_scatter", HLO_REDUCE_SCATTER, 1, translate_collective,
     FIELDS(DIMENSIONS("scatter_dimension"))},
    {"partition_id", HLO_PARTITION_ID},
    {"replica_id", HLO_REPLICA_ID},
    {"sdy.constant", HLO_CONSTANT, 0, translate_constant},
    {"sdy.data_flow_edge", HLO_COPY, 1, translate_identity},
    {"sdy.named_computation", HLO_CALL, 0, translate_inline_region},
    {"sdy.manual_computation", HLO_CALL, 0, translate_manual_computation},
    {"sdy.propagation_barrier", HLO_COPY, 1, translate_identity},
    {"sdy.reshard", HLO_COPY, 1, translate_sharding_constraint},
    {"sdy.sharding_constraint", HLO_COPY, 1, translate_sharding_constraint},
    {"sdy.sharding_group", HLO_TUPLE, 1, translate_sharding_group},
    {"infeed", HLO_INFEED, 0, translate_host_transfer},
    {"outfeed", HLO_OUTFEED, 0, translate_host_transfer},
    {"recv", HLO_RECV, 0, translate_host_transfer},
    {"send", HLO_SEND, 0, translate_host_transfer},
};
/* clang-format on */

static const operation_rule *elementwise_rule(arena *memory, const char *bare)
{
    operation_rule *rule = NEW(memory, operation_rule);
    char *spelled = arena_string(memory, bare, strlen(bare));
    for (char *each = spelled; (each = strchr(each, '_'));)
        *each = '-';
    rule->name = spelled;
    const bool is_known = hlo_opcode_from_name(spelled, strlen(spelled), &rule->opcode);
    return is_known && hlo_opcode_is(rule->opcode, HLO_ELEMENTWISE) ? rule : NULL;
}

static const operation_rule *search_rules(arena *memory, span name)
{
    static const operation_rule implicit = {"broadcast", HLO_CALL, 2, translate_implicit_broadcast};
    const char *whole = arena_string(memory, name.characters, name.length),
               *dot = strchr(whole, '.');
    const char *bare = dot ? dot + 1 : whole;
    const mlir_dialect dialect = mlir_dialect_of(name);
    if (dialect == MLIR_UPSTREAM) {
        const operation_rule *own = find_upstream_rule(whole);
        return own || strncmp(whole, "math.", strlen("math.")) ? own
                                                               : elementwise_rule(memory, bare);
    }
    if (!strncmp(whole, IMPLICIT_BROADCAST, strlen(IMPLICIT_BROADCAST)))
        return &implicit;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (!strcmp(rules[i].name, dialect == MLIR_HLO ? bare : whole))
            return &rules[i];
    return dialect == MLIR_HLO ? elementwise_rule(memory, bare) : NULL;
}

const operation_rule *find_rule(translator *context, span name)
{
    void **slot = map_slot(&context->rules, name.characters, name.length);
    return *slot ? *slot : (*slot = (void *)search_rules(context->scratch, name));
}

hlo_instruction *site_fails(const site *at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *reason = arena_vformat(at->context->scratch, format, arguments);
    va_end(arguments);
    mlir_fails(at->tree, at->source->name, "%.*s: %s", SPAN_TEXT(at->source->name), reason);
    return NULL;
}

span required_attribute(const site *at, const char *names)
{
    const span value = attribute(at, names);
    if (!mlir_has(value))
        site_fails(at, "needs the attribute %.*s", (int)strcspn(names, "|"), names);
    return value;
}

/* NULL for a list that cannot vary. */
static size_list *formulas_for_field(site *at, const void *field)
{
    const hlo_attributes *lists = &at->request.attributes;
    return field == &lists->slice_sizes    ? &at->given.sizes
           : field == &lists->padding_low  ? &at->given.low
           : field == &lists->padding_high ? &at->given.high
                                           : NULL;
}

static void fill_field(site *at, const hlo_syntax *row)
{
    void *field = (char *)&at->request.attributes + row->place;
    if (row->name[0] == '%') {
        at->request.operands.count = row->name[1] - '0';
        const hlo_instruction *value = operand(at, at->request.operands.count);
        size_list *formulas = formulas_for_field(at, field);
        *(hlo_list *)field =
            formulas ? varying_integers(at, value, formulas) : known_integers(at, value);
        return;
    }
    const span value = row->presence == HLO_REQUIRED ? required_attribute(at, row->name)
                                                     : attribute(at, row->name);
    if (!mlir_has(value))
        return;
    switch (row->kind) {
    case HLO_SYNTAX_LIST: *(hlo_list *)field = mlir_integers(at->tree, value); break;
    case HLO_SYNTAX_INTEGER: *(int64_t *)field = mlir_integer(at->tree, value); break;
    case HLO_SYNTAX_BOOLEAN: *(bool *)field = mlir_integer(at->tree, value); break;
    case HLO_SYNTAX_REAL: *(double *)field = mlir_real(at->tree, value); break;
    case HLO_SYNTAX_CHOICE: *(unsigned *)field = mlir_choice(at->tree, value, row->choices); break;
    default: *(const char **)field = mlir_string(at->tree, value);
    }
}

hlo_instruction *build_request(site *at)
{
    return build_sized(at, &at->request, at->given);
}

hlo_instruction *apply_rule(site *at, const operation_rule *rule)
{
    hlo_request *request = &at->request;
    if (request->operands.count < rule->least_operands)
        return site_fails(at, "needs %d operands, but has %d", rule->least_operands,
                          request->operands.count);
    if (rule->group && mlir_has(attribute(at, rule->group))) {
        mlir_dictionary all = mlir_fields_of(at->tree, attribute(at, rule->group));
        FOR_EACH (each, &at->attributes)
            PUSH(at->context->scratch, &all, *each);
        at->attributes = all;
    }
    at->rule = rule;
    request->opcode = rule->opcode;
    request->attributes = (hlo_attributes){.largest = rule->opcode == HLO_TOPK};
    if (hlo_opcode_is(rule->opcode, HLO_COSTLY))
        request->attributes.result_accuracy = translate_accuracy(at);
    for (const hlo_syntax *row = rule->fields; row && row->name; row++)
        fill_field(at, row);
    return has_failed(at) ? NULL : rule->translate ? rule->translate(at) : build_request(at);
}
