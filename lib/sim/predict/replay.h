/* Times sampled clusters on the multiprocessors that they would occupy. */
#pragma once

#include "sim/predict/bound.h"
#include "sim/predict/footprint.h"
#include "sim/predict/walk.h"

typedef struct {
    const sample *sample;
    warp_path *paths; /* for each warp */
} walked_sample;

typedef struct {
    const sampling *sampling;
    const footprint *footprint;
    /* These run at the same time, each on multiprocessors of its own. */
    const walked_sample *samples;
    int sample_count;
    int depth;       /* copies of each that share its multiprocessors */
    double clusters; /* that share L2 and device memory, those replayed among them */
    int rounds;      /* times that each place is filled */
    double clock_ghz;
    bool starts_early; /* as a dependent launch */
    /* If all clusters are traced, this makes their paths as they are needed. They then share
     * multiprocessors with one another. */
    walker *walker;
} replay_plan;

typedef struct {
    double first_seconds;    /* until a round of clusters has ended */
    double further_seconds;  /* for each round after that */
    double use[BOUND_CHAIN]; /* the share of the time for which each resource is busy */
    bound bound;
} replay_result;

replay_result replay(pool *memory, const replay_plan *plan);
