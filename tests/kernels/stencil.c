/* The stencil kernel's straight code and staged planes. */
#include "tests/kernels/convolution_sketch.h"
#include "tests/support/hlo.h"
#include "tests/support/test.h"

#include <string.h>

/* A depthwise convolution with over 9 taps. If its rows share lines, they are not dilated. */
static const char *draw_depthwise(drawing *draw, int layout, bool rows_share)
{
    static const char *const types[] = {"bf16", "f16", "f32", "s8"};
    sketch drawn = {.type = types[below(draw, COUNT_OF(types))], .rank = 2};
    drawn.groups = PICK(draw, 64, 64, 128);
    label(draw->memory, &drawn, layouts[layout]);
    size_features(&drawn, 1 + below(draw, 2), 1, 1);
    for (int i = 0; i < drawn.rank; i++) {
        const bool is_plain = rows_share && i == 0;
        const int taps = drawn.sizes[1]['0' + i] = 4 + below(draw, 2);
        drawn.axes[i].stride = PICK(draw, 1, 1, 1, 2);
        drawn.axes[i].low = PICK(draw, -1, 0, 1, 2, 3);
        drawn.axes[i].high = PICK(draw, 0, 1, 2, 3);
        drawn.axes[i].base_dilation = rows_share ? 1 : PICK(draw, 1, 1, 2);
        drawn.axes[i].dilation = is_plain ? 1 : PICK(draw, 1, 1, 1, 2);
        drawn.axes[i].reversal = below(draw, 4) == 0;
        drawn.sizes[0]['0' + i] = (taps - 1) * drawn.axes[i].dilation + 5 + below(draw, 4);
    }
    return spell_sketch(draw->memory, &drawn);
}

enum { FEATURES_LAST = 0, FEATURES_FIRST = 2 };

static const struct {
    const char *config;
    int layout;
    bool rows_share;
} tiles[] = {
    {"stencil tile=[2-8]x* team=* unroll=*", FEATURES_LAST, true},
    {"stencil tile=[2-8]x* team=* unroll=*", FEATURES_FIRST, true},
    {"stencil tile=[2-8]x* planes=* unroll=*", FEATURES_FIRST, true},
    {"stencil tile=[2-8]x* planes=*vector=1", FEATURES_FIRST, true},
    {"stencil * planes=*", FEATURES_FIRST, false},
};

TEST_LOOP(straight_code_and_staged_planes_agree_with_the_reference, 2 * COUNT_OF(tiles))
{
    drawing draw = begin(11000000 + _i);
    const int row = _i % (int)COUNT_OF(tiles);
    check(&draw, draw_depthwise(&draw, tiles[row].layout, tiles[row].rows_share),
          (execute_options){.architecture = architectures[_i % 2],
                            .forms = 1U << FORM_COUNT,
                            .config = tiles[row].config});
    arena_destroy(draw.memory);
}

TEST(a_window_of_three_dimensions_is_straight_code_too)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { x = bf16[1,4,7,6,8] parameter(0)  w = bf16[3,3,3,1,8] parameter(1)\n"
        "  ROOT y = bf16[1,4,7,6,8] convolution(x, w), window={size=3x3x3 pad=1_1x1_1x1_1},\n"
        "      dim_labels=b012f_012io->b012f, feature_group_count=8 }",
        0, .low = -3, .high = 3, .whole_numbers = true, .config = "stencil tile=4x* unroll=27");
}

/* Vectors straddle these planes of 49, and the residual is updated in place. */
TEST(staged_planes_fuse_on_both_sides)
{
    ASSERT_MATCHES_REFERENCE(
        "HloModule m, input_output_alias={ {}: (2, {}) }\n"
        "ENTRY e { x = f16[3,64,7,7] parameter(0)  w = f16[64,1,5,5] parameter(1)\n"
        "  residual = f16[3,64,7,7] parameter(2)  bias = f16[64] parameter(3)\n"
        "  biases = f16[3,64,7,7] broadcast(bias), dimensions={1}\n"
        "  y = f16[3,64,7,7] convolution(f16[3,64,7,7] maximum(x, biases), w),\n"
        "      window={size=5x5 pad=2_2x2_2}, dim_labels=bf01_oi01->bf01, feature_group_count=64\n"
        "  ROOT z = f16[3,64,7,7] add(f16[3,64,7,7] add(y, biases), residual) }",
        0, .low = -4, .high = 4, .whole_numbers = true, .config = "stencil *planes=*");
}

TEST(a_pooling_of_staged_planes_skips_its_padding)
{
    ASSERT_MATCHES_REFERENCE(
        "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT m = f32[] maximum(a, b) }\n"
        "ENTRY e { x = f32[2,24,8,8] parameter(0)  least = f32[] constant(-inf)\n"
        "  ROOT y = f32[2,24,4,4] reduce-window(x, least), to_apply=most,\n"
        "      window={size=1x1x5x5 stride=1x1x2x2 pad=0_0x0_0x2_2x2_2} }",
        0, .low = -9, .high = -1, .whole_numbers = true, .config = "stencil *planes=*");
}

static const char *const pooled_types[][2] = {{"bf16", "-inf"}, {"s8", "-128"}, {"f64", "-inf"}};

/* The last tile of each line overhangs. Work that came after a store would keep all its inputs in
 * registers until then. */
TEST_EACH(straight_code_makes_all_its_results_before_it_stores_any, pooled_types)
{
    const char *hlo = test_fill(
        test_memory(),
        "most { a = $T[] parameter(0)  b = $T[] parameter(1)  ROOT m = $T[] maximum(a, b) }\n"
        "ENTRY e { x = $T[1,7,7,32] parameter(0)  least = $T[] constant($L)\n"
        "  ROOT y = $T[1,7,7,32] reduce-window(x, least), to_apply=most,\n"
        "      window={size=1x5x5x1 pad=0_0x2_2x2_2x0_0} }",
        "TL", pooled_types[_i][0], pooled_types[_i][1]);
    execution run = EXECUTE(hlo, .config = "stencil tile=2x2 * vector=1 unroll=25");
    assert_matches_reference(&run, 0);
    ck_assert_ptr_nonnull(strstr(run.ptx, "max."));
    ck_assert_ptr_null(strstr(strstr(run.ptx, "st.global"), "max."));
    execution_release(&run);
}

static const char *const gradient_configs[] = {"stencil *lines=kept planes=*",
                                               "stencil tile=1x* planes=*"};

TEST_EACH(a_gradient_by_planes_adds_up_its_strips, gradient_configs)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { x = f32[2,16,21,20] parameter(0)  errors = f32[2,16,21,20] parameter(1)\n"
        "  ROOT y = f32[16,1,3,5] convolution(x, errors), window={size=21x20 pad=1_1x2_2},\n"
        "      dim_labels=fb01_io01->fb01, batch_group_count=16 }",
        0, .low = -4, .high = 4, .whole_numbers = true, .forms = 1U << FORM_PLANES,
        .config = gradient_configs[_i]);
}
