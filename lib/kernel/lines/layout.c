#include "kernel/lines/layout.h"

#include "base/integer.h"

int reserve_shared(plan_kernel *kernel, int64_t bytes)
{
    const int offset = kernel->shared_bytes;
    kernel->shared_bytes += (int)round_up(bytes, WIDEST_ACCESS_BYTES);
    return offset;
}

int unrollable_elements(const kernel_problem *problem, int wanted)
{
    int elements = 1;
    while (2 * elements <= wanted && 2 * elements * problem->code_size <= MAX_UNROLLED_CODE_SIZE)
        elements *= 2;
    return elements;
}

void offer_unrollings(const kernel_problem *problem, int wanted, int least, config_list *list)
{
    const int most = unrollable_elements(problem, wanted);
    for (int elements = most;
         elements == most || (list->wants_all && elements >= maximum(least, most / 2));
         elements /= 2) {
        const int vector = (int)minimum(problem->vector, elements);
        offer_config(list, (kernel_config){.vector = vector, .unroll = elements / vector});
    }
}

void plan_look_back(plan_kernel *kernel, look_back_plan *looking)
{
    for (int64_t members = looking->tiles; members > 1; looking->levels++) {
        members = ceiling_divide(members, looking->fan_in);
        looking->groups += members;
    }
    const int entry_bytes = looking->columns * looking->words * hlo_type_bytes(looking->word_type);
    const int64_t groups = looking->chains * looking->groups;
    looking->group_bytes = (int)round_up(
        (minimum(looking->fan_in, looking->tiles) - 1) * entry_bytes, WIDEST_ACCESS_BYTES);
    looking->visits_offset = WIDEST_ACCESS_BYTES;
    looking->entries_offset =
        round_up(looking->visits_offset + groups * hlo_type_bytes(HLO_U32), (int64_t)SECTOR_BYTES);
    looking->turn_offset = reserve_shared(kernel, hlo_type_bytes(HLO_U32));
    kernel->blocks = looking->chains * looking->tiles;
    kernel->counter_bytes = looking->entries_offset + groups * looking->group_bytes;
    kernel->work.handshakes = 1 + 0.5 * looking->levels;
    kernel->bytes_moved += 2 * kernel->counter_bytes;
}
