/* Encodings, and the pass that cancels a narrow float's encoding against its decoding. */
#include "llvm/encoding.h"

#include "base/map.h"
#include "base/vector.h"
#include "hlo/number.h"
#include "llvm/formula.h"
#include "llvm/narrow.h"

#include <math.h>
#include <stdio.h>

typedef enum { ENCODE_PAIR, ENCODE, DECODE } placeholder;

typedef struct {
    char characters[40];
} placeholder_name;

static placeholder_name name_of(placeholder kind, hlo_type type)
{
    static const char *const kinds[] = {"encode_pair", "encode", "decode"};
    placeholder_name name;
    snprintf(name.characters, sizeof name.characters, "%s.%s", kinds[kind], hlo_type_name(type));
    return name;
}

static hlo_type unsigned_like(hlo_type type)
{
    return hlo_integer_type(HLO_UNSIGNED, hlo_type_bits(type));
}

ir_value encoding_of(ir_builder *ir, ir_value x)
{
    if (hlo_is_narrow_float(x.type))
        return IR_APPLY(ir, name_of(ENCODE, x.type).characters, HLO_U32, x);
    if (x.type != HLO_PRED)
        x = ir_reinterpret(ir, x, unsigned_like(x.type));
    return x.type == HLO_U64 ? x : ir_resize(ir, x, HLO_U32);
}

ir_value encoding_value(ir_builder *ir, hlo_type type, ir_value bits)
{
    if (hlo_is_narrow_float(type))
        return IR_APPLY(ir, name_of(DECODE, type).characters, type, bits);
    if (type == HLO_PRED)
        return ir_resize(ir, bits, type);
    return ir_reinterpret(ir, ir_resize(ir, bits, unsigned_like(type)), type);
}

ir_value encoding_pack(ir_builder *ir, const ir_value *values, int count)
{
    const hlo_type type = values[0].type;
    ir_value word = {0};
    for (int i = 0; i < count;) {
        const bool is_pair = hlo_is_narrow_float(type) && i + 1 < count;
        const ir_value bits =
            is_pair ? ir_apply(ir, name_of(ENCODE_PAIR, type).characters, HLO_U32, values + i, 2)
                    : encoding_of(ir, values[i]);
        word = i ? ir_or(ir, word, shifted(ir, bits, 8 * hlo_type_bytes(type) * i)) : bits;
        i += 1 + is_pair;
    }
    return word;
}

/* Where a value was unpacked from. */
typedef struct {
    ir_value word;
    hlo_type type;
    int position;
} word_part;

static ir_value unpack_part(ir_builder *ir, word_part part)
{
    const int first = 8 * hlo_type_bytes(part.type) * part.position,
              bits = hlo_type_bits(part.type);
    const ir_value moved = shifted(ir, part.word, -first);
    const bool is_top = first + bits == hlo_type_bits(part.word.type);
    const ir_value value =
        encoding_value(ir, part.type, is_top ? moved : masked(ir, moved, ones(bits)));
    *MAP_SLOT(&ir->unpacked, value.llvm) = COPY_ARRAY(ir->memory, &part, 1);
    return value;
}

void encoding_unpack(ir_builder *ir, ir_value word, hlo_type type, int count, ir_value *values)
{
    ir->unpacks_integers |= count > 1 && !hlo_is_float(type);
    for (int i = 0; i < count; i++)
        values[i] = unpack_part(ir, (word_part){.word = word, .type = type, .position = i});
}

ir_value encoding_select(ir_builder *ir, ir_value condition, ir_value value, ir_value otherwise)
{
    const word_part *known = MAP_GET(&ir->unpacked, value.llvm);
    if (!known || known->type != value.type || (value.type != HLO_BF16 && value.type != HLO_F16) ||
        !LLVMIsNull(otherwise.llvm))
        return ir_select(ir, condition, value, otherwise);
    word_part part = *known;
    part.word = ir_select(ir, condition, part.word, like(ir, part.word, 0));
    return unpack_part(ir, part);
}

/* The encoding of a value is known if the value is a constant, was decoded, or is a choice among
 * such values, perhaps with a change of sign. The same choice is then made among the encodings. */

typedef VECTOR(LLVMValueRef) llvm_values;

typedef struct {
    ir_builder *ir;
    hlo_type type;
    LLVMValueRef placeholders[DECODE + 1]; /* NULL where unused */
    map encodings;                         /* from value to encoding */
} tracer;

static bool calls(LLVMValueRef value, LLVMValueRef function)
{
    return LLVMIsACallInst(value) && LLVMGetCalledValue(value) == function;
}

static bool changes_sign(const tracer *trace, LLVMValueRef value)
{
    const hlo_float_style style = hlo_types[trace->type].format.style;
    return style != HLO_UNSIGNED_ZERO && style != HLO_EXPONENT_ONLY &&
           (LLVMGetInstructionOpcode(value) == LLVMFNeg ||
            calls(value, LLVMGetNamedFunction(trace->ir->module, "llvm.fabs.f32")));
}

static bool is_known(const tracer *trace, LLVMValueRef root)
{
    arena *scratch = arena_create();
    map seen = {.memory = scratch};
    llvm_values pending = {0};
    PUSH(scratch, &pending, root);
    bool known = true;
    while (known && pending.count) {
        LLVMValueRef value = POP(&pending);
        if (LLVMIsAConstantFP(value) || calls(value, trace->placeholders[DECODE]) ||
            MAP_GET(&trace->encodings, value) || MAP_GET(&seen, value))
            continue;
        *MAP_SLOT(&seen, value) = value;
        if (LLVMIsASelectInst(value) || LLVMIsAPHINode(value)) {
            for (int i = LLVMIsASelectInst(value) ? 1 : 0; i < LLVMGetNumOperands(value); i++)
                PUSH(scratch, &pending, LLVMGetOperand(value, (unsigned)i));
        } else if (changes_sign(trace, value)) {
            PUSH(scratch, &pending, LLVMGetOperand(value, 0));
        } else {
            known = false;
        }
    }
    arena_destroy(scratch);
    return known;
}

/* The inverse of ir_constant, which keeps a NaN's payload at the top of the mantissa. */
static uint64_t encode_constant(const tracer *trace, LLVMValueRef constant)
{
    const hlo_float_format format = hlo_types[trace->type].format;
    const uint64_t image =
        LLVMConstIntGetZExtValue(LLVMConstBitCast(constant, ir_carrier_type(trace->ir, HLO_U32)));
    const double value = hlo_float_decode(HLO_F32, image);
    const uint64_t bits = hlo_float_encode(trace->type, value);
    const uint64_t payload = (image & ones(23)) >> (23 - format.mantissa_bits);
    if (isnan(value) && format.style == HLO_IEEE && payload)
        return (bits & ~ones(format.mantissa_bits)) | payload;
    return bits;
}

static ir_value known_encoding(tracer *trace, LLVMValueRef value);

static ir_value mirror_phi(tracer *trace, LLVMValueRef phi)
{
    ir_builder *ir = trace->ir;
    LLVMPositionBuilderBefore(ir->builder, phi);
    LLVMValueRef mirror = LLVMBuildPhi(ir->builder, ir_carrier_type(ir, HLO_U32), "");
    *MAP_SLOT(&trace->encodings, phi) = mirror;
    for (unsigned i = 0; i < LLVMCountIncoming(phi); i++) {
        LLVMValueRef incoming = known_encoding(trace, LLVMGetIncomingValue(phi, i)).llvm;
        LLVMBasicBlockRef from = LLVMGetIncomingBlock(phi, i);
        LLVMAddIncoming(mirror, &incoming, &from, 1);
    }
    return (ir_value){mirror, HLO_U32};
}

static ir_value mirror_select(tracer *trace, LLVMValueRef select)
{
    const ir_value if_true = known_encoding(trace, LLVMGetOperand(select, 1));
    const ir_value if_false = known_encoding(trace, LLVMGetOperand(select, 2));
    LLVMPositionBuilderBefore(trace->ir->builder, select);
    return ir_select(trace->ir, (ir_value){LLVMGetOperand(select, 0), HLO_PRED}, if_true, if_false);
}

static ir_value mirror_sign_change(tracer *trace, LLVMValueRef change)
{
    ir_builder *ir = trace->ir;
    const ir_value bits = known_encoding(trace, LLVMGetOperand(change, 0));
    const int sign = hlo_sign_position(trace->type);
    LLVMPositionBuilderBefore(ir->builder, change);
    return LLVMIsACallInst(change) ? masked(ir, bits, ones(sign))
                                   : ir_xor(ir, bits, like(ir, bits, 1 << sign));
}

/* Moves the builder. */
static ir_value known_encoding(tracer *trace, LLVMValueRef value)
{
    if (LLVMIsAConstantFP(value))
        return ir_constant(trace->ir, HLO_U32, encode_constant(trace, value));
    if (calls(value, trace->placeholders[DECODE]))
        return (ir_value){LLVMGetOperand(value, 0), HLO_U32};
    ir_value bits = {MAP_GET(&trace->encodings, value), HLO_U32};
    if (!bits.llvm) {
        bits = LLVMIsAPHINode(value)      ? mirror_phi(trace, value)
               : LLVMIsASelectInst(value) ? mirror_select(trace, value)
                                          : mirror_sign_change(trace, value);
        *MAP_SLOT(&trace->encodings, value) = bits.llvm;
    }
    return bits;
}

static ir_value encode_before(tracer *trace, LLVMValueRef call, LLVMValueRef value)
{
    const ir_value bits = is_known(trace, value) ? known_encoding(trace, value) : (ir_value){0};
    LLVMPositionBuilderBefore(trace->ir->builder, call);
    return bits.llvm ? bits : narrow_encode(trace->ir, trace->type, (ir_value){value, HLO_F32});
}

/* A value that was rounded singly, only to be encoded in a pair, need not have been. */
static LLVMValueRef before_rounding(const tracer *trace, LLVMValueRef value)
{
    if (!calls(value, trace->placeholders[DECODE]) || LLVMGetNextUse(LLVMGetFirstUse(value)))
        return value;
    LLVMValueRef bits = LLVMGetOperand(value, 0);
    return calls(bits, trace->placeholders[ENCODE]) ? LLVMGetOperand(bits, 0) : value;
}

static ir_value lower(tracer *trace, placeholder kind, LLVMValueRef call)
{
    ir_builder *ir = trace->ir;
    LLVMPositionBuilderBefore(ir->builder, call);
    if (kind == DECODE)
        return narrow_decode(ir, trace->type, (ir_value){LLVMGetOperand(call, 0), HLO_U32});
    if (kind == ENCODE)
        return encode_before(trace, call, LLVMGetOperand(call, 0));

    const ir_value low = {before_rounding(trace, LLVMGetOperand(call, 0)), HLO_F32};
    const ir_value high = {before_rounding(trace, LLVMGetOperand(call, 1)), HLO_F32};
    if (!is_known(trace, low.llvm) && !is_known(trace, high.llvm))
        return narrow_encode_pair(ir, trace->type, low, high);
    const ir_value low_bits = encode_before(trace, call, low.llvm);
    const ir_value high_bits = encode_before(trace, call, high.llvm);
    return ir_or(ir, low_bits, shifted(ir, high_bits, 8 * hlo_type_bytes(trace->type)));
}

/* Each kind goes before those that its lowering looks for. */
static void resolve_type(ir_builder *ir, hlo_type type)
{
    tracer trace = {ir, type, .encodings = {.memory = ir->memory}};
    for (placeholder kind = ENCODE_PAIR; kind <= DECODE; kind++)
        trace.placeholders[kind] = LLVMGetNamedFunction(ir->module, name_of(kind, type).characters);
    for (placeholder kind = ENCODE_PAIR; kind <= DECODE; kind++) {
        while (trace.placeholders[kind] && LLVMGetFirstUse(trace.placeholders[kind])) {
            LLVMValueRef call = LLVMGetUser(LLVMGetFirstUse(trace.placeholders[kind]));
            LLVMReplaceAllUsesWith(call, lower(&trace, kind, call).llvm);
            LLVMInstructionEraseFromParent(call);
        }
    }
}

void encoding_resolve(ir_builder *ir)
{
    for (hlo_type type = 0; type < HLO_TYPE_COUNT; type++)
        if (hlo_is_narrow_float(type))
            resolve_type(ir, type);
}
