/* The order in which an array's elements lie in memory.
 *
 * An element's row-major position is cut into digits, and memory has those in some order. For an
 * NCHW array with its features last, they are N, H × W and C. That says nothing of dimensions, so a
 * reshape keeps an arrangement as it is. */
#pragma once

#include "hlo/builder.h"

typedef struct {
    int64_t size, stride; /* the second in the row-major position */
    int dimension;        /* that it is all or part of, where some sizes are in hand */
} digit;

/* The slowest in memory first. */
typedef VECTOR(digit) arrangement;

/* How far apart in row-major order two neighbours along a dimension are. */
int64_t stride_of_dimension(hlo_list sizes, int64_t dimension);

/* A digit for each dimension, in that order. */
arrangement arrange_dimensions(arena *memory, hlo_list sizes, hlo_list order);

/* The same arrangement in the fewest digits. Row-major order has at most one. */
arrangement fewest_digits(arena *memory, arrangement digits);

bool same_arrangement(arena *memory, arrangement a, arrangement b);

/* The same arrangement in the fewest digits that each lie within a dimension, and at least one for
 * each. False if the dimensions do not cut it evenly. */
bool cut_by_dimensions(arena *memory, arrangement digits, hlo_list sizes, arrangement *cut);

/* The digits of an array that is made of some dimensions of another, in any order, as a transpose
 * or a reduce makes one. `cut` is by that other's dimensions, which have `sizes`. */
arrangement pick_dimensions(arena *memory, arrangement cut, hlo_list sizes, hlo_list picked);

hlo_list digit_sizes(arena *memory, arrangement digits);
hlo_list digit_dimensions(arena *memory, arrangement digits);

/* The positions of the digits, in row-major order. */
hlo_list row_major_order(arena *memory, arrangement digits);
