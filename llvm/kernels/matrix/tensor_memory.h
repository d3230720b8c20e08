/* Accumulators in tensor memory, for tcgen05.
 *
 * One warp of the block, the issuer, takes the pipeline's stages and starts all the products. The
 * warps that would otherwise multiply only read the results. Columns pass between the two in slots:
 *
 *     issuer    multiply, publish ........................... await return, multiply
 *     readers                    await result, load, return
 *
 * In a pair of blocks, the first one's issuer works for both. Each block has its own rows of the
 * left operand and of the result, and half of the right operand's columns. */
#pragma once

#include "llvm/kernels/matrix/multiply.h"
#include "llvm/tcgen05.h"

/* For `pipeline_run`: before the block's first barrier, and after it. The last has one of its own.
 */
void tensor_memory_allocate(const pipeline *self, ir_value warp);
ir_value tensor_memory_start(const pipeline *self);
void tensor_memory_free(const pipeline *self, ir_value warp);

/* Both are u32. */
typedef struct {
    ir_value slot, earlier_uses;
} slot_use;

/* Results go round the slots. This gives the thread's next, and moves it on by `count`. */
slot_use slot_next(const pipeline *self, int count);

void slot_publish(const pipeline *issuer, slot_use use);
void slot_await_result(const pipeline *reader, slot_use use);

/* A kernel may return each use in two parts, so that the issuer can start on the first. The issuer
 * waits for a part of the use before its own. */
typedef enum { FIRST_PART, WHOLE_SLOT } slot_part;

void slot_return(const pipeline *reader, slot_use use, slot_part part);
void slot_await_return(const pipeline *issuer, slot_use use, slot_part part);

/* Columns of tensor memory (+)= left * right. The left operand is a panel's rows from `left_row`
 * on, or if it has no plan, lies in tensor memory. */
typedef struct {
    const matrix_engine *engine;
    ir_value column; /* a u32, as the next is */
    ir_value left_column;
    panel left, right;
    int left_row;
    int first_depth, depth_limit; /* both 0 for the whole depth */
    ir_value adds;                /* a pred */

    /* The plans of both tables of scales, in the left's stage, and a column to copy them to. */
    const panel_plan *scales;
    int scale_column;
} held_product;

void issue_product(const pipeline *issuer, const held_product *product);

/* These move a warp's sums from or to the columns that start at one. Its rows must be in its own
 * quarter of the lanes. Stores are not waited for. */
void load_held_tile(const pipeline *reader, const warp_tile *tile, ir_value column);
void store_held_tile(const pipeline *reader, const warp_tile *tile, ir_value column);

/* Likewise stores some depths of the left operand of a product whose sums the tile is. */
void store_held_operand(const pipeline *reader, const warp_tile *tile, packed_values left,
                        ir_value column, int first_depth, int depth_limit);
