/* Takes the input's side of a recurrent layer out of the loop, where it is one large product:
 *
 *     for t: h = f(h, dot(xs[t], w))   =>   ys = dot(xs, w);  for t: h = f(h, ys[t])
 *
 * The slice may first pass through reshapes, transposes and elementwise work. Each such value is
 * "lifted": made for all trips at once, along a new first dimension. */
#include "base/integer.h"
#include "hlo/visitor.h"
#include "passes/rounding.h"
#include "passes/scanned.h"
#include "passes/trip_count.h"

enum {
    /* A shorter sum costs less than reading its result back. A larger product fills the device. */
    LEAST_DEPTH = 16,
    MOST_MULTIPLIES = 1 << 28,
    MOST_LIFTED_BYTES = 1 << 27,
};

typedef enum { VARIES_OTHERWISE, UNCHANGING, SCANNED } behaviour;

typedef struct {
    arena *scratch;
    hlo_builder *builder; /* before the loop */
    const hlo_instruction *loop;
    int64_t trips;
    behaviour *behaviours;    /* by instruction id */
    hlo_instruction **values; /* likewise: before the loop, and lifted if scanned */
} lifter;

static bool is_small_enough(const lifter *lifting, const hlo_instruction *step, behaviour kind)
{
    return hlo_shape_bytes(step->shape) <=
           MOST_LIFTED_BYTES / (kind == SCANNED ? lifting->trips : 1);
}

static bool is_worth_lifting(const lifter *lifting, const hlo_instruction *dot)
{
    const int64_t depth = hlo_list_product(hlo_list_pick(
        lifting->scratch, hlo_sizes(hlo_operand(dot, 0)), dot->attributes->contracting[0]));
    return lifting->behaviours[hlo_operand(dot, 0)->id] !=
               lifting->behaviours[hlo_operand(dot, 1)->id] &&
           depth >= LEAST_DEPTH && hlo_element_count(dot->shape) <= MOST_MULTIPLIES / depth &&
           is_small_enough(lifting, dot, SCANNED);
}

/* Before core HLO, a clamp or select may have scalars, and a bitcast-convert another rank. */
static bool has_operands_of_its_rank(const hlo_instruction *step)
{
    FOR_EACH (operand, &step->operands)
        REQUIRE(hlo_rank(*operand) == hlo_rank(step));
    return true;
}

static behaviour classify(const lifter *lifting, const hlo_instruction *step)
{
    const hlo_opcode opcode = step->opcode;
    if (state_position(step) >= 0)
        return is_unchanged(lifting->loop, state_position(step)) ? UNCHANGING : VARIES_OTHERWISE;
    if (!hlo_is_array(step->shape) || hlo_rank(step) >= HLO_MAX_RANK - 1)
        return VARIES_OTHERWISE;
    int dimension;
    progression start;
    if (opcode == HLO_DYNAMIC_SLICE &&
        lifting->behaviours[hlo_operand(step, 0)->id] == UNCHANGING &&
        find_scan(lifting->loop, lifting->trips, step, &dimension, &start))
        return SCANNED;

    behaviour found = UNCHANGING;
    FOR_EACH (operand, &step->operands) {
        if (lifting->behaviours[(*operand)->id] == VARIES_OTHERWISE)
            return VARIES_OTHERWISE;
        if (lifting->behaviours[(*operand)->id] == SCANNED)
            found = SCANNED;
    }
    const bool is_elementwise = hlo_opcode_is(opcode, HLO_ELEMENTWISE);
    const bool is_allowed = found == UNCHANGING
                                ? is_elementwise || hlo_opcode_is(opcode, HLO_MOVES) ||
                                      opcode == HLO_CONSTANT || hlo_is_free_to_repeat(step)
                            : opcode == HLO_DOT ? is_worth_lifting(lifting, step)
                            : is_elementwise    ? has_operands_of_its_rank(step)
                                                : opcode == HLO_RESHAPE || opcode == HLO_TRANSPOSE;
    return is_allowed ? found : VARIES_OTHERWISE;
}

static hlo_list with_trips(const lifter *lifting, hlo_list sizes)
{
    return hlo_list_join(lifting->scratch, HLO_LIST(lifting->trips), sizes);
}

static hlo_list shifted(const lifter *lifting, hlo_list dimensions)
{
    return hlo_list_pick(lifting->scratch, hlo_list_range(lifting->scratch, 1, HLO_MAX_RANK),
                         dimensions);
}

static hlo_instruction *bring_to_front(const lifter *lifting, hlo_instruction *x, int64_t dimension)
{
    const hlo_list others = hlo_list_others(lifting->scratch, hlo_rank(x), HLO_LIST(dimension));
    return hlo_transpose(lifting->builder, x,
                         hlo_list_join(lifting->scratch, HLO_LIST(dimension), others));
}

static hlo_instruction *before_loop(const lifter *lifting, const hlo_instruction *step);

static hlo_instruction *lift_slice(const lifter *lifting, const hlo_instruction *slice)
{
    hlo_builder *builder = lifting->builder;
    int dimension;
    progression start;
    find_scan(lifting->loop, lifting->trips, slice, &dimension, &start);
    const int64_t first = minimum(start.first, start.first + start.step * (lifting->trips - 1));
    hlo_instruction *x = before_loop(lifting, hlo_operand(slice, 0));
    x = hlo_slice_along(builder, x, dimension, first,
                        first + lifting->trips * hlo_size(slice, dimension));

    const hlo_list sizes = hlo_sizes(slice);
    const hlo_list rest = {sizes.items + dimension, sizes.count - dimension};
    x = hlo_reshape(builder, x,
                    hlo_list_join(lifting->scratch, (hlo_list){sizes.items, dimension},
                                  with_trips(lifting, rest)));
    x = bring_to_front(lifting, x, dimension);
    return start.step < 0 ? hlo_reverse(builder, x, HLO_LIST(0)) : x;
}

static hlo_instruction *lift_dot(const lifter *lifting, const hlo_instruction *dot,
                                 hlo_instructions operands)
{
    const int side = lifting->behaviours[hlo_operand(dot, 1)->id] == SCANNED;
    hlo_request request = {HLO_DOT, operands, .shape = dot->shape, .attributes = *dot->attributes};
    request.attributes.batch[side] = shifted(lifting, dot->attributes->batch[side]);
    request.attributes.contracting[side] = shifted(lifting, dot->attributes->contracting[side]);
    const int among_results = dot->attributes->batch[0].count +
                              side * hlo_dot_free_dimensions(lifting->scratch, dot, 0).count;
    hlo_instruction *batched = hlo_build(lifting->builder, &request);
    if (batched->opcode == HLO_DOT && !is_worth_tf32(lifting->scratch, dot))
        forbid_tf32(batched);
    return bring_to_front(lifting, batched, among_results);
}

static hlo_instruction *lift(const lifter *lifting, const hlo_instruction *step,
                             hlo_instructions operands)
{
    hlo_builder *builder = lifting->builder;
    const hlo_list sizes = with_trips(lifting, hlo_sizes(step));
    builder->origin = step->origin;
    switch (step->opcode) {
    case HLO_DOT: return lift_dot(lifting, step, operands);
    case HLO_RESHAPE: return hlo_reshape(builder, operands.items[0], sizes);
    case HLO_TRANSPOSE:
        return hlo_transpose(builder, operands.items[0],
                             hlo_list_join(lifting->scratch, HLO_LIST(0),
                                           shifted(lifting, step->attributes->dimensions)));
    default:
        FOR_EACH (operand, &operands)
            if (hlo_rank(*operand) < sizes.count)
                *operand = hlo_broadcast(builder, *operand, sizes,
                                         hlo_list_range(lifting->scratch, 1, sizes.count));
        return hlo_build_like(builder, step, operands);
    }
}

static hlo_instruction *before_loop(const lifter *lifting, const hlo_instruction *step)
{
    hlo_instruction **value = &lifting->values[step->id];
    const bool is_scanned = lifting->behaviours[step->id] == SCANNED;
    if (*value)
        return *value;
    if (state_position(step) >= 0)
        return *value = hlo_operand(hlo_operand(lifting->loop, 0), state_position(step));
    if (is_scanned && step->opcode == HLO_DYNAMIC_SLICE)
        return *value = lift_slice(lifting, step);
    hlo_instructions operands = {0};
    FOR_EACH (operand, &step->operands)
        PUSH(lifting->scratch, &operands, before_loop(lifting, *operand));
    return *value = is_scanned ? lift(lifting, step, operands)
                               : hlo_clone_instruction(lifting->builder->computation, step,
                                                       operands.items);
}

/* The element of the state that counts the trips, and what it starts from. */
typedef struct {
    int position;
    int64_t first;
} trip_counter;

static bool find_counter(const lifter *lifting, trip_counter *counter)
{
    FOR_EACH (element, &lifting->loop->called.items[1]->parameters.items[0]->users) {
        progression count;
        if (find_progression(lifting->loop, lifting->trips, *element, &count) && count.step == 1) {
            *counter = (trip_counter){state_position(*element), count.first};
            return true;
        }
    }
    return false;
}

static hlo_instruction *value_in_trip(void *context, hlo_builder *builder, hlo_instruction *state,
                                      const hlo_instruction *step, hlo_instruction *lifted)
{
    if (hlo_rank(lifted) == hlo_rank(step)) /* it is the same on each */
        return lifted;
    const trip_counter *counter = context;
    hlo_instruction *count = hlo_element(builder, state, counter->position), *starts[HLO_MAX_RANK];
    starts[0] =
        hlo_subtract(builder, count, hlo_splat_like(builder, count, (double)counter->first));
    for (int i = 1; i < hlo_rank(lifted); i++)
        starts[i] = hlo_splat_like(builder, count, 0);
    const hlo_list sizes = hlo_list_with(hlo_builder_memory(builder), hlo_sizes(lifted), 0, 1);
    hlo_instruction *slice =
        hlo_dynamic_slice(builder, lifted, (hlo_instructions){starts, sizes.count}, sizes);
    return hlo_reshape(builder, slice, (hlo_list){sizes.items + 1, sizes.count - 1});
}

hlo_instruction *batch_scanned_products(arena *scratch, hlo_builder *builder, hlo_instruction *loop)
{
    const hlo_computation *body = loop->called.items[1];
    lifter lifting = {scratch, builder, loop,
                      .behaviours = NEW_ARRAY(scratch, behaviour, body->id_limit),
                      .values = NEW_ARRAY(scratch, hlo_instruction *, body->id_limit)};
    trip_counter counter;
    if (!while_trip_count(loop, &lifting.trips) || !find_counter(&lifting, &counter))
        return NULL;
    hlo_instructions products = {0}, values = {0};
    const hlo_instructions order = hlo_post_order(scratch, body);
    FOR_EACH (step, &order) {
        lifting.behaviours[(*step)->id] = classify(&lifting, *step);
        if ((*step)->opcode == HLO_DOT && lifting.behaviours[(*step)->id] == SCANNED)
            PUSH(scratch, &products, *step);
    }
    if (products.count == 0)
        return NULL;
    const hlo_instructions passed = steps_to_pass(scratch, body, products);
    FOR_EACH (step, &passed)
        if (!is_small_enough(&lifting, *step, lifting.behaviours[(*step)->id]))
            return NULL;
    FOR_EACH (step, &passed)
        PUSH(scratch, &values, before_loop(&lifting, *step));
    builder->origin = loop->origin;
    return pass_into_loop(scratch, builder, loop,
                          &(passed_values){passed, values, value_in_trip, &counter});
}
