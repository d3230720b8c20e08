/* The work around a loop that is independent along the same axis as the loop: the rest of what
 * `vmap` was applied to. One part can then go through all of it, in one launch. */
#pragma once

#include "base/map.h"
#include "passes/loops/region.h"

typedef struct {
    hlo_instructions members;
    region outlined;
    hlo_list axes; /* for each of its operands: the dimension that parts divide, or -1 */
    bool has_maps; /* some of its loops were cut along their trips */
} neighbourhood;

/* Starts from the call of a loop. `cuts` has the loop_cut of each call that may be taken in. The
 * axes are a guess, for `cut_region` to prove. False, with nothing made, if there is no such work.
 */
bool outline_neighbours(arena *memory, hlo_instruction *loop, const map *cuts,
                        neighbourhood *found);
