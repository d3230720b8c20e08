/* Schur forms and general eigenvectors. Their order and phase are free, so both the expansion and
 * the reference evaluator are judged by residuals. */
#include "tests/expand/by_value.h"

#include <math.h>

typedef enum { RANDOM, ZERO, ALL_ONES, CYCLE, SKEW, JORDAN, HUGE_ELEMENTS, KIND_COUNT } matrix_kind;

static const struct {
    const char *type, *complex_type;
    int n;
    double tolerance;
} cases[] = {{"f32", "c64", 1, 3e-6},
             {"f32", "c64", 2, 3e-6},
             {"f32", "c64", 7, 3e-6},
             {"f64", "c128", 6, 1e-14},
             {"c128", "c128", 5, 1e-14}};

static double complex shaped_element(matrix_kind kind, int n, int i, int j, double complex random)
{
    switch (kind) {
    case ZERO: return 0;
    case ALL_ONES: return 1;
    case CYCLE: return i == (j + 1) % n; /* which the usual shifts leave as it is */
    case SKEW: return (i == j + 1) - (j == i + 1);
    case JORDAN: return 2 * (i == j) + (i == j + 1);
    case HUGE_ELEMENTS: return random * 1e30;
    default: return random;
    }
}

static const hlo_literal *run_on_each_kind(const char *source, bool expands, hlo_literal **input)
{
    const hlo_module *module = expands ? expanded(source) : test_parse(source);
    hlo_literal *a = *input = draw_arguments(module)[0];
    const int n = (int)a->shape->sizes.items[1];
    for (int i = 0; i < KIND_COUNT * n * n; i++)
        set_element(a, i, shaped_element(i / n / n, n, i / n % n, i % n, element_of(a, i)));
    const hlo_literal *results = evaluate(module, input);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        ck_assert_int_eq(
            hlo_literal_integer(results->elements[results->shape->elements.count - 1], kind), 0);
    return results;
}

static double complex at(const hlo_literal *a, int kind, int i, int j)
{
    const int64_t n = a->shape->sizes.items[1];
    return element_of(a, (kind * n + i) * n + j);
}

static double norm_of(const hlo_literal *a, int kind)
{
    const int n = (int)a->shape->sizes.items[1];
    double norm = 0;
    for (int i = 0; i < n * n; i++)
        norm = hypot(norm, cabs(at(a, kind, i / n, i % n)));
    return norm;
}

static void assert_schur_form(const hlo_literal *a, const hlo_literal *t, const hlo_literal *z,
                              int kind, double tolerance)
{
    const int n = (int)a->shape->sizes.items[1];
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            double complex residual = 0, overlap = 0;
            for (int k = 0; k < n; k++) {
                residual +=
                    at(a, kind, i, k) * at(z, kind, k, j) - at(z, kind, i, k) * at(t, kind, k, j);
                overlap += conj(at(z, kind, k, i)) * at(z, kind, k, j);
            }
            ck_assert_msg(cabs(residual) <= tolerance * norm_of(a, kind), "matrix %d", kind);
            ck_assert(cabs(overlap - (i == j)) <= tolerance);
            if (i <= j || at(t, kind, i, j) == 0)
                continue;
            ck_assert(!hlo_is_complex(t->shape->type) && i == j + 1);
            ck_assert(at(t, kind, i, i) == at(t, kind, j, j));
            ck_assert(creal(at(t, kind, i, j) * at(t, kind, j, i)) < 0);
            ck_assert(j == 0 || at(t, kind, j, j - 1) == 0);
        }
    }
}

TEST_LOOP(a_schur_form_multiplies_back, 2 * COUNT_OF(cases))
{
    const __typeof__(cases[0]) given = cases[_i / 2];
    const bool is_real = given.type[0] == 'f';
    const char *values = FORMAT("%s[%d,%d]", given.type, KIND_COUNT, given.n);
    hlo_literal *a;
    const hlo_literal *results = run_on_each_kind(
        FORMAT("a = %1$s parameter(0)  ROOT r = (%1$s, %1$s, %2$s, s32[%3$d], s32[%3$d]) "
               "custom-call(a), custom_call_target=\"lapack_%4$cgees_ffi\", "
               "backend_config={mode = 86 : ui8, sort = 78 : ui8}",
               FORMAT("%s[%d,%d,%d]", given.type, KIND_COUNT, given.n, given.n),
               is_real ? FORMAT("%s, %s", values, values) : values, KIND_COUNT,
               is_real ? 's' : 'z'),
        _i % 2, &a);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        assert_schur_form(a, results->elements[0], results->elements[1], kind, given.tolerance);
}

/* Element i of eigenvector j, where a real array has its pairs packed. */
static double complex vector_element(const hlo_literal *v, double complex value, int kind, int i,
                                     int j)
{
    if (hlo_is_complex(v->shape->type) || cimag(value) == 0)
        return at(v, kind, i, j);
    return cimag(value) > 0 ? at(v, kind, i, j) + I * at(v, kind, i, j + 1)
                            : at(v, kind, i, j - 1) - I * at(v, kind, i, j);
}

static void assert_eigenvector(const hlo_literal *a, const hlo_literal *v, double complex value,
                               bool is_left, int kind, int j, double tolerance)
{
    const int n = (int)a->shape->sizes.items[1];
    double length = 0;
    for (int i = 0; i < n; i++) {
        const double complex own = vector_element(v, value, kind, i, j);
        double complex residual = own * (is_left ? conj(value) : value);
        for (int k = 0; k < n; k++)
            residual -= (is_left ? conj(at(a, kind, k, i)) : at(a, kind, i, k)) *
                        vector_element(v, value, kind, k, j);
        ck_assert_msg(cabs(residual) <= tolerance * (norm_of(a, kind) + tolerance), "matrix %d",
                      kind);
        length = hypot(length, cabs(own));
    }
    ck_assert_double_eq_tol(length, 1, tolerance);
}

/* cuSOLVER's spelling packs the pairs of a real matrix, and LAPACK's does not. */
TEST_LOOP(eigenvectors_have_small_residuals, 4 * COUNT_OF(cases))
{
    const __typeof__(cases[0]) given = cases[_i / 4];
    const bool has_parts = _i & 2 && given.type[0] == 'f';
    const char *square = FORMAT("[%d,%d,%d]", KIND_COUNT, given.n, given.n);
    const char *row = FORMAT("[%d,%d]", KIND_COUNT, given.n);
    const char *outputs = has_parts ? FORMAT("%1$s%3$s, %1$s%3$s, %2$s%4$s, %2$s%4$s", given.type,
                                             given.complex_type, row, square)
                                    : FORMAT("%1$s%4$s, %2$s%3$s, %1$s%4$s, %1$s%4$s", given.type,
                                             given.complex_type, row, square);
    hlo_literal *a;
    hlo_literal *const *results =
        run_on_each_kind(
            FORMAT("a = %s%s parameter(0)  ROOT r = (%s, s32[%d]) custom-call(a), "
                   "custom_call_target=\"%s\", backend_config={left = true, right = true}",
                   given.type, square, outputs, KIND_COUNT,
                   has_parts ? "cuhybrid_eig_real" : "cusolver_geev_ffi"),
            _i & 1, &a)
            ->elements;
    for (int i = 0; i < KIND_COUNT * given.n; i++) {
        const double complex value = has_parts
                                         ? element_of(results[0], i) + I * element_of(results[1], i)
                                         : element_of(results[1], i);
        for (int side = 0; side < 2; side++)
            assert_eigenvector(a, results[2 + side], value, side == 0, i / given.n, i % given.n,
                               given.tolerance);
        if (_i & 1 && i / given.n == JORDAN)
            ck_assert(value == 2);
    }
}

/* The companion matrix of (x - 1) (x - 100) (x - 1e4) (x - 1e6). Its norm is 1e12, so without
 * balancing only the largest root would have any right digit. */
TEST(balancing_keeps_the_small_roots_of_a_polynomial)
{
    const hlo_literal *values =
        evaluate(expanded("a = f32[4,4] constant({{1010101, -10102010100, 1010101000000, -1e12}, "
                          "{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}})  ROOT r = (f32[4,4], c64[4], "
                          "f32[4,4], f32[4,4], s32[]) custom-call(a), custom_call_target="
                          "\"cusolver_geev_ffi\", backend_config={left = false, right = false}"),
                 NULL)
            ->elements[1];
    for (int i = 0; i < 4; i++)
        ck_assert(cabs(element_of(values, i) / pow(100, 3 - i) - 1) < 1e-5);
}
