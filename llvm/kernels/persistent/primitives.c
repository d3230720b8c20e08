#include "llvm/kernels/persistent/primitives.h"

#include "base/integer.h"

#include <string.h>

LLVMValueRef private_array(ir_builder *ir, int64_t bytes)
{
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(ir->function);
    LLVMBuilderRef at_entry = LLVMCreateBuilderInContext(ir->context);
    LLVMPositionBuilder(at_entry, entry, LLVMGetFirstInstruction(entry));
    LLVMTypeRef type = LLVMArrayType2(LLVMInt8TypeInContext(ir->context), (uint64_t)bytes);
    LLVMValueRef array = LLVMBuildAlloca(at_entry, type, "");
    LLVMSetAlignment(array, WIDEST_ACCESS_BYTES);
    LLVMDisposeBuilder(at_entry);
    ir->has_private_arrays = true;
    return array;
}

static void issue(ir_builder *ir, const char *code, const char *constraints, LLVMValueRef *inputs,
                  unsigned count)
{
    LLVMTypeRef *types = NEW_ARRAY(ir->memory, LLVMTypeRef, count);
    for (unsigned i = 0; i < count; i++)
        types[i] = LLVMTypeOf(inputs[i]);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(ir->context), types, count, false);
    LLVMValueRef assembly =
        LLVMGetInlineAsm(type, code, strlen(code), constraints, strlen(constraints), true, false,
                         LLVMInlineAsmDialectATT, false);
    LLVMBuildCall2(ir->builder, type, assembly, inputs, count, "");
}

void prefetch_line(ir_builder *ir, LLVMValueRef address)
{
    issue(ir, "prefetch.global.L1 [$0];", "l", &address, 1);
}

/* The blocks' shares add up to 2^31, so the top bit turns over when the last one arrives. */
void grid_barrier(ir_builder *ir, LLVMValueRef counter)
{
    static const char code[] = "{\n"
                               ".reg .b32 before, now;\n"
                               ".reg .pred waits;\n"
                               "fence.acq_rel.gpu;\n"
                               "atom.relaxed.gpu.global.add.u32 before, [$0], $1;\n"
                               "WAIT${:uid}:\n"
                               "ld.relaxed.gpu.global.u32 now, [$0];\n"
                               "xor.b32 now, now, before;\n"
                               "setp.ge.s32 waits, now, 0;\n"
                               "@waits bra WAIT${:uid};\n"
                               "fence.acq_rel.gpu;\n"
                               "}";
    const ir_value zero = ir_integer(ir, HLO_U32, 0), one = ir_integer(ir, HLO_U32, 1);
    gpu_wait_at(ir, WHOLE_BLOCK);
    IR_IF (ir, ir_compare(ir, HLO_EQ, gpu_thread_number(ir), zero)) {
        const ir_value rest =
            ir_subtract(ir, ir_integer(ir, HLO_U32, INT64_C(0x80000001)), gpu_block_count(ir));
        const ir_value share =
            ir_select(ir, ir_compare(ir, HLO_EQ, gpu_block_number(ir), zero), rest, one);
        issue(ir, code, "l,r,~{memory}", (LLVMValueRef[]){counter, share.llvm}, 2);
    }
    gpu_wait_at(ir, WHOLE_BLOCK);
}
