/* Each block interprets the whole table:
 *
 *     for each row:
 *         for each of the row's tasks that falls to this block:
 *             each slot: start to load weights, wait for the row's counters, and run its block
 *             add 1 to this row's counter
 *
 * A row's first task falls to the block after the one that had the last of the row before. */
#include "llvm/kernels/tasks.h"

#include "schedule/tasks/kernel.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/persistent/primitives.h"
#include "llvm/sync.h"

typedef struct {
    ir_builder *ir;
    const plan_kernel *kernel;
    const task_kernel *tasks;
    bool is_grid;
    LLVMValueRef table; /* in shared memory */

    ir_variable row_number;
    ir_variable first_task; /* of the row at hand, that falls to this block */
    ir_value row[TASK_ROW_WORDS];
} interpreter;

static ir_value is_first(ir_builder *ir, ir_value number)
{
    return is(ir, number, HLO_EQ, 0);
}

static ir_value word_at(const interpreter *self, ir_value position)
{
    ir_value word;
    gpu_load(self->ir, gpu_element_address(self->ir, self->table, HLO_U32, position), HLO_U32, 1,
             false, &word);
    return word;
}

static LLVMValueRef pointer_of_row(const interpreter *self, int number)
{
    return gpu_table_entry(self->ir,
                           word_at(self, plus(self->ir, self->row[TASK_POINTERS], number)));
}

/* Counters */

static LLVMValueRef counter_of(const interpreter *self, ir_value row)
{
    ir_builder *ir = self->ir;
    LLVMValueRef counters = gpu_table_entry(ir, u32(ir, kernel_pointer_count(self->kernel) - 1));
    return gpu_element_address(ir, counters, HLO_U8, times(ir, row, TASK_COUNTER_BYTES));
}

/* One thread of the slot polls, and its barrier passes on what that acquires. */
static void await_rows(const kernel_frame *at, const void *context)
{
    const interpreter *self = context;
    ir_builder *ir = self->ir;
    ELEMENT_IF (at->emitter, index_below(at->emitter->indices, at->thread, 1)) {
        IR_FOR (ir, wait, u32(ir, 0), self->row[TASK_WAIT_COUNT], u32(ir, 1)) {
            wait.unroll = 1;
            const ir_value pair = ir_add(ir, self->row[TASK_WAITS], times(ir, wait.counter, 2));
            LLVMValueRef counter = counter_of(self, word_at(self, pair));
            const ir_value tasks = word_at(self, plus(ir, pair, 1));
            LLVMBasicBlockRef poll = ir_do(ir);
            ir_while(ir, poll, ir_compare(ir, HLO_LT, sync_load(ir, counter, HLO_U32), tasks));
        }
        sync_fence(ir);
    }
    frame_barrier(at);
}

/* The barrier also frees the slots' shared memory for the next task. */
static void end_task(const interpreter *self)
{
    ir_builder *ir = self->ir;
    gpu_wait_at(ir, WHOLE_BLOCK);
    if (!self->is_grid)
        return;
    IR_IF (ir, is_first(ir, gpu_thread_number(ir))) {
        sync_fence(ir);
        sync_fetch_add(ir, counter_of(self, ir_get(ir, self->row_number)), u32(ir, 1));
    }
}

static void await_all(const interpreter *self)
{
    if (self->is_grid)
        grid_barrier(self->ir, counter_of(self, u32(self->ir, self->tasks->row_count)));
    else
        gpu_wait_at(self->ir, WHOLE_BLOCK);
}

static void clear_counters(const interpreter *self)
{
    ir_builder *ir = self->ir;
    const ir_value zero = u32(ir, 0);
    IR_IF (ir, is_first(ir, gpu_block_number(ir)))
        IR_FOR (ir, row, gpu_thread_number(ir), u32(ir, self->tasks->row_count),
                u32(ir, self->kernel->threads)) {
            row.unroll = 1;
            gpu_store(ir, counter_of(self, row.counter), &zero, 1);
        }
}

/* Rows */

static void run_in_slot(const interpreter *self, const task_body *body, ir_value slot,
                        ir_value block, ir_value thread)
{
    ir_builder *ir = self->ir;
    const plan_kernel *inner = body->kernel;
    arena *memory = arena_create();
    LLVMValueRef *pointers = NEW_ARRAY(memory, LLVMValueRef, kernel_pointer_count(inner));
    for (int i = 0; i < kernel_pointer_count(inner); i++)
        pointers[i] = pointer_of_row(self, i);
    LLVMValueRef shared = gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8,
                                              times(ir, slot, (double)slot_shared_bytes(inner)));
    kernel_frame at =
        frame_for(memory, ir, inner, pointers, block, thread, inner->shared_bytes ? shared : NULL);
    if (inner->threads < self->kernel->threads)
        at.barrier = (block_barrier){plus(ir, slot, FIRST_SLOT_BARRIER), inner->threads};
    frame_wait wait = {.emit = await_rows, .context = self};
    if (self->is_grid) {
        at.wait = &wait;
        frame_prefetch_weights(&at);
    }
    emit_body(&at);
    arena_destroy(memory);
}

static void run_inner_kernel(const interpreter *self, const task_body *body)
{
    ir_builder *ir = self->ir;
    const ir_value blocks = self->is_grid ? gpu_block_count(ir) : u32(ir, 1);
    const ir_value tasks = u32(ir, body->tasks), threads = u32(ir, body->kernel->threads);
    const ir_value first = self->is_grid ? ir_get(ir, self->first_task) : u32(ir, 0);
    IR_FOR (ir, task, first, tasks, blocks) {
        task.unroll = 1;
        const ir_value thread = gpu_fresh_thread_number(ir), slot = ir_divide(ir, thread, threads);
        const ir_value block = ir_add(ir, times(ir, task.counter, body->slots), slot);
        IR_IF (ir, ir_and(ir, is(ir, slot, HLO_LT, body->slots),
                          is(ir, block, HLO_LT, (double)body->kernel->blocks)))
            run_in_slot(self, body, slot, block, ir_remainder(ir, thread, threads));
        end_task(self);
    }
    const ir_value moved =
        ir_subtract(ir, ir_add(ir, first, blocks), ir_remainder(ir, tasks, blocks));
    ir_set(ir, self->first_task, ir_remainder(ir, moved, blocks));
    ir_set(ir, self->row_number, plus(ir, ir_get(ir, self->row_number), 1));
}

static void decide(const interpreter *self, int jump, hlo_type type, ir_variable is_taken)
{
    ir_builder *ir = self->ir;
    IR_IF (ir, is(ir, self->row[TASK_BODY], HLO_EQ, self->tasks->bodies.count + jump)) {
        ir_value decision;
        gpu_load(ir, pointer_of_row(self, 0), type, 1, false, &decision);
        ir_set(
            ir, is_taken,
            ir_compare(ir, HLO_NE, ir_resize(ir, decision, HLO_U32), self->row[TASK_WAIT_COUNT]));
    }
}

/* The second meeting keeps later rows from the counters, and from the decision. */
static void jump(const interpreter *self)
{
    ir_builder *ir = self->ir;
    const ir_variable is_taken = ir_local(ir, ir_integer(ir, HLO_PRED, true));
    await_all(self);
    decide(self, JUMP_ON_FLAG, HLO_PRED, is_taken);
    decide(self, JUMP_ON_INDEX, HLO_U32, is_taken);
    if (self->is_grid)
        clear_counters(self);
    await_all(self);
    const ir_value next = plus(ir, ir_get(ir, self->row_number), 1);
    ir_set(ir, self->row_number, ir_select(ir, ir_get(ir, is_taken), self->row[TASK_WAITS], next));
}

/* Among the bodies from `first` to before `limit`. The one past the last stands for the jumps. */
static void dispatch(const interpreter *self, int first, int limit)
{
    if (first == self->tasks->bodies.count) {
        jump(self);
    } else if (first + 1 == limit) {
        run_inner_kernel(self, &self->tasks->bodies.items[first]);
    } else {
        const int middle = (first + limit) / 2;
        ir_branch half = ir_begin_if(self->ir, is(self->ir, self->row[TASK_BODY], HLO_LT, middle));
        dispatch(self, first, middle);
        ir_else(self->ir, &half);
        dispatch(self, middle, limit);
        ir_end_if(self->ir, &half);
    }
}

static void copy_table(const interpreter *self)
{
    ir_builder *ir = self->ir;
    LLVMValueRef source = gpu_table_entry(ir, u32(ir, 0));
    IR_FOR (ir, word, times(ir, gpu_thread_number(ir), TASK_ROW_WORDS),
            u32(ir, self->tasks->table_words),
            u32(ir, (int64_t)self->kernel->threads * TASK_ROW_WORDS)) {
        ir_value words[TASK_ROW_WORDS];
        gpu_load(ir, gpu_element_address(ir, source, HLO_U32, word.counter), HLO_U32,
                 TASK_ROW_WORDS, true, words);
        gpu_store(ir, gpu_element_address(ir, self->table, HLO_U32, word.counter), words,
                  TASK_ROW_WORDS);
    }
    gpu_wait_at(ir, WHOLE_BLOCK);
}

void emit_task_kernel(ir_builder *ir, const plan_kernel *kernel)
{
    const task_kernel *tasks = kernel->tasks;
    gpu_begin_table_kernel(ir, kernel->name, kernel_pointer_count(kernel), kernel->threads);
    gpu_use_all_registers(ir);
    interpreter self = {
        .ir = ir, .kernel = kernel, .tasks = tasks, .is_grid = kernel->is_cooperative};
    self.table =
        gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8, u32(ir, tasks->table_offset));
    self.row_number = ir_local(ir, u32(ir, 0));
    self.first_task = ir_local(ir, gpu_block_number(ir));
    copy_table(&self);
    if (kernel->is_dependent_launch)
        await_earlier_kernels(ir);

    LLVMBasicBlockRef each_row = ir_do(ir);
    const ir_value start = times(ir, ir_get(ir, self.row_number), TASK_ROW_WORDS);
    gpu_load(ir, gpu_element_address(ir, self.table, HLO_U32, start), HLO_U32, TASK_ROW_WORDS,
             false, self.row);
    dispatch(&self, 0, tasks->bodies.count + tasks->has_jumps);
    ir_while(ir, each_row, is(ir, ir_get(ir, self.row_number), HLO_LT, tasks->row_count));

    if (self.is_grid) {
        await_all(&self);
        clear_counters(&self);
    }
    gpu_end_kernel(ir);
}
