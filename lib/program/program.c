#include "program/program.h"

#include "base/integer.h"
#include "schedule/overlap.h"

bool host_needs_nccl(const host_program *program)
{
    FOR_EACH (entry, &program->entries)
        if (plan_communicates(&entry->variants.items[0].program->steps))
            return true;
    return false;
}

int64_t host_workspace_bytes(const host_program *program)
{
    int64_t most = 0;
    FOR_EACH (entry, &program->entries)
        FOR_EACH (variant, &entry->variants)
            most = maximum(most, variant->program->workspace_bytes);
    return most;
}

int64_t host_weight_bytes(const host_program *program)
{
    int64_t most = 0;
    FOR_EACH (each, &program->preparations)
        most = maximum(most, each->split.bytes);
    return most;
}

const char *entry_label(arena *memory, const host_entry *entry)
{
    return entry->tier_name ? arena_format(memory, "%s.%s", entry->name, entry->tier_name)
                            : entry->name;
}
