/* --predict. The simulator keeps the clock, and this reads it. */
#pragma once

#include "run/loaded.h"
#include "run/timeline.h"

/* Whether a parameter that has no file is set to zero, as one that may hold indices or sizes is.
 * The rest are never written, and the simulator makes their values up. */
bool is_zeroed_for_prediction(const signature_array *array);

/* The GPU's name. Asking before a run spares it the simulator's warning of made-up results. */
const char *predicted_machine(const loaded_program *self);

/* The figures of the last run, and its launches in order. */
report predicted_report(const loaded_program *self, arena *memory, timeline *launches);
void print_prediction(const report *figures, bool with_op_names, text *out);
