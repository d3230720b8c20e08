/* Settles the sizes that an export leaves open in its parameters: from --shape, and from the
 * formulas by which the export ties them to one another. */
#pragma once

#include "parse/options.h"
#include "parse/stablehlo/tree.h"
#include "sizes/table.h"

typedef struct {
    const char *path; /* or NULL */
    location where;
    const hlo_shape *type;
    size_list sizes; /* the answer, for an array whose type is not static */
} open_parameter;

typedef VECTOR(open_parameter) open_parameters;

/* Each range that no other implies becomes a free size of the table. */
bool settle_shapes(mlir_tree *tree, const mlir_operation *main, const parse_options *options,
                   open_parameters parameters, size_table *table);

/* "8,128". It is false if that is not a list of sizes. */
bool read_sizes(arena *memory, const char *next, hlo_list *sizes);
