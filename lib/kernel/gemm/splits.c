#include "kernel/gemm/splits.h"

#include "base/integer.h"
#include "kernel/live.h"
#include "kernel/matrix/pipeline.h"

/* Through device memory */

/* A last wave that wastes less of the whole than this is not worth scratch memory and counters. */
static const double least_idle_share = 0.04;

bool splits_at_bounds(const kernel_problem *problem, const kernel_config *config)
{
    const int multiprocessors = problem->scope.multiprocessors;
    const int64_t last = gemm_tile_count(problem->findings.gemm, config) %
                         (multiprocessors - multiprocessors % config->cluster);
    return last && last * config->splits <= multiprocessors;
}

/* A run of small sizes may leave multiprocessors idle where the bounds do not. */
static void offer_small_splits(const kernel_problem *problem, kernel_config config,
                               config_list *list)
{
    enum { MOST_SPLITS = 4, FEWEST_STEPS = 16 };
    const gemm_findings *found = problem->findings.gemm;
    if (!list->wants_all || !config_has_producer(&config) || scope_is_nested(&problem->scope))
        return;
    const int64_t tiles = gemm_tile_count(found, &config);
    const int64_t fewest = round_up(parts_in_small_run(problem, tiles), config.cluster);
    for (config.splits = 2; config.splits <= MOST_SPLITS; config.splits *= 2)
        if (fewest < tiles && fewest * config.splits <= problem->scope.multiprocessors &&
            gemm_step_count(found, &config) >= (int64_t)FEWEST_STEPS * config.splits &&
            !splits_at_bounds(problem, &config))
            offer_config(list, config);
}

void offer_splits(const kernel_problem *problem, kernel_config config, config_list *list)
{
    enum { FEWEST_STEPS = 2, MOST_BLOCKS_EACH = 4 };
    const gemm_findings *found = problem->findings.gemm;
    offer_config(list, config);
    offer_small_splits(problem, config, list);
    const int64_t multiprocessors = problem->scope.multiprocessors;
    const bool is_persistent = config_has_producer(&config);
    const int64_t tiles = gemm_tile_count(found, &config);
    const int64_t split =
        is_persistent ? tiles % (multiprocessors - multiprocessors % config.cluster) : tiles;
    if (is_persistent && (double)(multiprocessors - split) < least_idle_share * (double)tiles)
        return;
    const int64_t most = gemm_step_count(found, &config) / FEWEST_STEPS;
    const int most_each = is_persistent || scope_is_nested(&problem->scope) ? 1 : MOST_BLOCKS_EACH;
    for (int each = 1; split && each <= most_each; each++) {
        config.splits = (int)clamp(each * multiprocessors / split, 1, maximum(most, 1));
        offer_config(list, config);
    }
    config.splits = (int)maximum(config.splits / (2 * most_each), 1);
    offer_config(list, config);
}

/* In a cluster */

/* A cluster lies within one processing cluster of the device (a GPC), which has 16 multiprocessors
 * or so. Their sizes differ from card to card, so a tenth of the device may be out of reach of any
 * but pairs. */
static int64_t clusters_in_wave(const kernel_scope *scope, int blocks)
{
    enum { GPC_MULTIPROCESSORS = 16 };
    const int in_gpc = GPC_MULTIPROCESSORS / blocks;
    return blocks == 2 ? scope->multiprocessors / 2
                       : scope->multiprocessors * 10 / 11 * in_gpc / GPC_MULTIPROCESSORS;
}

/* Every block must have one turn, whatever the sizes of a run. */
static bool may_split_in_cluster(const kernel_problem *problem, const kernel_config *config)
{
    return scope_has(&problem->scope, FEATURE_CLUSTER_BARRIER) &&
           scope_has(&problem->scope, FEATURE_REMOTE_MBARRIER) &&
           !scope_is_nested(&problem->scope) && config->unit != UNIT_TCGEN05 &&
           config->cluster == 1 && !config->epilogue_warps &&
           !has_needed_limits(problem->outputs) && !has_needed_limits(problem->heroes);
}

/* First the largest cluster that a tile can have to itself. Then, if that leaves most of the device
 * idle, several for each tile, in which every block sums for one warp. */
cluster_splittings list_cluster_splittings(const kernel_problem *problem,
                                           const kernel_config *config)
{
    const gemm_findings *found = problem->findings.gemm;
    const int64_t tiles = gemm_tile_count(found, config), steps = gemm_step_count(found, config);
    const int warps = config->warps_down * config->warps_across;
    const int most_each = config_has_producer(config) ? 1 : MOST_SPLITS_ON_MULTIPROCESSOR;
    cluster_splittings all = {0};
    for (int each = 1; each <= most_each && may_split_in_cluster(problem, config); each++) {
        int blocks = (int)minimum(steps, MOST_CLUSTER_BLOCKS);
        while (blocks > 1 && tiles > each * clusters_in_wave(&problem->scope, blocks))
            blocks--;
        if (blocks > 1) {
            blocks = (int)ceiling_divide(steps, ceiling_divide(steps, blocks));
            all.items[all.count++] = (cluster_splitting){blocks, 1};
        }
        const int64_t clusters =
            minimum(each * clusters_in_wave(&problem->scope, warps) / tiles, steps / warps);
        if (clusters > 1 && warps <= MOST_CLUSTER_BLOCKS)
            all.items[all.count++] = (cluster_splitting){warps, (int)clusters};
    }
    return all;
}

cluster_inbox plan_cluster_inbox(const gemm_findings *found, const kernel_config *config,
                                 const matrix_engine *engine)
{
    enum { BYTES_AT_ONCE = 16 * WARP_SIZE * WIDEST_ACCESS_BYTES };
    if (!config->cluster_splits)
        return (cluster_inbox){0};
    const int warps = config->warps_down * config->warps_across;
    const int summing_blocks = found->outputs.bands ? 1 : config->cluster_splits;
    cluster_inbox inbox = {.owners = (int)ceiling_divide(warps, summing_blocks),
                           .summing_blocks = summing_blocks,
                           .slot_bytes = found->outputs.products.count * config->rows *
                                         config->columns / warps *
                                         hlo_type_bytes(engine->accumulator)};
    inbox.slots_at_once = (int)maximum(BYTES_AT_ONCE / inbox.slot_bytes, 1);
    while (config->cluster_splits % inbox.slots_at_once)
        inbox.slots_at_once--;
    inbox.is_staging = config_has_producer(config) && !found->outputs.bands &&
                       config->cluster_splits * inbox.slot_bytes >= STAGING_BYTES;
    inbox.barrier_offset = inbox.owners * config->cluster_splits * inbox.slot_bytes;
    inbox.bytes = inbox.barrier_offset + inbox.owners * BARRIER_BYTES;
    return inbox;
}
