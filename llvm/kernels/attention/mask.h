/* What a block can tell of its mask without looking at each score. The mask's formula is evaluated
 * on ranges of rows and columns, so any that is made of positions, lengths and comparisons serves.
 * What it reads from memory for each position is taken to be anything. */
#pragma once

#include "kernel/attention/match.h"
#include "llvm/kernels/matrix/pipeline.h"

typedef struct {
    const pipeline *pipeline;
    const attention_findings *found;
    const index_expression *batch, *first_row;
} mask_site;

/* Narrows a sweep to the steps from the first to the last in which the mask may be open. Every warp
 * comes to the same answer by itself. A sweep with a softmax has yet to check the mask's floor. */
void skip_closed_steps(const mask_site *site, main_loop *sweep);

/* An f32: closed keys have no weight for a query whose maximum is above this. */
ir_value emit_mask_floor(element_emitter *emitter, const attention_mask *mask);

/* A pred: is the mask open for all of the block's rows throughout a step? */
ir_value is_step_open(const mask_site *site, ir_value step);
