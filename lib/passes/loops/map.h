/* A loop that carries nothing from trip to trip but its counters is a `map`. Any trip of it can run
 * by itself, and gives the slices that the loop would have stacked. */
#pragma once

#include "hlo/builder.h"
#include "passes/scanned.h"

typedef struct {
    const hlo_instruction *loop;
    int64_t trips, step; /* every result is stacked by that step, which is 1 or -1 */

    /* By position in the state. */
    progression *counters; /* the step is 0 for what is not a counter */
    int *dimensions;       /* along which a result is stacked, or -1 for what is not read */
} loop_map;

bool find_map(arena *memory, const hlo_instruction *loop, loop_map *found);

/* Takes an initial state through the one trip that makes the slices at an s32 position, and leaves
 * those in the places of the results. Some of what it builds is dead. */
void build_trip(hlo_builder *builder, const loop_map *mapping, hlo_instruction *position,
                hlo_instructions state);
