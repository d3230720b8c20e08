#include "run/unknown_control.h"

#include "base/map.h"
#include "hlo/shape_tree.h"
#include "hlo/visitor.h"

/* For each array of a value, with tuples flattened: is it made up? */
typedef VECTOR(bool) unknowns;

typedef struct {
    map steered; /* the loops and conditionals that a made-up value steers in any call */
    int loops, conditionals;
} findings;

static bool has_unknown(unknowns value)
{
    FOR_EACH (is_unknown, &value)
        if (*is_unknown)
            return true;
    return false;
}

static void append_leaves(arena *memory, unknowns *value, const hlo_shape *shape, bool is_unknown)
{
    if (!hlo_is_tuple(shape))
        PUSH(memory, value, is_unknown || hlo_is_float(shape->type) || hlo_is_complex(shape->type));
    for (int i = 0; hlo_is_tuple(shape) && i < shape->elements.count; i++)
        append_leaves(memory, value, shape->elements.items[i], is_unknown);
}

/* Floats are unknown in any case. */
static unknowns uniform(arena *memory, const hlo_shape *shape, bool is_unknown)
{
    unknowns value = {0};
    append_leaves(memory, &value, shape, is_unknown);
    return value;
}

/* Returns whether that changed anything. */
static bool merge_into(unknowns to, unknowns from)
{
    bool changed = false;
    for (int i = 0; i < to.count; i++) {
        changed |= from.items[i] && !to.items[i];
        to.items[i] |= from.items[i];
    }
    return changed;
}

static unknowns note_steered(findings *found, arena *memory, const hlo_instruction *x)
{
    void **slot = MAP_SLOT(&found->steered, x);
    if (!*slot)
        ++*(x->opcode == HLO_WHILE ? &found->loops : &found->conditionals);
    *slot = (void *)x;
    return uniform(memory, x->shape, true);
}

static unknowns follow(findings *found, arena *memory, const hlo_computation *computation,
                       const unknowns *arguments);

static unknowns follow_loop(findings *found, arena *memory, const hlo_instruction *loop,
                            unknowns start)
{
    const unknowns state = uniform(memory, loop->shape, false);
    merge_into(state, start);
    while (merge_into(state, follow(found, memory, loop->called.items[1], &state)))
        continue;
    return has_unknown(follow(found, memory, loop->called.items[0], &state))
               ? note_steered(found, memory, loop)
               : state;
}

static unknowns follow_conditional(findings *found, arena *memory, const hlo_instruction *x,
                                   const unknowns *operands)
{
    const unknowns result = uniform(memory, x->shape, false);
    for (int i = 0; i < x->called.count; i++)
        merge_into(result, follow(found, memory, x->called.items[i], &operands[1 + i]));
    return has_unknown(operands[0]) ? note_steered(found, memory, x) : result;
}

static unknowns element_of(const hlo_instruction *x, unknowns tuple)
{
    for (int i = 0; i < x->attributes->number; i++)
        tuple.items += hlo_leaf_count(hlo_operand(x, 0)->shape->elements.items[i]);
    return (unknowns){tuple.items, hlo_leaf_count(x->shape)};
}

static unknowns follow_instruction(findings *found, arena *memory, const hlo_instruction *x,
                                   const unknowns *operands)
{
    switch (x->opcode) {
    case HLO_WHILE: return follow_loop(found, memory, x, operands[0]);
    case HLO_CONDITIONAL: return follow_conditional(found, memory, x, operands);
    case HLO_CALL:
    case HLO_FUSION: return follow(found, memory, x->called.items[0], operands);
    case HLO_GET_TUPLE_ELEMENT: return element_of(x, operands[0]);
    case HLO_COPY:
    case HLO_DOMAIN:
    case HLO_OPT_BARRIER: return operands[0];
    default: break;
    }
    unknowns all = {0};
    for (int i = 0; i < x->operands.count; i++)
        FOR_EACH (is_unknown, &operands[i])
            PUSH(memory, &all, *is_unknown);
    return x->opcode == HLO_TUPLE ? all : uniform(memory, x->shape, has_unknown(all));
}

/* Each call is followed by itself, since one function may serve both a counter and the data. */
static unknowns follow(findings *found, arena *memory, const hlo_computation *computation,
                       const unknowns *arguments)
{
    arena *scratch = arena_create();
    unknowns *values = NEW_ARRAY(scratch, unknowns, computation->id_limit);
    const hlo_instructions order = hlo_post_order(scratch, computation);
    FOR_EACH (each, &order) {
        const hlo_instruction *x = *each;
        unknowns *operands = NEW_ARRAY(scratch, unknowns, x->operands.count + 1);
        for (int i = 0; i < x->operands.count; i++)
            operands[i] = values[hlo_operand(x, i)->id];
        values[x->id] = x->opcode == HLO_PARAMETER
                            ? arguments[x->attributes->number]
                            : follow_instruction(found, scratch, x, operands);
    }
    const unknowns result = uniform(memory, computation->root->shape, false);
    merge_into(result, values[computation->root->id]);
    arena_destroy(scratch);
    return result;
}

static hlo_instruction *call_on_state(hlo_builder *builder, const hlo_computation *called,
                                      hlo_instruction *pair)
{
    hlo_instruction *state = hlo_element(builder, pair, 0);
    return hlo_inline_computation(builder->computation, called, &state);
}

/* while (c(s)) s = b(s)  =>  while (c(s) && is_first) s = b(s), is_first = false */
static hlo_instruction *limit_loop(void *context, hlo_builder *builder, hlo_instruction *loop)
{
    const findings *found = context;
    if (!MAP_GET(&found->steered, loop))
        return NULL;
    hlo_instruction *yes = hlo_scalar(builder, HLO_PRED, true);
    hlo_instruction *start = hlo_tuple(builder, HLO_OPERANDS(loop->operands.items[0], yes));

    hlo_builder condition = hlo_builder_for_new(builder, "first_trip");
    hlo_instruction *pair = hlo_parameter(&condition, start->shape);
    hlo_instruction *goes_on = call_on_state(&condition, loop->called.items[0], pair);
    condition.computation->root =
        hlo_binary(&condition, HLO_AND, goes_on, hlo_element(&condition, pair, 1));

    hlo_builder body = hlo_builder_for_new(builder, "only_trip");
    hlo_instruction *next =
        call_on_state(&body, loop->called.items[1], hlo_parameter(&body, start->shape));
    body.computation->root =
        hlo_tuple(&body, HLO_OPERANDS(next, hlo_scalar(&body, HLO_PRED, false)));
    return hlo_element(builder, hlo_while(builder, condition.computation, body.computation, start),
                       0);
}

bool limit_unknown_control(hlo_module *module, const bool *is_given, const observer *listener,
                           diagnostic *error)
{
    arena *memory = module->memory;
    const hlo_instructions parameters = module->entry->parameters;
    unknowns *arguments = NEW_ARRAY(memory, unknowns, parameters.count + 1);
    for (int i = 0; i < parameters.count; i++) {
        arguments[i] = uniform(memory, parameters.items[i]->shape, false);
        FOR_EACH (is_unknown, &arguments[i])
            *is_unknown |= !*is_given++;
    }
    module->has_made_up_data = true;
    findings found = {.steered = {.memory = memory}};
    follow(&found, memory, module->entry, arguments);
    if (found.loops)
        observe_warning(listener,
                        "the prediction has at most one trip of each loop that ends by "
                        "floats or by an input that is not given (%d here)",
                        found.loops);
    if (found.conditionals)
        observe_warning(listener,
                        "the prediction may take any branch of a conditional that chooses "
                        "by floats or by an input that is not given (%d here)",
                        found.conditionals);
    static const hlo_rewriter limiter = {.on[HLO_WHILE] = limit_loop};
    return hlo_rewrite_module(module, &limiter, &found, &(bool){false}, error);
}
