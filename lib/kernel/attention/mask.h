/* Finds the mask of a sweep: an operand that, wherever it is closed, leaves nothing for any sink.
 * Steps in which it is closed throughout can be skipped. */
#pragma once

#include "index/map.h"

typedef struct attention_findings attention_findings;

/* `gate` has the shape of the scores, and one of two values. It is a pred, or is moved from a
 * choice between two constants. Either way `condition` is a pred that says which. */
typedef struct {
    const hlo_instruction *gate; /* NULL if there is no mask whose tiles can be told apart */
    const hlo_instruction *condition;
    bool is_open_when; /* the condition's value */
    double open_value; /* the gate's */

    /* A finite filler vanishes only beside a far greater score: a query with none weighs all keys
     * alike. So each query's maximum has to be above `floor`, and far above `ceiling` if there is
     * one. A sweep with no softmax of its own reads that from `maximum`, which has the shape of the
     * scores. */
    double floor;
    const hlo_instruction *ceiling; /* a scalar that no closed score is above: see ceiling.h */
    const hlo_instruction *maximum;
} attention_mask;

/* The highest filler in common use. With a higher one, few blocks would find that they can skip. */
enum { HIGHEST_FILLER = -9000 };

/* One that depends on positions is preferred to one that is only scanned. */
attention_mask find_mask(index_context *context, const attention_findings *found);

/* The element of the condition that a score reads. */
const index_point *condition_point(index_context *context, const attention_mask *mask,
                                   const index_point *score);

/* With which of a row's and a column's variables a point moves. */
enum { ALONG_ROWS = 1, ALONG_COLUMNS = 2 };
int varying_axes(const index_point *point, const index_expression *const variables[2]);

/* Does a block find the range of this part of a condition by looking at each element? It does for
 * a vector, such as the positions or the segments of packed sequences, if the sweep is long. */
bool is_scanned(const attention_findings *found, const hlo_instruction *x, int axes);

/* Must a block look at its queries' maxima before it skips a step? */
bool mask_has_floor(const attention_mask *mask);

/* If x is made from a pred and constants alone, as by a select: that pred, with the values of x
 * for false and true. Otherwise NULL. */
const hlo_instruction *find_choice(const hlo_instruction *x, double values[2]);

/* The same for what could be a gate, which may also be a pred, and must depend on positions. */
const hlo_instruction *find_gate_condition(const hlo_instruction *x, double values[2]);

/* The instructions through which a range of positions gives a range of values. */
bool passes_ranges(const hlo_instruction *instruction);

/* A float of at least 16 bits, which has infinities and saturates nothing. */
bool is_score_type(hlo_type type);
