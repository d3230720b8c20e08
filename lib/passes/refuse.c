/* Refuses what cannot run ahead of time, and says what to do instead. An unknown custom
 * call is left for `check_core`, since only then is it known that no expansion took it. */
#include "base/map.h"
#include "passes/passes.h"
#include "passes/support.h"

#include <string.h>

/* The opcodes for dynamic shapes do not get past the reader. */
static bool has_dynamic_shape(const hlo_instruction *instruction)
{
    REQUIRE(instruction->opcode == HLO_CUSTOM_CALL);
    const char *target = instruction->attributes->custom_call_target;
    return strcmp(target, "PadToStatic") == 0 || strcmp(target, "SliceToDynamic") == 0;
}

static bool check_instruction(diagnostic *error, const hlo_instruction *instruction,
                              bool is_in_branch)
{
    const char *name = hlo_opcode_name(instruction->opcode);
    if (is_callback(instruction) && !is_in_branch)
        return refuse(error, instruction,
                      "the callback '%s' needs Python, which a compiled program does not have; "
                      "remove jax.debug.print, pure_callback and io_callback, and return the "
                      "values as results; --drop-callbacks removes those that have no result",
                      instruction->attributes->custom_call_target);
    if (hlo_opcode_is(instruction->opcode, HLO_NEEDS_HOST))
        return refuse(error, instruction,
                      "%s moves data to or from the host during a run, which is not supported; "
                      "pass the data as a parameter or a result",
                      name);
    if (has_dynamic_shape(instruction))
        return refuse(
            error, instruction,
            "'%s' works on a dynamic shape, but every size must be known ahead of time; pad "
            "to a fixed size and mask the rest",
            instruction->attributes->custom_call_target);
    return true;
}

/* A callback that only a branch leads to is left to become a trap. Callers come first, and note
 * what they reach otherwise. */
bool refuse_unsupported(pass_context *pass)
{
    hlo_computations computations = hlo_reachable_computations(pass->scratch, pass->module);
    map unconditional = {.memory = pass->scratch};
    while (computations.count) {
        hlo_computation *computation = POP(&computations);
        const bool is_in_branch =
            computation != pass->module->entry && !MAP_GET(&unconditional, computation);
        HLO_FOR_EACH_INSTRUCTION (instruction, computation) {
            TRY(check_instruction(pass->error, instruction, is_in_branch));
            if (!is_in_branch && instruction->opcode != HLO_CONDITIONAL)
                FOR_EACH (callee, &instruction->called)
                    *MAP_SLOT(&unconditional, *callee) = instruction;
        }
    }
    return true;
}
