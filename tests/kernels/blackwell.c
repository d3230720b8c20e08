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
     DOT("f8e4m3fn", "f32", "140,272", "40,272", "140,40", 1, 1, "")},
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
