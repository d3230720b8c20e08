#pragma once

#include "kernel/lines/layout.h"

/* A line is transformed in steps, one for each radix. In a step, butterfly b is the work of the
 * line's thread b % threads. Between steps the lines pass through shared memory. */
typedef struct fft_tiling {
    VECTOR(int) radices;
    int threads; /* of one line */
    int lines;   /* of one block */

    /* Every partial transform of a real line is its own conjugate in reverse, so only the first
     * half of each is made. */
    bool is_real;

    /* Neighbouring threads take neighbouring lines, since those are neighbours in memory. In the
     * first step they may go along the lines even so, if that is how the operands lie. */
    bool lines_are_minor, reads_along_lines;

    /* In shared memory: the numbers from one line to the next, or 0 if the lines are interleaved;
     * and how many come before each gap, or 0. */
    int pitch, gap_period;
} fft_tiling;

/* How many terms are kept of each partial transform, after steps whose radices multiply to `done`.
 */
static inline int64_t fft_terms(const fft_tiling *fft, int64_t done)
{
    return fft->is_real ? done / 2 + 1 : done;
}

/* Of one line, in the next step. */
static inline int64_t fft_butterflies(const fft_tiling *fft, int64_t length, int radix,
                                      int64_t done)
{
    return length / (done * radix) * fft_terms(fft, done);
}
