/* Nearly every computation on scalars is a straight line of elementwise instructions, which is run
 * over an array of registers. Any other goes through the evaluator. */
#include "eval/function.h"

#include "hlo/visitor.h"

struct function {
    const operation *caller;
    const hlo_computation *computation;
    bool is_straight;
    VECTOR(const hlo_instruction *) line;
    element *registers;            /* by instruction id */
    const hlo_literal **arguments; /* if it is not straight */
};

/* Stops the walk, with no error, at an instruction that does not fit in a straight line. */
static bool add_to_line(void *context, const hlo_instruction *instruction)
{
    function *callee = context;
    if (instruction->opcode == HLO_TUPLE)
        return hlo_is_root(instruction);
    REQUIRE(hlo_is_array(instruction->shape) && hlo_rank(instruction) == 0);
    if (instruction->opcode == HLO_CONSTANT) {
        callee->registers[instruction->id] = eval_get(instruction->attributes->literal, 0);
    } else if (instruction->opcode != HLO_PARAMETER) {
        REQUIRE(hlo_opcode_is(instruction->opcode, HLO_ELEMENTWISE));
        PUSH(callee->caller->scratch, &callee->line, instruction);
    }
    return true;
}

function *eval_function(const operation *step, int position)
{
    static const hlo_visitor visitor = {.otherwise = add_to_line};
    const hlo_computation *computation = step->instruction->called.items[position];
    function *callee = NEW(step->scratch, function);
    *callee = (function){
        .caller = step,
        .computation = computation,
        .registers = NEW_ARRAY(step->scratch, element, computation->id_limit),
        .arguments = NEW_ARRAY(step->scratch, const hlo_literal *, computation->parameters.count),
    };
    diagnostic unused = {0};
    callee->is_straight = hlo_visit(computation, &visitor, callee, &unused);
    return callee;
}

static bool run_line(function *callee, const element *arguments, element *results)
{
    const hlo_computation *computation = callee->computation;
    element *registers = callee->registers;
    for (int i = 0; i < computation->parameters.count; i++)
        registers[computation->parameters.items[i]->id] = arguments[i];
    FOR_EACH (each, &callee->line) {
        element operands[3];
        for (int i = 0; i < (*each)->operands.count; i++)
            operands[i] = registers[hlo_operand(*each, i)->id];
        registers[(*each)->id] = eval_scalar(*each, operands, callee->caller->error);
    }
    const hlo_instruction *root = computation->root;
    if (root->opcode != HLO_TUPLE)
        results[0] = registers[root->id];
    for (int i = 0; i < root->shape->elements.count; i++)
        results[i] = registers[hlo_operand(root, i)->id];
    return !callee->caller->error->failed;
}

static bool run_graph(function *callee, const element *arguments, element *results)
{
    const hlo_instructions parameters = callee->computation->parameters;
    int made = 0;
    for (hlo_literal *argument; made < parameters.count; callee->arguments[made++] = argument) {
        if (!(argument = eval_value_create(parameters.items[made]->shape)))
            break;
        eval_put(argument, 0, arguments[made]);
    }
    hlo_literal *result = NULL;
    if (made == parameters.count)
        result = eval_call(callee->caller, callee->computation, callee->arguments);
    while (made)
        eval_value_release(callee->arguments[--made]);
    if (!result)
        return eval_out_of_memory(callee->caller);
    for (int i = 0; i < (hlo_is_tuple(result->shape) ? result->shape->elements.count : 1); i++)
        results[i] = eval_get(eval_part(result, i), 0);
    eval_value_release(result);
    return true;
}

bool eval_apply(function *callee, const element *arguments, element *results)
{
    return (callee->is_straight ? run_line : run_graph)(callee, arguments, results);
}
