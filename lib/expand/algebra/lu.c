/* LU with partial pivoting. The pivots are LAPACK's: each is sought in its whole column. */
#include "base/integer.h"
#include "expand/algebra/blocking.h"
#include "expand/algebra/routines.h"
#include "hlo/lines.h"

/* A smaller panel has a loop, which a warp or a thread can run along with the work around it. */
enum { LEAST_KERNEL_ROWS = 64, LEAST_KERNEL_COLUMNS = 8 };

/* After the swap, l = a[:, j] / a[j, j], and l a[j, :] leaves what is below and to the right. The
 * loop works on the transpose, where a column lies together. The pivots count from 0. */
static factors eliminate_columns(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t k = minimum(hlo_size(a, ROWS), hlo_size(a, COLUMNS));
    hlo_instruction *pivots = hlo_splat(builder, HLO_S32, HLO_LIST(hlo_size(a, BATCH), 1, k), 0);
    hlo_instruction *t = transposed(builder, a);
    hlo_loop columns = begin_loop(builder, "lu", k);
    carry(&columns, &t);
    carry(&columns, &pivots);
    hlo_instruction *j = columns.counter, *l = slice_at(builder, t, ROWS, j);
    hlo_instruction *chosen = first_largest(builder, pivot_size(builder, l), j);
    pivots = update_at(builder, pivots, COLUMNS, j, chosen);

    hlo_instruction *u = gather_along(builder, t, chosen, COLUMNS);
    l = swapped(builder, l, COLUMNS, j, chosen);
    l = divide_if_possible(builder, l, slice_at(builder, u, ROWS, j));
    hlo_instruction *displaced = slice_at(builder, t, COLUMNS, j);
    t = choose(builder, where(builder, t, COLUMNS, HLO_EQ, chosen), displaced, t);
    t = choose(builder, where(builder, t, COLUMNS, HLO_EQ, j), u, t);

    hlo_instruction *next = subtract(builder, t, multiply(builder, u, l));
    next = choose(builder, where(builder, t, ROWS, HLO_EQ, j), l, next);
    hlo_instruction *changes = where(builder, t, ROWS, HLO_GE, j);
    t = choose(builder, both(builder, changes, where(builder, t, COLUMNS, HLO_GT, j)), next, t);
    end_loop(&columns);
    return (factors){.matrix = transposed(builder, t), .pivots = pivots};
}

/* The same by a kernel of its own, where there is one. */
static factors eliminate_panel(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t m = hlo_size(a, ROWS), k = hlo_size(a, COLUMNS);
    if (hlo_is_complex(hlo_type_of(a)) || m <= LEAST_KERNEL_ROWS || m > MAX_ELIMINATED_ROWS ||
        k < LEAST_KERNEL_COLUMNS)
        return eliminate_columns(builder, a);
    hlo_instruction *lines =
        hlo_build(builder, &(hlo_request){HLO_ELIMINATE, HLO_OPERANDS(transposed(builder, a))});
    hlo_instruction *numbers = hlo_convert(builder, take_rows(builder, lines, k, k + 2), HLO_S32);
    hlo_instruction *t = gather_along(builder, take_rows(builder, lines, 0, k),
                                      take_rows(builder, numbers, 1, 2), COLUMNS);
    factors result = {.matrix = transposed(builder, t)};
    result.pivots = take_columns(builder, take_rows(builder, numbers, 0, 1), 0, k);
    return result;
}

/* The row that each place holds after place first + i is swapped with pivots[i], for each i in
 * turn. Each place follows the swaps backwards, and needs nothing from the others. */
static hlo_instruction *follow_swaps(hlo_builder *builder, hlo_instruction *pivots,
                                     hlo_instruction *first, int64_t size)
{
    const int64_t k = hlo_size(pivots, COLUMNS);
    hlo_instruction *order =
        hlo_iota(builder, HLO_S32, HLO_LIST(hlo_size(pivots, BATCH), size, 1), ROWS);
    hlo_loop swaps = begin_loop(builder, "swap", k);
    carry(&swaps, &pivots);
    carry(&swaps, &first);
    carry(&swaps, &order);
    hlo_instruction *i = plus(builder, negated(builder, swaps.counter), (double)(k - 1));
    hlo_instruction *own = add(builder, first, i), *other = slice_at(builder, pivots, COLUMNS, i);
    hlo_instruction *is_other = holds(builder, order, HLO_EQ, other);
    order = choose(builder, holds(builder, order, HLO_EQ, own), other, order);
    order = choose(builder, is_other, own, order);
    end_loop(&swaps);
    return order;
}

hlo_instruction *permutation_from_pivots(hlo_builder *builder, hlo_instruction *pivots,
                                         int64_t size)
{
    hlo_instruction *is_in_range =
        holds_number(builder, hlo_convert(builder, pivots, HLO_U32), HLO_LT, (double)size);
    pivots = choose(builder, is_in_range, pivots, column_numbers(builder, pivots));
    return follow_swaps(builder, pivots, hlo_scalar(builder, HLO_S32, 0), size);
}

/* Eliminates the first columns of `a`. A panel is moved up to its diagonal, and the zeros that
 * follow it are never chosen as pivots, since they come last. */
static factors eliminate_strip(hlo_builder *builder, hlo_instruction *a, strip columns)
{
    if (hlo_size(a, COLUMNS) <= panel_width(a) && columns.width == columns.panel)
        return eliminate_panel(builder, a);
    const int64_t m = hlo_size(a, ROWS), k = columns.panel;
    hlo_instruction *pivots =
        hlo_splat(builder, HLO_S32, HLO_LIST(hlo_size(a, BATCH), 1, columns.width), 0);
    hlo_loop panels = begin_loop(builder, "lu_panels", columns.width / k);
    carry(&panels, &a);
    carry(&panels, &pivots);
    hlo_instruction *j = times(builder, panels.counter, (double)k);
    const factors panel =
        eliminate_panel(builder, moved_up(builder, slices_at(builder, a, COLUMNS, j, k), j));
    hlo_instruction *chosen = add(builder, panel.pivots, j);
    pivots = update_at(builder, pivots, COLUMNS, j, chosen);

    hlo_instruction *order = follow_swaps(builder, chosen, j, m);
    hlo_instruction *u = gather_along(builder, a, slices_at(builder, order, ROWS, j, k), ROWS);
    u = solve_triangular(builder, take_rows(builder, panel.matrix, 0, k), u,
                         (triangle_form){.has_unit_diagonal = true});
    a = gather_along(builder, a, order, ROWS);
    hlo_instruction *l = moved_down(builder, panel.matrix, j);
    hlo_instruction *next = with_panel(builder, less_product(builder, a, l, u), ROWS, j, u);
    next = with_panel(builder, next, COLUMNS, j, l);
    hlo_instruction *changes = where(builder, a, ROWS, HLO_GE, j);
    a = choose(builder, both(builder, changes, where(builder, a, COLUMNS, HLO_GE, j)), next, a);
    end_loop(&panels);
    return (factors){.matrix = a, .pivots = pivots};
}

factors factor_lu(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t m = hlo_size(a, ROWS), k = minimum(m, hlo_size(a, COLUMNS));
    hlo_instructions pivots = {0};
    FOR_EACH_STRIP (columns, a, k) {
        const int64_t start = columns.start;
        const factors done = eliminate_strip(builder, corner(builder, a, start, start), columns);
        a = with_part(builder, a, start, start, done.matrix);
        if (start) {
            hlo_instruction *order = permutation_from_pivots(builder, done.pivots, m - start);
            hlo_instruction *left =
                take_columns(builder, take_rows(builder, a, start, m), 0, start);
            a = with_part(builder, a, start, 0, gather_along(builder, left, order, ROWS));
        }
        PUSH(hlo_builder_memory(builder), &pivots, plus(builder, done.pivots, (double)start + 1));
    }
    factors result = {.matrix = a, .pivots = hlo_concatenate(builder, pivots, COLUMNS)};
    result.info = first_failure(builder, holds_number(builder, diagonal(builder, a, k), HLO_EQ, 0));
    return result;
}
