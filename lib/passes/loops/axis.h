/* Finds an axis along which a loop is independent: what `vmap` would have added to it.
 *
 * An array "has" the axis if it depends on state that has it. Each position along the axis then
 * depends only on the same position. Other arrays are common to all positions. */
#pragma once

#include "base/map.h"
#include "passes/loops/ties.h"

typedef struct {
    arena *memory;
    map callers; /* from a computation to the loop or conditional that calls it */
    map axes;    /* from an array, or from a slot, to its dimension */
    map sought;  /* common arrays and dimensions, of which one position is wanted */
    bool has_grown;
} loop_axis;

/* One place in a tuple that control flow passes on. A loop has one for each element of its state,
 * under the key of the loop. A conditional has them for its result, likewise, and for the argument
 * of each branch, under the key of that branch. */
typedef struct {
    const void *key;
    int64_t position;
} slot;

/* Follows one dimension of a loop's state through all of a region, in which no computation is
 * shared. Fails if positions along it would ever meet. */
bool find_axis(loop_axis *found, arena *memory, const hlo_computation *whole, slot seed,
               int dimension);

/* The same from a dimension of each of the region's parameters, or NO_AXIS. */
bool follow_parameters(loop_axis *found, arena *memory, const hlo_computation *whole,
                       hlo_list dimensions);

int axis_of_array(const loop_axis *axis, const hlo_instruction *array);
int axis_of_slot(const loop_axis *axis, slot place);

/* Is this a get-tuple-element that reads a slot, and if so which? */
bool reads_slot(const loop_axis *axis, const hlo_instruction *array, slot *place);
