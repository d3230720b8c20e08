/* QR by panels of reflections. A very tall panel is factored by a tree (TSQR), which reads it a few
 * times in all rather than twice for each column. */
#include "base/integer.h"
#include "expand/algebra/blocking.h"
#include "expand/algebra/householder.h"

enum {
    /* A shorter panel stays in L2, and its loop has fewer steps in sequence than the tree has. */
    LEAST_TREE_ROWS = 16384,

    /* A leaf of the tree lies in shared memory, and is at least this many times as tall as wide. */
    LEAF_BYTES = 32768,
    LEAST_BRANCHES = 4,
};

/* Gives R as `matrix`, and the first columns of Q as `left`. Each leaf is factored by itself, and
 * their Rs, one under another, are a shorter problem of the same kind. */
static factors factor_tree(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t batch = hlo_size(a, BATCH), m = hlo_size(a, ROWS), n = hlo_size(a, COLUMNS);
    const int64_t fitting = LEAF_BYTES / (next_power_of_two(n) * hlo_type_bytes(hlo_type_of(a)));
    const int64_t rows = minimum(m, maximum(fitting, LEAST_BRANCHES * n));
    const int64_t leaves = ceiling_divide(m, rows);
    a = hlo_reshape(builder, padded_to(builder, a, ROWS, leaves * rows),
                    HLO_LIST(batch * leaves, rows, n));
    const factors qr = reflect_columns(builder, a);
    hlo_instruction *r = triangle(builder, take_rows(builder, qr.matrix, 0, n), HLO_LE);
    if (leaves == 1)
        return (factors){.matrix = r, .left = form_q(builder, qr, n)};

    factors whole = factor_tree(builder, hlo_reshape(builder, r, HLO_LIST(batch, leaves * n, n)));
    hlo_instruction *q = hlo_reshape(builder, whole.left, hlo_sizes(r));
    q = apply_q(builder, qr, padded_to(builder, q, ROWS, rows), false);
    whole.left =
        take_rows(builder, hlo_reshape(builder, q, HLO_LIST(batch, leaves * rows, n)), 0, m);
    return whole;
}

/* q - S = L U, with no pivoting, where S is a diagonal of signs that are chosen to make each pivot
 * at least 1. So a pivot has the sign opposite to its element of S. */
static hlo_instruction *eliminate_with_signs(hlo_builder *builder, hlo_instruction *q)
{
    hlo_loop columns = begin_loop(builder, "reconstruct", hlo_size(q, ROWS));
    carry(&columns, &q);
    hlo_instruction *j = columns.counter, *u = slice_at(builder, q, ROWS, j);
    hlo_instruction *pivot = slice_at(builder, u, COLUMNS, j);
    hlo_instruction *is_negative = holds_number(builder, real_part(builder, pivot), HLO_LT, 0);
    pivot =
        add(builder, pivot, negated_where(builder, is_negative, hlo_splat_like(builder, pivot, 1)));
    hlo_instruction *l = divide(builder, slice_at(builder, q, COLUMNS, j), pivot);

    hlo_instruction *next = subtract(builder, q, multiply(builder, l, u));
    hlo_instruction *is_below = where(builder, q, ROWS, HLO_GT, j);
    hlo_instruction *is_after = where(builder, q, COLUMNS, HLO_GT, j);
    q = choose(builder, both(builder, is_below, is_after), next, q);
    l = choose(builder, is_below, l, choose(builder, where(builder, q, ROWS, HLO_EQ, j), pivot, q));
    q = choose(builder, where(builder, q, COLUMNS, HLO_EQ, j), l, q);
    end_loop(&columns);
    return q;
}

/* The tree's Q is not in LAPACK's form, but that can be had from it: if Q - S = V U, then V holds
 * reflectors whose product begins with Q S, their taus are the diagonal of -U S, and their R is S R
 * (Ballard and others, "Reconstructing Householder vectors from tall-skinny QR"). */
static factors factor_panel(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t m = hlo_size(a, ROWS), n = hlo_size(a, COLUMNS);
    if (m < LEAST_TREE_ROWS)
        return reflect_columns(builder, a);
    const factors tree = factor_tree(builder, a);
    hlo_instruction *lu = eliminate_with_signs(builder, take_rows(builder, tree.left, 0, n));
    hlo_instruction *pivots = diagonal(builder, lu, n);
    hlo_instruction *is_negative = holds_number(builder, real_part(builder, pivots), HLO_LT, 0);
    hlo_instruction *r = negated(builder, tree.matrix);
    r = negated_where(builder, transposed(builder, is_negative), r);

    hlo_instruction *inverse = identity_matrix(builder, hlo_type_of(a), hlo_sizes(lu));
    inverse = solve_triangular(builder, lu, inverse, (triangle_form){.is_upper = true});
    hlo_instruction *v = product(builder, tree.left, inverse);
    hlo_instruction *top = choose(builder, where_row(builder, lu, HLO_GT), lu, r);
    factors result = {.matrix = with_part(builder, v, 0, 0, top)};
    result.values = negated_where(builder, is_negative, pivots);
    return result;
}

/* Factors the first columns of `a`, and reflects the others. A panel is moved up to its diagonal,
 * and no reflector has an element among the zeros that follow it. */
static factors factor_strip(hlo_builder *builder, hlo_instruction *a, strip columns)
{
    if (hlo_size(a, COLUMNS) <= panel_width(a) && columns.width == columns.panel)
        return factor_panel(builder, a);
    const int64_t k = columns.panel;
    hlo_instruction *taus =
        hlo_splat(builder, hlo_type_of(a), HLO_LIST(hlo_size(a, BATCH), 1, columns.width), 0);
    hlo_loop panels = begin_loop(builder, "qr_panels", columns.width / k);
    carry(&panels, &a);
    carry(&panels, &taus);
    hlo_instruction *j = times(builder, panels.counter, (double)k);
    factors panel =
        factor_panel(builder, moved_up(builder, slices_at(builder, a, COLUMNS, j, k), j));
    panel.matrix = moved_down(builder, panel.matrix, j);
    taus = update_at(builder, taus, COLUMNS, j, panel.values);

    hlo_instruction *next = reflect_by_panel(builder, panel, j, a, true);
    next = with_panel(builder, next, COLUMNS, j, panel.matrix);
    hlo_instruction *changes = where(builder, a, ROWS, HLO_GE, j);
    a = choose(builder, both(builder, changes, where(builder, a, COLUMNS, HLO_GE, j)), next, a);
    end_loop(&panels);
    return (factors){.matrix = a, .values = taus};
}

factors factor_qr(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t k = minimum(hlo_size(a, ROWS), hlo_size(a, COLUMNS));
    hlo_instructions taus = {0};
    FOR_EACH_STRIP (columns, a, k) {
        const int64_t start = columns.start;
        const factors done = factor_strip(builder, corner(builder, a, start, start), columns);
        a = with_part(builder, a, start, start, done.matrix);
        PUSH(hlo_builder_memory(builder), &taus, done.values);
    }
    return (factors){.matrix = a, .values = hlo_concatenate(builder, taus, COLUMNS)};
}
