#include "fusion/merge.h"

#include "hlo/query.h"
#include "hlo/tuple.h"

/* The arrays that an instruction makes, as others see them. */
static hlo_instructions values_of(hlo_instruction *const *instruction)
{
    if (hlo_is_tuple((*instruction)->shape))
        return (*instruction)->users;
    return (hlo_instructions){.items = (hlo_instruction **)instruction, .count = 1};
}

hlo_instructions consumers_of(arena *memory, const hlo_instruction *instruction)
{
    hlo_instructions consumers = {0};
    map seen = {.memory = memory};
    FOR_EACH (user, &instruction->users) {
        if ((*user)->opcode != HLO_GET_TUPLE_ELEMENT) {
            PUSH(memory, &consumers, *user);
            continue;
        }
        FOR_EACH (consumer, &(*user)->users) {
            void **slot = MAP_SLOT(&seen, *consumer);
            if (!*slot)
                PUSH(memory, &consumers, *consumer);
            *slot = *consumer;
        }
    }
    return consumers;
}

bool merge_has_member(const merge *merging, const hlo_instruction *instruction)
{
    FOR_EACH (member, &merging->members)
        if (*member == instruction)
            return true;
    return false;
}

static bool is_used_outside(const merge *merging, const hlo_instruction *value)
{
    FOR_EACH (user, &value->users)
        if (!merge_has_member(merging, *user))
            return true;
    return hlo_is_root(value);
}

merge merge_together(arena *memory, hlo_instructions members)
{
    merge merging = {.members = {COPY_ARRAY(memory, members.items, members.count), members.count,
                                 members.count}};
    FOR_EACH (member, &members) {
        const hlo_instructions values = values_of(member);
        FOR_EACH (value, &values)
            if (is_used_outside(&merging, *value))
                PUSH(memory, &merging.results, *value);
    }
    return merging;
}

merge merge_into_consumer(arena *memory, hlo_instruction *producer, hlo_instruction *consumer)
{
    merge merging = merge_together(memory, HLO_OPERANDS(consumer));
    PUSH(memory, &merging.members, producer);
    return merging;
}

typedef VECTOR(uintptr_t) words;

/* Copying goes from the results back, so nothing dead comes along. The recursion is as deep as a
 * fusion may be long. */
typedef struct {
    const merge *merging;
    hlo_computation *computation;
    hlo_instructions operands;
    map copies; /* from an instruction outside, or inside a member */
    map made;   /* from an instruction's contents, so that earlier duplicates become one again */
    words key;  /* room for those contents */
} copier;

static hlo_instruction *copy_value(copier *copying, hlo_instruction *value);

static hlo_instruction *clone_once(copier *copying, const hlo_instruction *original,
                                   hlo_instruction *const *operands)
{
    arena *memory = copying->made.memory;
    words *key = &copying->key;
    key->count = 0;
    PUSH(memory, key, original->opcode);
    PUSH(memory, key, (uintptr_t)original->shape);
    PUSH(memory, key, (uintptr_t)original->attributes);
    FOR_EACH (called, &original->called)
        PUSH(memory, key, (uintptr_t)*called);
    for (int i = 0; i < original->operands.count; i++)
        PUSH(memory, key, (uintptr_t)operands[i]);
    void **slot = map_slot(&copying->made, key->items, (size_t)key->count * sizeof *key->items);
    if (!*slot)
        *slot = hlo_clone_instruction(copying->computation, original, operands);
    return *slot;
}

static hlo_instruction *remember(copier *copying, const hlo_instruction *original,
                                 hlo_instruction *copy)
{
    *MAP_SLOT(&copying->copies, original) = copy;
    return copy;
}

static hlo_instruction *copy_from_fusion(copier *copying, const hlo_instruction *fusion,
                                         const hlo_instruction *inner)
{
    if (inner->opcode == HLO_PARAMETER)
        return copy_value(copying, hlo_operand(fusion, (int)inner->attributes->number));
    hlo_instruction *known = MAP_GET(&copying->copies, inner);
    if (known)
        return known;
    hlo_instruction **operands =
        NEW_ARRAY(copying->copies.memory, hlo_instruction *, inner->operands.count);
    for (int i = 0; i < inner->operands.count; i++)
        operands[i] = copy_from_fusion(copying, fusion, hlo_operand(inner, i));
    return remember(copying, inner, clone_once(copying, inner, operands));
}

static hlo_instruction *copy_instruction(copier *copying, const hlo_instruction *original)
{
    hlo_instruction **operands =
        NEW_ARRAY(copying->copies.memory, hlo_instruction *, original->operands.count);
    for (int i = 0; i < original->operands.count; i++) {
        hlo_instruction *operand = hlo_operand(original, i);
        const bool must_be_in_memory =
            original->opcode == HLO_SCATTER && i < index_target_count(original);
        operands[i] = hlo_is_free_to_repeat(operand) && !must_be_in_memory
                          ? copy_instruction(copying, operand)
                          : copy_value(copying, operand);
    }
    return clone_once(copying, original, operands);
}

static hlo_instruction *add_parameter(copier *copying, hlo_instruction *value)
{
    const hlo_attributes *attributes =
        hlo_numbered(copying->computation->module->memory, copying->operands.count);
    PUSH(copying->copies.memory, &copying->operands, value);
    hlo_instruction *parameter =
        hlo_add_instruction(copying->computation, HLO_PARAMETER, value->shape, NULL, 0, attributes);
    parameter->origin.where = value->origin.where;
    return parameter;
}

static hlo_instruction *copy_value(copier *copying, hlo_instruction *value)
{
    hlo_instruction *known = MAP_GET(&copying->copies, value);
    if (known)
        return known;
    const hlo_instruction *maker = maker_of(value);
    if (!merge_has_member(copying->merging, maker))
        return remember(copying, value, add_parameter(copying, value));
    if (maker->opcode != HLO_FUSION)
        return remember(copying, value, copy_instruction(copying, value));
    const hlo_instructions outputs = fusion_outputs(maker->called.items[0]);
    return remember(
        copying, value,
        copy_from_fusion(copying, maker,
                         outputs.items[maker == value ? 0 : value->attributes->number]));
}

static copier copy_members(arena *scratch, const merge *merging, hlo_module *module)
{
    copier copying = {merging,
                      hlo_computation_create(module, "fused"),
                      {0},
                      {.memory = scratch},
                      {.memory = scratch}};
    int size = 0;
    FOR_EACH (member, &merging->members)
        size += (*member)->opcode == HLO_FUSION ? (*member)->called.items[0]->instruction_count : 1;
    map_reserve(&copying.copies, (size_t)size);
    map_reserve(&copying.made, (size_t)size);
    const int count = merging->results.count;
    hlo_instruction **outputs = NEW_ARRAY(scratch, hlo_instruction *, count);
    const hlo_shape **shapes = NEW_ARRAY(scratch, const hlo_shape *, count);
    for (int i = 0; i < count; i++) {
        outputs[i] = copy_value(&copying, merging->results.items[i]);
        shapes[i] = outputs[i]->shape;
    }
    copying.computation->root =
        count == 1 ? outputs[0]
                   : hlo_add_instruction(copying.computation, HLO_TUPLE,
                                         hlo_tuple_shape(module->memory, shapes, count), outputs,
                                         count, &hlo_no_attributes);
    return copying;
}

hlo_computation *merge_draft(arena *scratch, const merge *merging, hlo_module *module)
{
    return copy_members(scratch, merging, module).computation;
}

hlo_instruction *merge_commit(const merge *merging, kernel_kind kind)
{
#define X(id, name, printed, ...) [KERNEL_##id] = {.kind = (printed)},
    static const hlo_attributes attributes[] = {KERNEL_KINDS(X)};
#undef X
    const hlo_instruction *first = merging->members.items[0];
    hlo_computation *parent = first->parent;
    arena *scratch = arena_create();
    const copier copied = copy_members(scratch, merging, parent->module);
    hlo_instruction *fusion =
        hlo_add_instruction(parent, HLO_FUSION, copied.computation->root->shape,
                            copied.operands.items, copied.operands.count, &attributes[kind]);
    PUSH(parent->module->memory, &fusion->called, copied.computation);
    fusion->origin = first->origin;

    diagnostic cannot_fail = {0};
    hlo_builder builder = hlo_builder_at(fusion, &cannot_fail);
    const hlo_instructions made = merging->results.count == 1
                                      ? (hlo_instructions){&fusion, 1}
                                      : hlo_tuple_elements(scratch, &builder, fusion);
    for (int i = 0; i < made.count; i++)
        hlo_replace_uses(merging->results.items[i], made.items[i]);
    arena_destroy(scratch);
    FOR_EACH (result, &merging->results)
        if ((*result)->parent)
            hlo_remove_if_dead(*result);
    return fusion;
}
