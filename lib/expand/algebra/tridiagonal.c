/* Tridiagonal solves, by elimination with partial pivoting: a row at a time if the systems are
 * short or many, and otherwise as a tree. */
#include "expand/algebra/routines.h"

/* With fewer rows, the tree's launches take longer than a thread does. With this many systems, a
 * thread for each fills the device. */
enum { LEAST_TREE_ROWS = 512, ENOUGH_SYSTEMS = 8192 };

/* An equation of a tridiagonal system is a row: the coefficients of three consecutive unknowns,
 * and then the right-hand sides. */
enum { BAND = 3 };

static hlo_instruction *coefficient(hlo_builder *builder, hlo_instruction *equation,
                                    int64_t position)
{
    return hlo_slice_along(builder, equation, COLUMNS, position, position + 1);
}

/* The same equation, starting from its second unknown. */
static hlo_instruction *without_first_unknown(hlo_builder *builder, hlo_instruction *equation)
{
    hlo_instruction *column = column_numbers(builder, equation);
    hlo_instruction *moved = hlo_pad_along(
        builder, equation, hlo_scalar(builder, hlo_type_of(equation), 0), COLUMNS, -1, 1);
    moved = choose_number(builder, holds_number(builder, column, HLO_LT, BAND - 1), moved, 0);
    return choose(builder, holds_number(builder, column, HLO_LT, BAND), moved, equation);
}

/* Makes equation j start at unknown j. Only two equations hold that unknown by then: the one with
 * the larger coefficient is kept, and eliminates it from the other, which is carried on. */
static hlo_instruction *make_upper(hlo_builder *builder, hlo_instruction *equations, int64_t n)
{
    hlo_instruction *zero = hlo_scalar(builder, hlo_type_of(equations), 0);
    hlo_instruction *later = hlo_pad_along(builder, equations, zero, ROWS, -1, 1);
    hlo_instruction *pending =
        without_first_unknown(builder, hlo_slice_along(builder, equations, ROWS, 0, 1));
    hlo_instruction *upper = stretch(builder, zero, hlo_sizes(equations));

    hlo_loop rows = begin_loop(builder, "eliminate", n);
    carry(&rows, &later);
    carry(&rows, &pending);
    carry(&rows, &upper);
    hlo_instruction *next = slice_at(builder, later, ROWS, rows.counter);
    hlo_instruction *next_size = pivot_size(builder, coefficient(builder, next, 0));
    hlo_instruction *swaps =
        holds(builder, next_size, HLO_GT, pivot_size(builder, coefficient(builder, pending, 0)));
    hlo_instruction *kept = choose(builder, swaps, next, pending);
    hlo_instruction *other = choose(builder, swaps, pending, next);
    hlo_instruction *pivot = coefficient(builder, kept, 0);
    hlo_instruction *ratio = divide(builder, coefficient(builder, other, 0), pivot);
    pending =
        without_first_unknown(builder, subtract(builder, other, multiply(builder, kept, ratio)));
    upper = update_at(builder, upper, ROWS, rows.counter, kept);
    end_loop(&rows);
    return upper;
}

/* A pivot so small that dividing by it would overflow is raised to `least`, or further if it must
 * be. */
static hlo_instruction *perturbed(hlo_builder *builder, hlo_instruction *pivot,
                                  hlo_instruction *dividends, hlo_instruction *least)
{
    hlo_instruction *safe =
        reduce_along(builder, HLO_MAXIMUM, magnitude(builder, dividends), COLUMNS);
    safe = times(builder, combine_number(builder, HLO_MAXIMUM, safe, 1),
                 least_normal(hlo_type_of(pivot)));
    hlo_instruction *raised = combine(builder, HLO_MAXIMUM, safe, least);
    raised =
        negated_where(builder, holds_number(builder, real_part(builder, pivot), HLO_LT, 0), raised);
    return choose(builder, holds(builder, magnitude(builder, pivot), HLO_LT, safe), raised, pivot);
}

static factors solve_in_turn(hlo_builder *builder, hlo_instruction *const *bands,
                             hlo_instruction *b, bool perturbs)
{
    const int64_t n = hlo_size(b, ROWS), width = hlo_size(b, COLUMNS);
    hlo_instruction *upper = make_upper(
        builder, hlo_concatenate(builder, HLO_OPERANDS(bands[0], bands[1], bands[2], b), COLUMNS),
        n);
    hlo_instruction *least = magnitude(builder, take_columns(builder, upper, 0, BAND));
    least =
        times(builder, reduce_matrix(builder, HLO_MAXIMUM, least), 2 * roundoff(hlo_type_of(b)));

    /* Back substitution, carrying the last two unknowns found. */
    hlo_instruction *x = hlo_splat_like(builder, b, 0);
    hlo_instruction *nearer = hlo_slice_along(builder, x, ROWS, 0, 1), *farther = nearer;
    hlo_loop rows = begin_loop(builder, "substitute", n);
    carry(&rows, &upper);
    carry(&rows, &x);
    carry(&rows, &nearer);
    carry(&rows, &farther);
    carry(&rows, &least);
    hlo_instruction *j = subtract(builder, hlo_scalar(builder, HLO_S32, n - 1), rows.counter);
    hlo_instruction *equation = slice_at(builder, upper, ROWS, j);
    hlo_instruction *rest = hlo_slice_along(builder, equation, COLUMNS, BAND, BAND + width);
    rest = subtract(builder, rest, multiply(builder, nearer, coefficient(builder, equation, 1)));
    rest = subtract(builder, rest, multiply(builder, farther, coefficient(builder, equation, 2)));
    farther = nearer;
    hlo_instruction *pivot = coefficient(builder, equation, 0);
    nearer = divide(builder, rest, perturbs ? perturbed(builder, pivot, rest, least) : pivot);
    x = update_at(builder, x, ROWS, j, nearer);
    end_loop(&rows);

    hlo_instruction *pivots = transposed(builder, coefficient(builder, upper, 0));
    return (factors){.matrix = x,
                     .info = first_failure(builder, holds_number(builder, pivots, HLO_EQ, 0))};
}

factors solve_tridiagonal(hlo_builder *builder, hlo_instruction *const *bands, hlo_instruction *b,
                          bool perturbs)
{
    const int64_t n = hlo_size(b, ROWS);
    hlo_instruction *row = row_numbers(builder, b), *columns[BAND];
    for (int i = 0; i < BAND; i++)
        columns[i] = transposed(builder, bands[i]);
    columns[0] = choose_number(builder, holds_number(builder, row, HLO_GT, 0), columns[0], 0);
    columns[2] =
        choose_number(builder, holds_number(builder, row, HLO_LT, (double)n - 1), columns[2], 0);
    if (perturbs || n < LEAST_TREE_ROWS || hlo_size(b, BATCH) >= ENOUGH_SYSTEMS)
        return solve_in_turn(builder, columns, b, perturbs);
    return reduce_cyclically(builder, columns, b);
}
