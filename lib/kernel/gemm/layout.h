#pragma once

#include "kernel/gemm/match.h"
#include "kernel/layout.h"
#include "kernel/matrix/pipeline.h"

/* The findings have the tile itself. The pipeline's panels are the rows, then each product's
 * columns.
 */
typedef struct gemm_tiling {
    pipeline_plan pipeline;
    int staging_offset; /* of the epilogue's shared memory */
    int band;           /* tiles are taken column by column, in bands of this many rows of them */
} gemm_tiling;
