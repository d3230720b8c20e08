/* Merges instructions that compute the same value, by numbering values in post-order.
 *
 * An instruction is described by a list of words, in which shapes, attributes and computations
 * stand as the address of the first equal one that was met. So computations are compared by
 * structure, yet never merged, and a loop keeps a body of its own. Tuples are not merged either:
 * each belongs to the loop, branch or root that takes it.
 *
 * Instructions with the same operands are in one domain, or enter theirs by one border. Those with
 * no operands are merged only between domains whose metadata matches. */
#include "base/map.h"
#include "hlo/domain.h"
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/support.h"

typedef VECTOR(uint64_t) words;

typedef struct {
    arena *memory;
    map attributes;      /* by hash and place among those with that hash */
    map computations;    /* by description */
    map representatives; /* by computation */
} numbering;

static const hlo_attributes *first_equal_attributes(numbering *seen,
                                                    const hlo_attributes *attributes)
{
    if (attributes == &hlo_no_attributes || hlo_attributes_equal(attributes, &hlo_no_attributes))
        return &hlo_no_attributes;
    for (uint64_t key[2] = {hlo_attributes_hash(attributes), 0};; key[1]++) {
        void **slot = MAP_SLOT(&seen->attributes, key);
        if (!*slot)
            *slot = COPY_ARRAY(seen->memory, &attributes, 1);
        const hlo_attributes *const *first = *slot;
        if (hlo_attributes_equal(*first, attributes))
            return *first;
    }
}

static void describe_list(arena *memory, hlo_list list, words *out)
{
    PUSH(memory, out, (uint64_t)list.count);
    FOR_EACH (item, &list)
        PUSH(memory, out, (uint64_t)*item);
}

static void describe_shape(arena *memory, const hlo_shape *shape, words *out)
{
    PUSH(memory, out, (uint64_t)shape->elements.count << 32 | shape->type);
    describe_list(memory, shape->sizes, out);
    describe_list(memory, shape->layout, out);
    FOR_EACH (element, &shape->elements)
        describe_shape(memory, *element, out);
}

static const hlo_computation *representative(numbering *seen, hlo_computation *computation);

/* An operand stands as its id, or as what `numbers` has for that. */
static void describe(numbering *seen, const hlo_instruction *instruction, const int *numbers,
                     words *out)
{
    arena *memory = seen->memory;
    PUSH(memory, out, (uint64_t)hlo_is_exact(instruction) << 32 | instruction->opcode);
    PUSH(memory, out, (uint64_t)instruction->operands.count << 32 | instruction->called.count);
    FOR_EACH (operand, &instruction->operands)
        PUSH(memory, out, (uint64_t)(numbers ? numbers[(*operand)->id] : (*operand)->id));
    if (hlo_opcode_is(instruction->opcode, HLO_COMMUTES) &&
        out->items[out->count - 2] > LAST(out)) {
        const uint64_t smaller = LAST(out);
        LAST(out) = out->items[out->count - 2];
        out->items[out->count - 2] = smaller;
    }
    FOR_EACH (callee, &instruction->called)
        PUSH(memory, out, (uintptr_t)representative(seen, *callee));
    PUSH(memory, out, (uintptr_t)first_equal_attributes(seen, instruction->attributes));
    describe_shape(memory, instruction->shape, out);
}

static void **slot_for(map *table, const words *description)
{
    return map_slot(table, description->items, (size_t)description->count * sizeof(uint64_t));
}

static const hlo_computation *representative(numbering *seen, hlo_computation *computation)
{
    hlo_computation *known = MAP_GET(&seen->representatives, computation);
    if (known)
        return known;
    const hlo_instructions order = hlo_post_order(seen->memory, computation);
    int *positions = NEW_ARRAY(seen->memory, int, computation->id_limit);
    words description = {0};
    for (int i = 0; i < order.count; i++) {
        positions[order.items[i]->id] = i;
        describe(seen, order.items[i], positions, &description);
    }
    PUSH(seen->memory, &description, (uint64_t)positions[computation->root->id]);

    void **slot = slot_for(&seen->computations, &description);
    known = *slot = *slot ? *slot : computation;
    *MAP_SLOT(&seen->representatives, computation) = known;
    return known;
}

/* A program that gathers an array twice, or computes from it again behind a barrier, does so to
 * avoid keeping the result. */
static bool may_merge(const hlo_instruction *instruction)
{
    return instruction->opcode != HLO_ALL_GATHER && instruction->opcode != HLO_OPT_BARRIER &&
           instruction->opcode != HLO_PARAMETER && instruction->opcode != HLO_TUPLE &&
           instruction->control_predecessors.count == 0 &&
           instruction->control_successors.count == 0;
}

/* Two loops are the same if the tuples that they take hold the same values. */
static void number_tuple(numbering *seen, map *values, const hlo_instruction *tuple, int *numbers,
                         words *description)
{
    describe(seen, tuple, numbers, description);
    void **slot = slot_for(values, description);
    if (!*slot)
        *slot = &numbers[tuple->id];
    numbers[tuple->id] = *(const int *)*slot;
}

static bool merge_in(pass_context *pass, numbering *seen, hlo_computation *computation)
{
    hlo_domain_map divisions[HLO_DOMAIN_KIND_COUNT];
    const int kinds = hlo_has_borders(computation) ? HLO_DOMAIN_KIND_COUNT : 0;
    for (int i = 0; i < kinds; i++)
        TRY(hlo_map_domains(seen->memory, computation, hlo_domain_kinds[i], &divisions[i],
                            pass->error));

    map values = {.memory = seen->memory};
    map_reserve(&values, (size_t)computation->instruction_count);
    int *numbers = NEW_ARRAY(seen->memory, int, computation->id_limit);
    words description = {0};
    const hlo_instructions order = hlo_post_order(seen->memory, computation);
    FOR_EACH (each, &order) {
        hlo_instruction *instruction = *each;
        numbers[instruction->id] = instruction->id;
        description.count = 0;
        if (instruction->opcode == HLO_TUPLE)
            number_tuple(seen, &values, instruction, numbers, &description);
        if (!may_merge(instruction))
            continue;
        describe(seen, instruction, numbers, &description);
        for (int i = 0; i < kinds && instruction->operands.count == 0; i++)
            PUSH(seen->memory, &description,
                 (uintptr_t)divisions[i].domain_of[instruction->id]->metadata);
        void **slot = slot_for(&values, &description);
        if (!*slot) {
            *slot = instruction;
        } else if (!hlo_has_side_effect(instruction)) {
            hlo_replace_uses(instruction, *slot);
            hlo_remove_instruction(instruction);
            pass->changed = true;
        }
    }
    return true;
}

static numbering start_numbering(arena *memory)
{
    return (numbering){memory, {.memory = memory}, {.memory = memory}, {.memory = memory}};
}

bool merge_common_subexpressions_in(pass_context *pass, hlo_computation *computation)
{
    numbering seen = start_numbering(arena_create());
    const bool succeeded = merge_in(pass, &seen, computation);
    arena_destroy(seen.memory);
    return succeeded;
}

bool merge_common_subexpressions(pass_context *pass)
{
    numbering seen = start_numbering(pass->scratch);
    const hlo_computations computations = hlo_reachable_computations(pass->scratch, pass->module);
    FOR_EACH (computation, &computations)
        TRY(merge_in(pass, &seen, *computation));
    return true;
}
