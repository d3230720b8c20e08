/* Blackwell's own kernels, each in the configuration that it is named by. Inputs are small
 * integers, so products must equal the reference's. */
#include "tests/support/execute.h"
#include "tests/support/test.h"

#include <string.h>

/* The sizes of the operands and the result, and the dimension that each contracts. */
#define DOT(in, out, left, right, result, left_depth, right_depth, rest)                \
    "ENTRY e { a = " in "[" left "] parameter(0)  b = " in "[" right "] parameter(1)\n" \
    "ROOT d = " out "[" result "] dot(a, b), lhs_contracting_dims={" #left_depth "}, "  \
    "rhs_contracting_dims={" #right_depth "}" rest " }"
#define TF32 ", algorithm=dot_tf32_tf32_f32"

#define GATHERED(in, rest)                                                                     \
    "ENTRY e { t = " in "[3,96] parameter(0)  i = s32[150] parameter(1)\n"                     \
    "b = " in "[136,96] parameter(2)\n"                                                        \
    "a = " in "[150,96] gather(t, i), offset_dims={1}, collapsed_slice_dims={0}, "             \
    "start_index_map={0}, index_vector_dim=1, slice_sizes={1,96}\n"                            \
    "ROOT d = f32[150,136] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={1}" rest \
    " }"

#define SIBLINGS                                                                       \
    "ENTRY e { a = bf16[200,64] parameter(0)  b = bf16[64,128] parameter(1)\n"         \
    "c = bf16[64,128] parameter(2)\n"                                                  \
    "x = f32[200,128] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n" \
    "y = f32[200,128] dot(a, c), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n" \
    "ROOT r = f32[200,128] multiply(x, y) }"

#define CONVOLUTION                                                               \
    "ENTRY e { x = f16[2,9,9,64] parameter(0)  w = f16[3,3,64,64] parameter(1)\n" \
    "ROOT y = f32[2,9,9,64] convolution(x, w), window={size=3x3 pad=1_1x1_1}, "   \
    "dim_labels=b01f_01io->b01f }"

static const struct {
    const char *architecture, *config, *instruction, *hlo;
} products[] = {
    {"sm_100a", "*tcgen05 tile=128x256x64*stages=?", "kind::f16",
     DOT("bf16", "bf16", "130,136", "136,264", "130,264", 1, 0, "")},
    {"sm_100a", "*tcgen05 tile=128x192x64*cluster=2", "cta_group::2",
     DOT("f16", "f32", "72,264", "72,200", "264,200", 0, 0, "")},
    {"sm_103a", "*tcgen05 tile=128x32x*cluster=2", "kind::f8f6f4",
     DOT("f8e4m3fn", "f32", "140,272", "136,272", "140,136", 1, 1, "")},
    {"sm_100a", "*tcgen05 tile=128x64x*split-k*", "kind::i8",
     DOT("s8", "s32", "100,1024", "64,1024", "100,64", 1, 1, "")},
    {"sm_100a", "*tcgen05*", "kind::tf32",
     DOT("f32", "f32", "64,72", "48,72", "64,48", 1, 1, TF32)},

    {"sm_100a", "*tcgen05 tile=128x128*cluster=2", "kind::tf32",
     DOT("f32", "f32", "40,136", "40,136", "136,136", 0, 0, TF32)},

    /* Its twenty multiprocessors take several tiles each, so the slots go round. */
    {"sm_110a", "*tcgen05 tile=128x32x*stages=?", "cta_group::1",
     DOT("bf16", "f32", "1024,16", "16,264", "1024,264", 1, 0, "")},
    {"sm_110a", "*tcgen05 tile=128x32x*cluster=2", "cta_group::2",
     DOT("bf16", "f32", "1024,16", "264,16", "1024,264", 1, 1, "")},

    {"sm_100a", "*tcgen05 tile=128x256*", "cp.async.cg", GATHERED("bf16", "")},
    {"sm_100a", "*tcgen05*", "cp.async.cg", GATHERED("f32", TF32)},
    {"sm_100a", "*tcgen05 tile=128x128*cluster=2", "cta_group::2", SIBLINGS},
    {"sm_100a", "*tcgen05*cluster=2", "im2col", CONVOLUTION},

    {"sm_120a", "*mma tile=128x128*load=tma*", "cp.async.bulk.tensor",
     DOT("bf16", "bf16", "130,136", "136,136", "130,136", 1, 0, "")},
    {"sm_121a", "*load=tma*", "cp.async.bulk.tensor",
     DOT("f32", "f32", "72,64", "72,48", "64,48", 0, 0, TF32)},
    {"sm_120a", "*load=tma*split-k*", "e4m3",
     DOT("f8e4m3fn", "f32", "40,1024", "40,1024", "40,40", 1, 1, "")},
    {"sm_120a", "*load=tma*", "im2col", CONVOLUTION},
};

TEST_EACH(products_equal_the_reference, products)
{
    execution run =
        EXECUTE(products[_i].hlo, .architecture = products[_i].architecture,
                .config = products[_i].config, .low = -2, .high = 2, .whole_numbers = true);
    ck_assert_ptr_nonnull(strstr(run.ptx, products[_i].instruction));
    assert_matches_reference(&run, 0);
    execution_release(&run);
}

/* Two members of 136 by 264. Scales of e8m0 are made from their exponents. */
#define SCALES(name, number, size, type) SCALES_OF_##type(name, #number, size)
#define SCALES_OF_f8e4m3fn(name, number, size) name " = f8e4m3fn[" size "] parameter(" number ")\n"
#define SCALES_OF_f8e8m0fnu(name, number, size)                                           \
    name "0 = s8[" size "] parameter(" number ")  " name "1 = s8[" size                   \
         "] broadcast(one), dimensions={}\n" name "2 = s8[" size "] add(" name "0, " name \
         "1)\n" name " = f8e8m0fnu[" size "] bitcast-convert(" name "2)\n"
#define SCALED(left, right, scale, depth, blocks)                                                  \
    "ENTRY e { a = " left "[2,136," depth "] parameter(0)  b = " right "[2,264," depth             \
    "] parameter(1)\n"                                                                             \
    "one = s8[] constant(125)\n" SCALES("s", 2, "2,136," blocks, scale)                            \
        SCALES("t", 3, "2,264," blocks, scale) "ROOT r = f32[2,136,264] custom-call(a, b, s, t), " \
                                               "custom_call_target=\"__op$block_scaled_dot\" }"
#define MXFP8 SCALED("f8e4m3fn", "f8e5m2", f8e8m0fnu, "160", "5")
#define MXFP4 SCALED("f4e2m1fn", "f4e2m1fn", f8e8m0fnu, "288", "9")
#define NVFP4 SCALED("f4e2m1fn", "f4e2m1fn", f8e4m3fn, "288", "18")
#define MIXED SCALED("f4e2m1fn", "f8e4m3fn", f8e8m0fnu, "64", "1")

/* Its right operand lies along the columns. */
#define SCALED_DOT                                                                     \
    "ENTRY e { a = f4e2m1fn[128,64] parameter(0)  b = f4e2m1fn[64,130] parameter(1)\n" \
    "s = f8e4m3fn[128,4] parameter(2)  t = f8e4m3fn[4,130] parameter(3)\n"             \
    "d = f32[128,130] scaled-dot(a, b, s, t), lhs_contracting_dims={1}, "              \
    "rhs_contracting_dims={0}\n"                                                       \
    "ROOT r = f32[128,130] abs(d) }"

static const struct {
    const char *architecture, *config, *instruction, *hlo;
} scaled[] = {
    {"sm_100a", "*tile=128x256*cluster=2", "::2.kind::mxf8f6f4", MXFP8},
    {"sm_103a", "*tile=128x128*cluster=2", "::2.kind::mxf4.block_scale.block32", MXFP4},
    {"sm_100a", "*tile=128x256*stages=?", "::1.kind::mxf4nvf4", NVFP4},
    {"sm_110a", NULL, "kind::mxf8f6f4.block_scale.block32", MIXED},
    {"sm_103a", NULL, "kind::mxf4nvf4.block_scale.block16", SCALED_DOT},
    {"sm_100a", NULL, "kind::mxf4nvf4.block_scale.scale_vec::4X", SCALED_DOT},
    {"sm_120a", NULL, "kind::mxf8f6f4", MXFP8},
    {"sm_121a", "*tile=128x128*", "kind::mxf4.", MXFP4},
    {"sm_120a", "*tile=128x256*", "kind::mxf4nvf4", NVFP4},
    {"sm_80", NULL, "bf16.bf16", SCALED_DOT},
};

TEST_EACH(block_scaled_products_equal_the_reference, scaled)
{
    execution run =
        EXECUTE(scaled[_i].hlo, .architecture = scaled[_i].architecture,
                .config = scaled[_i].config, .low = -2, .high = 2, .whole_numbers = true);
    ck_assert_ptr_nonnull(strstr(run.ptx, scaled[_i].instruction));
    assert_matches_reference(&run, 0);
    execution_release(&run);
}
