/* Reflections, their products, and the factorisations that take one on each trip of a loop. */
#include "expand/algebra/householder.h"

#include "base/integer.h"
#include "expand/algebra/blocking.h"

/* Reflections are applied singly to a matrix that can stay on chip, and if they are few. */
enum { MOST_BYTES_ON_CHIP = 1 << 16, MOST_SINGLE_REFLECTIONS = 4 };

/* Zeros, a one at position j, and then what `x` has after that. */
static hlo_instruction *reflector(hlo_builder *builder, hlo_instruction *x, int64_t axis,
                                  hlo_instruction *j)
{
    hlo_instruction *unit =
        hlo_convert(builder, where(builder, x, axis, HLO_EQ, j), hlo_type_of(x));
    return choose(builder, where(builder, x, axis, HLO_GT, j), x, unit);
}

static hlo_instruction *has_sign_bit(hlo_builder *builder, hlo_instruction *x)
{
    const hlo_type integer = hlo_integer_type(HLO_SIGNED, hlo_type_bits(hlo_type_of(x)));
    return holds_number(builder, hlo_bitcast_convert(builder, x, integer), HLO_LT, 0);
}

/* With alpha = x[j], tau = (beta - alpha) / beta and v = x / (alpha - beta). If x has the wanted
 * form already, tau is 0. It is scaled first, so that no square overflows or vanishes. */
reflection find_reflection(hlo_builder *builder, hlo_instruction *x, int64_t axis,
                           hlo_instruction *j)
{
    hlo_instruction *alpha = slice_at(builder, x, axis, j), *given = real_part(builder, alpha);
    hlo_instruction *active = choose_number(builder, where(builder, x, axis, HLO_GE, j), x, 0);
    hlo_instruction *wanted =
        choose_number(builder, where(builder, x, axis, HLO_EQ, j), real_part(builder, x), 0);
    const scaled_squares squares =
        sum_squares(builder, active, axis, holds(builder, active, HLO_NE, wanted));
    hlo_instruction *reflects = holds_number(builder, squares.count, HLO_NE, 0);
    hlo_instruction *length = square_root(builder, squares.sum);
    hlo_instruction *minus_beta = negated_where(builder, has_sign_bit(builder, given), length);
    hlo_instruction *gap = add(builder, multiply(builder, alpha, squares.factor), minus_beta);

    hlo_instruction *shrinks = choose_number(builder, reflects, reciprocal(builder, gap), 0);
    reflection found = {.v = multiply(builder, multiply(builder, x, squares.factor), shrinks)};
    found.v = reflector(builder, found.v, axis, j);
    found.tau = choose_number(builder, reflects, divide(builder, gap, minus_beta), 0);
    hlo_instruction *beta = negated(builder, divide(builder, minus_beta, squares.factor));
    beta = choose(builder, reflects, beta, given);
    found.stored = choose(builder, where(builder, x, axis, HLO_GT, j), found.v, x);
    found.stored = choose(builder, where(builder, x, axis, HLO_EQ, j), beta, found.stored);
    return found;
}

hlo_instruction *reflect(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                         const reflection *by)
{
    hlo_instruction *projection =
        reduce_along(builder, HLO_ADD, multiply(builder, a, conjugate(builder, by->v)), axis);
    projection = multiply(builder, projection, conjugate(builder, by->tau));
    return subtract(builder, a, multiply(builder, by->v, projection));
}

/* Each row of a H is H^T times that row, and H^T is the adjoint of conj(H). */
hlo_instruction *reflect_from_right(hlo_builder *builder, hlo_instruction *a, const reflection *by)
{
    reflection conjugated = {.v = adjoint(builder, by->v)};
    conjugated.tau = conjugate(builder, by->tau);
    return reflect(builder, a, COLUMNS, &conjugated);
}

/* Q c = c - V y. The reflections act in turn, so y[i] = tau[i] v[i]^H (c - the sum of v[k] y[k]
 * over those that came before), which is a triangular system. */
hlo_instruction *reflect_by_panel(hlo_builder *builder, factors panel, hlo_instruction *j,
                                  hlo_instruction *c, bool is_adjoint)
{
    hlo_instruction *starts = add(builder, column_numbers(builder, panel.matrix), j);
    hlo_instruction *v = reflector(builder, panel.matrix, ROWS, starts);
    hlo_instruction *across = adjoint(builder, v);
    hlo_instruction *taus = (is_adjoint ? adjoint : transposed)(builder, panel.values);
    hlo_instruction *overlaps = multiply(builder, product(builder, across, v), taus);
    hlo_instruction *y = multiply(builder, product(builder, across, c), taus);
    y = solve_triangular(builder, overlaps, y,
                         (triangle_form){.is_upper = !is_adjoint, .has_unit_diagonal = true});
    return less_product(builder, c, v, y);
}

static int64_t matrix_bytes(const hlo_instruction *a)
{
    return hlo_size(a, ROWS) * hlo_size(a, COLUMNS) * hlo_type_bytes(hlo_type_of(a));
}

/* Q is H[0] H[1] ..., so its last reflection acts first. */
hlo_instruction *apply_q(hlo_builder *builder, factors qr, hlo_instruction *c, bool is_adjoint)
{
    const int64_t k = hlo_size(qr.values, COLUMNS);
    const bool is_single = k <= MOST_SINGLE_REFLECTIONS ||
                           (k <= panel_width(c) && matrix_bytes(c) <= MOST_BYTES_ON_CHIP);
    const int64_t width = is_single ? 1 : minimum(k, panel_width(c));
    const int64_t trips = ceiling_divide(k, width);
    qr.matrix = padded_to(builder, take_columns(builder, qr.matrix, 0, k), COLUMNS, trips * width);
    qr.values = padded_to(builder, qr.values, COLUMNS, trips * width);

    hlo_loop panels = begin_loop(builder, "apply_q", trips);
    carry(&panels, &qr.matrix);
    carry(&panels, &qr.values);
    carry(&panels, &c);
    hlo_instruction *j = times(builder, panels.counter, (double)(is_adjoint ? width : -width));
    j = plus(builder, j, (double)(is_adjoint ? 0 : (trips - 1) * width));
    factors panel = {.matrix = slices_at(builder, qr.matrix, COLUMNS, j, width)};
    panel.values = slices_at(builder, qr.values, COLUMNS, j, width);
    if (is_single) {
        reflection by = {.v = reflector(builder, panel.matrix, ROWS, j)};
        by.tau = is_adjoint ? panel.values : conjugate(builder, panel.values);
        c = reflect(builder, c, ROWS, &by);
    } else {
        c = reflect_by_panel(builder, panel, j, c, is_adjoint);
    }
    end_loop(&panels);
    return c;
}

hlo_instruction *form_q(hlo_builder *builder, factors qr, int64_t columns)
{
    const hlo_list sizes = HLO_LIST(hlo_size(qr.matrix, BATCH), hlo_size(qr.matrix, ROWS), columns);
    return apply_q(builder, qr, identity_matrix(builder, hlo_type_of(qr.matrix), sizes), false);
}

/* Room for the taus. */
static hlo_instruction *row_of_zeros(hlo_builder *builder, const hlo_instruction *a, int64_t length)
{
    return hlo_splat(builder, hlo_type_of(a), HLO_LIST(hlo_size(a, BATCH), 1, length), 0);
}

/* Step j of a QR, on the transpose `t`, where a column lies together. */
static void reflect_column(hlo_builder *builder, hlo_instruction **t, hlo_instruction **taus,
                           hlo_instruction *j)
{
    const reflection h = find_reflection(builder, slice_at(builder, *t, ROWS, j), COLUMNS, j);
    hlo_instruction *changes = where(builder, *t, ROWS, HLO_GT, j);
    changes = both(builder, changes, where(builder, *t, COLUMNS, HLO_GE, j));
    *t = choose(builder, changes, reflect(builder, *t, COLUMNS, &h), *t);
    *t = choose(builder, where(builder, *t, ROWS, HLO_EQ, j), h.stored, *t);
    *taus = update_at(builder, *taus, COLUMNS, j, h.tau);
}

factors reflect_columns(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t k = minimum(hlo_size(a, ROWS), hlo_size(a, COLUMNS));
    hlo_instruction *taus = row_of_zeros(builder, a, k), *t = transposed(builder, a);
    hlo_loop columns = begin_loop(builder, "qr", k);
    carry(&columns, &t);
    carry(&columns, &taus);
    reflect_column(builder, &t, &taus, columns.counter);
    end_loop(&columns);
    return (factors){.matrix = transposed(builder, t), .values = taus};
}

/* The columns' lengths are found anew on each trip. That costs no more than the reflection does,
 * and has none of the cancellation of keeping them up to date. */
factors factor_pivoted_qr(hlo_builder *builder, hlo_instruction *a, hlo_instruction *is_fixed)
{
    const int64_t n = hlo_size(a, COLUMNS), k = minimum(hlo_size(a, ROWS), n);
    hlo_instruction *order = hlo_iota(builder, HLO_S32, hlo_sizes(is_fixed), COLUMNS);
    hlo_loop moves = begin_loop(builder, "fix_columns", n);
    carry(&moves, &order);
    carry(&moves, &is_fixed);
    hlo_instruction *next =
        first_largest(builder, hlo_convert(builder, is_fixed, HLO_S32), moves.counter);
    order = swapped(builder, order, COLUMNS, moves.counter, next);
    is_fixed = swapped(builder, is_fixed, COLUMNS, moves.counter, next);
    end_loop(&moves);

    hlo_instruction *taus = row_of_zeros(builder, a, k);
    hlo_instruction *t = transposed(builder, gather_along(builder, a, order, COLUMNS));
    hlo_loop columns = begin_loop(builder, "pivoted_qr", k);
    carry(&columns, &t);
    carry(&columns, &taus);
    carry(&columns, &order);
    carry(&columns, &is_fixed);
    hlo_instruction *j = columns.counter;
    hlo_instruction *rest = choose_number(builder, where(builder, t, COLUMNS, HLO_GE, j), t, 0);
    next = first_largest(builder, transposed(builder, lengths_along(builder, rest, COLUMNS)), j);
    next = choose(builder, slice_at(builder, is_fixed, COLUMNS, j), j, next);
    t = swapped(builder, t, ROWS, j, next);
    order = swapped(builder, order, COLUMNS, j, next);
    reflect_column(builder, &t, &taus, j);
    end_loop(&columns);
    factors result = {.matrix = transposed(builder, t), .values = taus};
    result.pivots = plus(builder, order, 1);
    return result;
}

/* a = H^H a H, where H takes column j to zeros below its subdiagonal. */
factors reduce_to_hessenberg(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t n = hlo_size(a, ROWS);
    if (n == 1)
        return (factors){.matrix = a};
    hlo_instruction *taus = row_of_zeros(builder, a, n - 1);
    hlo_loop columns = begin_loop(builder, "hessenberg", n - 1);
    carry(&columns, &a);
    carry(&columns, &taus);
    hlo_instruction *j = columns.counter, *x = slice_at(builder, a, COLUMNS, j);
    const reflection h = find_reflection(builder, x, ROWS, plus(builder, j, 1));
    hlo_instruction *next = reflect(builder, reflect_from_right(builder, a, &h), ROWS, &h);
    a = choose(builder, where(builder, a, COLUMNS, HLO_GT, j), next, a);
    a = choose(builder, where(builder, a, COLUMNS, HLO_EQ, j), h.stored, a);
    taus = update_at(builder, taus, COLUMNS, j, h.tau);
    end_loop(&columns);
    return (factors){.matrix = a, .values = taus};
}

/* The Hessenberg form of a Hermitian matrix is tridiagonal. */
factors reduce_to_tridiagonal(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t n = hlo_size(a, ROWS);
    hlo_instruction *is_below = where_row(builder, a, HLO_GT);
    hlo_instruction *is_on = where_row(builder, a, HLO_EQ);
    hlo_instruction *whole = choose(builder, is_below, a, adjoint(builder, a));
    factors result =
        reduce_to_hessenberg(builder, choose(builder, is_on, real_part(builder, a), whole));
    result.diagonal = real_part(builder, diagonal(builder, result.matrix, n));
    result.off_diagonal =
        take_columns(builder, real_part(builder, subdiagonal(builder, result.matrix)), 0, n - 1);
    result.matrix =
        choose(builder, is_on, result.diagonal, choose(builder, is_below, result.matrix, a));
    return result;
}
