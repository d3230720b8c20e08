/* Radix selection: finds the least few of a block's keys, without ordering them. */
#pragma once

#include "llvm/kernels/lines.h"

/* Takes each thread's unsigned keys, of which vector v of the segment is in thread v % threads.
 * Leaves in the tiling's candidates, in any order, the positions of a start of the stable order
 * that holds all that is to be kept, and returns how many those are. The block passes barriers. */
ir_value select_candidates(const kernel_frame *at, const ir_value *keys);
