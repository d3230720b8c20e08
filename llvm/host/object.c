#include "llvm/host/object.h"

#include "base/activity.h"
#include "base/recovery.h"
#include "program/symbols.h"
#include "program/tables.h"
#include "llvm/host/globals.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/TargetMachine.h>
#include <llvm/Config/Targets.h>
#include <string.h>

void set_llvm_fatal_handler(void (*handler)(const char *reason))
{
    LLVMInstallFatalErrorHandler(handler);
}

/* NAME_verb(pointers...) is hlo2ptx_verb(descriptor, pointers...). */
static void emit_entry_point(ir_builder *ir, const char *name, const char *verb, const char *suffix,
                             LLVMValueRef descriptor, int pointer_count)
{
    LLVMTypeRef status = LLVMInt32TypeInContext(ir->context);
    LLVMTypeRef pointer = LLVMPointerTypeInContext(ir->context, 0);
    LLVMTypeRef parameters[] = {pointer, pointer, pointer};
    LLVMValueRef function =
        ir_begin_function(ir, arena_format(ir->memory, "%s_%s%s", name, verb, suffix), status,
                          parameters, pointer_count);
    LLVMValueRef arguments[1 + COUNT_OF(parameters)] = {descriptor};
    LLVMGetParams(function, arguments + 1);
    LLVMBuildRet(ir->builder, ir_call(ir, arena_format(ir->memory, "hlo2ptx_%s", verb), status,
                                      arguments, 1 + pointer_count));
}

/* So that debuggers and profilers can walk the stack through our functions. */
static void add_unwind_tables(ir_builder *ir)
{
    enum { ASYNCHRONOUS = 2 };
    const unsigned kind = LLVMGetEnumAttributeKindForName("uwtable", strlen("uwtable"));
    for (LLVMValueRef function = LLVMGetFirstFunction(ir->module); function;
         function = LLVMGetNextFunction(function))
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                LLVMCreateEnumAttribute(ir->context, kind, ASYNCHRONOUS));
}

static bool fail_with(ir_builder *ir, const char *what, char *message)
{
    diagnose(ir->error, NOWHERE, "%s: %s", what, message);
    LLVMDisposeMessage(message);
    return false;
}

#define INITIALISE_TARGET(name)         \
    LLVMInitialize##name##TargetInfo(); \
    LLVMInitialize##name##Target();     \
    LLVMInitialize##name##TargetMC();   \
    LLVMInitialize##name##AsmPrinter()

/* Any processor of the kind. An entry point is one call, and gains nothing by optimising. */
static LLVMTargetMachineRef open_host_machine(ir_builder *ir, const char *wanted)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
#if LLVM_HAS_AARCH64_TARGET
    INITIALISE_TARGET(AArch64);
#endif
#if LLVM_HAS_X86_TARGET
    INITIALISE_TARGET(X86);
#endif
    char *triple = wanted ? LLVMCreateMessage(wanted) : LLVMGetDefaultTargetTriple(), *message;
    LLVMTargetRef target;
    LLVMTargetMachineRef machine = NULL;
    if (LLVMGetTargetFromTriple(triple, &target, &message)) {
        fail_with(ir, "this LLVM cannot compile for the host", message);
    } else {
        machine = LLVMCreateTargetMachine(target, triple, "generic", "", LLVMCodeGenLevelNone,
                                          LLVMRelocPIC, LLVMCodeModelDefault);
        LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
        LLVMSetTarget(ir->module, triple);
        LLVMSetModuleDataLayout(ir->module, layout);
        LLVMDisposeTargetData(layout);
    }
    LLVMDisposeMessage(triple);
    return machine;
}

static bool emit_exports(ir_builder *ir, const host_program *program)
{
    image tables = {.memory = ir->memory};
    const hlo2ptx_entry **entries =
        NEW_ARRAY(ir->memory, const hlo2ptx_entry *, program->entries.count);
    const hlo2ptx_program *root = describe_program(&tables, program, entries, ir->error);
    TRY(root);
    LLVMValueRef *addresses = emit_image(ir, &tables);

    LLVMValueRef whole = addresses[referred_block((intptr_t)root)];
    const char *symbol = arena_format(ir->memory, "%s_program", program->name);
    const char *suffix = symbol_suffix(ir->memory, program);
    LLVMSetValueName2(whole, symbol, strlen(symbol));
    LLVMSetLinkage(whole, LLVMExternalLinkage);
    LLVMAddAlias2(ir->module, LLVMGlobalGetValueType(whole), 0, whole,
                  arena_format(ir->memory, "%s%s", symbol, suffix));
    emit_entry_point(ir, program->name, "load", suffix, whole, 2);
    for (int i = 0; i < public_entry_count(program); i++) {
        LLVMValueRef entry = addresses[referred_block((intptr_t)entries[i])];
        emit_entry_point(ir, program->entries.items[i].name, "run", suffix, entry, 3);
        emit_entry_point(ir, program->entries.items[i].name, "run_host", suffix, entry, 2);
    }
    return true;
}

static bool build_module(ir_builder *ir, const host_program *program, text *llvm_text)
{
    TRY(emit_exports(ir, program));
    add_unwind_tables(ir);
    if (llvm_text) {
        char *printed = LLVMPrintModuleToString(ir->module);
        text_append(llvm_text, printed);
        LLVMDisposeMessage(printed);
    }
    char *message;
    if (LLVMVerifyModule(ir->module, LLVMReturnStatusAction, &message))
        return fail_with(ir, "the host object is not valid IR", message) ||
               blame_compiler(ir->error);
    LLVMDisposeMessage(message);
    return !ir->error->failed;
}

static bool assemble(ir_builder *ir, LLVMTargetMachineRef machine, arena *memory, byte_span *object)
{
    char *message;
    LLVMMemoryBufferRef buffer;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, ir->module, LLVMObjectFile, &message, &buffer))
        return fail_with(ir, "cannot make the host object", message);
    object->size = LLVMGetBufferSize(buffer);
    object->bytes = arena_copy(memory, LLVMGetBufferStart(buffer), object->size, 1);
    LLVMDisposeMemoryBuffer(buffer);
    return !ir->error->failed;
}

static void dispose_machine(void *owner)
{
    LLVMDisposeTargetMachine(*(LLVMTargetMachineRef *)owner);
}

/* The machine has an owner before it is made, since memory may run out at any later point. */
bool emit_object(arena *memory, const host_program *program, byte_span *object, text *llvm_text,
                 diagnostic *error)
{
    ir_builder *ir = ir_create(program->name, error);
    LLVMTargetMachineRef *machine = NEW(ir->memory, LLVMTargetMachineRef);
    arena_on_destroy(ir->memory, dispose_machine, machine);
    *machine = open_host_machine(ir, program->triple);
    const bool succeeded =
        *machine && build_module(ir, program, llvm_text) && assemble(ir, *machine, memory, object);
    ir_destroy(ir);
    return succeeded;
}
