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

    hlo_builder test = hlo_builder_for_new(self->builder, "goes_on");
    hlo_instruction *counter = hlo_element(&test, hlo_parameter(&test, initial->shape), 0);
    test.computation->root =
        hlo_compare(&test, HLO_LT, counter, hlo_scalar(&test, HLO_S32, (double)trips));
    hlo_computation *body = draw_callee(self, initial->shape, carried, true);
    hlo_instruction *result = hlo_while(self->builder, test.computation, body, initial);
    if (chance(self, 5))
        give_all(self, hlo_while(self->builder, test.computation, body, initial), carried);
    give_all(self, result, carried);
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

const step control_steps[] = {{loop, 18}, {conditional, 7}, {call, 5}, {formality, 2}, {0}};
