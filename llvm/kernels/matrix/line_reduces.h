/* The code of an operand's reduces along its lines: see kernel/matrix/line_reduces.h. */
#pragma once

#include "llvm/kernels/matrix/panel.h"

/* Defines them for some elements of the operand, which are a thread's runs in turn. All the lanes
 * of a warp must come here together. */
void take_line_reduces(element_emitter *emitter, const panel_job *job, tile_layout elements);
