/* What the parts of the stencil kernel have in common. */
#pragma once

#include "kernel/stencil/layout.h"
#include "llvm/element/reduction.h"
#include "llvm/kernels/frame.h"

/* The points that take the same steps in a trip: a row of the tile, or else all of it. */
typedef struct {
    tile_layout points;
    carried_values totals;
} rung;

typedef struct {
    element_emitter *emitter;
    index_context *indices;
    const hlo_instruction *hero;
    const stencil_findings *found;
    tile_layout points;
    expressions is_own; /* for each point: it is not also the previous tile's */
    VECTOR(rung) rungs;
    const kernel_frame *at;
    const index_expression *plane; /* the thread's, among those that its block has staged */
} stencil;

/* Where some points lie among the results. */
expressions offsets_of(const stencil *self, tile_layout points);

/* The reads of one operand in a trip, each of which is held only once. */
typedef struct {
    index_reads distinct;
    int *places; /* among those, for each read */
} line_reads;

line_reads without_repeats(arena *memory, index_reads reads);

/* What some points read of one operand in some steps, the steps of each point together. */
index_reads reads_in(const stencil *self, int operand, tile_layout points,
                     const index_expression *first, int steps);

/* What any rung reads of the input in some steps from `first` on, in the line that is `number`
 * below the tile's first. */
index_reads reads_of_line(const stencil *self, const index_expression *first, int steps,
                          const index_expression *number);

ir_value *emit_reads(const stencil *self, int operand, index_reads reads);

/* The parts of a condition that another has too, or those that it has not. */
const index_expression *parts_of(index_context *indices, const index_expression *condition,
                                 const index_expression *other, bool are_shared);

/* The parts that the conditions of all the reads have. */
const index_expression *shared_condition(index_context *indices, index_reads reads);

/* Takes all the steps of a convolution into the rungs' totals (kept_lines.c). */
void sweep_keeping_lines(const stencil *self);

/* Staged planes (planes.c). All of a block's threads come to the first and the last. */
void stage_operands(const stencil *self);
ir_value *load_staged(const stencil *self, int operand, index_reads reads);
void stage_results(const stencil *self);
void emit_staged_outputs(const stencil *self);
