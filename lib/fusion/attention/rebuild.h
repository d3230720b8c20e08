/* Copies of a region's instructions in canonical form, for the sweep that is being built. Each
 * function gives NULL if its result would have to wait for what that sweep is still finding. */
#pragma once

#include "fusion/attention/sweep.h"

typedef struct {
    const hlo_instruction *x;
    array_view view;
    hlo_instruction *canonical;
} known_operand;

typedef struct {
    region_rewrite *rewrite;
    score_region *region;
    hlo_builder *builder;
    digit_role kept, summed;
    int first_id; /* of what is built here */

    map rebuilt;  /* from members, and from the results of sinks */
    map unscaled; /* from members that are multiples of others: those, in the same type */
    VECTOR(known_operand) operands;
    VECTOR(region_sink *) sinks;

    /* With a softmax: its exponential, and by instruction id what has to wait for the sweep. */
    const hlo_instruction *exponential;
    bool *is_late;
} sweep;

hlo_instruction *remember(sweep *self, const hlo_instruction *x, hlo_instruction *canonical);

/* The first of [batch, row, column]. */
hlo_list canonical_sizes(const sweep *self, int rank);

/* A member, or an operand of one that has the view given, as [batch, row, column]. */
hlo_instruction *rebuild(sweep *self, hlo_instruction *x, array_view view);

/* Any array from outside the region, with a dimension for each of `roles`. */
hlo_instruction *rebuild_operand(sweep *self, hlo_instruction *x, array_view view, hlo_list roles);

/* An operand of a member as [batch, query], if it is the same for all keys, and a formula of the
 * reductions that the sweep has so far and of values that do not wait for it. */
hlo_instruction *rebuild_statistic(sweep *self, hlo_instruction *x, array_view view);

/* A canonical dot in place of `original`. `depths` has the dimension of each operand that
 * it sums over. NULL if an operand is. */
hlo_instruction *build_dot(const sweep *self, const hlo_instruction *original, hlo_type type,
                           hlo_instructions operands, hlo_list depths, hlo_mark mark);
