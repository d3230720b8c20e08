/* The checks on the pointers that a run is given. */
#include "runtime/instance.h"

#include <string.h>

static const char *name_of(const hlo2ptx_entry *entry, int64_t base)
{
    return base == HLO2PTX_IN_WORKSPACE ? "the workspace" : entry->arrays[base]->name;
}

static bool is_written(const hlo2ptx_entry *entry, const memory_span *span)
{
    return span->base == HLO2PTX_IN_WORKSPACE || span->base >= entry->parameter_count;
}

/* Shell's sort, since qsort may allocate. */
static void sort_by_start(memory_span *spans, int64_t count)
{
    for (int64_t gap = count / 3 + 1;; gap = gap / 3 + 1) {
        for (int64_t i = gap; i < count; i++) {
            const memory_span moving = spans[i];
            int64_t at = i;
            for (; at >= gap && spans[at - gap].start > moving.start; at -= gap)
                spans[at] = spans[at - gap];
            spans[at] = moving;
        }
        if (gap == 1)
            return;
    }
}

/* In order of address, a span can only meet the earlier one that reaches furthest. If that one is
 * only read, it hides no written one, or those two would have met already. */
static hlo2ptx_status check_overlaps(const hlo2ptx_entry *entry, memory_span *spans, int64_t count)
{
    sort_by_start(spans, count);
    const memory_span *furthest = spans;
    for (const memory_span *span = spans + 1; span < spans + count; span++) {
        if (span->start < furthest->end && (is_written(entry, span) || is_written(entry, furthest)))
            return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                                "%s: %s overlaps %s, and only parameters, or a pair that the "
                                "header lists given as one pointer, may share memory",
                                entry->name, name_of(entry, furthest->base),
                                name_of(entry, span->base));
        if (span->end > furthest->end)
            furthest = span;
    }
    return HLO2PTX_OK;
}

static memory_span span_of(const void *pointer, int64_t bytes, int64_t base)
{
    return (memory_span){(uintptr_t)pointer, (uintptr_t)pointer + (uintptr_t)bytes, base};
}

static hlo2ptx_status check_arrays(hlo2ptx_runner *runner, void *const *arrays, bool on_device)
{
    const hlo2ptx_entry *entry = runner->entry;
    int64_t count = 0;
    for (int64_t i = 0; i < array_count(entry); i++) {
        const hlo2ptx_array *array = entry->arrays[i];
        if (runner->bytes[i] == 0)
            continue;
        if (!arrays[i])
            return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT, "%s: %s is NULL", entry->name,
                                array->name);
        if (on_device && gpu_address(arrays[i]) % HLO2PTX_ALIGNMENT)
            return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT, "%s: %s is not aligned to %d bytes",
                                entry->name, array->name, HLO2PTX_ALIGNMENT);
        const bool gives_way_to_result =
            i < entry->parameter_count && array->alias >= 0 && arrays[array->alias] == arrays[i];
        if (!gives_way_to_result)
            runner->spans[count++] = span_of(arrays[i], runner->bytes[i], i);
    }
    if (on_device && runner->variant->workspace_bytes)
        runner->spans[count++] = span_of(runner->instance->workspace,
                                         runner->variant->workspace_bytes, HLO2PTX_IN_WORKSPACE);
    return check_overlaps(entry, runner->spans, count);
}

/* Most callers pass the same pointers every time, and pay for one comparison. */
hlo2ptx_status hlo2ptx_check_device_arrays(hlo2ptx_runner *runner, void *const *arrays)
{
    const size_t size =
        (size_t)(array_count(runner->entry) + runner->entry->size_count) * sizeof *arrays;
    if (runner->has_accepted && memcmp(runner->accepted, arrays, size) == 0)
        return HLO2PTX_OK;
    PROPAGATE(check_arrays(runner, arrays, true));
    memcpy(runner->accepted, arrays, size);
    runner->has_accepted = true;
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_check_host_arrays(hlo2ptx_runner *runner, void *const *arrays)
{
    return check_arrays(runner, arrays, false);
}
