/* What the simulator keeps in the 128 opaque bytes of a tensor map. Each field holds what
 * tensormap.replace is given for it, so a map can also be built on the device from zeros. */
#pragma once

#include "sim/program.h"

enum { MAX_TENSOR_RANK = 5, TENSOR_MAP_ALIGNMENT = 64 };

typedef struct {
    uint64_t address;
    uint32_t unused; /* applications clear a bit here, to mend what a real driver gets wrong */
    uint32_t is_im2col;
    uint64_t strides[MAX_TENSOR_RANK - 1]; /* in bytes, from the second dimension on */
    uint32_t dimensions[MAX_TENSOR_RANK];  /* 0 for 2^32 */
    union {
        uint32_t box[MAX_TENSOR_RANK];
        struct { /* in im2col mode; the corners are for each axis but the first and the last */
            uint32_t channels, pixels;
            int16_t lower[MAX_TENSOR_RANK - 2], upper[MAX_TENSOR_RANK - 2];
        };
    };
    uint32_t steps[MAX_TENSOR_RANK];
    uint32_t last_axis; /* one less than the rank */
    uint32_t element;   /* numbered as in PTX, which the driver API is not */
    uint32_t interleave, swizzle, fills_with_nan;
} tensor_map;

_Static_assert(sizeof(tensor_map) == sizeof(CUtensorMap), "a tensor map fills its opaque bytes");

/* NULL, or the rule that the map breaks. */
const char *tensor_map_problem(const tensor_map *map);
/* These two need a map with no problem. */
ptx_type tensor_map_type(const tensor_map *map);
uint32_t tensor_map_row_bytes(const tensor_map *map);

/* In im2col mode, how many values each offset and each corner can have. */
static inline int32_t tensor_map_pixel_range(const tensor_map *map)
{
    return 1 << 16 / (map->last_axis - 1);
}

static inline int64_t tensor_map_dimension(const tensor_map *map, uint32_t axis)
{
    return (int64_t)(uint32_t)(map->dimensions[axis] - 1) + 1;
}

/* Where a swizzle with rows of `span` bytes puts the 16 bytes at an address. A span of 16 is none.
 */
static inline uint32_t swizzled(uint32_t address, uint32_t span)
{
    return address ^ (address >> 3 & (span - 16));
}

/* Blackwell's swizzle of 128-byte rows in pieces of 32 bytes, and its number in a map. */
enum { SWIZZLE_BY_PAIRS = 4 };

static inline uint32_t swizzled_by_pairs(uint32_t address)
{
    return address ^ (address >> 2 & 0x60);
}

static inline uint32_t tensor_map_span(const tensor_map *map)
{
    return map->swizzle == SWIZZLE_BY_PAIRS ? 128 : 16u << map->swizzle;
}
