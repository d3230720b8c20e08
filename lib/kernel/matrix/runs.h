/* Reduces in the epilogue. Each result must come from a short run of one tile: adjacent columns of
 * a row, or the rows of a fragment in one column. A longer reduce is cut to fit beforehand, by
 * fusion/matrix/reduces.c, and another kernel finishes it. */
#pragma once

#include "kernel/matrix/outputs.h"

enum { SHORTEST_COLUMN_RUN = 16, LONGEST_COLUMN_RUN = 64 };

/* Moves the outputs that come from reduces of the products from `positions` to `runs`. */
bool separate_runs(const kind_search *search, matrix_outputs *outputs);

/* After `orient_outputs`: finds which way each runs, and suits the vector to them. */
bool orient_runs(index_context *context, matrix_outputs *outputs);

/* If reduces of columns are all that there is to store, a thread can take its sums where they lie.
 * That is straight code for all of them, and so only for a short formula. */
bool may_reduce_fragments(const matrix_outputs *outputs, int thread_sums);

/* The reduce's terms, and its result, that a point of the products belongs to. */
const index_point *run_term_point(index_context *context, const matrix_outputs *outputs,
                                  const reduced_run *run, const index_point *point);
const index_point *run_result_point(index_context *context, const matrix_outputs *outputs,
                                    const reduced_run *run, const index_point *point);

/* Wants their outputs; and takes an instruction from the trace, if it is one of them. */
void trace_run_outputs(trace *tracing, const matrix_outputs *outputs, const index_point *point);
bool take_run(trace *tracing, const matrix_outputs *outputs, const hlo_instruction *instruction,
              const index_point *point, const index_expression *column);
