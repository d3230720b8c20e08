#pragma once

#include "schedule/placement.h"

/* Each adds lines to the text, with a new line and `indent` spaces before each. */

/* The trials of a loop, and the buffers and steps of the persistent kernel that it became. */
void explain_placement(const placement *row, int indent, text *out);

/* Such as "7 times:", for a body of a step of either executor. */
void explain_heading(const plan_step *step, int body, int indent, text *out);

/* HLO comments on the placements that a module names: each as above, and for a persistent kernel
 * the module that it was compiled from. They follow the module's text, in which it is only a call.
 */
void print_placements(const hlo_module *module, const placement_table *table, text *out);
