/* Where sizes are chosen at run time, most of an array may be of no use to a run. A kernel asks
 * here whether a piece of its work can be skipped. It need never ask: doing all of it is right too.
 */
#pragma once

#include "llvm/element/element.h"

/* Variables that are never emitted, and stand for all their values at once. */
typedef VECTOR(const index_expression *) index_spans;

/* Adds one, and returns an expression for the `count` values from `first` on. */
const index_expression *add_span(element_emitter *emitter, index_spans *spans,
                                 const index_expression *first, int64_t count);

/* An instruction's limits are each a dimension, a stride, a period and the number of a size. This
 * is what the limit compares with that size. */
enum { NEEDED_LIMIT_NUMBERS = 4 };
const index_expression *limited_digit(element_emitter *emitter, const int64_t *limit,
                                      const index_point *point);

/* A condition that fails only if no element of `array` at a point is needed, for any values of the
 * spans' variables in it. It is the constant 1 where sizes are static. For a scatter or a
 * dynamic-update-slice, the point is one of its updates. */
const index_expression *element_may_need(element_emitter *emitter, const hlo_instruction *array,
                                         const index_point *point, index_spans spans);

/* Has each of them elements that may not be needed? If not, a kernel need not ask. */
bool has_needed_limits(hlo_instructions arrays);

/* Is each operand of a reduce `select(..., x, its initial value)`, where x has limits? Then the
 * terms that the next call rules out can be left out of it. */
bool has_masked_terms(const hlo_instruction *reduce);
const index_expression *may_need_terms(element_emitter *emitter, const hlo_instruction *reduce,
                                       const index_point *point, index_spans spans);

const index_expression *element_either(element_emitter *emitter, const index_expression *a,
                                       const index_expression *b);
