/* Random valid modules, and the shrinking of those that fail.
 *
 * A module grows by steps, each of which offers some values to the later ones. Steps draw from
 * streams of their own, so a recipe can drop one and the others stay as they were. */
#pragma once

#include "base/diagnostic.h"
#include "tests/random/trial.h"

enum { MAX_VALUES = 256 };

enum {
    CUT = 1,    /* a parameter stands in for the value and all that led to it */
    HIDDEN = 2, /* it is not a result, though nothing uses it */
    SHOWN = 4,  /* it is a result, though something does */
};

typedef struct {
    uint64_t seed;
    int64_t element_limit; /* on arrays, roughly; or 0 */
    bool plain_options, plain_signature, plain_state, unmarked;
    unsigned char fates[MAX_VALUES]; /* of the values, in the order that they were offered */
} recipe;

/* The text of a trial. Sets `*value_count`, if that is given. */
const char *generate_trial(arena *memory, const recipe *wanted, int *value_count);

/* A trial for the second judge, from accuracy/programs.c. It is small already. */
const char *generate_accuracy_trial(arena *memory, uint64_t seed);

/* A trial with sizes chosen at run time, from sizes.c. It has few steps already. */
const char *generate_sizes_trial(arena *memory, uint64_t seed);

/* The smallest trial that is found near a recipe and that fails too. */
const char *shrink_trial(arena *memory, recipe failing, trial_kind kind,
                         const char *const *planted);
