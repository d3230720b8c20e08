/* Jacobi's rotations, a round at a time: every column has a partner, and all the pairs turn at
 * once. */
#pragma once

#include "expand/algebra/matrix.h"

/* Rows with an item for each column i. It becomes cosine * column i - sine * column partner. */
typedef struct {
    hlo_instruction *partner, *sine;
    hlo_instruction *versine;     /* 1 - cosine, which keeps the digits of a small turn */
    hlo_instruction *shift;       /* what leaves element (i, i) */
    hlo_instruction *is_material; /* the turn was more than rounding errors would cause */
} rotations;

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

/* block_jacobi.c. Lets every pair meet once, and says of each matrix whether a turn was material.
 * The vectors, and a one-sided method's `a`, are held as their adjoints. The rows are a multiple of
 * the panel's width, and at least twice that. */
hlo_instruction *sweep_by_blocks(hlo_builder *builder, iterate *state);
