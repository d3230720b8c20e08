/* Turns the plan of a loop into the steps of a crew, and says what those would cost. */
#pragma once

#include "loops/cut.h"

static inline scope_level crew_scope(crew_reach crew)
{
    return crew == REACH_THREAD ? SCOPE_THREAD : crew == REACH_BLOCK ? SCOPE_BLOCK : SCOPE_GRID;
}

/* `module` is the loop, cut by `cuts` and fused for that view of `device`, and `program` its plan.
 * Returns NULL if the crew cannot run it. All lives in the module's arena. */
resident_loop *form_crew(hlo_module *module, const plan *program, crew_reach crew, loop_cuts cuts,
                         const device_model *device);

/* Puts a barrier wherever a step could race with one before it (barriers.c). */
void place_barriers(arena *scratch, resident_loop *loop);

/* Gives a formed crew's spare shared memory to what it would read again on each trip (keep.c). */
void keep_weights(arena *memory, arena *scratch, resident_loop *loop, const device_model *device);

/* Has a block ask ahead for the scanned inputs that it does not keep (prefetch.c). */
void plan_prefetches(arena *memory, const resident_loop *loop);

/* Estimates, which only rank choices (cost.c) */

/* How often a step's body runs, on average. */
double runs_of(plan_step_kind kind, int64_t trip_count, int body_count);

typedef struct {
    double seconds;
    double overhead; /* the part of that which goes on launches and on decisions */
    double operations;
} launch_estimate;

/* A plan as it is: one launch after another. */
launch_estimate estimate_launches(const plan *program);

double estimate_crew(const resident_loop *loop, const device_model *device);

/* No crew can do some operations in less. */
double least_crew_seconds(double operations, crew_reach crew, int64_t crew_count,
                          const device_model *device);

/* For the steps' users */

static inline const fusion_analysis *guest_analysis(const crew_step *step)
{
    return &step->guest->tiling->analysis;
}

/* A guest's arrays are its operands, and then those that it writes. */
static inline bool guest_writes(const crew_step *step, int position)
{
    return step->guest && position >= step->guest->operand_count;
}

/* Of the array at a position, by one run of a step. */
static inline int64_t bytes_touched(const crew_step *step, int position)
{
    const int64_t whole = step->arrays.items[position]->bytes;
    const fusion_analysis *analysis = step->guest ? guest_analysis(step) : NULL;
    if (analysis && !guest_writes(step, position))
        return analysis->operands[position].bytes_read;
    if (!analysis || analysis->kind != KERNEL_UPDATE)
        return whole;
    const int64_t updated =
        analysis->elements * hlo_type_bytes(hlo_type_of(*analysis->outputs.items));
    return updated < whole ? updated : whole;
}

static inline bool is_in_device_memory(const crew_array *array)
{
    return array->home >= HOME_OPERAND;
}
