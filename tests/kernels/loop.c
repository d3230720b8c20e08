#include "hlo/query.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"

#include <string.h>

TEST(an_odd_size_is_one_launch_of_wide_accesses)
{
    execution run = EXECUTE("ENTRY e { x = f32[7,1001] parameter(0)  y = f32[7,1001] parameter(1)"
                            "  t = f32[7,1001] tanh(x)  ROOT r = f32[7,1001] multiply(t, y) }");
    assert_matches_reference(&run, 1e-6);
    ck_assert_int_eq(run.total.launches, 1);
    ck_assert_int_eq(run.total.bytes_moved, 3 * 7007 * 4);
    ck_assert_int_eq(run.total.accesses, 3 * (7007 / 4 + 7007 % 4));
    execution_release(&run);
}

/* The smallest device, so that small arrays fill it. Each has its most bytes asked for each moved.
 */
static const struct {
    const char *hlo;
    double rereading;
} stacked[] = {
    {"ENTRY e { x = u8[2,65536,3] parameter(0)  f = bf16[2,65536,3] convert(x)"
     "  ROOT t = bf16[2,3,65536] transpose(f), dimensions={0,2,1} }",
     1},
    {"ENTRY e { x = f32[3,32768] parameter(0)"
     "  ROOT t = f32[32768,3] transpose(x), dimensions={1,0} }",
     1},
    {"ENTRY e { x = f32[512,256] parameter(0)"
     "  a = f32[1,256] slice(x), slice={[511:512], [0:256]}"
     "  b = f32[511,256] slice(x), slice={[0:511], [0:256]}"
     "  down = f32[512,256] concatenate(a, b), dimensions={0}"
     "  c = f32[511,256] slice(x), slice={[1:512], [0:256]}"
     "  d = f32[1,256] slice(x), slice={[0:1], [0:256]}"
     "  up = f32[512,256] concatenate(c, d), dimensions={0}"
     "  s = f32[512,256] add(down, up)  ROOT r = f32[512,256] subtract(s, x) }",
     1.25},
};

TEST_EACH(a_stack_of_vectors_shares_its_wide_reads, stacked)
{
    execution run = EXECUTE(stacked[_i].hlo, .architecture = "sm_87");
    assert_matches_reference(&run, 1e-6);
    ck_assert_int_eq(run.total.launches, 1);
    ck_assert_int_ge(run.total.bytes_requested, 12 * run.total.accesses);
    ck_assert_int_le(run.total.bytes_requested,
                     stacked[_i].rereading * (double)run.total.bytes_moved);
    execution_release(&run);
}

TEST(indices_are_as_wide_as_the_array_needs)
{
    static const char pattern[] =
        "ENTRY e { i = s64[$N] iota(), iota_dimension=0  r = s64[$N] reverse(i), dimensions={0}"
        "  ROOT last = s64[5] slice(r), slice={[0:$N:$S]} }";
    execution run = EXECUTE(test_fill(test_memory(), pattern, "NS", "10000000000", "2000000000"));
    ck_assert_int_eq(hlo_literal_integer(run.results[0], 0), 9999999999);
    ck_assert_int_eq(hlo_literal_integer(run.results[0], 4), 1999999999);
    execution_release(&run);
}

/* With an update of one element, the starts appear only in the condition that it is the one. */
TEST(every_start_of_a_fused_update_is_traced)
{
    ASSERT_MATCHES_REFERENCE("add { a = s32[] parameter(0) "
                             "b = s32[] parameter(1) "
                             "ROOT c = s32[] add(a,b) } "
                             "ENTRY e { "
                             "x = s32[64,256] parameter(0) "
                             "i = s32[] parameter(1) "
                             "v = s32[1,1] parameter(2) "
                             "z = s32[] constant(0) "
                             "m = s32[64] reduce(x,z), dimensions={1}, to_apply=add "
                             "b = s32[64,256] broadcast(m), dimensions={0} "
                             "y = s32[64,256] subtract(x,b) "
                             "m0 = s32[1] slice(m), slice={[0:1]} "
                             "s = s32[] reshape(m0) "
                             "k = s32[] constant(255) "
                             "j = s32[] and(s,k) "
                             "ROOT d = s32[64,256] dynamic-update-slice(y, v, i, j) "
                             "} ",
                             0, .low = 0, .high = 1);
}

TEST(nested_concatenations_make_no_exponential_code)
{
    text body = {.memory = test_memory()};
    int size = 1;
    for (int i = 0; i < 14; i++, size *= 2)
        text_format(
            &body,
            "r%d = f32[%d,1] reshape(x%d)  a%d = f32[%d,1] negate(r%d)"
            "  b%d = f32[%d,1] abs(r%d)  c%d = f32[%d,2] concatenate(a%d, b%d), dimensions={1}"
            "  x%d = f32[%d] reshape(c%d)\n",
            i, size, i, i, size, i, i, size, i, i, size, i, i, i + 1, 2 * size, i);
    execution run = EXECUTE(arena_format(test_memory(), "ENTRY e { x0 = f32[1] parameter(0)  %s }",
                                         text_string(&body)));
    assert_matches_reference(&run, 0);
    ck_assert_int_lt(strlen(run.ptx), 200000);
    execution_release(&run);
}

static const struct {
    const char *divisor;
    bool is_exact, is_rough;
} divisions[] = {
    {"e = f32[999] exponential(x)  d = f32[999] add(one, e)", false, true},
    {"e = f32[999] exponential(x)  d = f32[999] add(one, e)", true, false},
    {"e = f32[999] abs(x)  d = f32[999] add(one, e)", false, false},
};

TEST_EACH(only_a_sum_of_exponentials_is_divided_by_roughly, divisions)
{
    execution run = EXECUTE(test_fill(test_memory(),
                                      "x = f32[999] parameter(0)  c = f32[] constant(1)  one = "
                                      "f32[999] broadcast(c), dimensions={}"
                                      "  $D  ROOT r = f32[999] divide(x, d)",
                                      "D", divisions[_i].divisor),
                            .exact = divisions[_i].is_exact, .low = -100, .high = 100);
    assert_matches_reference(&run, 1e-6);
    ck_assert_int_eq(strstr(run.ptx, "div.full.f32") != NULL, divisions[_i].is_rough);
    execution_release(&run);
}

static const struct {
    const char *uses;
    bool is_coarse;
} sigmoids[] = {
    {"m = f32[999] multiply(x, s)  ROOT r = bf16[999] convert(m)", true},
    {"ROOT r = f16[999] convert(s)", true},
    {"ROOT m = f32[999] multiply(x, s)", false},
    {"m = f32[999] subtract(one, s)  ROOT r = bf16[999] convert(m)", false},
};

TEST_EACH(a_sigmoid_is_coarse_only_if_a_rounding_hides_that, sigmoids)
{
    execution run = EXECUTE(
        test_fill(test_memory(),
                  "x = f32[999] parameter(0)  c = f32[] constant(1)"
                  "  one = f32[999] broadcast(c), dimensions={}  s = f32[999] logistic(x)  $U",
                  "U", sigmoids[_i].uses),
        .low = -100, .high = 100);
    assert_matches_reference(&run, strstr(sigmoids[_i].uses, "16") ? 0x1p-7 : 1e-6);
    bool is_coarse = false;
    HLO_FOR_EACH_INSTRUCTION (each, run.program->kernels.items[0]->fusion->called.items[0])
        is_coarse |= hlo_is_coarse(each);
    ck_assert_int_eq(is_coarse, sigmoids[_i].is_coarse);
    execution_release(&run);
}

/* Its rows' neighbours are in L1, but each plane would come from L2 once for every tap. */
TEST(a_stencil_is_tiled_across_its_planes)
{
    text body = {.memory = test_memory()};
    text_append(&body, "x = f32[264,264,256] parameter(0)"
                       "  s0 = f32[256,256,256] slice(x), slice={[4:260], [4:260], [0:256]}");
    for (int i = 1; i <= 16; i++) {
        const int shift = (i - 1) % 8 + ((i - 1) % 8 >= 4);
        const int plane = i <= 8 ? shift : 4, row = i <= 8 ? 4 : shift;
        text_format(&body,
                    "  t%d = f32[256,256,256] slice(x), slice={[%d:%d], [%d:%d], [0:256]}"
                    "  s%d = f32[256,256,256] add(s%d, t%d)",
                    i, plane, plane + 256, row, row + 256, i, i - 1, i);
    }
    execution run = compile_for_test(text_string(&body), (execute_options){"sm_90a"});
    ck_assert_int_eq(run.program->kernels.items[0]->config.stride, 256 * 256);
    execution_release(&run);
}

/* $D stands for 62 dimensions of size 1. */
static const char *const at_the_greatest_rank[] = {
    "x = c64[$D3,4] parameter(0)  ROOT r = c64[$D3,4] multiply(x, x)",
    "x = f32[$D3,4] parameter(0)  ROOT r = c64[$D3,3] fft(x), fft_type=RFFT, fft_length={4}",
};

TEST_EACH(lowering_has_room_for_its_own_dimensions, at_the_greatest_rank)
{
    text ones = {.memory = test_memory()};
    for (int i = 2; i < HLO_MAX_GIVEN_RANK; i++)
        text_append(&ones, "1,");
    ASSERT_MATCHES_REFERENCE(
        test_fill(test_memory(), at_the_greatest_rank[_i], "D", text_string(&ones)), 1e-5);
}
