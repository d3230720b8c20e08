#pragma once

#include "kernel/lines/layout.h"

/* Of a `count-digits` or a `partition`. A block has a thread for each value of a digit. */
typedef struct radix_tiling {
    int elements; /* that a thread holds at once */

    /* Counting: the blocks of a line take its tiles in turn. The counters hold the counts of each
     * line, and after those how many of its blocks are done. */
    int64_t pieces, trips;
    int64_t arrivals_offset;

    /* Partitioning: a block for each tile. */
    look_back_plan look_back;

    /* In shared memory. `bins` are [digit, value] for counting, and [warp, value] otherwise. */
    int bins_offset, sums_offset, shifts_offset, digits_offset;
    int *array_offsets;
} radix_tiling;
