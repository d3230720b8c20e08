/* Jacobi's rotations, a round at a time: every column has a partner, and all the pairs turn at
 * once. */
#pragma once

#include "expand/algebra/matrix.h"

/* Rows with an item for each column i. It becomes cosine * column i - sine * column partner. */
typedef struct {
    hlo_instruction *partner, *sine;
    hlo_instruction *versine; /* 1 - cosine, which keeps the digits of a small turn */
    hlo_instruction *shift;   /* what leaves element (i, i) */
    hlo_instruction *excess;  /* positive if the turn is material: more than rounding would cause */
} rotations;

/* The squares [[d, g], [conj g, other]], as rows. Of two equal d's, the first becomes the lesser.
 */
typedef struct {
    hlo_instruction *d, *other, *g, *is_first;
} column_pairs;

/* The turns that make those diagonal. They name no partner. */
rotations find_turns(hlo_builder *builder, column_pairs pairs, double noise);

/* A row for each matrix, in which to gather the greatest excess of each column. */
hlo_instruction *no_excess(hlo_builder *builder, const hlo_instruction *a, int64_t columns);

/* What the rounds work on. The diagonal is NULL in a one-sided method, and the vectors are the
 * turns' product. */
typedef struct {
    hlo_instruction *a, *diagonal, *vectors;
} iterate;

void carry_iterate(hlo_loop *loop, iterate *state);

/* An element within this many roundings of its two diagonal elements is not material. Those of a
 * Gram matrix are sums over `terms`, and otherwise that is 0. */
double noise_of(int64_t terms);

/* a = J^H a J, for a Hermitian matrix whose diagonal is kept apart, where it is updated more
 * exactly. Neither round touches the vectors. */
rotations two_sided_round(hlo_builder *builder, iterate *state, hlo_instruction *partner,
                          double noise);

/* a = a J, for the J that the two-sided round would find for a^H a. */
rotations one_sided_round(hlo_builder *builder, iterate *state, hlo_instruction *partner);

hlo_instruction *rotate_columns(hlo_builder *builder, hlo_instruction *a, const rotations *turn);

/* quadrants.c. Turns each column of the squares' first half with each of the second. Their
 * `vectors` become J - I. Returns the excess of each column in the first half. */
hlo_instruction *turn_across_halves(hlo_builder *builder, iterate *squares, double noise);

/* block_jacobi.c. Lets every pair meet once, and returns a row of excesses for each matrix.
 * The vectors, and a one-sided method's `a`, are held as their adjoints. The rows are a multiple of
 * the panel's width, and at least twice that. */
hlo_instruction *sweep_by_blocks(hlo_builder *builder, iterate *state);
