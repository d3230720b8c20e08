/* Multiplying rows that lie in shared memory as codes: see kernel/matrix/raw.h. */
#pragma once

#include "kernel/matrix/gathered.h"
#include "llvm/kernels/matrix/multiply.h"

/* Where a side is among the words that are loaded. */
typedef struct {
    int word, position;
} side_place;

typedef struct {
    const warp_tile *tiles;
    int tile_count;
    const raw_operand *raw;
    const matrix_operand *operand;
    operand_place origin;
    int depth;                 /* of a step */
    const side_tables *tables; /* or NULL, in a kernel that has none */

    /* The rest is raw.c's own. */
    ir_value entries; /* of the raw operand's table, one in each lane */
    LLVMValueRef table_memory;
    const side_place *places;
    carried_values sides[2]; /* those words, for the present round of steps, and for the next */
} raw_rows;

/* A whole main loop: tiles[i] += rows * the pipeline's panel 1 + i, where panel 0 has the codes. */
void multiply_raw_rows(raw_rows rows, pipeline *self, const main_loop *loop);

/* The parts of that: all the sides that a thread reads in a step, with repeats; and a fragment's
 * words for a chunk, as [slice][LEFT_WORDS]. The emitter loads whatever sides it has not been
 * given. */
index_reads sides_of_step(const raw_rows *rows, const index_expression *step);
void make_raw_words(const raw_rows *rows, const index_expression *step, panel codes, int fragment,
                    int chunk, ir_value *words);
