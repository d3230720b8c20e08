/* A mean and then a variance about it read their array twice, unless it stays on chip between.
 * Where it cannot, one reduce makes both, by merging each part's count, sum and squared deviations
 * from its own mean (Chan, Golub and LeVeque, 1979). No large sums are subtracted, so a large mean
 * costs no accuracy.
 *
 *     s = sum(x)   v = sum((x - s / n)^2)   =>   (n, s, v) = reduce(1, x, 0) */
#include "fusion/kinds/row.h"
#include "fusion/shaping/rules.h"
#include "hlo/number.h"
#include "hlo/query.h"

#include <math.h>

enum { COUNT, SUM, SQUARES, MOMENTS };

/* A block of a column kernel holds at least a cache line of each step. */
enum { COLUMN_STEP_BYTES = 128 };

static bool splat_value(const hlo_instruction *instruction, double *value)
{
    const hlo_literal *literal = hlo_splat_literal(instruction);
    TRY(literal);
    *value = hlo_literal_real(literal, 0);
    return true;
}

static bool is_sum_along(const hlo_instruction *instruction, hlo_list dimensions)
{
    hlo_opcode opcode;
    double initial;
    return instruction->opcode == HLO_REDUCE &&
           hlo_list_equal(instruction->attributes->dimensions, dimensions) &&
           hlo_simple_reducer(instruction->called.items[0], &opcode) && opcode == HLO_ADD &&
           splat_value(hlo_operand(instruction, 1), &initial) && initial == 0;
}

/* The sum of x that `mean` is the mean of, or NULL. */
static hlo_instruction *sum_under_mean(const hlo_instruction *mean, const hlo_instruction *x,
                                       hlo_list dimensions)
{
    double scale;
    if ((mean->opcode != HLO_MULTIPLY && mean->opcode != HLO_DIVIDE) ||
        !splat_value(hlo_operand(mean, 1), &scale))
        return NULL;
    hlo_instruction *sum = hlo_operand(mean, 0);
    if (!is_sum_along(sum, dimensions) || hlo_operand(sum, 0) != x)
        return NULL;
    const double count = (double)index_depth(sum);
    const double wanted = mean->opcode == HLO_DIVIDE ? count : 1 / count;
    return scale == (hlo_type_of(sum) == HLO_F32 ? (float)wanted : wanted) ? sum : NULL;
}

/* One division serves for the three quotients. Its error is common to both means, so their
 * difference loses nothing by it. An empty part has a weight of 0. */
static hlo_computation *moments_reducer(const hlo_builder *outer, hlo_type type)
{
    hlo_builder inner = hlo_builder_for_new(outer, "moments"), *builder = &inner;
    const hlo_shape *scalar = hlo_array_shape(hlo_builder_memory(builder), type, HLO_NO_LIST);
    hlo_instruction *parts[2][MOMENTS], *merged[MOMENTS], *means[2];
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < MOMENTS; i++)
            parts[side][i] = hlo_parameter(builder, scalar);
    for (int i = 0; i < MOMENTS; i++)
        merged[i] = hlo_add(builder, parts[0][i], parts[1][i]);

    hlo_instruction *one = hlo_scalar(builder, type, 1);
    hlo_instruction *product = hlo_multiply(builder, parts[0][COUNT], parts[1][COUNT]);
    hlo_instruction *all = hlo_multiply(builder, product, merged[COUNT]);
    hlo_instruction *divisor = hlo_binary(builder, HLO_MAXIMUM, all, one);
    hlo_instruction *over_all =
        hlo_build(builder, &(hlo_request){HLO_DIVIDE, HLO_OPERANDS(one, divisor),
                                          .attributes.result_accuracy = HLO_ROUGH_ACCURACY});
    hlo_instruction *over_product = hlo_multiply(builder, over_all, merged[COUNT]);
    for (int side = 0; side < 2; side++)
        means[side] = hlo_multiply(builder, parts[side][SUM],
                                   hlo_multiply(builder, over_product, parts[!side][COUNT]));
    hlo_instruction *weight =
        hlo_multiply(builder, hlo_multiply(builder, over_all, product), product);
    hlo_instruction *gap = hlo_subtract(builder, means[1], means[0]);
    merged[SQUARES] = hlo_add(builder, merged[SQUARES],
                              hlo_multiply(builder, hlo_multiply(builder, gap, weight), gap));
    inner.computation->root = hlo_tuple(builder, (hlo_instructions){merged, MOMENTS});
    return inner.computation;
}

static bool stays_on_chip(const hlo_instruction *reduce, const device_model *device)
{
    const int64_t step_bytes =
        row_adjacent_count(reduce) > 1 ? COLUMN_STEP_BYTES : hlo_type_bytes(hlo_type_of(reduce));
    return index_depth(reduce) * step_bytes <= device->block_shared_bytes;
}

hlo_instruction *merge_moments(void *context, hlo_builder *builder, hlo_instruction *reduce)
{
    const hlo_list dimensions = reduce->attributes->dimensions;
    if (!is_sum_along(reduce, dimensions) || hlo_is_exact(reduce) || stays_on_chip(reduce, context))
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
    hlo_instruction *moments =
        hlo_build(builder, &(hlo_request){HLO_REDUCE,
                                          HLO_OPERANDS(ones, x, zeros, zero, zero, zero),
                                          {&reducer, 1},
                                          .attributes.dimensions = dimensions});
    hlo_replace_uses(sum, hlo_element(builder, moments, SUM));
    hlo_remove_if_dead(sum);
    return hlo_element(builder, moments, SQUARES);
}
