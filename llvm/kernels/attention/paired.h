/* A softmax's arithmetic on two f32 at once, as sm_100 has it. There the exponentials would take as
 * long as the products, so some are left to a polynomial (FlashAttention-4). */
#pragma once

#include "llvm/ir.h"

/* x[i] = exp2(x[i] * slope + offset), for two scores of a row. The polynomial is within 2^-13,
 * gives 0 from -127 down, and gives no NaN for a NaN. */
void exponentiate_pair(ir_builder *ir, ir_value x[2], ir_value slope, ir_value offset,
                       bool by_polynomial);

void add_pairs(ir_builder *ir, ir_value sums[2], const ir_value terms[2]);
