/* Programmatic dependent launch: from sm_90, a kernel is launched while the one before it
 * still runs, and waits for it by itself (PTX ISA, "griddepcontrol"). */
#pragma once

#include "schedule/plan.h"

/* Sets `is_dependent_launch` and `early_operands` on all kernels but the persistent ones, unless
 * the program is a single launch. This is the last change to a plan. */
void choose_dependent_launches(arena *memory, plan *program);
