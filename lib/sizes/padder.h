/* Builds operations on arrays whose sizes are chosen at run time, out of static HLO.
 *
 * Such an array is held at its bounds. Its live elements are those below the run's sizes in every
 * dimension, and the rest are dead: they may hold anything, NaNs included. Most operations never
 * mix the two. One that would is given masked operands, or becomes a gather or a scatter:
 *
 *     sum(x[n])      =>  sum(select(iota < n, x, 0))
 *     reverse(x[n])  =>  gather(x, n - 1 - iota)
 *
 * Errors are the builder's. */
#pragma once

#include "sizes/table.h"

/* Each of the array's own sizes is the bound of its formula. */
typedef struct {
    hlo_instruction *array;
    size_list sizes;
} bounded;

typedef VECTOR(bounded) bounded_list;

/* The formulas for a request's lists. One that is empty has the request's own numbers. */
typedef struct {
    size_list sizes; /* of the result, if the request says them; of a slice or a window; or k */
    size_list starts, limits;
    size_list low, high; /* padding */
} size_attributes;

typedef struct {
    hlo_request request; /* whose operands are not read */
    bounded_list operands;
    size_attributes given;
} bounded_request;

typedef struct {
    hlo_builder *builder;
    size_table *table;
    size_context *formulas; /* the table's */
    arena *memory;
    const char *operation; /* its name, for messages */
} padder;

padder padder_for(hlo_builder *builder, arena *memory, const char *operation);

/* The results of any operation but a call, a loop or a branch; or none, after an error. */
bounded_list build_bounded(const padder *self, bounded_request request);

/* padder.c */

/* Refuses the operation, since `what` varies. Returns no results. */
bounded_list cannot_vary(const padder *self, const char *what);

/* What the operation needs of the sizes. It is an error now if none has it. */
void require_at_most(const padder *self, const size_formula *x, const size_formula *y);
void require_equal(const padder *self, const size_formula *x, const size_formula *y);

/* x, cut or padded to the bounds of some sizes. */
bounded fitted(const padder *self, hlo_instruction *x, size_list sizes);

/* Gives two dimensions that must be equal one formula, and so one bound. */
void unify(const padder *self, bounded *x, int64_t x_dimension, bounded *y, int64_t y_dimension);

/* The same for all dimensions but `except`, in each of the arrays that is no scalar. */
void unify_all(const padder *self, bounded_list arrays, int64_t except);

/* Which elements of an array of these sizes are live along some dimensions; or NULL for all. */
hlo_instruction *build_is_live(const padder *self, size_list sizes, hlo_list dimensions);

/* x with a scalar in the elements that are dead along some dimensions. NULL stands for zero. */
hlo_instruction *masked(const padder *self, bounded x, hlo_list dimensions,
                        hlo_instruction *filler);

/* The request on other operands, with each formula at its bound. Its results all have `sizes`. */
bounded_list build_at_bounds(const padder *self, const bounded_request *request, size_list sizes);

hlo_list all_dimensions(const padder *self, size_list sizes);
bounded_list one_result(const padder *self, bounded result);

/* The rules. Each is given a request that is valid at some sizes, with all its formulas. */
typedef bounded_list bounded_rule(const padder *self, bounded_request *request);

/* movement.c */
bounded_rule bounded_broadcast, bounded_transpose, bounded_reverse, bounded_slice, bounded_pad,
    bounded_concatenate;

/* The slices of x that a vector of positions names. */
hlo_instruction *take_along(const padder *self, hlo_instruction *x, int64_t dimension,
                            hlo_instruction *positions);
bounded pad_dimension(const padder *self, bounded x, hlo_instruction *filler, int64_t dimension,
                      const size_formula *low, const size_formula *high, int64_t interior);

/* reshape.c */
bounded_rule bounded_reshape, bounded_random_bits;

/* For an array at the bounds of `sizes`: where each element would be if it were dense. The position
 * of a dead one is that of a live one. */
hlo_instruction *build_dense_positions(const padder *self, size_list sizes);

/* indexing.c */
bounded_rule bounded_dynamic_slice, bounded_update_slice, bounded_gather, bounded_scatter;

/* A dynamic-update-slice as a scatter. Like `bounded_scatter`, that writes no dead element. */
bounded_rule scatter_update_slice;

hlo_computation *build_overwriting(hlo_builder *outer, hlo_type type); /* a scatter's combiner */

/* reductions.c */
bounded_rule bounded_reduce, bounded_dot, bounded_sort, bounded_top_k, bounded_scan, bounded_fft,
    bounded_triangular;

/* What a reducer leaves values unchanged by: its own identity if it has one, or else `initial`. */
hlo_instruction *neutral_value(const padder *self, const hlo_computation *reducer,
                               hlo_instruction *initial);

/* windows.c */
bounded_rule bounded_reduce_window, bounded_convolution, bounded_select_and_scatter;
