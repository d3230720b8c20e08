/* Dependent launch: from sm_90, a short kernel is launched while the one before it still runs. */
#pragma once

#include "schedule/plan.h"

/* Sets `starts_early` on the kernels that gain by it. This is the last change to a plan. */
void start_kernels_early(arena *memory, plan *program);
