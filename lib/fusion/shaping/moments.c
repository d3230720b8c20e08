/* A mean and then a variance about it read their array twice, unless it stays on chip between.
 * Where it cannot, one reduce makes both, by merging each part's count, mean and squared deviations
 * from that mean (Chan, Golub and LeVeque, 1979).
 *
 *     s = sum(x)   v = sum((x - s / n)^2)   =>   (s, n, pivot, offset, v) = reduce(x, 1, x, 0, 0)
 *
 * A rounded mean would pass its error, which is in proportion to its size, on to the variance. So a
 * part's mean is one of its elements, the pivot, plus an offset. All errors are then in proportion
 * to the spread, and equal elements have a variance of exactly 0. */
#include "fusion/shaping/rules.h"
#include "hlo/number.h"
#include "hlo/query.h"
#include "kernel/row/match.h"

#include <math.h>

enum { SUM, COUNT, PIVOT, OFFSET, SQUARES, MOMENTS };

/* A block of a column kernel holds at least a cache line of each step. */
enum { COLUMN_STEP_BYTES = 128 };

static bool is_sum_along(const hlo_instruction *instruction, hlo_list dimensions)
{
    hlo_opcode opcode;
    return instruction->opcode == HLO_REDUCE &&
           hlo_list_equal(instruction->attributes->dimensions, dimensions) &&
           hlo_simple_reducer(instruction->called.items[0], &opcode) && opcode == HLO_ADD &&
           hlo_splat_value(hlo_operand(instruction, 1)) == 0;
}

/* The sum of x that `mean` is the mean of, or NULL. */
static hlo_instruction *sum_under_mean(const hlo_instruction *mean, const hlo_instruction *x,
                                       hlo_list dimensions)
{
    if (mean->opcode != HLO_MULTIPLY && mean->opcode != HLO_DIVIDE)
        return NULL;
    hlo_instruction *sum = hlo_operand(mean, 0);
    if (!is_sum_along(sum, dimensions) || hlo_operand(sum, 0) != x)
        return NULL;
    const double count = (double)index_depth(sum), scale = hlo_splat_value(hlo_operand(mean, 1));
    const double wanted = mean->opcode == HLO_DIVIDE ? count : 1 / count;
    return scale == (hlo_type_of(sum) == HLO_F32 ? (float)wanted : wanted) ? sum : NULL;
}

/* Either part may be empty, and is then all zeros. */
static hlo_computation *moments_reducer(const hlo_builder *outer, hlo_type type)
{
    hlo_builder inner = hlo_builder_for_new(outer, "moments"), *builder = &inner;
    const hlo_shape *scalar = hlo_array_shape(hlo_builder_memory(builder), type, HLO_NO_LIST);
    hlo_instruction *first[MOMENTS], *second[MOMENTS], *merged[MOMENTS];
    for (int i = 0; i < 2 * MOMENTS; i++)
        (i < MOMENTS ? first : second)[i % MOMENTS] = hlo_parameter(builder, scalar);
    merged[SUM] = hlo_add(builder, first[SUM], second[SUM]);
    merged[COUNT] = hlo_add(builder, first[COUNT], second[COUNT]);

    hlo_instruction *one = hlo_scalar(builder, type, 1);
    hlo_instruction *is_empty = hlo_compare(builder, HLO_LT, first[COUNT], one);
    merged[PIVOT] = hlo_select(builder, is_empty, second[PIVOT], first[PIVOT]);
    hlo_instruction *gap = hlo_subtract(builder, second[PIVOT], merged[PIVOT]);
    gap = hlo_add(builder, gap, hlo_subtract(builder, second[OFFSET], first[OFFSET]));

    hlo_instruction *divisor = hlo_binary(builder, HLO_MAXIMUM, merged[COUNT], one);
    hlo_instruction *share =
        hlo_build(builder, &(hlo_request){HLO_DIVIDE, HLO_OPERANDS(second[COUNT], divisor),
                                          .attributes.result_accuracy = HLO_ROUGH_ACCURACY});
    merged[OFFSET] = hlo_add(builder, first[OFFSET], hlo_multiply(builder, gap, share));
    hlo_instruction *weighted =
        hlo_multiply(builder, gap, hlo_multiply(builder, share, first[COUNT]));
    hlo_instruction *squares = hlo_add(builder, first[SQUARES], second[SQUARES]);
    merged[SQUARES] = hlo_add(builder, squares, hlo_multiply(builder, weighted, gap));
    inner.computation->root = hlo_tuple(builder, (hlo_instructions){merged, MOMENTS});
    return inner.computation;
}

/* As written, the rounding of a mean adds to the variance about it, so (x - mean) / deviation stays
 * small on equal elements. Here it does not, and the mean has to be exact for them instead. The
 * pivot gives that, and is as good as the sum if no element is further from the mean than 0 is. */
static void refine_means(hlo_builder *builder, hlo_instruction *sum, hlo_instruction *moments)
{
    hlo_instruction *pivot = hlo_element(builder, moments, PIVOT);
    hlo_instruction *centre = hlo_add(builder, pivot, hlo_element(builder, moments, OFFSET));
    hlo_instruction *reach = hlo_unary(builder, HLO_SQRT, hlo_element(builder, moments, SQUARES));
    hlo_instruction *is_close =
        hlo_compare(builder, HLO_LT, reach, hlo_unary(builder, HLO_ABS, centre));
    hlo_instruction *total = hlo_element(builder, moments, SUM);
    hlo_instructions means = {0};
    FOR_EACH (user, &sum->users)
        if (sum_under_mean(*user, hlo_operand(sum, 0), sum->attributes->dimensions))
            PUSH(hlo_builder_memory(builder), &means, *user);
    hlo_replace_uses(sum, total);
    hlo_remove_if_dead(sum);
    FOR_EACH (mean, &means) {
        hlo_instruction *quotient = hlo_build_like(builder, *mean, (*mean)->operands);
        hlo_replace_uses(*mean, hlo_select(builder, is_close, centre, quotient));
        hlo_remove_if_dead(*mean);
    }
}

static bool stays_on_chip(const hlo_instruction *reduce, const kernel_scope *scope)
{
    const int64_t step_bytes =
        row_adjacent_count(reduce) > 1 ? COLUMN_STEP_BYTES : hlo_type_bytes(hlo_type_of(reduce));
    return index_depth(reduce) * step_bytes <= scope->shared_bytes && !has_short_runs(reduce);
}

hlo_instruction *merge_moments(void *context, hlo_builder *builder, hlo_instruction *reduce)
{
    const hlo_list dimensions = reduce->attributes->dimensions;
    if (!is_sum_along(reduce, dimensions) || hlo_is_exact(reduce) ||
        stays_on_chip(reduce, ((const shaping *)context)->scope))
        return NULL;
    const hlo_type type = hlo_type_of(reduce);
    const hlo_instruction *square = hlo_operand(reduce, 0);
    if ((type != HLO_F32 && type != HLO_F64) || square->opcode != HLO_MULTIPLY ||
        hlo_operand(square, 0) != hlo_operand(square, 1) ||
        hlo_operand(square, 0)->opcode != HLO_SUBTRACT)
        return NULL;
    hlo_instruction *x = hlo_operand(hlo_operand(square, 0), 0);
    const hlo_instruction *spread = hlo_operand(hlo_operand(square, 0), 1);
    const hlo_list kept = hlo_list_others(hlo_builder_memory(builder), hlo_rank(x), dimensions);
    if (spread->opcode != HLO_BROADCAST || !hlo_list_equal(spread->attributes->dimensions, kept))
        return NULL;
    hlo_instruction *sum = sum_under_mean(hlo_operand(spread, 0), x, dimensions);
    if (!sum)
        return NULL;

    hlo_computation *reducer = moments_reducer(builder, type);
    hlo_instruction *ones = hlo_splat_like(builder, x, 1), *zeros = hlo_splat_like(builder, x, 0);
    hlo_instruction *zero = hlo_operand(sum, 1);
    const hlo_instructions operands =
        HLO_OPERANDS(x, ones, x, zeros, zeros, zero, zero, zero, zero, zero);
    hlo_instruction *moments = hlo_build(
        builder,
        &(hlo_request){HLO_REDUCE, operands, {&reducer, 1}, .attributes.dimensions = dimensions});
    refine_means(builder, sum, moments);
    return hlo_element(builder, moments, SQUARES);
}
