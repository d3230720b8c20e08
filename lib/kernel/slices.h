/* The arrays that a kernel's blocks divide among them in order: block b touches only bytes
 * [b * n, (b + 1) * n) of each line of such an array, which are its slice. */
#pragma once

#include "kernel/kernel.h"

typedef struct {
    int64_t bytes;      /* n, or 0 if no slice is proved */
    int64_t line_bytes; /* or 0 if the array is one line */
} array_slice;

/* One for each operand, and then for each output. An operand's slices hold whole accesses of the
 * widest kind. */
const array_slice *find_slices(arena *memory, const plan_kernel *kernel);
