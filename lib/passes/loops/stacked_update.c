/* A `scan` over layers takes a stacked cache as an input, and stacks the updated slices as an
 * output. Done as written, that copies each slice twice to change a row of it. So the output starts
 * as the input instead, and the updates go straight into it:
 *
 *     s = update(xs[t], u); ys[t] = s; use(s)   =>   ys = update(ys at t, u); use(ys[t])
 *
 * That is right because trip t is the first to write ys[t]. Nothing then reads xs, so if it is
 * donated, the planner needs no copy at all. */
#include "hlo/tuple.h"
#include "passes/loops/rewrites.h"
#include "passes/scanned.h"
#include "passes/trip_count.h"

/* A smaller slice costs little to copy, and may be better off in registers or shared memory. */
enum { LEAST_SLICE_BYTES = 16 << 10 };

typedef struct {
    int dimension;            /* of the stack, along which the loop scans */
    hlo_instruction *slice;   /* of the input, which a reshape then drops that dimension from */
    hlo_instructions updates; /* of that, the last first */
    hlo_instruction *stacking;
} stacked_update;

/* Matching */

static bool drops_dimension(arena *scratch, const hlo_instruction *slice,
                            const hlo_instruction *dropped, int dimension)
{
    const hlo_list kept = hlo_list_others(scratch, hlo_rank(slice), HLO_LIST(dimension));
    return hlo_size(slice, dimension) == 1 &&
           hlo_list_equal(hlo_list_pick(scratch, hlo_sizes(slice), kept), hlo_sizes(dropped));
}

/* Its indices must have a type that can hold the trip's too. */
static bool is_widenable(const hlo_instruction *update)
{
    const bool is_scatter = update->opcode == HLO_SCATTER && update->operands.count == 3;
    REQUIRE(is_scatter || (update->opcode == HLO_DYNAMIC_UPDATE_SLICE && hlo_rank(update) > 0));
    return hlo_type_bits(hlo_type_of(hlo_operand(update, is_scatter ? 1 : 2))) >= 32;
}

static bool find_update(arena *scratch, const hlo_instruction *loop, int64_t trips, int position,
                        stacked_update *found)
{
    REQUIRE(is_stacked_output(loop, trips, position));
    *found = (stacked_update){.stacking = hlo_operand(loop->called.items[1]->root, position)};
    const hlo_instruction *raised = hlo_operand(found->stacking, 1);
    REQUIRE(raised->opcode == HLO_RESHAPE && raised->users.count == 1 &&
            hlo_shape_bytes(raised->shape) >= LEAST_SLICE_BYTES);

    /* If two states of a slice were read, one might have to outlive the other in a whole copy. */
    hlo_instruction *state = hlo_operand(raised, 0);
    int states_read = state->users.count > 1;
    while (is_widenable(state)) {
        PUSH(scratch, &found->updates, state);
        state = hlo_operand(state, 0);
        states_read += state->users.count > 1;
    }
    REQUIRE(found->updates.count && states_read <= 1 && state->opcode == HLO_RESHAPE);

    hlo_instruction *slice = found->slice = hlo_operand(state, 0);
    REQUIRE(slice->opcode == HLO_DYNAMIC_SLICE && slice->users.count == 1);
    const hlo_instruction *input = hlo_operand(slice, 0);
    REQUIRE(state_position(input) >= 0 && is_unchanged(loop, state_position(input)) &&
            hlo_shape_equal(input->shape, found->stacking->shape));

    int dimension;
    progression read, written;
    return find_scan(loop, trips, slice, &found->dimension, &read) &&
           find_scan(loop, trips, found->stacking, &dimension, &written) &&
           dimension == found->dimension && read.first == written.first &&
           read.step == written.step && drops_dimension(scratch, slice, state, dimension);
}

/* If it carries no array, it is a `map`, whose trips can run at once as long as they only stack. */
static bool carries_array(const hlo_instruction *loop, int64_t trips)
{
    for (int i = 0; i < hlo_result_count(loop); i++)
        if (hlo_result_shape(loop, i)->sizes.count && !is_unchanged(loop, i) &&
            !is_stacked_output(loop, trips, i))
            return true;
    return false;
}

/* Rewriting */

static hlo_list inserted(arena *memory, hlo_list list, int position, int64_t item)
{
    int64_t *items = NEW_ARRAY(memory, int64_t, list.count + 1);
    for (int i = 0; i <= list.count; i++)
        items[i] = i == position ? item : list.items[i - (i > position)];
    return (hlo_list){items, list.count + 1};
}

/* Dimensions of a slice, as the stack numbers them. */
static hlo_list renumbered(arena *memory, hlo_list dimensions, int added)
{
    int64_t *items = NEW_ARRAY(memory, int64_t, dimensions.count);
    for (int i = 0; i < dimensions.count; i++)
        items[i] = dimensions.items[i] + (dimensions.items[i] >= added);
    return (hlo_list){items, dimensions.count};
}

static hlo_instruction *widen_dynamic_update(arena *scratch, hlo_builder *builder,
                                             const hlo_instruction *update, hlo_instruction *stack,
                                             int dimension, hlo_instruction *trip)
{
    hlo_instruction *window = hlo_operand(update, 1);
    hlo_request request = {.opcode = HLO_DYNAMIC_UPDATE_SLICE};
    PUSH(scratch, &request.operands, stack);
    PUSH(scratch, &request.operands,
         hlo_reshape(builder, window, inserted(scratch, hlo_sizes(window), dimension, 1)));
    for (int i = 0; i < hlo_rank(stack); i++)
        PUSH(scratch, &request.operands,
             i == dimension ? hlo_convert(builder, trip, hlo_type_of(hlo_operand(update, 2)))
                            : hlo_operand(update, 2 + i - (i > dimension)));
    return hlo_build(builder, &request);
}

/* Each index vector gains the trip as its first element. */
static hlo_instruction *widen_scatter(arena *scratch, hlo_builder *builder,
                                      const hlo_instruction *scatter, hlo_instruction *stack,
                                      int dimension, hlo_instruction *trip)
{
    hlo_attributes attributes = *scatter->attributes;
    hlo_indexing *indexing = &attributes.indexing;
    const int vector = (int)indexing->index_vector_dimension;
    hlo_instruction *indices = hlo_operand(scatter, 1);
    if (vector == hlo_rank(indices))
        indices = hlo_reshape(builder, indices, inserted(scratch, hlo_sizes(indices), vector, 1));
    hlo_instruction *trips = build_filled(builder, hlo_convert(builder, trip, hlo_type_of(indices)),
                                          hlo_list_with(scratch, hlo_sizes(indices), vector, 1));
    indices = hlo_concatenate(builder, HLO_OPERANDS(trips, indices), vector);

    int earlier = 0;
    FOR_EACH (collapsed, &indexing->collapsed)
        earlier += *collapsed < dimension;
    indexing->collapsed =
        inserted(scratch, renumbered(scratch, indexing->collapsed, dimension), earlier, dimension);
    indexing->start_index_map =
        inserted(scratch, renumbered(scratch, indexing->start_index_map, dimension), 0, dimension);
    indexing->operand_batching = renumbered(scratch, indexing->operand_batching, dimension);
    return hlo_build(
        builder, &(hlo_request){.opcode = HLO_SCATTER,
                                .operands = HLO_OPERANDS(stack, indices, hlo_operand(scatter, 2)),
                                .called = scatter->called,
                                .attributes = attributes});
}

/* Changes a body that only one loop has. */
static void move_updates(arena *scratch, hlo_builder *body, stacked_update found)
{
    hlo_instruction *stack = hlo_operand(found.stacking, 0);
    hlo_instruction *trip = hlo_operand(found.slice, 1 + found.dimension);
    hlo_instructions reading = {
        COPY_ARRAY(scratch, found.slice->operands.items, found.slice->operands.count),
        found.slice->operands.count};
    hlo_set_operand(found.slice, 0, stack);
    while (found.updates.count) {
        hlo_instruction *update = POP(&found.updates);
        body->origin = update->origin;
        stack = (update->opcode == HLO_SCATTER ? widen_scatter : widen_dynamic_update)(
            scratch, body, update, stack, found.dimension, trip);
        reading.items[0] = stack;
        hlo_instruction *slice = hlo_build_like(body, found.slice, reading);
        hlo_replace_uses(update, hlo_reshape(body, slice, hlo_sizes(update)));
    }
    hlo_replace_uses(found.stacking, stack);
    HLO_FOR_EACH_INSTRUCTION (instruction, body->computation)
        hlo_remove_if_dead(instruction);
}

hlo_instruction *update_stack_in_place(arena *scratch, hlo_builder *builder, hlo_instruction *loop)
{
    int64_t trips;
    if (!hlo_may_hold(loop->called.items[1], HLO_DYNAMIC_UPDATE_SLICE) ||
        !while_trip_count(loop, &trips))
        return NULL;
    for (int position = 0; position < hlo_result_count(loop); position++) {
        stacked_update found;
        if (!find_update(scratch, loop, trips, position, &found) || !carries_array(loop, trips))
            continue;
        hlo_instructions state = hlo_tuple_elements(scratch, builder, hlo_operand(loop, 0));
        state.items[position] = state.items[state_position(hlo_operand(found.slice, 0))];
        hlo_builder body = copy_callee(builder, loop->called.items[1], NULL, NULL);
        hlo_instruction *copy =
            hlo_while(builder, loop->called.items[0], body.computation, hlo_tuple(builder, state));
        if (!builder->error->failed && find_update(scratch, copy, trips, position, &found))
            move_updates(scratch, &body, found);
        return copy;
    }
    return NULL;
}
