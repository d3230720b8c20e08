/* What a persistent kernel costs. It is bound by the longest of three: one part's chain of steps,
 * the arithmetic of all parts, and their traffic. */
#pragma once

#include "cost/cost.h"

typedef struct {
    const device_model *target;
    scope_level scope;
    int64_t part_count, blocks;
    int threads, shared_bytes;
    int64_t private_bytes; /* of the largest array that a thread has to itself */
    int64_t copied_bytes;  /* that a block brings into shared memory at the start */
    double bytes;          /* of device memory, moved by all parts */

    double chain_seconds, operations; /* of one part: the counting functions add to these */
} persistent_work;

/* One run of an inner kernel. */
typedef struct {
    scope_level scope;
    const kernel_work *work;
    double seconds; /* its own estimate, in the persistent kernel's scope */
    int64_t elements;
    int reductions;                       /* that its threads combine, one after another */
    double device_bytes;                  /* those of its bytes that lie in device memory */
    int64_t kept_bytes, block_kept_bytes; /* of weights in shared memory: in all, and in a block */
} inner_work;

void count_inner_kernel(persistent_work *total, const inner_work *inner, double times);
void count_barrier(persistent_work *total, scope_level barrier, double times);

double persistent_seconds(const persistent_work *total);

/* No persistent kernel can do some operations in less, with a thread or a block for each part. */
double least_persistent_seconds(double operations, const kernel_scope *scope, int64_t part_count);
