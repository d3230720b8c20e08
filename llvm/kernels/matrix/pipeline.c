#include "llvm/kernels/matrix/pipeline.h"

#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/stages.h"
#include "llvm/kernels/matrix/tensor_memory.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

static LLVMValueRef stage_base(const pipeline *self, ir_value count)
{
    ir_builder *ir = self->at->emitter->ir;
    const ir_value number = ir_remainder(ir, count, like(ir, count, self->planned->stages));
    return gpu_element_address(ir, self->at->shared, HLO_U8,
                               times(ir, number, self->planned->stage_bytes));
}

static panel_job job_for(const pipeline *self, const main_loop *sweep, int number, expression step,
                         LLVMValueRef base)
{
    index_context *indices = self->at->emitter->indices;
    const panel_plan *planned = &self->planned->panels[number];
    panel_job job = {{planned, base}, sweep->origins[number], self->thread, self->threads};
    step = find_taken_step(self->at->emitter, &sweep->taken, step);
    if (planned->steps_along_lines)
        job.origin.line = index_combine(indices, planned->lines, step, job.origin.line);
    else
        job.origin.depth =
            index_combine(indices, planned->step_depth ? planned->step_depth : planned->depth, step,
                          job.origin.depth);
    return job;
}

static ir_loop begin_steps(element_emitter *emitter, ir_value first, ir_value limit)
{
    ir_loop loop = ir_begin_loop(emitter->ir, first, limit, like(emitter->ir, first, 1));
    loop.unroll = 1;
    element_begin_scope(emitter);
    return loop;
}

static void end_steps(element_emitter *emitter, ir_loop *loop)
{
    element_end_scope(emitter);
    ir_end_loop(emitter->ir, loop);
}

/* All warps in both roles */

/* With stages to spare, copies start after a step's products, so that those start sooner. */
static bool copies_late(const pipeline_plan *planned)
{
    return planned->stages > 2;
}

static void copy_up_to(const pipeline *self, const pipeline_step *step, double share)
{
    for (int i = 0; i < self->planned->panel_count; i++)
        if (is_filled_by(&self->planned->panels[i], LOAD_CP_ASYNC) &&
            !(self->early_panels >> i & 1))
            panel_copy_some(self->at->emitter, &step->jobs[i], step->is_wanted, step->started,
                            share);
}

void pipeline_start_copies(const pipeline *self, pipeline_step *step, int parts, int of)
{
    if (self->planned->has_producer || !copies_late(self->planned) || parts > of)
        return;
    copy_up_to(self, step, (double)parts / of);
    step->started = (double)parts / of;
}

static void start_copies(const pipeline *self, const pipeline_step *step)
{
    if (!has_fill(self->planned, LOAD_CP_ASYNC))
        return;
    copy_up_to(self, step, 1);
    tensor_commit_copies(self->at->emitter->ir);
}

/* A step past the last repeats that one, with no copies. Nothing reads its stage, and the main loop
 * is the faster for having no branch. */
static void start_filling(pipeline *self, pipeline_step *step, ir_value number)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const main_loop *sweep = step->sweep;
    step->is_wanted = as_condition(emitter, ir_compare(ir, HLO_LT, number, sweep->limit));
    expression inside = element_variable(
        emitter, ir_minimum(ir, number, like(ir, number, (double)sweep->step_count - 1)),
        sweep->step_count);
    LLVMValueRef base = stage_base(self, number);
    for (int i = 0; i < self->planned->panel_count; i++) {
        step->jobs[i] = job_for(self, sweep, i, inside, base);
        if (is_filled_by(&self->planned->panels[i], LOAD_COMPUTED))
            step->computed[i] = panel_compute(emitter, &step->jobs[i]);
    }
    if (!copies_late(self->planned))
        start_copies(self, step);
}

static void finish_filling(const pipeline *self, const pipeline_step *step)
{
    if (copies_late(self->planned))
        start_copies(self, step);
    for (int i = 0; i < self->planned->panel_count; i++)
        if (step->computed[i])
            panel_store(self->at->emitter, &step->jobs[i], step->computed[i]);
}

/* A block keeps only the steps that it takes. */
static LLVMValueRef kept_base(const pipeline *self, const main_loop *sweep, int number,
                              ir_value step)
{
    ir_builder *ir = self->at->emitter->ir;
    const ir_value bytes =
        times(ir, ir_subtract(ir, step, sweep->first), self->planned->panels[number].bytes);
    const bool is_resident = self->planned->panels[number].fill == LOAD_RESIDENT;
    return gpu_element_address(ir, is_resident ? self->at->shared : self->at->kept, HLO_U8, bytes);
}

/* For all steps at once. The barrier of the first step shows it to the other threads. */
static void fill_kept(pipeline *self, const main_loop *sweep, int number)
{
    element_emitter *emitter = self->at->emitter;
    ELEMENT_IF (emitter, as_condition(emitter, self->at->must_fill_kept)) {
        ir_loop loop = begin_steps(emitter, sweep->first, sweep->limit);
        expression step = element_variable(emitter, loop.counter, sweep->step_count);
        const panel_job job =
            job_for(self, sweep, number, step, kept_base(self, sweep, number, loop.counter));
        pipeline_fill_own(self, job.target, job.origin);
        end_steps(emitter, &loop);
        if (job.target.planned->fill == LOAD_CP_ASYNC) {
            tensor_commit_copies(emitter->ir);
            tensor_await_copies(emitter->ir, 0);
        }
    }
}

/* These join the group of the first step's other copies. */
static void copy_early(const pipeline *self, const main_loop *sweep)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    ir_loop loop = begin_steps(
        emitter, sweep->first,
        ir_minimum(ir, sweep->limit, plus(ir, sweep->first, self->planned->stages - 1)));
    expression step = element_variable(emitter, loop.counter, sweep->step_count);
    for (int i = 0; i < self->planned->panel_count; i++) {
        const panel_job job = job_for(self, sweep, i, step, stage_base(self, loop.counter));
        if (self->early_panels >> i & 1)
            panel_copy(emitter, &job, emitter->indices->one);
    }
    end_steps(emitter, &loop);
}

static void begin_together(pipeline *self, pipeline_step *step)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const main_loop *sweep = step->sweep;
    const int ahead = self->planned->stages - 1;
    for (int i = 0; i < self->planned->panel_count; i++)
        if (self->planned->panels[i].is_kept)
            fill_kept(self, sweep, i);
    ir_loop early = begin_steps(emitter, sweep->first, plus(ir, sweep->first, ahead));
    start_filling(self, step, early.counter);
    finish_filling(self, step);
    end_steps(emitter, &early);
    self->early_panels = 0;

    step->loop = begin_steps(emitter, sweep->first, sweep->limit);
    if (has_fill(self->planned, LOAD_CP_ASYNC))
        tensor_await_copies(ir, ahead - 1);
    frame_barrier(self->at);
    start_filling(self, step, plus(ir, step->loop.counter, ahead));
    step->base = stage_base(self, step->loop.counter);
}

/* With a producer */

LLVMValueRef stage_barrier(const pipeline *self, stage_state state, ir_value count)
{
    ir_builder *ir = self->at->emitter->ir;
    const pipeline_plan *planned = self->planned;
    const ir_value number = ir_remainder(ir, count, like(ir, count, planned->stages));
    const int first = planned->barrier_offset + (int)state * planned->stages * BARRIER_BYTES;
    return gpu_element_address(ir, self->at->shared, HLO_U8,
                               plus(ir, times(ir, number, BARRIER_BYTES), first));
}

/* A new barrier counts as having completed a phase of odd parity, so each stage starts empty. */
void await_stage(const pipeline *self, stage_state state, ir_value count)
{
    ir_builder *ir = self->at->emitter->ir;
    const ir_value lap = ir_divide(ir, count, like(ir, count, self->planned->stages));
    const ir_value parity = masked(ir, plus(ir, lap, state == EMPTY), 1);
    mbarrier_await(ir, stage_barrier(self, state, count), parity);
    if (self->is_issuer && has_fill(self->planned, LOAD_CP_ASYNC))
        tensor_publish_shared(ir);
}

static void release_stage(const pipeline *self, ir_value count)
{
    element_emitter *emitter = self->at->emitter;
    LLVMValueRef barrier = stage_barrier(self, EMPTY, count);
    if (self->is_issuer) {
        tcgen05_commit(emitter->ir, self->planned->cluster, barrier);
        return;
    }
    tensor_warp_barrier(emitter->ir);
    expression arrives = index_below(emitter->indices, self->lane, self->planned->cluster);
    if (self->planned->cluster == 1)
        mbarrier_arrive_if(emitter->ir, barrier, element_condition(emitter, arrives));
    else
        ELEMENT_IF (emitter, arrives)
            mbarrier_arrive_in_block(emitter->ir, barrier, element_index(emitter, self->lane));
}

void pipeline_await(const pipeline *self)
{
    await_stage(self, FULL, ir_get(self->at->emitter->ir, self->taken));
}

void pipeline_advance(pipeline *self)
{
    ir_builder *ir = self->at->emitter->ir;
    ir_set(ir, self->taken, plus(ir, ir_get(ir, self->taken), 1));
}

void pipeline_take(pipeline *self)
{
    pipeline_await(self);
    pipeline_advance(self);
}

LLVMValueRef pipeline_stage(const pipeline *self, int age)
{
    ir_builder *ir = self->at->emitter->ir;
    return stage_base(self, plus(ir, ir_get(ir, self->taken), -age));
}

void pipeline_release(pipeline *self, int age)
{
    ir_builder *ir = self->at->emitter->ir;
    release_stage(self, plus(ir, ir_get(ir, self->taken), -age));
}

void pipeline_release_last(pipeline *self)
{
    pipeline_release(self, 1);
}

pipeline pipeline_beside(const pipeline *self, const pipeline_plan *planned)
{
    ir_builder *ir = self->at->emitter->ir;
    pipeline other = *self;
    other.planned = planned;
    other.taken = ir_local(ir, ir_integer(ir, HLO_U32, 0));
    return other;
}

static void load_some_panels(const pipeline *self, const panel_job *jobs, LLVMValueRef barrier,
                             unsigned panels)
{
    for (int i = 0; i < self->planned->panel_count; i++)
        if (self->planned->panels[i].fill == LOAD_TMA && panels >> i & 1)
            panel_load(self->at, &jobs[i], self->rank, barrier);
}

void load_mapped_panels(const pipeline *self, const panel_job *jobs, ir_value count,
                        unsigned panels)
{
    LLVMValueRef barrier = stage_barrier(self, FULL, count);
    int bytes = 0;
    for (int i = 0; i < self->planned->panel_count; i++) {
        const panel_plan *planned = &self->planned->panels[i];
        if (planned->fill == LOAD_TMA && panels >> i & 1)
            bytes += planned->lines * planned->depth * hlo_type_bytes(planned->type);
    }
    element_emitter *emitter = self->at->emitter;
    const int blocks = self->planned->panels->is_paired ? 2 : 1; /* whose bytes the first expects */
    ELEMENT_IF (emitter, index_below(emitter->indices,
                                     index_modulo(emitter->indices, self->rank, blocks), 1))
        mbarrier_arrive_expecting(emitter->ir, barrier, blocks * bytes);
    if (self->early_panels)
        ELEMENT_IF (emitter, as_condition(emitter, ir_compare(emitter->ir, HLO_GE, count,
                                                              self->early_steps)))
            load_some_panels(self, jobs, barrier, panels & self->early_panels);
    load_some_panels(self, jobs, barrier, panels & ~self->early_panels);
}

/* The bytes may arrive before the barrier expects them. Its phase cannot end until the producer has
 * arrived too, which it does when it loads the step's other panels. */
void pipeline_feed_early(pipeline *self, const main_loop *sweep, unsigned panels)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    self->early_panels = panels;
    if (!self->planned->has_producer) {
        copy_early(self, sweep);
        return;
    }
    const ir_value limit =
        ir_minimum(ir, sweep->limit, plus(ir, sweep->first, self->planned->stages));
    self->early_steps = ir_subtract(ir, limit, sweep->first);
    ELEMENT_IF (emitter, frame_unless_started(self->at, self->drives_tma)) {
        ir_loop loop = begin_steps(emitter, sweep->first, limit);
        expression step = element_variable(emitter, loop.counter, sweep->step_count);
        const ir_value count = ir_subtract(ir, loop.counter, sweep->first);
        panel_job jobs[MAX_PIPELINE_PANELS];
        for (int i = 0; i < self->planned->panel_count; i++)
            jobs[i] = job_for(self, sweep, i, step, stage_base(self, count));
        load_some_panels(self, jobs, stage_barrier(self, FULL, count), panels);
        end_steps(emitter, &loop);
    }
}

static void load_missing_panels(const pipeline *self, const main_loop *sweep, const panel_job *jobs,
                                ir_value count)
{
    element_emitter *emitter = self->at->emitter;
    expression has_columns = sweep->has_columns ? sweep->has_columns : emitter->indices->zero;
    if (sweep->has_columns)
        ELEMENT_IF (emitter, has_columns)
            load_mapped_panels(self, jobs, count, 1);
    ELEMENT_IF (emitter, index_below(emitter->indices, has_columns, 1))
        load_mapped_panels(self, jobs, count, ~0u);
}

static bool rounds_in_place(const pipeline_plan *planned)
{
    for (int i = 0; i < planned->panel_count; i++)
        if (planned->panels[i].rounding == ROUNDED_IN_PLACE)
            return true;
    return false;
}

/* A producer that has to round its copies waits for them, and announces them this many steps after
 * it starts them. Any later, and it could be waiting for an empty stage while the others wait for
 * that announcement. */
int copy_lag(const pipeline_plan *planned)
{
    return !rounds_in_place(planned) || planned->stages < 4 ? 0 : planned->stages / 2;
}

static void round_and_announce(const pipeline *self, int lag)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value taken = ir_get(ir, self->taken), arrived = plus(ir, taken, -1 - lag);
    tensor_await_copies(ir, lag);
    ELEMENT_IF (emitter, as_condition(emitter, is(ir, taken, HLO_GT, lag))) {
        for (int i = 0; i < self->planned->panel_count; i++) {
            const panel copied = {&self->planned->panels[i], stage_base(self, arrived)};
            if (copied.planned->rounding == ROUNDED_IN_PLACE)
                panel_round_copies(emitter, &(panel_job){copied, .thread = self->thread,
                                                         .threads = self->threads});
        }
        tensor_publish_shared(ir);
        mbarrier_arrive(ir, stage_barrier(self, FULL, arrived));
    }
}

static void feed_step(const pipeline *self, const main_loop *sweep, const panel_job *jobs,
                      ir_value count)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const pipeline_plan *planned = self->planned;
    await_stage(self, EMPTY, count);
    if (has_fill(planned, LOAD_TMA))
        ELEMENT_IF (emitter,
                    has_fill(planned, LOAD_CP_ASYNC) ? self->drives_tma : emitter->indices->one)
            load_missing_panels(self, sweep, jobs, count);
    for (int i = 0; i < planned->panel_count; i++)
        if (planned->panels[i].fill == LOAD_CP_ASYNC)
            panel_copy(emitter, &jobs[i], index_constant(emitter->indices, 1));
    if (rounds_in_place(planned)) {
        tensor_commit_copies(ir);
        round_and_announce(self, copy_lag(planned));
    } else if (has_fill(planned, LOAD_CP_ASYNC)) {
        /* No proxy fence stands between cp.async and wgmma, as none does in CUTLASS or Triton. It
         * would be a MEMBAR, which may wait for the copies of all the later stages. */
        mbarrier_arrive_after_copies(ir, stage_barrier(self, FULL, count));
    }
}

static void feed_steps(pipeline *self, const main_loop *sweep)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    const pipeline_plan *planned = self->planned;
    ir_loop loop = begin_steps(emitter, sweep->first, sweep->limit);
    expression step = element_variable(emitter, loop.counter, sweep->step_count);
    const ir_value count = ir_get(ir, self->taken);
    ir_set(ir, self->taken, plus(ir, count, 1));
    LLVMValueRef base = stage_base(self, count);
    panel_job jobs[MAX_PIPELINE_PANELS];
    for (int i = 0; i < planned->panel_count; i++)
        jobs[i] = job_for(self, sweep, i, step, base);
    if (planned->copy_warps)
        feed_step_by_copy_warps(self, jobs, count);
    else
        feed_step(self, sweep, jobs, count);
    end_steps(emitter, &loop);
}

/* One thread drives TMA. No other may wait on the stages unless it helps to fill them,
 * or it could fall a whole lap behind. */
void pipeline_feed(pipeline *self, const main_loop *sweep)
{
    element_emitter *emitter = self->at->emitter;
    const bool all_fill = self->planned->copy_warps || has_fill(self->planned, LOAD_CP_ASYNC);
    ELEMENT_IF (emitter, all_fill ? emitter->indices->one : self->drives_tma)
        feed_steps(self, sweep);
}

void finish_feeding(const pipeline *self)
{
    element_emitter *emitter = self->at->emitter;
    for (int lag = copy_lag(self->planned) - 1; lag >= 0; lag--)
        round_and_announce(self, lag);
    if (has_any_copies(self->planned)) { /* a thread must outlast its arrivals */
        tensor_commit_copies(emitter->ir);
        tensor_await_copies(emitter->ir, 0);
    }
}

void await_all_releases(const pipeline *self)
{
    element_emitter *emitter = self->at->emitter;
    ir_builder *ir = emitter->ir;
    ELEMENT_IF (emitter, self->drives_tma) {
        const ir_value taken = ir_get(ir, self->taken);
        ir_loop loop = begin_steps(emitter, taken, plus(ir, taken, self->planned->stages));
        await_stage(self, EMPTY, loop.counter);
        end_steps(emitter, &loop);
    }
}

void initialise_stages(pipeline self)
{
    ir_builder *ir = self.at->emitter->ir;
    for (; self.planned; self.planned = self.planned->next) {
        const pipeline_plan *planned = self.planned;
        const int fillers = has_fill(planned, LOAD_TMA) +
                            (has_fill(planned, LOAD_CP_ASYNC) + has_fill(planned, LOAD_FETCHED)) *
                                team_threads(planned);
        for (int i = 0; i < planned->stages; i++) {
            const ir_value count = ir_integer(ir, HLO_U32, i);
            mbarrier_initialise(ir, stage_barrier(&self, FULL, count), fillers);
            mbarrier_initialise(ir, stage_barrier(&self, EMPTY, count),
                                has_issuer(planned) ? 1 : planned->warps * planned->cluster);
        }
    }
}

void invalidate_stages(pipeline self)
{
    ir_builder *ir = self.at->emitter->ir;
    for (; self.planned; self.planned = self.planned->next)
        for (int i = 0; i < self.planned->stages; i++) {
            mbarrier_invalidate(ir, stage_barrier(&self, FULL, u32(ir, i)));
            mbarrier_invalidate(ir, stage_barrier(&self, EMPTY, u32(ir, i)));
        }
}

/* Steps */

pipeline_step pipeline_begin(pipeline *self, const main_loop *sweep)
{
    element_emitter *emitter = self->at->emitter;
    pipeline_step step = {.sweep = sweep};
    if (self->planned->has_producer) {
        step.loop = begin_steps(emitter, sweep->first, sweep->limit);
        const ir_value count = ir_get(emitter->ir, self->taken);
        await_stage(self, FULL, count);
        step.base = stage_base(self, count);
    } else {
        begin_together(self, &step);
    }
    step.number = element_variable(emitter, step.loop.counter, sweep->step_count);
    return step;
}

panel pipeline_panel(const pipeline *self, const pipeline_step *step, int number)
{
    const panel_plan *planned = &self->planned->panels[number];
    return (panel){planned, planned->is_kept || planned->fill == LOAD_RESIDENT
                                ? kept_base(self, step->sweep, number, step->loop.counter)
                                : step->base};
}

void pipeline_end(pipeline *self, pipeline_step *step)
{
    ir_builder *ir = self->at->emitter->ir;
    if (self->planned->has_producer) {
        const ir_value count = ir_get(ir, self->taken);
        if (!step->sweep->overlaps_steps)
            release_stage(self, count);
        else
            IR_IF (ir, ir_compare(ir, HLO_NE, step->loop.counter, step->sweep->first))
                pipeline_release_last(self);
        ir_set(ir, self->taken, plus(ir, count, 1));
    } else {
        finish_filling(self, step);
    }
    end_steps(self->at->emitter, &step->loop);
}

void pipeline_fill_own(pipeline *self, panel target, operand_place origin)
{
    element_emitter *emitter = self->at->emitter;
    const panel_job job = {target, origin, self->thread, self->threads};
    if (target.planned->fill == LOAD_CP_ASYNC)
        panel_copy(emitter, &job, index_constant(emitter->indices, 1));
    else
        panel_compute_in_place(emitter, &job);
}

/* Where the pipeline has copies of these threads, they join its first group. */
void pipeline_await_own(pipeline *self)
{
    ir_builder *ir = self->at->emitter->ir;
    if (!self->planned->has_producer && has_fill(self->planned, LOAD_CP_ASYNC))
        return;
    tensor_commit_copies(ir);
    tensor_await_copies(ir, 0);
    if (self->planned->has_producer) {
        tensor_publish_shared(ir);
        pipeline_barrier(self);
    }
}

void pipeline_barrier(const pipeline *self)
{
    if (self->planned->has_producer)
        tensor_partial_barrier(self->at->emitter->ir, self->threads);
    else
        frame_barrier(self->at);
}

void pipeline_vacate(pipeline *self)
{
    if (!self->planned->has_producer && has_fill(self->planned, LOAD_CP_ASYNC))
        tensor_await_copies(self->at->emitter->ir, 0);
    pipeline_barrier(self);
}
