/* The reduces of an epilogue: see kernel/matrix/runs.h. A warp reads a piece of its tile in
 * batches, with each lane taking vectors along the columns. */
#pragma once

#include "kernel/matrix/runs.h"
#include "llvm/element/reduction.h"
#include "llvm/kernels/frame.h"

typedef struct {
    const kernel_frame *at;
    const matrix_outputs *outputs;
    const index_expression *lane;
    int vector, lanes_across;       /* of one row of the piece */
    const index_expression *number; /* among the piece's batches */
    int count;                      /* of those */

    tile_layout made; /* the thread's points of the products */
    const index_expression *const *conditions;
} run_batch;

/* Room for a run's totals from one batch to the next. */
carried_values begin_run(element_emitter *emitter, const reduced_run *run, int vector);

/* Combines some terms of one result, given as [operand][term]. */
ir_value *combine_run(element_emitter *emitter, const reduced_run *run,
                      const ir_value *const *terms, int count);

/* Four neighbouring lanes have totals of the same four results. Lane t of them stores the whole of
 * number t, which belongs to the batch's one point. */
void store_among_four(const run_batch *batch, const reduced_run *run, ir_value *totals[4]);

/* Takes in a batch's terms, as [operand][point], and stores the results that are then complete. */
void reduce_batch(const run_batch *batch, const reduced_run *run, carried_values carried,
                  const ir_value *const *terms);
