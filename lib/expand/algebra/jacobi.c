/* Eigenvalues and singular values by Jacobi's rotations, which suit whole-array steps, and keep the
 * accuracy of small values. In a sweep every pair of columns turns once. Sweeps go on until one
 * finds nothing to do, which takes about five for a small matrix and twelve for a large one. */
#include "base/integer.h"
#include "expand/algebra/blocking.h"
#include "expand/algebra/rotations.h"
#include "expand/algebra/routines.h"
#include "expand/rules.h"

#include <math.h>

enum {
    MOST_SWEEPS = 60,
    MOST_COUNTED_VALUES = 8,
    MOST_TALL_ELEMENTS = 4096, /* that are rotated as they stand */
};

/* In round r, column i is paired with column (r - i) mod n. After n rounds every pair has met. */
static hlo_instruction *sweep_by_columns(hlo_builder *builder, iterate *state)
{
    const int64_t n = hlo_size(state->a, COLUMNS);
    hlo_instruction *excess = no_excess(builder, state->a, n);
    hlo_loop rounds = begin_loop(builder, "rotate", n);
    carry_iterate(&rounds, state);
    carry(&rounds, &excess);
    hlo_instruction *partner = subtract(builder, rounds.counter, column_numbers(builder, state->a));
    hlo_instruction *wrapped = plus(builder, partner, (double)n);
    partner = choose(builder, holds_number(builder, partner, HLO_LT, 0), wrapped, partner);
    const rotations turn = state->diagonal ? two_sided_round(builder, state, partner, noise_of(0))
                                           : one_sided_round(builder, state, partner);
    state->vectors = rotate_columns(builder, state->vectors, &turn);
    excess = combine(builder, HLO_MAXIMUM, excess, turn.excess);
    end_loop(&rounds);
    return excess;
}

typedef hlo_instruction *sweep_function(hlo_builder *builder, iterate *state);

/* A prediction takes as many as a random f32 matrix does, with the last, which finds nothing to do.
 */
static int64_t most_sweeps(const hlo_builder *builder, int64_t n)
{
    return builder->computation->module->has_made_up_data ? 2 + (int64_t)ceil(log2((double)n))
                                                          : MOST_SWEEPS;
}

static hlo_instruction *repeat_sweeps(hlo_builder *builder, iterate *state, sweep_function *sweep,
                                      int64_t n)
{
    state->vectors =
        identity_matrix(builder, hlo_type_of(state->a), HLO_LIST(hlo_size(state->a, BATCH), n, n));
    hlo_loop sweeps = begin_loop(builder, "sweep", most_sweeps(builder, n));
    carry_iterate(&sweeps, state);
    hlo_instruction *is_material = holds_number(builder, sweep(builder, state), HLO_GT, 0);
    return end_loop_where(&sweeps, reduce_along(builder, HLO_OR, is_material, COLUMNS));
}

/* Sweeps the matrices until they settle, and says which did not. The zeros that fill the last
 * blocks never turn, and each sweep leaves them in their place. */
static hlo_instruction *settle(hlo_builder *builder, iterate *state)
{
    const int64_t n = hlo_size(state->a, COLUMNS), size = round_up(n, panel_width(state->a));
    if (n <= panel_width(state->a))
        return repeat_sweeps(builder, state, sweep_by_columns, n);

    state->a = padded_to(builder, adjoint(builder, state->a), ROWS, size);
    if (state->diagonal) {
        state->a = padded_to(builder, state->a, COLUMNS, size);
        state->diagonal = padded_to(builder, state->diagonal, COLUMNS, size);
    }
    hlo_instruction *is_unsettled = repeat_sweeps(builder, state, sweep_by_blocks, size);
    state->a = adjoint(builder, take_rows(builder, state->a, 0, n));
    state->vectors = take_columns(builder, take_rows(builder, state->vectors, 0, n), 0, n);
    state->vectors = adjoint(builder, state->vectors);
    if (state->diagonal)
        state->diagonal = take_columns(builder, state->diagonal, 0, n);
    return is_unsettled;
}

/* Sorts a row of values, and returns where each came from. A few are placed by counting those that
 * go before each, which one thread can do. */
static hlo_instruction *sort_values(hlo_builder *builder, hlo_instruction **values,
                                    hlo_direction order)
{
    if (hlo_size(*values, COLUMNS) > MOST_COUNTED_VALUES)
        return sort_with_origins(builder, values, COLUMNS, order);
    hlo_instruction *others = transposed(builder, *values);
    hlo_instruction *precedes = holds(builder, others, HLO_EQ, *values);
    precedes = both(builder, precedes, where_row(builder, precedes, HLO_LT));
    precedes = either(builder, precedes, holds(builder, others, order, *values));
    hlo_instruction *places =
        reduce_along(builder, HLO_ADD, hlo_convert(builder, precedes, HLO_S32), ROWS);
    hlo_instruction *lands = where(builder, places, COLUMNS, HLO_EQ, transposed(builder, places));
    hlo_instruction *origins = first_where(builder, lands, ROWS);
    *values = gather_along(builder, *values, origins, COLUMNS);
    return origins;
}

factors factor_hermitian(hlo_builder *builder, hlo_instruction *a)
{
    hlo_instruction *d = real_part(builder, diagonal(builder, a, hlo_size(a, ROWS)));
    a = triangle(builder, a, HLO_GT);
    hlo_instruction *scale = matrix_scale(builder, a);
    scale = combine(builder, HLO_MAXIMUM, scale, matrix_scale(builder, d));

    iterate state = {.a = divide(builder, add(builder, a, adjoint(builder, a)), scale)};
    state.diagonal = divide(builder, d, scale);
    factors result = {.info = iteration_info(builder, scale, settle(builder, &state))};
    hlo_instruction *order = sort_values(builder, &state.diagonal, HLO_LT);
    result.values = multiply(builder, state.diagonal, scale);
    result.right = gather_along(builder, state.vectors, order, COLUMNS);
    return result;
}

/* The rounds leave a V = U S, with orthogonal columns whose lengths are the singular values. U is
 * the Q of that, which is orthogonal even where the lengths are zero, and can be made square.
 * The largest element is raised to 1 / roundoff^2, so that the squares use both halves of the
 * exponent's range. */
static factors orthogonalise(hlo_builder *builder, hlo_instruction *a, int64_t width)
{
    hlo_instruction *scale = matrix_scale(builder, a);
    const double raised = pow(roundoff(hlo_type_of(a)), -2);
    iterate state = {.a = times(builder, divide(builder, a, scale), raised)};
    factors result = {.info = iteration_info(builder, scale, settle(builder, &state))};

    hlo_instruction *squares =
        reduce_along(builder, HLO_ADD, squared_magnitude(builder, state.a), ROWS);
    hlo_instruction *order = sort_values(builder, &squares, HLO_GT);
    hlo_instruction *lengths = times(builder, square_root(builder, squares), 1 / raised);
    result.values = multiply(builder, lengths, scale);

    const factors qr = factor_qr(builder, gather_along(builder, state.a, order, COLUMNS));
    result.left = form_q(builder, qr, width);
    hlo_instruction *r = real_part(builder, diagonal(builder, qr.matrix, hlo_size(a, COLUMNS)));
    hlo_instruction *v = gather_along(builder, state.vectors, order, COLUMNS);
    result.right = negated_where(builder, holds_number(builder, r, HLO_LT, 0), v);
    return result;
}

/* A tall matrix is first reduced to its R. QR disturbs each column in proportion to its own length,
 * so that costs small values nothing. */
factors factor_singular(hlo_builder *builder, hlo_instruction *a, bool full_matrices)
{
    const int64_t m = hlo_size(a, ROWS), n = hlo_size(a, COLUMNS), width = full_matrices ? m : n;
    if (m < 2 * n || m * n <= MOST_TALL_ELEMENTS)
        return orthogonalise(builder, a, width);
    const factors qr = factor_qr(builder, a);
    factors result =
        orthogonalise(builder, triangle(builder, take_rows(builder, qr.matrix, 0, n), HLO_LE), n);
    hlo_instruction *u = padded_to(builder, result.left, ROWS, m);
    if (full_matrices) {
        hlo_instruction *identity =
            identity_matrix(builder, hlo_type_of(a), HLO_LIST(hlo_size(a, BATCH), m, m));
        u = joined(builder, u, take_columns(builder, identity, n, m), COLUMNS);
    }
    result.left = apply_q(builder, qr, u, false);
    return result;
}
