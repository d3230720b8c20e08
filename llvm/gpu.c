/* Kernels, threads, wide accesses and atomics, in NVPTX's dialect of LLVM IR. */
#include "llvm/gpu.h"

#include "base/integer.h"
#include "llvm/assembly.h"
#include "llvm/encoding.h"
#include "llvm/formula.h"

#include <string.h>

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3 };

static unsigned space_of(LLVMValueRef address)
{
    return LLVMGetPointerAddressSpace(LLVMTypeOf(address));
}

static LLVMTypeRef bytes_type(ir_builder *ir, int bytes)
{
    return LLVMIntTypeInContext(ir->context, 8 * (unsigned)bytes);
}

static LLVMValueRef begin_entry(ir_builder *ir, const char *name, LLVMTypeRef *parameters,
                                int count, int threads)
{
    LLVMValueRef kernel =
        ir_begin_function(ir, name, LLVMVoidTypeInContext(ir->context), parameters, count);
    LLVMSetFunctionCallConv(kernel, LLVMPTXKernelCallConv);
    LLVMAddTargetDependentFunctionAttr(kernel, "nvvm.reqntid",
                                       arena_format(ir->memory, "%d", threads));
    return kernel;
}

enum { MAP_BYTES = 128, MAP_ALIGNMENT = 64 };

static void pass_as_tensor_maps(ir_builder *ir, int number, int count)
{
    static const char by_value[] = "byval", is_constant[] = "nvvm.grid_constant";
    const LLVMAttributeRef attributes[] = {
        LLVMCreateTypeAttribute(ir->context,
                                LLVMGetEnumAttributeKindForName(by_value, strlen(by_value)),
                                LLVMArrayType2(bytes_type(ir, 1), (uint64_t)count * MAP_BYTES)),
        LLVMCreateStringAttribute(ir->context, is_constant, strlen(is_constant), "", 0),
        ir_attribute(ir, "align", MAP_ALIGNMENT)};
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        LLVMAddAttributeAtIndex(ir->function, (unsigned)number + 1, attributes[i]);
}

/* No parameter is `noalias`: LLVM would then reuse loads across barriers. */
void gpu_begin_mapped_kernel(ir_builder *ir, const char *name, int pointer_count, int map_count,
                             int threads)
{
    const int count = pointer_count + map_count;
    LLVMTypeRef *parameters = NEW_ARRAY(ir->memory, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        parameters[i] = LLVMPointerTypeInContext(ir->context, i < pointer_count ? GLOBAL_SPACE : 0);
    LLVMValueRef kernel = begin_entry(ir, name, parameters, count, threads);
    for (int i = pointer_count; i < count; i++)
        pass_as_tensor_maps(ir, i, 1);
    for (int i = 0; i < pointer_count; i++)
        LLVMAddAttributeAtIndex(kernel, (unsigned)i + 1,
                                ir_attribute(ir, "align", WIDEST_ACCESS_BYTES));
}

/* The table is only ever loaded from, so it stays in the parameter space. */
void gpu_begin_table_kernel(ir_builder *ir, const char *name, int pointer_count, int map_count,
                            int threads)
{
    LLVMTypeRef generic = LLVMPointerTypeInContext(ir->context, 0);
    LLVMValueRef kernel =
        begin_entry(ir, name, (LLVMTypeRef[]){generic, generic}, map_count ? 2 : 1, threads);
    if (map_count)
        pass_as_tensor_maps(ir, 1, map_count);
    LLVMTypeRef table = LLVMArrayType2(LLVMPointerTypeInContext(ir->context, GLOBAL_SPACE),
                                       (uint64_t)pointer_count);
    const unsigned by_value = LLVMGetEnumAttributeKindForName("byval", strlen("byval"));
    LLVMAddAttributeAtIndex(kernel, 1, LLVMCreateTypeAttribute(ir->context, by_value, table));
    LLVMAddAttributeAtIndex(kernel, 1, ir_attribute(ir, "align", sizeof(uint64_t)));
}

LLVMValueRef gpu_table_entry(ir_builder *ir, ir_value position)
{
    LLVMValueRef address = gpu_element_address(ir, gpu_parameter(ir, 0), HLO_U64, position);
    return LLVMBuildLoad2(ir->builder, LLVMPointerTypeInContext(ir->context, GLOBAL_SPACE), address,
                          "");
}

LLVMValueRef gpu_table_map(ir_builder *ir, ir_value position)
{
    return gpu_element_address(ir, gpu_parameter(ir, 1), HLO_U8, times(ir, position, MAP_BYTES));
}

void gpu_begin_kernel(ir_builder *ir, const char *name, int pointer_count, int threads)
{
    gpu_begin_mapped_kernel(ir, name, pointer_count, 0, threads);
}

void gpu_fit_blocks(ir_builder *ir, int blocks)
{
    LLVMAddTargetDependentFunctionAttr(ir->function, "nvvm.minctasm",
                                       arena_format(ir->memory, "%d", blocks));
}

void gpu_use_all_registers(ir_builder *ir)
{
    gpu_fit_blocks(ir, 1);
}

LLVMValueRef gpu_in_block(ir_builder *ir, LLVMValueRef shared, ir_value rank)
{
    enum { CLUSTER_ADDRESS_SPACE = 7 };
    return ir_call(ir, "llvm.nvvm.mapa.shared.cluster",
                   LLVMPointerTypeInContext(ir->context, CLUSTER_ADDRESS_SPACE),
                   (LLVMValueRef[]){shared, rank.llvm}, 2);
}

void gpu_end_kernel(ir_builder *ir)
{
    LLVMBuildRetVoid(ir->builder);
}

LLVMValueRef gpu_parameter(ir_builder *ir, int number)
{
    return LLVMGetParam(ir->function, (unsigned)number);
}

LLVMValueRef gpu_shared_memory(ir_builder *ir)
{
    static const char name[] = "shared_memory";
    LLVMValueRef memory = LLVMGetNamedGlobal(ir->module, name);
    if (!memory) {
        memory = LLVMAddGlobalInAddressSpace(ir->module, LLVMArrayType2(bytes_type(ir, 1), 0), name,
                                             SHARED_SPACE);
        LLVMSetAlignment(memory, WIDEST_ACCESS_BYTES);
    }
    return memory;
}

void gpu_align_shared_memory(ir_builder *ir, unsigned alignment)
{
    LLVMSetAlignment(gpu_shared_memory(ir), alignment);
}

ir_value gpu_thread_number(ir_builder *ir)
{
    return ir_apply(ir, "llvm.nvvm.read.ptx.sreg.tid.x", HLO_U32, NULL, 0);
}

ir_value gpu_fresh_thread_number(ir_builder *ir)
{
    ir_value number = {.type = HLO_U32};
    assemble(ir, "mov.u32 $0, %tid.x;", (assembly_results){&number, 1}, NULL, 0);
    return number;
}

/* Batches are compiled apart and joined as text, so none can declare the array. */
ir_value gpu_run_size(ir_builder *ir, int64_t number, hlo_type type)
{
    char *code = arena_format(ir->memory, "ld.global.nc.b%d $0, [" GPU_RUN_SIZES "+%lld];",
                              hlo_type_bits(type), 8 * (long long)number);
    char *constraint = type == HLO_S64 ? "=l" : "=r";
    LLVMTypeRef signature = LLVMFunctionType(ir_carrier_type(ir, type), NULL, 0, false);
    LLVMValueRef assembly =
        LLVMGetInlineAsm(signature, code, strlen(code), constraint, strlen(constraint), false,
                         false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(ir->builder, signature, assembly, NULL, 0, "");
    static const char *const purity[] = {"memory", "nounwind", "willreturn"};
    for (size_t i = 0; i < COUNT_OF(purity); i++)
        LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, ir_attribute(ir, purity[i], 0));
    return (ir_value){call, type};
}

ir_value gpu_block_count(ir_builder *ir)
{
    return ir_apply(ir, "llvm.nvvm.read.ptx.sreg.nctaid.x", HLO_U32, NULL, 0);
}

ir_value gpu_block_number(ir_builder *ir)
{
    return ir_apply(ir, "llvm.nvvm.read.ptx.sreg.ctaid.x", HLO_U32, NULL, 0);
}

void gpu_wait_at(ir_builder *ir, block_barrier barrier)
{
    if (barrier.threads) {
        LLVMValueRef some[] = {barrier.number.llvm, ir_integer(ir, HLO_U32, barrier.threads).llvm};
        ir_call(ir, "llvm.nvvm.barrier.cta.sync.aligned.count", LLVMVoidTypeInContext(ir->context),
                some, COUNT_OF(some));
        return;
    }
    LLVMValueRef number = ir_integer(ir, HLO_U32, 0).llvm;
    ir_call(ir, "llvm.nvvm.barrier.cta.sync.aligned.all", LLVMVoidTypeInContext(ir->context),
            &number, 1);
}

/* Shuffles. A narrow float travels as its carrier, unrounded. */

static ir_value shuffle_word(ir_builder *ir, const char *intrinsic, ir_value word, ir_value lane)
{
    return IR_APPLY(ir, intrinsic, HLO_U32, ir_integer(ir, HLO_U32, -1), word, lane,
                    ir_integer(ir, HLO_U32, WARP_SIZE - 1));
}

static ir_value shuffle(ir_builder *ir, const char *intrinsic, ir_value x, ir_value lane)
{
    const hlo_type carrier = hlo_is_narrow_float(x.type) ? HLO_F32 : x.type;
    const ir_value bits = encoding_of(ir, ir_reinterpret(ir, x, carrier));
    ir_value moved = shuffle_word(ir, intrinsic, ir_resize(ir, bits, HLO_U32), lane);
    if (bits.type == HLO_U64) {
        const ir_value low = ir_resize(ir, moved, HLO_U64);
        moved = shuffle_word(ir, intrinsic, ir_resize(ir, shifted(ir, bits, -32), HLO_U32), lane);
        moved = ir_or(ir, low, shifted(ir, ir_resize(ir, moved, HLO_U64), 32));
    }
    return ir_reinterpret(ir, encoding_value(ir, carrier, moved), x.type);
}

ir_value gpu_shuffle_across(ir_builder *ir, ir_value x, ir_value lane_mask)
{
    return shuffle(ir, "llvm.nvvm.shfl.sync.bfly.i32", x, lane_mask);
}

ir_value gpu_shuffle_from(ir_builder *ir, ir_value x, ir_value lane)
{
    return shuffle(ir, "llvm.nvvm.shfl.sync.idx.i32", x, lane);
}

/* Loads and stores. */

LLVMValueRef gpu_element_address(ir_builder *ir, LLVMValueRef array, hlo_type type, ir_value index)
{
    index = ir_resize(ir, index, space_of(array) == SHARED_SPACE ? HLO_S32 : HLO_S64);
    return LLVMBuildInBoundsGEP2(ir->builder, bytes_type(ir, hlo_type_bytes(type)), array,
                                 &index.llvm, 1, "");
}

/* An access moves whole registers, and elements are packed into them by hand: LLVM would split a
 * vector of small elements into as many registers. */
typedef struct {
    int bytes, words, elements_per_word;
    hlo_type word_type;
    bool is_packed; /* or else a word is an element as it stands */
    LLVMTypeRef type;
} access_form;

static access_form form_of(ir_builder *ir, hlo_type type, int count)
{
    const int bytes = count * hlo_type_bytes(type);
    const int word_bytes = (int)minimum(bytes, maximum(hlo_type_bytes(type), 4));
    const int words = bytes / word_bytes;
    const hlo_type word_type =
        hlo_type_bits(type) >= 32 ? type : hlo_integer_type(HLO_UNSIGNED, 8 * word_bytes);
    LLVMTypeRef word = ir_carrier_type(ir, word_type);
    return (access_form){bytes,
                         words,
                         count / words,
                         word_type,
                         hlo_type_bits(type) < 32,
                         words > 1 ? LLVMVectorType(word, (unsigned)words) : word};
}

static ir_value in_register(ir_builder *ir, ir_value word)
{
    return word.type == HLO_U64 ? word : ir_resize(ir, word, HLO_U32);
}

LLVMValueRef gpu_fetch(ir_builder *ir, LLVMValueRef address, hlo_type type, int count,
                       bool is_read_only)
{
    const access_form form = form_of(ir, type, count);
    LLVMValueRef load = LLVMBuildLoad2(ir->builder, form.type, address, "");
    LLVMSetAlignment(load, (unsigned)form.bytes);
    if (is_read_only && space_of(address) == GLOBAL_SPACE)
        ir_set_metadata(ir, load, "invariant.load", LLVMMDNodeInContext2(ir->context, NULL, 0));
    return load;
}

/* ptxas never sees this use, so no thread waits for the load here. */
void gpu_pin_fetch(ir_builder *ir, LLVMValueRef load, hlo_type type, int count)
{
    const access_form form = form_of(ir, type, count);
    if (form.words > 1)
        load = LLVMBuildExtractElement(ir->builder, load, ir_integer(ir, HLO_U32, 0).llvm, "");
    const ir_value word = {load, form.word_type};
    const hlo_type bits = hlo_type_bits(word.type) == 64 ? HLO_U64 : HLO_U32;
    ISSUE(ir, "",
          hlo_is_float(word.type) ? ir_reinterpret(ir, word, bits) : ir_resize(ir, word, bits));
}

void gpu_load(ir_builder *ir, LLVMValueRef address, hlo_type type, int count, bool is_read_only,
              ir_value *values)
{
    gpu_unpack(ir, gpu_fetch(ir, address, type, count, is_read_only), type, count, values);
}

/* LLVM sees narrow elements that move between the words of vectors as a shuffle. From sm_100 on,
 * its back end then keeps 64 bits of them as one vector, for which it has no shuffle, and fails. */
static ir_value hidden_from_shuffles(ir_builder *ir, ir_value word)
{
    return ir->target->capability >= 100 ? IR_APPLY(ir, "llvm.nvvm.move.i32", HLO_U32, word) : word;
}

void gpu_unpack(ir_builder *ir, LLVMValueRef load, hlo_type type, int count, ir_value *values)
{
    const access_form form = form_of(ir, type, count);
    for (int i = 0; i < form.words; i++) {
        ir_value word = {load, form.word_type};
        if (form.words > 1)
            word.llvm =
                LLVMBuildExtractElement(ir->builder, load, ir_integer(ir, HLO_U32, i).llvm, "");
        if (form.words > 1 && form.is_packed)
            word = hidden_from_shuffles(ir, word);
        if (form.is_packed)
            encoding_unpack(ir, in_register(ir, word), type, form.elements_per_word,
                            values + i * form.elements_per_word);
        else
            values[i] = word;
    }
}

static LLVMValueRef word_of(ir_builder *ir, const access_form *form, const ir_value *values)
{
    if (!form->is_packed)
        return ir_reinterpret(ir, *values, form->word_type).llvm;
    return ir_resize(ir, encoding_pack(ir, values, form->elements_per_word), form->word_type).llvm;
}

void gpu_store(ir_builder *ir, LLVMValueRef address, const ir_value *values, int count)
{
    const access_form form = form_of(ir, values[0].type, count);
    LLVMValueRef whole = LLVMGetPoison(form.type);
    for (int i = 0; i < form.words; i++) {
        LLVMValueRef word = word_of(ir, &form, values + i * form.elements_per_word);
        whole = form.words == 1 ? word
                                : LLVMBuildInsertElement(ir->builder, whole, word,
                                                         ir_integer(ir, HLO_U32, i).llvm, "");
    }
    LLVMSetAlignment(LLVMBuildStore(ir->builder, whole, address), (unsigned)form.bytes);
}

/* Atomics. All are relaxed, and span the device. */

static unsigned device_scope(ir_builder *ir)
{
    return LLVMGetSyncScopeID(ir->context, "device", strlen("device"));
}

/* For what LLVM would emulate. `pattern` has %s for the space; the address is the first input. */
static LLVMValueRef memory_assembly(ir_builder *ir, const char *pattern, LLVMTypeRef result,
                                    LLVMValueRef *inputs, int count)
{
    const bool is_shared = space_of(inputs[0]) == SHARED_SPACE;
    const char *code = arena_format(ir->memory, pattern, is_shared ? "shared" : "global");
    const char word = LLVMTypeOf(inputs[1]) == bytes_type(ir, 2) ? 'h' : 'r';
    const char *constraints =
        LLVMGetTypeKind(result) == LLVMVoidTypeKind ? "" : arena_format(ir->memory, "=%c,", word);
    constraints = arena_format(ir->memory, "%s%c%.*s,~{memory}", constraints, is_shared ? 'r' : 'l',
                               2 * (count - 1), word == 'h' ? ",h,h" : ",r,r");
    LLVMTypeRef types[3];
    for (int i = 0; i < count; i++)
        types[i] = LLVMTypeOf(inputs[i]);
    LLVMTypeRef type = LLVMFunctionType(result, types, (unsigned)count, false);
    LLVMValueRef assembly =
        LLVMGetInlineAsm(type, code, strlen(code), constraints, strlen(constraints), true, false,
                         LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(ir->builder, type, assembly, inputs, (unsigned)count, "");
}

static bool atomic_add_narrow(ir_builder *ir, LLVMValueRef address, const ir_value *values,
                              int count)
{
    const hlo_type type = values->type;
    if (type != HLO_F16 && (type != HLO_BF16 || !target_has(ir->target, FEATURE_BF16_ATOMICS)))
        return false;
    const ir_value bits =
        ir_resize(ir, encoding_pack(ir, values, count), count == 1 ? HLO_U16 : HLO_U32);
    const char *pattern = arena_format(ir->memory, "red.%%s.add.noftz.%s%s [$0], $1;",
                                       hlo_type_name(type), count == 1 ? "" : "x2");
    memory_assembly(ir, pattern, LLVMVoidTypeInContext(ir->context),
                    (LLVMValueRef[]){address, bits.llvm}, 2);
    return true;
}

bool gpu_atomic_add_pair(ir_builder *ir, LLVMValueRef address, const ir_value values[2])
{
    return atomic_add_narrow(ir, address, values, 2);
}

void gpu_atomic_store(ir_builder *ir, LLVMValueRef address, ir_value value)
{
    const access_form form = form_of(ir, value.type, 1);
    LLVMValueRef store = LLVMBuildStore(ir->builder, word_of(ir, &form, &value), address);
    LLVMSetOrdering(store, LLVMAtomicOrderingMonotonic);
    LLVMSetAtomicSyncScopeID(store, device_scope(ir));
}

bool gpu_atomic(ir_builder *ir, hlo_opcode opcode, LLVMValueRef address, ir_value value)
{
    const bool is_float = hlo_is_float(value.type), is_signed = hlo_is_signed(value.type);
    if (is_float && opcode != HLO_ADD)
        return false;
    if (hlo_type_bits(value.type) < 32)
        return is_float && atomic_add_narrow(ir, address, &value, 1);

    LLVMAtomicRMWBinOp operation;
    switch (opcode) {
    case HLO_ADD: operation = is_float ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd; break;
    case HLO_AND: operation = LLVMAtomicRMWBinOpAnd; break;
    case HLO_OR: operation = LLVMAtomicRMWBinOpOr; break;
    case HLO_XOR: operation = LLVMAtomicRMWBinOpXor; break;
    case HLO_MINIMUM: operation = is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin; break;
    case HLO_MAXIMUM: operation = is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax; break;
    default: return false;
    }
    LLVMBuildAtomicRMWSyncScope(ir->builder, operation, address, value.llvm,
                                LLVMAtomicOrderingMonotonic, device_scope(ir));
    return true;
}

/* LLVM would drop the ordering of an atomicrmw. */
ir_value gpu_count(ir_builder *ir, LLVMValueRef counter, ir_value last)
{
    return (ir_value){memory_assembly(ir, "atom.acq_rel.gpu.%s.inc.u32 $0, [$1], $2;",
                                      bytes_type(ir, 4), (LLVMValueRef[]){counter, last.llvm}, 2),
                      HLO_U32};
}

/* Returns what was there. LLVM would widen 16 bits to 32, which may pass the array's end. */
static ir_value compare_and_swap(ir_builder *ir, LLVMValueRef address, ir_value expected,
                                 ir_value desired)
{
    if (expected.type == HLO_U16)
        return (ir_value){
            memory_assembly(ir, "atom.%s.cas.b16 $0, [$1], $2, $3;", bytes_type(ir, 2),
                            (LLVMValueRef[]){address, expected.llvm, desired.llvm}, 3),
            HLO_U16};
    LLVMValueRef outcome = LLVMBuildAtomicCmpXchgSyncScope(
        ir->builder, address, expected.llvm, desired.llvm, LLVMAtomicOrderingMonotonic,
        LLVMAtomicOrderingMonotonic, device_scope(ir));
    return (ir_value){LLVMBuildExtractValue(ir->builder, outcome, 0, ""), expected.type};
}

void gpu_atomic_update(ir_builder *ir, LLVMValueRef address, hlo_type type,
                       ir_value (*update)(void *context, ir_value old), void *context)
{
    const int bytes = hlo_type_bytes(type);
    const hlo_type word_type = hlo_integer_type(HLO_UNSIGNED, 8 * (int)maximum(bytes, 2));
    ir_value place =
        ir_integer(ir, bytes == 8 ? HLO_U64 : HLO_U32, 0); /* the element's lowest bit */
    if (bytes == 1) {
        const ir_value number = {LLVMBuildPtrToInt(ir->builder, address, bytes_type(ir, 4), ""),
                                 HLO_S32};
        const ir_value odd = masked(ir, number, 1);
        address = gpu_element_address(ir, address, HLO_U8, ir_negate(ir, odd));
        place = shifted(ir, odd, 3);
    }
    LLVMValueRef first = LLVMBuildLoad2(ir->builder, ir_carrier_type(ir, word_type), address, "");
    LLVMSetOrdering(first, LLVMAtomicOrderingMonotonic);
    LLVMSetAtomicSyncScopeID(first, device_scope(ir));
    const ir_variable seen = ir_local(ir, (ir_value){first, word_type});

    LLVMBasicBlockRef attempt = LLVMAppendBasicBlockInContext(ir->context, ir->function, "attempt");
    LLVMBuildBr(ir->builder, attempt);
    LLVMPositionBuilderAtEnd(ir->builder, attempt);
    const ir_value expected = ir_get(ir, seen);
    const ir_value word = in_register(ir, expected);
    const ir_value old = masked(ir, ir_shift_right(ir, word, place), ones(hlo_type_bits(type)));
    const ir_value new = encoding_of(ir, update(context, encoding_value(ir, type, old)));
    const ir_value desired = ir_xor(ir, word, ir_shift_left(ir, ir_xor(ir, old, new), place));
    const ir_value found =
        compare_and_swap(ir, address, expected, ir_resize(ir, desired, word_type));
    ir_set(ir, seen, found);

    LLVMBasicBlockRef done = LLVMAppendBasicBlockInContext(ir->context, ir->function, "done");
    LLVMBuildCondBr(ir->builder, ir_compare(ir, HLO_EQ, found, expected).llvm, done, attempt);
    LLVMPositionBuilderAtEnd(ir->builder, done);
}
