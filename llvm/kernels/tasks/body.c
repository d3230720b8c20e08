/* Each block's workers interpret the whole table:
 *
 *     for each row:
 *         for each of the row's tasks that falls to this block:
 *             each slot: set up, wait for the task's counters, and run its block          task.c
 *         if it had any, and some row polls for them, add 1 to a counter          counters.c
 *
 * The loader goes through the same tasks ahead of them, and stages their weights (loader.c). */
#include "llvm/kernels/tasks/body.h"

#include "llvm/kernels/tasks/interpreter.h"
#include "llvm/sync.h"

/* Rows */

/* A warp still has the last page of its task, or with no part in the task, has had none. */
static void pass_remaining_pages(const interpreter *self)
{
    ir_builder *ir = self->ir;
    ir_value row[TASK_ROW_WORDS];
    read_row(self, TASK_COUNTER, row);
    IR_FOR (ir, piece, ir_get(ir, self->pieces_done), row[TASK_PIECES], u32(ir, 1)) {
        piece.unroll = 1;
        take_page(self);
        give_page_back(self);
    }
}

/* The row is read again after each task, so that no body has to keep it in registers. The barrier
 * frees the slots' shared memory. */
static void run_tasks(const interpreter *self, ir_value first)
{
    ir_builder *ir = self->ir;
    ir_value row[TASK_ROW_WORDS];
    const ir_variable number = ir_local(ir, first);
    if (self->is_grid)
        prefetch_counter(self);
    LLVMBasicBlockRef each_task = ir_do(ir);
    const ir_value own = ir_get(ir, number);
    run_task(self, own);
    if (self->tasks->half_bytes)
        start_next_task(self, own);
    if (self->tasks->pages)
        pass_remaining_pages(self);
    read_row(self, TASK_COUNT, row);
    read_row(self, TASK_COUNTER, row);
    await_workers(self);
    ir_set(ir, number, ir_add(ir, own, grid_size(self)));
    ir_while(ir, each_task, ir_compare(ir, HLO_LT, ir_get(ir, number), row[TASK_COUNT]));
    if (self->is_grid)
        announce_row(self, row);
}

/* Up to the next jump, or the end. */
static void run_rows(const interpreter *self)
{
    ir_builder *ir = self->ir;
    ir_value row[TASK_ROW_WORDS];
    LLVMBasicBlockRef each_row = ir_do(ir);
    read_row(self, TASK_COUNT, row);
    const ir_value has_tasks = is(ir, row[TASK_LOADS], HLO_NE, END_OF_STRETCH);
    const ir_value first = first_task(self, row);
    IR_IF (ir, ir_and(ir, has_tasks, ir_compare(ir, HLO_LT, first, row[TASK_COUNT])))
        run_tasks(self, first);
    ir_while(ir, each_row, move_on(self, row));
}

static void decide(const interpreter *self, const ir_value *row, int jump, hlo_type type,
                   ir_variable is_taken)
{
    ir_builder *ir = self->ir;
    IR_IF (ir, is(ir, row[TASK_BODY], HLO_EQ, self->tasks->bodies.count + jump)) {
        ir_value decision;
        gpu_load(ir, pointer_of_row(self, row, u32(ir, 0)), type, 1, false, &decision);
        ir_set(ir, is_taken,
               ir_compare(ir, HLO_NE, ir_resize(ir, decision, HLO_U32), row[TASK_WAIT_COUNT]));
    }
}

/* The grid has met. A second meeting keeps later rows from the counters, and from the decision. */
static void jump(const interpreter *self)
{
    ir_builder *ir = self->ir;
    ir_value row[TASK_ROW_WORDS];
    read_row(self, TASK_COUNT, row);
    read_row(self, TASK_BODY, row);
    const ir_variable is_taken = ir_local(ir, ir_integer(ir, HLO_PRED, true));
    decide(self, row, JUMP_ON_FLAG, HLO_PRED, is_taken);
    decide(self, row, JUMP_ON_INDEX, HLO_U32, is_taken);
    const ir_value below = plus(ir, ir_get(ir, self->row_number), 1);
    const ir_value next = ir_select(ir, ir_get(ir, is_taken), row[TASK_WAITS], below);
    ir_set(ir, self->row_number, next);
    if (self->tasks->pages)
        tell_loader(self, next);
    await_all(self);
    if (self->tasks->pages)
        IR_IF (ir, ir_compare(ir, HLO_NE, next, row[TASK_GUESS]))
            discard_pages(self, row[TASK_GUESS]);
}

static void run_workers(const interpreter *self)
{
    ir_builder *ir = self->ir;
    LLVMBasicBlockRef each_stretch = ir_do(ir);
    ir_set(ir, self->free_half, u32(ir, NO_FREE_HALF));
    run_rows(self);
    await_all(self);
    if (self->is_grid)
        clear_counters(self);
    const ir_value goes_on = is_at_jump(self);
    if (self->tasks->has_jumps)
        IR_IF (ir, goes_on)
            jump(self);
    ir_while(ir, each_stretch, goes_on);
}

static void run_roles(const interpreter *self)
{
    ir_builder *ir = self->ir;
    if (!self->tasks->pages) {
        run_workers(self);
        return;
    }
    const ir_value is_worker = is(ir, gpu_thread_number(ir), HLO_LT, self->tasks->workers);
    ir_branch roles = ir_begin_if(ir, is(ir, sync_ballot(ir, is_worker), HLO_NE, 0));
    run_workers(self);
    ir_else(ir, &roles);
    run_loader(self);
    ir_end_if(ir, &roles);
}

/* The grid may be smaller than the one that the rows' starts were planned for. */
static void copy_table(const interpreter *self)
{
    ir_builder *ir = self->ir;
    const ir_value thread = gpu_thread_number(ir), threads = u32(ir, self->kernel->threads);
    LLVMValueRef source = gpu_table_entry(ir, u32(ir, 0));
    IR_FOR (ir, word, times(ir, thread, VECTOR_WORDS), u32(ir, self->tasks->table_words),
            times(ir, threads, VECTOR_WORDS)) {
        ir_value words[VECTOR_WORDS];
        gpu_load(ir, gpu_element_address(ir, source, HLO_U32, word.counter), HLO_U32, VECTOR_WORDS,
                 true, words);
        gpu_store(ir, gpu_element_address(ir, self->table, HLO_U32, word.counter), words,
                  VECTOR_WORDS);
    }
    gpu_wait_at(ir, WHOLE_BLOCK);
    if (!self->is_grid)
        return;
    IR_FOR (ir, row, thread, u32(ir, self->tasks->row_count), threads) {
        row.unroll = 1;
        const ir_value position = plus(ir, times(ir, row.counter, TASK_ROW_WORDS), TASK_START);
        const ir_value start = ir_remainder(ir, word_at(self, position), grid_size(self));
        gpu_store(ir, gpu_element_address(ir, self->table, HLO_U32, position), &start, 1);
    }
    gpu_wait_at(ir, WHOLE_BLOCK);
}

void emit_task_kernel(ir_builder *ir, const plan_kernel *kernel)
{
    const task_kernel *tasks = kernel->tasks;
    gpu_begin_table_kernel(ir, kernel->name, kernel_pointer_count(kernel),
                           kernel->tensor_maps.count, kernel->threads);
    gpu_use_all_registers(ir);
    const ir_value zero = u32(ir, 0);
    interpreter self = {
        .ir = ir, .kernel = kernel, .tasks = tasks, .is_grid = kernel->is_cooperative};
    self.table =
        gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8, u32(ir, tasks->table_offset));
    ir_variable *variables[] = {&self.row_number, &self.ring_turn, &self.pieces_done,
                                &self.jumps_done, &self.free_half, &self.spare_warp};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        *variables[i] = ir_local(ir, zero);
    if (tasks->pages)
        initialise_ring(&self);
    copy_table(&self);
    if (kernel->is_dependent_launch)
        await_earlier_kernels(ir);
    run_roles(&self);
    gpu_end_kernel(ir);
}
