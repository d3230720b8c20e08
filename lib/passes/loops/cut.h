/* Cuts a loop into independent parts, which undoes `vmap`. */
#pragma once

#include "hlo/module.h"

/* An axis along which the parts are independent. Each part has one position on it. */
typedef struct {
    int64_t size;
    hlo_list dimensions; /* for each result: where the axis is, or -1 if all parts agree on it */
    bool is_of_trips;    /* the parts are the trips of a map, and each takes its operands whole */
    bool has_votes;      /* the parts run some loop in step: see HLO_MARK_VOTES */
} loop_cut;

typedef VECTOR(loop_cut) loop_cuts;

/* Cuts the loop of a module from `region_as_module` along each axis that it can, and returns those.
 * The entry becomes the work of one part. It takes the same whole arrays, and then an s32 for each
 * cut, which is its position there. Its results have one element along each axis. */
loop_cuts cut_loop(arena *scratch, hlo_module *module);

/* The same along only the first of those axes, so that the threads of a block share the others. */
loop_cuts cut_loop_once(arena *scratch, hlo_module *module);

/* The same for a loop whose parts meet only to vote on whether it goes on. */
loop_cuts cut_loop_in_step(arena *scratch, hlo_module *module);

/* The same for any region, along the axis that its parameters have at `dimensions`. If it
 * `has_maps`, those with `size` trips have that axis too. */
loop_cuts cut_region(arena *scratch, hlo_module *module, int64_t size, hlo_list dimensions,
                     bool has_maps);

/* The same along the trips, if none of them depends on another. */
loop_cuts cut_trips(arena *scratch, hlo_module *module);

static inline hlo_instruction *loop_of(const hlo_module *module)
{
    return hlo_operand(hlo_operand(module->entry->root, 0), 0);
}

static inline bool parts_vote(loop_cuts cuts)
{
    FOR_EACH (cut, &cuts)
        if (cut->has_votes)
            return true;
    return false;
}

static inline int64_t count_parts(loop_cuts cuts)
{
    int64_t count = 1;
    FOR_EACH (cut, &cuts)
        count *= cut->size;
    return count;
}
