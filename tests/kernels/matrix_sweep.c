/* Seeded products of all types, sizes, dimension orders and tiles. The inputs are small integers,
 * which every unit multiplies and sums exactly, so the results must equal the reference's. */
#include "tests/kernels/drawing.h"
#include "tests/support/execute.h"
#include "tests/support/test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *left, *right, *result, *attributes;
} typing;

static const typing typings[] = {
    {"bf16", "bf16", "bf16", ""},
    {"bf16", "bf16", "f32", ""},
    {"f16", "f16", "f16", ""},
    {"f16", "f16", "f32", ""},
    {"f32", "f32", "f32", ", algorithm=dot_tf32_tf32_f32"},
    {"f32", "f32", "f32", ", operand_precision={highest,highest}"},
    {"s8", "s8", "s32", ""},
    {"u8", "s8", "s32", ""},
    {"f8e4m3fn", "f8e5m2", "f32", ""},
    {"f8e4m3fn", "f8e4m3fn", "bf16", ""},
    {"bf16", "s8", "f32", ""},
    {"f64", "f64", "f64", ""},
    {"s32", "s32", "s32", ""},
};

/* Each letter names a dimension. */
static const char *shuffled(drawing *draw, const char *letters)
{
    char *order = arena_format(draw->memory, "%s", letters);
    for (size_t i = strlen(order); i > 1; i--) {
        const int j = below(draw, i);
        const char last = order[i - 1];
        order[i - 1] = order[j];
        order[j] = last;
    }
    return order;
}

static const char *shape_of(drawing *draw, const char *type, const char *letters, const int *sizes)
{
    text out = {.memory = draw->memory};
    for (const char *each = letters; *each; each++)
        text_format(&out, "%s%d", each == letters ? "" : ",", sizes[(int)*each]);
    return arena_format(draw->memory, "%s[%s]", type, text_string(&out));
}

static const char *positions(drawing *draw, const char *letters, const char *within)
{
    text out = {.memory = draw->memory};
    for (const char *each = letters; *each; each++)
        text_format(&out, "%s%d", each == letters ? "" : ",",
                    (int)(strchr(within, *each) - within));
    return text_string(&out);
}

/* `c` is the product `p` without its last few elements each way. */
static void crop(drawing *draw, const char *order, int *sizes)
{
    text_append(&draw->hlo, "c = slice(p), slice={");
    for (const char *each = order; *each; each++) {
        sizes[(int)*each] -= below(draw, sizes[(int)*each] < 4 ? 1 : 4);
        text_format(&draw->hlo, "[0:%d]%s", sizes[(int)*each], each[1] ? ", " : "}\n");
    }
}

/* From the product `p`, or a crop of it: nothing, a transpose, or a residual and a transpose. */
static void finish(drawing *draw, const char *type, const char *order, int *sizes)
{
    const int form = below(draw, 3);
    const char *last = below(draw, 4) ? "p" : "c";
    if (*last == 'c')
        crop(draw, order, sizes);
    const char *shape = shape_of(draw, type, order, sizes);
    if (form == 2) {
        text_format(&draw->hlo, "r = %s parameter(2)\ns = %s maximum(%s, r)\n", shape, shape, last);
        last = "s";
    }
    const char *turned = form ? shuffled(draw, order) : order;
    text_format(&draw->hlo, "ROOT t = %s transpose(%s), dimensions={%s}\n}",
                shape_of(draw, type, turned, sizes), last, positions(draw, turned, order));
}

static void check(drawing *draw, const char *architecture)
{
    static const tile_size tiles[] = {{0, 0},    {128, 256}, {256, 128}, {128, 192}, {128, 128},
                                      {256, 64}, {128, 64},  {64, 128},  {64, 64},   {128, 32},
                                      {32, 128}, {64, 16},   {16, 128},  {16, 64},   {32, 32}};
    const tile_size tile = tiles[below(draw, COUNT_OF(tiles))];
    const unsigned number = (unsigned)(below(draw, 2) * below(draw, 60));
    if (getenv("MATRIX_SWEEP_START"))
        printf("%s %dx%d %u\n%s\n", architecture, tile.rows, tile.columns, number,
               draw->hlo.characters);
    ASSERT_MATCHES_REFERENCE(draw->hlo.characters, 0, .architecture = architecture, .tile = tile,
                             .config_number = number, .low = -3, .high = 3, .whole_numbers = true);
    arena_destroy(draw->memory);
}

static const char *const architectures[] = {"sm_80", "sm_90a", "sm_80", "sm_90a", "sm_75"};

TEST_LOOP(dots_agree_with_the_reference, 30)
{
    drawing draw = begin(_i);
    const typing *types = &typings[below(&draw, COUNT_OF(typings))];
    const bool is_aligned = below(&draw, 3);
    int sizes[128] = {0};
    sizes['b'] = PICK(&draw, 1, 1, 2);
    sizes['m'] = is_aligned ? PICK(&draw, 16, 64, 80, 144) : 4 + below(&draw, 140);
    sizes['n'] = is_aligned ? PICK(&draw, 16, 48, 128, 208) : 30 + below(&draw, 120);
    sizes['k'] = is_aligned ? PICK(&draw, 16, 32, 48, 144, 336) : 9 + below(&draw, 200);
    sizes['l'] = sizes['k'] < 100 ? PICK(&draw, 1, 3) : 1;
    const char *left = shuffled(&draw, "bmkl"), *right = shuffled(&draw, "bnkl");
    text_format(&draw.hlo, "x = %s parameter(0)\ny = %s parameter(1)\n",
                shape_of(&draw, types->left, left, sizes),
                shape_of(&draw, types->right, right, sizes));
    text_format(&draw.hlo,
                "p = %s dot(x, y), lhs_batch_dims={%s}, rhs_batch_dims={%s}, "
                "lhs_contracting_dims={%s}, rhs_contracting_dims={%s}%s\n",
                shape_of(&draw, types->result, "bmn", sizes), positions(&draw, "b", left),
                positions(&draw, "b", right), positions(&draw, "lk", left),
                positions(&draw, "lk", right), types->attributes);
    finish(&draw, types->result, "bmn", sizes);
    check(&draw, architectures[_i % COUNT_OF(architectures)]);
}

/* Operands with the dimensions that `left` and `right` name, in those orders. */
static void spell_plain_dot(drawing *draw, const typing *types, const char *left, const char *right,
                            int *sizes)
{
    text_format(&draw->hlo,
                "x = %s parameter(0)\ny = %s parameter(1)\n"
                "p = %s dot(x, y), lhs_contracting_dims={%s}, rhs_contracting_dims={%s}%s\n",
                shape_of(draw, types->left, left, sizes),
                shape_of(draw, types->right, right, sizes),
                shape_of(draw, types->result, "mn", sizes), positions(draw, "k", left),
                positions(draw, "k", right), types->attributes);
    finish(draw, types->result, "mn", sizes);
}

/* Few tiles, whose splits are clusters. */
TEST_LOOP(dots_split_in_clusters_agree_with_the_reference, 6)
{
    static const char *const kinds[] = {"*dsmem=*", "*tile=64x*dsmem=*", "*split-k=?? dsmem=*"};
    drawing draw = begin(4000000 + _i);
    const typing *types = &typings[below(&draw, COUNT_OF(typings) - 1)];
    const bool is_aligned = below(&draw, 3);
    int sizes[128] = {0};
    sizes['m'] = is_aligned ? PICK(&draw, 16, 32, 48) : 9 + below(&draw, 40);
    sizes['n'] = is_aligned ? PICK(&draw, 16, 48) : 17 + below(&draw, 30);
    sizes['k'] = (_i % 3 == 2 ? 2048 : 600) + below(&draw, 20) * (is_aligned ? 16 : 1);
    const char *left = shuffled(&draw, "mk"), *right = shuffled(&draw, "nk");
    spell_plain_dot(&draw, types, left, right, sizes);
    ASSERT_MATCHES_REFERENCE(draw.hlo.characters, 0, "sm_90a", .config = kinds[_i % 3], .low = -1,
                             .high = 1, .whole_numbers = true);
    arena_destroy(draw.memory);
}

/* One operand of bytes or tf32 lies along its lines, and so reaches the unit through registers. */
TEST_LOOP(dots_with_turned_rows_agree_with_the_reference, 10)
{
    static const struct {
        const char *architecture, *config;
    } kinds[] = {{"sm_90a", "*wgmma tile=64x64x*"},
                 {"sm_90a", "*wgmma tile=128x*"},
                 {"sm_90a", "*wgmma tile=64x*cluster=2*"},
                 {"sm_90a", "*wgmma*dsmem=*"},
                 {"sm_80", "*unit=mma*"}};
    drawing draw = begin(5000000 + _i);
    const typing *types = &typings[_i % 2 ? PICK(&draw, 6, 8, 9) : PICK(&draw, 4, 6)];
    const bool is_left_turned = below(&draw, 2);
    int sizes[128] = {0};
    sizes[is_left_turned ? 'm' : 'n'] = PICK(&draw, 208, 336);
    sizes[is_left_turned ? 'n' : 'm'] = 33 + below(&draw, 40);
    sizes['k'] = PICK(&draw, 272, 528);
    const char *left = is_left_turned ? "km" : "mk", *right = is_left_turned ? "nk" : "kn";
    spell_plain_dot(&draw, types, left, right, sizes);
    ASSERT_MATCHES_REFERENCE(draw.hlo.characters, 0, kinds[_i % COUNT_OF(kinds)].architecture,
                             .config = kinds[_i % COUNT_OF(kinds)].config, .low = -2, .high = 2,
                             .whole_numbers = true);
    arena_destroy(draw.memory);
}

/* Each block has several tiles, and all the steps of one fit in its stages. No operand has 8 bits,
 * since the long side might then become the columns, which are too many to keep. */
TEST_LOOP(tall_and_shallow_dots_agree_with_the_reference, 2)
{
    static const char *const schedules[] = {"*columns=kept*", "*ping-pong*",
                                            "*kept epilogue-warps*"};
    drawing draw = begin(3000000 + _i);
    const typing *types = &typings[PICK(&draw, 0, 1, 2, 3, 4)];
    int sizes[128] = {0};
    sizes['n'] = 8 + below(&draw, 120);
    sizes['m'] = 34000 / (sizes['n'] > 64 ? 2 : 1) + below(&draw, 500);
    sizes['k'] = PICK(&draw, 16, 48, 80);
    text_format(&draw.hlo,
                "x = %s parameter(0)\ny = %s parameter(1)\n"
                "p = %s dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}%s\n",
                shape_of(&draw, types->left, "mk", sizes),
                shape_of(&draw, types->right, "nk", sizes),
                shape_of(&draw, types->result, "mn", sizes), types->attributes);
    text_append(&draw.hlo, "ROOT n = negate(p)\n}");
    ASSERT_MATCHES_REFERENCE(draw.hlo.characters, 0, "sm_90a",
                             .config = schedules[below(&draw, COUNT_OF(schedules))], .low = -3,
                             .high = 3, .whole_numbers = true);
    arena_destroy(draw.memory);
}

/* The weights `y`, from codes and a scale for each group of the depth. */
static void dequantise(drawing *draw, const char *type, const char *order, const int *sizes)
{
    static const char *const codes[] = {"s4", "s4", "u4", "s8", "u8", "f8e5m2"};
    const char *shape = shape_of(draw, type, order, sizes);
    const char *kept = strchr(order, 'g') < strchr(order, 'n') ? "gn" : "ng";
    text_format(&draw->hlo,
                "q = %s parameter(1)\nc = %s convert(q)\nf = %s parameter(2)\n"
                "s = %s broadcast(f), dimensions={%s}\ny = %s multiply(c, s)\n",
                shape_of(draw, codes[below(draw, COUNT_OF(codes))], order, sizes), shape,
                shape_of(draw, type, kept, sizes), shape, positions(draw, kept, order), shape);
}

/* From the product `p`: nothing, the sums of runs of its columns, or of its rows, or both. */
static void reduce_runs(drawing *draw, const int *sizes, int form)
{
    const int m = sizes['m'], n = sizes['n'], run = PICK(draw, 16, 32);
    text_format(&draw->hlo,
                "z = f32[] constant(0)\nu = f32[%d,%d,%d] reshape(p)\n"
                "across = f32[%d,%d] reduce(u, z), dimensions={2}, to_apply=sum\n",
                m, n / run, run, m, n / run);
    if (form > 1)
        text_format(&draw->hlo,
                    "v = f32[%d,16,%d] reshape(p)\n"
                    "down = f32[%d,%d] reduce(v, z), dimensions={1}, to_apply=sum\n",
                    m / 16, n, m / 16, n);
    static const char *const results[] = {"p", "across", "p, down", "across, down"};
    text_format(&draw->hlo, "ROOT t = tuple(%s)\n}", results[form]);
}

TEST_LOOP(quantised_and_reduced_dots_agree_with_the_reference, 8)
{
    drawing draw = begin(2000000 + _i);
    const char *type = below(&draw, 2) ? "bf16" : "f16", *order = below(&draw, 2) ? "gkn" : "ngk";
    int sizes[128] = {0};
    sizes['m'] = PICK(&draw, 1, 5, 16, 48, 144);
    sizes['n'] = PICK(&draw, 64, 96, 256, 288);
    sizes['g'] = PICK(&draw, 1, 3, 10);
    sizes['k'] = PICK(&draw, 8, 16, 48, 128);
    text_format(&draw.hlo, "x = %s parameter(0)\n", shape_of(&draw, type, "mgk", sizes));
    dequantise(&draw, type, order, sizes);
    text_format(&draw.hlo,
                "p = %s dot(x, y), lhs_contracting_dims={1,2}, rhs_contracting_dims={%s}\n",
                shape_of(&draw, "f32", "mn", sizes), positions(&draw, "gk", order));
    reduce_runs(&draw, sizes, below(&draw, 2) ? 0 : below(&draw, sizes['m'] % 16 ? 2 : 4));
    draw.hlo.characters = arena_format(
        draw.memory, "%s\n%s",
        "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }",
        draw.hlo.characters);
    check(&draw, architectures[_i % 2]);
}

TEST_LOOP(convolutions_agree_with_the_reference, 10)
{
    drawing draw = begin(1000000 + _i);
    const typing *types = &typings[PICK(&draw, 0, 1, 2, 5, 6)];
    const int groups = PICK(&draw, 1, 1, 2), stride = PICK(&draw, 1, 1, 2);
    const int spread = PICK(&draw, 1, 1, 2), padding = below(&draw, 3);
    int input[128] = {0}, kernel[128] = {0}, result[128] = {0};
    kernel['i'] = PICK(&draw, 3, 16, 16, 32);
    kernel['o'] = result['f'] = groups * PICK(&draw, 7, 16, 40);
    input['f'] = groups * kernel['i'];
    input['b'] = result['b'] = PICK(&draw, 1, 2);
    for (int axis = '0'; axis <= '1'; axis++) {
        input[axis] = 4 + below(&draw, 4);
        kernel[axis] = 1 + below(&draw, 3);
        result[axis] = ((input[axis] - 1) * spread + 1 + 2 * padding - kernel[axis]) / stride + 1;
    }
    const char *image = below(&draw, 3) ? "b01f" : shuffled(&draw, "bf01");
    const char *filter = below(&draw, 2) ? "01io" : shuffled(&draw, "oi01");
    text_format(&draw.hlo, "x = %s parameter(0)\ny = %s parameter(1)\n",
                shape_of(&draw, types->left, image, input),
                shape_of(&draw, types->right, filter, kernel));
    text_format(&draw.hlo,
                "p = %s convolution(x, y), window={size=%dx%d stride=%dx%d pad=%d_%dx%d_%d "
                "lhs_dilate=%dx%d}, dim_labels=%s_%s->%s, feature_group_count=%d%s\n",
                shape_of(&draw, types->result, image, result), kernel['0'], kernel['1'], stride,
                stride, padding, padding, padding, padding, spread, spread, image, filter, image,
                groups, types->attributes);
    finish(&draw, types->result, image, result);
    check(&draw, architectures[_i % COUNT_OF(architectures)]);
}
