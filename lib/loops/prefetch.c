/* A block takes its trips one at a time, so a load of a scanned input would hold up each of them
 * for as long as device memory takes to answer. It asks for the slices of later trips ahead of
 * time. */
#include "hlo/query.h"
#include "loops/crew.h"

enum { TRIPS_AHEAD = 4, CACHE_LINE_BYTES = 128, MOST_START_INSTRUCTIONS = 64 };

static const crew_array *array_of(const crew_step *step, const hlo_instruction *parameter)
{
    return step->arrays.items[parameter->attributes->number];
}

/* Can any thread work out a start index from its own registers, and in a few instructions? */
static bool is_known_to_all(const crew_step *step, const hlo_instruction *start, int *allowance)
{
    TRY(--*allowance >= 0 && hlo_rank(start) == 0);
    if (start->opcode == HLO_PARAMETER)
        return array_of(step, start)->home <= HOME_COORDINATE;
    FOR_EACH (operand, &start->operands)
        TRY(is_known_to_all(step, *operand, allowance));
    return true;
}

/* The operand in device memory that a slice is cut from, maybe by way of the crew's part; or NULL.
 */
static const hlo_instruction *sliced_operand(const crew_step *step, const hlo_instruction *slice)
{
    int allowance = MOST_START_INSTRUCTIONS;
    for (; slice->opcode == HLO_DYNAMIC_SLICE; slice = hlo_operand(slice, 0))
        for (int i = 1; i < slice->operands.count; i++)
            if (!is_known_to_all(step, hlo_operand(slice, i), &allowance))
                return NULL;
    return slice->opcode == HLO_PARAMETER && array_of(step, slice)->home == HOME_OPERAND ? slice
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

static void visit_steps(arena *memory, const resident_loop *loop, const crew_steps *steps)
{
    FOR_EACH (each, steps) {
        crew_step *step = *each;
        FOR_EACH (body, &step->bodies)
            visit_steps(memory, loop, body);
        if (!step->guest)
            continue;
        HLO_FOR_EACH_INSTRUCTION (slice, step->guest->fusion->called.items[0]) {
            const hlo_instruction *operand =
                hlo_scan_direction(slice) ? sliced_operand(step, slice) : NULL;
            if (operand && stride_of(slice, operand) &&
                hlo_shape_bytes(slice->shape) <= (int64_t)loop->threads * CACHE_LINE_BYTES)
                PUSH(memory, &step->prefetches,
                     (crew_prefetch){slice, TRIPS_AHEAD * stride_of(slice, operand)});
        }
    }
}

void plan_prefetches(arena *memory, const resident_loop *loop)
{
    if (loop->crew == REACH_BLOCK)
        visit_steps(memory, loop, &loop->steps);
}
