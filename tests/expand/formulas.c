/* Batch norms and ragged dots. */
#include "tests/expand/by_value.h"

TEST_LOOP(batch_norms_take_any_dimension_as_the_feature, 3)
{
    const char *inputs =
        "x = f32[4,4,4] parameter(0)  dy = f32[4,4,4] parameter(1)  scale = f32[4] parameter(2)"
        "  offset = f32[4] parameter(3)  mean = f32[4] parameter(4)  v = f32[4] parameter(5)"
        "  variance = f32[4] abs(v)";
    const char *const norms[] = {
        "f32[4,4,4] batch-norm-inference(x, scale, offset, mean, variance)",
        "(f32[4,4,4], f32[4], f32[4]) batch-norm-training(x, scale, offset)",
        "(f32[4,4,4], f32[4], f32[4]) batch-norm-grad(x, scale, mean, variance, dy)"};
    for (int i = 0; i < 3; i++)
        assert_same_values(
            FORMAT("%s  ROOT y = %s, epsilon=0.01, feature_index=%d", inputs, norms[i], _i), 1e-6,
            false);
}

static const struct {
    const char *left, *right, *result, *numbers, *groups, *sizes;
} ragged_dots[] = {
#define ROWS                                                                        \
    "11,5", "3,5,7", "11,7",                                                        \
        "lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, " \
        "rhs_group_dims={0}",                                                       \
        "3"
#define SUMS                 \
    "11,5", "11,7", "3,5,7", \
        "lhs_contracting_dims={0}, rhs_contracting_dims={0}, lhs_ragged_dims={0}", "3"
    {ROWS, "{5, 1, 5}"},
    {ROWS, "{0, 11, 0}"},
    {ROWS, "{2, 0, 3}"},
    {ROWS, "{9, 9, 9}"},
    {ROWS, "{1, 1, 9}"},
    {"4,5", "6,5,7", "4,7",
     "lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, rhs_group_dims={0}",
     "6", "{0, 2, 0, 0, 1, 0}"},
    {SUMS, "{5, 1, 5}"},
    {SUMS, "{0, 0, 11}"},
    {SUMS, "{2, 0, 3}"},
    {"2,2,5,3,4", "4,3,2,6", "2,2,5,3,6",
     "lhs_batch_dims={0}, rhs_batch_dims={2}, lhs_contracting_dims={4}, rhs_contracting_dims={0}, "
     "lhs_ragged_dims={2}, rhs_group_dims={1}",
     "2,2,3", "{{{1, 2, 2}, {5, 0, 0}}, {{0, 1, 1}, {2, 2, 1}}}"},
    {"2,3,2,5", "5,2,4,2", "2,2,3,4",
     "lhs_batch_dims={0}, rhs_batch_dims={1}, lhs_contracting_dims={2,3}, "
     "rhs_contracting_dims={3,0}, lhs_ragged_dims={3}",
     "2,2,2", "{{{1, 4}, {5, 0}}, {{0, 2}, {3, 2}}}"},
    {"2,3,4", "5,4,2", "2,3,2",
     "lhs_contracting_dims={2}, rhs_contracting_dims={1}, lhs_ragged_dims={1}, rhs_group_dims={0}",
     "5", "{1, 0, 0, 1, 1}"},
    {"4,2,3", "4,3,5", "4,2,5",
     "lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1}, "
     "lhs_ragged_dims={0}",
     "2", "{1, 3}"},
};

TEST_EACH(a_ragged_dot_is_one_batched_dot, ragged_dots)
{
    const hlo_module *module = assert_same_values(
        FORMAT("a = s32[%s] parameter(0)  b = s32[%s] parameter(1)  g = s32[%s] constant(%s)"
               "  ROOT y = s32[%s] ragged-dot(a, b, g), %s",
               ragged_dots[_i].left, ragged_dots[_i].right, ragged_dots[_i].groups,
               ragged_dots[_i].sizes, ragged_dots[_i].result, ragged_dots[_i].numbers),
        0, false);
    ck_assert_int_eq(test_count(module, HLO_DOT), 1);
}

#define RAGGED(name, width, left, matrices, groups)                                     \
    name " = s32[19," width "] ragged-dot(" left ", " matrices ", " groups              \
         "), lhs_contracting_dims={1}, rhs_contracting_dims={1}, lhs_ragged_dims={0}, " \
         "rhs_group_dims={0}\n"
#define GATED RAGGED("b", "7", "x", "v", "g") "h = s32[19,7] multiply(a, b)"

/* Each makes `h` from the first ragged dot, `a`. A GEMM ends at each marked select. */
static const struct {
    const char *middle, *result;
    int gemms;
} chains[] = {
    {GATED, "y", 2},
    {"c = s32[] constant(3)  cs = s32[19,7] broadcast(c), dimensions={}\n" RAGGED(
         "b", "7", "x", "v", "g") "n = s32[7] iota(), iota_dimension=0  r = s32[19] parameter(4)"
                                  "  ns = s32[19,7] broadcast(n), dimensions={1}"
                                  "  rs = s32[19,7] broadcast(r), dimensions={0}"
                                  "  p = pred[19,7] compare(a, rs), direction=GT"
                                  "  s = s32[19,7] add(a, cs)  t = s32[19,7] clamp(c, b, s)"
                                  "  h = s32[19,7] select(p, ns, t)",
     "y", 2},
    {GATED, "y, h", 3},
    {GATED, "y, a", 3},
    {"f = s32[3] constant({4, 2, 1})" RAGGED("b", "7", "x", "v", "f") "h = s32[19,7] add(a, b)",
     "y", 3},
};

TEST_EACH(a_ragged_dot_takes_the_results_of_others_in_their_tiles, chains)
{
    const char *const sizes[] = {"{9, 0, 10}", "{0, 19, 0}", "{2, 1, 3}", "{17, 9, 9}"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *source = FORMAT(
            "x = s32[19,5] parameter(0)  u = s32[3,5,7] parameter(1)  v = s32[3,5,7] parameter(2)"
            "  w = s32[3,7,4] parameter(3)  g = s32[3] constant(%s)\n" RAGGED(
                "a", "7", "x", "u", "g") "%s\n" RAGGED("y", "4", "h", "w",
                                                       "g") "ROOT all = (s32[19,4]%s) tuple(%s)",
            sizes[i], chains[_i].middle, chains[_i].result[1] ? ", s32[19,7]" : "",
            chains[_i].result);
        const hlo_module *module = assert_same_values(source, 0, false);
        int gemms = 0;
        HLO_FOR_EACH_INSTRUCTION (each, module->entry)
            gemms += each->attributes->mark == HLO_MARK_ENDS_EPILOGUE;
        ck_assert_int_eq(gemms, chains[_i].gemms);
    }
}
