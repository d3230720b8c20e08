/* --check: a run in which each kernel is held to the reference evaluator. */
#pragma once

#include "run/loaded.h"

/* Runs once, as `loaded_run` does, and counts the launches that were compared.
 *
 * It fails, naming a kernel with its operations and their source lines, if one departs from the
 * evaluator. It also fails if a result is not finite and some kernel made a NaN or an infinity from
 * finite values, and names the first. If the results are all finite, that is a warning. */
bool run_checked(const loaded_program *self, int64_t *compared);

/* Of the last run. */
bool has_finite_results(const loaded_program *self);
