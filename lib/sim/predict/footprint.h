/* What a whole launch moves to and from device memory, judged from its samples; and what L2 holds
 * from one launch to the next. */
#pragma once

#include "sim/predict/sample.h"

/* Addresses, of which `bytes` are used. */
typedef struct {
    uint64_t low, high;
    double bytes;
    bool is_written;
} range;

typedef LIST(range) range_list;

/* What becomes of the far sectors of a region's events, or of their fills if they have those. */
typedef struct {
    double misses; /* the share that moves to or from device memory */
    double
        exposure; /* the share that waits for it, perhaps while another block's request is served */
} region_fate;

typedef struct {
    range_list ranges;
    region_fate *fates;                         /* by region */
    double l2_bytes, read_bytes, written_bytes; /* the last two in device memory */
    double memory_gb_per_s;
    double atomic_turns; /* on the most contended sectors */
    bool needs_scouts;   /* more than L2 holds is read more than once */
} footprint;

footprint footprint_of(pool *memory, const sampling *s);

/* The share of what the ranges read that is in L2. */
double l2_share_held(const range_list *ranges);
/* Notes a launch's use of memory, and returns how much of what it wrote must leave L2. */
double l2_use(const range_list *ranges);
void l2_forget(uint64_t low, uint64_t high);
