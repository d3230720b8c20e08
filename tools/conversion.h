/* An array as another type, by value. A float is rounded, and nothing else changes a number. */
#pragma once

#include "base/diagnostic.h"
#include "hlo/literal.h"

/* Would some arrays of the one type convert? Floats never become integers, nor complex numbers
 * real. */
bool is_convertible(hlo_type from, hlo_type to);

/* Fills an array of zeros that has the same sizes. Returns -1, or the position of the first element
 * that does not fit: an integer that would change, or a float that is out of range. */
int64_t convert_by_value(const hlo_literal *from, hlo_literal *to);

/* An array from the file `path` in the type of `shape`, or NULL on error. If the array is NULL,
 * memory ran out as it was read. */
const hlo_literal *convert_input(arena *memory, const hlo_literal *array, const char *path,
                                 const hlo_shape *shape, const char *purpose, diagnostic *error);
