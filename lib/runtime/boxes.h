/* Arrays of which each rank holds a box. */
#pragma once

#include "runtime/error.h"

/* The whole that a weight's file or object holds, for a program of any version. */
INTERNAL hlo2ptx_array hlo2ptx_whole_weight(const hlo2ptx_program *program, int64_t number);
