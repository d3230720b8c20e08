/* Rebuilds sinks of a region in the canonical form of kernel/attention/match.h, as sweeps that each
 * make their own scores. Nothing uses a sweep until all of the region's are committed. */
#pragma once

#include "fusion/attention/ceiling.h"
#include "fusion/attention/commit.h"
#include "kernel/matrix/operand.h"

/* What the sweeps of one region share. */
typedef struct {
    score_region region;
    hlo_builder builder;
    index_context *indices;
    score_ceiling ceiling;
    const bool *follows_maximum; /* by instruction id */
    map reciprocals;             /* from the sum of the softmax */
    sweep_drafts drafts;
} region_rewrite;

/* Both add a draft, and set `is_swept` in the sinks that it has. */

/* The maximum, with each sum and the first dot that can be kept up to date as it runs. False if the
 * region has no softmax. */
bool sweep_with_softmax(region_rewrite *rewrite);

/* Sinks that take the softmax's maximum and sums from memory. They sum over the same role as the
 * first, but for one product that may sum over the other. */
void sweep_again(region_rewrite *rewrite, region_sink *const *sinks, int count);
