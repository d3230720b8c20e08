/* What roles.c and copy_warps.c need of the stages that pipeline.c keeps. */
#pragma once

#include "llvm/kernels/matrix/pipeline.h"

enum { PRODUCER_THREADS = WARPGROUP_WARPS * WARP_SIZE };

static inline bool is_filled_by(const panel_plan *planned, load_path fill)
{
    return planned->fill == fill && !planned->is_kept;
}

static inline bool has_fill(const pipeline_plan *planned, load_path fill)
{
    for (int i = 0; i < planned->panel_count; i++)
        if (is_filled_by(&planned->panels[i], fill))
            return true;
    return false;
}

static inline bool has_issuer(const pipeline_plan *planned)
{
    return planned->tensor_memory.columns > 0;
}

static inline bool has_any_copies(const pipeline_plan *planned)
{
    return planned && (has_fill(planned, LOAD_CP_ASYNC) || has_any_copies(planned->next));
}

/* The threads that fill one stage together, where TMA does not do it alone. */
static inline int team_threads(const pipeline_plan *planned)
{
    return planned->copy_warps ? planned->copy_warps / planned->copy_teams * WARP_SIZE
                               : PRODUCER_THREADS;
}

typedef enum { FULL, EMPTY } stage_state;

/* Of the stage that a step has, counted through all sweeps. */
LLVMValueRef stage_barrier(const pipeline *self, stage_state state, ir_value count);
void await_stage(const pipeline *self, stage_state state, ir_value count);

/* One thread arrives at a step's stage, and starts TMA for those of its panels that have a bit. */
void load_mapped_panels(const pipeline *self, const panel_job *jobs, ir_value count,
                        unsigned panels);

/* All copy warps come to every step, and the team whose turn it is fills it (copy_warps.c). */
void feed_step_by_copy_warps(const pipeline *self, panel_job *jobs, ir_value count);

/* One thread initialises the barriers of all the kernel's pipelines, or invalidates them. */
void initialise_stages(pipeline self);
void invalidate_stages(pipeline self);

/* By how many steps a producer announces its copies late; and what it does after its last sweep. */
int copy_lag(const pipeline_plan *planned);
void finish_feeding(const pipeline *self);

/* A block must stay while another of its cluster may still arrive on its barriers. So its producer
 * ends by waiting until every stage is empty, which takes no fence, as a cluster's barrier would.
 */
void await_all_releases(const pipeline *self);
