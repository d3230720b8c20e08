/* The calls of jax.experimental.sparse, as gathers and scatters. A matrix is its values, and the
 * row and the column of each (COO); or its values, their columns, and where each row starts (CSR).
 * cuSPARSE's calls also give a work buffer, which nothing reads. */
#include "parse/shorthands/shorthands.h"

#include "expand/rules.h"

#include <string.h>

static bool is_list(const hlo_instruction *x, bool of_indices)
{
    const hlo_type type = hlo_type_of(x);
    return hlo_rank(x) == 1 && (!of_indices || type == HLO_S32 || type == HLO_S64);
}

static bool takes_sparse_matrix(const hlo_instruction *call)
{
    return is_list(hlo_operand(call, 0), false) && is_list(hlo_operand(call, 1), true) &&
           is_list(hlo_operand(call, 2), true);
}

static bool is_compressed(const hlo_instruction *call)
{
    return strstr(call->attributes->custom_call_target, "csr");
}

/* Zeros of some sizes, with each row of `updates` added at its place along the first axis. A place
 * that is out of range is skipped. */
static hlo_instruction *sum_at(hlo_builder *builder, hlo_list sizes, hlo_instruction *places,
                               hlo_instruction *updates)
{
    hlo_instruction *zeros = hlo_splat(builder, hlo_type_of(updates), sizes, 0);
    hlo_computation *sum = hlo_reducer(builder, HLO_ADD, hlo_type_of(updates));
    const hlo_indexing indexing = {
        .window = hlo_list_range(hlo_builder_memory(builder), 1, sizes.count),
        .collapsed = HLO_LIST(0),
        .start_index_map = HLO_LIST(0),
        .index_vector_dimension = 1,
    };
    return hlo_build(builder, &(hlo_request){HLO_SCATTER, HLO_OPERANDS(zeros, places, updates),
                                             .called = {&sum, 1}, .attributes.indexing = indexing});
}

/* For each of `count` places, how many of the `marks` are at it or before it. */
static hlo_instruction *count_marks(hlo_builder *builder, hlo_instruction *marks, int64_t count)
{
    hlo_instruction *ones = hlo_splat_like(builder, marks, 1);
    return accumulate_along(builder, HLO_ADD, sum_at(builder, HLO_LIST(count), marks, ones), 0);
}

/* A value after the end of the last row is in a row that does not exist. */
static hlo_instruction *rows_of_values(hlo_builder *builder, hlo_instruction *starts,
                                       const hlo_instruction *values)
{
    return combine_number(builder, HLO_SUBTRACT, count_marks(builder, starts, hlo_size(values, 0)),
                          1);
}

static hlo_instruction *dense_matrix(hlo_builder *builder, const hlo_instruction *call, int64_t m,
                                     int64_t n)
{
    hlo_instruction *values = hlo_operand(call, 0);
    hlo_instruction *rows = hlo_operand(call, 1), *columns = hlo_operand(call, 2);
    if (is_compressed(call)) {
        columns = rows;
        rows = rows_of_values(builder, hlo_operand(call, 2), values);
    }
    hlo_instruction *places =
        combine_number(builder, HLO_MULTIPLY, hlo_convert(builder, rows, HLO_S64), (double)n);
    places = add(builder, places, hlo_convert(builder, columns, HLO_S64));
    return hlo_reshape(builder, sum_at(builder, HLO_LIST(m * n), places, values), HLO_LIST(m, n));
}

static bool gives_arrays(const hlo_instruction *call, int count)
{
    FOR_EACH (result, &call->shape->elements)
        if (!hlo_is_array(*result))
            return false;
    return call->shape->elements.count == count;
}

static hlo_instruction *work_buffer(hlo_builder *builder, const hlo_instruction *call)
{
    const hlo_shape *buffer = LAST(&call->shape->elements);
    return hlo_splat(builder, buffer->type, buffer->sizes, 0);
}

hlo_instruction *spell_to_dense(hlo_builder *builder, const hlo_instruction *call)
{
    if (!takes_sparse_matrix(call) || !gives_arrays(call, 2) ||
        call->shape->elements.items[0]->sizes.count != 2)
        return shorthand_fails(builder, call,
                               "must take three lists, and give a matrix and a buffer");
    const int64_t *sizes = call->shape->elements.items[0]->sizes.items;
    hlo_instruction *dense = dense_matrix(builder, call, sizes[0], sizes[1]);
    return hlo_tuple(builder, HLO_OPERANDS(dense, work_buffer(builder, call)));
}

/* Value i lies after all the elements that have no more than i values at or before them. Room that
 * is left over holds zeros. */
hlo_instruction *spell_from_dense(hlo_builder *builder, const hlo_instruction *call)
{
    hlo_instruction *a = hlo_operand(call, 0);
    const hlo_shape *const *results = call->shape->elements.items;
    if (hlo_rank(a) != 2 || !gives_arrays(call, 4) || results[0]->sizes.count != 1)
        return shorthand_fails(builder, call,
                               "must take a matrix, and give three lists and a buffer");
    const int64_t m = hlo_size(a, 0), n = hlo_size(a, 1), count = results[0]->sizes.items[0];
    a = hlo_reshape(builder, a, HLO_LIST(m * n));
    hlo_instruction *counts =
        hlo_convert(builder, holds_number(builder, a, HLO_NE, 0), index_type(m * n));
    hlo_instruction *places =
        count_marks(builder, accumulate_along(builder, HLO_ADD, counts, 0), count);
    hlo_instruction *exists = holds_number(builder, places, HLO_LT, (double)(m * n));
    hlo_instruction *values =
        choose_number(builder, exists, gather_along(builder, a, places, 0), 0);

    hlo_instruction *rows = combine_number(builder, HLO_DIVIDE, places, (double)n);
    hlo_instruction *first = combine_number(builder, HLO_REMAINDER, places, (double)n),
                    *second = first;
    if (is_compressed(call))
        second = count_marks(builder, combine_number(builder, HLO_ADD, rows, 1), m + 1);
    else
        first = choose_number(builder, exists, rows, 0);
    first = hlo_convert(builder, first, results[1]->type);
    second = hlo_convert(builder, second, results[2]->type);
    return hlo_tuple(builder, HLO_OPERANDS(values, first, second, work_buffer(builder, call)));
}

/* The values, the rows' starts, the columns, and a dense vector or matrix. */
hlo_instruction *spell_sparse_product(hlo_builder *builder, const hlo_instruction *call)
{
    hlo_instruction *values = hlo_operand(call, 0), *x = hlo_operand(call, 3);
    if (!takes_sparse_matrix(call) || !hlo_is_array(call->shape) || hlo_rank(x) < 1 ||
        hlo_rank(x) > 2)
        return shorthand_fails(builder, call, "must take three lists and a vector or a matrix");
    hlo_instruction *rows = rows_of_values(builder, hlo_operand(call, 1), values);
    const hlo_list column = {(int64_t[]){hlo_size(values, 0), 1}, hlo_rank(x)};
    x = gather_along(builder, x, hlo_reshape(builder, hlo_operand(call, 2), column), 0);
    x = multiply(builder, x, hlo_reshape(builder, values, column));
    return sum_at(builder, call->shape->sizes, rows, x);
}

/* The pattern is known only at run time, and so the matrix is factored as a dense one. */
hlo_instruction *spell_sparse_solve(hlo_builder *builder, const hlo_instruction *call)
{
    hlo_instruction *b = hlo_operand(call, 3);
    if (!takes_sparse_matrix(call) || !is_list(b, false))
        return shorthand_fails(builder, call, "must take three lists and a vector");
    const int64_t n = hlo_size(b, 0);
    hlo_instruction *a = dense_matrix(builder, call, n, n);
    const hlo_shape *factors =
        hlo_tuple_shape(hlo_builder_memory(builder), (const hlo_shape *[]){a->shape, b->shape}, 2);
    hlo_instruction *qr =
        hlo_build(builder, &(hlo_request){HLO_CUSTOM_CALL, HLO_OPERANDS(a), .shape = factors,
                                          .attributes.custom_call_target = "cusolver_geqrf_ffi"});
    hlo_instruction *r = hlo_element(builder, qr, 0), *taus = hlo_element(builder, qr, 1);
    b = hlo_reshape(builder, b, HLO_LIST(n, 1));
    const hlo_attributes by_adjoint = {.custom_call_target = "cusolver_ormqr_ffi",
                                       .backend_config = "{left = true, transpose = true}"};
    b = hlo_build(builder, &(hlo_request){HLO_CUSTOM_CALL, HLO_OPERANDS(r, taus, b),
                                          .shape = b->shape, .attributes = by_adjoint});
    b = hlo_build(builder, &(hlo_request){HLO_TRIANGULAR_SOLVE, HLO_OPERANDS(r, b),
                                          .attributes.left_side = true});
    return hlo_reshape(builder, b, HLO_LIST(n));
}
