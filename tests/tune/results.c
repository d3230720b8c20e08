/* What the tuner takes for the same results. */
#include "tests/support/hlo.h"
#include "tune/operands.h"

#include <math.h>

static const struct {
    const char *type;
    double expected, got;
    bool agrees;
} pairs[] = {
    {"f32", 1, 1 + 1e-6, true},    {"f32", 1, 1.001, false},
    {"f32", 0, 1e-6, true},        {"f32", 0, 0.01, false},
    {"bf16", 1, 1 + 0x1p-7, true}, {"bf16", 1, 1.25, false},
    {"f64", 1, 1 + 1e-14, true},   {"f64", 1, 1 + 1e-8, false},
    {"f32", NAN, -NAN, true},      {"f32", 1, NAN, false},
    {"f32", NAN, 1, false},        {"f32", INFINITY, -INFINITY, false},
    {"s32", 100000, 100000, true}, {"s32", 100000, 100001, false},
};

TEST_EACH(only_roundings_may_differ, pairs)
{
    arena *memory = test_memory();
    const hlo_computation *fusion =
        test_parse(arena_format(memory, "x = %s[2] parameter(0)  ROOT y = %s[2] add(x, x)",
                                pairs[_i].type, pairs[_i].type))
            ->entry;
    hlo_literal *expected = hlo_literal_create(memory, fusion->root->shape);
    hlo_literal_set_real(expected, 0, 1);
    hlo_literal_set_real(expected, 1, pairs[_i].expected);
    hlo_literal *got = hlo_literal_copy(memory, expected);
    hlo_literal_set_real(got, 1, pairs[_i].got);
    ck_assert_int_eq(outputs_agree(fusion, got, expected), pairs[_i].agrees);
}
