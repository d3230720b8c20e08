/* Block-scaled products, whose codes and scales the tensor cores take as they are stored:
 *
 *     element[batch, line, depth] = code[batch, line, depth] * scale[batch, line, depth / block]
 *
 * The codes lie along the depth, two to a byte if they have four bits. The scales are in a table of
 * chunks. A chunk has four neighbouring scales of each of 128 lines, in the order of tensor memory:
 *
 *     table[batch, line / 128, scale / 4][line % 32, line % 128 / 32, scale % 4]
 *
 * fusion/matrix/block_scales.c makes both arrays, and marks the product and its reads of them. */
#pragma once

#include "kernel/matrix/pipeline.h"

enum {
    CHUNK_LINES = 128,
    CHUNK_LANES = 32,
    CHUNK_SCALES = 4,
    CHUNK_BYTES = CHUNK_LINES * CHUNK_SCALES
};

/* Each is one matrix for the whole batch. A line of a table is the chunks of 128 lines of codes. */
typedef struct {
    matrix_operand codes[2], tables[2];
    matrix_engine engine;
} scaled_operands;

/* The unit that takes scales in a scope. False if there is none. */
bool find_scaling_unit(const kernel_scope *scope, matrix_unit *unit);

bool wants_scaling_unit(const hlo_instruction *product, const kernel_scope *scope);

/* For a product's rows and columns. NULL if they do not have this form. */
const scaled_operands *find_scaled_operands(arena *memory, const matrix_operand operands[2],
                                            const kernel_scope *scope);

int scale_chunk_count(const matrix_engine *engine, int depth); /* along a step */

/* The chunks of some lines, as [chunk along the depth][line / 128], with no swizzle. */
panel_plan plan_scale_panel(const scaled_operands *scaled, int side, int lines, int depth);

/* Where a scale of such a panel's first line lies in the stage. */
int scale_offset(const panel_plan *scales, int scale);
