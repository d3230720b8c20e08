/* Steps with steps inside them: loops, conditionals and calls. */
#include "hlo/tuple.h"
#include "tests/random/steps.h"

enum { MAX_DEPTH = 2, MAX_CARRIED = 4 };

/* What goes into a computation and comes out again, in the same shapes and within the same bounds.
 */
typedef struct {
    value items[MAX_CARRIED];
    int count;
    bool is_nested; /* as (counter, (items...), token) instead of (counter, items...) */
} state;

static state draw_state(generator *self)
{
    state carried = {.count = 1 + (int)draw(self, MAX_CARRIED)};
    carried.is_nested = chance(self, 15);
    if (self->recipe->plain_state)
        carried = (state){.count = 1};
    for (int i = 0; i < carried.count; i++) {
        value x = i > 0 && chance(self, 40) ? pick_like(self, carried.items[0], EXACT)
                                            : pick(self, EXACT);
        x = on_grid(self, x, 1);
        carried.items[i] = tame(self, x, 32);
        carried.items[i].bound = 32;
    }
    return carried;
}

static hlo_instruction *pack(generator *self, hlo_instruction *counter, const state *carried)
{
    hlo_instructions items = {0};
    for (int i = 0; i < carried->count; i++)
        PUSH(self->memory, &items, carried->items[i].node);
    if (!carried->is_nested)
        return hlo_tuple_append(self->builder, hlo_tuple(self->builder, HLO_OPERANDS(counter)),
                                items);
    hlo_instruction *inner = hlo_tuple(self->builder, items);
    return hlo_tuple(self->builder, HLO_OPERANDS(counter, inner, BUILD(self, HLO_AFTER_ALL)));
}

static state unpack(generator *self, hlo_instruction *tuple, state carried)
{
    for (int i = 0; i < carried.count; i++)
        carried.items[i].node = hlo_tuple_element_at(
            self->builder, tuple, carried.is_nested ? HLO_LIST(1, i) : HLO_LIST(1 + i));
    return carried;
}

static void give_all(generator *self, hlo_instruction *tuple, state carried)
{
    carried = unpack(self, tuple, carried);
    for (int i = 0; i < carried.count; i++)
        if (i == 0 || chance(self, 80))
            give(self, carried.items[i]);
}

/* It stays, is replaced, has something added, or has one slice written, as a scan's output does. */
static value next_item(generator *self, value old)
{
    if (chance(self, 20))
        return old;
    const hlo_type type = type_of(old);
    const bool writes_slice = self->scope->counter && hlo_rank(old.node) > 0 && chance(self, 30);
    const hlo_list sizes =
        writes_slice ? hlo_list_with(self->memory, hlo_sizes(old.node), 0, 1) : hlo_sizes(old.node);
    value next = on_grid(self, pick_shaped(self, type, sizes, EXACT), 1);
    next = tame(self, next, 32);
    if (writes_slice) {
        hlo_instructions starts = {0};
        for (int i = 0; i < sizes.count; i++)
            PUSH(self->memory, &starts,
                 i ? hlo_scalar(self->builder, HLO_S32, 0) : self->scope->counter);
        next.node = hlo_dynamic_update_slice(self->builder, old.node, next.node, starts);
    } else if (hlo_type_bits(type) >= 16 && chance(self, 60)) {
        next = tame(self, (value){hlo_subtract(self->builder, next.node, old.node), 64, 1}, 32);
    }
    return next;
}

static hlo_computation *draw_callee(generator *self, const hlo_shape *shape, state carried,
                                    bool is_loop)
{
    scope *outer = self->scope;
    scope inner = {hlo_builder_for_new(self->builder, "callee"), .depth = outer->depth + 1};
    self->scope = &inner;
    self->builder = &inner.builder;

    hlo_instruction *parameter = hlo_parameter(self->builder, shape);
    hlo_instruction *counter = hlo_element(self->builder, parameter, 0);
    inner.counter = is_loop ? counter : NULL;
    carried = unpack(self, parameter, carried);
    for (int i = carried.count - 1; i >= 0; i--)
        PUSH(self->memory, &inner.pool, {carried.items[i]});
    take_steps(self, (int)draw(self, 5));
    for (int i = 0; i < carried.count; i++)
        carried.items[i].node = next_item(self, carried.items[i]).node;
    counter = hlo_add(self->builder, counter, hlo_scalar(self->builder, HLO_S32, 1));
    inner.builder.computation->root = pack(self, counter, &carried);

    self->scope = outer;
    self->builder = &outer->builder;
    return inner.builder.computation;
}

/* Holds while the counter is below a limit, which it `may_pass` before the loop begins. */
static hlo_computation *draw_test(generator *self, const hlo_shape *shape, int64_t limit,
                                  bool may_pass)
{
    hlo_builder test = hlo_builder_for_new(self->builder, "goes_on");
    hlo_instruction *counter = hlo_element(&test, hlo_parameter(&test, shape), 0);
    const hlo_direction direction = DRAW_AMONG(self, hlo_direction, HLO_LT, HLO_LT, HLO_LT, HLO_LE,
                                               HLO_GT, may_pass ? HLO_LT : HLO_NE);
    hlo_instruction *end = hlo_scalar(&test, HLO_S32, (double)(limit - (direction == HLO_LE)));
    test.computation->root = direction == HLO_GT ? hlo_compare(&test, direction, end, counter)
                                                 : hlo_compare(&test, direction, counter, end);
    return test.computation;
}

static void loop(generator *self)
{
    if (self->scope->depth == MAX_DEPTH)
        return;
    const state carried = draw_state(self);
    const bool is_long = self->budget < 2000 && self->scope->depth == 0 && chance(self, 20);
    const int64_t trips = is_long ? 8 + draw(self, 30) : draw(self, 6);
    hlo_instruction *first = hlo_scalar(self->builder, HLO_S32, 0);
    if (chance(self, 30)) /* a count that is not known ahead */
        first = hlo_binary(self->builder, HLO_MAXIMUM, first, pick_indices(self, HLO_NO_LIST, 2));
    hlo_instruction *initial = pack(self, first, &carried);

    hlo_computation *test = draw_test(self, initial->shape, trips, first->opcode != HLO_CONSTANT);
    hlo_computation *body = draw_callee(self, initial->shape, carried, true);
    hlo_instruction *result = hlo_while(self->builder, test, body, initial);
    if (chance(self, 5))
        give_all(self, hlo_while(self->builder, test, body, initial), carried);
    give_all(self, result, carried);
}

/* A recurrent layer, in whole numbers: h = (xs[t] w + h u) % 3, and ys[t] = h. */

enum {
    TRIP,
    HIDDEN_STATE,
    STACKED_OUTPUTS,
    STACKED_INPUTS,
    INPUT_WEIGHTS,
    STATE_WEIGHTS,
    LAYER_PARTS
};

static hlo_instruction *times_weights(generator *self, hlo_builder *builder, hlo_instruction *x,
                                      hlo_instruction *weights)
{
    return hlo_build(builder, &(hlo_request){HLO_DOT, HLO_OPERANDS(x, weights),
                                             .shape = scalar_shape(self, HLO_F32),
                                             .attributes.contracting = {HLO_LIST(1), HLO_LIST(0)}});
}

static hlo_computation *draw_layer(generator *self, const hlo_shape *shape)
{
    hlo_builder inner = hlo_builder_for_new(self->builder, "layer"), *builder = &inner;
    const hlo_instructions all =
        hlo_tuple_elements(self->memory, builder, hlo_parameter(builder, shape));
    hlo_instruction **parts = all.items, *time = parts[TRIP];
    const hlo_list sizes = hlo_sizes(parts[STACKED_INPUTS]);
    hlo_instruction *zero = hlo_scalar(builder, HLO_S32, 0);
    if (chance(self, 30))
        time =
            hlo_subtract(builder, hlo_scalar(builder, HLO_S32, (double)sizes.items[0] - 1), time);
    if (chance(self, 30)) { /* as JAX wraps a negative index round */
        hlo_instruction *wrapped =
            hlo_add(builder, time, hlo_scalar(builder, HLO_S32, (double)sizes.items[0]));
        time = hlo_select(builder, hlo_compare(builder, HLO_LT, time, zero), wrapped, time);
    }
    hlo_instruction *x =
        hlo_dynamic_slice(builder, parts[STACKED_INPUTS], HLO_OPERANDS(time, zero, zero),
                          hlo_list_with(self->memory, sizes, 0, 1));
    x = hlo_reshape(builder, chance(self, 30) ? hlo_unary(builder, HLO_ABS, x) : x,
                    (hlo_list){sizes.items + 1, 2});
    x = times_weights(self, builder, x, parts[INPUT_WEIGHTS]);
    x = hlo_add(builder, x,
                times_weights(self, builder, parts[HIDDEN_STATE], parts[STATE_WEIGHTS]));
    x = hlo_binary(builder, HLO_REMAINDER, x, hlo_splat_like(builder, x, 3));
    x = parts[HIDDEN_STATE] = hlo_convert(builder, x, hlo_type_of(parts[HIDDEN_STATE]));
    x = hlo_reshape(builder, x, hlo_list_join(self->memory, HLO_LIST(1), hlo_sizes(x)));
    parts[STACKED_OUTPUTS] = hlo_dynamic_update_slice(builder, parts[STACKED_OUTPUTS], x,
                                                      HLO_OPERANDS(time, zero, zero));
    parts[TRIP] = hlo_add(builder, parts[TRIP], hlo_scalar(builder, HLO_S32, 1));
    inner.computation->root = hlo_tuple(builder, all);
    return inner.computation;
}

static void recurrent_layer(generator *self)
{
    const hlo_type type = DRAW_AMONG(self, hlo_type, HLO_F32, HLO_BF16, HLO_F16);
    const int64_t side = minimum((int64_t)sqrt((double)self->budget), 128),
                  trips = 2 + draw(self, 6);
    const int64_t batch = draw_size(self, side / 2), inputs = draw_size(self, side),
                  width = draw_size(self, side);
    const hlo_list sizes[LAYER_PARTS] = {[HIDDEN_STATE] = HLO_LIST(batch, width),
                                         [STACKED_OUTPUTS] = HLO_LIST(trips, batch, width),
                                         [STACKED_INPUTS] = HLO_LIST(trips, batch, inputs),
                                         [INPUT_WEIGHTS] = HLO_LIST(inputs, width),
                                         [STATE_WEIGHTS] = HLO_LIST(width, width)};
    hlo_instruction *parts[LAYER_PARTS] = {hlo_scalar(self->builder, HLO_S32, 0)};
    for (int i = HIDDEN_STATE; i < LAYER_PARTS; i++) {
        if (i == STACKED_OUTPUTS && chance(self, 70)) {
            parts[i] = hlo_splat(self->builder, type, sizes[i], 0);
            continue;
        }
        const value x = on_grid(self, pick_shaped(self, type, sizes[i], EXACT), 1);
        parts[i] = tame(self, x, 4 / x.grid).node;
    }
    hlo_instruction *initial = hlo_tuple(self->builder, (hlo_instructions){parts, LAYER_PARTS});
    hlo_computation *test = draw_test(self, initial->shape, trips - chance(self, 15), false);
    hlo_instruction *result =
        hlo_while(self->builder, test, draw_layer(self, initial->shape), initial);
    for (int i = HIDDEN_STATE + chance(self, 30); i <= STACKED_OUTPUTS; i++)
        give(self, (value){hlo_element(self->builder, result, i), 4, 1});
}

static void conditional(generator *self)
{
    if (self->scope->depth == MAX_DEPTH)
        return;
    const state carried = draw_state(self);
    const int count = DRAW_AMONG(self, int, 1, 2, 2, 2, 3);
    hlo_instruction *choice = pick_indices(self, HLO_NO_LIST, count);
    hlo_instruction *argument = pack(self, choice, &carried);
    if (count == 2 && chance(self, 60))
        choice = hlo_compare(self->builder, HLO_GT, choice, hlo_scalar(self->builder, HLO_S32, 0));
    hlo_request request = {.opcode = HLO_CONDITIONAL};
    PUSH(self->memory, &request.operands, choice);
    for (int i = 0; i < count; i++) {
        PUSH(self->memory, &request.operands, argument);
        PUSH(self->memory, &request.called, draw_callee(self, argument->shape, carried, false));
    }
    give_all(self, hlo_build(self->builder, &request), carried);
}

static void call(generator *self)
{
    if (self->scope->depth == MAX_DEPTH)
        return;
    const state carried = draw_state(self);
    hlo_instruction *tuple = pack(self, hlo_scalar(self->builder, HLO_S32, 0), &carried);
    if (chance(self, 20))
        tuple = BUILD(self, HLO_OPT_BARRIER, HLO_OPERANDS(tuple));
    hlo_computation *callee = draw_callee(self, tuple->shape, carried, false);
    const hlo_opcode opcode = chance(self, 25) ? HLO_FUSION : HLO_CALL;
    for (int times = 1 + (int)draw(self, 2); times > 0; times--)
        tuple = BUILD(self, opcode, HLO_OPERANDS(tuple), {&callee, 1});
    give_all(self, tuple, carried);
}

/* What leaves no code. */
static void formality(generator *self)
{
    const value x = pick(self, 0);
    hlo_request request = {HLO_ADD_DEPENDENCY, HLO_OPERANDS(x.node, NULL), .shape = x.node->shape};
    if (chance(self, 30)) {
        hlo_instruction *before = pick(self, 0).node;
        hlo_instruction *after = hlo_unary(self->builder, HLO_COPY, x.node);
        hlo_add_control_dependency(before, after);
        give(self, moved(after, x));
        return;
    }
    if (chance(self, 40)) {
        request.operands.items[1] = BUILD(self, HLO_AFTER_ALL);
    } else if (chance(self, 50)) {
        request.opcode = HLO_CUSTOM_CALL;
        request.attributes.custom_call_target = "Sharding";
    } else {
        request.opcode = HLO_DOMAIN;
        request.attributes.others = ", domain={kind=\"sharding\", entry={}, exit={}}";
    }
    request.operands.count = 1 + (request.opcode == HLO_ADD_DEPENDENCY);
    give(self, moved(hlo_build(self->builder, &request), x));
}

const step control_steps[] = {{loop, 18}, {recurrent_layer, 2}, {conditional, 7},
                              {call, 5},  {formality, 2},       {0}};
