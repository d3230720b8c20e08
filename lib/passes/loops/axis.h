/* Finds an axis along which a loop is independent: what `vmap` would have added to it.
 *
 * An array "has" the axis if it depends on state that has it. Each position along the axis then
 * depends only on the same position. Other arrays are common to all positions. */
#pragma once

#include "base/map.h"
#include "passes/loops/map.h"
#include "passes/loops/ties.h"

typedef struct {
    arena *memory;
    map callers; /* from a computation to the loop or conditional that calls it */
    map axes;    /* from an array, or from a slot, to its dimension */
    map sought;  /* common arrays and dimensions, of which one position is wanted */
    bool has_grown;

    /* Loops at the top of the region. Those whose trips are the positions have their loop_map.
     * Those that end by a vote of all the positions, and so run in step, have anything. */
    map maps, in_step;
    const hlo_computation *may_vote; /* the region, or NULL if there are to be no votes */
} loop_axis;

/* One place in a tuple that control flow passes on. A loop has one for each element of its state,
 * under the key of the loop. A conditional has them for its result, likewise, and for the argument
 * of each branch, under the key of that branch. */
typedef struct {
    const void *key;
    int64_t position;
} slot;

/* Follows one dimension of a loop's state through all of a region, in which no computation is
 * shared. Fails if positions along it would ever meet, unless that is in a vote that is allowed. */
bool find_axis(loop_axis *found, arena *memory, const hlo_computation *whole, slot seed,
               int dimension, bool may_vote);

/* The same from a dimension of each of the region's parameters, or NO_AXIS; and from the results of
 * any maps with `trips` trips, unless that is 0. It allows votes. */
bool follow_parameters(loop_axis *found, arena *memory, const hlo_computation *whole,
                       hlo_list dimensions, int64_t trips);

/* Is this the `any` of a condition, which has to take in all the positions? */
bool is_vote(const loop_axis *axis, const hlo_instruction *instruction);

int axis_of_array(const loop_axis *axis, const hlo_instruction *array);
int axis_of_slot(const loop_axis *axis, slot place);

/* Is this a get-tuple-element that reads a slot, and if so which? */
bool reads_slot(const loop_axis *axis, const hlo_instruction *array, slot *place);
