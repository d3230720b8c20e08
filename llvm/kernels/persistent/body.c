/* A persistent kernel: the same threads run all the steps of a part of the schedule.
 *
 * An inner kernel is emitted by its own kind, in a frame that makes it some block of a launch of
 * its own. A block has slots for several of those, each with its own threads, shared memory and
 * barrier, and takes the inner kernel's blocks in rounds until all are done. */
#include "llvm/kernels/persistent/body.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "schedule/persistent/kernel.h"
#include "llvm/kernels/persistent/primitives.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { MOST_KERNELS_WITH_HELD_INDICES = 128 };

typedef struct {
    const kernel_frame *at;
    ir_builder *ir;
    const persistent_kernel *kernel;
    ir_value block, thread; /* in a cluster, the block's rank there */
    ir_value *coordinates;  /* of the part, along each cut */
    LLVMValueRef *pointers; /* by buffer id */
    map *kept;              /* by `kept_offset` */
    bool only_fills;        /* inner kernels only load the weights that they keep in registers */
} kernel_emitter;

typedef struct {
    LLVMValueRef registers; /* or NULL, if they are in shared memory */
    ir_variable is_filled;  /* is that? */
} kept_weights;

static void emit_steps(const kernel_emitter *self, const plan_steps *steps);

static ir_value number(const kernel_emitter *self, int64_t value)
{
    return ir_integer(self->ir, HLO_U32, value);
}

/* Inner kernels */

/* How one emitter sees the arrays of which a part has only its share. */
typedef struct {
    const kernel_emitter *kernel;
    element_emitter *emitter;
    expression *coordinates;
} part_view;

static part_view view_of(const kernel_emitter *self, element_emitter *emitter)
{
    const loop_cuts cuts = self->kernel->cuts;
    part_view view = {self, emitter, NEW_ARRAY(emitter->memory, expression, cuts.count)};
    for (int i = 0; i < cuts.count; i++)
        view.coordinates[i] = element_variable(emitter, self->coordinates[i], cuts.items[i].size);
    return view;
}

/* From an offset in the part to one in the whole, or back. */
static expression move_offset(const part_view *view, buffer_part part, expression offset,
                              bool to_whole)
{
    index_context *indices = view->emitter->indices;
    const hlo_list whole = part.whole->sizes, own = part_sizes(indices->memory, part);
    const index_point *point = index_delinearize(indices, offset, to_whole ? own : whole);
    expression at[HLO_MAX_RANK];
    for (int i = 0; i < whole.count; i++)
        at[i] = part.cuts.items[i] < 0 ? point->items[i]
                : to_whole             ? view->coordinates[part.cuts.items[i]]
                                       : index_constant(indices, 0);
    return index_linearize(indices, index_point_of(indices, at, whole.count),
                           to_whole ? whole : own);
}

static buffer_part part_of_result(arena *memory, const persistent_kernel *kernel, int result)
{
    const hlo_shape *whole = kernel->results->elements.items[result];
    buffer_part part = {whole, hlo_list_repeat(memory, -1, whole->sizes.count)};
    for (int i = 0; i < kernel->cuts.count; i++)
        if (kernel->cuts.items[i].dimensions.items[result] >= 0)
            part.cuts =
                hlo_list_with(memory, part.cuts, kernel->cuts.items[i].dimensions.items[result], i);
    return part;
}

/* An inner kernel takes a result to be only its part, and an operand to be whole though a part is
 * kept. */
static expression relocate(void *context, LLVMValueRef array, expression offset)
{
    const part_view *view = context;
    const persistent_kernel *kernel = view->kernel->kernel;
    for (int result = 0; result < kernel->results->elements.count; result++)
        if (view->kernel->at->outputs[result] == array)
            return move_offset(view, part_of_result(view->emitter->memory, kernel, result), offset,
                               true);
    FOR_EACH (copy, &kernel->buffers)
        if ((*copy)->part.whole && view->kernel->pointers[(*copy)->id] == array)
            return move_offset(view, (*copy)->part, offset, false);
    return offset;
}

static ir_value vote(void *context, ir_value own)
{
    const kernel_emitter *self = ((const part_view *)context)->kernel;
    return any_in_grid(self->ir, self->at->counters, self->coordinates[0], self->kernel->part_count,
                       own);
}

static const kept_weights *weights_of(const kernel_emitter *self, const plan_step *step)
{
    return *MAP_SLOT(self->kept, step->device.kept_offset);
}

static kept_weights *declare_weights(const kernel_emitter *self, const plan_step *step)
{
    return *MAP_SLOT(self->kept, step->device.kept_offset) = NEW(self->kept->memory, kept_weights);
}

/* A slot has memory for each round. A grid with fewer blocks than it asked for may need more
 * rounds, which then take turns in that memory and fetch their weights each time. */
static void lend_kept_memory(const kernel_emitter *self, const plan_step *step, ir_value block,
                             ir_value stride, kernel_frame *at)
{
    ir_builder *ir = self->ir;
    const kept_weights *weights = weights_of(self, step);
    if (weights->registers) {
        at->kept = weights->registers;
        at->kept_is_private = true;
        at->must_fill_kept = ir_integer(ir, HLO_PRED, self->only_fills);
        return;
    }
    const ir_value rounds = number(self, step->device.rounds);
    ir_value place = ir_divide(ir, self->thread, number(self, step->kernel->threads));
    place = ir_multiply(ir, place, rounds);
    place = ir_add(ir, place, ir_remainder(ir, ir_divide(ir, block, stride), rounds));
    const ir_value offset = ir_multiply(ir, place, number(self, step->device.kept_bytes));
    at->kept = gpu_element_address(
        ir, bytes_on(at->emitter, self->at->shared, step->device.kept_offset), HLO_U8, offset);
    const ir_value are_enough =
        ir_compare(ir, HLO_GE, ir_multiply(ir, rounds, stride), number(self, step->kernel->blocks));
    at->must_fill_kept = ir_not(ir, ir_and(ir, ir_get(ir, weights->is_filled), are_enough));
}

static const LLVMValueRef *pointers_of(arena *memory, const kernel_emitter *self,
                                       const plan_step *step)
{
    LLVMValueRef *pointers = NEW_ARRAY(memory, LLVMValueRef, step->buffers.count);
    for (int i = 0; i < step->buffers.count; i++)
        pointers[i] = self->pointers[step->buffers.items[i]->id];
    return pointers;
}

/* What the blocks that take turns in one slot have in common. */
typedef struct {
    ir_value first, stride; /* it takes the inner kernel's blocks from `first` on, `stride` apart */
    ir_value thread;
    LLVMValueRef shared;
    block_barrier barrier;
} inner_slot;

/* On one multiprocessor, each trip of a short sum would wait for its own loads. */
static bool has_short_loops(const plan_step *step)
{
    enum { MOST_STEPS = 32, MOST_CODE_SIZE = 256 };
    const kernel_problem *problem = inner_problem(step);
    return !spans_blocks(step->device.scope) && problem->serial_depth > 0 &&
           problem->serial_depth <= MOST_STEPS && problem->code_size <= MOST_CODE_SIZE;
}

static void emit_inner_block(const kernel_emitter *self, const plan_step *step,
                             const inner_slot *own, ir_value block)
{
    arena *memory = arena_create();
    kernel_frame at = frame_for(memory, self->ir, step->kernel, pointers_of(memory, self, step),
                                block, own->thread, own->shared);
    at.barrier = own->barrier;
    if (step->device.kept_bytes)
        lend_kept_memory(self, step, block, own->stride, &at);

    part_view view = view_of(self, at.emitter);
    at.emitter->relocate = self->kernel->cuts.count ? relocate : NULL;
    at.emitter->relocation = &view;
    at.emitter->vote = vote;
    at.emitter->unrolls_loops = step->device.scope == SCOPE_THREAD || has_short_loops(step);
    (self->only_fills ? emit_row_weights : emit_body)(&at);
    arena_destroy(memory);
}

static void emit_rounds(const kernel_emitter *self, const plan_step *step, const inner_slot *own)
{
    const plan_kernel *inner = step->kernel;
    if (step->device.scope != SCOPE_GRID &&
        inner->blocks == step->device.slots * blocks_of(self->kernel, step->device.scope)) {
        emit_inner_block(self, step, own, own->first);
        return;
    }
    IR_FOR (self->ir, round, own->first, number(self, inner->blocks), own->stride) {
        round.unroll = 1;
        emit_inner_block(self, step, own, round.counter);
        if (inner->shared_bytes)
            gpu_wait_at(self->ir, own->barrier);
    }
}

static void emit_in_slots(const kernel_emitter *self, const plan_step *step)
{
    ir_builder *ir = self->ir;
    const plan_kernel *inner = step->kernel;
    const ir_value threads = number(self, inner->threads);
    const ir_value position = ir_divide(ir, self->thread, threads);
    IR_IF (ir, ir_compare(ir, HLO_LT, position, number(self, step->device.slots))) {
        inner_slot own = {.first = position, .stride = number(self, step->device.slots)};
        if (spans_blocks(step->device.scope)) {
            const ir_value blocks =
                self->kernel->cluster ? number(self, self->kernel->cluster) : gpu_block_count(ir);
            own.first = ir_add(ir, ir_multiply(ir, position, blocks), self->block);
            own.stride = ir_multiply(ir, own.stride, blocks);
        }
        if (inner->shared_bytes) {
            const int64_t bytes = round_up(inner->shared_bytes, INNER_SHARED_ALIGNMENT);
            own.shared = gpu_element_address(ir, self->at->shared, HLO_U8,
                                             ir_multiply(ir, position, number(self, bytes)));
        }
        if (inner->threads < self->kernel->threads)
            own.barrier = (block_barrier){.number = ir_add(ir, position, number(self, 1)),
                                          .threads = inner->threads};
        own.thread = ir_remainder(ir, self->thread, threads);
        emit_rounds(self, step, &own);
    }
    if (step->device.kept_bytes && !step->device.keeps_in_registers)
        ir_set(ir, weights_of(self, step)->is_filled, ir_integer(ir, HLO_PRED, true));
}

/* For all that a loop nests, and before it, so that no trip has to ask whether it is the first. */
static void fill_registers(const kernel_emitter *self, const plan_step *step)
{
    FOR_EACH (body, &step->bodies)
        FOR_EACH (inner, body)
            fill_registers(self, *inner);
    if (!step->device.keeps_in_registers || weights_of(self, step))
        return;
    declare_weights(self, step)->registers =
        private_array(self->ir, step->device.kept_bytes / step->kernel->threads);
    kernel_emitter filling = *self;
    filling.only_fills = true;
    emit_in_slots(&filling, step);
}

/* Of the parts that agree on a result, the first writes it. */
static ir_value is_writer(const kernel_emitter *self, const plan_buffer *array)
{
    ir_builder *ir = self->ir;
    ir_value is_first = ir_integer(ir, HLO_PRED, true);
    for (int i = 0; i < self->kernel->cuts.count && array->space == SPACE_RESULT; i++)
        if (self->kernel->cuts.items[i].dimensions.items[array->argument] < 0)
            is_first =
                ir_and(ir, is_first, ir_compare(ir, HLO_EQ, self->coordinates[i], number(self, 0)));
    return is_first;
}

/* The threads are spread evenly over the slice. Near the operand's end they stay inside it. */
static void emit_prefetch(const kernel_emitter *self, const plan_step *step, slice_prefetch wanted)
{
    arena *memory = arena_create();
    element_emitter *emitter =
        element_emitter_create(memory, self->ir, step->kernel, pointers_of(memory, self, step));
    index_context *indices = emitter->indices;
    const hlo_instruction *array = wanted.slice;
    const int64_t count = hlo_element_count(array->shape), threads = self->kernel->threads;
    expression own = index_affine(indices, ceiling_divide(count, threads),
                                  element_variable(emitter, self->thread, threads), 0);
    const index_point *point =
        index_delinearize(indices, index_confine(indices, own, count), hlo_sizes(array));
    for (; array->opcode != HLO_PARAMETER; array = hlo_operand(array, 0))
        point = index_reads_of(indices, array, point, NULL).items[0].point;
    expression offset =
        index_affine(indices, 1, index_linearize(indices, point, hlo_sizes(array)), wanted.ahead);
    offset = index_confine(indices, offset, hlo_element_count(array->shape));
    ELEMENT_IF (emitter, index_below(indices, own, count))
        prefetch_line(self->ir,
                      element_address(emitter, emitter->operands[array->attributes->number],
                                      hlo_type_of(array), offset));
    arena_destroy(memory);
}

static void emit_inner_kernel(const kernel_emitter *self, const plan_step *step)
{
    FOR_EACH (wanted, &step->device.prefetches)
        emit_prefetch(self, step, *wanted);
    IR_IF (self->ir, is_writer(self, LAST(&step->buffers))) {
        if (step->device.scope == SCOPE_THREAD)
            emit_rounds(self, step,
                        &(inner_slot){.first = number(self, 0),
                                      .stride = number(self, 1),
                                      .thread = number(self, 0)});
        else
            emit_in_slots(self, step);
    }
}

/* Control flow. All of a part's threads read the same decision. */

static void emit_barrier(const kernel_emitter *self, scope_level barrier)
{
    if (barrier == SCOPE_GRID)
        grid_barrier(self->ir, self->at->counters, WHOLE_BLOCK);
    else if (barrier == SCOPE_CLUSTER)
        tensor_cluster_barrier(self->ir);
    else if (barrier == SCOPE_BLOCK)
        frame_barrier(self->at);
    else if (barrier == SCOPE_WARP)
        tensor_warp_barrier(self->ir);
}

static ir_value read_decision(const kernel_emitter *self, const plan_step *step, hlo_type type)
{
    ir_value decision;
    emit_barrier(self, step->device.barrier);
    gpu_load(self->ir, self->pointers[step->buffers.items[0]->id], type, 1, false, &decision);
    return decision;
}

static int count_inner_kernels(const plan_steps *steps)
{
    int count = 0;
    FOR_EACH (step, steps) {
        count += (*step)->kernel && (*step)->device.scope != SCOPE_THREAD;
        FOR_EACH (body, &(*step)->bodies)
            count += count_inner_kernels(body);
    }
    return count;
}

/* A thread's indices are made before the loop and held, unless they are too many for registers. */
static void emit_trip(const kernel_emitter *self, const plan_steps *body)
{
    kernel_emitter trip = *self;
    if (count_inner_kernels(body) > MOST_KERNELS_WITH_HELD_INDICES)
        trip.thread = gpu_fresh_thread_number(self->ir);
    emit_steps(&trip, body);
}

static void emit_repeat(const kernel_emitter *self, const plan_step *step)
{
    ir_builder *ir = self->ir;
    const hlo_type type = step->trip_count <= INT32_MAX ? HLO_U32 : HLO_U64;
    IR_FOR (ir, trip, ir_integer(ir, type, 0), ir_integer(ir, type, step->trip_count),
            ir_integer(ir, type, 1)) {
        trip.unroll = (int)maximum(step->device.unroll, 1);
        emit_trip(self, &step->bodies.items[0]);
    }
}

static void emit_while(const kernel_emitter *self, const plan_step *step)
{
    ir_builder *ir = self->ir;
    LLVMBasicBlockRef test = LLVMAppendBasicBlockInContext(ir->context, ir->function, "while");
    LLVMBuildBr(ir->builder, test);
    LLVMPositionBuilderAtEnd(ir->builder, test);
    emit_steps(self, &step->bodies.items[0]);
    IR_IF (ir, read_decision(self, step, HLO_PRED)) {
        emit_trip(self, &step->bodies.items[1]);
        LLVMBuildBr(ir->builder, test);
    }
}

static void emit_choice(const kernel_emitter *self, const plan_step *step, ir_value choice,
                        int first)
{
    ir_builder *ir = self->ir;
    if (first == step->bodies.count - 1) {
        emit_steps(self, &LAST(&step->bodies));
        return;
    }
    ir_branch branch = ir_begin_if(ir, ir_compare(ir, HLO_EQ, choice, number(self, first)));
    emit_steps(self, &step->bodies.items[first]);
    ir_else(ir, &branch);
    emit_choice(self, step, choice, first + 1);
    ir_end_if(ir, &branch);
}

static void emit_steps(const kernel_emitter *self, const plan_steps *steps)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        emit_barrier(self, step->device.entry_barrier);
        if (plan_step_is_loop(step))
            fill_registers(self, step);
        if (step->kind == STEP_REPEAT) {
            emit_repeat(self, step);
        } else if (step->kind == STEP_WHILE) {
            emit_while(self, step);
        } else if (step->kind == STEP_CHOOSE) {
            emit_choice(self, step, read_decision(self, step, HLO_U32), 0);
        } else {
            emit_barrier(self, step->device.barrier);
            emit_inner_kernel(self, step);
        }
    }
}

/* The whole kernel */

static LLVMValueRef locate_array(const kernel_emitter *self, const plan_buffer *array,
                                 ir_value part)
{
    ir_builder *ir = self->ir;
    const kernel_frame *at = self->at;
    switch (array->space) {
    case SPACE_SHARED: return bytes_on(at->emitter, at->shared, array->offset);
    case SPACE_OPERAND: return at->emitter->operands[array->argument];
    case SPACE_RESULT: return at->outputs[array->argument];
    case SPACE_COUNTERS: return bytes_on(at->emitter, at->counters, array->offset);
    case SPACE_SCRATCH:
        part = ir_resize(ir, part, HLO_S64);
        part = ir_multiply(ir, part, ir_integer(ir, HLO_S64, self->kernel->scratch_bytes));
        return bytes_on(at->emitter, gpu_element_address(ir, at->scratch, HLO_U8, part),
                        array->offset);
    default: break;
    }
    LLVMValueRef own = private_array(ir, array->bytes);
    if (array->space == SPACE_COORDINATE)
        gpu_store(ir, own, &self->coordinates[array->argument], 1);
    return own;
}

/* Shared memory is filled by the first trip that needs it, in any loop. */
static void declare_kept_tiles(const kernel_emitter *self, const plan_steps *steps)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        FOR_EACH (body, &step->bodies)
            declare_kept_tiles(self, body);
        if (step->device.kept_bytes && !step->device.keeps_in_registers && !weights_of(self, step))
            declare_weights(self, step)->is_filled =
                ir_local(self->ir, ir_integer(self->ir, HLO_PRED, false));
    }
}

/* The bytes in each unbroken run of a part. */
static int64_t run_bytes(const plan_buffer *copy)
{
    const buffer_part part = copy->part;
    if (!part.whole)
        return copy->bytes;
    int64_t bytes = hlo_type_bytes(part.whole->type);
    for (int i = part.cuts.count - 1; part.cuts.items[i] < 0; i--)
        bytes *= part.whole->sizes.items[i];
    return bytes;
}

static void copy_operand(const kernel_emitter *self, const plan_buffer *copy)
{
    enum { COPIES_IN_FLIGHT = 8 };
    ir_builder *ir = self->ir;
    element_emitter *emitter = self->at->emitter;
    index_context *indices = emitter->indices;
    const hlo_type type = copy->part.whole  ? copy->part.whole->type
                          : copy->bytes % 4 ? HLO_U8
                                            : HLO_U32;
    const int width =
        (int)common_divisor(run_bytes(copy), WIDEST_ACCESS_BYTES) / hlo_type_bytes(type);
    const int64_t runs = copy->bytes / hlo_type_bytes(type) / width;
    const int64_t threads = self->kernel->threads, rounds = ceiling_divide(runs, threads);
    const int at_once = (int)minimum(rounds, COPIES_IN_FLIGHT);
    ELEMENT_FOR (emitter, loop, ceiling_divide(rounds, at_once)) {
        const part_view view = view_of(self, emitter);
        expression first = index_combine(indices, threads * at_once, loop.trip, self->at->thread);
        ir_value values[COPIES_IN_FLIGHT][WIDEST_ACCESS_BYTES];
        expression to[COPIES_IN_FLIGHT];
        for (int i = 0; i < at_once; i++) {
            expression run = index_affine(indices, 1, first, i * threads);
            to[i] = index_affine(indices, width, index_confine(indices, run, runs), 0);
            expression from =
                copy->part.whole ? move_offset(&view, copy->part, to[i], true) : to[i];
            gpu_load(ir, element_address(emitter, self->pointers[copy->original->id], type, from),
                     type, width, true, values[i]);
        }
        for (int i = 0; i < at_once; i++)
            ELEMENT_IF (emitter, index_below(indices, first, runs - i * threads))
                gpu_store(ir, element_address(emitter, self->pointers[copy->id], type, to[i]),
                          values[i], width);
    }
}

static void copy_operands(const kernel_emitter *self)
{
    bool has_copied = false;
    FOR_EACH (array, &self->kernel->buffers)
        if ((*array)->original) {
            copy_operand(self, *array);
            has_copied = true;
        }
    if (has_copied)
        frame_barrier(self->at);
}

void emit_persistent_body(const kernel_frame *launched)
{
    kernel_frame own = *launched, *at = &own;
    if (at->shared && target_has(at->emitter->ir->target, FEATURE_CLUSTER_BARRIER))
        at->shared = held_in_register(at->emitter->ir, at->shared);
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const persistent_kernel *kernel = emitter->kernel->persistent;
    kernel_emitter self = {at,
                           emitter->ir,
                           kernel,
                           .coordinates = NEW_ARRAY(emitter->memory, ir_value, kernel->cuts.count),
                           .pointers =
                               NEW_ARRAY(emitter->memory, LLVMValueRef, kernel->buffers.count),
                           .kept = &(map){.memory = emitter->memory}};
    gpu_fit_blocks(emitter->ir, kernel->least_resident);
    if (kernel->cluster)
        tensor_set_cluster(emitter->ir, kernel->cluster);
    const int64_t blocks = blocks_of(kernel, kernel->scope);
    self.block = element_index(emitter, kernel->cluster ? index_modulo(indices, at->block, blocks)
                                                        : at->block);
    self.thread = element_index(emitter, at->thread);
    expression part = kernel->scope == SCOPE_THREAD
                          ? index_combine(indices, kernel->threads, at->block, at->thread)
                      : kernel->scope == SCOPE_GRID ? index_constant(indices, 0)
                                                    : index_divide(indices, at->block, blocks);
    ELEMENT_IF (emitter, index_below(indices, part, kernel->part_count)) {
        const ir_value part_number = element_index(emitter, part);
        expression rest = element_variable(emitter, part_number, kernel->part_count);
        for (int i = kernel->cuts.count - 1; i >= 0; i--) {
            const int64_t size = kernel->cuts.items[i].size;
            self.coordinates[i] = element_index(emitter, index_modulo(indices, rest, size));
            rest = index_divide(indices, rest, size);
        }
        FOR_EACH (array, &kernel->buffers)
            self.pointers[(*array)->id] = locate_array(&self, *array, part_number);
        copy_operands(&self);
        declare_kept_tiles(&self, &kernel->steps);
        emit_steps(&self, &kernel->steps);
    }
}
