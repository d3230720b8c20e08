/* The terms of a product that a run need not take, since masks have made both their factors zero.
 */
#pragma once

#include "passes/sizes/regions.h"

typedef struct {
    region steps;    /* as of an array of one dimension */
    region reads[2]; /* all that a kernel which leaves out the others may read of each operand */
} live_terms;

live_terms find_live_terms(const region_context *context, const hlo_instruction *product);
