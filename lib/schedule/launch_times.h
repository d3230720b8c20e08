/* What the host's steps cost where they stand: after the launches before them, with what those have
 * left in L2, and beside the others of a horizontal fusion. */
#pragma once

#include "schedule/plan.h"

typedef struct {
    double seconds;
    double overhead; /* the part of that which goes on launches and on decisions */
    double operations;

    /* By kernel number, the mean of one launch. After the last kernel's comes that of a copy. It is
     * NaN for a kernel that loops for as long as its data says. */
    double *kernel_seconds;
} launches_estimate;

/* One launch after another, from an empty cache. */
launches_estimate estimate_launches(arena *memory, const plan *program);
