/* Rules of `shape_for_kernels` that have a file to themselves. Their context is a `shaping`. */
#pragma once

#include "base/map.h"
#include "hlo/visitor.h"
#include "target/scope.h"

typedef struct {
    arena *memory;
    const kernel_scope *scope;
    bool keeps_weights; /* as in the options */
    map thin_dots;      /* the verdict on each that was priced */
    map prices;         /* of the trials of norms, by structure */
} shaping;

hlo_rule merge_moments; /* on a reduce */
hlo_rule reduce_by_strips, reduce_in_pieces, mark_prologue;
hlo_rule keep_values_with_sort; /* on a gather */
hlo_rule mark_kept_terms;       /* on a while */
hlo_rule shape_quotient, shape_fused_quotients;
hlo_rule move_before_transpose; /* on a pad or a slice */
hlo_rule shape_scatter, stack_by_next_count;
hlo_rule respell_packed_weights, shape_dot, cut_reduce_of_product; /* in fusion/matrix/ */
hlo_rule multiply_by_powers;                                       /* there too, on a dot */
hlo_rule normalise_after_products;                                 /* there too, on a multiply */
hlo_rule sum_products_at_once; /* there too, on a reduce or a dot */
hlo_rule keep_norm_from_gemms; /* there too, on a dot */

/* Is it a mean or a norm's factor, spread over its vector? */
bool is_statistic(const hlo_instruction *x);

/* If a product's results are what a reduce of a norm takes, has that product store them. */
void store_input_of_norm(const hlo_instruction *reduce);

/* Does a reduce take a few elements from each of many cache lines? */
bool has_short_runs(const hlo_instruction *reduce);
