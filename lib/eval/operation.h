/* What the evaluator's walk and its operations know of each other. */
#pragma once

#include "eval/element.h"
#include "eval/evaluator.h"
#include "eval/value.h"
#include "eval/view.h"

typedef struct meeting meeting;

/* What lasts through one rank's whole evaluation. */
typedef struct {
    uint64_t draws; /* how many random numbers it has taken */
    int64_t rank;
    meeting *others;             /* NULL unless a whole module is evaluated */
    const eval_watcher *watcher; /* or NULL */
} evaluation;

/* One instruction being evaluated. Its operands and result are counted values (see value.h). */
typedef struct {
    const hlo_instruction *instruction;
    const hlo_attributes *attributes;
    const hlo_literal *const *operands;
    int operand_count;
    hlo_literal *result; /* all zero bits, with at least one element somewhere in it */
    arena *scratch;      /* freed after the operation */
    diagnostic *error;
    evaluation *own;
} operation;

/* Fills the result. It fails by recording an error, whatever it then returns. */
typedef bool eval_handler(const operation *step);

/* clang-format off */
eval_handler
    eval_elementwise, eval_map, eval_iota, eval_dimension_size,             /* elementwise.c */
    eval_reshape, eval_bitcast, eval_bitcast_convert, eval_broadcast,       /* movement.c */
    eval_transpose, eval_reverse, eval_slice, eval_pad, eval_concatenate,
    eval_dynamic_slice, eval_dynamic_update_slice,
    eval_gather, eval_scatter,                                              /* indexing.c */
    eval_reduce, eval_reduce_window, eval_select_and_scatter, eval_scan,    /* reduction.c */
    eval_accumulate,
    eval_sort, eval_top_k, eval_argsort, eval_count_digits, eval_partition, /* sort.c */
    eval_dot, eval_ragged_dot, eval_convolution,                            /* contraction.c */
    eval_cholesky, eval_triangular_solve, eval_custom_call,                 /* linear_algebra.c */
    eval_eliminate,                                                         /* eliminate.c */
    eval_rng, eval_rng_bit_generator,                                       /* random.c */
    eval_collective,                                                        /* ranks.c */
    eval_batch_norm,                                                        /* batch_norm.c */
    eval_fft, eval_dft;                                                     /* fft.c */
/* clang-format on */

/* Evaluates a computation for an instruction that calls it. Returns a reference, or NULL. */
hlo_literal *eval_call(const operation *step, const hlo_computation *callee,
                       const hlo_literal *const *arguments);

/* Records that memory is short, and returns false. */
bool eval_out_of_memory(const operation *step);

/* Zeroed scratch memory of a size that the module decides, or NULL after recording an error. */
void *eval_scratch(const operation *step, int64_t count, size_t size);

/* One array of a result that is a tuple if there are several. */
static inline hlo_literal *eval_part(hlo_literal *result, int position)
{
    return hlo_is_tuple(result->shape) ? result->elements[position] : result;
}

static inline hlo_list eval_sizes(const hlo_literal *array)
{
    return array->shape->sizes;
}
static inline int64_t eval_count(const hlo_literal *array)
{
    return hlo_element_count(array->shape);
}
