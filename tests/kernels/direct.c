/* Seeded direct convolutions and their gradients, in any of their configurations. */
#include "base/integer.h"
#include "tests/kernels/convolution_sketch.h"
#include "tests/support/test.h"

#include <string.h>

static void draw_axis(drawing *draw, sketch *drawn, int number, int size, bool is_transposed)
{
    const int taps = 1 + (number == 0) + below(draw, drawn->rank < 3 ? 4 : 2);
    const int stride = is_transposed ? 1 : PICK(draw, 1, 1, 1, 2, 2, 3);
    const int dilation = is_transposed ? 1 : PICK(draw, 1, 1, 1, 2);
    drawn->sizes[0]['0' + number] = size;
    drawn->axes[number].low = PICK(draw, -1, 0, 1, 1, 2, 3);
    drawn->axes[number].high = PICK(draw, -1, 0, 1, 1, 2, 3);
    drawn->axes[number].base_dilation =
        is_transposed && number >= drawn->rank - 2 ? PICK(draw, 1, 2, 2, 3) : 1;
    drawn->axes[number].stride = drawn->is_gradient ? dilation : stride;
    drawn->axes[number].dilation = drawn->is_gradient ? stride : dilation;
    drawn->axes[number].reversal = !drawn->is_gradient && below(draw, 4) == 0;
    const int room =
        size + drawn->axes[number].low + drawn->axes[number].high - (taps - 1) * dilation;
    drawn->sizes[1]['0' + number] =
        drawn->is_gradient ? (int)maximum(ceiling_divide(room, stride), 1) : taps;
}

/* Small groups, a stem, or few outputs. */
static const char *draw_narrow(drawing *draw, const char *type, bool is_gradient)
{
    static const int features[][3] = {{4, 8, 8},  {3, 8, 8},  {8, 4, 4},  {2, 16, 16}, {2, 24, 12},
                                      {1, 3, 32}, {1, 1, 20}, {1, 32, 3}, {1, 80, 1},  {1, 13, 7}};
    sketch drawn = {.type = type, .rank = PICK(draw, 1, 2, 2, 2, 3), .is_gradient = is_gradient};
    const int *own = features[below(draw, COUNT_OF(features))];
    drawn.groups = own[0];
    label(draw->memory, &drawn, layouts[4 * is_gradient + PICK(draw, 0, 0, 1, 1, 2, 2, 3)]);
    size_features(&drawn, 1 + below(draw, 5), own[1], own[2]);
    const bool is_transposed = !is_gradient && below(draw, 3) == 0;
    for (int i = 0; i < drawn.rank; i++) {
        const int least = (int[]){150, 12, 5}[drawn.rank - 1];
        draw_axis(draw, &drawn, i, least + below(draw, least), is_transposed);
    }
    const char *hlo = spell_sketch(draw->memory, &drawn);
    return hlo ? hlo : draw_narrow(draw, type, is_gradient);
}

static bool is_direct(const char *hlo, execute_options options)
{
    execution run = compile_for_test(hlo, options);
    const bool is_found = strstr(run.ptx, ".entry direct_");
    execution_release(&run);
    return is_found;
}

/* So small a gradient is direct only where there is no wgmma, and few blocks share its sums. */
TEST_LOOP(a_direct_kernel_agrees_with_the_reference, 12)
{
    static const char *const types[] = {"bf16", "f16", "f32"};
    drawing draw = begin(11000000 + _i);
    execute_options options = {.architecture = _i % 2 ? "sm_87" : architectures[_i / 2 % 2],
                               .forms = 1U << FORM_COUNT};
    const char *hlo = NULL;
    do {
        options.config_number = 1 + (unsigned)below(&draw, 1000);
        hlo = draw_narrow(&draw, types[_i % COUNT_OF(types)], _i % 2);
    } while ((_i % COUNT_OF(types) == 2 && !uses_tf32(hlo)) || !is_direct(hlo, options));
    check(&draw, hlo, options);
    arena_destroy(draw.memory);
}

/* A GPU with few multiprocessors gives each block several tiles. */
static const struct {
    const char *type, *config;
    bool is_gradient;
    int groups, inputs, outputs, images;
} long_runs[] = {{"bf16", "direct *columns=kept*", false, 8, 8, 8, 6},
                 {"f16", "direct *stages=2*", false, 1, 128, 3, 1},
                 {"bf16", "direct *stages=2 split-k=[1-9][0-9] *", true, 2, 8, 8, 12},
                 {"f32", "direct *stages=1 split-k=*", true, 2, 8, 8, 3}};

TEST_EACH(a_block_takes_many_steps, long_runs)
{
    drawing draw = begin(11500000 + _i);
    sketch drawn = {.type = long_runs[_i].type, .rank = 2, .groups = long_runs[_i].groups};
    drawn.is_gradient = long_runs[_i].is_gradient;
    label(draw.memory, &drawn, layouts[drawn.is_gradient ? 4 : 1]);
    size_features(&drawn, long_runs[_i].images, long_runs[_i].inputs, long_runs[_i].outputs);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = 27 + 2 * i;
        drawn.sizes[1]['0' + i] = drawn.is_gradient ? drawn.sizes[0]['0' + i] : 3;
        drawn.axes[i].stride = drawn.axes[i].base_dilation = drawn.axes[i].dilation = 1;
        drawn.axes[i].low = drawn.axes[i].high = 1;
    }
    check(&draw, spell_sketch(draw.memory, &drawn),
          (execute_options){
              .architecture = "sm_87", .forms = 1U << FORM_COUNT, .config = long_runs[_i].config});
    arena_destroy(draw.memory);
}

/* With the features first, and a width that is a multiple of `vector`. */
static const struct {
    const char *type, *config;
    bool is_gradient;
    int groups, inputs, outputs, width, stride, low;
} turned[] = {{"bf16", "direct *stages=1 *vector=8 *", false, 2, 16, 8, 24, 1, 1},
              {"f16", "direct *stages=2 vector=4 *", false, 1, 128, 3, 12, 1, 2},
              {"bf16", "direct *columns=kept vector=2 *", false, 1, 3, 20, 78, 2, 3},
              {"f32", "direct *vector=4 *", false, 2, 12, 16, 20, 1, -1},
              {"bf16", "direct *stages=2 *vector=4 *", true, 2, 16, 8, 28, 1, 1},
              {"f16", "direct *stages=1 *vector=2 *", true, 1, 13, 7, 14, 1, 1},
              {"bf16", "direct *stages=2 *vector=8 *", true, 1, 3, 32, 144, 3, 0},
              {"f32", "direct *stages=2 *vector=2 *", true, 2, 8, 8, 30, 1, 1}};

TEST_EACH(a_patch_is_turned_in_registers, turned)
{
    drawing draw = begin(11700000 + _i);
    sketch drawn = {.type = turned[_i].type, .rank = 2, .groups = turned[_i].groups};
    drawn.is_gradient = turned[_i].is_gradient;
    label(draw.memory, &drawn, layouts[drawn.is_gradient ? 6 : 2]);
    size_features(&drawn, 4, turned[_i].inputs, turned[_i].outputs);
    for (int i = 0; i < drawn.rank; i++) {
        const int size = drawn.sizes[0]['0' + i] = i ? turned[_i].width : 19;
        const int stride = turned[_i].stride, low = turned[_i].low;
        drawn.sizes[1]['0' + i] = drawn.is_gradient ? (size + 2 * low - 3) / stride + 1 : 3;
        drawn.axes[i].stride = drawn.is_gradient ? 1 : stride;
        drawn.axes[i].dilation = drawn.is_gradient ? stride : 1;
        drawn.axes[i].base_dilation = 1;
        drawn.axes[i].low = drawn.axes[i].high = low;
    }
    check(&draw, spell_sketch(draw.memory, &drawn),
          (execute_options){
              .architecture = "sm_87", .forms = 1U << FORM_COUNT, .config = turned[_i].config});
    arena_destroy(draw.memory);
}

/* Shares of several images, of one, and of a strip. */
TEST_LOOP(shares_of_the_images_have_gradients_of_their_own, 3)
{
    drawing draw = begin(11800000 + _i);
    sketch drawn = {.type = "bf16", .rank = 2, .groups = _i ? 2 : 60, .is_gradient = true};
    label(draw.memory, &drawn, layouts[_i == 1 ? 4 : 6]);
    size_features(&drawn, (int[]){8, 37, 2}[_i], _i ? 8 : 4, _i ? 8 : 2);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = drawn.sizes[1]['0' + i] = 6 + 2 * i;
        drawn.axes[i].stride = drawn.axes[i].base_dilation = drawn.axes[i].dilation = 1;
        drawn.axes[i].low = drawn.axes[i].high = 1;
    }
    const char *hlo = spell_sketch(draw.memory, &drawn);
    ck_assert(takes_form(hlo, FORM_SHARES));
    check(&draw, hlo, (execute_options){.architecture = "sm_87", .forms = 1U << FORM_SHARES});
    arena_destroy(draw.memory);
}

/* One tile has all the rows, so some passes of the patch are known to hold only padding. */
TEST(rows_of_padding_are_filled_with_zeros)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { x = f16[3,1,64,48] parameter(0)  e = f16[3,24,3,64] parameter(1)"
        "  ROOT g = f32[2,3,16,24] convolution(x, e), window={size=3x64 pad=2_1x1_1},"
        "      dim_labels=f01b_io01->01bf, batch_group_count=3 }",
        0, "sm_87", .forms = 1U << FORM_COUNT, .config = "direct *tile=3x64x1 *", .low = -2,
        .high = 2, .whole_numbers = true);
}

/* The gradient of a stem's kernel in strips, with the features last and first. */
TEST_LOOP(a_stem_folds_its_stride, 2)
{
    drawing draw = begin(11600000 + _i);
    sketch drawn = {.type = "bf16", .rank = 2, .groups = 1, .is_gradient = true};
    label(draw.memory, &drawn, layouts[4 + 2 * _i]);
    size_features(&drawn, 2, 3, 64);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = 7 + 104 * i + _i;
        drawn.sizes[1]['0' + i] = (drawn.sizes[0]['0' + i] + 1) / 2;
        drawn.axes[i].stride = drawn.axes[i].base_dilation = 1;
        drawn.axes[i].dilation = 2;
        drawn.axes[i].low = 2 + _i;
        drawn.axes[i].high = 3;
    }
    check(&draw, spell_sketch(draw.memory, &drawn),
          (execute_options){.architecture = "sm_87",
                            .forms = 1U << FORM_FOLDED_STRIDE,
                            .config = _i ? "direct *warps=?x2 groups=1 *" : "direct *"});
    arena_destroy(draw.memory);
}

static const char *const fusions[] = {
    /* A computed input, a bias, and a residual that is updated in place. */
    "HloModule m, input_output_alias={ {}: (3, {}) }\n"
    "ENTRY e { x = bf16[2,13,19,32] parameter(0)  w = bf16[3,3,8,32] parameter(1)\n"
    "  b = bf16[32] parameter(2)  r = bf16[2,13,19,32] parameter(3)\n"
    "  a = bf16[2,13,19,32] abs(x)  bias = bf16[2,13,19,32] broadcast(b), dimensions={3}\n"
    "  y = bf16[2,13,19,32] convolution(a, w), window={size=3x3 pad=1_1x1_1},\n"
    "      dim_labels=b01f_01io->b01f, feature_group_count=4\n"
    "  z = bf16[2,13,19,32] add(y, bias)  ROOT s = bf16[2,13,19,32] add(z, r) }",

    /* Two outputs, of which one is transposed. */
    "ENTRY e { x = f16[2,12,16,32] parameter(0)  w = f16[3,3,32,3] parameter(1)\n"
    "  y = f32[2,12,16,3] convolution(x, w), window={size=3x3 pad=1_1x1_1},\n"
    "      dim_labels=b01f_01io->b01f\n"
    "  n = f32[2,12,16,3] negate(y)  t = f32[2,3,12,16] transpose(n), dimensions={0,3,1,2}\n"
    "  ROOT both = (f32[2,3,12,16], f32[2,12,16,3]) tuple(t, y) }",

    /* A step of gradient descent. */
    "ENTRY e { x = bf16[6,20,23,32] parameter(0)  e = bf16[6,20,23,32] parameter(1)\n"
    "  w = f32[3,3,8,32] parameter(2)\n"
    "  g = f32[3,3,8,32] convolution(x, e), window={size=20x23 pad=1_1x1_1},\n"
    "      dim_labels=f01b_i01o->01bf, batch_group_count=4\n"
    "  ROOT next = f32[3,3,8,32] subtract(w, g) }"};

TEST_EACH(elementwise_work_fuses_around_a_direct_kernel, fusions)
{
    execution run = EXECUTE(fusions[_i], .architecture = "sm_87", .forms = 1U << FORM_COUNT,
                            .low = -2, .high = 2, .whole_numbers = true);
    assert_matches_reference(&run, 0);
    ck_assert_ptr_nonnull(strstr(run.ptx, ".entry direct_"));
    execution_release(&run);
}
