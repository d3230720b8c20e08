/* What MLIR's other dialects (upstream.c) use of its arith dialect. */
#pragma once

#include "parse/stablehlo/translator.h"

/* The rule for a whole name, or NULL. */
const operation_rule *find_arith_rule(const char *name);

/* A division of integers that rounds down, or up if its rule's name has "ceil". */
hlo_instruction *divide_rounding(site *at);
