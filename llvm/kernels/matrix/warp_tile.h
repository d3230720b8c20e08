/* A warp's sums, which every unit leaves in the same layout.
 *
 * They are fragments of 16 rows by 8 columns, and lane 4g + t holds four elements of each: columns
 * 2t and 2t + 1 of row g, then the same of row g + 8. */
#pragma once

#include "llvm/element/reduction.h"
#include "llvm/kernels/matrix/pipeline.h"

enum { FRAGMENT_ELEMENTS = 4, LEFT_WORDS = 4 };

/* A warp's part of a tile. Its fragments are side by side across, and take turns with those of the
 * other warps going down, as those of wgmma do. */
typedef struct {
    element_emitter *emitter;
    const matrix_engine *engine;
    const index_expression *lane;
    const index_expression *row, *column; /* its first, within the tile */
    int down, across, row_step;
    carried_values sums; /* [down][across][FRAGMENT_ELEMENTS], which start as zeros */
    int lines_in_word;   /* if not 0, its rows are raw, and come in another order */
} warp_tile;

warp_tile warp_tile_create(const pipeline *self, const matrix_engine *engine, int rows, int columns,
                           int warps_across);

/* Where the thread's sum of some number lies within the tile. */
const index_expression *warp_tile_row(const warp_tile *tile, int element);
const index_expression *warp_tile_column(const warp_tile *tile, int element);

/* The line within the tile of a fragment's nth lowest, for the fragment at a row. With
 * `lines_in_word`, lane 4g has the lines 2g and 2g + 1 of a fragment, and if that is 4, two
 * fragments take turns in pairs of lines. */
const index_expression *warp_tile_line(const warp_tile *tile, const index_expression *row,
                                       const index_expression *nth);

/* first + scale * (lane / divisor % modulus) + offset */
const index_expression *by_lane(const warp_tile *tile, const index_expression *first, int scale,
                                int divisor, int modulus, int offset);

/* The elements of the depth that one instruction takes. */
int slice_depth(const warp_tile *tile);
