/* Each block copies the weights of its next few tasks into a ring of pages in shared memory,
 * whichever rows those are in. So device memory streams while blocks wait, and while others work.
 *
 * A page is one group of cp.async. The groups of inner kernels come between those, which only makes
 * a wait of either kind longer. The first warp has polls and fences to make, and copies nothing. */
#include "llvm/kernels/tasks/interpreter.h"
#include "llvm/tensor.h"

void start_loader(const interpreter *self)
{
    ir_builder *ir = self->ir;
    ir_set(ir, self->loaded_row, ir_get(ir, self->row_number));
    ir_set(ir, self->loaded_tasks, u32(ir, 0));
    ir_set(ir, self->page, u32(ir, 0));
    ir_set(ir, self->loads_due, u32(ir, self->tasks->pages));
}

/* The ring is full, so the page that comes next is the oldest. */
LLVMValueRef present_page(const interpreter *self)
{
    ir_builder *ir = self->ir;
    const ir_value offset = times(ir, ir_get(ir, self->page), self->tasks->page_bytes);
    return gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8,
                               plus(ir, offset, self->tasks->pages_offset));
}

/* Moves on to the block's next task that has staged weights, or to a jump, and returns it. */
static ir_value find_task(const interpreter *self, ir_value *row)
{
    ir_builder *ir = self->ir;
    LLVMBasicBlockRef search = ir_do(ir);
    read_row(self, self->loaded_row, TASK_COUNT, row);
    const ir_value task = ir_add(ir, first_task(self, row), ir_get(ir, self->loaded_tasks));
    const ir_value passes = ir_or(ir, is(ir, row[TASK_LOADS], HLO_EQ, 0),
                                  ir_compare(ir, HLO_GE, task, row[TASK_COUNT]));
    ir_set(ir, self->loaded_row,
           ir_add(ir, ir_get(ir, self->loaded_row), ir_resize(ir, passes, HLO_U32)));
    ir_set(ir, self->loaded_tasks,
           ir_select(ir, passes, u32(ir, 0), ir_get(ir, self->loaded_tasks)));
    ir_while(ir, search, passes);
    return task;
}

/* The last slice may run past the ends of the lines. */
static void copy_slice(const interpreter *self, const ir_value *row, const ir_value *load,
                       ir_value task)
{
    ir_builder *ir = self->ir;
    const ir_value start = ir_multiply(ir, task, load[LOAD_SLICE_BYTES]);
    LLVMValueRef from = pointer_of_row(self, row, load[LOAD_OPERAND]);
    LLVMValueRef to = gpu_element_address(ir, present_page(self), HLO_U8, load[LOAD_PAGE_OFFSET]);
    const ir_value copier = plus(ir, gpu_fresh_thread_number(ir), -WARP_SIZE);
    IR_FOR (ir, at, times(ir, copier, WIDEST_ACCESS_BYTES), load[LOAD_PAGE_BYTES],
            u32(ir, (int64_t)(self->kernel->threads - WARP_SIZE) * WIDEST_ACCESS_BYTES)) {
        at.unroll = 1;
        const ir_value scaled = ir_multiply(ir, ir_resize(ir, at.counter, HLO_U64),
                                            ir_resize(ir, load[LOAD_RECIPROCAL], HLO_U64));
        const ir_value line = ir_resize(ir, shifted(ir, scaled, -32), HLO_U32);
        const ir_value along = ir_subtract(ir, ir_add(ir, start, at.counter),
                                           ir_multiply(ir, line, load[LOAD_SLICE_BYTES]));
        const ir_value source = ir_add(ir, ir_multiply(ir, line, load[LOAD_LINE_BYTES]), along);
        IR_IF (ir, ir_compare(ir, HLO_LT, along, load[LOAD_LINE_BYTES]))
            tensor_copy(ir, gpu_element_address(ir, to, HLO_U8, at.counter),
                        gpu_element_address(ir, from, HLO_U8, source), WIDEST_ACCESS_BYTES,
                        u32(ir, WIDEST_ACCESS_BYTES));
    }
}

static void load_task(const interpreter *self)
{
    ir_builder *ir = self->ir;
    ir_value row[TASK_ROW_WORDS], load[LOAD_WORDS];
    const ir_value task = find_task(self, row);
    IR_IF (ir, is(ir, row[TASK_LOADS], HLO_NE, NO_LOOKING_PAST)) {
        const ir_variable position = ir_local(ir, row[TASK_LOADS]);
        LLVMBasicBlockRef each = ir_do(ir);
        for (int i = 0; i < LOAD_WORDS; i += VECTOR_WORDS)
            words_at(self, plus(ir, ir_get(ir, position), i), VECTOR_WORDS, load + i);
        ir_set(ir, position, plus(ir, ir_get(ir, position), LOAD_WORDS));
        copy_slice(self, row, load, task);
        ir_while(ir, each, is(ir, load[LOAD_IS_LAST], HLO_EQ, 0));
        ir_set(ir, self->loaded_tasks, ir_add(ir, ir_get(ir, self->loaded_tasks), grid_size(self)));
    }
    tensor_commit_copies(ir);
}

/* The page that is filled was last read before the barrier that ended a task. */
void await_page(const interpreter *self)
{
    ir_builder *ir = self->ir;
    IR_FOR (ir, load, u32(ir, 0), ir_get(ir, self->loads_due), u32(ir, 1)) {
        load.unroll = 1;
        IR_IF (ir, is(ir, gpu_thread_number(ir), HLO_GE, WARP_SIZE))
            load_task(self);
        const ir_value next = plus(ir, ir_get(ir, self->page), 1);
        ir_set(ir, self->page,
               ir_select(ir, is(ir, next, HLO_EQ, self->tasks->pages), u32(ir, 0), next));
    }
    ir_set(ir, self->loads_due, u32(ir, 1));
    tensor_await_copies(ir, self->tasks->pages - 1);
    gpu_wait_at(ir, WHOLE_BLOCK);
}
