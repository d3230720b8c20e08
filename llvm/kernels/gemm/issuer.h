/* A GEMM's main loop on tcgen05. The tiles of a block's turns go round the slots of its tensor
 * memory, so the issuer multiplies one while the readers write the last. */
#pragma once

#include "llvm/kernels/matrix/multiply.h"

void issue_turn(pipeline *issuer, const main_loop *loop);

/* Waits for the turn's products, and gives them to tiles that are still zero. */
void collect_turn(pipeline *reader, const main_loop *loop, warp_tile *tiles);
