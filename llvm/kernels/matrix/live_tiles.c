#include "llvm/kernels/matrix/live_tiles.h"

#include "base/integer.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"

typedef const index_expression *expression;

static int cluster_of(const live_tiles *tiles)
{
    return (int)maximum(tiles->cluster, 1);
}

static ir_value count_along(const live_tiles *tiles, int axis)
{
    ir_builder *ir = tiles->emitter->ir;
    const int each = axis == LIVE_DOWN ? cluster_of(tiles) : 1;
    return ir_divide(ir, plus(ir, tiles->axes[axis].count, each - 1), u32(ir, each));
}

static expression find_row_of_tiles(const live_tiles *tiles, ir_value number, expression rank)
{
    element_emitter *emitter = tiles->emitter;
    ir_builder *ir = emitter->ir;
    const live_axis *axis = &tiles->axes[LIVE_DOWN];
    if (cluster_of(tiles) == 1)
        return find_live_tile(emitter, axis, number);
    number = ir_add(ir, times(ir, number, tiles->cluster), element_index(emitter, rank));
    const ir_value inside = ir_minimum(ir, number, plus(ir, axis->count, -1));
    const ir_value found = element_index(emitter, find_live_tile(emitter, axis, inside));
    return element_variable(
        emitter, ir_add(ir, found, ir_subtract(ir, number, inside)),
        round_up(ceiling_divide(axis->lines, axis->tile_lines), tiles->cluster));
}

bool count_live_tiles(live_tiles *tiles)
{
    element_emitter *emitter = tiles->emitter;
    const kernel_problem *problem = &emitter->kernel->layout->problem;
    REQUIRE(has_needed_limits(problem->outputs) || has_needed_limits(problem->heroes));
    expression lines[LIVE_AXES];
    for (int i = 0; i < LIVE_AXES; i++) {
        REQUIRE(tiles->axes[i].lines + cluster_of(tiles) * tiles->axes[i].tile_lines <= INT32_MAX);
        lines[i] = index_variable(emitter->indices, tiles->axes[i].lines);
    }
    made_elements made = {0};
    tiles->list_outputs(tiles, lines, &made);
    REQUIRE(made.arrays.count);
    tiles->count = u32(emitter->ir, 1);
    for (int i = 0; i < LIVE_AXES; i++) {
        if (emitter->kernel->keeps_tile_order)
            limit_axis_by(emitter, &tiles->axes[i], (hlo_list){0});
        else
            limit_axis(emitter, &tiles->axes[i], &made, lines[i]);
        tiles->count = ir_multiply(emitter->ir, tiles->count, count_along(tiles, i));
    }
    return true;
}

void locate_live_tile(const live_tiles *tiles, ir_value number, expression rank,
                      expression firsts[LIVE_AXES])
{
    ir_builder *ir = tiles->emitter->ir;
    const ir_value down = count_along(tiles, LIVE_DOWN), across = tiles->axes[LIVE_ACROSS].count;
    const ir_value each = ir_multiply(ir, down, across), group = u32(ir, tiles->group);
    const bool is_one_matrix = tiles->axes[LIVE_MATRIX].lines == 1;
    const ir_value in_matrix = is_one_matrix ? number : ir_remainder(ir, number, each);
    const ir_value in_group = ir_remainder(ir, in_matrix, ir_multiply(ir, group, across));
    const ir_value top =
        ir_multiply(ir, group, ir_divide(ir, in_matrix, ir_multiply(ir, group, across)));
    const ir_value height = ir_minimum(ir, group, ir_subtract(ir, down, top));
    ir_value numbers[] = {is_one_matrix ? u32(ir, 0) : ir_divide(ir, number, each),
                          ir_add(ir, top, ir_remainder(ir, in_group, height)),
                          ir_divide(ir, in_group, height)};
    if (tiles->goes_backwards)
        numbers[LIVE_ACROSS] = ir_subtract(ir, plus(ir, across, -1), numbers[LIVE_ACROSS]);
    for (int i = 0; i < LIVE_AXES; i++)
        firsts[i] = index_affine(tiles->emitter->indices, tiles->axes[i].tile_lines,
                                 i == LIVE_DOWN
                                     ? find_row_of_tiles(tiles, numbers[i], rank)
                                     : find_live_tile(tiles->emitter, &tiles->axes[i], numbers[i]),
                                 0);
}

expression tile_may_need(const live_tiles *tiles, ir_value number, list_made *list)
{
    element_emitter *emitter = tiles->emitter;
    made_elements made = {0};
    number = ir_minimum(emitter->ir, number, plus(emitter->ir, tiles->count, -1));
    for (int rank = 0; rank < cluster_of(tiles); rank++) {
        expression lines[LIVE_AXES];
        locate_live_tile(tiles, number, index_constant(emitter->indices, rank), lines);
        for (int i = 0; i < LIVE_AXES; i++)
            lines[i] = add_span(emitter, &made.spans, lines[i],
                                minimum(tiles->axes[i].tile_lines, tiles->axes[i].lines));
        list(tiles, lines, &made);
    }
    return may_need_made(emitter, &made);
}

tile_place locate_in_order(element_emitter *emitter, tile_order order,
                           const index_expression *number)
{
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    ir_value row, column;
    if (has_whole_groups(order)) {
        const tile_place place = place_in_order(indices, order, number);
        row = element_index(emitter, place.row);
        column = element_index(emitter, place.column);
    } else {
        const tile_place group = group_in_order(indices, order, number);
        const ir_value within = element_index(emitter, group.column);
        const ir_value left =
            element_index(emitter, index_affine(indices, -1, group.row, order.down));
        const ir_value height = ir_minimum(ir, like(ir, within, (double)order.group), left);
        const ir_value below_top = ir_remainder(ir, within, height);
        row = ir_add(ir, element_index(emitter, group.row), below_top);
        column = ir_divide(ir, within, height);
    }
    const index_expression *down = element_variable(emitter, row, order.down);
    return (tile_place){down, element_variable(emitter, column, order.across)};
}
