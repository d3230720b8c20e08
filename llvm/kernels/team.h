/* How the members of a team combine their totals: by shuffles within a warp, through shared memory
 * within a block, and through scratch memory among blocks. The order is fixed at each level, so
 * results repeat bit for bit. All threads of a block must come to these calls together. */
#pragma once

#include "kernel/team.h"
#include "llvm/element/reduction.h"
#include "llvm/kernels/frame.h"

typedef struct {
    const kernel_frame *at;
    const team_tiling *tiling;
    const index_expression *member, *number; /* this thread's in its team, and its team's */
    int shared_offset;                       /* of what no reduce has taken yet */
    bool has_met_cluster;
} team;

team team_of_thread(const kernel_frame *at, const team_tiling *tiling);

/* A reduce under way. Its values come as `count` totals, each of all the reduce's results. */
typedef struct {
    const hlo_instruction *reduce;
    int results, count;
    const ir_value *start; /* one total */
    carried_values carried;
    LLVMValueRef *in_shared;  /* for each result, where warps exchange it */
    LLVMValueRef *in_cluster; /* and where the blocks of a cluster do */
} running_reduce;

typedef VECTOR(running_reduce) running_reduces;

/* Starts each total at the initial value. A reduce has shared memory of its own, so that one
 * barrier serves all that are combined together. */
running_reduce team_start(team *threads, const hlo_instruction *reduce);

/* The elements of a reduce's operands at some points, in the order that the next call takes. */
ir_value *team_terms(const running_reduce *running, element_emitter *emitter, tile_layout layout);

/* Takes terms into the totals. Each total has `steps` of them, which `terms` lists step by step,
 * and which it overwrites. A step is left out where its condition fails. */
void team_accumulate(const team *threads, const running_reduce *running, ir_value *terms, int steps,
                     const index_expression *const *conditions);

/* The same from the points of the terms. Where those are products that need no rounding, steps with
 * one condition are a chain of multiply-adds. */
void team_take_steps(const team *threads, const running_reduce *running, tile_layout layout,
                     const index_expression *const *conditions);

/* Leaves the team's totals in every member. The team must be in one block. */
void team_share(const team *threads, running_reduces reduces);

/* The same for a team that spans a cluster, in which this block has the rank `split`. */
void team_share_in_cluster(team *threads, running_reduces reduces, const index_expression *split);

/* Calls `finish` in just one member, which has the team's totals. No block waits for another: the
 * one that comes last to a node of the tree goes on from there. */
void team_conclude(const team *threads, running_reduces reduces, const index_expression *group,
                   const index_expression *split,
                   void (*finish)(void *context, running_reduces reduces), void *context);
