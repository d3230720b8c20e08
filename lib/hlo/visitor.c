#include "hlo/visitor.h"

#include "base/activity.h"

typedef enum { NOT_VISITED, VISITING, VISITED } visit_state;

typedef struct {
    const hlo_instruction *instruction;
    int next_edge; /* counts the operands, then the control predecessors */
} walk_frame;

typedef struct {
    const hlo_visitor *visitor;
    void *context;
    diagnostic *error;
    arena *memory;
    unsigned char *states; /* by id */
    int visited_count;
    VECTOR(walk_frame) stack;
} walk;

static bool is_elementwise_of(hlo_opcode opcode, int operand_count)
{
    return hlo_opcode_is(opcode, HLO_ELEMENTWISE) &&
           hlo_opcodes[opcode].operand_count == operand_count;
}

/* The function of a visitor or a rewriter that is for an opcode, or NULL. */
#define CHOOSE(table, opcode)                                                   \
    ((table)->on[opcode]                                  ? (table)->on[opcode] \
     : (table)->on_unary && is_elementwise_of(opcode, 1)  ? (table)->on_unary   \
     : (table)->on_binary && is_elementwise_of(opcode, 2) ? (table)->on_binary  \
                                                          : (table)->otherwise)

static bool handle(const walk *state, const hlo_instruction *instruction)
{
    const hlo_visitor *visitor = state->visitor;
    hlo_handler *handler = CHOOSE(visitor, instruction->opcode);
    TRY(!visitor->before || visitor->before(state->context, instruction));
    if (!handler)
        return diagnose(state->error, instruction->origin.where, "unimplemented: no handler for %s",
                        hlo_opcode_name(instruction->opcode));
    TRY(handler(state->context, instruction));
    return !visitor->after || visitor->after(state->context, instruction);
}

static bool enter(walk *state, const hlo_instruction *instruction)
{
    unsigned char *mark = &state->states[instruction->id];
    if (*mark == VISITING)
        return diagnose(
            state->error, instruction->origin.where, "there is a cycle: %s depends on itself",
            instruction->name ? instruction->name : hlo_opcode_name(instruction->opcode));
    if (*mark == VISITED ||
        (state->visitor->wants && !state->visitor->wants(state->context, instruction)))
        return true;
    *mark = VISITING;
    PUSH(state->memory, &state->stack, (walk_frame){instruction});
    return true;
}

static bool walk_from(walk *state, const hlo_instruction *start)
{
    TRY(enter(state, start));
    while (state->stack.count) {
        const hlo_instruction *top = LAST(&state->stack).instruction;
        const int edge = LAST(&state->stack).next_edge++, operand_count = top->operands.count;
        if (edge < operand_count) {
            TRY(enter(state, hlo_operand(top, edge)));
        } else if (edge - operand_count < top->control_predecessors.count) {
            TRY(enter(state, top->control_predecessors.items[edge - operand_count]));
        } else {
            state->stack.count--;
            TRY(handle(state, top));
            state->states[top->id] = VISITED;
            state->visited_count++;
        }
    }
    return true;
}

static bool walk_all(walk *state, const hlo_instruction *root)
{
    const hlo_visitor *visitor = state->visitor;
    const int id_limit = root->parent->id_limit; /* a handler may append instructions */
    const int count = root->parent->instruction_count;
    if (visitor->visits_unreachable)
        HLO_FOR_EACH_INSTRUCTION (each, root->parent)
            if (each->id < id_limit && each != root && !each->users.count &&
                !each->control_successors.count)
                TRY(walk_from(state, each));
    TRY(walk_from(state, root));

    /* All that can be left is a cycle that nothing else reads, and what feeds it. */
    if (visitor->visits_unreachable && !visitor->wants && state->visited_count < count)
        HLO_FOR_EACH_INSTRUCTION (each, root->parent)
            if (each->id < id_limit && state->states[each->id] == NOT_VISITED)
                TRY(walk_from(state, each));
    return !visitor->finish || visitor->finish(state->context, root);
}

bool hlo_visit_from(const hlo_instruction *root, const hlo_visitor *visitor, void *context,
                    diagnostic *error)
{
    walk state = {.visitor = visitor, .context = context, .error = error, .memory = arena_create()};
    state.states = NEW_ARRAY(state.memory, unsigned char, root->parent->id_limit);
    const bool succeeded = walk_all(&state, root);
    arena_destroy(state.memory);
    return succeeded;
}

bool hlo_visit(const hlo_computation *computation, const hlo_visitor *visitor, void *context,
               diagnostic *error)
{
    return hlo_visit_from(computation->root, visitor, context, error);
}

static bool collect(void *context, const hlo_instruction *instruction)
{
    hlo_instructions *order = context;
    order->items[order->count++] = (hlo_instruction *)instruction;
    return true;
}

static bool knows_post_order(const hlo_computation *computation)
{
    return computation->post_order.count && computation->post_order_root == computation->root;
}

static bool find_post_order(arena *memory, const hlo_computation *computation,
                            hlo_instructions *order, diagnostic *error)
{
    static const hlo_visitor collector = {.otherwise = collect, .visits_unreachable = true};
    const int count = computation->instruction_count;
    *order = (hlo_instructions){NEW_ARRAY(memory, hlo_instruction *, count), .capacity = count};
    if (knows_post_order(computation)) {
        FOR_EACH (each, &computation->post_order)
            collect(order, *each);
        return true;
    }
    const hlo_instruction *root = computation->root ? computation->root : computation->last;
    return !root || hlo_visit_from(root, &collector, order, error);
}

hlo_instructions hlo_post_order(arena *memory, const hlo_computation *computation)
{
    hlo_instructions order;
    diagnostic ignored = {0};
    find_post_order(memory, computation, &order, &ignored);
    return order;
}

/* An older replacement may come before what `old` waited for, so there the users wait instead. */
static void move_control_dependencies(hlo_instruction *old, hlo_instruction *replacement,
                                      int first_new_id)
{
    FOR_EACH (before, &old->control_predecessors) {
        if (replacement->id >= first_new_id)
            hlo_add_control_dependency(*before, replacement);
        else
            FOR_EACH (user, &old->users)
                hlo_add_control_dependency(*before, *user);
    }
    FOR_EACH (after, &old->control_successors)
        hlo_add_control_dependency(replacement, *after);
}

/* What the rule made keeps reading `old`, if it does. */
static bool replace(hlo_instruction *old, hlo_instruction *replacement, int first_new_id,
                    arena *scratch, diagnostic *error)
{
    if (!hlo_shape_compatible(old->shape, replacement->shape))
        return diagnose_internal(
            error, old->origin.where, "a rule replaced %s of shape %s by %s of shape %s",
            hlo_opcode_name(old->opcode), hlo_shape_string(scratch, old->shape),
            hlo_opcode_name(replacement->opcode), hlo_shape_string(scratch, replacement->shape));
    move_control_dependencies(old, replacement, first_new_id);
    hlo_replace_uses_before(old, replacement, first_new_id);
    if (old->users.count || old->opcode == HLO_PARAMETER)
        return true;
    hlo_remove_instruction(old); /* its side effect, if any, is now the replacement's */
    FOR_EACH (operand, &old->operands)
        if (*operand != replacement)
            hlo_remove_if_dead(*operand);
    return true;
}

/* Most passes change nothing, so the next can take the same order. Only a rewrite keeps it, since
 * a computation that is merely read may be read by several threads. */
static void keep_post_order(hlo_computation *computation, hlo_instructions order)
{
    computation->post_order.count = 0;
    FOR_EACH (each, &order)
        PUSH(computation->module->memory, &computation->post_order, *each);
    computation->post_order_root = computation->root;
}

static bool may_apply(const hlo_rewriter *rewriter, const hlo_computation *computation)
{
    for (hlo_opcode opcode = 0; opcode < HLO_OPCODE_COUNT; opcode++)
        if (hlo_may_hold(computation, opcode) && CHOOSE(rewriter, opcode))
            return true;
    return false;
}

static bool apply_rules(hlo_computation *computation, const hlo_rewriter *rewriter, void *context,
                        bool *changed, arena *scratch, diagnostic *error)
{
    hlo_instructions order;
    TRY(find_post_order(scratch, computation, &order, error));
    keep_post_order(computation, order);
    FOR_EACH (each, &order) {
        hlo_instruction *instruction = *each;
        hlo_rule *rule = CHOOSE(rewriter, instruction->opcode);
        if (!rule || !instruction->parent)
            continue;
        const int first_new_id = computation->id_limit;
        hlo_builder builder = {computation, error, instruction->origin};
        begin_instruction(hlo_opcode_name(instruction->opcode), instruction->origin.where);
        hlo_instruction *replacement = rule(context, &builder, instruction);
        TRY(!error->failed);
        if (replacement)
            *changed = true;
        if (replacement && replacement != instruction && instruction->parent)
            TRY(replace(instruction, replacement, first_new_id, scratch, error));
    }
    return true;
}

bool hlo_rewrite(hlo_computation *computation, const hlo_rewriter *rewriter, void *context,
                 bool *changed, diagnostic *error)
{
    if (!may_apply(rewriter, computation))
        return true;
    arena *scratch = arena_create();
    const activity outer = current_activity;
    const bool succeeded = apply_rules(computation, rewriter, context, changed, scratch, error);
    current_activity = outer;
    arena_destroy(scratch);
    return succeeded;
}

bool hlo_rewrite_module(hlo_module *module, const hlo_rewriter *rewriter, void *context,
                        bool *changed, diagnostic *error)
{
    arena *scratch = arena_create();
    const hlo_computations computations = hlo_reachable_computations(scratch, module);
    bool succeeded = true;
    for (int i = 0; succeeded && i < computations.count; i++)
        succeeded = hlo_rewrite(computations.items[i], rewriter, context, changed, error);
    arena_destroy(scratch);
    return succeeded;
}
