/* Between values and the bits that stand for them in memory.
 *
 * Bits are a u32, or a u64 for the 64-bit types, with zeros above the type's width. Conversions of
 * narrow floats are emitted as placeholders, and `encoding_resolve` later drops those that undo
 * each other. So a value that is only moved or selected keeps its bits and costs nothing, which
 * LLVM could not arrange: to the hardware a round trip through f32 changes a NaN. */
#pragma once

#include "llvm/ir.h"

ir_value encoding_of(ir_builder *ir, ir_value x); /* rounds a narrow float */
ir_value encoding_value(ir_builder *ir, hlo_type type, ir_value bits);

/* As many values as fit in one word, or fewer, side by side with the first lowest. */
ir_value encoding_pack(ir_builder *ir, const ir_value *values, int count);
void encoding_unpack(ir_builder *ir, ir_value word, hlo_type type, int count, ir_value *values);

/* A select. If it is between a value that was unpacked and zero, it takes the whole word or none,
 * and so is one instruction for all of that word's values. */
ir_value encoding_select(ir_builder *ir, ir_value condition, ir_value value, ir_value otherwise);

/* Replaces all placeholders in the module, whose variables must have been promoted. */
void encoding_resolve(ir_builder *ir);
