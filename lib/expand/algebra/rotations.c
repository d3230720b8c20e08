#include "expand/algebra/rotations.h"

#include <math.h>

void carry_iterate(hlo_loop *loop, iterate *state)
{
    carry(loop, &state->a);
    carry(loop, &state->vectors);
    if (state->diagonal)
        carry(loop, &state->diagonal);
}

double noise_of(int64_t terms)
{
    return 4 + sqrt((double)terms);
}

/* Roughly, for a test. */
static hlo_instruction *root_of_size(hlo_builder *builder, hlo_instruction *d)
{
    const double floor = pow(roundoff(hlo_type_of(d)), 4);
    d = combine_number(builder, HLO_MAXIMUM, magnitude(builder, d), floor);
    return multiply(builder, d, hlo_unary(builder, HLO_RSQRT, d));
}

/* A g that is lost in the rounding of its own two d's is taken as zero, and one within `noise`
 * times that is not material. So small columns turn as large ones do, down to a d of roundoff^4.
 * That floor ends the pursuit of a column that should be zero. No d or g is squared, which would
 * halve their range. */
rotations find_turns(hlo_builder *builder, column_pairs pairs, double noise)
{
    rotations turn = {0};
    hlo_instruction *size = magnitude(builder, pairs.g), *lost = root_of_size(builder, pairs.d);
    lost = multiply(builder, lost, root_of_size(builder, pairs.other));
    lost = times(builder, lost, roundoff(hlo_type_of(lost)));
    turn.excess = subtract(builder, size, times(builder, lost, noise));

    /* The smaller root, for an angle of 45 degrees at most: conj g / (h +- sqrt(h^2 + |g|^2)). */
    hlo_instruction *h = times(builder, subtract(builder, pairs.other, pairs.d), 0.5);
    hlo_instruction *radius = hypotenuse(builder, h, size);
    hlo_instruction *is_tied = holds_number(builder, h, HLO_EQ, 0);
    hlo_instruction *is_lower =
        choose(builder, is_tied, pairs.is_first, holds_number(builder, h, HLO_GT, 0));
    hlo_instruction *divisor =
        add(builder, h, choose(builder, is_lower, radius, negated(builder, radius)));
    hlo_instruction *tangent = divide(builder, conjugate(builder, pairs.g), divisor);
    tangent = choose_number(builder, holds(builder, size, HLO_GT, lost), tangent, 0);

    hlo_instruction *cosine;
    root_and_inverse(builder, plus(builder, squared_magnitude(builder, tangent), 1), &cosine);
    turn.sine = multiply(builder, tangent, cosine);
    turn.versine = divide(builder, squared_magnitude(builder, turn.sine), plus(builder, cosine, 1));
    turn.shift = real_part(builder, multiply(builder, tangent, pairs.g));
    return turn;
}

/* The two columns of a pair must agree exactly, so both take the first one's g. */
static rotations find_rotations(hlo_builder *builder, hlo_instruction *partner, hlo_instruction *d,
                                hlo_instruction *g, double noise)
{
    hlo_instruction *i = column_numbers(builder, d);
    column_pairs pairs = {.d = d, .other = gather_along(builder, d, partner, COLUMNS)};
    pairs.is_first = holds(builder, i, HLO_LT, partner);
    g = choose(builder, pairs.is_first, g,
               conjugate(builder, gather_along(builder, g, partner, COLUMNS)));
    pairs.g = choose_number(builder, holds(builder, i, HLO_NE, partner), g, 0);
    rotations turn = find_turns(builder, pairs, noise);
    turn.partner = partner;
    return turn;
}

hlo_instruction *no_excess(hlo_builder *builder, const hlo_instruction *a, int64_t columns)
{
    return hlo_splat(builder, hlo_real_type(hlo_type_of(a)),
                     HLO_LIST(hlo_size(a, BATCH), 1, columns), -1);
}

hlo_instruction *rotate_columns(hlo_builder *builder, hlo_instruction *a, const rotations *turn)
{
    hlo_instruction *change =
        multiply(builder, gather_along(builder, a, turn->partner, COLUMNS), turn->sine);
    return subtract(builder, a, add(builder, change, multiply(builder, a, turn->versine)));
}

rotations two_sided_round(hlo_builder *builder, iterate *state, hlo_instruction *partner,
                          double noise)
{
    hlo_instruction *a = state->a;
    hlo_instruction *g = conjugate(builder, gather_along(builder, a, partner, ROWS));
    const rotations turn = find_rotations(builder, partner, state->diagonal, g, noise);
    state->diagonal = subtract(builder, state->diagonal, turn.shift);

    /* J^H turns the rows as the conjugates of the columns' turns. */
    hlo_instruction *is_outside = where(builder, a, ROWS, HLO_NE, partner);
    is_outside = both(builder, is_outside, where_row(builder, a, HLO_NE));
    a = adjoint(builder, rotate_columns(builder, a, &turn));
    a = adjoint(builder, rotate_columns(builder, a, &turn));
    state->a = choose_number(builder, is_outside, a, 0);
    return turn;
}

rotations one_sided_round(hlo_builder *builder, iterate *state, hlo_instruction *partner)
{
    hlo_instruction *a = state->a, *others = gather_along(builder, a, partner, COLUMNS);
    hlo_instruction *d = reduce_along(builder, HLO_ADD, squared_magnitude(builder, a), ROWS);
    hlo_instruction *g =
        reduce_along(builder, HLO_ADD, multiply(builder, conjugate(builder, a), others), ROWS);
    const rotations turn = find_rotations(builder, partner, d, g, noise_of(hlo_size(a, ROWS)));
    state->a = rotate_columns(builder, a, &turn);
    return turn;
}
