/* A product over the rows, which is how one sweep makes all three gradients. Its rows are the keys,
 * and the gradient of a step's queries is a sum over all of those.
 *
 * FlashAttention adds the parts of that sum by atomics, in any order. Here one block takes all the
 * tiles of a head, so each thread can keep its own sums in the scratch, and takes them up again in
 * the next tile. The last tile skips no step, and writes the outputs instead. */
#pragma once

#include "llvm/kernels/attention/fragments.h"

/* Before a tile's steps. The first tile leaves zeros for the steps that it skips. */
void begin_column_sums(const attention_tile *tile, step_range steps);

/* With a producer, at the start of a step. */
void fetch_column_sums(const attention_tile *tile, const index_expression *step);

typedef struct {
    const attention_tile *tile;
    const index_expression *step;
    warp_tile sums;
    panel weights;
} column_step;

/* The parts of a step, which other products may come between. The first passes the weights on.
 * `steps_taken` is a u32 that grows by 1 with each step of the block. The second takes up the sums,
 * waits for all warps, and only starts a wgmma. `own` is the base of the tile's own rows. */
column_step share_weights(const attention_tile *tile, const index_expression *step,
                          packed_values weights, ir_value steps_taken);
void start_column_product(const column_step *self, LLVMValueRef own);
void finish_column_product(const column_step *self);
