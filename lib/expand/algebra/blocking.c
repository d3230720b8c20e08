#include "expand/algebra/blocking.h"

#include "base/integer.h"

enum {
    /* Each strip is compiled by itself, and masks waste about one strip's share of the work. */
    MOST_STRIPS = 8,
    LEAST_PANELS_IN_STRIP = 8,

    /* Pieces are narrow while that gives work to more multiprocessors. */
    LEAST_PIECE_COLUMNS = 32,
    MOST_PIECE_COLUMNS = 128,
    ENOUGH_PIECES = 128,
};

int64_t panel_width(const hlo_instruction *a)
{
    return hlo_type_bytes(hlo_type_of(a)) <= 4 ? 64 : 32;
}

strip strip_at(const hlo_instruction *a, int64_t count, int64_t start)
{
    const int64_t panel = panel_width(a), rest = count - start;
    if (rest < panel)
        return (strip){.start = start, .width = rest, .panel = rest};
    const int64_t panels =
        maximum(LEAST_PANELS_IN_STRIP, ceiling_divide(count / panel, MOST_STRIPS));
    return (strip){.start = start, .width = panel * minimum(panels, rest / panel), .panel = panel};
}

/* Each matrix `count` times over: [batch, count, rows, columns], or with the count before the
 * columns. */
static hlo_instruction *repeated(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                                 int64_t count)
{
    const int64_t batch = hlo_size(a, BATCH), m = hlo_size(a, ROWS), n = hlo_size(a, COLUMNS);
    return axis == ROWS
               ? hlo_broadcast(builder, a, HLO_LIST(batch, count, m, n), HLO_LIST(0, 2, 3))
               : hlo_broadcast(builder, a, HLO_LIST(batch, m, count, n), HLO_LIST(0, 1, 3));
}

hlo_instruction *with_panel(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                            hlo_instruction *j, hlo_instruction *panel)
{
    const int64_t size = hlo_size(a, axis), width = hlo_size(panel, axis);
    const int64_t count = ceiling_divide(size, width);
    const hlo_list sizes =
        hlo_list_with(hlo_builder_memory(builder), hlo_sizes(a), axis, count * width);
    hlo_instruction *everywhere =
        hlo_reshape(builder, repeated(builder, panel, axis, count), sizes);
    everywhere = hlo_slice_along(builder, everywhere, axis, 0, size);
    hlo_instruction *is_inside = where(builder, a, axis, HLO_LT, plus(builder, j, (double)width));
    is_inside = both(builder, is_inside, where(builder, a, axis, HLO_GE, j));
    return choose(builder, is_inside, everywhere, a);
}

hlo_instruction *moved_up(hlo_builder *builder, hlo_instruction *a, hlo_instruction *j)
{
    const int64_t m = hlo_size(a, ROWS);
    return slices_at(builder, padded(builder, a, ROWS, 0, m), ROWS, j, m);
}

hlo_instruction *moved_down(hlo_builder *builder, hlo_instruction *a, hlo_instruction *j)
{
    const int64_t m = hlo_size(a, ROWS);
    hlo_instruction *start = plus(builder, negated(builder, j), (double)m);
    return slices_at(builder, padded(builder, a, ROWS, m, 0), ROWS, start, m);
}

hlo_instruction *cut_into_pieces(hlo_builder *builder, hlo_instruction *panel)
{
    const int64_t batch = hlo_size(panel, BATCH), m = hlo_size(panel, ROWS);
    const int64_t n = hlo_size(panel, COLUMNS);
    const int64_t wanted = next_power_of_two(ceiling_divide(batch * n, ENOUGH_PIECES));
    const int64_t width = minimum(n, clamp(wanted, LEAST_PIECE_COLUMNS, MOST_PIECE_COLUMNS));
    const int64_t count = ceiling_divide(n, width);
    panel = padded_to(builder, panel, COLUMNS, count * width);
    panel = hlo_reshape(builder, panel, HLO_LIST(batch, m, count, width));
    panel = hlo_transpose(builder, panel, HLO_LIST(0, 2, 1, 3));
    return hlo_reshape(builder, panel, HLO_LIST(batch * count, m, width));
}

hlo_instruction *for_each_piece(hlo_builder *builder, hlo_instruction *a,
                                const hlo_instruction *pieces)
{
    const int64_t total = hlo_size(pieces, BATCH);
    return hlo_reshape(builder, repeated(builder, a, ROWS, total / hlo_size(a, BATCH)),
                       HLO_LIST(total, hlo_size(a, ROWS), hlo_size(a, COLUMNS)));
}

hlo_instruction *join_pieces(hlo_builder *builder, hlo_instruction *pieces,
                             const hlo_instruction *panel)
{
    const int64_t batch = hlo_size(panel, BATCH), count = hlo_size(pieces, BATCH) / batch;
    const int64_t m = hlo_size(pieces, ROWS), width = hlo_size(pieces, COLUMNS);
    pieces = hlo_reshape(builder, pieces, HLO_LIST(batch, count, m, width));
    pieces = hlo_transpose(builder, pieces, HLO_LIST(0, 2, 1, 3));
    pieces = hlo_reshape(builder, pieces, HLO_LIST(batch, m, count * width));
    return take_columns(builder, pieces, 0, hlo_size(panel, COLUMNS));
}
