/* How a sweep is divided: among blocks by rows, into steps by columns, and where there are too few
 * rows to fill the device, as in decoding, among blocks by columns too. */
#pragma once

#include "kernel/gemm/configs.h"

typedef struct attention_findings attention_findings;

typedef struct {
    matrix_engine score_engines[2], product_engines[2];
    int rows, columns; /* of a block; of a step */
    int warps, stages;
    int pieces;    /* blocks that share the columns of the same rows */
    int64_t count; /* of tiles of rows */
    double seconds;
} attention_tile;

bool choose_attention_tile(const attention_findings *found, const kernel_scope *scope,
                           attention_tile *tile);

/* What a panel holds of some features: whole pairs of fragments. */
static inline int padded_features(int64_t features)
{
    return (int)(features + 15) / 16 * 16;
}

/* The score whose keys are also a product's values, so that one panel serves both; or -1. */
int score_sharing_values(const attention_findings *found, const attention_tile *tile, int product,
                         const kernel_scope *scope);
