/* Whole arrays, and the boxes of them that ranks hold. */
#pragma once

#include "hlo/module.h"

/* `whole` itself, if each rank holds all of it. NULL if memory is short. */
const hlo_literal *box_of(arena *memory, const hlo_literal *whole, const hlo_shape *part,
                          hlo_boxes boxes, int64_t rank);

/* The reverse, for an array whose boxes have starts. */
void put_box(hlo_literal *whole, const hlo_literal *part, hlo_boxes boxes, int64_t rank);

/* Has no earlier rank the same box? */
bool is_first_holder(hlo_boxes boxes, int64_t rank);
