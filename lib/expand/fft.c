/* Fourier transforms, one axis at a time. A line that a block can take is one `dft`. A longer one
 * whose prime factors are small is seen as a matrix, and transformed along both of its sides. Any
 * other becomes a convolution, by Bluestein's method, whose length is a power of two. */
#include "expand/rules.h"

#include "hlo/lines.h"

#include <math.h>

/* The Taylor series of cos(x), or of sin(x) / x, for |x| <= pi / 4. Unlike `sine`, it has no branch
 * for large arguments. */
static hlo_instruction *series(hlo_builder *builder, hlo_instruction *square, int first_power)
{
    hlo_instruction *total = hlo_splat_like(builder, square, 1);
    for (int power = (hlo_type_of(square) == HLO_F64 ? 18 : 10) - first_power; power > 1;
         power -= 2) {
        hlo_instruction *ratio =
            combine_number(builder, HLO_MULTIPLY, square, -1.0 / (power * (power - 1)));
        total = combine_number(builder, HLO_ADD, multiply(builder, ratio, total), 1);
    }
    return total;
}

/* exp(sign 2 pi i k / n), for integers 0 <= k < n of a type that holds 5 n. The nearest quarter
 * turn is taken out exactly, which leaves an angle small enough to round well. */
static hlo_instruction *roots_of_unity(hlo_builder *builder, hlo_type type, hlo_instruction *k,
                                       int64_t n, int sign)
{
    hlo_instruction *scaled = combine_number(builder, HLO_MULTIPLY, k, 4);
    hlo_instruction *quarters =
        combine_number(builder, HLO_DIVIDE, combine_number(builder, HLO_ADD, scaled, n / 2), n);
    hlo_instruction *rest =
        subtract(builder, scaled, combine_number(builder, HLO_MULTIPLY, quarters, n));
    hlo_instruction *angle = combine_number(
        builder, HLO_MULTIPLY, hlo_convert(builder, rest, hlo_real_type(type)), M_PI_2 / n);
    hlo_instruction *square = multiply(builder, angle, angle);
    hlo_instruction *cosine = series(builder, square, 0);
    hlo_instruction *sine = multiply(builder, angle, series(builder, square, 1));

    hlo_instruction *is_odd =
        holds_number(builder, combine_number(builder, HLO_AND, quarters, 1), HLO_NE, 0);
    hlo_instruction *real = choose(builder, is_odd, hlo_unary(builder, HLO_NEGATE, sine), cosine);
    hlo_instruction *imaginary = choose(builder, is_odd, cosine, sine);
    hlo_instruction *root = hlo_binary(builder, HLO_COMPLEX, real, imaginary);
    hlo_instruction *is_opposite =
        holds_number(builder, combine_number(builder, HLO_AND, quarters, 2), HLO_NE, 0);
    root = choose(builder, is_opposite, hlo_unary(builder, HLO_NEGATE, root), root);
    return sign < 0 ? conjugate(builder, root) : root;
}

/* exp(sign 2 pi i j k / (rows * columns)), as [rows, columns]. */
static hlo_instruction *root_table(hlo_builder *builder, hlo_type type, int64_t rows,
                                   int64_t columns, int sign)
{
    const hlo_type integer = index_type(5 * rows * columns);
    hlo_instruction *j = hlo_iota(builder, integer, HLO_LIST(rows, columns), 0);
    hlo_instruction *k = hlo_iota(builder, integer, HLO_LIST(rows, columns), 1);
    return roots_of_unity(builder, type, multiply(builder, j, k), rows * columns, sign);
}

/* The first `kept` terms along dimension 1. With the parts exchanged on both sides, a forward
 * transform is an inverse one. */
static hlo_instruction *transform_at_once(hlo_builder *builder, hlo_instruction *x, int sign,
                                          int64_t kept)
{
    const int real = sign > 0;
    hlo_instruction *parts[2];
    parts[real] = hlo_unary(builder, HLO_REAL, x);
    parts[!real] = hlo_unary(builder, HLO_IMAG, x);
    hlo_instruction *terms = hlo_build(
        builder,
        &(hlo_request){HLO_DFT, {parts, 2}, .attributes = {.dimensions = HLO_LIST(1), .k = kept}});
    for (int i = 0; i < 2; i++)
        parts[i] = hlo_element(builder, terms, i);
    return hlo_binary(builder, HLO_COMPLEX, parts[real], parts[!real]);
}

/* Transforms dimension 1 of [outer, n, inner], where n has only small factors. With n = rows *
 * columns, and w(n) for the first root of unity, term k + rows * q is the sum over j of
 * w(columns)^(q j) w(n)^(k j) times term k of column j. */
static hlo_instruction *transform_smooth(hlo_builder *builder, const gpu_target *target,
                                         hlo_instruction *x, int sign, int64_t kept)
{
    if (builder->error->failed || hlo_size(x, 1) == 1)
        return x;
    const hlo_type type = hlo_type_of(x);
    const int64_t outer = hlo_size(x, 0), n = hlo_size(x, 1), inner = hlo_size(x, 2);
    const int64_t longest =
        hlo_longest_transformed(hlo_real_type(type), target->block_shared_bytes);

    /* Lines that run across memory must fit side by side, or their accesses would be narrow. */
    if (n <= longest / minimum(inner, 2))
        return transform_at_once(builder, x, sign, kept);
    int64_t rows = clamp((int64_t)sqrt((double)n), MAX_PRIME_RADIX, longest / 4);
    while (n % rows)
        rows--;
    const int64_t columns = n / rows;

    x = hlo_reshape(builder, x, HLO_LIST(outer, rows, columns * inner));
    x = transform_at_once(builder, x, sign, rows);
    const hlo_list matrix = HLO_LIST(outer, rows, columns, inner);
    hlo_instruction *twiddles = root_table(builder, type, rows, columns, sign);
    twiddles = hlo_broadcast(builder, twiddles, matrix, HLO_LIST(1, 2));
    x = multiply(builder, hlo_reshape(builder, x, matrix), twiddles);
    x = hlo_transpose(builder, x, HLO_LIST(0, 2, 1, 3));
    x = hlo_reshape(builder, x, HLO_LIST(outer, columns, rows * inner));
    x = transform_smooth(builder, target, x, sign, columns);
    return hlo_slice_along(builder, hlo_reshape(builder, x, HLO_LIST(outer, n, inner)), 1, 0, kept);
}

/* exp(sign pi i k^2 / n) */
static hlo_instruction *chirp(hlo_builder *builder, hlo_type type, hlo_instruction *k, int64_t n,
                              int sign)
{
    hlo_instruction *square =
        combine_number(builder, HLO_REMAINDER, multiply(builder, k, k), 2 * n);
    return roots_of_unity(builder, type, hlo_convert(builder, square, index_type(10 * n)), 2 * n,
                          sign);
}

/* Since 2 j k = j^2 + k^2 - (k - j)^2, the transform is chirp(k) times the convolution of
 * x(j) chirp(j) with the conjugate chirp. */
static hlo_instruction *bluestein(hlo_builder *builder, const gpu_target *target,
                                  hlo_instruction *x, int sign, int64_t kept)
{
    const hlo_type type = hlo_type_of(x);
    const int64_t n = hlo_size(x, 1), m = next_power_of_two(2 * n - 1);
    const hlo_type integer = n <= UINT16_MAX / 4 ? HLO_U32 : HLO_U64; /* for squares */
    hlo_instruction *weights =
        chirp(builder, type, positions_along(builder, x, 1, integer), n, sign);
    x = multiply(builder, x, weights);
    x = hlo_pad_along(builder, x, hlo_scalar(builder, type, 0), 1, 0, m - n);

    hlo_instruction *k = positions_along(builder, x, 1, integer);
    k = combine(builder, HLO_MINIMUM, k, subtract(builder, hlo_splat_like(builder, k, m), k));
    hlo_instruction *filter = chirp(builder, type, k, n, -sign);
    filter =
        combine_number(builder, HLO_DIVIDE, transform_smooth(builder, target, filter, -1, m), m);

    x = multiply(builder, transform_smooth(builder, target, x, -1, m), filter);
    x = transform_smooth(builder, target, x, 1, kept);
    return multiply(builder, x, hlo_slice_along(builder, weights, 1, 0, kept));
}

/* The first `kept` terms. Forward for a `sign` of -1. Neither way is scaled. */
static hlo_instruction *transform_along(hlo_builder *builder, const gpu_target *target,
                                        hlo_instruction *x, int64_t axis, int sign, int64_t kept)
{
    if (builder->error->failed)
        return x;
    const hlo_list sizes = hlo_sizes(x);
    x = around_axis(builder, x, axis);
    x = hlo_largest_prime_factor(sizes.items[axis]) <= MAX_PRIME_RADIX
            ? transform_smooth(builder, target, x, sign, kept)
            : bluestein(builder, target, x, sign, kept);
    return hlo_reshape(builder, x, hlo_list_with(hlo_builder_memory(builder), sizes, axis, kept));
}

/* All n terms of a real signal's spectrum from the first half: x[n - k] is the conjugate of x[k].
 */
static hlo_instruction *whole_spectrum(hlo_builder *builder, hlo_instruction *x, int64_t axis,
                                       int64_t n)
{
    if (n <= 2)
        return x;
    hlo_instruction *mirrored = hlo_slice_along(builder, x, axis, 1, (n + 1) / 2);
    mirrored = conjugate(builder, hlo_reverse(builder, mirrored, HLO_LIST(axis)));
    return hlo_concatenate(builder, HLO_OPERANDS(x, mirrored), axis);
}

/* Transforms `x`, in which dimension i of the instruction's arrays lies at `axes[i]`. */
static hlo_instruction *transform(hlo_builder *builder, const gpu_target *target,
                                  const hlo_instruction *instruction, hlo_instruction *x,
                                  const int64_t *axes)
{
    const hlo_fft_type kind = instruction->attributes->fft_type;
    const hlo_list lengths = instruction->attributes->fft_length, sizes = hlo_sizes(instruction);
    const int64_t last = sizes.count - 1, first = sizes.count - lengths.count;

    if (kind == HLO_FFT_FORWARD || kind == HLO_FFT_REAL) {
        x = hlo_convert(builder, x, hlo_type_of(instruction));
        for (int64_t i = last; i >= first; i--)
            x = transform_along(builder, target, x, axes[i], -1, sizes.items[i]);
        return x;
    }

    for (int64_t i = first; i <= last; i++) {
        if (i == last && kind == HLO_FFT_INVERSE_REAL)
            x = whole_spectrum(builder, x, axes[last], sizes.items[last]);
        x = transform_along(builder, target, x, axes[i], 1, sizes.items[i]);
    }
    const double scale = 1 / (double)hlo_list_product(lengths);
    if (kind == HLO_FFT_INVERSE_REAL)
        return combine_number(builder, HLO_MULTIPLY, real_part(builder, x), scale);

    /* Part by part, since a complex product would turn an infinity into NaN. */
    hlo_instruction *parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = combine_number(builder, HLO_MULTIPLY,
                                  hlo_unary(builder, i ? HLO_IMAG : HLO_REAL, x), scale);
    return hlo_binary(builder, HLO_COMPLEX, parts[0], parts[1]);
}

/* The transpose that is all that reads a value, maybe after some elementwise work; or NULL. */
static const hlo_instruction *transpose_after(const hlo_instruction *value)
{
    do
        value = value->users.count == 1 && !hlo_is_root(value) ? value->users.items[0] : NULL;
    while (value && hlo_opcode_is(value->opcode, HLO_ELEMENTWISE) &&
           value->opcode != HLO_BITCAST_CONVERT);
    return value && value->opcode == HLO_TRANSPOSE ? value : NULL;
}

/* Can a block hold enough lines for its stores to cover a sector, if those run across memory? */
static bool can_store_across(const hlo_instruction *fft, const gpu_target *target)
{
    enum { SECTOR_LINES = 8 };
    const hlo_list lengths = fft->attributes->fft_length;
    return lengths.count == 1 && hlo_largest_prime_factor(lengths.items[0]) <= MAX_PRIME_RADIX &&
           SECTOR_LINES * lengths.items[0] <=
               hlo_longest_transformed(hlo_real_type(hlo_type_of(fft)), target->block_shared_bytes);
}

/* HLO transforms only the last dimensions, so a framework moves any others there and back. They are
 * transformed where they lie, and the two transposes then cancel. A result that is only transposed
 * afterwards, as a spectrogram's is, is likewise made in its final order. */
hlo_instruction *expand_fft(void *context, hlo_builder *builder, hlo_instruction *instruction)
{
    const gpu_target *target = ((const pass_context *)context)->options->target;
    arena *memory = hlo_builder_memory(builder);
    hlo_instruction *x = hlo_operand(instruction, 0);
    const hlo_instruction *after = transpose_after(instruction);
    hlo_list axes = hlo_list_range(memory, 0, hlo_rank(x));
    if (after && x->opcode == HLO_TRANSPOSE && hlo_operand(after, 0) == instruction) {
        axes = x->attributes->dimensions;
        x = hlo_operand(x, 0);
    } else if (after && can_store_across(instruction, target)) {
        axes = hlo_list_inverse(memory, after->attributes->dimensions);
        x = hlo_transpose(builder, x, after->attributes->dimensions);
    }
    return hlo_transpose(builder, transform(builder, target, instruction, x, axes.items), axes);
}
