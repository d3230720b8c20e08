/* Programmatic dependent launch: from sm_90, a short kernel is launched while the one before it
 * still runs, and waits for it by itself (PTX ISA, "griddepcontrol"). */
#pragma once

#include "schedule/plan.h"

/* Sets `is_dependent_launch` on the kernels that gain by it. This is the last change to a plan. */
void choose_dependent_launches(arena *memory, plan *program);
