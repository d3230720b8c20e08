/* End-to-end tests: HLO text is compiled, with the verifier after each pass, and the program runs
 * on the simulator. Any error on the way fails the test, with its message. A test program that uses
 * this lists $(TEST_EXECUTE) and links $(TOOL_LIBS). Most tests are one line:
 *
 *     ASSERT_MATCHES_REFERENCE(hlo, 1e-5, .architecture = "sm_90a"); */
#pragma once

#include "compiler/compile.h"
#include "schedule/report.h"

enum { MOST_TEST_RANKS = 8 };

/* Zero is a good value for each. */
typedef struct {
    const char *architecture; /* sm_80 if NULL */
    fusion_order fusion;
    loop_placement loops;
    bool prices_tasks; /* otherwise launches stay launches, so that a test can count them */
    bool deterministic;
    bool exact;
    bool separate_aliases;
    uint64_t weights; /* a bit for each parameter that is one */
    tile_size tile;
    unsigned forms, choices; /* see `forced_forms` */

    /* A glob. A kernel takes the first of its configurations that matches, and some kernel must. */
    const char *config;
    const char *barred_config; /* another, which none of any kernel's may match */
    unsigned config_number;    /* or else, unless this is 0, that one, modulo their count */
    const char *liked_config;  /* a glob: the number counts only those that match, if any do */

    /* One for each array among the parameters. Where this or an item is NULL, it is drawn. */
    const hlo_literal *const *inputs;
    uint64_t seed;

    /* The range of drawn values, ends included. If both are 0, floats are from -2 to 2 and integers
     * from -20 to 20. Unsigned integers start no lower than 0. */
    double low, high;
    bool whole_numbers; /* in floats too, so that sums are exact in any order */
} execute_options;

typedef struct {
    arena *memory;
    const char *hlo;
    compilation compiled;
    const plan *program;
    const char *ptx;
    const hlo_literal **inputs, **results; /* with tuples flattened */
    int input_count, result_count;
    report counted;             /* by the simulator, for each kernel */
    hlo2ptx_sim_counters total; /* the sums of those */
} execution;

/* Only compiles, and leaves the inputs, results and counters empty. */
execution compile_for_test(const char *hlo, execute_options options);

/* Also fails the test if the program writes to a parameter that is not updated in place. */
execution execute(const char *hlo, execute_options options);

void execution_release(execution *run);

/* Integers must be equal. A float must be within tolerance * (1 + |expected|), or be the same
 * infinity, or be NaN where NaN is expected. */
void assert_matches_reference(const execution *run, double tolerance);

/* A pattern with each $X replaced, where `letters` lists the Xs and a string follows for each. */
const char *test_fill(arena *memory, const char *pattern, const char *letters, ...);

#define EXECUTE(hlo, ...) execute(hlo, (execute_options){__VA_ARGS__})

#define ASSERT_MATCHES_REFERENCE(hlo, tolerance, ...) \
    do {                                              \
        execution run_ = EXECUTE(hlo, __VA_ARGS__);   \
        assert_matches_reference(&run_, tolerance);   \
        execution_release(&run_);                     \
    } while (0)
