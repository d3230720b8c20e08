/* Questions about instructions that several layers ask. */
#pragma once

#include "hlo/module.h"

/* The literal whose first element is every element of `instruction`: a splat constant, or a
 * broadcast or reshape of one. Otherwise NULL. */
const hlo_literal *hlo_splat_literal(const hlo_instruction *instruction);

/* That element as a real number, or NaN if there is none. */
double hlo_splat_value(const hlo_instruction *instruction);

/* A reshape, transpose or broadcast: it has every element of its operand, and no other. */
bool hlo_is_free_move(const hlo_instruction *instruction);

/* What x is a reshape of, or else x. */
hlo_instruction *hlo_before_reshapes(hlo_instruction *x);

/* Is x a constant or a broadcast that does not vary along an axis? */
bool hlo_is_same_along(const hlo_instruction *x, int64_t axis);

/* A gather of single elements from a short list, such as the values of quantised codes. It is as
 * good as a function of its indices, element by element. */
bool hlo_is_lookup(const hlo_instruction *instruction);

/* Is it a gather that makes a matrix, with one index for each place along this axis? */
bool hlo_gathers_rows(const hlo_instruction *instruction, int axis);

/* Is a computation one commutative opcode on its two parameters, and if so which? */
bool hlo_simple_reducer(const hlo_computation *reducer, hlo_opcode *opcode);

/* Is it of an array that has elements, by (x, carry) => (x op carry, x op carry), likewise? */
bool hlo_simple_scan(const hlo_instruction *scan, hlo_opcode *opcode);

/* The bits of the value that `opcode` leaves others unchanged by, if it has one: -0 for a sum of
 * floats. The type must be real. */
bool hlo_identity_bits(hlo_opcode opcode, hlo_type type, uint64_t *bits);

/* The dimensions of a dot's operand, 0 or 1, that are neither batch nor contracting. */
hlo_list hlo_dot_free_dimensions(arena *memory, const hlo_instruction *dot, int side);

/* The type that a dot or convolution multiplies and sums in: never one of under 32 bits. */
hlo_type hlo_accumulator_type(const hlo_instruction *product);

/* Is it in a region that the user has marked exact? Then it gets no tf32, no approximate function
 * and no extra precision. Instructions keep the mark inside fusions, so kernels ask this too. */
bool hlo_is_exact(const hlo_instruction *instruction);

/* The frontend attribute that marks it so. */
#define HLO_EXACT_MARK "precision=\"exact\""

/* The result_accuracy of a division of floats that may be off by 2 ulps of f32, as all are in XLA.
 * That needs no branch, and divisions by one number share most of their work. Also that of an
 * exponential or an exp2 whose error may grow with its argument, and that has no subnormals. */
#define HLO_ROUGH_ACCURACY "{mode=rough}"
bool hlo_is_rough(const hlo_instruction *instruction);

/* That of a division that may take the hardware's reciprocal, which is 0 where it would be
 * subnormal. */
#define HLO_COARSE_ACCURACY "{mode=coarse}"
bool hlo_is_coarse(const hlo_instruction *division);

/* Is it a sum or difference of two products that may be equal and opposite? They cancel only if
 * both are rounded, and otherwise sqrt(a b - c d) could be NaN, and z conj(z) not real. */
bool hlo_products_may_cancel(const hlo_instruction *sum);

/* Is it a product of f32 or f64 that its sum may take by multiply-adds? */
bool hlo_is_summed_unrounded(const hlo_instruction *product);

/* An instruction whose shape is a tuple has a result for each element, and any other has one. */
int hlo_result_count(const hlo_instruction *instruction);
const hlo_shape *hlo_result_shape(const hlo_instruction *instruction, int position);

/* What the pass `trips` has written on a while. */
bool hlo_known_trip_count(const hlo_instruction *loop, int64_t *trips);

/* The direction of a dynamic-slice that is marked as a scan, 1 or -1; or 0. */
int hlo_scan_direction(const hlo_instruction *instruction);

/* An array that a loop stacks its outputs in starts as a custom call that leaves it unfilled. The
 * dynamic-update-slice that fills it is marked, since it must not read the rest. */
#define HLO_UNFILLED_TARGET "AllocateBuffer"
bool hlo_is_unfilled(const hlo_instruction *instruction);
bool hlo_is_stacking(const hlo_instruction *instruction);

/* Does a custom call only say where or how a value should lie, and return it unchanged? */
bool hlo_is_annotation(const hlo_instruction *call);

/* How many of a scatter's windows go to the part of the operand that one batch has to itself. */
int64_t hlo_windows_in_batch(const hlo_instruction *scatter);

/* Is it a constant of one element, an iota, a run-size, or a broadcast of those? It costs nothing
 * to make again, so each fusion, loop and branch has its own. */
bool hlo_is_free_to_repeat(const hlo_instruction *instruction);

/* Is a conditional with HLO_MARK_SHORTCUT of any use? The host drives a program that has custom
 * calls or collectives, and would not wait to choose. */
bool hlo_may_take_shortcuts(const hlo_module *module);
