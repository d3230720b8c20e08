#include "kernel/attention/configs.h"

#include "base/integer.h"
#include "kernel/attention/layout.h"

/* Of a thread's registers, what is left for accumulators, scores and weights: with two warpgroups
 * and a producer, with three, and with none. A gradient's warps have less if they load for
 * themselves, since they also read the maximum and sums of each query. */
enum {
    CONSUMER_REGISTERS = 192,
    THIRD_REGISTERS = 112,
    MMA_REGISTERS = 176,
    GRADIENT_REGISTERS = 160,
    HELD_REGISTERS = 128 /* for what is loaded from tensor memory at once */
};

enum {
    FEWEST_COLUMNS = 16,
    FEWEST_STEPS_IN_SPLIT = 4,
    FEW_SPLITS = 4, /* which merge so soon that half as many steps will do */
    MOST_SPLITS = 32,
    MOST_BATCH_SPLITS = 128,
    GROUP_ROWS = 64
};

int attention_tile_registers(const attention_findings *found, const kernel_config *config)
{
    if (config->unit ==
        UNIT_TCGEN05) /* the products are in registers only when the scores are not */
        return (int)maximum(held_score_columns(found, config),
                            held_features(found, found->products.count)) *
               config->rows / (WARP_SIZE * config->warps_down);

    /* Without a lookahead, wgmma's weights take the place of its scores. */
    int weights = 0;
    for (int i = 0; i < found->products.count; i++)
        weights += found->weight_parts[i] *
                   (config->lookahead || product_unit(found, config, i) == UNIT_MMA);
    int registers =
        config->columns * (2 * (found->scores.count + !!found->batch_sum) + weights) / 4;
    if (found->column_product) /* whose sums take the place of the scores */
        registers = (int)maximum(registers,
                                 config->columns * found->products.count / 4 +
                                     config->columns * column_features(found) / (2 * config->rows));
    for (int i = 0; i < found->products.count; i++)
        registers += warp_features(&found->values[i], config) / 2;
    return registers * config->rows / (FRAGMENT_ROWS * config->warps_down);
}

typedef struct {
    const attention_findings *found;
    const kernel_scope *scope;
    config_list *list;

    /* Of the elements of a column: those that pass through registers on their way in, and how many
     * of them need not, if they are taken raw. */
    int computed, raw;
    int warps_across;
    bool suits_producer, can_look_ahead, has_narrow_copies, has_gathers, shares_panels;
} config_search;

static void note_stream(config_search *search, const matrix_operand *operand, int64_t features,
                        const matrix_engine *engine, const raw_operand *raw)
{
    const bool is_copied = is_copied_as(operand, engine->types[1], search->scope);
    search->computed += is_copied ? 0 : padded_features(features);
    search->raw += raw ? padded_features(features) : 0;
    search->has_narrow_copies |= is_copied && operand->run_bytes < WIDEST_ACCESS_BYTES;
    search->has_gathers |= !has_tensor_map(operand);
    search->suits_producer &= is_copied && operand->run_bytes == WIDEST_ACCESS_BYTES;
    search->suits_producer &=
        engine->types[1] != HLO_F32 || scope_has(search->scope, FEATURE_WGMMA);
}

static config_search begin_search(const attention_findings *found, const kernel_scope *scope,
                                  config_list *list)
{
    config_search search = {found,
                            scope,
                            list,
                            .warps_across = has_wide_products(found) ? 2 : 1,
                            .suits_producer = scope_has(scope, FEATURE_TMA),
                            .can_look_ahead =
                                found->products.count && found->column_count > FEWEST_COLUMNS};
    for (int i = 0; i < found->scores.count; i++) {
        const matrix_operand *keys = &found->keys[i];
        note_stream(&search, keys, keys->depth, &found->score_engines[i], found->raw_keys[i]);
        if (found->score_engines[i].types[1] == HLO_F32) /* which TMA rounds to tf32 */
            search.suits_producer &= keys->is_depth_minor && has_tensor_map(keys);
    }
    for (int i = 0; i < found->products.count; i++) {
        const matrix_operand *values = &found->values[i];
        search.can_look_ahead &= found->product_engines[i].types[1] != HLO_F32;
        if (found->lenders[i] < 0)
            note_stream(&search, values, values->lines, &found->product_engines[i],
                        found->raw_values[i]);
        else
            search.shares_panels = true;
    }
    search.can_look_ahead &= search.warps_across == 1 && !found->column_product;
    search.suits_producer &=
        search.warps_across == 1 || found->products.count == 1 ||
        found->product_engines[0].types[0] == found->product_engines[1].types[0];
    return search;
}

static int computed_in(const config_search *search, const kernel_config *config)
{
    return search->computed - config->raw_columns * search->raw;
}

static int64_t tile_count(const attention_findings *found, int rows)
{
    return found->batch_count * ceiling_divide(found->row_count, rows);
}

static bool is_done(const config_search *search)
{
    return search->list->configs.count && !search->list->wants_all;
}

static int shared_bytes_of(const config_search *search, const kernel_config *config,
                           attention_tiling *attention)
{
    plan_kernel kernel = {.config = *config};
    plan_attention_memory(search->list->memory, &kernel, search->found, search->scope, attention);
    return kernel.shared_bytes;
}

/* As many splits as fill the device, and then fewer and more. Four warps keep a multiprocessor
 * busy, or eight if they convert a quantised cache. */
static void offer_splits(const config_search *search, kernel_config config)
{
    const int warps = config.warps_down * config.warps_across;
    const int bytes = shared_bytes_of(search, &config, &(attention_tiling){.job_count = 0});
    const kernel_work block = {.threads = warps * WARP_SIZE, .shared_bytes = bytes};
    const int64_t resident = clamp((1 + config.raw_columns) * WARPGROUP_WARPS / warps, 1,
                                   resident_blocks(&block, search->scope));
    const attention_findings *found = search->found;
    const int64_t filling =
        resident * search->scope->multiprocessors / count_jobs(found, config.rows, config.columns);
    const int64_t steps = found->batch_sum ? count_addends(found)
                                           : ceiling_divide(found->column_count, config.columns);
    const int most = found->column_product ? 1 : found->batch_sum ? MOST_BATCH_SPLITS : MOST_SPLITS;
    const int64_t by_steps =
        maximum(steps / FEWEST_STEPS_IN_SPLIT, steps >= 2 * FEW_SPLITS ? FEW_SPLITS : 1);
    const int64_t wanted[] = {filling, filling / 2, 2 * filling};
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        config.splits = (int)clamp(minimum(wanted[i], by_steps), 1, most);
        offer_config(search->list, config);
    }
}

static int computed_per_thread(const config_search *search, const kernel_config *config)
{
    return config->columns * computed_in(search, config) /
           (WARP_SIZE * config->warps_down * config->warps_across);
}

static bool fits_registers(const config_search *search, const kernel_config *config)
{
    enum { FOR_COPYING_PRODUCER = 16, FOR_LOOKAHEAD = 16 };
    if (config->unit == UNIT_TCGEN05)
        return held_columns(search->found, config) <= TENSOR_MEMORY_COLUMNS &&
               attention_tile_registers(search->found, config) <= HELD_REGISTERS;
    int room = search->found->maximum ? MMA_REGISTERS : GRADIENT_REGISTERS;
    if (config->unit == UNIT_WGMMA && config->rows == 3 * GROUP_ROWS)
        room = search->has_gathers || search->found->score_engines->types[1] == HLO_F32
                   ? 0
                   : THIRD_REGISTERS;
    else if (config->unit == UNIT_WGMMA)
        room = CONSUMER_REGISTERS - search->has_gathers * FOR_COPYING_PRODUCER -
               (config->lookahead && !search->found->maximum) * FOR_LOOKAHEAD;
    return attention_tile_registers(search->found, config) +
               2 * computed_per_thread(search, config) <=
           room;
}

typedef enum { DOES_NOT_FIT, FITS, FITS_PERSISTENTLY } memory_fit;

static memory_fit fit_of(const config_search *search, const kernel_config *config)
{
    attention_tiling attention = {0};
    return shared_bytes_of(search, config, &attention) > search->scope->shared_bytes ? DOES_NOT_FIT
           : attention.is_persistent ? FITS_PERSISTENTLY
                                     : FITS;
}

/* Gives it the stages that fit, if that is enough. */
static bool find_stages(const config_search *search, kernel_config *config, memory_fit wanted)
{
    const bool looks_ahead =
        config->lookahead || (config->unit == UNIT_TCGEN05 && config->rows == TENSOR_MEMORY_LANES);
    const bool is_held_longer = looks_ahead && search->shares_panels;
    const int fewest = 2 + is_held_longer;
    const int most = computed_in(search, config)                            ? 2
                     : config_has_producer(config) && config->columns <= 64 ? 4
                                                                            : 3;
    for (config->stages = most; config->stages >= fewest; config->stages--)
        if (fit_of(search, config) >= wanted)
            return true;
    return false;
}

/* The least width that covers the columns in as few steps as `most` does. */
static int even_columns(const attention_findings *found, int most)
{
    const int64_t steps = ceiling_divide(found->column_count, most);
    return (int)round_up(ceiling_divide(found->column_count, steps),
                         found->column_product ? GROUP_ROWS : FEWEST_COLUMNS);
}

/* As in FlashAttention-3: where a softmax takes about as long as the products, and for long enough.
 */
static bool wants_turns(const attention_findings *found, const kernel_config *config)
{
    enum { FEWEST_STEPS = 4, WIDEST_HEAD = 128 };
    return found->maximum && config->lookahead && config->rows == 2 * GROUP_ROWS &&
           found->keys->depth <= WIDEST_HEAD &&
           found->column_count >= (int64_t)FEWEST_STEPS * config->columns;
}

static void offer_turns(const config_search *search, kernel_config config)
{
    const bool can_take_turns =
        config.unit == UNIT_WGMMA && config.rows > GROUP_ROWS && !search->found->column_product;
    config.ping_pong = can_take_turns && wants_turns(search->found, &config);
    offer_splits(search, config);
    config.ping_pong = can_take_turns && !config.ping_pong;
    offer_splits(search, config);
}

/* In a sweep of one step, a fragment that is wholly past the keys has constant weights. ptxas folds
 * those, and then makes each wgmma wait for the one before. */
static bool is_serialised(const attention_findings *found, const kernel_config *config)
{
    return config->unit == UNIT_WGMMA && found->column_count + FRAGMENT_COLUMNS <= config->columns;
}

/* Can the warps divide a product over the rows? A warpgroup must start at a strip of the rows. */
static bool divides_column_product(const attention_findings *found, const kernel_config *config)
{
    enum { STRIP_FEATURES = 64 };
    const int across = column_warps_across(config);
    const int granule = config->unit == UNIT_WGMMA && across > 1 ? STRIP_FEATURES : FEWEST_COLUMNS;
    return config->warps_across == 1 && config->rows <= 2 * GROUP_ROWS &&
           column_features(found) % (across * granule) == 0;
}

/* Offers a block with the longest step that fits, from `most` columns down to `fewest`. One that
 * leaves room to be persistent comes first. A softmax on wgmma may take any whole number of slices.
 */
static void offer_block(const config_search *search, kernel_config config, int fewest, int most)
{
    const attention_findings *found = search->found;
    const bool takes_any = config.unit == UNIT_WGMMA && found->maximum;
    config.warps_across = search->warps_across;
    config.splits = 1;
    for (memory_fit wanted = config_has_producer(&config) ? FITS_PERSISTENTLY : FITS;
         wanted >= FITS; wanted--) {
        for (int width = most; width >= fewest && !is_done(search);
             width -= takes_any ? FEWEST_COLUMNS : width / 2) {
            config.columns =
                unit_is_asynchronous(config.unit)
                    ? even_columns(found, width)
                    : (int)clamp(next_power_of_two(found->column_count), fewest, width);

            if (!is_serialised(found, &config) &&
                (!found->column_product || divides_column_product(found, &config)) &&
                fits_registers(search, &config) && find_stages(search, &config, wanted)) {
                offer_turns(search, config);
                break;
            }
        }
    }
}

/* A step of under 64 columns would leave wgmma waiting for shared memory. */
static void offer_warpgroups(const config_search *search, int groups)
{
    kernel_config config = {
        .unit = UNIT_WGMMA, .rows = groups * GROUP_ROWS, .warps_down = groups * WARPGROUP_WARPS};
    if (groups * search->warps_across > (search->warps_across > 1 ? 2 : 3))
        return;
    const int count = search->list->configs.count;
    for (config.lookahead = search->can_look_ahead; config.lookahead >= 0; config.lookahead--)
        offer_block(search, config, 64, 128);
    config.lookahead = 0;
    if (groups < 3 && search->list->configs.count == count)
        offer_block(search, config, FEWEST_COLUMNS, 32);
}

/* Two halves share their keys, and are worth it where their tiles still fill the device. */
static void offer_issued(const config_search *search)
{
    const attention_findings *found = search->found;
    const bool has_halves = found->row_count > TENSOR_MEMORY_LANES;
    const bool prefers_halves = has_halves && 4 * tile_count(found, 2 * TENSOR_MEMORY_LANES) >=
                                                  INT64_C(3) * search->scope->multiprocessors;
    for (int i = 0; i <= has_halves && search->warps_across == 1; i++)
        offer_block(search,
                    (kernel_config){.unit = UNIT_TCGEN05,
                                    .rows = TENSOR_MEMORY_LANES << (prefers_halves != i),
                                    .warps_down = 2 * WARPGROUP_WARPS},
                    32, 128);
}

/* mma.sync with a producer, where TMA is the best that there is. */
static void offer_specialised(const config_search *search, bool prefers_tall)
{
    for (int i = 0; i < 2 && search->warps_across == 1; i++) {
        const int warps = WARPGROUP_WARPS << (prefers_tall != i);
        offer_block(search,
                    (kernel_config){.unit = UNIT_MMA,
                                    .rows = warps * FRAGMENT_ROWS,
                                    .warps_down = warps,
                                    .specialised = 1},
                    32, 64);
    }
}

/* A warp with two fragments of rows reads the keys half as often. One with few rows is a block to
 * itself, and takes short steps so that many fit on a multiprocessor. */
static void offer_warps(const config_search *search, bool prefers_tall)
{
    const bool loads_widely = !search->computed && !search->has_narrow_copies;
    const int count = search->list->configs.count;
    int rows = (int)clamp(next_power_of_two(search->found->row_count),
                          loads_widely ? FRAGMENT_ROWS : 64, 64);
    for (int i = 0; i < 2; i++) {
        if (prefers_tall == i)
            offer_block(
                search,
                (kernel_config){.unit = UNIT_MMA, .rows = rows, .warps_down = rows / FRAGMENT_ROWS},
                FEWEST_COLUMNS, rows == FRAGMENT_ROWS ? 32 : 64);
        else if (loads_widely)
            offer_block(
                search,
                (kernel_config){.unit = UNIT_MMA, .rows = 128, .warps_down = WARPGROUP_WARPS}, 32,
                64);
    }
    /* Long keys leave room for few rows. */
    while (search->found->maximum && search->list->configs.count == count &&
           (rows /= 2) >= FRAGMENT_ROWS)
        offer_block(
            search,
            (kernel_config){.unit = UNIT_MMA, .rows = rows, .warps_down = rows / FRAGMENT_ROWS},
            FEWEST_COLUMNS, 32);
}

/* Each warp converts the whole of a quantised cache for itself, which suits few rows. */
static void offer_raw(const config_search *search)
{
    const int rows = (int)clamp(next_power_of_two(search->found->row_count), FRAGMENT_ROWS, 64);
    const kernel_config config = {
        .unit = UNIT_MMA, .rows = rows, .warps_down = rows / FRAGMENT_ROWS, .raw_columns = 1};
    offer_block(search, config, RAW_CHUNK_DEPTH, RAW_CHUNK_DEPTH);
}

/* A soft cap takes so long that a third warpgroup is needed to keep the pipes busy. */
static bool prefers_three_groups(const config_search *search)
{
    const attention_findings *found = search->found;
    REQUIRE(found->maximum && found->row_count > 2 * GROUP_ROWS &&
            tile_count(found, 3 * GROUP_ROWS) >= INT64_C(2) * search->scope->multiprocessors);
    FOR_EACH (each, &found->swept)
        if ((*each)->attributes->mark == HLO_MARK_SOFT_CAP)
            return true;
    return false;
}

/* Many sequences of one step each have nothing to pipeline. Their latencies are hidden only by
 * several blocks to a multiprocessor, which a producer's warps would leave no room for. */
static bool are_many_and_short(const attention_findings *found, const kernel_scope *scope)
{
    return maximum(found->row_count, found->column_count) <= GROUP_ROWS && !found->batch_sum &&
           found->batch_count >= INT64_C(4) * scope->multiprocessors;
}

static void offer_all(const attention_findings *found, const kernel_scope *scope, config_list *list)
{
    const config_search search = begin_search(found, scope, list);
    const bool prefers_tall = found->row_count > 64 &&
                              (found->column_product ||
                               4 * tile_count(found, 128) >= INT64_C(3) * scope->multiprocessors);
    const matrix_unit unit =
        search.suits_producer && found->row_count > 32 ? best_unit_of(scope->features) : UNIT_NONE;
    if (are_many_and_short(found, scope) && !search.raw)
        offer_warps(&search, false);
    if (unit == UNIT_TCGEN05 && count_weight_parts(found) == found->products.count &&
        !found->column_product && !found->batch_sum)
        offer_issued(&search);
    if (unit == UNIT_MMA && !search.has_gathers)
        offer_specialised(&search, prefers_tall);
    if (unit == UNIT_WGMMA) {
        if (prefers_three_groups(&search))
            offer_warpgroups(&search, 3);
        offer_warpgroups(&search, prefers_tall ? 2 : 1);
        offer_warpgroups(&search, prefers_tall ? 1 : 2);
        if (found->row_count > 2 * GROUP_ROWS)
            offer_warpgroups(&search, 3);
    }
    if (search.raw && !found->column_product)
        offer_raw(&search);
    offer_warps(&search, prefers_tall);
}

bool attention_fits(const attention_findings *found, const kernel_scope *scope)
{
    config_list list = {.memory = arena_create()};
    offer_all(found, scope, &list);
    arena_destroy(list.memory);
    return list.configs.count > 0;
}

void list_attention_configs(const kernel_problem *problem, config_list *list)
{
    offer_all(problem->findings.attention, &problem->scope, list);
}
