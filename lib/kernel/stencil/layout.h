/* A thread's register tile is `rows` down, `columns` across, and a `vector` along the minor
 * dimension, which is 1 if that is the one across. A `team` of threads lies along the minor
 * dimension, and the next team lies below it, so that a block finds most of its lines in L1. With
 * `unroll`, the whole window is straight code. With `planes`, a block has so many planes of each
 * array in shared memory: a plane is all that lies down and across. */
#pragma once

#include "kernel/layout.h"
#include "kernel/stencil/match.h"

/* In elements, but for the offset in shared memory. */
typedef struct {
    int64_t size, stride;
    int vector; /* that a thread moves at once */
    int offset;
} staged_planes;

/* For each dimension of the results. A last tile that would overhang is moved back instead. */
typedef struct stencil_tiling {
    int64_t sides[HLO_MAX_RANK], counts[HLO_MAX_RANK];
    int64_t threads; /* that have a tile */
    staged_planes staged[STENCIL_ARRAYS];
    int64_t blocks; /* that those take, before any grid is shortened */
} stencil_tiling;

/* The findings, with the trips that a configuration takes. */
stencil_findings stencil_as_configured(const kernel_problem *problem, const kernel_config *config);

int64_t tiles_in_plane(const stencil_findings *found, const kernel_config *config);
