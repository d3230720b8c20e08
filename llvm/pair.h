/* Arithmetic on pairs: words of two f16 or two bf16, as `type` says. */
#pragma once

#include "llvm/ir.h"

/* Rounds two numbers. */
ir_value pair_of(ir_builder *ir, hlo_type type, const ir_value values[2]);

ir_value pair_add(ir_builder *ir, hlo_type type, ir_value x, ir_value y);
ir_value pair_subtract(ir_builder *ir, hlo_type type, ir_value x, ir_value y);
ir_value pair_multiply(ir_builder *ir, hlo_type type, ir_value x, ir_value y);

/* From codes in the low bits of a word's halves, with anything above them. */

/* Integers of 4 or 8 bits. Unless it is NULL, a pair of small whole numbers is taken off, and the
 * codes must then fit the type's mantissa. */
ir_value pair_from_integers(ir_builder *ir, hlo_type type, hlo_type code_type, ir_value codes,
                            const ir_value *zero_points);

/* f4e2m1fn, f8e4m3fn, f8e5m2, f16 or bf16. */
ir_value pair_from_floats(ir_builder *ir, hlo_type type, hlo_type code_type, ir_value codes);
