/* Index expressions: integer formulas with known ranges, kept in a simplified form.
 *
 * An expression is a constant plus multiples of atoms. Expressions and points are interned, so
 * equal pointers mean equal values, and the simplifier sees to it that the converse nearly always
 * holds. Nothing may rely on the converse for more than speed. */
#pragma once

#include "base/map.h"
#include "hlo/module.h"

typedef struct index_expression index_expression;
typedef struct index_point index_point;

typedef enum {
    INDEX_SUM,       /* constant + terms; with no terms, a constant */
    INDEX_VARIABLE,  /* whatever its maker binds it to, which equals its operand if it has one */
    INDEX_QUOTIENT,  /* operand / constant, where the operand is never negative */
    INDEX_REMAINDER, /* operand % constant, likewise */
    INDEX_CLAMP,     /* the operand, clamped to [first, last] */
    INDEX_ELEMENT,   /* the element of `array` at `point`, clamped to [first, last] */
    INDEX_WITHIN,    /* a condition: first <= operand <= last */
    INDEX_BOTH,      /* a condition: operand and other */
} index_kind;

typedef struct {
    int64_t coefficient;
    const index_expression *atom; /* never a sum */
} index_term;

struct index_expression {
    index_kind kind;
    int id;            /* in order of making */
    int youngest;      /* the id of the last variable made that it depends on */
    int size;          /* operations, were it written out as a tree; it saturates */
    int64_t low, high; /* bounds on its value, both included */
    int64_t constant, first, last;
    const index_expression *operand, *other;
    const hlo_instruction *array;
    const index_point *point;
    struct {
        const index_term *items; /* in order of their atoms' ids */
        int count;
    } terms;
};

/* An element of an array: one expression for each dimension. */
struct index_point {
    const index_expression *const *items;
    int count;
};

typedef struct {
    arena *memory;
    map sums, atoms, points;
    const index_expression *zero, *one; /* which are asked for most */
    int expression_count;
} index_context;

index_context *index_context_create(arena *memory);

const index_expression *index_constant(index_context *context, int64_t value);

/* A new variable in [0, count), or 0 if that is its only value. */
const index_expression *index_variable(index_context *context, int64_t count);

/* A new variable that equals x, where its maker knows that x is in [0, count). `index_unfold` gives
 * a sum with such variables written out, which may show an alignment that they hide. */
const index_expression *index_alias(index_context *context, const index_expression *x,
                                    int64_t count);
const index_expression *index_unfold(index_context *context, const index_expression *x);

const index_expression *index_element(index_context *context, const hlo_instruction *array,
                                      const index_point *point, int64_t first, int64_t last);

/* factor * x + y, and factor * x + offset. */
const index_expression *index_combine(index_context *context, int64_t factor,
                                      const index_expression *x, const index_expression *y);
const index_expression *index_affine(index_context *context, int64_t factor,
                                     const index_expression *x, int64_t offset);

/* Division rounds down, and divisors are positive. */
const index_expression *index_divide(index_context *context, const index_expression *x,
                                     int64_t divisor);
const index_expression *index_modulo(index_context *context, const index_expression *x,
                                     int64_t divisor);

/* Equals x where x is in [0, count), and is somewhere in that range where x is not. Unlike a clamp,
 * it keeps the elements of an aligned vector together. */
const index_expression *index_confine(index_context *context, const index_expression *x,
                                      int64_t count);

/* An offset with no terms that are confined, which equals x wherever they were in range. That is
 * added to `condition`. */
const index_expression *index_unconfine(index_context *context, const index_expression *x,
                                        const index_expression **condition);

/* Conditions are expressions that are 0 or 1. `index_below` is 0 <= x < count. */
const index_expression *index_below(index_context *context, const index_expression *x,
                                    int64_t count);
const index_expression *index_both(index_context *context, const index_expression *a,
                                   const index_expression *b);

const index_point *index_point_of(index_context *context,
                                  const index_expression *const *coordinates, int rank);

/* A point with a new variable for each dimension. */
const index_point *index_any_point(index_context *context, hlo_list sizes);

/* Between a point of an array and its row-major offset. Each undoes the other. */
const index_expression *index_linearize(index_context *context, const index_point *point,
                                        hlo_list sizes);
const index_point *index_delinearize(index_context *context, const index_expression *offset,
                                     hlo_list sizes);

static inline bool index_is_constant(const index_expression *x)
{
    return x->low == x->high;
}

/* The constant term of x, and x without it. */
int64_t index_constant_term(const index_expression *x);
const index_expression *index_varying_part(index_context *context, const index_expression *x);

/* The greatest number known to divide the varying part of x, or 0 if x is a constant. */
int64_t index_alignment(const index_expression *x);

/* The value of x where every variable, and every element of an array, is as low as it can be. */
int64_t index_at_origin(const index_expression *x);

/* The same, but for one variable. The elements that it picks from arrays are made up. */
int64_t index_at(const index_expression *x, const index_expression *variable, int64_t value);

/* How far x moves when a variable grows by 1, at most of its values. An element of an array is
 * taken to jump across its whole range. Takes time in proportion to `x->size`. */
int64_t index_stride(const index_expression *x, const index_expression *variable);
