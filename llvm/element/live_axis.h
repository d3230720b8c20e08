/* Work that is cut into tiles along an axis, of which a run needs only some. Those are numbered
 * anew from 0, so that they spread over the device as the tiles of a compile at the run's sizes
 * would.
 *
 * That leaves out only what ends at the border of a tile. So a kernel also asks of each tile that
 * it is given whether it may be needed. */
#pragma once

#include "llvm/element/needed.h"

/* Elements of some arrays, for all values of the spans. */
typedef struct {
    hlo_instructions arrays;
    VECTOR(const index_point *) points;
    index_spans spans;
} made_elements;

void add_made(element_emitter *emitter, made_elements *made, hlo_instruction *array,
              const index_point *point);

/* A condition that fails only if none of them is needed. */
const index_expression *may_need_made(element_emitter *emitter, const made_elements *made);

/* The needed tiles are those whose (number / stride) % period is below `live`, which is not 0. */
typedef struct {
    int64_t stride, period;
    ir_value live;
} live_digit;

typedef struct {
    int64_t lines, tile_lines;

    VECTOR(live_digit) digits; /* the lowest first */
    ir_value count;            /* of the needed tiles: u32 */
} live_axis;

/* Fills in the digits and the count, from what is made for a variable that is any line. */
void limit_axis(element_emitter *emitter, live_axis *axis, const made_elements *made,
                const index_expression *line);

/* The same from limits on the lines themselves. */
void limit_axis_by(element_emitter *emitter, live_axis *axis, hlo_list limits);

/* No tile from this one on is needed: u32. */
ir_value end_of_live_tiles(ir_builder *ir, const live_axis *axis);

/* The tile that has a new number, which must be below the count. */
const index_expression *find_live_tile(element_emitter *emitter, const live_axis *axis,
                                       ir_value number);
