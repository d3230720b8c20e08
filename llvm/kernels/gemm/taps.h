/* The products of a step whose taps share their pixels: see kernel/gemm/taps.h. */
#pragma once

#include "kernel/gemm/taps.h"
#include "llvm/kernels/matrix/multiply.h"

/* For each fragment going down: the pixel of the panel that the lane's row has under the first tap.
 * `first_row` is the tile's, in the product. */
const index_expression *const *find_first_pixels(const shared_taps *shared, const warp_tile *tile,
                                                 const index_expression *first_row,
                                                 int pixel_count);

/* wgmma is only started: see `await_tiles`. */
void multiply_shared_taps(const shared_taps *shared, const index_expression *const *first_pixels,
                          const warp_tile *tiles, int count, panel pixels, const panel *rights);
