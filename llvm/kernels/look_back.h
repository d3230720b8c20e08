/* How a block learns, within one launch, the total of all the tiles before its own.
 *
 * The tiles of a chain are the leaves of a fixed tree. Every node's total is published by the last
 * tile under it, and a tile adds up the earlier siblings of each of its ancestors. So the order of
 * the additions does not depend on timing, as it would if a tile stopped at the first whole prefix
 * that it found; and no tile waits for a chain of others longer than the tree is deep.
 *
 * A published word is never zero, so it needs no flag and no fence. The last block to be done with
 * a group of siblings zeroes it again. Tiles are dealt out in the order that blocks start, so a
 * block waits only for ones that are running. */
#pragma once

#include "kernel/lines/layout.h"
#include "llvm/kernels/frame.h"

typedef struct {
    const kernel_frame *at;
    const look_back_plan *tree;
    live_axis chains; /* that the run needs */
    ir_value tiles;   /* of each of those: u32 */
    const index_expression *chain, *tile;
} look_back;

/* A condition: does this block get a tile? If not, it has no part in what follows. */
const index_expression *look_back_has_turn(const look_back *looking);

/* Sets the chain and the tile. It is for the whole block, which passes a barrier. */
void look_back_begin(look_back *looking);

/* A total is some values, which are counts if there is no `reduction` to combine them. */
typedef struct {
    const hlo_instruction *reduction;
    const ir_value *values;
    int count;
} tile_total;

/* These two are for the threads below `columns`, each with its own total. What can be done between
 * them is best done there. The second adds what comes before this tile to `prefix`. */
void look_back_publish(const look_back *looking, tile_total total);
void look_back_gather(const look_back *looking, tile_total total, ir_value *prefix);

/* For the whole block, with a barrier between this and the gathering. */
void look_back_end(const look_back *looking);
