/* The sizes of a run: checking them, choosing the tier that serves them, and telling the kernels.
 */
#include "runtime/instance.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It wraps and never traps, since it also runs on sizes that a requirement is about to refuse. */
static int64_t apply(int64_t operation, int64_t x, int64_t y)
{
    const int64_t divisor = y > 0 ? y : 1;
    switch (operation) {
    case HLO2PTX_ADD: return (int64_t)((uint64_t)x + (uint64_t)y);
    case HLO2PTX_MULTIPLY: return (int64_t)((uint64_t)x * (uint64_t)y);
    case HLO2PTX_QUOTIENT: return x / divisor - (x % divisor < 0);
    case HLO2PTX_REMAINDER: return x % divisor + (x % divisor < 0 ? divisor : 0);
    case HLO2PTX_MINIMUM: return x < y ? x : y;
    default: return x < y;
    }
}

static hlo2ptx_status refuse(const hlo2ptx_entry *entry, const hlo2ptx_requirement *broken,
                             const int64_t *values)
{
    error_message message = {""};
    size_t length = 0;
    for (const char *next = broken->message; *next && length + 1 < sizeof message.text; next++) {
        char *end = (char *)next;
        const unsigned long number = *next == '{' ? strtoul(next + 1, &end, 10) : 0;
        if (end <= next + 1 || *end != '}' || number >= (unsigned long)broken->value_count) {
            message.text[length++] = *next;
            continue;
        }
        snprintf(message.text + length, sizeof message.text - length, "%lld",
                 (long long)values[broken->values[number]]);
        length = strlen(message.text);
        next = end;
    }
    return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT, "%s: %s", entry->name, message.text);
}

static hlo2ptx_status evaluate(const hlo2ptx_entry *entry, const int64_t *sizes, int64_t *values)
{
    for (int64_t i = 0; i < entry->size_count; i++) {
        const hlo2ptx_size *size = &entry->sizes[i];
        if (sizes[i] < size->least || sizes[i] > size->greatest)
            return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                                "%s: %s is %lld, and must be from %lld to %lld", entry->name,
                                size->name, (long long)sizes[i], (long long)size->least,
                                (long long)size->greatest);
    }
    const hlo2ptx_sizing *sizing = entry->sizing;
    for (int64_t i = 0; i < sizing->formula_count; i++) {
        const hlo2ptx_formula *each = &sizing->formulas[i];
        values[i] = each->operation == HLO2PTX_CONSTANT ? each->left
                    : each->operation == HLO2PTX_FREE_SIZE
                        ? sizes[each->left]
                        : apply(each->operation, values[each->left], values[each->right]);
    }
    for (int64_t i = 0; i < sizing->requirement_count; i++)
        if (!values[sizing->requirements[i].condition])
            return refuse(entry, &sizing->requirements[i], values);
    return HLO2PTX_OK;
}

/* Both take the values of the entry's formulas, which an array that is static does not read. */
static int64_t size_of(const hlo2ptx_entry *entry, const int64_t *values, int64_t position,
                       int64_t axis)
{
    return hlo2ptx_varies(entry, position) ? values[entry->sizing->array_sizes[position][axis]]
                                           : entry->arrays[position]->sizes[axis];
}

static int64_t bytes_of(const hlo2ptx_entry *entry, const int64_t *values, int64_t position)
{
    const hlo2ptx_array *array = entry->arrays[position];
    int64_t bytes = array->bytes;
    for (int64_t i = 0; bytes && i < array->rank && hlo2ptx_varies(entry, position); i++)
        bytes = bytes / array->sizes[i] * size_of(entry, values, position, i);
    return bytes;
}

/* For the application. An axis of -1 asks for the bytes. */
static int64_t measure(const hlo2ptx_entry *entry, const int64_t *sizes, int64_t position,
                       int64_t axis)
{
    if (!entry || (entry->sizing && !sizes) || position < 0 || position >= array_count(entry) ||
        axis < -1 || axis >= entry->arrays[position]->rank) {
        hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT, "there is no such entry, array or axis to measure");
        return -1;
    }
    int64_t values[1 + (entry->sizing ? entry->sizing->formula_count : 0)];
    if (entry->sizing && evaluate(entry, sizes, values) != HLO2PTX_OK)
        return -1;
    return axis < 0 ? bytes_of(entry, values, position) : size_of(entry, values, position, axis);
}

int64_t hlo2ptx_array_size(const hlo2ptx_entry *entry, const int64_t *sizes, int64_t position,
                           int64_t axis)
{
    return measure(entry, sizes, position, axis < 0 ? -2 : axis);
}

int64_t hlo2ptx_array_bytes(const hlo2ptx_entry *entry, const int64_t *sizes, int64_t position)
{
    return measure(entry, sizes, position, -1);
}

/* Loading */

hlo2ptx_status hlo2ptx_sizes_open(hlo2ptx_runner *runner)
{
    const hlo2ptx_entry *entry = runner->entry;
    const int64_t formulas = entry->sizing ? entry->sizing->formula_count : 0;
    runner->bytes =
        calloc((size_t)(array_count(entry) + formulas + runner->variant->run_size_count + 1),
               sizeof *runner->bytes);
    if (!runner->bytes)
        return hlo2ptx_fail_for_memory();
    runner->values = runner->bytes + array_count(entry);
    runner->run_sizes = runner->values + formulas;
    for (int64_t i = 0; i < array_count(entry); i++)
        runner->bytes[i] = entry->arrays[i]->bytes;
    return runner->variant->run_size_count
               ? GPU_CALL(runner->gpu, "find a kernel", find_function, &runner->size_setter,
                          runner->module, HLO2PTX_SIZE_SETTER)
               : HLO2PTX_OK;
}

/* Running */

static bool is_within_ceilings(const hlo2ptx_entry *tier, const int64_t *sizes)
{
    for (int64_t i = 0; i < tier->size_count; i++)
        if (sizes[i] > tier->sizing->ceilings[i])
            return false;
    return true;
}

const hlo2ptx_entry *hlo2ptx_tier_for(const hlo2ptx_entry *entry, const int64_t *sizes)
{
    const hlo2ptx_entry *chosen = entry;
    while (entry->sizing && (entry = entry->sizing->narrower))
        chosen = is_within_ceilings(entry, sizes) ? entry : chosen;
    return chosen;
}

hlo2ptx_status hlo2ptx_take_sizes(hlo2ptx_runner **runner, void *const *arrays)
{
    const hlo2ptx_entry *entry = (*runner)->entry;
    if (!entry->sizing)
        return HLO2PTX_OK;
    int64_t sizes[entry->size_count];
    memcpy(sizes, (const void *)(arrays + array_count(entry)), sizeof sizes);
    PROPAGATE(evaluate(entry, sizes, (*runner)->values));
    const hlo2ptx_entry *tier = hlo2ptx_tier_for(entry, sizes);
    *runner = hlo2ptx_runner_of((*runner)->instance, tier);
    if (tier != entry)
        PROPAGATE(evaluate(tier, sizes, (*runner)->values));
    for (int64_t i = 0; i < array_count(tier); i++)
        (*runner)->bytes[i] = bytes_of(tier, (*runner)->values, i);
    return HLO2PTX_OK;
}

/* A captured run may be launched at any time, so after one the device's values are never known. */
hlo2ptx_status hlo2ptx_pass_sizes(hlo2ptx_runner *runner)
{
    const hlo2ptx_variant *variant = runner->variant;
    runner->was_captured |= runner->is_captured;
    bool is_current = runner->has_passed_sizes && !runner->was_captured;
    for (int64_t i = 0; i < variant->run_size_count; i++) {
        is_current &= runner->run_sizes[i] == runner->values[variant->run_sizes[i]];
        runner->run_sizes[i] = runner->values[variant->run_sizes[i]];
    }
    if (is_current || variant->run_size_count == 0)
        return HLO2PTX_OK;
    const hlo2ptx_status status =
        GPU_CALL(runner->gpu, "pass the sizes", launch, runner->size_setter, 1, 1, 1, 1, 1, 1, 0,
                 runner->stream, (void *[]){runner->run_sizes}, NULL);
    runner->has_passed_sizes = status == HLO2PTX_OK;
    return status;
}

size_t hlo2ptx_copied_bytes(const hlo2ptx_runner *runner, const hlo2ptx_command *copy)
{
    const hlo2ptx_buffer *ends = &runner->variant->buffers[copy->first_buffer];
    int64_t bytes = ends->bytes;
    for (int i = 0; i < 2; i++)
        if (ends[i].base >= 0 && runner->bytes[ends[i].base] < bytes)
            bytes = runner->bytes[ends[i].base];
    return (size_t)bytes;
}
