/* Typed values and structured control flow over LLVM-C. */
#include "llvm/ir.h"

#include "base/activity.h"
#include "base/recovery.h"
#include "hlo/number.h"

#include <llvm-c/DebugInfo.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* With a handler set LLVM goes on after an error, and may then claim success. */
static void record_error(LLVMDiagnosticInfoRef report, void *error)
{
    if (LLVMGetDiagInfoSeverity(report) != LLVMDSError)
        return;
    char *description = LLVMGetDiagInfoDescription(report);
    diagnose_internal(error, NOWHERE, "LLVM: %s", description);
    LLVMDisposeMessage(description);
}

static void dispose(void *resource)
{
    ir_builder *ir = resource;
    LLVMDisposeBuilder(ir->builder);
    if (ir->module)
        LLVMDisposeModule(ir->module);
    LLVMContextDispose(ir->context);
}

ir_builder *ir_create(const char *module_name, diagnostic *error)
{
    arena *memory = arena_create();
    ir_builder *ir = NEW(memory, ir_builder);
    ir->memory = ir->unpacked.memory = memory;
    ir->error = error;
    ir->context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(ir->context, record_error, error);
    ir->module = LLVMModuleCreateWithNameInContext(module_name, ir->context);
    ir->builder = LLVMCreateBuilderInContext(ir->context);
    arena_on_destroy(memory, dispose, ir);
    return ir;
}

void ir_destroy(ir_builder *ir)
{
    if (ir)
        arena_destroy(ir->memory);
}

static LLVMBasicBlockRef new_block(ir_builder *ir, const char *name)
{
    return LLVMAppendBasicBlockInContext(ir->context, ir->function, name);
}

LLVMValueRef ir_begin_function(ir_builder *ir, const char *name, LLVMTypeRef result,
                               LLVMTypeRef *parameters, int parameter_count)
{
    LLVMTypeRef type = LLVMFunctionType(result, parameters, (unsigned)parameter_count, false);
    ir->function = LLVMAddFunction(ir->module, name, type);
    LLVMPositionBuilderAtEnd(ir->builder, new_block(ir, "entry"));
    return ir->function;
}

LLVMAttributeRef ir_attribute(ir_builder *ir, const char *name, uint64_t value)
{
    const unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    return LLVMCreateEnumAttribute(ir->context, kind, value);
}

void ir_set_metadata(ir_builder *ir, LLVMValueRef instruction, const char *kind,
                     LLVMMetadataRef node)
{
    LLVMSetMetadata(instruction,
                    LLVMGetMDKindIDInContext(ir->context, kind, (unsigned)strlen(kind)),
                    LLVMMetadataAsValue(ir->context, node));
}

/* Types and constants. */

LLVMTypeRef ir_carrier_type(ir_builder *ir, hlo_type type)
{
    if (type == HLO_F64)
        return LLVMDoubleTypeInContext(ir->context);
    if (hlo_is_float(type))
        return LLVMFloatTypeInContext(ir->context);
    return LLVMIntTypeInContext(ir->context, type == HLO_PRED ? 1 : (unsigned)hlo_type_bits(type));
}

ir_value ir_integer(ir_builder *ir, hlo_type type, int64_t value)
{
    const int bits = hlo_type_bits(type);
    const uint64_t low =
        type == HLO_PRED ? value != 0 : (uint64_t)value & UINT64_MAX >> (64 - bits);
    return (ir_value){LLVMConstInt(ir_carrier_type(ir, type), low, false), type};
}

ir_value ir_real(ir_builder *ir, hlo_type type, double value)
{
    return (ir_value){LLVMConstReal(ir_carrier_type(ir, type), value), type};
}

/* The float that carries a narrow NaN: the same sign, and the same payload at the top of its own.
 */
static uint64_t widen_nan(hlo_type type, uint64_t bits)
{
    const hlo_float_format format = hlo_types[type].format;
    const uint64_t sign = format.style == HLO_EXPONENT_ONLY ? 0 : bits >> (hlo_type_bits(type) - 1);
    const uint64_t payload = (bits << (23 - format.mantissa_bits)) & 0x7fffff;
    return (sign & 1) << 31 | 0x7f800000 | (payload ? payload : 0x400000);
}

ir_value ir_constant(ir_builder *ir, hlo_type type, uint64_t bits)
{
    if (!hlo_is_float(type))
        return ir_integer(ir, type, (int64_t)bits);
    if (hlo_is_narrow_float(type)) {
        const double value = hlo_float_decode(type, bits);
        if (!isnan(value))
            return ir_real(ir, type, value);
        bits = widen_nan(type, bits);
    }
    const ir_value image = ir_integer(ir, type == HLO_F64 ? HLO_U64 : HLO_U32, (int64_t)bits);
    return ir_reinterpret(ir, image, type);
}

/* Calls. */

LLVMValueRef ir_call(ir_builder *ir, const char *name, LLVMTypeRef result, LLVMValueRef *arguments,
                     int argument_count)
{
    LLVMValueRef callee = LLVMGetNamedFunction(ir->module, name);
    if (!callee) {
        LLVMTypeRef *parameters = NEW_ARRAY(ir->memory, LLVMTypeRef, argument_count);
        for (int i = 0; i < argument_count; i++)
            parameters[i] = LLVMTypeOf(arguments[i]);
        LLVMTypeRef type = LLVMFunctionType(result, parameters, (unsigned)argument_count, false);
        callee = LLVMAddFunction(ir->module, name, type);
        if (strncmp(name, "llvm.", 5) == 0 && !LLVMGetIntrinsicID(callee))
            diagnose_internal(ir->error, NOWHERE, "LLVM has no intrinsic %s", name);
    }
    return LLVMBuildCall2(ir->builder, LLVMGlobalGetValueType(callee), callee, arguments,
                          (unsigned)argument_count, "");
}

ir_value ir_apply(ir_builder *ir, const char *name, hlo_type result, const ir_value *operands,
                  int count)
{
    LLVMValueRef *arguments = NEW_ARRAY(ir->memory, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        arguments[i] = operands[i].llvm;
    return (ir_value){ir_call(ir, name, ir_carrier_type(ir, result), arguments, count), result};
}

ir_value ir_intrinsic(ir_builder *ir, const char *name, const ir_value *operands, int count)
{
    const hlo_type type = operands[0].type;
    char overloaded[64];
    if (hlo_is_float(type))
        snprintf(overloaded, sizeof overloaded, "llvm.%s.f%d", name, type == HLO_F64 ? 64 : 32);
    else
        snprintf(overloaded, sizeof overloaded, "llvm.%s.i%u", name,
                 LLVMGetIntTypeWidth(ir_carrier_type(ir, type)));
    return ir_apply(ir, overloaded, type, operands, count);
}

/* Arithmetic. */

#define BY_CLASS(type, if_float, if_signed, otherwise) \
    (hlo_is_float(type) ? (if_float) : hlo_is_signed(type) ? (if_signed) : (otherwise))

static ir_value binary(ir_builder *ir, LLVMOpcode opcode, ir_value x, ir_value y)
{
    return (ir_value){LLVMBuildBinOp(ir->builder, opcode, x.llvm, y.llvm, ""), x.type};
}

ir_value ir_add(ir_builder *ir, ir_value x, ir_value y)
{
    return binary(ir, hlo_is_float(x.type) ? LLVMFAdd : LLVMAdd, x, y);
}

ir_value ir_subtract(ir_builder *ir, ir_value x, ir_value y)
{
    return binary(ir, hlo_is_float(x.type) ? LLVMFSub : LLVMSub, x, y);
}

ir_value ir_multiply(ir_builder *ir, ir_value x, ir_value y)
{
    return binary(ir, hlo_is_float(x.type) ? LLVMFMul : LLVMMul, x, y);
}

ir_value ir_divide(ir_builder *ir, ir_value x, ir_value y)
{
    return binary(ir, BY_CLASS(x.type, LLVMFDiv, LLVMSDiv, LLVMUDiv), x, y);
}

ir_value ir_remainder(ir_builder *ir, ir_value x, ir_value y)
{
    return binary(ir, hlo_is_signed(x.type) ? LLVMSRem : LLVMURem, x, y);
}

ir_value ir_multiply_add(ir_builder *ir, ir_value x, ir_value y, ir_value z)
{
    if (hlo_is_float(x.type))
        return IR_INTRINSIC(ir, "fma", x, y, z);
    return ir_add(ir, ir_multiply(ir, x, y), z);
}

ir_value ir_negate(ir_builder *ir, ir_value x)
{
    x.llvm = (hlo_is_float(x.type) ? LLVMBuildFNeg : LLVMBuildNeg)(ir->builder, x.llvm, "");
    return x;
}

ir_value ir_minimum(ir_builder *ir, ir_value x, ir_value y)
{
    return IR_INTRINSIC(ir, BY_CLASS(x.type, "minimum", "smin", "umin"), x, y);
}

ir_value ir_maximum(ir_builder *ir, ir_value x, ir_value y)
{
    return IR_INTRINSIC(ir, BY_CLASS(x.type, "maximum", "smax", "umax"), x, y);
}

ir_value ir_and(ir_builder *ir, ir_value x, ir_value y)
{
    return binary(ir, LLVMAnd, x, y);
}

ir_value ir_or(ir_builder *ir, ir_value x, ir_value y)
{
    return binary(ir, LLVMOr, x, y);
}

ir_value ir_xor(ir_builder *ir, ir_value x, ir_value y)
{
    return binary(ir, LLVMXor, x, y);
}

ir_value ir_not(ir_builder *ir, ir_value x)
{
    return (ir_value){LLVMBuildNot(ir->builder, x.llvm, ""), x.type};
}

ir_value ir_shift_left(ir_builder *ir, ir_value x, ir_value count)
{
    return binary(ir, LLVMShl, x, count);
}

ir_value ir_shift_right(ir_builder *ir, ir_value x, ir_value count)
{
    return binary(ir, hlo_is_signed(x.type) ? LLVMAShr : LLVMLShr, x, count);
}

ir_value ir_compare(ir_builder *ir, hlo_direction direction, ir_value x, ir_value y)
{
    static const struct {
        LLVMRealPredicate of_floats;
        LLVMIntPredicate of_signed, of_unsigned;
    } predicates[] = {
        [HLO_EQ] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
        [HLO_NE] = {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
        [HLO_LT] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
        [HLO_LE] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
        [HLO_GT] = {LLVMRealOGT, LLVMIntSGT, LLVMIntUGT},
        [HLO_GE] = {LLVMRealOGE, LLVMIntSGE, LLVMIntUGE},
    };
    if (hlo_is_float(x.type)) {
        const LLVMRealPredicate predicate = predicates[direction].of_floats;
        return (ir_value){LLVMBuildFCmp(ir->builder, predicate, x.llvm, y.llvm, ""), HLO_PRED};
    }
    const LLVMIntPredicate predicate =
        hlo_is_signed(x.type) ? predicates[direction].of_signed : predicates[direction].of_unsigned;
    return (ir_value){LLVMBuildICmp(ir->builder, predicate, x.llvm, y.llvm, ""), HLO_PRED};
}

ir_value ir_select(ir_builder *ir, ir_value condition, ir_value if_true, ir_value if_false)
{
    return (ir_value){LLVMBuildSelect(ir->builder, condition.llvm, if_true.llvm, if_false.llvm, ""),
                      if_true.type};
}

ir_value ir_resize(ir_builder *ir, ir_value x, hlo_type type)
{
    if (type == HLO_PRED && x.type != HLO_PRED)
        return ir_compare(ir, HLO_NE, x, ir_integer(ir, x.type, 0));
    LLVMTypeRef carrier = ir_carrier_type(ir, type);
    if (hlo_is_float(type))
        return (ir_value){LLVMBuildFPCast(ir->builder, x.llvm, carrier, ""), type};
    return (ir_value){LLVMBuildIntCast2(ir->builder, x.llvm, carrier, hlo_is_signed(x.type), ""),
                      type};
}

ir_value ir_reinterpret(ir_builder *ir, ir_value x, hlo_type type)
{
    return (ir_value){LLVMBuildBitCast(ir->builder, x.llvm, ir_carrier_type(ir, type), ""), type};
}

/* Variables. */

ir_variable ir_local(ir_builder *ir, ir_value initial)
{
    /* LLVM promotes only the slots of the entry block. */
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(ir->function);
    LLVMBuilderRef at_entry = LLVMCreateBuilderInContext(ir->context);
    LLVMPositionBuilder(at_entry, entry, LLVMGetFirstInstruction(entry));
    const ir_variable variable = {LLVMBuildAlloca(at_entry, ir_carrier_type(ir, initial.type), ""),
                                  initial.type};
    LLVMDisposeBuilder(at_entry);
    ir_set(ir, variable, initial);
    return variable;
}

ir_value ir_get(ir_builder *ir, ir_variable variable)
{
    LLVMTypeRef carrier = ir_carrier_type(ir, variable.type);
    return (ir_value){LLVMBuildLoad2(ir->builder, carrier, variable.slot, ""), variable.type};
}

void ir_set(ir_builder *ir, ir_variable variable, ir_value value)
{
    LLVMBuildStore(ir->builder, value.llvm, variable.slot);
}

/* Control flow. */

/* Ends the block at hand with a jump to `target`, unless it has ended already. */
static void leave_for(ir_builder *ir, LLVMBasicBlockRef target)
{
    if (!LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(ir->builder)))
        LLVMBuildBr(ir->builder, target);
}

/* Goes on in `block`, which takes its place after the one at hand, as in the source. */
static void continue_in(ir_builder *ir, LLVMBasicBlockRef block)
{
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(ir->builder));
    LLVMPositionBuilderAtEnd(ir->builder, block);
}

ir_branch ir_begin_if(ir_builder *ir, ir_value condition)
{
    LLVMBasicBlockRef then = new_block(ir, "then");
    LLVMBasicBlockRef after = new_block(ir, "after");
    LLVMBuildCondBr(ir->builder, condition.llvm, then, after);
    continue_in(ir, then);
    return (ir_branch){.otherwise = after, .after = after, .is_open = true};
}

void ir_else(ir_builder *ir, ir_branch *branch)
{
    branch->after = new_block(ir, "after");
    leave_for(ir, branch->after);
    continue_in(ir, branch->otherwise);
}

void ir_end_if(ir_builder *ir, ir_branch *branch)
{
    leave_for(ir, branch->after);
    continue_in(ir, branch->after);
    branch->is_open = false;
}

/* The test comes before the loop and at its end, which is the form that LLVM's passes want. */
ir_loop ir_begin_loop(ir_builder *ir, ir_value start, ir_value limit, ir_value step)
{
    ir_loop loop = {.limit = limit, .step = step, .variable = ir_local(ir, start), .is_open = true};
    loop.body = new_block(ir, "body");
    loop.after = new_block(ir, "after");
    LLVMBuildCondBr(ir->builder, ir_compare(ir, HLO_LT, start, limit).llvm, loop.body, loop.after);
    continue_in(ir, loop.body);
    loop.counter = ir_get(ir, loop.variable);
    return loop;
}

static void set_unrolling(ir_builder *ir, LLVMValueRef back_edge, int count)
{
    const char *name = count == 1 ? "llvm.loop.unroll.disable" : "llvm.loop.unroll.count";
    LLVMMetadataRef hint[] = {LLVMMDStringInContext2(ir->context, name, strlen(name)),
                              LLVMValueAsMetadata(ir_integer(ir, HLO_S32, count).llvm)};
    /* A loop's node begins with itself. */
    LLVMMetadataRef parts[] = {LLVMTemporaryMDNode(ir->context, NULL, 0),
                               LLVMMDNodeInContext2(ir->context, hint, count == 1 ? 1 : 2)};
    LLVMMetadataRef node = LLVMMDNodeInContext2(ir->context, parts, 2);
    LLVMMetadataReplaceAllUsesWith(parts[0], node);
    ir_set_metadata(ir, back_edge, "llvm.loop", node);
}

void ir_end_loop(ir_builder *ir, ir_loop *loop)
{
    ir_value next = loop->counter;
    next.llvm = (hlo_is_signed(next.type) ? LLVMBuildNSWAdd : LLVMBuildNUWAdd)(
        ir->builder, next.llvm, loop->step.llvm, "");
    ir_set(ir, loop->variable, next);
    LLVMValueRef back_edge = LLVMBuildCondBr(
        ir->builder, ir_compare(ir, HLO_LT, next, loop->limit).llvm, loop->body, loop->after);
    if (loop->unroll)
        set_unrolling(ir, back_edge, loop->unroll);
    continue_in(ir, loop->after);
    loop->is_open = false;
}

LLVMBasicBlockRef ir_do(ir_builder *ir)
{
    LLVMBasicBlockRef body = LLVMAppendBasicBlockInContext(ir->context, ir->function, "do");
    LLVMBuildBr(ir->builder, body);
    LLVMPositionBuilderAtEnd(ir->builder, body);
    return body;
}

void ir_while(ir_builder *ir, LLVMBasicBlockRef body, ir_value condition)
{
    LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(ir->context, ir->function, "done");
    set_unrolling(ir, LLVMBuildCondBr(ir->builder, condition.llvm, body, after), 1);
    LLVMPositionBuilderAtEnd(ir->builder, after);
}
