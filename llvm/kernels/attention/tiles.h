/* The tile scheduler: which tiles a block takes, and which steps of each.
 * kernel/attention/schedule.c explains their order.
 *
 * A sweep skips the steps that the mask closes, in the hope that every query's maximum is above the
 * mask's floor. Where one is not, the tile is swept again with nothing skipped. A persistent block
 * leaves that until it has been through all its tiles, so that its producer waits for no verdict.
 */
#pragma once

#include "llvm/kernels/attention/mask.h"

/* The part of the matrix unit. */
typedef struct {
    void *context;

    /* Starts the tile afresh and takes some steps, or in the producer loads them. */
    void (*sweep)(void *context, attention_tile *tile, step_range steps);

    /* Writes the outputs. The producer has no part in it. */
    void (*finish)(void *context, attention_tile *tile);
} tile_work;

/* For each role of the block. `tile` has all that comes before the scheduler's own fields. */
void take_tiles(attention_tile *tile, const tile_work *work);
