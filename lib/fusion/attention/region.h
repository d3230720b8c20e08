/* Finds all that has the size of an attention's scores, however it was spelled.
 *
 * A region starts from a shallow dot whose result reaches a maximum. It takes in the elementwise
 * instructions, reshapes and transposes that follow, and the other shallow dots that feed those, as
 * a gradient has. All that uses the region must be a sink: a sum or maximum over the keys, or a dot
 * over the keys or the queries. Then none of it has to be stored. */
#pragma once

#include "fusion/attention/view.h"
#include "target/scope.h"

/* A dot of a region, in canonical terms. */
typedef struct {
    int query_side; /* of a score: the operand with the queries. Of a sink: with the scores */
    array_view operands[2]; /* of those that are not in the region */
} dot_views;

typedef struct {
    hlo_instruction *instruction;
    array_view view; /* of its result */
    digit_role sums_over;
    dot_views dot;
} region_sink;

typedef struct {
    arena *memory;
    const kernel_scope *scope;
    array_view *views; /* by instruction id, for the members; the others have none */
    dot_views *scores; /* likewise, for the dots among them */
    int id_limit;
    hlo_instructions members;
    VECTOR(region_sink) sinks;
    hlo_instruction *maximum;
    int64_t extents[ROLE_FEATURE];
} score_region;

bool find_region(arena *memory, hlo_instruction *dot, const kernel_scope *scope,
                 score_region *region);

/* Scores of a few features in f32 may not be rounded to tf32. A sweep keeps their accuracy by
 * taking each operand in two parts. */
bool is_split_for_tf32(const hlo_instruction *dot, const kernel_scope *scope);

static inline bool is_in_region(const score_region *region, const hlo_instruction *instruction)
{
    return instruction->id < region->id_limit && region->views[instruction->id].count;
}

static inline bool only_reorders(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_RESHAPE || instruction->opcode == HLO_TRANSPOSE;
}

/* The view of an elementwise instruction, reshape or transpose from its operand's; or an empty one.
 */
array_view user_view(arena *memory, const hlo_instruction *user, array_view view);
