/* Random graphs of collectives and kernels on integers, with arrays updated in place, against the
 * evaluator. RANK_SEEDS=FIRST,COUNT draws others. */
#include "tests/ranks/examples.h"

enum { PARAMETERS = 3, STEPS = 24, RESULTS = 5 };

static int draw(uint64_t *state, int count)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (int)((*state >> 33) % (uint64_t)count);
}

/* Each makes $V from $X and $Y, all of the shape $S. */
static const char *const steps[] = {
    "$V = $S add($X, $Y)",
    "$V = $S multiply($X, $Y)",
    "t$V = $S transpose($X), dimensions={1,0}  $V = $S subtract(t$V, $Y)",
    "c$V = slice($Y), slice={[0:2],[1:3]}  $V = $S dynamic-update-slice($X, c$V, rank, rank)",
    "$V = $S all-reduce($X), replica_groups=$G, to_apply=f",
    "$V = $S all-reduce($X), replica_groups=$G, to_apply=f",
    "$V = $S all-to-all($X), replica_groups=$G, dimensions={$D}",
    "$V = $S collective-permute($X), source_target_pairs={{0,1},{1,2},{3,0}}",
    "$V = $S collective-broadcast($X), replica_groups=$G",
    ("p$V = reduce-scatter($X), replica_groups=$G, dimensions={$D}, to_apply=f"
     "  $V = $S all-gather(p$V), replica_groups=$G, dimensions={$D}"),
};

static const char *drawn_module(uint64_t state, int size)
{
    static const char *const groups[] = {"{{0,1,2,3}}", "{{0,1,2,3}}", "{{2,0},{1,3}}"};
    arena *memory = test_memory();
    const char *shape = arena_format(memory, "s32[%d,%d]", size, size);
    text body = {.memory = memory};
    text_append(&body, "rank = u32[] replica-id()\n");
    for (int i = 0; i < PARAMETERS; i++)
        text_format(&body, "v%d = %s parameter(%d)\n", i, shape, i);
    for (int i = PARAMETERS; i < STEPS; i++) {
        const char *step = steps[draw(&state, COUNT_OF(steps))];
        const char *x = arena_format(memory, "v%d", draw(&state, i));
        const char *y = arena_format(memory, "v%d", i - 1 - draw(&state, PARAMETERS));
        const char *group = groups[draw(&state, COUNT_OF(groups))];
        text_format(&body, "%s\n",
                    test_fill(memory, step, "VXYSGD", arena_format(memory, "v%d", i), x, y, shape,
                              group, draw(&state, 2) ? "0" : "1"));
    }
    text_append(&body, "ROOT r = tuple(");
    for (int i = 0; i < RESULTS; i++)
        text_format(&body, "v%d%s", STEPS - 1 - draw(&state, STEPS / 2),
                    i + 1 < RESULTS ? ", " : ")");
    return module_with("replica_count=4, input_output_alias={ {0}: (0, {}), {2}: (1, {}) }", "s32",
                       SUM, text_string(&body));
}

/* Arrays that are large enough to be scheduled as such are only planned, and the plan verified. */
TEST_LOOP(a_drawn_graph_matches_the_evaluator, test_seed_count("RANK_SEEDS", 6))
{
    const uint64_t seed = test_first_seed("RANK_SEEDS") + (uint64_t)_i;
    ASSERT_MATCHES_REFERENCE(drawn_module(seed, 8), 0, .separate_aliases = seed % 2);
    execution large = compile_for_test(drawn_module(seed, 1024), (execute_options){0});
    execution_release(&large);
}
