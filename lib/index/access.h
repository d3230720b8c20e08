/* Gathers the elements that one thread touches in one array into as few accesses as can be proved
 * aligned and in bounds. It looks only at offsets, so it serves any order of elements: forward,
 * reversed, interleaved, or the neighbours in a stencil. */
#pragma once

#include "index/expression.h"
#include "target/target.h"

typedef struct {
    const index_expression *offset;
    const index_expression *condition; /* only elements with the same one share an access */

    /* The answer: which access holds this element, and where in it. */
    int access, lane;
} index_touch;

typedef struct {
    const index_expression *offset, *condition;
    int width; /* in elements: a power of two that divides the offset */
} index_access;

typedef VECTOR(index_access) index_accesses;

/* The array is aligned to WIDEST_ACCESS_BYTES. With `may_overreach`, an access may take in elements
 * that nobody asked for, if it uses at least half. */
index_accesses index_group_accesses(index_context *context, const hlo_shape *array,
                                    index_touch *touches, int count, bool may_overreach);
