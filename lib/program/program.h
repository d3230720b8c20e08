/* A compiled program as a whole: its entries, their code for each architecture, and its weights. */
#pragma once

#include "base/span.h"
#include "schedule/plan.h"
#include "schedule/signature.h"

/* A module as it was compiled for one architecture. */
typedef struct {
    const plan *program;
    text ptx;
    byte_span cubin; /* may be empty */
} host_variant;

/* A tensor that is bound to parameters, which the caller then does not pass. */
typedef struct {
    const char *name, *dtype; /* as its file has them */
    const hlo_shape *shape;
    byte_span data;
    const hlo_shape *part; /* what one rank holds of it */
    hlo_boxes boxes;
    int64_t offset; /* of that, among all the weights on the device */
    int64_t source; /* of all of it, among those in the object */
} host_weight;

typedef struct {
    const char *name;    /* a C identifier, which its functions' names start with */
    signature interface; /* what the caller passes */
    VECTOR(host_variant) variants;

    /* For each array that the plans number: its weight, or NULL if it is the interface's next. */
    VECTOR(const host_weight *) weight_of;
} host_entry;

typedef struct {
    const char *name; /* likewise, for the rest of the exported symbols */
    VECTOR(host_entry) entries;
    VECTOR(const host_weight *) weights; /* in order of name, and of offset */
    int64_t weight_bytes;                /* on one device */
    int64_t rank_count;
    bool has_external_weights;
    const char *triple; /* of the host, or NULL for this machine's */
} host_program;

/* The most that any variant needs. */
int64_t host_workspace_bytes(const host_program *program);

/* Has some entry a collective? */
bool host_needs_nccl(const host_program *program);

static inline bool embeds_weights(const host_program *program)
{
    return program->weights.count && !program->has_external_weights;
}
