/* Made-up operands for a kernel that runs by itself, and whether two of its runs agree. */
#pragma once

#include "hlo/literal.h"
#include "kernel/kernel.h"

/* The same on every call. NULL if memory is short. */
const hlo_literal *make_up_operand(arena *memory, const plan_kernel *kernel, int position);

/* Configurations add in different orders, so floats may differ by a few roundings of the narrowest
 * type that the fusion computes in. Integers must be equal. */
bool outputs_agree(const hlo_computation *fusion, const hlo_literal *got,
                   const hlo_literal *expected);
