/* A plan in words: each launch with its source operations, bytes and estimated time, and the reason
 * that each value which it reads from another kernel was left in memory. Each loop has the ways
 * of running it that were tried, and a persistent kernel has its steps. */
#pragma once

#include "schedule/plan.h"

void explain_plan(const plan *program, const pass_options *options, text *out);
