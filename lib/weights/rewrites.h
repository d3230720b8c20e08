/* Rewrites that pay only because the work that they add to weights is done once. */
#pragma once

#include "weights/regions.h"

/* convert(w[i]) => convert(w)[i], where that narrows, as for the layers that a loop scans. */
void narrow_before_slicing(weight_graph *graph, const region *self);

/* Where the scales of quantised weights are gathered for each row of the depth, sorts the rows by
 * their groups, if all that read the codes would have that (groups.c). */
void sort_rows_by_group(weight_graph *graph, regions all, const pass_options *options);

/* dot(x, q), dot(x, k), dot(x, v) => slices of dot(x, concatenate(q, k, v)), for prepared arrays.
 * Each array joins at most one such stack, and lies in it for all its other users. Returns whether
 * it changed anything. */
bool stack_products(weight_graph *graph, const region *self);

/* Could this dot be one of those, if its right operand were a prepared array with the depth last?
 */
bool has_stackable_sibling(const hlo_instruction *dot);
