/* The f32 functions that programs use most, as straight-line IR. A narrow float takes a shorter
 * way where its type hides the difference. docs/numerics.md has the errors. */
#pragma once

#include "llvm/ir.h"

ir_value elementary_exp(ir_builder *ir, ir_value x);
ir_value elementary_exp2(ir_builder *ir, ir_value x);
ir_value elementary_expm1(ir_builder *ir, ir_value x);
ir_value elementary_log(ir_builder *ir, ir_value x);
ir_value elementary_log1p(ir_builder *ir, ir_value x);
ir_value elementary_log2(ir_builder *ir, ir_value x);
ir_value elementary_tanh(ir_builder *ir, ir_value x);

/* tanh(x * scale), for a positive scale, with one use of the special function unit, and an absolute
 * error of under 2^-18. The hardware's own tanh is good only to 2^-11. */
ir_value elementary_coarse_tanh(ir_builder *ir, ir_value x, double scale);

/* The same in half as many instructions, two of which are for that unit. */
ir_value elementary_short_tanh(ir_builder *ir, ir_value x, double scale);

ir_value elementary_erf(ir_builder *ir, ir_value x);
ir_value elementary_rsqrt(ir_builder *ir, ir_value x);

/* These two branch to the library for huge arguments. */
ir_value elementary_sin(ir_builder *ir, ir_value x);
ir_value elementary_cos(ir_builder *ir, ir_value x);

/* Good to 1 ulp, subnormals too, with no branch. */
ir_value elementary_rough_reciprocal(ir_builder *ir, ir_value x);

/* These have no subnormals, and the error of the first grows with its argument. */
ir_value elementary_rough_exp(ir_builder *ir, ir_value x);
ir_value elementary_rough_exp2(ir_builder *ir, ir_value x);
ir_value elementary_coarse_reciprocal(ir_builder *ir, ir_value x);
