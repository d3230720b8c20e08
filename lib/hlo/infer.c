#include "hlo/infer_rules.h"
#include "hlo/lines.h"

#include <inttypes.h>

bool inference_fails(const inference *state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *reason = arena_vformat(state->memory, format, arguments);
    va_end(arguments);
    return diagnose(state->error, state->instruction->origin.where, "%s: %s",
                    hlo_opcode_name(state->instruction->opcode), reason);
}

const char *inference_list_text(const inference *state, hlo_list list)
{
    text out = {.memory = state->memory};
    hlo_list_print(list, "{}", &out);
    return text_string(&out);
}

const hlo_shape *inference_scalar(const inference *state, hlo_type type)
{
    return hlo_array_shape(state->memory, type, HLO_NO_LIST);
}

static bool is_row_major_array(const hlo_shape *shape, hlo_type type, hlo_list sizes)
{
    return shape->type == type && !shape->layout.count && hlo_list_equal(shape->sizes, sizes);
}

bool result_is_array(inference *state, hlo_type type, hlo_list sizes)
{
    MUST_HOLD(hlo_sizes_can_be_made(sizes),
              "the result's sizes %s are negative, or over the limits of %d dimensions and 2^48 "
              "elements",
              LIST_TEXT(sizes), HLO_MAX_GIVEN_RANK);
    if (state->operand_count && is_row_major_array(operand_shape(state, 0), type, sizes))
        return result_is(state, operand_shape(state, 0));
    if (state->given && is_row_major_array(state->given, type, sizes))
        return result_is(state, state->given);
    return result_is(state, hlo_array_shape(state->memory, type, sizes));
}

bool result_is_like_operands(inference *state, int count, hlo_list sizes)
{
    const hlo_shape **results = NEW_ARRAY(state->memory, const hlo_shape *, count);
    for (int i = 0; i < count; i++) {
        TRY(result_is_array(state, operand_shape(state, i)->type, sizes));
        results[i] = state->result;
    }
    return count == 1 || result_is(state, hlo_tuple_shape(state->memory, results, count));
}

static bool require_given(const inference *state)
{
    MUST_HOLD(state->given, "the result's shape must be given");
    return true;
}

bool require_given_array(const inference *state)
{
    TRY(require_given(state));
    MUST_HOLD(hlo_is_array(state->given), "the result must be an array, not %s",
              SHAPE_TEXT(state->given));
    return true;
}

bool require_shape(const inference *state, const char *what, const hlo_shape *actual,
                   const hlo_shape *expected)
{
    MUST_HOLD(hlo_shape_compatible(actual, expected), "%s must be %s, not %s", what,
              SHAPE_TEXT(expected), SHAPE_TEXT(actual));
    return true;
}

bool require_one_each(const inference *state, const char *what, hlo_list list, int rank)
{
    MUST_HOLD(list.count == rank, "%s lists %d dimensions where there are %d", what, list.count,
              rank);
    return true;
}

bool require_dimension(const inference *state, const char *what, int64_t dimension, int rank)
{
    MUST_HOLD(dimension >= 0 && dimension < rank,
              "%s: dimension %" PRId64 " is out of range for rank %d", what, dimension, rank);
    return true;
}

bool require_dimensions(const inference *state, const char *what, hlo_list list, int rank)
{
    for (int i = 0; i < list.count; i++) {
        TRY(require_dimension(state, what, list.items[i], rank));
        MUST_HOLD(hlo_list_find(list, list.items[i]) == i,
                  "%s: dimension %" PRId64 " appears twice", what, list.items[i]);
    }
    return true;
}

bool require_one_dimension(const inference *state, int rank)
{
    const hlo_list dimensions = state->attributes->dimensions;
    MUST_HOLD(dimensions.count == 1, "needs one dimension, not %s", LIST_TEXT(dimensions));
    return require_dimensions(state, "dimensions", dimensions, rank);
}

bool require_same_sizes(const inference *state, int first_operand, int count)
{
    const hlo_shape *first = operand_shape(state, first_operand);
    for (int i = first_operand + 1; i < first_operand + count; i++)
        MUST_HOLD(hlo_list_equal(operand_shape(state, i)->sizes, first->sizes),
                  "operands %s and %s differ in size", SHAPE_TEXT(first),
                  SHAPE_TEXT(operand_shape(state, i)));
    return true;
}

bool require_signature(const inference *state, const hlo_computation *computation,
                       const hlo_shape *const *parameters, int count, const hlo_shape *result)
{
    const char *name = computation->name ? computation->name : "its computation";
    MUST_HOLD(computation->parameters.count == count, "%s must have %d parameters, not %d", name,
              count, computation->parameters.count);
    for (int i = 0; i < count; i++) {
        const hlo_shape *actual = computation->parameters.items[i]->shape;
        MUST_HOLD(hlo_shape_compatible(actual, parameters[i]),
                  "parameter %d of %s must be %s, not %s", i, name, SHAPE_TEXT(parameters[i]),
                  SHAPE_TEXT(actual));
    }
    MUST_HOLD(!result || hlo_shape_compatible(computation->root->shape, result),
              "the result of %s must be %s, not %s", name, SHAPE_TEXT(result),
              SHAPE_TEXT(computation->root->shape));
    return true;
}

bool require_reducer(const inference *state, const hlo_computation *computation, int count)
{
    const hlo_shape **scalars = NEW_ARRAY(state->memory, const hlo_shape *, 2 * count);
    for (int i = 0; i < count; i++)
        scalars[i] = scalars[count + i] = inference_scalar(state, operand_shape(state, i)->type);
    return require_signature(state, computation, scalars, 2 * count,
                             count == 1 ? scalars[0]
                                        : hlo_tuple_shape(state->memory, scalars, count));
}

bool infer_as_given(inference *state)
{
    return require_given(state) && result_is(state, state->given);
}

static bool infer_as_operand(inference *state)
{
    return result_is(state, operand_shape(state, 0));
}

/* A copy may be there to change the layout. */
static bool infer_copy(inference *state)
{
    if (state->given && hlo_shape_compatible(state->given, operand_shape(state, 0)))
        return infer_as_given(state);
    return infer_as_operand(state);
}

static bool infer_constant(inference *state)
{
    MUST_HOLD(state->attributes->literal, "has no value");
    return result_is(state, state->attributes->literal->shape);
}

static bool infer_after_all(inference *state)
{
    const hlo_shape *token = inference_scalar(state, HLO_TOKEN);
    for (int i = 0; i < state->operand_count; i++)
        TRY(require_shape(state, "each operand", operand_shape(state, i), token));
    return result_is(state, token);
}

static bool infer_device_number(inference *state)
{
    return result_is_array(state, HLO_U32, HLO_NO_LIST);
}

static bool infer_run_size(inference *state)
{
    TRY(require_given_array(state));
    return result_is_array(state, state->given->type == HLO_S64 ? HLO_S64 : HLO_S32, HLO_NO_LIST);
}

enum { ANY_NUMBER = -1 };

typedef struct {
    inference_rule *rule;
    enum { ARRAYS, ANY_SHAPES } operands;
    int computation_count;
} opcode_rule;

/* Elementwise opcodes, shorthands, starts and finishes that have no row here share a rule each. */
static const opcode_rule rules[HLO_OPCODE_COUNT] = {
    [HLO_ACCUMULATE] = {infer_accumulate, ARRAYS, 1},
    [HLO_ADD_DEPENDENCY] = {infer_as_operand, ANY_SHAPES},
    [HLO_AFTER_ALL] = {infer_after_all, ANY_SHAPES},
    [HLO_ALL_GATHER] = {infer_all_gather},
    [HLO_ALL_REDUCE] = {infer_all_reduce, ARRAYS, 1},
    [HLO_ALL_REDUCE_DONE] = {infer_as_operand, ANY_SHAPES},
    [HLO_ALL_REDUCE_START] = {infer_all_reduce, ARRAYS, 1},
    [HLO_ALL_TO_ALL] = {infer_all_to_all},
    [HLO_ARGSORT] = {infer_argsort, ARRAYS, ANY_NUMBER},
    [HLO_ASYNC_UPDATE] = {infer_as_operand, ANY_SHAPES},
    [HLO_BATCH_NORM_GRAD] = {infer_batch_norm},
    [HLO_BATCH_NORM_INFERENCE] = {infer_batch_norm},
    [HLO_BATCH_NORM_TRAINING] = {infer_batch_norm},
    [HLO_BITCAST] = {infer_bitcast},
    [HLO_BROADCAST] = {infer_broadcast},
    [HLO_CALL] = {infer_call, ANY_SHAPES, 1},
    [HLO_CHOLESKY] = {infer_cholesky},
    [HLO_COLLECTIVE_BROADCAST] = {infer_collective_broadcast},
    [HLO_COLLECTIVE_PERMUTE] = {infer_collective_permute},
    [HLO_CONCATENATE] = {infer_concatenate},
    [HLO_CONDITIONAL] = {infer_conditional, ANY_SHAPES, ANY_NUMBER},
    [HLO_CONSTANT] = {infer_constant},
    [HLO_CONVOLUTION] = {infer_convolution},
    [HLO_COPY] = {infer_copy, ANY_SHAPES},
    [HLO_COPY_DONE] = {infer_as_given, ANY_SHAPES},
    [HLO_COPY_START] = {infer_as_given, ANY_SHAPES},
    [HLO_COUNT_DIGITS] = {infer_count_digits},
    [HLO_CUSTOM_CALL] = {infer_as_given, ANY_SHAPES, ANY_NUMBER},
    [HLO_DFT] = {infer_dft},
    [HLO_ELIMINATE] = {infer_eliminate},
    [HLO_DOMAIN] = {infer_as_operand, ANY_SHAPES},
    [HLO_DOT] = {infer_dot},
    [HLO_DYNAMIC_SLICE] = {infer_dynamic_slice},
    [HLO_DYNAMIC_UPDATE_SLICE] = {infer_dynamic_update_slice},
    [HLO_FFT] = {infer_fft},
    [HLO_FUSION] = {infer_call, ANY_SHAPES, 1},
    [HLO_GATHER] = {infer_gather},
    [HLO_GET_DIMENSION_SIZE] = {infer_dimension_size},
    [HLO_GET_TUPLE_ELEMENT] = {infer_tuple_element, ANY_SHAPES},
    [HLO_INFEED] = {infer_as_given, ANY_SHAPES},
    [HLO_IOTA] = {infer_iota},
    [HLO_MAP] = {infer_map, ARRAYS, 1},
    [HLO_OPT_BARRIER] = {infer_as_operand, ANY_SHAPES},
    [HLO_OUTFEED] = {infer_as_given, ANY_SHAPES},
    [HLO_PAD] = {infer_pad},
    [HLO_PARAMETER] = {infer_as_given},
    [HLO_PARTITION] = {infer_partition},
    [HLO_PARTITION_ID] = {infer_device_number},
    [HLO_RAGGED_DOT] = {infer_ragged_dot},
    [HLO_RECV] = {infer_as_given, ANY_SHAPES},
    [HLO_RECV_DONE] = {infer_as_given, ANY_SHAPES},
    [HLO_REDUCE] = {infer_reduce, ARRAYS, 1},
    [HLO_REDUCE_SCATTER] = {infer_reduce_scatter, ARRAYS, 1},
    [HLO_REDUCE_WINDOW] = {infer_reduce_window, ARRAYS, 1},
    [HLO_REPLICA_ID] = {infer_device_number},
    [HLO_RESHAPE] = {infer_reshape},
    [HLO_REVERSE] = {infer_reverse},
    [HLO_RNG] = {infer_rng},
    [HLO_RNG_BIT_GENERATOR] = {infer_rng_bits},
    [HLO_RUN_SIZE] = {infer_run_size},
    [HLO_SCAN] = {infer_scan, ARRAYS, 1},
    [HLO_SCATTER] = {infer_scatter, ARRAYS, 1},
    [HLO_SELECT_AND_SCATTER] = {infer_select_and_scatter, ARRAYS, 2},
    [HLO_SEND] = {infer_as_given, ANY_SHAPES},
    [HLO_SEND_DONE] = {infer_as_given, ANY_SHAPES},
    [HLO_SET_DIMENSION_SIZE] = {infer_as_operand},
    [HLO_SLICE] = {infer_slice},
    [HLO_SORT] = {infer_sort, ARRAYS, 1},
    [HLO_TOPK] = {infer_topk},
    [HLO_TRANSPOSE] = {infer_transpose},
    [HLO_TRIANGULAR_SOLVE] = {infer_triangular_solve},
    [HLO_TUPLE] = {infer_tuple, ANY_SHAPES},
    [HLO_WHILE] = {infer_while, ANY_SHAPES, 2},
};

static opcode_rule rule_for(hlo_opcode opcode)
{
    if (rules[opcode].rule)
        return rules[opcode];
    if (hlo_opcode_is(opcode, HLO_SHORTHAND)) /* which is checked as it is spelled out */
        return (opcode_rule){infer_as_given, ARRAYS, ANY_NUMBER};
    if (hlo_opcode_is(opcode, HLO_STARTS))
        return (opcode_rule){infer_start, ANY_SHAPES, ANY_NUMBER};
    return hlo_opcode_is(opcode, HLO_FINISHES) ? (opcode_rule){infer_done, ANY_SHAPES}
                                               : (opcode_rule){infer_elementwise};
}

static bool infer(inference *state)
{
    const hlo_instruction *instruction = state->instruction;
    const opcode_rule rule = rule_for(instruction->opcode);
    const int expected = hlo_opcodes[instruction->opcode].operand_count;
    MUST_HOLD(expected == HLO_VARIADIC || state->operand_count == expected,
              "takes %d operand%s, not %d", expected, expected == 1 ? "" : "s",
              state->operand_count);
    for (int i = 0; rule.operands == ARRAYS && i < state->operand_count; i++)
        MUST_HOLD(hlo_is_array(operand_shape(state, i)), "operand %d must be an array, not %s", i,
                  SHAPE_TEXT(operand_shape(state, i)));
    MUST_HOLD(
        rule.computation_count == ANY_NUMBER || instruction->called.count == rule.computation_count,
        "must call %d computations, not %d", rule.computation_count, instruction->called.count);
    FOR_EACH (callee, &instruction->called)
        MUST_HOLD(*callee && (*callee)->root, "calls a computation that is missing or has no root");
    return rule.rule(state);
}

const hlo_shape *hlo_infer_shape(arena *memory, const hlo_instruction *instruction,
                                 diagnostic *error)
{
    inference state = {
        .memory = memory,
        .error = error,
        .instruction = instruction,
        .attributes = instruction->attributes,
        .given = instruction->shape,
        .operand_count = hlo_line_operands(instruction).count,
    };
    return infer(&state) ? state.result : NULL;
}
