/* Triangular solves, by substitution. No diagonal block is inverted, which would be faster, but
 * would multiply the backward error by that block's condition number. */
#include "expand/algebra/blocking.h"
#include "expand/algebra/routines.h"

/* Up to this many rows, a thread can keep a whole column of the right-hand sides. */
enum { MOST_ROWS_FOR_THREAD = 16 };

/* Where a loop that takes `step` rows on each trip has come to. An upper triangle is solved from
 * the bottom. */
static hlo_instruction *current_row(hlo_builder *builder, const hlo_loop *loop, int64_t step,
                                    triangle_form form)
{
    hlo_instruction *j = times(builder, loop->counter, (double)(form.is_upper ? -step : step));
    return plus(builder, j, (double)(form.is_upper ? (loop->trips - 1) * step : 0));
}

static hlo_instruction *where_unsolved(hlo_builder *builder, const hlo_instruction *b,
                                       hlo_instruction *j, triangle_form form)
{
    return where(builder, b, ROWS, form.is_upper ? HLO_LT : HLO_GT, j);
}

/* x = b[j, :] / a[j, j], and a[:, j] x leaves the rows that are still to be solved. */
static hlo_instruction *substitute(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b,
                                   triangle_form form)
{
    hlo_loop rows = begin_loop(builder, "substitute", hlo_size(a, ROWS));
    carry(&rows, &a);
    carry(&rows, &b);
    hlo_instruction *j = current_row(builder, &rows, 1, form);
    hlo_instruction *l = slice_at(builder, a, COLUMNS, j), *x = slice_at(builder, b, ROWS, j);
    if (!form.has_unit_diagonal)
        x = divide(builder, x, slice_at(builder, l, ROWS, j));
    hlo_instruction *rest = subtract(builder, b, multiply(builder, l, x));
    b = choose(builder, where_unsolved(builder, b, j, form), rest, b);
    b = choose(builder, where(builder, b, ROWS, HLO_EQ, j), x, b);
    end_loop(&rows);
    return b;
}

static hlo_instruction *solve_panel(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b,
                                    triangle_form form)
{
    if (hlo_size(a, ROWS) <= MOST_ROWS_FOR_THREAD)
        return substitute(builder, a, b, form);
    hlo_instruction *pieces = cut_into_pieces(builder, b);
    pieces = substitute(builder, for_each_piece(builder, a, pieces), pieces, form);
    return join_pieces(builder, pieces, b);
}

static hlo_instruction *solve_strip(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b,
                                    strip rows, triangle_form form)
{
    if (rows.width == rows.panel)
        return solve_panel(builder, a, b, form);
    hlo_loop panels = begin_loop(builder, "solve_panels", rows.width / rows.panel);
    carry(&panels, &a);
    carry(&panels, &b);
    hlo_instruction *j = current_row(builder, &panels, rows.panel, form);
    hlo_instruction *l = slices_at(builder, a, COLUMNS, j, rows.panel);
    hlo_instruction *x = slices_at(builder, b, ROWS, j, rows.panel);
    x = solve_panel(builder, slices_at(builder, l, ROWS, j, rows.panel), x, form);
    hlo_instruction *rest = less_product(builder, b, l, x);
    b = choose(builder, where_unsolved(builder, b, j, form), rest, b);
    b = with_panel(builder, b, ROWS, j, x);
    end_loop(&panels);
    return b;
}

/* A strip takes in all the rows that are solved when its turn comes. */
hlo_instruction *solve_triangular(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b,
                                  triangle_form form)
{
    const int64_t n = hlo_size(a, ROWS);
    hlo_instruction *x = b;
    FOR_EACH_STRIP (rows, a, n) {
        const int64_t first = form.is_upper ? n - rows.start - rows.width : rows.start;
        const int64_t limit = first + rows.width;
        hlo_instruction *equations = take_rows(builder, a, first, limit);
        hlo_instruction *own = take_rows(builder, x, first, limit);
        if (rows.start) {
            const int64_t solved = form.is_upper ? limit : 0;
            hlo_instruction *known = take_rows(builder, x, solved, solved + rows.start);
            own = less_product(
                builder, own, take_columns(builder, equations, solved, solved + rows.start), known);
        }
        own = solve_strip(builder, take_columns(builder, equations, first, limit), own, rows, form);
        x = with_part(builder, x, first, 0, own);
    }
    return x;
}
