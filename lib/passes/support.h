/* Small things that several passes need. */
#pragma once

#include "hlo/builder.h"
#include "hlo/pass.h"
#include "hlo/query.h"

#define UNUSED __attribute__((unused))

/* Passes that copy computations refuse to copy more instructions than this in all. */
enum { MAX_COPIED_INSTRUCTIONS = 1000000 };

/* Adds the size of `callee` to `*copied`, and fails at `site` if that passes the limit. */
bool count_copy(pass_context *pass, int64_t *copied, const hlo_instruction *site,
                const hlo_computation *callee);

/* Records an error at an instruction, and names the line of the user's program if it is known. */
bool refuse(diagnostic *error, const hlo_instruction *instruction, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Is it a custom call that needs Python? */
bool is_callback(const hlo_instruction *instruction);

/* Is it a token, an array with no elements, or a tuple of nothing else? */
bool holds_no_data(const hlo_shape *shape);

/* A value of any shape, with all bits zero. */
hlo_instruction *build_zeros(hlo_builder *builder, const hlo_shape *shape);

/* A scalar in every element of an array. */
hlo_instruction *build_filled(hlo_builder *builder, hlo_instruction *scalar, hlo_list sizes);

/* The dimensions of an array from major to minor. */
hlo_list physical_order(arena *memory, const hlo_shape *array);

/* Is every value of `from`, with the sign of a zero, a value of `to`? For a complex type, only if
 * they are the same. */
bool converts_exactly(hlo_type from, hlo_type to);

/* Is every element one integer that is known now? A u64 past INT64_MAX reads as INT64_MAX. */
bool known_integer(const hlo_instruction *instruction, int64_t *value);

/* The value that stands for the one result or the several of an instruction. */
hlo_instruction *build_results(hlo_builder *builder, const hlo_instruction *instruction,
                               hlo_instructions results);

/* Is a computation only elementwise operations on scalars, with at most a tuple of them as root? */
bool is_scalar_formula(const hlo_computation *computation);

/* Emits such a computation on arrays of `sizes`, and returns what stands for its root. */
hlo_instruction *apply_scalar_formula(hlo_builder *builder, const hlo_computation *formula,
                                      hlo_instructions arguments, hlo_list sizes);

/* Instructions share attributes, so this gives one a copy of its own to change. */
hlo_attributes *editable_attributes(hlo_instruction *instruction);
