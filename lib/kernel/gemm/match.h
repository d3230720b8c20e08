/* What the matrix kind finds out, for the passes before it and for its tiling. */
#pragma once

#include "kernel/gemm/configs.h"
#include "kernel/matrix/outputs.h"

typedef struct {
    matrix_operand operands[1 + MAX_SIBLING_PRODUCTS]; /* the rows, then each product's columns */
    matrix_outputs outputs;
    gemm_tile tile;
} gemm_findings;

/* Wants all of an operand. Unless it is copied, it is computed again for each tile that uses it. */
void trace_operand(trace *tracing, const matrix_operand *operand, operand_place place,
                   bool is_copied, int64_t uses);

/* Counts the time that some blocks spend on products. */
void count_product_seconds(trace *tracing, int64_t blocks, double seconds,
                           const kernel_scope *scope);
