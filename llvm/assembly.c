#include "llvm/assembly.h"

#include "base/text.h"

#include <string.h>

static char constraint_of(hlo_type type)
{
    if (type == HLO_U16)
        return 'h';
    if (type == HLO_F64)
        return 'd';
    return type == HLO_F32 ? 'f' : hlo_type_bits(type) == 64 ? 'l' : type == HLO_PRED ? 'b' : 'r';
}

void assemble(ir_builder *ir, const char *code, assembly_results results, const ir_value *inputs,
              int input_count)
{
    const int count = input_count + (results.are_read ? results.count : 0);
    LLVMValueRef *arguments = NEW_ARRAY(ir->memory, LLVMValueRef, count);
    LLVMTypeRef *types = NEW_ARRAY(ir->memory, LLVMTypeRef, count);
    LLVMTypeRef *result_types = NEW_ARRAY(ir->memory, LLVMTypeRef, results.count);
    text constraints = {.memory = ir->memory};
    for (int i = 0; i < results.count; i++) {
        text_format(&constraints, "=%s%c,", results.come_early ? "&" : "",
                    constraint_of(results.items[i].type));
        result_types[i] = ir_carrier_type(ir, results.items[i].type);
    }
    for (int i = 0; i < count; i++) {
        if (i < input_count)
            text_format(&constraints, "%c,", constraint_of(inputs[i].type));
        else
            text_format(&constraints, "%d,", i - input_count);
        arguments[i] = (i < input_count ? inputs[i] : results.items[i - input_count]).llvm;
        types[i] = LLVMTypeOf(arguments[i]);
    }
    text_append(&constraints, "~{memory}");

    LLVMTypeRef result =
        results.count == 0 ? LLVMVoidTypeInContext(ir->context)
        : results.count == 1
            ? result_types[0]
            : LLVMStructTypeInContext(ir->context, result_types, (unsigned)results.count, false);
    LLVMTypeRef type = LLVMFunctionType(result, types, (unsigned)count, false);
    LLVMValueRef assembly =
        LLVMGetInlineAsm(type, code, strlen(code), constraints.characters, constraints.length, true,
                         false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(ir->builder, type, assembly, arguments, (unsigned)count, "");
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, ir_attribute(ir, "convergent", 0));
    for (int i = 0; i < results.count; i++)
        results.items[i].llvm =
            results.count == 1 ? call : LLVMBuildExtractValue(ir->builder, call, (unsigned)i, "");
}

void issue_alone(ir_builder *ir, const char *code)
{
    assemble(ir, code, (assembly_results){0}, NULL, 0);
}

ir_value as_number(ir_builder *ir, LLVMValueRef address, hlo_type type)
{
    return (ir_value){LLVMBuildPtrToInt(ir->builder, address, ir_carrier_type(ir, type), ""), type};
}

ir_value in_shared(ir_builder *ir, LLVMValueRef address)
{
    return as_number(ir, address, HLO_U32);
}

const char *operand_vector(arena *memory, int first, int count)
{
    text out = {.memory = memory};
    for (int i = 0; i < count; i++)
        text_format(&out, "%s$%d", i ? ", " : "{", first + i);
    text_append(&out, "}");
    return text_string(&out);
}
