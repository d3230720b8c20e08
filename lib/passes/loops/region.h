/* A region: a loop or a conditional with what prepares its state, as a computation by itself. */
#pragma once

#include "hlo/builder.h"

typedef struct {
    hlo_computation *computation; /* takes arrays, and returns a tuple of arrays */
    hlo_instructions operands;    /* what its parameters stand for */
    hlo_instructions results;     /* what it stands for */
} region;

/* Copies a loop or conditional into a new computation of its module, and changes nothing else. */
region outline_region(arena *memory, hlo_instruction *control);

/* The same for some instructions of one computation, operands first. No path may leave them and
 * come back. */
region outline_members(arena *memory, hlo_instructions members);

/* In a region, a call is a loop that has already become a persistent kernel. */
typedef enum { CALLS_KEPT, CALLS_INLINED } region_calls;

/* A module that lives in `memory`, with a copy of a region as its entry. No two of its instructions
 * share a computation. */
hlo_module *region_as_module(arena *memory, const hlo_computation *computation, region_calls calls);

/* In such a module, aliases each result to its parameter if that is a large array which the loop
 * changes in part. To copy it could take longer than the loop. */
void alias_updated_state(hlo_module *module);

static inline bool is_control(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_WHILE || instruction->opcode == HLO_CONDITIONAL;
}
