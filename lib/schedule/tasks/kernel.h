/* A task kernel runs a stretch of the host's launches as one, by working through a table.
 *
 * Each launch of the stretch is an inner kernel, and a task is as many of an inner kernel's blocks
 * as one block of the task kernel holds at once. The blocks take the tasks in turn, in the table's
 * order. A task waits, on counters, only for earlier tasks whose memory its own clashes with. So
 * the first row that has not ended can always run, however few blocks there are. */
#pragma once

#include "kernel/slices/slices.h"
#include "schedule/plan.h"

/* The table is u32 words: rows of these, and then the lists that they point to. */
enum {
    TASK_COUNT,
    TASK_START,    /* the block that takes the first, modulo the size of the grid */
    TASK_LOADS,    /* the word at which its staged operands are listed; 0, or END_OF_STRETCH */
    TASK_POINTERS, /* likewise, for their positions among the kernel's, and then its maps' */

    TASK_BODY,             /* a position in `bodies`, or past those, one of the jumps */
    TASK_WAITS,            /* the word at which they are listed; or a jump's target */
    TASK_WAIT_COUNT,       /* or the value with which a jump is not taken */
    TASK_LATER_WAIT_COUNT, /* of those, the first so many differ from one task to the next */
    TASK_GUESS = TASK_LATER_WAIT_COUNT, /* of a jump: the row that a loader goes on with */

    TASK_COUNTER, /* if not 0, the first of its counters: a block adds 1 to one at its end */
    TASK_FLAGS,   /* if not 0, the first of some that each block sets, by its first task */
    TASK_PIECES,  /* in which a task's weights are staged, or 0 */
    TASK_LOAD_COUNT,
    TASK_ROW_WORDS,
};

/* A jump waits for all that is before it. Its one pointer is to what it reads: a pred, or an s32. A
 * jump's target follows another jump, so no row waits for one that was skipped. The last row of a
 * table is its end. These rows have a task for every block. A jump whose guess is its own row has
 * nothing loaded past it. */
enum { JUMP_ON_FLAG, JUMP_ON_INDEX, JUMP_ALWAYS };
enum { END_OF_STRETCH = 1, TASKS_OF_JUMP = INT32_MAX };

/* Updates of one sector take turns. So a row has a counter for each group of its blocks, which go
 * by their first tasks. */
enum { BLOCKS_OF_COUNTER = 32, ALL_BLOCKS = 1 << 16 };

/* A wait is for all the blocks of the group that ends at a number, or with the grid. If the number
 * has WAIT_FOR_FLAG, the rest of it is the word at which a u16 is listed for each task. The wait is
 * then for the flag of the block that has the task with that number. */
enum { WAIT_COUNTER, WAIT_NUMBER, WAIT_WORDS };
enum { WAIT_FOR_FLAG = 1 << 30, TASKS_IN_WORD = 2 };

/* A list of staged operands. A piece has a box of each, whose runs of bytes are packed in a page.
 */
enum {
    LOAD_OPERAND,
    LOAD_PAGE_OFFSET,
    LOAD_PAGE_BYTES,
    LOAD_LAST_OFFSET, /* of any access in the array */
    LOAD_TASK_STEP,   /* in the array, from one task's box to the next; and from one piece's */
    LOAD_PIECE_STEP,
    LOAD_GAP,        /* from the end of one run to the start of the next */
    LOAD_RECIPROCAL, /* 2^32 over a run's bytes, rounded up */
    LOAD_WORDS,
};

enum {
    COUNTER_WORDS = SECTOR_BYTES / 4, /* each has a sector, and the first is the grid's barrier */
    FIRST_SLOT_BARRIER = 3, /* those before are the block's, and a GEMM's or attention's own */
    WORKERS_BARRIER = 15,

    /* This keeps memory busy. More would only lengthen the queue in which the workers' own accesses
     * wait. */
    LOADER_BYTES_IN_FLIGHT = 32 << 10,
    LOADER_THREADS = 128,
    MOST_PAGES = 8,

    /* Two mbarriers for each page, and two for the word that says where a jump has gone. */
    RING_BARRIER_BYTES = 2 * (MOST_PAGES + 1) * 8 + WIDEST_ACCESS_BYTES,
};

/* Weights that the loader copies to shared memory. The box is that of a task and a piece. */
typedef struct {
    int operand, page_offset;
    slice_box box;
} paged_operand;

/* An operand that a slot copies whole to its own shared memory, once it has waited. */
typedef struct {
    int operand, offset, bytes;
} copied_operand;

/* The code that equal inner kernels share. */
typedef struct {
    const plan_kernel *kernel;
    int slots; /* its blocks in one task */
    int64_t tasks;
    int64_t blocks; /* of the grid, that it counts on having to itself */

    /* A piece is a page of weights: all of a task's, or those of so many trips of its sweep. */
    VECTOR(paged_operand) staged;
    int64_t pieces, piece_trips;
    int page_bytes;

    VECTOR(copied_operand) copied;
    int slot_bytes; /* of shared memory: the inner kernel's, and then those copies */

    /* Where the slots' memory is in halves. A task may start while the block's last one still runs,
     * if that keeps to one half and has a warp to spare: one that ends early, or has no part. */
    bool has_head_start, leaves_half;
    int spare_warp;
} task_body;

typedef VECTOR(task_body) task_bodies;

/* Its first pointer is the table. Its last is the counters, unless it is a single block, which runs
 * the tasks in order and so has nothing to wait for. Its shared memory has the slots, then a ring
 * of pages with its mbarriers, and then a copy of the table. */
struct task_kernel {
    task_bodies bodies;
    int workers; /* the threads that run tasks. If there are pages, the loader's come after them */
    int row_count, table_words, counter_words;
    int blocks_of_counter; /* ALL_BLOCKS where the table has no room for more waits */
    int sliced_rows;       /* that wait for single tasks */
    bool has_jumps, has_flags, has_long_waits; /* the last: some row has more than a warp's lanes */
    int half_bytes; /* of the slots' memory, or 0 if no task has a head start */
    int pages_offset, page_bytes, pages, table_offset;
    double seconds; /* an estimate, from its start */
};

int64_t slot_shared_bytes(const plan_kernel *inner);
bool is_gemm_with_producer(const plan_kernel *inner);

/* Gives stretches of a plan to task kernels, where that is asked for or estimated to be faster.
 * This follows horizontal fusion, and leaves the workspace as it is packed. */
void form_task_kernels(hlo_module *module, plan *program, const pass_options *options);
