#pragma once

#include "kernel/attention/configs.h"
#include "kernel/layout.h"
#include "kernel/matrix/pipeline.h"

/* The pipeline's panels are each score's keys, then each
 * product's values. The epilogue has the pipeline's memory. */
typedef struct attention_tiling {
    matrix_engine score_engines[MAX_SWEPT_SCORES], product_engines[MAX_SWEPT_PRODUCTS];
    int64_t tile_count; /* of tiles of rows */
    pipeline_plan pipeline;
    panel_plan own[MAX_SWEPT_SCORES]; /* the block's rows of each score, which stay */

    /* Where blocks share the columns, each leaves f32[rows][piece_words] in the scratch. A row has
     * its products, then its maximum and sums. */
    int piece_words;
    int ticket_offset; /* of a u32 in shared memory */
} attention_tiling;
