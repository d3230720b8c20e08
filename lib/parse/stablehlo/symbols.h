/* The symbols of a JAX export, and the formulas that give its parameters' sizes from them. */
#pragma once

#include "parse/options.h"
#include "parse/scanner.h"
#include "sizes/formula.h"

typedef struct {
    size_context *formulas;
    map values; /* a formula by each symbol's name */
} export_symbols;

/* A symbol keeps the first value that it is given: the export's own assertions then say if another
 * parameter disagrees. */
void bind_symbol(export_symbols *symbols, span name, const size_formula *value);

/* Does the formula have this symbol in it? */
bool formula_mentions(const char *formula, span name);

/* The value of a formula such as "2*b^2 + floordiv(n, 4) - 1". It is NULL if a symbol has no value,
 * or the formula has none. */
const size_formula *evaluate_formula(const export_symbols *symbols, const char *spelled);

/* A formula as `factor * name + rest`, where `name` is the one symbol in it that has no value. */
typedef struct {
    span name;
    int64_t factor; /* positive */
    const size_formula *rest;
} linear_formula;

bool read_as_linear(export_symbols *symbols, const char *formula, linear_formula *found);

/* The formulas of each shape that one of JAX's messages lists: "args[0].shape = (b, 2*t),...". */
typedef VECTOR(word_list) shape_formulas;
shape_formulas formulas_in_message(arena *memory, const char *message);
