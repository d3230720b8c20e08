/* Makes what goes into and comes out of each while and conditional a flat tuple of real arrays. A
 * complex array travels as its two parts, and a token or an empty array does not travel at all.
 * Each instruction gets computations of its own, and each conditional chooses by an s32. */
#include "hlo/tuple.h"
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/support.h"

typedef struct {
    pass_context *pass;
    hlo_computations pending; /* new computations, whose own loops and branches come next */
    int64_t copied;
} flattener;

static hlo_instruction *flatten(arena *memory, hlo_builder *builder, hlo_instruction *value)
{
    const hlo_shape_tree tree = hlo_tuple_disassemble(memory, builder, value);
    hlo_instructions arrays = {0};
    FOR_EACH (leaf, &tree.leaves) {
        if (holds_no_data((*leaf)->shape))
            continue;
        if (hlo_is_complex((*leaf)->shape->type)) {
            PUSH(memory, &arrays, hlo_unary(builder, HLO_REAL, (*leaf)->value));
            PUSH(memory, &arrays, hlo_unary(builder, HLO_IMAG, (*leaf)->value));
        } else {
            PUSH(memory, &arrays, (*leaf)->value);
        }
    }
    return hlo_tuple(builder, arrays);
}

static hlo_instruction *unflatten(arena *memory, hlo_builder *builder, hlo_instruction *flat,
                                  const hlo_shape *shape)
{
    const hlo_shape_tree tree = hlo_shape_tree_create(memory, shape);
    hlo_instruction *const *next = hlo_tuple_elements(memory, builder, flat).items;
    FOR_EACH (leaf, &tree.leaves) {
        if (holds_no_data((*leaf)->shape)) {
            (*leaf)->value = build_zeros(builder, (*leaf)->shape);
        } else if (hlo_is_complex((*leaf)->shape->type)) {
            (*leaf)->value = hlo_binary(builder, HLO_COMPLEX, next[0], next[1]);
            next += 2;
        } else {
            (*leaf)->value = *next++;
        }
    }
    return hlo_tuple_assemble(builder, &tree);
}

/* A copy of one of an instruction's computations that takes a flat argument, and returns a flat
 * result unless it is a loop's condition. */
static hlo_computation *flat_callee(flattener *state, hlo_builder *outer,
                                    const hlo_instruction *caller, int position,
                                    const hlo_shape *argument_shape)
{
    arena *memory = state->pass->scratch;
    hlo_computation *old = caller->called.items[position];
    if (!count_copy(state->pass, &state->copied, caller, old))
        return old;
    hlo_builder builder = hlo_builder_for_new(outer, old->name);
    hlo_instruction *argument = unflatten(memory, &builder, hlo_parameter(&builder, argument_shape),
                                          old->parameters.items[0]->shape);
    hlo_instruction *result = hlo_inline_computation(builder.computation, old, &argument);
    const bool is_condition = caller->opcode == HLO_WHILE && position == 0;
    builder.computation->root = is_condition ? result : flatten(memory, &builder, result);
    PUSH(memory, &state->pending, builder.computation);
    return builder.computation;
}

static hlo_instruction *flatten_while(void *context, hlo_builder *builder, hlo_instruction *loop)
{
    flattener *state = context;
    arena *memory = state->pass->scratch;
    hlo_instruction *initial = flatten(memory, builder, hlo_operand(loop, 0));
    hlo_computation *condition = flat_callee(state, builder, loop, 0, initial->shape);
    hlo_computation *body = flat_callee(state, builder, loop, 1, initial->shape);
    hlo_instruction *flat = hlo_while(builder, condition, body, initial);
    return builder->error->failed ? NULL : unflatten(memory, builder, flat, loop->shape);
}

static hlo_instruction *flatten_conditional(void *context, hlo_builder *builder,
                                            hlo_instruction *conditional)
{
    flattener *state = context;
    arena *memory = state->pass->scratch;
    hlo_instruction *index = hlo_operand(conditional, 0);
    if (hlo_type_of(index) == HLO_PRED) /* the branch for true is the first */
        index = hlo_convert(builder, hlo_unary(builder, HLO_NOT, index), HLO_S32);

    hlo_request request = {HLO_CONDITIONAL, .attributes.mark = conditional->attributes->mark};
    PUSH(memory, &request.operands, index);
    for (int i = 0; i < conditional->called.count; i++) {
        hlo_instruction *argument = flatten(memory, builder, hlo_operand(conditional, 1 + i));
        PUSH(memory, &request.operands, argument);
        PUSH(memory, &request.called, flat_callee(state, builder, conditional, i, argument->shape));
    }
    hlo_instruction *flat = hlo_build(builder, &request);
    return builder->error->failed ? NULL : unflatten(memory, builder, flat, conditional->shape);
}

bool flatten_control(pass_context *pass)
{
    static const hlo_rewriter rewriter = {
        .on = {[HLO_WHILE] = flatten_while, [HLO_CONDITIONAL] = flatten_conditional}};
    flattener state = {pass};
    PUSH(pass->scratch, &state.pending, pass->module->entry);
    for (int i = 0; i < state.pending.count; i++)
        TRY(hlo_rewrite(state.pending.items[i], &rewriter, &state, &pass->changed, pass->error));
    return true;
}
