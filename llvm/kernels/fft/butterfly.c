#include "llvm/kernels/fft/butterfly.h"

#include "hlo/lines.h"
#include "llvm/formula.h"

#include <math.h>

/* Twiddles are products of a few roots that are computed, so that errors cannot pile up. */
enum { TWIDDLE_STRIDE = 4 };

/* Arithmetic that leaves out the zeros of real numbers. LLVM may not, for the sake of their signs.
 */

static bool is_zero(ir_value x)
{
    LLVMBool is_inexact;
    return LLVMIsAConstantFP(x.llvm) && LLVMConstRealGetDouble(x.llvm, &is_inexact) == 0;
}

static ir_value add(ir_builder *ir, ir_value x, ir_value y)
{
    return is_zero(x) ? y : is_zero(y) ? x : ir_add(ir, x, y);
}

static ir_value multiply_add(ir_builder *ir, ir_value x, ir_value y, ir_value z)
{
    return is_zero(x) ? z : is_zero(z) ? ir_multiply(ir, x, y) : ir_multiply_add(ir, x, y, z);
}

static complex_value sum(ir_builder *ir, complex_value x, complex_value y)
{
    const ir_value real = add(ir, x.real, y.real);
    return (complex_value){real, add(ir, x.imaginary, y.imaginary)};
}

static complex_value difference(ir_builder *ir, complex_value x, complex_value y)
{
    const ir_value real = ir_negate(ir, y.real);
    return sum(ir, x, (complex_value){real, ir_negate(ir, y.imaginary)});
}

static complex_value product(ir_builder *ir, complex_value x, complex_value y)
{
    const ir_value zero = like(ir, x.real, 0);
    const ir_value lost = ir_negate(ir, multiply_add(ir, x.imaginary, y.imaginary, zero));
    const ir_value real = multiply_add(ir, x.real, y.real, lost);
    const ir_value crossed = multiply_add(ir, x.imaginary, y.real, zero);
    return (complex_value){real, multiply_add(ir, x.real, y.imaginary, crossed)};
}

/* x * number + y, or with no y, x * number. */
static complex_value scaled(ir_builder *ir, complex_value x, double number, const complex_value *y)
{
    const ir_value factor = like(ir, x.real, number), zero = like(ir, x.real, 0);
    const ir_value real = multiply_add(ir, x.real, factor, y ? y->real : zero);
    return (complex_value){real, multiply_add(ir, x.imaginary, factor, y ? y->imaginary : zero)};
}

static complex_value times_minus_i(ir_builder *ir, complex_value x)
{
    return (complex_value){x.imaginary, ir_negate(ir, x.real)};
}

static double cosine_of(int part, int whole)
{
    return (double)cosl(2 * M_PIl * (part % whole) / whole);
}

static double sine_of(int part, int whole)
{
    return (double)sinl(2 * M_PIl * (part % whole) / whole);
}

/* x * exp(-2 pi i part / whole), where quarter turns are free. */
static complex_value turned(ir_builder *ir, complex_value x, int part, int whole)
{
    if (4 * part % whole)
        return product(ir, x,
                       (complex_value){like(ir, x.real, cosine_of(part, whole)),
                                       like(ir, x.real, -sine_of(part, whole))});
    for (int quarter = 0; quarter < 4 * part / whole; quarter++)
        x = times_minus_i(ir, x);
    return x;
}

/* Values j and count - j meet conjugate roots, so their sum and difference serve two terms. */
static void odd_prime_butterfly(ir_builder *ir, complex_value *values, int count)
{
    complex_value sums[MAX_PRIME_RADIX], differences[MAX_PRIME_RADIX];
    const complex_value first = values[0];
    for (int j = 1; 2 * j < count; j++) {
        sums[j] = sum(ir, values[j], values[count - j]);
        differences[j] = times_minus_i(ir, difference(ir, values[j], values[count - j]));
        values[0] = sum(ir, values[0], sums[j]);
    }
    for (int k = 1; 2 * k < count; k++) {
        complex_value even = first, odd = first;
        for (int j = 1; 2 * j < count; j++) {
            even = scaled(ir, sums[j], cosine_of(j * k, count), &even);
            odd = scaled(ir, differences[j], sine_of(j * k, count), j > 1 ? &odd : NULL);
        }
        values[k] = sum(ir, even, odd);
        values[count - k] = difference(ir, even, odd);
    }
}

/* Cooley and Tukey's split into `parts` transforms of every so many values. */
static void composite_butterfly(ir_builder *ir, complex_value *values, int count, int parts)
{
    const int length = count / parts;
    complex_value partial[MAX_PRIME_RADIX], joined[MAX_PRIME_RADIX];
    for (int j = 0; j < parts; j++) {
        for (int i = 0; i < length; i++)
            partial[j * length + i] = values[i * parts + j];
        butterfly(ir, partial + (ptrdiff_t)j * length, length);
    }
    for (int k = 0; k < length; k++) {
        for (int j = 0; j < parts; j++)
            joined[j] = turned(ir, partial[j * length + k], j * k, count);
        butterfly(ir, joined, parts);
        for (int j = 0; j < parts; j++)
            values[j * length + k] = joined[j];
    }
}

void butterfly(ir_builder *ir, complex_value *values, int count)
{
    const int prime = (int)hlo_largest_prime_factor(count);
    if (count == 2) {
        const complex_value first = values[0];
        values[0] = sum(ir, first, values[1]);
        values[1] = difference(ir, first, values[1]);
    } else if (prime == count) {
        odd_prime_butterfly(ir, values, count);
    } else {
        composite_butterfly(ir, values, count, count > 4 && count % 4 == 0 ? 4 : prime);
    }
}

/* The Taylor series of cos(x), or of sin(x) / x, for |x| <= pi / 4 and to the type's precision. */
static ir_value series(ir_builder *ir, ir_value square, int first_power)
{
    const int last_power = (square.type == HLO_F64 ? 18 : 10) - first_power;
    double factorial = 1;
    for (int i = 2; i <= last_power; i++)
        factorial *= i;
    ir_value total = {0};
    for (int power = last_power; power >= 0; power -= 2) {
        const ir_value term = like(ir, square, (power / 2 % 2 ? -1 : 1) / factorial);
        total = total.llvm ? ir_multiply_add(ir, total, square, term) : term;
        factorial /= power > 1 ? power * (power - 1) : 1;
    }
    return total;
}

/* exp(-2 pi i k / order). The nearest quarter turn is taken out exactly. */
static complex_value root_of_unity(ir_builder *ir, hlo_type type, ir_value k, int64_t order)
{
    const ir_value scaled_k = times(ir, k, 4), whole = like(ir, k, (double)order);
    const ir_value quarters = ir_divide(ir, ir_add(ir, scaled_k, shifted(ir, whole, -1)), whole);
    const ir_value rest = ir_subtract(ir, scaled_k, ir_multiply(ir, quarters, whole));
    const ir_value parts = {LLVMBuildSIToFP(ir->builder, rest.llvm, ir_carrier_type(ir, type), ""),
                            type};
    const ir_value angle = times(ir, parts, -M_PI_2 / (double)order);
    const ir_value square = ir_multiply(ir, angle, angle), cosine = series(ir, square, 0);
    complex_value root = {cosine, ir_multiply(ir, angle, series(ir, square, 1))};
    for (int bit = 1; bit <= 2; bit++) {
        const ir_value turns = is(ir, masked(ir, quarters, (uint64_t)bit), HLO_NE, 0);
        const complex_value other = turned(ir, root, bit, 4);
        root.real = ir_select(ir, turns, other.real, root.real);
        root.imaginary = ir_select(ir, turns, other.imaginary, root.imaginary);
    }
    return root;
}

void apply_twiddles(ir_builder *ir, complex_value *values, int count, ir_value k, int64_t order)
{
    complex_value powers[MAX_PRIME_RADIX];
    for (int j = 1; j < count; j++) {
        int stride = 1;
        while (stride * TWIDDLE_STRIDE <= j)
            stride *= TWIDDLE_STRIDE;
        const int low = j % stride ? j % stride : stride;
        powers[j] = j == stride ? root_of_unity(ir, values->real.type, times(ir, k, j), order)
                                : product(ir, powers[j - low], powers[low]);
        values[j] = product(ir, values[j], powers[j]);
    }
}
