/* What the parts of the attention kernel share. */
#pragma once

#include "kernel/attention/layout.h"
#include "llvm/kernels/matrix/epilogue.h"

/* A thread has two rows of each fragment going down. */
enum { MAX_THREAD_ROWS = 4 };

typedef struct {
    pipeline *pipeline;
    element_emitter *emitter;
    const attention_findings *found;
    const attention_tiling *tiling;
    const kernel_config *config;
    const index_expression *tile,
        *piece; /* the block's, among the tiles of rows and their pieces */
    const index_expression *batch, *first_row;

    warp_tile scores[MAX_SWEPT_SCORES], products[MAX_SWEPT_PRODUCTS];

    /* The thread's rows: the number of each, moved inside if it does not exist. */
    int row_count;
    const index_expression *rows[MAX_THREAD_ROWS], *row_exists[MAX_THREAD_ROWS];

    /* An f32 for each of those. The sums are of the thread's own columns until the sweep ends. */
    carried_values maximum, sums[MAX_SWEPT_SUMS];
} attention_kernel;

/* The thread's row that holds a sum of a tile. */
static inline int row_of_element(const warp_tile *tile, int element)
{
    return element / FRAGMENT_ELEMENTS / tile->across * 2 + element / 2 % 2;
}

static inline bool is_scaled_sink(const attention_findings *found, const hlo_instruction *sink)
{
    return found->is_scaled[hlo_operand(sink, 0)->id];
}

/* exp(x - greatest), by the hardware's approximation. A row that has had only -inf so far gives 0.
 */
ir_value softmax_weight(ir_builder *ir, ir_value x, ir_value greatest);

/* Leaves the block's totals in the scratch, and returns the condition that it is the last of its
 * tile to do so. That block then takes all the pieces in order (pieces.c). */
const index_expression *hand_in_piece(const attention_kernel *kernel);
void collect_pieces(const attention_kernel *kernel);
