/* Packs buffers into one workspace, so that those that are never live together share memory. */
#pragma once

#include "schedule/plan.h"

/* Gives an offset to each buffer of the workspace that the steps use, and the plan its size. */
void pack_workspace(plan *program);

/* If no GPU of the plan's architecture could hold its workspace, words that say so and name the
 * largest array there. Otherwise NULL. */
const char *describe_oversized_workspace(arena *memory, const plan *program);

/* Where a buffer of a size may start after an offset: on a cache line unless it is small. */
int64_t aligned_offset(int64_t offset, int64_t bytes);
