/* Searches for wrong code with random modules. Run it from the build folder:
 *
 *     tests/random/search FIRST COUNT [KIND]   those seeds
 *     tests/random/search FILE [KIND]          one trial, such as a shrunken failure
 *     tests/random/search show SEED [KIND]     prints a trial
 *
 * Trials run on the simulator. The kind `weights` makes weights of most parameters, `passes` runs
 * trials on the evaluator after each pass, `accuracy` draws programs for the second judge, and
 * `sizes` draws programs whose sizes are chosen at run time.
 *
 * A failure is shrunk and written to random-SEED.hlo. Once fixed, it belongs in fixtures/. */
#include "base/vector.h"
#include "tests/random/generator.h"
#include "tools/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *kind;
    int count;
} tally;
typedef VECTOR(tally) tallies;

/* A kernel's name starts with its kind. Verdicts are counted likewise. */
static void count_kinds(arena *memory, tallies *counts, const char *names)
{
    for (; *names; names = strchr(names, '\n') + 1) {
        const size_t length = strcspn(names, "_\n");
        int at = 0;
        while (at < counts->count && (strncmp(counts->items[at].kind, names, length) != 0 ||
                                      counts->items[at].kind[length]))
            at++;
        if (at == counts->count)
            PUSH(memory, counts, {arena_string(memory, names, length)});
        counts->items[at].count++;
    }
}

/* Evaluating a module once for every pass is slow, so those modules are kept small. */
static recipe recipe_for(uint64_t seed, trial_kind kind)
{
    return (recipe){seed,
                    .element_limit = kind == AFTER_EACH_PASS || kind == WITH_WEIGHTS ? 2000 : 0};
}

static const char *trial_for(arena *memory, uint64_t seed, trial_kind kind)
{
    const recipe wanted = recipe_for(seed, kind);
    return kind == FOR_ACCURACY ? generate_accuracy_trial(memory, seed)
           : kind == WITH_SIZES ? generate_sizes_trial(memory, seed)
                                : generate_trial(memory, &wanted, NULL);
}

static void keep_failure(arena *memory, uint64_t seed, trial_kind kind)
{
    const char *path = arena_format(memory, "random-%llu.hlo", (unsigned long long)seed);
    const char *trial = trial_for(memory, seed, kind);
    if (kind != FOR_ACCURACY && kind != WITH_SIZES) {
        trial = shrink_trial(memory, recipe_for(seed, kind), kind, NULL);
        const char *fault = run_trial(memory, trial, kind, NULL, NULL);
        printf("    %s: %s\n", path, fault ? fault : "it does not fail every time");
    }
    FILE *file = fopen(path, "w");
    if (!file || fputs(trial, file) < 0 || fclose(file) != 0)
        perror(path);
}

static int search(arena *memory, uint64_t first, int count, trial_kind kind)
{
    tallies counts = {0};
    int failed = 0;
    for (uint64_t seed = first; seed < first + (uint64_t)count; seed++) {
        arena *scratch = arena_create();
        text kernels = {.memory = scratch};
        const char *trial = trial_for(scratch, seed, kind);
        const char *fault = run_trial(scratch, trial, kind, NULL, &kernels);
        if (fault) {
            printf("FAIL %llu: %s\n", (unsigned long long)seed, fault);
            keep_failure(scratch, seed, kind);
            failed++;
        }
        count_kinds(memory, &counts, text_string(&kernels));
        arena_destroy(scratch);
    }
    FOR_EACH (each, &counts)
        printf("%d %s%s", each->count, each->kind, each == &LAST(&counts) ? "\n" : ", ");
    printf("%d passed, %d failed\n", count - failed, failed);
    return failed > 0;
}

static int replay(arena *memory, const char *path, trial_kind kind)
{
    diagnostic error = {0};
    source_file file;
    const char *fault = read_file(memory, path, &file, &error)
                            ? run_trial(memory, file.characters, kind, NULL, NULL)
                            : error.message;
    printf("%s: %s\n", path, fault ? fault : "passed");
    return fault != NULL;
}

static int usage(void)
{
    fputs("usage: search (FIRST COUNT | FILE | show SEED) [weights | passes | accuracy | sizes]\n",
          stderr);
    return 2;
}

int main(int count, char **words)
{
    const trial_kind kind = strcmp(words[count - 1], "passes") == 0     ? AFTER_EACH_PASS
                            : strcmp(words[count - 1], "weights") == 0  ? WITH_WEIGHTS
                            : strcmp(words[count - 1], "accuracy") == 0 ? FOR_ACCURACY
                            : strcmp(words[count - 1], "sizes") == 0    ? WITH_SIZES
                                                                        : ON_SIMULATOR;
    count -= kind != ON_SIMULATOR;
    setlinebuf(stdout);
    arena *memory = arena_create();
    int status = 0;
    if (count == 3 && strcmp(words[1], "show") == 0)
        fputs(trial_for(memory, strtoull(words[2], NULL, 10), kind), stdout);
    else if (count == 3)
        status =
            search(memory, strtoull(words[1], NULL, 10), (int)strtol(words[2], NULL, 10), kind);
    else if (count == 2)
        status = replay(memory, words[1], kind);
    else
        status = usage();
    arena_destroy(memory);
    return status;
}
