/* Other forms of a convolution: the same sums, arranged so that they make better kernels. None is
 * always a gain, so compiler/convolution_trials.c prices each that applies.
 *
 * A form may change the order of a sum, and keeps the types that it multiplies and sums in. Where
 * it pads with zeros, a zero meets only another zero, or makes a result that is thrown away. An
 * infinity or a NaN in the input therefore reaches just the results that it should. That rules out
 * the usual block-diagonal kernel for small groups, and a space-to-depth stem with a padded one. */
#pragma once

#include "hlo/builder.h"

/* clang-format off */
#define CONVOLUTION_FORMS(X) /* id, function; the convolution that one makes may take later ones */ \
    X(COMMON_DILATION,    without_common_dilation)                                                   \
    X(COMMON_STRIDE,      without_common_stride)                                                     \
    X(KERNEL_IN_PLACE,    with_kernel_in_place)                                                      \
    X(PHASES_AS_FEATURES, phases_as_features)                                                        \
    X(WHOLE_PHASES,       with_whole_phases)                                                         \
    X(TAPS_AS_FEATURES,   taps_as_features)                                                          \
    X(LINE_OF_TAPS,       line_of_taps)                                                              \
    X(PLANE_OF_TAPS,      plane_of_taps)                                                             \
    X(COLUMN_OF_TAPS,     column_of_taps)                                                            \
    X(OVERLAPPING_LINES,  overlapping_lines)                                                         \
    X(LINE_AS_FEATURES,   line_as_features)                                                          \
    X(GRADIENT_OF_LINES,  gradient_of_lines)                                                         \
    X(JOINED_ERRORS,      with_joined_errors)                                                        \
    X(FOLDED_STRIDE,      with_folded_stride)                                                        \
    X(DEPTHWISE,          as_depthwise)                                                              \
    X(DEPTHWISE_GRADIENT, as_depthwise_gradient)                                                     \
    X(STRIPS,             by_strips)                                                                 \
    X(THIN_STRIPS,        by_thin_strips)                                                            \
    X(PLANES,             by_planes)                                                                 \
    X(REDUCE,             as_reduce)                                                                 \
    X(MERGED_GROUPS,      with_merged_groups)                                                        \
    X(FEWER_MERGED,       with_fewer_merged_groups)                                                  \
    X(PADDED_GROUPS,      with_padded_groups)                                                        \
    X(PADDED_INPUT,       with_padded_input)                                                         \
    X(WHOLE_ROWS,         with_whole_rows)                                                           \
    X(COPIED_FANS,        by_copied_fans)                                                            \
    X(FANS,               by_fans)                                                                   \
    X(DEPTH_LAST,         with_kernel_depth_last)                                                    \
    X(PADDED_KERNEL,      with_padded_kernel)                                                        \
    X(ALIGNED_COPIES,     with_aligned_copies)                                                       \
    X(SHARES,             by_shares)

enum {
#define X(id, function) FORM_##id,
    CONVOLUTION_FORMS(X)
#undef X
    FORM_COUNT
};
/* clang-format on */

_Static_assert(FORM_COUNT < 32, "`forced_forms` has a bit for each, and one for none");

/* Builds a value that equals the convolution, or returns NULL where the form does not apply. */
hlo_instruction *recast_convolution(hlo_builder *builder, const hlo_instruction *convolution,
                                    int form);
