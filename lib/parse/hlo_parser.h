/* The parser of HLO text, whose parts are named after the grammar. Each returns false after it has
 * recorded an error. */
#pragma once

#include "base/map.h"
#include "hlo/module.h"
#include "parse/scanner.h"

/* The computation that is being read. */
typedef struct {
    hlo_computation *computation;
    map instructions; /* by name */
} hlo_scope;

/* A line of the user's program. */
typedef struct {
    const char *file;
    int line;
} source_line;

typedef struct {
    scanner *in;
    hlo_module *module;
    arena *memory; /* the module's */
    arena *scratch;
    int depth;         /* of instructions written inside others */
    int64_t allowance; /* how many more elements of tuples may be inferred */
    hlo_scope *scope;
    map computations;                  /* by name */
    VECTOR(span) computation_mentions; /* the first of each, in the order of the module's list */
    map attributes;                    /* by hash, so that equal ones are shared */
    map stack_frames;                  /* from id to source_line */
    span frontend_attributes;          /* the module's */

    /* entry_computation_layout, or NULLs. The parameters are a tuple. */
    const char *layout_position;
    const hlo_shape *parameter_layouts, *result_layout;
} hlo_parser;

/* hlo_text.c. Fills an empty module, but does not verify it. */
bool parse_hlo_text(hlo_module *module, const source_file *file, span *frontend_attributes,
                    diagnostic *error);

/* A name, which may be defined later, or a definition in place. */
bool parse_operand(hlo_parser *parser, hlo_instruction **operand);
bool parse_callee(hlo_parser *parser, hlo_computation **callee);

/* hlo_header.c */
bool parse_header(hlo_parser *parser); /* the HloModule line and the stack-frame tables, if any */
bool parse_metadata(hlo_parser *parser, hlo_origin *origin);
bool apply_entry_layout(hlo_parser *parser);
void make_entry_row_major(hlo_module *module);

/* hlo_values.c. A list lives in the scratch arena, and the others in the module's. */
bool parse_list(hlo_parser *parser, hlo_list *list);
bool starts_shape(const scanner *in);
bool parse_shape(hlo_parser *parser, const hlo_shape **shape);
bool parse_literal(hlo_parser *parser, const hlo_shape *shape, const hlo_literal **literal);

/* hlo_attributes.c. Reads any ", name=value" into `attributes` and the instruction. */
bool parse_attributes(hlo_parser *parser, hlo_instruction *instruction, hlo_attributes *attributes);
