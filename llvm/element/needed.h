/* Where sizes are chosen at run time, most of an array may be of no use to a run. A kernel asks
 * here whether a piece of its work can be skipped. Of results it need never ask: doing all of it is
 * right too.
 */
#pragma once

#include "kernel/live.h"
#include "llvm/element/element.h"

/* Variables that are never emitted, and stand for all their values at once. */
typedef VECTOR(const index_expression *) index_spans;

/* Adds one, and returns an expression for the `count` values from `first` on. */
const index_expression *add_span(element_emitter *emitter, index_spans *spans,
                                 const index_expression *first, int64_t count);

/* A condition that fails only if no element of `array` at a point is needed, for any values of the
 * spans' variables in it. It is the constant 1 where sizes are static. For a scatter or a
 * dynamic-update-slice, the point is one of its updates. */
const index_expression *element_may_need(element_emitter *emitter, const hlo_instruction *array,
                                         const index_point *point, index_spans spans);

/* The one question that must be asked. Where it fails, a product's operands may hold anything. */
const index_expression *may_be_live_term(element_emitter *emitter, const hlo_instruction *product,
                                         const index_expression *step);

/* Is each operand of a reduce `select(..., x, its initial value)`, where x has limits? Then the
 * terms that the next call rules out can be left out of it. */
bool has_masked_terms(const hlo_instruction *reduce);
const index_expression *may_need_terms(element_emitter *emitter, const hlo_instruction *reduce,
                                       const index_point *point, index_spans spans);

const index_expression *element_either(element_emitter *emitter, const index_expression *a,
                                       const index_expression *b);
