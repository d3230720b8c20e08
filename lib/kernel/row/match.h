/* Row and column kernels. A row is what one element of a reduce reads, and the two kinds differ in
 * where a warp's lanes lie: along one row, or across neighbouring rows. */
#pragma once

#include "kernel/problem.h"

/* Twice this would leave each thread 64 registers, too few to hold its share of a row. */
enum { MAX_ROW_THREADS = 512 };

typedef struct row_findings {
    int64_t rows, length;
    int64_t adjacent_rows; /* how many in a run start at neighbouring elements of the operand */

    /* The rows may be a few sets that read the same matrix, as those of a product with two or three
     * vectors are. A thread then has the same rows of each. */
    int stack;

    /* If not 0, rows come in pairs this far apart, and a thread has both: see partners.h. */
    int64_t partner_distance;

    /* The work on what a thread's tile repeats. In a row kernel that is what is the same for
     * adjacent rows, such as those vectors; in a column kernel, for adjacent columns, such as
     * scales. */
    double common_operations, common_lookups;
    bool has_packed_weights; /* several to an integer */

    /* The code for one element, and the operations for one row that come only after its last round.
     * One thread does those for all of its rows in turn. */
    int element_code_size;
    double closing_operations;

    /* Reduces that do not feed one another share a round: one sweep of the row, and one barrier. */
    int round_count;
    const int *rounds_before; /* by instruction id: how many must end before its value is known */
    bool ends_with_rows;      /* is the last round followed by a sweep, to store whole rows? */

    /* Reduces the other way, down all the rows, as in the gradient of a norm's scale. */
    hlo_instructions cross_reduces;
    const bool *follows_cross; /* by instruction id */

    /* Outputs with an element for each column, which need only the prologue: a residual that waits
     * for a norm, say. The team of the first row stores them as it sweeps. */
    hlo_instructions vector_outputs;

    const bool *is_read_in_place; /* by operand: is it read just where the rows are? */
} row_findings;

/* A reduce's `adjacent_rows`: the product of the sizes after the last dimension that it reduces. */
int64_t row_adjacent_count(const hlo_instruction *reduce);

static inline int row_partners(const row_findings *found)
{
    return found->partner_distance ? 2 : 1;
}

/* A thread has so many sets of adjacent rows, whose length must divide the second. */
static inline int row_set_count(const row_findings *found)
{
    return found->stack * row_partners(found);
}

static inline int64_t row_set_period(const row_findings *found)
{
    return found->partner_distance ? found->partner_distance : found->rows / found->stack;
}

/* With one round, and nothing after it that needs the row, blocks can take a piece of it each. */
static inline bool row_may_split(const row_findings *found)
{
    return found->round_count == 1 && !found->ends_with_rows && found->cross_reduces.count == 0;
}

typedef enum { EACH_ELEMENT, EACH_ROW, EACH_COLUMN } row_extent;

/* What an array has one element for, if it is among a kernel's outputs. */
row_extent row_extent_of(const row_findings *found, const hlo_instruction *output);

/* The element of an array of any extent that lies at a row and a column of the reduce `lead`. */
const index_point *row_point(index_context *context, const hlo_instruction *lead, row_extent extent,
                             const hlo_instruction *array, const index_expression *row,
                             const index_expression *column);

/* The element of a reduce's operands that one of its results takes at a step. */
const index_point *row_term_point(index_context *context, const hlo_instruction *reduce,
                                  const index_expression *result, const index_expression *step);
