#pragma once

#include "kernel/lines/layout.h"

/* A line is transformed in steps, one for each radix. In a step, butterfly b is the work of the
 * line's thread b % threads. Between steps the lines pass through shared memory. */
typedef struct fft_tiling {
    VECTOR(int) radices;
    int threads; /* of one line */
    int lines;   /* of one block */

    /* Neighbouring threads take neighbouring lines, since those are neighbours in memory. */
    bool lines_are_minor;
    int gap_period; /* shared memory skips a number after each so many; 0 if it never does */
} fft_tiling;
