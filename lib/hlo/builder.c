#include "hlo/builder.h"

#include "base/activity.h"
#include "hlo/infer.h"
#include "hlo/query.h"

hlo_builder hlo_builder_at(const hlo_instruction *instruction, diagnostic *error)
{
    return (hlo_builder){instruction->parent, error, instruction->origin};
}

hlo_builder hlo_builder_for_new(const hlo_builder *outer, const char *name)
{
    return (hlo_builder){hlo_computation_create(outer->computation->module, name), outer->error,
                         outer->origin};
}

/* Stands for what could not be made. It has the shape of a guess, and all of its sizes can be
 * read, so that the rest of a formula runs through. */
static hlo_instruction *placeholder(hlo_builder *builder, const hlo_shape *guess)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_shape *shape = NEW(memory, hlo_shape);
    *shape = guess ? *hlo_shape_copy(memory, guess) : (hlo_shape){.type = HLO_F32};
    shape->sizes.items =
        hlo_list_join(memory, shape->sizes, hlo_list_repeat(memory, 1, HLO_MAX_RANK)).items;
    return hlo_add_instruction(builder->computation, HLO_CUSTOM_CALL, shape, NULL, 0, NULL);
}

static hlo_instruction *add_checked(hlo_builder *builder, const hlo_instruction *draft)
{
    arena *memory = hlo_builder_memory(builder);
    const bool had_failed = builder->error->failed;
    FOR_EACH (operand, &draft->operands)
        if (!*operand || (*operand)->parent != builder->computation)
            diagnose(builder->error, draft->origin.where,
                     "%s: an operand is missing, removed, or in another computation",
                     hlo_opcode_name(draft->opcode));
    const hlo_shape *shape =
        builder->error->failed ? NULL : hlo_infer_shape(memory, draft, builder->error);
    if (!shape) {
        if (!had_failed && current_activity.pass) /* whose input was valid */
            blame_compiler(builder->error);
        const hlo_instruction *first = draft->operands.count ? hlo_operand(draft, 0) : NULL;
        return placeholder(builder, draft->shape ? draft->shape : first ? first->shape : NULL);
    }
    hlo_instruction *made =
        hlo_add_instruction(builder->computation, draft->opcode, shape, draft->operands.items,
                            draft->operands.count, draft->attributes);
    made->origin = draft->origin;
    FOR_EACH (callee, &draft->called)
        PUSH(memory, &made->called, *callee);
    return made;
}

hlo_instruction *hlo_build(hlo_builder *builder, const hlo_request *request)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_attributes attributes = request->attributes;
    hlo_fill_defaults(memory, request->opcode, &attributes);
    return add_checked(builder,
                       &(hlo_instruction){
                           .opcode = request->opcode,
                           .shape = request->shape ? hlo_shape_copy(memory, request->shape) : NULL,
                           .attributes = hlo_attributes_copy(memory, &attributes),
                           .operands = request->operands,
                           .called = request->called,
                           .origin = builder->origin,
                       });
}

hlo_instruction *hlo_build_like(hlo_builder *builder, const hlo_instruction *original,
                                hlo_instructions operands)
{
    hlo_instruction draft = *original;
    draft.operands = operands;
    draft.origin = builder->origin;
    const bool is_product = original->opcode == HLO_DOT || original->opcode == HLO_CONVOLUTION;
    if (is_product && operands.count &&
        hlo_is_complex(hlo_type_of(original)) != hlo_is_complex(hlo_type_of(operands.items[0])))
        draft.shape = NULL;
    return add_checked(builder, &draft);
}

/* A shape for a request, which lives as long as the enclosing block. */
#define SHAPE(type, sizes) (&(const hlo_shape){type, sizes})

#define BUILD(...) hlo_build(builder, &(const hlo_request){__VA_ARGS__})

hlo_instruction *hlo_parameter(hlo_builder *builder, const hlo_shape *shape)
{
    /* Even after an error, since callers look parameters up by number. */
    const hlo_attributes attributes = {.number = builder->computation->parameters.count};
    arena *memory = hlo_builder_memory(builder);
    hlo_instruction *parameter =
        hlo_add_instruction(builder->computation, HLO_PARAMETER, hlo_shape_copy(memory, shape),
                            NULL, 0, hlo_attributes_copy(memory, &attributes));
    parameter->origin = builder->origin;
    return parameter;
}

static hlo_instruction *constant_of(hlo_builder *builder, const hlo_literal *owned)
{
    if (!owned)
        diagnose(builder->error, builder->origin.where, "a constant does not fit in memory");
    return BUILD(HLO_CONSTANT, .attributes.literal = owned);
}

hlo_instruction *hlo_constant(hlo_builder *builder, const hlo_literal *literal)
{
    return constant_of(builder,
                       literal ? hlo_literal_copy(hlo_builder_memory(builder), literal) : NULL);
}

static hlo_literal *zero_scalar(hlo_builder *builder, hlo_type type)
{
    arena *memory = hlo_builder_memory(builder);
    if (type >= HLO_TOKEN) {
        diagnose(builder->error, builder->origin.where, "there is no scalar of type %s",
                 hlo_type_name(type));
        return NULL;
    }
    return hlo_literal_create(memory, hlo_array_shape(memory, type, HLO_NO_LIST));
}

hlo_instruction *hlo_scalar(hlo_builder *builder, hlo_type type, double value)
{
    hlo_literal *literal = zero_scalar(builder, type);
    if (literal)
        hlo_literal_set_real(literal, 0, value);
    return constant_of(builder, literal);
}

hlo_instruction *hlo_scalar_bits(hlo_builder *builder, hlo_type type, uint64_t bits)
{
    hlo_literal *literal = zero_scalar(builder, type);
    if (literal)
        hlo_literal_set_bits(literal, 0, bits);
    return constant_of(builder, literal);
}

hlo_instruction *hlo_splat(hlo_builder *builder, hlo_type type, hlo_list sizes, double value)
{
    return hlo_broadcast(builder, hlo_scalar(builder, type, value), sizes, HLO_NO_LIST);
}

hlo_instruction *hlo_splat_like(hlo_builder *builder, const hlo_instruction *like, double value)
{
    return hlo_splat(builder, hlo_type_of(like), hlo_sizes(like), value);
}

hlo_instruction *hlo_iota(hlo_builder *builder, hlo_type type, hlo_list sizes, int64_t dimension)
{
    return BUILD(HLO_IOTA, .shape = SHAPE(type, sizes), .attributes.number = dimension);
}

static hlo_instructions broadcast_scalars(hlo_builder *builder, hlo_instructions operands)
{
    hlo_list sizes = HLO_NO_LIST;
    FOR_EACH (operand, &operands)
        if (hlo_rank(*operand))
            sizes = hlo_sizes(*operand);
    FOR_EACH (operand, &operands)
        if (sizes.count && !hlo_rank(*operand))
            *operand = hlo_broadcast(builder, *operand, sizes, HLO_NO_LIST);
    return operands;
}

hlo_instruction *hlo_unary(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x)
{
    return BUILD(opcode, HLO_OPERANDS(x));
}

hlo_instruction *hlo_binary(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                            hlo_instruction *y)
{
    return BUILD(opcode, broadcast_scalars(builder, HLO_OPERANDS(x, y)));
}

hlo_instruction *hlo_ternary(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                             hlo_instruction *y, hlo_instruction *z)
{
    return BUILD(opcode, broadcast_scalars(builder, HLO_OPERANDS(x, y, z)));
}

hlo_instruction *hlo_compare(hlo_builder *builder, hlo_direction direction, hlo_instruction *x,
                             hlo_instruction *y)
{
    return BUILD(HLO_COMPARE, broadcast_scalars(builder, HLO_OPERANDS(x, y)),
                 .attributes.direction = direction);
}

hlo_instruction *hlo_select(hlo_builder *builder, hlo_instruction *condition,
                            hlo_instruction *if_true, hlo_instruction *if_false)
{
    return hlo_ternary(builder, HLO_SELECT, condition, if_true, if_false);
}

hlo_instruction *hlo_add(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    return hlo_binary(builder, HLO_ADD, x, y);
}

hlo_instruction *hlo_subtract(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    return hlo_binary(builder, HLO_SUBTRACT, x, y);
}

hlo_instruction *hlo_multiply(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    return hlo_binary(builder, HLO_MULTIPLY, x, y);
}

hlo_instruction *hlo_divide(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    return hlo_binary(builder, HLO_DIVIDE, x, y);
}

hlo_instruction *hlo_convert(hlo_builder *builder, hlo_instruction *x, hlo_type type)
{
    if (hlo_type_of(x) == type)
        return x;
    return BUILD(HLO_CONVERT, HLO_OPERANDS(x), .shape = SHAPE(type, hlo_sizes(x)));
}

hlo_instruction *hlo_bitcast_convert(hlo_builder *builder, hlo_instruction *x, hlo_type type)
{
    if (hlo_type_of(x) == type)
        return x;
    return BUILD(HLO_BITCAST_CONVERT, HLO_OPERANDS(x), .shape = SHAPE(type, hlo_sizes(x)));
}

static bool is_identity(const hlo_instruction *x, hlo_list permutation)
{
    return permutation.count == hlo_rank(x) && hlo_list_is_range(permutation, 0);
}

hlo_instruction *hlo_broadcast(hlo_builder *builder, hlo_instruction *x, hlo_list sizes,
                               hlo_list dimensions)
{
    if (hlo_list_equal(hlo_sizes(x), sizes) && is_identity(x, dimensions))
        return x;
    return BUILD(HLO_BROADCAST, HLO_OPERANDS(x), .shape = SHAPE(hlo_type_of(x), sizes),
                 .attributes.dimensions = dimensions);
}

hlo_instruction *hlo_reshape(hlo_builder *builder, hlo_instruction *x, hlo_list sizes)
{
    if (hlo_list_equal(hlo_sizes(x), sizes))
        return x;
    return BUILD(HLO_RESHAPE, HLO_OPERANDS(x), .shape = SHAPE(hlo_type_of(x), sizes));
}

hlo_instruction *hlo_transpose(hlo_builder *builder, hlo_instruction *x, hlo_list permutation)
{
    if (is_identity(x, permutation))
        return x;
    return BUILD(HLO_TRANSPOSE, HLO_OPERANDS(x), .attributes.dimensions = permutation);
}

hlo_instruction *hlo_reverse(hlo_builder *builder, hlo_instruction *x, hlo_list dimensions)
{
    if (!dimensions.count)
        return x;
    return BUILD(HLO_REVERSE, HLO_OPERANDS(x), .attributes.dimensions = dimensions);
}

hlo_instruction *hlo_slice(hlo_builder *builder, hlo_instruction *x, hlo_list starts,
                           hlo_list limits, hlo_list strides)
{
    if (hlo_list_equal(limits, hlo_sizes(x)) && hlo_list_all_are(starts, 0) &&
        hlo_list_all_are(strides, 1))
        return x;
    return BUILD(HLO_SLICE, HLO_OPERANDS(x),
                 .attributes = {.starts = starts, .limits = limits, .strides = strides});
}

static bool has_dimension(hlo_builder *builder, const hlo_instruction *x, int64_t dimension)
{
    return (dimension >= 0 && dimension < hlo_rank(x)) ||
           diagnose(builder->error, builder->origin.where, "%s has no dimension %d",
                    hlo_shape_string(hlo_builder_memory(builder), x->shape), (int)dimension);
}

/* Zeros, but for one dimension of `x`. */
static hlo_list only_along(hlo_builder *builder, const hlo_instruction *x, int64_t dimension,
                           int64_t value)
{
    int64_t *items = NEW_ARRAY(hlo_builder_memory(builder), int64_t, hlo_rank(x));
    items[dimension] = value;
    return (hlo_list){items, hlo_rank(x)};
}

hlo_instruction *hlo_slice_along(hlo_builder *builder, hlo_instruction *x, int64_t dimension,
                                 int64_t start, int64_t limit)
{
    if (!has_dimension(builder, x, dimension))
        return placeholder(builder, x->shape);
    return hlo_slice(builder, x, only_along(builder, x, dimension, start),
                     hlo_list_with(hlo_builder_memory(builder), hlo_sizes(x), dimension, limit),
                     HLO_NO_LIST);
}

hlo_instruction *hlo_pad_along(hlo_builder *builder, hlo_instruction *x, hlo_instruction *filler,
                               int64_t dimension, int64_t low, int64_t high)
{
    if (!has_dimension(builder, x, dimension))
        return placeholder(builder, x->shape);
    if (!low && !high)
        return x;
    return BUILD(HLO_PAD, HLO_OPERANDS(x, filler),
                 .attributes = {.padding_low = only_along(builder, x, dimension, low),
                                .padding_high = only_along(builder, x, dimension, high)});
}

hlo_instruction *hlo_concatenate(hlo_builder *builder, hlo_instructions parts, int64_t dimension)
{
    if (parts.count == 1)
        return parts.items[0];
    return BUILD(HLO_CONCATENATE, parts, .attributes.dimensions = HLO_LIST(dimension));
}

static hlo_instructions joined(hlo_builder *builder, hlo_instructions front, hlo_instructions back)
{
    hlo_instructions all = {0};
    for (int i = 0; i < front.count + back.count; i++)
        PUSH(hlo_builder_memory(builder), &all,
             i < front.count ? front.items[i] : back.items[i - front.count]);
    return all;
}

hlo_instruction *hlo_dynamic_slice(hlo_builder *builder, hlo_instruction *x,
                                   hlo_instructions starts, hlo_list sizes)
{
    return BUILD(HLO_DYNAMIC_SLICE, joined(builder, HLO_OPERANDS(x), starts),
                 .attributes.slice_sizes = sizes);
}

hlo_instruction *hlo_dynamic_update_slice(hlo_builder *builder, hlo_instruction *x,
                                          hlo_instruction *update, hlo_instructions starts)
{
    return BUILD(HLO_DYNAMIC_UPDATE_SLICE, joined(builder, HLO_OPERANDS(x, update), starts));
}

hlo_computation *hlo_reducer(hlo_builder *builder, hlo_opcode opcode, hlo_type type)
{
    hlo_builder inner = hlo_builder_for_new(builder, hlo_opcode_name(opcode));
    hlo_instruction *x = hlo_parameter(&inner, SHAPE(type, HLO_NO_LIST));
    hlo_instruction *y = hlo_parameter(&inner, x->shape);
    inner.computation->root = hlo_binary(&inner, opcode, x, y);
    return inner.computation;
}

hlo_instruction *hlo_reduce(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                            hlo_list dimensions)
{
    const hlo_type type = hlo_type_of(x);
    uint64_t identity = 0;
    if (!hlo_is_array(x->shape) || !hlo_identity_bits(opcode, hlo_real_type(type), &identity))
        diagnose(builder->error, builder->origin.where, "%s has no identity in %s",
                 hlo_opcode_name(opcode), hlo_type_name(type));
    hlo_instruction *initial = hlo_scalar_bits(builder, type, identity);
    hlo_computation *reducer = hlo_reducer(builder, opcode, type);
    return BUILD(HLO_REDUCE, HLO_OPERANDS(x, initial), {&reducer, 1},
                 .attributes.dimensions = dimensions);
}

hlo_instruction *hlo_tuple(hlo_builder *builder, hlo_instructions elements)
{
    return BUILD(HLO_TUPLE, elements);
}

hlo_instruction *hlo_element(hlo_builder *builder, hlo_instruction *tuple, int64_t position)
{
    if (tuple->opcode == HLO_TUPLE && position >= 0 && position < tuple->operands.count)
        return hlo_operand(tuple, (int)position);
    return BUILD(HLO_GET_TUPLE_ELEMENT, HLO_OPERANDS(tuple),
                 .shape = hlo_subshape(tuple->shape, HLO_LIST(position)),
                 .attributes.number = position);
}

hlo_instruction *hlo_while(hlo_builder *builder, hlo_computation *condition, hlo_computation *body,
                           hlo_instruction *initial)
{
    return BUILD(HLO_WHILE, HLO_OPERANDS(initial), {(hlo_computation *[]){condition, body}, 2});
}
