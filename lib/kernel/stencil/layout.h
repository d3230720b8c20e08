/* A thread's register tile is `rows` down, `columns` across, and a `vector` along the minor
 * dimension, which is 1 if that is the one across. A `team` of threads lies along the minor
 * dimension, and the next team lies below it, so that a block finds most of its lines in L1. With
 * `unroll`, the whole window is one trip, and a small grid waits for memory only once. */
#pragma once

#include "kernel/layout.h"
#include "kernel/stencil/match.h"

/* For each dimension of the results. A last tile that would overhang is moved back instead. */
typedef struct stencil_tiling {
    int64_t sides[HLO_MAX_RANK], counts[HLO_MAX_RANK];
    int64_t threads; /* that have a tile */
} stencil_tiling;

/* The findings, with the trips that a configuration takes. */
stencil_findings stencil_as_configured(const kernel_problem *problem, const kernel_config *config);
