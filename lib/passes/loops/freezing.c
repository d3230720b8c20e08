#include "passes/loops/freezing.h"

#include "passes/state.h"

hlo_instruction *flags_of_any(const hlo_instruction *value)
{
    hlo_opcode opcode;
    int64_t initial;
    const bool is_any = value->opcode == HLO_REDUCE && value->operands.count == 2 &&
                        hlo_type_of(value) == HLO_PRED && hlo_rank(value) == 0 &&
                        hlo_simple_reducer(value->called.items[0], &opcode) && opcode == HLO_OR &&
                        known_integer(hlo_operand(value, 1), &initial) && initial == 0;
    return is_any ? hlo_operand(value, 0) : NULL;
}

bool is_conjunct(const hlo_instruction *value)
{
    for (; !hlo_is_root(value); value = value->users.items[0])
        REQUIRE(value->users.count == 1 && value->users.items[0]->opcode == HLO_AND);
    return true;
}

/* Are these the same formula of their computations' parameters? */
static bool same_formula(map *matched, const hlo_instruction *a, const hlo_instruction *b)
{
    if (MAP_GET(matched, a) == b)
        return true;
    REQUIRE(same_operation(matched->memory, a, b));
    for (int i = 0; i < a->operands.count; i++)
        REQUIRE(same_formula(matched, hlo_operand(a, i), hlo_operand(b, i)));
    *MAP_SLOT(matched, a) = (void *)b;
    return true;
}

bool same_operation(arena *scratch, const hlo_instruction *a, const hlo_instruction *b)
{
    REQUIRE(a->opcode == b->opcode && a->operands.count == b->operands.count &&
            a->called.count == b->called.count && hlo_shape_equal(a->shape, b->shape) &&
            hlo_attributes_equal(a->attributes, b->attributes));
    for (int i = 0; i < a->called.count; i++)
        REQUIRE(same_formula(&(map){.memory = scratch}, a->called.items[i]->root,
                             b->called.items[i]->root));
    return true;
}

hlo_instruction *and_with_own(const hlo_instruction *loop, int position)
{
    const hlo_instruction *next = hlo_operand(loop->called.items[1]->root, position);
    for (int side = 0; side < 2 && next->opcode == HLO_AND; side++)
        if (state_position(hlo_operand(next, side)) == position)
            return hlo_operand(next, 1 - side);
    return NULL;
}

bool is_read_afterwards(const hlo_instruction *loop, int position)
{
    FOR_EACH (element, &loop->users)
        if ((*element)->attributes->number == position)
            return true;
    return false;
}

static bool is_state_frozen(map *matched, const hlo_instruction *loop, const hlo_instruction *flags,
                            int position)
{
    if (is_unchanged(loop, position) ||
        (state_position(flags) == position && and_with_own(loop, position)))
        return true;
    const hlo_instruction *next = hlo_operand(loop->called.items[1]->root, position);
    REQUIRE(next->opcode == HLO_SELECT && state_position(hlo_operand(next, 2)) == position);
    const hlo_instruction *chooser = hlo_operand(next, 0);
    while (!same_formula(matched, flags, chooser)) {
        REQUIRE(chooser->opcode == HLO_BROADCAST || chooser->opcode == HLO_RESHAPE);
        chooser = hlo_operand(chooser, 0);
    }
    return true;
}

static void find_state_read(map *seen, const hlo_instruction *value, bool *is_read)
{
    if (MAP_GET(seen, value))
        return;
    *MAP_SLOT(seen, value) = seen;
    if (state_position(value) >= 0)
        is_read[state_position(value)] = true;
    FOR_EACH (operand, &value->operands)
        find_state_read(seen, *operand, is_read);
}

/* Other state, such as a count of the trips, may go on changing: nothing will see it. */
bool is_frozen_by(arena *scratch, const hlo_instruction *loop, const hlo_instruction *flags)
{
    bool *makes_flags = NEW_ARRAY(scratch, bool, hlo_result_count(loop));
    find_state_read(&(map){.memory = scratch}, flags, makes_flags);
    map matched = {.memory = scratch};
    for (int i = 0; i < hlo_result_count(loop); i++)
        if (makes_flags[i] || is_read_afterwards(loop, i))
            REQUIRE(is_state_frozen(&matched, loop, flags, i));
    return true;
}
