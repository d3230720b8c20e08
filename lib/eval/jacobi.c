/* Eigenvalues and singular values by Jacobi's method: plane rotations, in sweeps over all pairs of
 * columns, until none is needed. */
#include "eval/matrix.h"

#include <float.h>
#include <math.h>

enum { MAX_SWEEPS = 100 }; /* convergence is quadratic, and takes about ten */

/* Well below what double can tell, and well above the noise of long double. */
static const long double NEGLIGIBLE = DBL_EPSILON / 64;

/* The unitary matrix [cosine, sine; -conj(sine), cosine]. */
typedef struct {
    long double cosine;
    wide sine;
} rotation;

/* The smaller rotation J for which J^H [first, between; conj(between), second] J is diagonal. */
static rotation diagonalize(long double first, wide between, long double second)
{
    const long double size = cabsl(between), ratio = (second - first) / (2 * size);
    const long double tangent = copysignl(1, ratio) / (fabsl(ratio) + hypotl(1, ratio));
    const long double cosine = 1 / hypotl(1, tangent);
    return (rotation){cosine, between * (tangent * cosine / size)};
}

static void rotate_columns(matrix a, int64_t p, int64_t q, rotation by)
{
    for (int64_t i = 0; i < a.rows; i++) {
        const wide x = *matrix_at(a, i, p), y = *matrix_at(a, i, q);
        *matrix_at(a, i, p) = by.cosine * x - eval_multiply(conjl(by.sine), y);
        *matrix_at(a, i, q) = eval_multiply(by.sine, x) + by.cosine * y;
    }
}

static wide inner_product(matrix a, int64_t p, int64_t q)
{
    wide sum = 0;
    for (int64_t i = 0; i < a.rows; i++)
        sum += eval_multiply(conjl(*matrix_at(a, i, p)), *matrix_at(a, i, q));
    return sum;
}

/* Rotates columns p and q of both matrices, unless there is no need. */
typedef bool jacobi_step(matrix a, matrix vectors, int64_t p, int64_t q, long double noise);

static bool annul_entry(matrix a, matrix vectors, int64_t p, int64_t q, long double noise)
{
    if (cabsl(*matrix_at(a, p, q)) <= noise)
        return false;
    const rotation by =
        diagonalize(creall(*matrix_at(a, p, p)), *matrix_at(a, p, q), creall(*matrix_at(a, q, q)));
    rotate_columns(a, p, q, by);
    rotate_columns(matrix_transposed(a), p, q, (rotation){by.cosine, conjl(by.sine)});
    rotate_columns(vectors, p, q, by);
    *matrix_at(a, p, q) = *matrix_at(a, q, p) = 0;
    return true;
}

static bool make_orthogonal(matrix a, matrix vectors, int64_t p, int64_t q, long double noise)
{
    const long double first = creall(inner_product(a, p, p)),
                      second = creall(inner_product(a, q, q));
    const wide between = inner_product(a, p, q);
    if (fminl(first, second) <= noise * noise ||
        cabsl(between) <= NEGLIGIBLE * sqrtl(first * second))
        return false;
    const rotation by = diagonalize(first, between, second);
    rotate_columns(a, p, q, by);
    rotate_columns(vectors, p, q, by);
    return true;
}

/* False if it does not converge, as on a matrix that is not finite. */
static bool sweep_until_still(matrix a, matrix vectors, jacobi_step *rotate)
{
    const long double noise = matrix_norm(a) * powl(NEGLIGIBLE, 5);
    matrix_set_identity(vectors);
    for (int sweep = 0; isfinite(noise) && sweep < MAX_SWEEPS; sweep++) {
        bool moved = false;
        for (int64_t p = 0; p < a.columns; p++)
            for (int64_t q = p + 1; q < a.columns; q++)
                moved |= rotate(a, vectors, p, q, noise);
        if (!moved)
            return true;
    }
    return false;
}

static int64_t give_up(wide *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = NAN;
    return 1;
}

/* Orders the values, and the columns of two matrices with them. */
static void sort_columns(wide *values, bool ascending, matrix a, matrix b)
{
    for (int64_t i = 0; i < a.columns; i++) {
        int64_t best = i;
        for (int64_t j = i + 1; j < a.columns; j++)
            if (ascending ? creall(values[j]) < creall(values[best])
                          : creall(values[j]) > creall(values[best]))
                best = j;
        matrix_swap_rows((matrix){values, a.columns, 1, 1, 1}, i, best);
        matrix_swap_rows(matrix_transposed(a), i, best);
        matrix_swap_rows(matrix_transposed(b), i, best);
    }
}

int64_t matrix_eigh(matrix a, wide *values, matrix vectors)
{
    for (int64_t i = 0; i < a.rows; i++) {
        *matrix_at(a, i, i) = creall(*matrix_at(a, i, i));
        for (int64_t j = 0; j < i; j++)
            *matrix_at(a, j, i) = conjl(*matrix_at(a, i, j));
    }
    if (!sweep_until_still(a, vectors, annul_entry))
        return give_up(values, a.rows);
    for (int64_t i = 0; i < a.rows; i++)
        values[i] = creall(*matrix_at(a, i, i));
    sort_columns(values, true, a, vectors);
    return 0;
}

/* Once the columns of a v are orthogonal, their lengths are the singular values. Their QR then has
 * a diagonal R, so Q is u but for signs, and is complete even where a length is zero. */
int64_t matrix_svd(matrix a, wide *values, matrix u, matrix v, wide *taus)
{
    if (!sweep_until_still(a, v, make_orthogonal))
        return give_up(values, a.columns);
    for (int64_t j = 0; j < a.columns; j++)
        values[j] = sqrtl(creall(inner_product(a, j, j)));
    sort_columns(values, false, a, v);
    matrix_qr(a, taus);
    matrix_form_q(a, taus, a.columns, u);
    for (int64_t j = 0; j < a.columns; j++)
        for (int64_t i = 0; creall(*matrix_at(a, j, j)) < 0 && i < u.rows; i++)
            *matrix_at(u, i, j) = -*matrix_at(u, i, j);
    return 0;
}
