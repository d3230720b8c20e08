/* What a persistent kernel costs. It is bound by the longest of three: one part's chain of steps,
 * the arithmetic of all parts, and their traffic. */
#pragma once

#include "cost/cost.h"

typedef struct {
    kernel_scope scope;
    int64_t part_count, blocks;
    int threads, shared_bytes;
    int64_t private_bytes; /* of the largest array that a thread has to itself */
    int64_t copied_bytes;  /* that a block brings into shared memory at the start */
    double bytes;          /* of device memory, moved by all parts */

    /* The counting functions add to these: one part's chain of steps, and for how long it keeps
     * each of its multiprocessors from other parts. */
    double chain_seconds, busy_seconds;
    int inner_kernels;
} persistent_work;

/* One run of an inner kernel. */
typedef struct {
    scope_level scope;
    const kernel_work *work;
    int64_t rounds;           /* in which it takes its blocks */
    double device_bytes;      /* those of its bytes that lie in device memory */
    bool awaits_device;       /* it reads there what an earlier step wrote */
    int64_t kept_bytes;       /* of weights on the chip, in all its blocks */
    int64_t block_kept_bytes; /* those that one block reads from shared memory */
} inner_work;

void count_inner_kernel(persistent_work *total, const inner_work *inner, double times);
void count_barrier(persistent_work *total, scope_level barrier, double times);

double persistent_seconds(const persistent_work *total);

/* No persistent kernel can do some operations in less, with such a scope for each part. */
double least_persistent_seconds(double operations, const kernel_scope *scope, int64_t part_count);
