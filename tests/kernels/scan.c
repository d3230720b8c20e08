#include "kernel/scan/layout.h"
#include "tests/kernels/lines.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *cumulative(const char *type, const char *opcode, const char *identity,
                              int64_t outer, int64_t length, int64_t inner, bool is_reverse)
{
    return TEXT(
        "op { a = %1$s[] parameter(0)  b = %1$s[] parameter(1)  ROOT c = %1$s[] %2$s(a, b) }"
        "ENTRY e { x = %1$s[%4$ld,%5$ld,%6$ld] parameter(0)  i = %1$s[] constant(%3$s)"
        "  ROOT y = %1$s[%4$ld,%5$ld,%6$ld] reduce-window(x, i),"
        " window={size=1x%5$ldx1 pad=0_0x%7$ld_%8$ldx0_0}, to_apply=op }",
        type, opcode, identity, outer, length, inner, is_reverse ? 0 : length - 1,
        is_reverse ? length - 1 : 0);
}

static const struct {
    const char *type, *opcode, *identity;
    int bytes;
    double tolerance;
} scans[] = {
    {"s32", "add", "0", 4},        {"f32", "add", "0", 4, 1e-3},
    {"bf16", "add", "0", 2, 1e-2}, {"f64", "add", "0", 8, 1e-10},
    {"s8", "xor", "0", 1},         {"s64", "add", "0", 8},
    {"f16", "maximum", "-inf", 2}, {"c64", "add", "(0, 0)", 8, 1e-3},
    {"pred", "xor", "false", 1},
};

TEST_LOOP(any_shape_is_one_pass, 20)
{
    uint64_t seed = (uint64_t)_i;
    const int kind = _i % (int)COUNT_OF(scans);
    const int64_t inner = _i % 2 ? 1 : choose_size(&seed, 2, 300);
    const int64_t length = choose_size(&seed, 9, 60000 / inner) * (_i % 4 < 2 ? 1 : 4);
    const int64_t outer = choose_size(&seed, 1, maximum(60000 / (inner * length), 2));
    execution run = EXECUTE(cumulative(scans[kind].type, scans[kind].opcode, scans[kind].identity,
                                       outer, length, inner, _i % 5 == 0),
                            .seed = seed);
    assert_run(&run, scans[kind].tolerance, 1, 2 * outer * length * inner * scans[kind].bytes,
               0.15);
}

static const struct {
    int64_t outer, length, inner;
    int levels;
} long_lines[] = {{1, 150001, 1, 2}, {2, 9000, 3, 1}, {1, 17000, 32, 3}, {1, 700, 130, 1}};

/* Composes the maps x => a x + b, which do not commute. The second trip finds the counters as the
 * first left them. */
TEST_EACH(looking_back_keeps_the_order_and_cleans_up, long_lines)
{
    const int64_t length = long_lines[_i].length;
    const char *array =
        TEXT("u32[%ld,%ld,%ld]", long_lines[_i].outer, length, long_lines[_i].inner);
    execution run = EXECUTE(TEXT(
        "compose { a = u32[] parameter(0)  b = u32[] parameter(1)  c = u32[] parameter(2)"
        "  d = u32[] parameter(3)  ac = u32[] multiply(a, c)  bc = u32[] multiply(b, c)"
        "  e = u32[] add(bc, d)  ROOT r = (u32[], u32[]) tuple(ac, e) }"
        "test { s = (s32[], %1$s) parameter(0)  i = s32[] get-tuple-element(s), index=0"
        "  n = s32[] constant(2)  ROOT r = pred[] compare(i, n), direction=LT }"
        "body { s = (s32[], %1$s) parameter(0)  i = s32[] get-tuple-element(s), index=0"
        "  y = %1$s get-tuple-element(s), index=1  one = u32[] constant(1)  zero = u32[] "
        "constant(0)"
        "  ones = %1$s broadcast(one), dimensions={}  x = %1$s or(y, ones)"
        "  w = (%1$s, %1$s) reduce-window(x, y, one, zero),"
        " window={size=1x%2$ldx1 pad=0_0x%3$ld_0x0_0}, to_apply=compose"
        "  z = %1$s get-tuple-element(w), index=1  step = s32[] constant(1)  j = s32[] add(i, step)"
        "  ROOT r = (s32[], %1$s) tuple(j, z) }"
        "ENTRY e { x = %1$s parameter(0)  i = s32[] constant(0)  s = (s32[], %1$s) tuple(i, x)"
        "  w = (s32[], %1$s) while(s), condition=test, body=body"
        "  ROOT y = %1$s get-tuple-element(w), index=1 }",
        array, length, length - 1));
    assert_matches_reference(&run, 0);
    execution_release(&run);

    /* A scan of one value of the same size shows that the lines are long enough. */
    run = compile_for_test(
        cumulative("u64", "add", "0", long_lines[_i].outer, length, long_lines[_i].inner, false),
        (execute_options){0});
    ck_assert_int_ge(run.program->kernels.items[0]->layout->scan->look_back.levels,
                     long_lines[_i].levels);
    execution_release(&run);
}

/* The simulator reads its settings once, so the run with shuffled blocks is another process's. */
TEST(floats_repeat_whatever_the_order_of_blocks)
{
    enum { LENGTH = 100000, BYTES = 4 * LENGTH };
    const char *hlo = cumulative("f32", "add", "0", 1, LENGTH, 1, false);
    void *shuffled = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(shuffled != MAP_FAILED);
    const pid_t child = check_fork();
    if (child == 0) {
        setenv("HLO2PTX_SIM_SEED", "7", true);
        memcpy(shuffled, EXECUTE(hlo).results[0]->data, BYTES);
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    execution run = EXECUTE(hlo);
    ck_assert(run.program->kernels.items[0]->layout->scan->looks_back);
    ck_assert(memcmp(shuffled, run.results[0]->data, BYTES) == 0);
    execution_release(&run);
}

TEST(one_long_line_of_odd_length_has_wide_accesses)
{
    execution run = EXECUTE(cumulative("s32", "add", "0", 1, 200003, 1, false));
    ck_assert_int_ge(run.total.bytes_requested, 14 * run.total.accesses);
    assert_run(&run, 0, 1, INT64_C(8) * 200003, 0.01);
}

TEST(inputs_and_outputs_fuse)
{
    execution run = EXECUTE(
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
        "ENTRY e { x = bf16[7,3,1000] parameter(0)  w = f32[21] parameter(1)  i = f32[] constant(0)"
        "  wide = f32[7,3,1000] convert(x)  p = f32[7,3,1000] exponential(wide)"
        "  s = f32[7,3,1000] reduce-window(p, i), window={size=1x1x1000 pad=0_0x0_0x999_0},"
        " to_apply=sum  before = f32[7,3,1000] subtract(s, p)  flat = f32[21,1000] reshape(before)"
        "  limit = f32[21,1000] broadcast(w), dimensions={0}"
        "  scaled = f32[21,1000] multiply(flat, limit)"
        "  ROOT r = (f32[7,3,1000], f32[21,1000]) tuple(s, scaled) }");
    assert_run(&run, 1e-5, 1, 21000 * (2 + 4 + 4) + 21 * 4, 0);
}

TEST_LOOP(an_associative_scan_counts_its_carry_once, 2)
{
    execution run = EXECUTE(TEXT(
        "step { c = u32[] parameter(0)  d = u32[] parameter(1)  a = u32[] parameter(2)"
        "  b = u32[] parameter(3)  ac = u32[] multiply(a, c)  bc = u32[] multiply(b, c)"
        "  e = u32[] add(bc, d)  ROOT r = (u32[], u32[], u32[], u32[]) tuple(ac, e, ac, e) }"
        "ENTRY e { x = u32[900] parameter(0)  y = u32[900] parameter(1)  a = u32[] parameter(2)"
        "  b = u32[] parameter(3)  ROOT r = (u32[900], u32[900], u32[], u32[]) scan(x, y, a, b),"
        " dimensions={0}, num_carries=2, is_reverse=%s, is_associative=true, to_apply=step }",
        _i ? "true" : "false"));
    assert_matches_reference(&run, 0);
    ck_assert_int_le(run.total.launches, 3);
    execution_release(&run);
}

TEST(a_scan_between_two_reverses_is_one_launch)
{
    execution run = EXECUTE(
        "sum { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = s32[] add(a, b) }"
        "ENTRY e { x = s32[5,300] parameter(0)  i = s32[] constant(0)"
        "  r = s32[5,300] reverse(x), dimensions={1}"
        "  s = s32[5,300] reduce-window(r, i), window={size=1x300 pad=0_0x299_0}, to_apply=sum"
        "  ROOT y = s32[5,300] reverse(s), dimensions={1} }");
    assert_run(&run, 0, 1, 12000, 0);
}
