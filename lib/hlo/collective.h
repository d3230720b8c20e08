/* Collectives: who takes part in one, and what it is once it no longer starts and finishes apart.
 *
 * A module runs as `replica_count` * `partition_count` ranks, and rank r is partition
 * r % partition_count of replica r / partition_count. */
#pragma once

#include "hlo/builder.h"

enum { HLO_MAX_RANKS = 1 << 14 };

static inline int64_t hlo_rank_count(const hlo_module *module)
{
    return module->replica_count * module->partition_count;
}

/* What the numbers in a collective's groups are. Its channel and its flag say which. */
typedef enum {
    HLO_OF_REPLICAS,       /* each partition has such groups to itself */
    HLO_OF_PARTITIONS,     /* each replica has */
    HLO_OF_WHOLE_REPLICAS, /* a group takes in every partition of its replicas */
    HLO_OF_RANKS,
} hlo_group_mode;

hlo_group_mode hlo_group_mode_of(const hlo_instruction *collective);

/* The groups of a collective, or the pairs of a permutation, as ranks. Fails if they name a device
 * that the module lacks, name one twice, or leave out one that must take part. */
bool hlo_resolve_groups(arena *memory, const hlo_instruction *collective, hlo_groups *ranks,
                        diagnostic *error);

/* Moves `group` on to the one that `number` counts, from 0. For the macro below. */
bool hlo_next_group(hlo_groups groups, int *number, hlo_list *group);

#define HLO_FOR_EACH_GROUP(group, groups)              \
    for (int number_ = 0, once_ = 1; once_; once_ = 0) \
        for (hlo_list group = {0}; hlo_next_group(groups, &number_, &group);)

/* `members`, cut into groups of one size. */
hlo_groups hlo_even_groups(arena *memory, hlo_list members, int64_t size);

/* The columns of a matrix of devices that has `size` rows. */
hlo_groups hlo_column_groups(arena *memory, hlo_list matrix, int64_t size);

bool hlo_groups_equal(hlo_groups a, hlo_groups b);

/* The size that all the groups have, or 0 if they differ or there are none. */
int64_t hlo_group_size(hlo_groups groups);

/* all-reduce for all-reduce-start, call for async-start, and any other opcode for itself. */
hlo_opcode hlo_started_opcode(hlo_opcode opcode);

/* Do ranks differ in it by more than their operands do: is it a collective, or a rank's number? */
static inline bool hlo_involves_ranks(const hlo_instruction *instruction)
{
    return hlo_opcode_is(instruction->opcode, HLO_COLLECTIVE) ||
           instruction->opcode == HLO_REPLICA_ID || instruction->opcode == HLO_PARTITION_ID;
}

/* The ncclDataType_t and the ncclRedOp_t that we reduce with, or -1. NCCL's 8-bit floats are left
 * out: they need sm_90. */
int hlo_transfer_type(hlo_type type);
int hlo_transfer_reduction(hlo_opcode opcode);

/* Each rank's `x`, joined along a dimension in the order of its group. */
hlo_instruction *hlo_all_gather(hlo_builder *builder, hlo_instruction *x, int64_t dimension,
                                hlo_groups ranks);

/* Cuts a dimension into equal parts, which a new first dimension numbers; and joins such parts. */
hlo_instruction *hlo_split_into_parts(hlo_builder *builder, hlo_instruction *x, int64_t dimension,
                                      int64_t parts);
hlo_instruction *hlo_join_parts(hlo_builder *builder, hlo_instruction *parts, int64_t dimension);

/* The element of an s32 table, one for each rank, that belongs to the rank that runs this. The
 * module's ranks must all be replicas. */
hlo_instruction *hlo_by_rank(hlo_builder *builder, hlo_list table);
