/* The steps of reductions: what a thread does by itself, and what cooperating threads share. */
#pragma once

#include "llvm/element/element.h"

/* Runs a computation of scalars, such as a reducer. `results` may be among the arguments. */
void apply_computation(element_emitter *emitter, const hlo_computation *computation,
                       const ir_value *arguments, ir_value *results);

/* The values that a reduction starts from, one for each of its results. */
ir_value *reduction_start(element_emitter *emitter, const hlo_instruction *reduction);

/* Takes one step into `totals`. The terms are an element of each operand, or other totals. */
void reduction_step(element_emitter *emitter, const hlo_instruction *reduction, ir_value *totals,
                    const ir_value *terms);

/* A product's total as a value of its type. Those of other reductions are that already. */
ir_value reduction_finish(ir_builder *ir, const hlo_instruction *reduction, ir_value total);

/* One thread takes all the steps for each point. `results` is as for `element_define`. */
void reduce_serially(element_emitter *emitter, const hlo_instruction *reduction, tile_layout layout,
                     ir_value *results);

/* The same for a reduce of the kernel's prologue, from the totals that lie in `prologue_array`. */
void collect_prologue(element_emitter *emitter, const hlo_instruction *reduce, tile_layout layout,
                      ir_value *results);
LLVMValueRef prologue_array(element_emitter *emitter, const hlo_instruction *reduce, int array);

/* Values that the trips of a loop hand on. */
typedef struct {
    ir_variable *variables;
    int count;
} carried_values;

carried_values carry_values(element_emitter *emitter, const ir_value *initial, int count);
ir_value *carried_get(element_emitter *emitter, carried_values carried);
void carried_set(element_emitter *emitter, carried_values carried, const ir_value *values);
