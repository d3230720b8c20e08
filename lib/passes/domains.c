/* The passes on domains, and how the mark precision="exact" becomes one.
 *
 * The mark lives on instructions, where expansions inherit it and kernels read it. Borders stand
 * only while passes run that would otherwise mix marked instructions with others. */
#include "hlo/domain.h"
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/state.h"

static void mark(pass_context *pass, hlo_instruction *instruction)
{
    pass->changed |= !hlo_is_exact(instruction);
    hlo_precision_kind.apply(hlo_precision_metadata(true), instruction);
}

/* Do its computations work on whole arrays, and so get kernels of their own? */
static bool calls_on_arrays(const hlo_instruction *caller)
{
    const hlo_opcode opcode = caller->opcode;
    return opcode == HLO_CALL || opcode == HLO_FUSION || opcode == HLO_WHILE ||
           opcode == HLO_CONDITIONAL || opcode == HLO_SCAN;
}

/* A formula cannot be divided, so a mark inside one goes to the instruction that applies it.
 * Returns whether anything is marked. */
static bool spread_outward(pass_context *pass, hlo_computations callees_first)
{
    map has_mark = {.memory = pass->scratch};
    FOR_EACH (computation, &callees_first)
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation) {
            bool is_within = false;
            FOR_EACH (callee, &instruction->called)
                is_within |= MAP_GET(&has_mark, *callee) != NULL;
            if (pass->options->exact || (is_within && !calls_on_arrays(instruction)))
                mark(pass, instruction);
            if (is_within || hlo_is_exact(instruction))
                *MAP_SLOT(&has_mark, *computation) = *computation;
        }
    return has_mark.count > 0;
}

/* Its computations may have unmarked callers too, so it gets marked copies. */
static void spread_inward(pass_context *pass, map *copies, hlo_instruction *caller)
{
    FOR_EACH (callee, &caller->called) {
        hlo_computation *copy = MAP_GET(copies, *callee);
        if (!copy) {
            copy = *MAP_SLOT(copies, *callee) = hlo_computation_clone(*callee);
            HLO_FOR_EACH_INSTRUCTION (instruction, copy) {
                mark(pass, instruction);
                spread_inward(pass, copies, instruction);
            }
        }
        *callee = copy;
        pass->changed = true;
    }
}

/* Returns whether the module may have both exact instructions and others. */
static bool spread(pass_context *pass)
{
    const hlo_computations computations = hlo_reachable_computations(pass->scratch, pass->module);
    if (!spread_outward(pass, computations) || pass->options->exact)
        return false;
    map copies = {.memory = pass->scratch};
    FOR_EACH (computation, &computations)
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation)
            if (hlo_is_exact(instruction))
                spread_inward(pass, &copies, instruction);
    return true;
}

bool spread_exactness(pass_context *pass)
{
    spread(pass);
    return true;
}

/* Does it give the same result, marked or not? What takes state apart stays with the state. */
static bool is_indifferent(const hlo_instruction *instruction)
{
    const hlo_opcode opcode = instruction->opcode;
    if (opcode == HLO_GET_TUPLE_ELEMENT)
        return hlo_operand(instruction, 0)->opcode == HLO_TUPLE;
    if (hlo_opcode_is(opcode, HLO_ELEMENTWISE))
        return !hlo_opcode_is(opcode, HLO_ROUNDS) || hlo_is_integer(hlo_type_of(instruction));
    return hlo_opcode_is(opcode, HLO_MOVES) || opcode == HLO_CONSTANT || opcode == HLO_IOTA ||
           opcode == HLO_RUN_SIZE || opcode == HLO_TUPLE;
}

/* Frameworks leave constants and broadcasts unmarked, and a border around each would cost a kernel.
 * So they join the exact instructions that use them, as a copy if others use them too. */
static void adopt(pass_context *pass, hlo_instruction *instruction)
{
    hlo_instructions exact_users = {0};
    FOR_EACH (user, &instruction->users)
        if (hlo_is_exact(*user))
            PUSH(pass->scratch, &exact_users, *user);
    if (exact_users.count == 0)
        return;
    if (exact_users.count == instruction->users.count && !hlo_is_root(instruction)) {
        mark(pass, instruction);
    } else if (hlo_is_free_to_repeat(instruction)) {
        hlo_instruction *copy =
            hlo_clone_instruction(instruction->parent, instruction, instruction->operands.items);
        mark(pass, copy);
        FOR_EACH (user, &exact_users)
            for (int i = 0; i < (*user)->operands.count; i++)
                if (hlo_operand(*user, i) == instruction)
                    hlo_set_operand(*user, i, copy);
    }
}

/* The computation's callers are not exact. Those of an exact caller are exact throughout. */
static bool isolate_within(pass_context *pass, map *visited, hlo_computation *computation)
{
    if (MAP_GET(visited, computation))
        return true;
    *MAP_SLOT(visited, computation) = computation;
    hlo_instructions order = hlo_post_order(pass->scratch, computation);
    while (order.count) {
        hlo_instruction *instruction = POP(&order);
        if (hlo_is_exact(instruction))
            continue;
        if (is_indifferent(instruction))
            adopt(pass, instruction);
        else if (calls_on_arrays(instruction))
            FOR_EACH (callee, &instruction->called)
                TRY(isolate_within(pass, visited, *callee));
    }
    const int count = computation->instruction_count;
    TRY(hlo_isolate_domains(computation, &hlo_precision_kind, hlo_precision_metadata(false),
                            pass->error));
    pass->changed |= computation->instruction_count != count;
    return true;
}

bool isolate_exact_regions(pass_context *pass)
{
    map visited = {.memory = pass->scratch};
    return !spread(pass) || isolate_within(pass, &visited, pass->module->entry);
}

static hlo_computations with_borders(const pass_context *pass)
{
    const hlo_computations all = hlo_reachable_computations(pass->scratch, pass->module);
    hlo_computations found = {0};
    FOR_EACH (computation, &all)
        if (hlo_has_borders(*computation))
            PUSH(pass->scratch, &found, *computation);
    return found;
}

bool verify_domains(pass_context *pass)
{
    const hlo_computations computations = with_borders(pass);
    FOR_EACH (computation, &computations)
        for (int i = 0; i < HLO_DOMAIN_KIND_COUNT; i++)
            TRY(hlo_verify_domains(*computation, hlo_domain_kinds[i], pass->error));
    return true;
}

bool remove_domains(pass_context *pass)
{
    const hlo_computations computations = with_borders(pass);
    FOR_EACH (computation, &computations)
        for (int i = 0; i < HLO_DOMAIN_KIND_COUNT; i++)
            TRY(hlo_remove_domains(*computation, hlo_domain_kinds[i], pass->error));
    pass->changed = computations.count > 0;
    return true;
}
