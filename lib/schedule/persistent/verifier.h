/* Checks a persistent kernel, with no reasoning in common with the phases that formed it. It fails
 * - if two things overlap in shared memory, or one lies outside the memory that the launch has;
 * - if a step writes an operand, or a buffer whose sharers are not those who run the step;
 * - if, when the steps are run on paper, two of them race with no barrier of their sharers between.
 * What the buffers hold is checked in the plan that the kernel was formed from. */
#pragma once

#include "schedule/persistent/kernel.h"

bool verify_persistent_kernel(const persistent_kernel *kernel, diagnostic *error);
