/* The tiling of a scatter. A dynamic-update-slice is tiled as a loop is, and has none of this. */
#pragma once

#include "kernel/layout.h"
#include "kernel/update/match.h"

typedef struct update_tiling {
    int vectors; /* that a thread takes at once, a block's width apart or else `stride` elements */
    int stride;
    int64_t trips; /* that a block makes, a grid's width apart */

    /* Each block scatters into an array of its own in shared memory, and at its end merges that
     * into the output: a histogram would otherwise queue all the device at a few addresses. */
    bool is_private;
} update_tiling;
