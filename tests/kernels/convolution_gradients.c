/* Seeded gradients of kernels, in the forms and configurations that are theirs alone. */
#include "base/integer.h"
#include "tests/kernels/convolution_sketch.h"
#include "tests/support/test.h"

#include <string.h>

/* A convolution whose filter is larger than its results, as strips make of a gradient. */
static const char *draw_streamed_filter(drawing *draw, bool rows_share)
{
    static const char *const types[] = {"bf16", "f16", "f32", "s8"};
    sketch drawn = {.type = types[below(draw, COUNT_OF(types))], .rank = PICK(draw, 2, 2, 2, 3)};
    drawn.groups = PICK(draw, 3, 4, 8);
    label(draw->memory, &drawn, layouts[0]);
    size_features(&drawn, 1, 1, PICK(draw, 1, 1, 2));
    for (int i = 0; i < drawn.rank; i++) {
        const bool is_long = i == drawn.rank - 1 && below(draw, 6) == 0;
        const int results = 2 + below(draw, drawn.rank < 3 ? 6 : 2);
        const int taps = drawn.sizes[1]['0' + i] = is_long ? 37 : 7 + below(draw, 3);
        drawn.axes[i].stride = PICK(draw, 1, 1, 1, 2);
        drawn.axes[i].dilation = rows_share && i == drawn.rank - 2 ? 1 : PICK(draw, 1, 1, 2);
        drawn.axes[i].base_dilation = 1;
        drawn.axes[i].low = drawn.axes[i].high = below(draw, 3);
        drawn.sizes[0]['0' + i] = (results - 1) * drawn.axes[i].stride +
                                  (taps - 1) * drawn.axes[i].dilation + 1 - drawn.axes[i].low;
    }
    return spell_sketch(draw->memory, &drawn);
}

TEST_LOOP(a_stencil_that_keeps_its_lines_agrees_with_the_reference, 10)
{
    static const char *const configs[] = {"stencil tile=[2-9]x* lines=kept*",
                                          "stencil *lines=kept*"};
    drawing draw = begin(9000000 + _i);
    execute_options options = {.architecture = architectures[_i % 2], .forms = 1U << FORM_COUNT};
    const char *hlo = NULL;
    for (bool is_stencil = false; !is_stencil;) {
        hlo = draw_streamed_filter(&draw, _i % 3);
        execution plain = compile_for_test(hlo, options);
        is_stencil = strstr(plain.ptx, ".entry stencil_");
        execution_release(&plain);
    }
    options.config = configs[_i % 3 == 0];
    check(&draw, hlo, options);
    arena_destroy(draw.memory);
}

/* The gradient of a kernel of 3 taps or so each way, with the features last. */
static const char *draw_gradient(drawing *draw, const char *type, int groups, int inputs,
                                 int outputs)
{
    sketch drawn = {
        .type = type, .rank = PICK(draw, 2, 2, 3), .groups = groups, .is_gradient = true};
    label(draw->memory, &drawn, layouts[4]);
    size_features(&drawn, drawn.rank < 3 ? 6 + below(draw, 26) : 3, inputs, outputs);
    for (int i = 0; i < drawn.rank; i++) {
        const bool is_last = i == drawn.rank - 1;
        const int size = drawn.sizes[0]['0' + i] = 4 + is_last + below(draw, 3);
        const int taps = is_last ? PICK(draw, 2, 3, 3) : PICK(draw, 3, 3, 4);
        const int stride = drawn.axes[i].dilation = is_last ? PICK(draw, 1, 1, 2) : 1;
        drawn.axes[i].stride = drawn.axes[i].base_dilation = 1;
        drawn.axes[i].low = below(draw, 3);
        drawn.axes[i].high = below(draw, 3);
        drawn.sizes[1]['0' + i] =
            (size + drawn.axes[i].low + drawn.axes[i].high - taps) / stride + 1;
    }
    const char *hlo = spell_sketch(draw->memory, &drawn);
    return strcmp(type, "f32") != 0 || minimum(inputs, outputs) <= 4 || uses_tf32(hlo)
               ? hlo
               : draw_gradient(draw, type, groups, inputs, outputs);
}

static const struct {
    const char *type, *config;
    int groups, inputs, outputs;
    unsigned forms;
} gradient_tiles[] = {
    {"bf16", "*=192x96x*", 1, 64, 24, 1U << FORM_FANS},
    {"f16", "*=192x192x*", 2, 64, 64, 1U << FORM_FANS},
    {"f32", "*=192x96x*", 1, 48, 21, 1U << FORM_COPIED_FANS},
    {"bf16", "*=128x96x*", 4, 16, 16, 1U << FORM_FEWER_MERGED | 1U << FORM_FANS},
    {"bf16", "*=128x64x*", 3, 16, 16, 1U << FORM_FANS},
    {"f16", "*wgmma*", 1, 32, 3, 1U << FORM_COPIED_FANS},
    {"f32", "*=96x96x*", 2, 32, 32, 1U << FORM_FANS},
    {"bf16", "*=96x96x*", 1, 40, 24, 1U << FORM_FANS},
    {"f32", "*=48x48x*", 12, 16, 16, 1U << FORM_FANS},
    {"f16", "*=48x48x*", 2, 16, 16, 1U << FORM_FANS},
    {"f32", "*=96x32x*", 1, 32, 10, 1U << FORM_COPIED_FANS},
};

/* Those of mma.sync are for any GPU. TMA loads both operands of the others. */
TEST_EACH(a_gradient_in_fans_agrees_with_the_reference, gradient_tiles)
{
    drawing draw = begin(7000000 + _i);
    const char *config = gradient_tiles[_i].config;
    const bool is_mma = strstr(config, "=96x") || strstr(config, "=48x");
    const char *hlo = draw_gradient(&draw, gradient_tiles[_i].type, gradient_tiles[_i].groups,
                                    gradient_tiles[_i].inputs, gradient_tiles[_i].outputs);
    const execute_options options = {.architecture = architectures[!is_mma || _i % 2],
                                     .forms = gradient_tiles[_i].forms,
                                     .config = config};
    const char *ptx = check(&draw, hlo, options);
    ck_assert(is_mma || (strstr(ptx, ".im2col") && !strstr(ptx, "cp.async.c")));
    arena_destroy(draw.memory);
}

/* The window is dilated by 2 and by 3, and the second has fans that overhang both edges. */
static const struct {
    const char *type;
    int form, dilation, width, outputs;
} dilated_fans[] = {{"bf16", FORM_FANS, 2, 10, 64}, {"f16", FORM_COPIED_FANS, 3, 9, 70}};

TEST_EACH(a_dilated_window_has_fans_within_each_residue, dilated_fans)
{
    drawing draw = begin(7300000 + _i);
    sketch drawn = {.type = dilated_fans[_i].type, .rank = 2, .groups = 1, .is_gradient = true};
    label(draw.memory, &drawn, layouts[4]);
    size_features(&drawn, 3, 32, dilated_fans[_i].outputs);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = drawn.sizes[1]['0' + i] = i ? dilated_fans[_i].width : 7;
        drawn.axes[i].stride = drawn.axes[i].low = drawn.axes[i].high = dilated_fans[_i].dilation;
        drawn.axes[i].dilation = drawn.axes[i].base_dilation = 1;
    }
    const char *hlo = spell_sketch(draw.memory, &drawn);
    ck_assert(takes_form(hlo, dilated_fans[_i].form));
    check(&draw, hlo,
          (execute_options){.architecture = "sm_90a", .forms = 1U << dilated_fans[_i].form});
    arena_destroy(draw.memory);
}

TEST(odd_features_are_copied_for_tma)
{
    drawing draw = begin(7400000);
    const char *ptx = check(&draw, draw_gradient(&draw, "bf16", 1, 34, 160),
                            (execute_options){.architecture = "sm_90a",
                                              .forms = 1U << FORM_ALIGNED_COPIES,
                                              .config = "*wgmma tile=128x160x*"});
    ck_assert_ptr_nonnull(strstr(ptx, ".im2col"));
    arena_destroy(draw.memory);
}

TEST_LOOP(the_gradient_of_a_stem_reads_overlapping_lines, 2)
{
    drawing draw = begin(7500000 + _i);
    check(&draw, draw_gradient(&draw, _i ? "f16" : "bf16", 1, 1 + 2 * _i, 64),
          (execute_options){.architecture = "sm_90a",
                            .forms = 1U << FORM_GRADIENT_OF_LINES,
                            .config = "*wgmma*"});
    arena_destroy(draw.memory);
}

static const struct {
    const char *type, *architecture, *config;
    int inputs, outputs, low;
} stems[] = {{"f32", "sm_89", "*=224x64x*split-k=*", 3, 32, 2},
             {"bf16", "sm_90a", "*wgmma tile=128x128x*", 3, 32, 3},
             {"f16", "sm_80", "*=224x64x*", 3, 16, -1},
             {"f32", "sm_80", "gemm *", 1, 16, 0}};

/* A window of 7 x 7 at a stride of 2. The images are not copied, and are loaded 16 bytes at a time.
 */
TEST_EACH(the_gradient_of_a_stem_joins_its_errors, stems)
{
    drawing draw = begin(7700000 + _i);
    sketch drawn = {.type = stems[_i].type, .rank = 2, .groups = 1, .is_gradient = true};
    label(draw.memory, &drawn, layouts[4]);
    size_features(&drawn, 12 / stems[_i].inputs, stems[_i].inputs, stems[_i].outputs);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = 32;
        drawn.sizes[1]['0' + i] = 16;
        drawn.axes[i].stride = drawn.axes[i].base_dilation = 1;
        drawn.axes[i].dilation = 2;
        drawn.axes[i].low = stems[_i].low;
        drawn.axes[i].high = 5 - stems[_i].low;
    }
    const char *ptx = check(&draw, spell_sketch(draw.memory, &drawn),
                            (execute_options){.architecture = stems[_i].architecture,
                                              .forms = 1U << FORM_JOINED_ERRORS,
                                              .config = stems[_i].config});
    ck_assert(strstr(ptx, "cp.async.cg") && !strstr(ptx, "cp.async.ca"));
    ck_assert_ptr_null(strstr(ptx, ".entry loop_pad"));
    arena_destroy(draw.memory);
}

TEST_LOOP(a_gradient_made_depthwise_is_summed_in_strips, 4)
{
    drawing draw = begin(8000000 + _i);
    const execute_options options = {.architecture = architectures[_i / 2],
                                     .forms = 1U << FORM_DEPTHWISE_GRADIENT | 1U << FORM_STRIPS};
    for (int tries = 0;; tries++) {
        ck_assert_int_lt(tries, 10);
        const int few = PICK(&draw, 1, 3, 4), many = PICK(&draw, 16, 18, 32);
        const char *type = below(&draw, 2) ? "f32" : "bf16";
        const char *hlo =
            draw_gradient(&draw, type, PICK(&draw, 1, 2), _i % 2 ? few : many, _i % 2 ? many : few);
        if (strstr(check(&draw, hlo, options), ".entry stencil_"))
            break;
    }
    arena_destroy(draw.memory);
}

/* Any window, in any layout. Half have no padding, so that the errors have a NaN too. */
static const char *draw_odd_gradient(drawing *draw, int inputs, int outputs)
{
    static const char *const types[] = {"bf16", "bf16", "f16", "f32", "f32", "f32", "f64", "s8"};
    sketch drawn = {.type = types[below(draw, COUNT_OF(types))], .is_gradient = true};
    drawn.rank = PICK(draw, 1, 2, 2, 2, 3);
    drawn.groups = PICK(draw, 1, 1, 1, 2, 3);
    label(draw->memory, &drawn, layouts[PICK(draw, 4, 4, 6, 7)]);
    size_features(&drawn, 1 + below(draw, drawn.rank < 3 ? 9 : 2), inputs, outputs);
    const int most_padding = PICK(draw, 0, 3);
    for (int i = 0; i < drawn.rank; i++) {
        const int size = drawn.sizes[0]['0' + i] =
            4 + below(draw, (int[]){60, 13, 5}[drawn.rank - 1]);
        const int taps = 1 + below(draw, drawn.rank < 3 ? 5 : 3);
        drawn.axes[i].stride = PICK(draw, 1, 1, 1, 2, 3);
        drawn.axes[i].dilation = PICK(draw, 1, 1, 2, 2, 3);
        drawn.axes[i].base_dilation = most_padding && below(draw, 8) == 0 ? 2 : 1;
        drawn.axes[i].low = most_padding - below(draw, most_padding + 2);
        drawn.axes[i].high = most_padding - below(draw, most_padding + 2);
        drawn.axes[i].reversal = below(draw, 6) == 0;
        const int room = (size - 1) * drawn.axes[i].base_dilation + drawn.axes[i].low +
                         drawn.axes[i].high - (taps - 1) * drawn.axes[i].stride;
        drawn.sizes[1]['0' + i] = (int)maximum(room, 0) / drawn.axes[i].dilation + 1;
    }
    const char *hlo = spell_sketch(draw->memory, &drawn);
    return hlo ? hlo : draw_odd_gradient(draw, inputs, outputs);
}

static const struct {
    int form;
    unsigned later;
    int inputs[3], outputs[3];
} gradient_forms[] = {
    {FORM_FANS, 0, {16, 48, 64}, {8, 16, 32}},
    {FORM_FANS, 1U << FORM_DEPTH_LAST, {32, 40, 64}, {24, 32, 64}},
    {FORM_COPIED_FANS, 0, {16, 32, 64}, {1, 21, 32}},
    {FORM_GRADIENT_OF_LINES, 0, {1, 3, 4}, {5, 32, 64}},
    {FORM_JOINED_ERRORS, 0, {1, 3, 6}, {5, 16, 32}},
    {FORM_DEPTHWISE_GRADIENT, 1U << FORM_STRIPS, {1, 3, 16}, {2, 4, 12}},
    {FORM_DEPTH_LAST, 0, {16, 32, 64}, {21, 32, 64}},
};

TEST_LOOP(an_odd_gradient_agrees_with_the_reference_in_any_configuration,
          3 * COUNT_OF(gradient_forms))
{
    drawing draw = begin(8500000 + _i);
    const int row = _i % (int)COUNT_OF(gradient_forms), form = gradient_forms[row].form;
    const char *hlo = NULL;
    while (!hlo || !takes_form(hlo, form)) {
        const int inputs = gradient_forms[row].inputs[below(&draw, 3)];
        hlo = draw_odd_gradient(&draw, inputs, gradient_forms[row].outputs[below(&draw, 3)]);
    }
    check(&draw, hlo,
          (execute_options){.architecture = architectures[below(&draw, 3) > 0],
                            .forms = 1U << form | gradient_forms[row].later,
                            .config_number = (unsigned)below(&draw, 1000)});
    arena_destroy(draw.memory);
}
