/* Checks that a module is core HLO, as pipeline.h defines it. What a user can cause is refused with
 * advice; anything else is a fault of the passes before. */
#include "base/map.h"
#include "passes/passes.h"
#include "passes/state.h"

static bool is_core_opcode(hlo_opcode opcode)
{
    switch (opcode) {
    case HLO_BITCAST:
    case HLO_COMPLEX:
    case HLO_COPY:
    case HLO_IMAG:
    case HLO_LOGISTIC:
    case HLO_REAL:
    case HLO_STOCHASTIC_CONVERT: return false;
    case HLO_CONDITIONAL:
    case HLO_CONSTANT:
    case HLO_CONVOLUTION:
    case HLO_CUSTOM_CALL:
    case HLO_DOMAIN:
    case HLO_DOT:
    case HLO_GET_TUPLE_ELEMENT:
    case HLO_IOTA:
    case HLO_OPT_BARRIER:
    case HLO_PARAMETER:
    case HLO_REDUCE:
    case HLO_REDUCE_WINDOW:
    case HLO_REPLICA_ID:
    case HLO_RUN_SIZE:
    case HLO_SCATTER:
    case HLO_TUPLE:
    case HLO_WHILE: return true;
    default:
        return hlo_opcode_is(opcode, HLO_ELEMENTWISE | HLO_MOVES | HLO_ON_LINES | HLO_COLLECTIVE);
    }
}

static bool is_control(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_WHILE || instruction->opcode == HLO_CONDITIONAL;
}

static bool check_support(const pass_context *pass, const hlo_instruction *instruction)
{
    diagnostic *error = pass->error;
    const char *name = hlo_opcode_name(instruction->opcode);
    if (instruction->opcode == HLO_CUSTOM_CALL && !instruction->attributes->mark &&
        !application_function_of(pass->options, instruction))
        return refuse(error, instruction,
                      "unknown custom call '%s': its code is not part of the module; write the "
                      "operation with the framework's own operations, or supply the code with "
                      "hlo2ptx --custom-call TARGET=SYMBOL",
                      instruction->attributes->custom_call_target);
    const bool is_unknown_size =
        instruction->opcode == HLO_RUN_SIZE &&
        (uint64_t)instruction->attributes->number >= (uint64_t)pass->module->run_sizes.count;
    if (!is_core_opcode(instruction->opcode) || is_unknown_size)
        return refuse(error, instruction, "this form of %s is not supported", name);
    if (instruction->called.count && !is_control(instruction) &&
        !is_scalar_formula(instruction->called.items[0]))
        return refuse(error, instruction,
                      "the computation of a %s may hold only elementwise operations on scalars, "
                      "with no loops",
                      name);
    return true;
}

static bool is_plain_array(const hlo_shape *shape)
{
    return hlo_is_array(shape) && !hlo_is_complex(shape->type) && shape->layout.count == 0;
}

static bool stays_at_boundary(const hlo_instruction *empty)
{
    const hlo_computation *entry = empty->parent->module->entry;
    if (empty->opcode == HLO_PARAMETER)
        return empty->parent == entry && empty->users.count == 0;
    FOR_EACH (user, &empty->users)
        REQUIRE(*user == entry->root || (*user)->opcode == HLO_CUSTOM_CALL);
    return empty->opcode == HLO_CONSTANT;
}

static const char *tuple_fault(const hlo_instruction *tuple)
{
    FOR_EACH (element, &tuple->shape->elements)
        if (!is_plain_array(*element))
            return "has an element that is not a real, row-major array";
    if (tuple->opcode != HLO_TUPLE)
        return is_read_by_element(tuple) ? NULL : "is used other than by get-tuple-element";
    FOR_EACH (user, &tuple->users)
        if (!is_control(*user))
            return "is used by something other than a loop or a conditional";
    return NULL;
}

static const char *array_fault(const hlo_instruction *array)
{
    if (!is_plain_array(array->shape))
        return "is not a real, row-major array";
    if (holds_no_data(array->shape) && !stays_at_boundary(array))
        return "has no elements";
    if (hlo_opcode_is(array->opcode, HLO_ELEMENTWISE))
        FOR_EACH (operand, &array->operands)
            if (!hlo_list_equal(hlo_sizes(*operand), hlo_sizes(array)))
                return "has an operand of other sizes";
    return NULL;
}

static const char *control_fault(const hlo_instruction *control, map *callers)
{
    const bool is_loop = control->opcode == HLO_WHILE;
    if (!is_loop && hlo_type_of(hlo_operand(control, 0)) != HLO_S32)
        return "does not choose by an s32";
    for (int i = 0; i < control->called.count; i++) {
        hlo_computation *callee = control->called.items[i];
        if (hlo_operand(control, is_loop ? 0 : 1 + i)->opcode != HLO_TUPLE ||
            (callee->root->opcode != HLO_TUPLE && !(is_loop && i == 0)))
            return "takes or returns something other than a tuple instruction";
        if (MAP_GET(callers, callee))
            return "shares a computation";
        *MAP_SLOT(callers, callee) = callee;
    }
    return NULL;
}

static const char *fault_of(const hlo_instruction *instruction, map *callers)
{
    const bool is_tuple = hlo_is_tuple(instruction->shape);
    if (instruction->control_predecessors.count)
        return "has a control dependency";
    if (instruction->parent == instruction->parent->module->entry &&
        (hlo_is_root(instruction) ? instruction->opcode != HLO_TUPLE
                                  : instruction->opcode == HLO_PARAMETER && is_tuple))
        return "is not part of a flat signature";
    const char *fault = is_tuple ? tuple_fault(instruction) : array_fault(instruction);
    return fault || !is_control(instruction) ? fault : control_fault(instruction, callers);
}

bool check_core(pass_context *pass)
{
    const hlo_computations computations = hlo_reachable_computations(pass->scratch, pass->module);
    /* An unsupported operation is blamed before the glue that is left around it. */
    FOR_EACH (computation, &computations)
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation)
            if (!hlo_opcode_is(instruction->opcode, HLO_ELEMENTWISE) &&
                instruction->opcode != HLO_AFTER_ALL)
                TRY(check_support(pass, instruction));

    map callers = {.memory = pass->scratch};
    FOR_EACH (computation, &computations)
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation) {
            const char *fault = is_core_opcode(instruction->opcode)
                                    ? fault_of(instruction, &callers)
                                    : "has been left in it";
            if (fault)
                return refuse(pass->error, instruction, "the module is not core HLO: this %s %s",
                              hlo_opcode_name(instruction->opcode), fault);
        }
    return true;
}
