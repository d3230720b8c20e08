#include "hlo/sharding.h"

#include "hlo/collective.h"
#include "hlo/domain_metadata.h"

#include <string.h>

hlo_sharding hlo_tiled_sharding(hlo_list tiles, hlo_list holders)
{
    return hlo_list_all_are(tiles, 1) ? HLO_WHOLE_SHARDING
                                      : (hlo_sharding){HLO_TILED, tiles, holders};
}

int64_t hlo_sharding_copies(hlo_sharding tiled)
{
    return tiled.holders.count / hlo_list_product(tiled.tiles);
}

hlo_list hlo_tile_positions(arena *memory, hlo_sharding tiled, int dimension)
{
    int64_t stride = hlo_sharding_copies(tiled);
    for (int i = dimension + 1; i < tiled.tiles.count; i++)
        stride *= tiled.tiles.items[i];
    int64_t *positions = NEW_ARRAY(memory, int64_t, tiled.holders.count);
    for (int i = 0; i < tiled.holders.count; i++)
        positions[tiled.holders.items[i]] = i / stride % tiled.tiles.items[dimension];
    return (hlo_list){positions, tiled.holders.count};
}

bool hlo_shardings_agree(arena *memory, hlo_sharding a, hlo_sharding b)
{
    REQUIRE(a.form == b.form && hlo_list_equal(a.tiles, b.tiles));
    for (int i = 0; i < a.tiles.count; i++)
        REQUIRE(hlo_list_equal(hlo_tile_positions(memory, a, i), hlo_tile_positions(memory, b, i)));
    return true;
}

bool hlo_tile_sizes(arena *memory, hlo_sharding sharding, hlo_list whole, hlo_list *sizes)
{
    *sizes = whole;
    REQUIRE(sharding.form != HLO_TILED || sharding.tiles.count == whole.count);
    for (int i = 0; i < sharding.tiles.count; i++) {
        REQUIRE(whole.items[i] % sharding.tiles.items[i] == 0);
        *sizes = hlo_list_with(memory, *sizes, i, whole.items[i] / sharding.tiles.items[i]);
    }
    return true;
}

bool hlo_whole_sizes(arena *memory, hlo_sharding sharding, hlo_list tile, hlo_list *sizes)
{
    *sizes = tile;
    REQUIRE(sharding.form != HLO_TILED || sharding.tiles.count == tile.count);
    for (int i = 0; i < sharding.tiles.count; i++)
        *sizes = hlo_list_with(memory, *sizes, i, tile.items[i] * sharding.tiles.items[i]);
    return hlo_sizes_are_valid(*sizes);
}

const char *hlo_sharding_string(arena *memory, hlo_sharding sharding)
{
    static const char *const plain[] = {
        [HLO_UNSTATED] = "{}", [HLO_MANUAL] = "{manual}", [HLO_WHOLE] = "{replicated}"};
    if (sharding.form != HLO_TILED)
        return plain[sharding.form];
    const int64_t copies = hlo_sharding_copies(sharding);
    text out = {.memory = memory};
    text_append(&out, "{devices=");
    hlo_list_print(hlo_list_join(memory, sharding.tiles, (hlo_list){&copies, copies > 1}), "[]",
                   &out);
    if (hlo_list_is_range(sharding.holders, 0))
        text_format(&out, "<=[%d]", sharding.holders.count);
    else
        FOR_EACH (holder, &sharding.holders)
            text_format(&out, "%s%d", holder == sharding.holders.items ? "" : ",", (int)*holder);
    text_append(&out, copies > 1 ? " last_tile_dim_replicate}" : "}");
    return text_string(&out);
}

static bool has_target(const hlo_instruction *instruction, const char *target)
{
    return instruction->opcode == HLO_CUSTOM_CALL &&
           strcmp(instruction->attributes->custom_call_target, target) == 0;
}

bool hlo_is_to_local(const hlo_instruction *instruction)
{
    return has_target(instruction, HLO_TO_LOCAL_TARGET);
}

bool hlo_is_to_global(const hlo_instruction *instruction)
{
    return has_target(instruction, HLO_TO_GLOBAL_TARGET);
}

hlo_instruction *hlo_conversion(hlo_builder *builder, const char *target, hlo_instruction *x,
                                const char *sharding, const hlo_shape *result)
{
    hlo_instruction *call =
        hlo_build(builder, &(hlo_request){HLO_CUSTOM_CALL, HLO_OPERANDS(x), .shape = result,
                                          .attributes.custom_call_target = target});
    call->origin.sharding = sharding;
    return call;
}

static hlo_instruction *sum_addends(hlo_builder *builder, hlo_instruction *x, hlo_groups addends)
{
    hlo_computation *sum = hlo_reducer(builder, HLO_ADD, hlo_type_of(x));
    const hlo_attributes among = {
        .replica_groups = addends, .channel = 1, .use_global_device_ids = true};
    return hlo_build(
        builder, &(hlo_request){HLO_ALL_REDUCE, HLO_OPERANDS(x), {&sum, 1}, .attributes = among});
}

/* The first of each group keeps its array, and a permutation gives the others zeros. */
static hlo_instruction *split_into_addends(hlo_builder *builder, hlo_instruction *x,
                                           hlo_groups addends)
{
    arena *memory = hlo_builder_memory(builder);
    VECTOR(int64_t) firsts = {0};
    HLO_FOR_EACH_GROUP (group, addends) {
        PUSH(memory, &firsts, group.items[0]);
        PUSH(memory, &firsts, group.items[0]);
    }
    const hlo_groups pairs = hlo_even_groups(memory, (hlo_list){firsts.items, firsts.count}, 2);
    return hlo_build(builder,
                     &(hlo_request){HLO_COLLECTIVE_PERMUTE, HLO_OPERANDS(x),
                                    .attributes = {.replica_groups = pairs, .channel = 1}});
}

hlo_instruction *hlo_region_edge(hlo_builder *builder, const char *target, hlo_instruction *x,
                                 hlo_sharding sharding, const hlo_shape *result)
{
    arena *memory = hlo_builder_memory(builder);
    const hlo_metadata *own =
        hlo_sharding_kind.parse(memory, hlo_sharding_string(memory, sharding));
    const hlo_metadata *sides[] = {hlo_sharding_kind.parse(memory, "{}"),
                                   hlo_sharding_kind.parse(memory, "{manual}")};
    const bool enters = strcmp(target, HLO_TO_LOCAL_TARGET) == 0;
    const bool is_unreduced = hlo_group_size(sharding.addends) > 1;
    if (is_unreduced && !enters)
        x = sum_addends(builder, x, sharding.addends);
    x = hlo_build_border(builder, x, (hlo_border){own, sides[!enters]});
    x = hlo_conversion(builder, target, x, NULL, result);
    x = hlo_build_border(builder, x, (hlo_border){sides[enters], own});
    return is_unreduced && enters ? split_into_addends(builder, x, sharding.addends) : x;
}
