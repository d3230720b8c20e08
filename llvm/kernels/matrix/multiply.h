/* Multiplying panels into a warp's sums, on any of the three units. */
#pragma once

#include "llvm/kernels/matrix/warpgroup.h"

/* A left operand's words for a fragment going down, as they lie in a panel. */
void load_left_words(const warp_tile *tile, panel left, int fragment, int slice, ir_value *words);

/* tiles[i] += left * rights[i] for some slices, whose words are [slice][down][LEFT_WORDS]. */
void multiply_words(const warp_tile *tiles, int count, ir_value *left, int first_slice, int slices,
                    const panel *rights);

/* tiles[i] += left * rights[i], or = unless it `adds`. wgmma is only started: see `await_tiles`. */
void multiply_panels(const warp_tile *tiles, int count, panel left, const panel *rights, bool adds);

/* The same on wgmma, with rows that pass through registers. Each half of the step is loaded while
 * the half before it is multiplied. When it returns, the step before has ended. */
void multiply_in_halves(const warp_tile *tiles, int count, panel left, const panel *rights);

/* As `multiply_panels` on mma.sync, for one of the parts of the depth in turn. */
int warp_part_count(const warp_tile *tile, panel left);
void multiply_warp_part(const warp_tile *tiles, int count, panel left, const panel *rights,
                        int part, bool adds);

/* The same for block-scaled codes. The plans of both tables of scales are of the same stage. */
void multiply_scaled(const warp_tile *tile, panel left, panel right, const panel_plan scales[2]);

/* tile += left * right, where `left` is in the layout of the sums of a tile of the same rows. It is
 * first packed into words, so that its registers are free for more. */
typedef VECTOR(ir_value) packed_values;
packed_values pack_values(const warp_tile *tile, const ir_value *left, int depth);
void multiply_values(const warp_tile *tile, packed_values left, panel right);
