/* A short seeded run, the faults that longer ones found, and proof that the search finds faults. */
#include "tests/random/generator.h"
#include "tests/support/test.h"
#include "tools/files.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

static void assert_passes(uint64_t seed, trial_kind kind)
{
    arena *memory = arena_create();
    const char *trial = generate_trial(memory, &(recipe){seed, .element_limit = 500}, NULL);
    const char *fault = run_trial(memory, trial, kind, NULL, NULL);
    ck_assert_msg(!fault, "%s\n%.3000s", fault, trial);
    arena_destroy(memory);
}

TEST_LOOP(random_graphs_give_the_same_results_before_and_after_each_pass, 60)
{
    assert_passes((uint64_t)_i, AFTER_EACH_PASS);
}

TEST_LOOP(random_graphs_give_the_same_results_on_the_simulator, 10)
{
    assert_passes((uint64_t)_i, ON_SIMULATOR);
}

TEST_LOOP(random_graphs_give_the_same_results_with_prepared_weights, 10)
{
    assert_passes((uint64_t)_i, WITH_WEIGHTS);
}

TEST_LOOP(random_programs_are_as_accurate_as_they_were_written, 60)
{
    arena *memory = arena_create();
    const char *trial = generate_accuracy_trial(memory, (uint64_t)_i);
    const char *fault = run_trial(memory, trial, FOR_ACCURACY, NULL, NULL);
    ck_assert_msg(!fault, "%s\n%.3000s", fault, trial);
    arena_destroy(memory);
}

TEST_LOOP(random_programs_for_a_range_of_sizes_agree_with_those_for_one, 4)
{
    arena *memory = arena_create();
    const char *trial = generate_sizes_trial(memory, (uint64_t)_i);
    const char *fault = run_trial(memory, trial, WITH_SIZES, NULL, NULL);
    ck_assert_msg(!fault, "%s\n%.3000s", fault, trial);
    arena_destroy(memory);
}

/* A change that only the compiler sees, and that fusion has no part in. */
static const struct {
    const char *body, *planted[2], *finding;
} inaccuracies[] = {
    /* A quarter of an ulp, always the same way. */
    {"c = f32[] constant(1.25)  b = f32[4096] broadcast(c), dimensions={}"
     "  y = bf16[4096] convert(multiply(x, b))",
     {"1.25", "1.2512"},
     "bias"},
    {"y = f32[4096] reduce-precision(x), exponent_bits=8, mantissa_bits=23",
     {"bits=23", "bits=17"},
     "rms error"},
    {"y = f32[4096] sqrt(abs(x))", {"abs(", "negate("}, "not finite"},
};

TEST_EACH(the_second_judge_finds_a_planted_fault, inaccuracies)
{
    arena *memory = arena_create();
    const char *trial =
        arena_format(memory,
                     "// options sm_80 fusion=0 exact=0 deterministic=0 separate=0 order=0\n"
                     "// data normal centre=0 spread=1 strength=1 seed=1\n"
                     "HloModule m\nENTRY e { x = f32[4096] parameter(0)  %s  ROOT r = tuple(y) }",
                     inaccuracies[_i].body);
    ck_assert_pstr_eq(run_trial(memory, trial, FOR_ACCURACY, NULL, NULL), NULL);
    const char *fault = run_trial(memory, trial, FOR_ACCURACY, inaccuracies[_i].planted, NULL);
    ck_assert_msg(fault && strstr(fault, inaccuracies[_i].finding), "%s", fault ? fault : "passed");
    arena_destroy(memory);
}

TEST(faults_that_were_found_stay_fixed)
{
    arena *memory = arena_create();
    const char *top = getenv("srcdir") ? getenv("srcdir") : "..";
    glob_t found;
    ck_assert(!glob(arena_format(memory, "%s/tests/random/fixtures/*", top), 0, NULL, &found));
    for (size_t i = 0; i < found.gl_pathc; i++) {
        diagnostic error = {0};
        source_file file;
        ck_assert_msg(read_file(memory, found.gl_pathv[i], &file, &error), "%s", error.message);
        const bool has_data = strstr(file.characters, "\n// data "); /* for the second judge */
        const bool is_of_passes = strstr(file.characters, "\n// after each pass\n");
        const char *fault = run_trial(memory, file.characters,
                                      strstr(file.characters, "\n// shape ") ? WITH_SIZES
                                      : has_data                             ? FOR_ACCURACY
                                      : is_of_passes                         ? WITH_WEIGHTS
                                                                             : ON_SIMULATOR,
                                      NULL, NULL);
        ck_assert_msg(!fault, "%s: %s", file.name, fault);
    }
    globfree(&found);
    arena_destroy(memory);
}

static const char *const planted[][2] = {
    {" subtract(", " add("},
    {" minimum(", " maximum("},
    {" negate(", " abs("},
};

static int line_count(const char *trial)
{
    int count = 0;
    for (; *trial; trial++)
        count += *trial == '\n';
    return count;
}

TEST_EACH(a_planted_fault_is_found_and_shrunk_to_a_few_lines, planted)
{
    arena *memory = arena_create();
    for (uint64_t seed = 0;; seed++) {
        ck_assert_uint_lt(seed, 300);
        const recipe wanted = {seed, .element_limit = 100};
        const char *trial = generate_trial(memory, &wanted, NULL);
        if (line_count(trial) < 50 || !strstr(trial, planted[_i][0]) ||
            !run_trial(memory, trial, AFTER_EACH_PASS, planted[_i], NULL))
            continue;
        const char *small = shrink_trial(memory, wanted, AFTER_EACH_PASS, planted[_i]);
        ck_assert_ptr_nonnull(run_trial(memory, small, AFTER_EACH_PASS, planted[_i], NULL));
        ck_assert_pstr_eq(run_trial(memory, small, AFTER_EACH_PASS, NULL, NULL), NULL);
        ck_assert_int_le(line_count(small), line_count(trial));
        if (line_count(small) <= 20)
            break;
    }
    arena_destroy(memory);
}
