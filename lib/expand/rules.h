/* The rules of `expand_operations`, and the parts of them that other expansions build on. The
 * context of a rule is the `pass_context`. */
#pragma once

#include "expand/vocabulary.h"
#include "hlo/pass.h"
#include "hlo/visitor.h"

hlo_rule expand_sort, expand_topk;
hlo_rule expand_scan, expand_cumulative_window;
hlo_rule expand_fft;
hlo_rule expand_scatter;
hlo_rule expand_select_and_scatter;
hlo_rule expand_batch_norm_inference, expand_batch_norm_training, expand_batch_norm_grad;
hlo_rule expand_ragged_dot;
hlo_rule expand_ragged_chain; /* a ragged dot with those that it reads, before they are expanded */
hlo_rule expand_rng_bit_generator, expand_stochastic_convert;

/* Replaces every rng. That is more than a rule can do, since a loop has to carry a seed. */
bool expand_rngs(pass_context *pass);

/* Selects the start of each long sort of which a run is likely to need no more, as in top-p. */
bool shorten_sorts(pass_context *pass);

/* Leaves rows unsorted where a mixture of experts has few, and inverts an order by a scatter. */
bool shorten_routing(pass_context *pass);

/* A ragged dot of [rows, k] and a matrix for each group, on other rows, which have these groups. */
hlo_instruction *multiply_rows(hlo_builder *builder, const hlo_instruction *dot,
                               hlo_instruction *rows, hlo_instruction *groups);

/* Sorts `*keys` along an axis, stably and in the total order, and returns where each came from.
 * HLO_LT is ascending and HLO_GT descending. */
hlo_instruction *sort_with_origins(hlo_builder *builder, hlo_instruction **keys, int64_t axis,
                                   hlo_direction order);

/* The same along the first axis, ascending, for integers from 0 to below `limit`. */
hlo_instruction *sort_small_numbers(hlo_builder *builder, hlo_instruction **numbers, int64_t limit);

/* Is an instruction a reverse along an axis? And is all that reads its results? A kernel cannot
 * take in such a reverse after a sort or a scan, but can before one. */
bool reverses_axis(const hlo_instruction *instruction, int64_t axis);
bool is_only_reversed(const hlo_instruction *instruction, int64_t axis);

/* Inclusive prefixes along an axis, for an opcode that has an identity. */
hlo_instruction *accumulate_along(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *x,
                                  int64_t axis);

/* The same within each run of equal keys, which are sorted, not negative, and stretch to x. */
hlo_instruction *accumulate_runs(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *keys,
                                 hlo_instruction *x, int64_t axis);

/* A select-and-scatter that takes for padding each element at which `is_eligible` fails. */
hlo_instruction *select_and_scatter_among(hlo_builder *builder, const hlo_instruction *instruction,
                                          hlo_instruction *is_eligible);
