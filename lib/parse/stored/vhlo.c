/* How VHLO's operations differ from StableHLO's. Each has a version in its name, and all of its
 * attributes, even those at their defaults, with no structure among them. The translator takes most
 * of them so, and the rest are put back here. */
#include "parse/stored/decoder.h"

#define COLLECTIVE "channel_id replica_groups"
#define BATCH_NORM "epsilon feature_index"
#define CONVOLUTION(padding)                                                                   \
    "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "     \
    "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension " \
    "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "  \
    "output_spatial_dimensions " padding "precision_config rhs_dilation window_reversal "      \
    "window_strides"
#define CUSTOM_CALL                                                                    \
    "api_version backend_config call_target_name called_computations has_side_effect " \
    "operand_layouts output_operand_aliases result_layouts"
#define DOT(scaling)                                                                              \
    "accumulation_type allow_imprecise_accumulation " scaling "lhs_batching_dimensions "          \
    "lhs_component_count lhs_contracting_dimensions lhs_precision_type num_primitive_operations " \
    "precision_config rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions "    \
    "rhs_precision_type"
#define GATHER "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims "

/* Bytecode has an operation's properties in the order of their names, but not the names. One that
 * ends in ? may be absent. */
static const struct {
    const char *operations, *properties;
} layouts[] = {
    {"all_gather_v1 all_gather_v2", "all_gather_dim " COLLECTIVE " use_global_device_ids"},
    {"all_reduce_v1 all_reduce_v2", COLLECTIVE " use_global_device_ids"},
    {"all_to_all_v1 all_to_all_v2",
     "channel_id concat_dimension replica_groups split_count split_dimension"},
    {"batch_norm_grad_v1 batch_norm_inference_v1 batch_norm_training_v1", BATCH_NORM},
    {"broadcast_v1", "broadcast_sizes"},
    {"broadcast_in_dim_v1", "broadcast_dimensions"},
    {"call_v1", "callee"},
    {"cbrt_v2 cosine_v2 exp2_v1 exponential_v2 exponential_minus_one_v2 log_v2 log2_v1 "
     "log_plus_one_v2 logistic_v2 rsqrt_v2 sine_v2 sqrt_v2 tan_v2 tanh_v2",
     "result_accuracy"},
    {"cholesky_v1", "lower"},
    {"collective_broadcast_v1", COLLECTIVE},
    {"collective_broadcast_v2", "channel_id has_dynamic_root replica_groups"},
    {"collective_permute_v1", "channel_id source_target_pairs"},
    {"collective_reduce_v1", "channel_id has_dynamic_root replica_groups use_global_device_ids"},
    {"compare_v1", "compare_type comparison_direction"},
    {"composite_v1 composite_v2", "composite_attributes decomposition name version"},
    {"concatenate_v1 get_dimension_size_v1 set_dimension_size_v1", "dimension"},
    {"constant_v1", "value"},
    {"convolution_v1 dynamic_conv_v1", CONVOLUTION("padding ")},
    {"cross-replica-sum_v1", "replica_groups"},
    {"custom_call_v1", CUSTOM_CALL},
    {"custom_call_v2", CUSTOM_CALL " result_tilings"},
    {"dot_v1", "precision_config"},
    {"dot_general_v1", "lhs_batching_dimensions lhs_contracting_dimensions precision_config "
                       "rhs_batching_dimensions rhs_contracting_dimensions"},
    {"dot_general_v2", DOT("")},
    {"dot_general_v3", DOT("block_scaling_config ") " sparsity_config"},
    {"dynamic_broadcast_in_dim_v1",
     "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"},
    {"dynamic_conv_v2", CONVOLUTION("")},
    {"dynamic_gather_v1", GATHER "start_index_map"},
    {"dynamic_gather_v2",
     GATHER "operand_batching_dims start_index_map start_indices_batching_dims"},
    {"dynamic_iota_v1 iota_v1", "iota_dimension"},
    {"dynamic_slice_v1", "slice_sizes"},
    {"einsum_v1 unary_einsum_v1", "einsum_config"},
    {"fft_v1", "fft_length fft_type"},
    {"func_v1", "arg_attrs function_type res_attrs sym_name sym_visibility"},
    {"gather_v1", GATHER "slice_sizes start_index_map"},
    {"gather_v2",
     GATHER "operand_batching_dims slice_sizes start_index_map start_indices_batching_dims"},
    {"get_tuple_element_v1", "index"},
    {"infeed_v1", "infeed_config layout"},
    {"map_v1 reduce_v1 reverse_v1", "dimensions"},
    {"outfeed_v1", "outfeed_config"},
    {"pad_v1", "edge_padding_high edge_padding_low interior_padding"},
    {"recv_v1 send_v1", "channel_id channel_type is_host_transfer"},
    {"recv_v2 send_v2", "channel_id channel_type is_host_transfer source_target_pairs"},
    {"reduce_precision_v1", "exponent_bits mantissa_bits"},
    {"reduce_scatter_v1", COLLECTIVE " scatter_dimension use_global_device_ids"},
    {"reduce_window_v1",
     "base_dilations padding window_dilations window_dimensions window_strides"},
    {"rng_v1", "rng_distribution"},
    {"rng_bit_generator_v1", "rng_algorithm"},
    {"scatter_v1", "index_vector_dim indices_are_sorted inserted_window_dims "
                   "scatter_dims_to_operand_dims unique_indices update_window_dims"},
    {"scatter_v2", "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
                   "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices "
                   "update_window_dims"},
    {"select_and_scatter_v1", "padding window_dimensions window_strides"},
    {"slice_v1", "limit_indices start_indices strides"},
    {"sort_v1", "dimension is_stable"},
    {"torch_index_select_v1", "batch_dims dim"},
    {"transpose_v1", "permutation"},
    {"triangular_solve_v1", "left_side lower transpose_a unit_diagonal"},

    /* The other dialects that stand beside VHLO. */
    {"builtin.module", "sym_name? sym_visibility?"},
    {"chlo.ragged_dot", "precision_config? ragged_dot_dimension_numbers"},
    {"chlo.top_k", "k"},
    {"chlo.constant chlo.constant_like sdy.constant", "value"},
    {"sdy.data_flow_edge", "sharding?"},
    {"sdy.manual_computation", "in_shardings manual_axes out_shardings"},
    {"sdy.mesh", "mesh sym_name sym_visibility?"},
    {"sdy.named_computation", "in_shardings? name out_shardings?"},
    {"sdy.propagation_barrier", "allowed_direction"},
    {"sdy.reshard sdy.sharding_constraint", "sharding"},
    {"sdy.sharding_group", "group_id"},
};

/* The attributes that StableHLO keeps together as one. */
static const struct {
    const char *opening, *members;
} groups[] = {
    {"algorithm = <", "accumulation_type allow_imprecise_accumulation lhs_component_count "
                      "lhs_precision_type num_primitive_operations rhs_component_count "
                      "rhs_precision_type"},
    {"dimension_numbers = #stablehlo.conv<raw ",
     "input_batch_dimension input_feature_dimension input_spatial_dimensions "
     "kernel_input_feature_dimension kernel_output_feature_dimension kernel_spatial_dimensions "
     "output_batch_dimension output_feature_dimension output_spatial_dimensions"},
};

static bool is_among(const char *word, const char *words)
{
    const size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static bool is_vhlo(operation_name operation)
{
    return !strcmp(operation.dialect, "vhlo");
}

static const char *whole_name(decoder *self, operation_name operation)
{
    return arena_format(self->memory, "%.100s.%.100s", operation.dialect, operation.name);
}

/* The names of an operation's properties, or NULL. */
static const char *layout_of(decoder *self, operation_name operation)
{
    const char *name = is_vhlo(operation) ? operation.name : whole_name(self, operation);
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (is_among(name, layouts[i].operations))
            return layouts[i].properties;
    return NULL;
}

operation_name describe_operation(decoder *self, const char *dialect, const char *name)
{
    operation_name operation = {.dialect = dialect, .name = name};
    operation.properties = layout_of(self, operation);
    const char *version = strrchr(name, '_');
    if (!is_vhlo(operation)) {
        operation.plain = whole_name(self, operation);
    } else if (version && (operation.properties || !strcmp(version, "_v1"))) {
        const span bare = {name, (size_t)(version - name)};
        operation.plain =
            arena_format(self->memory, "%s.%.*s",
                         is_among(name, "func_v1 call_v1") ? "func" : "stablehlo", SPAN_TEXT(bare));
    } else {
        is_too_new(self, whole_name(self, operation));
    }
    return operation;
}

void list_properties(decoder *self, operation_name operation, cursor in, named_attributes *into)
{
    if (!operation.properties) {
        if (is_vhlo(operation))
            is_too_new(self, whole_name(self, operation));
        else
            decoder_fails(self, "the operation '%s' is not supported in bytecode", operation.plain);
        return;
    }
    for (const char *next = operation.properties; *next; next += strspn(next, "? ")) {
        const size_t length = strcspn(next, "? ");
        const char *name = arena_string(self->memory, next, length);
        bool is_there = true;
        next += length;

        /* Only VHLO has versions. Another dialect adds an optional property as it pleases. */
        if (*next == '?' && !bytes_left(&in))
            continue;
        const uint64_t index =
            *next == '?' ? take_flagged(self, &in, &is_there) : take_number(self, &in);
        if (is_there)
            PUSH(self->memory, into,
                 (named_attribute){name, entry_at(self, &in, &self->attributes, index)});
    }
    if (bytes_left(&in))
        is_too_new(self, arena_format(self->memory, "some attributes of %s", operation.plain));
}

/* Is it how VHLO says that the attribute is absent? */
static bool is_absent(const char *name, const char *value)
{
    return !strcmp(value, "none") ||
           (!strcmp(name, "use_global_device_ids") && !strcmp(value, "false")) ||
           (!strcmp(name, "backend_config") && is_among(value, "\"\" {}"));
}

/* The group that an attribute belongs in, or the number of groups. */
static size_t group_of(const char *name)
{
    size_t group = 0;
    while (group < COUNT_OF(groups) && !is_among(name, groups[group].members))
        group++;
    return group;
}

void emit_attributes(decoder *self, named_attributes attributes, text *out)
{
    text lists[COUNT_OF(groups) + 1], *const own = &lists[COUNT_OF(groups)];
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        lists[i] = (text){.memory = self->memory};
    FOR_EACH (each, &attributes) {
        const bool is_channel = !strcmp(each->name, "channel_id");
        const char *value = strcmp(each->name, "value") ? spell_attribute(self, each->value)
                                                        : spell_constant(self, each->value);
        if (is_absent(each->name, value))
            continue;
        text *list = &lists[group_of(each->name)];
        emit(self, list, list->length ? ", " : "");
        emit(self, list, is_channel ? "channel_handle = <handle" : spell_name(self, each->name));
        emit(self, list, " = ");
        emit(self, list, value);
        emit(self, list, is_channel ? ">" : "");
    }
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (lists[i].length) {
            emit(self, own, own->length ? ", " : "");
            emit(self, own, groups[i].opening);
            emit(self, own, lists[i].characters);
            emit(self, own, ">");
        }
    if (own->length) {
        emit(self, out, " {");
        emit(self, out, own->characters);
        emit(self, out, "}");
    }
}
