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

/* The turns that make each [[d(i), g(i)], [conj g(i), d(partner)]] diagonal. A g that is lost in
 * the rounding of its own two d's is taken as zero, and one within `noise` times that is not
 * material. So small columns turn as large ones do, down to a d of roundoff^4. That floor ends the
 * pursuit of a column that should be zero. No d or g is squared, which would halve their range. */
static rotations find_rotations(hlo_builder *builder, hlo_instruction *partner, hlo_instruction *d,
                                hlo_instruction *g, double noise)
{
    const double unit = roundoff(hlo_type_of(d));
    rotations turn = {partner};
    hlo_instruction *i = column_numbers(builder, d);
    hlo_instruction *other = gather_along(builder, d, partner, COLUMNS);

    /* The two columns of a pair must agree exactly, so both take the first one's g. */
    hlo_instruction *is_first = holds(builder, i, HLO_LT, partner);
    g = choose(builder, is_first, g,
               conjugate(builder, gather_along(builder, g, partner, COLUMNS)));
    g = choose_number(builder, holds(builder, i, HLO_NE, partner), g, 0);
    hlo_instruction *size = hlo_unary(builder, HLO_ABS, g), *roots[] = {d, other};
    for (int side = 0; side < 2; side++) {
        hlo_instruction *magnitude = hlo_unary(builder, HLO_ABS, roots[side]);
        roots[side] = hlo_unary(builder, HLO_SQRT,
                                combine_number(builder, HLO_MAXIMUM, magnitude, pow(unit, 4)));
    }
    hlo_instruction *lost =
        combine_number(builder, HLO_MULTIPLY, multiply(builder, roots[0], roots[1]), unit);
    turn.is_material =
        holds(builder, size, HLO_GT, combine_number(builder, HLO_MULTIPLY, lost, noise));

    /* The smaller root, for an angle of 45 degrees at most: conj g / (h +- sqrt(h^2 + |g|^2)). */
    hlo_instruction *h = combine_number(builder, HLO_MULTIPLY, subtract(builder, other, d), 0.5);
    hlo_instruction *radius =
        hlo_unary(builder, HLO_ABS, hlo_binary(builder, HLO_COMPLEX, h, size));
    hlo_instruction *is_tied = holds_number(builder, h, HLO_EQ, 0);
    hlo_instruction *is_lower =
        choose(builder, is_tied, is_first, holds_number(builder, h, HLO_GT, 0));
    radius = choose(builder, is_lower, radius, hlo_unary(builder, HLO_NEGATE, radius));
    hlo_instruction *divisor = add(builder, h, radius);
    hlo_instruction *tangent = divide(builder, conjugate(builder, g), divisor);
    tangent = choose_number(builder, holds(builder, size, HLO_GT, lost), tangent, 0);

    hlo_instruction *secant =
        hlo_unary(builder, HLO_SQRT,
                  combine_number(builder, HLO_ADD, squared_magnitude(builder, tangent), 1));
    turn.sine = divide(builder, tangent, secant);
    hlo_instruction *versine = multiply(builder, squared_magnitude(builder, turn.sine), secant);
    turn.versine = divide(builder, versine, combine_number(builder, HLO_ADD, secant, 1));
    turn.shift = real_part(builder, multiply(builder, tangent, g));
    return turn;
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
