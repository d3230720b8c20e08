/* Other operands of a sweep that vary with the column, such as a bias, or in the gradient of the
 * keys each query's maximum. A lane needs only pairs of adjacent columns, and eight lanes need the
 * same ones. So a warp fetches what a step reads in wide accesses, ahead of time, and passes it
 * through shared memory of its own. */
#pragma once

#include "index/map.h"

typedef struct attention_findings attention_findings;

typedef enum {
    STAGED_BY_COLUMN,   /* any formula that is the same for all rows, as a word for each column */
    STAGED_ROW_MAJOR,   /* a parameter whose neighbouring columns are adjacent in memory */
    STAGED_COLUMN_MAJOR /* one whose rows are */
} staged_form;

typedef struct {
    staged_form form;
    const hlo_instruction *source;
    const hlo_instruction *operand; /* made from the source, with the shape of the scores */
    hlo_list path;                  /* the positions of the operands that lead from that to it */

    /* If not 0, members of the batch that are this far apart read the same elements. */
    int64_t batch_period;
} staged_operand;

enum { MAX_STAGED_OPERANDS = 6 };
typedef VECTOR(staged_operand) staged_operands;

staged_operands find_staged_operands(index_context *context, const attention_findings *found);

/* The element of the source that a score reads. */
const index_point *staged_point(index_context *context, const staged_operand *staged,
                                const index_point *score);
