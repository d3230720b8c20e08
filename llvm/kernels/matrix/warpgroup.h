/* Multiplying panels on wgmma: tiles[i] += left * rights[i], or = unless it `adds`. The products
 * are only started. */
#pragma once

#include "llvm/kernels/matrix/warp_tile.h"

/* The slices of one statement. In each further trip of a loop, they all move on by one. */
typedef struct {
    int first, count, trips;
} slice_range;

/* Some slices of a step. The rows come from `words` if there are any, and otherwise from `left`. */
void multiply_slices_by_group(const warp_tile *tiles, int count, ir_value *words, panel left,
                              const panel *rights, slice_range slices, bool adds);

/* All of them. */
void multiply_by_group(const warp_tile *tiles, int count, ir_value *words, panel left,
                       const panel *rights, bool adds);

/* The same, with rows that wgmma reads itself, as a loop over the slices if they are wide. That
 * saves a third of ptxas's time for a GEMM. Another warpgroup should be multiplying meanwhile, so
 * that the tensor cores never wait for the loop. Returns how many groups it commits. */
int multiply_in_trips(const warp_tile *tiles, int count, panel left, const panel *rights);

/* Waits for all that has been started, after which the sums can be read. */
void await_tiles(const warp_tile *tiles, int count);
