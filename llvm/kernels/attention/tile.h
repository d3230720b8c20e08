/* What the parts of the attention kernel share: a tile, as one thread sees it. Nothing here depends
 * on the matrix unit, which says which of the tile's scores the thread holds. */
#pragma once

#include "kernel/attention/layout.h"
#include "llvm/element/reduction.h"
#include "llvm/kernels/matrix/live_tiles.h"
#include "llvm/kernels/matrix/pipeline.h"

enum { MAX_THREAD_ROWS = 4 };

typedef struct {
    int row;                        /* among the thread's */
    const index_expression *column; /* within a step */
} score_place;

typedef struct {
    ir_value first, limit; /* u32 */
} step_range;

typedef struct {
    element_emitter *emitter;
    const attention_findings *found;
    const attention_tiling *tiling;
    const kernel_config *config;
    const pipeline *role; /* the frame, and the thread's place among those of its role */

    /* From the scheduler (tiles.h). */
    const index_expression *number, *split, *batch, *first_row;
    const live_tiles *live; /* or NULL if every run needs them all */
    step_range wholly_open; /* the last run of steps in which the mask closes nothing */

    /* Also from the scheduler: where a sum over the batch lies in its result. */
    const index_expression *summed_batch, *own_step;

    /* From the matrix unit. A row is shared by some adjacent lanes. Pairs of scores, from an even
     * one on, are neighbours in a row. A warp has runs of 16 rows. */
    int row_count, lanes_per_row;
    const index_expression *local_rows[MAX_THREAD_ROWS]; /* within the tile */
    VECTOR(score_place) places;
    const index_expression *warp_row; /* its first, within the tile */
    int run_step;                     /* from one of its runs to the next */
    /* If set, it is given each step's corrections before the exponentials are emitted. */
    void (*correct_early)(const void *context, const ir_value *corrections);
    const void *context;

    /* From the online softmax (softmax.h). A row that does not exist is moved inside. There is an
     * f32 for each row in the rest. Reductions are of the thread's own columns until the sweep
     * ends. */
    const index_expression *rows[MAX_THREAD_ROWS], *row_exists[MAX_THREAD_ROWS];
    carried_values maximum, reference, reductions[MAX_SWEPT_REDUCTIONS];

    carried_values batch_sums; /* an f32 for each of the places */
} attention_tile;

static inline int64_t count_steps(const attention_tile *tile)
{
    return (tile->found->column_count - 1) / tile->config->columns + 1;
}

static inline const index_point *
score_point(const attention_tile *tile, const index_expression *row, const index_expression *column)
{
    return index_point_of(tile->emitter->indices,
                          (const index_expression *[]){tile->batch, row, column}, 3);
}
