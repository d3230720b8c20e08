#include "kernel/attention/configs.h"

#include "base/integer.h"
#include "kernel/attention/match.h"

#include <math.h>

/* Of a thread's registers, what is left for sums, scores and weights. A gradient's warps have less
 * if they load for themselves, since they also read the maximum and sums of each query. */
enum { MOST_REGISTERS = 176, GRADIENT_REGISTERS = 160 };

enum { FEWEST_COLUMNS = 16, FEWEST_STEPS_IN_PIECE = 4, MOST_PIECES = 32 };

int score_sharing_values(const attention_findings *found, const attention_tile *tile, int product,
                         const kernel_scope *scope)
{
    const matrix_operand *values = &found->values[product];
    const hlo_type type = tile->product_engines[product].types[1];
    for (int i = 0; i < found->scores.count; i++)
        if (hlo_operand(found->scores.items[i], 1) == hlo_operand(values->product, 1) &&
            tile->score_engines[i].types[1] == type && is_copied_as(values, type, scope) &&
            found->keys[i].is_depth_minor != values->is_depth_minor)
            return i;
    return -1;
}

/* What the choice depends on, for one row or one column. */
typedef struct {
    int own_bytes, streamed_bytes;
    int computed;   /* streamed elements that pass through registers */
    int features;   /* of all the products */
    double seconds; /* of the tensor cores, for one score */
    bool suits_group, has_narrow_copies;
} sweep_needs;

static void count_stream(const matrix_operand *operand, int features, const matrix_engine *engine,
                         const kernel_scope *scope, sweep_needs *needs)
{
    const int size = hlo_type_bytes(engine->types[1]);
    const bool is_copied = is_copied_as(operand, engine->types[1], scope);
    needs->streamed_bytes += features * size;
    needs->computed += is_copied ? 0 : features;
    needs->has_narrow_copies |= is_copied && operand->run_bytes < WIDEST_ACCESS_BYTES;
    needs->suits_group &= is_copied && size == 2 && operand->run_bytes == WIDEST_ACCESS_BYTES;
}

static sweep_needs find_needs(const attention_findings *found, const kernel_scope *scope,
                              attention_tile *tile)
{
    sweep_needs needs = {.suits_group = scope_has(scope, FEATURE_WGMMA)};
    for (int i = 0; i < found->scores.count; i++) {
        matrix_engine *engine = &tile->score_engines[i];
        const int features = padded_features(found->keys[i].depth);
        find_tensor_engine(found->scores.items[i], UNIT_MMA, scope, engine);
        count_stream(&found->keys[i], features, engine, scope, &needs);
        needs.own_bytes += features * hlo_type_bytes(engine->types[0]);
        needs.seconds += features / engine_rate(engine, scope);
    }
    for (int i = 0; i < found->products.count; i++) {
        matrix_engine *engine = &tile->product_engines[i];
        const int features = padded_features(found->values[i].lines);
        find_tensor_engine(found->products.items[i], UNIT_MMA, scope, engine);
        if (score_sharing_values(found, tile, i, scope) < 0)
            count_stream(&found->values[i], features, engine, scope, &needs);
        needs.features += features;
        needs.seconds += features / engine_rate(engine, scope);
    }
    return needs;
}

/* Takes the longest step that fits. False if that is shorter than `fewest`. */
static bool fit_columns(const attention_findings *found, const sweep_needs *needs,
                        const kernel_scope *scope, int most, int fewest, attention_tile *tile)
{
    const int down = tile->rows / (FRAGMENT_ROWS * tile->warps);
    const int room = scope->shared_bytes - tile->rows * needs->own_bytes - 4096;
    const int registers =
        found->maximum || needs->suits_group ? MOST_REGISTERS : GRADIENT_REGISTERS;
    const int64_t longest = clamp(next_power_of_two(found->column_count), fewest, most);
    for (tile->columns = (int)longest; tile->columns >= fewest; tile->columns /= 2) {
        const int in_step = tile->columns * (2 * found->scores.count + found->products.count) / 4;
        const int staged = tile->columns * needs->computed / (WARP_SIZE * tile->warps);
        tile->stages = (int)minimum(room / (tile->columns * needs->streamed_bytes), staged ? 2 : 3);
        if (tile->stages >= 2 && down * (needs->features / 2 + in_step) + 2 * staged <= registers)
            return true;
    }
    return false;
}

static int64_t tile_count(const attention_findings *found, int rows)
{
    return found->batch_count * ceiling_divide(found->row_count, rows);
}

static bool wants_tall_tiles(const attention_findings *found, const kernel_scope *scope)
{
    if (scope->target->forced_tile.rows)
        return scope->target->forced_tile.rows >= 128;
    return found->row_count > 64 &&
           4 * tile_count(found, 128) >= INT64_C(3) * scope->multiprocessors;
}

static bool fit_group(const attention_findings *found, const sweep_needs *needs,
                      const kernel_scope *scope, attention_tile *tile)
{
    tile->rows = wants_tall_tiles(found, scope) ? 128 : 64;
    tile->warps = tile->rows / FRAGMENT_ROWS;
    REQUIRE(needs->suits_group && found->row_count > 32 &&
            fit_columns(found, needs, scope, 128, FEWEST_COLUMNS, tile));
    for (int i = 0; i < 2; i++)
        tile->score_engines[i].unit = tile->product_engines[i].unit = UNIT_WGMMA;
    return true;
}

/* A warp with two fragments of rows reads the keys half as often. One with few rows is a block to
 * itself, and takes short steps so that many fit on a multiprocessor. */
static bool fit_warps(const attention_findings *found, const sweep_needs *needs,
                      const kernel_scope *scope, attention_tile *tile)
{
    tile->rows = 128;
    tile->warps = WARPGROUP_WARPS;
    if (wants_tall_tiles(found, scope) && !needs->computed && !needs->has_narrow_copies &&
        fit_columns(found, needs, scope, 64, 32, tile))
        return true;
    const int64_t fewest_rows = needs->computed || needs->has_narrow_copies ? 64 : FRAGMENT_ROWS;
    tile->rows = (int)clamp(next_power_of_two(found->row_count), fewest_rows, 64);
    tile->warps = tile->rows / FRAGMENT_ROWS;
    return fit_columns(found, needs, scope, tile->warps == 1 ? 32 : 64, FEWEST_COLUMNS, tile);
}

bool choose_attention_tile(const attention_findings *found, const kernel_scope *scope,
                           attention_tile *tile)
{
    const sweep_needs needs = find_needs(found, scope, tile);
    const bool is_group = fit_group(found, &needs, scope, tile);
    REQUIRE(is_group || fit_warps(found, &needs, scope, tile));
    tile->count = tile_count(found, tile->rows);
    const int64_t resident = is_group ? 1 : WARPGROUP_WARPS / tile->warps;
    const int64_t steps = ceiling_divide(found->column_count, tile->columns);
    tile->pieces = (int)clamp(
        minimum(resident * scope->multiprocessors / tile->count, steps / FEWEST_STEPS_IN_PIECE), 1,
        MOST_PIECES);

    static const double group_speedup = 1.5;
    const double turns = (double)ceiling_divide(tile->count * tile->pieces, scope->multiprocessors);
    const double scores =
        (double)tile->rows * tile->columns * (double)ceiling_divide(steps, tile->pieces);
    tile->seconds =
        turns * scope->multiprocessors * scores * needs.seconds / (is_group ? group_speedup : 1);
    return true;
}
