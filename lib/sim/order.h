/* Which accesses happen before which, within a cluster. Time advances at each release, and an
 * access is stamped with the time. A clock has an entry for each warp, and one for the copy engine:
 * that agent's accesses before that time are known to be done. A barrier of the whole cluster just
 * raises the floor, below which everything is done. */
#pragma once

#include "sim/machine.h"

enum { TICK = 4 }; /* the low bits of a stamp are free for flags */

INLINE bool is_ordered(const warp *w, uint32_t time, int agent)
{
    return time < w->cluster->floor || time < w->seen[agent];
}

INLINE int copy_engine(const launch *l)
{
    return l->cluster_warps;
}

/* In a kernel with tcgen05, each warp has a second agent, which does its products and copies. */
INLINE int tensor_engine(const warp *w)
{
    return copy_engine(w->cluster->launch) + 1 + w->number;
}

INLINE bool is_tensor_engine(const launch *l, int agent)
{
    return agent > copy_engine(l);
}

INLINE int clock_entries(const launch *l)
{
    return copy_engine(l) + 1 + (l->request.kernel->tensor_group ? l->cluster_warps : 0);
}

/* Whether a barrier of a whole block leaves nothing unordered. */
INLINE bool barriers_raise_floor(const launch *l)
{
    return l->cluster_blocks == 1 && !l->request.kernel->tensor_group;
}

INLINE uint32_t order_tick(cluster *c)
{
    return c->now += TICK;
}

void order_release(warp *w, uint32_t *clock);
void order_acquire(warp *w, const uint32_t *clock);
/* A relaxed signal releases what fences have. */
void order_pass_on_fences(const cluster *c, uint32_t *clock);
/* Lets wgmma and bulk copies see the stores that happen before this. */
void order_proxy_fence(warp *w);
/* Acquires, releases or both, in the scope that the flags give. */
void order_fence(warp *w, uint32_t flags);
