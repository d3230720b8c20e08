/* What the tilings of scans, sorts and FFTs have in common. */
#pragma once

#include "kernel/layout.h"

/* Adds an array to a kernel's shared memory, and returns its offset in bytes. */
int reserve_shared(plan_kernel *kernel, int64_t bytes);

/* The most elements, as a power of two up to `wanted`, that a thread's code can be unrolled for. */
int unrollable_elements(const kernel_problem *problem, int wanted);

/* Offers that many elements for each thread, and half as many if that is at least `least`. */
void offer_unrollings(const kernel_problem *problem, int wanted, int least, config_list *list);

/* How a block learns the total of the tiles before its own: see llvm/kernels/look_back.h. */
typedef struct {
    int64_t chains, tiles; /* there is a block for each tile of each chain */
    int columns;           /* the totals of one tile, each a thread's to look after */
    int words;             /* of one total */
    hlo_type word_type;    /* u64 for 32 bits and a mark; u32 for a count, plus 1 */
    int fan_in;

    /* The rest follows from those. */
    int levels;
    int64_t groups; /* of one chain, on all levels */
    int group_bytes;
    int64_t visits_offset, entries_offset; /* in the counters, which begin with the turn */
    int turn_offset;                       /* in shared memory */
} look_back_plan;

/* Completes a plan, and gives the kernel its blocks and its counters. */
void plan_look_back(plan_kernel *kernel, look_back_plan *looking);
