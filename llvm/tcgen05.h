/* Blackwell's tensor cores and their memory (PTX ISA, "TensorCore 5th Generation Family").
 *
 * An address in tensor memory is a u32: a lane in its upper half, and a column of 32 bits in its
 * lower. `blocks` is 1, or 2 throughout a kernel whose blocks work in pairs. */
#pragma once

#include "llvm/tensor.h"

/* By one whole warp, and in a pair after a barrier of the cluster. The allocation's address is
 * stored in shared memory. */
void tcgen05_allocate(ir_builder *ir, int blocks, LLVMValueRef result, int columns);
void tcgen05_free(ir_builder *ir, int blocks, ir_value address, int columns);

/* These stand on the two sides of a barrier that orders uses of tensor memory. */
void tcgen05_fence_before_barrier(ir_builder *ir);
void tcgen05_fence_after_barrier(ir_builder *ir);

/* A warp has 16 lanes as mma.sync has its fragments: those of the sums, or of the left operand. */
typedef enum { AS_SUMS, AS_OPERAND } tcgen05_shape;

/* `count` is a power of two. The values have a type of 32 bits, which a load is told by them. They
 * may be used only after `tcgen05_await_loads` has been given them. */
void tcgen05_load(ir_builder *ir, tcgen05_shape shape, ir_value address, ir_value *values,
                  int count);
void tcgen05_await_loads(ir_builder *ir, ir_value *values, int count);
void tcgen05_store(ir_builder *ir, tcgen05_shape shape, ir_value address, const ir_value *values,
                   int count);
void tcgen05_await_stores(ir_builder *ir);

/* As `tensor_descriptor`. Transposed tf32 has a span of 128 bytes, and `swizzles_pairs` of pieces.
 */
ir_value tcgen05_descriptor(ir_builder *ir, LLVMValueRef start, int span_bytes, int strip_bytes,
                            bool swizzles_pairs);

/* A step along the depth, from one instruction to the next. */
typedef struct {
    int offsets[2]; /* of each operand from its first: bytes, or columns of tensor memory */
    int scale_columns[2], scale_byte; /* where its first scales are, from those of the product */
} tcgen05_slice;

/* sums (+)= left * right, on 128 rows in each block, with 32 bytes of depth in each slice. */
typedef struct {
    const matrix_engine *engine;
    int blocks, columns;
    ir_value sums;
    ir_value left, right; /* descriptors; or the left is an address in tensor memory */
    bool is_transposed[2];
    ir_value adds;   /* a pred */
    ir_value scales; /* an address, if the engine has any */
    VECTOR(tcgen05_slice) slices;
} tcgen05_product;

/* A whole warp comes to these three, and always the same lane issues them. The barrier has an
 * arrival, in each block of a pair, once all of that lane's products so far have ended. */
void tcgen05_copy_scales(ir_builder *ir, int blocks, ir_value address, LLVMValueRef chunk);
void tcgen05_multiply(ir_builder *ir, const tcgen05_product *product);
void tcgen05_commit(ir_builder *ir, int blocks, LLVMValueRef barrier);
