/* A compiled program as a whole: its entries, their code for each architecture, and its weights. */
#pragma once

#include "base/span.h"
#include "schedule/plan.h"
#include "schedule/signature.h"
#include "weights/split.h"

/* A module as it was compiled for one architecture. */
typedef struct {
    const plan *program;
    text ptx;
    byte_span cubin; /* may be empty */

    /* The plan has more parameters than the module had: where each is in the prepared weights. */
    hlo_list prepared_offsets;
} host_variant;

/* A tensor that is bound to parameters, which the caller then does not pass. */
typedef struct {
    const char *name;
    const char *const *spellings;           /* by which the load finds it */
    const struct checkpoint_tensor *tensor; /* NULL if the compiler was given no checkpoint */
    const hlo_shape *shape;                 /* with the parameters' type */
    const hlo_shape *part;                  /* what one rank holds of it */
    hlo_boxes boxes;
    int number;     /* among the program's */
    int64_t source; /* where all of it starts, among those in the object */
    byte_span data; /* once it has been read for that */
} host_weight;

typedef struct {
    const char *name;    /* a C identifier, which its functions' names start with */
    signature interface; /* what the caller passes */
    VECTOR(host_variant) variants;

    /* For each array of the module: its weight, or NULL if it is the interface's next. */
    VECTOR(const host_weight *) weight_of;

    /* Where sizes vary: see compiler/tiers.h. */
    int narrower;          /* the position of its next tier among the entries, or 0 */
    const char *tier_name; /* of a tier, its ceilings: "to16x512"; otherwise NULL */
    int source;            /* the position of the entry that it is, or is a tier of */
} host_entry;

typedef struct host_program host_program;

/* The weights as the entries' variants for one architecture read them. */
typedef struct {
    preparation split;
    host_program *recipes; /* an entry for each of the split's; NULL if none was compiled */
} host_preparation;

struct host_program {
    const char *name; /* likewise, for the rest of the exported symbols */
    VECTOR(host_entry) entries;
    int tier_count;                /* how many of the last entries are only tiers of others */
    VECTOR(host_weight *) weights; /* in order of name */
    VECTOR(host_preparation) preparations; /* for each architecture, if there are weights */
    int64_t rank_count;
    bool has_external_weights;
    const char *triple; /* of the host, or NULL for this machine's */
};

/* The most that any variant needs, on one device. */
int64_t host_workspace_bytes(const host_program *program);
int64_t host_weight_bytes(const host_program *program);

/* Has some entry a collective? */
bool host_needs_nccl(const host_program *program);

/* Its name, and that of a tier after it. */
const char *entry_label(arena *memory, const host_entry *entry);

static inline int public_entry_count(const host_program *program)
{
    return program->entries.count - program->tier_count;
}

static inline bool embeds_weights(const host_program *program)
{
    return program->weights.count && !program->has_external_weights;
}
