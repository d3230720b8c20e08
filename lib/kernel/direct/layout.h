/* A block's tile is `rows` by `columns` places, in `depth` planes or images, for some
 * `groups`. The pixels under its windows are its patch, which has `features` of each group's
 * inputs.
 *
 * In a convolution, the tile's rows are cut into bands of `unroll`. A column of a band is a seat,
 * and a warp has 16 seats of one group: a fragment for each row of the band. The steps go through
 * the input features. If there is one step, a persistent block may keep its weights.
 *
 * In a gradient, the fragments' rows are the taps and the input features, and a warp has `unroll`
 * fragments of one group, for all or half of its outputs. Each place is a seat, and the seats are
 * the depth. The steps go through the tiles, which `splits` blocks share.
 *
 * With a `vector`, the patch is turned: a thread loads an aligned run of so many pixels from each
 * feature of a chunk, and transposes them in its registers. */
#pragma once

#include "kernel/direct/match.h"
#include "kernel/layout.h"

/* An operand in shared memory. The same chunks of all lines lie together, so the rows of an
 * ldmatrix are in different banks wherever they start. All figures count chunks. */
typedef struct {
    int lines, chunks; /* the second is of each line */
    int start, pitch;  /* in a stage, and from one chunk of a line to the next */

    /* A thread fills one chunk of a run of lines at a time. A run has one line, unless the panel is
     * turned. Neighbouring threads take `abreast` chunks of the same run. */
    int run, runs, abreast;

    /* It is filled in passes, by whole rows of `width` runs, so that a thread's place within its
     * row never changes. */
    int width, row_chunks, rows, rows_in_pass;
    int trips, passes_in_trip; /* whose loads are in flight together */
    bool is_fetched_ahead;     /* its loads wait in registers while the block multiplies */
} direct_panel;

enum { MOST_TREE_LEVELS = 8 };

typedef struct direct_tiling {
    int64_t sides[DIRECT_AXES], counts[DIRECT_AXES], tiles; /* in places */
    int64_t seat_counts[DIRECT_AXES], seats;
    int64_t extents[DIRECT_AXES]; /* of the patch */
    int64_t slices, parts;        /* of the groups, and of each one's inputs */
    int64_t steps;
    int across; /* fragments, of a warp's outputs */
    int sums;   /* of a thread */
    direct_panel patch, factor;
    int stage_chunks;
    int lead, runs_across; /* of a turned patch: the pixels of a row's first run that it lacks */

    /* The results of a convolution pass through shared memory, where they have these strides. With
     * `joins_pixels`, a vector may run on from one pixel's features to the next's. */
    int64_t staged_sides[DIRECT_RANK], staged_strides[DIRECT_RANK];
    bool joins_pixels;

    /* A gradient has so many rows for each tap. Its splits add up their sums in a tree. */
    int tap_rows;
    int fan_ins[MOST_TREE_LEVELS], levels;
} direct_tiling;

/* The most splits, up to a limit, that make a tree with equal nodes on each level. */
int splits_for_tree(int64_t limit);

/* How many members of a node a thread loads its sums of at once. */
int members_in_flight(int members, int sums);

bool has_direct_config(const kernel_problem *problem);

/* How many input features one mma.sync of a convolution takes: one chunk, or two. */
static inline int direct_slice(const direct_findings *found, const kernel_config *config)
{
    return found->chunk * (config->features / found->chunk % 2 ? 1 : 2);
}

/* Without the rows that would be padding, where no ldmatrix needs them. */
static inline int rows_of_tap(const direct_findings *found, int features)
{
    return found->engine.types[0] == HLO_F32 && found->inputs < features ? found->inputs : features;
}

/* Chunks or vectors of one thread. */
enum { USUAL_IN_FLIGHT = 4, MOST_IN_FLIGHT = 8, MOST_AHEAD = 16 };
