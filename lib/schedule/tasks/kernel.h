/* A task kernel runs a stretch of the host's launches as one, by working through a table.
 *
 * Each launch of the stretch is an inner kernel, and a task is as many of an inner kernel's blocks
 * as one block of the task kernel holds at once. The blocks take the tasks in turn, in the table's
 * order. A task waits, on counters, only for the earlier inner kernels whose memory its own clashes
 * with. So the first task that has not ended can always run, however few blocks there are. */
#pragma once

#include "schedule/plan.h"

/* The table is u32 words: rows of these, and then the lists that they point to. */
enum {
    TASK_BODY,       /* a position in `bodies`, or past those, one of the jumps */
    TASK_POINTERS,   /* the word at which their positions among the kernel's are listed */
    TASK_WAITS,      /* the word at which pairs of a row and its tasks start; or a jump's target */
    TASK_WAIT_COUNT, /* of those pairs; or the value with which a jump is not taken */
    TASK_ROW_WORDS,
};

/* A jump waits for all that is before it. Its one pointer is to what it reads: a pred, or an s32. A
 * jump's target follows another jump, so no row waits for one that was skipped. */
enum { JUMP_ON_FLAG, JUMP_ON_INDEX, JUMP_ALWAYS };

enum {
    TASK_COUNTER_BYTES = 32, /* a sector for each row, and a last for the grid's barrier */
    FIRST_SLOT_BARRIER = 3,  /* those before are the block's, and attention's own */
};

/* The code that equal inner kernels share. */
typedef struct {
    const plan_kernel *kernel;
    int slots; /* its blocks in one task */
    int64_t tasks;
} task_body;

/* Its first pointer is the table. Its last is the counters, unless it is a single block, which runs
 * the tasks in order and so has nothing to wait for. */
struct task_kernel {
    VECTOR(task_body) bodies;
    int row_count, table_words;
    bool has_jumps;
    int table_offset; /* in shared memory, where each block copies it */
    double seconds;   /* an estimate, from its start */
};

int64_t slot_shared_bytes(const plan_kernel *inner);

/* Gives stretches of a plan to task kernels, where that is asked for or estimated to be faster.
 * This follows horizontal fusion, and leaves the workspace as it is packed. */
void form_task_kernels(hlo_module *module, plan *program, const pass_options *options);
