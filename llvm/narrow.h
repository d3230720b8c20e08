/* The instructions that turn a narrow float's encoding, in a u32, into an f32 and back. Emitters
 * use encoding.h, which calls these for only the conversions that cannot be avoided. */
#pragma once

#include "llvm/ir.h"

ir_value narrow_decode(ir_builder *ir, hlo_type type, ir_value bits);

/* Rounds as hlo_float_encode does, though the hardware has one NaN for all. */
ir_value narrow_encode(ir_builder *ir, hlo_type type, ir_value x);

/* Two encodings side by side, each of the type's bytes. */
ir_value narrow_encode_pair(ir_builder *ir, hlo_type type, ir_value low, ir_value high);

/* With FEATURE_CONVERT_F8: the two f8e4m3fn in the low half of a u32, as a word of two f16. */
ir_value narrow_e4m3_pair_to_f16(ir_builder *ir, ir_value bits);
