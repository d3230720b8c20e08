/* XLA gives a donated parameter's memory to any result of as many bytes, however that is divided.
 * So an alias shows that the two are divided alike only if the one is an update of the other. That
 * is found by a search back from the result, through what leaves each element in its place. */
#include "ranks/localiser.h"

typedef struct {
    const hlo_instruction *maker;
    hlo_list index;
} array;

typedef struct {
    arena *memory;
    VECTOR(array) pending;
    map seen;
    map callers; /* by computation: the instruction that the search entered it from */
} search;

static void follow(search *self, const hlo_instruction *maker, hlo_list index)
{
    const hlo_list key = hlo_list_join(self->memory, HLO_LIST((intptr_t)maker), index);
    void **slot = map_slot(&self->seen, key.items, (size_t)key.count * sizeof *key.items);
    if (!*slot)
        PUSH(self->memory, &self->pending, ((array){maker, index}));
    *slot = self;
}

static void follow_parameter(search *self, array at)
{
    const hlo_instruction *caller = MAP_GET(&self->callers, at.maker->parent);
    const int number = (int)at.maker->attributes->number;
    for (int i = 0; caller && i < caller->called.count; i++)
        if (caller->called.items[i] == at.maker->parent)
            follow(self, hlo_operand(caller, caller->opcode == HLO_CONDITIONAL ? i + 1 : number),
                   at.index);
}

static void step_back(search *self, array at)
{
    const hlo_instruction *maker = at.maker;
    switch (maker->opcode) {
    case HLO_PARAMETER: follow_parameter(self, at); break;
    case HLO_TUPLE:
        follow(self, hlo_operand(maker, (int)at.index.items[0]),
               (hlo_list){at.index.items + 1, at.index.count - 1});
        break;
    case HLO_GET_TUPLE_ELEMENT:
        follow(self, hlo_operand(maker, 0),
               hlo_list_join(self->memory, HLO_LIST(maker->attributes->number), at.index));
        break;
    case HLO_CALL:
    case HLO_CONDITIONAL:
    case HLO_FUSION:
        FOR_EACH (callee, &maker->called) {
            *MAP_SLOT(&self->callers, *callee) = (void *)maker;
            follow(self, (*callee)->root, at.index);
        }
        break;
    case HLO_COPY:
    case HLO_DYNAMIC_UPDATE_SLICE:
    case HLO_OPT_BARRIER:
    case HLO_WHILE: /* whose state is divided in one way throughout */
        follow(self, hlo_operand(maker, 0), at.index);
        break;
    case HLO_SCATTER:
        follow(self, hlo_operand(maker, at.index.count ? (int)at.index.items[0] : 0), HLO_NO_LIST);
        break;
    default:
        FOR_EACH (operand, &maker->operands)
            if (hlo_opcode_is(maker->opcode, HLO_ELEMENTWISE) && hlo_is_array((*operand)->shape) &&
                hlo_list_equal(hlo_sizes(*operand), hlo_sizes(maker)))
                follow(self, *operand, HLO_NO_LIST);
    }
}

bool is_update(const hlo_module *module, const hlo_alias *alias)
{
    const hlo_instruction *parameter = module->entry->parameters.items[alias->parameter];
    arena *memory = arena_create();
    search self = {memory, .seen = {.memory = memory}, .callers = {.memory = memory}};
    follow(&self, module->entry->root, alias->result_index);
    bool is_found = false;
    while (self.pending.count && !is_found) {
        const array at = POP(&self.pending);
        is_found = at.maker == parameter && hlo_list_equal(at.index, alias->parameter_index);
        step_back(&self, at);
    }
    arena_destroy(memory);
    return is_found;
}
