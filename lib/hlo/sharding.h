/* How an array is divided among a module's partitions, and where a manual region begins and ends.
 *
 * Inside such a region, each partition has arrays of its own. Every reader spells its edges alike,
 * with a conversion that has a sharding domain to itself:
 *
 *     a = f32[8] domain(x), domain={kind="sharding", entry={devices=[4]<=[4]}, exit={}}
 *     b = f32[2] custom-call(a), custom_call_target="SPMDFullToShardShape"
 *     c = f32[2] domain(b), domain={kind="sharding", entry={manual}, exit={devices=[4]<=[4]}} */
#pragma once

#include "hlo/builder.h"

#define HLO_TO_LOCAL_TARGET "SPMDFullToShardShape"
#define HLO_TO_GLOBAL_TARGET "SPMDShardToFullShape"

typedef struct {
    enum { HLO_UNSTATED, HLO_MANUAL, HLO_WHOLE, HLO_TILED } form;

    /* Of the last form: how many tiles there are along each dimension, two or more in all; and the
     * partitions that hold the first in row-major order, then those that hold the next, and so on.
     */
    hlo_list tiles, holders;

    /* At the edge of a region, if any axes are unreduced: the groups of partitions whose arrays
     * add up to a tile. `hlo_region_edge` deals with those, and nothing else need. */
    hlo_groups addends;
} hlo_sharding;

#define HLO_WHOLE_SHARDING ((hlo_sharding){HLO_WHOLE})

/* HLO_WHOLE, if that makes just one tile. */
hlo_sharding hlo_tiled_sharding(hlo_list tiles, hlo_list holders);

/* How many partitions hold each tile. */
int64_t hlo_sharding_copies(hlo_sharding tiled);

/* For each partition, the position of its tile along a dimension. */
hlo_list hlo_tile_positions(arena *memory, hlo_sharding tiled, int dimension);

/* Does every partition hold the same part under both? */
bool hlo_shardings_agree(arena *memory, hlo_sharding a, hlo_sharding b);

/* From the sizes of an array to those of a tile, and back. False if there are no such sizes. */
bool hlo_tile_sizes(arena *memory, hlo_sharding sharding, hlo_list whole, hlo_list *sizes);
bool hlo_whole_sizes(arena *memory, hlo_sharding sharding, hlo_list tile, hlo_list *sizes);

/* As XLA spells it, braces included. */
const char *hlo_sharding_string(arena *memory, hlo_sharding sharding);

bool hlo_is_to_local(const hlo_instruction *instruction);
bool hlo_is_to_global(const hlo_instruction *instruction);

/* A bare conversion, which has its sharding as an annotation; and one between its two borders. */
hlo_instruction *hlo_conversion(hlo_builder *builder, const char *target, hlo_instruction *x,
                                const char *sharding, const hlo_shape *result);
hlo_instruction *hlo_region_edge(hlo_builder *builder, const char *target, hlo_instruction *x,
                                 hlo_sharding sharding, const hlo_shape *result);
