/* Cumulative reduce-windows, and scans that may be reassociated, become `accumulate`. Any other
 * scan is a loop. */
#include "expand/rules.h"

#include "base/integer.h"
#include "hlo/query.h"

#include <string.h>

/* Up to this length a window stays: it takes quadratic work, but fuses with anything. */
enum { SHORT_LINE = 8 };

typedef struct {
    hlo_computation *combiner;
    hlo_instructions initial;
    bool is_reverse;
} accumulation;

static hlo_instructions accumulate(hlo_builder *builder, const accumulation *how,
                                   hlo_instructions arrays, int64_t axis)
{
    hlo_computation *combiner = how->combiner;
    hlo_request request = {
        HLO_ACCUMULATE, .called = {&combiner, 1},
        .attributes = {.dimensions = HLO_LIST(axis), .is_reverse = how->is_reverse}};
    FOR_EACH (array, &arrays)
        PUSH(hlo_builder_memory(builder), &request.operands, *array);
    FOR_EACH (initial, &how->initial)
        PUSH(hlo_builder_memory(builder), &request.operands, *initial);
    hlo_instruction *all = hlo_build(builder, &request);
    return builder->error->failed ? arrays : unpack_results(builder, all);
}

/* A combiner that is `function` with the halves of its parameters exchanged. It returns the first
 * half as many of its results. */
static hlo_computation *exchanged(hlo_builder *outer, const hlo_computation *function)
{
    arena *memory = hlo_builder_memory(outer);
    hlo_builder builder = hlo_builder_for_new(outer, function->name);
    const int count = function->parameters.count / 2;
    hlo_instruction **arguments = NEW_ARRAY(memory, hlo_instruction *, 2 * count);
    for (int i = 0; i < 2 * count; i++)
        arguments[(i + count) % (2 * count)] =
            hlo_parameter(&builder, function->parameters.items[i]->shape);
    hlo_instruction *root = hlo_inline_computation(builder.computation, function, arguments);
    hlo_instructions results = unpack_results(&builder, root);
    results.count = count;
    builder.computation->root = pack_results(&builder, results);
    return builder.computation;
}

bool reverses_axis(const hlo_instruction *instruction, int64_t axis)
{
    return instruction->opcode == HLO_REVERSE &&
           hlo_list_find(instruction->attributes->dimensions, axis) >= 0;
}

bool is_only_reversed(const hlo_instruction *instruction, int64_t axis)
{
    FOR_EACH (user, &instruction->users)
        REQUIRE((*user)->opcode == HLO_GET_TUPLE_ELEMENT ? is_only_reversed(*user, axis)
                                                         : reverses_axis(*user, axis));
    return !hlo_is_root(instruction);
}

static bool has_identity(hlo_opcode opcode, hlo_type type)
{
    uint64_t bits;
    return hlo_identity_bits(opcode, hlo_real_type(type), &bits);
}

static hlo_instruction *identity_of(hlo_builder *builder, hlo_opcode opcode, hlo_type type)
{
    uint64_t bits = 0;
    hlo_identity_bits(opcode, hlo_real_type(type), &bits);
    return hlo_scalar_bits(builder, type, bits);
}

hlo_instruction *accumulate_along(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                                  int64_t axis)
{
    hlo_instruction *identity = identity_of(builder, opcode, hlo_type_of(x));
    const accumulation how = {hlo_reducer(builder, opcode, hlo_type_of(x)), {&identity, 1}};
    return accumulate(builder, &how, HLO_OPERANDS(x), axis).items[0];
}

/* (j, x), (k, y) => (k, j == k ? x op y : y), which is associative where the keys are sorted. */
static hlo_computation *run_combiner(hlo_builder *outer, hlo_opcode opcode,
                                     hlo_instructions identities)
{
    hlo_builder builder = hlo_builder_for_new(outer, "within_run");
    hlo_instruction *j = hlo_parameter(&builder, identities.items[0]->shape);
    hlo_instruction *x = hlo_parameter(&builder, identities.items[1]->shape);
    hlo_instruction *k = hlo_parameter(&builder, j->shape), *y = hlo_parameter(&builder, x->shape);
    hlo_instruction *together = combine(&builder, opcode, x, y);
    together = choose(&builder, holds(&builder, j, HLO_EQ, k), together, y);
    builder.computation->root = hlo_tuple(&builder, HLO_OPERANDS(k, together));
    return builder.computation;
}

hlo_instruction *accumulate_runs(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *keys,
                                 hlo_instruction *x, int64_t axis)
{
    hlo_instruction *no_key = hlo_scalar(builder, hlo_type_of(keys), -1);
    const hlo_instructions identities =
        HLO_OPERANDS(no_key, hlo_scalar(builder, hlo_type_of(x), 0));
    const accumulation how = {run_combiner(builder, opcode, identities), identities};
    keys = stretch(builder, keys, hlo_sizes(x));
    return accumulate(builder, &how, HLO_OPERANDS(keys, x), axis).items[1];
}

/* The one dimension along which a window slides by single steps, or -1. */
static int sliding_axis(const hlo_window *window)
{
    int axis = -1;
    for (int i = 0; i < window->sizes.count; i++) {
        if (window->strides.items[i] != 1 || window->base_dilations.items[i] != 1 ||
            window->window_dilations.items[i] != 1 || window->reversals.items[i])
            return -1;
        if (window->sizes.items[i] == 1 && !window->padding_low.items[i] &&
            !window->padding_high.items[i])
            continue;
        if (axis >= 0)
            return -1;
        axis = i;
    }
    return axis;
}

/* A reduce-window whose windows all reach the start of the axis, or all reach its end. */
hlo_instruction *expand_cumulative_window(void *context, hlo_builder *builder,
                                          hlo_instruction *instruction)
{
    (void)context;
    const hlo_window *window = &instruction->attributes->window;
    const int axis = sliding_axis(window), count = instruction->operands.count / 2;
    if (axis < 0)
        return NULL;
    const int64_t n = hlo_size(hlo_operand(instruction, 0), axis), size = window->sizes.items[axis];
    const int64_t low = window->padding_low.items[axis], high = window->padding_high.items[axis];
    const int64_t results = low + n + high - size + 1;
    if (minimum(n, size) <= SHORT_LINE || results <= SHORT_LINE || maximum(low, high) < results - 1)
        return NULL;

    accumulation how = {instruction->called.items[0],
                        operand_range(builder, instruction, count, count),
                        .is_reverse = low < results - 1};
    /* XLA asks for an initial value that is an identity. Where we know one, any value will do. */
    hlo_instruction *initial = how.initial.items[0];
    hlo_opcode opcode;
    const bool is_simple =
        hlo_simple_reducer(how.combiner, &opcode) && has_identity(opcode, hlo_type_of(initial));
    if (is_simple)
        how.initial.items[0] = identity_of(builder, opcode, hlo_type_of(initial));
    else if (how.is_reverse)
        how.combiner = exchanged(builder, how.combiner);

    /* Of the padding where the accumulation begins, keep what makes a window of its own. */
    const int64_t before = how.is_reverse ? low : maximum(low - (size - 1), 0);
    const int64_t after = how.is_reverse ? maximum(high - (size - 1), 0) : high;
    const int64_t start = how.is_reverse ? 0 : before + n + after - results;

    hlo_instructions arrays = operand_range(builder, instruction, 0, count);
    for (int i = 0; i < count; i++)
        arrays.items[i] =
            hlo_pad_along(builder, arrays.items[i], how.initial.items[i], axis, before, after);
    const hlo_list mirror = {(int64_t[]){axis}, is_only_reversed(instruction, axis)};
    how.is_reverse ^= mirror.count;
    FOR_EACH (array, &arrays)
        *array = hlo_reverse(builder, *array, mirror);
    arrays = accumulate(builder, &how, arrays, axis);
    FOR_EACH (array, &arrays)
        *array = hlo_slice_along(builder, hlo_reverse(builder, *array, mirror), axis, start,
                                 start + results);
    return is_simple ? combine(builder, opcode, arrays.items[0], initial)
                     : pack_results(builder, arrays);
}

/* Is it of scalars, with outputs that are its carries, and declared associative? */
static bool is_associative_on_scalars(const hlo_instruction *scan)
{
    const hlo_instruction *root = scan->called.items[0]->root;
    const int count = (int)scan->attributes->carry_count;
    const char *kept = scan->attributes->others;
    REQUIRE(kept && strstr(kept, "is_associative=true") && scan->operands.count == 2 * count);
    REQUIRE(root->opcode == HLO_TUPLE && root->operands.count == 2 * count);
    for (int i = 0; i < count; i++) {
        const hlo_instruction *x = hlo_operand(scan, i), *carry = hlo_operand(root, count + i);
        REQUIRE(hlo_rank(x) == 1 && hlo_size(x, 0) > 0 && hlo_operand(root, i) == carry);
        REQUIRE(hlo_rank(carry) == 0 && hlo_type_of(x) == hlo_type_of(carry));
    }
    HLO_FOR_EACH_INSTRUCTION (step, root->parent)
        REQUIRE(step == root ||
                (hlo_rank(step) == 0 &&
                 (step->operands.count == 0 || hlo_opcode_is(step->opcode, HLO_ELEMENTWISE))));
    return true;
}

/* A scan's results from its outputs, whose last steps are its carries. */
static hlo_instruction *with_carries(hlo_builder *builder, const hlo_instruction *scan,
                                     hlo_instructions outputs, int64_t axis)
{
    const int64_t last =
        scan->attributes->is_reverse ? 0 : hlo_size(hlo_operand(scan, 0), axis) - 1;
    hlo_instructions results = {0};
    FOR_EACH (output, &outputs)
        PUSH(hlo_builder_memory(builder), &results, *output);
    for (int i = 0; i < outputs.count; i++) {
        hlo_instruction *final = hlo_slice_along(builder, outputs.items[i], axis, last, last + 1);
        PUSH(hlo_builder_memory(builder), &results,
             hlo_reshape(builder, final, hlo_sizes(hlo_operand(scan, outputs.count + i))));
    }
    return hlo_tuple(builder, results);
}

static hlo_instruction *scan_by_opcode(hlo_builder *builder, const hlo_instruction *scan,
                                       hlo_opcode opcode, int64_t axis)
{
    hlo_instruction *x = hlo_operand(scan, 0);
    hlo_instruction *identity = identity_of(builder, opcode, hlo_type_of(x));
    const accumulation how = {
        hlo_reducer(builder, opcode, hlo_type_of(x)), {&identity, 1}, scan->attributes->is_reverse};
    const hlo_list others =
        hlo_list_others(hlo_builder_memory(builder), hlo_rank(x), HLO_LIST(axis));
    hlo_instruction *initial = hlo_broadcast(builder, hlo_operand(scan, 1), hlo_sizes(x), others);
    x = accumulate(builder, &how, HLO_OPERANDS(x), axis).items[0];
    return with_carries(builder, scan, HLO_OPERANDS(combine(builder, opcode, initial, x)), axis);
}

static hlo_instruction *scan_by_body(hlo_builder *builder, const hlo_instruction *scan)
{
    const int count = (int)scan->attributes->carry_count;
    accumulation how = {exchanged(builder, scan->called.items[0])};
    how.initial = operand_range(builder, scan, count, count);
    how.is_reverse = scan->attributes->is_reverse;
    return with_carries(builder, scan,
                        accumulate(builder, &how, operand_range(builder, scan, 0, count), 0), 0);
}

/* The body takes a slice of each input and then the carries, and gives a slice of each output and
 * then the carries. */
static hlo_instruction *scan_in_order(hlo_builder *builder, const hlo_instruction *scan,
                                      int64_t axis)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_computation *body = scan->called.items[0];
    const bool is_tuple = hlo_is_tuple(scan->shape);
    const int carries = (int)scan->attributes->carry_count, inputs = scan->operands.count - carries;
    const int outputs = (is_tuple ? scan->shape->elements.count : 1) - carries;

    hlo_instructions state = {0};
    for (int i = 0; i < outputs; i++) {
        const hlo_shape *shape = is_tuple ? scan->shape->elements.items[i] : scan->shape;
        PUSH(memory, &state, hlo_splat(builder, shape->type, shape->sizes, 0));
    }
    for (int i = 0; i < carries; i++)
        PUSH(memory, &state, hlo_operand(scan, inputs + i));

    const int64_t n = hlo_size(hlo_operand(scan, 0), axis);
    if (n == 0)
        return is_tuple ? hlo_tuple(builder, state) : state.items[0];
    const hlo_instructions arguments = operand_range(builder, scan, 0, inputs + carries);
    hlo_loop steps = begin_loop(builder, "scan", n);
    FOR_EACH (variable, &state)
        carry(&steps, variable);
    hlo_instruction *position = steps.counter;
    if (scan->attributes->is_reverse)
        position = subtract(builder, hlo_splat_like(builder, position, n - 1), position);

    hlo_instruction **whole = COPY_ARRAY(memory, arguments.items, inputs);
    for (int i = 0; i < inputs; i++) {
        carry(&steps, &whole[i]);
        arguments.items[i] = hlo_reshape(builder, slice_at(builder, whole[i], axis, position),
                                         hlo_sizes(body->parameters.items[i]));
    }
    for (int i = 0; i < carries; i++)
        arguments.items[inputs + i] = state.items[outputs + i];
    hlo_instruction *step = hlo_inline_computation(builder->computation, body, arguments.items);

    for (int i = 0; i < state.count; i++) {
        hlo_instruction *next = hlo_is_tuple(step->shape) ? hlo_element(builder, step, i) : step;
        if (i < outputs) {
            next = hlo_reshape(builder, next,
                               hlo_list_with(memory, hlo_sizes(state.items[i]), axis, 1));
            next = update_at(builder, state.items[i], axis, position, next);
        }
        state.items[i] = next;
    }
    end_loop(&steps);
    return is_tuple ? hlo_tuple(builder, state) : state.items[0];
}

hlo_instruction *expand_scan(void *context, hlo_builder *builder, hlo_instruction *instruction)
{
    (void)context;
    const int64_t axis = instruction->attributes->dimensions.items[0];
    hlo_opcode opcode;
    if (hlo_simple_scan(instruction, &opcode) &&
        has_identity(opcode, hlo_type_of(hlo_operand(instruction, 0))))
        return scan_by_opcode(builder, instruction, opcode, axis);
    return is_associative_on_scalars(instruction) ? scan_by_body(builder, instruction)
                                                  : scan_in_order(builder, instruction, axis);
}
