/* The values that are known while translating: the arithmetic of sizes and of the platform index.
 * Integers are evaluated as they are made, and floats only if a size turns out to need them.
 * Instructions are only annotated. Folding them is for the passes, as it is for HLO text. */
#include "parse/stablehlo/translator.h"

#include "eval/evaluator.h"
#include "hlo/query.h"
#include "hlo/visitor.h"

enum {
    MOST_ELEMENTS = 2 * HLO_MAX_RANK, /* the padding of both ends of each dimension */
    MOST_RESULTS = 8,
    HIGHEST_COST = 256,
};

static bool is_small(const hlo_shape *shape, bool allows_floats)
{
    if (!hlo_is_tuple(shape))
        return (hlo_is_integer(shape->type) || shape->type == HLO_PRED ||
                (allows_floats && hlo_is_float(shape->type))) &&
               hlo_element_count(shape) <= MOST_ELEMENTS;
    REQUIRE(shape->elements.count <= MOST_RESULTS);
    FOR_EACH (element, &shape->elements)
        REQUIRE(!hlo_is_tuple(*element) && is_small(*element, allows_floats));
    return true;
}

/* How many instructions evaluating it runs, or more than the highest cost if it is not to be. */
static int cost_of(const translator *context, const hlo_instruction *instruction)
{
    const hlo_opcode opcode = instruction->opcode;
    if (!is_small(instruction->shape, true))
        return HIGHEST_COST + 1;
    if (opcode == HLO_CALL) {
        const int *cost = MAP_GET(&context->costs, instruction->called.items[0]);
        return cost ? *cost : HIGHEST_COST + 1;
    }
    if (opcode == HLO_REDUCE && hlo_simple_reducer(instruction->called.items[0], &(hlo_opcode){0}))
        return 1;
    const bool is_plain = hlo_opcode_is(opcode, HLO_ELEMENTWISE | HLO_MOVES) ||
                          opcode == HLO_CONSTANT || opcode == HLO_IOTA || opcode == HLO_TUPLE ||
                          opcode == HLO_GET_TUPLE_ELEMENT || opcode == HLO_PARAMETER;
    return is_plain ? 1 : HIGHEST_COST + 1;
}

void note_cost(translator *context, const hlo_computation *computation)
{
    int cost = 0;
    HLO_FOR_EACH_INSTRUCTION (each, computation)
        if ((cost += cost_of(context, each)) > HIGHEST_COST)
            return;
    *MAP_SLOT(&context->costs, computation) = COPY_ARRAY(context->scratch, &cost, 1);
}

const hlo_literal *known_value(const translator *context, const hlo_instruction *instruction)
{
    if (!is_small(instruction->shape, false))
        return NULL;
    return instruction->opcode == HLO_CONSTANT ? instruction->attributes->literal
                                               : MAP_GET(&context->known, instruction);
}

typedef const hlo_literal *lookup(const translator *context, const hlo_instruction *instruction);

/* NULL if that would cost too much, or if `value_of` lacks an operand. */
static const hlo_literal *evaluate(const translator *context, const hlo_instruction *instruction,
                                   lookup *value_of)
{
    const hlo_literal *operands[MOST_ELEMENTS];
    if (instruction->opcode == HLO_PARAMETER || instruction->operands.count > MOST_ELEMENTS ||
        cost_of(context, instruction) > HIGHEST_COST)
        return NULL;
    for (int i = 0; i < instruction->operands.count; i++)
        if (!(operands[i] = value_of(context, hlo_operand(instruction, i))))
            return NULL;
    return evaluate_instruction(context->scratch, instruction, operands, context->tree->error);
}

void note_if_known(translator *context, const hlo_instruction *instruction)
{
    if (!is_small(instruction->shape, false) || known_value(context, instruction))
        return;
    const hlo_literal *value = evaluate(context, instruction, known_value);
    if (value)
        *MAP_SLOT(&context->known, instruction) = (void *)value;
}

static const hlo_literal *value_so_far(const translator *context,
                                       const hlo_instruction *instruction)
{
    const hlo_literal *known = known_value(context, instruction);
    return known ? known : MAP_GET(&context->evaluated, instruction);
}

static bool may_yet_have_value(void *context, const hlo_instruction *instruction)
{
    return !value_so_far(context, instruction) && cost_of(context, instruction) <= HIGHEST_COST;
}

static bool evaluate_on_demand(void *context, const hlo_instruction *instruction)
{
    translator *self = context;
    const hlo_literal *value = evaluate(self, instruction, value_so_far);
    *MAP_SLOT(&self->evaluated, instruction) = (void *)value;
    return !self->tree->error->failed;
}

hlo_list known_integers(site *at, const hlo_instruction *instruction)
{
    static const hlo_visitor demand = {.otherwise = evaluate_on_demand,
                                       .wants = may_yet_have_value};
    const size_list formulas =
        has_failed(at) ? (size_list){0} : size_values(at->context, instruction);
    if (size_list_varies(formulas)) {
        site_fails(at, "this operand cannot vary at run time; give --shape one value for it");
        return HLO_NO_LIST;
    }
    if (formulas.count) {
        int64_t *constants = NEW_ARRAY(at->context->scratch, int64_t, formulas.count);
        for (int i = 0; i < formulas.count; i++)
            constants[i] = formulas.items[i]->constant;
        return (hlo_list){constants, formulas.count};
    }
    if (!has_failed(at) && may_yet_have_value(at->context, instruction))
        hlo_visit_from(instruction, &demand, at->context, at->tree->error);
    const hlo_literal *value = value_so_far(at->context, instruction);
    if (!value || hlo_is_tuple(value->shape) || !is_small(value->shape, false)) {
        site_fails(at, "an operand that gives sizes must follow from the shapes of the parameters, "
                       "and not from their values");
        return HLO_NO_LIST;
    }
    const int count = (int)hlo_element_count(value->shape);
    int64_t *items = NEW_ARRAY(at->context->scratch, int64_t, count);
    for (int i = 0; i < count; i++)
        items[i] = hlo_literal_integer(value, i);
    return (hlo_list){items, count};
}

int64_t known_scalar(site *at, const hlo_instruction *scalar)
{
    const hlo_list value = known_integers(at, scalar);
    return value.count ? value.items[0] : 0;
}
