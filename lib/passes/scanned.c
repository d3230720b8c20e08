#include "passes/scanned.h"

#include "base/integer.h"
#include "passes/trip_count.h"

#include <stdlib.h>
#include <string.h>

/* Indices are short formulas. Values stay within 32 bits, so nothing here overflows. */
enum { MAX_FORMULA_DEPTH = 8 };

typedef struct {
    const hlo_instruction *loop;
    int64_t trips;
} counted_loop;

static int64_t last_of(const counted_loop *counted, progression x)
{
    return x.first + x.step * (counted->trips - 1);
}

static bool evaluate(const counted_loop *counted, const hlo_instruction *value, int depth,
                     progression *found);

static bool evaluate_state(const counted_loop *counted, int position, progression *found)
{
    REQUIRE(known_integer(hlo_operand(hlo_operand(counted->loop, 0), position), &found->first));
    found->step = 0;
    return is_unchanged(counted->loop, position) ||
           find_step(counted->loop->called.items[1], position, &found->step);
}

/* JAX wraps an index that is below zero, which a counter may never be, or always. */
static bool evaluate_select(const counted_loop *counted, const hlo_instruction *select, int depth,
                            progression *found)
{
    const hlo_instruction *test = hlo_operand(select, 0);
    progression left, right;
    REQUIRE(test->opcode == HLO_COMPARE && test->attributes->direction == HLO_LT &&
            evaluate(counted, hlo_operand(test, 0), depth, &left) &&
            evaluate(counted, hlo_operand(test, 1), depth, &right));
    const bool holds = left.first < right.first;
    REQUIRE(holds == (last_of(counted, left) < last_of(counted, right)));
    return evaluate(counted, hlo_operand(select, holds ? 1 : 2), depth, found);
}

static bool evaluate_unchecked(const counted_loop *counted, const hlo_instruction *value, int depth,
                               progression *found)
{
    *found = (progression){0};
    if (known_integer(value, &found->first))
        return true;
    if (state_position(value) >= 0)
        return evaluate_state(counted, state_position(value), found);
    if (value->opcode == HLO_SELECT)
        return evaluate_select(counted, value, depth, found);
    if (value->opcode == HLO_CONVERT)
        return evaluate(counted, hlo_operand(value, 0), depth, found);

    progression x, y = {0};
    REQUIRE(hlo_opcode_is(value->opcode, HLO_ELEMENTWISE) &&
            evaluate(counted, hlo_operand(value, 0), depth, &x) &&
            (value->operands.count == 1 || evaluate(counted, hlo_operand(value, 1), depth, &y)));
    switch (value->opcode) {
    case HLO_NEGATE: *found = (progression){-x.first, -x.step}; return true;
    case HLO_ADD: *found = (progression){x.first + y.first, x.step + y.step}; return true;
    case HLO_SUBTRACT: *found = (progression){x.first - y.first, x.step - y.step}; return true;
    case HLO_MULTIPLY:
        *found = (progression){x.first * y.first, x.first * y.step + x.step * y.first};
        return x.step == 0 || y.step == 0;
    default: return false;
    }
}

static bool evaluate(const counted_loop *counted, const hlo_instruction *value, int depth,
                     progression *found)
{
    const hlo_type type = hlo_type_of(value);
    REQUIRE(depth < MAX_FORMULA_DEPTH && hlo_is_integer(type) && hlo_type_bits(type) >= 32 &&
            hlo_rank(value) == 0 && evaluate_unchecked(counted, value, depth + 1, found));
    const int64_t least = hlo_is_signed(type) ? -INT32_MAX : 0;
    REQUIRE(found->first == clamp(found->first, least, INT32_MAX) &&
            found->step == clamp(found->step, -INT32_MAX, INT32_MAX));
    return last_of(counted, *found) == clamp(last_of(counted, *found), least, INT32_MAX);
}

bool find_progression(const hlo_instruction *loop, int64_t trips, const hlo_instruction *value,
                      progression *found)
{
    return trips > 0 && trips <= INT32_MAX &&
           evaluate(&(counted_loop){loop, trips}, value, 0, found);
}

bool find_scan(const hlo_instruction *loop, int64_t trips, const hlo_instruction *access,
               int *dimension, progression *start)
{
    const hlo_instruction *array = hlo_operand(access, 0);
    const hlo_instruction *window =
        access->opcode == HLO_DYNAMIC_SLICE ? access : hlo_operand(access, 1);
    *dimension = -1;
    for (int i = 0; i < hlo_rank(array); i++) {
        if (hlo_size(window, i) == hlo_size(array, i))
            continue;
        REQUIRE(*dimension < 0);
        *dimension = i;
    }
    REQUIRE(*dimension >= 0);
    const int first_start = access->operands.count - hlo_rank(array);
    REQUIRE(find_progression(loop, trips, hlo_operand(access, first_start + *dimension), start));
    const int64_t width = hlo_size(window, *dimension);
    const int64_t last = last_of(&(counted_loop){loop, trips}, *start);
    return llabs(start->step) == width && minimum(start->first, last) >= 0 &&
           maximum(start->first, last) + width <= hlo_size(array, *dimension);
}

static int count_reads(const hlo_computation *computation, int position)
{
    int reads = 0;
    FOR_EACH (element, &computation->parameters.items[0]->users)
        if ((*element)->attributes->number == position)
            FOR_EACH (user, &(*element)->users)
                FOR_EACH (operand, &(*user)->operands)
                    reads += *operand == *element;
    return reads;
}

bool is_stacked_output(const hlo_instruction *loop, int64_t trips, int position)
{
    const hlo_computation *body = loop->called.items[1];
    const hlo_instruction *update = hlo_operand(body->root, position);
    REQUIRE(update->opcode == HLO_DYNAMIC_UPDATE_SLICE && update->users.count == 1 &&
            state_position(hlo_operand(update, 0)) == position &&
            count_reads(body, position) == 1 && count_reads(loop->called.items[0], position) == 0);
    for (int i = 0; i < body->root->operands.count; i++)
        REQUIRE(i == position || hlo_operand(body->root, i) != update);
    int dimension;
    progression start;
    return find_scan(loop, trips, update, &dimension, &start) &&
           llabs(start.step) * trips == hlo_size(update, dimension);
}
