/* The weights of a sink as the online softmax can take them: a product of terms that has the
 * exponential once, with what is known only when the sweep ends taken out.
 *
 *     sum over keys of select(is_kept, terms * factor, 0)  =>  select(is_kept, sum(terms) * factor,
 * 0)
 *
 * The terms are then rounded at another scale than the program says. That is harmless where the
 * exponent has 8 bits. In f16 they must be sure not to overflow, and be no smaller than written. */
#pragma once

#include "fusion/attention/rebuild.h"

typedef struct {
    hlo_instruction *terms;   /* NULL if there is no such form */
    hlo_instruction *factor;  /* f32[batch, query], or NULL for 1 */
    hlo_instruction *is_kept; /* pred[batch, query], or NULL for true */
    int exponentials;         /* among the terms */
    bool is_guarded;          /* by a select, which removes the factor too where it gives 0 */
    bool passes_f16;
} weighting;

weighting rebuild_weights(sweep *self, hlo_instruction *x);

/* The right side of that formula, from the sum of the terms. With a factor, that is in f32. */
hlo_instruction *apply_weighting(hlo_builder *builder, hlo_instruction *total, weighting weights);
