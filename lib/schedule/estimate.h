/* Counts the work of steps, for lib/cost to price. The estimates only rank choices. */
#pragma once

#include "schedule/persistent/kernel.h"

/* How often each of a step's bodies runs, on average. */
double runs_of(const plan_step *step);

/* Of a launch, a copy or a custom call, by the host. */
double estimate_step(const plan_step *step, const device_model *target);

typedef struct {
    double seconds;
    double overhead; /* the part of that which goes on launches and on decisions */
    double operations;
} launches_estimate;

/* A plan as it is: one launch after another. */
launches_estimate estimate_launches(const plan *program);

double estimate_persistent_kernel(const persistent_kernel *kernel, const device_model *target);
