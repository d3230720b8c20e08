/* How a counted loop moves through arrays, as a `scan` does through its inputs and outputs. */
#pragma once

#include "passes/state.h"

/* An integer that is `first` on a loop's first trip, and grows by `step` on each. */
typedef struct {
    int64_t first, step;
} progression;

/* Succeeds if a scalar of the body of a loop with plain state is that on all of its trips. */
bool find_progression(const hlo_instruction *loop, int64_t trips, const hlo_instruction *value,
                      progression *found);

/* Succeeds if the window of a dynamic slice or update moves along one dimension, with no gap and no
 * overlap and never clamped, and spans all the others. */
bool find_scan(const hlo_instruction *loop, int64_t trips, const hlo_instruction *access,
               int *dimension, progression *start);

/* Is some state an array of which each trip writes one slice, that nothing in the loop reads, and
 * that is written all over by its end? */
bool is_stacked_output(const hlo_instruction *loop, int64_t trips, int position);

/* Turns each product of a scanned slice and an unchanging array into a slice of one large product
 * before the loop. Returns what replaces the loop, or NULL. */
hlo_instruction *batch_scanned_products(arena *scratch, hlo_builder *builder,
                                        hlo_instruction *loop);
