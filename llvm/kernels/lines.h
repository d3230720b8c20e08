/* What the kernels for the operations of hlo/lines.h have in common. */
#pragma once

#include "hlo/lines.h"
#include "llvm/kernels/frame.h"

static inline const hlo_instruction *hero_of(const kernel_frame *at)
{
    return at->emitter->kernel->layout->problem.heroes.items[0];
}

/* The elements of one of the hero's operands at some offsets. */
ir_value *line_operand(const kernel_frame *at, int position, expressions offsets);

/* The same for its first operands, all of one offset together. */
ir_value *line_operands(const kernel_frame *at, int count, expressions offsets);

/* Takes the hero's results at some offsets, all of one offset together, and from them makes and
 * stores the outputs where the conditions hold. */
void store_line_results(const kernel_frame *at, expressions offsets, expressions conditions,
                        ir_value *results);

/* Where sizes are chosen at run time */

/* The hero's live length as u32, or with none that of its lines. */
ir_value live_line_length(const kernel_frame *at);

/* Adds what is made of the hero's results at a place in [outer, length, inner]. NULL stands for
 * any.
 */
void add_line_outputs(const kernel_frame *at, const index_expression *outer,
                      const index_expression *position, made_elements *made);

/* How many positions of each line a run needs outputs for, from the first on: u32. */
ir_value needed_line_length(const kernel_frame *at);

/* The outer positions that a run needs, each of which is so many tiles. */
live_axis find_live_lines(const kernel_frame *at, int64_t each);

/* An array that the tiling has reserved. */
static inline LLVMValueRef shared_array(const kernel_frame *at, int offset)
{
    return bytes_on(at->emitter, at->shared, offset);
}

/* One element, at an index that is no expression. */
ir_value load_element(ir_builder *ir, LLVMValueRef array, hlo_type type, ir_value index);
void store_element(ir_builder *ir, LLVMValueRef array, ir_value index, ir_value value);

/* The sum of an integer over the threads before this one. All of the block must take part, and it
 * passes a barrier. `warp_sums` is shared memory for a value of each warp. */
ir_value sum_over_earlier_threads(const kernel_frame *at, LLVMValueRef warp_sums, ir_value x);

static inline ir_value u32(ir_builder *ir, int64_t value)
{
    return ir_integer(ir, HLO_U32, value);
}
