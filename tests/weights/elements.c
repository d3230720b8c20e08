/* The load's conversions, against the evaluator's own. */
#include "runtime/checkpoint/elements.h"
#include "hlo/number.h"
#include "tests/support/test.h"

#include <math.h>
#include <string.h>

static const element_type *type_of(hlo_type type)
{
    return hlo2ptx_type_named(hlo_type_name(type));
}

static bool convert(hlo_type to, hlo_type from, uint64_t bits, uint64_t *result)
{
    *result = 0;
    return hlo2ptx_convert((element_run){type_of(to), result}, (element_run){type_of(from), &bits},
                           1) == 1;
}

static bool is_convertible_float(hlo_type type)
{
    return hlo_is_float(type) && type != HLO_F8E8M0FNU;
}

/* Formats with no infinity give something else for an overflow, so this rounds in a wide range. */
static bool overflows(hlo_type type, double value)
{
    const uint64_t highest = hlo_highest_bits(type);
    const uint64_t greatest = highest - (isinf(hlo_float_decode(type, highest)) != 0);
    const double top = hlo_float_decode(type, greatest);
    const double half_step = (top - hlo_float_decode(type, greatest - 1)) / 2;
    return fabs(value) - top > half_step || (fabs(value) - top == half_step && greatest % 2);
}

static bool converts_rightly(hlo_type to, hlo_type from, uint64_t bits)
{
    const double value = hlo_float_decode(from, bits);
    const uint64_t expected = hlo_float_encode(to, value);
    uint64_t got;
    const bool fits = convert(to, from, bits, &got);
    if (isnan(value))
        return fits ? isnan(hlo_float_decode(to, got)) : !isnan(hlo_float_decode(to, expected));
    if (isinf(value) ? !isinf(hlo_float_decode(to, expected)) : overflows(to, value))
        return !fits;
    return fits && got == expected;
}

/* Narrow types are tried whole. Wide ones get every pattern in their top bits, then around half of
 * a step in the rest. */
TEST_LOOP(floats_round_to_nearest_even_and_never_overflow, HLO_TYPE_COUNT)
{
    const hlo_type from = (hlo_type)_i;
    if (!is_convertible_float(from))
        return;
    const element_type *type = type_of(from);
    const int width = 1 + type->exponent_bits + type->mantissa_bits;
    const int shift = width > 16 ? width - 16 : 0;
    const uint64_t half = UINT64_C(1) << shift >> 1;
    const uint64_t tails[] = {0, 1, half, half - 1, half + 1, half >> 3, (half >> 3) * 3};
    for (hlo_type to = 0; to < HLO_TYPE_COUNT; to++)
        for (uint64_t top = 0; is_convertible_float(to) && top >> (width - shift) == 0; top++)
            for (size_t i = 0; i < (shift ? sizeof tails / sizeof *tails : 1); i++)
                if (!converts_rightly(to, from, top << shift | tails[i]))
                    ck_abort_msg("%s %#llx to %s", hlo_type_name(from),
                                 (unsigned long long)(top << shift | tails[i]), hlo_type_name(to));
}

static const struct {
    hlo_type to, from;
    int64_t value;
    bool fits;
} integers[] = {
    {HLO_S32, HLO_S64, INT32_MAX, true}, {HLO_S32, HLO_S64, INT32_MAX + INT64_C(1), false},
    {HLO_S32, HLO_S64, INT32_MIN, true}, {HLO_S32, HLO_S64, INT32_MIN - INT64_C(1), false},
    {HLO_S64, HLO_S8, -128, true},       {HLO_S64, HLO_U64, -1, false},
    {HLO_U64, HLO_S8, -1, false},        {HLO_S4, HLO_S8, -8, true},
    {HLO_S4, HLO_S8, 8, false},          {HLO_U4, HLO_U8, 15, true},
    {HLO_U4, HLO_U8, 16, false},         {HLO_PRED, HLO_U8, 1, true},
    {HLO_PRED, HLO_U8, 2, false},        {HLO_S32, HLO_PRED, 1, true},
};

TEST_EACH(integers_convert_where_they_fit, integers)
{
    uint64_t got;
    const bool fits =
        convert(integers[_i].to, integers[_i].from, (uint64_t)integers[_i].value, &got);
    ck_assert_int_eq(fits, integers[_i].fits);
    ck_assert(!fits || hlo_integer_wrap(integers[_i].to, got) == integers[_i].value);
}

TEST(four_bit_values_are_packed_from_the_low_bits_up)
{
    int8_t values[] = {1, -1, 7, -8, 2};
    uint8_t packed[3];
    memset(packed, 0xff, sizeof packed);
    const element_run from = {type_of(HLO_S8), values};
    ck_assert_int_eq(hlo2ptx_convert((element_run){type_of(HLO_S4), packed}, from, 5), 5);
    ck_assert_mem_eq(packed, "\xf1\x87\x02", 3);
}

TEST(the_runtime_knows_each_type_that_the_compiler_does)
{
    for (hlo_type type = 0; type < HLO_TOKEN; type++)
        ck_assert_int_eq(type_of(type)->bits, hlo_type_bits(type));
}
