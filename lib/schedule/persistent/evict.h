/* Where many parts take turns on each multiprocessor, their shared memory sets how many run at
 * once. A few arrays that lie idle may then be better in device memory, if that saves a whole wave.
 */
#pragma once

#include "schedule/persistent/kernel.h"

/* `kernel` was formed from `program`. Moves arrays from that plan's workspace to SPACE_SCRATCH,
 * where a kernel that is formed from it next will leave them. False if no wave can be saved so, and
 * the plan is then of no further use. */
bool evict_idle_arrays(arena *scratch, plan *program, const persistent_kernel *kernel);
