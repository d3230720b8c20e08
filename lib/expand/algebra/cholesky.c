/* Cholesky's A = U^H U. It is the upper factor that is found, since a step then reads only one row,
 * and both operands of each product lie as a tile of multiply-adds wants them. What lies below the
 * diagonal is worked on too, but never reaches the upper triangle. */
#include "expand/algebra/blocking.h"
#include "expand/algebra/routines.h"

/* u = a[j, :] / sqrt(a[j, j]), and u^H u leaves the rows after it. There may be more columns than
 * rows. */
static hlo_instruction *eliminate_rows(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t k = hlo_size(a, ROWS);
    hlo_loop rows = begin_loop(builder, "cholesky", k);
    carry(&rows, &a);
    hlo_instruction *j = rows.counter, *u = slice_at(builder, a, ROWS, j);
    hlo_instruction *root =
        square_root(builder, real_part(builder, slice_at(builder, u, COLUMNS, j)));
    u = divide(builder, u, root);
    u = choose(builder, where(builder, u, COLUMNS, HLO_EQ, j), root, u);
    hlo_instruction *l = adjoint(builder, take_columns(builder, u, 0, k));
    hlo_instruction *rest = subtract(builder, a, multiply(builder, l, u));
    a = choose(builder, where(builder, a, ROWS, HLO_GT, j), rest, a);
    a = choose(builder, where(builder, a, ROWS, HLO_EQ, j), u, a);
    end_loop(&rows);
    return a;
}

/* Each piece factors the diagonal block for itself, so that the panel is one loop and its blocks of
 * threads never meet. */
static hlo_instruction *factor_panel(hlo_builder *builder, hlo_instruction *panel,
                                     hlo_instruction *j)
{
    const int64_t k = hlo_size(panel, ROWS);
    hlo_instruction *pieces = cut_into_pieces(builder, panel);
    hlo_instruction *block =
        for_each_piece(builder, slices_at(builder, panel, COLUMNS, j, k), pieces);
    pieces = eliminate_rows(builder, joined(builder, block, pieces, COLUMNS));
    return join_pieces(builder, corner(builder, pieces, 0, k), panel);
}

static hlo_instruction *factor_strip(hlo_builder *builder, hlo_instruction *a, strip rows)
{
    if (hlo_size(a, COLUMNS) == rows.panel)
        return eliminate_rows(builder, a);
    hlo_loop panels = begin_loop(builder, "cholesky_panels", rows.width / rows.panel);
    carry(&panels, &a);
    hlo_instruction *j = times(builder, panels.counter, (double)rows.panel);
    hlo_instruction *u = factor_panel(builder, slices_at(builder, a, ROWS, j, rows.panel), j);
    if (rows.width > rows.panel) {
        hlo_instruction *l = adjoint(builder, take_columns(builder, u, 0, rows.width));
        hlo_instruction *rest = less_product(builder, a, l, u);
        a = choose(builder, where(builder, a, ROWS, HLO_GT, j), rest, a);
    }
    a = with_panel(builder, a, ROWS, j, u);
    end_loop(&panels);
    return a;
}

/* A strip takes in all those above it when its turn comes, so no product covers the lower half. */
factors factor_cholesky(hlo_builder *builder, hlo_instruction *a)
{
    const int64_t n = hlo_size(a, ROWS);
    hlo_instruction *u = a;
    FOR_EACH_STRIP (rows, a, n) {
        hlo_instruction *own =
            take_rows(builder, corner(builder, u, rows.start, rows.start), 0, rows.width);
        if (rows.start) {
            hlo_instruction *above =
                take_rows(builder, corner(builder, u, 0, rows.start), 0, rows.start);
            own = less_product(
                builder, own, adjoint(builder, take_columns(builder, above, 0, rows.width)), above);
        }
        u = with_part(builder, u, rows.start, rows.start, factor_strip(builder, own, rows));
    }
    hlo_instruction *is_positive =
        holds_number(builder, real_part(builder, diagonal(builder, u, n)), HLO_GT, 0);
    if (hlo_is_complex(hlo_type_of(u))) {
        hlo_instruction *real = real_part(builder, u);
        u = choose(builder, where_row(builder, u, HLO_EQ), real, u);
    }
    factors result = {.info = first_failure(builder, hlo_unary(builder, HLO_NOT, is_positive))};
    result.matrix = choose(builder, where_row(builder, a, HLO_LE), u, a);
    return result;
}

/* A rotation of row j of R and the row z takes z[j] to zero. */
hlo_instruction *update_cholesky(hlo_builder *builder, hlo_instruction *r, hlo_instruction *z)
{
    hlo_instruction *updated = hlo_splat_like(builder, r, 0);
    hlo_loop rows = begin_loop(builder, "cholesky_update", hlo_size(r, ROWS));
    carry(&rows, &r);
    carry(&rows, &z);
    carry(&rows, &updated);
    hlo_instruction *j = rows.counter, *row = slice_at(builder, r, ROWS, j);
    hlo_instruction *x = slice_at(builder, row, COLUMNS, j), *y = slice_at(builder, z, COLUMNS, j);
    hlo_instruction *length = hypotenuse(builder, x, y);
    hlo_instruction *turns = holds_number(builder, y, HLO_NE, 0);
    hlo_instruction *cosine = choose_number(builder, turns, divide(builder, x, length), 1);
    hlo_instruction *sine = choose_number(builder, turns, divide(builder, y, length), 0);

    hlo_instruction *turned = multiply(builder, row, conjugate(builder, cosine));
    turned = add(builder, turned, multiply(builder, z, conjugate(builder, sine)));
    z = multiply(builder, z, cosine);
    z = subtract(builder, z, multiply(builder, row, sine));
    turned = choose(builder, where(builder, row, COLUMNS, HLO_GE, j), turned, row);
    updated = update_at(builder, updated, ROWS, j, turned);
    end_loop(&rows);
    return updated;
}
