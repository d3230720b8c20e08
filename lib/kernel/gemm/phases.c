#include "kernel/gemm/phases.h"

#include "base/integer.h"

#include <math.h>

static const hlo_instruction *product_of(const kernel_problem *problem)
{
    return problem->findings.gemm->operands->product;
}

bool has_uneven_phases(const hlo_instruction *convolution, int number)
{
    const int64_t taps = convolution->attributes->window.sizes.items[number];
    const int64_t phases = index_phases(convolution, number);
    return taps > phases && taps % phases;
}

/* Every split needs a step, even of the shortest phase. Kept panels and raw rows count steps by
 * themselves. */
int64_t gemm_tap_steps(const kernel_problem *problem, const kernel_config *config)
{
    const hlo_instruction *product = product_of(problem);
    if (product->opcode != HLO_CONVOLUTION || index_has_features_first(product) ||
        config->raw_rows || product->attributes->live_terms.count ||
        scope_is_nested(&problem->scope))
        return 0;
    int64_t sizes[HLO_MAX_RANK];
    const hlo_list digits = index_step_sizes(product, sizes);
    const int64_t features = LAST(&digits), steps = features / config->depth;
    int64_t fewest = steps;
    for (int i = 0; i < digits.count - 1; i++)
        fewest *= digits.items[i] - has_uneven_phases(product, i);
    const bool gains = fewest * config->depth < index_depth(product);
    return features % config->depth == 0 && gains && fewest >= config->splits ? steps : 0;
}

double gemm_taken_share(const kernel_problem *problem, const kernel_config *config)
{
    const hlo_instruction *product = product_of(problem);
    const hlo_list window = product->attributes->window.sizes;
    double share = 1;
    for (int i = 0; i < window.count && gemm_tap_steps(problem, config); i++)
        if (has_uneven_phases(product, i))
            share *= (double)window.items[i] /
                     (double)round_up(window.items[i], index_phases(product, i));
    return share;
}

static int64_t phase_count(const hlo_instruction *product)
{
    int64_t count = 1;
    for (int i = 0; i < product->attributes->window.sizes.count; i++)
        count *= index_phases(product, i);
    return count;
}

bool interleaves_phases(const kernel_problem *problem, const kernel_config *config)
{
    const hlo_instruction *product = product_of(problem);
    REQUIRE(product->opcode == HLO_CONVOLUTION && phase_count(product) > 1 &&
            config_has_producer(config));
    const int64_t bytes = hlo_shape_bytes(hlo_operand(product, 0)->shape) +
                          hlo_shape_bytes(product->shape) / phase_count(product);
    return (double)bytes > problem->scope.target->machine->cache_bytes;
}

/* The phases are rotated from each wave to the next, so that a block takes long ones and short ones
 * in turn. */
const index_expression *interleaved_tile(index_context *indices, const kernel_problem *problem,
                                         const kernel_config *config, const index_expression *place)
{
    const int64_t phases = phase_count(product_of(problem));
    const int64_t tiles = gemm_tile_count(problem->findings.gemm, config) / config->cluster;
    const int64_t wave = maximum(problem->scope.multiprocessors / config->cluster, 1);
    const index_expression *tile = index_divide(indices, place, phases);
    const index_expression *waves =
        index_divide(indices, index_affine(indices, phases, tile, 0), wave);
    const index_expression *phase = index_modulo(
        indices, index_combine(indices, floor_modulo(1 - wave, phases), waves, place), phases);
    return index_combine(indices, tiles / phases, phase, tile);
}

/* Phases are numbered along the result's dimensions. */
static double share_of_phase(const hlo_instruction *product, int64_t phase)
{
    const hlo_window *window = &product->attributes->window;
    double share = 1;
    for (int dimension = hlo_rank(product) - 1; dimension >= 0; dimension--) {
        const int i = hlo_list_find(product->attributes->labels[2].spatial, dimension);
        const int64_t phases = i < 0 ? 1 : index_phases(product, i);
        if (phases > 1 && has_uneven_phases(product, i)) {
            const int64_t taps = window->sizes.items[i];
            const int64_t first = floor_modulo(window->padding_low.items[i] - phase, phases);
            share *=
                (double)ceiling_divide(taps - first, phases) / (double)ceiling_divide(taps, phases);
        }
        phase /= phases;
    }
    return share;
}

phase_ranking rank_phases(const kernel_problem *problem, const kernel_config *config)
{
    const hlo_instruction *product = product_of(problem);
    phase_ranking ranking = {.tiles =
                                 gemm_tile_count(problem->findings.gemm, config) / config->cluster,
                             .wave = maximum(problem->scope.multiprocessors / config->cluster, 1)};
    if (!config_has_producer(config) || ranking.tiles <= ranking.wave ||
        !gemm_tap_steps(problem, config) || phase_count(product) > MOST_RANKED_PHASES ||
        interleaves_phases(problem, config))
        return ranking;
    for (; ranking.count < phase_count(product); ranking.count++) {
        const struct ranked_phase own = {ranking.count, share_of_phase(product, ranking.count)};
        int place = ranking.count;
        for (; place > 0 && ranking.phases[place - 1].share < own.share; place--)
            ranking.phases[place] = ranking.phases[place - 1];
        ranking.phases[place] = own;
    }
    return ranking;
}

static double share_of_rank(const phase_ranking *ranking, int64_t rank)
{
    return ranking->phases[rank / (ranking->tiles / ranking->count)].share;
}

static double block_share(const phase_ranking *ranking, int64_t block, int splits)
{
    const int64_t last = last_wave_of(ranking), left = ranking->tiles - last * ranking->wave;
    double share = 0;
    for (int64_t wave = 0; wave < last; wave++)
        share +=
            share_of_rank(ranking, wave * ranking->wave +
                                       ((last - wave) % 2 ? ranking->wave - 1 - block : block));
    if (block < left * splits)
        share += share_of_rank(ranking, last * ranking->wave + block % left) / splits;
    return share;
}

/* Every few blocks are looked at, and those at both ends. */
double busiest_block_share(const phase_ranking *ranking, int splits)
{
    enum { STRIDE = 4 };
    double most = block_share(ranking, ranking->wave - 1, splits);
    for (int64_t block = 0; block < ranking->wave; block += STRIDE)
        most = fmax(most, block_share(ranking, block, splits));
    return most;
}
