/* Rewrites that the pass "control" tries on each loop with plain state. Each returns what replaces
 * the loop, or NULL. */
#pragma once

#include "passes/state.h"

/* Frees the elements of a vmapped loop from one another, so that it can be cut (ensembles.c). */
hlo_instruction *free_ensemble(arena *scratch, hlo_builder *builder, hlo_instruction *loop);

/* Where a scan stacks the slices of an input with a small change to each, as it does those of a
 * model's cache, makes that change in the input itself (stacked_update.c). */
hlo_instruction *update_stack_in_place(arena *scratch, hlo_builder *builder, hlo_instruction *loop);
