/* Writes each operation on complex arrays as operations on their real and imaginary parts.
 *
 * What replaces an operation is complex(re, im), which its users then look through, and which is
 * dead at the end. The entry, loops and conditionals must pass parts already. */
#include "hlo/notation.h"
#include "hlo/query.h"
#include "hlo/tuple.h"
#include "hlo/visitor.h"
#include "index/map.h"
#include "passes/complex_formulas.h"
#include "passes/passes.h"
#include "passes/support.h"

typedef enum { REAL_PART, IMAGINARY_PART } which_part;

static bool is_complex(const hlo_instruction *x)
{
    return hlo_is_complex(hlo_type_of(x));
}

static hlo_instruction *part_of(hlo_builder *builder, hlo_instruction *x, which_part part)
{
    if (x->opcode == HLO_COMPLEX)
        return hlo_operand(x, part);
    if (is_complex(x))
        return hlo_unary(builder, part == REAL_PART ? HLO_REAL : HLO_IMAG, x);
    return part == REAL_PART ? x : hlo_splat_like(builder, x, 0);
}

static hlo_instruction *join(hlo_builder *builder, hlo_instruction *const *parts)
{
    return hlo_binary(builder, HLO_COMPLEX, parts[REAL_PART], parts[IMAGINARY_PART]);
}

/* The like of an instruction, on real operands and with a real result. */
static hlo_instruction *real_like(hlo_builder *builder, const hlo_instruction *original,
                                  hlo_instructions operands)
{
    const hlo_shape *shape = hlo_shape_with_type(hlo_builder_memory(builder), original->shape,
                                                 hlo_real_type(hlo_type_of(original)));
    return hlo_build(builder, &(hlo_request){.opcode = original->opcode,
                                             .operands = operands,
                                             .shape = shape,
                                             .attributes = *original->attributes});
}

static hlo_instruction *each_part(arena *memory, hlo_builder *builder, const hlo_instruction *x)
{
    hlo_instruction *parts[2];
    for (which_part part = REAL_PART; part <= IMAGINARY_PART; part++) {
        hlo_instructions operands = {0};
        FOR_EACH (operand, &x->operands)
            PUSH(memory, &operands,
                 is_complex(*operand) ? part_of(builder, *operand, part) : *operand);
        parts[part] = real_like(builder, x, operands);
    }
    return join(builder, parts);
}

static hlo_instruction *split_constant(arena *memory, hlo_builder *builder,
                                       const hlo_instruction *constant)
{
    const hlo_shape *shape = hlo_shape_with_type(hlo_builder_memory(builder), constant->shape,
                                                 hlo_real_type(hlo_type_of(constant)));
    hlo_instruction *parts[2];
    for (which_part part = REAL_PART; part <= IMAGINARY_PART; part++) {
        hlo_literal *literal = hlo_literal_create(memory, shape);
        for (int64_t i = 0, count = hlo_element_count(shape); literal && i < count; i++)
            hlo_literal_set_bits(literal, i,
                                 hlo_literal_bits(constant->attributes->literal, 2 * i + part));
        parts[part] = hlo_constant(builder, literal);
    }
    return join(builder, parts);
}

/* A conversion to a real type takes the real part. */
static hlo_instruction *convert(hlo_builder *builder, hlo_instruction *x, hlo_type type)
{
    hlo_instruction *parts[2];
    parts[REAL_PART] = hlo_convert(builder, part_of(builder, x, REAL_PART), hlo_real_type(type));
    if (!hlo_is_complex(type))
        return parts[REAL_PART];
    parts[IMAGINARY_PART] =
        hlo_convert(builder, part_of(builder, is_complex(x) ? x : parts[REAL_PART], IMAGINARY_PART),
                    hlo_real_type(type));
    return join(builder, parts);
}

/* A dot or convolution is four real ones. */
static hlo_instruction *bilinear(hlo_builder *builder, const hlo_instruction *product)
{
    hlo_instruction *terms[2][2];
    for (which_part i = REAL_PART; i <= IMAGINARY_PART; i++)
        for (which_part j = REAL_PART; j <= IMAGINARY_PART; j++) {
            hlo_instruction *left = part_of(builder, hlo_operand(product, 0), i);
            hlo_instruction *right = part_of(builder, hlo_operand(product, 1), j);
            terms[i][j] = real_like(builder, product, HLO_OPERANDS(left, right));
        }
    hlo_instruction *parts[2];
    parts[REAL_PART] = hlo_subtract(builder, terms[0][0], terms[1][1]);
    parts[IMAGINARY_PART] = hlo_add(builder, terms[0][1], terms[1][0]);
    return is_complex(product) ? join(builder, parts) : parts[REAL_PART];
}

/* Two arrays as one, along a new dimension that follows `after`. */
static hlo_instruction *stacked(arena *memory, hlo_builder *builder, hlo_instruction *first,
                                hlo_instruction *second, int64_t after)
{
    const hlo_list old = hlo_sizes(first), before = {old.items, (int)after + 1},
                   rest = {old.items + before.count, old.count - before.count};
    const hlo_list sizes = hlo_list_join(memory, hlo_list_join(memory, before, HLO_LIST(1)), rest);
    first = hlo_reshape(builder, first, sizes);
    return hlo_concatenate(builder, HLO_OPERANDS(first, hlo_reshape(builder, second, sizes)),
                           after + 1);
}

static hlo_list renumbered(arena *memory, hlo_list dimensions, int64_t after)
{
    for (int i = 0; i < dimensions.count; i++)
        if (dimensions.items[i] > after)
            dimensions = hlo_list_with(memory, dimensions, i, dimensions.items[i] + 1);
    return dimensions;
}

/* Each element of the right operand has to be used many times, since that is copied at twice its
 * size. */
static bool suits_one_real_dot(arena *memory, const hlo_instruction *dot)
{
    enum { FEWEST_LINES = 256, LEAST_DEPTH = 64 };
    index_matrix matrix;
    return is_complex(hlo_operand(dot, 0)) && is_complex(hlo_operand(dot, 1)) && is_complex(dot) &&
           dot->attributes->contracting[0].count == 1 && index_depth(dot) >= LEAST_DEPTH &&
           hlo_rank(dot) + 2 < HLO_MAX_RANK && index_as_matrix(memory, dot, &matrix) &&
           matrix.row_count >= FEWEST_LINES && matrix.column_count >= FEWEST_LINES;
}

/* (a + bi)(c + di) => [a b] [[c d] [-d c]], whose left operand and result lie as complex arrays do.
 */
static hlo_instruction *as_one_real_dot(arena *memory, hlo_builder *builder,
                                        const hlo_instruction *dot)
{
    hlo_instruction *parts[2][2];
    for (int i = 0; i < 4; i++)
        parts[i / 2][i % 2] = part_of(builder, hlo_operand(dot, i / 2), (which_part)(i % 2));
    hlo_attributes real = *dot->attributes;
    const hlo_list free = hlo_dot_free_dimensions(memory, dot, 1);
    const int64_t column = LAST(&free);
    real.batch[1] = renumbered(memory, real.batch[1], column);
    real.contracting[1] = renumbered(memory, real.contracting[1], column);

    hlo_instruction *c = parts[1][REAL_PART], *d = parts[1][IMAGINARY_PART];
    parts[1][0] = stacked(memory, builder, c, d, column);
    parts[1][1] = stacked(memory, builder, hlo_unary(builder, HLO_NEGATE, d), c, column);
    hlo_instruction *sides[2];
    for (int side = 0; side < 2; side++) {
        const int64_t depth = real.contracting[side].items[0];
        sides[side] = stacked(memory, builder, parts[side][0], parts[side][1], depth);
        real.batch[side] = renumbered(memory, real.batch[side], depth);
        real.contracting[side] = hlo_list_range(memory, depth, depth + 2);
    }
    const hlo_shape *shape = hlo_shape_with_type(hlo_builder_memory(builder), dot->shape,
                                                 hlo_real_type(hlo_type_of(dot)));
    hlo_instruction *both =
        hlo_build(builder, &(hlo_request){HLO_DOT, {sides, 2}, .shape = shape, .attributes = real});
    for (int i = 0; i < 2; i++)
        sides[i] = hlo_reshape(builder, hlo_slice_along(builder, both, hlo_rank(dot), i, i + 1),
                               hlo_sizes(dot));
    return join(builder, sides);
}

static hlo_instructions split_all(arena *memory, hlo_builder *builder, hlo_instructions values)
{
    hlo_instructions reals = {0};
    FOR_EACH (value, &values) {
        PUSH(memory, &reals, part_of(builder, *value, REAL_PART));
        if (is_complex(*value))
            PUSH(memory, &reals, part_of(builder, *value, IMAGINARY_PART));
    }
    return reals;
}

/* A copy of a reducer that takes and returns the parts of its complex values. */
static hlo_computation *split_reducer(arena *memory, hlo_builder *outer, const hlo_computation *old)
{
    hlo_builder builder = hlo_builder_for_new(outer, old->name);
    hlo_instructions arguments = {0};
    FOR_EACH (parameter, &old->parameters) {
        const hlo_shape *shape = hlo_array_shape(
            hlo_builder_memory(outer), hlo_real_type(hlo_type_of(*parameter)), HLO_NO_LIST);
        hlo_instruction *value = hlo_parameter(&builder, shape);
        if (is_complex(*parameter))
            value = hlo_binary(&builder, HLO_COMPLEX, value, hlo_parameter(&builder, shape));
        PUSH(memory, &arguments, value);
    }
    hlo_instruction *root = hlo_inline_computation(builder.computation, old, arguments.items);
    const hlo_instructions results = hlo_is_tuple(root->shape)
                                         ? hlo_tuple_elements(memory, &builder, root)
                                         : (hlo_instructions){&root, 1};
    builder.computation->root = hlo_tuple(&builder, split_all(memory, &builder, results));
    return builder.computation;
}

/* A reduction or scatter takes the parts as operands of their own. */
static hlo_instruction *variadic(arena *memory, hlo_builder *builder, const hlo_instruction *old)
{
    hlo_computation *reducer = split_reducer(memory, builder, old->called.items[0]);
    const hlo_request request = {.opcode = old->opcode,
                                 .operands = split_all(memory, builder, old->operands),
                                 .called = {&reducer, 1},
                                 .attributes = *old->attributes};
    hlo_instruction *split = hlo_build(builder, &request);
    if (builder->error->failed)
        return NULL;
    hlo_instruction *const *next = hlo_tuple_elements(memory, builder, split).items;
    hlo_instructions results = {0};
    for (int i = 0; i < hlo_result_count(old); i++) {
        const bool is_pair = hlo_is_complex(hlo_result_shape(old, i)->type);
        PUSH(memory, &results, is_pair ? join(builder, next) : *next);
        next += 1 + is_pair;
    }
    return build_results(builder, old, results);
}

static hlo_instruction *by_formula(arena *memory, hlo_builder *builder, const hlo_instruction *x)
{
    static const char *const directions[] = {[HLO_EQ] = "EQ", [HLO_NE] = "NE", [HLO_LT] = "LT",
                                             [HLO_LE] = "LE", [HLO_GT] = "GT", [HLO_GE] = "GE"};
    const char *name = x->opcode == HLO_COMPARE ? directions[x->attributes->direction]
                                                : hlo_opcode_name(x->opcode);
    formula_values values = {0};
    FOR_EACH (operand, &x->operands)
        for (which_part part = REAL_PART; part <= IMAGINARY_PART; part++)
            values.items[values.count++] = part_of(builder, *operand, part);
    values =
        build_formula(builder, complex_formulas, arena_format(memory, "complex-%s", name), values);
    if (values.count == 0)
        refuse(builder->error, x, "%s is not defined for complex numbers", name);
    return values.count == 2 ? join(builder, values.items) : values.items[0];
}

static bool touches_complex(const hlo_instruction *instruction)
{
    FOR_EACH (operand, &instruction->operands)
        if (is_complex(*operand))
            return true;
    return is_complex(instruction);
}

static hlo_instruction *take_part(UNUSED void *pass, hlo_builder *builder, hlo_instruction *part)
{
    hlo_instruction *x = hlo_operand(part, 0);
    if (is_complex(x) && x->opcode != HLO_COMPLEX) /* the parameter of a reducer that is replaced */
        return NULL;
    return part_of(builder, x, part->opcode == HLO_REAL ? REAL_PART : IMAGINARY_PART);
}

static hlo_instruction *split(void *context, hlo_builder *builder, hlo_instruction *x)
{
    arena *memory = ((pass_context *)context)->scratch;
    if (!touches_complex(x))
        return NULL;
    switch (x->opcode) {
    case HLO_COMPLEX: return NULL;
    case HLO_CONSTANT: return split_constant(memory, builder, x);
    case HLO_IOTA: return convert(builder, real_like(builder, x, x->operands), hlo_type_of(x));
    case HLO_CONVERT: return convert(builder, hlo_operand(x, 0), hlo_type_of(x));
    case HLO_GET_TUPLE_ELEMENT:
        return hlo_operand(x, 0)->opcode == HLO_TUPLE
                   ? hlo_element(builder, hlo_operand(x, 0), x->attributes->number)
                   : NULL;
    case HLO_ADD:
    case HLO_SUBTRACT:
    case HLO_NEGATE:
    case HLO_SELECT: return each_part(memory, builder, x);
    case HLO_DOT:
        return suits_one_real_dot(memory, x) ? as_one_real_dot(memory, builder, x)
                                             : bilinear(builder, x);
    case HLO_CONVOLUTION: return bilinear(builder, x);
    case HLO_ACCUMULATE:
    case HLO_REDUCE:
    case HLO_REDUCE_WINDOW:
    case HLO_SCATTER: return variadic(memory, builder, x);
    default:
        if (hlo_opcode_is(x->opcode, HLO_MOVES))
            return each_part(memory, builder, x);
        return hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) ? by_formula(memory, builder, x) : NULL;
    }
}

bool split_complex(pass_context *pass)
{
    static const hlo_rewriter rewriter = {.on = {[HLO_REAL] = take_part, [HLO_IMAG] = take_part},
                                          .otherwise = split};
    return hlo_rewrite_module(pass->module, &rewriter, pass, &pass->changed, pass->error);
}
