/* The arrays that a kernel's blocks divide among them in order: block b touches only bytes
 * [b * n, (b + 1) * n) of such an array, which are its slice. */
#pragma once

#include "kernel/kernel.h"

/* The bytes of a slice of each operand, and then of each output; or 0 where none is proved. An
 * operand's slices hold whole accesses of the widest kind. */
const int64_t *find_slices(arena *memory, const plan_kernel *kernel);
