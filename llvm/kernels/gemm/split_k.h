/* Split-K in one launch. Each warp leaves its accumulators in the scratch, and counts itself in.
 * The last of a node to do so adds up all of the node's in their order, and goes on to the next
 * level of the tree. So no warp waits for another, and the bits do not depend on which comes last.
 * Of only two splits, the last adds the other's to its own.
 *
 * The splits of a cluster first meet in shared memory, which takes no fence and no trip to L2. Each
 * warp sends its accumulators to its owner (kernel/gemm/splits.h), and only the owners go on. If a
 * tile has several clusters, their owners then meet in the scratch, as the members of one node. */
#pragma once

#include "llvm/kernels/matrix/multiply.h"

typedef struct {
    const warp_tile *tiles;
    int tile_count;
    const index_expression *is_split;
    const index_expression *number, *split; /* the first counts only the tiles that are split */
} split_tile;

/* Returns the condition that the warp now holds the totals of all splits, as it does if the tile is
 * not split. */
const index_expression *sum_splits(const pipeline *self, const split_tile *part);

/* For all threads, at the start and the end of the kernel. They do nothing without such clusters.
 */
void open_inbox(const kernel_frame *at);
void close_inbox(const kernel_frame *at);

/* After that: the warp's slots in the inbox, if they are its staging memory, and otherwise NULL. */
LLVMValueRef staging_in_inbox(const pipeline *self);
