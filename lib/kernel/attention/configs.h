/* The configurations of attention. A sweep is divided among blocks by rows, and into steps by
 * columns. Where there are too few rows to fill the device, as in decoding, blocks split the
 * columns too. */
#pragma once

#include "kernel/attention/match.h"

/* What a panel holds of some features: whole pairs of fragments. */
static inline int padded_features(int64_t features)
{
    return (int)(features + 15) / 16 * 16;
}

/* The score whose keys are also a product's values, so that one panel serves both; or -1. */
int score_sharing_values(const attention_findings *found, int product, const kernel_scope *scope);

/* Is there any configuration? */
bool attention_fits(const attention_findings *found, const kernel_scope *scope);

/* The registers of a thread that hold accumulators, scores and weights. */
int attention_tile_registers(const attention_findings *found, const kernel_config *config);
