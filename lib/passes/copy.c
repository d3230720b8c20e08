#include "passes/copy.h"

#include "base/map.h"

typedef struct {
    arena *scratch;
    map computations; /* from an original to its copy */

    /* Every operand at first, so that edges can then be made in the order of the users. */
    hlo_instruction *placeholder;
} copier;

static hlo_instruction *copy_unlinked(copier *self, hlo_computation *into,
                                      const hlo_instruction *original)
{
    into->id_limit = original->id;
    hlo_instruction *copy =
        hlo_add_instruction(into, original->opcode, original->shape, NULL, 0, original->attributes);
    copy->name = original->name;
    copy->origin = original->origin;
    for (int i = 0; i < original->operands.count; i++)
        hlo_append_operand(copy, self->placeholder);
    FOR_EACH (callee, &original->called)
        PUSH(into->module->memory, &copy->called, MAP_GET(&self->computations, *callee));
    return copy;
}

/* An instruction's users are listed in the order in which each first came to read it. */
static void link_in_order_of_users(copier *self, const hlo_computation *from,
                                   hlo_instruction *const *copies)
{
    map readings = {.memory = self->scratch}; /* by the ids of user and operand: one such operand */
    HLO_FOR_EACH_INSTRUCTION (each, from)
        FOR_EACH (operand, &each->operands) {
            const int edge[] = {each->id, (*operand)->id};
            *MAP_SLOT(&readings, edge) = (void *)operand;
        }
    HLO_FOR_EACH_INSTRUCTION (each, from)
        FOR_EACH (user, &each->users) {
            const int edge[] = {(*user)->id, each->id};
            hlo_instruction *const *operand = MAP_GET(&readings, edge);
            hlo_set_operand(copies[(*user)->id], (int)(operand - (*user)->operands.items),
                            copies[each->id]);
        }
}

static void copy_computation(copier *self, hlo_computation *into, const hlo_computation *from)
{
    hlo_instruction **copies = NEW_ARRAY(self->scratch, hlo_instruction *, from->id_limit);
    HLO_FOR_EACH_INSTRUCTION (each, from)
        copies[each->id] = copy_unlinked(self, into, each);
    into->id_limit = from->id_limit;
    into->root = copies[from->root->id];
    link_in_order_of_users(self, from, copies);
    HLO_FOR_EACH_INSTRUCTION (each, from) {
        for (int i = 0; i < each->operands.count; i++) /* those that are read more than once */
            hlo_set_operand(copies[each->id], i, copies[hlo_operand(each, i)->id]);
        FOR_EACH (before, &each->control_predecessors)
            hlo_add_control_dependency(copies[(*before)->id], copies[each->id]);
    }
}

hlo_module *copy_module(const hlo_module *original)
{
    hlo_module *copy = hlo_module_create(original->name);
    arena *memory = copy->memory;
    *copy = *original;
    copy->memory = memory;
    copy->computations = (hlo_computations){0};
    copy->aliases = (__typeof__(copy->aliases)){0};
    FOR_EACH (alias, &original->aliases)
        PUSH(memory, &copy->aliases, *alias);

    copy->run_sizes.capacity = copy->run_sizes.count; /* so that what it adds is its own */

    hlo_module *aside = hlo_module_create("placeholder");
    copier self = {aside->memory,
                   {.memory = aside->memory},
                   hlo_add_instruction(hlo_computation_create(aside, "placeholder"), HLO_CONSTANT,
                                       NULL, NULL, 0, NULL)};
    const hlo_computations reached = hlo_reachable_computations(self.scratch, original);
    FOR_EACH (each, &reached)
        *MAP_SLOT(&self.computations, *each) = *each;
    FOR_EACH (each, &original->computations)
        if (MAP_GET(&self.computations, *each))
            *MAP_SLOT(&self.computations, *each) = hlo_computation_create(copy, (*each)->name);
    FOR_EACH (each, &reached)
        copy_computation(&self, MAP_GET(&self.computations, *each), *each);
    copy->entry = MAP_GET(&self.computations, original->entry);
    hlo_module_destroy(aside);
    return copy;
}
