/* Makes fusions of the sweeps of a region: of all, or of none. Each has a copy of the scores, and
 * only the attention kind is sure to give those the same bits. */
#pragma once

#include "hlo/builder.h"
#include "target/scope.h"

typedef struct {
    hlo_instruction *original;
    hlo_instruction *canonical;
    hlo_instruction *replacement; /* that, in the original's shape */
} swept_sink;

typedef struct {
    int first_id, id_limit; /* of the instructions that were built for it */
    VECTOR(swept_sink) sinks;
} sweep_draft;

typedef VECTOR(sweep_draft) sweep_drafts;

/* Returns NULL, or with nothing changed the reason why the kind refuses one. */
const char *commit_sweeps(arena *memory, sweep_drafts drafts, const kernel_scope *scope);

/* The cost model's time for one, or infinity if the kind refuses it. */
double price_sweep(arena *memory, const sweep_draft *draft, const kernel_scope *scope);

/* Removes what is unused among the instructions from an id on. */
void remove_unused_from(arena *memory, hlo_computation *computation, int first_id);
