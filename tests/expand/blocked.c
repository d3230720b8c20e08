/* The algorithms for large matrices, against the reference evaluator. A panel of f64 has 32 rows
 * and a strip 256, so these sizes have several of each, and a remainder. */
#include "tests/expand/by_value.h"

#include <math.h>

static const struct {
    const char *type;
    int batch, n;
} squares[] = {{"c128", 2, 37}, {"f64", 2, 70}, {"f64", 1, 290}};

/* `a` is random, with a diagonal that makes either triangle well conditioned. */
static const char *heavy_diagonal(const char *type, int batch, int n)
{
    return FORMAT("p = %1$s[%2$s] parameter(0)  i = s32[%2$s] iota(), iota_dimension=1"
                  "  j = s32[%2$s] iota(), iota_dimension=2  c = s32[] constant(%3$d)"
                  "  on = pred[%2$s] compare(i, j), direction=EQ  t = %1$s[] convert(c)"
                  "  d = %1$s[%2$s] broadcast(t), dimensions={}  a = %1$s[%2$s] select(on, d, p)",
                  type, FORMAT("%d,%d,%d", batch, n, n), n);
}

TEST_EACH(cholesky_by_panels, squares)
{
    const __typeof__(squares[0]) given = squares[_i];
    assert_same_values(FORMAT("%1$s  ROOT l = (%2$s[%3$d,%4$d,%4$d], s32[%3$d]) custom-call(a), "
                              "custom_call_target=\"cusolver_potrf_ffi\", "
                              "backend_config={lower = %5$s}",
                              heavy_diagonal(given.type, given.batch, given.n), given.type,
                              given.batch, given.n, _i % 2 ? "false" : "true"),
                       1e-14, false);
}

/* The NaNs that follow a failure must not reach the rows before it. */
TEST(cholesky_reports_a_failure_in_a_later_panel)
{
    const hlo_module *module =
        expanded("a = f64[70,70] parameter(0)  ROOT l = (f64[70,70], s32[]) custom-call(a), "
                 "custom_call_target=\"cusolver_potrf_ffi\", backend_config={lower = true}");
    hlo_literal *a = draw_arguments(module)[0];
    for (int i = 0; i < 70; i++) {
        set_element(a, i * 70 + i, i == 41 ? -1 : 70);
        for (int j = i + 1; j < 70; j++)
            set_element(a, i * 70 + j, NAN);
    }
    ck_assert_int_eq(hlo_literal_integer(evaluate(module, &a)->elements[1], 0), 42);
}

TEST_LOOP(triangular_solve_by_panels, 2 * COUNT_OF(squares))
{
    const __typeof__(squares[0]) given = squares[_i / 2];
    const char *b = FORMAT("%s[%d,%d,%d]", given.type, given.batch, given.n, given.n < 99 ? 35 : 2);
    assert_same_values(FORMAT("%1$s  b = %2$s parameter(1)  ROOT x = %2$s triangular-solve(a, b), "
                              "left_side=true, lower=%3$s",
                              heavy_diagonal(given.type, given.batch, given.n), b,
                              _i % 2 ? "true" : "false"),
                       1e-14, false);
}

TEST(many_right_sides_are_solved_in_pieces)
{
    assert_same_values(FORMAT("%s  b = f64[1,14,500] parameter(1)  ROOT x = f64[1,14,500] "
                              "triangular-solve(a, b), left_side=true, lower=false",
                              heavy_diagonal("f64", 1, 14)),
                       1e-14, false);
}

static const struct {
    const char *type;
    int batch, m, n;
} rectangles[] = {{"c128", 2, 50, 37}, {"f64", 2, 5, 70}, {"f64", 2, 66, 80}, {"f64", 1, 262, 259}};

TEST_EACH(lu_by_panels_has_the_pivots_of_lapack, rectangles)
{
    const __typeof__(rectangles[0]) given = rectangles[_i];
    assert_same_values(FORMAT("a = %1$s parameter(0)  ROOT r = (%1$s, s32[%2$d,%3$d], s32[%2$d]) "
                              "custom-call(a), custom_call_target=\"cusolver_getrf_ffi\"",
                              FORMAT("%s[%d,%d,%d]", given.type, given.batch, given.m, given.n),
                              given.batch, given.m < given.n ? given.m : given.n),
                       1e-12, false);
}

static const char *qr_of(const char *type, int batch, int m, int n)
{
    return FORMAT("a = %1$s[%2$d,%3$d,%4$d] parameter(0)  qr = (%1$s[%2$d,%3$d,%4$d], "
                  "%1$s[%2$d,%5$d]) custom-call(a), custom_call_target=\"cusolver_geqrf_ffi\"",
                  type, batch, m, n, m < n ? m : n);
}

TEST_EACH(qr_by_panels_has_the_reflectors_of_lapack, rectangles)
{
    const __typeof__(rectangles[0]) given = rectangles[_i];
    assert_same_values(qr_of(given.type, given.batch, given.m, given.n), 1e-12, false);
}

TEST_LOOP(qr_by_a_tree_has_them_too, 2)
{
    assert_same_values(qr_of(_i ? "c128" : "f64", 1, 16411, 3 - _i), 1e-13, false);
}

/* Six reflections are applied singly, and 35 as two panels. */
TEST_LOOP(q_is_applied_from_either_side, 8)
{
    const bool left = _i & 1, is_adjoint = _i & 2;
    const int k = _i & 4 ? 35 : 6;
    assert_same_values(
        FORMAT("%1$s  v = c128[1,40,%2$d] get-tuple-element(qr), index=0  tau = c128[1,%2$d] "
               "get-tuple-element(qr), index=1  c = %3$s parameter(1)  ROOT r = %3$s "
               "custom-call(v, tau, c), custom_call_target=\"cusolver_ormqr_ffi\", "
               "backend_config={left = %4$s, transpose = %5$s}",
               qr_of("c128", 1, 40, k), k, left ? "c128[1,40,3]" : "c128[1,3,40]",
               left ? "true" : "false", is_adjoint ? "true" : "false"),
        1e-13, false);
}

/* A diagonal of zeros stops any method that does not pivot. */
TEST_LOOP(a_tridiagonal_solve_by_a_tree_pivots, 3)
{
    const char *source =
        FORMAT("l = %1$s[2,%2$d] parameter(0)  d = %1$s[2,%2$d] parameter(1)  u = %1$s[2,%2$d] "
               "parameter(2)  b = %1$s[2,%2$d,2] parameter(3)  ROOT x = (%1$s[2,%2$d], "
               "%1$s[2,%2$d], %1$s[2,%2$d], %1$s[2,%2$d,2], s32[2]) custom-call(l, d, u, b), "
               "custom_call_target=\"lapack_dgtsv_ffi\"",
               _i == 1 ? "c128" : "f64", (int[]){512, 777, 650}[_i]);
    assert_same_values(source, 1e-11, false);

    hlo_literal **given = draw_arguments(test_parse(source));
    const int64_t n = given[0]->shape->sizes.items[1];
    for (int64_t i = 0; i < 2 * n; i++)
        for (int band = 0; band < 3; band++)
            set_element(given[band], i, band != 1);
    const hlo_literal *results = evaluate(expanded(source), given), *x = results->elements[3];
    ck_assert_int_eq(hlo_literal_integer(results->elements[4], 0), n % 2); /* then it is singular */
    for (int64_t i = 1; n % 2 == 0 && i + 1 < n; i++)
        ck_assert(cabs(element_of(x, 2 * i - 2) + element_of(x, 2 * i + 2) -
                       element_of(given[3], 2 * i)) < 1e-13);
}

/* The values must be right by their own size, where the columns range over 30 orders. The vectors'
 * signs are free, so the test is of what they multiply back to. */
TEST_LOOP(jacobi_by_blocks_keeps_small_values, 2)
{
    enum { N = 35 };
    const char *source =
        _i ? "a = f64[120,35] parameter(0)  r = (f64[120,35], f64[35], f64[120,35], f64[35,35], "
             "s32[])"
             " custom-call(a), custom_call_target=\"cusolver_gesvdj_ffi\", backend_config="
             "{compute_uv = true, full_matrices = false}"
           : "a = f64[35,35] parameter(0)  r = (f64[35,35], f64[35], s32[]) custom-call(a), "
             "custom_call_target=\"cusolver_syevd_ffi\", backend_config={lower = true}";
    hlo_literal *a = draw_arguments(test_parse(source))[0];
    const int m = (int)a->shape->sizes.items[0];
    for (int i = 0; i < m * N; i++)
        set_element(a, i,
                    (element_of(a, i) + 9 * (i / N == i % N)) *
                        pow(10, -(i % N * 11 % N + (_i ? 0 : i / N * 11 % N)) * (_i ? 0.9 : 0.45)));
    const hlo_literal *expected = evaluate(test_parse(source), &a)->elements[1];
    hlo_literal *const *got = evaluate(expanded(source), &a)->elements;
    const hlo_literal *left = got[_i ? 2 : 0], *right = got[_i ? 3 : 0];
    for (int i = 0; i < N; i++) {
        ck_assert_double_eq_tol(hlo_literal_real(got[1], i) / hlo_literal_real(expected, i), 1,
                                1e-13);
        for (int j = 0; j <= i; j++) {
            double sum = 0;
            for (int k = 0; k < N; k++)
                sum += hlo_literal_real(left, i * N + k) * hlo_literal_real(got[1], k) *
                       hlo_literal_real(right, j * N + k);
            ck_assert_double_eq_tol(sum, hlo_literal_real(a, i * N + j), 1e-13);
        }
    }
}
