#include "llvm/kernels/gemm/split_k.h"

#include "kernel/gemm/layout.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/sync.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

typedef struct {
    const pipeline *pipeline;
    element_emitter *emitter;
    const split_tile *part;
    const gemm_tiling *tiling;
    int splits;
} split_tree;

static int accumulator_count(const split_tree *tree)
{
    return tree->part->tile_count * tree->part->tiles->sums.count;
}

static ir_variable accumulator(const split_tree *tree, int number)
{
    const int each = tree->part->tiles->sums.count;
    return tree->part->tiles[number / each].sums.variables[number % each];
}

static int vector_width(const split_tree *tree)
{
    return WIDEST_ACCESS_BYTES / hlo_type_bytes(tree->tiling->engine.accumulator);
}

/* Leaves those accumulators zero, unless they are one of a pair. */
static void take_vector(const split_tree *tree, int first, ir_value *values)
{
    ir_builder *ir = tree->emitter->ir;
    for (int i = 0; i < vector_width(tree); i++) {
        values[i] = ir_get(ir, accumulator(tree, first + i));
        if (!splits_are_a_pair(&tree->emitter->kernel->config))
            ir_set(ir, accumulator(tree, first + i), like(ir, values[i], 0));
    }
}

static void add_vector(const split_tree *tree, int first, LLVMValueRef address, ir_value exists)
{
    ir_builder *ir = tree->emitter->ir;
    ir_value terms[WIDEST_ACCESS_BYTES];
    gpu_load(ir, address, tree->tiling->engine.accumulator, vector_width(tree), false, terms);
    for (int i = 0; i < vector_width(tree); i++) {
        const ir_value sum = ir_get(ir, accumulator(tree, first + i));
        ir_set(ir, accumulator(tree, first + i),
               ir_select(ir, exists, ir_add(ir, sum, terms[i]), sum));
    }
}

/* In device memory */

/* A slot has a vector of each thread, then the next vector of each, and so on. */
static LLVMValueRef slot_of(const split_tree *tree, ir_value split)
{
    index_context *indices = tree->emitter->indices;
    expression slot = index_combine(indices, tree->splits, tree->part->number,
                                    element_variable(tree->emitter, split, tree->splits));
    expression bytes = index_affine(indices, WIDEST_ACCESS_BYTES, tree->pipeline->thread, 0);
    return element_address(tree->emitter, tree->pipeline->at->scratch, HLO_U8,
                           index_combine(indices, tree->tiling->slot_bytes, slot, bytes));
}

static LLVMValueRef vector_in(const split_tree *tree, LLVMValueRef slot, int first)
{
    return bytes_on(tree->emitter, slot,
                    (int64_t)first / vector_width(tree) * WIDEST_ACCESS_BYTES *
                        tree->pipeline->threads);
}

static void hand_in(const split_tree *tree, ir_value split)
{
    ir_builder *ir = tree->emitter->ir;
    LLVMValueRef slot = slot_of(tree, split);
    for (int first = 0; first < accumulator_count(tree); first += vector_width(tree)) {
        ir_value values[WIDEST_ACCESS_BYTES];
        take_vector(tree, first, values);
        gpu_store(ir, vector_in(tree, slot, first), values, vector_width(tree));
    }
}

/* One past the last member reads the first again, so that no branch keeps the loads of several
 * members from being in flight together. */
static void add_member(const split_tree *tree, ir_value member, ir_value first, ir_value exists)
{
    ir_builder *ir = tree->emitter->ir;
    LLVMValueRef slot = slot_of(tree, ir_select(ir, exists, member, first));
    for (int start = 0; start < accumulator_count(tree); start += vector_width(tree))
        add_vector(tree, start, vector_in(tree, slot, start), exists);
}

/* Only in a warp that came last. The others take no trip. A tree of one node knows how many
 * members its last trip has. Only the rest need a predicate, and ptxas breaks up a trip that has
 * too many of those. */
static void add_members(const split_tree *tree, ir_value first, ir_value limit, ir_value gap,
                        ir_value is_last)
{
    ir_builder *ir = tree->emitter->ir;
    const int at_once = tree->tiling->members_at_once;
    const int certain = tree->tiling->fan_in >= tree->splits ? (tree->splits - 1) % at_once + 1 : 1;
    const ir_value end = ir_select(ir, is_last, limit, first);
    IR_FOR (ir, some, first, end, times(ir, gap, at_once)) {
        some.unroll = 1;
        element_begin_scope(tree->emitter);
        for (int i = 0; i < at_once; i++) {
            const ir_value member = ir_add(ir, some.counter, times(ir, gap, i));
            add_member(tree, member, some.counter,
                       i < certain ? ir_integer(ir, HLO_PRED, true)
                                   : ir_compare(ir, HLO_LT, member, limit));
        }
        element_end_scope(tree->emitter);
    }
}

/* A word of shared memory after the staged bands, in which one thread tells the others. */
static ir_value tell_block(const split_tree *tree, ir_value is_last)
{
    element_emitter *emitter = tree->emitter;
    const kernel_layout *layout = emitter->kernel->layout;
    const int staged = gemm_staged_bytes(layout->problem.findings.gemm, &emitter->kernel->config,
                                         &tree->tiling->engine);
    LLVMValueRef word = bytes_on(emitter, tree->pipeline->at->shared,
                                 tree->tiling->staging_offset + staged - WIDEST_ACCESS_BYTES);
    ELEMENT_IF (emitter, index_below(emitter->indices, tree->pipeline->thread, 1))
        gpu_store(emitter->ir, word, &is_last, 1);
    pipeline_barrier(tree->pipeline);
    gpu_load(emitter->ir, word, HLO_PRED, 1, false, &is_last);
    return is_last;
}

/* Each warp climbs the tree by itself, unless the epilogue needs the whole tile in one block. The
 * counter wraps to zero when all have come, as the next launch needs it. */
static ir_value comes_last(const split_tree *tree, ir_value node, ir_value members)
{
    element_emitter *emitter = tree->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    expression counter = index_combine(indices, 2 * tree->splits, tree->part->number,
                                       element_variable(emitter, node, 2 * tree->splits));
    const bool is_whole = emitter->kernel->layout->problem.findings.gemm->outputs.bands;
    counter = index_combine(indices, tree->pipeline->planned->warps, counter,
                            is_whole ? indices->zero : tree->pipeline->warp);
    const ir_value last = plus(ir, members, -1);
    const ir_variable is_last = ir_local(ir, ir_integer(ir, HLO_PRED, false));
    if (is_whole)
        pipeline_barrier(tree->pipeline);
    else
        tensor_warp_barrier(ir);
    ELEMENT_IF (emitter,
                index_below(indices, is_whole ? tree->pipeline->thread : tree->pipeline->lane, 1)) {
        LLVMValueRef address =
            element_address(emitter, tree->pipeline->at->counters, HLO_U32, counter);
        ir_set(ir, is_last, ir_compare(ir, HLO_EQ, gpu_count(ir, address, last), last));
    }
    if (is_whole)
        ir_set(ir, is_last, tell_block(tree, ir_get(ir, is_last)));
    else
        tensor_warp_barrier(ir);
    return is(ir, sync_ballot(ir, ir_get(ir, is_last)), HLO_NE, 0);
}

/* The members of a node are `gap` splits apart, and each uses the slot of the first split that it
 * stands for. The node has the counter of its second member, which no other node has. */
static ir_value climb_level(const split_tree *tree, ir_value split, ir_value gap)
{
    ir_builder *ir = tree->emitter->ir;
    const ir_value span = times(ir, gap, tree->tiling->fan_in);
    const ir_value first = ir_subtract(ir, split, ir_remainder(ir, split, span));
    const ir_value limit = ir_minimum(ir, ir_add(ir, first, span), u32(ir, tree->splits));
    const ir_value members =
        plus(ir, ir_divide(ir, plus(ir, ir_subtract(ir, limit, first), -1), gap), 1);
    hand_in(tree, ir_subtract(ir, split, ir_remainder(ir, split, gap)));
    const ir_value is_last = comes_last(tree, ir_add(ir, first, gap), members);
    if (splits_are_a_pair(&tree->emitter->kernel->config)) {
        const ir_value other = ir_xor(ir, split, gap);
        add_members(tree, other, plus(ir, other, 1), gap, is_last);
    } else {
        add_members(tree, first, limit, gap, is_last);
    }
    return is_last;
}

static expression sum_in_memory(const split_tree *tree)
{
    element_emitter *emitter = tree->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value split = ir_resize(ir, element_index(emitter, tree->part->split), HLO_U32);
    const ir_value end = u32(ir, tree->splits);
    const ir_variable has_totals = ir_local(ir, ir_integer(ir, HLO_PRED, true));
    IR_FOR (ir, gap, element_choose(emitter, tree->part->is_split, u32(ir, 1), end), end,
            u32(ir, 0)) {
        gap.unroll = 1;
        element_begin_scope(emitter);
        const bool is_one_level = tree->tiling->fan_in >= tree->splits;
        const ir_value goes_on = climb_level(tree, split, is_one_level ? u32(ir, 1) : gap.counter);
        ir_set(ir, has_totals, goes_on);
        gap.counter = is_one_level ? end
                                   : ir_select(ir, goes_on,
                                               times(ir, gap.counter, tree->tiling->fan_in), end);
        element_end_scope(emitter);
    }
    return as_condition(emitter, ir_get(ir, has_totals));
}

/* In a cluster. No block stores to another before that has started, and none ends before all have
 * stored to it. st.async would save a fence, but needs a newer driver than these targets do. */

static LLVMValueRef inbox_at(const kernel_frame *at, expression bytes)
{
    const gemm_tiling *tiling = at->emitter->kernel->layout->gemm;
    return shared_at(at->emitter, at->shared,
                     index_affine(at->emitter->indices, 1, bytes, tiling->inbox_offset));
}

static LLVMValueRef inbox_barrier(const kernel_frame *at, expression owner)
{
    const cluster_inbox *inbox = &at->emitter->kernel->layout->gemm->inbox;
    return inbox_at(
        at, index_affine(at->emitter->indices, BARRIER_BYTES, owner, inbox->barrier_offset));
}

/* A slot has a vector of each lane, then the next vector of each, and so on. */
static LLVMValueRef inbox_slot(const split_tree *tree, expression owner, expression rank)
{
    index_context *indices = tree->emitter->indices;
    expression slot =
        index_combine(indices, tree->emitter->kernel->config.cluster_splits, owner, rank);
    expression bytes = index_affine(indices, WIDEST_ACCESS_BYTES, tree->pipeline->lane, 0);
    return inbox_at(tree->pipeline->at,
                    index_combine(indices, tree->tiling->inbox.slot_bytes, slot, bytes));
}

static int offset_in_slot(const split_tree *tree, int first)
{
    return first / vector_width(tree) * WIDEST_ACCESS_BYTES * WARP_SIZE;
}

void open_inbox(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    const int blocks = emitter->kernel->config.cluster_splits;
    const cluster_inbox *inbox = &emitter->kernel->layout->gemm->inbox;
    if (!blocks)
        return;
    tensor_set_cluster(emitter->ir, blocks);
    ELEMENT_IF (emitter, index_below(emitter->indices, at->thread, 1)) {
        for (int i = 0; i < inbox->owners; i++)
            mbarrier_initialise(emitter->ir, inbox_barrier(at, index_constant(emitter->indices, i)),
                                blocks);
        mbarrier_publish(emitter->ir);
    }
    tensor_arrive_in_cluster(emitter->ir);
}

void close_inbox(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    const int multiplying = WARP_SIZE * emitter->kernel->layout->gemm->pipeline.warps;
    if (emitter->kernel->config.cluster_splits)
        ELEMENT_IF (emitter,
                    as_condition(emitter, is(emitter->ir, element_index(emitter, at->thread),
                                             HLO_GE, multiplying)))
            tensor_await_cluster(emitter->ir);
}

/* An owner sends its own too, so that the order of a sum is the same in all parts of a tile. */
static void send_to_owner(const split_tree *tree, expression owner, expression owners_rank,
                          expression rank)
{
    element_emitter *emitter = tree->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value block = ir_resize(ir, element_index(emitter, owners_rank), HLO_U32);
    LLVMValueRef slot = gpu_in_block(ir, inbox_slot(tree, owner, rank), block);
    tensor_await_cluster(ir);
    for (int first = 0; first < accumulator_count(tree); first += vector_width(tree)) {
        ir_value values[WIDEST_ACCESS_BYTES];
        take_vector(tree, first, values);
        gpu_store(ir, bytes_on(emitter, slot, offset_in_slot(tree, first)), values,
                  vector_width(tree));
    }
    tensor_warp_barrier(ir);
    ELEMENT_IF (emitter, index_below(emitter->indices, tree->pipeline->lane, 1))
        mbarrier_release_to_block(ir, inbox_barrier(tree->pipeline->at, owner), block);
}

static void sum_inbox(const split_tree *tree, expression owner)
{
    element_emitter *emitter = tree->emitter;
    ir_builder *ir = emitter->ir;
    const int blocks = emitter->kernel->config.cluster_splits;
    const int at_once = tree->tiling->inbox.slots_at_once;
    mbarrier_acquire_from_cluster(ir, inbox_barrier(tree->pipeline->at, owner));
    ELEMENT_FOR (emitter, loop, blocks / at_once) {
        for (int i = 0; i < at_once; i++) {
            LLVMValueRef slot =
                inbox_slot(tree, owner, index_affine(emitter->indices, at_once, loop.trip, i));
            for (int first = 0; first < accumulator_count(tree); first += vector_width(tree))
                add_vector(tree, first, bytes_on(emitter, slot, offset_in_slot(tree, first)),
                           ir_integer(ir, HLO_PRED, true));
        }
    }
}

/* The same sum, but to the cluster's slot in device memory. It needs no accumulators, so a loop can
 * take the vectors, which is far less code. */
static void hand_in_inbox(const split_tree *tree, expression owner, ir_value cluster)
{
    element_emitter *emitter = tree->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const int width = vector_width(tree);
    mbarrier_acquire_from_cluster(ir, inbox_barrier(tree->pipeline->at, owner));
    LLVMValueRef slot = slot_of(tree, cluster);
    ELEMENT_FOR (emitter, vector, accumulator_count(tree) / width) {
        expression within = index_affine(indices, offset_in_slot(tree, width), vector.trip, 0);
        ir_value sums[WIDEST_ACCESS_BYTES], terms[WIDEST_ACCESS_BYTES];
        for (int sender = 0; sender < emitter->kernel->config.cluster_splits; sender++) {
            LLVMValueRef sent = inbox_slot(tree, owner, index_constant(indices, sender));
            gpu_load(ir, shared_at(emitter, sent, within), tree->tiling->engine.accumulator, width,
                     false, terms);
            for (int i = 0; i < width; i++)
                sums[i] = sender ? ir_add(ir, sums[i], terms[i]) : terms[i];
        }
        expression bytes = index_affine(
            indices, (int64_t)WIDEST_ACCESS_BYTES * tree->pipeline->threads, vector.trip, 0);
        gpu_store(ir, element_address(emitter, slot, HLO_U8, bytes), sums, width);
    }
}

/* The clusters of a tile are one node. Returns the condition that the warp holds their totals. */
static expression sum_clusters(const split_tree *tree, expression is_owner, expression owner)
{
    element_emitter *emitter = tree->emitter;
    ir_builder *ir = emitter->ir;
    expression cluster =
        index_divide(emitter->indices, tree->part->split, emitter->kernel->config.cluster_splits);
    const ir_value one = u32(ir, 1), count = u32(ir, tree->splits);
    const ir_variable is_last = ir_local(ir, ir_integer(ir, HLO_PRED, false));
    ELEMENT_IF (emitter, is_owner) {
        hand_in_inbox(tree, owner, ir_resize(ir, element_index(emitter, cluster), HLO_U32));
        ir_set(ir, is_last, comes_last(tree, one, count));
    }
    add_members(tree, u32(ir, 0), count, one, ir_get(ir, is_last));
    return as_condition(emitter, ir_get(ir, is_last));
}

static expression sum_in_cluster(const split_tree *tree)
{
    element_emitter *emitter = tree->emitter;
    index_context *indices = emitter->indices;
    const int blocks = emitter->kernel->config.cluster_splits;
    const int summing = tree->tiling->inbox.summing_blocks;
    expression rank = index_modulo(indices, tree->pipeline->at->block, blocks);
    expression owner = index_divide(indices, tree->pipeline->warp, summing);
    expression owners_rank = index_modulo(indices, tree->pipeline->warp, summing);
    send_to_owner(tree, owner, owners_rank, rank);
    const ir_value is_here = element_condition(
        emitter, index_below(indices, index_combine(indices, -1, rank, owners_rank), 1));
    expression is_owner =
        as_condition(emitter, is(emitter->ir, sync_ballot(emitter->ir, is_here), HLO_NE, 0));
    if (tree->splits > 1)
        return sum_clusters(tree, is_owner, owner);
    ELEMENT_IF (emitter, is_owner)
        sum_inbox(tree, owner);
    return is_owner;
}

expression sum_splits(const pipeline *self, const split_tile *part)
{
    element_emitter *emitter = self->at->emitter;
    const kernel_config *config = &emitter->kernel->config;
    const split_tree tree = {self, emitter, part, emitter->kernel->layout->gemm,
                             splits_in_memory(config)};
    return config->cluster_splits ? sum_in_cluster(&tree) : sum_in_memory(&tree);
}

LLVMValueRef staging_in_inbox(const pipeline *self)
{
    element_emitter *emitter = self->at->emitter;
    const cluster_inbox *inbox = &emitter->kernel->layout->gemm->inbox;
    if (!inbox->is_staging)
        return NULL;
    tensor_warp_barrier(emitter->ir);
    const int64_t bytes = (int64_t)emitter->kernel->config.cluster_splits * inbox->slot_bytes;
    expression owner = index_divide(emitter->indices, self->warp, inbox->summing_blocks);
    return inbox_at(self->at, index_affine(emitter->indices, bytes, owner, 0));
}
