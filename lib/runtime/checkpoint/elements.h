/* The types of elements, and the conversions that a tensor may undergo on its way to a parameter.
 *
 * Floats become floats, rounded to nearest even, and integers become integers. A value that the
 * new type cannot hold stops the conversion. Only integer instructions are used, so the
 * application's floating-point mode has no say in the result. */
#pragma once

#include "runtime/error.h"

#include <stdbool.h>

typedef enum {
    ELEMENT_PRED,
    ELEMENT_UNSIGNED,
    ELEMENT_SIGNED,
    ELEMENT_OPAQUE, /* it converts to nothing else */

    /* Floats, by what they do with the encodings that IEEE 754 reserves. */
    ELEMENT_IEEE,
    ELEMENT_FINITE_NAN,    /* no infinity, and NaN is all ones */
    ELEMENT_UNSIGNED_ZERO, /* no infinity, and NaN is in the place of -0 */
    ELEMENT_FINITE_ONLY,
} element_kind;

typedef struct {
    char name[14];  /* as HLO spells it */
    char dtype[12]; /* as safetensors does, or empty */
    uint8_t kind;
    uint8_t bits; /* elements of under 8 share a byte, from its low bits up */
    uint8_t exponent_bits, mantissa_bits;
    int16_t bias;
} element_type;

/* NULL if there is none. */
INTERNAL const element_type *hlo2ptx_type_named(const char *name);
INTERNAL const element_type *hlo2ptx_type_of_dtype(const char *dtype);

INTERNAL bool hlo2ptx_can_convert(const element_type *from, const element_type *to);

static inline int64_t bytes_of_elements(const element_type *type, int64_t count)
{
    return count / 8 * type->bits + (count % 8 * type->bits + 7) / 8;
}

/* Elements in memory, from the one at `position` on. */
typedef struct {
    const element_type *type;
    void *bytes;
    int64_t position;
} element_run;

/* Returns how many it converted, which is less than `count` if the next does not fit. Writing the
 * first element of a byte clears the rest of it. */
INTERNAL int64_t hlo2ptx_convert(element_run to, element_run from, int64_t count);
