/* The turns of a GEMM whose sizes are chosen at run time: those of the tiles that the run needs. */
#pragma once

#include "llvm/kernels/matrix/live_tiles.h"

/* What a cluster does in one turn. */
typedef struct {
    const index_expression *number;   /* of its tiles */
    const index_expression *is_split; /* if not, the rest are zero */
    const index_expression *split;
    const index_expression *split_number; /* which counts only the tiles that are split */
} gemm_turn;

typedef struct {
    live_tiles tiles;
    ir_value whole, split; /* tiles of clusters */
    ir_value count;
} live_turns;

/* NULL if every run takes all the turns. */
const live_turns *count_live_turns(element_emitter *emitter);

gemm_turn describe_live_turn(const live_turns *live, const index_expression *turn);

/* Conditions. An output may be needed where the product is not: it is then masked. */
const index_expression *turn_may_be_needed(const live_turns *live, const index_expression *turn);
const index_expression *product_may_be_needed(const live_turns *live, const gemm_turn *turn);
