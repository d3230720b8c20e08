/* The state of a task kernel's code (schedule/tasks/kernel.h), and its parts. */
#pragma once

#include "schedule/tasks/kernel.h"
#include "llvm/formula.h"
#include "llvm/kernels/frame.h"
#include "llvm/kernels/lines.h"

enum { VECTOR_WORDS = WIDEST_ACCESS_BYTES / 4 };
enum { NO_FREE_HALF = 2 }; /* it is even, since a task then takes half 0 */

typedef struct {
    ir_builder *ir;
    const plan_kernel *kernel;
    const task_kernel *tasks;
    bool is_grid;
    LLVMValueRef table; /* in shared memory */
    ir_variable row_number;

    ir_variable ring_turn;   /* a thread's page, in the first lap of two or the second */
    ir_variable pieces_done; /* of a worker's task */
    ir_variable jumps_done;  /* that the loader has been told of */

    /* What the block's last task leaves for the next one's head start: half 0 or 1, and a warp. */
    ir_variable free_half, spare_warp;
} interpreter;

/* What one lane polls before a task, if the task waits at all. */
typedef struct {
    const interpreter *owner;
    ir_value waits, counter, number;
} task_poll;

static inline void words_at(const interpreter *self, ir_value position, int count, ir_value *words)
{
    gpu_load(self->ir, gpu_element_address(self->ir, self->table, HLO_U32, position), HLO_U32,
             count, false, words);
}

static inline ir_value word_at(const interpreter *self, ir_value position)
{
    ir_value word;
    words_at(self, position, 1, &word);
    return word;
}

/* Fills in the vector of the present row's words that starts at `first`. */
static inline void read_row(const interpreter *self, int first, ir_value *row)
{
    ir_builder *ir = self->ir;
    words_at(self, plus(ir, times(ir, ir_get(ir, self->row_number), TASK_ROW_WORDS), first),
             VECTOR_WORDS, row + first);
}

static inline LLVMValueRef pointer_of_row(const interpreter *self, const ir_value *row,
                                          ir_value number)
{
    return gpu_table_entry(self->ir, word_at(self, ir_add(self->ir, row[TASK_POINTERS], number)));
}

static inline block_barrier barrier_of_workers(const interpreter *self)
{
    const block_barrier workers = {u32(self->ir, WORKERS_BARRIER), self->tasks->workers};
    return self->tasks->pages ? workers : WHOLE_BLOCK;
}

static inline void await_workers(const interpreter *self)
{
    gpu_wait_at(self->ir, barrier_of_workers(self));
}

/* The same interpreter at another row, from which it may move on by itself. */
static inline interpreter looking_at(const interpreter *self, ir_value row_number)
{
    interpreter other = *self;
    other.row_number = ir_local(self->ir, row_number);
    return other;
}

static inline ir_value grid_size(const interpreter *self)
{
    return self->is_grid ? gpu_block_count(self->ir) : u32(self->ir, 1);
}

/* The first of a row's tasks that falls to this block, or one that it does not have. */
static inline ir_value first_task(const interpreter *self, const ir_value *row)
{
    ir_builder *ir = self->ir;
    if (!self->is_grid)
        return u32(ir, 0);
    const ir_value past = ir_subtract(ir, gpu_block_number(ir), row[TASK_START]);
    return ir_minimum(ir, past, ir_add(ir, past, grid_size(self)));
}

/* To the next row, unless this one ends the stretch. Returns a pred that says whether it did. */
static inline ir_value move_on(const interpreter *self, const ir_value *row)
{
    ir_builder *ir = self->ir;
    const ir_value moves = is(ir, row[TASK_LOADS], HLO_NE, END_OF_STRETCH);
    ir_set(ir, self->row_number,
           ir_add(ir, ir_get(ir, self->row_number), ir_resize(ir, moves, HLO_U32)));
    return moves;
}

/* At the end of a stretch: is that a jump, and not the table's end? */
static inline ir_value is_at_jump(const interpreter *self)
{
    ir_builder *ir = self->ir;
    return self->tasks->has_jumps
               ? is(ir, ir_get(ir, self->row_number), HLO_LT, self->tasks->row_count)
               : ir_integer(ir, HLO_PRED, false);
}

/* A task of the present row, for all the workers; and the head start of the one after it (task.c).
 */
void run_task(const interpreter *self, ir_value number);
void start_next_task(const interpreter *self, ir_value number);

/* Counters (counters.c). A task's waits begin before its body is known, and end inside that. */
task_poll begin_waits(const interpreter *self, const ir_value *row, ir_value task);
void end_waits(const kernel_frame *at, const task_poll *poll);
void end_waits_in_warp(const task_poll *poll); /* for that warp alone */
void prefetch_counter(const interpreter *self);
void announce_row(const interpreter *self, const ir_value *row);
void await_all(const interpreter *self); /* the workers of the whole grid */
void clear_counters(const interpreter *self);

/* The ring of pages (loader.c). */
void initialise_ring(const interpreter *self);
void run_loader(const interpreter *self);

/* For all the workers, at a jump. They tell the loader where it has gone, and then throw away any
 * pages that it has filled on a wrong guess. */
void tell_loader(const interpreter *self, ir_value next_row);
void discard_pages(const interpreter *self, ir_value guess);

/* For whole warps of workers. A page may be taken any number of times, and must have been once
 * before it is given back. The next is then the present one. */
void take_page(const interpreter *self);
LLVMValueRef present_page(const interpreter *self);
void give_page_back(const interpreter *self);
