/* The operands that a warp passes through shared memory of its own: see kernel/attention/staged.h.
 */
#pragma once

#include "llvm/kernels/attention/tile.h"

/* The words on their way, of the operands that are the same for all rows. */
typedef struct {
    carried_values words[MAX_STAGED_OPERANDS];
} staging;

/* Starts the loads for a sweep's first step. */
staging begin_staging(const attention_tile *tile, const index_expression *first);

/* The first waits for what a step reads, and may start some loads for the next. Once the warp has
 * read all of that, the second starts the rest of them. */
void await_staged(const attention_tile *tile, const staging *state, const index_expression *step);
void fetch_staged(const attention_tile *tile, const staging *state, const index_expression *step);

/* Gives the emitter what some of the thread's scores read, by their numbers among its places. */
void define_staged(const attention_tile *tile, tile_layout points, const int *numbers);
