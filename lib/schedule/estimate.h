/* Counts the work of steps, for lib/cost to price. The estimates only rank choices. */
#pragma once

#include "schedule/persistent/kernel.h"

/* How often each of a step's bodies runs, on average. */
double runs_of(const plan_step *step);

/* Of a launch, a copy or a custom call by the host, whatever comes before it. */
double estimate_step(const plan_step *step, const gpu_target *target);

double estimate_persistent_kernel(const persistent_kernel *kernel, const gpu_target *target);
