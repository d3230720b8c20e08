/* Shape inference for opcodes that work on each element alone. */
#include "hlo/infer_rules.h"

#include <inttypes.h>

enum {
    BOOLEANS = 1 << HLO_BOOLEAN,
    INTEGERS = 1 << HLO_SIGNED | 1 << HLO_UNSIGNED,
    FLOATS = 1 << HLO_FLOAT,
    COMPLEXES = 1 << HLO_COMPLEX_FLOAT,
};

/* The classes of type that an opcode's first operand may have. */
static unsigned domain_of(hlo_opcode opcode)
{
    switch (opcode) {
    case HLO_AND:
    case HLO_NOT:
    case HLO_OR:
    case HLO_XOR: return BOOLEANS | INTEGERS;
    case HLO_COUNT_LEADING_ZEROS:
    case HLO_MULHI:
    case HLO_POPCNT:
    case HLO_SHIFT_LEFT:
    case HLO_SHIFT_RIGHT_ARITHMETIC:
    case HLO_SHIFT_RIGHT_LOGICAL: return INTEGERS;
    case HLO_CEIL:
    case HLO_COMPLEX:
    case HLO_ERF:
    case HLO_FLOOR:
    case HLO_IS_FINITE:
    case HLO_FMA:
    case HLO_REDUCE_PRECISION:
    case HLO_ROUND_NEAREST_AFZ:
    case HLO_ROUND_NEAREST_EVEN:
    case HLO_STOCHASTIC_CONVERT: return FLOATS;
    case HLO_IMAG:
    case HLO_REAL: return FLOATS | COMPLEXES;
    case HLO_REMAINDER: return INTEGERS | FLOATS;
    case HLO_ABS:
    case HLO_DIVIDE:
    case HLO_NEGATE:
    case HLO_POWER:
    case HLO_SIGN:
    case HLO_SUBTRACT: return INTEGERS | FLOATS | COMPLEXES;
    case HLO_SELECT: return BOOLEANS;
    default:
        return hlo_opcode_is(opcode, HLO_COSTLY) ? FLOATS | COMPLEXES
                                                 : BOOLEANS | INTEGERS | FLOATS | COMPLEXES;
    }
}

static bool require_same_shapes(const inference *state, int first)
{
    const hlo_shape *x = operand_shape(state, first);
    for (int i = first + 1; i < state->operand_count; i++)
        MUST_HOLD(hlo_shape_compatible(x, operand_shape(state, i)),
                  "operands %s and %s differ in %s", SHAPE_TEXT(x),
                  SHAPE_TEXT(operand_shape(state, i)),
                  x->type == operand_shape(state, i)->type ? "size" : "type");
    return true;
}

static bool require_scalar_or_sizes(const inference *state, int position, const hlo_shape *like)
{
    const hlo_shape *shape = operand_shape(state, position);
    MUST_HOLD(!shape->sizes.count || hlo_list_equal(shape->sizes, like->sizes),
              "operand %d is %s, which is neither a scalar nor of the size of %s", position,
              SHAPE_TEXT(shape), SHAPE_TEXT(like));
    return true;
}

static bool infer_select(inference *state)
{
    const hlo_shape *x = operand_shape(state, 1);
    TRY(require_same_shapes(state, 1) && require_scalar_or_sizes(state, 0, x));
    return result_is_array(state, x->type, x->sizes);
}

static bool infer_clamp(inference *state)
{
    const hlo_shape *x = operand_shape(state, 1);
    for (int bound = 0; bound <= 2; bound += 2) {
        MUST_HOLD(operand_shape(state, bound)->type == x->type, "operands %s and %s differ in type",
                  SHAPE_TEXT(operand_shape(state, bound)), SHAPE_TEXT(x));
        TRY(require_scalar_or_sizes(state, bound, x));
    }
    return result_is_array(state, x->type, x->sizes);
}

/* Between widths, the narrow side has a last dimension that holds the parts of a wide element. */
static bool infer_bitcast_convert(inference *state)
{
    TRY(require_given_array(state));
    const hlo_shape *x = operand_shape(state, 0);
    const int from = hlo_type_bits(x->type), to = hlo_type_bits(state->given->type);
    hlo_list sizes = x->sizes;
    if (from > to) {
        sizes = hlo_list_join(state->memory, sizes, HLO_LIST(from / to));
    } else if (from < to) {
        MUST_HOLD(sizes.count && sizes.items[sizes.count - 1] == to / from,
                  "the last dimension of %s must be %d to make a %s", SHAPE_TEXT(x), to / from,
                  hlo_type_name(state->given->type));
        sizes.count--;
    }
    return result_is_array(state, state->given->type, sizes);
}

static bool infer_stochastic_convert(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    const hlo_type random = hlo_integer_type(HLO_UNSIGNED, hlo_type_bits(x->type));
    TRY(require_shape(state, "the random bits", operand_shape(state, 1),
                      hlo_shape_with_type(state->memory, x, random)));
    TRY(require_given_array(state));
    const hlo_type type = state->given->type;
    MUST_HOLD(hlo_is_integer(type) || hlo_is_float(type), "cannot make %s", hlo_type_name(type));
    return result_is_array(state, type, x->sizes);
}

static bool infer_result_type(const inference *state, hlo_type *type)
{
    const hlo_attributes *attributes = state->attributes;
    switch (state->instruction->opcode) {
    case HLO_ABS:
    case HLO_IMAG:
    case HLO_REAL: *type = hlo_real_type(*type); return true;
    case HLO_COMPARE:
    case HLO_IS_FINITE: *type = HLO_PRED; return true;
    case HLO_COMPLEX:
        MUST_HOLD(*type == HLO_F32 || *type == HLO_F64, "there is no complex type made of %s",
                  hlo_type_name(*type));
        *type = *type == HLO_F32 ? HLO_C64 : HLO_C128;
        return true;
    case HLO_CONVERT:
        TRY(require_given_array(state));
        *type = state->given->type;
        return true;
    case HLO_REDUCE_PRECISION:
        MUST_HOLD(attributes->exponent_bits >= 1 && attributes->mantissa_bits >= 0 &&
                      maximum(attributes->exponent_bits, attributes->mantissa_bits) <= INT32_MAX,
                  "no format has %" PRId64 " exponent bits and %" PRId64 " mantissa bits",
                  attributes->exponent_bits, attributes->mantissa_bits);
        return true;
    default: return true;
    }
}

bool infer_elementwise(inference *state)
{
    const hlo_shape *x = operand_shape(state, 0);
    hlo_type type = x->type;
    MUST_HOLD(domain_of(state->instruction->opcode) >> hlo_types[type].type_class & 1,
              "operand 0 cannot be of type %s", hlo_type_name(type));
    switch (state->instruction->opcode) {
    case HLO_SELECT: return infer_select(state);
    case HLO_CLAMP: return infer_clamp(state);
    case HLO_BITCAST_CONVERT: return infer_bitcast_convert(state);
    case HLO_STOCHASTIC_CONVERT: return infer_stochastic_convert(state);
    default:
        TRY(require_same_shapes(state, 0) && infer_result_type(state, &type));
        return result_is_array(state, type, x->sizes);
    }
}

bool infer_map(inference *state)
{
    const int count = state->operand_count;
    MUST_HOLD(count > 0, "needs an operand");
    TRY(require_same_sizes(state, 0, count));
    const hlo_list sizes = operand_shape(state, 0)->sizes;
    const hlo_list dimensions = state->attributes->dimensions;
    MUST_HOLD(!dimensions.count ||
                  (dimensions.count == sizes.count && hlo_list_is_range(dimensions, 0)),
              "must be over all dimensions in order, not %s", LIST_TEXT(dimensions));

    const hlo_shape **scalars = NEW_ARRAY(state->memory, const hlo_shape *, count);
    for (int i = 0; i < count; i++)
        scalars[i] = inference_scalar(state, operand_shape(state, i)->type);
    TRY(require_signature(state, called_computation(state, 0), scalars, count, NULL));
    const hlo_shape *element = called_computation(state, 0)->root->shape;
    MUST_HOLD(hlo_is_array(element) && !element->sizes.count,
              "its computation must give a scalar, not %s", SHAPE_TEXT(element));
    return result_is_array(state, element->type, sizes);
}
