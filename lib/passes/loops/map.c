#include "passes/loops/map.h"

static bool starts_unfilled(const hlo_instruction *loop, int position)
{
    return hlo_is_unfilled(hlo_operand(hlo_operand(loop, 0), position));
}

static bool find_stacks(loop_map *found)
{
    const hlo_instruction *loop = found->loop;
    for (int i = 0; i < hlo_result_count(loop); i++)
        found->dimensions[i] = -1;
    FOR_EACH (result, &loop->users) {
        const int position = (int)(*result)->attributes->number;
        const hlo_instruction *update = hlo_operand(loop->called.items[1]->root, position);
        int *dimension = &found->dimensions[position];
        progression start;
        REQUIRE(starts_unfilled(loop, position) &&
                find_scan(loop, found->trips, update, dimension, &start) &&
                hlo_size(update, *dimension) == found->trips &&
                (!found->step || found->step == start.step));
        found->step = start.step;
    }
    return found->step;
}

bool find_map(arena *memory, const hlo_instruction *loop, loop_map *found)
{
    const int count = hlo_result_count(loop);
    *found = (loop_map){.loop = loop,
                        .counters = NEW_ARRAY(memory, progression, count),
                        .dimensions = NEW_ARRAY(memory, int, count)};
    REQUIRE(hlo_known_trip_count(loop, &found->trips));
    FOR_EACH (element, &loop->called.items[1]->parameters.items[0]->users) {
        const int position = state_position(*element);
        REQUIRE(is_unchanged(loop, position) || starts_unfilled(loop, position) ||
                find_progression(loop, found->trips, *element, &found->counters[position]));
    }
    return find_stacks(found);
}

void build_trip(hlo_builder *builder, const loop_map *mapping, hlo_instruction *position,
                hlo_instructions state)
{
    for (int i = 0; i < state.count; i++) {
        const progression counter = mapping->counters[i];
        if (counter.step == 0)
            continue;
        const int64_t at_zero =
            counter.first + (mapping->step < 0 ? counter.step * (mapping->trips - 1) : 0);
        hlo_instruction *slope =
            hlo_scalar(builder, HLO_S32, (double)(mapping->step * counter.step));
        hlo_instruction *moved = hlo_multiply(builder, position, slope);
        moved = hlo_add(builder, moved, hlo_scalar(builder, HLO_S32, (double)at_zero));
        state.items[i] = hlo_convert(builder, moved, hlo_type_of(state.items[i]));
    }
    hlo_instruction *argument = hlo_tuple(builder, state);
    const hlo_instruction *next =
        hlo_inline_computation(builder->computation, mapping->loop->called.items[1], &argument);
    for (int i = 0; i < state.count; i++)
        if (mapping->dimensions[i] >= 0)
            state.items[i] = hlo_operand(hlo_operand(next, i), 1);
}
