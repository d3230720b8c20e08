/* What lies between two NCHW convolutions, and how many transposes of images are left of it. */
#include "tests/passes/rewrite.h"

#define ADD "add { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT s = s32[] add(a, b) }\n"

/* Each makes z = s32[2,8,4,6] of y, which has that shape too. */
static const struct {
    const char *between;
    int transposes;
} cases[] = {
    {"z = s32[2,8,4,6] add(y, x)", 0},

    /* A group norm. */
    {"g = s32[4,96] reshape(y)  s = s32[4] reduce(g, zero), dimensions={1}, to_apply=add"
     "  b = s32[4,96] broadcast(s), dimensions={0}  d = s32[4,96] subtract(g, b)"
     "  z = s32[2,8,4,6] reshape(d)",
     0},

    /* A product with the features last, and a residual. */
    {"t = s32[2,4,6,8] transpose(y), dimensions={0,2,3,1}  m = s32[8,8] iota(), iota_dimension=0"
     "  p = s32[2,4,6,8] dot(t, m), lhs_contracting_dims={3}, rhs_contracting_dims={0}"
     "  u = s32[2,8,4,6] transpose(p), dimensions={0,3,1,2}  z = s32[2,8,4,6] add(u, y)",
     0},

    /* Tokens, as attention has them. */
    {"f = s32[2,8,24] reshape(y)  t = s32[2,24,8] transpose(f), dimensions={0,2,1}"
     "  m = s32[8,8] iota(), iota_dimension=1"
     "  p = s32[2,24,8] dot(t, m), lhs_contracting_dims={2}, rhs_contracting_dims={0}"
     "  u = s32[2,8,24] transpose(p), dimensions={0,2,1}  z = s32[2,8,4,6] reshape(u)",
     0},

    /* Upsampling, beside a skip connection. */
    {"s = s32[2,4,2,3] slice(y), slice={[0:2], [0:4], [0:4:2], [1:6:2]}"
     "  b = s32[2,4,2,2,3,2] broadcast(s), dimensions={0,1,2,4}  u = s32[2,4,4,6] reshape(b)"
     "  t = s32[2,4,4,6] slice(y), slice={[0:2], [4:8], [0:4], [0:6]}"
     "  z = s32[2,8,4,6] concatenate(u, t), dimensions={1}",
     0},

    /* Squeeze and excitation. */
    {"s = s32[2,8] reduce(y, zero), dimensions={2,3}, to_apply=add"
     "  b = s32[2,8,4,6] broadcast(s), dimensions={0,1}  z = s32[2,8,4,6] multiply(y, b)",
     0},

    /* Dimensions that cut the digits unevenly, and a shuffle of the features. */
    {"g = s32[2,6,32] reshape(y)  r = s32[2,6,32] reverse(g), dimensions={1}"
     "  z = s32[2,8,4,6] reshape(r)",
     2},
    {"g = s32[2,2,4,4,6] reshape(y)  t = s32[2,4,2,4,6] transpose(g), dimensions={0,2,1,3,4}"
     "  z = s32[2,8,4,6] reshape(t)",
     3},
};

TEST_EACH(features_stay_last_between_convolutions, cases)
{
    const char *window = "window={size=3x3 pad=1_1x1_1}, dim_labels=bf01_01io->bf01";
    const hlo_module *module = after_passes(
        "features",
        arena_format(test_memory(),
                     ADD "ENTRY e { x = s32[2,8,4,6] parameter(0)  k = s32[3,3,8,8] parameter(1)"
                         "  zero = s32[] constant(0)  y = s32[2,8,4,6] convolution(x, k), %s\n%s\n"
                         "  ROOT w = s32[2,8,4,6] convolution(z, k), %s }",
                     window, cases[_i].between, window));
    ck_assert_int_eq(test_count(module, HLO_TRANSPOSE), 2 + cases[_i].transposes);
}
