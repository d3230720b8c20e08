/* A direct convolution is one whose groups are too narrow for a GEMM's tile, or the gradient of the
 * kernel of such a one. Both are sums of the same products among three arrays:
 *
 *     results[image, place, output]  ~  images[image, place * stride + tap, input]
 *                                       * weights[input, tap, output]
 *
 * The convolution makes the results. The gradient makes the weights, and has the errors in place of
 * the results. */
#pragma once

#include "kernel/matrix/engine.h"
#include "kernel/matrix/outputs.h"

/* A point of any of the three arrays has these coordinates. The first is the input feature in the
 * weights. A convolution of fewer dimensions has only the last of the spatial ones. */
typedef enum { AXIS_IMAGE, AXIS_DEEP, AXIS_DOWN, AXIS_ACROSS, AXIS_FEATURE } direct_coordinate;
enum { DIRECT_AXES = AXIS_FEATURE, DIRECT_RANK, AXIS_INPUT = AXIS_IMAGE };

/* Shared memory is filled, and read by ldmatrix, in chunks of this many bytes. */
enum { CHUNK_BYTES = WIDEST_ACCESS_BYTES };

/* A place has a result for each phase. Its taps read `reach` pixels, from place * stride + first.
 */
typedef struct {
    int64_t pixels, results, places;
    int taps, stride, dilation, phases, first, reach;
    int low; /* padding */
    bool is_reversed;
} direct_axis;

typedef struct {
    const hlo_instruction *instruction;
    int dimensions[DIRECT_RANK]; /* or NO_DIMENSION */
    int minor;                   /* the coordinate that is nearest in memory */
    bool has_dense_lines;        /* a group's features of one pixel are next to those of the next */
    int chunked;                 /* the one along which an operand's chunks lie */

    /* Weights that lie so keep that order in shared memory. The taps are odd in number, so the rows
     * of an ldmatrix are still in different banks. */
    bool has_taps_last;

    /* If cp.async can bring its chunks: from which parameter, and how many elements at a time. */
    const hlo_instruction *copied_from;
    int piece;

    /* If images have their features first, and are a parameter's: how many pixels one load can
     * take. */
    int widest_run;
    element_work reading; /* of one element */
} direct_array;

typedef struct direct_findings {
    bool is_gradient;
    matrix_engine engine;
    int chunk; /* in elements */
    int64_t groups;
    int inputs, outputs; /* of a group */
    int taps, phases;    /* of all axes */
    direct_axis axes[DIRECT_AXES];
    direct_array images, factor, made; /* the two operands, and the hero */
    matrix_outputs written;
    double epilogue_size;
} direct_findings;

/* Does a tap meet pixels in a phase, and not holes? If so, at which of the place's reach. */
bool tap_meets_pixel(const direct_axis *axis, int phase, int tap, int *pixel);

const index_point *direct_point(index_context *context, const direct_array *array,
                                const index_expression *const at[DIRECT_RANK]);

/* Where the element at a point of an operand lies in the parameter that it only moves. */
operand_source direct_source(index_context *context, const direct_array *array,
                             const index_point *point);
