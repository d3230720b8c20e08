/* The configurations of attention. A sweep is divided into tiles by rows, and into steps by
 * columns. Where there are too few tiles to fill the device, as in decoding, blocks split the
 * columns too, which is split-KV. Warps lie across only where one could not hold all the features
 * of a product. */
#pragma once

#include "kernel/attention/match.h"

/* Is there any configuration? */
bool attention_fits(const attention_findings *found, const kernel_scope *scope);

/* The registers of a thread that hold accumulators, scores and weights. */
int attention_tile_registers(const attention_findings *found, const kernel_config *config);
