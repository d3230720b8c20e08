/* What a block can tell of its mask without looking at each score. The mask's formula is evaluated
 * on ranges of rows and columns, so any that is made of positions, lengths and comparisons serves.
 * A vector that it reads from memory may be scanned, and a matrix is taken to be anything. */
#pragma once

#include "llvm/kernels/attention/tile.h"

/* The steps from the first to the last in which the mask may be open; or an empty range. Every warp
 * comes to the same answer by itself. Also sets `wholly_open`. */
step_range find_open_steps(attention_tile *tile);

/* A pred: is the mask known to be open for all of the tile's rows throughout a step? */
ir_value is_step_open(const attention_tile *tile, ir_value step);

/* Closed keys have no weight only for a query whose maximum is above the mask's floor. This pred
 * says that the thread has found one that is not. All the warps that multiply share the search. In
 * a sweep with a softmax it has to come last. */
ir_value finds_query_below_floor(const attention_tile *tile);
