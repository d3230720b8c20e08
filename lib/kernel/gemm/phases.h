/* The phases of a transposed convolution may have different numbers of taps: 4, 2, 2 and 1 for a
 * 3 × 3 window at stride 2. The depth is that of the longest, and a tile leaves out the steps of
 * the taps that its own phase lacks. */
#pragma once

#include "kernel/gemm/configs.h"

/* Do some phases have a tap fewer than others along a spatial dimension, but still one? */
bool has_uneven_phases(const hlo_instruction *convolution, int number);

/* The steps that one tap takes, or 0 if no step can be left out. */
int64_t gemm_tap_steps(const kernel_problem *problem, const kernel_config *config);

/* The share of the steps that a tile takes, on average. */
double gemm_taken_share(const kernel_problem *problem, const kernel_config *config);

/* The phases all read the same input. Where L2 cannot hold that until the next phase comes to it,
 * a persistent grid takes the phases of a tile side by side. */
bool interleaves_phases(const kernel_problem *problem, const kernel_config *config);

/* Otherwise, with several waves, it takes the longest phases first, and goes back and forth along
 * its blocks. One that has had a long tile then gets a short one, or none. Tiles are counted by
 * clusters. */
enum { MOST_RANKED_PHASES = 16 };

typedef struct {
    int count; /* of the phases, or 0 if they are not ranked */
    struct ranked_phase {
        int number;
        double share; /* of the steps */
    } phases[MOST_RANKED_PHASES];
    int64_t tiles, wave;
} phase_ranking;

phase_ranking rank_phases(const kernel_problem *problem, const kernel_config *config);

/* Only whole waves go backward, and the last wave never does. */
static inline int64_t last_wave_of(const phase_ranking *ranking)
{
    return (ranking->tiles - 1) / ranking->wave;
}

/* The work of the busiest block, in tiles of the longest phase. The last wave may be split. */
double busiest_block_share(const phase_ranking *ranking, int splits);

/* With interleaved phases: the number of the tile, counted phase after phase, that then comes at
 * some place in the order. */
const index_expression *interleaved_tile(index_context *indices, const kernel_problem *problem,
                                         const kernel_config *config,
                                         const index_expression *place);
