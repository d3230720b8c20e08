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

/* A slot and a count of its earlier uses are u32. */
void slot_publish(const pipeline *issuer, ir_value slot);
void slot_await_result(const pipeline *reader, ir_value slot, ir_value uses);
void slot_return(const pipeline *reader, ir_value slot);
void slot_await_returns(const pipeline *issuer, ir_value slot, ir_value uses);

/* Columns of tensor memory (+)= left * right. The left operand is a panel's rows from `left_row`
 * on, or if it has no plan, lies in tensor memory. */
typedef struct {
    const matrix_engine *engine;
    ir_value column; /* a u32, as the next is */
    ir_value left_column;
    panel left, right;
    int left_row;
    ir_value adds; /* a pred */
} held_product;

void issue_product(const pipeline *issuer, const held_product *product);

/* The address of a column, in the lane that holds one of the block's rows. */
ir_value held_address(const pipeline *reader, const index_expression *row, ir_value column);

/* Any number of columns, a thread's lane of each. Neither waits. */
void load_lane(const pipeline *reader, ir_value address, ir_value *values, int count);
void store_lane(const pipeline *reader, ir_value address, const ir_value *values, int count);

/* Sets a warp's sums from the columns that start at one. Its rows must be in its own quarter. */
void load_held_tile(const pipeline *reader, const warp_tile *tile, ir_value column);
