/* The symbols of a JAX export, and the formulas that give its parameters' sizes from them. */
#pragma once

#include "base/map.h"
#include "parse/scanner.h"

/* `symbols` maps a name to its int64_t. A symbol keeps the first value that it is given: the
 * export's own assertions then say if another parameter disagrees. */
void bind_symbol(map *symbols, span name, int64_t value);

/* Does the formula have this symbol in it? */
bool formula_mentions(const char *formula, span name);

/* The value of a formula such as "2*b^2 + floordiv(n, 4) - 1". It is false if a symbol has no
 * value, or the formula has none. */
bool evaluate_formula(const map *symbols, const char *formula, int64_t *value);
