/* The problem of a GEMM: a dot or convolution as a batch of matrices, and its sibling if it has
 * one. */
#pragma once

#include "kernel/gemm/taps.h"
#include "kernel/matrix/engine.h"
#include "kernel/matrix/outputs.h"
#include "kernel/matrix/raw.h"
#include "kernel/matrix/scaled.h"

typedef struct gemm_findings {
    matrix_operand operands[1 + MAX_SIBLING_PRODUCTS]; /* the rows, then each product's columns */
    const raw_operand *raw_rows;                       /* or NULL if they have no such form */
    const shared_taps *taps;                           /* likewise */
    const scaled_operands *scaled;                     /* likewise, of both operands */
    matrix_outputs outputs;

    /* If each product is only ever chosen by a select that takes or leaves whole matrices of the
     * batch: those selects. Otherwise NULL. */
    const hlo_instruction *guards[MAX_SIBLING_PRODUCTS];
    bool gathers_columns; /* the batch's matrices are picked by indices, and so may be the same */

    bool may_defer_prologue; /* it is one reduce, which only the epilogue reads */

    element_work computing[2]; /* for all the rows, and for all the columns, once */
} gemm_findings;

/* Is a product large enough for tiles? One with a thin side is, if the tensor cores can take it. */
bool may_be_gemm(arena *memory, const hlo_instruction *product, const kernel_scope *scope,
                 index_matrix *matrix);
