/* The Schur form by the QR algorithm, and a general matrix's eigenvectors from it. A real matrix is
 * given two conjugate shifts at once, and so stays real. */
#include "eval/matrix.h"

#include "base/integer.h"

#include <float.h>
#include <math.h>

enum { MAX_ITERATIONS = 300, STALLED_ITERATIONS = 10 }; /* for one eigenvalue */

/* Of the 2 x 2 block at row k, the eigenvalue that is farther from its last element, less that. */
static wide eigenvalue_gap(matrix t, int64_t k)
{
    const wide half = (*matrix_at(t, k, k) - *matrix_at(t, k + 1, k + 1)) / 2;
    const wide square = half * half + *matrix_at(t, k, k + 1) * *matrix_at(t, k + 1, k);
    const wide root = csqrtl(cimagl(square) == 0 ? creall(square) : square);
    return creall(root * conjl(half)) < 0 ? half - root : half + root;
}

static wide choose_shift(matrix t, int64_t last, int iterations)
{
    const wide below = *matrix_at(t, last, last - 1), gap = eigenvalue_gap(t, last - 1);
    if (iterations % STALLED_ITERATIONS == 0)
        return *matrix_at(t, last, last) + cabsl(below) * CMPLXL(0.75, 0.6614);
    return *matrix_at(t, last - 1, last - 1) - gap;
}

/* t = H^H t H and z = z H, for the reflection of `x` in the rows from k on. */
static void reflect_both_sides(matrix t, matrix z, int64_t k, matrix x)
{
    const wide tau = matrix_make_reflector(x);
    matrix_reflect(x, conjl(tau), matrix_part(t, k, 0, x.rows, t.columns));
    matrix_reflect_from_right(x, tau, matrix_part(t, 0, k, t.rows, x.rows));
    matrix_reflect_from_right(x, tau, matrix_part(z, 0, k, z.rows, x.rows));
}

/* One iteration on the rows from `first` to `last`. It starts from the first column of t - shift,
 * or of that times t - conj(shift), and then restores the Hessenberg form. */
static void iterate(matrix t, matrix z, int64_t first, int64_t last, wide shift, bool is_real)
{
    const wide shifted = *matrix_at(t, first, first) - shift,
               below = *matrix_at(t, first + 1, first);
    wide x[3] = {shifted, below};
    if (is_real) {
        x[0] = creall(shifted * conjl(shifted) + below * *matrix_at(t, first, first + 1));
        x[1] = below * creall(shifted + *matrix_at(t, first + 1, first + 1) - shift);
        x[2] = below * *matrix_at(t, first + 2, first + 1);
    }
    for (int64_t k = first; k < last; k++) {
        const int64_t count = minimum(is_real ? 3 : 2, last + 1 - k);
        for (int64_t i = 0; k > first && i < count; i++)
            x[i] = *matrix_at(t, k + i, k - 1);
        reflect_both_sides(t, z, k, (matrix){x, count, 1, 1, 1});
        for (int64_t i = 1; k > first && i < count; i++)
            *matrix_at(t, k + i, k - 1) = 0;
    }
}

/* Rotates the block at row k so that its first Schur vector is a multiple of (x, y). */
static void rotate_block(matrix t, matrix z, int64_t k, wide x, wide y)
{
    const long double length = hypotl(cabsl(x), cabsl(y));
    const matrix turned[] = {z, t, matrix_transposed(t)};
    for (int side = 0; side < 3 && length > 0; side++) {
        const wide cosine = (side == 2 ? conjl(x) : x) / length;
        const wide sine = (side == 2 ? conjl(y) : y) / length;
        for (int64_t i = 0; i < t.rows; i++) {
            wide *p = matrix_at(turned[side], i, k), *q = matrix_at(turned[side], i, k + 1);
            const wide held = *p;
            *p = held * cosine + *q * sine;
            *q = *q * conjl(cosine) - held * conjl(sine);
        }
    }
}

static void split_block(matrix t, matrix z, int64_t k)
{
    rotate_block(t, z, k, eigenvalue_gap(t, k), *matrix_at(t, k + 1, k));
    *matrix_at(t, k + 1, k) = 0;
}

static void standardise_block(matrix t, matrix z, int64_t k)
{
    wide *a = matrix_at(t, k, k), *d = matrix_at(t, k + 1, k + 1);
    if (cimagl(eigenvalue_gap(t, k)) != 0) {
        const long double sum = creall(*matrix_at(t, k, k + 1) + *matrix_at(t, k + 1, k));
        const long double apart = creall(*d - *a);
        rotate_block(t, z, k, hypotl(sum, apart) + fabsl(sum), sum < 0 ? -apart : apart);
        *a = *d = (*a + *d) / 2;
    }
    if (cimagl(eigenvalue_gap(t, k)) == 0)
        split_block(t, z, k);
}

/* The first row of the part that ends at `last` and has no negligible element in its subdiagonal.
 */
static int64_t split_off(matrix t, int64_t last, long double noise)
{
    for (int64_t k = last; k > 0; k--) {
        const long double beside = cabsl(*matrix_at(t, k - 1, k - 1)) + cabsl(*matrix_at(t, k, k));
        if (cabsl(*matrix_at(t, k, k - 1)) <= LDBL_EPSILON * beside + noise) {
            *matrix_at(t, k, k - 1) = 0;
            return k;
        }
    }
    return 0;
}

static void start_from_hessenberg(matrix a, matrix z, wide *taus)
{
    const int64_t n = a.rows;
    matrix_hessenberg(a, taus);
    matrix_set_identity(z);
    matrix_apply_q(matrix_part(a, 1, 0, n - 1, n), taus, n - 1, false,
                   matrix_part(z, 1, 0, n - 1, n));
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j + 1 < i; j++)
            *matrix_at(a, i, j) = 0;
}

int64_t matrix_schur(matrix a, bool is_real, wide *values, matrix z)
{
    const long double noise = matrix_norm(a) * LDBL_EPSILON * LDBL_EPSILON;
    start_from_hessenberg(a, z, values);
    int iterations = 0;
    for (int64_t last = a.rows - 1; last >= 0;) {
        if (!isfinite(noise) || ++iterations > MAX_ITERATIONS)
            return 1;
        const int64_t first = split_off(a, last, noise);
        if (last - first > is_real) {
            iterate(a, z, first, last, choose_shift(a, last, iterations), is_real);
            continue;
        }
        if (first < last)
            standardise_block(a, z, first);
        const bool is_pair = first < last && *matrix_at(a, last, first) != 0;
        const wide gap = is_pair ? eigenvalue_gap(a, first) : 0;
        values[first] = *matrix_at(a, first, first) + gap;
        values[last] = *matrix_at(a, last, last) - gap;
        last = first - 1;
        iterations = 0;
    }
    return 0;
}

/* Column j of `x` solves (t - t[j, j]) x = 0, where t is triangular. `step` is -1 if it is upper,
 * and 1 if it is lower. Long double has the range for what a defective matrix gives. */
static void substitute(matrix t, int64_t j, int step, long double least, wide *x)
{
    for (int64_t i = 0; i < t.rows; i++)
        x[i] = i == j;
    for (int64_t i = j + step; i >= 0 && i < t.rows; i += step) {
        wide sum = 0;
        for (int64_t k = j; k != i; k += step)
            sum += *matrix_at(t, i, k) * x[k];
        const wide gap = *matrix_at(t, j, j) - *matrix_at(t, i, i);
        x[i] = sum / (cabsl(gap) < least ? least : gap);
    }
}

static void normalise(matrix v, bool keeps_sign)
{
    int64_t place = 0;
    for (int64_t i = 0; i < v.rows; i++)
        if (cabsl(*matrix_at(v, i, 0)) > cabsl(*matrix_at(v, place, 0)))
            place = i;
    const wide largest = *matrix_at(v, place, 0);
    const wide divisor =
        largest / cabsl(largest) * matrix_norm(v) * (keeps_sign && creall(largest) < 0 ? -1 : 1);
    for (int64_t i = 0; i < v.rows; i++)
        *matrix_at(v, i, 0) /= divisor;
    *matrix_at(v, place, 0) = creall(*matrix_at(v, place, 0));
}

void matrix_eigenvectors(matrix t, matrix z, bool is_real, const wide *values, bool are_left,
                         matrix vectors, wide *spare)
{
    const int64_t n = t.rows;
    for (int64_t k = 0; k + 1 < n; k++)
        if (*matrix_at(t, k + 1, k) != 0)
            split_block(t, z, k);
    const long double least = fmaxl(matrix_norm(t) * LDBL_EPSILON, LDBL_MIN);
    for (int64_t j = 0; j < n; j++) {
        substitute(are_left ? matrix_transposed(t) : t, j, are_left ? 1 : -1, least, spare);
        for (int64_t i = 0; i < n; i++) {
            wide sum = 0;
            for (int64_t k = 0; k < n; k++)
                sum += *matrix_at(z, i, k) * (are_left ? conjl(spare[k]) : spare[k]);
            *matrix_at(vectors, i, j) = sum;
        }
        normalise(matrix_part(vectors, 0, j, n, 1), is_real);
        for (int64_t i = 0; is_real && cimagl(values[j]) <= 0 && i < n; i++)
            *matrix_at(vectors, i, j) = cimagl(values[j]) == 0
                                            ? creall(*matrix_at(vectors, i, j))
                                            : conjl(*matrix_at(vectors, i, j - 1));
    }
}
