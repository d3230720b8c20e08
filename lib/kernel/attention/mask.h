/* Finds the mask of a sweep: an operand that, wherever it is closed, leaves nothing for any sink.
 * Steps in which it is closed throughout can be skipped. */
#pragma once

#include "hlo/module.h"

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

attention_mask find_mask(arena *memory, const attention_findings *found);

/* Must a block look at its queries' maxima before it skips a step? */
bool mask_has_floor(const attention_mask *mask);

/* If x is moved or converted from a select between two constants: its condition, with the values
 * for false and true. Otherwise NULL. */
const hlo_instruction *find_choice(const hlo_instruction *x, double values[2]);

/* The same for what could be a gate, which may also be a pred, and must depend on positions. */
const hlo_instruction *find_gate_condition(const hlo_instruction *x, double values[2]);

/* The instructions through which a range of positions gives a range of values. */
bool passes_ranges(const hlo_instruction *instruction);

/* A float of at least 16 bits, which has infinities and saturates nothing. */
bool is_score_type(hlo_type type);
