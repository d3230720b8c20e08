/* The axis spreads forwards to all that uses an array that has it, and backwards to state of which
 * only the matching position is read. Sweeps repeat until it has stopped growing. */
#include "passes/loops/axis.h"

#include "hlo/visitor.h"
#include "index/map.h"
#include "passes/loops/freezing.h"
#include "passes/loops/region.h"
#include "passes/state.h"

static int recorded(const loop_axis *axis, slot place)
{
    const int *dimension = MAP_GET(&axis->axes, place);
    return dimension ? *dimension : NO_AXIS;
}

static slot own_key(const hlo_instruction *array)
{
    return (slot){array, -1};
}

int axis_of_array(const loop_axis *axis, const hlo_instruction *array)
{
    slot place;
    return recorded(axis, reads_slot(axis, array, &place) ? place : own_key(array));
}

int axis_of_slot(const loop_axis *axis, slot place)
{
    return recorded(axis, place);
}

/* Fails if it has the axis elsewhere. */
static bool record(loop_axis *axis, slot place, int dimension)
{
    void **known = MAP_SLOT(&axis->axes, place);
    if (!*known) {
        *known = COPY_ARRAY(axis->memory, &dimension, 1);
        axis->has_grown = true;
    }
    return *(const int *)*known == dimension;
}

bool reads_slot(const loop_axis *axis, const hlo_instruction *array, slot *place)
{
    REQUIRE(array->opcode == HLO_GET_TUPLE_ELEMENT);
    const hlo_instruction *tuple = hlo_operand(array, 0);
    *place = (slot){tuple, array->attributes->number};
    if (tuple->opcode != HLO_PARAMETER)
        return is_control(tuple);
    const hlo_instruction *caller = MAP_GET(&axis->callers, tuple->parent);
    place->key = caller->opcode == HLO_WHILE ? (const void *)caller : tuple->parent;
    return true;
}

/* Is it an array of the region's caller, or a constant, however many tuples it came through? Any
 * position of that can be read where it lies. */
static bool lies_outside(const loop_axis *axis, const hlo_instruction *array)
{
    if (array->opcode != HLO_GET_TUPLE_ELEMENT || hlo_operand(array, 0)->opcode != HLO_PARAMETER)
        return array->opcode == HLO_PARAMETER || array->opcode == HLO_CONSTANT;
    const hlo_instruction *caller = MAP_GET(&axis->callers, array->parent);
    const int position = (int)array->attributes->number;
    int argument = 0;
    if (caller->opcode == HLO_WHILE)
        REQUIRE(is_unchanged(caller, position));
    else
        while (caller->called.items[argument++] != array->parent)
            continue;
    return lies_outside(axis, hlo_operand(hlo_operand(caller, argument), position));
}

/* One position of a common array is wanted, so the state that it is made from need hold no more. */
static void seek(loop_axis *axis, const hlo_instruction *array, int dimension)
{
    const slot key = {array, dimension};
    void **seen = MAP_SLOT(&axis->sought, key);
    if (*seen || axis_of_array(axis, array) != NO_AXIS)
        return;
    *seen = axis;
    slot place;
    int *ties = NEW_ARRAY(axis->memory, int, array->operands.count);
    if (reads_slot(axis, array, &place)) {
        if (!lies_outside(axis, array))
            record(axis, place, dimension);
    } else if (find_ties(array, dimension, ties)) {
        for (int i = 0; i < array->operands.count; i++)
            if (ties[i] != NO_AXIS)
                seek(axis, hlo_operand(array, i), ties[i]);
    }
}

static bool fill_slots(loop_axis *axis, const void *key, const hlo_instruction *tuple)
{
    for (int i = 0; i < tuple->operands.count; i++) {
        const slot place = {key, i};
        const int dimension = axis_of_array(axis, hlo_operand(tuple, i));
        if (dimension != NO_AXIS)
            REQUIRE(record(axis, place, dimension));
        else if (recorded(axis, place) != NO_AXIS)
            seek(axis, hlo_operand(tuple, i), recorded(axis, place));
    }
    return true;
}

/* Loops whose trips differ by position */

/* Is it `any(goes_on)` in the condition of a loop, which freezes its state where `goes_on` is
 * false? Then a position whose own flags are all false is done, whatever the others do. */
static bool ends_by_position(const loop_axis *axis, const hlo_instruction *any)
{
    const hlo_instruction *loop = MAP_GET(&axis->callers, any->parent);
    return loop && loop->opcode == HLO_WHILE && any->parent == loop->called.items[0] &&
           flags_of_any(any) && is_conjunct(any) &&
           is_frozen_by(axis->memory, loop, flags_of_any(any));
}

/* Otherwise the positions can still agree on each trip whether to go on, if all come to the loop.
 */
static bool ends_by_vote(loop_axis *axis, const hlo_instruction *any)
{
    hlo_instruction *loop = MAP_GET(&axis->callers, any->parent);
    REQUIRE(loop && loop->opcode == HLO_WHILE && any->parent == loop->called.items[0] &&
            loop->parent == axis->may_vote && flags_of_any(any));
    *MAP_SLOT(&axis->in_step, loop) = loop;
    return true;
}

bool is_vote(const loop_axis *axis, const hlo_instruction *instruction)
{
    const hlo_instruction *loop = MAP_GET(&axis->callers, instruction->parent);
    return MAP_GET(&axis->in_step, loop) && flags_of_any(instruction) &&
           axis_of_array(axis, flags_of_any(instruction)) != NO_AXIS;
}

/* Sweeps */

static bool ties_agree(const loop_axis *axis, const hlo_instruction *instruction, const int *ties)
{
    for (int i = 0; i < instruction->operands.count; i++) {
        const int dimension = axis_of_array(axis, hlo_operand(instruction, i));
        REQUIRE(dimension == NO_AXIS || dimension == ties[i]);
    }
    return true;
}

static bool spread_to(loop_axis *axis, const hlo_instruction *instruction)
{
    int64_t size = 0;
    FOR_EACH (operand, &instruction->operands)
        if (axis_of_array(axis, *operand) != NO_AXIS)
            size = index_sizes(*operand).items[axis_of_array(axis, *operand)];
    if (size == 0)
        return true;
    const hlo_list sizes = index_sizes(instruction);
    int *ties = NEW_ARRAY(axis->memory, int, instruction->operands.count);
    for (int dimension = 0; dimension < sizes.count; dimension++) {
        if (sizes.items[dimension] != size || !find_ties(instruction, dimension, ties) ||
            !ties_agree(axis, instruction, ties))
            continue;
        for (int i = 0; i < instruction->operands.count; i++)
            if (ties[i] != NO_AXIS)
                seek(axis, hlo_operand(instruction, i), ties[i]);
        return record(axis, own_key(instruction), dimension);
    }
    return ends_by_position(axis, instruction) || ends_by_vote(axis, instruction);
}

static bool sweep(loop_axis *axis, const hlo_computation *computation);

static bool sweep_control(loop_axis *axis, hlo_instruction *control)
{
    const bool is_loop = control->opcode == HLO_WHILE;
    for (int i = 0; i < control->called.count; i++) {
        const hlo_computation *called = control->called.items[i];
        *MAP_SLOT(&axis->callers, called) = control;
        REQUIRE(is_loop ? fill_slots(axis, control, hlo_operand(control, 0))
                        : fill_slots(axis, called, hlo_operand(control, 1 + i)));
        REQUIRE(sweep(axis, called));
        if (called->root->opcode == HLO_TUPLE)
            REQUIRE(fill_slots(axis, control, called->root));
    }
    return true;
}

static bool sweep(loop_axis *axis, const hlo_computation *computation)
{
    const hlo_instructions order = hlo_post_order(axis->memory, computation);
    FOR_EACH (each, &order) {
        slot place;
        if (is_control(*each))
            REQUIRE(MAP_GET(&axis->maps, *each) || sweep_control(axis, *each));
        else if ((*each)->opcode != HLO_TUPLE && !reads_slot(axis, *each, &place))
            REQUIRE(spread_to(axis, *each));
    }
    return true;
}

static loop_axis no_axis_yet(arena *memory, const hlo_computation *may_vote)
{
    const map empty = {.memory = memory};
    return (loop_axis){
        memory, empty, empty, empty, .maps = empty, .in_step = empty, .may_vote = may_vote};
}

static bool settle(loop_axis *axis, const hlo_computation *whole)
{
    REQUIRE(axis->has_grown);
    while (axis->has_grown) {
        axis->has_grown = false;
        REQUIRE(sweep(axis, whole));
    }
    return true;
}

bool find_axis(loop_axis *found, arena *memory, const hlo_computation *whole, slot seed,
               int dimension, bool may_vote)
{
    *found = no_axis_yet(memory, may_vote ? whole : NULL);
    record(found, seed, dimension);
    return settle(found, whole);
}

bool follow_parameters(loop_axis *found, arena *memory, const hlo_computation *whole,
                       hlo_list dimensions, int64_t trips)
{
    *found = no_axis_yet(memory, whole);
    HLO_FOR_EACH_INSTRUCTION (loop, whole) {
        loop_map *mapping = loop->opcode == HLO_WHILE ? NEW(memory, loop_map) : NULL;
        if (!mapping || !find_map(memory, loop, mapping) || mapping->trips != trips)
            continue;
        *MAP_SLOT(&found->maps, loop) = mapping;
        for (int i = 0; i < hlo_result_count(loop); i++)
            if (mapping->dimensions[i] != NO_AXIS)
                record(found, (slot){loop, i}, mapping->dimensions[i]);
    }
    for (int i = 0; i < dimensions.count; i++)
        if (dimensions.items[i] != NO_AXIS)
            record(found, own_key(whole->parameters.items[i]), (int)dimensions.items[i]);
    return settle(found, whole);
}
