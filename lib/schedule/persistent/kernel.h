/* A persistent kernel is a part of the schedule that the device executes: a loop or a conditional,
 * with all that it nests, in one launch.
 *
 * Its steps are ordinary ones, with the device as their executor. Their kernels are inner kernels,
 * which the same threads run in turn, with barriers where there were launches. If a loop is
 * independent along some axes, it is cut there, and each part has a scope to itself. */
#pragma once

#include "kernel/layout.h"
#include "passes/loops/cut.h"
#include "schedule/plan.h"

struct persistent_kernel {
    scope_level scope; /* who runs one part */
    loop_cuts cuts;    /* the last varies fastest from part to part */
    int64_t part_count;
    const hlo_module *module; /* one part, fused for that scope */
    const hlo_shape *results; /* a tuple of the whole results, of all parts */

    VECTOR(plan_buffer *) buffers;
    plan_steps steps;

    /* For each result: the operand whose contents it must hold at the start, or -1. */
    int *starts_from;

    /* The kernel's last operands, after those that the loop had. */
    VECTOR(const hlo_literal *) constants;

    /* The launch. Inner kernels have the start of the shared memory, and the grid's barrier or the
     * parts' ballot has the start of the counters. */
    int64_t blocks;      /* on the target's own card */
    int64_t most_blocks; /* that a grid has a use for; 0 in the other scopes */
    int cluster;         /* the blocks of a cluster; likewise */
    int threads, shared_bytes;
    int least_resident;    /* blocks on a multiprocessor, for which registers have to leave room */
    int64_t scratch_bytes; /* of each part */
    int64_t counter_bytes;

    int64_t bytes_moved;        /* a byte counts once, however many trips touch it */
    double operations, seconds; /* estimates */
};

enum { INNER_SHARED_ALIGNMENT = 128 };

/* Parts that vote must all be resident, on any GPU. Each multiprocessor is made to hold
 * MOST_PERSISTENT_THREADS of them, and there are at least as many of those as a cluster needs. */
enum { MOST_VOTING_PARTS = MOST_CLUSTER_BLOCKS * MOST_PERSISTENT_THREADS };

typedef struct {
    hlo_module *module;  /* one part, fused for the scope; the kernel lives in its arena */
    const plan *program; /* its plan, which has the scope */
    loop_cuts cuts;
    const hlo_shape *results;
} persistent_request;

/* Gives the steps of a plan to the device. If the scope cannot run them, returns NULL and leaves
 * the reason in `refusal`. The estimates are left for the caller to fill in. */
persistent_kernel *form_persistent_kernel(const persistent_request *request, diagnostic *refusal);

/* Who has one copy of a buffer between them. A narrower scope than the kernel's has a copy for each
 * of its threads or blocks, which all compute the same. */
scope_level sharers_of(const persistent_kernel *kernel, const plan_buffer *buffer);

/* Over how many blocks a scope is spread, on the target's own card. */
int64_t blocks_of(const persistent_kernel *kernel, scope_level scope);

/* The blocks that a multiprocessor holds, if each thread has the registers of the largest block's.
 */
int most_resident_blocks(int threads, int shared_bytes, const gpu_target *target);

/* Of the buffer at a position, by one run of a step. */
int64_t bytes_touched(const plan_step *step, int position);

/* May the buffer at a position be the source of cp.async, which reads only device memory? */
bool feeds_panel(const plan_step *step, int position);

hlo_list part_sizes(arena *memory, buffer_part part);

static inline const kernel_problem *inner_problem(const plan_step *step)
{
    return &step->kernel->layout->problem;
}
