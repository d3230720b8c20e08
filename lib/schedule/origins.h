/* Which results continue an operand, and so are best made in its buffer. */
#pragma once

#include "schedule/kernels.h"

/* The operand whose contents a result starts from, or NULL: the array that an update changes, the
 * initial value of a loop's state, or what a conditional carries through. */
hlo_instruction *starts_from(kernel_table *kernels, const hlo_instruction *instruction, int result);

/* The same for an array, which may be an element of its maker's tuple. */
hlo_instruction *array_starts_from(kernel_table *kernels, hlo_instruction *array);

/* Does a loop's body pass this element of its state on as it is? */
bool is_invariant_state(const hlo_instruction *loop, int number);
