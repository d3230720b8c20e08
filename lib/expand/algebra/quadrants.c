/* The rounds in which two blocks of columns meet, where block Jacobi spends most of its time.
 *
 * Column i of the first half always turns with column i of the second, and the second half moves
 * one place round between rounds, as in Brent and Luk's array. A square is kept as its four
 * quadrants. The elements at one place in those turn only among themselves, so a thread loads each
 * once, and needs no table of partners. */
#include "expand/algebra/rotations.h"

typedef struct {
    hlo_instruction *at[2][2];
} quadrants;

static hlo_instruction *half_of(hlo_builder *builder, hlo_instruction *a, int64_t axis, int which)
{
    const int64_t half = hlo_size(a, axis) / 2;
    return hlo_slice_along(builder, a, axis, which * half, (which + 1) * half);
}

static quadrants split(hlo_builder *builder, hlo_instruction *a)
{
    quadrants parts;
    for (int i = 0; i < 4; i++)
        parts.at[i / 2][i % 2] = half_of(builder, half_of(builder, a, ROWS, i / 2), COLUMNS, i % 2);
    return parts;
}

static hlo_instruction *join(hlo_builder *builder, const quadrants *parts)
{
    hlo_instruction *upper = joined(builder, parts->at[0][0], parts->at[0][1], COLUMNS);
    return joined(builder, upper, joined(builder, parts->at[1][0], parts->at[1][1], COLUMNS), ROWS);
}

static hlo_instruction *rolled(hlo_builder *builder, hlo_instruction *a, int64_t axis)
{
    hlo_instruction *rest = hlo_slice_along(builder, a, axis, 1, hlo_size(a, axis));
    return joined(builder, rest, hlo_slice_along(builder, a, axis, 0, 1), axis);
}

static void roll_second_half(hlo_builder *builder, quadrants *parts)
{
    for (int i = 0; i < 2; i++)
        parts->at[i][1] = rolled(builder, parts->at[i][1], COLUMNS);
    for (int i = 0; i < 2; i++)
        parts->at[1][i] = rolled(builder, parts->at[1][i], ROWS);
}

/* The two lines of each pair turn by sines that are minus each other's conjugates. */
static void turn_pair(hlo_builder *builder, hlo_instruction **first, hlo_instruction **second,
                      hlo_instruction *sine, hlo_instruction *versine)
{
    hlo_instruction *lines[] = {*first, *second}, **results[] = {first, second};
    for (int i = 0; i < 2; i++) {
        hlo_instruction *change = multiply(builder, lines[!i], sine);
        change = add(builder, change, multiply(builder, lines[i], versine));
        *results[i] = subtract(builder, lines[i], change);
        sine = negated(builder, conjugate(builder, sine));
    }
}

/* a = J^H a J, whose diagonal is kept apart, and where each pair's own element becomes zero. */
static void turn_square(hlo_builder *builder, quadrants *a, const rotations *turn)
{
    hlo_instruction *sine = adjoint(builder, turn->sine),
                    *versine = transposed(builder, turn->versine);
    for (int i = 0; i < 2; i++)
        turn_pair(builder, &a->at[i][0], &a->at[i][1], turn->sine, turn->versine);
    for (int i = 0; i < 2; i++)
        turn_pair(builder, &a->at[0][i], &a->at[1][i], sine, versine);
    for (int i = 0; i < 4; i++)
        a->at[i / 2][i % 2] = triangle(builder, a->at[i / 2][i % 2], HLO_NE);
}

/* I + e = (I + e) J. */
static void turn_change(hlo_builder *builder, quadrants *e, const rotations *turn)
{
    hlo_instruction *opposite = negated(builder, conjugate(builder, turn->sine));
    hlo_instruction *own[2][2] = {{turn->versine, opposite}, {turn->sine, turn->versine}};
    hlo_instruction *is_on = where_row(builder, e->at[0][0], HLO_EQ);
    for (int i = 0; i < 2; i++) {
        turn_pair(builder, &e->at[i][0], &e->at[i][1], turn->sine, turn->versine);
        for (int j = 0; j < 2; j++)
            e->at[i][j] =
                subtract(builder, e->at[i][j], choose_number(builder, is_on, own[i][j], 0));
    }
}

hlo_instruction *turn_across_halves(hlo_builder *builder, iterate *squares, double noise)
{
    const int64_t half = hlo_size(squares->a, ROWS) / 2;
    quadrants a = split(builder, squares->a),
              e = split(builder, hlo_splat_like(builder, squares->a, 0));
    hlo_instruction *first = half_of(builder, squares->diagonal, COLUMNS, 0);
    hlo_instruction *second = half_of(builder, squares->diagonal, COLUMNS, 1);
    hlo_instruction *excess = no_excess(builder, squares->a, half);

    hlo_loop rounds = begin_loop(builder, "rotate", half);
    for (int i = 0; i < 4; i++) {
        carry(&rounds, &a.at[i / 2][i % 2]);
        carry(&rounds, &e.at[i / 2][i % 2]);
    }
    carry(&rounds, &first);
    carry(&rounds, &second);
    carry(&rounds, &excess);
    roll_second_half(builder, &a);
    roll_second_half(builder, &e);
    column_pairs pairs = {.d = first, .other = rolled(builder, second, COLUMNS)};
    pairs.g = diagonal(builder, a.at[0][1], half);
    pairs.is_first = hlo_scalar(builder, HLO_PRED, true);
    const rotations turn = find_turns(builder, pairs, noise);
    first = subtract(builder, first, turn.shift);
    second = add(builder, pairs.other, turn.shift);
    excess = combine(builder, HLO_MAXIMUM, excess, turn.excess);
    turn_square(builder, &a, &turn);
    turn_change(builder, &e, &turn);
    end_loop(&rounds);

    squares->a = join(builder, &a);
    squares->vectors = join(builder, &e);
    squares->diagonal = joined(builder, first, second, COLUMNS);
    return excess;
}
