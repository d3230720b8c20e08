#include "llvm/host/globals.h"

#include "base/map.h"
#include "llvm/host/weights.h"

#include <string.h>

typedef struct {
    ir_builder *ir;
    map stored; /* the global for each constant */
    LLVMValueRef *addresses;
} image_writer;

/* The address of a constant. LLVM makes equal constants one object, so equal data is kept once. */
static LLVMValueRef store(image_writer *self, LLVMValueRef contents, unsigned alignment)
{
    void **slot = map_slot(&self->stored, &contents, sizeof(LLVMValueRef));
    if (!*slot) {
        *slot = LLVMAddGlobal(self->ir->module, LLVMTypeOf(contents), "");
        LLVMSetInitializer(*slot, contents);
        /* As variables, zeros take no room in the file, and a long sort's counters are many. */
        LLVMSetGlobalConstant(*slot, !LLVMIsNull(contents));
        LLVMSetLinkage(*slot, LLVMPrivateLinkage);
    }
    if (alignment > LLVMGetAlignment(*slot))
        LLVMSetAlignment(*slot, alignment);
    return *slot;
}

static LLVMValueRef store_bytes(image_writer *self, byte_span contents, unsigned alignment)
{
    return store(self,
                 LLVMConstStringInContext2(self->ir->context, contents.bytes, contents.size, true),
                 alignment);
}

static LLVMValueRef store_words(image_writer *self, byte_span contents)
{
    const size_t count = contents.size / sizeof(int64_t);
    LLVMValueRef *fields = NEW_ARRAY(self->ir->memory, LLVMValueRef, count);
    for (size_t i = 0; i < count; i++) {
        int64_t word;
        memcpy(&word, (const char *)contents.bytes + i * sizeof word, sizeof word);
        const int block = referred_block(word);
        fields[i] = block < 0 ? ir_integer(self->ir, HLO_S64, word).llvm : self->addresses[block];
    }
    return store(self, LLVMConstStructInContext(self->ir->context, fields, (unsigned)count, false),
                 sizeof(int64_t));
}

static LLVMValueRef declare_function(const ir_builder *ir, const char *symbol)
{
    LLVMTypeRef pointer = LLVMPointerTypeInContext(ir->context, 0);
    LLVMTypeRef type = LLVMFunctionType(LLVMInt32TypeInContext(ir->context), &pointer, 1, false);
    LLVMValueRef known = LLVMGetNamedFunction(ir->module, symbol);
    return known ? known : LLVMAddFunction(ir->module, symbol, type);
}

static LLVMValueRef reserve_weights(image_writer *self)
{
    LLVMValueRef placeholder = ir_integer(self->ir, HLO_U8, 1).llvm;
    LLVMValueRef start = store(self, placeholder, WIDEST_ACCESS_BYTES);
    LLVMSetSection(start, WEIGHTS_SECTION);
    return start;
}

static LLVMValueRef emit_block(image_writer *self, const image_block *block)
{
    switch (block->kind) {
    case BLOCK_BYTES: return store_bytes(self, block->contents, sizeof(int64_t));
    case BLOCK_STRING: return store_bytes(self, block->contents, 1);
    case BLOCK_WORDS: return store_words(self, block->contents);
    case BLOCK_FUNCTION: return declare_function(self->ir, block->contents.bytes);
    case BLOCK_WEIGHTS: break;
    }
    return reserve_weights(self);
}

LLVMValueRef *emit_image(ir_builder *ir, const image *tables)
{
    image_writer self = {.ir = ir,
                         .stored = {.memory = ir->memory},
                         .addresses = NEW_ARRAY(ir->memory, LLVMValueRef, tables->blocks.count)};
    for (int i = 0; i < tables->blocks.count; i++)
        self.addresses[i] = emit_block(&self, &tables->blocks.items[i]);
    return self.addresses;
}
