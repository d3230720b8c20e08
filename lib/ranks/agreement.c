/* Which ranks surely agree on a value. It is stated as a number for each rank, which is equal
 * for those that do. A sum over a mesh is taken axis by axis, so less would not do. */
#include "hlo/query.h"
#include "hlo/shape_tree.h"
#include "hlo/visitor.h"
#include "ranks/localiser.h"

typedef struct {
    arena *memory;
    hlo_list all_agree, none_agree;
    hlo_list *of;    /* by instruction id */
    map tells_apart; /* by computation: may it give ranks different results from equal arguments? */
} analysis;

/* The first rank that was entered under a key. */
static int64_t first_with(map *firsts, const int64_t *key, int count, int64_t rank)
{
    void **slot = map_slot(firsts, key, (size_t)count * sizeof *key);
    if (!*slot)
        *slot = COPY_ARRAY(firsts->memory, &rank, 1);
    return *(const int64_t *)*slot;
}

/* Ranks that have equal numbers in both lists. */
static hlo_list agree_on_both(const analysis *self, hlo_list a, hlo_list b)
{
    if (b.items == a.items || b.items == self->all_agree.items)
        return a;
    if (a.items == self->all_agree.items)
        return b;
    int64_t *both = NEW_ARRAY(self->memory, int64_t, a.count);
    map firsts = {.memory = arena_create()};
    for (int rank = 0; rank < a.count; rank++)
        both[rank] = first_with(&firsts, (int64_t[]){a.items[rank], b.items[rank]}, 2, rank);
    arena_destroy(firsts.memory);
    return (hlo_list){both, a.count};
}

/* The members of a group agree, and so do groups whose members agreed one by one. */
static hlo_list agree_after_sharing(const analysis *self, hlo_groups groups, hlo_list before)
{
    int64_t *after = NEW_ARRAY(self->memory, int64_t, before.count);
    map firsts = {.memory = self->memory};
    HLO_FOR_EACH_GROUP (group, groups) {
        const hlo_list key = hlo_list_pick(self->memory, before, group);
        const int64_t first = first_with(&firsts, key.items, key.count, group.items[0]);
        FOR_EACH (member, &group)
            after[*member] = first;
    }
    return (hlo_list){after, before.count};
}

static hlo_list agree_on_tile(const analysis *self, hlo_sharding sharding, int64_t replicas)
{
    if (replicas > 1 || (sharding.form != HLO_WHOLE && sharding.form != HLO_TILED))
        return self->none_agree;
    hlo_list agreeing = self->all_agree;
    for (int i = 0; i < sharding.tiles.count; i++)
        agreeing = agree_on_both(self, agreeing, hlo_tile_positions(self->memory, sharding, i));
    return agreeing;
}

static bool tells_apart(const analysis *self, const hlo_instruction *instruction)
{
    FOR_EACH (callee, &instruction->called)
        if (MAP_GET(&self->tells_apart, *callee))
            return true;
    return hlo_involves_ranks(instruction) ||
           (instruction->opcode == HLO_CUSTOM_CALL && !hlo_is_annotation(instruction));
}

static hlo_list agree_on(const analysis *self, const hlo_instruction *instruction)
{
    const bool shares =
        instruction->opcode == HLO_ALL_REDUCE || instruction->opcode == HLO_ALL_GATHER;
    if (!shares && tells_apart(self, instruction))
        return self->none_agree;
    hlo_list agreeing = self->all_agree;
    FOR_EACH (operand, &instruction->operands)
        agreeing = agree_on_both(self, self->of[(*operand)->id], agreeing);
    return shares ? agree_after_sharing(self, instruction->attributes->replica_groups, agreeing)
                  : agreeing;
}

const bool *find_common_values(localiser *whole)
{
    arena *memory = whole->pass.scratch;
    const hlo_module *module = whole->pass.module;
    const hlo_computation *entry = module->entry;
    analysis self = {memory,
                     hlo_list_repeat(memory, 0, (int)module->replica_count),
                     hlo_list_range(memory, 0, module->replica_count),
                     NEW_ARRAY(memory, hlo_list, entry->id_limit),
                     {.memory = memory}};
    const hlo_computations all = hlo_reachable_computations(memory, module);
    FOR_EACH (computation, &all)
        HLO_FOR_EACH_INSTRUCTION (each, *computation)
            if (tells_apart(&self, each))
                *MAP_SLOT(&self.tells_apart, *computation) = each;

    const hlo_sharding *next = whole->interface.items;
    FOR_EACH (parameter, &entry->parameters) {
        hlo_list *own = &self.of[(*parameter)->id];
        *own = self.all_agree;
        for (int i = hlo_leaf_count((*parameter)->shape); i > 0; i--)
            *own = agree_on_both(&self, agree_on_tile(&self, *next++, whole->replicas), *own);
    }
    bool *is_common = NEW_ARRAY(memory, bool, entry->id_limit);
    const hlo_instructions order = hlo_post_order(memory, entry);
    FOR_EACH (each, &order) {
        hlo_list *own = &self.of[(*each)->id];
        *own = own->count ? *own : agree_on(&self, *each);
        is_common[(*each)->id] = hlo_list_all_are(*own, own->items[0]);
    }
    return is_common;
}
