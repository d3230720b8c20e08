/* Compiles a Python callback that lies in a branch, as a failed `equinox.error_if` has, into a
 * trap: a run that reaches it goes on to its end, and the runtime then reports it.
 *
 * A trap is plain data flow, so that loops with checks can still be one kernel, and the GPU is left
 * in working order. A u32 *status* is threaded through the control flow. It is 0, or the number of
 * the first trap that was reached, and at the end it goes to the instance's *trap word*.
 *
 *     y = conditional(failed, callback(x), x)    =>    y = x
 *                                                      status = status == 0 && failed ? 1 : status
 */
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/support.h"
#include "passes/trip_count.h"

#include <string.h>

static hlo_instruction *own_call(hlo_builder *builder, hlo_mark mark, const char *name,
                                 hlo_instructions operands)
{
    const hlo_attributes call = {.custom_call_target = name, .mark = mark, .has_side_effect = true};
    const hlo_shape *word = hlo_array_shape(hlo_builder_memory(builder), HLO_U32, HLO_NO_LIST);
    return hlo_build(builder,
                     &(hlo_request){HLO_CUSTOM_CALL, operands, .shape = word, .attributes = call});
}

static bool is_trap(const hlo_instruction *instruction)
{
    return instruction->attributes->mark == HLO_MARK_TRAP;
}

static hlo_instruction *trap_callback(UNUSED void *context, hlo_builder *builder,
                                      hlo_instruction *call)
{
    if (!is_callback(call))
        return NULL;
    own_call(builder, HLO_MARK_TRAP, "trap", HLO_OPERANDS(hlo_scalar(builder, HLO_PRED, true)));
    return build_zeros(builder, call->shape);
}

bool replace_callbacks(pass_context *pass)
{
    static const hlo_rewriter rewriter = {.on[HLO_CUSTOM_CALL] = trap_callback};
    return hlo_rewrite_module(pass->module, &rewriter, NULL, &pass->changed, pass->error);
}

/* Branches that only trap */

static const hlo_instruction *certain_trap(const hlo_computation *branch)
{
    int64_t is_reached;
    HLO_FOR_EACH_INSTRUCTION (each, branch)
        if (is_trap(each) && known_integer(hlo_operand(each, 0), &is_reached) && is_reached)
            return each;
    return NULL;
}

static bool has_any_side_effect(const hlo_computation *computation)
{
    HLO_FOR_EACH_INSTRUCTION (each, computation)
        if (hlo_has_side_effect(each))
            return true;
    return false;
}

/* The results of a run that traps mean nothing, so the other of two branches can always run. */
static hlo_instruction *take_other_branch(UNUSED void *context, hlo_builder *builder,
                                          hlo_instruction *conditional)
{
    for (int i = 0; i < 2 && conditional->called.count == 2; i++) {
        const hlo_instruction *trap = certain_trap(conditional->called.items[i]);
        const hlo_computation *other = conditional->called.items[1 - i];
        if (!trap || has_any_side_effect(other) || builder->computation->module->replica_count > 1)
            continue;
        hlo_instruction *selector = hlo_operand(conditional, 0);
        const hlo_type type = hlo_type_of(selector);
        hlo_instruction *is_reached = hlo_compare(builder, i == 0 ? HLO_EQ : HLO_NE, selector,
                                                  hlo_scalar(builder, type, type == HLO_PRED));
        builder->origin = trap->origin;
        own_call(builder, HLO_MARK_TRAP, "trap", HLO_OPERANDS(is_reached));
        return hlo_inline_computation(conditional->parent, other,
                                      conditional->operands.items + 2 - i);
    }
    return NULL;
}

/* Threading the status */

/* The line of the user's program, or else of the module. */
static const char *describe_place(arena *memory, const hlo_origin *origin)
{
    diagnostic located = {0};
    diagnose(&located, origin->where, "trap");
    const char *slash = strrchr(located.place, '/'), *place = slash ? slash + 1 : located.place;
    if (origin->source_file)
        place = arena_format(memory, "%s:%d", origin->source_file, origin->source_line);
    return origin->op_name ? arena_format(memory, "%s (%s)", place, origin->op_name)
                           : arena_format(memory, "%s", place);
}

static int number_trap(hlo_module *module, const hlo_instruction *trap)
{
    PUSH(module->memory, &module->traps, describe_place(module->memory, &trap->origin));
    return module->traps.count;
}

/* The values after a trap are not those that the program was written for, and could keep a loop
 * going for ever. So a loop that ends by its data also ends at a trap; but not among several ranks,
 * where the others would wait for it. */
static bool must_be_stopped(const hlo_instruction *instruction)
{
    int64_t trips;
    return instruction->opcode == HLO_WHILE && !while_trip_count(instruction, &trips) &&
           instruction->parent->module->replica_count == 1;
}

static bool needs_status(const hlo_instruction *instruction, bool may_have_trapped);

static bool any_needs_status(const hlo_computation *computation, bool may_have_trapped)
{
    HLO_FOR_EACH_INSTRUCTION (each, computation)
        if (needs_status(each, may_have_trapped))
            return true;
    return false;
}

static bool needs_status(const hlo_instruction *instruction, bool may_have_trapped)
{
    FOR_EACH (callee, &instruction->called)
        if (any_needs_status(*callee, may_have_trapped))
            return true;
    return is_trap(instruction) || (may_have_trapped && must_be_stopped(instruction));
}

static hlo_instruction *is_clear(hlo_builder *builder, hlo_instruction *status)
{
    return hlo_compare(builder, HLO_EQ, status, hlo_scalar(builder, HLO_U32, 0));
}

static void thread_through(pass_context *pass, hlo_computation *computation,
                           hlo_instruction **status);

/* A computation like `plain` that takes (argument, status), and gives (result, status). */
static hlo_computation *with_status(pass_context *pass, hlo_builder *outer,
                                    const hlo_computation *plain, const hlo_shape *pair)
{
    hlo_builder builder = hlo_builder_for_new(outer, plain->name);
    hlo_instruction *parameter = hlo_parameter(&builder, pair);
    hlo_instruction *argument = hlo_element(&builder, parameter, 0);
    hlo_instruction *status = hlo_element(&builder, parameter, 1);
    builder.computation->root = hlo_inline_computation(builder.computation, plain, &argument);
    thread_through(pass, builder.computation, &status);
    builder.computation->root =
        hlo_tuple(&builder, HLO_OPERANDS(builder.computation->root, status));
    return builder.computation;
}

static hlo_instruction *conditional_with_status(pass_context *pass, hlo_builder *builder,
                                                const hlo_instruction *conditional,
                                                hlo_instruction *status)
{
    hlo_request request = {.opcode = HLO_CONDITIONAL};
    PUSH(pass->scratch, &request.operands, hlo_operand(conditional, 0));
    for (int i = 0; i < conditional->called.count; i++) {
        hlo_instruction *pair =
            hlo_tuple(builder, HLO_OPERANDS(hlo_operand(conditional, 1 + i), status));
        PUSH(pass->scratch, &request.operands, pair);
        PUSH(pass->scratch, &request.called,
             with_status(pass, builder, conditional->called.items[i], pair->shape));
    }
    return hlo_build(builder, &request);
}

/* A condition cannot pass the status on. So one that needs it is evaluated before the loop and at
 * the end of the body, and its verdict joins the state. */
static hlo_instruction *with_verdict(hlo_builder *builder, const hlo_computation *condition,
                                     hlo_instruction *pair)
{
    hlo_instruction *tested = hlo_inline_computation(builder->computation, condition, &pair);
    hlo_instruction *state = hlo_element(builder, pair, 0),
                    *status = hlo_element(builder, tested, 1);
    return hlo_tuple(builder, HLO_OPERANDS(state, status, hlo_element(builder, tested, 0)));
}

static hlo_instruction *loop_with_status(pass_context *pass, hlo_builder *builder,
                                         const hlo_instruction *loop, hlo_instruction *status)
{
    const hlo_computation *condition = loop->called.items[0];
    hlo_instruction *initial = hlo_tuple(builder, HLO_OPERANDS(hlo_operand(loop, 0), status));
    hlo_computation *body = with_status(pass, builder, loop->called.items[1], initial->shape);
    const bool carries_verdict = any_needs_status(condition, true);
    if (carries_verdict) {
        condition = with_status(pass, builder, condition, initial->shape);
        initial = with_verdict(builder, condition, initial);
        hlo_builder both = hlo_builder_for_new(builder, body->name);
        hlo_instruction *triple = hlo_parameter(&both, initial->shape);
        hlo_instruction *pair = hlo_element(&both, triple, 0);
        pair = hlo_tuple(&both, HLO_OPERANDS(pair, hlo_element(&both, triple, 1)));
        pair = hlo_inline_computation(both.computation, body, &pair);
        body = both.computation;
        body->root = with_verdict(&both, condition, pair);
    }
    hlo_builder test = hlo_builder_for_new(builder, condition->name);
    hlo_instruction *all = hlo_parameter(&test, initial->shape);
    hlo_instruction *goes_on = hlo_element(&test, all, carries_verdict ? 2 : 0);
    if (!carries_verdict)
        goes_on = hlo_inline_computation(test.computation, condition, &goes_on);
    if (must_be_stopped(loop))
        goes_on = hlo_binary(&test, HLO_AND, goes_on, is_clear(&test, hlo_element(&test, all, 1)));
    test.computation->root = goes_on;
    return hlo_while(builder, test.computation, body, initial);
}

static void thread_through(pass_context *pass, hlo_computation *computation,
                           hlo_instruction **status)
{
    const hlo_instructions order = hlo_post_order(pass->scratch, computation);
    FOR_EACH (each, &order) {
        hlo_instruction *instruction = *each;
        if (pass->error->failed || !needs_status(instruction, (*status)->opcode != HLO_CONSTANT))
            continue;
        hlo_builder builder = hlo_builder_at(instruction, pass->error);
        if (is_trap(instruction)) {
            hlo_instruction *is_first = hlo_binary(&builder, HLO_AND, is_clear(&builder, *status),
                                                   hlo_operand(instruction, 0));
            hlo_instruction *number =
                hlo_scalar(&builder, HLO_U32, number_trap(pass->module, instruction));
            *status = hlo_select(&builder, is_first, number, *status);
        } else if (instruction->opcode == HLO_WHILE || instruction->opcode == HLO_CONDITIONAL) {
            hlo_instruction *pair =
                instruction->opcode == HLO_WHILE
                    ? loop_with_status(pass, &builder, instruction, *status)
                    : conditional_with_status(pass, &builder, instruction, *status);
            *status = hlo_element(&builder, pair, 1);
            hlo_replace_uses(instruction, hlo_element(&builder, pair, 0));
        } else {
            if (needs_status(instruction, false))
                refuse(pass->error, instruction, "a callback cannot be used within %s",
                       hlo_opcode_name(instruction->opcode));
            continue;
        }
        hlo_remove_instruction(instruction);
    }
}

static bool has_trap(const pass_context *pass)
{
    const hlo_computations all = hlo_reachable_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &all)
        HLO_FOR_EACH_INSTRUCTION (each, *computation)
            if (is_trap(each))
                return true;
    return false;
}

/* The word keeps an earlier run's trap until the runtime has reported that. */
bool thread_trap_status(pass_context *pass)
{
    static const hlo_rewriter rewriter = {.on[HLO_CONDITIONAL] = take_other_branch};
    if (!has_trap(pass))
        return true;
    TRY(hlo_rewrite_module(pass->module, &rewriter, NULL, &pass->changed, pass->error));
    hlo_builder builder = {pass->module->entry, pass->error};
    hlo_instruction *status = hlo_scalar(&builder, HLO_U32, 0);
    thread_through(pass, pass->module->entry, &status);
    hlo_instruction *earlier =
        own_call(&builder, HLO_MARK_READS_TRAP_WORD, "read_trap_word", (hlo_instructions){0});
    status = hlo_select(&builder, is_clear(&builder, earlier), status, earlier);
    own_call(&builder, HLO_MARK_WRITES_TRAP_WORD, "write_trap_word", HLO_OPERANDS(status));
    pass->changed = true;
    return !pass->error->failed;
}
