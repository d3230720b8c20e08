/* How tasks wait for each other. A block's barrier and one thread's fence release all that the
 * block has done. One warp of each slot polls, a counter to a lane, and the slot's barrier passes
 * on what that acquires (PTX ISA, "Release and acquire patterns"). */
#include "llvm/assembly.h"
#include "llvm/kernels/persistent/primitives.h"
#include "llvm/kernels/tasks/interpreter.h"
#include "llvm/sync.h"
#include "llvm/tensor.h"

static LLVMValueRef counter_at(const interpreter *self, ir_value word)
{
    ir_builder *ir = self->ir;
    LLVMValueRef counters = gpu_table_entry(ir, u32(ir, kernel_pointer_count(self->kernel) - 1));
    return gpu_element_address(ir, counters, HLO_U32, word);
}

static LLVMValueRef own_counter(const interpreter *self, const ir_value *row)
{
    ir_builder *ir = self->ir;
    const ir_value group =
        ir_divide(ir, first_task(self, row), u32(ir, self->tasks->blocks_of_counter));
    return counter_at(self, ir_add(ir, row[TASK_COUNTER], times(ir, group, COUNTER_WORDS)));
}

/* A grid that is smaller than planned may have none of them. */
static ir_value blocks_in_group(const interpreter *self, ir_value end)
{
    ir_builder *ir = self->ir;
    const ir_value last = plus(ir, end, -1);
    const ir_value first =
        ir_subtract(ir, last, masked(ir, last, self->tasks->blocks_of_counter - 1));
    const ir_value limit = ir_minimum(ir, end, grid_size(self));
    return ir_subtract(ir, limit, ir_minimum(ir, first, limit));
}

/* The block that has the task which a list names, as its row's flags count blocks. */
static ir_value listed_flag(const interpreter *self, ir_value position, ir_value task)
{
    ir_builder *ir = self->ir;
    const ir_value place = ir_add(ir, times(ir, position, TASKS_IN_WORD), task);
    const ir_value their = load_element(ir, self->table, HLO_U16, place);
    return ir_remainder(ir, ir_resize(ir, their, HLO_U32), grid_size(self));
}

/* Lanes past the last wait repeat it. With none, they read the words before the list in vain. */
static task_poll poll_of_lane(const interpreter *self, const ir_value *row, ir_value task,
                              ir_value first, ir_value count)
{
    ir_builder *ir = self->ir;
    const ir_value lane = masked(ir, gpu_fresh_thread_number(ir), WARP_SIZE - 1);
    const ir_value own = ir_minimum(ir, plus(ir, ir_add(ir, first, lane), 1), count);
    const ir_value waits = is(ir, count, HLO_NE, 0);
    ir_value wait[WAIT_WORDS];
    words_at(self, ir_add(ir, row[TASK_WAITS], times(ir, plus(ir, own, -1), WAIT_WORDS)),
             WAIT_WORDS, wait);
    const ir_variable counter = ir_local(ir, wait[WAIT_COUNTER]),
                      number = ir_local(ir, blocks_in_group(self, wait[WAIT_NUMBER]));
    if (self->tasks->has_flags)
        IR_IF (ir, ir_and(ir, waits, is(ir, wait[WAIT_NUMBER], HLO_GE, WAIT_FOR_FLAG))) {
            const ir_value position = plus(ir, wait[WAIT_NUMBER], -WAIT_FOR_FLAG);
            ir_set(ir, counter, ir_add(ir, wait[WAIT_COUNTER], listed_flag(self, position, task)));
            ir_set(ir, number, u32(ir, 1));
        }
    return (task_poll){self, waits, ir_get(ir, counter), ir_get(ir, number)};
}

static void spin(const task_poll *poll)
{
    ir_builder *ir = poll->owner->ir;
    ISSUE(ir,
          "{\n"
          ".reg .b32 now;\n"
          ".reg .pred waits;\n"
          "POLL${:uid}:\n"
          "ld.acquire.gpu.global.u32 now, [$0];\n"
          "setp.lt.u32 waits, now, $1;\n"
          "vote.sync.any.pred waits, waits, -1;\n"
          "@waits bra POLL${:uid};\n"
          "}",
          as_number(ir, counter_at(poll->owner, poll->counter), HLO_U64), poll->number);
}

/* Waits beyond a warp's lanes are made here, by all the workers. */
task_poll begin_waits(const interpreter *self, const ir_value *row, ir_value task)
{
    ir_builder *ir = self->ir;
    const ir_value count = ir_select(ir, ir_compare(ir, HLO_LT, task, grid_size(self)),
                                     row[TASK_WAIT_COUNT], row[TASK_LATER_WAIT_COUNT]);
    if (self->tasks->has_long_waits)
        IR_FOR (ir, first, u32(ir, WARP_SIZE), count, u32(ir, WARP_SIZE)) {
            first.unroll = 1;
            const task_poll poll = poll_of_lane(self, row, task, first.counter, count);
            IR_IF (ir, is(ir, gpu_thread_number(ir), HLO_LT, WARP_SIZE))
                spin(&poll);
            await_workers(self);
        }
    return poll_of_lane(self, row, task, u32(ir, 0), count);
}

void end_waits(const kernel_frame *at, const task_poll *poll)
{
    ELEMENT_IF (at->emitter, as_condition(at->emitter, poll->waits)) {
        ELEMENT_IF (at->emitter, index_below(at->emitter->indices, at->thread, WARP_SIZE))
            spin(poll);
        frame_barrier(at);
    }
}

/* Each lane has acquired only its own counter, and a vote orders no memory. */
void end_waits_in_warp(const task_poll *poll)
{
    IR_IF (poll->owner->ir, poll->waits) {
        spin(poll);
        tensor_warp_barrier(poll->owner->ir);
    }
}

/* A counter is cold, and its first update would wait for device memory behind all the weights. */
void prefetch_counter(const interpreter *self)
{
    ir_builder *ir = self->ir;
    IR_IF (ir, is(ir, gpu_thread_number(ir), HLO_EQ, WARP_SIZE)) {
        ir_value row[TASK_ROW_WORDS];
        read_row(self, TASK_COUNT, row);
        read_row(self, TASK_COUNTER, row);
        IR_IF (ir, is(ir, row[TASK_COUNTER], HLO_NE, 0))
            tensor_prefetch_line(ir, own_counter(self, row));
    }
}

/* The last warp has the least to do in the next task, which the first sets up and polls for. One
 * statement keeps the arithmetic of both addresses ahead of the fence. */
void announce_row(const interpreter *self, const ir_value *row)
{
    ir_builder *ir = self->ir;
    const ir_value is_own = is(ir, gpu_thread_number(ir), HLO_EQ, self->tasks->workers - WARP_SIZE);
    IR_IF (ir, ir_and(ir, is_own, is(ir, row[TASK_COUNTER], HLO_NE, 0))) {
        const ir_value counter = as_number(ir, own_counter(self, row), HLO_U64);
        LLVMValueRef flag = counter_at(self, ir_add(ir, row[TASK_FLAGS], first_task(self, row)));
        const ir_value address = as_number(ir, flag, HLO_U64);
        const ir_value has_flag = is(ir, row[TASK_FLAGS], HLO_NE, 0);
        ISSUE(ir,
              "fence.acq_rel.gpu;\n"
              "red.relaxed.gpu.global.add.u32 [$0], 1;\n"
              "@$2 st.relaxed.gpu.global.u32 [$1], 1;",
              counter, address, has_flag);
    }
}

void await_all(const interpreter *self)
{
    if (self->is_grid)
        grid_barrier(self->ir, counter_at(self, u32(self->ir, 0)), barrier_of_workers(self));
    else
        await_workers(self);
}

void clear_counters(const interpreter *self)
{
    ir_builder *ir = self->ir;
    const ir_value zero = u32(ir, 0), zeros[] = {zero, zero, zero, zero};
    const int threads = self->tasks->workers;
    const ir_value own =
        ir_add(ir, times(ir, gpu_block_number(ir), threads), gpu_thread_number(ir));
    IR_FOR (ir, word, plus(ir, times(ir, own, VECTOR_WORDS), COUNTER_WORDS),
            u32(ir, self->tasks->counter_words),
            times(ir, grid_size(self), threads * VECTOR_WORDS)) {
        word.unroll = 1;
        gpu_store(ir, counter_at(self, word.counter), zeros, VECTOR_WORDS);
    }
}
