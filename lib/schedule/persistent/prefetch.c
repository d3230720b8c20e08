/* A block takes its trips one at a time, so a load of a scanned input would hold up each of them
 * for as long as device memory takes to answer. It asks for the slices of later trips ahead of
 * time. */
#include "hlo/query.h"
#include "schedule/persistent/former.h"

enum { TRIPS_AHEAD = 4, MOST_START_INSTRUCTIONS = 64 };

static const plan_buffer *array_of(const plan_step *step, const hlo_instruction *parameter)
{
    return step->buffers.items[parameter->attributes->number];
}

/* Can any thread work out a start index from its own registers, and in a few instructions? */
static bool is_known_to_all(const plan_step *step, const hlo_instruction *start, int *allowance)
{
    REQUIRE(--*allowance >= 0 && hlo_rank(start) == 0);
    if (start->opcode == HLO_PARAMETER)
        return array_of(step, start)->space == SPACE_REGISTERS ||
               array_of(step, start)->space == SPACE_COORDINATE;
    FOR_EACH (operand, &start->operands)
        REQUIRE(is_known_to_all(step, *operand, allowance));
    return true;
}

/* The operand in device memory that a slice is cut from, maybe by way of a part of it; or NULL. */
static const hlo_instruction *sliced_operand(const plan_step *step, const hlo_instruction *slice)
{
    int allowance = MOST_START_INSTRUCTIONS;
    for (; slice->opcode == HLO_DYNAMIC_SLICE; slice = hlo_operand(slice, 0))
        for (int i = 1; i < slice->operands.count; i++)
            if (!is_known_to_all(step, hlo_operand(slice, i), &allowance))
                return NULL;
    return slice->opcode == HLO_PARAMETER && array_of(step, slice)->space == SPACE_OPERAND ? slice
                                                                                           : NULL;
}

/* The elements of the operand between one trip's slice and the next's. */
static int64_t stride_of(const hlo_instruction *slice, const hlo_instruction *operand)
{
    int64_t stride = hlo_scan_direction(slice);
    for (int i = hlo_rank(slice) - 1; i >= 0; stride *= hlo_size(operand, i--))
        if (hlo_size(slice, i) < hlo_size(hlo_operand(slice, 0), i))
            return stride * hlo_size(slice, i);
    return 0;
}

static void plan_step_prefetches(const former *forming, plan_step *step)
{
    const int64_t most_bytes = (int64_t)forming->kernel->threads * CACHE_LINE_BYTES;
    HLO_FOR_EACH_INSTRUCTION (slice, step->kernel->fusion->called.items[0]) {
        const hlo_instruction *operand =
            hlo_scan_direction(slice) ? sliced_operand(step, slice) : NULL;
        if (operand && stride_of(slice, operand) && hlo_shape_bytes(slice->shape) <= most_bytes)
            PUSH(
                forming->memory, &step->device.prefetches,
                (slice_prefetch){.slice = slice, .ahead = TRIPS_AHEAD * stride_of(slice, operand)});
    }
}

void plan_prefetches(const former *forming)
{
    if (scope_is_local(&forming->program->scope))
        FOR_EACH (step, &forming->launches)
            plan_step_prefetches(forming, *step);
}
