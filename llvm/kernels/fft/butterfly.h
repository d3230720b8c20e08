/* Short Fourier transforms in registers, and the roots of unity that join them into long ones. */
#pragma once

#include "llvm/ir.h"

typedef struct {
    ir_value real, imaginary;
} complex_value;

/* The forward transform, in place and in natural order. */
void butterfly(ir_builder *ir, complex_value *values, int count);

/* Multiplies value j by exp(-2 pi i j k / order), for a u32 k with count * k <= order. */
void apply_twiddles(ir_builder *ir, complex_value *values, int count, ir_value k, int64_t order);
