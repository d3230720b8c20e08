/* A sum of the scores' shape over members of the batch, such as the gradient of a bias that they
 * share. A block takes the same step of the same tile in each, and keeps the sums in registers. */
#pragma once

#include "llvm/kernels/attention/fragments.h"

void begin_batch_sum(attention_tile *tile);

/* With split-K: the first leaves the block's sums in the scratch, and the second adds up all. */
void hand_in_batch_sum(const attention_tile *tile);
void merge_batch_sums(const attention_tile *tile);

void write_batch_sum(const attention_tile *tile);
