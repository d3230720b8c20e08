/* Triangular solves, by substitution. No diagonal block is inverted, which would be faster, but
 * would multiply the backward error by that block's condition number. */
#include "base/integer.h"
#include "expand/algebra/blocking.h"
#include "expand/algebra/routines.h"

/* From so many right sides on, half a strip still fills the device. */
enum { MANY_COLUMNS = 2048, FEW_PANELS = 4 };

/* Where a loop that takes `step` rows on each trip has come to. An upper triangle is solved from
 * the bottom. */
static hlo_instruction *current_row(hlo_builder *builder, const hlo_loop *loop, int64_t step,
                                    triangle_form form)
{
    hlo_instruction *j = times(builder, loop->counter, (double)(form.is_upper ? -step : step));
    return plus(builder, j, (double)(form.is_upper ? (loop->trips - 1) * step : 0));
}

/* Gives `count` rows of x from row j on, and takes them out of `*b`. Each is x = b[j, :] / a[j, j],
 * and a[:, j] x leaves the other rows. `t` is the transpose of a, where a column lies together.
 * As in BLAS, the diagonal's reciprocals are found first, which takes them out of the chain. */
static hlo_instruction *substitute_group(hlo_builder *builder, hlo_instruction *t,
                                         hlo_instruction *inverses, hlo_instruction **b,
                                         hlo_instruction *j, int count, triangle_form form)
{
    hlo_instruction *columns = transposed(builder, slices_at(builder, t, ROWS, j, count));
    hlo_instruction *square = slices_at(builder, columns, ROWS, j, count);
    hlo_instruction *rows = slices_at(builder, *b, ROWS, j, count), *x[MOST_GROUP_ROWS];
    inverses = slices_at(builder, inverses, COLUMNS, j, count);
    for (int i = 0; i < count; i++)
        x[i] = take_rows(builder, rows, i, i + 1);
    const int step = form.is_upper ? -1 : 1;
    for (int i = form.is_upper ? count - 1 : 0; i >= 0 && i < count; i += step) {
        if (!form.has_unit_diagonal)
            x[i] = multiply(builder, x[i], element_of(builder, inverses, 0, i));
        for (int later = i + step; later >= 0 && later < count; later += step)
            x[later] =
                less_multiple(builder, x[later], element_of(builder, square, later, i), x[i]);
        *b = less_multiple(builder, *b, take_columns(builder, columns, i, i + 1), x[i]);
    }
    return as_group(builder, x, count);
}

/* The other triangle of `a` reaches only rows of `b` that are solved, and those are not read again.
 * One `a` may serve a batch of `b`. */
static hlo_instruction *substitute(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b,
                                   triangle_form form)
{
    const int64_t k = hlo_size(a, ROWS), grouped = rows_in_groups(k), rest = k - grouped;
    hlo_instruction *t = transposed(builder, a);
    hlo_instruction *inverses = reciprocal(builder, diagonal(builder, a, k));
    hlo_instruction *x = take_rows(builder, hlo_splat_like(builder, b, 0), 0, grouped);
    if (grouped) {
        hlo_loop groups = begin_loop(builder, "substitute", grouped / GROUP_ROWS);
        carry(&groups, &t);
        carry(&groups, &inverses);
        carry(&groups, &b);
        carry(&groups, &x);
        hlo_instruction *place = current_row(builder, &groups, GROUP_ROWS, form);
        hlo_instruction *j = plus(builder, place, (double)(form.is_upper ? rest : 0));
        x = update_at(builder, x, ROWS, place,
                      substitute_group(builder, t, inverses, &b, j, GROUP_ROWS, form));
        end_loop(&groups);
    }
    if (rest == 0)
        return x;
    hlo_instruction *j = hlo_scalar(builder, HLO_S32, (double)(form.is_upper ? 0 : grouped));
    hlo_instruction *last = substitute_group(builder, t, inverses, &b, j, (int)rest, form);
    return form.is_upper ? joined(builder, last, x, ROWS) : joined(builder, x, last, ROWS);
}

/* The columns of `b` are independent. Many of one matrix become a batch of pieces, so that a block
 * can have several, which share its loads of `a`. */
static hlo_instruction *solve_panel(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b,
                                    triangle_form form)
{
    enum { PIECE_COLUMNS = 32, LEAST_PIECES = 16 };
    const int64_t k = hlo_size(b, ROWS), n = hlo_size(b, COLUMNS);
    const int64_t count = ceiling_divide(n, PIECE_COLUMNS);
    if (hlo_size(b, BATCH) > 1 || count < LEAST_PIECES || rows_in_groups(k) == 0)
        return substitute(builder, a, b, form);
    const hlo_list swap = HLO_LIST(ROWS, BATCH, COLUMNS);
    b = padded_to(builder, b, COLUMNS, count * PIECE_COLUMNS);
    b = hlo_transpose(builder, hlo_reshape(builder, b, HLO_LIST(k, count, PIECE_COLUMNS)), swap);
    b = hlo_transpose(builder, substitute(builder, a, b, form), swap);
    return take_columns(builder, hlo_reshape(builder, b, HLO_LIST(1, k, count * PIECE_COLUMNS)), 0,
                        n);
}

/* A few panels are written out. Their products are then no larger than they need be, and no launch
 * has to find where the panel starts. */
static hlo_instruction *solve_few_panels(hlo_builder *builder, hlo_instruction *a,
                                         hlo_instruction *b, int64_t panel, triangle_form form)
{
    const int64_t n = hlo_size(a, ROWS);
    if (n == panel)
        return solve_panel(builder, a, b, form);
    const int64_t own = form.is_upper ? n - panel : 0, rest = form.is_upper ? 0 : panel;
    hlo_instruction *columns = take_columns(builder, a, own, own + panel);
    hlo_instruction *square = take_rows(builder, columns, own, own + panel);
    hlo_instruction *x =
        solve_panel(builder, square, take_rows(builder, b, own, own + panel), form);
    b = take_rows(builder, b, rest, rest + n - panel);
    b = less_product(builder, b, take_rows(builder, columns, rest, rest + n - panel), x);
    a = take_columns(builder, take_rows(builder, a, rest, rest + n - panel), rest,
                     rest + n - panel);
    hlo_instruction *others = solve_few_panels(builder, a, b, panel, form);
    return form.is_upper ? joined(builder, others, x, ROWS) : joined(builder, x, others, ROWS);
}

static hlo_instruction *solve_strip(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b,
                                    strip rows, triangle_form form)
{
    if (rows.width <= FEW_PANELS * rows.panel)
        return solve_few_panels(builder, a, b, rows.panel, form);
    hlo_loop panels = begin_loop(builder, "solve_panels", rows.width / rows.panel);
    carry(&panels, &a);
    carry(&panels, &b);
    hlo_instruction *j = current_row(builder, &panels, rows.panel, form);
    hlo_instruction *l = slices_at(builder, a, COLUMNS, j, rows.panel);
    hlo_instruction *x = slices_at(builder, b, ROWS, j, rows.panel);
    x = solve_panel(builder, slices_at(builder, l, ROWS, j, rows.panel), x, form);
    hlo_instruction *rest = less_product(builder, b, l, x);
    b = choose(builder, where(builder, b, ROWS, form.is_upper ? HLO_LT : HLO_GT, j), rest, b);
    b = with_panel(builder, b, ROWS, j, x);
    end_loop(&panels);
    return b;
}

/* A strip takes in all the rows that are solved when its turn comes. */
hlo_instruction *solve_triangular(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b,
                                  triangle_form form)
{
    const int64_t n = hlo_size(a, ROWS);
    const int fineness = hlo_size(b, COLUMNS) >= MANY_COLUMNS ? 2 : 1;
    hlo_instruction *x = hlo_splat_like(builder, b, 0);
    FOR_EACH_FINER_STRIP (rows, a, n, fineness) {
        const int64_t first = form.is_upper ? n - rows.start - rows.width : rows.start;
        const int64_t limit = first + rows.width;
        hlo_instruction *equations = take_rows(builder, a, first, limit);
        hlo_instruction *own = take_rows(builder, b, first, limit);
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
