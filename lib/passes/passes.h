/* The passes of this folder. compiler/pipeline.c puts them in order. */
#pragma once

#include "hlo/pass.h"

/* Lowering, in order. */
pass_function remove_marks;
pass_function bind_application_calls;
pass_function refuse_unsupported;
pass_function replace_callbacks, thread_trap_status;
pass_function flatten_signature;
pass_function remove_layouts;
pass_function decompose_operations;
pass_function inline_calls;
pass_function split_barriers;
pass_function flatten_control;
pass_function split_complex;
pass_function bound_counters;
pass_function hoist_log_products;
pass_function check_core;

/* Domains. Borders are made only between exact instructions and others. */
pass_function spread_exactness;
pass_function isolate_exact_regions;
pass_function verify_domains;
pass_function remove_domains;

/* On core HLO, just before fusion. */
pass_function choose_layouts;
pass_function shorten_erfc;
pass_function fold_gather_fills;
pass_function pass_packed_arrays;
pass_function share_mirrored_sums;
pass_function count_trips;
pass_function unfill_stacked_outputs;
pass_function settle_rounding;

/* Just after it. */
pass_function remove_barriers;

/* Cleaning up. These take layouts to mean nothing, so `remove_layouts` comes first. */
pass_function remove_empty_arrays;
pass_function simplify_tuples;
pass_function simplify;
pass_function merge_common_subexpressions;
pass_function remove_dead_code;
pass_function simplify_control;

/* The same for one computation, whose callees are left as they are. */
bool simplify_computation(pass_context *pass, hlo_computation *computation);
bool merge_common_subexpressions_in(pass_context *pass, hlo_computation *computation);
void remove_dead_code_in(pass_context *pass, hlo_computation *computation);
