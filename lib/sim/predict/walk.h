/* Turns a warp's trace into the machine instructions that it would issue. */
#pragma once

#include "sim/predict/sample.h"

typedef struct {
    uint32_t instruction;
    uint32_t event; /* one more than an index in the trace, or 0 */
} step;

typedef struct {
    const event *events, *end;
    LIST(step) steps;
    double share;      /* of the warp's whole run that the steps cover */
    const event *rest; /* where `walk_on` goes on from, or NULL at the end */
    int block;
} warp_path;

typedef struct walker walker;

walker *walker_create(pool *memory, const machine_code *code);
/* It stops soon after `most` steps. The path is allocated from `memory`. */
warp_path walk_trace(walker *self, pool *memory, const warp_trace *trace, int most);

/* For a path that is too long to keep: replaces its steps with those of the next stretch. False if
 * there are none. A path starts with `rest` at its first event. */
bool walk_on(walker *self, pool *memory, warp_path *walked);
