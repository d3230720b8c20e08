#include "kernel/gemm/phases.h"

#include "base/integer.h"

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
