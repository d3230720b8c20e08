/* Reduces in a product's epilogue. */
#include "hlo/number.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <string.h>

#define SUM "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }\n"
#define ARGMIN                                                                                   \
    "argmin { a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)"            \
    "  j = s32[] parameter(3)  less = pred[] compare(a, b), direction=LT"                        \
    "  same = pred[] compare(a, b), direction=EQ  early = pred[] compare(i, j), direction=LT"    \
    "  tie = pred[] and(same, early)  wins = pred[] or(less, tie)  v = f32[] select(wins, a, b)" \
    "  k = s32[] select(wins, i, j)  ROOT r = (f32[], s32[]) tuple(v, k) }\n"
#define PRODUCT                                                                            \
    "x = bf16[$M,16] parameter(0)  y = bf16[16,$N] parameter(1)  r = f32[$N] parameter(2)" \
    "  p = f32[$M,$N] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}"       \
    "  b = f32[$M,$N] broadcast(r), dimensions={1}  d = f32[$M,$N] subtract(b, p)"

static const char nearest[] = ARGMIN
    "ENTRY e { " PRODUCT "  at = s32[$M,$N] iota(), iota_dimension=1"
    "  far = f32[] constant(inf)  zero = s32[] constant(0)"
    "  ROOT m = (f32[$M], s32[$M]) reduce(d, at, far, zero), dimensions={1}, to_apply=argmin }";

static const char nearest_and_all[] = ARGMIN
    "ENTRY e { " PRODUCT "  at = s32[$M,$N] iota(), iota_dimension=1"
    "  far = f32[] constant(inf)  zero = s32[] constant(0)"
    "  m = (f32[$M], s32[$M]) reduce(d, at, far, zero), dimensions={1}, to_apply=argmin"
    "  i = s32[$M] get-tuple-element(m), index=1  ROOT t = (f32[$M,$N], s32[$M]) tuple(d, i) }";

static const char with_column_sums[] =
    SUM "ENTRY e { " PRODUCT "  zero = f32[] constant(0)"
        "  s = f32[$N] reduce(d, zero), dimensions={0}, to_apply=sum"
        "  ROOT t = (f32[$M,$N], f32[$N]) tuple(d, s) }";

/* As a program may write it, with an initial value that must count once. */
static const char with_sums_of_heads[] =
    SUM "ENTRY e { " PRODUCT "  h = f32[$M,8,32] reshape(d)  five = f32[] constant(5)"
        "  s = f32[$M,8] reduce(h, five), dimensions={2}, to_apply=sum"
        "  ROOT t = (f32[$M,$N], f32[$M,8]) tuple(d, s) }";

/* A norm of the rows, whose scale multiplies `what`: they, or the next product of them. */
#define WITH_SCALE_OF(what)                                                                   \
    SUM "ENTRY e { " PRODUCT "  square = f32[$M,$N] multiply(d, d)  zero = f32[] constant(0)" \
        "  s = f32[$M] reduce(square, zero), dimensions={1}, to_apply=sum"                    \
        "  w = f32[$N,16] parameter(3)  a = f32[$M,$N] abs(d)"                                \
        "  next = f32[$M,16] dot(d, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} " what

static const char scaled_later[] = WITH_SCALE_OF(
    "scale = f32[$M,16] broadcast(s), dimensions={0}  ROOT m = f32[$M,16] add(next, scale) }");
static const char scaled_at_once[] = WITH_SCALE_OF(
    "scale = f32[$M,$N] broadcast(s), dimensions={0}  ROOT m = f32[$M,$N] add(a, scale) }");

/* Orin's memory is slow enough for small arrays to be worth cutting. None fills its last tiles. */
static const struct {
    const char *pattern, *rows, *columns, *architecture;
    int launches;
} cases[] = {
    {nearest, "1000", "320", "sm_87", 2},
    {nearest, "1000", "304", "sm_87", 2},
    {nearest_and_all, "2000", "320", "sm_87", 2},
    {scaled_later, "1000", "320", "sm_87", 2},
    {with_column_sums, "1008", "300", "sm_87", 2},
    {with_sums_of_heads, "1000", "256", "sm_87", 1},
    {with_sums_of_heads, "200", "256", "sm_90a", 1},
};

TEST_EACH(a_reduce_starts_in_the_epilogue, cases)
{
    execution run = EXECUTE(
        test_fill(test_memory(), cases[_i].pattern, "MN", cases[_i].rows, cases[_i].columns),
        cases[_i].architecture, .low = -4, .high = 4, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, cases[_i].launches);
    bool has_reduce = false;
    HLO_FOR_EACH_INSTRUCTION (each, run.program->kernels.items[0]->fusion->called.items[0])
        has_reduce |= each->opcode == HLO_REDUCE;
    ck_assert(has_reduce && strstr(run.program->kernels.items[0]->name, "gemm"));
    execution_release(&run);
}

/* A warp has one, three and four runs of each row, and two or four rows for each lane. */
static const struct {
    const char *architecture, *config;
} in_fragments[] = {{"sm_80", "*tile=128x128x*warps=2x2*"},
                    {"sm_90a", "*tile=128x192x* stages=?"},
                    {"sm_90a", "*tile=128x256x* stages=?"}};

TEST_EACH(sums_that_are_only_reduced_are_never_staged, in_fragments)
{
    execution run = EXECUTE(
        test_fill(test_memory(),
                  ARGMIN
                  "ENTRY e { " PRODUCT "  h = f32[$M,5,64] reshape(d)"
                  "  at = s32[$M,5,64] iota(), iota_dimension=2"
                  "  far = f32[] constant(inf)  zero = s32[] constant(0)"
                  "  ROOT m = (f32[$M,5], s32[$M,5]) reduce(h, at, far, zero), dimensions={2},"
                  "  to_apply=argmin }",
                  "MN", "1500", "320"),
        in_fragments[_i].architecture, .config = in_fragments[_i].config, .low = -4, .high = 4,
        .whole_numbers = true);
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.launches, 1);
    ck_assert_ptr_null(strstr(run.ptx, "st.shared"));
    execution_release(&run);
}

/* A part's sum is up to 4096, which bf16 would round. */
TEST(a_sum_of_narrow_floats_is_still_rounded_once)
{
    execution run = EXECUTE(
        "sum { a = bf16[] parameter(0)  b = bf16[] parameter(1)  ROOT c = bf16[] add(a, b) }\n"
        "ENTRY e { x = bf16[1024,16] parameter(0)  y = bf16[16,512] parameter(1)"
        "  p = bf16[1024,512] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  zero = bf16[] constant(0)  s = bf16[512] reduce(p, zero), dimensions={0}, to_apply=sum"
        "  ROOT t = (bf16[1024,512], bf16[512]) tuple(p, s) }",
        "sm_87", .low = -4, .high = 4, .whole_numbers = true);
    ck_assert_int_eq(run.program->kernels.items[0]->output_count, 2);
    for (int64_t column = 0; column < 512; column++) {
        double sum = 0;
        for (int64_t row = 0; row < 1024; row++)
            sum += hlo_literal_real(run.results[0], row * 512 + column);
        ck_assert_uint_eq(hlo_literal_bits(run.results[1], column),
                          hlo_float_encode(HLO_BF16, sum));
    }
    execution_release(&run);
}

TEST(a_norm_that_has_its_rows_at_hand_takes_its_own_statistics)
{
    execution run = compile_for_test(test_fill(test_memory(), scaled_at_once, "MN", "8192", "1024"),
                                     (execute_options){.architecture = "sm_90a"});
    ck_assert_int_eq(run.program->kernels.count, 2);
    ck_assert_int_eq(run.program->kernels.items[0]->output_count, 1);
    execution_release(&run);
}

TEST(distances_are_never_stored)
{
    execution run = compile_for_test(test_fill(test_memory(), nearest, "MN", "65536", "1024"),
                                     (execute_options){.architecture = "sm_90a"});
    ck_assert_int_le(run.program->workspace_bytes, 65536 * 1024 / 64 * 8);
    execution_release(&run);
}
