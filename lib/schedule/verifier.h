/* Checks a plan's buffers, by running its steps on paper. It shares no reasoning with the planner,
 * the packer or horizontal fusion, and fails if
 * - a step reads a buffer that holds nothing, or that another has overwritten in the workspace;
 * - a kernel's operand holds another value than its fusion reads, as after a wrong update in place;
 * - members of one launch depend on one another, or its distinct buffers overlap.
 * Each persistent kernel is checked too: see persistent/verifier.h. */
#pragma once

#include "schedule/plan.h"

bool verify_plan(const plan *program, diagnostic *error);
