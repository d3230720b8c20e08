#include "hlo/syntax.h"

#define FIELD(kind, field) HLO_SYNTAX_##kind, offsetof(hlo_attributes, field)
#define KIND(kind) HLO_SYNTAX_##kind, 0
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define ROWS(...) ((const hlo_syntax[]){__VA_ARGS__, {0}})

/* clang-format off */
#define DIMENSIONS {"dimensions", FIELD(LIST, dimensions), HLO_REQUIRED}
#define TO_APPLY   {"to_apply", KIND(CALLEE), HLO_REQUIRED}
#define WINDOW     {"window", KIND(WINDOW)}
#define CHANNEL    {"channel_id", FIELD(INTEGER, channel)}
#define PAIRS      {"source_target_pairs", FIELD(GROUPS, replica_groups), HLO_REQUIRED}
#define THREAD     {"async_execution_thread", KIND(DROPPED)}
#define PLACEMENT  {"placement", FIELD(INTEGER, placement)}
#define KEPT(name) {name, KIND(KEPT)}

#define PRODUCT \
    {"operand_precision", KIND(PRECISION), HLO_OPTIONAL, CHOICES("default", "high", "highest")}, \
    {"algorithm", FIELD(VERBATIM, algorithm)}
#define DOT_DIMENSIONS \
    {"lhs_batch_dims", FIELD(LIST, batch[0])}, \
    {"lhs_contracting_dims", FIELD(LIST, contracting[0]), HLO_ALWAYS_PRINTED}, \
    {"rhs_batch_dims", FIELD(LIST, batch[1])}, \
    {"rhs_contracting_dims", FIELD(LIST, contracting[1]), HLO_ALWAYS_PRINTED}
#define INDEXING(window_name, collapsed_name, map_name, operand_name, indices_name) \
    {window_name, FIELD(LIST, indexing.window), HLO_REQUIRED}, \
    {collapsed_name, FIELD(LIST, indexing.collapsed), HLO_REQUIRED}, \
    {map_name, FIELD(LIST, indexing.start_index_map), HLO_REQUIRED}, \
    {operand_name, FIELD(LIST, indexing.operand_batching)}, \
    {indices_name, FIELD(LIST, indexing.indices_batching)}, \
    {"index_vector_dim", FIELD(INTEGER, indexing.index_vector_dimension), HLO_REQUIRED}, \
    {"indices_are_sorted", FIELD(BOOLEAN, indexing.indices_are_sorted)}
#define COLLECTIVE \
    {"dimensions", FIELD(LIST, dimensions)}, \
    CHANNEL, \
    {"replica_groups", FIELD(GROUPS, replica_groups), HLO_ALWAYS_PRINTED}, \
    {"use_global_device_ids", FIELD(BOOLEAN, use_global_device_ids)}, \
    {"has_dynamic_root", FIELD(BOOLEAN, has_dynamic_root)}, \
    {"to_apply", KIND(CALLEE)}, \
    {"constrain_layout", KIND(DROPPED)}, \
    THREAD
#define BATCH_NORM \
    {"epsilon", FIELD(REAL, epsilon), HLO_REQUIRED}, \
    {"feature_index", FIELD(INTEGER, number), HLO_REQUIRED}

static const hlo_syntax *const own[HLO_OPCODE_COUNT] = {
    [HLO_ACCUMULATE] = ROWS(DIMENSIONS, {"is_reverse", FIELD(BOOLEAN, is_reverse)}, TO_APPLY),
    [HLO_ARGSORT] = ROWS(
        {"segment_length", FIELD(INTEGER, segment_length), HLO_REQUIRED},
        {"k", FIELD(INTEGER, k), HLO_REQUIRED},
        {"sorted_length", FIELD(INTEGER, sorted_length)},
        {"to_apply", KIND(CALLEE)}),
    [HLO_ASYNC_START] = ROWS({"calls", KIND(CALLEE), HLO_REQUIRED}, THREAD),
    [HLO_BATCH_NORM_GRAD] = ROWS(BATCH_NORM),
    [HLO_BATCH_NORM_INFERENCE] = ROWS(BATCH_NORM),
    [HLO_BATCH_NORM_TRAINING] = ROWS(BATCH_NORM),
    [HLO_BROADCAST] = ROWS({"dimensions", FIELD(LIST, dimensions), HLO_ALWAYS_PRINTED}),
    [HLO_CALL] = ROWS(TO_APPLY, PLACEMENT, KEPT("is_composite")),
    [HLO_CHOLESKY] = ROWS({"lower", FIELD(BOOLEAN, lower)}),
    [HLO_COLLECTIVE_PERMUTE] = ROWS(CHANNEL, PAIRS),
    [HLO_COLLECTIVE_PERMUTE_START] = ROWS(CHANNEL, PAIRS),
    [HLO_COLLECTIVE_REDUCE] = ROWS(COLLECTIVE),
    [HLO_COMPARE] = ROWS(
        {"direction", FIELD(CHOICE, direction), HLO_REQUIRED,
         CHOICES("EQ", "NE", "LT", "LE", "GT", "GE")},
        {"type", KIND(COMPARISON), HLO_OPTIONAL,
         CHOICES("TOTALORDER", "WEAKORDER", "FLOAT", "SIGNED", "UNSIGNED")},
        {"order", KIND(COMPARISON), HLO_NEVER_PRINTED, CHOICES("TOTAL", "WEAK", "PARTIAL")}),
    [HLO_CONCATENATE] = ROWS(DIMENSIONS),
    [HLO_CONDITIONAL] = ROWS(
        {"true_computation", HLO_SYNTAX_CALLEE, 0},
        {"false_computation", HLO_SYNTAX_CALLEE, 1},
        {"branch_computations", KIND(CALLEES)},
        PLACEMENT),
    [HLO_CONVOLUTION] = ROWS(
        WINDOW,
        {"dim_labels", KIND(LABELS), HLO_REQUIRED},
        {"feature_group_count", FIELD(COUNT, feature_group_count)},
        {"batch_group_count", FIELD(COUNT, batch_group_count)},
        {"convolution_kind", KIND(DROPPED)},
        PRODUCT),
    [HLO_COPY_START] = ROWS({"cross_program_prefetch_index", KIND(DROPPED)}),
    [HLO_COUNT_DIGITS] = ROWS({"k", FIELD(INTEGER, k), HLO_REQUIRED}),
    [HLO_CUSTOM_CALL] = ROWS(
        {"custom_call_target", FIELD(STRING, custom_call_target), HLO_REQUIRED},
        {"number", FIELD(INTEGER, number)},
        {"custom_call_has_side_effect", FIELD(BOOLEAN, has_side_effect)},
        {"to_apply", KIND(CALLEE)},
        {"called_computations", KIND(CALLEES)},
        KEPT("api_version"), KEPT("operand_layout_constraints"), KEPT("output_to_operand_aliasing"),
        KEPT("window"), KEPT("dim_labels"), KEPT("feature_group_count"), KEPT("batch_group_count"),
        KEPT("operand_precision"), KEPT("padding_type"), KEPT("literal"), KEPT("schedule")),
    [HLO_DFT] = ROWS(DIMENSIONS, {"k", FIELD(INTEGER, k), HLO_REQUIRED}),
    [HLO_DOMAIN] = ROWS(KEPT("domain")),
    [HLO_DOT] = ROWS(DOT_DIMENSIONS, PRODUCT),
    [HLO_DOT_GENERAL] = ROWS(
        DOT_DIMENSIONS, PRODUCT, KEPT("block_scaling_config"), KEPT("sparsity_config")),
    [HLO_DYNAMIC_SLICE] = ROWS({"dynamic_slice_sizes", FIELD(LIST, slice_sizes), HLO_REQUIRED}),
    [HLO_FFT] = ROWS(
        {"fft_type", FIELD(CHOICE, fft_type), HLO_REQUIRED,
         CHOICES("FFT", "IFFT", "RFFT", "IRFFT")},
        {"fft_length", FIELD(LIST, fft_length), HLO_REQUIRED}),
    [HLO_FUSION] = ROWS(
        {"kind", FIELD(CHOICE, kind), HLO_REQUIRED,
         CHOICES("kLoop", "kInput", "kOutput", "kCustom")},
        {"calls", KIND(CALLEE), HLO_REQUIRED},
        KEPT("output_to_operand_aliasing")),
    [HLO_GATHER] = ROWS(
        INDEXING("offset_dims", "collapsed_slice_dims", "start_index_map", "operand_batching_dims",
                 "start_indices_batching_dims"),
        {"slice_sizes", FIELD(LIST, slice_sizes), HLO_REQUIRED}),
    [HLO_GET_DIMENSION_SIZE] = ROWS(DIMENSIONS),
    [HLO_GET_TUPLE_ELEMENT] = ROWS({"index", FIELD(INTEGER, number), HLO_REQUIRED}),
    [HLO_IOTA] = ROWS({"iota_dimension", FIELD(INTEGER, number), HLO_REQUIRED}),
    [HLO_MAP] = ROWS({"dimensions", FIELD(LIST, dimensions)}, TO_APPLY),
    [HLO_PAD] = ROWS({"padding", KIND(PADDING)}),
    [HLO_RAGGED_ALL_TO_ALL] = ROWS(COLLECTIVE),
    [HLO_RAGGED_DOT] = ROWS(
        DOT_DIMENSIONS,
        {"lhs_ragged_dims", FIELD(LIST, ragged), HLO_REQUIRED},
        {"rhs_group_dims", FIELD(LIST, groups)},
        PRODUCT),
    [HLO_REDUCE] = ROWS(DIMENSIONS, TO_APPLY),
    [HLO_REDUCE_PRECISION] = ROWS(
        {"exponent_bits", FIELD(INTEGER, exponent_bits), HLO_REQUIRED},
        {"mantissa_bits", FIELD(INTEGER, mantissa_bits), HLO_REQUIRED}),
    [HLO_REDUCE_WINDOW] = ROWS(WINDOW, TO_APPLY),
    [HLO_RESHAPE] = ROWS({"inferred_dimension", KIND(DROPPED)}),
    [HLO_REVERSE] = ROWS(DIMENSIONS),
    [HLO_RNG] = ROWS(
        {"distribution", FIELD(CHOICE, distribution), HLO_REQUIRED,
         CHOICES("rng_uniform", "rng_normal")}),
    [HLO_RNG_BIT_GENERATOR] = ROWS({"algorithm", FIELD(VERBATIM, algorithm), HLO_REQUIRED}),
    [HLO_RNG_GET_AND_UPDATE_STATE] = ROWS({"delta", KIND(DROPPED)}),
    [HLO_RUN_SIZE] = ROWS({"number", FIELD(INTEGER, number), HLO_REQUIRED}),
    [HLO_SCALED_DOT] = ROWS(DOT_DIMENSIONS, PRODUCT),
    [HLO_SCAN] = ROWS(
        DIMENSIONS,
        {"num_carries", FIELD(INTEGER, carry_count), HLO_REQUIRED},
        {"is_reverse", FIELD(BOOLEAN, is_reverse)},
        KEPT("is_associative"),
        TO_APPLY),
    [HLO_SCATTER] = ROWS(
        INDEXING("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims",
                 "input_batching_dims", "scatter_indices_batching_dims"),
        {"unique_indices", FIELD(BOOLEAN, indexing.unique_indices)},
        TO_APPLY),
    [HLO_SELECT_AND_SCATTER] = ROWS(
        WINDOW,
        {"select", HLO_SYNTAX_CALLEE, 0, HLO_REQUIRED},
        {"scatter", HLO_SYNTAX_CALLEE, 1, HLO_REQUIRED}),
    [HLO_SET_DIMENSION_SIZE] = ROWS(DIMENSIONS),
    [HLO_SHUFFLE] = ROWS(
        DIMENSIONS,
        {"mode", FIELD(CHOICE, number), HLO_REQUIRED, CHOICES("rotate")},
        {"shifts", FIELD(LIST, starts)}),
    [HLO_SLICE] = ROWS({"slice", KIND(SLICE), HLO_REQUIRED}),
    [HLO_SORT] = ROWS(DIMENSIONS, {"is_stable", FIELD(BOOLEAN, is_stable)}, TO_APPLY),
    [HLO_TOPK] = ROWS(
        {"k", FIELD(INTEGER, k), HLO_REQUIRED},
        {"largest", FIELD(BOOLEAN, largest), HLO_ALWAYS_PRINTED},
        {"is_stable", FIELD(BOOLEAN, is_stable)}),
    [HLO_TRANSPOSE] = ROWS(DIMENSIONS),
    [HLO_TRIANGULAR_SOLVE] = ROWS(
        {"left_side", FIELD(BOOLEAN, left_side)},
        {"lower", FIELD(BOOLEAN, lower)},
        {"unit_diagonal", FIELD(BOOLEAN, unit_diagonal)},
        {"transpose_a", FIELD(CHOICE, transpose_a), HLO_ALWAYS_PRINTED,
         CHOICES("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")}),
    [HLO_WHILE] = ROWS(
        {"condition", HLO_SYNTAX_CALLEE, 0, HLO_REQUIRED},
        {"body", HLO_SYNTAX_CALLEE, 1, HLO_REQUIRED},
        {"is_counted", FIELD(BOOLEAN, is_counted)},
        {"trip_count", FIELD(INTEGER, trip_count)},
        PLACEMENT),
};

static const hlo_syntax *const of_collectives = ROWS(COLLECTIVE);

static const hlo_syntax *const of_finishes = ROWS(
    {"channel_id", KIND(DROPPED)}, {"calls", KIND(DROPPED)}, THREAD);

static const hlo_syntax *const of_host_transfers = ROWS(
    CHANNEL, KEPT("is_host_transfer"),
    KEPT("infeed_config"), KEPT("outfeed_config"), KEPT("outfeed_shape"));

static const hlo_syntax *const of_functions = ROWS(
    {"result_accuracy", FIELD(VERBATIM, result_accuracy)});

#define MARK_NAME(id, name) name,
static const char *const marks[] = {HLO_MARKS(MARK_NAME) NULL};

const hlo_syntax hlo_common_syntax[] = {
    {"mark", FIELD(CHOICE, mark), HLO_OPTIONAL, marks},
    {"needed", FIELD(LIST, needed)},
    {"live_terms", FIELD(LIST, live_terms)},
    {"excess_precision", FIELD(BOOLEAN, excess_precision)},
    {"control-predecessors", KIND(CONTROL)},
    {"sharding", HLO_SYNTAX_ANNOTATION, offsetof(hlo_origin, sharding)},
    {"frontend_attributes", HLO_SYNTAX_ANNOTATION, offsetof(hlo_origin, frontend_attributes)},
    {"metadata", KIND(METADATA)},
    {"backend_config", FIELD(VERBATIM, backend_config)},
    {"origin", KIND(DROPPED)},
    {"parameter_replication", KIND(DROPPED)},
    {"statistics", KIND(DROPPED)},
    {0},
};
/* clang-format on */

const hlo_syntax *hlo_own_syntax(hlo_opcode opcode)
{
    static const hlo_syntax none = {0};
    return own[opcode]                             ? own[opcode]
           : hlo_opcode_is(opcode, HLO_FINISHES)   ? of_finishes
           : hlo_opcode_is(opcode, HLO_COLLECTIVE) ? of_collectives
           : hlo_opcode_is(opcode, HLO_NEEDS_HOST) ? of_host_transfers
           : hlo_opcode_is(opcode, HLO_COSTLY)     ? of_functions
                                                   : &none;
}

const hlo_window_syntax hlo_window_lists[HLO_WINDOW_SYNTAX_COUNT] = {
    {"size", offsetof(hlo_window, sizes), -1},
    {"stride", offsetof(hlo_window, strides), 1},
    {"lhs_dilate", offsetof(hlo_window, base_dilations), 1},
    {"rhs_dilate", offsetof(hlo_window, window_dilations), 1},
    {"rhs_reversal", offsetof(hlo_window, reversals), 0},
};

const char hlo_label_letters[3][2] = {{'b', 'f'}, {'o', 'i'}, {'b', 'f'}};

_Static_assert(sizeof(hlo_direction) == sizeof(unsigned), "a choice is read as an unsigned int");
