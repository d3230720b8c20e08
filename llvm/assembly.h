/* Inline PTX. A statement keeps its place among others, and among accesses to memory. */
#pragma once

#include "llvm/ir.h"

typedef struct {
    ir_value *items;
    int count;
    bool are_read;   /* as well as written */
    bool come_early; /* before the last input is read */
} assembly_results;

/* In `code`, the results are $0 and on, and the inputs follow them. */
void assemble(ir_builder *ir, const char *code, assembly_results results, const ir_value *inputs,
              int input_count);

/* Statements with no results. */
void issue_alone(ir_builder *ir, const char *code);
#define ISSUE(ir, code, ...) assemble(ir, code, (assembly_results){0}, IR_LIST(__VA_ARGS__))

/* Addresses as inputs. */
ir_value as_number(ir_builder *ir, LLVMValueRef address, hlo_type type);
ir_value in_shared(ir_builder *ir, LLVMValueRef address);

/* As in "{$3, $4}". */
const char *operand_vector(arena *memory, int first, int count);
