/* QR, eigh and SVD, whose factors are not unique: they must be orthogonal and multiply back. */
#include "tests/expand/by_value.h"

#include <math.h>

typedef enum {
    RANDOM,
    ALL_ONES,
    ZERO,
    REPEATED_VALUES,
    GRADED,
    HUGE_ELEMENTS,
    TINY_ELEMENTS,
    KIND_COUNT
} matrix_kind;

static const struct {
    const char *type, *real;
    int m, n;
    double tolerance;
} cases[] = {
    {"f32", "f32", 1, 1, 2e-6}, {"f32", "f32", 12, 12, 2e-6}, {"f32", "f32", 11, 4, 2e-6},
    {"c64", "f32", 5, 8, 2e-6}, {"f64", "f64", 2, 7, 5e-15},  {"c128", "f64", 7, 7, 5e-15},
    {"f32", "f32", 3, 3, 2e-6},
};

/* One matrix of a batch, or its adjoint. */
typedef struct {
    const hlo_literal *batch;
    int kind;
    bool is_adjoint;
} matrix;

static int64_t extent(matrix a, int side)
{
    return a.batch->shape->sizes.items[1 + (side ^ a.is_adjoint)];
}

static double complex at(matrix a, int64_t i, int64_t j)
{
    if (a.is_adjoint)
        return conj(at((matrix){a.batch, a.kind}, j, i));
    return element_of(a.batch, (a.kind * extent(a, 0) + i) * extent(a, 1) + j);
}

static matrix adjoint(matrix a)
{
    return (matrix){a.batch, a.kind, !a.is_adjoint};
}

static double complex shaped_element(matrix_kind kind, int i, int j, double complex random)
{
    switch (kind) {
    case ALL_ONES: return 1;
    case ZERO: return 0;
    case REPEATED_VALUES: return 3 * (i == j) + (i % 2 == j % 2);
    case GRADED: return random * pow(0.03, i + j);
    case HUGE_ELEMENTS: return random * 1e30;
    case TINY_ELEMENTS: return random * 1e-30;
    default: return random;
    }
}

/* Runs the module on a batch with a matrix of each kind. */
static const hlo_literal *run_on_each_kind(const char *source, hlo_literal **input)
{
    const hlo_module *module = expanded(source);
    hlo_literal *a = *input = draw_arguments(module)[0];
    const int64_t m = a->shape->sizes.items[1], n = a->shape->sizes.items[2];
    for (int64_t i = 0; i < KIND_COUNT * m * n; i++)
        set_element(a, i, shaped_element(i / n / m, i / n % m, i % n, element_of(a, i)));
    return evaluate(module, input);
}

/* `a` is `left` times `right`, with the `weights` between them if there are any. */
static void assert_product(matrix a, matrix left, const hlo_literal *weights, matrix right,
                           double tolerance)
{
    const int64_t terms = weights ? weights->shape->sizes.items[1] : extent(left, 1);
    double error = 0, size = 0;
    for (int64_t i = 0; i < extent(a, 0); i++) {
        for (int64_t j = 0; j < extent(a, 1); j++) {
            double complex sum = 0;
            for (int64_t k = 0; k < terms; k++)
                sum += at(left, i, k) * (weights ? element_of(weights, a.kind * terms + k) : 1) *
                       at(right, k, j);
            error = hypot(error, cabs(sum - at(a, i, j)));
            size = hypot(size, cabs(at(a, i, j)));
        }
    }
    ck_assert_msg(error <= tolerance * size, "matrix %d is off by %g", a.kind, error / size);
}

static void assert_orthonormal_columns(matrix q, double tolerance)
{
    const int64_t n = extent(q, 1);
    hlo_literal *identity = hlo_literal_create(
        test_memory(), hlo_array_shape(test_memory(), HLO_F64, HLO_LIST(KIND_COUNT, n, n)));
    for (int64_t i = 0; i < n; i++)
        set_element(identity, (q.kind * n + i) * n + i, 1);
    assert_product((matrix){identity, q.kind}, adjoint(q), NULL, q, tolerance);
}

/* `sign` is 1 for ascending values and -1 for descending. */
static void assert_ordered(const hlo_literal *values, int kind, int sign)
{
    const int64_t n = values->shape->sizes.items[1];
    for (int64_t i = kind * n + 1; i < (kind + 1) * n; i++)
        ck_assert(sign * hlo_literal_real(values, i - 1) <= sign * hlo_literal_real(values, i));
}

TEST_EACH(qr_multiplies_back, cases)
{
    const int m = cases[_i].m, n = cases[_i].n, k = m < n ? m : n;
    hlo_literal *a;
    const hlo_literal *results = run_on_each_kind(
        FORMAT("a = %1$s[%2$d,%3$d,%4$d] parameter(0)  qr = (%1$s[%2$d,%3$d,%4$d], "
               "%1$s[%2$d,%5$d]) custom-call(a),"
               " custom_call_target=\"cusolver_geqrf_ffi\"  r = %1$s[%2$d,%3$d,%4$d] "
               "get-tuple-element(qr), index=0"
               "  tau = %1$s[%2$d,%5$d] get-tuple-element(qr), index=1  zero = s32[] constant(0)"
               "  filler = %1$s[] convert(zero)  v = %1$s[%2$d,%3$d,%3$d] pad(r, filler), "
               "padding=0_0x0_0x0_%6$d"
               "  q = %1$s[%2$d,%3$d,%3$d] custom-call(v, tau), "
               "custom_call_target=\"cusolver_orgqr_ffi\""
               "  ROOT both = (%1$s[%2$d,%3$d,%3$d], %1$s[%2$d,%3$d,%4$d]) tuple(q, r)",
               cases[_i].type, KIND_COUNT, m, n, k, m - n),
        &a);
    hlo_literal *r = results->elements[1];
    for (int i = 0; i < KIND_COUNT * m * n; i++)
        if (i / n % m > i % n)
            set_element(r, i, 0);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        const matrix q = {results->elements[0], kind};
        assert_orthonormal_columns(q, cases[_i].tolerance);
        assert_product((matrix){a, kind}, q, NULL, (matrix){r, kind}, cases[_i].tolerance);
    }
}

TEST_EACH(eigh_reads_one_triangle_and_multiplies_back, cases)
{
    const int n = cases[_i].m;
    const bool lower = _i % 2;
    hlo_literal *a;
    const hlo_literal *results = run_on_each_kind(
        FORMAT("a = %1$s[%3$d,%4$d,%4$d] parameter(0)  ROOT r = (%1$s[%3$d,%4$d,%4$d], "
               "%2$s[%3$d,%4$d], s32[%3$d]) custom-call(a),"
               " custom_call_target=\"cusolver_syevd_ffi\", backend_config={algorithm = 0 : ui8, "
               "lower = %5$s}",
               cases[_i].type, cases[_i].real, KIND_COUNT, n, lower ? "true" : "false"),
        &a);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        const matrix given = {a, kind}, v = {results->elements[0], kind};
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++)
                if (i == j || (i < j) == lower)
                    set_element(a, (kind * n + i) * n + j,
                                i == j ? creal(at(given, i, i)) : conj(at(given, j, i)));
        assert_orthonormal_columns(v, cases[_i].tolerance);
        assert_product(given, v, results->elements[1], adjoint(v), cases[_i].tolerance);
        assert_ordered(results->elements[1], kind, 1);
        ck_assert_int_eq(hlo_literal_integer(results->elements[2], kind), 0);
    }
}

/* LAPACK's spelling gives V^H, here with k rows. cuSOLVER's gives V, here square. */
TEST_LOOP(svd_multiplies_back, 2 * COUNT_OF(cases))
{
    const __typeof__(cases[0]) given = cases[_i / 2];
    const int m = given.m, n = given.n, k = m < n ? m : n;
    const bool is_full = _i % 2;
    hlo_literal *a;
    const hlo_literal *results = run_on_each_kind(
        FORMAT("a = %1$s[%3$d,%4$d,%5$d] parameter(0)  ROOT r = (%1$s[%3$d,%4$d,%5$d], "
               "%2$s[%3$d,%6$d], %1$s[%3$d,%4$d,%7$d],"
               " %1$s[%3$d,%8$d,%5$d], s32[%3$d]) custom-call(a), custom_call_target=%9$s",
               given.type, given.real, KIND_COUNT, m, n, k, is_full ? m : k, is_full ? n : k,
               is_full ? "\"cusolver_gesvdj_ffi\", backend_config={compute_uv = true, "
                         "full_matrices = true}"
                       : "\"lapack_sgesdd_ffi\", backend_config={mode = 83 : ui8}"),
        &a);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        const matrix u = {results->elements[2], kind}, v = {results->elements[3], kind, !is_full};
        assert_orthonormal_columns(u, given.tolerance);
        assert_orthonormal_columns(v, given.tolerance);
        assert_product((matrix){a, kind}, u, results->elements[1], adjoint(v), given.tolerance);
        assert_ordered(results->elements[1], kind, -1);
        ck_assert_int_eq(hlo_literal_integer(results->elements[4], kind), 0);
    }
}

/* Multiplying back cannot show these values, which are lost in the rounding of the largest. The
 * evaluator finds them in long double. */
static const struct {
    const char *type;
    double largest, tolerance;
} graded[] = {{"f32", 1.7e9, 1e-5}, {"f32", 1e24, 1e-5}, {"f64", 1e50, 1e-13}};

static void assert_each_value_accurate(const char *source, hlo_literal *a, double tolerance)
{
    const hlo_literal *expected = evaluate(test_parse(source), &a)->elements[1];
    const hlo_literal *got = evaluate(expanded(source), &a)->elements[1];
    for (int i = 0; i < hlo_element_count(got->shape); i++)
        ck_assert_double_eq_tol(hlo_literal_real(got, i) / hlo_literal_real(expected, i), 1,
                                tolerance);
}

TEST_EACH(small_singular_values_survive_a_huge_column, graded)
{
    const char *source = FORMAT(
        "a = %1$s[30,6] parameter(0)  ROOT r = (%1$s[30,6], %1$s[6], %1$s[30,6], %1$s[6,6], s32[])"
        " custom-call(a), custom_call_target=\"lapack_sgesdd_ffi\", backend_config={mode = 83 : "
        "ui8}",
        graded[_i].type);
    hlo_literal *a = draw_arguments(test_parse(source))[0];
    for (int i = 0; i < 30 * 6; i++)
        set_element(a, i, (element_of(a, i) + 1) * (i % 6 == 2 ? graded[_i].largest : 1));
    assert_each_value_accurate(source, a, graded[_i].tolerance);
}

TEST_EACH(small_eigenvalues_survive_a_huge_one, graded)
{
    const char *source =
        FORMAT("a = %1$s[6,6] parameter(0)  ROOT r = (%1$s[6,6], %1$s[6], s32[]) custom-call(a),"
               " custom_call_target=\"lapack_ssyevd_ffi\", backend_config={mode = 86 : ui8, uplo = "
               "76 : ui8}",
               graded[_i].type);
    hlo_literal *a = draw_arguments(test_parse(source))[0];
    for (int i = 0; i < 6 * 6; i++)
        set_element(a, i,
                    (element_of(a, i) + 6 * (i / 6 == i % 6)) *
                        pow(graded[_i].largest, ((i / 6 == 2) + (i % 6 == 2)) / 2.0));
    assert_each_value_accurate(source, a, graded[_i].tolerance);
}

TEST(a_nan_is_reported_for_its_own_matrix)
{
    const hlo_literal *results =
        evaluate(expanded("a = f32[2,2,2] constant({{{2, 0}, {nan, 2}}, {{2, 0}, {1, 2}}})  ROOT r "
                          "= (f32[2,2,2], f32[2,2], s32[2])"
                          " custom-call(a), custom_call_target=\"lapack_ssyevd_ffi\", "
                          "backend_config={mode = 86 : ui8, uplo = 76 : ui8}"),
                 NULL);
    ck_assert_int_ne(hlo_literal_integer(results->elements[2], 0), 0);
    ck_assert_int_eq(hlo_literal_integer(results->elements[2], 1), 0);
    ck_assert_double_eq(hlo_literal_real(results->elements[1], 2), 1);
    ck_assert_double_eq(hlo_literal_real(results->elements[1], 3), 3);
}
