/* Finds all that has the size of an attention's scores, however it was spelled.
 *
 * A region starts from a shallow dot whose result reaches a maximum. It takes in the elementwise
 * instructions, reshapes and transposes that follow, and the other shallow dots that feed those, as
 * a gradient has. All that uses the region is a sink: a reduction or a dot over the keys or the
 * queries, a sum over the batch, or else something that needs one member stored. The other members
 * never are. */
#pragma once

#include "fusion/attention/view.h"
#include "target/scope.h"

/* A dot of a region, in canonical terms. */
typedef struct {
    int query_side; /* of a score: the operand with the queries. Of a sink: with the scores */
    array_view operands[2]; /* of those that are not in the region */
} dot_views;

typedef enum { SINK_PRODUCT, SINK_REDUCTION, SINK_BATCH_SUM, SINK_STORE } sink_kind;

typedef struct {
    sink_kind kind;
    hlo_instruction *instruction; /* what a sweep replaces. That of a store is its member */
    hlo_instruction *member;      /* that it reads */
    digit_role sums_over;
    array_view view; /* this and the next are of what the sweep makes */
    hlo_list sizes;
    dot_views dot;
    hlo_opcode reducer;
    hlo_list others;                /* dimensions that a reduction takes as well, after the sweep */
    int64_t addends, addend_stride; /* of a sum over the batch: its members that go into one */
    bool is_swept;
} region_sink;

/* Has it a result for each query and key? Then it takes a sweep to itself. */
static inline bool is_by_score(const region_sink *sink)
{
    return sink->kind == SINK_STORE || sink->kind == SINK_BATCH_SUM;
}

/* Is it a reduction with one result for each query? */
static inline bool is_row_statistic(const region_sink *sink)
{
    return sink->kind == SINK_REDUCTION && sink->sums_over == ROLE_KEY && !sink->others.count;
}

typedef struct {
    arena *memory;
    const kernel_scope *scope;
    array_view *views; /* by instruction id, for the members; the others have none */
    dot_views *scores; /* likewise, for the dots among them */
    int id_limit;
    hlo_instructions members;
    VECTOR(region_sink) sinks;
    int64_t extents[ROLE_FEATURE];

    /* The softmax's reduce, and its sink. That is maximum(reduce, least_maximum) if the softmax has
     * more columns than the scores, as it has with an attention sink. */
    hlo_instruction *maximum, *least_maximum;
    region_sink *softmax;

    const char *refusal; /* why there is no region, in words for the user */
} score_region;

/* The dot must be one whose result reaches a maximum. */
bool find_region(arena *memory, hlo_instruction *dot, const kernel_scope *scope,
                 score_region *region);

/* By instruction id, for those that there are now: is it `source`, or made from it? */
const bool *find_descendants(arena *memory, const hlo_instruction *source);

static inline bool leads_to(arena *memory, const hlo_instruction *x, const hlo_instruction *later)
{
    return find_descendants(memory, x)[later->id];
}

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
