/* Vmapped loops in Equinox's form, whose elements should each stop by themselves. */
#include "tests/loops/examples.h"
#include "tests/passes/rewrite.h"

/* Each x grows until it reaches 50, in at most 20 trips. `p` says which go on, and `f` which have
 * yet to pass 8. NULL is a good value for each piece. */
typedef struct {
    const char *initial_p, *before, *growth, *next_p, *next_f, *results;
} ensemble;

static const char *or_else(const char *given, const char *usual)
{
    return given ? given : usual;
}

static const char *ensemble_text(ensemble pieces)
{
    static const char taken[] =
        "t = (s32[], pred[300], s32[300], pred[300]) parameter(0)"
        "  i = get-tuple-element(t), index=0  p = get-tuple-element(t), index=1"
        "  x = get-tuple-element(t), index=2  f = get-tuple-element(t), index=3";
    static const char constants[] =
        "no = pred[] constant(false)  one = s32[] constant(1)"
        "  ones = s32[300] broadcast(one), dimensions={}"
        "  nones = pred[300] broadcast(no), dimensions={}"
        "  eights = s32[300] broadcast(s32[] constant(8)), dimensions={}"
        "  ends = s32[300] broadcast(s32[] constant(50)), dimensions={}";
    return test_fill(
        test_memory(),
        "either { a = pred[] parameter(0)  b = pred[] parameter(1)  ROOT c = or(a, b) }\n"
        "more { $T  $C  c = compare(x, ends), direction=LT"
        "  any = reduce(c, no), dimensions={0}, to_apply=either"
        "  early = compare(i, s32[] constant(20)), direction=LT  ROOT r = and(any, early) }\n"
        "step { $T  $C  first = reduce(f, no), dimensions={0}, to_apply=either"
        "  firsts = pred[300] broadcast(first), dimensions={}"
        "  $B  y = add(x, $G)  c = compare(y, ends), direction=LT"
        "  low = compare(y, eights), direction=LT"
        "  ROOT r = tuple(add(i, one), $P, select(p, y, x), $F) }\n"
        "ENTRY e { x = s32[300] parameter(0)  $C  c = compare(x, ends), direction=LT"
        "  start = tuple(s32[] constant(0), $I, x, not(nones))"
        "  end = while(start), condition=more, body=step"
        "  trips = get-tuple-element(end), index=0  last = get-tuple-element(end), index=2"
        "  ROOT r = tuple($R) }",
        "TCBGPFIR", taken, constants, or_else(pieces.before, ""), or_else(pieces.growth, "x"),
        or_else(pieces.next_p, "and(p, c)"),
        or_else(pieces.next_f, "select(p, select(low, f, nones), f)"),
        or_else(pieces.initial_p, "c"), or_else(pieces.results, "last"));
}

static bool ends_by_vote(const plan_step *loop)
{
    FOR_EACH (test, &loop->bodies.items[0])
        HLO_FOR_EACH_INSTRUCTION (each, inner_problem(*test)->computation)
            if (each->attributes->mark == HLO_MARK_VOTES)
                return true;
    return false;
}

static int count_free_loops(const execution *run)
{
    int count = 0;
    FOR_EACH (kernel, &run->program->kernels)
        if ((*kernel)->persistent && (*kernel)->persistent->part_count == 300)
            FOR_EACH (step, &(*kernel)->persistent->steps)
                count += (*step)->kind == STEP_WHILE && !ends_by_vote(*step);
    return count;
}

#define FIRST_STEPS "select(firsts, ones, x)"

static const struct {
    ensemble pieces;
    int low, high;
    bool is_cut;
} ensembles[] = {
    {{0}, 0, 60, true}, /* a zero never ends, but for the count */
    {{0}, 1, 60, true},

    /* Flags that start true take one trip if any element goes on, and otherwise none. */
    {{.initial_p = "not(nones)"}, 1, 60, true},
    {{.initial_p = "not(nones)"}, 50, 60, true},

    /* All take small steps until all have passed 8, which some never do. */
    {{.growth = FIRST_STEPS}, 1, 40, true},
    {{.growth = FIRST_STEPS}, -30, 40, true},
    {{.growth = FIRST_STEPS}, 1, 60, true},

    /* These do depend on one another. */
    {{.results = "last, trips"}, 1, 60, false},
    {{.next_p = "and(p, low)"}, 1, 60, false},
    {{.next_p = "c"}, 1, 60, false},
    {{.growth = FIRST_STEPS, .next_f = "select(p, not(f), f)"}, 1, 40, false},
};

TEST_EACH(elements_stop_by_themselves_only_where_that_changes_nothing, ensembles)
{
    execution run = EXECUTE(ensemble_text(ensembles[_i].pieces), .loops = LOOPS_IN_THREADS,
                            .low = ensembles[_i].low, .high = ensembles[_i].high);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(count_free_loops(&run), ensembles[_i].is_cut);
    execution_release(&run);
}

/* In the second, the elements vote until all have taken their first steps. */
TEST_LOOP(an_ensemble_is_one_launch, 2)
{
    execution run = EXECUTE(ensemble_text((ensemble){.growth = _i ? FIRST_STEPS : NULL}),
                            .loops = _i ? LOOPS_IN_THREADS : LOOPS_BY_COST, .low = 1, .high = 40);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}

/* A loop whose state was nested is split only once it is flat, and by then must be core HLO. */
TEST(the_halves_of_a_split_have_inner_loops_of_their_own)
{
    static const char inner[] =
        "few { s = (s32[], s32[300]) parameter(0)  n = get-tuple-element(s), index=0"
        "  ROOT go = compare(n, s32[] constant(99)), direction=LT }\n"
        "double { s = (s32[], s32[300]) parameter(0)  n = get-tuple-element(s), index=0"
        "  v = get-tuple-element(s), index=1  ROOT r = tuple(add(n, s32[] constant(1)), add(v, v)) "
        "}\n";
    const char *outer =
        ensemble_text((ensemble){.before = "run = while(tuple(one, x)), condition=few, body=double"
                                           "  big = get-tuple-element(run), index=1",
                                 .growth = "select(firsts, add(big, ones), big)"});
    hlo_module *module = test_parse(arena_format(test_memory(), "%s%s", inner, outer));
    ck_assert_ptr_null(try_passes(module, "clean-up,core"));
    ck_assert_int_eq(test_count(module, HLO_WHILE), 4);
}
