/* The one way that fusions are made: some instructions and fusions become one new fusion. */
#pragma once

#include "kernel/problem.h"

typedef struct {
    hlo_instructions members;

    /* The arrays that the new fusion returns, and stands for from then on: members, or
     * get-tuple-elements of them. A member that is still needed elsewhere stays, as a duplicate. */
    hlo_instructions results;
} merge;

/* A producer inside its consumer. */
merge merge_into_consumer(arena *memory, hlo_instruction *producer, hlo_instruction *consumer);

/* Members side by side or feeding one another, returning whatever is used outside them. */
merge merge_together(arena *memory, hlo_instructions members);

bool merge_has_member(const merge *merging, const hlo_instruction *instruction);

/* The fused computation, made in any module, so that it can be judged in one that is thrown away.
 */
hlo_computation *merge_draft(arena *scratch, const merge *merging, hlo_module *module);

/* Puts the fusion in the results' place, and removes what that leaves dead. */
hlo_instruction *merge_commit(const merge *merging, kernel_kind kind);

/* The users of an instruction, each once, looking through get-tuple-elements. */
hlo_instructions consumers_of(arena *memory, const hlo_instruction *instruction);
