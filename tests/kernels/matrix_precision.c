/* Which products may lose precision, and that those which do are not biased by it. */
#include "passes/convolution/forms.h"
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DOT(left, right) \
    "dot(x, y), lhs_contracting_dims={" left "}, rhs_contracting_dims={" right "}"
#define SQUARES "x = f32[128,128] parameter(0)  y = f32[128,128] parameter(1)"
#define IMAGES(kernel) "x = f32[2,16,16,32] parameter(0)  y = f32[" kernel "] parameter(1)"
#define CONVOLVE(labels) \
    "convolution(x, y), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_" labels "->b01f"

/* On sm_90a the first two take TMA. The next three take cp.async, for the rows and then for the
 * columns. The rest are computed, copied in narrow pieces, and complex. */
static const struct {
    const char *operands, *shape, *product;
} paths[] = {
    {SQUARES, "f32[128,128]", DOT("1", "1")},
    {SQUARES, "f32[128,128]", DOT("0", "1")},
    {IMAGES("3,3,32,64"), "f32[2,16,16,64]", CONVOLVE("01io")},
    {IMAGES("64,3,3,32"), "f32[2,16,16,64]", CONVOLVE("o01i")},
    {"x = f32[128,384] parameter(0)  b = f32[128,380] parameter(1)  zero = f32[] constant(0)"
     "  y = f32[128,384] pad(b, zero), padding=0_0x4_0",
     "f32[128,128]", DOT("1", "1")},
    {"a = f32[128,128] parameter(0)  x = f32[128,128] abs(a)  y = f32[128,128] parameter(1)",
     "f32[128,128]", DOT("1", "0")},
    {"x = f32[128,131] parameter(0)  y = f32[131,128] parameter(1)", "f32[128,128]", DOT("1", "0")},
    {"a = f32[128,128] parameter(0)  b = f32[128,128] parameter(1)  x = c64[128,128] complex(a, b)"
     "  n = f32[128,128] negate(a)  y = c64[128,128] complex(b, n)",
     "c64[128,128]", DOT("1", "0")},
};

/* Truncating one operand in [1, 2) would take 3.3e-4 from the mean. */
TEST_LOOP(tf32_has_no_bias_in_the_mean, 2 * COUNT_OF(paths))
{
    arena *memory = arena_create();
    const char *hlo =
        test_fill(memory,
                  "ENTRY e { $O  p = $S $P  q = $S $P, operand_precision={highest,highest}"
                  "  a0 = $R real(p)  a1 = $R real(q)  ROOT r = ($R, $R) tuple(a0, a1) }",
                  "OSPR", paths[_i / 2].operands, paths[_i / 2].shape, paths[_i / 2].product,
                  arena_format(memory, "f32%s", paths[_i / 2].shape + 3));
    execution run =
        EXECUTE(hlo, _i % 2 ? "sm_90a" : "sm_80", .tile = {64, 64}, .low = 1, .high = 2);
    ck_assert_ptr_nonnull(strstr(run.ptx, "tf32.tf32"));
    const int64_t count = hlo_element_count(run.results[0]->shape);
    double bias = 0;
    for (int64_t i = 0; i < count; i++) {
        const double error =
            hlo_literal_real(run.results[0], i) / hlo_literal_real(run.results[1], i) - 1;
        ck_assert_double_lt(fabs(error), 2e-4);
        bias += error / (double)count;
    }
    ck_assert_double_lt(fabs(bias), 2e-5);
    execution_release(&run);
    arena_destroy(memory);
}

/* The tiles for a few vectors have the deepest steps. */
TEST(f8_sums_are_short_in_every_tile)
{
    execution run =
        EXECUTE("ENTRY e { x = f8e4m3fn[64,2048] parameter(0)  y = f8e4m3fn[16,2048] parameter(1)"
                "  p = f32[64,16] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
                "  a = f64[64,2048] convert(x)  b = f64[16,2048] convert(y)"
                "  q = f64[64,16] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
                "  ROOT r = (f32[64,16], f64[64,16]) tuple(p, q) }",
                "sm_90a", .tile = {64, 16}, .low = 0.5, .high = 2);
    ck_assert_ptr_nonnull(strstr(run.ptx, "m64n16k32.f32.e4m3.e4m3"));
    for (int64_t i = 0; i < hlo_element_count(run.results[0]->shape); i++)
        ck_assert_double_eq_tol(
            hlo_literal_real(run.results[0], i) / hlo_literal_real(run.results[1], i), 1, 1e-3);
    execution_release(&run);
}

/* The root mean square and the mean of the relative errors of a product at `highest`. */
static void errors_at_highest(const char *architecture, const char *config, double low,
                              double errors[2])
{
    execution run = EXECUTE(
        "ENTRY e { x = f32[64,512] parameter(0)  y = f32[512,64] parameter(1)"
        "  p = f32[64,64] " DOT(
            "1", "0") ", operand_precision={highest,highest}"
                      "  a = f64[64,512] convert(x)  b = f64[512,64] convert(y)"
                      "  q = f64[64,64] dot(a, b), lhs_contracting_dims={1},"
                      "  rhs_contracting_dims={0}  ROOT r = (f32[64,64], f64[64,64]) tuple(p, q) }",
        architecture, .config = config, .low = low, .high = 2);
    double squares = 0, sum = 0, size = 0;
    for (int64_t i = 0; i < 64L * 64; i++) {
        const double exact = hlo_literal_real(run.results[1], i);
        const double error = hlo_literal_real(run.results[0], i) - exact;
        squares += error * error;
        sum += error * exact;
        size += exact * exact;
    }
    errors[0] = sqrt(squares / size);
    errors[1] = sum / size;
    execution_release(&run);
}

TEST_LOOP(six_bf16_products_are_as_accurate_as_multiply_adds, 4)
{
    const char *architecture = _i % 2 ? "sm_90a" : "sm_80";
    double split[2], plain[2];
    errors_at_highest(architecture, "*unit=mma tile=64x64x16 warps=2x2 stages=4", _i / 2 ? 1 : -2,
                      split);
    errors_at_highest(architecture, "*unit=fma tile=32x32x16 warps=2x4 stages=4", _i / 2 ? 1 : -2,
                      plain);
    ck_assert_double_lt(split[0], plain[0]);
    ck_assert_double_lt(fabs(split[1]), 0x1p-22);
}

/* Either operand may be the one-hot matrix. */
TEST_LOOP(six_bf16_products_select_every_bit, 4)
{
    ASSERT_MATCHES_REFERENCE(
        test_fill(
            test_memory(),
            "ENTRY e { v = f32[128,128] parameter(0)  i = s32[128,128] iota(), iota_dimension=0"
            "  j = s32[128,128] iota(), iota_dimension=1"
            "  k = s32[128,128] reverse(j), dimensions={1}"
            "  same = pred[128,128] compare(i, k), direction=EQ  h = f32[128,128] convert(same)"
            "  ROOT p = f32[128,128] dot($O), lhs_contracting_dims={1}, rhs_contracting_dims={0},"
            "  operand_precision={highest,highest} }",
            "O", _i / 2 ? "v, h" : "h, v"),
        0, _i % 2 ? "sm_90a" : "sm_80", .config = "*unit=mma*");
}

TEST(six_bf16_products_lose_only_the_bits_below_the_least_bf16)
{
    enum { SIZE = 128 };
    execution run = EXECUTE(
        "ENTRY e { v = f32[128,128] parameter(0)  i = s32[128,128] iota(), iota_dimension=0"
        "  j = s32[128,128] iota(), iota_dimension=1"
        "  k = s32[128,128] reverse(j), dimensions={1}"
        "  same = pred[128,128] compare(i, k), direction=EQ  h = f32[128,128] convert(same)"
        "  ROOT p = f32[128,128] dot(v, h), lhs_contracting_dims={1}, rhs_contracting_dims={0},"
        "  operand_precision={highest,highest} }",
        "sm_90a", .config = "*unit=mma*", .low = -0x1p-115, .high = 0x1p-115);
    for (int64_t i = 0; i < (int64_t)SIZE * SIZE; i++) {
        const double selected = hlo_literal_real(run.inputs[0], i ^ (SIZE - 1));
        ck_assert(hlo_literal_real(run.results[0], i) == trunc(selected / 0x1p-133) * 0x1p-133);
    }
    execution_release(&run);
}

/* The other operand is whole, so its rest is zero. */
TEST(six_bf16_products_keep_infinities_and_the_largest_numbers)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { a = f32[128,124] parameter(0)  y = f32[128,128] parameter(1)"
        "  c = f32[4,4] constant({{inf,0,0,0},{0,-inf,0,0},{0,0,3.40282347e38,0},{0,0,0,nan}})"
        "  zero = f32[] constant(0)  b = f32[128,4] pad(c, zero), padding=0_124x0_0"
        "  x = f32[128,128] concatenate(b, a), dimensions={1}"
        "  ROOT p = f32[128,128] " DOT("1", "0") ", operand_precision={highest,highest} }",
        1e-6, .config = "*unit=mma*", .low = -1, .high = 1, .whole_numbers = true);
}

/* TMA and the conversion instruction must break ties alike, or copies of a product would differ. */
TEST(every_path_rounds_a_tie_the_same_way)
{
    execution run = EXECUTE(
        "ENTRY e { x = f32[128,128] parameter(0)  y = f32[128,128] parameter(1)  p = "
        "f32[128,128] " DOT(
            "1",
            "1") "  a = f32[128,128] abs(x)  b = f32[128,128] abs(y)"
                 "  q = f32[128,128] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={1}"
                 "  ROOT r = (f32[128,128], f32[128,128]) tuple(p, q) }",
        "sm_90a", .config = "*tile=64x64x*stages=?", .low = 2048, .high = 4095,
        .whole_numbers = true);
    ck_assert_ptr_nonnull(strstr(run.ptx, "cp.async.bulk.tensor"));
    ck_assert_ptr_nonnull(strstr(run.ptx, "cvt.rn.tf32.f32"));
    ck_assert(hlo_literal_equal(run.results[0], run.results[1]));
    execution_release(&run);
}

static const struct {
    const char *features, *precision;
    bool is_exact, takes_tf32;
} heads[] = {{"32", "default", false, true},
             {"20", "default", false, false},
             {"32", "highest", false, false},
             {"32", "default", true, false}};

TEST_EACH(few_output_features_take_tf32_with_fusion_only_if_they_do_without, heads)
{
    const char *hlo =
        test_fill(test_memory(),
                  "ENTRY e { x = f32[8,4096,$F] parameter(0)  y = f32[3,$F,3] parameter(1)"
                  "  ROOT p = f32[8,4096,3] convolution(x, y), window={size=3 pad=1_1},"
                  "  dim_labels=b0f_0io->b0f, operand_precision={$P,$P} }",
                  "FP", heads[_i].features, heads[_i].precision);
    const execute_options both[] = {
        {.fusion = FUSION_OFF, .exact = heads[_i].is_exact},
        {.forms = 1U << FORM_TAPS_AS_FEATURES, .exact = heads[_i].is_exact}};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        execution run = compile_for_test(hlo, both[i]);
        ck_assert_int_eq(strstr(run.ptx, "tf32") != NULL, heads[_i].takes_tf32);
        execution_release(&run);
    }
}

/* A trip of the first has 2^16 multiply-adds, and all of them together 2^22. One of the second has
 * enough of those, but a single row. */
static const struct {
    int trips, rows, width;
} scans[] = {{64, 16, 64}, {8, 1, 1456}};

TEST_EACH(small_products_keep_all_of_f32_when_a_loop_is_batched, scans)
{
#define STATE "(s32[], f32[$T,$R,$W], f32[$W,$W], f32[$R,$W])"
    static const char scan[] =
        "goes_on { s = " STATE " parameter(0)  t = s32[] get-tuple-element(s), index=0"
        "  n = s32[] constant($T)  ROOT c = pred[] compare(t, n), direction=LT }\n"
        "trip { s = " STATE " parameter(0)  t = s32[] get-tuple-element(s), index=0"
        "  xs = f32[$T,$R,$W] get-tuple-element(s), index=1"
        "  y = f32[$W,$W] get-tuple-element(s), index=2"
        "  h = f32[$R,$W] get-tuple-element(s), index=3"
        "  zero = s32[] constant(0)  one = s32[] constant(1)  next = s32[] add(t, one)"
        "  at = f32[1,$R,$W] dynamic-slice(xs, t, zero, zero), dynamic_slice_sizes={1,$R,$W}"
        "  x = f32[$R,$W] reshape(at)"
        "  p = f32[$R,$W] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  m = f32[$R,$W] maximum(h, p)  ROOT r = " STATE " tuple(next, xs, y, m) }\n"
        "ENTRY e { xs = f32[$T,$R,$W] parameter(0)  y = f32[$W,$W] parameter(1)"
        "  h = f32[$R,$W] parameter(2)  zero = s32[] constant(0)"
        "  s = " STATE " tuple(zero, xs, y, h)"
        "  w = " STATE " while(s), condition=goes_on, body=trip"
        "  ROOT r = f32[$R,$W] get-tuple-element(w), index=3 }";
    arena *memory = arena_create();
    const int trips = scans[_i].trips, rows = scans[_i].rows, width = scans[_i].width;
    execution run =
        EXECUTE(test_fill(memory, scan, "TRW", arena_format(memory, "%d", trips),
                          arena_format(memory, "%d", rows), arena_format(memory, "%d", width)));
    ck_assert_int_ge(hlo_element_count(run.program->kernels.items[0]->fusion->shape),
                     trips * rows * width);
    assert_matches_reference(&run, 2e-5);
    execution_release(&run);
    arena_destroy(memory);
}

/* Tensor cores would truncate each partial sum, and lose 1e-5 of the whole. */
TEST_LOOP(an_exact_product_of_narrow_floats_rounds_its_sums, 2)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { x = f16[16,1000] parameter(0)  y = f16[1000,16] parameter(1)"
        "  ROOT p = f32[16,16] " DOT("1", "0") " }",
        2.5e-6, _i ? "sm_90a" : "sm_80", .exact = true, .low = 1, .high = 2);
}

/* 2^24, and 15 halves. An A100 aligns its terms to 24 bits, and an H100 to 25. */
TEST_LOOP(other_products_are_truncated_as_the_simulated_device_does, 2)
{
    setenv("HLO2PTX_SIM_ARCH", _i ? "sm_90" : "sm_80", 1);
    execution run = EXECUTE(
        "ENTRY e { a = f16[16,16] parameter(0)"
        "  u = f16[16] constant({4096,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1})"
        "  v = f16[16] constant({4096,0.5,0.5,0.5,0.5,0.5,0.5,0.5,"
        "0.5,0.5,0.5,0.5,0.5,0.5,0.5,0.5})"
        "  us = f16[16,16] broadcast(u), dimensions={1}  x = f16[16,16] multiply(a, us)"
        "  y = f16[16,16] broadcast(v), dimensions={1}  ROOT p = f32[16,16] " DOT("1", "1") " }",
        .low = 1, .high = 1);
    ck_assert_double_eq(hlo_literal_real(run.results[0], 0), 0x1p24 + (_i ? 6 : 0));
    execution_release(&run);
}

static const char *const widened_bytes[] = {
    "ENTRY e { a = u8[64,96] parameter(0)  b = s8[96,64] parameter(1)  x = s32[64,96] convert(a)"
    "  y = s32[96,64] convert(b)  ROOT p = s32[64,64] " DOT("1", "0") " }",
    "ENTRY e { a = u8[2,9,9,32] parameter(0)  b = s8[3,3,32,32] parameter(1)  x = s32[2,9,9,32] "
    "convert(a)"
    "  y = s32[3,3,32,32] convert(b)  ROOT p = s32[2,9,9,32] " CONVOLVE("01io") " }",
};

TEST_EACH(widened_bytes_of_either_sign_take_the_tensor_cores, widened_bytes)
{
    execution run =
        EXECUTE(widened_bytes[_i], .low = -128, .high = 127, .config = "gemm unit=mma *");
    assert_matches_reference(&run, 0);
    execution_release(&run);
}

TEST(widened_operands_keep_the_highest_precision_that_they_ask_for)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { a = f16[16,1000] parameter(0)  b = f16[1000,16] parameter(1)"
        "  x = f32[16,1000] convert(a)  y = f32[1000,16] convert(b)"
        "  ROOT p = f32[16,16] " DOT("1", "0") ", operand_precision={highest,highest} }",
        2.5e-6, .low = 1, .high = 2);
}
