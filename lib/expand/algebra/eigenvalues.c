/* The Schur form and the eigenvectors of a general matrix: what comes before and after the QR
 * algorithm. The steps are those of LAPACK's gees and geev. */
#include "expand/algebra/schur.h"
#include "expand/rules.h"

#include <math.h>

enum { MOST_BALANCING_SWEEPS = 100 };

/* A row with nothing off the diagonal holds an eigenvalue, and is moved to the bottom; a column of
 * that kind goes to the left; and so on among the others. Such eigenvalues are then exact, however
 * ill conditioned. Returns a row of keys to sort by, which are 0 for those that stay. */
static hlo_instruction *isolate_eigenvalues(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t n = hlo_size(a, ROWS);
    hlo_instruction *links = holds_number(builder, a, HLO_NE, 0);
    links = both(builder, links, where_row(builder, a, HLO_NE));
    hlo_instruction *keys = hlo_splat(builder, HLO_S32, HLO_LIST(hlo_size(a, BATCH), 1, n), 0);
    hlo_loop rounds = begin_loop(builder, "isolate", n);
    carry(&rounds, &links);
    carry(&rounds, &keys);
    hlo_instruction *stays = holds_number(builder, keys, HLO_EQ, 0);
    hlo_instruction *in_row = reduce_along(builder, HLO_OR, both(builder, links, stays), COLUMNS);
    hlo_instruction *in_column =
        reduce_along(builder, HLO_OR, both(builder, links, transposed(builder, stays)), ROWS);
    hlo_instruction *left = plus(builder, rounds.counter, (double)-n);
    hlo_instruction *moved = choose(builder, in_column, keys, left);
    hlo_instruction *bottom = negated(builder, left);
    moved = choose(builder, transposed(builder, in_row), moved, bottom);
    moved = choose(builder, stays, moved, keys);
    hlo_instruction *has_moved = holds(builder, moved, HLO_NE, keys);
    keys = moved;
    end_loop_while(&rounds, hlo_reduce(builder, HLO_OR, has_moved, HLO_LIST(BATCH, ROWS, COLUMNS)));
    return keys;
}

/* Element (i, j) times scales[j] / scales[i]. */
static hlo_instruction *rescaled(hlo_builder *builder, hlo_instruction *a, hlo_instruction *of_rows,
                                 hlo_instruction *of_columns)
{
    return multiply(builder, a, divide(builder, of_columns, of_rows));
}

/* Powers of two, as a row, that make each row of `a` about as long as its column. That can shrink
 * the norm, and with it the errors, by many orders, as it does for the companion matrix of a
 * polynomial. Each stays within half of the exponent's range, so that their ratios are finite. */
static hlo_instruction *balance(hlo_builder *builder, hlo_instruction *a)
{
    const hlo_type real = hlo_real_type(hlo_type_of(a));
    const int64_t batch = hlo_size(a, BATCH), n = hlo_size(a, ROWS);
    const double least = sqrt(least_normal(real));
    hlo_instruction *scales = hlo_splat(builder, real, HLO_LIST(batch, 1, n), 1);
    hlo_loop sweeps = begin_loop(builder, "balance", MOST_BALANCING_SWEEPS);
    carry(&sweeps, &a);
    carry(&sweeps, &scales);
    hlo_instruction *before = scales;

    hlo_loop rows = begin_loop(builder, "balance_row", n);
    carry(&rows, &a);
    carry(&rows, &scales);
    hlo_instruction *i = rows.counter, *own = slice_at(builder, scales, COLUMNS, i);
    hlo_instruction *column = transposed(builder, slice_at(builder, a, COLUMNS, i));
    hlo_instruction *c = lengths_along(builder, rescaled(builder, column, scales, own), COLUMNS);
    hlo_instruction *r = lengths_along(
        builder, rescaled(builder, slice_at(builder, a, ROWS, i), own, scales), COLUMNS);
    hlo_instruction *factor = square_root(builder, times(builder, r, 2));
    factor = power_of_two_below(builder, divide(builder, factor, square_root(builder, c)));
    hlo_instruction *sum = multiply(builder, c, factor);
    sum = add(builder, sum, divide(builder, r, factor));
    hlo_instruction *gains = holds(builder, sum, HLO_LT, times(builder, add(builder, c, r), 0.95));
    gains = both(builder, gains, holds_number(builder, r, HLO_GT, 0));
    hlo_instruction *next =
        combine_number(builder, HLO_MAXIMUM, multiply(builder, own, factor), least);
    next = combine_number(builder, HLO_MINIMUM, next, 1 / least);
    scales = update_at(builder, scales, COLUMNS, i, choose(builder, gains, next, own));
    end_loop(&rows);

    end_loop_while(&sweeps, hlo_reduce(builder, HLO_OR, holds(builder, scales, HLO_NE, before),
                                       HLO_LIST(BATCH, ROWS, COLUMNS)));
    return scales;
}

/* The Schur form of D^-1 P^T a P D / scale, where P is a permutation and D is diagonal. */
typedef struct {
    schur_form form;
    hlo_instruction *scale, *info;
    hlo_instruction *balancing; /* D, as a column; or NULL */
    hlo_instruction *places;    /* where P^T takes each row, as a column */
} decomposition;

static decomposition decompose(hlo_builder *builder, hlo_instruction *a, bool balances)
{
    hlo_instruction *keys = isolate_eigenvalues(builder, a);
    hlo_instruction *order = sort_with_origins(builder, &keys, COLUMNS, HLO_LT);
    a = gather_along(builder, a, order, COLUMNS);
    a = gather_along(builder, a, transposed(builder, order), ROWS);
    decomposition found = {
        .places = transposed(builder, sort_with_origins(builder, &order, COLUMNS, HLO_LT))};
    if (balances) {
        hlo_instruction *stays = holds_number(builder, keys, HLO_EQ, 0);
        stays = both(builder, stays, transposed(builder, stays));
        hlo_instruction *scales = balance(builder, choose_number(builder, stays, a, 0));
        found.balancing = transposed(builder, scales);
        a = rescaled(builder, a, found.balancing, scales);
    }
    found.scale = matrix_scale(builder, a);
    found.form = find_schur_form(builder, divide(builder, a, found.scale));
    found.info = iteration_info(builder, found.scale, found.form.has_failed);
    return found;
}

factors factor_schur(hlo_builder *builder, hlo_instruction *a)
{
    const decomposition found = decompose(builder, a, false);
    factors result = {.matrix = multiply(builder, found.form.t, found.scale), .info = found.info};
    result.values = schur_eigenvalues(builder, result.matrix);
    result.right = gather_along(builder, found.form.z, found.places, ROWS);
    return result;
}

/* The eigenvectors of an upper triangular matrix, by back substitution in all of them at once. A
 * repeated eigenvalue is taken to differ by a rounding. A vector is scaled down whenever an element
 * would pass 1, since those of a defective matrix grow without bound. */
static hlo_instruction *triangular_eigenvectors(hlo_builder *builder, hlo_instruction *t)
{
    const int64_t n = hlo_size(t, ROWS);
    const double unit = 2 * roundoff(hlo_type_of(t));
    hlo_instruction *values = diagonal(builder, t, n);
    hlo_instruction *x = identity_matrix(builder, hlo_type_of(t), hlo_sizes(t));
    hlo_loop rows = begin_loop(builder, "eigenvectors", n);
    carry(&rows, &t);
    carry(&rows, &values);
    carry(&rows, &x);
    hlo_instruction *i = plus(builder, negated(builder, rows.counter), (double)n - 1);
    hlo_instruction *row = transposed(builder, slice_at(builder, t, ROWS, i));
    hlo_instruction *sum = reduce_along(builder, HLO_ADD, multiply(builder, x, row), ROWS);
    hlo_instruction *gap = subtract(builder, values, slice_at(builder, values, COLUMNS, i));
    hlo_instruction *least =
        plus(builder, times(builder, pivot_size(builder, values), unit), pow(unit, 4));
    gap = choose(builder, holds(builder, pivot_size(builder, gap), HLO_LT, least), least, gap);

    hlo_instruction *element = divide(builder, sum, gap);
    hlo_instruction *excess = combine_number(builder, HLO_MAXIMUM, pivot_size(builder, element), 1);
    hlo_instruction *next = choose(builder, where(builder, x, ROWS, HLO_EQ, i), element, x);
    next = divide(builder, next, power_of_two_below(builder, excess));
    x = choose(builder, where(builder, x, COLUMNS, HLO_GT, i), next, x);
    end_loop(&rows);
    return x;
}

/* Gives each column the length 1, and makes its largest element real. */
static hlo_instruction *normalised(hlo_builder *builder, hlo_instruction *v, bool keeps_signs)
{
    v = divide(builder, v, lengths_along(builder, v, ROWS));
    hlo_instruction *sizes = squared_magnitude(builder, v);
    hlo_instruction *is_largest =
        holds(builder, sizes, HLO_EQ, reduce_along(builder, HLO_MAXIMUM, sizes, ROWS));
    hlo_instruction *place = first_where(builder, is_largest, ROWS);
    hlo_instruction *largest = gather_along(builder, v, place, ROWS);
    hlo_instruction *phase = divide(builder, largest, magnitude(builder, largest));
    if (keeps_signs)
        phase = negated_where(builder, holds_number(builder, real_part(builder, phase), HLO_LT, 0),
                              phase);
    v = multiply(builder, v, conjugate(builder, phase));
    hlo_instruction *real = real_part(builder, v);
    return choose(builder, where(builder, v, ROWS, HLO_EQ, place), real, v);
}

/* A real matrix has real vectors for its real eigenvalues, and conjugate ones for a pair. Packed,
 * a pair is the real and the imaginary part of its first. */
static hlo_instruction *of_real_matrix(hlo_builder *builder, hlo_instruction *v,
                                       hlo_instruction *values, bool packs_pairs)
{
    hlo_instruction *parts = hlo_unary(builder, HLO_IMAG, values), *real = real_part(builder, v);
    hlo_instruction *is_second = holds_number(builder, parts, HLO_LT, 0);
    hlo_instruction *previous = padded(builder, v, COLUMNS, 1, -1);
    if (packs_pairs)
        return choose(builder, is_second, hlo_unary(builder, HLO_IMAG, previous), real);
    v = choose(builder, holds_number(builder, parts, HLO_EQ, 0), real, v);
    return choose(builder, is_second, conjugate(builder, previous), v);
}

/* The left eigenvectors are the right ones of the adjoint, which in reverse is upper triangular. */
factors find_eigenvectors(hlo_builder *builder, hlo_instruction *a, bool packs_pairs)
{
    const bool is_real = !hlo_is_complex(hlo_type_of(a));
    const decomposition found = decompose(builder, a, true);
    hlo_instruction *values = schur_eigenvalues(builder, found.form.t);
    factors result = {.values = multiply(builder, values, found.scale), .info = found.info};
    const schur_form form = as_complex_form(builder, found.form);
    for (int side = 0; side < 2; side++) {
        const bool is_left = side == 0;
        hlo_instruction *v = triangular_eigenvectors(
            builder, is_left ? reversed(builder, adjoint(builder, form.t)) : form.t);
        v = product(builder, form.z, is_left ? reversed(builder, v) : v);
        v = combine(builder, is_left ? HLO_DIVIDE : HLO_MULTIPLY, v, found.balancing);
        v = normalised(builder, gather_along(builder, v, found.places, ROWS), is_real);
        *(is_left ? &result.left : &result.right) =
            is_real ? of_real_matrix(builder, v, values, packs_pairs) : v;
    }
    return result;
}
