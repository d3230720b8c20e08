/* Cuts a loop into independent parts, which undoes `vmap`. */
#pragma once

#include "schedule/resident.h"

/* Cuts the loop of a module from `region_as_module` along each axis that it can, and returns those.
 * The entry becomes the work of one part. It takes the same whole arrays, and then an s32 for each
 * cut, which is its position there. Its results have one element along each axis. */
loop_cuts cut_loop(arena *scratch, hlo_module *module);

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
