/* Whole arrays, and the shards of them that ranks hold. */
#pragma once

#include "hlo/module.h"

/* `whole` itself, if each rank holds all of it. NULL if memory is short. */
const hlo_literal *shard_of(arena *memory, const hlo_literal *whole, const hlo_shape *part,
                            hlo_boxes boxes, int64_t rank);

/* The reverse, for an array whose shards have starts. */
void put_shard(hlo_literal *whole, const hlo_literal *part, hlo_boxes boxes, int64_t rank);

/* Has no earlier rank the same shard? */
bool is_first_holder(hlo_boxes boxes, int64_t rank);
