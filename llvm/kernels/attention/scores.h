/* A step's scores as the element emitter sees them, and what is elementwise on them under the mask.
 */
#pragma once

#include "llvm/formula.h"
#include "llvm/kernels/attention/tile.h"

#include <math.h>

/* The scores that a thread has in a step, less those that never exist. */
typedef struct {
    const attention_tile *tile;
    const index_expression *step;
    ir_value *const *accumulators;
    tile_layout points;
    VECTOR(int) numbers; /* among the thread's places */
    expressions column_exists;
} step_scores;

static inline int row_of(const step_scores *scores, int i)
{
    return scores->tile->places.items[scores->numbers.items[i]].row;
}

static inline ir_value as_f32(ir_builder *ir, ir_value x)
{
    return ir_reinterpret(ir, x, HLO_F32);
}

/* Its error is far below that of the weights' rounding for the tensor cores. */
static inline ir_value fast_exp2(ir_builder *ir, ir_value x)
{
    return IR_APPLY(ir, "llvm.nvvm.ex2.approx.ftz.f32", HLO_F32, x);
}

static inline ir_value fast_exp(ir_builder *ir, ir_value x)
{
    return fast_exp2(ir, times(ir, as_f32(ir, x), M_LOG2E));
}

step_scores lay_out_step(const attention_tile *tile, const index_expression *step,
                         ir_value *const *accumulators);

/* Gives the emitter the scores, the staged operands and the functions that are approximated. */
void define_step(const step_scores *scores);

/* An instruction that is wanted for a step, and its value in the columns that do not exist. */
typedef struct {
    const hlo_instruction *masked;
    double filler;
    const hlo_instruction *plain;   /* what is wanted in its place in a plain step */
    const matrix_engine *packs_for; /* if set, each two become a word of its left operand */
    carried_values values;          /* or else they are f32, if they are floats */
} wanted_values;

/* Most steps need neither the mask nor the filler, so there is a copy of the code without them.
 * Returns the condition under which that ran. */
const index_expression *emit_masked(const step_scores *scores, wanted_values *wanted, int count);
