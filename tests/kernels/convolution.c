/* Seeded convolutions in each of their forms, and in each kind of kernel. */
#include "base/integer.h"
#include "tests/kernels/convolution_sketch.h"
#include "tests/support/test.h"

#include <stdio.h>
#include <string.h>

static const char *draw_any(drawing *draw)
{
    static const char *const types[] = {"bf16", "bf16", "f16", "f32", "f32", "s8"};
    sketch drawn = {.type = types[below(draw, COUNT_OF(types))]};
    drawn.rank = PICK(draw, 1, 2, 2, 2, 3);
    drawn.groups = PICK(draw, 1, 1, 1, 2, 6, 8);
    drawn.is_gradient = below(draw, 3) == 0;
    label(draw->memory, &drawn, layouts[4 * drawn.is_gradient + below(draw, 4)]);
    const int images = 1 + below(draw, 2), inputs = PICK(draw, 1, 1, 3, 4, 10, 16);
    size_features(&drawn, images, inputs, PICK(draw, 1, 1, 3, 4, 8, 18));
    for (int i = 0; i < drawn.rank; i++) {
        const int size = drawn.sizes[0]['0' + i] = 2 + below(draw, 21 / drawn.rank - 3);
        const int taps = 1 + below(draw, 6 - drawn.rank);
        drawn.axes[i].stride = PICK(draw, 1, 1, 1, 2);
        drawn.axes[i].low = PICK(draw, -1, 0, 1, 1, 2, 3);
        drawn.axes[i].high = PICK(draw, -1, 0, 1, 1, 2, 3);
        drawn.axes[i].base_dilation = drawn.is_gradient ? 1 : PICK(draw, 1, 1, 2, 2, 3);
        drawn.axes[i].dilation = PICK(draw, 1, 1, 1, 2);
        drawn.axes[i].reversal = below(draw, 4) == 0;
        drawn.sizes[1]['0' + i] =
            drawn.is_gradient ? (int)maximum((size + 2 - taps) / drawn.axes[i].dilation, 1) : taps;
    }
    const char *hlo = spell_sketch(draw->memory, &drawn);
    return hlo ? hlo : draw_any(draw);
}

TEST_LOOP(each_form_agrees_with_the_reference, 3 * FORM_COUNT)
{
    drawing draw = begin(_i);
    const int form = _i % FORM_COUNT;
    const char *hlo = draw_any(&draw);
    while (!takes_form(hlo, form))
        hlo = draw_any(&draw);
    const unsigned later = (unsigned)below(&draw, 1U << FORM_COUNT) << form;
    check(&draw, hlo,
          (execute_options){.architecture = architectures[_i % 2], .forms = later | 1U << form});
    arena_destroy(draw.memory);
}

/* As a quantised network has them: unsigned images, and signed weights. */
TEST_LOOP(each_form_takes_bytes_of_either_sign, FORM_COUNT)
{
    drawing draw = begin(12000000 + _i);
    char *hlo = NULL;
    for (int tries = 0; !hlo; tries++) {
        const char *drawn = draw_any(&draw);
        if (strstr(drawn, "x = s8") && (tries > 200 || takes_form(drawn, _i)))
            hlo = arena_format(draw.memory, "%s", drawn);
    }
    strstr(hlo, _i % 3 ? "x = s8" : "y = s8")[strlen("x = ")] = 'u';
    check(&draw, hlo, (execute_options){.architecture = architectures[_i % 2], .forms = 1U << _i});
    arena_destroy(draw.memory);
}

TEST_LOOP(the_cheapest_form_agrees_with_the_reference, 8)
{
    drawing draw = begin(1000000 + _i);
    check(&draw, draw_any(&draw), (execute_options){.architecture = architectures[_i % 2]});
    arena_destroy(draw.memory);
}

/* PyTorch's layout in each of the three passes, with more features than pixels. */
static const char *draw_heavy_kernel(drawing *draw, int pass)
{
    static const char *const patterns[][3] = {
        {"bf*", "oi*", "bf*"}, {"bf*", "io*", "bf*"}, {"fb*", "io*", "fb*"}};
    sketch drawn = {.type = below(draw, 2) ? "bf16" : "f32", .rank = PICK(draw, 1, 2, 2)};
    drawn.groups = 1;
    drawn.is_gradient = pass == 2;
    label(draw->memory, &drawn, patterns[pass]);
    size_features(&drawn, 1 + below(draw, 2), 33 + below(draw, 16), 60 + below(draw, 16));
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = 3 + below(draw, 2);
        drawn.sizes[1]['0' + i] = 2 + below(draw, 2);
        drawn.axes[i].stride = PICK(draw, 1, 1, 2);
        drawn.axes[i].low = below(draw, 3);
        drawn.axes[i].high = below(draw, 2);
        drawn.axes[i].base_dilation = pass == 1 ? PICK(draw, 1, 2) : 1;
        drawn.axes[i].dilation = PICK(draw, 1, 1, 2);
        drawn.axes[i].reversal = below(draw, 2);
    }
    const char *hlo = spell_sketch(draw->memory, &drawn);
    return hlo && takes_form(hlo, FORM_KERNEL_IN_PLACE) ? hlo : draw_heavy_kernel(draw, pass);
}

TEST_LOOP(a_heavy_kernel_stays_in_place, 6)
{
    drawing draw = begin(1500000 + _i);
    const char *ptx = check(&draw, draw_heavy_kernel(&draw, _i % 3),
                            (execute_options){.architecture = architectures[_i % 2],
                                              .forms = 1U << FORM_KERNEL_IN_PLACE});
    ck_assert_ptr_null(strstr(ptx, "gemm_convolution"));
    arena_destroy(draw.memory);
}

/* As JAX writes the gradient of an input. The reversal is taken from the kernel to the terms. */
TEST(a_reversed_kernel_stays_in_place)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { x = bf16[1,48,4,5] parameter(0)  w = bf16[48,24,3,2] parameter(1)"
        "  r = bf16[48,24,3,2] reverse(w), dimensions={2,3}"
        "  ROOT y = f32[1,24,4,5] convolution(x, r),"
        "      window={size=3x2 pad=1_1x0_1 rhs_reversal=0x1}, dim_labels=bf01_io01->bf01 }",
        0, "sm_90a", .forms = 1U << FORM_KERNEL_IN_PLACE, .low = -3, .high = 3,
        .whole_numbers = true);
}

/* For a stencil kernel: sizes that tiles overhang, and lines that are too long for one trip. */
static const char *draw_filter(drawing *draw)
{
    static const char *const types[] = {"bf16", "f16", "f32", "s8"};
    sketch drawn = {.type = types[below(draw, COUNT_OF(types))]};
    drawn.rank = PICK(draw, 1, 2, 2, 2, 3);
    drawn.groups = PICK(draw, 1, 3, 4, 8);
    label(draw->memory, &drawn, layouts[below(draw, 3)]);
    const int inputs = PICK(draw, 1, 1, 1, 2);
    size_features(&drawn, 1, inputs, PICK(draw, 1, 1, 2));
    for (int i = 0; i < drawn.rank; i++) {
        const bool is_long = i == drawn.rank - 1 && below(draw, 6) == 0;
        const int taps = drawn.sizes[1]['0' + i] =
            is_long ? 35 + below(draw, 3) : 2 + below(draw, drawn.rank < 3 ? 5 : 2);
        drawn.sizes[0]['0' + i] = taps + below(draw, 24 / drawn.rank);
        drawn.axes[i].stride = PICK(draw, 1, 1, 1, 2);
        drawn.axes[i].low = PICK(draw, -1, 0, 1, 2, 3);
        drawn.axes[i].high = PICK(draw, 0, 1, 2, 3);
        drawn.axes[i].base_dilation = PICK(draw, 1, 1, 1, 1, 2);
        drawn.axes[i].dilation = PICK(draw, 1, 1, 1, 1, 2);
        drawn.axes[i].reversal = below(draw, 4) == 0;
    }
    const char *hlo = spell_sketch(draw->memory, &drawn);
    return hlo ? hlo : draw_filter(draw);
}

TEST_LOOP(each_tile_of_a_stencil_agrees_with_the_reference, 16)
{
    drawing draw = begin(3000000 + _i);
    execute_options options = {.architecture = architectures[_i % 2], .forms = 1U << FORM_COUNT};
    for (int tries = 0;; tries++) {
        ck_assert_int_lt(tries, 10);
        options.config_number = 1 + (unsigned)below(&draw, 1000);
        if (strstr(check(&draw, draw_filter(&draw), options), ".entry stencil_"))
            break;
    }
    arena_destroy(draw.memory);
}

TEST(a_tile_of_a_pooling_shares_its_reads)
{
    execution run = EXECUTE(
        "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }"
        "ENTRY e { x = f32[2,32,32,64] parameter(0)  z = f32[] constant(-inf)"
        "  ROOT w = f32[2,32,32,64] reduce-window(x, z), window={size=1x3x3x1 pad=0_0x1_1x1_1x0_0},"
        "  to_apply=most }",
        .architecture = "sm_87", .config = "stencil *vector=4");
    assert_matches_reference(&run, 0);
    ck_assert_int_eq(run.total.bytes_requested, 16 * run.total.accesses);
    ck_assert_int_le(run.total.bytes_requested, 3 * run.total.bytes_moved);
    execution_release(&run);
}

/* The residual is updated in place, so tiles that overlap must not both write it. */
TEST_LOOP(a_pooling_skips_its_padding, 6)
{
    ASSERT_MATCHES_REFERENCE(
        "HloModule m, input_output_alias={ {}: (1, {}) }\n"
        "most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT m = f32[] maximum(a, b) }\n"
        "ENTRY e { x = f32[2,13,21,4] parameter(0)  residual = f32[2,7,11,4] parameter(1)\n"
        "  least = f32[] constant(-inf)\n"
        "  y = f32[2,7,11,4] reduce-window(x, least), to_apply=most,\n"
        "      window={size=1x5x5x1 stride=1x2x2x1 pad=0_0x2_2x2_2x0_0}\n"
        "  ROOT z = f32[2,7,11,4] add(y, residual) }",
        0, .low = -9, .high = -1, .whole_numbers = true, .config_number = 5 + 7 * _i);
}

/* With enough features for TMA, and tiles that begin and end in the middle of images. */
static const char *draw_wide(drawing *draw)
{
    static const char *const types[] = {"bf16", "bf16", "f16", "f32", "s8"};
    sketch drawn = {.is_gradient = below(draw, 3) == 0};
    drawn.type = types[below(draw, drawn.is_gradient ? 3 : COUNT_OF(types))];
    drawn.rank = PICK(draw, 1, 2, 2, 2, 3);
    drawn.groups = PICK(draw, 1, 1, 1, 2);
    const bool is_bytes = strcmp(drawn.type, "s8") == 0;
    label(draw->memory, &drawn, layouts[drawn.is_gradient ? 4 : is_bytes || below(draw, 2)]);
    const int images = 2 + below(draw, 2), inputs = is_bytes ? 64 : PICK(draw, 32, 64, 96);
    size_features(&drawn, images, inputs, PICK(draw, 32, 64, 80));
    const bool is_transposed = !drawn.is_gradient && below(draw, 3) == 0;
    for (int i = 0; i < drawn.rank; i++) {
        const int size = drawn.sizes[0]['0' + i] =
            (int[]){50, 6, 3}[drawn.rank - 1] + below(draw, 3);
        const int taps = 2 + below(draw, drawn.rank < 3 ? 2 : 1);
        drawn.axes[i].stride = is_transposed ? 1 : PICK(draw, 1, 1, 2);
        drawn.axes[i].low = below(draw, 3);
        drawn.axes[i].high =
            is_transposed ? (taps + drawn.axes[i].low) % 2 : below(draw, 3); /* for whole phases */
        drawn.axes[i].base_dilation = 1 + is_transposed;
        drawn.axes[i].dilation = is_transposed ? 1 : PICK(draw, 1, 1, 2);
        drawn.axes[i].reversal = !drawn.is_gradient && below(draw, 4) == 0;
        drawn.sizes[1]['0' + i] =
            drawn.is_gradient ? (size + 2 - taps) / drawn.axes[i].dilation : taps;
    }
    const char *hlo = spell_sketch(draw->memory, &drawn);
    return hlo ? hlo : draw_wide(draw);
}

TEST_LOOP(im2col_agrees_with_the_reference, 12)
{
    static const tile_size tiles[] = {{128, 256}, {256, 128}, {128, 128}, {256, 64}, {64, 64}};
    drawing draw = begin(2000000 + _i);
    execute_options options = {.architecture = "sm_90a", .forms = 1U << FORM_COUNT};
    for (int tries = 0;; tries++) {
        ck_assert_int_lt(tries, 10);
        options.tile = tiles[below(&draw, COUNT_OF(tiles))];
        if (strstr(check(&draw, draw_wide(&draw), options), ".im2col"))
            break;
    }
    arena_destroy(draw.memory);
}

/* A group's features are one sector. */
static const struct {
    const char *type, *config;
    int features, stride;
} narrow_groups[] = {{"bf16", "*wgmma tile=256x16x*taps=shared*", 16, 1},
                     {"f16", "*wgmma tile=256x16x*", 16, 2},
                     {"f32", "*fma tile=256x16x*", 12, 1},
                     {"s8", "*wgmma tile=256x32x*", 32, 1},
                     {"bf16", "*=mma tile=128x16x*", 16, 1}};

TEST_EACH(narrow_groups_agree_with_the_reference, narrow_groups)
{
    drawing draw = begin(7600000 + _i);
    sketch drawn = {.type = narrow_groups[_i].type, .rank = 2, .groups = 3};
    label(draw.memory, &drawn, layouts[_i >= 2 || below(&draw, 2)]);
    size_features(&drawn, 3, narrow_groups[_i].features, narrow_groups[_i].features);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = 11 * narrow_groups[_i].stride + below(&draw, 3);
        drawn.sizes[1]['0' + i] = 3;
        drawn.axes[i].stride = narrow_groups[_i].stride;
        drawn.axes[i].low = drawn.axes[i].high = 1;
        drawn.axes[i].base_dilation = drawn.axes[i].dilation = 1;
    }
    check(&draw, spell_sketch(draw.memory, &drawn),
          (execute_options){.architecture = "sm_90a",
                            .forms = 1U << FORM_COUNT,
                            .config = narrow_groups[_i].config});
    arena_destroy(draw.memory);
}

/* A group's features are an odd number of half sectors. */
static const struct {
    const char *architecture, *type, *config;
    int features, stride, base_dilation;
} padded_groups[] = {{"sm_90a", "bf16", "*wgmma tile=256x16x*taps=shared*", 8, 1, 1},
                     {"sm_90a", "f16", "*wgmma tile=256x16x*cluster=2*", 8, 2, 1},
                     {"sm_90a", "bf16", "*wgmma tile=256x16x*", 8, 1, 2},
                     {"sm_90a", "bf16", "*wgmma tile=256x32x*taps=shared*", 24, 1, 1},
                     {"sm_80", "bf16", "*=mma tile=128x16x*", 8, 1, 1}};

TEST_EACH(padded_groups_agree_with_the_reference, padded_groups)
{
    drawing draw = begin(7700000 + _i);
    sketch drawn = {.type = padded_groups[_i].type, .rank = 2, .groups = 3};
    label(draw.memory, &drawn, layouts[below(&draw, 2)]);
    size_features(&drawn, 3, padded_groups[_i].features, padded_groups[_i].features);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = 11 * padded_groups[_i].stride + below(&draw, 3);
        drawn.sizes[1]['0' + i] = 3;
        drawn.axes[i].stride = padded_groups[_i].stride;
        drawn.axes[i].base_dilation = padded_groups[_i].base_dilation;
        drawn.axes[i].low = drawn.axes[i].dilation = 1;
        drawn.axes[i].high = padded_groups[_i].base_dilation;
    }
    const char *ptx = check(&draw, spell_sketch(draw.memory, &drawn),
                            (execute_options){.architecture = padded_groups[_i].architecture,
                                              .forms = 1U << FORM_PADDED_GROUPS,
                                              .config = padded_groups[_i].config});
    ck_assert_int_eq(strstr(ptx, ".im2col") != NULL,
                     strstr(padded_groups[_i].config, "wgmma") != NULL);
    arena_destroy(draw.memory);
}

/* Pixels too wide for a step of shared taps, or for L2 to keep a wave of them. */
static const struct {
    const char *architecture, *type, *config;
    int features, layout;
} chunked_pixels[] = {{"sm_90a", "bf16", "*=128x64x192 *taps=shared cluster=2", 192, 0},
                      {"sm_90a", "bf16", "*=128x64x192 *taps=shared*split-k=*", 192, 1},
                      {"sm_90a", "f32", "*=128x64x96 *taps=shared*", 96, 1},
                      {"sm_90a", "s8", "*=128x64x384 *taps=shared*", 384, 1},
                      {"sm_90a", "f16", "*wgmma tile=64x64x64 *split-k=*", 1280, 0},
                      {"sm_100a", "bf16", "*tcgen05 *cluster=2*", 1280, 0},
                      {"sm_120a", "bf16", "*tile=128x*load=tma*", 1280, 1},
                      {"sm_80", "bf16", "*=mma tile=64x64x64 *", 192, 0}};

TEST_EACH(chunks_of_features_agree_with_the_reference, chunked_pixels)
{
    drawing draw = begin(7800000 + _i);
    sketch drawn = {.type = chunked_pixels[_i].type, .rank = 2, .groups = 1};
    label(draw.memory, &drawn, layouts[chunked_pixels[_i].layout]);
    size_features(&drawn, 2, chunked_pixels[_i].features, 32);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = 8 + below(&draw, 3);
        drawn.sizes[1]['0' + i] = 2 + i;
        drawn.axes[i].stride = drawn.axes[i].base_dilation = drawn.axes[i].dilation = 1;
        drawn.axes[i].low = drawn.axes[i].high = 1;
        drawn.axes[i].reversal = below(&draw, 4) == 0;
    }
    check(&draw, spell_sketch(draw.memory, &drawn),
          (execute_options){.architecture = chunked_pixels[_i].architecture,
                            .forms = 1U << FORM_COUNT,
                            .config = chunked_pixels[_i].config});
    arena_destroy(draw.memory);
}

/* Lines of all lengths, so that a tile has one or many, and starts anywhere in them. */
TEST_LOOP(taps_that_share_their_pixels_agree_with_the_reference, 10)
{
    static const char *const types[] = {"bf16", "f16", "f32", "s8"};
    static const char *const configs[] = {"*=128x64x*taps=shared*", "*=256x32x*taps=shared*",
                                          "*=128x32x*taps=shared*", "*taps=shared cluster=2",
                                          "*=64x*taps=shared*"};
    drawing draw = begin(6000000 + _i);
    sketch drawn = {.type = types[below(&draw, COUNT_OF(types))], .rank = PICK(&draw, 1, 2, 2, 3)};
    drawn.groups = PICK(&draw, 1, 1, 2);
    const int size = drawn.type[0] == 's' ? 1 : strcmp(drawn.type, "f32") == 0 ? 4 : 2;
    label(draw.memory, &drawn, layouts[size != 2 || below(&draw, 2)]);
    const int inputs = PICK(&draw, 64, 128) / size;
    size_features(&drawn, 3, inputs, 32);
    for (int i = 0; i < drawn.rank; i++) {
        const bool is_last = i == drawn.rank - 1;
        drawn.sizes[0]['0' + i] = (int[]){180, 14, 7}[drawn.rank - 1] + below(&draw, 4);
        const int taps = drawn.sizes[1]['0' + i] = 2 + below(&draw, is_last ? 4 : 1);
        drawn.axes[i].stride = is_last ? 1 : PICK(&draw, 1, 1, 2);
        drawn.axes[i].dilation = PICK(&draw, 1, 1, 2);
        drawn.axes[i].low = below(&draw, 3);
        drawn.axes[i].high = (taps - 1) * drawn.axes[i].dilation - below(&draw, 3);
        drawn.axes[i].base_dilation = 1;
        drawn.axes[i].reversal = below(&draw, 4) == 0;
    }
    const char *hlo = spell_sketch(draw.memory, &drawn);
    for (int images = 4; size == 4 && !uses_tf32(hlo); images++) {
        size_features(&drawn, images, inputs, 32);
        hlo = spell_sketch(draw.memory, &drawn);
    }
    check(&draw, hlo,
          (execute_options){.architecture = "sm_90a",
                            .forms = 1U << FORM_COUNT,
                            .config = configs[_i % COUNT_OF(configs)]});
    arena_destroy(draw.memory);
}

static const struct {
    const char *architecture, *config;
} phase_kernels[] = {{"sm_80", "gemm unit=mma tile=64x64x64 *stages=4"},
                     {"sm_90a", "gemm unit=wgmma tile=128x64x64 *stages=?"},
                     {"sm_90a", "gemm unit=wgmma *split-k=2"},
                     {"sm_100a", "gemm unit=tcgen05 *"}};

TEST_EACH(a_tile_takes_only_the_taps_of_its_phase, phase_kernels)
{
    drawing draw = begin(5000000 + _i);
    sketch drawn = {.type = "bf16", .rank = 2, .groups = 1};
    label(draw.memory, &drawn, layouts[1]);
    size_features(&drawn, 1, 128, 64);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = 4 + i;
        drawn.sizes[1]['0' + i] = 3 + 2 * i;
        drawn.axes[i].stride = drawn.axes[i].dilation = 1;
        drawn.axes[i].base_dilation = 2 + i;
        drawn.axes[i].low = 1 + 2 * i;
        drawn.axes[i].high = 2 + i;
    }
    check(&draw, spell_sketch(draw.memory, &drawn),
          (execute_options){.architecture = phase_kernels[_i].architecture,
                            .forms = 1U << FORM_COUNT,
                            .config = phase_kernels[_i].config});
    arena_destroy(draw.memory);
}

/* The phases come in any order of length. Their tiles make three waves, or one and a split one. */
TEST_LOOP(ranked_phases_make_every_tile_once, 2)
{
    static const char *const configs[] = {"gemm unit=wgmma tile=64x64x64 *stages=?",
                                          "gemm unit=wgmma tile=64x64x64 *split-k=*"};
    drawing draw = begin(5500000 + _i);
    sketch drawn = {.type = "bf16", .rank = 2, .groups = 1};
    label(draw.memory, &drawn, layouts[1]);
    size_features(&drawn, 2, 64 << _i, 4);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = i ? 63 + below(&draw, 2) : (34 >> _i) + below(&draw, 3);
        drawn.sizes[1]['0' + i] = 3;
        drawn.axes[i].stride = drawn.axes[i].dilation = 1;
        drawn.axes[i].base_dilation = 2;
        drawn.axes[i].low = 1 + below(&draw, 2);
        drawn.axes[i].high = 3 - drawn.axes[i].low;
    }
    check(&draw, spell_sketch(draw.memory, &drawn),
          (execute_options){
              .architecture = "sm_90a", .forms = 1U << FORM_COUNT, .config = configs[_i]});
    arena_destroy(draw.memory);
}

/* The tensor map's pixels overlap, or have fewer channels than its box, or both. */
static const struct {
    const char *type;
    int form, features, taps, stride;
    int stored; /* channels of a pixel */
} padded_by_tma[] = {{"bf16", FORM_OVERLAPPING_LINES, 3, 7, 2, 28},
                     {"f16", FORM_OVERLAPPING_LINES, 1, 5, 1, 40},
                     {"f16", FORM_WHOLE_ROWS, 24, 3, 1, 24}};

TEST_EACH(tma_supplies_the_zeros_after_the_last_channel, padded_by_tma)
{
    drawing draw = begin(4000000 + _i);
    sketch drawn = {.type = padded_by_tma[_i].type, .rank = 2, .groups = 1};
    label(draw.memory, &drawn, layouts[1]);
    size_features(&drawn, 2, padded_by_tma[_i].features, 64);
    for (int i = 0; i < drawn.rank; i++) {
        drawn.sizes[0]['0' + i] = 21 + 2 * i;
        drawn.sizes[1]['0' + i] = padded_by_tma[_i].taps;
        drawn.axes[i].stride = padded_by_tma[_i].stride;
        drawn.axes[i].low = drawn.axes[i].high = padded_by_tma[_i].taps / 2;
        drawn.axes[i].base_dilation = drawn.axes[i].dilation = 1;
    }
    const execute_options options = {.architecture = "sm_90a",
                                     .forms = 1U << padded_by_tma[_i].form,
                                     .weights = 1 << 1,
                                     .config = "*wgmma tile=128x64x*"};
    const char *hlo = spell_sketch(draw.memory, &drawn);
    ck_assert_ptr_nonnull(strstr(check(&draw, hlo, options), ".im2col"));

    execution run = compile_for_test(hlo, options);
    const plan_tensor_map *pixels = LAST(&run.program->kernels)->tensor_maps.items;
    ck_assert_int_eq(pixels->sizes[0], padded_by_tma[_i].stored);
    ck_assert_int_lt(pixels->sizes[0], pixels->box[0]);
    execution_release(&run);
    arena_destroy(draw.memory);
}

/* Shapes from real networks, each of which once made a kernel of the wrong kind. */
static const struct {
    const char *input, *kernel, *result, *attributes, *kind;
} cliffs[] = {
    {"64,56,56,144", "64,56,56,144", "3,3,1,144",
     "window={size=56x56 pad=1_1x1_1}, dim_labels=f01b_i01o->01bf, batch_group_count=144",
     ".entry stencil_"},
    {"8,2048,4096", "8,2048,4096", "2048,1,4",
     "window={size=4096 pad=3_0}, dim_labels=fb0_io0->fb0, batch_group_count=2048", ".entry row_"},
    {"64,14,14,768", "16,16,3,768", "64,224,224,3",
     "window={size=16x16 pad=15_15x15_15 lhs_dilate=16x16}, dim_labels=b01f_01oi->b01f",
     ".entry gemm_"},
    {"8,256,256,128", "3,3,128,3", "8,256,256,3",
     "window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f", ".entry direct_"},
};

TEST_EACH(an_awkward_convolution_gets_a_kernel_that_suits_it, cliffs)
{
    char hlo[512];
    snprintf(hlo, sizeof hlo,
             "ENTRY e { x = bf16[%s] parameter(0)  y = bf16[%s] parameter(1)"
             "  ROOT z = bf16[%s] convolution(x, y), %s }",
             cliffs[_i].input, cliffs[_i].kernel, cliffs[_i].result, cliffs[_i].attributes);
    execution run = compile_for_test(hlo, (execute_options){.architecture = "sm_90a"});
    ck_assert_ptr_nonnull(strstr(run.ptx, cliffs[_i].kind));
    execution_release(&run);
}

/* Either copy alone would not be worth its launch. The kernel's is made at the load if it can be.
 */
TEST_LOOP(both_operands_are_copied_for_wgmma, 2)
{
    execution run = compile_for_test(
        "ENTRY e { x = f32[8,64,14,14] parameter(0)  y = f32[128,64,3,3] parameter(1)"
        "  ROOT z = f32[8,128,14,14] convolution(x, y), window={size=3x3 pad=1_1x1_1},"
        "  dim_labels=bf01_oi01->bf01 }",
        (execute_options){.architecture = "sm_90a", .weights = (uint64_t)_i << 1});
    ck_assert_ptr_nonnull(strstr(run.ptx, "wgmma.mma_async"));
    ck_assert_int_eq(strstr(run.ptx, ".entry horizontal_") != NULL, !_i);
    execution_release(&run);
}

/* Far off centre, where a variance in one pass could cancel. */
TEST(a_group_norm_reads_whole_lines)
{
    execution run = EXECUTE(
        "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT s = f32[] add(a, b) }\n"
        "ENTRY e { x = f32[2,24,22,4,6] parameter(0)  zero = f32[] constant(0)\n"
        "  count = f32[] constant(3168)  counts = f32[2,4] broadcast(count), dimensions={}\n"
        "  sum = f32[2,4] reduce(x, zero), dimensions={1,2,4}, to_apply=add\n"
        "  mean = f32[2,4] divide(sum, counts)\n"
        "  means = f32[2,24,22,4,6] broadcast(mean), dimensions={0,3}\n"
        "  d = f32[2,24,22,4,6] subtract(x, means)  square = f32[2,24,22,4,6] multiply(d, d)\n"
        "  squares = f32[2,4] reduce(square, zero), dimensions={1,2,4}, to_apply=add\n"
        "  ROOT both = (f32[2,4], f32[2,4]) tuple(mean, squares) }",
        .low = 1000, .high = 1002);
    assert_matches_reference(&run, 1e-4);
    ck_assert_ptr_nonnull(strstr(run.ptx, ".entry column_"));
    execution_release(&run);
}
