/* How many registers ptxas is told that a launch may have.
 *
 * Left alone, it often keeps to 32 so that more blocks fit, and makes loads wait for one another to
 * do so. That gains nothing where the grid has no more blocks. */
#pragma once

#include "kernel/kernel.h"

/* The blocks that a multiprocessor should have room for, as in `.minnctapersm`, or 0 to say
 * nothing. */
int blocks_to_fit(const plan_kernel *kernel, const gpu_machine *machine);
