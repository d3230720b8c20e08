/* From a warp's sums to the outputs.
 *
 * A lane holds only pairs of adjacent sums. So each warp passes a piece of its tile through shared
 * memory and reads it back as whole vectors, along the direction in which the outputs lie. The
 * pieces are a loop, which keeps the code of what is fused after the product short. */
#pragma once

#include "kernel/matrix/outputs.h"
#include "llvm/kernels/matrix/multiply.h"

/* A reduce that has a value for each row of the tile: two for each fragment going down. */
typedef struct {
    const hlo_instruction *reduce;
    const ir_value *values;
} row_values;

typedef struct {
    const matrix_outputs *outputs;
    const warp_tile *tiles;                       /* one for each product */
    const index_expression *batch, *row, *column; /* where the block's tile starts */
    LLVMValueRef staging;                         /* STAGING_BYTES for each warp */
    const row_values *rows;
    int row_count;
    LLVMValueRef own_staging; /* of the warp, if that lies elsewhere */
} epilogue;

void emit_epilogue(const pipeline *self, const epilogue *work);

/* The same with no staging, where `may_reduce_fragments` holds. */
void reduce_fragments(const pipeline *self, const epilogue *work);

/* The same in two halves, where `staging` has room for the block's whole tile. The second is for
 * one piece of the warp that `self` and the tiles name, and any warp may take it. */
void stage_tile(const pipeline *self, const epilogue *work);
void write_staged_piece(const pipeline *self, const epilogue *work, const index_expression *piece);
int staged_pieces(const pipeline *self, const epilogue *work); /* of one warp */

/* For outputs that are made by bands (kernel/matrix/bands.h). The first call starts the loads of
 * their other operands, and needs neither `tiles` nor `staging` in `work` yet. All the warps that
 * multiply come to the second together, and `staging` has room for `staged_bands_bytes`. */
typedef struct band_writer band_writer;
const band_writer *begin_band_epilogue(const pipeline *self, const epilogue *work,
                                       hlo_type accumulator);
void finish_band_epilogue(const band_writer *self);

/* Supplies the value of a hero that each element of an output reads. */
void define_hero(element_emitter *emitter, const matrix_outputs *outputs,
                 const hlo_instruction *output, tile_layout layout, const hlo_instruction *hero,
                 const ir_value *values);
