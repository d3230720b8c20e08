#include "llvm/kernels/matrix/tensor_memory.h"

#include "kernel/matrix/scaled.h"
#include "llvm/formula.h"

typedef const index_expression *expression;

enum { MOST_WORDS_AT_ONCE = 32 };

static ir_builder *builder_of(const pipeline *self)
{
    return self->at->emitter->ir;
}

/* Shared memory has the allocation's address, and then each slot's barriers: one for each part
 * that is returned, and this. */
enum { PUBLISHED = WHOLE_SLOT + 1 };

static LLVMValueRef allocation_of(const pipeline *self)
{
    return bytes_on(self->at->emitter, self->at->shared, self->planned->tensor_memory.offset);
}

static LLVMValueRef barrier_of(const pipeline *self, ir_value slot, int event)
{
    ir_builder *ir = builder_of(self);
    const ir_value number = plus(ir, times(ir, slot, SLOT_BARRIERS), 1 + event);
    return gpu_element_address(ir, allocation_of(self), HLO_U8, times(ir, number, BARRIER_BYTES));
}

void tensor_memory_allocate(const pipeline *self, ir_value warp)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const tensor_memory_plan *planned = &self->planned->tensor_memory;
    const int blocks = self->planned->cluster;
    if (blocks > 1) /* a pair allocates together, and each must know that the other has started */
        tensor_cluster_barrier(ir);
    IR_IF (ir, is(ir, warp, HLO_EQ, 1))
        tcgen05_allocate(ir, blocks, allocation_of(self), planned->columns);
    ELEMENT_IF (emitter, index_below(emitter->indices, self->at->thread, 1)) {
        for (int i = 0; i < planned->slots; i++) {
            const ir_value slot = ir_integer(ir, HLO_U32, i);
            mbarrier_initialise(ir, barrier_of(self, slot, PUBLISHED), 1);
            for (int part = FIRST_PART; part <= WHOLE_SLOT; part++)
                mbarrier_initialise(ir, barrier_of(self, slot, part), planned->readers * blocks);
        }
    }
    tcgen05_fence_before_barrier(ir);
}

/* After a shuffle ptxas knows that the lanes agree, and keeps addresses in uniform registers. */
ir_value tensor_memory_start(const pipeline *self)
{
    ir_builder *ir = builder_of(self);
    ir_value start;
    tcgen05_fence_after_barrier(ir);
    gpu_load(ir, allocation_of(self), HLO_U32, 1, false, &start);
    return gpu_shuffle_from(ir, start, like(ir, start, 0));
}

void tensor_memory_free(const pipeline *self, ir_value warp)
{
    ir_builder *ir = builder_of(self);
    tensor_warp_barrier(ir);
    tcgen05_fence_before_barrier(ir);
    if (self->planned->cluster > 1)
        tensor_cluster_barrier(ir);
    else
        frame_barrier(self->at);
    IR_IF (ir, is(ir, warp, HLO_EQ, 1))
        tcgen05_free(ir, self->planned->cluster, tensor_memory_start(self),
                     self->planned->tensor_memory.columns);
}

/* Slots */

slot_use slot_next(const pipeline *self, int count)
{
    ir_builder *ir = builder_of(self);
    const ir_value before = ir_get(ir, self->handed),
                   slots = like(ir, before, self->planned->tensor_memory.slots);
    ir_set(ir, self->handed, plus(ir, before, count));
    const ir_value slot = ir_remainder(ir, before, slots);
    return (slot_use){slot, ir_divide(ir, before, slots)};
}

void slot_publish(const pipeline *issuer, slot_use use)
{
    tcgen05_commit(builder_of(issuer), issuer->planned->cluster,
                   barrier_of(issuer, use.slot, PUBLISHED));
}

void slot_await_result(const pipeline *reader, slot_use use)
{
    ir_builder *ir = builder_of(reader);
    mbarrier_await(ir, barrier_of(reader, use.slot, PUBLISHED), masked(ir, use.earlier_uses, 1));
    tcgen05_fence_after_barrier(ir);
}

void slot_return(const pipeline *reader, slot_use use, slot_part part)
{
    element_emitter *emitter = reader->at->emitter;
    ir_builder *ir = emitter->ir;
    LLVMValueRef barrier = barrier_of(reader, use.slot, (int)part);
    tcgen05_fence_before_barrier(ir);
    tensor_warp_barrier(ir);
    ELEMENT_IF (emitter, index_below(emitter->indices, reader->lane, 1)) {
        if (reader->planned->cluster > 1)
            mbarrier_arrive_in_block(ir, barrier, like(ir, use.slot, 0));
        else
            mbarrier_arrive(ir, barrier);
    }
}

/* A new barrier counts as having completed a phase of odd parity, so no use needs no return. */
void slot_await_return(const pipeline *issuer, slot_use use, slot_part part)
{
    ir_builder *ir = builder_of(issuer);
    mbarrier_await(ir, barrier_of(issuer, use.slot, (int)part),
                   masked(ir, plus(ir, use.earlier_uses, 1), 1));
    tcgen05_fence_after_barrier(ir);
}

/* Products */

static int offset_in(element_emitter *emitter, const panel_plan *planned, int line, int depth)
{
    index_context *indices = emitter->indices;
    return (int)panel_plain_offset(indices, planned, index_constant(indices, line),
                                   index_constant(indices, depth))
        ->low;
}

static ir_value describe(ir_builder *ir, panel from)
{
    const panel_plan *planned = from.planned;
    const int span_bytes = planned->span * hlo_type_bytes(planned->type);
    const int strip_bytes =
        planned->is_depth_minor ? WIDEST_ACCESS_BYTES : planned->major * span_bytes;
    return tcgen05_descriptor(ir, from.base, span_bytes, strip_bytes, planned->swizzles_pairs);
}

/* Chunks have the same order in tensor memory as in their panels. A copy keeps its place among the
 * products, so every step can use the same columns. */
static void bring_scales(const pipeline *issuer, const held_product *product,
                         tcgen05_product *whole)
{
    enum { COLUMN_BYTES = CHUNK_LANES * TENSOR_MEMORY_COLUMN_BYTES };
    element_emitter *emitter = issuer->at->emitter;
    ir_builder *ir = emitter->ir;
    whole->scales = plus(ir, issuer->tensor_memory, product->scale_column);
    for (int side = 0, column = 0; side < 2; side++) {
        const panel_plan *table = &product->scales[side];
        for (int i = 0; i < whole->slices.count; i++) {
            const int offset =
                scale_offset(table, i * scales_in_slice(product->engine)) - table->offset;
            whole->slices.items[i].scale_columns[side] = column + offset / COLUMN_BYTES;
            whole->slices.items[i].scale_byte = offset % CHUNK_SCALES;
        }
        const int bytes = table->lines * table->depth * hlo_type_bytes(table->type);
        for (int at = 0; at < bytes; at += CHUNK_BYTES, column += CHUNK_BYTES / COLUMN_BYTES)
            tcgen05_copy_scales(ir, whole->blocks, plus(ir, whole->scales, column),
                                bytes_on(emitter, product->left.base, table->offset + at));
    }
}

void issue_product(const pipeline *issuer, const held_product *product)
{
    element_emitter *emitter = issuer->at->emitter;
    ir_builder *ir = emitter->ir;
    const panel_plan *left = product->left.planned, *right = product->right.planned;
    const int blocks = issuer->planned->cluster, size = hlo_type_bytes(right->type);
    tcgen05_product whole = {
        product->engine, blocks, blocks * right->lines,
        .is_transposed = {left && !left->is_depth_minor, !right->is_depth_minor},
        .adds = product->adds};
    whole.sums = ir_add(ir, issuer->tensor_memory, product->column);
    whole.left = left ? describe(ir, product->left)
                      : ir_add(ir, issuer->tensor_memory, product->left_column);
    whole.right = describe(ir, product->right);
    const int limit = product->depth_limit ? product->depth_limit : right->depth;
    for (int depth = product->first_depth; depth < limit; depth += SLICE_BYTES / size)
        PUSH(emitter->memory, &whole.slices,
             (tcgen05_slice){{left ? offset_in(emitter, left, product->left_row, depth)
                                   : depth * size / TENSOR_MEMORY_COLUMN_BYTES,
                              offset_in(emitter, right, 0, depth)}});
    if (product->scales)
        bring_scales(issuer, product, &whole);
    tcgen05_multiply(ir, &whole);
}

/* Loads and stores */

/* The address of a column, in the first lane of one of the tile's runs of rows. */
static ir_value address_of(const pipeline *reader, const warp_tile *tile, int down, ir_value column)
{
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    expression row = index_affine(emitter->indices, 1, tile->row, (int64_t)down * tile->row_step);
    const ir_value lane =
        element_index(emitter, index_modulo(emitter->indices, row, TENSOR_MEMORY_LANES));
    const ir_value start = ir_add(ir, reader->tensor_memory, column);
    return ir_add(ir, start, shifted(ir, ir_resize(ir, lane, HLO_U32), 16));
}

/* An instruction moves a power of two of them. */
static int next_run(int words_left)
{
    int run = MOST_WORDS_AT_ONCE;
    while (run > words_left)
        run /= 2;
    return run;
}

/* A lane has two words for every four columns, in either shape. */
static void store_words(ir_builder *ir, tcgen05_shape shape, ir_value address,
                        const ir_value *words, int count)
{
    for (int i = 0; i < count; i += next_run(count - i))
        tcgen05_store(ir, shape, plus(ir, address, 2 * i), &words[i], next_run(count - i));
}

void load_held_tile(const pipeline *reader, const warp_tile *tile, ir_value column)
{
    ir_builder *ir = builder_of(reader);
    const int each = tile->across * FRAGMENT_ELEMENTS;
    ir_value *sums = carried_get(tile->emitter, tile->sums);
    for (int down = 0; down < tile->down; down++) {
        const ir_value address = address_of(reader, tile, down, column);
        for (int i = 0; i < each; i += next_run(each - i))
            tcgen05_load(ir, AS_SUMS, plus(ir, address, 2 * i), &sums[down * each + i],
                         next_run(each - i));
    }
    tcgen05_await_loads(ir, sums, tile->sums.count);
    carried_set(tile->emitter, tile->sums, sums);
}

void store_held_tile(const pipeline *reader, const warp_tile *tile, ir_value column)
{
    const int each = tile->across * FRAGMENT_ELEMENTS;
    const ir_value *sums = carried_get(tile->emitter, tile->sums);
    for (int down = 0; down < tile->down; down++, sums += each)
        store_words(builder_of(reader), AS_SUMS, address_of(reader, tile, down, column), sums,
                    each);
}

void store_held_operand(const pipeline *reader, const warp_tile *tile, packed_values left,
                        ir_value column, int first_depth, int depth_limit)
{
    ir_builder *ir = builder_of(reader);
    const int slice = SLICE_BYTES / hlo_type_bytes(tile->engine->types[0]);
    const int first = first_depth / slice * LEFT_WORDS,
              count = depth_limit / slice * LEFT_WORDS - first;
    ir_value *words = NEW_ARRAY(tile->emitter->memory, ir_value, count);
    for (int down = 0; down < tile->down; down++) {
        for (int i = 0; i < count; i++)
            words[i] = left.items[((first + i) / LEFT_WORDS * tile->down + down) * LEFT_WORDS +
                                  i % LEFT_WORDS];
        store_words(ir, AS_OPERAND, plus(ir, address_of(reader, tile, down, column), 2 * first),
                    words, count);
    }
}
