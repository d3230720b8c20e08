/* Orders collectives among the other steps, so that small ones are combined and the rest run beside
 * independent kernels. Every rank has the same plan, and so issues them in the same order. */
#pragma once

#include "schedule/plan.h"

/* Comes before the workspace is packed, and may raise its peak by a small part. */
void overlap_collectives(arena *memory, plan *program);

/* Is there a collective among the steps, or in their bodies? */
bool plan_communicates(const plan_steps *steps);
