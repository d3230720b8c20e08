/* Attention on mma.sync and wgmma, whose accumulators are fragments in registers. */
#pragma once

#include "llvm/kernels/attention/softmax.h"
#include "llvm/kernels/attention/tiles.h"
#include "llvm/kernels/matrix/multiply.h"

typedef struct {
    attention_tile *tile;
    pipeline pipelines[ATTENTION_PIPELINES]; /* the thread's role in each */
    warp_tile scores[MAX_SWEPT_SCORES], products[MAX_SWEPT_PRODUCTS];
} fragment_sweep;

/* The thread's row that holds an accumulator of a tile. */
static inline int row_of_element(const warp_tile *tile, int element)
{
    return element / FRAGMENT_ELEMENTS / tile->across * 2 + element / 2 % 2;
}

/* Multiplies one row of a product's accumulators by an f32 (body.c). */
void scale_row(const warp_tile *product, int row, ir_value scale);

/* The producer's part in some steps, and that of the others (main_loop.c). */
void load_steps(fragment_sweep *sweep, step_range steps);
void multiply_steps(fragment_sweep *sweep, step_range steps);

/* Where the producer does not load the tile's own rows, the others do (main_loop.c). */
void fill_own_rows(fragment_sweep *sweep);

/* On tcgen05: the rows that a warp then has, the issuer's part, and that of the warps which make
 * the weights. They end with the products in their fragments (issuer.c). */
void place_in_tensor_memory(const attention_tile *tile, warp_tile *fragments);
void issue_steps(fragment_sweep *sweep, step_range steps);
void weigh_held_steps(fragment_sweep *sweep, step_range steps);

/* The first leaves the block's totals in the scratch, and returns the condition that it is the last
 * of its tile to do so. That block then merges all of them in order (split_kv.c). */
const index_expression *hand_in_split(const fragment_sweep *sweep);
void merge_splits(const fragment_sweep *sweep);

/* The scratch as slots, in each of which every thread has as many f32 of its own (split_kv.c). */
void store_in_slot(const attention_tile *tile, const index_expression *slot, carried_values sums);
enum { SLOT_VECTOR = 4 };
LLVMValueRef address_in_slot(const attention_tile *tile, const index_expression *slot, int count,
                             int first);
ir_value *load_from_slot(const attention_tile *tile, const index_expression *slot, int count);

/* The epilogue's shared memory, once the warp has read what was staged there (outputs.c). */
LLVMValueRef claim_staging(const attention_tile *tile);

/* From the totals of a whole tile (outputs.c). */
void write_outputs(const fragment_sweep *sweep);

/* The condition that the thread is the first of those that have the same rows. */
const index_expression *leads_rows(const attention_tile *tile);
