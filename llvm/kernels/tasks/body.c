/* Each block interprets the whole table:
 *
 *     for each row:
 *         for each of the row's tasks that falls to this block:
 *             start to copy a later task's weights, and wait for this one's       loader.c
 *             each slot: set up, wait for the task's counters, and run its block
 *         if it had any, add 1 to this row's counter                              counters.c
 *
 * A row's first task falls to the block after the one that had the last of the row before. */
#include "llvm/kernels/tasks/body.h"

#include "llvm/kernels/tasks/interpreter.h"
#include "llvm/tensor.h"

_Static_assert((int)FIRST_SLOT_BARRIER < (int)FIRST_TURN_BARRIER,
               "attention has the first slot, and takes turns at barriers of its own");

/* The task at hand. */
typedef struct {
    const interpreter *owner;
    const ir_value *row;
    ir_value number;
    task_poll poll;
} task;

/* Tasks */

/* Where a staged array would start, if all of it were in shared memory as this slice is. */
static LLVMValueRef staged_array(const task *self, const staged_operand *staged)
{
    ir_builder *ir = self->owner->ir;
    const ir_value back =
        ir_subtract(ir, u32(ir, staged->page_offset), times(ir, self->number, staged->slice_bytes));
    LLVMValueRef page = present_page(self->owner);
    LLVMValueRef offset = ir_reinterpret(ir, back, HLO_S32).llvm;
    return LLVMBuildGEP2(ir->builder, LLVMInt8TypeInContext(ir->context), page, &offset, 1, "");
}

typedef struct {
    const element_emitter *emitter;
    const task_body *body;
} packed_lines;

/* A page has only a slice of each line, so its lines are nearer together than the array's. */
static const index_expression *offset_in_page(void *context, LLVMValueRef array,
                                              const index_expression *offset)
{
    const packed_lines *self = context;
    const element_emitter *emitter = self->emitter;
    const hlo_instructions parameters = emitter->kernel->layout->problem.computation->parameters;
    FOR_EACH (staged, &self->body->staged) {
        if (emitter->operands[staged->operand] != array || staged->lines == 1)
            continue;
        const int bytes = hlo_type_bytes(hlo_type_of(parameters.items[staged->operand]));
        const int64_t line = staged->line_bytes / bytes;
        return index_combine(emitter->indices, staged->slice_bytes / bytes,
                             index_divide(emitter->indices, offset, line),
                             index_modulo(emitter->indices, offset, line));
    }
    return offset;
}

static void run_in_slot(const task *self, const task_body *body, ir_value slot, ir_value block,
                        ir_value thread)
{
    const interpreter *owner = self->owner;
    ir_builder *ir = owner->ir;
    arena *memory = arena_create();
    plan_kernel inner = *body->kernel;
    inner.early_operands = COPY_ARRAY(memory, inner.early_operands, inner.operand_count);
    LLVMValueRef *pointers = NEW_ARRAY(memory, LLVMValueRef, kernel_pointer_count(&inner));
    for (int i = 0; i < kernel_pointer_count(&inner); i++)
        pointers[i] = pointer_of_row(owner, self->row, u32(ir, i));
    FOR_EACH (staged, &body->staged) {
        pointers[staged->operand] = staged_array(self, staged);
        inner.early_operands[staged->operand] = (early_operand){.is_awaited = true};
    }
    LLVMValueRef shared = gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8,
                                              times(ir, slot, (double)slot_shared_bytes(&inner)));
    kernel_frame at =
        frame_for(memory, ir, &inner, pointers, block, thread, inner.shared_bytes ? shared : NULL);
    packed_lines pages = {at.emitter, body};
    at.emitter->relocate = offset_in_page;
    at.emitter->relocation = &pages;
    if (inner.threads < owner->kernel->threads)
        at.barrier = (block_barrier){plus(ir, slot, FIRST_SLOT_BARRIER), inner.threads};
    frame_wait wait = {.emit = end_waits, .context = &self->poll};
    if (owner->is_grid) {
        at.wait = &wait;
        frame_prefetch_weights(&at);
    }
    emit_body(&at);
    arena_destroy(memory);
}

static void run_task(const task *self, const task_body *body)
{
    ir_builder *ir = self->owner->ir;
    const ir_value thread = gpu_fresh_thread_number(ir), threads = u32(ir, body->kernel->threads);
    const ir_value slot = ir_divide(ir, thread, threads);
    const ir_value block = ir_add(ir, times(ir, self->number, body->slots), slot);
    IR_IF (ir, ir_and(ir, is(ir, slot, HLO_LT, body->slots),
                      is(ir, block, HLO_LT, (double)body->kernel->blocks)))
        run_in_slot(self, body, slot, block, ir_remainder(ir, thread, threads));
}

/* Among the bodies from `first` to before `limit`. */
static void dispatch(const task *self, int first, int limit)
{
    ir_builder *ir = self->owner->ir;
    if (first + 1 == limit) {
        run_task(self, &self->owner->tasks->bodies.items[first]);
        return;
    }
    const int middle = (first + limit) / 2;
    ir_branch half = ir_begin_if(ir, is(ir, self->row[TASK_BODY], HLO_LT, middle));
    dispatch(self, first, middle);
    ir_else(ir, &half);
    dispatch(self, middle, limit);
    ir_end_if(ir, &half);
}

/* Rows */

/* The row is read again after each task, so that no body has to keep it in registers. The barrier
 * frees the slots' shared memory and the page. */
static void run_tasks(const interpreter *self, ir_value first)
{
    ir_builder *ir = self->ir;
    ir_value row[TASK_ROW_WORDS];
    const ir_variable number = ir_local(ir, first);
    LLVMBasicBlockRef each_task = ir_do(ir);
    read_row(self, self->row_number, TASK_COUNT, row);
    read_row(self, self->row_number, TASK_BODY, row);
    task own = {self, row, ir_get(ir, number)};
    if (self->is_grid)
        own.poll = begin_waits(self, row, own.number);
    if (self->tasks->pages)
        IR_IF (ir, is(ir, row[TASK_LOADS], HLO_NE, 0))
            await_page(self);
    dispatch(&own, 0, self->tasks->bodies.count);
    read_row(self, self->row_number, TASK_COUNT, row);
    gpu_wait_at(ir, WHOLE_BLOCK);
    ir_set(ir, number, ir_add(ir, own.number, grid_size(self)));
    ir_while(ir, each_task, ir_compare(ir, HLO_LT, ir_get(ir, number), row[TASK_COUNT]));
    if (self->is_grid)
        announce_row(self);
}

/* Up to the next jump, or the end. */
static void run_rows(const interpreter *self)
{
    ir_builder *ir = self->ir;
    ir_value row[TASK_ROW_WORDS];
    LLVMBasicBlockRef each_row = ir_do(ir);
    read_row(self, self->row_number, TASK_COUNT, row);
    const ir_value goes_on = is(ir, row[TASK_LOADS], HLO_NE, NO_LOOKING_PAST);
    const ir_value first = first_task(self, row);
    IR_IF (ir, ir_and(ir, goes_on, ir_compare(ir, HLO_LT, first, row[TASK_COUNT])))
        run_tasks(self, first);
    ir_set(ir, self->row_number,
           ir_add(ir, ir_get(ir, self->row_number), ir_resize(ir, goes_on, HLO_U32)));
    ir_while(ir, each_row, goes_on);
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
    read_row(self, self->row_number, TASK_COUNT, row);
    read_row(self, self->row_number, TASK_BODY, row);
    const ir_variable is_taken = ir_local(ir, ir_integer(ir, HLO_PRED, true));
    decide(self, row, JUMP_ON_FLAG, HLO_PRED, is_taken);
    decide(self, row, JUMP_ON_INDEX, HLO_U32, is_taken);
    await_all(self);
    const ir_value next = plus(ir, ir_get(ir, self->row_number), 1);
    ir_set(ir, self->row_number, ir_select(ir, ir_get(ir, is_taken), row[TASK_WAITS], next));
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
    gpu_begin_table_kernel(ir, kernel->name, kernel_pointer_count(kernel), kernel->threads);
    gpu_use_all_registers(ir);
    const ir_value zero = u32(ir, 0);
    interpreter self = {
        .ir = ir, .kernel = kernel, .tasks = tasks, .is_grid = kernel->is_cooperative};
    self.table =
        gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8, u32(ir, tasks->table_offset));
    ir_variable *variables[] = {&self.row_number, &self.loaded_row, &self.loaded_tasks, &self.page,
                                &self.loads_due};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        *variables[i] = ir_local(ir, zero);
    copy_table(&self);
    if (kernel->is_dependent_launch)
        await_earlier_kernels(ir);

    LLVMBasicBlockRef each_stretch = ir_do(ir);
    start_loader(&self);
    run_rows(&self);
    await_all(&self);
    if (self.is_grid)
        clear_counters(&self);
    const ir_value goes_on = tasks->has_jumps
                                 ? is(ir, ir_get(ir, self.row_number), HLO_LT, tasks->row_count)
                                 : ir_integer(ir, HLO_PRED, false);
    if (tasks->has_jumps)
        IR_IF (ir, goes_on)
            jump(&self);
    ir_while(ir, each_stretch, goes_on);
    gpu_end_kernel(ir);
}
