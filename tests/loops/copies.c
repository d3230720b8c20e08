/* State is not copied on each trip, and a trip has no barrier that only the first would need. */
#include "tests/loops/examples.h"

enum { STATE_BYTES = 4 * 3000 };

/* A loop on two arrays `u` and `v`, of as many trips as its s32 parameter says. The body has the
 * trip `t`, and defines `next_u` and `next_v`. */
static const char *loop_on_two(const char *before, const char *body)
{
    return test_fill(
        test_memory(),
        test_fill(
            test_memory(),
            "sum { x = s32[] parameter(0)  y = s32[] parameter(1)  z = s32[] add(x, y) }\n$B\n"
            "more { p = $S parameter(0)  t = s32[] get-tuple-element(p), index=0"
            "  n = s32[] get-tuple-element(p), index=3  go = pred[] compare(t, n), direction=LT }\n"
            "step { p = $S parameter(0)  t = s32[] get-tuple-element(p), index=0"
            "  u = $A get-tuple-element(p), index=1  v = $A get-tuple-element(p), index=2"
            "  n = s32[] get-tuple-element(p), index=3  one = s32[] constant(1)\n$C\n"
            "  next_t = s32[] add(t, one)  ROOT r = $S tuple(next_t, next_u, next_v, n) }\n"
            "ENTRY e { u = $A parameter(0)  v = $A parameter(1)  n = s32[] parameter(2)"
            "  zero = s32[] constant(0)  start = $S tuple(zero, u, v, n)"
            "  end = $S while(start), condition=more, body=step"
            "  a = $A get-tuple-element(end), index=1  b = $A get-tuple-element(end), index=2"
            "  ROOT r = ($A, $A) tuple(a, b) }",
            "BCSA", before, body, "(s32[], s32[3000], s32[3000], s32[])", "s32[3000]"),
        "A", "s32[3000]");
}

static const hlo_literal *number(int32_t value)
{
    hlo_literal *literal =
        hlo_literal_create(test_memory(), hlo_array_shape(test_memory(), HLO_S32, HLO_NO_LIST));
    memcpy(literal->data, &value, sizeof value);
    return literal;
}

static hlo2ptx_sim_counters count_for(const char *hlo, int trips, loop_placement loops)
{
    execution run =
        EXECUTE(hlo, .loops = loops, .inputs = (const hlo_literal *[]){NULL, NULL, number(trips)});
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(persistent_of(&run) != NULL, loops != LOOPS_AS_LAUNCHES);
    const hlo2ptx_sim_counters total = run.total;
    execution_release(&run);
    return total;
}

#define TURNED "turned = $A reverse(u), dimensions={0}"
#define TAKE "p = ($A) parameter(0)  x = $A get-tuple-element(p), index=0"

/* With the passes over an array that a trip cannot do without. */
static const struct {
    const char *before, *body;
    int passes;
} uncounted[] = {
    {"", TURNED "  next_u = $A add(turned, v)  next_v = $A copy(v)", 3},

    /* Each array moves on to be the other. */
    {"", TURNED "  next_u = $A add(turned, v)  next_v = $A copy(u)", 3},

    /* The stencil's edge is then set in place. */
    {"",
     TURNED "  inner = $A add(turned, v)  edge = s32[1] reshape(t)  next_v = $A copy(v)"
            "  next_u = $A dynamic-update-slice(inner, edge, t)",
     3},

    /* A branch leaves the state as it is, or changes a little of it. */
    {"same { " TAKE "  r = ($A) tuple(x) }\n"
     "changed { " TAKE "  i = s32[] constant(5)  e = s32[2] iota(), iota_dimension=0"
     "  y = $A dynamic-update-slice(x, e, i)  r = ($A) tuple(y) }",
     "odd = s32[] and(t, one)  given = ($A) tuple(u)  next_v = $A copy(v)"
     "  c = ($A) conditional(odd, given, given), branch_computations={same, changed}"
     "  next_u = $A get-tuple-element(c), index=0",
     0},
};

TEST_EACH(a_loop_that_ends_by_its_data_does_not_copy_its_state, uncounted)
{
    const char *hlo = loop_on_two(uncounted[_i].before, uncounted[_i].body);
    static const loop_placement placements[] = {LOOPS_AS_LAUNCHES, LOOPS_IN_GRID};
    for (size_t i = 0; i < COUNT_OF(placements); i++) {
        const uint64_t few = count_for(hlo, 1, placements[i]).bytes_requested;
        const uint64_t many = count_for(hlo, 5, placements[i]).bytes_requested;
        ck_assert_uint_lt((many - few) / 4, (uint64_t)(uncounted[_i].passes + 1) * STATE_BYTES);
    }
    count_for(hlo, 0, LOOPS_AS_LAUNCHES);
    count_for(hlo, 4, LOOPS_IN_BLOCKS);
}

TEST_LOOP(a_counted_stencil_that_stacks_outputs_goes_back_and_forth, 2)
{
    const int trips = 20 + _i;
    const char *stacked = arena_format(test_memory(), "s32[%d]", trips);
    const char *hlo = scan_text((scan_example){
        trips, "s32[3000]", stacked, "s32[]", "s32[3000]",
        arena_format(test_memory(),
                     "turned = s32[3000] reverse(h), dimensions={0}"
                     "  next_h = s32[3000] add(turned, w)  y = s32[1] slice(h), slice={[7:8]}"
                     "  next_ys = %s dynamic-update-slice(ys, y, t)",
                     stacked)});
    for (int in_grid = 0; in_grid < 2; in_grid++) {
        execution run = EXECUTE(hlo, .loops = in_grid ? LOOPS_IN_GRID : LOOPS_AS_LAUNCHES);
        assert_matches_reference(&run, 0);
        ck_assert_uint_lt(run.total.bytes_requested / (uint64_t)trips, 4 * STATE_BYTES);
        execution_release(&run);
    }
}

TEST_LOOP(a_branch_updates_a_donated_array_in_place, 4)
{
    const char *hlo =
        test_fill(test_memory(),
                  "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
                  "same { " TAKE "  r = ($A) tuple(x) }\n"
                  "changed { " TAKE "  i = s32[] constant(5)  e = s32[2] iota(), iota_dimension=0"
                  "  y = $A dynamic-update-slice(x, e, i)  r = ($A) tuple(y) }\n"
                  "ENTRY e { x = $A parameter(0)  which = s32[] parameter(1)  given = ($A) tuple(x)"
                  "  c = ($A) conditional(which, given, given), branch_computations={same, changed}"
                  "  y = $A get-tuple-element(c), index=0 }",
                  "A", "s32[3000]");
    execution run = EXECUTE(hlo, .loops = LOOPS_AS_LAUNCHES, .separate_aliases = _i / 2,
                            .inputs = (const hlo_literal *[]){NULL, number(_i % 2)});
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.bytes_moved < STATE_BYTES, _i / 2 == 0);
    execution_release(&run);
}

/* The long sort keeps the conditional from being one kernel with the loop. */
TEST(a_persistent_kernel_does_not_update_an_array_that_its_branch_has_under_another_name)
{
    const char *hlo = test_fill(
        test_memory(),
        "more { p = $S parameter(0)  t = s32[] get-tuple-element(p), index=0"
        "  n = s32[] constant(9)  go = pred[] compare(t, n), direction=LT }\n"
        "step { p = $S parameter(0)  t = s32[] get-tuple-element(p), index=0"
        "  x = $A get-tuple-element(p), index=1  old = $A get-tuple-element(p), index=2"
        "  one = s32[] constant(1)  u = s32[] add(t, one)"
        "  row = s32[1,64] dynamic-slice(old, t, one), dynamic_slice_sizes={1,64}"
        "  turned = s32[1,64] reverse(row), dimensions={1}"
        "  y = $A dynamic-update-slice(x, turned, u, one)"
        "  r = $S tuple(u, y, old) }\n"
        "looping { p = ($A, $A) parameter(0)  zero = s32[] constant(0)"
        "  x = $A get-tuple-element(p), index=0  old = $A get-tuple-element(p), index=1"
        "  start = $S tuple(zero, x, old)"
        "  end = $S while(start), condition=more, body=step"
        "  y = $A get-tuple-element(end), index=1 }\n"
        "less { x = s32[] parameter(0)  y = s32[] parameter(1)"
        "  z = pred[] compare(x, y), direction=LT }\n"
        "sorting { x = $A parameter(0)  f = s32[262144] reshape(x)"
        "  s = s32[262144] sort(f), dimensions={0}, to_apply=less  y = $A reshape(s) }\n"
        "ENTRY e { a = $A parameter(0)  which = s32[] parameter(1)  x = $A negate(a)"
        "  both = ($A, $A) tuple(x, x)"
        "  c = $A conditional(which, x, both), branch_computations={sorting, looping} }\n",
        "SA", "(s32[], s32[4096,64], s32[4096,64])", "s32[4096,64]");
    execution run = EXECUTE(hlo, .inputs = (const hlo_literal *[]){NULL, number(1)});
    assert_matches_reference(&run, 0);
    ck_assert_ptr_nonnull(persistent_of(&run));
    execution_release(&run);
}

/* The state is copied in before the loop, and the stacking of it ends each trip with a barrier. */
TEST(the_barrier_after_what_precedes_a_loop_is_not_in_the_loop)
{
    const char *hlo = scan_text((scan_example){
        3, "f32[20000]", "f32[3,20000]", "f32[]", "f32[]",
        "nought = f32[] constant(0)  total = f32[] reduce(h, nought), dimensions={0}, to_apply=sum"
        "  totals = f32[20000] broadcast(total), dimensions={}  more = f32[20000] add(h, totals)"
        "  next_h = f32[20000] tanh(more)  y = f32[1,20000] reshape(next_h)"
        "  next_ys = f32[3,20000] dynamic-update-slice(ys, y, t, zero)"});
    execution run = EXECUTE(hlo, .loops = LOOPS_IN_GRID);
    assert_matches_reference(&run, 1e-4);
    int in_trip = 0;
    FOR_EACH (step, &persistent_of(&run)->steps)
        FOR_EACH (body, &(*step)->bodies)
            FOR_EACH (inner, body)
                in_trip += (*inner)->device.barrier == SCOPE_GRID;
    ck_assert_int_eq(in_trip, 2);
    execution_release(&run);
}
