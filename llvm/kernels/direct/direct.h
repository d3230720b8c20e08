/* What a direct convolution and its gradient share: their panels in shared memory, the loop that
 * fills those, and the fragments that are read from them. */
#pragma once

#include "kernel/direct/layout.h"
#include "llvm/element/reduction.h"
#include "llvm/kernels/frame.h"

typedef struct {
    const kernel_frame *at;
    element_emitter *emitter;
    index_context *indices;
    const direct_findings *found;
    const kernel_config *config;
    const direct_tiling *tiling;
    const index_expression *slice, *lane;
    const index_expression *group, *warp_down; /* the warp's, within the block */

    /* Of the step at hand. */
    const index_expression *origin[DIRECT_AXES]; /* the tile's first place */
    const index_expression *part, *stage;

    carried_values sums;
} direct_block;

void clear_sums(const direct_block *self);
void start_tile(direct_block *self, const index_expression *tile);

void fill_factor(const direct_block *self);

/* `begin` sets the tile and the part of a step, and gives the condition that it has any work. */
typedef const index_expression *step_starter(direct_block *self, const index_expression *step);
void run_steps(direct_block *self, step_starter *begin, void (*multiply)(const direct_block *self));

/* The offset in shared memory of an element of a panel: which line, and where along its chunks. */
const index_expression *panel_offset(const direct_block *self, const direct_panel *panel,
                                     const index_expression *line, const index_expression *along);

/* The line of the patch that has a pixel. The lines of a place and of a tap may be added. */
const index_expression *patch_line(const direct_block *self,
                                   const index_expression *const pixel[DIRECT_AXES]);

/* The place of a seat within the tile; and whether a gradient has errors there. */
const index_point *place_of_seat(const direct_block *self, const index_expression *seat);
const index_expression *is_seat_taken(const direct_block *self, const index_expression *seat);

/* One operand of mma.sync. `locate` gives the offset in shared memory of an element of it. */
typedef struct {
    int lines, depth; /* 8 or 16, and one chunk or two */
    bool is_depth_minor;
    const index_expression *(*locate)(const direct_block *self, const void *context,
                                      const index_expression *line, const index_expression *depth);
    const void *context;
} direct_fragment;

void load_direct_fragment(const direct_block *self, direct_fragment fragment, ir_value *words);

/* Makes the outputs from the hero's values at some points, and stores them. */
void write_results(const direct_block *self, tile_layout points, expressions conditions,
                   ir_value *values);

void emit_direct_gradient(direct_block *self);
