/* --benchmark and --profile. Times come from CUDA events, with the arrays on the device. Each of
 * these runs the program again, so arrays that it updates in place change. Of several ranks, the
 * first is measured. */
#pragma once

#include "tools/resident.h"

/* Warms up, then times `runs` runs back to back. */
bool benchmark(const resident *self, int runs, double *seconds_per_run);

/* A table of the kernels with their op_names: by time in one more run, or by what the simulator
 * counted. */
bool profile_times(const resident *self, text *out);
void profile_counters(const report *figures, text *out);
