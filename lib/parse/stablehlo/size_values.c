/* The arithmetic of sizes that vary: each small array of integers that follows from them has a
 * formula for each element. known.c does the same for those that are constant. */
#include "parse/stablehlo/translator.h"

#include "eval/evaluator.h"
#include "hlo/query.h"

typedef const size_formula *formula;

enum { MOST_ELEMENTS = 2 * HLO_MAX_RANK, MOST_TERMS = 64 };

static const size_list unknown;

static formula sign_of(size_context *formulas, formula x)
{
    formula zero = size_constant(formulas, 0), is_positive = size_less(formulas, zero, x);
    return size_subtract(formulas, is_positive, size_less(formulas, x, zero));
}

/* HLO's division rounds toward zero. A divisor that may not be positive is left to the device. */
static formula truncating(size_context *formulas, hlo_opcode opcode, formula x, formula y)
{
    if (size_range_of(formulas, y).low <= 0)
        return NULL;
    formula is_negative = size_less(formulas, x, size_constant(formulas, 0));
    formula sign = size_affine(formulas, -2, is_negative, 1);
    formula magnitude = size_multiply(formulas, sign, x);
    return size_multiply(
        formulas, sign, (opcode == HLO_DIVIDE ? size_divide : size_modulo)(formulas, magnitude, y));
}

static formula compared(size_context *formulas, hlo_direction direction, formula x, formula y)
{
    switch (direction) {
    case HLO_EQ: return size_equal(formulas, x, y);
    case HLO_NE: return size_not(formulas, size_equal(formulas, x, y));
    case HLO_LT: return size_less(formulas, x, y);
    case HLO_LE: return size_not(formulas, size_less(formulas, y, x));
    case HLO_GT: return size_less(formulas, y, x);
    default: return size_not(formulas, size_less(formulas, x, y));
    }
}

static formula apply_logic(size_context *formulas, hlo_opcode opcode, const formula *x)
{
    switch (opcode) {
    case HLO_AND: return size_multiply(formulas, x[0], x[1]);
    case HLO_OR: return size_select(formulas, x[0], size_constant(formulas, 1), x[1]);
    case HLO_XOR: return size_select(formulas, x[0], size_not(formulas, x[1]), x[1]);
    case HLO_NOT: return size_not(formulas, x[0]);
    default: return NULL;
    }
}

static formula apply(size_context *formulas, const hlo_instruction *model, hlo_opcode opcode,
                     const formula *x)
{
    switch (opcode) {
    case HLO_CONVERT:
    case HLO_COPY: return x[0];
    case HLO_ABS: return size_maximum(formulas, x[0], size_affine(formulas, -1, x[0], 0));
    case HLO_ADD: return size_add(formulas, x[0], x[1]);
    case HLO_CLAMP: return size_minimum(formulas, size_maximum(formulas, x[0], x[1]), x[2]);
    case HLO_COMPARE: return compared(formulas, model->attributes->direction, x[0], x[1]);
    case HLO_DIVIDE:
    case HLO_REMAINDER: return truncating(formulas, opcode, x[0], x[1]);
    case HLO_MAXIMUM: return size_maximum(formulas, x[0], x[1]);
    case HLO_MINIMUM: return size_minimum(formulas, x[0], x[1]);
    case HLO_MULTIPLY: return size_multiply(formulas, x[0], x[1]);
    case HLO_NEGATE: return size_affine(formulas, -1, x[0], 0);
    case HLO_SELECT: return size_select(formulas, x[0], x[1], x[2]);
    case HLO_SIGN: return sign_of(formulas, x[0]);
    case HLO_SUBTRACT: return size_subtract(formulas, x[0], x[1]);
    default: return hlo_type_of(model) == HLO_PRED ? apply_logic(formulas, opcode, x) : NULL;
    }
}

/* A formula does not wrap, so it stands only for values that fit their type with room to spare. */
static bool fits(size_context *formulas, formula x, hlo_type type)
{
    REQUIRE(x && x->terms.count <= MOST_TERMS);
    const int bits = type == HLO_PRED ? 1 : hlo_type_bits(type) - hlo_is_signed(type);
    const int64_t limit = bits < 56 ? INT64_C(1) << bits : INT64_C(1) << 56;
    const int64_t least = hlo_is_signed(type) ? -limit : 0;
    const size_range range =
        x->range.low >= least && x->range.high < limit ? x->range : size_range_of(formulas, x);
    return range.low >= least && range.high < limit;
}

static size_list derive_elementwise(translator *context, const hlo_instruction *instruction)
{
    size_list operands[3], values = {0};
    for (int i = 0; i < instruction->operands.count; i++)
        if (!(operands[i] = size_values(context, hlo_operand(instruction, i))).count)
            return unknown;
    while (values.count < hlo_element_count(instruction->shape)) {
        formula x[3] = {0};
        for (int i = 0; i < instruction->operands.count; i++)
            x[i] = operands[i].items[values.count % operands[i].count];
        PUSH(context->scratch, &values,
             apply(formulas_of(context), instruction, instruction->opcode, x));
    }
    return values;
}

static size_list derive_reduce(translator *context, const hlo_instruction *reduce)
{
    hlo_opcode opcode;
    if (hlo_rank(reduce) || !hlo_simple_reducer(reduce->called.items[0], &opcode))
        return unknown;
    const size_list terms = size_values(context, hlo_operand(reduce, 0));
    size_list total = size_values(context, hlo_operand(reduce, 1));
    for (int i = 0;
         i < terms.count && total.count && fits(formulas_of(context), total.items[0], HLO_S64); i++)
        total = size_list_with(formulas_of(context), total, 0,
                               apply(formulas_of(context), reduce, opcode,
                                     (formula[]){total.items[0], terms.items[i]}));
    return terms.count ? total : unknown;
}

/* The evaluator moves the formulas' ids as it would the elements. */
static size_list derive_movement(translator *context, const hlo_instruction *instruction)
{
    arena *scratch = context->scratch;
    const hlo_opcode opcode = instruction->opcode;
    const int data_count = opcode == HLO_GATHER || opcode == HLO_DYNAMIC_SLICE ? 1
                           : opcode == HLO_DYNAMIC_UPDATE_SLICE                ? 2
                                                                               : INT32_MAX;
    const hlo_literal **operands =
        NEW_ARRAY(scratch, const hlo_literal *, instruction->operands.count);
    for (int i = 0; i < instruction->operands.count; i++) {
        const hlo_instruction *operand = hlo_operand(instruction, i);
        const size_list values = size_values(context, operand);
        if (values.count == 0 || (i >= data_count && size_list_varies(values)))
            return unknown;
        hlo_literal *literal =
            hlo_literal_create(scratch, hlo_shape_with_type(scratch, operand->shape, HLO_S64));
        for (int j = 0; j < values.count; j++)
            hlo_literal_set_bits(
                literal, j,
                (uint64_t)(i < data_count ? values.items[j]->id : values.items[j]->constant));
        operands[i] = literal;
    }
    hlo_instruction on_ids = *instruction;
    on_ids.shape = hlo_shape_with_type(scratch, instruction->shape, HLO_S64);
    const hlo_literal *ids = evaluate_instruction(scratch, &on_ids, operands, context->tree->error);
    size_list values = {0};
    while (ids && values.count < hlo_element_count(ids->shape))
        PUSH(scratch, &values,
             formulas_of(context)->formulas.items[hlo_literal_integer(ids, values.count)]);
    return values;
}

/* A function has its own copies of the sizes that it is called with. */
static const hlo_instruction *look_through(const hlo_instruction *x)
{
    if (x->opcode == HLO_CALL)
        return look_through(x->called.items[0]->root);
    const hlo_instruction *tuple =
        x->opcode == HLO_GET_TUPLE_ELEMENT ? look_through(hlo_operand(x, 0)) : NULL;
    return tuple && tuple->opcode == HLO_TUPLE
               ? look_through(hlo_operand(tuple, (int)x->attributes->number))
               : x;
}

static size_list derive(translator *context, const hlo_instruction *instruction)
{
    const hlo_literal *known = known_value(context, instruction);
    size_list values = {0};
    while (known && values.count < hlo_element_count(known->shape))
        PUSH(context->scratch, &values,
             size_constant(formulas_of(context), hlo_literal_integer(known, values.count)));
    if (known)
        return values;
    const hlo_opcode opcode = instruction->opcode;
    if (opcode == HLO_RUN_SIZE)
        PUSH(context->scratch, &values,
             context->module->run_sizes.items[instruction->attributes->number]);
    return look_through(instruction) != instruction
               ? size_values(context, look_through(instruction))
           : opcode == HLO_REDUCE                   ? derive_reduce(context, instruction)
           : opcode == HLO_BITCAST_CONVERT          ? unknown
           : hlo_opcode_is(opcode, HLO_ELEMENTWISE) ? derive_elementwise(context, instruction)
           : hlo_opcode_is(opcode, HLO_MOVES)       ? derive_movement(context, instruction)
                                                    : values;
}

size_list size_values(translator *context, const hlo_instruction *instruction)
{
    const hlo_type type = hlo_type_of(instruction);
    if (!context->module->sizes || !(hlo_is_integer(type) || type == HLO_PRED) ||
        hlo_element_count(instruction->shape) > MOST_ELEMENTS)
        return unknown;
    const size_list *found = MAP_GET(&context->size_values, instruction);
    if (found)
        return *found;
    size_list values = derive(context, instruction);
    for (int i = 0; i < values.count; i++)
        if (!fits(formulas_of(context), values.items[i], type))
            values = unknown;
    *MAP_SLOT(&context->size_values, instruction) = COPY_ARRAY(context->scratch, &values, 1);
    return values;
}

bool is_varying_size(translator *context, const hlo_instruction *instruction)
{
    return size_list_varies(size_values(context, instruction)) &&
           !run_shape_of(context, instruction);
}

hlo_instruction *build_size_values(hlo_builder *builder, size_list values, const hlo_shape *shape)
{
    hlo_instructions parts = {0};
    FOR_EACH (value, &values)
        PUSH(hlo_builder_memory(builder), &parts, build_size(builder, *value, shape->type));
    if (shape->sizes.count == 0)
        return parts.items[0];
    FOR_EACH (part, &parts)
        *part = hlo_reshape(builder, *part, HLO_LIST(1));
    return parts.count ? hlo_reshape(builder, hlo_concatenate(builder, parts, 0), shape->sizes)
                       : hlo_splat(builder, shape->type, shape->sizes, 0);
}

hlo_list varying_integers(site *at, const hlo_instruction *instruction, size_list *formulas)
{
    *formulas = size_values(at->context, instruction);
    if (!size_list_varies(*formulas))
        return known_integers(at, instruction);
    size_context *context = formulas_of(at->context);
    int64_t *highest = NEW_ARRAY(at->context->scratch, int64_t, formulas->count);
    for (int i = 0; i < formulas->count; i++) {
        const size_range range = size_range_of(context, formulas->items[i]);
        highest[i] = range.high;
        if (range.low == range.high)
            *formulas = size_list_with(context, *formulas, i, size_constant(context, range.low));
    }
    return (hlo_list){highest, formulas->count};
}

bool require_holds(site *at, const hlo_instruction *condition, const char *message,
                   size_list values)
{
    translator *context = at->context;
    formula holds = size_values(context, condition).items[0];
    arena *memory = formulas_of(context)->memory;
    values.items = COPY_ARRAY(memory, values.items, values.count);
    require_of_sizes(context->module->sizes,
                     (size_requirement){holds, arena_format(memory, "%s", message), values});
    context->has_narrowed = size_narrow_symbols(formulas_of(context), holds);
    return !context->has_narrowed ||
           site_fails(at, "narrows the ranges, so the translation starts again");
}
