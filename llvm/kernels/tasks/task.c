/* One task: its inner kernel's body in each slot, on the row's arrays.
 *
 * Where the slots' shared memory is in two halves, a GEMM with a producer has a head start. A warp
 * that the block's task before it can spare initialises its mbarriers and asks for its first stages
 * of weights, in the half that is free:
 *
 *     half 0    task 1: steps | epilogue           task 3: weights ... | wait | steps
 *     half 1         task 2: weights ... | wait | steps | epilogue
 *
 * Every worker can tell from the block's last task whether that has happened. */
#include "llvm/kernels/tasks/interpreter.h"
#include "llvm/sync.h"
#include "llvm/tensor.h"

_Static_assert((int)FIRST_SLOT_BARRIER < (int)FIRST_TURN_BARRIER,
               "a specialised kernel has the first slot, and takes turns at barriers of its own");

/* The task at hand. */
typedef struct {
    const interpreter *owner;
    const ir_value *row;
    ir_value number;
    task_poll poll;
} task;

/* Its body in one slot. */
typedef struct {
    const task *whole;
    const task_body *body;
    LLVMValueRef *pointers;      /* as the body has them */
    const LLVMValueRef *sources; /* as the row has them */
    element_emitter *emitter;
} slot_body;

/* Staged weights */

/* A page has only a run of each line, so its lines are nearer together than the array's. */
static const index_expression *offset_in_page(void *context, LLVMValueRef array,
                                              const index_expression *offset)
{
    const slot_body *self = context;
    index_context *indices = self->emitter->indices;
    const hlo_computation *fusion = self->body->kernel->layout->problem.computation;
    FOR_EACH (staged, &self->body->staged) {
        if (self->pointers[staged->operand] != array || staged->box.line_count == 1)
            continue;
        const int bytes = hlo_type_bytes(hlo_type_of(fusion->parameters.items[staged->operand]));
        const int64_t line = staged->box.line_bytes / bytes;
        const index_expression *along = index_modulo(indices, offset, line);
        return index_combine(indices, staged->box.along.extent / bytes,
                             index_divide(indices, offset, line), along);
    }
    return offset;
}

/* Each staged array is given the start that it would have, if all of it were in shared memory as
 * the present piece is. */
static void point_at_page(const slot_body *self)
{
    const interpreter *owner = self->whole->owner;
    ir_builder *ir = owner->ir;
    LLVMValueRef page = present_page(owner);
    FOR_EACH (staged, &self->body->staged) {
        const box_axis down = staged->box.down, along = staged->box.along;
        const ir_value by_task = times(ir, self->whole->number,
                                       (double)(down.block_step * along.extent + along.block_step));
        const ir_value by_piece = times(ir, ir_get(ir, owner->pieces_done),
                                        (double)(down.trip_step * along.extent + along.trip_step));
        const ir_value back =
            ir_subtract(ir, u32(ir, staged->page_offset), ir_add(ir, by_task, by_piece));
        LLVMValueRef offset = ir_reinterpret(ir, back, HLO_S32).llvm;
        self->pointers[staged->operand] =
            LLVMBuildGEP2(ir->builder, LLVMInt8TypeInContext(ir->context), page, &offset, 1, "");
    }
}

static void begin_trip(const kernel_frame *at, const void *context, const index_expression *trip)
{
    const slot_body *self = context;
    index_context *indices = at->emitter->indices;
    const index_expression *is_first =
        index_below(indices, index_modulo(indices, trip, self->body->piece_trips), 1);
    const index_expression *is_later =
        index_below(indices, index_affine(indices, 1, trip, -1), trip->high);
    ELEMENT_IF (at->emitter, index_both(indices, is_first, is_later)) {
        give_page_back(self->whole->owner);
        take_page(self->whole->owner);
    }
    point_at_page(self);
}

static void copy_vectors_in(const slot_body *self, const kernel_frame *at)
{
    ir_builder *ir = at->emitter->ir;
    const ir_value first = times(ir, element_index(at->emitter, at->thread), WIDEST_ACCESS_BYTES);
    const ir_value step = u32(ir, (int64_t)self->body->kernel->threads * WIDEST_ACCESS_BYTES);
    FOR_EACH (copied, &self->body->copied)
        IR_FOR (ir, byte, first, u32(ir, copied->bytes), step) {
            byte.unroll = 1;
            LLVMValueRef to =
                gpu_element_address(ir, self->pointers[copied->operand], HLO_U8, byte.counter);
            LLVMValueRef from =
                gpu_element_address(ir, self->sources[copied->operand], HLO_U8, byte.counter);
            tensor_copy(ir, to, from, WIDEST_ACCESS_BYTES, u32(ir, WIDEST_ACCESS_BYTES));
        }
    tensor_commit_copies(ir);
    tensor_await_copies(ir, 0);
    frame_barrier(at);
}

/* Tasks */

/* What TMA reads may have been written by an earlier task, whether or not this one waits for it. */
static void await_inputs(const kernel_frame *at, const void *context)
{
    const slot_body *self = context;
    if (at->wait->is_for_each_warp)
        end_waits_in_warp(&self->whole->poll);
    else
        end_waits(at, &self->whole->poll);
    if (self->body->kernel->tensor_maps.count)
        tensor_publish_global(at->emitter->ir);
    if (self->body->copied.count && frame_is_early(at))
        copy_vectors_in(self, at);
    if (self->body->pieces)
        take_page(self->whole->owner);
}

/* A row has the pointers of its launch, which may have had scratch memory, and then its maps. A
 * kernel with maps keeps the configuration of its launch. */
static LLVMValueRef *fetch_pointers(arena *memory, const task *self, const plan_kernel *inner)
{
    const interpreter *owner = self->owner;
    ir_builder *ir = owner->ir;
    const int count = kernel_pointer_count(inner);
    LLVMValueRef *pointers = NEW_ARRAY(memory, LLVMValueRef, count + inner->tensor_maps.count);
    for (int i = 0; i < count; i++)
        pointers[i] = pointer_of_row(owner, self->row, u32(ir, i));
    for (int i = count; i < count + inner->tensor_maps.count; i++)
        pointers[i] = gpu_table_map(ir, word_at(owner, plus(ir, self->row[TASK_POINTERS], i)));
    return pointers;
}

static const plan_kernel *kernel_in_slot(arena *memory, const task_body *body)
{
    plan_kernel *inner = COPY_ARRAY(memory, body->kernel, 1);
    inner->early_operands = COPY_ARRAY(memory, inner->early_operands, inner->operand_count);
    FOR_EACH (staged, &body->staged)
        inner->early_operands[staged->operand] = (early_operand){.is_awaited = true};
    FOR_EACH (copied, &body->copied)
        inner->early_operands[copied->operand] = (early_operand){.is_awaited = true};
    return inner;
}

/* Beside a producer, a GEMM's roles each wait when they have to. */
static frame_wait wait_of(const slot_body *self)
{
    const bool has_roles = is_gemm_with_producer(self->body->kernel);
    return (frame_wait){await_inputs, self, .is_for_each_warp = has_roles, .is_passed_on = true};
}

static ir_value has_free_half(const interpreter *self)
{
    return is(self->ir, ir_get(self->ir, self->free_half), HLO_NE, NO_FREE_HALF);
}

/* Where a slot's shared memory starts. */
static ir_value offset_of_slot(const interpreter *owner, const task_body *body, ir_value slot)
{
    ir_builder *ir = owner->ir;
    return body->has_head_start
               ? times(ir, masked(ir, ir_get(ir, owner->free_half), 1), owner->tasks->half_bytes)
               : times(ir, slot, body->slot_bytes);
}

static void run_in_slot(const task *self, const task_body *body, ir_value slot, ir_value block,
                        ir_value thread)
{
    const interpreter *owner = self->owner;
    ir_builder *ir = owner->ir;
    arena *memory = arena_create();
    const plan_kernel *inner = kernel_in_slot(memory, body);
    slot_body own = {self, body, fetch_pointers(memory, self, inner)};
    own.sources = COPY_ARRAY(memory, own.pointers, inner->operand_count);
    LLVMValueRef shared =
        gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8, offset_of_slot(owner, body, slot));
    FOR_EACH (copied, &body->copied)
        own.pointers[copied->operand] =
            gpu_element_address(ir, shared, HLO_U8, u32(ir, copied->offset));
    kernel_frame at = frame_for(memory, ir, inner, own.pointers, block, thread,
                                inner->shared_bytes ? shared : NULL);
    at.is_task = true;
    if (body->has_head_start)
        at.had_head_start = has_free_half(owner);
    if (inner->threads < owner->kernel->threads || inner->is_specialised)
        at.barrier = (block_barrier){plus(ir, slot, FIRST_SLOT_BARRIER), inner->threads};
    own.emitter = at.emitter;
    at.emitter->relocate = offset_in_page;
    at.emitter->relocation = &own;
    if (body->pieces)
        point_at_page(&own);
    const frame_stream stream = {begin_trip, &own};
    at.stream = body->pieces > 1 ? &stream : NULL;

    frame_wait wait = wait_of(&own);
    if (owner->is_grid) {
        at.wait = &wait;
        frame_prefetch_weights(&at);
    } else if (inner->tensor_maps.count) {
        sync_fence(ir); /* TMA reads through L2, and no announcement has brought stores there */
        tensor_publish_global(ir);
    }
    emit_body(&at);
    arena_destroy(memory);
}

/* Which half a task leaves to the next, and which of its warps is to start that. */
static void leave_half(const interpreter *self, const task_body *body)
{
    ir_builder *ir = self->ir;
    const ir_value own =
        body->has_head_start ? masked(ir, ir_get(ir, self->free_half), 1) : u32(ir, 0);
    ir_set(ir, self->free_half,
           body->leaves_half ? ir_subtract(ir, u32(ir, 1), own) : u32(ir, NO_FREE_HALF));
    ir_set(ir, self->spare_warp, u32(ir, body->spare_warp));
}

static void run_body(const task *self, const task_body *body)
{
    ir_builder *ir = self->owner->ir;
    const ir_value thread = gpu_fresh_thread_number(ir), threads = u32(ir, body->kernel->threads);
    const ir_value slot = body->slots == 1 ? u32(ir, 0) : ir_divide(ir, thread, threads);
    const ir_value block = ir_add(ir, times(ir, self->number, body->slots), slot);

    /* After a vote ptxas knows that the lanes agree, which it must to let wgmma overlap. */
    ir_value has_slot = is(ir, thread, HLO_LT, body->slots * body->kernel->threads);
    if (body->kernel->is_specialised)
        has_slot = is(ir, sync_ballot(ir, has_slot), HLO_NE, 0);
    IR_IF (ir, ir_and(ir, has_slot, is(ir, block, HLO_LT, (double)body->kernel->blocks)))
        run_in_slot(self, body, slot, block,
                    body->slots == 1 ? thread : ir_remainder(ir, thread, threads));
    if (self->owner->tasks->half_bytes)
        leave_half(self->owner, body);
}

/* Among the bodies from `first` to before `limit`. */
static void dispatch(const task *self, int first, int limit,
                     void (*emit)(const task *self, const task_body *body))
{
    ir_builder *ir = self->owner->ir;
    if (first + 1 == limit) {
        emit(self, &self->owner->tasks->bodies.items[first]);
        return;
    }
    const int middle = (first + limit) / 2;
    ir_branch half = ir_begin_if(ir, is(ir, self->row[TASK_BODY], HLO_LT, middle));
    dispatch(self, first, middle, emit);
    ir_else(ir, &half);
    dispatch(self, middle, limit, emit);
    ir_end_if(ir, &half);
}

void run_task(const interpreter *self, ir_value number)
{
    ir_value row[TASK_ROW_WORDS];
    read_row(self, TASK_COUNT, row);
    read_row(self, TASK_BODY, row);
    task own = {self, row, number};
    if (self->is_grid)
        own.poll = begin_waits(self, row, number);
    ir_set(self->ir, self->pieces_done, u32(self->ir, 0));
    dispatch(&own, 0, self->tasks->bodies.count, run_body);
}

/* Head starts */

static void start_body(const task *self, const task_body *body)
{
    if (!body->has_head_start)
        return;
    ir_builder *ir = self->owner->ir;
    arena *memory = arena_create();
    const plan_kernel *inner = kernel_in_slot(memory, body);
    const slot_body own = {self, body, fetch_pointers(memory, self, inner)};
    LLVMValueRef shared = gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8,
                                              offset_of_slot(self->owner, body, u32(ir, 0)));
    const ir_value lane = masked(ir, gpu_fresh_thread_number(ir), WARP_SIZE - 1);
    kernel_frame at = frame_for(memory, ir, inner, own.pointers, self->number, lane, shared);
    frame_wait wait = wait_of(&own);
    at.is_task = true;
    at.wait = &wait;
    emit_gemm_head_start(&at);
    arena_destroy(memory);
}

/* Moves on to the row of the block's next task, or to the end of the stretch. */
static ir_value find_next_task(const interpreter *self, ir_value number)
{
    ir_builder *ir = self->ir;
    ir_value row[TASK_ROW_WORDS];
    read_row(self, TASK_COUNT, row);
    const ir_variable next = ir_local(ir, ir_add(ir, number, grid_size(self)));
    IR_IF (ir, ir_compare(ir, HLO_GE, ir_get(ir, next), row[TASK_COUNT])) {
        LLVMBasicBlockRef each_row = ir_do(ir);
        ir_set(ir, self->row_number, plus(ir, ir_get(ir, self->row_number), 1));
        read_row(self, TASK_COUNT, row);
        ir_set(ir, next, first_task(self, row));
        ir_while(ir, each_row, ir_compare(ir, HLO_GE, ir_get(ir, next), row[TASK_COUNT]));
    }
    return ir_get(ir, next);
}

void start_next_task(const interpreter *self, ir_value number)
{
    ir_builder *ir = self->ir;
    const ir_value warp = ir_divide(ir, gpu_fresh_thread_number(ir), u32(ir, WARP_SIZE));
    const ir_value is_spare = ir_compare(ir, HLO_EQ, warp, ir_get(ir, self->spare_warp));
    IR_IF (ir, is(ir, sync_ballot(ir, ir_and(ir, is_spare, has_free_half(self))), HLO_NE, 0)) {
        const interpreter ahead = looking_at(self, ir_get(ir, self->row_number));
        ir_value row[TASK_ROW_WORDS];
        const task next = {&ahead, row, find_next_task(&ahead, number)};
        read_row(&ahead, TASK_COUNT, row);
        read_row(&ahead, TASK_BODY, row);
        IR_IF (ir, is(ir, row[TASK_LOADS], HLO_NE, END_OF_STRETCH))
            dispatch(&next, 0, self->tasks->bodies.count, start_body);
    }
}
