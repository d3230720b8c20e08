#include "runtime/checkpoint/elements.h"

#include <string.h>

/* Where the types are constants, this lets the compiler make a loop for just that pair. */
#define SPECIALISED static inline __attribute__((always_inline))

enum { F32, BF16, F16 };

/* clang-format off */
static const element_type types[] = {
    [F32]  = {"f32",  "F32",         ELEMENT_IEEE,          32,  8, 23,  127},
    [BF16] = {"bf16", "BF16",        ELEMENT_IEEE,          16,  8,  7,  127},
    [F16]  = {"f16",  "F16",         ELEMENT_IEEE,          16,  5, 10,   15},
    {"f64",           "F64",         ELEMENT_IEEE,          64, 11, 52, 1023},
    {"f8e3m4",        "",            ELEMENT_IEEE,           8,  3,  4,    3},
    {"f8e4m3",        "",            ELEMENT_IEEE,           8,  4,  3,    7},
    {"f8e5m2",        "F8_E5M2",     ELEMENT_IEEE,           8,  5,  2,   15},
    {"f8e4m3fn",      "F8_E4M3",     ELEMENT_FINITE_NAN,     8,  4,  3,    7},
    {"f8e4m3fnuz",    "F8_E4M3FNUZ", ELEMENT_UNSIGNED_ZERO,  8,  4,  3,    8},
    {"f8e4m3b11fnuz", "",            ELEMENT_UNSIGNED_ZERO,  8,  4,  3,   11},
    {"f8e5m2fnuz",    "F8_E5M2FNUZ", ELEMENT_UNSIGNED_ZERO,  8,  5,  2,   16},
    {"f6e2m3fn",      "",            ELEMENT_FINITE_ONLY,    8,  2,  3,    1},
    {"f6e3m2fn",      "",            ELEMENT_FINITE_ONLY,    8,  3,  2,    3},
    {"f4e2m1fn",      "F4",          ELEMENT_FINITE_ONLY,    4,  2,  1,    1},
    {"f8e8m0fnu",     "F8_E8M0",     ELEMENT_OPAQUE,         8},
    {"c64",           "C64",         ELEMENT_OPAQUE,        64},
    {"c128",          "",            ELEMENT_OPAQUE,       128},
    {"pred",          "BOOL",        ELEMENT_PRED,           8},
    {"s2",            "",            ELEMENT_SIGNED,         2},
    {"s4",            "",            ELEMENT_SIGNED,         4},
    {"s8",            "I8",          ELEMENT_SIGNED,         8},
    {"s16",           "I16",         ELEMENT_SIGNED,        16},
    {"s32",           "I32",         ELEMENT_SIGNED,        32},
    {"s64",           "I64",         ELEMENT_SIGNED,        64},
    {"u2",            "",            ELEMENT_UNSIGNED,       2},
    {"u4",            "",            ELEMENT_UNSIGNED,       4},
    {"u8",            "U8",          ELEMENT_UNSIGNED,       8},
    {"u16",           "U16",         ELEMENT_UNSIGNED,      16},
    {"u32",           "U32",         ELEMENT_UNSIGNED,      32},
    {"u64",           "U64",         ELEMENT_UNSIGNED,      64},
};
/* clang-format on */

static const element_type *const end_of_types = types + sizeof types / sizeof *types;

const element_type *hlo2ptx_type_named(const char *name)
{
    for (const element_type *type = types; type < end_of_types; type++)
        if (strcmp(type->name, name) == 0)
            return type;
    return NULL;
}

const element_type *hlo2ptx_type_of_dtype(const char *dtype)
{
    for (const element_type *type = types; type < end_of_types && *dtype; type++)
        if (strcmp(type->dtype, dtype) == 0)
            return type;
    return NULL;
}

SPECIALISED bool is_float(const element_type *type)
{
    return type->kind >= ELEMENT_IEEE;
}

bool hlo2ptx_can_convert(const element_type *from, const element_type *to)
{
    return from == to || (from->kind != ELEMENT_OPAQUE && to->kind != ELEMENT_OPAQUE &&
                          is_float(from) == is_float(to));
}

SPECIALISED uint64_t ones(int count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

/* Every host that has a CUDA driver is little-endian. */
SPECIALISED uint64_t load(element_run run, int64_t offset)
{
    const uint64_t bit = (uint64_t)(run.position + offset) * run.type->bits;
    const unsigned char *first = (const unsigned char *)run.bytes + bit / 8;
    if (run.type->bits < 8)
        return *first >> bit % 8 & ones(run.type->bits);
    uint64_t value = 0;
    memcpy(&value, first, run.type->bits / 8);
    return value;
}

SPECIALISED void store(element_run run, int64_t offset, uint64_t value)
{
    const uint64_t bit = (uint64_t)(run.position + offset) * run.type->bits;
    unsigned char *first = (unsigned char *)run.bytes + bit / 8;
    if (run.type->bits < 8)
        *first = (unsigned char)((bit % 8 ? *first : 0) | value << bit % 8);
    else
        memcpy(first, &value, run.type->bits / 8);
}

static bool convert_integer(const element_type *to, const element_type *from, uint64_t *value)
{
    const bool is_negative = from->kind == ELEMENT_SIGNED && *value >> (from->bits - 1);
    const uint64_t wide = is_negative ? *value | ~ones(from->bits) : *value;
    const uint64_t greatest =
        to->kind == ELEMENT_PRED ? 1 : ones(to->bits - (to->kind == ELEMENT_SIGNED));
    *value = wide & ones(to->bits);
    return is_negative ? to->kind == ELEMENT_SIGNED && ~wide <= greatest : wide <= greatest;
}

SPECIALISED uint64_t sign_bit(const element_type *type)
{
    return UINT64_C(1) << (type->exponent_bits + type->mantissa_bits);
}

SPECIALISED uint64_t greatest_finite(const element_type *type)
{
    return sign_bit(type) - 1 -
           (type->kind == ELEMENT_IEEE ? UINT64_C(1) << type->mantissa_bits
                                       : type->kind == ELEMENT_FINITE_NAN);
}

/* significand / 2^shift, to nearest even. */
SPECIALISED uint64_t shift_and_round(uint64_t significand, int shift)
{
    if (shift <= 0)
        return significand << -shift;
    return shift < 63 ? (significand + ones(shift - 1) + (significand >> shift & 1)) >> shift : 0;
}

/* A finite value without its sign. A carry out of the mantissa raises the exponent by itself, and
 * the result may be past the greatest. */
SPECIALISED uint64_t convert_magnitude(const element_type *to, const element_type *from,
                                       uint64_t magnitude)
{
    const int field = (int)(magnitude >> from->mantissa_bits), rebias = to->bias - from->bias;
    const uint64_t mantissa = magnitude & ones(from->mantissa_bits);
    const uint64_t significand = mantissa | (uint64_t)(field > 0) << from->mantissa_bits;
    if (field > 0 && field + rebias > 0)
        return ((uint64_t)(field + rebias - 1) << to->mantissa_bits) +
               shift_and_round(significand, from->mantissa_bits - to->mantissa_bits);
    if (magnitude == 0)
        return 0;
    const int top = 63 - __builtin_clzll(significand);
    const int exponent = (field ? field : 1) + rebias + top - from->mantissa_bits;
    const int new_field = exponent > 1 ? exponent : 1;
    return ((uint64_t)(new_field - 1) << to->mantissa_bits) +
           shift_and_round(significand, top - to->mantissa_bits + new_field - exponent);
}

SPECIALISED bool convert_float(const element_type *to, const element_type *from, uint64_t *value)
{
    const uint64_t magnitude = *value & (sign_bit(from) - 1);
    const uint64_t sign = *value & sign_bit(from) ? sign_bit(to) : 0;
    if (from->kind == ELEMENT_IEEE && magnitude == greatest_finite(from) + 1) { /* infinity */
        *value = sign | (greatest_finite(to) + 1);
        return to->kind == ELEMENT_IEEE;
    }
    if (magnitude > greatest_finite(from) ||
        (from->kind == ELEMENT_UNSIGNED_ZERO && sign && !magnitude)) { /* NaN */
        *value = sign_bit(to) - (to->kind != ELEMENT_UNSIGNED_ZERO);
        return to->kind != ELEMENT_FINITE_ONLY;
    }
    const uint64_t rounded = convert_magnitude(to, from, magnitude);
    *value = rounded || to->kind != ELEMENT_UNSIGNED_ZERO ? sign | rounded : 0;
    return rounded <= greatest_finite(to);
}

SPECIALISED int64_t convert_each(element_run to, element_run from, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t value = load(from, i);
        if (to.type != from.type &&
            !(is_float(to.type) ? convert_float(to.type, from.type, &value)
                                : convert_integer(to.type, from.type, &value)))
            return i;
        store(to, i, value);
    }
    return count;
}

#define CONVERT_IF(source, target)                                            \
    if (from.type == &types[source] && to.type == &types[target])             \
    return convert_each((element_run){&types[target], to.bytes, to.position}, \
                        (element_run){&types[source], from.bytes, from.position}, count)

int64_t hlo2ptx_convert(element_run to, element_run from, int64_t count)
{
    CONVERT_IF(F32, BF16);
    CONVERT_IF(F32, F16);
    CONVERT_IF(BF16, F32);
    CONVERT_IF(BF16, F16);
    CONVERT_IF(F16, F32);
    CONVERT_IF(F16, BF16);
    return convert_each(to, from, count);
}
