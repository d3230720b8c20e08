#include "expand/operations.h"

#include "expand/rules.h"

static const hlo_rewriter expanders = {
    .on[HLO_BATCH_NORM_GRAD] = expand_batch_norm_grad,
    .on[HLO_BATCH_NORM_INFERENCE] = expand_batch_norm_inference,
    .on[HLO_BATCH_NORM_TRAINING] = expand_batch_norm_training,
    .on[HLO_FFT] = expand_fft,
    .on[HLO_RAGGED_DOT] = expand_ragged_dot,
    .on[HLO_REDUCE_WINDOW] = expand_cumulative_window,
    .on[HLO_RNG_BIT_GENERATOR] = expand_rng_bit_generator,
    .on[HLO_SCAN] = expand_scan,
    .on[HLO_SCATTER] = expand_scatter,
    .on[HLO_SELECT_AND_SCATTER] = expand_select_and_scatter,
    .on[HLO_SORT] = expand_sort,
    .on[HLO_STOCHASTIC_CONVERT] = expand_stochastic_convert,
    .on[HLO_TOPK] = expand_topk,
};

bool expand_operations(pass_context *pass)
{
    static const hlo_rewriter chains = {.on[HLO_RAGGED_DOT] = expand_ragged_chain};
    TRY(expand_rngs(pass) && shorten_sorts(pass) && shorten_routing(pass));
    TRY(hlo_rewrite_module(pass->module, &chains, pass, &pass->changed, pass->error));
    return hlo_rewrite_module(pass->module, &expanders, pass, &pass->changed, pass->error);
}
