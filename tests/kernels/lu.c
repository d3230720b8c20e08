/* The kernel for the panels of an LU. Its arithmetic is fixed, so results are compared exactly. */
#include "tests/support/execute.h"
#include "tests/support/hlo.h"

#include <math.h>

static const char *elimination(const char *type, int batch, int k, int m)
{
    return arena_format(
        test_memory(),
        "ENTRY e { t = %s[%d,%d,%d] parameter(0)  ROOT r = %s[%d,%d,%d] eliminate(t) }", type,
        batch, k, m, type, batch, k + 2, m);
}

static const struct {
    const char *type;
    int batch, k, m;
} panels[] = {{"f32", 2, 64, 64},  {"f32", 1, 24, 1100}, {"f32", 3, 7, 40},
              {"f64", 2, 32, 300}, {"f32", 1, 12, 8192}, {"f64", 1, 6, 4500}};

/* Small whole numbers have many ties for a pivot, of which the earliest place must win. */
TEST_LOOP(a_panel_is_eliminated_as_the_reference_does_it, 2 * COUNT_OF(panels))
{
    const __typeof__(panels[0]) given = panels[_i / 2];
    ASSERT_MATCHES_REFERENCE(elimination(given.type, given.batch, given.k, given.m), 0,
                             _i % 2 ? "sm_90a" : "sm_75", .whole_numbers = _i % 2, .low = -1,
                             .high = 1);
}

TEST_LOOP(a_column_of_zeros_or_nans_has_its_own_place_as_pivot, 2)
{
    enum { K = 16, M = 90 };
    hlo_literal *t = hlo_literal_create(test_memory(),
                                        hlo_array_shape(test_memory(), HLO_F32, HLO_LIST(1, K, M)));
    for (int i = 0; i < K * M; i++)
        hlo_literal_set_real(t, i, i / M != 9 ? sin(i * i) : _i ? NAN : 0);
    execution run = EXECUTE(elimination("f32", 1, K, M), .inputs = (const hlo_literal *[]){t});
    assert_matches_reference(&run, 0);
    ck_assert_double_eq(hlo_literal_real(run.results[0], K * M + 9), 9);
    execution_release(&run);
}

/* The loop over panels may become a persistent kernel, with this one inside. */
TEST_LOOP(a_whole_lu_has_the_pivots_of_lapack, 3)
{
    ASSERT_MATCHES_REFERENCE(
        "ENTRY e { a = f64[2,130,97] parameter(0)  ROOT r = (f64[2,130,97], s32[2,97], s32[2]) "
        "custom-call(a), custom_call_target=\"cusolver_getrf_ffi\" }",
        1e-11, "sm_90",
        .loops = (loop_placement[]){LOOPS_BY_COST, LOOPS_IN_GRID, LOOPS_IN_CLUSTERS}[_i]);
}
