/* Multiplying rows that lie in shared memory as codes: see kernel/matrix/raw.h. */
#pragma once

#include "kernel/matrix/raw.h"
#include "llvm/kernels/matrix/multiply.h"

typedef struct {
    const warp_tile *tiles;
    int tile_count;
    const raw_operand *raw;
    const matrix_operand *operand;
    operand_place origin;
    int depth;               /* of a step */
    carried_values sides[2]; /* for the present round of steps, and for the next */
} raw_rows;

/* Before the main loop. */
void begin_raw_rows(raw_rows *rows, const main_loop *loop);

/* As `multiply_panels`, and it always adds. */
void multiply_raw_rows(const raw_rows *rows, const pipeline_step *step, panel codes,
                       const panel *rights);
