#include "expand/vocabulary.h"

#include "hlo/visitor.h"

static hlo_list stretched_sizes(hlo_builder *builder, hlo_list x, hlo_list y)
{
    if (x.count != y.count)
        return x.count ? x : y;
    for (int i = 0; i < x.count; i++)
        if (x.items[i] == 1 && y.items[i] != 1)
            x = hlo_list_with(hlo_builder_memory(builder), x, i, y.items[i]);
    return x;
}

hlo_instruction *stretch(hlo_builder *builder, hlo_instruction *x, hlo_list sizes)
{
    if (builder->error->failed || hlo_list_equal(hlo_sizes(x), sizes))
        return x;
    int64_t positions[HLO_MAX_RANK];
    hlo_list kept = {positions, 0};
    for (int i = 0; i < hlo_rank(x); i++)
        if (hlo_size(x, i) != 1)
            positions[kept.count++] = i;
    x = hlo_reshape(builder, x, hlo_list_pick(hlo_builder_memory(builder), hlo_sizes(x), kept));
    return hlo_broadcast(builder, x, sizes, kept);
}

/* Gives both the same sizes, and the same type if one is complex. */
static void reconcile(hlo_builder *builder, hlo_instruction **x, hlo_instruction **y)
{
    const hlo_list sizes = stretched_sizes(builder, hlo_sizes(*x), hlo_sizes(*y));
    if (hlo_is_complex(hlo_type_of(*x)))
        *y = hlo_convert(builder, *y, hlo_type_of(*x));
    else if (hlo_is_complex(hlo_type_of(*y)))
        *x = hlo_convert(builder, *x, hlo_type_of(*y));
    *x = stretch(builder, *x, sizes);
    *y = stretch(builder, *y, sizes);
}

hlo_instruction *combine(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                         hlo_instruction *y)
{
    const bool scales = opcode == HLO_MULTIPLY || opcode == HLO_DIVIDE;
    if (scales && hlo_is_complex(hlo_type_of(x)) && !hlo_is_complex(hlo_type_of(y))) {
        hlo_instruction *real = combine(builder, opcode, hlo_unary(builder, HLO_REAL, x), y);
        hlo_instruction *imaginary = combine(builder, opcode, hlo_unary(builder, HLO_IMAG, x), y);
        return hlo_binary(builder, HLO_COMPLEX, real, imaginary);
    }
    reconcile(builder, &x, &y);
    return hlo_binary(builder, opcode, x, y);
}

hlo_instruction *holds(hlo_builder *builder, hlo_instruction *x, hlo_direction direction,
                       hlo_instruction *y)
{
    reconcile(builder, &x, &y);
    return hlo_compare(builder, direction, x, y);
}

hlo_instruction *choose(hlo_builder *builder, hlo_instruction *condition, hlo_instruction *if_true,
                        hlo_instruction *if_false)
{
    const hlo_list sizes = stretched_sizes(builder, hlo_sizes(condition), hlo_sizes(if_true));
    if_true = stretch(builder, if_true, sizes);
    reconcile(builder, &if_true, &if_false);
    return hlo_select(builder, stretch(builder, condition, hlo_sizes(if_true)), if_true, if_false);
}

static hlo_instruction *number_for(hlo_builder *builder, const hlo_instruction *x, double value)
{
    return hlo_scalar(builder, hlo_real_type(hlo_type_of(x)), value);
}

hlo_instruction *combine_number(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                                double y)
{
    return combine(builder, opcode, x, number_for(builder, x, y));
}

hlo_instruction *holds_number(hlo_builder *builder, hlo_instruction *x, hlo_direction direction,
                              double y)
{
    return holds(builder, x, direction, number_for(builder, x, y));
}

hlo_instruction *choose_number(hlo_builder *builder, hlo_instruction *condition, hlo_instruction *x,
                               double otherwise)
{
    return choose(builder, condition, x, number_for(builder, x, otherwise));
}

hlo_instruction *real_part(hlo_builder *builder, hlo_instruction *x)
{
    return hlo_is_complex(hlo_type_of(x)) ? hlo_unary(builder, HLO_REAL, x) : x;
}

hlo_instruction *conjugate(hlo_builder *builder, hlo_instruction *x)
{
    if (!hlo_is_complex(hlo_type_of(x)))
        return x;
    hlo_instruction *imaginary = hlo_unary(builder, HLO_NEGATE, hlo_unary(builder, HLO_IMAG, x));
    return hlo_binary(builder, HLO_COMPLEX, real_part(builder, x), imaginary);
}

hlo_instruction *squared_magnitude(hlo_builder *builder, hlo_instruction *x)
{
    if (!hlo_is_complex(hlo_type_of(x)))
        return hlo_multiply(builder, x, x);
    hlo_instruction *real = squared_magnitude(builder, real_part(builder, x));
    return hlo_add(builder, real, squared_magnitude(builder, hlo_unary(builder, HLO_IMAG, x)));
}

hlo_instruction *widened(hlo_builder *builder, hlo_instruction *x)
{
    return hlo_is_narrow_float(hlo_type_of(x)) ? hlo_convert(builder, x, HLO_F32) : x;
}

hlo_instruction *shaped(hlo_builder *builder, hlo_instruction *x, const hlo_shape *shape)
{
    return hlo_convert(builder, hlo_reshape(builder, x, shape->sizes), shape->type);
}

hlo_type index_type(int64_t limit)
{
    return limit <= INT32_MAX ? HLO_S32 : HLO_S64;
}

hlo_instruction *positions_along(hlo_builder *builder, const hlo_instruction *like, int64_t axis,
                                 hlo_type type)
{
    if (builder->error->failed)
        return hlo_scalar(builder, type, 0);
    arena *memory = hlo_builder_memory(builder);
    const hlo_list ones = hlo_list_repeat(memory, 1, hlo_rank(like));
    return hlo_iota(builder, type, hlo_list_with(memory, ones, axis, hlo_size(like, axis)), axis);
}

hlo_instruction *reduce_along(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                              int64_t axis)
{
    if (builder->error->failed)
        return x;
    const hlo_list sizes = hlo_list_with(hlo_builder_memory(builder), hlo_sizes(x), axis, 1);
    return hlo_reshape(builder, hlo_reduce(builder, opcode, x, HLO_LIST(axis)), sizes);
}

hlo_instruction *gather_along(hlo_builder *builder, hlo_instruction *x, hlo_instruction *indices,
                              int64_t axis)
{
    if (builder->error->failed)
        return x;
    arena *memory = hlo_builder_memory(builder);
    const int rank = hlo_rank(x);

    /* Where the indices do not vary, whole slices are taken. */
    int64_t shared_items[HLO_MAX_RANK];
    hlo_list shared = {shared_items, 0}, slice_sizes = hlo_list_repeat(memory, 1, rank);
    for (int i = 0; i < rank; i++) {
        if (i != axis && hlo_size(indices, i) == 1) {
            shared_items[shared.count++] = i;
            slice_sizes = hlo_list_with(memory, slice_sizes, i, hlo_size(x, i));
        }
    }
    const hlo_list varying = hlo_list_others(memory, rank, shared);
    const hlo_list batching =
        hlo_list_others(memory, rank, hlo_list_join(memory, shared, HLO_LIST(axis)));
    indices = hlo_reshape(builder, indices, hlo_list_pick(memory, hlo_sizes(indices), varying));

    const hlo_indexing indexing = {
        .window = shared,
        .collapsed = HLO_LIST(axis),
        .start_index_map = HLO_LIST(axis),
        .operand_batching = batching,
        .indices_batching =
            hlo_list_others(memory, varying.count, HLO_LIST(hlo_list_find(varying, axis))),
        .index_vector_dimension = varying.count,
    };
    return hlo_build(
        builder, &(hlo_request){HLO_GATHER, HLO_OPERANDS(x, indices),
                                .attributes = {.indexing = indexing, .slice_sizes = slice_sizes}});
}

static hlo_instructions starts_at(hlo_builder *builder, int rank, int64_t axis,
                                  hlo_instruction *position)
{
    hlo_instruction *zero = number_for(builder, position, 0);
    hlo_instructions starts = {0};
    for (int i = 0; i < rank; i++)
        PUSH(hlo_builder_memory(builder), &starts, i == axis ? position : zero);
    return starts;
}

hlo_instruction *slices_at(hlo_builder *builder, hlo_instruction *x, int64_t axis,
                           hlo_instruction *position, int64_t count)
{
    if (builder->error->failed)
        return x;
    const hlo_list sizes = hlo_list_with(hlo_builder_memory(builder), hlo_sizes(x), axis, count);
    return hlo_dynamic_slice(builder, x, starts_at(builder, hlo_rank(x), axis, position), sizes);
}

hlo_instruction *update_at(hlo_builder *builder, hlo_instruction *x, int64_t axis,
                           hlo_instruction *position, hlo_instruction *update)
{
    return hlo_dynamic_update_slice(builder, x, update,
                                    starts_at(builder, hlo_rank(x), axis, position));
}

hlo_instruction *around_axis(hlo_builder *builder, hlo_instruction *x, int64_t axis)
{
    if (builder->error->failed)
        return x;
    const hlo_list sizes = hlo_sizes(x);
    const hlo_list before = {sizes.items, (int)axis};
    const hlo_list after = {sizes.items + axis + 1, sizes.count - (int)axis - 1};
    return hlo_reshape(
        builder, x, HLO_LIST(hlo_list_product(before), sizes.items[axis], hlo_list_product(after)));
}

hlo_instructions operand_range(hlo_builder *builder, const hlo_instruction *instruction, int first,
                               int count)
{
    hlo_instructions range = {0};
    for (int i = first; i < first + count; i++)
        PUSH(hlo_builder_memory(builder), &range, hlo_operand(instruction, i));
    return range;
}

hlo_instruction *pack_results(hlo_builder *builder, hlo_instructions results)
{
    return results.count == 1 ? results.items[0] : hlo_tuple(builder, results);
}

hlo_instructions unpack_results(hlo_builder *builder, hlo_instruction *packed)
{
    hlo_instructions results = {0};
    if (!hlo_is_tuple(packed->shape))
        PUSH(hlo_builder_memory(builder), &results, packed);
    for (int i = 0; i < packed->shape->elements.count; i++)
        PUSH(hlo_builder_memory(builder), &results, hlo_element(builder, packed, i));
    return results;
}

/* As many results as are expected, even after an error. */
static hlo_instructions unpack_count(hlo_builder *builder, hlo_instruction *packed, int count)
{
    hlo_instructions results = unpack_results(builder, packed);
    while (results.count < count)
        PUSH(hlo_builder_memory(builder), &results, packed);
    return results;
}

static hlo_instructions joined(arena *memory, hlo_instructions front, hlo_instructions back)
{
    hlo_instructions all = {0};
    FOR_EACH (each, &front)
        PUSH(memory, &all, *each);
    FOR_EACH (each, &back)
        PUSH(memory, &all, *each);
    return all;
}

hlo_instructions reduce_windows(hlo_builder *builder, hlo_instructions arrays,
                                hlo_instructions initial, hlo_computation *combiner,
                                hlo_window window)
{
    const hlo_request request = {HLO_REDUCE_WINDOW,
                                 joined(hlo_builder_memory(builder), arrays, initial),
                                 .called = {&combiner, 1}, .attributes.window = window};
    return unpack_count(builder, hlo_build(builder, &request), arrays.count);
}

/* What one instruction of a computation on scalars is for arrays of `sizes`. */
static hlo_instruction *lift(hlo_builder *builder, const hlo_instruction *scalar,
                             hlo_instructions operands, hlo_list sizes)
{
    const hlo_opcode opcode = scalar->opcode;
    if (opcode == HLO_TUPLE)
        return hlo_tuple(builder, operands);
    if (opcode == HLO_GET_TUPLE_ELEMENT)
        return hlo_element(builder, operands.items[0], scalar->attributes->number);
    if (hlo_is_array(scalar->shape) && hlo_rank(scalar) == 0) {
        if (opcode == HLO_CONSTANT)
            return stretch(builder, hlo_constant(builder, scalar->attributes->literal), sizes);
        if (hlo_opcode_is(opcode, HLO_ELEMENTWISE))
            return hlo_build_like(builder, scalar, operands);
        if (hlo_opcode_is(opcode, HLO_MOVES) && operands.count == 1)
            return operands.items[0];
    }
    diagnose(
        builder->error, scalar->origin.where,
        "a comparator or combiner may hold only elementwise operations on scalars, not this %s",
        hlo_opcode_name(opcode));
    return hlo_scalar(builder, HLO_PRED, 0);
}

hlo_instructions apply_to_elements(hlo_builder *builder, const hlo_computation *function,
                                   hlo_instructions first, hlo_instructions second)
{
    arena *scratch = arena_create();
    const hlo_instructions arguments = joined(scratch, first, second);
    const hlo_instructions order = hlo_post_order(scratch, function);
    hlo_instruction **lifted = NEW_ARRAY(scratch, hlo_instruction *, function->id_limit);
    FOR_EACH (each, &order) {
        const hlo_instruction *scalar = *each;
        hlo_instructions operands = {0};
        FOR_EACH (operand, &scalar->operands)
            PUSH(scratch, &operands, lifted[(*operand)->id]);
        lifted[scalar->id] = scalar->opcode == HLO_PARAMETER
                                 ? arguments.items[scalar->attributes->number]
                                 : lift(builder, scalar, operands, hlo_sizes(first.items[0]));
    }
    hlo_instruction *root = lifted[function->root->id];
    arena_destroy(scratch);
    return unpack_count(builder, root, function->root->shape->elements.count);
}

/* Adds a value to the loop's state, and returns what the body sees of it. */
static hlo_instruction *enter_loop(hlo_loop *loop, hlo_instruction *initial)
{
    hlo_builder *builder = loop->builder;
    if (builder->error->failed)
        return initial;
    arena *memory = hlo_builder_memory(builder);
    PUSH(memory, &loop->initial, initial);
    const hlo_shape **shapes = NEW_ARRAY(memory, const hlo_shape *, loop->initial.count);
    for (int i = 0; i < loop->initial.count; i++)
        shapes[i] = loop->initial.items[i]->shape;
    hlo_instruction *state = builder->computation->parameters.items[0];
    state->shape = hlo_tuple_shape(memory, shapes, loop->initial.count);
    return hlo_element(builder, state, loop->initial.count - 1);
}

static hlo_loop begin_loop_from(hlo_builder *builder, const char *name, hlo_instruction *first,
                                int64_t trips)
{
    hlo_loop loop = {.builder = builder, .outer = builder->computation, .trips = trips};
    *builder = hlo_builder_for_new(builder, name);
    hlo_parameter(builder, first->shape);
    loop.counter = enter_loop(&loop, first);
    return loop;
}

hlo_loop begin_loop(hlo_builder *builder, const char *name, int64_t trips)
{
    return begin_loop_from(builder, name, hlo_scalar(builder, index_type(trips), 0), trips);
}

hlo_loop begin_loop_between(hlo_builder *builder, const char *name, hlo_instruction *first,
                            hlo_instruction *limit)
{
    hlo_loop loop = begin_loop_from(builder, name, first, -1);
    carry(&loop, COPY_ARRAY(hlo_builder_memory(builder), &limit, 1));
    return loop;
}

void carry(hlo_loop *loop, hlo_instruction **variable)
{
    PUSH(hlo_builder_memory(loop->builder), &loop->variables, variable);
    *variable = enter_loop(loop, *variable);
}

/* Does a loop go on from this state? */
typedef hlo_instruction *loop_test(hlo_builder *builder, const hlo_loop *loop,
                                   hlo_instruction *state);

static void close_loop(hlo_loop *loop, loop_test *goes_on)
{
    hlo_builder *builder = loop->builder;
    hlo_computation *body = builder->computation;
    hlo_instructions next = {0};
    PUSH(body->module->memory, &next, combine_number(builder, HLO_ADD, loop->counter, 1));
    FOR_EACH (variable, &loop->variables)
        PUSH(body->module->memory, &next, **variable);
    body->root = hlo_tuple(builder, next);

    builder->computation = loop->outer;
    hlo_builder test = hlo_builder_for_new(builder, "goes_on");
    test.computation->root = goes_on(&test, loop, hlo_parameter(&test, body->root->shape));
    hlo_instruction *final =
        hlo_while(builder, test.computation, body, hlo_tuple(builder, loop->initial));
    for (int i = 0; i < loop->variables.count; i++)
        *loop->variables.items[i] = hlo_element(builder, final, i + 1);
}

static hlo_instruction *has_trips_left(hlo_builder *builder, const hlo_loop *loop,
                                       hlo_instruction *state)
{
    hlo_instruction *counter = hlo_element(builder, state, 0);
    return loop->trips < 0 ? holds(builder, counter, HLO_LT, hlo_element(builder, state, 1))
                           : holds_number(builder, counter, HLO_LT, (double)loop->trips);
}

void end_loop(hlo_loop *loop)
{
    close_loop(loop, has_trips_left);
}

static hlo_builder builder_outside(const hlo_loop *loop)
{
    return (hlo_builder){loop->outer, loop->builder->error, loop->builder->origin};
}

/* The last variable is a flag. */
static hlo_instruction *has_trips_and_flag(hlo_builder *builder, const hlo_loop *loop,
                                           hlo_instruction *state)
{
    hlo_instruction *flag = hlo_element(builder, state, loop->variables.count);
    return both(builder, has_trips_left(builder, loop, state), flag);
}

/* Returns the last value of `goes_on`. */
static hlo_instruction *close_with_flag(hlo_loop *loop, hlo_instruction *goes_on)
{
    hlo_builder outside = builder_outside(loop);
    hlo_instruction *flag = hlo_scalar(&outside, HLO_PRED, 1);
    carry(loop, &flag);
    flag = goes_on;
    close_loop(loop, has_trips_and_flag);
    return flag;
}

void end_loop_while(hlo_loop *loop, hlo_instruction *goes_on)
{
    close_with_flag(loop, goes_on);
}

/* The last variable has the trips that are left to each member, or -1 for one that has stopped. */
static hlo_instruction *any_has_trips_left(hlo_builder *builder, const hlo_loop *loop,
                                           hlo_instruction *state)
{
    hlo_instruction *left = hlo_element(builder, state, loop->variables.count);
    return hlo_reduce(builder, HLO_OR, holds_number(builder, left, HLO_GT, 0), HLO_LIST(0));
}

/* This is the form that vmap gives a loop, which lib/loops knows. */
hlo_instruction *end_loop_where(hlo_loop *loop, hlo_instruction *goes_on)
{
    hlo_builder *builder = loop->builder, outside = builder_outside(loop);
    const hlo_list sizes = hlo_sizes(goes_on), batch = HLO_LIST(hlo_list_product(sizes));
    if (batch.items[0] == 1)
        return hlo_reshape(
            builder, close_with_flag(loop, hlo_reshape(builder, goes_on, HLO_NO_LIST)), sizes);

    hlo_instruction *left = hlo_splat(&outside, HLO_S32, batch, (double)loop->trips);
    carry(loop, &left);
    hlo_instruction *is_running = holds_number(builder, left, HLO_GT, 0);
    left = combine_number(builder, HLO_SUBTRACT, left, 1);
    left = choose_number(builder, hlo_reshape(builder, goes_on, batch), left, -1);
    hlo_instruction *state = builder->computation->parameters.items[0];
    for (int i = 0; i < loop->variables.count; i++) {
        hlo_instruction **next = loop->variables.items[i];
        hlo_instruction *moves = hlo_broadcast(builder, is_running, hlo_sizes(*next), HLO_LIST(0));
        *next = hlo_select(builder, moves, *next, hlo_element(builder, state, i + 1));
    }
    close_loop(loop, any_has_trips_left);
    return hlo_reshape(builder, holds_number(builder, left, HLO_EQ, 0), sizes);
}
