/* A trial is a module with all that is needed to judge it, as one text that is also valid HLO:
 *
 *     // options sm_80 fusion=0 exact=0 deterministic=0 separate=0 order=7 loops=0
 *     // input -4 4 0.25 seed=19
 *     // output 0.001
 *     HloModule ...
 *
 * An input has a least value, a greatest value and a spacing, which is 0 for any bits at all. An
 * output has the error that it may have. `order` is the seed of the simulator's block order.
 * The options may go on with `multiprocessors=4 tile=64x128 driver=12.0 forms=1a`, where 0 is the
 * default. `forms` has a bit for each form that convolutions are to take wherever it applies. After
 * `configs`, `choices` has the bits of `forced_choices`.
 *
 * A trial of accuracy has the `data` lines of accuracy/data.h for its inputs, and none for outputs.
 * One of sizes is StableHLO. It has a line `// shape arg0=1..8,64` and lines such as `// run 5`.
 * With a line `// infinities`, its first input has one as its last element, and one elsewhere.
 */
#pragma once

#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    ON_SIMULATOR,    /* the PTX must give what the reference evaluator makes of the module */
    WITH_WEIGHTS,    /* and still when most of the parameters are weights */
    AFTER_EACH_PASS, /* so must the evaluator itself, on the module as each pass leaves it */
    FOR_ACCURACY,    /* the PTX must satisfy the second judge, of accuracy/judge.h */
    WITH_SIZES,      /* the PTX for a range must agree with the evaluator at exact sizes */
} trial_kind;

/* What went wrong, or NULL. A trial runs in a process of its own, so a crash is a finding too.
 * `planted` is a change to the module that only the compiler sees: NULL, or two strings, of which
 * the second replaces the first. Appends the names of the kernels to `kernels`, if that is set, and
 * any verdicts of the second judge. */
const char *run_trial(arena *memory, const char *trial, trial_kind kind, const char *const *planted,
                      text *kernels);

/* SplitMix64. */
uint64_t next_random(uint64_t *state);
