/* An entry's sizes that are chosen at run time, as the runtime's tables have them. */
#pragma once

#include "program/image.h"
#include "program/program.h"
#include "runtime/abi.h"

/* A straight-line program that gives the value of every formula that is asked of it. */
typedef struct {
    arena *memory;
    VECTOR(hlo2ptx_formula) rows;
    map numbers;
} formula_program;

/* The rows that have the values of some formulas, as a reference into the image. */
const int64_t *describe_formulas(image *out, formula_program *program, size_list formulas);

/* Sets the fields of an entry's row that tell of its sizes, if any vary. Call it last, since it
 * stores the program. `narrower` is a reference or NULL. */
void describe_sizing(image *out, formula_program *program, const signature *interface,
                     const hlo2ptx_entry *narrower, hlo2ptx_entry *row);
