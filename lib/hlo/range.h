/* Bounds on the elements of an integer array, from the few instructions that make it. */
#pragma once

#include "hlo/module.h"

/* Both are included. Either may be infinite for a type of 64 bits, and both are for a float. */
typedef struct {
    double low, high;
} hlo_range;

hlo_range hlo_integer_range(const hlo_instruction *x);
