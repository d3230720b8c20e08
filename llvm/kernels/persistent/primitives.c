#include "llvm/kernels/persistent/primitives.h"

#include "base/integer.h"
#include "target/target.h"
#include "llvm/assembly.h"
#include "llvm/formula.h"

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

LLVMValueRef held_in_register(ir_builder *ir, LLVMValueRef shared)
{
    const ir_value address =
        gpu_shuffle_from(ir, in_shared(ir, shared), ir_integer(ir, HLO_U32, 0));
    return LLVMBuildIntToPtr(ir->builder, address.llvm, LLVMTypeOf(shared), "");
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
void grid_barrier(ir_builder *ir, LLVMValueRef counter, block_barrier in_block)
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
    gpu_wait_at(ir, in_block);
    IR_IF (ir, ir_compare(ir, HLO_EQ, gpu_thread_number(ir), zero)) {
        const ir_value rest =
            ir_subtract(ir, ir_integer(ir, HLO_U32, INT64_C(0x80000001)), gpu_block_count(ir));
        const ir_value share =
            ir_select(ir, ir_compare(ir, HLO_EQ, gpu_block_number(ir), zero), rest, one);
        issue(ir, code, "l,r,~{memory}", (LLVMValueRef[]){counter, share.llvm}, 2);
    }
    gpu_wait_at(ir, in_block);
}

/* The ballot counts the warps that have voted in its first byte, and their ayes in the next. The
 * last of them clears both, leaves the answer in bit 30, and turns the top bit over. No other
 * memory is handed on, so there is no fence. */
ir_value any_in_grid(ir_builder *ir, LLVMValueRef ballot, ir_value number, int64_t count,
                     ir_value own)
{
    static const char gather[] = "{\n"
                                 ".reg .pred aye;\n"
                                 "setp.ne.u32 aye, $1, 0;\n"
                                 "vote.sync.ballot.b32 $0, aye, $2;\n"
                                 "}";
    static const char wait[] = "{\n"
                               ".reg .b32 turned;\n"
                               ".reg .pred waits;\n"
                               "WAIT${:uid}:\n"
                               "ld.relaxed.gpu.global.u32 $0, [$1];\n"
                               "xor.b32 turned, $0, $2;\n"
                               "setp.ge.s32 waits, turned, 0;\n"
                               "@waits bra WAIT${:uid};\n"
                               "}";
    const ir_value address = as_number(ir, ballot, HLO_U64), zero = like(ir, number, 0);
    const ir_value is_in_full_warp = is(ir, number, HLO_LT, (double)(count - count % WARP_SIZE));
    const ir_value lanes = ir_select(ir, is_in_full_warp, like(ir, number, UINT32_MAX),
                                     like(ir, number, (double)ones((int)(count % WARP_SIZE))));
    ir_value ayes = zero, before = zero, now = zero;
    const ir_value flag = ir_resize(ir, own, HLO_U32);
    assemble(ir, gather, (assembly_results){&ayes, 1}, IR_LIST(flag, lanes));
    const ir_variable seen = ir_local(ir, zero);
    IR_IF (ir, is(ir, masked(ir, number, WARP_SIZE - 1), HLO_EQ, 0)) {
        const ir_value share =
            ir_select(ir, is(ir, ayes, HLO_NE, 0), like(ir, zero, 0x101), like(ir, zero, 1));
        assemble(ir, "atom.relaxed.gpu.global.add.u32 $0, [$1], $2;",
                 (assembly_results){&before, 1}, IR_LIST(address, share));
        const ir_value after = ir_add(ir, before, share);
        IR_IF (ir,
               is(ir, masked(ir, after, 0xff), HLO_EQ, (double)ceiling_divide(count, WARP_SIZE))) {
            const ir_value answer =
                ir_resize(ir, is(ir, masked(ir, after, 0xff00), HLO_NE, 0), HLO_U32);
            const ir_value turn = masked(ir, ir_not(ir, before), UINT32_C(1) << 31);
            ISSUE(ir, "st.relaxed.gpu.global.u32 [$0], $1;", address,
                  ir_or(ir, turn, shifted(ir, answer, 30)));
        }
        assemble(ir, wait, (assembly_results){&now, 1, .come_early = true},
                 IR_LIST(address, before));
        ir_set(ir, seen, masked(ir, now, 1 << 30));
    }
    assemble(ir, gather, (assembly_results){&ayes, 1}, IR_LIST(ir_get(ir, seen), lanes));
    return is(ir, ayes, HLO_NE, 0);
}
