/* A block's tile is `side` by `side` patches. A thread reads a patch in vectors down its columns,
 * and some thread then writes it in vectors along its rows. */
#pragma once

#include "kernel/layout.h"
#include "kernel/transpose/match.h"

typedef struct transpose_tiling {
    int patch_height, patch_width;
    int side;
} transpose_tiling;

/* The shared memory that holds a tile of one transpose. */
static inline int transpose_tile_bytes(const transpose_tiling *tiling, hlo_type type)
{
    return tiling->side * tiling->side * tiling->patch_height * tiling->patch_width *
           hlo_type_bytes(type);
}
