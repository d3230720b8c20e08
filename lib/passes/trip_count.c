/* Finds the trips of a counted loop in closed form.
 *
 * The counter is worked with as its distance above the least value of its type. That makes signed
 * and unsigned counters alike, and a loop that counts down is the mirror image of one that counts
 * up. */
#include "passes/trip_count.h"

#include "hlo/number.h"
#include "hlo/tuple.h"
#include "passes/state.h"

enum { MOST_NESTED_TESTS = 3 };

typedef struct {
    uint64_t start, bound, greatest;
    int64_t step;
    hlo_direction direction; /* the loop goes on while `counter direction bound` */
} counting;

static const hlo_direction mirrored[] = {[HLO_EQ] = HLO_EQ, [HLO_NE] = HLO_NE, [HLO_LT] = HLO_GT,
                                         [HLO_LE] = HLO_GE, [HLO_GT] = HLO_LT, [HLO_GE] = HLO_LE};

static bool constant_bits(const hlo_instruction *instruction, uint64_t *bits)
{
    const hlo_literal *literal = hlo_splat_literal(instruction);
    if (literal)
        *bits = hlo_literal_bits(literal, 0);
    return literal;
}

/* Adding a large unsigned constant is taking a small one away. */
bool find_step(const hlo_computation *body, int64_t position, int64_t *step)
{
    const hlo_instruction *next = hlo_tuple_find(body->root, HLO_LIST(position));
    REQUIRE(next && (next->opcode == HLO_ADD || next->opcode == HLO_SUBTRACT));
    const int side = next->opcode == HLO_ADD && state_position(hlo_operand(next, 0)) != position;
    uint64_t bits;
    REQUIRE(state_position(hlo_operand(next, side)) == position &&
            constant_bits(hlo_operand(next, 1 - side), &bits));
    *step = hlo_integer_wrap(hlo_integer_type(HLO_SIGNED, hlo_type_bits(hlo_type_of(next))),
                             next->opcode == HLO_ADD ? bits : -bits);
    return true;
}

/* The step is left at 0 if it is not a constant. */
static bool find_counting(const hlo_instruction *loop, const hlo_instruction *test, counting *found)
{
    REQUIRE(test->opcode == HLO_COMPARE);
    const int side = state_position(hlo_operand(test, 0)) < 0;
    const int64_t position = state_position(hlo_operand(test, side));
    const hlo_type type = hlo_type_of(hlo_operand(test, side));
    REQUIRE(position >= 0 && hlo_is_integer(type));
    REQUIRE(constant_bits(hlo_operand(test, 1 - side), &found->bound));
    const hlo_instruction *initial = hlo_tuple_find(hlo_operand(loop, 0), HLO_LIST(position));
    REQUIRE(initial && constant_bits(initial, &found->start));

    const uint64_t least = hlo_lowest_bits(type);
    found->start ^= least;
    found->bound ^= least;
    found->greatest = hlo_highest_bits(type) ^ least;
    found->direction = side ? mirrored[test->attributes->direction] : test->attributes->direction;
    if (!find_step(loop->called.items[1], position, &found->step))
        found->step = 0;
    return true;
}

static bool holds_at_start(const counting *loop)
{
    switch (loop->direction) {
    case HLO_EQ: return loop->start == loop->bound;
    case HLO_NE: return loop->start != loop->bound;
    case HLO_LT: return loop->start < loop->bound;
    case HLO_LE: return loop->start <= loop->bound;
    case HLO_GT: return loop->start > loop->bound;
    default: return loop->start >= loop->bound;
    }
}

static bool count_trips(counting loop, uint64_t *trips)
{
    *trips = holds_at_start(&loop);
    if (*trips == 0)
        return true;
    REQUIRE(loop.step != 0);
    const uint64_t stride = loop.step < 0 ? -(uint64_t)loop.step : (uint64_t)loop.step;
    if (loop.step < 0) {
        loop.start = loop.greatest - loop.start;
        loop.bound = loop.greatest - loop.bound;
        loop.direction = mirrored[loop.direction];
    }
    const uint64_t distance = (loop.bound - loop.start) & loop.greatest;
    switch (loop.direction) {
    case HLO_EQ: return true;
    case HLO_NE: *trips = distance / stride; return distance % stride == 0;
    case HLO_LT:
    case HLO_LE: {
        const uint64_t steps = (distance - (loop.direction == HLO_LT)) / stride;
        *trips = steps + 1;
        return stride <= loop.greatest - (loop.start + steps * stride);
    }
    default: return false;
    }
}

/* A loop with several tests ends at the first to fail. */
static bool trips_allowed(const hlo_instruction *loop, const hlo_instruction *test, int depth,
                          uint64_t *trips)
{
    counting found;
    if (test->opcode != HLO_AND)
        return find_counting(loop, test, &found) && count_trips(found, trips);
    uint64_t other;
    REQUIRE(depth < MOST_NESTED_TESTS &&
            trips_allowed(loop, hlo_operand(test, 0), depth + 1, trips) &&
            trips_allowed(loop, hlo_operand(test, 1), depth + 1, &other));
    *trips = other < *trips ? other : *trips;
    return true;
}

bool while_trip_count(const hlo_instruction *loop, int64_t *count)
{
    const hlo_instruction *test = loop->called.items[0]->root;
    uint64_t trips;
    if (constant_bits(test, &trips))
        REQUIRE(trips == 0);
    else
        REQUIRE(trips_allowed(loop, test, 0, &trips) && trips <= INT64_MAX);
    *count = (int64_t)trips;
    return true;
}
