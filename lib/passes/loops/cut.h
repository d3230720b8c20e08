/* Cuts a loop into independent parts, which undoes `vmap`. */
#pragma once

#include "hlo/module.h"

/* An axis along which the parts are independent. Each part has one position on it. */
typedef struct {
    int64_t size;
    hlo_list dimensions; /* for each result: where the axis is, or -1 if all parts agree on it */
} loop_cut;

typedef VECTOR(loop_cut) loop_cuts;

/* Cuts the loop of a module from `region_as_module` along each axis that it can, and returns those.
 * The entry becomes the work of one part. It takes the same whole arrays, and then an s32 for each
 * cut, which is its position there. Its results have one element along each axis. */
loop_cuts cut_loop(arena *scratch, hlo_module *module);

/* The same along only the first of those axes, so that the threads of a block share the others. */
loop_cuts cut_loop_once(arena *scratch, hlo_module *module);

/* The same for any region, along the axis that its parameters have at `dimensions`. */
loop_cuts cut_region(arena *scratch, hlo_module *module, int64_t size, hlo_list dimensions);

/* The same along the trips, if none of them depends on another (cut_trips.c). */
loop_cuts cut_trips(arena *scratch, hlo_module *module);

static inline hlo_instruction *loop_of(const hlo_module *module)
{
    return hlo_operand(hlo_operand(module->entry->root, 0), 0);
}

static inline int64_t count_parts(loop_cuts cuts)
{
    int64_t count = 1;
    FOR_EACH (cut, &cuts)
        count *= cut->size;
    return count;
}
