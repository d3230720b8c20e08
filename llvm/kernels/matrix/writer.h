/* What the parts of the epilogue share. A piece's `starts` are a row of the tile, and a column of
 * the product. */
#pragma once

#include "kernel/matrix/runs.h"
#include "llvm/kernels/matrix/epilogue.h"

typedef struct {
    const pipeline *pipeline;
    element_emitter *emitter;
    const epilogue *work;
    int product_count;
    int64_t counts[2]; /* of the kernel's rows and columns */

    /* A piece is FRAGMENT_ROWS by `width`, and each product has a panel for it. */
    int width, vector, across, piece_bytes;
    bool is_skewed; /* see `skewed_vector` */
    panel_plan plans[MAX_SIBLING_PRODUCTS];
    LLVMValueRef base;
} writer;

/* The elements that a thread takes from a piece at once. */
typedef struct {
    tile_layout made;
    expressions conditions, rows;
    VECTOR(ir_value) values[MAX_SIBLING_PRODUCTS];
} batch_of_sums;

/* epilogue.c */

writer plan_staging(const pipeline *self, const epilogue *work, bool is_whole);

/* The nth lowest row of a piece: as one of the product, and as one of the fragment that has it. */
const index_expression *product_row(const writer *writing, const index_expression *start,
                                    const index_expression *nth);
const index_expression *staged_row(const writer *writing, const index_expression *nth);

LLVMValueRef staged_at(const writer *writing, int product, const index_expression *row,
                       const index_expression *column);

/* Adds a row and a column of the product to a batch, whose values are left to the caller. Elements
 * past an edge stand in for some others, and are not stored. False if none ever would be. */
bool take_point(const writer *writing, const index_expression *const lines[2],
                const index_expression *exists, batch_of_sums *taken);

/* Adds some adjacent elements with their values, from a row and a column of the piece on. */
void take_elements(const writer *writing, const index_expression *const first[2], int count,
                   const index_expression *const starts[2], const index_expression *is_wanted,
                   batch_of_sums *taken);

/* `down` is the number of the batch's fragment. The terms are [operand][point]. */
const ir_value **emit_run_terms(const writer *writing, const batch_of_sums *taken,
                                const reduced_run *run, const index_expression *down);
void write_batch(const writer *writing, const batch_of_sums *taken, const index_expression *down);

/* skewed.c */

void take_skewed_vector(const writer *writing, const index_expression *number,
                        const index_expression *const starts[2], batch_of_sums *taken);
void write_skewed_ends(const writer *writing, const index_expression *const starts[2],
                       const index_expression *down);
