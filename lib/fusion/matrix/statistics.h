/* Whether a statistic of the rows of a product should start in its epilogue, when those rows are
 * stored anyway. That saves a kernel which would only read them again: for a norm whose scale is
 * applied after the next product, or for an argmax beside the logits. It saves nothing for a norm
 * or a softmax that is applied to the rows themselves, since that kernel has them in registers. */
#pragma once

#include "hlo/module.h"
#include "target/scope.h"

typedef struct {
    hlo_instruction *dot;    /* that a reduce's terms are made from, element by element */
    hlo_instruction *stored; /* the last value on the way that has another user, or NULL */
} reduce_origin;

/* Does the reduce's result meet the rows again, or do its terms wait for another such reduce? */
bool are_terms_at_hand(arena *memory, const hlo_instruction *reduce, reduce_origin from);

/* `cut` is the same value in two parts, which nothing uses yet. */
bool is_cheaper_in_epilogue(hlo_instruction *reduce, hlo_instruction *cut, reduce_origin from,
                            const kernel_scope *scope);
