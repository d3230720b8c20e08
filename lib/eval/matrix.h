/* Textbook linear algebra on one matrix of wide numbers. Real matrices are complex ones here, so
 * each routine is written once. The conventions are LAPACK's: see hlo/library_call.h. */
#pragma once

#include "eval/element.h"

/* A view of numbers that it does not own. */
typedef struct {
    wide *numbers;
    int64_t rows, columns, row_stride, column_stride;
} matrix;

static inline wide *matrix_at(matrix of, int64_t row, int64_t column)
{
    return &of.numbers[row * of.row_stride + column * of.column_stride];
}

static inline matrix matrix_transposed(matrix of)
{
    return (matrix){of.numbers, of.columns, of.rows, of.column_stride, of.row_stride};
}

static inline matrix matrix_part(matrix of, int64_t row, int64_t column, int64_t rows,
                                 int64_t columns)
{
    return (matrix){matrix_at(of, row, column), rows, columns, of.row_stride, of.column_stride};
}

long double matrix_norm(matrix a); /* Frobenius's */
void matrix_conjugate(matrix a);
void matrix_set_identity(matrix a);
void matrix_swap_rows(matrix a, int64_t first, int64_t second);

/* Those that return a number return LAPACK's INFO, which is 0 if all went well. */

/* The lower triangle becomes its factor. */
int64_t matrix_cholesky(matrix a);

/* `b` becomes the x for which a x = b. */
void matrix_solve_triangular(matrix a, bool lower, bool unit_diagonal, matrix b);

/* The same, given the three diagonals, which it overwrites. A pivot of zero is taken as
 * `perturbation` times U's largest element. */
int64_t matrix_solve_tridiagonal(wide *below, wide *diagonal, wide *above, matrix b,
                                 long double perturbation);

/* The upper triangle of `r` takes in the row `z`, which is overwritten. */
void matrix_update_cholesky(matrix r, wide *z);

/* The pivots are numbered from 1. */
int64_t matrix_lu(matrix a, wide *pivots);

/* The column `x` becomes beta, and below that all of a reflector v but its leading 1. Returns tau.
 * The other two multiply `a` by I - tau v v^H. */
wide matrix_make_reflector(matrix x);
void matrix_reflect(matrix v, wide tau, matrix a);
void matrix_reflect_from_right(matrix v, wide tau, matrix a);

/* `a` becomes R, with the reflectors below its diagonal. */
void matrix_qr(matrix a, wide *taus);

/* `pivots` says which columns are fixed, and becomes their order. */
void matrix_pivoted_qr(matrix a, wide *pivots, wide *taus);

void matrix_hessenberg(matrix a, wide *taus);

/* `c` becomes Q c or Q^H c, and `q` the first columns of Q, the product of `count` reflectors. */
void matrix_apply_q(matrix reflectors, const wide *taus, int64_t count, bool is_adjoint, matrix c);
void matrix_form_q(matrix reflectors, const wide *taus, int64_t count, matrix q);

/* `a` becomes T. */
int64_t matrix_schur(matrix a, bool is_real, wide *values, matrix z);

/* From those results, of which it makes T triangular. `spare` is room for a vector. */
void matrix_eigenvectors(matrix t, matrix z, bool is_real, const wide *values, bool are_left,
                         matrix vectors, wide *spare);

/* These two overwrite `a`. This one reads its lower triangle. */
int64_t matrix_eigh(matrix a, wide *values, matrix vectors);

/* a = u diag(values) v^H, where `a` has no more columns than rows, and `u` at least as many as
 * `a`. `taus` is room for as many numbers as `values`. */
int64_t matrix_svd(matrix a, wide *values, matrix u, matrix v, wide *taus);
