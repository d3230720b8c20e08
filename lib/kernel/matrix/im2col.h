/* A convolution's input as TMA's im2col mode reads it (PTX ISA, "im2col mode" under "Tensors").
 *
 * One copy takes some channels of consecutive pixels. It starts at a base pixel, steps through a
 * bounding box row by row and image by image, and adds one offset to each pixel that it comes to.
 * What lies outside the images is zeros. A convolution and its kernel's gradient both fit that:
 *
 *                  pixels              offset                channels
 *     forward      lines: results      depth: the tap        depth: the input features
 *     gradient     depth: the taps     lines: the result     lines: the batch */
#pragma once

#include "kernel/matrix/operand.h"

/* Axes are the channels, the spatial dimensions from the last to the first, and the images. */
struct im2col_view {
    int rank;
    int64_t dimensions[MAX_TMA_RANK];     /* of the convolution's input */
    int64_t start, strides[MAX_TMA_RANK]; /* in the parameter, in elements */

    /* For the spatial axes: how far base pixels are apart, how far the first is from the image's
     * first pixel, and how far the last is from the image's last. */
    int64_t steps[MAX_TMA_RANK - 2], lower[MAX_TMA_RANK - 2], upper[MAX_TMA_RANK - 2];
    int64_t stored_channels; /* of all groups, less any padding at their end */
    int64_t channels;        /* that follow one another in the operand, under one offset */
    int64_t halo;            /* pixels after each line that a copy takes too: see gemm/taps.h */
};

/* The spatial axes share 16 bits for their offsets, and as many for each corner, which has a sign.
 */
static inline int64_t im2col_field_limit(const im2col_view *view)
{
    return INT64_C(1) << 16 / (view->rank - 2);
}

/* NULL if TMA cannot read the operand so. It must be a parameter that is only moved. */
const im2col_view *find_im2col_view(index_context *context, const matrix_operand *operand);

/* Where a copy starts that begins at a place inside the operand. */
tma_place im2col_place(index_context *context, const matrix_operand *operand, operand_place place);
