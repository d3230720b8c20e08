#include "schedule/resident.h"

void tile_resident(arena *memory, plan_kernel *kernel, plan_tiling *tiling,
                   const kernel_scope *scope)
{
    (void)memory, (void)scope;
    const resident_loop *loop = tiling->analysis.findings;
    kernel->blocks = loop->blocks;
    kernel->threads = loop->threads;
    kernel->shared_bytes = loop->shared_bytes;
    kernel->scratch_bytes = loop->scratch_bytes * loop->crew_count;
    kernel->counter_bytes = loop->counter_bytes;
    kernel->is_cooperative = loop->crew == REACH_GRID;
}
