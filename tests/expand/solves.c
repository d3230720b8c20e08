/* The routines whose results are unique, against the reference evaluator; and their failures. */
#include "tests/expand/by_value.h"

#include <math.h>
#include <string.h>

/* `a` is a random c128[2,7,7] with a heavy diagonal, so either triangle is well conditioned. */
static const char *const heavy_diagonal =
    "p = c128[2,7,7] parameter(0)  i = s32[2,7,7] iota(), iota_dimension=1"
    "  j = s32[2,7,7] iota(), iota_dimension=2  on = pred[2,7,7] compare(i, j), direction=EQ"
    "  c = c128[] constant((9, 0))  d = c128[2,7,7] broadcast(c), dimensions={}"
    "  a = c128[2,7,7] select(on, d, p)";

TEST_LOOP(triangular_solve_has_every_form, 24)
{
    const bool left = _i & 1, lower = _i & 2, unit = _i & 4;
    const char *b = left ? "c128[2,7,3]" : "c128[2,3,7]";
    const char *inputs =
        FORMAT("a = c128[2,7,7] parameter(0)  b = %s parameter(1)  ROOT x = %s", b, b);
    assert_same_values(
        FORMAT(
            "%s triangular-solve(a, b), left_side=%s, lower=%s, unit_diagonal=%s, transpose_a=%s",
            inputs, left ? "true" : "false", lower ? "true" : "false", unit ? "true" : "false",
            (const char *[]){"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}[_i / 8]),
        1e-13, false);
    assert_same_values(
        FORMAT("%s custom-call(a, b), custom_call_target=\"lapack_ztrsm_ffi\", backend_config="
               "{diag = %d : ui8, side = %d : ui8, trans_x = %d : ui8, uplo = %d : ui8}",
               inputs, "NU"[unit], "RL"[left], "NTC"[_i / 8], "UL"[lower]),
        1e-13, false);
}

TEST_LOOP(cholesky_reads_one_triangle, 2)
{
    const char *lower = _i ? "true" : "false";
    assert_same_values(
        FORMAT("%s  ROOT l = c128[2,7,7] cholesky(a), lower=%s", heavy_diagonal, lower), 1e-14,
        false);
    assert_same_values(
        FORMAT("%s  ROOT l = (c128[2,7,7], s32[2]) custom-call(a), custom_call_target="
               "\"cusolver_potrf_ffi\", backend_config={lower = %s}",
               heavy_diagonal, lower),
        1e-14, false);
}

TEST(cholesky_reports_the_first_minor_that_is_not_positive)
{
    const char *a =
        "a = f32[3,2,2] constant({{{4, 2}, {2, 5}}, {{1, 1}, {1, 1}}, {{-1, 0}, {0, 1}}})";
    const hlo_literal *results =
        evaluate(expanded(FORMAT(
                     "%s  ROOT l = (f32[3,2,2], s32[3]) custom-call(a),"
                     " custom_call_target=\"lapack_spotrf_ffi\", backend_config={uplo = 76 : ui8}",
                     a)),
                 NULL);
    const hlo_literal *l =
        evaluate(expanded(FORMAT("%s  ROOT l = f32[3,2,2] cholesky(a), lower=true", a)), NULL);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(hlo_literal_integer(results->elements[1], i), ((int[]){0, 2, 1})[i]);
    for (int i = 0; i < 4; i++)
        ck_assert(hlo_literal_real(l, i) == ((double[]){2, 0, 1, 2})[i] &&
                  isnan(hlo_literal_real(l, 4 + i)));
}

static const struct {
    int m, n;
} sizes[] = {{1, 1}, {2, 2}, {9, 9}, {9, 4}, {4, 9}};

TEST_EACH(lu_and_qr_follow_the_conventions_of_lapack, sizes)
{
    const int m = sizes[_i].m, n = sizes[_i].n, k = m < n ? m : n;
    for (int i = 0; i < 2; i++) {
        const char *type = i ? "c128" : "f64", *a = FORMAT("%s[3,%d,%d]", type, m, n);
        assert_same_values(
            FORMAT("a = %1$s parameter(0)  ROOT r = (%1$s, s32[3,%2$d], s32[3]) custom-call(a),"
                   " custom_call_target=\"cusolver_getrf_ffi\"",
                   a, k),
            1e-13, false);
        assert_same_values(
            FORMAT("a = %1$s parameter(0)  ROOT r = (%1$s, %2$s[3,%3$d]) custom-call(a),"
                   " custom_call_target=\"cusolver_geqrf_ffi\"",
                   a, type, k),
            1e-13, false);
    }
}

/* Drawn integers are zero one time in twelve, so few columns are free unless they are made so. */
TEST_EACH(pivoted_qr_puts_fixed_columns_first, sizes)
{
    const int m = sizes[_i].m, n = sizes[_i].n;
    assert_same_values(
        FORMAT("a = c128[3,%1$d,%2$d] parameter(0)  p = s32[3,%2$d] parameter(1)  c = s32[] "
               "constant(7)  d = s32[3,%2$d] broadcast(c), dimensions={}  fixed = s32[3,%2$d] "
               "divide(p, d)  ROOT r = (c128[3,%1$d,%2$d], s32[3,%2$d], c128[3,%3$d]) "
               "custom-call(a, fixed), custom_call_target=\"cuhybrid_geqp3\"",
               m, n, m < n ? m : n),
        1e-13, false);
}

TEST_LOOP(hessenberg_and_tridiagonal_forms_follow_the_conventions_of_lapack, 6)
{
    const int n = (int[]){1, 2, 8}[_i / 2];
    assert_same_values(
        FORMAT("a = c128[2,%1$d,%1$d] parameter(0)  ROOT r = (c128[2,%1$d,%1$d], "
               "c128[2,%2$d], s32[2]) custom-call(a), custom_call_target="
               "\"lapack_zgehrd_ffi\", backend_config={high = %1$d : i32, low = 1 : i32}",
               n, n - 1),
        1e-13, false);
    assert_same_values(
        FORMAT("a = c128[2,%1$d,%1$d] parameter(0)  ROOT r = (c128[2,%1$d,%1$d], "
               "f64[2,%1$d], f64[2,%2$d], c128[2,%2$d], s32[2]) custom-call(a), "
               "custom_call_target=\"cusolver_sytrd_ffi\", backend_config={lower = %3$s}",
               n, n - 1, _i % 2 ? "true" : "false"),
        1e-13, false);
}

/* [[5, 8], [0, 3]] is the factor of R^T R + z^T z. */
TEST(a_cholesky_factor_takes_in_a_row)
{
    const char *call = "ROOT u = (f64[%1$d,%1$d], f64[%1$d]) custom-call(r, z), "
                       "custom_call_target=\"cu_cholesky_update_ffi\"";
    assert_same_values(
        FORMAT("r = f64[9,9] parameter(0)  z = f64[9] parameter(1)  %s", FORMAT(call, 9)), 1e-14,
        false);
    const hlo_literal *results =
        evaluate(expanded(FORMAT(
                     "r = f64[2,2] constant({{3, 4.8}, {0, 3}})  z = f64[2] constant({4, 6.4})  %s",
                     FORMAT(call, 2))),
                 NULL);
    for (int i = 0; i < 4; i++)
        ck_assert_double_eq_tol(hlo_literal_real(results->elements[0], i),
                                ((double[]){5, 8, 0, 3})[i], 1e-14);
}

TEST(lu_passes_over_a_zero_column)
{
    const hlo_literal *results =
        evaluate(expanded("a = f32[3,3] constant({{1, 2, 3}, {-2, -4, 2}, {2, 4, 7}})  ROOT r = "
                          "(f32[3,3], s32[3], s32[])"
                          " custom-call(a), custom_call_target=\"lapack_sgetrf_ffi\""),
                 NULL);
    const double lu[] = {-2, -4, 2, -0.5, 0, 4, -1, 0, 9};
    for (int i = 0; i < 9; i++)
        ck_assert_double_eq(hlo_literal_real(results->elements[0], i), lu[i]);
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(hlo_literal_integer(results->elements[1], i), ((int[]){2, 2, 3})[i]);
    ck_assert_int_eq(hlo_literal_integer(results->elements[2], 0), 2);
}

TEST_LOOP(pivots_become_a_permutation, 2)
{
    assert_same_values(FORMAT("p = s32[4,%d] parameter(0)  ROOT r = s32[4,8] custom-call(p),"
                              " custom_call_target=\"cu_lu_pivots_to_permutation\"",
                              6 * _i),
                       0, false);
}

/* The diagonals are random, so the solve has to pivot. */
TEST_EACH(a_tridiagonal_solve_pivots, sizes)
{
    assert_same_values(FORMAT("l = c128[2,%1$d] parameter(0)  d = c128[2,%1$d] parameter(1)  u = "
                              "c128[2,%1$d] parameter(2)"
                              "  b = c128[2,%1$d,%2$d] parameter(3)  ROOT x = c128[2,%1$d,%2$d] "
                              "custom-call(l, d, u, b),"
                              " custom_call_target=\"cusparse_gtsv2_ffi\"",
                              sizes[_i].m, sizes[_i].n),
                       1e-13, false);
}

TEST(a_tridiagonal_solve_ignores_the_corners_and_reports_a_zero_pivot)
{
    const hlo_literal *results = evaluate(
        expanded(
            "l = f32[2,2] constant({{nan, 2}, {0, 1}})  d = f32[2,2] constant({{0, 0}, {1, 1}})"
            "  u = f32[2,2] constant({{4, nan}, {1, 0}})  b = f32[2,2,1] constant({{{8}, {6}}, "
            "{{1}, {1}}})"
            "  ROOT x = (f32[2,2], f32[2,2], f32[2,2], f32[2,2,1], s32[2]) custom-call(l, d, u, b),"
            " custom_call_target=\"lapack_sgtsv_ffi\""),
        NULL);
    ck_assert_double_eq(hlo_literal_real(results->elements[3], 0), 3);
    ck_assert_double_eq(hlo_literal_real(results->elements[3], 1), 2);
    ck_assert_int_eq(hlo_literal_integer(results->elements[4], 0), 0);
    ck_assert_int_eq(hlo_literal_integer(results->elements[4], 1), 2);
}

/* Inverse iteration wants a huge multiple of the null vector, which here is (1, -1). */
TEST(a_perturbed_solve_of_a_singular_system_is_finite)
{
    const char *source =
        "one = f32[2] constant({1, 1})  b = f32[2,1] constant({{1}, {0}})  ROOT x = "
        "f32[2,1] custom-call(one, one, one, b), "
        "custom_call_target=\"cu_tridiagonal_solve_perturbed\"";
    const hlo_literal *x = evaluate(assert_same_values(source, 1e-6, false), NULL);
    ck_assert_double_eq_tol(hlo_literal_real(x, 0) * 0x1p-23, 1, 1e-6);
    ck_assert_double_eq_tol(hlo_literal_real(x, 1) * 0x1p-23, -1, 1e-6);
}

static const struct {
    const char *operand, *result, *target, *message;
} bad_calls[] = {
    {"f32[3,4]", "(f32[3,4], s32[])", "cusolver_potrf_ffi\", backend_config={lower = true}",
     "cannot have f32[3,4] as operand 0"},
    {"f32[3,3]", "(f32[3,3], s32[])", "lapack_spotrf_ffi\"", "needs a valid uplo or lower"},
    {"f32[3]", "(f32[3], f32[3])", "lapack_sgeqrf_ffi\"", "cannot have f32[3] as operand 0"},
    {"f32[3,4]", "(f32[3,4], f32[4])", "lapack_sgeqrf_ffi\"", "cannot have f32[4] as result 1"},
    {"f32[3,4]", "f32[3,4]", "lapack_sgetrf_ffi\"", "has the wrong number of results"},
    {"f32[3,3]", "f32[3,3]", "lapack_sorgqr_ffi\"", "has the wrong number of operands"},
    {"s32[3,3]", "(s32[3,3], s32[3])", "cusolver_geqrf_ffi\"", "takes only f32, f64, c64 and c128"},
    {"f32[3,3]", "(f32[3,3], f32[2], s32[])",
     "lapack_sgehrd_ffi\", backend_config={high = 2, low = 1}", "sizes do not agree"},
    {"f32[3,3]", "(f32[3,3], f32[3,3], f32[3], f32[3], s32[], s32[])",
     "lapack_sgees_ffi\", backend_config={mode = 86, sort = 83}", "needs a valid sort"},
    {"s32[5]", "s32[4]", "cu_lu_pivots_to_permutation\"", "sizes do not agree"},
};

TEST_EACH(a_malformed_call_is_refused, bad_calls)
{
    const char *error =
        try_expand(test_parse(FORMAT(
                       "a = %s parameter(0)  ROOT r = %s custom-call(a), custom_call_target=\"%s",
                       bad_calls[_i].operand, bad_calls[_i].result, bad_calls[_i].target)),
                   false);
    ck_assert_msg(error && strstr(error, bad_calls[_i].message), "%s", error);
}
