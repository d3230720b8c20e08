/* The vocabulary that the algorithms of linear algebra are written in.
 *
 * Every array here is [batch, rows, columns], so that a row, a column or one number for each
 * matrix stretches over the others. Lists such as pivots and eigenvalues are rows. A position that
 * is known only at run time is an s32 scalar, and so is the same for the whole batch. */
#pragma once

#include "expand/vocabulary.h"

enum { BATCH = 0, ROWS = 1, COLUMNS = 2 };

/* Numbers */

/* Half the gap between 1 and the next number, and the least normal number. */
double roundoff(hlo_type type);
double least_normal(hlo_type type);

static inline hlo_instruction *plus(hlo_builder *builder, hlo_instruction *x, double y)
{
    return combine_number(builder, HLO_ADD, x, y);
}

static inline hlo_instruction *times(hlo_builder *builder, hlo_instruction *x, double y)
{
    return combine_number(builder, HLO_MULTIPLY, x, y);
}

static inline hlo_instruction *negated(hlo_builder *builder, hlo_instruction *x)
{
    return hlo_unary(builder, HLO_NEGATE, x);
}

static inline hlo_instruction *magnitude(hlo_builder *builder, hlo_instruction *x)
{
    return hlo_unary(builder, HLO_ABS, x);
}

static inline hlo_instruction *square_root(hlo_builder *builder, hlo_instruction *x)
{
    return hlo_unary(builder, HLO_SQRT, x);
}

/* sqrt(|x|^2 + |y|^2), with no square that could overflow. */
hlo_instruction *hypotenuse(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y);

hlo_instruction *reciprocal(hlo_builder *builder, hlo_instruction *x);

/* sqrt(x) and its reciprocal, each within an ulp, with none of the branches of a correctly rounded
 * root or quotient. The root is x itself where that is not positive. */
hlo_instruction *root_and_inverse(hlo_builder *builder, hlo_instruction *x,
                                  hlo_instruction **inverse);

/* x / y, but x where y is zero. */
hlo_instruction *divide_if_possible(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y);

/* x, but -x where `flips`. */
hlo_instruction *negated_where(hlo_builder *builder, hlo_instruction *flips, hlo_instruction *x);

/* What LAPACK chooses pivots by: |real| + |imaginary|. */
hlo_instruction *pivot_size(hlo_builder *builder, hlo_instruction *x);

/* The greatest power of two that is no more than |x|, but at least the least normal number. It is
 * infinite if x is not finite. */
hlo_instruction *power_of_two_below(hlo_builder *builder, hlo_instruction *x);

/* Positions */

static inline hlo_instruction *row_numbers(hlo_builder *builder, const hlo_instruction *a)
{
    return positions_along(builder, a, ROWS, HLO_S32);
}

static inline hlo_instruction *column_numbers(hlo_builder *builder, const hlo_instruction *a)
{
    return positions_along(builder, a, COLUMNS, HLO_S32);
}

/* Where the position along an axis compares so with `j`. */
static inline hlo_instruction *where(hlo_builder *builder, const hlo_instruction *a, int64_t axis,
                                     hlo_direction direction, hlo_instruction *j)
{
    return holds(builder, positions_along(builder, a, axis, HLO_S32), direction, j);
}

/* Where a row's number compares so with the column's. */
static inline hlo_instruction *where_row(hlo_builder *builder, const hlo_instruction *a,
                                         hlo_direction direction)
{
    return where(builder, a, ROWS, direction, column_numbers(builder, a));
}

/* The first position along an axis where `mask` is true, or -1. */
hlo_instruction *first_where(hlo_builder *builder, hlo_instruction *mask, int64_t axis);

/* LAPACK's info for a row of verdicts on the pivots. */
hlo_instruction *first_failure(hlo_builder *builder, hlo_instruction *failed);

/* The position of the first of the largest of a row of sizes, from `j` on. NaNs come last. */
hlo_instruction *first_largest(hlo_builder *builder, hlo_instruction *sizes, hlo_instruction *j);

/* Parts */

static inline hlo_instruction *take_rows(hlo_builder *builder, hlo_instruction *a, int64_t first,
                                         int64_t limit)
{
    return hlo_slice_along(builder, a, ROWS, first, limit);
}

static inline hlo_instruction *take_columns(hlo_builder *builder, hlo_instruction *a, int64_t first,
                                            int64_t limit)
{
    return hlo_slice_along(builder, a, COLUMNS, first, limit);
}

/* Rows or columns first, first + 2, and so on: `count` of them. */
hlo_instruction *every_other(hlo_builder *builder, hlo_instruction *a, int64_t axis, int64_t first,
                             int64_t count);

static inline hlo_instruction *element_of(hlo_builder *builder, hlo_instruction *a, int64_t row,
                                          int64_t column)
{
    return take_columns(builder, take_rows(builder, a, row, row + 1), column, column + 1);
}

/* All from a row and a column on; and `a` with `part` written from there. */
hlo_instruction *corner(hlo_builder *builder, hlo_instruction *a, int64_t row, int64_t column);
hlo_instruction *with_part(hlo_builder *builder, hlo_instruction *a, int64_t row, int64_t column,
                           hlo_instruction *part);

static inline hlo_instruction *joined(hlo_builder *builder, hlo_instruction *first,
                                      hlo_instruction *second, int64_t axis)
{
    return hlo_concatenate(builder, HLO_OPERANDS(first, second), axis);
}

/* With zeros before and after it along an axis. A negative number removes so many. */
hlo_instruction *padded(hlo_builder *builder, hlo_instruction *a, int64_t axis, int64_t before,
                        int64_t after);

/* With zeros after it, up to a size. */
static inline hlo_instruction *padded_to(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                                         int64_t size)
{
    return padded(builder, a, axis, 0, size - hlo_size(a, axis));
}

/* Swaps two rows or columns. Each matrix may have its own. */
hlo_instruction *swapped(hlo_builder *builder, hlo_instruction *a, int64_t axis, hlo_instruction *i,
                         hlo_instruction *j);

/* The first `length` elements of the main diagonal, as a row. */
hlo_instruction *diagonal(hlo_builder *builder, hlo_instruction *a, int64_t length);

/* Element k is a[k + 1, k] or a[k, k + 1] of a square matrix, and the last is zero. */
hlo_instruction *subdiagonal(hlo_builder *builder, hlo_instruction *a);
hlo_instruction *superdiagonal(hlo_builder *builder, hlo_instruction *a);

/* Whole matrices */

static inline hlo_instruction *transposed(hlo_builder *builder, hlo_instruction *a)
{
    return hlo_transpose(builder, a, HLO_LIST(BATCH, COLUMNS, ROWS));
}

static inline hlo_instruction *adjoint(hlo_builder *builder, hlo_instruction *a)
{
    return conjugate(builder, transposed(builder, a));
}

/* With its rows and its columns in the opposite order. */
static inline hlo_instruction *reversed(hlo_builder *builder, hlo_instruction *a)
{
    return hlo_reverse(builder, a, HLO_LIST(ROWS, COLUMNS));
}

hlo_instruction *identity_matrix(hlo_builder *builder, hlo_type type, hlo_list sizes);

/* The elements whose row compares so with their column, and zeros. */
static inline hlo_instruction *triangle(hlo_builder *builder, hlo_instruction *a,
                                        hlo_direction direction)
{
    return choose_number(builder, where_row(builder, a, direction), a, 0);
}

/* c - x y, element by element. */
static inline hlo_instruction *less_multiple(hlo_builder *builder, hlo_instruction *c,
                                             hlo_instruction *x, hlo_instruction *y)
{
    return subtract(builder, c, multiply(builder, x, y));
}

/* a b, and c - a b. They have the full accuracy of their type. */
hlo_instruction *product(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b);
hlo_instruction *less_product(hlo_builder *builder, hlo_instruction *c, hlo_instruction *a,
                              hlo_instruction *b);

/* The sums of |factor a|^2 along an axis, where the factor is a power of two that keeps the squares
 * from overflowing or vanishing. The same pass counts where `flags` is true, unless that is NULL.
 */
typedef struct {
    hlo_instruction *sum, *factor, *count;
} scaled_squares;
scaled_squares sum_squares(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                           hlo_instruction *flags);

/* The Euclidean lengths along an axis. */
hlo_instruction *lengths_along(hlo_builder *builder, hlo_instruction *a, int64_t axis);

hlo_instruction *reduce_matrix(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *a);

/* A power of two near the largest element, by which a matrix can be divided. It is infinite if an
 * element is not finite. */
hlo_instruction *matrix_scale(hlo_builder *builder, hlo_instruction *a);

/* The info of an iteration on a matrix of that scale: 1 if it is not finite or has `failed`. */
hlo_instruction *iteration_info(hlo_builder *builder, hlo_instruction *scale,
                                hlo_instruction *failed);
