/* A stencil kernel has one window that no matrix unit can take: a depthwise convolution, a filter
 * on one channel, or a pooling. Its outputs lie as the window's results do. */
#pragma once

#include "kernel/trace.h"

/* The arrays of a window are its input, any filter, and its results. */
enum { STENCIL_RESULTS = 2, STENCIL_ARRAYS };

const hlo_instruction *stencil_array(const hlo_instruction *window, int array);

/* A dimension along which neighbouring results read some of the same elements. */
typedef struct {
    int dimension; /* of the results; NO_DIMENSION if there is no such axis, and the rest are 1 */
    int64_t size, taps, stride, dilation;
    int64_t tap_steps; /* from one tap to the next */
    bool has_holes;
    int64_t padding_low;
    int dimensions[STENCIL_ARRAYS]; /* of each array, and their sizes */
    int64_t sizes[STENCIL_ARRAYS];
} stencil_axis;

typedef struct stencil_findings {
    stencil_axis across, down; /* the fastest two among the steps */
    int minor;                 /* the results' fastest dimension */
    int spread[2];             /* neighbours along that which read the same input, or weight */
    int longest_vector;        /* along that, whose elements always lie together */
    int steps;                 /* that are straight code */

    /* If so, a trip takes a line of the input, or part of one, for every row that has it under its
     * window. Otherwise a trip is the same steps of all rows. */
    bool sweeps_lines;

    /* The filter is larger than the results, as in a kernel's gradient, so no cache has it. */
    bool streams_filter;

    /* A plane is all that lies down and across. This is 0 unless each array is a row of planes, and
     * so many adjacent ones of the results always read as many adjacent ones of each operand. */
    int64_t adjacent_planes;

    element_work reading; /* the operands, with no sharing at all */
    double computing[2];  /* operations for one element of the input, and of the filter */
    double placing[2];    /* and those that a vector shares, which find its padding */
    double epilogue_size;
} stencil_findings;
