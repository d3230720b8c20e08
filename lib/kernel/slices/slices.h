/* A slice is the part of an array that some of a kernel's blocks touch. Arrays are named by their
 * position: the operands, and then the outputs. */
#pragma once

#include "index/expression.h"
#include "kernel/kernel.h"

/* The points at which a block touches an array. With none, it may touch any. */
typedef struct {
    const hlo_instruction *array;
    VECTOR(const index_point *) points;
} touched_points;

typedef struct {
    index_context *indices;
    const index_expression *block, *trip; /* variables of the points, or 0 */
    touched_points *arrays;
    int count;
} kernel_slices;

/* Tracing (trace.c) */

const kernel_slices *trace_slices(arena *memory, const plan_kernel *kernel);

/* The blocks of a persistent GEMM or attention take turns, which are traced as if each were a
 * block. This is for a grid of the planned size, and in the last round may be past the last turn.
 */
int64_t turn_of_block(const plan_kernel *kernel, int64_t block, int64_t round);

/* Is it a row or column kernel with one sweep, whose trips can be told apart? Only then may its
 * slices be traced by trips. */
bool has_separate_trips(const plan_kernel *kernel);
const kernel_slices *trace_slices_by_trips(arena *memory, const plan_kernel *kernel);

/* Regions (region.c) */

/* Some runs of bytes, each `pitch` after the one before. */
typedef struct {
    int64_t start, run_bytes, pitch, runs;
} byte_region;

/* Covers what some adjacent blocks touch. False if nothing is known. */
bool find_slice_region(const kernel_slices *slices, int position, int64_t first_block,
                       int64_t blocks, byte_region *region);

/* False only if they have no byte in common. */
bool regions_may_meet(byte_region a, byte_region b);

/* Boxes (box.c) */

/* Trip t of block b stays within `extent` of b * block_step + t * trip_step. */
typedef struct {
    int64_t extent, block_step, trip_step;
} box_axis;

/* The array is taken as lines of bytes, of which there may be only one. Along them, all is in whole
 * accesses of the widest kind. The last boxes may run past the ends. */
typedef struct {
    int64_t line_count, line_bytes;
    box_axis down, along;
} slice_box;

/* The least, for an operand whose slices all have one shape. */
bool find_slice_box(const kernel_slices *slices, int operand, slice_box *box);

/* The box of so many adjacent blocks and trips together. */
slice_box join_boxes(slice_box box, int64_t blocks, int64_t trips);
