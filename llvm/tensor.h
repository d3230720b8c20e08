/* The instructions around tensor cores: asynchronous copies, their barriers, and the products.
 * Each is one instruction of the PTX manual, and keeps its place among the others. */
#pragma once

#include "kernel/matrix/engine.h"
#include "llvm/gpu.h"

void tensor_set_cluster(ir_builder *ir, int blocks);

/* setmaxnreg: a whole group of warps gives registers back, or takes more. */
void tensor_set_registers(ir_builder *ir, int count, bool is_more);

/* A pred that is true in one lane of a whole warp. ptxas knows that what it guards runs in one
 * thread, and would otherwise put a loop over the lanes around each TMA instruction. */
ir_value tensor_elect_lane(ir_builder *ir);

void tensor_warp_barrier(ir_builder *ir);
void tensor_partial_barrier(ir_builder *ir, int threads); /* of the block's first threads */

/* Counts at a barrier of some threads, and does not wait there. */
void tensor_arrive_at(ir_builder *ir, block_barrier barrier);

/* A named barrier, for warpgroups that take turns. Its number is a u32, from FIRST_TURN_BARRIER. */
enum { FIRST_TURN_BARRIER = 4 };
void tensor_await_turn(ir_builder *ir, ir_value barrier);
void tensor_give_turn(ir_builder *ir, ir_value barrier);

/* Does a pred hold in any of a barrier's threads, which are counted? They also meet there. */
ir_value tensor_any_thread(ir_builder *ir, ir_value condition, block_barrier barrier);

void tensor_cluster_barrier(ir_builder *ir);

/* The same in two halves, which order nothing but `mbarrier_publish`, and so need no fence. */
void tensor_arrive_in_cluster(ir_builder *ir);
void tensor_await_cluster(ir_builder *ir);

/* cp.async of 4, 8 or 16 bytes. Only the first `present` of them are read: the rest become zero.
 * The second is of 16, and writes nothing where its condition fails. */
void tensor_copy(ir_builder *ir, LLVMValueRef shared, LLVMValueRef global, int bytes,
                 ir_value present);
void tensor_copy_if(ir_builder *ir, LLVMValueRef shared, LLVMValueRef global, ir_value condition);
void tensor_commit_copies(ir_builder *ir);
void tensor_await_copies(ir_builder *ir, int pending_groups);

/* A copy, and a load of 1 to 16 bytes into words. Where `exists` fails they give zeros, and the
 * address, a u64, may be anything. */
void tensor_copy_or_zero(ir_builder *ir, LLVMValueRef shared, ir_value global, int bytes,
                         ir_value exists);
void tensor_load_or_zero(ir_builder *ir, ir_value global, int bytes, ir_value exists,
                         ir_value *words);

/* Makes the thread's writes to shared memory visible to wgmma. */
void tensor_publish_shared(ir_builder *ir);

/* Makes all that the thread has acquired of this launch's writes to device memory visible to TMA.
 */
void tensor_publish_global(ir_builder *ir);

/* Where a box starts in a tensor, as s32. In im2col mode there is an offset for each coordinate but
 * the first and the last. */
typedef struct {
    int rank;
    bool is_im2col;
    bool is_paired; /* the barrier is that of the first block of a pair */
    ir_value coordinates[5], offsets[3];
} tensor_box;

/* Loads a box into the same place in each of `sharers` blocks of the cluster. */
void tensor_load_box(ir_builder *ir, LLVMValueRef shared, LLVMValueRef tensor_map,
                     const tensor_box *box, LLVMValueRef barrier, int sharers);
void tensor_prefetch_map(ir_builder *ir, LLVMValueRef tensor_map);

/* Asks L2 for the cache line at an address of device memory. */
void tensor_prefetch_line(ir_builder *ir, LLVMValueRef address);

/* Asks L2 for some bytes of device memory: a u32. It and the address are multiples of 16. */
void tensor_prefetch_bytes(ir_builder *ir, LLVMValueRef address, ir_value bytes);

void mbarrier_initialise(ir_builder *ir, LLVMValueRef barrier, int arrivals);
void mbarrier_invalidate(ir_builder *ir,
                         LLVMValueRef barrier); /* before any other use of its bytes */
void mbarrier_publish(ir_builder *ir);          /* those initialised so far */
void mbarrier_arrive(ir_builder *ir, LLVMValueRef barrier);

/* With no branch, after which ptxas might not know that a warp's lanes are together. */
void mbarrier_arrive_if(ir_builder *ir, LLVMValueRef barrier, ir_value condition);
/* Arrives once all of the thread's cp.async so far have ended, and does not wait for that. */
void mbarrier_arrive_after_copies(ir_builder *ir, LLVMValueRef barrier);
void mbarrier_arrive_expecting(ir_builder *ir, LLVMValueRef barrier, int bytes);
void mbarrier_arrive_in_block(ir_builder *ir, LLVMValueRef barrier, ir_value rank);
void mbarrier_await(ir_builder *ir, LLVMValueRef barrier, ir_value parity);

/* An arrival that releases stores to that block's shared memory, and the wait which acquires them
 * at the end of the first phase. */
void mbarrier_release_to_block(ir_builder *ir, LLVMValueRef barrier, ir_value rank);
void mbarrier_acquire_from_cluster(ir_builder *ir, LLVMValueRef barrier);

/* ldmatrix: four matrices of 8 by 16 bytes, for each of whose rows a lane gives the address. */
void tensor_load_matrices(ir_builder *ir, LLVMValueRef row, bool transposes, ir_value words[4]);
void tensor_load_some_matrices(ir_builder *ir, LLVMValueRef row, bool transposes, int count,
                               ir_value *words); /* 1, 2 or 4 */

/* stmatrix, its inverse, which came with sm_90. */
void tensor_store_matrices(ir_builder *ir, LLVMValueRef row, const ir_value words[4]);

/* Tensor cores ignore the low 13 bits of an f32, which would shrink every product. This rounds a
 * word to nearest instead. Where there is TMA, ties go to even, as they do there. */
ir_value tensor_round_to_tf32(ir_builder *ir, ir_value word);

/* (word & mask) ^ flips, as one lop3; and prmt. */
ir_value tensor_mask_and_flip(ir_builder *ir, ir_value word, uint32_t mask, uint32_t flips);
ir_value tensor_pick_bytes(ir_builder *ir, ir_value low, ir_value high, ir_value picks);

/* x * y + z on words of two f16 or two bf16, with one rounding. */
ir_value tensor_pair_multiply_add(ir_builder *ir, hlo_type type, ir_value x, ir_value y,
                                  ir_value z);

/* mma.sync on one fragment of f64, 8 deep. A lane has rows g and g + 8, and column g, at depth t
 * and then at t + 4. */
void tensor_multiply_doubles(ir_builder *ir, const ir_value left[4], const ir_value right[2],
                             ir_value sums[4]);

/* mma.sync on one fragment. */
void tensor_multiply_warp(ir_builder *ir, const matrix_engine *engine, const ir_value left[4],
                          const ir_value right[2], ir_value sums[4]);

/* The same on 16 bytes of the depth, for f16, bf16 and tf32. */
void tensor_multiply_half_slice(ir_builder *ir, const matrix_engine *engine, const ir_value left[2],
                                ir_value right, ir_value sums[4]);

/* The same with a word of scales for each operand, of which it takes those from one byte on. */
void tensor_multiply_scaled(ir_builder *ir, const matrix_engine *engine, const ir_value left[4],
                            const ir_value right[2], const ir_value scales[2], int byte,
                            ir_value sums[4]);

/* The modifiers that say so, which tcgen05 has too on sm_100a. */
const char *tensor_scaling_name(const matrix_engine *engine);

/* An operand of wgmma: four words of each thread, or else a descriptor of shared memory. */
typedef struct {
    ir_value *words;
    ir_value descriptor;
    bool is_transposed;
    int trip_bytes; /* how far the descriptor moves on in each trip of a loop */
} group_operand;

/* Of a matrix in strips of `span_bytes` that lie `strip_bytes` apart. */
ir_value tensor_descriptor(ir_builder *ir, LLVMValueRef start, int span_bytes, int strip_bytes);
ir_value tensor_advance_descriptor(ir_builder *ir, ir_value descriptor, int bytes);

/* A wgmma on 64 rows. It has columns / 2 sums, which are only written unless it `adds`. */
typedef struct {
    group_operand left, right;
    int first_sum;
    bool adds;
} group_product;

typedef VECTOR(group_product) group_products;

/* Fences, starts products in order, and commits them as one group. Every sum must be among theirs,
 * and the first product on each must agree in `adds`. If there are several `trips`, all that is the
 * body of a loop, and the products must add and have descriptors. */
void tensor_multiply_group(ir_builder *ir, const matrix_engine *engine, int columns,
                           group_products products, int trips, ir_value *sums, int sum_count);
void tensor_await_products(ir_builder *ir, int pending_groups);

/* Keeps what reads these values after this point. To LLVM a wgmma's registers are ordinary ones,
 * which no wait would hold in place. */
void tensor_pin(ir_builder *ir, ir_value *values, int count);
