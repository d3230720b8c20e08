/* The algorithms behind `expand_linear_algebra`. hlo/library_call.h says what each computes. */
#pragma once

#include "expand/algebra/matrix.h"
#include "hlo/library_call.h"

/* Results by their role; the others are NULL. */
typedef union {
    struct {
        hlo_instruction *unused, *matrix, *values, *pivots, *left, *right, *info;
        hlo_instruction *real_parts, *imaginary_parts, *diagonal, *off_diagonal;
    };
    hlo_instruction *by_role[HLO_RESULT_ROLE_COUNT];
} factors;

/* batch.c. Runs a routine on each matrix by itself, as a batch of one, in a loop whose trips are
 * independent. So each can have its own control flow, and the loop can become one launch in which a
 * thread or a block takes a matrix through the whole routine. */
typedef factors matrix_routine(hlo_builder *builder, hlo_instruction *const *operands,
                               const void *context);
factors for_each_matrix(hlo_builder *builder, matrix_routine *routine, hlo_instructions operands,
                        const void *context);

/* cholesky.c. These read and replace the upper triangle. */
factors factor_cholesky(hlo_builder *builder, hlo_instruction *a);
hlo_instruction *update_cholesky(hlo_builder *builder, hlo_instruction *r, hlo_instruction *z);

/* triangular.c. The x for which a x = b. */
typedef struct {
    bool is_upper, has_unit_diagonal;
} triangle_form;
hlo_instruction *solve_triangular(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b,
                                  triangle_form form);

/* tridiagonal.c. `bands` are the diagonals below, on and above the main one. */
factors solve_tridiagonal(hlo_builder *builder, hlo_instruction *const *bands, hlo_instruction *b,
                          bool perturbs);

/* cyclic_reduction.c. The same by a tree, for bands that are columns with zeros in their corners.
 */
factors reduce_cyclically(hlo_builder *builder, hlo_instruction *const *bands, hlo_instruction *b);

/* lu.c */
factors factor_lu(hlo_builder *builder, hlo_instruction *a);
hlo_instruction *permutation_from_pivots(hlo_builder *builder, hlo_instruction *pivots,
                                         int64_t size);

/* qr.c */
factors factor_qr(hlo_builder *builder, hlo_instruction *a);

/* householder.c. The reflectors are the `matrix` and `values` of a QR. */
hlo_instruction *apply_q(hlo_builder *builder, factors qr, hlo_instruction *c, bool is_adjoint);
hlo_instruction *form_q(hlo_builder *builder, factors qr, int64_t columns);
factors factor_pivoted_qr(hlo_builder *builder, hlo_instruction *a, hlo_instruction *is_fixed);
factors reduce_to_hessenberg(hlo_builder *builder, hlo_instruction *a);
factors reduce_to_tridiagonal(hlo_builder *builder,
                              hlo_instruction *a); /* from the lower triangle */

/* jacobi.c. The first reads the lower triangle. The second needs no more columns than rows, and
 * gives V rather than its adjoint. */
factors factor_hermitian(hlo_builder *builder, hlo_instruction *a);
factors factor_singular(hlo_builder *builder, hlo_instruction *a, bool full_matrices);

/* eigenvalues.c. The values are complex, and so are the eigenvectors unless they are packed. */
factors factor_schur(hlo_builder *builder, hlo_instruction *a);
factors find_eigenvectors(hlo_builder *builder, hlo_instruction *a, bool packs_pairs);
