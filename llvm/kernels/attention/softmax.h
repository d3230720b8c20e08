/* From a step's scores to the weights of its products: the mask, the online softmax and all else
 * that is elementwise on the scores, in the registers that hold them. */
#pragma once

#include "llvm/kernels/attention/tile.h"

/* Finds the thread's rows in a tile that has been located, and starts their totals. */
void begin_softmax(attention_tile *tile);

typedef struct {
    ir_value *weights[MAX_SWEPT_PRODUCTS]; /* for each of the thread's places */
    bool are_packed[MAX_SWEPT_PRODUCTS];   /* or else a word for each two */

    /* For each row: an f32 by which the products that `is_scaled_sink` must be multiplied before
     * these weights are added. Unset for a row that never exists, and without a softmax. */
    ir_value corrections[MAX_THREAD_ROWS];
} step_weights;

/* There are `accumulators` for each score dot, and for each of the thread's places. */
step_weights weigh_step(const attention_tile *tile, const index_expression *step,
                        ir_value *const *accumulators);

/* Where the tiling gives it slack, the weights are relative to a reference that lags behind the
 * maximum. After the last step this makes the reductions relative to the maximum, and gives the
 * corrections that do so for the products. */
void catch_up_with_maximum(const attention_tile *tile, ir_value corrections[MAX_THREAD_ROWS]);

/* Combines each row's reductions among the lanes that share it. */
void end_softmax(const attention_tile *tile);

static inline bool is_scaled_sink(const attention_findings *found, const hlo_instruction *sink)
{
    return found->is_scaled[hlo_operand(sink, 0)->id];
}

/* exp(x - greatest), by the hardware's approximation. A row that has had only -inf so far gives 0.
 */
ir_value softmax_weight(ir_builder *ir, ir_value x, ir_value greatest);

/* One step of a reduce, and the value that it starts from. */
ir_value reduce_pair(ir_builder *ir, hlo_opcode reducer, ir_value x, ir_value y);
double reduce_identity(hlo_opcode reducer);
