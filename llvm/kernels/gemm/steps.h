/* Which steps of the depth a turn of a GEMM takes. */
#pragma once

#include "llvm/kernels/gemm/live_turns.h"
#include "llvm/kernels/matrix/pipeline.h"

/* Sets those of a main loop that has its `step_count`. */
void find_steps(element_emitter *emitter, const gemm_turn *turn, const index_expression *batch,
                main_loop *loop);

bool takes_all_steps(const main_loop *loop);

/* The number of the tile that comes at some place in the order: see kernel/gemm/phases.h. */
const index_expression *tile_among_phases(element_emitter *emitter, const index_expression *place);
