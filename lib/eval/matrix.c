/* Factorizations and solves that end after a known number of steps. */
#include "eval/matrix.h"

#include "base/integer.h"

#include <math.h>

long double matrix_norm(matrix a)
{
    long double norm = 0;
    for (int64_t i = 0; i < a.rows; i++)
        for (int64_t j = 0; j < a.columns; j++)
            norm = hypotl(norm, cabsl(*matrix_at(a, i, j)));
    return norm;
}

void matrix_conjugate(matrix a)
{
    for (int64_t i = 0; i < a.rows; i++)
        for (int64_t j = 0; j < a.columns; j++)
            *matrix_at(a, i, j) = conjl(*matrix_at(a, i, j));
}

void matrix_set_identity(matrix a)
{
    for (int64_t i = 0; i < a.rows; i++)
        for (int64_t j = 0; j < a.columns; j++)
            *matrix_at(a, i, j) = i == j;
}

static void swap(wide *a, wide *b)
{
    const wide held = *a;
    *a = *b;
    *b = held;
}

void matrix_swap_rows(matrix a, int64_t first, int64_t second)
{
    for (int64_t j = 0; j < a.columns; j++)
        swap(matrix_at(a, first, j), matrix_at(a, second, j));
}

/* Real numbers stay real, even where they are infinite. */

static wide times(wide x, wide y)
{
    return cimagl(x) == 0 && cimagl(y) == 0 ? creall(x) * creall(y) : eval_multiply(x, y);
}

static wide over(wide x, wide y)
{
    return cimagl(x) == 0 && cimagl(y) == 0 ? creall(x) / creall(y) : x / y;
}

static long double pivot_size(wide x)
{
    return fabsl(creall(x)) + fabsl(cimagl(x));
}

/* Takes a multiple of row `from` off row `to`, from column `first` on. */
static void subtract_row(matrix a, int64_t to, wide factor, int64_t from, int64_t first)
{
    for (int64_t j = first; j < a.columns; j++)
        *matrix_at(a, to, j) -= times(factor, *matrix_at(a, from, j));
}

static void divide_row(matrix a, int64_t row, wide divisor)
{
    for (int64_t j = 0; j < a.columns; j++)
        *matrix_at(a, row, j) = over(*matrix_at(a, row, j), divisor);
}

int64_t matrix_cholesky(matrix a)
{
    for (int64_t i = 0; i < a.rows; i++) {
        for (int64_t j = 0; j <= i; j++) {
            wide rest = *matrix_at(a, i, j);
            for (int64_t k = 0; k < j; k++)
                rest -= times(*matrix_at(a, i, k), conjl(*matrix_at(a, j, k)));
            if (j == i && !(creall(rest) > 0))
                return i + 1;
            *matrix_at(a, i, j) = j == i ? sqrtl(creall(rest)) : over(rest, *matrix_at(a, j, j));
        }
    }
    return 0;
}

void matrix_update_cholesky(matrix r, wide *z)
{
    for (int64_t k = 0; k < r.rows; k++) {
        const long double length = hypotl(cabsl(*matrix_at(r, k, k)), cabsl(z[k]));
        const wide cosine = *matrix_at(r, k, k) / length, sine = z[k] / length;
        for (int64_t j = r.columns - 1; z[k] != 0 && j >= k; j--) {
            const wide held = *matrix_at(r, k, j);
            *matrix_at(r, k, j) = times(conjl(cosine), held) + times(conjl(sine), z[j]);
            z[j] = times(cosine, z[j]) - times(sine, held);
        }
    }
}

void matrix_solve_triangular(matrix a, bool lower, bool unit_diagonal, matrix b)
{
    for (int64_t solved = 0; solved < a.rows; solved++) {
        const int64_t i = lower ? solved : a.rows - 1 - solved;
        for (int64_t k = lower ? 0 : i + 1; k < (lower ? i : a.rows); k++)
            subtract_row(b, i, *matrix_at(a, i, k), k, 0);
        if (!unit_diagonal)
            divide_row(b, i, *matrix_at(a, i, i));
    }
}

/* A swap gives row i an entry two to the right of the diagonal, which takes over `below[i]`. */
int64_t matrix_solve_tridiagonal(wide *below, wide *diagonal, wide *above, matrix b,
                                 long double perturbation)
{
    int64_t info = 0;
    long double largest = 0;
    for (int64_t i = 0; i < b.rows; i++) {
        const bool is_last = i + 1 == b.rows;
        below[i] = 0;
        if (!is_last && pivot_size(below[i + 1]) > pivot_size(diagonal[i])) {
            swap(&diagonal[i], &below[i + 1]);
            swap(&above[i], &diagonal[i + 1]);
            swap(&below[i], &above[i + 1]);
            matrix_swap_rows(b, i, i + 1);
        }
        if (!info && diagonal[i] == 0)
            info = i + 1;
        largest = fmaxl(largest, cabsl(diagonal[i]));
        if (is_last)
            break;
        largest = fmaxl(largest, cabsl(above[i]));
        if (perturbation && diagonal[i] == 0)
            continue;
        const wide factor = over(below[i + 1], diagonal[i]);
        diagonal[i + 1] -= times(factor, above[i]);
        above[i + 1] -= times(factor, below[i]);
        subtract_row(b, i + 1, factor, i, 0);
    }
    for (int64_t i = b.rows - 1; i >= 0; i--) {
        if (i + 1 < b.rows)
            subtract_row(b, i, above[i], i + 1, 0);
        if (i + 2 < b.rows)
            subtract_row(b, i, below[i], i + 2, 0);
        divide_row(b, i, diagonal[i] == 0 ? perturbation * largest : diagonal[i]);
    }
    return info;
}

int64_t matrix_lu(matrix a, wide *pivots)
{
    int64_t info = 0;
    for (int64_t k = 0; k < minimum(a.rows, a.columns); k++) {
        int64_t best = k;
        for (int64_t i = k + 1; i < a.rows; i++)
            if (pivot_size(*matrix_at(a, i, k)) > pivot_size(*matrix_at(a, best, k)))
                best = i;
        pivots[k] = best + 1;
        matrix_swap_rows(a, k, best);
        const wide pivot = *matrix_at(a, k, k);
        if (!info && pivot == 0)
            info = k + 1;
        for (int64_t i = k + 1; pivot != 0 && i < a.rows; i++) {
            *matrix_at(a, i, k) = over(*matrix_at(a, i, k), pivot);
            subtract_row(a, i, *matrix_at(a, i, k), k, k + 1);
        }
    }
    return info;
}

wide matrix_make_reflector(matrix x)
{
    const wide head = *x.numbers;
    const long double tail = matrix_norm(matrix_part(x, x.rows > 1, 0, x.rows - 1, 1));
    if (tail == 0 && cimagl(head) == 0)
        return 0;
    const long double image = -copysignl(hypotl(cabsl(head), tail), creall(head));
    *x.numbers = image;
    for (int64_t i = 1; i < x.rows; i++)
        *matrix_at(x, i, 0) = over(*matrix_at(x, i, 0), head - image);
    return over(image - head, image);
}

void matrix_reflect(matrix v, wide tau, matrix a)
{
    for (int64_t j = 0; tau != 0 && j < a.columns; j++) {
        wide along = *matrix_at(a, 0, j);
        for (int64_t i = 1; i < a.rows; i++)
            along += times(conjl(*matrix_at(v, i, 0)), *matrix_at(a, i, j));
        along = times(tau, along);
        *matrix_at(a, 0, j) -= along;
        for (int64_t i = 1; i < a.rows; i++)
            *matrix_at(a, i, j) -= times(*matrix_at(v, i, 0), along);
    }
}

/* a H is the adjoint of H^H a^H. */
void matrix_reflect_from_right(matrix v, wide tau, matrix a)
{
    matrix_conjugate(a);
    matrix_reflect(v, conjl(tau), matrix_transposed(a));
    matrix_conjugate(a);
}

static matrix column_from(matrix a, int64_t row, int64_t column)
{
    return matrix_part(a, row, column, a.rows - row, 1);
}

/* Step k of a QR. Returns tau. */
static wide reflect_column(matrix a, int64_t k)
{
    const matrix v = column_from(a, k, k);
    const wide tau = matrix_make_reflector(v);
    matrix_reflect(v, conjl(tau), matrix_part(a, k, k + 1, v.rows, a.columns - k - 1));
    return tau;
}

void matrix_qr(matrix a, wide *taus)
{
    for (int64_t k = 0; k < minimum(a.rows, a.columns); k++)
        taus[k] = reflect_column(a, k);
}

static void swap_columns(matrix a, wide *pivots, int64_t first, int64_t second)
{
    matrix_swap_rows(matrix_transposed(a), first, second);
    swap(&pivots[first], &pivots[second]);
}

void matrix_pivoted_qr(matrix a, wide *pivots, wide *taus)
{
    int64_t fixed = 0;
    for (int64_t j = 0; j < a.columns; j++) {
        const bool is_fixed = pivots[j] != 0;
        pivots[j] = j + 1;
        if (is_fixed)
            swap_columns(a, pivots, j, fixed++);
    }
    for (int64_t k = 0; k < minimum(a.rows, a.columns); k++) {
        int64_t best = k;
        for (int64_t j = k + 1; k >= fixed && j < a.columns; j++)
            if (matrix_norm(column_from(a, k, j)) > matrix_norm(column_from(a, k, best)))
                best = j;
        swap_columns(a, pivots, k, best);
        taus[k] = reflect_column(a, k);
    }
}

void matrix_hessenberg(matrix a, wide *taus)
{
    const int64_t n = a.rows;
    for (int64_t k = 0; k + 1 < n; k++) {
        taus[k] = reflect_column(matrix_part(a, 1, 0, n - 1, n), k);
        matrix_reflect_from_right(column_from(a, k + 1, k), taus[k],
                                  matrix_part(a, 0, k + 1, n, n - k - 1));
    }
}

void matrix_apply_q(matrix reflectors, const wide *taus, int64_t count, bool is_adjoint, matrix c)
{
    for (int64_t step = 0; step < count; step++) {
        const int64_t k = is_adjoint ? step : count - 1 - step;
        matrix_reflect(column_from(reflectors, k, k), is_adjoint ? conjl(taus[k]) : taus[k],
                       matrix_part(c, k, 0, c.rows - k, c.columns));
    }
}

void matrix_form_q(matrix reflectors, const wide *taus, int64_t count, matrix q)
{
    matrix_set_identity(q);
    matrix_apply_q(reflectors, taus, count, false, q);
}
