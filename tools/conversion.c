#include "tools/conversion.h"

#include "hlo/number.h"

#include <math.h>

static bool is_whole(hlo_type type)
{
    return type == HLO_PRED || hlo_is_integer(type);
}

bool is_convertible(hlo_type from, hlo_type to)
{
    return is_whole(from) || hlo_is_complex(to) || (hlo_is_float(from) && hlo_is_float(to));
}

/* Both hosts have a long double that holds every integer of 64 bits. */
static long double value_of(hlo_type type, uint64_t bits)
{
    return !is_whole(type)       ? hlo_float_decode(type, bits)
           : hlo_is_signed(type) ? (long double)hlo_integer_wrap(type, bits)
           : type == HLO_PRED    ? bits != 0
                                 : (long double)bits;
}

static bool is_in_range(hlo_type type, long double value)
{
    return value >= value_of(type, hlo_lowest_bits(type)) &&
           value <= value_of(type, hlo_highest_bits(type));
}

/* Of real types. */
static bool convert_number(hlo_type from, hlo_type to, uint64_t *bits)
{
    const long double value = value_of(from, *bits);
    if (is_whole(to)) {
        const uint64_t all = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
        *bits = all & UINT64_MAX >> (64 - hlo_type_bits(to));
        return is_in_range(to, value);
    }
    *bits = hlo_float_encode(to, (double)value);
    const long double result = value_of(to, *bits);
    if (is_whole(from))
        return result == value;
    if (hlo_types[to].format.style == HLO_FINITE_ONLY) /* where overflow leaves no trace */
        return is_in_range(to, value);
    return !isnan(result) == !isnan(value) && !isinf(result) == !isinf(value);
}

int64_t convert_by_value(const hlo_literal *from, hlo_literal *to)
{
    const hlo_type source = from->shape->type, target = to->shape->type;
    const int source_parts = 1 + hlo_is_complex(source), target_parts = 1 + hlo_is_complex(target);
    const int64_t count = hlo_element_count(from->shape);
    for (int64_t i = 0; i < count; i++)
        for (int part = 0; part < source_parts; part++) {
            uint64_t bits = hlo_literal_bits(from, i * source_parts + part);
            if (!convert_number(hlo_real_type(source), hlo_real_type(target), &bits))
                return i;
            hlo_literal_set_bits(to, i * target_parts + part, bits);
        }
    return -1;
}

static const char *spell_element(arena *memory, const hlo_literal *array, int64_t position)
{
    const hlo_type type = array->shape->type;
    if (hlo_is_complex(type))
        return arena_format(memory, "%g%+gj", hlo_literal_real(array, 2 * position),
                            hlo_literal_real(array, 2 * position + 1));
    return hlo_is_float(type) ? arena_format(memory, "%g", hlo_literal_real(array, position))
           : hlo_is_signed(type)
               ? arena_format(memory, "%lld", (long long)hlo_literal_integer(array, position))
               : arena_format(memory, "%llu",
                              (unsigned long long)hlo_literal_bits(array, position));
}

const hlo_literal *convert_input(arena *memory, const hlo_literal *array, const char *path,
                                 const hlo_shape *shape, const char *purpose, diagnostic *error)
{
    if (array && array->shape->type == shape->type)
        return array;
    hlo_literal *converted = array ? hlo_literal_create(memory, shape) : NULL;
    if (!converted) {
        diagnose(error, NOWHERE, "not enough memory to read %s", path);
        return NULL;
    }
    const int64_t misfit = convert_by_value(array, converted);
    if (misfit < 0)
        return converted;
    diagnose(error, NOWHERE, "element %lld of %s is %s, which does not fit the %s of %s",
             (long long)misfit, path, spell_element(memory, array, misfit),
             hlo_type_name(shape->type), purpose);
    return NULL;
}
