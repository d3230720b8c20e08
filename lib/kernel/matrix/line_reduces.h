/* Reduces that a computed operand has one result of for each of its lines, such as the norm of each
 * of attention's queries. Neighbouring lanes make one line of a panel, a run each. So each can take
 * a run of the terms too, and they meet by shuffles. The panel must have the whole depth. */
#pragma once

#include "kernel/matrix/operand.h"
#include "kernel/matrix/outputs.h"

enum { LINE_RUN = 8 };

typedef struct line_reduces {
    hlo_instructions reduces; /* producers first */
    matrix_outputs way;       /* of which only `between` is set: from those to the operand */
} line_reduces;

/* Those of an operand that is made in a type, or NULL if it has none. */
const line_reduces *find_line_reduces(const kind_search *search, const matrix_operand *operand,
                                      hlo_type type);

/* Takes an instruction from the trace, if it is one of them and only the operand reads it. */
bool take_line_reduce(trace *tracing, const matrix_operand *operand,
                      const hlo_instruction *instruction);
