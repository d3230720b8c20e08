#include "hlo/collective.h"

#include <inttypes.h>
#include <string.h>

bool hlo_next_group(hlo_groups groups, int *number, hlo_list *group)
{
    REQUIRE(*number < groups.sizes.count);
    group->items = *number ? group->items + group->count : groups.members.items;
    group->count = (int)groups.sizes.items[(*number)++];
    return true;
}

hlo_groups hlo_even_groups(arena *memory, hlo_list members, int64_t size)
{
    return (hlo_groups){hlo_list_repeat(memory, size, (int)(members.count / size)), members};
}

hlo_groups hlo_column_groups(arena *memory, hlo_list matrix, int64_t size)
{
    int64_t *members = NEW_ARRAY(memory, int64_t, matrix.count);
    for (int i = 0; i < matrix.count; i++)
        members[i] = matrix.items[i % size * (matrix.count / size) + i / size];
    return hlo_even_groups(memory, (hlo_list){members, matrix.count}, size);
}

bool hlo_groups_equal(hlo_groups a, hlo_groups b)
{
    return hlo_list_equal(a.sizes, b.sizes) && hlo_list_equal(a.members, b.members);
}

int64_t hlo_group_size(hlo_groups groups)
{
    const hlo_list sizes = groups.sizes;
    return sizes.count && hlo_list_all_are(sizes, sizes.items[0]) ? sizes.items[0] : 0;
}

hlo_opcode hlo_started_opcode(hlo_opcode opcode)
{
    const char *name = hlo_opcode_name(opcode);
    if (hlo_opcode_is(opcode, HLO_STARTS) &&
        !hlo_opcode_from_name(name, strlen(name) - strlen("-start"), &opcode))
        return HLO_CALL;
    return opcode;
}

hlo_group_mode hlo_group_mode_of(const hlo_instruction *collective)
{
    const hlo_opcode opcode = hlo_started_opcode(collective->opcode);
    if (collective->attributes->use_global_device_ids)
        return HLO_OF_RANKS;
    if (collective->attributes->channel <= 0)
        return HLO_OF_REPLICAS;
    return opcode == HLO_ALL_REDUCE || opcode == HLO_ALL_GATHER || opcode == HLO_REDUCE_SCATTER
               ? HLO_OF_WHOLE_REPLICAS
               : HLO_OF_PARTITIONS;
}

/* A permutation names each device at most once as a source, and at most once as a target. */
static bool check_members(arena *memory, const hlo_instruction *collective, int64_t count,
                          const char *noun, diagnostic *error)
{
    const hlo_opcode opcode = hlo_started_opcode(collective->opcode);
    const char *name = hlo_opcode_name(collective->opcode);
    const hlo_list members = collective->attributes->replica_groups.members;
    const int roles = opcode == HLO_COLLECTIVE_PERMUTE ? 2 : 1;
    bool *is_named = NEW_ARRAY(memory, bool, roles *count);
    for (int i = 0; i < members.count; i++) {
        const int64_t member = members.items[i];
        if (member < 0 || member >= count)
            return diagnose(error, collective->origin.where,
                            "%s: there is no %s %" PRId64 ", since the module has %" PRId64, name,
                            noun, member, count);
        if (is_named[roles * member + i % roles])
            return diagnose(error, collective->origin.where, "%s: %s %" PRId64 " appears twice",
                            name, noun, member);
        is_named[roles * member + i % roles] = true;
    }
    return roles == 2 || opcode == HLO_COLLECTIVE_BROADCAST || members.count == 0 ||
           members.count == count ||
           diagnose(
               error, collective->origin.where,
               "%s: the groups have %d members, and must have each %s of the module's %" PRId64,
               name, members.count, noun, count);
}

bool hlo_resolve_groups(arena *memory, const hlo_instruction *collective, hlo_groups *ranks,
                        diagnostic *error)
{
    const hlo_module *module = collective->parent->module;
    const int64_t replicas = module->replica_count, partitions = module->partition_count;

    /* A number n stands for the ranks n * stride + k, for each k below `width`. The groups are then
     * repeated, `shift` further on each time. */
    const struct {
        const char *noun;
        int64_t count, stride, width, repeats, shift;
    } modes[] =
        {
            [HLO_OF_REPLICAS] = {"replica", replicas, partitions, 1, partitions, 1},
            [HLO_OF_PARTITIONS] = {"partition", partitions, 1, 1, replicas, partitions},
            [HLO_OF_WHOLE_REPLICAS] = {"replica", replicas, partitions, partitions, 1},
            [HLO_OF_RANKS] = {"device", replicas * partitions, 1, 1, 1},
        },
      *mode = &modes[hlo_group_mode_of(collective)];
    TRY(check_members(memory, collective, mode->count, mode->noun, error));

    hlo_groups given = collective->attributes->replica_groups;
    if (given.sizes.count == 0 && hlo_started_opcode(collective->opcode) != HLO_COLLECTIVE_PERMUTE)
        given = hlo_even_groups(memory, hlo_list_range(memory, 0, mode->count), mode->count);
    VECTOR(int64_t) sizes = {0}, members = {0};
    for (int64_t repeat = 0; repeat < mode->repeats; repeat++)
        HLO_FOR_EACH_GROUP (group, given) {
            PUSH(memory, &sizes, group.count * mode->width);
            FOR_EACH (number, &group)
                for (int64_t k = 0; k < mode->width; k++)
                    PUSH(memory, &members, *number * mode->stride + k + repeat * mode->shift);
        }
    *ranks = (hlo_groups){{sizes.items, sizes.count}, {members.items, members.count}};
    return true;
}

int hlo_transfer_type(hlo_type type)
{
    const hlo_list in_order = HLO_LIST(HLO_S8, HLO_U8, HLO_S32, HLO_U32, HLO_S64, HLO_U64, HLO_F16,
                                       HLO_F32, HLO_F64, HLO_BF16);
    return hlo_list_find(in_order, type);
}

int hlo_transfer_reduction(hlo_opcode opcode)
{
    return hlo_list_find(HLO_LIST(HLO_ADD, HLO_MULTIPLY, HLO_MAXIMUM, HLO_MINIMUM), opcode);
}

hlo_instruction *hlo_all_gather(hlo_builder *builder, hlo_instruction *x, int64_t dimension,
                                hlo_groups ranks)
{
    return hlo_build(builder, &(hlo_request){HLO_ALL_GATHER, HLO_OPERANDS(x),
                                             .attributes = {.dimensions = HLO_LIST(dimension),
                                                            .replica_groups = ranks}});
}

static hlo_list with_inserted(arena *memory, hlo_list list, int64_t position, int64_t value)
{
    const hlo_list front = {list.items, (int)position};
    const hlo_list back = {list.items + position, list.count - (int)position};
    return hlo_list_join(memory, hlo_list_join(memory, front, HLO_LIST(value)), back);
}

/* The permutation that takes the first of some dimensions to a position. */
static hlo_list moving_first(arena *memory, int rank, int64_t position)
{
    return with_inserted(memory, hlo_list_range(memory, 1, rank), position, 0);
}

hlo_instruction *hlo_split_into_parts(hlo_builder *builder, hlo_instruction *x, int64_t dimension,
                                      int64_t parts)
{
    arena *memory = hlo_builder_memory(builder);
    if (builder->error->failed)
        return x;
    const hlo_list part =
        hlo_list_with(memory, hlo_sizes(x), dimension, hlo_size(x, dimension) / parts);
    x = hlo_reshape(builder, x, with_inserted(memory, part, dimension, parts));
    return hlo_transpose(builder, x,
                         hlo_list_inverse(memory, moving_first(memory, part.count + 1, dimension)));
}

hlo_instruction *hlo_join_parts(hlo_builder *builder, hlo_instruction *parts, int64_t dimension)
{
    arena *memory = hlo_builder_memory(builder);
    if (builder->error->failed)
        return parts;
    const hlo_list part = {hlo_sizes(parts).items + 1, hlo_rank(parts) - 1};
    const int64_t size = part.items[dimension] * hlo_size(parts, 0);
    parts = hlo_transpose(builder, parts, moving_first(memory, part.count + 1, dimension));
    return hlo_reshape(builder, parts, hlo_list_with(memory, part, dimension, size));
}

hlo_instruction *hlo_by_rank(hlo_builder *builder, hlo_list table)
{
    if (hlo_list_all_are(table, table.items[0]))
        return hlo_scalar(builder, HLO_S32, (double)table.items[0]);
    arena *memory = hlo_builder_memory(builder);
    hlo_literal *values =
        hlo_literal_create(memory, hlo_array_shape(memory, HLO_S32, HLO_LIST(table.count)));
    for (int i = 0; i < table.count; i++)
        hlo_literal_set_real(values, i, (double)table.items[i]);
    hlo_instruction *all =
        hlo_build(builder, &(hlo_request){HLO_CONSTANT, .attributes.literal = values});
    hlo_instruction *rank = hlo_build(builder, &(hlo_request){HLO_REPLICA_ID});
    return hlo_reshape(builder, hlo_dynamic_slice(builder, all, HLO_OPERANDS(rank), HLO_LIST(1)),
                       HLO_NO_LIST);
}
