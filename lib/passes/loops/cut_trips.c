/* A loop that carries nothing from trip to trip but its counters is a `map`, and its trips are the
 * parts. Each runs the body once, and returns the slices that the loop would have stacked. */
#include "passes/loops/cut.h"

#include "hlo/tuple.h"
#include "passes/scanned.h"

/* The step, 1 or -1, by which every result is stacked; or 0. Also finds their dimensions. */
static int64_t stacking_step(const hlo_instruction *root, const hlo_instruction *loop,
                             int64_t trips, int64_t *dimensions)
{
    int64_t step = 0;
    for (int i = 0; i < root->operands.count; i++) {
        const int position = (int)hlo_operand(root, i)->attributes->number;
        const hlo_instruction *update = hlo_operand(loop->called.items[1]->root, position);
        int dimension;
        progression start;
        if (!hlo_is_unfilled(hlo_operand(hlo_operand(loop, 0), position)) ||
            !find_scan(loop, trips, update, &dimension, &start) ||
            hlo_size(update, dimension) != trips || (step && step != start.step))
            return 0;
        dimensions[i] = dimension;
        step = start.step;
    }
    return step;
}

/* How each element of the state moves. The step is 0 for one that is not a counter. */
static bool find_counters(const hlo_instruction *loop, int64_t trips, progression *counters)
{
    FOR_EACH (element, &loop->called.items[1]->parameters.items[0]->users) {
        const int position = state_position(*element);
        REQUIRE(is_unchanged(loop, position) ||
                hlo_is_unfilled(hlo_operand(hlo_operand(loop, 0), position)) ||
                find_progression(loop, trips, *element, &counters[position]));
    }
    return true;
}

loop_cuts cut_trips(arena *scratch, hlo_module *module)
{
    hlo_computation *entry = module->entry;
    hlo_instruction *root = entry->root, *loop = loop_of(module);
    int64_t trips, *dimensions = NEW_ARRAY(module->memory, int64_t, root->operands.count);
    progression *counters = NEW_ARRAY(scratch, progression, hlo_result_count(loop));
    const int64_t step = hlo_known_trip_count(loop, &trips) && find_counters(loop, trips, counters)
                             ? stacking_step(root, loop, trips, dimensions)
                             : 0;
    loop_cuts cuts = {0};
    if (step == 0)
        return cuts;

    diagnostic cannot_fail = {0};
    hlo_builder builder = hlo_builder_at(loop, &cannot_fail);
    hlo_instruction *position = hlo_parameter(&builder, &(hlo_shape){HLO_S32});
    hlo_instructions state = hlo_tuple_elements(scratch, &builder, hlo_operand(loop, 0));
    for (int i = 0; i < state.count; i++) {
        if (counters[i].step == 0)
            continue;
        const hlo_type type = hlo_type_of(state.items[i]);
        const int64_t at_zero = counters[i].first + (step < 0 ? counters[i].step * (trips - 1) : 0);
        hlo_instruction *slope = hlo_scalar(&builder, HLO_S32, (double)(step * counters[i].step));
        hlo_instruction *moved = hlo_multiply(&builder, position, slope);
        moved = hlo_add(&builder, moved, hlo_scalar(&builder, HLO_S32, (double)at_zero));
        state.items[i] = hlo_convert(&builder, moved, type);
    }
    hlo_instruction *argument = hlo_tuple(&builder, state);
    const hlo_instruction *next = hlo_inline_computation(entry, loop->called.items[1], &argument);
    hlo_instructions slices = {0};
    FOR_EACH (result, &root->operands)
        PUSH(scratch, &slices,
             hlo_operand(hlo_operand(next, (int)(*result)->attributes->number), 1));
    entry->root = hlo_tuple(&builder, slices);
    HLO_FOR_EACH_INSTRUCTION (instruction, entry)
        hlo_remove_if_dead(instruction);
    PUSH(module->memory, &cuts, (loop_cut){trips, {dimensions, slices.count}});
    return cuts;
}
