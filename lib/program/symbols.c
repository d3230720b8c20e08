#include "program/symbols.h"

#include "base/map.h"

#include <hlo2ptx/runtime.h>
#include <inttypes.h>

static void describe_array(const signature_array *array, text *out)
{
    text_format(out, " %s '%s' %d ", array->field, array->path ? array->path : "", array->alias);
    hlo_shape_print(array->shape, out);
    hlo_list_print(array->boxes.whole_sizes, "[]", out);
    hlo_list_print(array->boxes.starts, "[]", out);
}

const char *symbol_suffix(arena *memory, const host_program *program)
{
    text all = {.memory = arena_create()};
    text_format(&all, "%d %" PRId64, HLO2PTX_ABI_VERSION, program->rank_count);
    FOR_EACH (entry, &program->entries) {
        if (entry->tier_name)
            continue;
        text_format(&all, "\n%s %d", entry->name, entry->interface.parameter_count);
        FOR_EACH (array, &entry->interface.arrays)
            describe_array(array, &all);
        for (int i = 0; entry->interface.sizes && i < entry->interface.sizes->free.count; i++)
            text_format(&all, " %s", entry->interface.size_fields[i]);
    }
    const uint64_t digest = hash_bytes(0, all.characters, all.length);
    arena_destroy(all.memory);
    return arena_format(memory, "_for_header_%016" PRIx64, digest);
}
