/* How much of a sweep its mask is likely to leave, for the cost model and the order of the tiles.
 * The mask's formula is tried at a few places. No result depends on this. */
#pragma once

#include "index/expression.h"

typedef struct attention_findings attention_findings;

enum { SAMPLED_ROWS = 17 };

typedef struct {
    /* For evenly spaced rows: the columns from the first that is open to the last. */
    double widths[SAMPLED_ROWS];
    bool is_band; /* some row has closed columns on both sides */
    double reach; /* the share of the columns that any row needs */
} mask_openings;

mask_openings estimate_openings(index_context *context, const attention_findings *found);

/* The width at some share of the way from the first row to the last. */
double width_at(const mask_openings *openings, double share);
