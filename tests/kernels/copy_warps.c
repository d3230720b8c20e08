/* Products whose operands copy warps bring to wgmma. */
#include "tests/kernels/convolution_sketch.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <string.h>

static const tile_size tiles[] = {{128, 192}, {128, 128}, {256, 64}, {128, 64},
                                  {64, 128},  {64, 64},   {128, 96}, {64, 32}};

/* Neither side has a multiple of 16 bytes of features, so some operand needs them in any layout. */
static const char *draw_odd_convolution(drawing *draw, const char *type, int layout)
{
    sketch drawn = {.type = type, .rank = PICK(draw, 1, 2, 2), .groups = PICK(draw, 1, 1, 1, 2)};
    drawn.is_gradient = layout >= 4;
    label(draw->memory, &drawn, layouts[layout]);
    size_features(&drawn, 2 + below(draw, 3), PICK(draw, 18, 31, 34, 66), PICK(draw, 34, 45, 70));
    for (int i = 0; i < drawn.rank; i++) {
        const int size = drawn.sizes[0]['0' + i] = (drawn.rank > 1 ? 7 : 70) + below(draw, 4);
        const int taps = 1 + below(draw, 3), stride = PICK(draw, 1, 1, 2);
        drawn.axes[i].low = below(draw, 2);
        drawn.axes[i].high = below(draw, 2);
        drawn.axes[i].stride = drawn.is_gradient ? 1 : stride;
        drawn.axes[i].dilation = drawn.is_gradient ? stride : 1;
        drawn.axes[i].base_dilation = drawn.is_gradient ? 1 : PICK(draw, 1, 1, 2);
        drawn.axes[i].reversal = below(draw, 4) == 0;
        const int places = (size + drawn.axes[i].low + drawn.axes[i].high - taps) / stride + 1;
        drawn.sizes[1]['0' + i] = drawn.is_gradient ? places : taps;
    }
    const char *hlo = spell_sketch(draw->memory, &drawn);
    return strcmp(type, "f32") != 0 || uses_tf32(hlo) ? hlo
                                                      : draw_odd_convolution(draw, type, layout);
}

TEST_LOOP(odd_convolutions_agree_with_the_reference, 8)
{
    drawing draw = begin(9500000 + _i);
    const char *hlo = draw_odd_convolution(&draw, below(&draw, 2) ? "bf16" : "f32", _i % 8);
    check(&draw, hlo,
          (execute_options){.architecture = "sm_90a",
                            .tile = tiles[below(&draw, COUNT_OF(tiles))],
                            .forms = 1U << FORM_COUNT,
                            .config = "*copy-warps*"});
    arena_destroy(draw.memory);
}

/* In turn: turned columns, with four teams and with two; runs of 8 bytes, and of 4 in 8-bit types;
 * single elements of 16 and 8 bits; several tiles for each block; splits of both kinds; and single
 * elements beside TMA, for two laps of the stages and with splits whose last trip is short. */
static const struct {
    const char *left, *right, *result, *depths, *config;
} dots[] = {
    {"f32[300,72]", "f32[300,100]", "f32[72,100]", "00", "*=64x64x*copy-warps=8"},
    {"f32[300,136]", "f32[300,200]", "f32[136,200]", "00", "*=128x192x*copy-warps=8"},
    {"f32[130,302]", "f32[70,302]", "f32[130,70]", "11", "*=128x128x*copy-warps=8"},
    {"s8[70,900]", "s8[70,900]", "s32[70,70]", "11", "*=128x64x*copy-warps=8"},
    {"f16[70,401]", "f16[401,35]", "f32[70,35]", "10", "*=64x64x*copy-warps=8"},
    {"f8e4m3fn[70,401]", "f8e4m3fn[30,401]", "f32[70,30]", "11", "*=64x32x*copy-warps=8"},
    {"f32[70,1000]", "f32[70,600]", "f32[1000,600]", "00", "*=64x64x*copy-warps=8"},
    {"f32[900,64]", "f32[900,64]", "f32[64,64]", "00", "*copy-warps=8 split-k=?"},
    {"bf16[66,1030]", "bf16[1030,34]", "f32[66,34]", "10", "*copy-warps=8*dsmem*"},
    {"f16[60,520]", "f16[520,35]", "f32[60,35]", "10", "*=64x64x64*copy-warps=8"},
    {"f16[60,904]", "f16[904,35]", "f32[60,35]", "10", "*=64x64x64*copy-warps=8 split-k=7"},
};

TEST_EACH(dots_agree_with_the_reference, dots)
{
    const char *hlo = arena_format(
        test_memory(),
        "ENTRY e { x = %s parameter(0)  y = %s parameter(1)  ROOT p = %s dot(x, y),"
        "  lhs_contracting_dims={%c}, rhs_contracting_dims={%c} }",
        dots[_i].left, dots[_i].right, dots[_i].result, dots[_i].depths[0], dots[_i].depths[1]);
    ASSERT_MATCHES_REFERENCE(hlo, 0, "sm_90a", .config = dots[_i].config, .low = -3, .high = 3,
                             .whole_numbers = true);
}

/* A wave's pixels are too many for L2, so a chunk of the features goes through all the taps. */
TEST(chunks_of_features_are_in_the_same_order_on_both_sides)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { x = bf16[1,41,1024] parameter(0)  w = bf16[2,1024,34] parameter(1)"
        "  ROOT y = f32[1,41,34] convolution(x, w), window={size=2 pad=1_0},"
        "      dim_labels=b0f_0io->b0f }",
        0, "sm_90a", .forms = 1U << FORM_COUNT, .config = "*=64x64x*copy-warps*", .low = -3,
        .high = 3, .whole_numbers = true);
}

/* The rows are gathered, and meet two matrices at once. */
TEST(siblings_take_gathered_rows)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { table = bf16[21,202] parameter(0)  at = s32[90] parameter(1)"
        "  x = bf16[90,202] gather(table, at), offset_dims={1}, collapsed_slice_dims={0},"
        "      start_index_map={0}, index_vector_dim=1, slice_sizes={1,202}"
        "  u = bf16[202,45] parameter(2)  v = bf16[202,45] parameter(3)"
        "  p = f32[90,45] dot(x, u), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  q = f32[90,45] dot(x, v), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  ROOT m = f32[90,45] maximum(p, q) }",
        0, "sm_90a", .config = "*copy-warps*", .low = -3, .high = 22, .whole_numbers = true);
}

TEST(a_task_loads_what_another_has_made)
{
    execution run = EXECUTE(
        "ENTRY e { x = bf16[130,70] parameter(0)  u = bf16[70,130] parameter(1)"
        "  v = bf16[130,66] parameter(2)"
        "  p = bf16[130,130] dot(x, u), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
        "  ROOT q = f32[130,66] dot(p, v), lhs_contracting_dims={1}, rhs_contracting_dims={0} }",
        "sm_90a", .loops = LOOPS_AS_TASKS, .config = "*=64x64x*copy-warps=8", .low = -1, .high = 1,
        .whole_numbers = true);
    ck_assert(strstr(run.ptx, ".entry tasks") && strstr(run.ptx, "cp.async.ca"));
    assert_matches_reference(&run, 0);
    execution_release(&run);
}

/* Each element lies just under a tf32, which the tensor cores alone would cut to the one before. */
TEST(turned_columns_are_rounded_to_nearest)
{
    execution run = EXECUTE("ENTRY e { x = f32[512,64] parameter(0)  y = f32[512,64] parameter(1)"
                            "  ROOT p = f32[64,64] dot(x, y), lhs_contracting_dims={0},"
                            "  rhs_contracting_dims={0} }",
                            "sm_90a", .config = "*copy-warps*", .low = 1.9999, .high = 1.99999);
    for (int64_t i = 0; i < hlo_element_count(run.results[0]->shape); i++)
        ck_assert_double_eq(hlo_literal_real(run.results[0], i), 512 * 4);
    execution_release(&run);
}
