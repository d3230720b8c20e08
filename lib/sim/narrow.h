/* The bits of floats, and conversions to and from the narrow formats. The inline ones have no
 * branches, so that loops over lanes vectorise. */
#pragma once

#include "sim/program.h"

#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* Every f32 operation that gives a NaN gives this one. */
enum { CANONICAL_NAN = 0x7fffffff, CANONICAL_HALF_NAN = 0x7fff };

#define BIT_CAST(name, to, from)                \
    INLINE to name(from value)                  \
    {                                           \
        to result;                              \
        memcpy(&result, &value, sizeof result); \
        return result;                          \
    }
BIT_CAST(float_from_bits, float, uint32_t)
BIT_CAST(bits_of_float, uint32_t, float)
BIT_CAST(double_from_bits, double, uint64_t)
BIT_CAST(bits_of_double, uint64_t, double)

/* Flushes a subnormal f32 to the zero of its sign. */
INLINE uint32_t flushed(uint32_t bits)
{
    return bits & 0x7f800000 ? bits : bits & 0x80000000;
}

INLINE float from_bf16(uint32_t bits)
{
    return float_from_bits(bits << 16);
}

INLINE float from_f16(uint32_t bits)
{
    const uint32_t magnitude = bits & 0x7fff, shifted = magnitude << 13;
    const uint32_t small = bits_of_float((float)(int32_t)magnitude * 0x1p-24f);
    const uint32_t large = shifted + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
    return float_from_bits((magnitude < 0x400 ? small : large) | (bits & 0x8000) << 16);
}

INLINE float from_e5m2(uint32_t bits)
{
    return from_f16(bits << 8);
}

INLINE float from_e4m3(uint32_t bits)
{
    const float value = from_f16((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
    return (bits & 0x7f) == 0x7f ? float_from_bits(CANONICAL_NAN) : value;
}

INLINE float from_e2m1(uint32_t bits)
{
    return from_f16((bits & 8) << 12 | (bits & 7) << 9) * 0x1p14f;
}

/* These two round to nearest, and ties to even. */
INLINE uint32_t to_bf16(float value)
{
    const uint32_t bits = bits_of_float(value);
    return value != value ? CANONICAL_HALF_NAN : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE uint32_t to_f16(float value)
{
    const uint32_t bits = bits_of_float(value);
    const int32_t magnitude = bits & 0x7fffffff;
    /* Adding a half leaves a subnormal's bits at the bottom of the sum, rounded. */
    const uint32_t small = bits_of_float(fabsf(value) + 0.5f) - bits_of_float(0.5f);
    const uint32_t normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const uint32_t rounded = magnitude < 113 << 23 ? small : MIN(normal, 0x7c00);
    return value != value ? CANONICAL_HALF_NAN : rounded | (bits >> 16 & 0x8000);
}

/* The value of a float of any type that is not a pair. */
double float_value(ptx_type type, uint64_t bits);
/* Rounds to such a type. With `finite`, what overflows gives the largest finite value. */
uint64_t float_rounded(ptx_type type, double value, rounding mode, bool finite);
/* The same for an integer, which is rounded only once. */
uint64_t integer_rounded(ptx_type type, bool negative, uint64_t magnitude, rounding mode);
