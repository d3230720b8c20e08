/* Sizes that are chosen at run time, as formulas in a few symbols that each have a range.
 *
 * A formula is a polynomial in atoms, in a normal form and interned, so equal pointers mean equal
 * values. A condition is a formula that is 0 or 1. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "base/vector.h"
#include "hlo/shape.h"

#include <stdbool.h>

typedef struct size_formula size_formula;
typedef VECTOR(const size_formula *) size_list;

typedef enum {
    SIZE_SUM,       /* constant + terms; with no terms, a constant */
    SIZE_SYMBOL,    /* the one that `constant` numbers */
    SIZE_PRODUCT,   /* of atoms: `left` is no product, and no later than any factor of `right` */
    SIZE_QUOTIENT,  /* rounded down, of a divisor that is positive */
    SIZE_REMAINDER, /* of that division */
    SIZE_MINIMUM,
    SIZE_IS_NEGATIVE, /* left < 0 */
} size_kind;

typedef struct {
    int64_t low, high; /* both included */
} size_range;

typedef struct {
    int64_t coefficient;
    const size_formula *atom; /* never a sum */
} size_term;

enum { MAX_SIZE_SYMBOLS = 64 };

struct size_formula {
    size_kind kind;
    int id;           /* in order of making, so above those of its parts */
    uint64_t symbols; /* a bit for each that it mentions */
    int64_t constant;
    const size_formula *left, *right;
    VECTOR(size_term) terms; /* in order of their atoms' ids */

    size_range range; /* holds all its values */
    bool is_tight;    /* `size_range_of` has done what it can for that */
};

typedef struct {
    arena *memory;
    map interned;
    VECTOR(size_formula *) formulas; /* by id */
    VECTOR(size_range) symbols;
} size_context;

const size_formula *size_constant(size_context *context, int64_t value);

/* A constant if the symbol's range has one value. */
const size_formula *size_symbol(size_context *context, int number);

/* factor * x + y, and factor * x + offset. */
const size_formula *size_combine(size_context *context, int64_t factor, const size_formula *x,
                                 const size_formula *y);
const size_formula *size_affine(size_context *context, int64_t factor, const size_formula *x,
                                int64_t offset);
const size_formula *size_multiply(size_context *context, const size_formula *x,
                                  const size_formula *y);

/* As in Python, but a divisor that is not positive counts as 1. */
const size_formula *size_divide(size_context *context, const size_formula *x,
                                const size_formula *divisor);
const size_formula *size_modulo(size_context *context, const size_formula *x,
                                const size_formula *divisor);
const size_formula *size_divide_up(size_context *context, const size_formula *x, int64_t divisor);

const size_formula *size_minimum(size_context *context, const size_formula *x,
                                 const size_formula *y);
const size_formula *size_maximum(size_context *context, const size_formula *x,
                                 const size_formula *y);
const size_formula *size_less(size_context *context, const size_formula *x, const size_formula *y);
const size_formula *size_equal(size_context *context, const size_formula *x, const size_formula *y);
const size_formula *size_select(size_context *context, const size_formula *condition,
                                const size_formula *if_true, const size_formula *if_false);

static inline const size_formula *size_add(size_context *context, const size_formula *x,
                                           const size_formula *y)
{
    return size_combine(context, 1, x, y);
}
static inline const size_formula *size_subtract(size_context *context, const size_formula *x,
                                                const size_formula *y)
{
    return size_combine(context, -1, y, x);
}
static inline const size_formula *size_not(size_context *context, const size_formula *condition)
{
    return size_affine(context, -1, condition, 1);
}
static inline bool size_varies(const size_formula *x)
{
    return x->symbols;
}
static inline bool size_is(const size_formula *x, int64_t value)
{
    return !size_varies(x) && x->constant == value;
}

size_list size_list_of(size_context *context, hlo_list constants);
size_list size_list_with(size_context *context, size_list list, int64_t position,
                         const size_formula *value);
size_list size_list_pick(size_context *context, size_list from, hlo_list positions);
const size_formula *size_list_product(size_context *context, size_list list);
bool size_list_varies(size_list list);

/* As Python spells it, with a name for each symbol; or "?" if that would be long. */
void size_print(const size_formula *x, const char *const *names, text *out);

/* range.c */

/* The range of x's own operation, where `ranges` has those of its parts by id. It saturates. */
size_range size_range_from_parts(const size_formula *x, const size_range *ranges);

/* Holds every value of x, and seldom more. The greatest is its bound, and never negative. */
size_range size_range_of(size_context *context, const size_formula *x);
int64_t size_bound(size_context *context, const size_formula *x);
hlo_list size_bounds(size_context *context, size_list list);

/* Its value where the symbols have these. */
int64_t size_value_at(size_context *context, const size_formula *x, const int64_t *symbols);

/* x and all its parts, each once, parts first. */
size_list size_parts(arena *memory, size_list roots);

/* Takes from the ends of the symbols' ranges the values at which a condition cannot hold. Says
 * whether there were any. */
bool size_narrow_symbols(size_context *context, const size_formula *condition);
