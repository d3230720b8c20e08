/* Operands that are copied as they are stored, and converted in registers. */
#include "tests/support/execute.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <string.h>

/* Weights w of type $T are made from q, with a scale s and a zero point z for each group of 32. */
#define SCALED "c = $T[$W] convert(q)  w = $T[$W] multiply(c, s)"
#define SHIFTED "c = $T[$W] convert(q)  d = $T[$W] subtract(c, z)  w = $T[$W] multiply(d, s)"
#define OFFSET "c = $T[$W] convert(q)  d = $T[$W] multiply(c, s)  w = $T[$W] add(d, z)"
#define IN_F32                                                                                \
    "c = f32[$W] convert(q)  t = f32[$W] convert(s)  d = f32[$W] multiply(c, t)  w = $T[$W] " \
    "convert(d)"
#define IN_F16                                                                                \
    "c = f16[$W] convert(q)  t = f16[$W] convert(s)  d = f16[$W] multiply(c, t)  w = $T[$W] " \
    "convert(d)"
#define PLAIN "w = $T[$W] convert(q)"

static const struct {
    const char *codes, *type, *formula;
} formulas[] = {
    {"s4", "bf16", SCALED},     {"u4", "f16", SHIFTED},       {"s8", "bf16", SCALED},
    {"u8", "bf16", PLAIN},      {"s8", "f16", OFFSET},        {"s4", "bf16", IN_F32},
    {"f8e4m3fn", "f16", PLAIN}, {"f4e2m1fn", "bf16", SCALED}, {"bf16", "bf16", OFFSET},
    {"u4", "bf16", IN_F16},
};

/* 224 lines and a depth of 160 are whole numbers of neither tiles nor steps. */
static const struct {
    const char *grouped, *groups, *kept, *flat, *depth;
} layouts[] = {
    {"5,32,224", "5,224", "0,2", "160,224", "0"},
    {"224,5,32", "224,5", "0,1", "224,160", "1"},
};

static const char *dequantising(size_t formula, int layout, const char *rows)
{
    const char *pattern = test_fill(
        test_memory(),
        "ENTRY e { x = $T[$M,160] parameter(0)  q = $Q[$W] parameter(1)"
        "  scales = $T[$G] parameter(2)  zeros = $T[$G] parameter(3)"
        "  s = $T[$W] broadcast(scales), dimensions={$K}"
        "  z = $T[$W] broadcast(zeros), dimensions={$K}  $F  y = $T[$L] reshape(w)"
        "  ROOT p = f32[224,$M] dot(y, x), lhs_contracting_dims={$D}, rhs_contracting_dims={1} }",
        "TMQWGKFLD", "$T", rows, formulas[formula].codes, "$W", layouts[layout].groups,
        layouts[layout].kept, formulas[formula].formula, layouts[layout].flat,
        layouts[layout].depth);
    return test_fill(test_memory(), pattern, "TW", formulas[formula].type, layouts[layout].grouped);
}

/* Sums of whole numbers are exact, so any misplaced code or scale shows. */
TEST_LOOP(raw_rows_equal_their_formula, 4 * COUNT_OF(formulas))
{
    const bool has_wgmma = _i / 2 % 2;
    ASSERT_MATCHES_REFERENCE(dequantising((size_t)_i / 4, _i % 2, "10"), 0,
                             has_wgmma ? "sm_90a" : "sm_80",
                             .config = has_wgmma ? "*wgmma*rows=raw*" : "*rows=raw*", .low = -8,
                             .high = 8, .whole_numbers = true);
}

static const char *const shared_configs[] = {
    "*tile=128x64x*rows=raw cluster=2*", "*wgmma tile=256x64x*rows=raw*",
    "*wgmma tile=128x256x*rows=raw*", "*unit=mma tile=128x64x*rows=raw split-k=*"};

TEST_EACH(raw_rows_suit_clusters_tall_tiles_and_splits, shared_configs)
{
    ASSERT_MATCHES_REFERENCE(dequantising(0, 0, "70"), 0, "sm_90a", .config = shared_configs[_i],
                             .low = -8, .high = 8, .whole_numbers = true);
}

/* The weights become the kernel's rows, so the results lie along those. */
TEST_LOOP(weights_on_the_right_are_raw_too, 2)
{
    const char *hlo = test_fill(
        test_memory(),
        "ENTRY e { x = bf16[16,1280] parameter(0)  q = $Q[10,128,256] parameter(1)"
        "  scales = bf16[10,256] parameter(2)  c = bf16[10,128,256] convert(q)"
        "  s = bf16[10,128,256] broadcast(scales), dimensions={0,2}"
        "  w = bf16[10,128,256] multiply(c, s)  y = bf16[1280,256] reshape(w)"
        "  ROOT p = bf16[16,256] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        "Q", _i ? "s8" : "s4");
    ASSERT_MATCHES_REFERENCE(hlo, 0, "sm_90a", .config = "*wgmma tile=128x64x128*rows=raw",
                             .low = -3, .high = 3, .whole_numbers = true);
}

static const char *const bytes[][2] = {
    {"s8", "bf16"}, {"u8", "bf16"}, {"s8", "f16"}, {"u8", "f16"}};

TEST_EACH(every_byte_is_widened_exactly, bytes)
{
    const char *hlo = test_fill(
        test_memory(),
        "ENTRY e { q = $Q[64,64] parameter(0)  w = $T[64,64] convert(q)  i = s32[64,64] iota(),"
        "  iota_dimension=0  j = s32[64,64] iota(), iota_dimension=1"
        "  same = pred[64,64] compare(i, j), direction=EQ  one = $T[64,64] convert(same)"
        "  ROOT p = f32[64,64] dot(w, one), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        "QT", bytes[_i][0], bytes[_i][1]);
    ASSERT_MATCHES_REFERENCE(hlo, 0, .config = "*rows=raw*",
                             .low = bytes[_i][0][0] == 's' ? -128 : 0,
                             .high = bytes[_i][0][0] == 's' ? 127 : 255);
}

static const char *const narrow_floats[] = {"f8e4m3fn", "f8e5m2", "f4e2m1fn"};

/* Each line has one code throughout, so that a NaN or an infinity reaches only its own sums. */
TEST_LOOP(every_narrow_float_is_widened_exactly, 4 * COUNT_OF(narrow_floats))
{
    const char *hlo = test_fill(
        test_memory(),
        "ENTRY e { q = $Q[256,64] parameter(0)  w = $T[256,64] convert(q)  x = $T[64,8] "
        "parameter(1)"
        "  ROOT p = f32[256,8] dot(w, x), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        "QT", narrow_floats[_i / 4], _i % 2 ? "f16" : "bf16");
    const hlo_shape *shape = test_parse(hlo)->entry->parameters.items[0]->shape;
    hlo_literal *codes = hlo_literal_create(test_memory(), shape);
    for (int64_t i = 0; i < hlo_element_count(shape); i++)
        hlo_literal_set_bits(codes, i, (uint64_t)i / 64 % (1U << hlo_type_bits(shape->type)));
    ASSERT_MATCHES_REFERENCE(hlo, 0, _i / 2 % 2 ? "sm_90a" : "sm_80", .config = "*rows=raw*",
                             .inputs = (const hlo_literal *[]){codes, NULL}, .low = 1, .high = 3,
                             .whole_numbers = true);
}

/* The reciprocal of the zeros that TMA puts past the depth is infinite. */
TEST(nothing_past_the_depth_reaches_a_sum)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { q = bf16[64,80] parameter(0)  y = bf16[80,64] parameter(1)"
        "  w = bf16[64,80] rsqrt(q)"
        "  ROOT p = f32[64,64] dot(w, y), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        1e-2, "sm_90a", .config = "*wgmma*rows=raw*", .low = 1, .high = 2);
}

TEST(large_quantised_weights_are_raw_and_use_packed_arithmetic)
{
    execution run = compile_for_test(
        "ENTRY e { x = bf16[16,4096] parameter(0)  q = s4[4096,8192] parameter(1)"
        "  w = bf16[4096,8192] convert(q)"
        "  ROOT p = bf16[16,8192] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        (execute_options){.architecture = "sm_90a"});
    ck_assert_int_eq(run.program->kernels.count, 1);
    ck_assert_ptr_nonnull(strstr(run.ptx, "fma.rn.bf16x2"));
    execution_release(&run);
}

static const char *const centred[][3] = {{"u4", "bf16", "s4"}, {"s4", "bf16", "u4"},
                                         {"u8", "f16", "u8"},  {"s8", "f16", "s8"},
                                         {"u4", "bf16", "u8"}, {"u4", "f16", "s16"}};

/* The last two zero points are too large to be taken off together with the widening. */
TEST_EACH(integer_zero_points_are_taken_off_exactly, centred)
{
    const char *hlo = test_fill(
        test_memory(),
        "ENTRY e { q = $Q[64,128] parameter(0)  zeros = $Z[128] parameter(1)"
        "  c = $T[64,128] convert(q)  t = $T[128] convert(zeros)"
        "  z = $T[64,128] broadcast(t), dimensions={1}  w = $T[64,128] subtract(c, z)"
        "  i = s32[64,64] iota(), iota_dimension=0  j = s32[64,64] iota(), iota_dimension=1"
        "  same = pred[64,64] compare(i, j), direction=EQ  one = $T[64,64] convert(same)"
        "  ROOT p = f32[128,64] dot(w, one), lhs_contracting_dims={0}, rhs_contracting_dims={0} }",
        "QTZ", centred[_i][0], centred[_i][1], centred[_i][2]);
    ASSERT_MATCHES_REFERENCE(hlo, 0, .config = "*rows=raw*", .low = -2000, .high = 2000);
}
