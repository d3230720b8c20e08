/* The layout of a GEMM. Its work is a list of turns, each for one cluster: first the tiles that are
 * made whole, then each split of those that are not. A persistent grid takes the turns in strides.
 */
#pragma once

#include "kernel/gemm/resident.h"
#include "kernel/gemm/splits.h"
#include "kernel/layout.h"
#include "kernel/matrix/gathered.h"
#include "kernel/matrix/order.h"
#include "kernel/matrix/pipeline.h"

typedef struct gemm_tiling {
    matrix_engine engine;
    pipeline_plan pipeline; /* its panels are the rows, each product's columns, any scales */
    int staging_offset;     /* of the epilogue's shared memory */
    int lines_in_word;      /* of raw or turned rows: see `raw_adjacent_lines` */
    side_tables tables;     /* of raw rows */
    bool reduces_fragments; /* the sums are reduced where they lie, and never staged */

    /* An operand is a few vectors: with a producer, no more than one tile holds. So each byte of
     * the other comes from device memory when it is wanted. */
    bool streams_once;

    /* The rasterisation: tiles are taken column by column, in groups of this many rows of clusters.
     */
    int group_rows;
    int64_t stacked_batches; /* that count as one matrix for this, since they may share columns */

    int64_t whole_tiles, split_tiles;

    /* The tiles that the scratch is for. Where sizes are chosen at run time, they may be more than
     * are split at the bounds: a run splits its last wave if that has no more. */
    int64_t splittable_tiles;
    int64_t turns;
    int64_t steps; /* of the longest turn */

    cluster_inbox inbox; /* for splits that are a cluster */
    int inbox_offset;
    resident_tiling resident;

    /* The other splits of a tile meet in a tree, so many at a node. Each has a slot in the scratch
     * for its accumulators, and two counters for each warp. */
    int fan_in, members_at_once;
    int64_t slot_bytes;
} gemm_tiling;

/* Which work a turn is (turns.c). Tiles are counted by clusters, each of which takes some one below
 * the other. `rank` is a block's place in its cluster. */
typedef struct {
    const index_expression *batch, *row, *column;
} gemm_corner;

tile_order gemm_tile_order(const plan_kernel *kernel);
gemm_corner gemm_corner_at(index_context *indices, const plan_kernel *kernel,
                           const index_expression *tile, tile_place place,
                           const index_expression *rank);

/* Both the turn and the tile count only among those that are split. Neighbouring turns have the
 * same split of different tiles, and so share what they read. Those of a cluster have splits of one
 * tile. */
typedef struct {
    const index_expression *tile, *split;
} gemm_split;

gemm_split gemm_split_at(index_context *indices, const plan_kernel *kernel,
                         const index_expression *turn);

/* Of a split, where a tile takes all the steps of the depth. */
const index_expression *gemm_first_step(index_context *indices, const plan_kernel *kernel,
                                        const index_expression *split);

/* Can a block ask for the first stages of its first turn before it has waited for its inputs? */
bool gemm_may_load_early(const plan_kernel *kernel);
