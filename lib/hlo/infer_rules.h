/* The rules of shape inference, a file to each family of opcodes, and what they have in common.
 * A rule may assume the right numbers of computations and, unless it is variadic, of operands. */
#pragma once

#include "base/integer.h"
#include "hlo/infer.h"

typedef struct {
    arena *memory;
    diagnostic *error;
    const hlo_instruction *instruction;
    const hlo_attributes *attributes;
    const hlo_shape *given; /* the instruction's own shape, or NULL */
    int operand_count;
    const hlo_shape *result;
} inference;

typedef bool inference_rule(inference *state);

inference_rule infer_as_given, infer_elementwise, infer_map;
inference_rule infer_iota, infer_bitcast, infer_broadcast, infer_reshape, infer_transpose,
    infer_reverse, infer_slice, infer_pad, infer_concatenate, infer_dimension_size;
inference_rule infer_dynamic_slice, infer_dynamic_update_slice, infer_gather, infer_scatter;
inference_rule infer_reduce, infer_reduce_window, infer_select_and_scatter, infer_scan, infer_sort,
    infer_topk, infer_batch_norm;
inference_rule infer_all_reduce, infer_all_gather, infer_reduce_scatter, infer_all_to_all,
    infer_collective_broadcast, infer_collective_permute, infer_start, infer_done;
inference_rule infer_dot, infer_ragged_dot, infer_convolution, infer_fft, infer_cholesky,
    infer_triangular_solve;
inference_rule infer_accumulate, infer_argsort, infer_count_digits, infer_partition, infer_dft,
    infer_eliminate;
inference_rule infer_tuple, infer_tuple_element, infer_call, infer_while, infer_conditional,
    infer_rng, infer_rng_bits;

/* Records an error that starts with the opcode. Returns false. */
bool inference_fails(const inference *state, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* These expect a `state` in scope. The arguments of a message are evaluated only on failure. */
#define MUST_HOLD(condition, ...) TRY((condition) || inference_fails(state, __VA_ARGS__))
#define SHAPE_TEXT(shape) hlo_shape_string(state->memory, shape)
#define LIST_TEXT(list) inference_list_text(state, list)
const char *inference_list_text(const inference *state, hlo_list list);

static inline const hlo_shape *operand_shape(const inference *state, int position)
{
    return hlo_operand(state->instruction, position)->shape;
}
static inline const hlo_computation *called_computation(const inference *state, int position)
{
    return state->instruction->called.items[position];
}
static inline bool result_is(inference *state, const hlo_shape *shape)
{
    state->result = shape;
    return true;
}

/* Each of these checks something, and otherwise records why not. `what` is a name in the text. */
bool result_is_array(inference *state, hlo_type type, hlo_list sizes);
bool require_given_array(const inference *state);
bool require_shape(const inference *state, const char *what, const hlo_shape *actual,
                   const hlo_shape *expected);
bool require_one_each(const inference *state, const char *what, hlo_list list, int rank);
bool require_dimension(const inference *state, const char *what, int64_t dimension, int rank);
bool require_dimensions(const inference *state, const char *what, hlo_list list,
                        int rank);                            /* each in range, and none twice */
bool require_one_dimension(const inference *state, int rank); /* in `dimensions` */
bool require_same_sizes(const inference *state, int first_operand, int count);

/* A NULL `result` allows any. */
bool require_signature(const inference *state, const hlo_computation *computation,
                       const hlo_shape *const *parameters, int count, const hlo_shape *result);

/* That a computation combines two scalars of each of the first `count` operands' types. */
bool require_reducer(const inference *state, const hlo_computation *computation, int count);

/* Arrays of one size, then a scalar for each, and a computation that combines them. */
bool require_reduction(const inference *state);

/* That a computation takes two scalars of each operand's type, and gives a pred. */
bool require_comparator(const inference *state);

/* An array of `sizes` for each of the first `count` operands' types: a tuple unless there is one.
 */
bool result_is_like_operands(inference *state, int count, hlo_list sizes);

/* How many places the window has along each dimension of `sizes`. */
bool infer_window_places(const inference *state, hlo_list sizes, hlo_list *places);

const hlo_shape *inference_scalar(const inference *state, hlo_type type);
