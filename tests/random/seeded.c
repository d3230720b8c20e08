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

TEST(faults_that_were_found_stay_fixed)
{
    arena *memory = arena_create();
    const char *top = getenv("srcdir") ? getenv("srcdir") : "..";
    glob_t found;
    ck_assert(!glob(arena_format(memory, "%s/tests/random/fixtures/*.hlo", top), 0, NULL, &found));
    for (size_t i = 0; i < found.gl_pathc; i++) {
        diagnostic error = {0};
        source_file file;
        ck_assert_msg(read_file(memory, found.gl_pathv[i], &file, &error), "%s", error.message);
        const char *fault = run_trial(memory, file.characters, ON_SIMULATOR, NULL, NULL);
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
