/* Warp specialisation: which warps of a block take which role, with how many registers, and how
 * they meet outside the pipeline's stages. */
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/stages.h"
#include "llvm/kernels/matrix/tensor_memory.h"
#include "llvm/sync.h"
#include "llvm/tensor.h"

#include <assert.h>

typedef const index_expression *expression;

static LLVMValueRef staging_barrier(const pipeline *self, stage_state state)
{
    const pipeline_plan *planned = self->planned;
    return bytes_on(self->at->emitter, self->at->shared,
                    planned->barrier_offset + (2 * planned->stages + (int)state) * BARRIER_BYTES);
}

void pipeline_await_staging(const pipeline *self)
{
    ir_builder *ir = self->at->emitter->ir;
    const stage_state state = self->is_epilogue_warp ? FULL : EMPTY;
    const ir_value parity = masked(ir, plus(ir, ir_get(ir, self->handed), state == EMPTY), 1);
    mbarrier_await(ir, staging_barrier(self, state), parity);
}

void pipeline_pass_staging(pipeline *self)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    tensor_warp_barrier(ir);
    ELEMENT_IF (emitter, index_below(emitter->indices, self->lane, 1))
        mbarrier_arrive(ir, staging_barrier(self, self->is_epilogue_warp ? EMPTY : FULL));
    ir_set(ir, self->handed, plus(ir, ir_get(ir, self->handed), 1));
}

/* A kernel with prologue warps has no epilogue warps, so it has their barrier to spare. */
static LLVMValueRef prologue_barrier(const pipeline *self)
{
    return staging_barrier(self, FULL);
}

void pipeline_take_prologue(const pipeline *self)
{
    element_emitter *emitter = self->at->emitter;
    const hlo_instruction *reduce = emitter->kernel->layout->problem.prologue.reduces.items[0];
    emit_deferred_prologue(self->at, reduce, self->thread, self->planned->prologue_warps);
    tensor_warp_barrier(emitter->ir);
    ELEMENT_IF (emitter, index_below(emitter->indices, self->lane, 1))
        mbarrier_arrive(emitter->ir, prologue_barrier(self));
}

void pipeline_await_prologue(const pipeline *self)
{
    ir_builder *ir = self->at->emitter->ir;
    if (self->planned->prologue_warps)
        mbarrier_await(ir, prologue_barrier(self), u32(ir, 0));
}

static void initialise_barriers(const pipeline *self)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const pipeline_plan *planned = self->planned;
    expression is_first = index_below(emitter->indices, self->at->thread, 1);
    ELEMENT_IF (emitter, frame_unless_started(self->at, is_first)) {
        for (int i = 0; i < emitter->kernel->tensor_maps.count; i++)
            tensor_prefetch_map(ir, self->at->tensor_maps[i]);
        initialise_stages(*self);
        if (planned->epilogue_warps) {
            mbarrier_initialise(ir, staging_barrier(self, FULL), planned->warps);
            mbarrier_initialise(ir, staging_barrier(self, EMPTY), planned->epilogue_warps);
        }
        if (planned->prologue_warps)
            mbarrier_initialise(ir, prologue_barrier(self), planned->prologue_warps);
        mbarrier_publish(ir);
    }
}

/* Other blocks need only the mbarriers, which are published already. A pair for tcgen05 also shares
 * its tensor memory. */
static void meet_after_initialising(const pipeline *self)
{
    ir_builder *ir = self->at->emitter->ir;
    if (self->planned->cluster == 1) {
        frame_barrier(self->at);
    } else if (has_issuer(self->planned)) {
        tensor_cluster_barrier(ir);
    } else {
        tensor_arrive_in_cluster(ir);
        frame_barrier(self->at);
        tensor_await_cluster(ir);
    }
}

pipeline pipeline_start_ahead(const kernel_frame *at, const pipeline_plan *planned)
{
    element_emitter *emitter = at->emitter;
    pipeline self = {at,
                     planned,
                     emitter->indices->zero,
                     .thread = at->thread,
                     .lane = at->thread,
                     .threads = WARP_SIZE,
                     .is_producer = true};
    initialise_barriers(&self);
    tensor_warp_barrier(emitter->ir);
    self.drives_tma = as_condition(emitter, tensor_elect_lane(emitter->ir));
    return self;
}

/* Only the first warp waits for the others, so the producer is free for the block's next task. */
static void invalidate_barriers(const pipeline *self)
{
    element_emitter *emitter = self->at->emitter;
    const pipeline_plan *planned = self->planned;
    tensor_warp_barrier(emitter->ir);
    expression is_in_first_warp = index_below(emitter->indices, self->at->thread, WARP_SIZE);
    ELEMENT_IF (emitter, is_in_first_warp)
        frame_barrier(self->at);
    ELEMENT_IF (emitter, index_below(emitter->indices, is_in_first_warp, 1))
        tensor_arrive_at(emitter->ir, self->at->barrier);
    ELEMENT_IF (emitter, index_below(emitter->indices, self->at->thread, 1)) {
        invalidate_stages(*self);
        if (planned->epilogue_warps || planned->prologue_warps)
            mbarrier_invalidate(emitter->ir, staging_barrier(self, FULL));
        if (planned->epilogue_warps)
            mbarrier_invalidate(emitter->ir, staging_barrier(self, EMPTY));
    }
}

/* The warpgroups start with equal shares of the registers, and the producer hands over what it can
 * spare. */
static void share_registers(const pipeline *self)
{
    enum { OF_ALL_GROUPS = 512, GRANULE = 8, FOR_MAPS = 40, FOR_COPIES = 88 };
    const pipeline_plan *planned = self->planned;
    const int groups = planned->warps / WARPGROUP_WARPS;
    const int all = self->at->emitter->kernel->threads / PRODUCER_THREADS;
    const int for_issuer = all > groups + producer_groups(planned) ? FOR_MAPS : 0;
    const int total = OF_ALL_GROUPS / all / GRANULE * GRANULE * all - for_issuer;
    const int producer = planned->producer_registers ? planned->producer_registers
                         : has_any_copies(planned)   ? FOR_COPIES
                                                     : FOR_MAPS;
    if (groups > 1 && !self->at->is_task)
        tensor_set_registers(self->at->emitter->ir,
                             self->is_issuer     ? for_issuer
                             : self->is_producer ? producer
                                                 : (total - producer_groups(planned) * producer) /
                                                       groups / GRANULE * GRANULE,
                             !self->is_producer);
}

static int active_producers(const pipeline_plan *planned)
{
    if (planned->copy_warps)
        return planned->copy_warps * WARP_SIZE;
    return !planned->has_producer ? 0 : has_any_copies(planned) ? PRODUCER_THREADS : WARP_SIZE;
}

/* One of the producer's first warp, or of that of each team of copy warps. */
static expression elect_thread(const pipeline *self, ir_value warp)
{
    ir_builder *ir = self->at->emitter->ir;
    ir_value is_elected = tensor_elect_lane(ir);
    const ir_value in_team = masked(ir, plus(ir, warp, -self->planned->warps),
                                    team_threads(self->planned) / WARP_SIZE - 1);
    if (active_producers(self->planned) > WARP_SIZE)
        is_elected = ir_and(ir, is(ir, in_team, HLO_EQ, 0), is_elected);
    return as_condition(self->at->emitter, is_elected);
}

static void run_producer(pipeline *self, ir_value warp, void (*emit)(pipeline *self, void *context),
                         void *context)
{
    element_emitter *emitter = self->at->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const int first = self->planned->warps, count = active_producers(self->planned) / WARP_SIZE;
    self->is_producer = true;
    self->threads = PRODUCER_THREADS;
    self->thread = index_modulo(indices, self->at->thread,
                                (int64_t)producer_groups(self->planned) * PRODUCER_THREADS);
    if (self->planned->copy_warps)
        self->warp = element_variable(emitter, plus(ir, warp, -first), count);
    if (!has_issuer(self->planned))
        share_registers(self);
    ELEMENT_IF (emitter, as_condition(emitter, is(ir, warp, HLO_LT, first + count))) {
        self->drives_tma = self->planned->elects_lane ? elect_thread(self, warp)
                                                      : index_below(indices, self->thread, 1);
        emit(self, context);
        if (self->planned->cluster > 1 && !has_issuer(self->planned))
            await_all_releases(self);
    }
    finish_feeding(self);
}

/* The issuer is the warp after the producer's. In a pair, only the first block's works. */
static void run_producer_and_issuer(pipeline *self, ir_value warp,
                                    void (*emit)(pipeline *self, void *context), void *context)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const pipeline_plan *planned = self->planned;
    const int number = planned->warps + active_producers(planned) / WARP_SIZE;
    const bool has_own_group = number % WARPGROUP_WARPS == 0;
    pipeline issuer = pipeline_beside(self, planned);
    issuer.is_issuer = issuer.is_producer = true;
    issuer.thread = issuer.lane;
    issuer.threads = WARP_SIZE;
    self->is_producer = true;
    if (!has_own_group)
        share_registers(self);
    ir_branch roles = ir_begin_if(ir, is(ir, warp, HLO_GE, number));
    element_begin_scope(emitter);
    if (has_own_group)
        share_registers(&issuer);
    expression is_issuer = as_condition(emitter, is(ir, warp, HLO_EQ, number));
    ELEMENT_IF (emitter, index_both(emitter->indices, is_issuer,
                                    index_below(emitter->indices, self->rank, 1)))
        emit(&issuer, context);
    element_end_scope(emitter);
    ir_else(ir, &roles);
    element_begin_scope(emitter);
    if (has_own_group)
        share_registers(self);
    run_producer(self, warp, emit, context);
    element_end_scope(emitter);
    ir_end_if(ir, &roles);
}

static void run_multipliers(pipeline *self, ir_value warp,
                            void (*emit)(pipeline *self, void *context), void *context)
{
    element_emitter *emitter = self->at->emitter;
    self->is_producer = false;
    self->threads = self->planned->warps * WARP_SIZE;
    self->thread =
        element_variable(emitter, element_index(emitter, self->at->thread), self->threads);
    self->warp = element_variable(emitter, warp, self->planned->warps);
    if (self->planned->has_producer)
        share_registers(self);
    emit(self, context);
}

/* The epilogue or prologue warps, which follow the producer's. */
static void run_spare_warps(pipeline self, ir_value warp,
                            void (*emit)(pipeline *self, void *context), void *context)
{
    element_emitter *emitter = self.at->emitter;
    const int count = self.planned->epilogue_warps + self.planned->prologue_warps;
    const int first = self.planned->warps + 1;
    ELEMENT_IF (emitter, as_condition(emitter, is(emitter->ir, warp, HLO_GE, first))) {
        self.is_producer = false;
        self.is_epilogue_warp = self.planned->epilogue_warps;
        self.is_prologue_warp = self.planned->prologue_warps;
        self.warp = element_variable(emitter, plus(emitter->ir, warp, -first), count);
        self.threads = count * WARP_SIZE;
        self.thread = index_combine(emitter->indices, WARP_SIZE, self.warp, self.lane);
        emit(&self, context);
    }
}

void pipeline_run(const kernel_frame *at, const pipeline_plan *planned,
                  void (*emit)(pipeline *self, void *context), void *context)
{
    element_emitter *emitter = at->emitter;
    ir_builder *ir = emitter->ir;
    pipeline self = {at, planned, index_modulo(emitter->indices, at->block, planned->cluster)};
    const ir_value thread = element_index(emitter, at->thread);
    self.lane = element_variable(emitter, masked(ir, thread, WARP_SIZE - 1), WARP_SIZE);
    ir_value warp = ir_divide(ir, thread, like(ir, thread, WARP_SIZE));
    gpu_use_all_registers(ir);
    if (!planned->has_producer) {
        frame_await(at);
        run_multipliers(&self, warp, emit, context);
        return;
    }

    /* After a shuffle ptxas knows that the lanes agree, and keeps descriptors in uniform registers.
     */
    warp = gpu_shuffle_from(ir, warp, like(ir, warp, 0));
    self.taken = ir_local(ir, like(ir, warp, 0));
    self.handed = ir_local(ir, like(ir, warp, 0));
    gpu_align_shared_memory(ir, PANEL_ALIGNMENT);
    if (has_issuer(planned))
        tensor_memory_allocate(&self, warp);
    initialise_barriers(&self);
    meet_after_initialising(&self);
    if (has_issuer(planned))
        self.tensor_memory = tensor_memory_start(&self);
    if (planned->prologue_warps)
        defer_prologue(at);
    frame_await(at);
    ir_branch roles = ir_begin_if(ir, is(ir, warp, HLO_GE, planned->warps));
    element_begin_scope(emitter);
    if (has_issuer(planned))
        run_producer_and_issuer(&self, warp, emit, context);
    else
        run_producer(&self, warp, emit, context);
    if (planned->epilogue_warps || planned->prologue_warps)
        run_spare_warps(self, warp, emit, context);
    element_end_scope(emitter);
    ir_else(ir, &roles);
    element_begin_scope(emitter);
    run_multipliers(&self, warp, emit, context);
    element_end_scope(emitter);
    ir_end_if(ir, &roles);

    /* One lane of a cluster's producer outlasts the others. Unless they meet again, ptxas keeps few
     * counters and descriptors in uniform registers, and epilogue warps need the issue slots. */
    if (planned->cluster > 1)
        tensor_set_cluster(ir, planned->cluster);
    if (has_issuer(planned))
        tensor_memory_free(&self, warp);
    else if (planned->cluster > 1 && planned->epilogue_warps)
        tensor_warp_barrier(ir);
    else if (at->is_task)
        invalidate_barriers(&self);
}

/* After a vote ptxas knows that the lanes agree. Otherwise each shuffle that depends on the answer
 * gets a second, slow form, for lanes that have parted. */
ir_value pipeline_any(const pipeline *self, ir_value condition)
{
    enum { VOTING_BARRIER = 2 };
    ir_builder *ir = self->at->emitter->ir;
    assert(!self->planned->has_producer || copy_lag(self->planned) == 0);
    const int threads = self->planned->warps * WARP_SIZE + active_producers(self->planned) +
                        has_issuer(self->planned) * WARP_SIZE;
    const block_barrier active = {u32(ir, VOTING_BARRIER), threads};
    const ir_value any = self->planned->has_producer ? tensor_any_thread(ir, condition, active)
                                                     : frame_any_thread(self->at, condition);
    return is(ir, sync_ballot(ir, any), HLO_NE, 0);
}
