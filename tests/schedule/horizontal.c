#include "tests/support/execute.h"
#include "tests/support/hlo.h"

#include <string.h>

/* Like an optimiser's step: each array is scaled, in place, by the sum of the squares of all. */
static const char *scaled_together(int count)
{
    text out = {.memory = test_memory()}, aliases = out, shapes = out, results = out, body = out;
    text_append(&body, "t0 = s32[] constant(0)\n");
    for (int i = 0; i < count; i++) {
        const char *shape = arena_format(out.memory, "s32[%d]", 5 + 301 * (i % 4));
        const char *own = arena_format(out.memory, "%d", i), *comma = i ? ", " : "";
        text_append(&body, test_fill(out.memory,
                                     "x$I = $S parameter($I)  q$I = $S multiply(x$I, x$I)"
                                     "  s$I = s32[] reduce(q$I, t0), dimensions={0}, to_apply=sum"
                                     "  t$J = s32[] add(t$I, s$I)\n",
                                     "SIJ", shape, own, arena_format(out.memory, "%d", i + 1)));
        text_format(&aliases, "%s{%d}: (%d, {}, may-alias)", comma, i, i);
        text_format(&shapes, "%s%s", comma, shape);
        text_format(&results, "%sy%d", comma, i);
    }
    for (int i = 0; i < count; i++)
        text_format(
            &body,
            "b%d = s32[%d] broadcast(t%d), dimensions={}  y%d = s32[%d] multiply(x%d, b%d)\n", i,
            5 + 301 * (i % 4), count, i, 5 + 301 * (i % 4), i, i);
    text_format(&out,
                "HloModule m, input_output_alias={ %s }\n"
                "sum { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT s = s32[] add(a, b) }\n"
                "ENTRY e { %s ROOT r = (%s) tuple(%s) }",
                text_string(&aliases), text_string(&body), text_string(&shapes),
                text_string(&results));
    return text_string(&out);
}

TEST_LOOP(many_arrays_take_few_launches, 2)
{
    execution run = EXECUTE(scaled_together(40), .separate_aliases = _i);
    assert_matches_reference(&run, 0);
    ck_assert_int_le(run.total.launches, 3);
    ck_assert(strstr(run.ptx, ".version 7.0"));
    execution_release(&run);
}

TEST(only_a_table_past_4096_bytes_needs_newer_ptx)
{
    execution run = EXECUTE(scaled_together(200));
    assert_matches_reference(&run, 0);
    ck_assert_int_le(run.total.launches, 6);
    ck_assert(strstr(run.ptx, ".version 8.1"));
    execution_release(&run);
}

/* The graph leaves the two free, but one overwrites what the other reads. */
TEST(an_update_in_place_waits_for_the_readers)
{
    execution run = EXECUTE("HloModule m, input_output_alias={ {0}: (0, {}, may-alias) }\n"
                            "ENTRY e { x = f32[999] parameter(0)  a = f32[999] negate(x)"
                            "  b = f32[333] slice(x), slice={[0:999:3]}"
                            "  ROOT r = (f32[999], f32[333]) tuple(a, b) }");
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, 2);
    execution_release(&run);
}

TEST(copies_share_a_launch)
{
    execution run = EXECUTE("ENTRY e { x = f32[999] parameter(0)  y = s8[7] parameter(1)"
                            "  ROOT r = (s8[7], f32[999], f32[999]) tuple(y, x, x) }");
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, 1);
    execution_release(&run);
}
