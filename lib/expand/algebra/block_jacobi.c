/* Jacobi's method on a large matrix, so that most of its work is products. The rows are divided
 * into blocks, and the blocks meet in pairs as the players of a tournament do. A pair's turns
 * depend only on its square of the diagonal, so they are found on chip and multiplied together, and
 * then reach the whole matrix at once. */
#include "expand/algebra/blocking.h"
#include "expand/algebra/rotations.h"

/* Each pair of blocks as a matrix of the batch. */
static hlo_instruction *as_pairs(hlo_builder *builder, hlo_instruction *a, int64_t width)
{
    const int64_t pairs = hlo_size(a, BATCH) * hlo_size(a, ROWS) / width;
    return hlo_reshape(builder, a, HLO_LIST(pairs, width, hlo_size(a, COLUMNS)));
}

/* The first block stays, and the others move one place round the circle 1, 2, 4, ..., 5, 3. So
 * each has met each other when all are back where they began. */
static hlo_instruction *next_pairing(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                                     int64_t width)
{
    const int64_t blocks = 2 * hlo_size(a, axis) / width, batch = hlo_size(a, BATCH);
    const int64_t other = hlo_size(a, ROWS + COLUMNS - axis);
    hlo_instruction *split = hlo_reshape(builder, a,
                                         axis == ROWS ? HLO_LIST(batch, blocks, width / 2, other)
                                                      : HLO_LIST(batch, other, blocks, width / 2));
    hlo_instruction *place = positions_along(builder, split, axis, HLO_S32);
    hlo_instruction *is_odd =
        holds_number(builder, combine_number(builder, HLO_AND, place, 1), HLO_NE, 0);
    hlo_instruction *later = plus(builder, place, 2);
    later = choose_number(builder, holds_number(builder, later, HLO_LT, (double)blocks), later,
                          (double)blocks - 2);
    hlo_instruction *earlier = combine_number(builder, HLO_MAXIMUM, plus(builder, place, -2), 1);
    earlier = combine(builder, HLO_MINIMUM, earlier, place);
    split = gather_along(builder, split, choose(builder, is_odd, later, earlier), axis);
    return hlo_reshape(builder, split, hlo_sizes(a));
}

/* The squares of the diagonal, and `a` with others in their place. */
static hlo_instruction *diagonal_squares(hlo_builder *builder, hlo_instruction *a, int64_t width)
{
    const int64_t batch = hlo_size(a, BATCH), pairs = hlo_size(a, ROWS) / width;
    a = hlo_reshape(builder, a, HLO_LIST(batch, pairs, width, pairs, width));
    a = gather_along(builder, a, positions_along(builder, a, 1, HLO_S32), 3);
    return hlo_reshape(builder, a, HLO_LIST(batch * pairs, width, width));
}

static hlo_instruction *with_diagonal_squares(hlo_builder *builder, hlo_instruction *a,
                                              hlo_instruction *squares)
{
    const int64_t width = hlo_size(squares, ROWS);
    const int64_t batch = hlo_size(a, BATCH), pairs = hlo_size(a, ROWS) / width;
    hlo_instruction *split = hlo_reshape(builder, a, HLO_LIST(batch, pairs, width, pairs, width));
    squares = hlo_reshape(builder, squares, HLO_LIST(batch, pairs, width, 1, width));
    hlo_instruction *is_on =
        where(builder, split, 1, HLO_EQ, positions_along(builder, split, 3, HLO_S32));
    return hlo_reshape(builder, choose(builder, is_on, squares, split), hlo_sizes(a));
}

/* Turns the squares within each of their two blocks, in rounds in which column i meets column i xor
 * r. Their `vectors` become J - I, where the small turns of the last sweeps keep their digits. */
static hlo_instruction *turn_within_halves(hlo_builder *builder, iterate *squares, double noise)
{
    const int64_t half = hlo_size(squares->a, ROWS) / 2;
    squares->vectors = hlo_splat_like(builder, squares->a, 0);
    hlo_instruction *excess = no_excess(builder, squares->a, 2 * half);
    hlo_loop rounds = begin_loop(builder, "rotate", half - 1);
    carry_iterate(&rounds, squares);
    carry(&rounds, &excess);
    hlo_instruction *r = plus(builder, rounds.counter, 1);
    hlo_instruction *partner = combine(builder, HLO_XOR, column_numbers(builder, squares->a), r);
    const rotations turn = two_sided_round(builder, squares, partner, noise);

    hlo_instruction *e = squares->vectors;
    hlo_instruction *own = choose_number(builder, where_row(builder, e, HLO_EQ), turn.versine, 0);
    own = choose(builder, where(builder, e, ROWS, HLO_EQ, partner), turn.sine, own);
    squares->vectors = subtract(builder, rotate_columns(builder, e, &turn), own);
    excess = combine(builder, HLO_MAXIMUM, excess, turn.excess);
    end_loop(&rounds);
    return combine(builder, HLO_MAXIMUM, take_columns(builder, excess, 0, half),
                   take_columns(builder, excess, half, 2 * half));
}

/* J^H a, given J - I. */
static hlo_instruction *turn_rows(hlo_builder *builder, hlo_instruction *a, hlo_instruction *change)
{
    hlo_instruction *pairs = as_pairs(builder, a, hlo_size(change, ROWS));
    pairs = add(builder, pairs, product(builder, adjoint(builder, change), pairs));
    return hlo_reshape(builder, pairs, hlo_sizes(a));
}

/* A one-sided method takes its squares from the Gram matrix. That is made anew for each meeting, so
 * its errors can slow the iteration, but do not gather in the result. */
static hlo_instruction *meet(hlo_builder *builder, iterate *state, int64_t width, bool is_across)
{
    const int64_t batch = hlo_size(state->a, BATCH), n = hlo_size(state->a, ROWS);
    iterate squares;
    if (state->diagonal) {
        squares.a = diagonal_squares(builder, state->a, width);
        squares.diagonal =
            hlo_reshape(builder, state->diagonal, HLO_LIST(batch * n / width, 1, width));
    } else {
        hlo_instruction *pairs = as_pairs(builder, state->a, width);
        hlo_instruction *gram = product(builder, pairs, adjoint(builder, pairs));
        squares.a = triangle(builder, gram, HLO_NE);
        squares.diagonal = real_part(builder, diagonal(builder, gram, width));
    }
    const double noise = noise_of(state->diagonal ? 0 : hlo_size(state->a, COLUMNS));
    hlo_instruction *excess =
        (is_across ? turn_across_halves : turn_within_halves)(builder, &squares, noise);

    state->vectors = turn_rows(builder, state->vectors, squares.vectors);
    state->a = turn_rows(builder, state->a, squares.vectors);
    if (state->diagonal) {
        state->a = turn_rows(builder, adjoint(builder, state->a), squares.vectors);
        state->a = with_diagonal_squares(builder, state->a, squares.a);
        state->diagonal = hlo_reshape(builder, squares.diagonal, hlo_sizes(state->diagonal));
    }
    return hlo_reshape(builder, excess, HLO_LIST(batch, 1, n / 2));
}

hlo_instruction *sweep_by_blocks(hlo_builder *builder, iterate *state)
{
    const int64_t width = panel_width(state->a), blocks = 2 * hlo_size(state->a, ROWS) / width;
    hlo_instruction *excess = meet(builder, state, width, false);
    hlo_loop meetings = begin_loop(builder, "meet", blocks - 1);
    carry_iterate(&meetings, state);
    carry(&meetings, &excess);
    state->vectors = next_pairing(builder, state->vectors, ROWS, width);
    state->a = next_pairing(builder, state->a, ROWS, width);
    if (state->diagonal) {
        state->a = next_pairing(builder, state->a, COLUMNS, width);
        state->diagonal = next_pairing(builder, state->diagonal, COLUMNS, width);
    }
    excess = combine(builder, HLO_MAXIMUM, excess, meet(builder, state, width, true));
    end_loop(&meetings);
    return excess;
}
