/* --benchmark and --profile. Times come from CUDA events, with the arrays on the device. Each of
 * these runs the program again, so arrays that it updates in place change. Of several ranks, the
 * first is measured. */
#pragma once

#include "run/loaded.h"
#include "run/timeline.h"

/* Warms up, and times `runs` runs back to back and then one by one; or, if it flushes L2 before
 * each, only one by one. */
bool benchmark(const loaded_program *self, arena *memory, int runs, bool flushes, run_times *times);

/* A table of the kernels with their op_names: by time in one more run, or by what the simulator
 * counted. `launches` may be NULL. */
bool profile_times(const loaded_program *self, timeline *launches, text *out);
void profile_counters(const report *figures, text *out);

/* Lines for under a kernel's row. */
void print_op_names_of(const plan *program, const char *name, text *out);
