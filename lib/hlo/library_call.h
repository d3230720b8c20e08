/* The custom calls by which JAX asks LAPACK, cuSOLVER or XLA for linear algebra, as plain data.
 *
 * Every array of a call starts with the same batch dimensions, which the comments here leave out.
 * All are read by their logical indices, whatever their layouts. A matrix is f32, f64, c64 or c128,
 * and k is the lesser of m and n. The conventions are LAPACK's. */
#pragma once

#include "hlo/module.h"

typedef enum {
    /* potrf. A[n,n], of which one triangle is read. MATRIX has the factor in that triangle, and A
     * in the other. INFO is the order of the first leading minor that is not positive, or 0. */
    HLO_ROUTINE_CHOLESKY,

    /* trsm. A[.,.] and B[m,n]. MATRIX is X, as for the triangular-solve opcode. */
    HLO_ROUTINE_TRIANGULAR_SOLVE,

    /* gtsv. The diagonals below[n], main[n] and above[n], and B[n,.]. Each is indexed by row, so
     * below[0] and above[n - 1] are not read. MATRIX is X, found with partial pivoting. INFO is
     * positive if a pivot is zero, and otherwise 0. If the call `perturbs`, a pivot that is too
     * small to divide by is raised to a rounding of U's largest element. */
    HLO_ROUTINE_TRIDIAGONAL_SOLVE,

    /* R[n,n] and z[n]. MATRIX has the upper Cholesky factor of R^H R + z^H z, and R below it. */
    HLO_ROUTINE_CHOLESKY_UPDATE,

    /* getrf. A[m,n]. MATRIX has U, and L below its diagonal. Step i swapped row i with the row
     * numbered PIVOTS[i], from 1: the first with the greatest |real| + |imaginary|. INFO is the
     * number, from 1, of the first pivot that is zero, or 0. */
    HLO_ROUTINE_LU,

    /* pivots[k], numbered from 0. PIVOTS is 0 ... m - 1 after swapping each i with pivots[i] in
     * turn; a pivot that is out of range swaps nothing. */
    HLO_ROUTINE_PIVOTS_TO_PERMUTATION,

    /* geqrf. A[m,n] = H[0] ... H[k - 1] R, where H[i] = I - tau[i] v v^H, and v is zeros, a one at
     * i, and then column i of MATRIX. The rest of MATRIX is R, and VALUES is tau. R's diagonal is
     * real, with the sign opposite to what it replaces, unless tau is 0. */
    HLO_ROUTINE_QR,

    /* orgqr, ungqr. The reflectors[m,n] and tau[j] of a QR, where m >= n >= j. MATRIX is the first
     * n columns of their product. */
    HLO_ROUTINE_FORM_Q,

    /* ormqr, unmqr. The reflectors[m,n] and tau[j] of a QR, and C[.,.]. MATRIX is the product of C
     * and their Q, or its adjoint. */
    HLO_ROUTINE_APPLY_Q,

    /* geqp3. A[m,n] and fixed[n]. As for geqrf, but of the columns that PIVOTS lists, from 1. Those
     * with `fixed` set come first, and then always the one that has the longest remainder. */
    HLO_ROUTINE_PIVOTED_QR,

    /* gehrd. A[n,n] = Q H Q^H. MATRIX has H, and below its subdiagonal the reflectors of Q, as
     * geqrf would leave them one row higher. VALUES is tau[n - 1]. */
    HLO_ROUTINE_HESSENBERG,

    /* sytrd, hetrd. The same for a Hermitian A, of which one triangle is read and replaced. For the
     * upper one, all is in reverse. H has the real DIAGONAL[n] and OFF_DIAGONAL[n - 1]. */
    HLO_ROUTINE_TRIDIAGONAL_FORM,

    /* gees. A[n,n] = Z T Z^H. MATRIX is T and RIGHT is Z. T is triangular, but if A is real it has
     * a block [[a, b], [c, a]] with b c < 0 for each pair of complex eigenvalues. VALUES is the
     * eigenvalues in T's order. INFO is 0 if all went well. */
    HLO_ROUTINE_SCHUR,

    /* geev. A[n,n]. VALUES is the eigenvalues. The columns of LEFT and RIGHT are the eigenvectors,
     * each of length 1 and with its largest element real. If A is real, conjugate eigenvalues are
     * adjacent, with the positive imaginary part first. If the vectors are given as real too, such
     * a pair holds the two parts of its first. INFO is 0 if all went well. */
    HLO_ROUTINE_EIG,

    /* syevd, heevd. A[n,n], of which one triangle is read. VALUES is the eigenvalues, real and
     * ascending, and RIGHT has the eigenvectors as columns. INFO is 0 if all went well. */
    HLO_ROUTINE_EIGH,

    /* gesdd and its kin. A[m,n] = U S V^H. VALUES is S, real and descending. LEFT is U, and RIGHT
     * is V^H, or V. INFO is 0 if all went well. */
    HLO_ROUTINE_SVD,
} hlo_routine;

typedef enum {
    HLO_RESULT_UNUSED, /* its contents mean nothing, so zeros will do */
    HLO_RESULT_MATRIX,
    HLO_RESULT_VALUES,
    HLO_RESULT_PIVOTS,
    HLO_RESULT_LEFT,
    HLO_RESULT_RIGHT,
    HLO_RESULT_INFO,
    HLO_RESULT_REAL_PARTS, /* of VALUES */
    HLO_RESULT_IMAGINARY_PARTS,
    HLO_RESULT_DIAGONAL,
    HLO_RESULT_OFF_DIAGONAL,
    HLO_RESULT_ROLE_COUNT
} hlo_result_role;

enum { HLO_MAX_LIBRARY_OPERANDS = 4, HLO_MAX_LIBRARY_RESULTS = 6 };

typedef struct {
    hlo_routine routine;
    int batch_rank;

    bool lower;                    /* which triangle is read, where only one is */
    bool left_side;                /* triangular solve, applying Q */
    hlo_transposition transpose_a; /* likewise */
    bool unit_diagonal;            /* triangular solve */
    bool perturbs;                 /* tridiagonal solve */
    bool omits_left, omits_right;  /* those vectors are unused; eigh's count as right ones */
    bool packs_pairs;              /* eig: the vectors are given as real */
    bool full_matrices;            /* SVD: U and V are square, instead of having k columns */
    bool right_is_adjoint;         /* SVD: RIGHT is V^H rather than V */

    /* The results in order. A single one may or may not be in a tuple. */
    int result_count;
    hlo_result_role roles[HLO_MAX_LIBRARY_RESULTS];
    const hlo_shape *shapes[HLO_MAX_LIBRARY_RESULTS];
} hlo_library_call;

/* The value of an entry of any custom call's dictionary, such as {uplo = 76 : ui8, lower = true}.
 * It is -1 if there is none. */
long hlo_call_option(const hlo_instruction *call, const char *name);

/* Is this a custom call whose target is one of the routines? */
bool hlo_is_library_call(const hlo_instruction *instruction);

/* Reads such a call's options, and checks the shapes of its operands and results. */
bool hlo_decode_library_call(const hlo_instruction *instruction, hlo_library_call *call,
                             diagnostic *error);
