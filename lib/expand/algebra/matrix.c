#include "expand/algebra/matrix.h"

#include <float.h>
#include <math.h>

double roundoff(hlo_type type)
{
    return hlo_real_type(type) == HLO_F64 ? DBL_EPSILON / 2 : FLT_EPSILON / 2;
}

double least_normal(hlo_type type)
{
    return hlo_real_type(type) == HLO_F64 ? DBL_MIN : FLT_MIN;
}

hlo_instruction *hypotenuse(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    x = magnitude(builder, x);
    return magnitude(builder, combine(builder, HLO_COMPLEX, x, magnitude(builder, y)));
}

hlo_instruction *reciprocal(hlo_builder *builder, hlo_instruction *x)
{
    return divide(builder, hlo_splat_like(builder, x, 1), x);
}

/* One of Newton's steps for each. */
hlo_instruction *root_and_inverse(hlo_builder *builder, hlo_instruction *x,
                                  hlo_instruction **inverse)
{
    hlo_instruction *rough = hlo_unary(builder, HLO_RSQRT, x), *root = multiply(builder, x, rough);
    hlo_instruction *is_usual = hlo_unary(builder, HLO_IS_FINITE, root);
    hlo_instruction *error = less_multiple(builder, x, root, root);
    root = add(builder, root, multiply(builder, error, times(builder, rough, 0.5)));
    error = less_multiple(builder, hlo_splat_like(builder, x, 1), root, rough);
    *inverse =
        choose(builder, is_usual, add(builder, rough, multiply(builder, error, rough)), rough);
    return choose(builder, is_usual, root, x);
}

hlo_instruction *divide_if_possible(hlo_builder *builder, hlo_instruction *x, hlo_instruction *y)
{
    return divide(builder, x, choose_number(builder, holds_number(builder, y, HLO_NE, 0), y, 1));
}

hlo_instruction *negated_where(hlo_builder *builder, hlo_instruction *flips, hlo_instruction *x)
{
    return choose(builder, flips, negated(builder, x), x);
}

hlo_instruction *pivot_size(hlo_builder *builder, hlo_instruction *x)
{
    hlo_instruction *size = magnitude(builder, real_part(builder, x));
    if (!hlo_is_complex(hlo_type_of(x)))
        return size;
    return add(builder, size, magnitude(builder, hlo_unary(builder, HLO_IMAG, x)));
}

hlo_instruction *power_of_two_below(hlo_builder *builder, hlo_instruction *x)
{
    const hlo_type type = hlo_type_of(x);
    const hlo_type integer = hlo_integer_type(HLO_SIGNED, hlo_type_bits(type));
    const double least_exponent = ldexp(1, hlo_types[type].format.mantissa_bits);
    hlo_instruction *bits = hlo_bitcast_convert(builder, magnitude(builder, x), integer);
    bits = combine_number(builder, HLO_AND, bits, -least_exponent);
    return hlo_bitcast_convert(builder, combine_number(builder, HLO_MAXIMUM, bits, least_exponent),
                               type);
}

hlo_instruction *first_where(hlo_builder *builder, hlo_instruction *mask, int64_t axis)
{
    hlo_instruction *positions = positions_along(builder, mask, axis, HLO_U32);
    positions = choose_number(builder, mask, positions, UINT32_MAX);
    return hlo_convert(builder, reduce_along(builder, HLO_MINIMUM, positions, axis), HLO_S32);
}

hlo_instruction *first_failure(hlo_builder *builder, hlo_instruction *failed)
{
    return plus(builder, first_where(builder, failed, COLUMNS), 1);
}

/* Of two pairs of a size and a position, the one that is larger, or else earlier. */
static hlo_computation *larger_or_earlier(const hlo_builder *outer, hlo_type type)
{
    hlo_builder builder = hlo_builder_for_new(outer, "larger");
    hlo_instruction *sizes[2], *positions[2];
    for (int i = 0; i < 2; i++) {
        sizes[i] = hlo_parameter(&builder, &(hlo_shape){type});
        positions[i] = hlo_parameter(&builder, &(hlo_shape){HLO_S32});
    }
    hlo_instruction *wins = holds(&builder, sizes[0], HLO_EQ, sizes[1]);
    wins = both(&builder, wins, holds(&builder, positions[0], HLO_LT, positions[1]));
    wins = either(&builder, wins, holds(&builder, sizes[0], HLO_GT, sizes[1]));
    hlo_instruction *size = choose(&builder, wins, sizes[0], sizes[1]);
    hlo_instruction *position = choose(&builder, wins, positions[0], positions[1]);
    builder.computation->root = hlo_tuple(&builder, HLO_OPERANDS(size, position));
    return builder.computation;
}

hlo_instruction *first_largest(hlo_builder *builder, hlo_instruction *sizes, hlo_instruction *j)
{
    hlo_instruction *counts = where(builder, sizes, COLUMNS, HLO_GE, j);
    counts = both(builder, counts, holds_number(builder, sizes, HLO_GE, 0));
    sizes = choose_number(builder, counts, sizes, -1);
    hlo_instruction *positions = hlo_iota(builder, HLO_S32, hlo_sizes(sizes), COLUMNS);
    hlo_instruction *least = hlo_scalar(builder, hlo_type_of(sizes), -1);
    hlo_instruction *first = hlo_scalar(builder, HLO_S32, 0);
    hlo_computation *reducer = larger_or_earlier(builder, hlo_type_of(sizes));
    hlo_instruction *best =
        hlo_build(builder, &(hlo_request){HLO_REDUCE, HLO_OPERANDS(sizes, positions, least, first),
                                          .called = {&reducer, 1},
                                          .attributes.dimensions = HLO_LIST(COLUMNS)});
    best =
        hlo_reshape(builder, hlo_element(builder, best, 1), HLO_LIST(hlo_size(sizes, BATCH), 1, 1));
    return combine(builder, HLO_MAXIMUM, best, j);
}

hlo_instruction *every_other(hlo_builder *builder, hlo_instruction *a, int64_t axis, int64_t first,
                             int64_t count)
{
    int64_t starts[] = {0, 0, 0}, strides[] = {1, 1, 1};
    int64_t limits[] = {hlo_size(a, BATCH), hlo_size(a, ROWS), hlo_size(a, COLUMNS)};
    starts[axis] = first;
    limits[axis] = first + 2 * count - 1;
    strides[axis] = 2;
    return hlo_slice(builder, a, (hlo_list){starts, 3}, (hlo_list){limits, 3},
                     (hlo_list){strides, 3});
}

hlo_instruction *corner(hlo_builder *builder, hlo_instruction *a, int64_t row, int64_t column)
{
    return hlo_slice(builder, a, HLO_LIST(0, row, column), hlo_sizes(a), HLO_LIST(1, 1, 1));
}

hlo_instruction *with_part(hlo_builder *builder, hlo_instruction *a, int64_t row, int64_t column,
                           hlo_instruction *part)
{
    if (hlo_list_equal(hlo_sizes(a), hlo_sizes(part)))
        return part;
    hlo_instruction *starts[3];
    for (int i = 0; i < 3; i++)
        starts[i] = hlo_scalar(builder, HLO_S32, (double)(int64_t[]){0, row, column}[i]);
    return hlo_dynamic_update_slice(builder, a, part, (hlo_instructions){starts, 3});
}

hlo_instruction *padded(hlo_builder *builder, hlo_instruction *a, int64_t axis, int64_t before,
                        int64_t after)
{
    return hlo_pad_along(builder, a, hlo_scalar(builder, hlo_type_of(a), 0), axis, before, after);
}

hlo_instruction *swapped(hlo_builder *builder, hlo_instruction *a, int64_t axis, hlo_instruction *i,
                         hlo_instruction *j)
{
    hlo_instruction *own = positions_along(builder, a, axis, HLO_S32);
    hlo_instruction *source = choose(builder, holds(builder, own, HLO_EQ, i), j, own);
    source = choose(builder, holds(builder, own, HLO_EQ, j), i, source);
    return gather_along(builder, a, source, axis);
}

hlo_instruction *diagonal(hlo_builder *builder, hlo_instruction *a, int64_t length)
{
    a = take_columns(builder, a, 0, length);
    return gather_along(builder, a, column_numbers(builder, a), ROWS);
}

hlo_instruction *subdiagonal(hlo_builder *builder, hlo_instruction *a)
{
    return diagonal(builder, padded(builder, a, ROWS, -1, 1), hlo_size(a, COLUMNS));
}

hlo_instruction *superdiagonal(hlo_builder *builder, hlo_instruction *a)
{
    return diagonal(builder, padded(builder, a, COLUMNS, -1, 1), hlo_size(a, COLUMNS));
}

hlo_instruction *identity_matrix(hlo_builder *builder, hlo_type type, hlo_list sizes)
{
    hlo_instruction *row = hlo_iota(builder, HLO_S32, sizes, sizes.count - 2);
    hlo_instruction *column = hlo_iota(builder, HLO_S32, sizes, sizes.count - 1);
    return hlo_convert(builder, holds(builder, row, HLO_EQ, column), type);
}

hlo_instruction *product(hlo_builder *builder, hlo_instruction *a, hlo_instruction *b)
{
    const hlo_attributes how = {.batch = {HLO_LIST(BATCH), HLO_LIST(BATCH)},
                                .contracting = {HLO_LIST(COLUMNS), HLO_LIST(ROWS)},
                                .precision = {HLO_PRECISION_HIGHEST, HLO_PRECISION_HIGHEST}};
    return hlo_build(
        builder, &(hlo_request){HLO_DOT, HLO_OPERANDS(a, b), .shape = a->shape, .attributes = how});
}

hlo_instruction *less_product(hlo_builder *builder, hlo_instruction *c, hlo_instruction *a,
                              hlo_instruction *b)
{
    return subtract(builder, c, product(builder, a, b));
}

/* Replaces each of several arrays of one shape by its sums along an axis, in one reduction. */
static void sum_together(hlo_builder *builder, hlo_instruction **arrays, int count, int64_t axis)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_instruction *zero = hlo_scalar(builder, hlo_type_of(arrays[0]), 0);
    hlo_builder adder = hlo_builder_for_new(builder, "sums");
    hlo_request request = {HLO_REDUCE, .called = {&adder.computation, 1},
                           .attributes.dimensions = HLO_LIST(axis)};
    for (int i = 0; i < 2 * count; i++) {
        hlo_parameter(&adder, zero->shape);
        PUSH(memory, &request.operands, i < count ? arrays[i] : zero);
    }
    hlo_instruction **terms = adder.computation->parameters.items;
    hlo_instructions sums = {0};
    for (int i = 0; i < count; i++)
        PUSH(memory, &sums, hlo_add(&adder, terms[i], terms[count + i]));
    adder.computation->root = hlo_tuple(&adder, sums);

    const hlo_list sizes = hlo_list_with(memory, hlo_sizes(arrays[0]), axis, 1);
    hlo_instruction *all = hlo_build(builder, &request);
    for (int i = 0; i < count; i++)
        arrays[i] = hlo_reshape(builder, hlo_element(builder, all, i), sizes);
}

/* After Blue, the sum is taken at three scales at once, and one that is in range is chosen. That
 * needs no pass to find the largest element. The greatest factor makes every square normal. */
scaled_squares sum_squares(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                           hlo_instruction *flags)
{
    const hlo_type real = hlo_real_type(hlo_type_of(a));
    const double up = 1 / (sqrt(least_normal(real)) * 2 * roundoff(real));
    const double least_sum = least_normal(real) / roundoff(real), factors[] = {1, up, 1 / up};
    hlo_instruction *sums[4];
    for (int i = 0; i < 3; i++)
        sums[i] = squared_magnitude(builder, times(builder, a, factors[i]));
    sums[3] = flags ? hlo_convert(builder, flags, real) : NULL;
    sum_together(builder, sums, flags ? 4 : 3, axis);

    scaled_squares chosen = {sums[0], hlo_splat_like(builder, sums[0], 1), sums[3]};
    for (int i = 1; i < 3; i++) {
        hlo_instruction *is_needed = i == 1 ? holds_number(builder, sums[0], HLO_LT, least_sum)
                                            : holds_number(builder, sums[0], HLO_GT, 1 / least_sum);
        chosen.sum = choose(builder, is_needed, sums[i], chosen.sum);
        chosen.factor =
            choose(builder, is_needed, hlo_scalar(builder, real, factors[i]), chosen.factor);
    }
    return chosen;
}

hlo_instruction *lengths_along(hlo_builder *builder, hlo_instruction *a, int64_t axis)
{
    const scaled_squares squares = sum_squares(builder, a, axis, NULL);
    return divide(builder, square_root(builder, squares.sum), squares.factor);
}

hlo_instruction *reduce_matrix(hlo_builder *builder, hlo_opcode opcode, hlo_instruction *a)
{
    return reduce_along(builder, opcode, reduce_along(builder, opcode, a, COLUMNS), ROWS);
}

hlo_instruction *matrix_scale(hlo_builder *builder, hlo_instruction *a)
{
    return power_of_two_below(builder, reduce_matrix(builder, HLO_MAXIMUM, magnitude(builder, a)));
}

hlo_instruction *iteration_info(hlo_builder *builder, hlo_instruction *scale,
                                hlo_instruction *failed)
{
    hlo_instruction *is_finite = hlo_unary(builder, HLO_IS_FINITE, scale);
    failed = either(builder, failed, hlo_unary(builder, HLO_NOT, is_finite));
    return hlo_convert(builder, failed, HLO_S32);
}
