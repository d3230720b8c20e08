/* A sum over pairs of points, in two steps. The first is a pairs kernel, which visits each pair
 * once (kernel/pairs/match.h). The second is an ordinary reduce, of a small array:
 *
 *     sum over j of t[i, j]  =>  sum over strips of (sum over the strip's j of t[i, j]) */
#pragma once

#include "fusion/merge.h"
#include "hlo/pass.h"

/* Can a reduce be taken so; and can two that can be taken in one kernel? */
bool may_sum_in_strips(const hlo_instruction *sum);
bool have_same_pairs(const hlo_instruction *a, const hlo_instruction *b);

/* Fuses some such sums with their terms, if that takes less than some seconds. */
bool fuse_in_strips(pass_context *pass, hlo_instructions sums, hlo_instructions terms,
                    double seconds_to_beat);

/* What a merge would take, or infinity if it is not possible; and then its kind. */
double price_merge(const pass_context *pass, const merge *merging, kernel_kind *kind);
