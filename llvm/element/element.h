/* The element emitter: any instruction of a fusion, as one thread's register tile.
 *
 * A tile is a few values, and its layout says which elements they are: a vector, a piece of a row,
 * a fragment of a matrix. A kind of kernel supplies layouts and the cooperative step in its middle.
 * All else comes from here, so every kind has fused inputs and outputs, and wide accesses wherever
 * the index maps allow them.
 *
 * Values are remembered by instruction and point, so nothing is emitted twice. That is also how a
 * row stays in registers: a later request for the same points finds them made. */
#pragma once

#include "index/map.h"
#include "kernel/kernel.h"
#include "llvm/gpu.h"

typedef VECTOR(const index_point *) tile_layout;

/* Code that not all later code comes after, such as the body of a loop. What is emitted in a scope
 * is forgotten when it ends. */
typedef struct element_scope {
    struct element_scope *outer;
    bool has_ended;
} element_scope;

typedef struct {
    ir_builder *ir;
    arena *memory;
    index_context *indices;
    const plan_kernel *kernel;
    const LLVMValueRef *operands; /* the arrays that the fusion reads */
    hlo_instructions order;       /* of the fused computation */
    map emitted;
    element_scope *scope;
    LLVMValueRef prologue_memory; /* where the totals of the kernel's prologue are */
    int straight_depth;           /* a reduction of up to so many steps is never a loop */

    /* For an inner kernel. Its array may be a part of a larger one, and then this gives
     * the offset there. Its operands may be in registers, and then short loops must unroll. */
    const index_expression *(*relocate)(void *context, LLVMValueRef array,
                                        const index_expression *offset);
    void *relocation;
    bool unrolls_loops;
    ir_value (*vote)(void *context, ir_value own); /* for HLO_MARK_VOTES, with the same context */
} element_emitter;

element_emitter *element_emitter_create(arena *memory, ir_builder *ir, const plan_kernel *kernel,
                                        const LLVMValueRef *operands);

/* The elements of an array at the points of a layout. After an error they are zeros. */
ir_value *element_emit(element_emitter *emitter, const hlo_instruction *array, tile_layout layout);
ir_value element_emit_scalar(element_emitter *emitter, const hlo_instruction *scalar);

/* Makes the same points of several arrays, for `element_emit` to find. What they read of one
 * operand then shares its accesses, as the parts of a complex number should. */
void element_emit_together(element_emitter *emitter, hlo_instructions arrays, tile_layout layout);

/* Emits as one tile all the elements of `array` that some points have as start indices. */
void element_emit_start_indices(element_emitter *emitter, const hlo_instruction *array,
                                tile_layout points);

/* Supplies what a cooperative step made: for each point, one value for each result. */
void element_define(element_emitter *emitter, const hlo_instruction *instruction,
                    tile_layout layout, ir_value *values);

/* The same for a reduce that is only ever read at these points, though maybe by other formulas.
 * They are told apart by where they lie when all variables are 0. */
void element_define_lines(element_emitter *emitter, const hlo_instruction *reduce,
                          tile_layout layout, ir_value *values);

/* Reads a tile from an array of a shape, in either space. See `gpu_load` for `is_read_only`. */
ir_value *element_load(element_emitter *emitter, LLVMValueRef array, const hlo_shape *shape,
                       tile_layout layout, bool is_read_only);

/* Starts the loads of a tile of a read-only operand, for a later request of the same tile to find.
 */
void element_fetch_ahead(element_emitter *emitter, const hlo_instruction *parameter,
                         tile_layout layout);

/* Writes a tile into an array of a shape. `conditions` says whether to write each element, and may
 * be NULL. */
void element_store(element_emitter *emitter, LLVMValueRef array, const hlo_shape *shape,
                   tile_layout layout, const index_expression *const *conditions,
                   const ir_value *values);

/* Index expressions (index.c) */

/* A variable for a value that is in [0, count) throughout the present scope. */
const index_expression *element_variable(element_emitter *emitter, ir_value value, int64_t count);

/* A variable that equals x where that is in [0, count), and is in that range elsewhere too. */
const index_expression *element_confined(element_emitter *emitter, const index_expression *x,
                                         int64_t count);

/* Gives a variable that has none a value for the present scope. */
void element_bind(element_emitter *emitter, const index_expression *variable, ir_value value);

/* x, with the knowledge that it is in [0, count): see `index_alias`. */
const index_expression *element_alias(element_emitter *emitter, const index_expression *x,
                                      int64_t count);

/* The value of an expression, in 32 bits where its range allows; and of a condition, as a pred. */
ir_value element_index(element_emitter *emitter, const index_expression *x);
ir_value element_condition(element_emitter *emitter, const index_expression *condition);

/* A pred as a condition. */
const index_expression *as_condition(element_emitter *emitter, ir_value predicate);

/* `value` where a condition holds, and `otherwise` where it does not. */
ir_value element_choose(element_emitter *emitter, const index_expression *condition, ir_value value,
                        ir_value otherwise);

LLVMValueRef element_address(element_emitter *emitter, LLVMValueRef array, hlo_type type,
                             const index_expression *offset);

/* An address of device memory as a u64, which may be outside the array. */
ir_value element_unchecked_address(element_emitter *emitter, LLVMValueRef array, hlo_type type,
                                   const index_expression *offset);

/* Scopes (scope.c). A loop of one trip and a branch on a constant leave no trace, and no scope. */

typedef struct {
    const index_expression *trip; /* the number of the one at hand */
    ir_loop loop;
    bool is_open;
} element_loop;

element_loop element_begin_loop(element_emitter *emitter, int64_t trips);
void element_end_loop(element_emitter *emitter, element_loop *loop);

#define ELEMENT_FOR(emitter, loop, trips)                                        \
    for (element_loop loop = element_begin_loop(emitter, trips); (loop).is_open; \
         element_end_loop(emitter, &(loop)))

typedef struct {
    ir_branch branch;
    bool is_open;
} element_branch;

element_branch element_begin_if(element_emitter *emitter, const index_expression *condition);
void element_end_if(element_emitter *emitter, element_branch *branch);

#define ELEMENT_IF(emitter, condition)                                            \
    for (element_branch IR_UNIQUE(branch) = element_begin_if(emitter, condition); \
         IR_UNIQUE(branch).is_open; element_end_if(emitter, &IR_UNIQUE(branch)))

/* For control flow that a kernel makes itself. */
void element_begin_scope(element_emitter *emitter);
void element_end_scope(element_emitter *emitter);

/* What has been emitted under a pair of keys and is still in scope, or NULL. */
const ir_value *element_recall(const element_emitter *emitter, const void *first,
                               const void *second);
void element_remember(element_emitter *emitter, const void *first, const void *second,
                      const ir_value *values);
