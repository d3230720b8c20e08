/* A part is built on demand from the results back. An array that has the axis is rebuilt with one
 * position along it. So is a common array of which only that is read, as far back as its dimensions
 * are tied; there it is sliced. Every tuple gains the position as its last element.
 *
 * A common value that rounds must not be built in two forms, which might differ. One that turns out
 * to be wanted so is noted, and the part is built again with that value whole. */
#include "passes/loops/cut.h"

#include "hlo/query.h"
#include "index/map.h"
#include "passes/loops/axis.h"
#include "passes/loops/region.h"
#include "passes/state.h"

/* What all attempts at a part have in common. */
typedef struct {
    map is_whole; /* has the instructions that are only ever sliced */
    bool has_grown;
} shared_values;

/* The rebuilding of one computation. */
typedef struct {
    const loop_axis *axis;
    shared_values *shared;
    hlo_builder builder;
    map built; /* from an instruction and a dimension, or NO_AXIS for all of it */
    hlo_instruction *position;
} cutter;

static hlo_instruction *build(cutter *cutting, const hlo_instruction *original, int dimension);

static hlo_list with_one(const cutter *cutting, hlo_list sizes, int dimension)
{
    return dimension == NO_AXIS || sizes.count == 0
               ? sizes
               : hlo_list_with(cutting->axis->memory, sizes, dimension, 1);
}

static hlo_instruction *slice_at_position(cutter *cutting, hlo_instruction *whole, int dimension)
{
    hlo_instruction *starts[HLO_MAX_RANK], *zero = hlo_scalar(&cutting->builder, HLO_S32, 0);
    for (int i = 0; i < hlo_rank(whole); i++)
        starts[i] = i == dimension ? cutting->position : zero;
    return hlo_dynamic_slice(&cutting->builder, whole, (hlo_instructions){starts, hlo_rank(whole)},
                             with_one(cutting, hlo_sizes(whole), dimension));
}

/* A reduce of one element, which no later pass has a reason to recast. */
static hlo_instruction *build_vote(hlo_builder *builder, hlo_instruction *own)
{
    hlo_instruction *vote =
        hlo_reduce(builder, HLO_OR, hlo_reshape(builder, own, HLO_LIST(1)), HLO_LIST(0));
    editable_attributes(vote)->mark = HLO_MARK_VOTES;
    return vote;
}

/* The like of an instruction on the parts of its operands that `ties` names. */
static hlo_instruction *build_tied(cutter *cutting, const hlo_instruction *original, int dimension,
                                   const int *ties)
{
    hlo_request request = {original->opcode, .called = original->called,
                           .attributes = *original->attributes};
    for (int i = 0; i < original->operands.count; i++)
        PUSH(cutting->axis->memory, &request.operands,
             build(cutting, hlo_operand(original, i), ties[i]));
    if (dimension == NO_AXIS) {
        hlo_instruction *copy =
            hlo_clone_instruction(cutting->builder.computation, original, request.operands.items);
        return is_vote(cutting->axis, original) ? build_vote(&cutting->builder, copy) : copy;
    }

    const hlo_shape part = {hlo_type_of(original),
                            with_one(cutting, hlo_sizes(original), dimension)};
    request.shape = hlo_is_tuple(original->shape) ? NULL : &part;
    request.attributes.limits = with_one(cutting, request.attributes.limits, dimension);
    if (original->operands.count)
        request.attributes.slice_sizes = with_one(cutting, request.attributes.slice_sizes, ties[0]);
    cutting->builder.origin = original->origin;
    return hlo_build(&cutting->builder, &request);
}

/* Control flow */

static hlo_instruction *build_tuple(cutter *cutting, const hlo_instruction *tuple, const void *key,
                                    bool has_position)
{
    hlo_instructions elements = {0};
    for (int i = 0; i < tuple->operands.count; i++)
        PUSH(cutting->axis->memory, &elements,
             build(cutting, hlo_operand(tuple, i), axis_of_slot(cutting->axis, (slot){key, i})));
    if (has_position)
        PUSH(cutting->axis->memory, &elements, cutting->position);
    return hlo_tuple(&cutting->builder, elements);
}

static hlo_computation *build_called(const cutter *outer, const hlo_instruction *control,
                                     const hlo_computation *original, const hlo_shape *argument)
{
    cutter cutting = {outer->axis,
                      outer->shared,
                      hlo_builder_for_new(&outer->builder, original->name),
                      {.memory = outer->axis->memory}};
    hlo_instruction *parameter = hlo_parameter(&cutting.builder, argument);
    cutting.position = hlo_element(&cutting.builder, parameter, argument->elements.count - 1);
    cutting.builder.computation->root =
        original->root->opcode == HLO_TUPLE
            ? build_tuple(&cutting, original->root, control, control->opcode == HLO_WHILE)
            : build(&cutting, original->root, NO_AXIS);
    return cutting.builder.computation;
}

static hlo_instruction *build_control(cutter *cutting, const hlo_instruction *control)
{
    arena *memory = cutting->axis->memory;
    const bool is_loop = control->opcode == HLO_WHILE;
    hlo_request request = {control->opcode, .attributes = *control->attributes};
    PUSH(memory, &request.operands,
         is_loop ? build_tuple(cutting, hlo_operand(control, 0), control, true)
                 : build(cutting, hlo_operand(control, 0), NO_AXIS));
    for (int i = 0; i < control->called.count; i++) {
        const hlo_computation *called = control->called.items[i];
        if (!is_loop)
            PUSH(memory, &request.operands,
                 build_tuple(cutting, hlo_operand(control, 1 + i), called, true));
        PUSH(memory, &request.called,
             build_called(cutting, control, called, LAST(&request.operands)->shape));
    }
    cutting->builder.origin = control->origin;
    return hlo_build(&cutting->builder, &request);
}

static hlo_instruction *build_own_trip(cutter *cutting, const loop_map *mapping)
{
    hlo_instructions state = {0};
    FOR_EACH (initial, &hlo_operand(mapping->loop, 0)->operands)
        PUSH(cutting->axis->memory, &state, build(cutting, *initial, NO_AXIS));
    if (!cutting->builder.error->failed)
        build_trip(&cutting->builder, mapping, cutting->position, state);
    return hlo_tuple(&cutting->builder, state);
}

/* Arrays */

static bool is_whole(const cutter *cutting, const hlo_instruction *original)
{
    const hlo_instruction *maker =
        original->opcode == HLO_GET_TUPLE_ELEMENT ? hlo_operand(original, 0) : original;
    return MAP_GET(&cutting->shared->is_whole, maker);
}

static void note_other_forms(const cutter *cutting, const hlo_instruction *original)
{
    if (!copies_may_differ(original) || is_whole(cutting, original))
        return;
    for (int dimension = NO_AXIS; dimension < index_sizes(original).count; dimension++) {
        const slot key = {original, dimension};
        if (MAP_GET(&cutting->built, key)) {
            *MAP_SLOT(&cutting->shared->is_whole, original) = cutting->shared;
            cutting->shared->has_grown = true;
        }
    }
}

static hlo_instruction *build_anew(cutter *cutting, const hlo_instruction *original, int dimension)
{
    hlo_builder *builder = &cutting->builder;
    if (is_control(original)) {
        const loop_map *mapping = MAP_GET(&cutting->axis->maps, original);
        return mapping ? build_own_trip(cutting, mapping) : build_control(cutting, original);
    }
    if (original->opcode == HLO_PARAMETER) {
        hlo_instruction *whole =
            builder->computation->parameters.items[original->attributes->number];
        return dimension == NO_AXIS ? whole : slice_at_position(cutting, whole, dimension);
    }

    slot place;
    const bool is_slot = reads_slot(cutting->axis, original, &place);
    if (is_slot && dimension == axis_of_slot(cutting->axis, place))
        return hlo_element(builder, build(cutting, hlo_operand(original, 0), NO_AXIS),
                           place.position);
    if (original->opcode == HLO_IOTA && dimension == original->attributes->number)
        return build_filled(builder, hlo_convert(builder, cutting->position, hlo_type_of(original)),
                            with_one(cutting, hlo_sizes(original), dimension));

    int *ties = NEW_ARRAY(cutting->axis->memory, int, original->operands.count);
    if (dimension == NO_AXIS) {
        /* Only the `any` of a condition has no axis though its operand has. */
        const bool is_any = original->opcode == HLO_REDUCE;
        for (int i = 0; i < original->operands.count; i++)
            ties[i] = is_any ? axis_of_array(cutting->axis, hlo_operand(original, i)) : NO_AXIS;
    } else if (original->opcode != HLO_IOTA && !hlo_is_unfilled(original) &&
               (is_slot || is_whole(cutting, original) || !find_ties(original, dimension, ties))) {
        return slice_at_position(cutting, build(cutting, original, NO_AXIS), dimension);
    }
    return build_tied(cutting, original, dimension, ties);
}

static hlo_instruction *build(cutter *cutting, const hlo_instruction *original, int dimension)
{
    const int own = axis_of_array(cutting->axis, original);
    if (cutting->builder.error->failed || (own != NO_AXIS && own != dimension)) {
        diagnose(cutting->builder.error, NOWHERE, "an array is read across the axis");
        return cutting->position;
    }
    const slot key = {original, dimension};
    hlo_instruction *built = MAP_GET(&cutting->built, key);
    if (!built) {
        note_other_forms(cutting, original);
        built = build_anew(cutting, original, dimension);
        *MAP_SLOT(&cutting->built, key) = built;
    }
    return built;
}

/* NULL if some instruction cannot be rebuilt. */
static hlo_computation *build_part(hlo_module *module, const loop_axis *axis, shared_values *shared,
                                   loop_cut *cut)
{
    const hlo_computation *whole = module->entry;
    diagnostic error = {0};
    const hlo_builder outer = hlo_builder_at(whole->root, &error);
    cutter cutting = {
        axis, shared, hlo_builder_for_new(&outer, whole->name), {.memory = axis->memory}};
    FOR_EACH (parameter, &whole->parameters)
        hlo_parameter(&cutting.builder, (*parameter)->shape);
    cutting.position = hlo_parameter(&cutting.builder, &(hlo_shape){HLO_S32});

    int64_t *dimensions = NEW_ARRAY(module->memory, int64_t, whole->root->operands.count);
    hlo_instructions results = {0};
    FOR_EACH (result, &whole->root->operands) {
        const int dimension = axis_of_array(axis, *result);
        dimensions[results.count] = dimension;
        PUSH(axis->memory, &results, build(&cutting, *result, dimension));
    }
    cutting.builder.computation->root = hlo_tuple(&cutting.builder, results);
    HLO_FOR_EACH_INSTRUCTION (instruction, cutting.builder.computation)
        hlo_remove_if_dead(instruction);
    cut->dimensions = (hlo_list){dimensions, results.count};
    cut->has_votes = axis->in_step.count;
    return error.failed ? NULL : cutting.builder.computation;
}

/* Replaces the entry with its part, if it can. */
static bool cut_along(hlo_module *module, const loop_axis *axis, loop_cut *cut)
{
    shared_values shared = {{.memory = axis->memory}};
    hlo_computation *part;
    do {
        shared.has_grown = false;
        part = build_part(module, axis, &shared, cut);
        REQUIRE(part);
    } while (shared.has_grown);
    module->entry = part;
    return true;
}

loop_cuts cut_region(arena *scratch, hlo_module *module, int64_t size, hlo_list dimensions,
                     bool has_maps)
{
    loop_cuts cuts = {0};
    loop_cut cut = {size, .is_of_trips = has_maps};
    loop_axis axis;
    if (follow_parameters(&axis, scratch, module->entry, dimensions, has_maps ? size : 0) &&
        cut_along(module, &axis, &cut))
        PUSH(module->memory, &cuts, cut);
    return cuts;
}

loop_cuts cut_trips(arena *scratch, hlo_module *module)
{
    int64_t trips;
    return hlo_known_trip_count(loop_of(module), &trips)
               ? cut_region(scratch, module, trips, HLO_NO_LIST, true)
               : (loop_cuts){0};
}

/* The largest state that changes, and if possible not an output that is only being stacked. */
static int main_state(const hlo_instruction *loop)
{
    int best = -1;
    int64_t most = 0;
    for (int i = 0; i < hlo_result_count(loop); i++) {
        const hlo_instruction *initial = hlo_operand(hlo_operand(loop, 0), i);
        const int64_t count = hlo_element_count(initial->shape);
        const int64_t weight = hlo_is_unfilled(initial) ? 1 : count;
        if (!is_unchanged(loop, i) && count > 1 && weight > most) {
            most = weight;
            best = i;
        }
    }
    return best;
}

static loop_cuts cut_axes(arena *scratch, hlo_module *module, int most, bool may_vote)
{
    loop_cuts cuts = {0};
    const int position = main_state(loop_of(module));
    const hlo_list sizes =
        position < 0 ? HLO_NO_LIST : hlo_result_shape(loop_of(module), position)->sizes;
    for (int dimension = 0; dimension < sizes.count && cuts.count < most; dimension++) {
        loop_cut cut = {sizes.items[dimension]};
        loop_axis axis;
        if (cut.size > 1 && cut.size <= INT32_MAX &&
            find_axis(&axis, scratch, module->entry, (slot){loop_of(module), position}, dimension,
                      may_vote) &&
            cut_along(module, &axis, &cut))
            PUSH(module->memory, &cuts, cut);
    }
    return cuts;
}

loop_cuts cut_loop(arena *scratch, hlo_module *module)
{
    return cut_axes(scratch, module, HLO_MAX_RANK, false);
}

loop_cuts cut_loop_once(arena *scratch, hlo_module *module)
{
    return cut_axes(scratch, module, 1, false);
}

loop_cuts cut_loop_in_step(arena *scratch, hlo_module *module)
{
    return cut_axes(scratch, module, 1, true);
}
