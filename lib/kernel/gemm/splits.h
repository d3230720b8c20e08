/* The choices of split-K, which fills the multiprocessors that a GEMM's tiles leave idle. The sums
 * of a tile's splits meet in device memory, in the shared memory of a cluster, or first in that and
 * then in device memory. */
#pragma once

#include "kernel/gemm/configs.h"

/* Offers a configuration as it is, and with splits that meet in device memory: in the last wave of
 * a persistent kernel, or else in the only one. */
void offer_splits(const kernel_problem *problem, kernel_config config, config_list *list);

/* Of a persistent kernel: has the device room for the splits of its last wave? */
bool splits_at_bounds(const kernel_problem *problem, const kernel_config *config);

enum { MOST_SPLITS_ON_MULTIPROCESSOR = 2 };

typedef struct {
    int blocks, clusters; /* of a cluster, and of a tile */
} cluster_splitting;

typedef struct {
    cluster_splitting items[2 * MOST_SPLITS_ON_MULTIPROCESSOR];
    int count;
} cluster_splittings;

/* The ways to split all the tiles of a configuration among clusters, in one wave. */
cluster_splittings list_cluster_splittings(const kernel_problem *problem,
                                           const kernel_config *config);

/* In a cluster of n blocks, warp w of block w % n is an owner: it adds up the sums of every block's
 * warp w. A block's inbox has a slot for each of its owners and each block, and then an mbarrier
 * for each owner. */
typedef struct {
    int owners, slot_bytes, barrier_offset, bytes;
    int summing_blocks; /* that have owners: only the first if the epilogue needs a whole tile */
    int slots_at_once;  /* whose loads an owner has in flight together; it divides the blocks */
    bool is_staging;    /* an owner that has added up its slots stages its epilogue in them */
} cluster_inbox;

/* All zero if the configuration has no splits in a cluster. */
cluster_inbox plan_cluster_inbox(const gemm_findings *found, const kernel_config *config,
                                 const matrix_engine *engine);

/* The splits of a tile, or clusters of them, that meet in device memory. */
static inline int splits_in_memory(const kernel_config *config)
{
    return config->cluster_splits ? config->splits / config->cluster_splits : config->splits;
}

/* Two sums give the same bits in either order, so the later keeps its own and reads one other. */
static inline bool splits_are_a_pair(const kernel_config *config)
{
    return config->splits == 2 && !config->cluster_splits;
}
