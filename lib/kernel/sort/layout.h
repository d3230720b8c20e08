#pragma once

#include "kernel/lines/layout.h"

/* A merge takes tiles of up to 2^11 elements, and finds their ends with 16 probes at a time. */
enum { MERGED_LEVELS = 11, PROBES = 16 };

typedef enum {
    SORT_WHOLE,      /* a bitonic network on the whole segment */
    SORT_EXTRACTING, /* for a few of a short segment: the least, again and again */
    SORT_SELECTING,  /* for part of a long one: narrows the keys down by digits, and sorts those */
    SORT_MERGING,    /* a tile of the merge of two runs */
} sort_method;

/* What is moved about is a record of a few fields: the keys, and then the position. Unsigned keys
 * and the position are packed, the first highest, so that most records are a single integer. */
typedef struct {
    VECTOR(hlo_type) fields;
    int *field_of; /* for each key, and then for the position */
    int position_bits;
} record_form;

typedef struct {
    int threads, elements; /* powers of two: each thread holds that many adjacent records */
    int exchange_offset;   /* in shared memory, if there are several warps */
} network_tiling;

/* A team of threads takes one segment, or one tile of a merged one. */
typedef struct sort_tiling {
    sort_method method;
    record_form record;
    network_tiling network;
    int threads, elements; /* of a team, and of each as it is loaded */
    int teams;             /* of one block; 1 if a team has several warps */
    int64_t segments;      /* of one line */
    int64_t tiles;         /* of one segment */
    int kept;              /* the most results of one team */

    /* In shared memory. The first holds the positions in order, with a gap after each warp's worth.
     * The others serve a selection. */
    int order_offset;
    int bins_offset, sums_offset, verdict_offset, candidates_offset;
} sort_tiling;
