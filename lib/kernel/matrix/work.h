/* Counting the work of a main loop, for the GEMM and attention alike. */
#pragma once

#include "kernel/matrix/outputs.h"
#include "kernel/matrix/pipeline.h"

/* Wants all of an operand once. */
void trace_operand(trace *tracing, const matrix_operand *operand, operand_place place,
                   trace_account account);

/* Adds to a step the filling of a panel. `each` is the work for one element, if it is computed. */
void count_panel(const panel_plan *panel, element_work each, main_loop_work *loop);

/* Adds to a step a product of panels, over which the warps lie as the configuration says. The left
 * operand has `left_share` of its bytes read from shared memory. */
typedef struct {
    int rows, columns, depth;
    double left_share;
} product_size;

void count_product(const kernel_config *config, const matrix_engine *engine, product_size size,
                   main_loop_work *loop);

/* Adds the passing of some results through shared memory, on their way to the outputs. */
void count_epilogue(const matrix_outputs *outputs, double results, kernel_work *work);
