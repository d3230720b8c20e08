#include "llvm/kernels/matrix/tensor_memory.h"

#include "llvm/formula.h"

typedef const index_expression *expression;

enum { MOST_WORDS_AT_ONCE = 32 };

static ir_builder *builder_of(const pipeline *self)
{
    return self->at->emitter->ir;
}

/* Shared memory has the allocation's address, and then two barriers for each slot. */

typedef enum { PUBLISHED, RETURNED } slot_event;

static LLVMValueRef allocation_of(const pipeline *self)
{
    return bytes_on(self->at->emitter, self->at->shared, self->planned->tensor_memory.offset);
}

static LLVMValueRef barrier_of(const pipeline *self, ir_value slot, slot_event event)
{
    ir_builder *ir = builder_of(self);
    const ir_value number = plus(ir, times(ir, slot, 2), 1 + event);
    return gpu_element_address(ir, allocation_of(self), HLO_U8, times(ir, number, BARRIER_BYTES));
}

void tensor_memory_allocate(const pipeline *self, ir_value warp)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const tensor_memory_plan *planned = &self->planned->tensor_memory;
    const int blocks = self->planned->cluster;
    IR_IF (ir, is(ir, warp, HLO_EQ, 1))
        tcgen05_allocate(ir, blocks, allocation_of(self), planned->columns);
    ELEMENT_IF (emitter, index_below(emitter->indices, self->at->thread, 1)) {
        for (int i = 0; i < planned->slots; i++) {
            const ir_value slot = ir_integer(ir, HLO_U32, i);
            mbarrier_initialise(ir, barrier_of(self, slot, PUBLISHED), 1);
            mbarrier_initialise(ir, barrier_of(self, slot, RETURNED), planned->readers * blocks);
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

void slot_publish(const pipeline *issuer, ir_value slot)
{
    ir_builder *ir = builder_of(issuer);
    LLVMValueRef barrier = barrier_of(issuer, slot, PUBLISHED);
    IR_IF (ir, tcgen05_elect(ir))
        tcgen05_commit(ir, issuer->planned->cluster, barrier);
}

void slot_await_result(const pipeline *reader, ir_value slot, ir_value uses)
{
    ir_builder *ir = builder_of(reader);
    mbarrier_await(ir, barrier_of(reader, slot, PUBLISHED), masked(ir, uses, 1));
    tcgen05_fence_after_barrier(ir);
}

void slot_return(const pipeline *reader, ir_value slot)
{
    element_emitter *emitter = reader->at->emitter;
    ir_builder *ir = emitter->ir;
    LLVMValueRef barrier = barrier_of(reader, slot, RETURNED);
    tcgen05_fence_before_barrier(ir);
    tensor_warp_barrier(ir);
    ELEMENT_IF (emitter, index_below(emitter->indices, reader->lane, 1)) {
        if (reader->planned->cluster > 1)
            mbarrier_arrive_in_block(ir, barrier, like(ir, slot, 0));
        else
            mbarrier_arrive(ir, barrier);
    }
}

/* A new barrier counts as having completed a phase of odd parity, so no use needs no return. */
void slot_await_returns(const pipeline *issuer, ir_value slot, ir_value uses)
{
    ir_builder *ir = builder_of(issuer);
    mbarrier_await(ir, barrier_of(issuer, slot, RETURNED), masked(ir, plus(ir, uses, 1), 1));
    tcgen05_fence_after_barrier(ir);
}

/* Products */

static ir_value describe(element_emitter *emitter, panel from, int line, int depth)
{
    index_context *indices = emitter->indices;
    const panel_plan *planned = from.planned;
    const int span_bytes = planned->span * hlo_type_bytes(planned->type);
    expression place = panel_plain_offset(indices, planned, index_constant(indices, line),
                                          index_constant(indices, depth));
    const ir_value first = tcgen05_descriptor(emitter->ir, from.base, span_bytes,
                                              planned->is_depth_minor ? WIDEST_ACCESS_BYTES
                                                                      : planned->major * span_bytes,
                                              planned->swizzles_pairs);
    return tensor_advance_descriptor(emitter->ir, first, (int)place->low);
}

void issue_product(const pipeline *issuer, const held_product *product)
{
    enum { SLICE_COLUMNS = SLICE_BYTES / TENSOR_MEMORY_COLUMN_BYTES };
    element_emitter *emitter = issuer->at->emitter;
    ir_builder *ir = emitter->ir;
    const panel_plan *left = product->left.planned, *right = product->right.planned;
    const int blocks = issuer->planned->cluster, slice = SLICE_BYTES / hlo_type_bytes(right->type);
    tcgen05_product each = {
        product->engine,
        blocks,
        blocks * right->lines,
        ir_add(ir, issuer->tensor_memory, product->column),
        .is_transposed = {left && !left->is_depth_minor, !right->is_depth_minor},
        .adds = product->adds};
    IR_IF (ir, tcgen05_elect(ir)) {
        for (int i = 0; i < right->depth / slice; i++) {
            each.left = left ? describe(emitter, product->left, product->left_row, i * slice)
                             : plus(ir, ir_add(ir, issuer->tensor_memory, product->left_column),
                                    i * SLICE_COLUMNS);
            each.right = describe(emitter, product->right, 0, i * slice);
            tcgen05_multiply(ir, &each);
            each.adds = ir_integer(ir, HLO_PRED, true);
        }
    }
}

/* Loads and stores */

ir_value held_address(const pipeline *reader, expression row, ir_value column)
{
    element_emitter *emitter = reader->at->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value lane =
        element_index(emitter, index_modulo(emitter->indices, row, TENSOR_MEMORY_LANES));
    return ir_add(ir, ir_add(ir, reader->tensor_memory, column),
                  shifted(ir, ir_resize(ir, lane, HLO_U32), 16));
}

/* An instruction moves a power of two of them. */
static int next_run(int words_left)
{
    int run = MOST_WORDS_AT_ONCE;
    while (run > words_left)
        run /= 2;
    return run;
}

void load_lane(const pipeline *reader, ir_value address, ir_value *values, int count)
{
    ir_builder *ir = builder_of(reader);
    for (int i = 0; i < count; i += next_run(count - i))
        tcgen05_load(ir, BY_LANES, plus(ir, address, i), &values[i], next_run(count - i));
}

void store_lane(const pipeline *reader, ir_value address, const ir_value *values, int count)
{
    ir_builder *ir = builder_of(reader);
    for (int i = 0; i < count; i += next_run(count - i))
        tcgen05_store(ir, BY_LANES, plus(ir, address, i), &values[i], next_run(count - i));
}

void load_held_tile(const pipeline *reader, const warp_tile *tile, ir_value column)
{
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    const int each = tile->across * FRAGMENT_ELEMENTS;
    ir_value *sums = carried_get(emitter, tile->sums);
    for (int down = 0; down < tile->down; down++) {
        expression row =
            index_affine(emitter->indices, 1, tile->row, (int64_t)down * tile->row_step);
        const ir_value address = held_address(reader, row, column);
        for (int i = 0; i < each; i += next_run(each - i)) {
            const int columns_before = i / FRAGMENT_ELEMENTS * FRAGMENT_COLUMNS;
            tcgen05_load(ir, AS_FRAGMENTS, plus(ir, address, columns_before),
                         &sums[down * each + i], next_run(each - i));
        }
    }
    tcgen05_await_loads(ir, sums, tile->sums.count);
    carried_set(emitter, tile->sums, sums);
}
