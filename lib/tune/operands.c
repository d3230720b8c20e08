#include "tune/operands.h"

#include "base/integer.h"
#include "kernel/layout.h"

#include <math.h>
#include <string.h>

/* Primes. Drawn values repeat with the first, which no row's length is likely to share. */
enum { DRAWN_COUNT = 65521, INDEX_STRIDE = 1000003 };

/* More than any sequence has, and far from overflowing. */
enum { LONG_LENGTH = 1 << 24 };

/* From -1 up to 1, by the SplitMix64 generator. */
static double draw(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-52 - 1;
}

static int64_t real_count(const hlo_shape *shape)
{
    return hlo_element_count(shape) * (hlo_is_complex(shape->type) ? 2 : 1);
}

static void draw_values(hlo_literal *array, uint64_t seed)
{
    const hlo_type type = array->shape->type;
    const int64_t count = real_count(array->shape), drawn = minimum(count, DRAWN_COUNT);
    for (int64_t i = 0; i < drawn; i++) {
        const double value = draw(&seed);
        if (type == HLO_PRED || hlo_is_integer(type))
            hlo_literal_set_bits(array, i,
                                 type == HLO_PRED ? value > 0 : (uint8_t)(128 * (value + 1)));
        else
            hlo_literal_set_real(array, i, value);
    }
    const int64_t width = hlo_type_bytes(hlo_real_type(type));
    for (int64_t done = drawn; done < count; done *= 2)
        memcpy((char *)array->data + done * width, array->data,
               (size_t)(minimum(done, count - done) * width));
}

/* Wide integers are taken for indices, and are all different, so that a scatter has no races. A
 * scalar may be a length, as are all of attention's: those are long, so that no work is skipped. */
const hlo_literal *make_up_operand(arena *memory, const plan_kernel *kernel, int position)
{
    const hlo_shape *shape = hlo_operand(kernel->fusion, position)->shape;
    hlo_literal *array = hlo_literal_create(memory, shape);
    if (!array)
        return NULL;
    const int64_t count = hlo_element_count(shape);
    const bool are_lengths = count == 1 || kernel->layout->problem.kind == KERNEL_ATTENTION;
    if (!hlo_is_integer(shape->type) || hlo_type_bits(shape->type) < 32)
        draw_values(array, (uint64_t)position << 32);
    else
        for (int64_t i = 0; i < count; i++)
            hlo_literal_set_bits(array, i,
                                 (uint64_t)(are_lengths ? LONG_LENGTH : i * INDEX_STRIDE % count));
    return array;
}

/* A product of f32 may be taken in tf32, which has the 10 bits of f16. */
static double tolerance_of(const hlo_computation *fusion)
{
    enum { TF32_BITS = 10, SPARE_BITS = 2, MOST_BITS_OF_A_SUM = 16, MOST_BITS_OF_A_WIDE_SUM = 40 };
    int bits = MOST_BITS_OF_A_WIDE_SUM;
    HLO_FOR_EACH_INSTRUCTION (instruction, fusion) {
        const hlo_type type = hlo_type_of(instruction);
        if (instruction->opcode == HLO_PARAMETER || !hlo_is_float(type) || type == HLO_F64)
            continue;
        const bool multiplies =
            instruction->opcode == HLO_DOT || instruction->opcode == HLO_CONVOLUTION;
        bits = (int)minimum(minimum(bits, hlo_types[type].format.mantissa_bits),
                            multiplies ? TF32_BITS : MOST_BITS_OF_A_SUM);
    }
    return ldexp(1, SPARE_BITS - bits);
}

/* The mean of the finite magnitudes. A sum that cancels is right only to within some of this. */
static double typical_magnitude(const hlo_literal *array)
{
    double sum = 0, count = 0;
    for (int64_t i = 0; i < real_count(array->shape); i++) {
        const double value = hlo_literal_real(array, i);
        sum += isfinite(value) ? fabs(value) : 0;
        count += isfinite(value) != 0;
    }
    return sum / fmax(count, 1);
}

bool outputs_agree(const hlo_computation *fusion, const hlo_literal *got,
                   const hlo_literal *expected)
{
    if (hlo_literal_equal(got, expected))
        return true;
    REQUIRE(hlo_is_float(hlo_real_type(got->shape->type)));
    const double tolerance = tolerance_of(fusion), typical = typical_magnitude(expected);
    for (int64_t i = 0; i < real_count(got->shape); i++) {
        const double ours = hlo_literal_real(got, i), theirs = hlo_literal_real(expected, i);
        REQUIRE(isfinite(theirs) ? fabs(ours - theirs) <= tolerance * (fabs(theirs) + typical)
                                 : ours == theirs || (isnan(ours) && isnan(theirs)));
    }
    return true;
}
