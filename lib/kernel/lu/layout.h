#pragma once

#include "kernel/lines/layout.h"

/* A block has one matrix, and takes its columns a slab at a time. Thread t holds the slab's rows t,
 * t + threads, and so on, in registers. */
typedef struct lu_tiling {
    int columns, rows; /* of a matrix */
    int width, height; /* of a slab, and of a thread's part in it */

    /* In shared memory: the rows that have been pivots, [columns, columns + 1]; which rows those
     * are; and each warp's candidate for the next pivot, twice over so that steps can alternate. */
    int square_offset, chosen_offset;
    int sizes_offset, tags_offset, values_offset;
} lu_tiling;
