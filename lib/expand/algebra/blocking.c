#include "expand/algebra/blocking.h"

#include "base/integer.h"

enum {
    /* Each strip is compiled by itself, and masks waste about one strip's share of the work. */
    MOST_STRIPS = 8,
    LEAST_PANELS_IN_STRIP = 8,
};

int64_t panel_width(const hlo_instruction *a)
{
    return hlo_type_bytes(hlo_type_of(a)) <= 4 ? 64 : 32;
}

strip strip_at(const hlo_instruction *a, int64_t count, int64_t start, int fineness)
{
    const int64_t panel = panel_width(a), rest = count - start;
    if (rest < panel)
        return (strip){.start = start, .width = rest, .panel = rest};
    const int64_t panels =
        maximum(LEAST_PANELS_IN_STRIP, ceiling_divide(count / panel, MOST_STRIPS)) / fineness;
    return (strip){.start = start, .width = panel * minimum(panels, rest / panel), .panel = panel};
}

hlo_instruction *as_group(hlo_builder *builder, hlo_instruction *const *rows, int count)
{
    hlo_instruction *number = hlo_iota(builder, HLO_S32, HLO_LIST(1, count, 1), ROWS);
    hlo_instruction *group = rows[0];
    for (int i = 1; i < count; i++)
        group = choose(builder, holds_number(builder, number, HLO_EQ, i), rows[i], group);
    return group;
}

hlo_instruction *with_panel(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                            hlo_instruction *j, hlo_instruction *panel)
{
    const int64_t size = hlo_size(a, axis), width = hlo_size(panel, axis);
    const int64_t count = ceiling_divide(size, width);
    const hlo_list sizes =
        hlo_list_with(hlo_builder_memory(builder), hlo_sizes(a), axis, count * width);
    const int64_t batch = hlo_size(a, BATCH), m = hlo_size(panel, ROWS),
                  n = hlo_size(panel, COLUMNS);
    hlo_instruction *repeated =
        axis == ROWS
            ? hlo_broadcast(builder, panel, HLO_LIST(batch, count, m, n), HLO_LIST(0, 2, 3))
            : hlo_broadcast(builder, panel, HLO_LIST(batch, m, count, n), HLO_LIST(0, 1, 3));
    hlo_instruction *everywhere = hlo_reshape(builder, repeated, sizes);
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
