/* A plan's kernels: one for each distinct fusion. */
#pragma once

#include "kernel/problem.h"
#include "schedule/plan.h"

typedef struct {
    plan *program;
    arena *memory, *scratch;
    diagnostic *error;
    map families;  /* of equal fusions, from their text */
    map family_of; /* from a fusion */
    map kernels;   /* from a family and which of its operands are written */
} kernel_table;

kernel_table kernel_table_create(plan *program, arena *memory, arena *scratch, diagnostic *error);

/* The instructions that it names may be those of an equal fusion. */
const kernel_problem *problem_of(kernel_table *table, const hlo_instruction *fusion);

/* The kernel that runs a fusion, or a call that is a persistent kernel. It joins the plan unless
 * its like is there. NULL on error. */
const plan_kernel *kernel_for(kernel_table *table, const hlo_instruction *fusion,
                              const bool *operand_is_written);

/* The kernel that copies an array of a shape. With a `value` of one element, it takes no operand
 * and writes that. NULL on error. */
const plan_kernel *copying_kernel(kernel_table *table, hlo_module *module, const hlo_shape *shape,
                                  const hlo_literal *value);

/* A shape in which to copy any bytes. */
const hlo_shape *shape_of_words(arena *memory, int64_t bytes);
