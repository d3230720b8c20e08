/* The calls that the reader spells out: sparse matrices, and the symmetric product. */
#include "tests/expand/by_value.h"

static void assert_elements(const hlo_literal *array, int count, const double *expected)
{
    ck_assert_int_eq(hlo_element_count(array->shape), count);
    for (int i = 0; i < count; i++)
        ck_assert_double_eq_tol(hlo_literal_real(array, i), expected[i], 1e-5);
}

#define ASSERT_ELEMENTS(array, ...) \
    assert_elements(array, COUNT_OF(((double[]){__VA_ARGS__})), (double[]){__VA_ARGS__})

/* It has an empty row, and room for one value more than it holds. */
TEST_LOOP(a_matrix_is_compressed_and_made_dense_again, 2)
{
    const hlo_literal *results = evaluate(
        test_parse(FORMAT(
            "a = f32[3,4] constant({{0, 5, 0, 6}, {0, 0, 0, 0}, {7, 0, 8, 0}})"
            "  s = (f32[5], s32[5], s32[%1$d], s8[8]) custom-call(a), "
            "custom_call_target=\"cusparse_%2$s_fromdense_ffi\""
            "  v = f32[5] get-tuple-element(s), index=0  i = s32[5] get-tuple-element(s), index=1"
            "  j = s32[%1$d] get-tuple-element(s), index=2  d = (f32[3,4], s8[0]) "
            "custom-call(v, i, j), custom_call_target=\"cusparse_%2$s_todense_ffi\""
            "  b = f32[3,4] get-tuple-element(d), index=0"
            "  ROOT r = (f32[5], s32[5], s32[%1$d], f32[3,4]) tuple(v, i, j, b)",
            _i ? 4 : 5, _i ? "csr" : "coo")),
        NULL);
    ASSERT_ELEMENTS(results->elements[0], 5, 6, 7, 8, 0);
    ASSERT_ELEMENTS(results->elements[_i ? 1 : 2], 1, 3, 0, 2, 0);
    if (_i)
        ASSERT_ELEMENTS(results->elements[2], 0, 2, 2, 4);
    else
        ASSERT_ELEMENTS(results->elements[1], 0, 0, 2, 2, 0);
    ASSERT_ELEMENTS(results->elements[3], 0, 5, 0, 6, 0, 0, 0, 0, 7, 0, 8, 0);
}

/* [[0, 2, 0], [1, 0, 3], [0, 0, 4]] */
#define SPARSE_MATRIX                                                                       \
    "v = f32[4] constant({2, 1, 3, 4})  columns = s32[4] constant({1, 0, 2, 2})  starts = " \
    "s32[4] constant({0, 1, 3, 4})"

TEST(a_sparse_matrix_multiplies_and_solves)
{
    ASSERT_ELEMENTS(
        evaluate(test_parse(SPARSE_MATRIX
                            "  x = f32[3,2] constant({{1, 0}, {2, 1}, {3, 0}})  ROOT y = "
                            "f32[3,2] custom-call(v, starts, columns, x), "
                            "custom_call_target=\"cpu_csr_sparse_dense_ffi\""),
                 NULL),
        4, 2, 10, 0, 12, 0);
    ASSERT_ELEMENTS(
        evaluate(test_parse(SPARSE_MATRIX "  b = f32[3] constant({4, 10, 12})  ROOT x = f32[3] "
                                          "custom-call(v, columns, starts, b), "
                                          "custom_call_target=\"cusolver_csrlsvqr_ffi\""),
                 NULL),
        1, 2, 3);
}

TEST_LOOP(a_symmetric_product_reads_its_addend_only_if_it_counts, 2)
{
    const hlo_literal *result = evaluate(
        test_parse(FORMAT("a = f32[2,3] constant({{1, 2, 3}, {0, 1, 0}})  c = f32[2,2] "
                          "constant({{%s, 0}, {0, 0}})  alpha = f32[] constant(2)  beta = f32[] "
                          "constant(%d)  ROOT r = f32[2,2] custom-call(a, c, alpha, beta), "
                          "custom_call_target=\"cusolver_syrk_ffi\", "
                          "backend_config={transpose = false}",
                          _i ? "5" : "nan", 3 * _i)),
        NULL);
    ASSERT_ELEMENTS(result, 28 + 15 * _i, 4, 4, 2);
}
