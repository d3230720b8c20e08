/* The scale of the scores, which the kernel applies together with the softmax's subtraction. */
#pragma once

#include "kernel/attention/match.h"

/* Where the mask is open, the softmax's operand is `base` times `scale`, rounded once. */
typedef struct {
    const hlo_instruction *base;
    double scale;
} scaled_scores;

scaled_scores find_scale(const attention_findings *found);
