/* A main loop that leaves out some of its operands' steps, and numbers the others without gaps. */
#pragma once

#include "llvm/element/live_axis.h"

/* A step's number has digits, of which the fastest is `inner`. Each of the others lacks its last
 * value where its condition in `is_whole` fails. With no digits, no step is left out but by `live`.
 */
typedef struct {
    int64_t inner;
    hlo_list sizes;
    const index_expression *is_whole[HLO_MAX_RANK];
    const live_axis *live; /* or NULL */
} step_digits;

/* How many steps are taken: u32. */
ir_value count_taken_steps(element_emitter *emitter, const step_digits *digits);

/* The operands' step that is taken as some number. A number past the last gives some step. */
const index_expression *find_taken_step(element_emitter *emitter, const step_digits *digits,
                                        const index_expression *number);
