#include "kernel/attention/configs.h"

#include "base/integer.h"
#include "kernel/layout.h"

/* Of a thread's registers, what is left for sums, scores and weights. A gradient's warps have less
 * if they load for themselves, since they also read the maximum and sums of each query. */
enum { MOST_REGISTERS = 176, GRADIENT_REGISTERS = 160 };

enum {
    FEWEST_COLUMNS = 16,
    FEWEST_STEPS_IN_SPLIT = 4,
    MOST_SPLITS = 32,
    OTHER_SHARED_BYTES = 4096
};

int score_sharing_values(const attention_findings *found, int product, const kernel_scope *scope)
{
    const matrix_operand *values = &found->values[product];
    const hlo_type type = found->product_engines[product].types[1];
    for (int i = 0; i < found->scores.count; i++)
        if (hlo_operand(found->scores.items[i], 1) == hlo_operand(values->product, 1) &&
            found->score_engines[i].types[1] == type && is_copied_as(values, type, scope) &&
            found->keys[i].is_depth_minor != values->is_depth_minor)
            return i;
    return -1;
}

int attention_tile_registers(const attention_findings *found, const kernel_config *config)
{
    int registers = config->columns * (2 * found->scores.count + found->products.count) / 4;
    for (int i = 0; i < found->products.count; i++)
        registers += padded_features(found->values[i].lines) / 2;
    return registers * config->rows / (FRAGMENT_ROWS * config->warps_down);
}

/* What the choice depends on. The sizes are for one row or one column. */
typedef struct {
    const attention_findings *found;
    const kernel_scope *scope;
    int own_bytes, streamed_bytes;
    int computed; /* streamed elements that pass through registers */
    bool suits_wgmma, has_narrow_copies;
} sweep_needs;

static void count_stream(const matrix_operand *operand, int features, const matrix_engine *engine,
                         sweep_needs *needs)
{
    const int size = hlo_type_bytes(engine->types[1]);
    const bool is_copied = is_copied_as(operand, engine->types[1], needs->scope);
    needs->streamed_bytes += features * size;
    needs->computed += is_copied ? 0 : features;
    needs->has_narrow_copies |= is_copied && operand->run_bytes < WIDEST_ACCESS_BYTES;
    needs->suits_wgmma &= is_copied && size == 2 && operand->run_bytes == WIDEST_ACCESS_BYTES;
}

static sweep_needs find_needs(const attention_findings *found, const kernel_scope *scope)
{
    sweep_needs needs = {
        .found = found, .scope = scope, .suits_wgmma = scope_has(scope, FEATURE_WGMMA)};
    for (int i = 0; i < found->scores.count; i++) {
        const int features = padded_features(found->keys[i].depth);
        count_stream(&found->keys[i], features, &found->score_engines[i], &needs);
        needs.own_bytes += features * hlo_type_bytes(found->score_engines[i].types[0]);
    }
    for (int i = 0; i < found->products.count; i++)
        if (score_sharing_values(found, i, scope) < 0)
            count_stream(&found->values[i], padded_features(found->values[i].lines),
                         &found->product_engines[i], &needs);
    return needs;
}

static int64_t tile_count(const attention_findings *found, int rows)
{
    return found->batch_count * ceiling_divide(found->row_count, rows);
}

/* As many splits as fill the device, and then fewer and more. */
static void offer_splits(const sweep_needs *needs, kernel_config config, config_list *list)
{
    const int64_t resident = config.unit == UNIT_WGMMA ? 1 : WARPGROUP_WARPS / config.warps_down;
    const int64_t filling =
        resident * needs->scope->multiprocessors / tile_count(needs->found, config.rows);
    const int64_t steps = ceiling_divide(needs->found->column_count, config.columns);
    const int64_t wanted[] = {filling, filling / 2, 2 * filling};
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        config.splits =
            (int)clamp(minimum(wanted[i], steps / FEWEST_STEPS_IN_SPLIT), 1, MOST_SPLITS);
        offer_config(list, config);
    }
}

/* Offers a block of some rows and warps with the longest step that fits, up to `most` columns. */
static void offer_block(const sweep_needs *needs, kernel_config config, int fewest, int most,
                        config_list *list)
{
    const attention_findings *found = needs->found;
    const int room =
        needs->scope->shared_bytes - config.rows * needs->own_bytes - OTHER_SHARED_BYTES;
    const int registers =
        found->maximum || needs->suits_wgmma ? MOST_REGISTERS : GRADIENT_REGISTERS;
    config.warps_across = 1;
    for (config.columns = (int)clamp(next_power_of_two(found->column_count), fewest, most);
         config.columns >= fewest; config.columns /= 2) {
        const int staged = config.columns * needs->computed / (WARP_SIZE * config.warps_down);
        config.stages =
            (int)minimum(room / (config.columns * needs->streamed_bytes), staged ? 2 : 3);
        if (config.stages >= 2 &&
            attention_tile_registers(found, &config) + 2 * staged <= registers) {
            offer_splits(needs, config, list);
            return;
        }
    }
}

/* A warp with two fragments of rows reads the keys half as often. One with few rows is a block to
 * itself, and takes short steps so that many fit on a multiprocessor. */
static void offer_all(const attention_findings *found, const kernel_scope *scope, config_list *list)
{
    const sweep_needs needs = find_needs(found, scope);
    const bool prefers_tall =
        found->row_count > 64 && 4 * tile_count(found, 128) >= INT64_C(3) * scope->multiprocessors;
    for (int i = 0; i < 2 && needs.suits_wgmma && found->row_count > 32; i++) {
        const int rows = prefers_tall != i ? 128 : 64;
        offer_block(
            &needs,
            (kernel_config){.unit = UNIT_WGMMA, .rows = rows, .warps_down = rows / FRAGMENT_ROWS},
            FEWEST_COLUMNS, 128, list);
    }
    const bool loads_widely = !needs.computed && !needs.has_narrow_copies;
    for (int i = 0; i < 2; i++) {
        const int rows =
            (int)clamp(next_power_of_two(found->row_count), loads_widely ? FRAGMENT_ROWS : 64, 64);
        if (prefers_tall == i)
            offer_block(
                &needs,
                (kernel_config){.unit = UNIT_MMA, .rows = rows, .warps_down = rows / FRAGMENT_ROWS},
                FEWEST_COLUMNS, rows == FRAGMENT_ROWS ? 32 : 64, list);
        else if (loads_widely)
            offer_block(
                &needs,
                (kernel_config){.unit = UNIT_MMA, .rows = 128, .warps_down = WARPGROUP_WARPS}, 32,
                64, list);
    }
}

bool attention_fits(const attention_findings *found, const kernel_scope *scope)
{
    config_list list = {.memory = arena_create()};
    offer_all(found, scope, &list);
    arena_destroy(list.memory);
    return list.configs.count > 0;
}

void list_attention_configs(const fusion_analysis *problem, config_list *list)
{
    offer_all(problem->findings, &problem->scope, list);
}
