#include "hlo/module.h"

#include "base/map.h"
#include "hlo/visitor.h"

#include <assert.h>
#include <string.h>

/* That one instruction reads another. Both ends point at it, so that neither has to search the
 * other's list: a constant may have thousands of users, and a tuple thousands of operands. */
struct hlo_use {
    int slot;           /* in the operand's `users` and `uses` */
    int count;          /* of the user's operands that are this one */
    int first_position; /* none of those comes earlier */
};

static const char *copy_name(arena *memory, const char *name)
{
    return name ? arena_string(memory, name, strlen(name)) : NULL;
}

hlo_module *hlo_module_create(const char *name)
{
    arena *memory = arena_create();
    hlo_module *module = NEW(memory, hlo_module);
    *module = (hlo_module){.memory = memory,
                           .name = copy_name(memory, name),
                           .replica_count = 1,
                           .partition_count = 1};
    return module;
}

void hlo_module_destroy(hlo_module *module)
{
    if (module)
        arena_destroy(module->memory);
}

hlo_computation *hlo_computation_create(hlo_module *module, const char *name)
{
    hlo_computation *computation = NEW(module->memory, hlo_computation);
    computation->name = copy_name(module->memory, name);
    computation->module = module;
    PUSH(module->memory, &module->computations, computation);
    return computation;
}

hlo_computations hlo_callees_first(arena *memory, hlo_computations tops)
{
    typedef struct {
        hlo_computation *computation;
        bool is_open; /* its callees are above it, or done */
    } step;
    VECTOR(step) stack = {0};
    map seen = {.memory = memory};
    hlo_computations order = {0};

    for (int i = tops.count - 1; i >= 0; i--)
        PUSH(memory, &stack, (step){tops.items[i]});
    while (stack.count) {
        const step top = POP(&stack);
        if (top.is_open) {
            PUSH(memory, &order, top.computation);
        } else if (!MAP_GET(&seen, top.computation)) {
            *MAP_SLOT(&seen, top.computation) = top.computation;
            PUSH(memory, &stack, (step){top.computation, true});
            for (hlo_instructions callers = top.computation->callers; callers.count;) {
                const hlo_instruction *caller = POP(&callers);
                for (int i = caller->parent ? caller->called.count - 1 : -1; i >= 0; i--)
                    PUSH(memory, &stack, (step){caller->called.items[i]});
            }
        }
    }
    return order;
}

hlo_computations hlo_reachable_computations(arena *memory, const hlo_module *module)
{
    hlo_computation *entry = module->entry;
    return hlo_callees_first(memory, (hlo_computations){&entry, entry ? 1 : 0});
}

static arena *memory_of(const hlo_instruction *instruction)
{
    return instruction->parent->module->memory;
}

static void forget_order(hlo_computation *computation)
{
    computation->post_order.count = 0;
}

/* Searches the shorter of the two lists. */
static hlo_use *find_use(const hlo_instruction *user, const hlo_instruction *operand)
{
    if (operand->users.count < user->operands.count) {
        for (int i = operand->users.count - 1; i >= 0; i--)
            if (operand->users.items[i] == user)
                return operand->uses.items[i];
    } else {
        for (int i = 0; i < user->operands.count; i++)
            if (user->operands.items[i] == operand && user->reads.items[i])
                return user->reads.items[i];
    }
    return NULL;
}

static void link_operand(hlo_instruction *user, int position, hlo_instruction *operand)
{
    hlo_use *use = find_use(user, operand);
    if (!use) {
        arena *memory = memory_of(user);
        use = NEW(memory, hlo_use);
        *use = (hlo_use){.slot = operand->users.count, .first_position = position};
        PUSH(memory, &operand->users, user);
        PUSH(memory, &operand->uses, use);
    }
    use->count++;
    if (position < use->first_position)
        use->first_position = position;
    forget_order(user->parent);
    user->operands.items[position] = operand;
    user->reads.items[position] = use;
}

/* Leaves the operand readable in the user's list. */
static void unlink_operand(hlo_instruction *user, int position)
{
    hlo_instruction *operand = hlo_operand(user, position);
    hlo_use *use = user->reads.items[position];
    user->reads.items[position] = NULL;
    forget_order(user->parent);
    if (--use->count)
        return;
    hlo_use *moved = POP(&operand->uses);
    moved->slot = use->slot;
    operand->uses.items[use->slot] = moved;
    operand->users.items[use->slot] = POP(&operand->users);
}

void hlo_append_operand(hlo_instruction *user, hlo_instruction *operand)
{
    PUSH(memory_of(user), &user->operands, NULL);
    PUSH(memory_of(user), &user->reads, NULL);
    link_operand(user, user->operands.count - 1, operand);
}

void hlo_set_operand(hlo_instruction *user, int position, hlo_instruction *operand)
{
    if (hlo_operand(user, position) == operand)
        return;
    unlink_operand(user, position);
    link_operand(user, position, operand);
}

void hlo_set_operands(hlo_instruction *user, hlo_instruction *const *operands, int count)
{
    operands = COPY_ARRAY(memory_of(user), operands, count); /* they may be the user's own */
    for (int i = 0; i < user->operands.count; i++)
        unlink_operand(user, i);
    user->operands.count = user->reads.count = 0;
    for (int i = 0; i < count; i++)
        hlo_append_operand(user, operands[i]);
}

static void place_parameter(hlo_computation *computation, hlo_instruction *parameter)
{
    while (computation->parameters.count <= parameter->attributes->number)
        PUSH(computation->module->memory, &computation->parameters, NULL);
    computation->parameters.items[parameter->attributes->number] = parameter;
}

static bool may_call(hlo_opcode opcode)
{
    return !hlo_opcode_is(opcode, HLO_ELEMENTWISE | HLO_MOVES) && opcode != HLO_PARAMETER &&
           opcode != HLO_CONSTANT && opcode != HLO_GET_TUPLE_ELEMENT;
}

void hlo_fill_opcode(hlo_instruction *blank, hlo_opcode opcode)
{
    blank->opcode = opcode;
    blank->parent->opcodes_made[opcode / 64] |= UINT64_C(1) << opcode % 64;
    if (may_call(opcode))
        PUSH(memory_of(blank), &blank->parent->callers, blank);
}

hlo_instruction *hlo_add_instruction(hlo_computation *computation, hlo_opcode opcode,
                                     const hlo_shape *shape, hlo_instruction *const *operands,
                                     int operand_count, const hlo_attributes *attributes)
{
    hlo_instruction *added = NEW(computation->module->memory, hlo_instruction);
    added->opcode = opcode;
    added->id = computation->id_limit++;
    added->shape = shape;
    added->attributes = attributes ? attributes : &hlo_no_attributes;
    added->parent = computation;
    added->previous = computation->last;
    *(computation->last ? &computation->last->next : &computation->first) = added;
    if (computation->removed_from_end)
        computation->removed_from_end->next = added;
    computation->removed_from_end = NULL;
    computation->last = added;
    computation->instruction_count++;
    if (opcode != HLO_OPCODE_COUNT)
        hlo_fill_opcode(added, opcode);
    forget_order(computation);

    for (int i = 0; i < operand_count; i++)
        hlo_append_operand(added, operands[i]);
    if (opcode == HLO_PARAMETER)
        place_parameter(computation, added);
    return added;
}

hlo_instruction *hlo_clone_instruction(hlo_computation *computation,
                                       const hlo_instruction *original,
                                       hlo_instruction *const *operands)
{
    hlo_instruction *clone =
        hlo_add_instruction(computation, original->opcode, original->shape, operands,
                            original->operands.count, original->attributes);
    clone->name = original->name;
    clone->origin = original->origin;
    FOR_EACH (callee, &original->called)
        PUSH(computation->module->memory, &clone->called, *callee);
    return clone;
}

/* With no `arguments`, the parameters are cloned like the rest. */
static hlo_instruction *clone_all(hlo_computation *into, const hlo_computation *from,
                                  hlo_instruction *const *arguments)
{
    arena *scratch = arena_create();
    hlo_instruction **clones = NEW_ARRAY(scratch, hlo_instruction *, from->id_limit);
    const hlo_instructions order = hlo_post_order(scratch, from);
    hlo_instructions operands = {0};
    FOR_EACH (each, &order) {
        const hlo_instruction *original = *each;
        if (arguments && original->opcode == HLO_PARAMETER) {
            clones[original->id] = arguments[original->attributes->number];
            continue;
        }
        operands.count = 0;
        FOR_EACH (operand, &original->operands)
            PUSH(scratch, &operands, clones[(*operand)->id]);
        clones[original->id] = hlo_clone_instruction(into, original, operands.items);
        FOR_EACH (before, &original->control_predecessors)
            hlo_add_control_dependency(clones[(*before)->id], clones[original->id]);
    }
    hlo_instruction *root = clones[from->root->id];
    arena_destroy(scratch);
    return root;
}

hlo_computation *hlo_computation_clone(const hlo_computation *computation)
{
    hlo_computation *clone = hlo_computation_create(computation->module, computation->name);
    clone->root = clone_all(clone, computation, NULL);
    return clone;
}

hlo_instruction *hlo_inline_computation(hlo_computation *computation, const hlo_computation *callee,
                                        hlo_instruction *const *arguments)
{
    return clone_all(computation, callee, arguments);
}

static int position_in(hlo_instructions list, const hlo_instruction *sought)
{
    for (int i = list.count - 1; i >= 0; i--)
        if (list.items[i] == sought)
            return i;
    return -1;
}

static void remove_from(hlo_instructions *list, const hlo_instruction *member)
{
    for (int i = position_in(*list, member) + 1; i < list->count; i++)
        list->items[i - 1] = list->items[i];
    list->count--;
}

void hlo_add_control_dependency(hlo_instruction *before, hlo_instruction *after)
{
    const bool is_shorter = before->control_successors.count < after->control_predecessors.count;
    const int position = is_shorter ? position_in(before->control_successors, after)
                                    : position_in(after->control_predecessors, before);
    if (before == after || position >= 0)
        return;
    PUSH(memory_of(before), &before->control_successors, after);
    PUSH(memory_of(after), &after->control_predecessors, before);
    forget_order(after->parent);
}

void hlo_drop_control_dependencies(hlo_instruction *instruction)
{
    FOR_EACH (before, &instruction->control_predecessors)
        remove_from(&(*before)->control_successors, instruction);
    FOR_EACH (after, &instruction->control_successors)
        remove_from(&(*after)->control_predecessors, instruction);
    instruction->control_predecessors.count = instruction->control_successors.count = 0;
    forget_order(instruction->parent);
}

void hlo_replace_uses_before(hlo_instruction *old, hlo_instruction *replacement, int id_limit)
{
    if (old == replacement)
        return;
    /* Backwards, since the last user takes the place of one that leaves. */
    for (int slot = old->users.count - 1; slot >= 0; slot--) {
        hlo_instruction *user = old->users.items[slot];
        const hlo_use *use = old->uses.items[slot];
        if (user == replacement || user->id >= id_limit)
            continue;
        for (int position = use->first_position; use->count; position++)
            if (hlo_operand(user, position) == old)
                hlo_set_operand(user, position, replacement);
    }
    if (hlo_is_root(old))
        old->parent->root = replacement;
}

void hlo_replace_uses(hlo_instruction *old, hlo_instruction *replacement)
{
    hlo_replace_uses_before(old, replacement, old->parent->id_limit);
}

static void remove_parameter(hlo_computation *computation, const hlo_instruction *parameter)
{
    hlo_instructions *parameters = &computation->parameters;
    const int64_t number = parameter->attributes->number;
    if (number >= parameters->count || parameters->items[number] != parameter)
        return; /* another has taken its place */
    remove_from(parameters, parameter);
    for (int64_t i = number; i < parameters->count; i++) {
        hlo_attributes renumbered = *parameters->items[i]->attributes;
        renumbered.number = i;
        parameters->items[i]->attributes = COPY_ARRAY(computation->module->memory, &renumbered, 1);
    }
}

void hlo_remove_instruction(hlo_instruction *instruction)
{
    hlo_computation *computation = instruction->parent;
    assert(computation && !instruction->users.count && !hlo_is_root(instruction));

    for (int i = 0; i < instruction->operands.count; i++)
        unlink_operand(instruction, i);
    FOR_EACH (before, &instruction->control_predecessors)
        FOR_EACH (after, &instruction->control_successors)
            hlo_add_control_dependency(*before, *after);
    hlo_drop_control_dependencies(instruction);
    if (instruction->opcode == HLO_PARAMETER)
        remove_parameter(computation, instruction);

    hlo_instruction *previous = instruction->previous, *next = instruction->next;
    *(previous ? &previous->next : &computation->first) = next;
    *(next ? &next->previous : &computation->last) = previous;
    if (!next) {
        if (computation->removed_from_end)
            computation->removed_from_end->next = instruction;
        computation->removed_from_end = instruction;
    }
    computation->instruction_count--;
    instruction->parent = NULL;
}

static bool is_dead(const hlo_instruction *instruction)
{
    return instruction->parent && !instruction->users.count && !hlo_is_root(instruction) &&
           instruction->opcode != HLO_PARAMETER && !hlo_has_side_effect(instruction);
}

void hlo_remove_if_dead(hlo_instruction *instruction)
{
    if (!is_dead(instruction))
        return;
    /* Removed instructions whose operands are yet to be looked at, stacked through `previous`. */
    hlo_remove_instruction(instruction);
    instruction->previous = NULL;
    for (hlo_instruction *stack = instruction; stack;) {
        const hlo_instruction *removed = stack;
        stack = removed->previous;
        FOR_EACH (operand, &removed->operands) {
            if (is_dead(*operand)) {
                hlo_remove_instruction(*operand);
                (*operand)->previous = stack;
                stack = *operand;
            }
        }
    }
}

static bool has_own_side_effect(const hlo_instruction *instruction)
{
    return hlo_opcode_is(instruction->opcode, HLO_SIDE_EFFECT) ||
           instruction->attributes->has_side_effect;
}

bool hlo_has_side_effect(const hlo_instruction *instruction)
{
    bool found = has_own_side_effect(instruction);
    if (found || !instruction->called.count)
        return found;
    arena *scratch = arena_create();
    const hlo_computations callees = hlo_callees_first(scratch, instruction->called);
    FOR_EACH (callee, &callees)
        HLO_FOR_EACH_INSTRUCTION (each, *callee)
            found |= has_own_side_effect(each);
    arena_destroy(scratch);
    return found;
}
