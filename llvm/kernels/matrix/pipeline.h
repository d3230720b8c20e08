/* The multistage pipeline, which brings panels into shared memory ahead of the warps that multiply
 * them. It has two forms:
 *
 * - All warps do both. They start cp.async for a later step, then multiply the step at hand, with
 *   one barrier between steps.
 * - A producer warpgroup does nothing but fill stages. Each stage has an mbarrier that says it is
 * full, and one that says it is empty again in all the blocks of the cluster.
 *
 * A kernel is written once for both: see `pipeline_run`. */
#pragma once

#include "llvm/kernels/matrix/panel.h"
#include "llvm/kernels/matrix/steps.h"

typedef struct {
    const kernel_frame *at;
    const pipeline_plan *planned;
    const index_expression *rank; /* of the block in its cluster */

    /* Among the threads in the present role. */
    const index_expression *thread, *warp, *lane;
    const index_expression *drives_tma; /* in a producer: a condition that holds in one thread */
    int threads;
    bool is_producer, is_epilogue_warp, is_prologue_warp;
    bool is_issuer;         /* of tcgen05. It counts as a producer, since it holds no results */
    ir_value tensor_memory; /* the address of the block's */
    ir_variable taken;      /* with a producer: steps so far, in all sweeps */
    ir_variable
        handed; /* with epilogue warps or an issuer: tiles that they have been given so far */

    /* A bit for each panel that `pipeline_feed_early` has loaded, and for how many steps. */
    unsigned early_panels;
    ir_value early_steps;
} pipeline;

/* Calls `emit` for each role that the block's threads have. Each must make the same sweeps. */
void pipeline_run(const kernel_frame *at, const pipeline_plan *planned,
                  void (*emit)(pipeline *self, void *context), void *context);

/* For one warp, ahead of that: initialises the mbarriers, and returns the role of a producer that
 * may call `pipeline_feed_early`. */
pipeline pipeline_start_ahead(const kernel_frame *at, const pipeline_plan *planned);

/* Some steps in a row. Each panel starts from its origin at step 0, and moves on by its own size.
 */
typedef struct {
    operand_place origins[MAX_PIPELINE_PANELS];
    int64_t step_count;    /* that the operands have */
    ir_value first, limit; /* the steps to take: u32 */
    step_digits taken;     /* if those two count only some of the steps */

    /* wgmma may still be reading a stage when its step ends, but not when the next one does. The
     * kernel then calls `pipeline_release_last` once it has waited for it. */
    bool overlaps_steps;

    /* For a producer, if set: the condition that the stages have all but the first panel already.
     */
    const index_expression *has_columns;
} main_loop;

/* The producer's part in a sweep. */
void pipeline_feed(pipeline *self, const main_loop *sweep);

/* Before its first sweep: starts some of the panels that TMA loads, or with no producer cp.async,
 * for as many of that sweep's steps as start together. `panels` has a bit for each. */
void pipeline_feed_early(pipeline *self, const main_loop *sweep, unsigned panels);

/* The part of the warps that multiply. */
typedef struct {
    const index_expression *number;
    LLVMValueRef base; /* of the stage */

    const main_loop *sweep;
    ir_loop loop;
    const index_expression *is_wanted; /* this and the rest are of the step being filled */
    panel_job jobs[MAX_PIPELINE_PANELS];
    ir_value *computed[MAX_PIPELINE_PANELS];
    double started; /* the share of its copies */
} pipeline_step;

pipeline_step pipeline_begin(pipeline *self, const main_loop *sweep);
void pipeline_end(pipeline *self, pipeline_step *step);

/* Where the warps that multiply also copy, they may start so many parts before the step ends. */
void pipeline_start_copies(const pipeline *self, pipeline_step *step, int parts, int of);

#define PIPELINE_FOR(self, step, sweep)                                         \
    for (pipeline_step step = pipeline_begin(self, sweep); (step).loop.is_open; \
         pipeline_end(self, &(step)))

panel pipeline_panel(const pipeline *self, const pipeline_step *step, int number);

void pipeline_release_last(pipeline *self);

/* With a producer, a kernel may write its own loop. To take the next stage is to wait for it, and
 * then to advance. Stages are then known by their age, which is 1 for the one taken last. */
void pipeline_take(pipeline *self);
void pipeline_await(const pipeline *self);
void pipeline_advance(pipeline *self);
LLVMValueRef pipeline_stage(const pipeline *self, int age);
void pipeline_release(pipeline *self, int age);

/* The same role in one of the pipelines that follow by `next`. */
pipeline pipeline_beside(const pipeline *self, const pipeline_plan *planned);

/* The warps that multiply fill a panel outside the pipeline. It is ready in their first step, if
 * they call `pipeline_await_own` first. */
void pipeline_fill_own(pipeline *self, panel target, operand_place origin);
void pipeline_await_own(pipeline *self);

/* Between sweeps, for all roles: does a condition hold in any thread? */
ir_value pipeline_any(const pipeline *self, ir_value condition);

void pipeline_barrier(const pipeline *self); /* of the warps that multiply */

/* After the last sweep, waits until the pipeline's memory is free for other uses. */
void pipeline_vacate(pipeline *self);

/* With epilogue warps, the staging memory goes back and forth between them and the warps that
 * multiply, which have it first. Either role waits for it, and passes it on. */
void pipeline_await_staging(const pipeline *self);
void pipeline_pass_staging(pipeline *self);

/* The whole work of the prologue warps; and the wait for it, which may be repeated. */
void pipeline_take_prologue(const pipeline *self);
void pipeline_await_prologue(const pipeline *self);
