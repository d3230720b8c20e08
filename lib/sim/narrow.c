/* Rounding to any floating-point format in any mode, one value at a time. */
#include "sim/narrow.h"

static const struct format {
    int exponent_bits, fraction_bits;
    int padding;      /* zero bits below the fraction */
    uint64_t largest; /* finite value, without the padding; one more is what overflow gives */
} formats[TYPE_COUNT] = {
    [TYPE_E4M3] = {4, 3, 0, 0x7e},
    [TYPE_E5M2] = {5, 2, 0, 0x7b},
    [TYPE_F16] = {5, 10, 0, 0x7bff},
    [TYPE_BF16] = {8, 7, 0, 0x7f7f},
    [TYPE_TF32] = {8, 10, 13, 0x3fbff},
    [TYPE_F32] = {8, 23, 0, 0x7f7fffff},
    [TYPE_F64] = {11, 52, 0, 0x7fefffffffffffff},
};

double float_value(ptx_type type, uint64_t bits)
{
    switch (type) {
    case TYPE_UE8M0: return (uint8_t)bits == UINT8_MAX ? NAN : ldexp(1, (uint8_t)bits - 127);
    case TYPE_UE4M3: return from_e4m3(bits & 0x7f);
    case TYPE_E4M3: return from_e4m3(bits);
    case TYPE_E5M2: return from_e5m2(bits);
    case TYPE_F16: return from_f16(bits);
    case TYPE_BF16: return from_bf16(bits);
    case TYPE_TF32: return float_from_bits(bits & ~0x1fffu);
    case TYPE_F32: return float_from_bits(bits);
    default: return double_from_bits(bits);
    }
}

static bool rounds_outward(rounding mode, bool negative)
{
    return mode == (negative ? ROUND_DOWN : ROUND_UP);
}

/* Drops the low `shift` bits, at least one, of a significand. */
static uint64_t shifted_rounded(uint64_t significand, int shift, rounding mode, bool negative)
{
    const uint64_t half = 1ull << 63, kept = shift < 64 ? significand >> shift : 0;
    const uint64_t rest = shift <= 64 ? significand << (64 - shift) : 1;
    if (mode == ROUND_NEAREST)
        return kept + (rest > half || (rest == half && kept & 1));
    if (mode == ROUND_AWAY)
        return kept + (rest >= half);
    return kept + (rest && rounds_outward(mode, negative));
}

static uint64_t with_sign(const struct format *f, bool negative, uint64_t magnitude)
{
    return (magnitude | (uint64_t)negative << (f->exponent_bits + f->fraction_bits)) << f->padding;
}

/* Encodes significand * 2^exponent. */
static uint64_t encode(const struct format *f, bool negative, uint64_t significand, int exponent,
                       rounding mode, bool finite)
{
    if (!significand)
        return with_sign(f, negative, 0);
    const int zeros = __builtin_clzll(significand), bias = (1 << (f->exponent_bits - 1)) - 1;
    const int biased = exponent + 63 - zeros + bias, field = MAX(biased, 1);
    const int shift = 63 - f->fraction_bits + field - biased;
    uint64_t magnitude = ((uint64_t)(field - 1) << f->fraction_bits) +
                         shifted_rounded(significand << zeros, shift, mode, negative);
    if (magnitude > f->largest) {
        const bool outward =
            mode == ROUND_NEAREST || mode == ROUND_AWAY || rounds_outward(mode, negative);
        magnitude = f->largest + (outward && !finite);
    }
    return with_sign(f, negative, magnitude);
}

uint64_t float_rounded(ptx_type type, double value, rounding mode, bool finite)
{
    const struct format *f = &formats[type];
    const uint64_t bits = bits_of_double(value);
    if (type == TYPE_F64)
        return bits;
    if (isnan(value))
        return with_sign(f, false, (1ull << (f->exponent_bits + f->fraction_bits)) - 1);
    if (isinf(value))
        return with_sign(f, bits >> 63, f->largest + !finite);
    const int field = bits >> 52 & 0x7ff;
    const uint64_t significand = (bits & ((1ull << 52) - 1)) | (uint64_t)(field != 0) << 52;
    return encode(f, bits >> 63, significand, MAX(field, 1) - 1075, mode, finite);
}

uint64_t integer_rounded(ptx_type type, bool negative, uint64_t magnitude, rounding mode)
{
    return encode(&formats[type], negative, magnitude, 0, mode, false);
}
