#pragma once

#include "kernel/lines/layout.h"

/* The arrays are [outer, length, inner]. A team of threads takes a strip: some neighbouring lines,
 * from end to end. It goes by tiles, each of which its warps divide in order. A warp takes its part
 * in rounds, and in a round each lane holds a run of adjacent steps of a few adjacent lines. */
typedef struct scan_tiling {
    int across,
        width;        /* threads side by side, a power of two up to a warp; and the lines of each */
    int lanes, warps; /* threads along the lines in one warp, a power of two; and warps of a team */
    int run, rounds;
    int teams;      /* of one block; 1 if a team has several warps */
    int64_t strips; /* of one outer position */
    int64_t tiles;  /* of one strip */

    /* With too few strips to fill the device, each tile has a block of its own. */
    bool looks_back;
    look_back_plan look_back;

    /* In shared memory, for each result, a value for each warp and line: what the warp adds, and
     * what comes before it. */
    int *totals_offsets, *prefixes_offsets;
} scan_tiling;

/* A narrow float passes between threads unrounded. */
static inline hlo_type scanned_type(hlo_type type)
{
    return hlo_is_narrow_float(type) ? HLO_F32 : type;
}
