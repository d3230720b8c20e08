/* What only a persistent kernel needs of the GPU. */
#pragma once

#include "llvm/gpu.h"

/* A thread's own array, aligned to 16. It is in registers if all its offsets become constants. */
LLVMValueRef private_array(ir_builder *ir, int64_t bytes);

/* Starts bringing the line of an address in device memory to the multiprocessor's cache. */
void prefetch_line(ir_builder *ir, LLVMValueRef address);

/* Waits for the threads of `in_block`, thread 0 among them, in all blocks of a cooperative launch,
 * and makes their writes visible. The low 31 bits of the u32 at `counter` must be zero, and are so
 * again afterwards. */
void grid_barrier(ir_builder *ir, LLVMValueRef counter, block_barrier in_block);

/* Is a pred true in any of the first `count` threads of a cooperative launch? All of those must
 * ask, each with its u32 `number` among them. The ballot is a u32 that starts as 0. */
ir_value any_in_grid(ir_builder *ir, LLVMValueRef ballot, ir_value number, int64_t count,
                     ir_value own);

/* From sm_90 on an address of shared memory has the block's rank in it, which ptxas would rather
 * read again at each use than keep. It cannot do that with a shuffle. All 32 lanes take part. */
LLVMValueRef held_in_register(ir_builder *ir, LLVMValueRef shared);
