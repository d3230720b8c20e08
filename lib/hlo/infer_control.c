/* Shape inference for tuples, control flow and random numbers. */
#include "hlo/infer_rules.h"

#include <inttypes.h>

static const hlo_shape **operand_shapes(const inference *state)
{
    const hlo_shape **shapes = NEW_ARRAY(state->memory, const hlo_shape *, state->operand_count);
    for (int i = 0; i < state->operand_count; i++)
        shapes[i] = operand_shape(state, i);
    return shapes;
}

bool infer_tuple(inference *state)
{
    return result_is(state,
                     hlo_tuple_shape(state->memory, operand_shapes(state), state->operand_count));
}

bool infer_tuple_element(inference *state)
{
    const hlo_shape *tuple = operand_shape(state, 0);
    const int64_t index = state->attributes->number;
    MUST_HOLD(hlo_is_tuple(tuple), "the operand must be a tuple, not %s", SHAPE_TEXT(tuple));
    MUST_HOLD(index >= 0 && index < tuple->elements.count,
              "index %" PRId64 " is out of range for %s", index, SHAPE_TEXT(tuple));
    return result_is(state, tuple->elements.items[index]);
}

bool infer_call(inference *state)
{
    const hlo_computation *callee = called_computation(state, 0);
    TRY(require_signature(state, callee, operand_shapes(state), state->operand_count, NULL));
    return result_is(state, callee->root->shape);
}

bool infer_while(inference *state)
{
    const hlo_shape *carried = operand_shape(state, 0);
    TRY(require_signature(state, called_computation(state, 0), &carried, 1,
                          inference_scalar(state, HLO_PRED)));
    TRY(require_signature(state, called_computation(state, 1), &carried, 1, carried));
    return result_is(state, carried);
}

bool infer_conditional(inference *state)
{
    const int branch_count = state->instruction->called.count;
    MUST_HOLD(branch_count > 0, "needs branch_computations, or true_ and false_computation");
    MUST_HOLD(state->operand_count == branch_count + 1,
              "takes a selector and an operand for each of its %d branches", branch_count);
    const hlo_shape *selector = operand_shape(state, 0);
    MUST_HOLD(!selector->sizes.count &&
                  (selector->type == HLO_S32 || (selector->type == HLO_PRED && branch_count == 2)),
              "the selector must be s32[], or pred[] for two branches, not %s",
              SHAPE_TEXT(selector));
    const hlo_shape *result = called_computation(state, 0)->root->shape;
    for (int i = 0; i < branch_count; i++) {
        const hlo_shape *argument = operand_shape(state, i + 1);
        TRY(require_signature(state, called_computation(state, i), &argument, 1, result));
    }
    return result_is(state, result);
}

bool infer_rng(inference *state)
{
    TRY(require_given_array(state));
    const hlo_type type = state->given->type;
    MUST_HOLD(state->operand_count == 2, "takes 2 operands, not %d", state->operand_count);
    for (int i = 0; i < 2; i++)
        TRY(require_shape(state, "each operand", operand_shape(state, i),
                          inference_scalar(state, type)));
    MUST_HOLD(state->attributes->distribution == HLO_UNIFORM ? !hlo_is_complex(type)
                                                             : hlo_is_float(type),
              "this distribution cannot give %s", hlo_type_name(type));
    return result_is_array(state, type, state->given->sizes);
}

bool infer_rng_bits(inference *state)
{
    const hlo_shape *seed = operand_shape(state, 0), *given = state->given;
    MUST_HOLD(hlo_is_integer(seed->type) && seed->sizes.count == 1,
              "the state must be a vector of integers, not %s", SHAPE_TEXT(seed));
    MUST_HOLD(given && given->elements.count == 2 && hlo_is_array(given->elements.items[1]),
              "the result must be a tuple of the next state and an array");
    const hlo_shape *results[] = {seed, given->elements.items[1]};
    return result_is(state, hlo_tuple_shape(state->memory, results, 2));
}
