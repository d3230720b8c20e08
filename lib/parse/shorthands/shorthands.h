/* A shorthand is an operation that plain HLO can say as well: a rare opcode, a rare form of a
 * common one, or a custom call for a runtime that a compiled program does not have. Each is spelled
 * out as the module is read, in either format, so neither the evaluator nor a pass meets one. */
#pragma once

#include "hlo/builder.h"
#include "parse/options.h"

/* The module must be verified. */
bool spell_out_shorthands(hlo_module *module, const parse_options *options, diagnostic *error);

/* special.c. One of chlo's functions, such as "lgamma", on as many arrays of one shape as it takes;
 * or NULL, with no error, if it does not take their type. */
hlo_instruction *build_special(hlo_builder *builder, const char *name, hlo_instructions operands);

/* Gives what stands for an instruction, or NULL to keep it. Nothing has checked the operands yet,
 * and the caller checks the result's shape. */
typedef hlo_instruction *shorthand(hlo_builder *builder, const hlo_instruction *instruction);

shorthand spell_custom_call;                                           /* custom_calls.c */
shorthand expand_cudnn_attention;                                      /* cudnn_attention.c */
shorthand spell_dot_general, spell_scaled_dot, spell_block_scaled_dot; /* scaled_dot.c */
shorthand spell_to_dense, spell_from_dense, spell_sparse_product, spell_sparse_solve; /* sparse.c */
shorthand spell_dynamic_broadcast, spell_collective_reduce,
    spell_ragged_all_to_all; /* collectives.c */

/* Records an error at the instruction, after its opcode or target. Returns NULL. */
hlo_instruction *shorthand_fails(hlo_builder *builder, const hlo_instruction *instruction,
                                 const char *format, ...) __attribute__((format(printf, 3, 4)));
