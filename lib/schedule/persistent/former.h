/* The phases in which a persistent kernel is formed, as the files of this folder share them. One
 * that returns false has left the reason in `refusal`. */
#pragma once

#include "schedule/kernels.h"
#include "schedule/persistent/kernel.h"

typedef struct {
    hlo_module *module;
    const plan *program;
    const gpu_target *target;
    arena *memory, *scratch;
    diagnostic *refusal;
    persistent_kernel *kernel;
    kernel_table copies;
    map buffers;         /* from the plan's buffers to the kernel's */
    plan_steps launches; /* the steps that run an inner kernel, at any depth */
} former;

/* Moves each buffer as near to the threads as it can be, and gives each step its scope (spaces.c).
 * Offsets in shared memory start from 0 for now, and `shared_bytes` is where they end. */
bool choose_spaces(former *forming, int64_t *shared_bytes);

/* Sizes the blocks and the grid, and lays out their memory around those bytes (launch.c). */
bool shape_launch(const former *forming, int64_t buffers_bytes);

/* Once the shared memory is known, bounds the registers (launch.c). */
void choose_residence(const former *forming);

/* Puts a barrier wherever a step could race with one before it (barriers.c). */
void place_barriers(const former *forming);

/* Gives the spare shared memory to what a block would read again on each trip (keep.c). */
void keep_weights(const former *forming);

/* Has a block ask ahead for the scanned inputs that it does not keep (prefetch.c). */
void plan_prefetches(const former *forming);

/* For those phases (form.c) */

plan_buffer *add_inner_buffer(const former *forming, plan_buffer buffer);

/* Ends the kernel with a copy of a buffer to its place in device memory, which is a result. */
bool add_final_copy(former *forming, const plan_buffer *result);

static inline bool inner_runs_in(const plan_step *step, scope_level level)
{
    return kind_runs_in(inner_problem(step)->kind, level);
}

/* Can each block run an inner kernel by itself? Not if its blocks talk through device memory. */
static inline bool is_repeatable(const plan_step *step)
{
    return inner_runs_in(step, SCOPE_BLOCK) && !step->kernel->scratch_bytes &&
           !step->kernel->counter_bytes;
}
