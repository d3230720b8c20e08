/* The loader is a warpgroup that goes through the table by itself. It copies the weights of its
 * block's tasks into a ring of pages in shared memory, a piece to a page, and waits for nothing but
 * an empty page. So device memory streams while the workers wait, and while they do other work.
 *
 * Each page has an mbarrier that says it is full, and one that says it is empty again. Every warp
 * of the workers takes every page and gives it back, whether or not it has a part in the task.
 *
 * No row writes weights, so the loader may go on past a jump before that is decided. It loads one
 * ring of pieces from the row that the table guesses, or as many as come before the next jump, and
 * then waits to be told. The workers can count those pieces too, and discard them if need be. */
#include "llvm/kernels/tasks/interpreter.h"
#include "llvm/tensor.h"

typedef enum { FULL, EMPTY } page_state;

enum {
    COPY_STEP = LOADER_THREADS * WIDEST_ACCESS_BYTES,
    COPIES_IN_GROUP = 4, /* of each thread */
    GROUP_BYTES = COPIES_IN_GROUP * COPY_STEP,
    GROUPS_IN_FLIGHT = LOADER_BYTES_IN_FLIGHT / GROUP_BYTES,
};

/* The ring */

static LLVMValueRef barrier_of(const interpreter *self, page_state state, ir_value page)
{
    ir_builder *ir = self->ir;
    const ir_value number = plus(ir, page, state * (MOST_PAGES + 1));
    const int first = self->tasks->table_offset - RING_BARRIER_BYTES;
    return gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8,
                               plus(ir, times(ir, number, sizeof(uint64_t)), first));
}

/* Where the last jump has gone is one more page, of a word, which goes the other way. */
static LLVMValueRef jump_barrier(const interpreter *self, page_state state)
{
    return barrier_of(self, state, u32(self->ir, MOST_PAGES));
}

static LLVMValueRef jump_word(const interpreter *self)
{
    ir_builder *ir = self->ir;
    return gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8,
                               u32(ir, self->tasks->table_offset - WIDEST_ACCESS_BYTES));
}

void initialise_ring(const interpreter *self)
{
    ir_builder *ir = self->ir;
    if (self->tasks->has_jumps)
        IR_IF (ir, is(ir, gpu_thread_number(ir), HLO_EQ, 0)) {
            mbarrier_initialise(ir, jump_barrier(self, FULL), 1);
            mbarrier_initialise(ir, jump_barrier(self, EMPTY), LOADER_THREADS);
        }
    IR_IF (ir, is(ir, gpu_thread_number(ir), HLO_LT, self->tasks->pages)) {
        mbarrier_initialise(ir, barrier_of(self, FULL, gpu_thread_number(ir)), LOADER_THREADS);
        mbarrier_initialise(ir, barrier_of(self, EMPTY, gpu_thread_number(ir)),
                            self->tasks->workers / WARP_SIZE);
    }
}

static ir_value page_number(const interpreter *self)
{
    ir_builder *ir = self->ir;
    const ir_value turn = ir_get(ir, self->ring_turn);
    return ir_minimum(ir, turn, plus(ir, turn, -self->tasks->pages));
}

LLVMValueRef present_page(const interpreter *self)
{
    ir_builder *ir = self->ir;
    const ir_value offset = times(ir, page_number(self), self->tasks->page_bytes);
    return gpu_element_address(ir, gpu_shared_memory(ir), HLO_U8,
                               plus(ir, offset, self->tasks->pages_offset));
}

/* A new barrier counts as having completed a phase of odd parity, so each page starts empty. */
static void await_page(const interpreter *self, page_state state)
{
    ir_builder *ir = self->ir;
    const ir_value parity =
        is(ir, ir_get(ir, self->ring_turn), state == FULL ? HLO_GE : HLO_LT, self->tasks->pages);
    mbarrier_await(ir, barrier_of(self, state, page_number(self)), ir_resize(ir, parity, HLO_U32));
}

static void turn_ring(const interpreter *self)
{
    ir_builder *ir = self->ir;
    const ir_value next = plus(ir, ir_get(ir, self->ring_turn), 1);
    ir_set(ir, self->ring_turn, ir_minimum(ir, next, plus(ir, next, -2 * self->tasks->pages)));
}

static void await_jump_word(const interpreter *self, page_state state)
{
    ir_builder *ir = self->ir;
    const ir_value done = ir_get(ir, self->jumps_done);
    mbarrier_await(ir, jump_barrier(self, state), masked(ir, plus(ir, done, state == EMPTY), 1));
    ir_set(ir, self->jumps_done, plus(ir, done, 1));
}

typedef void piece_visitor(const interpreter *self, const ir_value *row, ir_value task,
                           ir_value piece);

/* Counts the block's pieces from the present row on, up to the next jump or a limit, and visits
 * all but the first `skipped`, unless `visit` is NULL. */
static ir_value visit_pieces(const interpreter *self, ir_value skipped, int64_t limit,
                             piece_visitor *visit)
{
    ir_builder *ir = self->ir;
    const ir_variable count = ir_local(ir, u32(ir, 0));
    ir_value row[TASK_ROW_WORDS];
    LLVMBasicBlockRef each_row = ir_do(ir);
    read_row(self, TASK_COUNT, row);
    read_row(self, TASK_COUNTER, row);
    const ir_value first = first_task(self, row), pieces = row[TASK_PIECES];
    IR_IF (ir,
           ir_and(ir, is(ir, pieces, HLO_NE, 0), ir_compare(ir, HLO_LT, first, row[TASK_COUNT]))) {
        const ir_value before = ir_get(ir, count);
        const ir_value later = plus(ir, ir_subtract(ir, row[TASK_COUNT], first), -1);
        const ir_value tasks = plus(ir, ir_divide(ir, later, grid_size(self)), 1);
        const ir_value after = ir_multiply_add(ir, tasks, pieces, before);
        ir_set(ir, count, ir_minimum(ir, after, u32(ir, limit)));
        IR_FOR (ir, number, ir_maximum(ir, before, skipped), ir_get(ir, count), u32(ir, 1)) {
            number.unroll = 1;
            const ir_value in_row = ir_subtract(ir, number.counter, before);
            const ir_value turn = ir_divide(ir, in_row, pieces);
            const ir_value task = ir_multiply_add(ir, turn, grid_size(self), first);
            if (visit)
                visit(self, row, task, ir_remainder(ir, in_row, pieces));
        }
    }
    const ir_value has_room = is(ir, ir_get(ir, count), HLO_LT, (double)limit);
    ir_while(ir, each_row, ir_and(ir, move_on(self, row), has_room));
    return ir_get(ir, count);
}

static ir_value visit_guess(const interpreter *self, ir_value guess, piece_visitor *visit)
{
    const interpreter ahead = looking_at(self, guess);
    return visit_pieces(&ahead, u32(self->ir, 0), self->tasks->pages, visit);
}

/* The workers */

void take_page(const interpreter *self)
{
    await_page(self, FULL);
}

void give_page_back(const interpreter *self)
{
    ir_builder *ir = self->ir;
    tensor_warp_barrier(ir);
    const ir_value lane = masked(ir, gpu_fresh_thread_number(ir), WARP_SIZE - 1);
    mbarrier_arrive_if(ir, barrier_of(self, EMPTY, page_number(self)), is(ir, lane, HLO_EQ, 0));
    turn_ring(self);
    ir_set(ir, self->pieces_done, plus(ir, ir_get(ir, self->pieces_done), 1));
}

void tell_loader(const interpreter *self, ir_value next_row)
{
    ir_builder *ir = self->ir;
    IR_IF (ir, is(ir, gpu_thread_number(ir), HLO_EQ, WARP_SIZE)) {
        await_jump_word(self, EMPTY);
        gpu_store(ir, jump_word(self), &next_row, 1);
        mbarrier_arrive(ir, jump_barrier(self, FULL));
    }
}

void discard_pages(const interpreter *self, ir_value guess)
{
    ir_builder *ir = self->ir;
    const ir_value count = visit_guess(self, guess, NULL);
    IR_FOR (ir, piece, u32(ir, 0), count, u32(ir, 1)) {
        piece.unroll = 1;
        take_page(self);
        give_page_back(self);
    }
}

/* The loader */

/* A box that runs past the end of its array repeats the array's last bytes. Nothing uses those. */
static ir_value source_of(ir_builder *ir, const ir_value *load, ir_value start, ir_value at)
{
    const ir_value wide = ir_resize(ir, at, HLO_U64);
    const ir_value scaled = ir_multiply(ir, wide, ir_resize(ir, load[LOAD_RECIPROCAL], HLO_U64));
    const ir_value line = ir_resize(ir, shifted(ir, scaled, -32), HLO_U32);
    const ir_value skipped = ir_multiply(ir, line, load[LOAD_GAP]);
    return ir_minimum(ir, ir_add(ir, skipped, ir_add(ir, start, at)), load[LOAD_LAST_OFFSET]);
}

static void copy_box(const interpreter *self, const ir_value *row, const ir_value *load,
                     ir_value start)
{
    ir_builder *ir = self->ir;
    LLVMValueRef from = pointer_of_row(self, row, load[LOAD_OPERAND]);
    LLVMValueRef to = gpu_element_address(ir, present_page(self), HLO_U8, load[LOAD_PAGE_OFFSET]);
    const ir_value copier = plus(ir, gpu_thread_number(ir), -self->tasks->workers);
    const ir_value own = times(ir, copier, WIDEST_ACCESS_BYTES);
    IR_FOR (ir, group, u32(ir, 0), load[LOAD_PAGE_BYTES], u32(ir, GROUP_BYTES)) {
        group.unroll = 1;
        for (int i = 0; i < COPIES_IN_GROUP; i++) {
            const ir_value at = plus(ir, ir_add(ir, group.counter, own), (double)i * COPY_STEP);
            LLVMValueRef source =
                gpu_element_address(ir, from, HLO_U8, source_of(ir, load, start, at));
            LLVMValueRef target = gpu_element_address(ir, to, HLO_U8, at);
            tensor_copy_if(ir, target, source, ir_compare(ir, HLO_LT, at, load[LOAD_PAGE_BYTES]));
        }
        tensor_commit_copies(ir);
        tensor_await_copies(ir, GROUPS_IN_FLIGHT - 1);
    }
}

static void load_piece(const interpreter *self, const ir_value *row, ir_value task, ir_value piece)
{
    ir_builder *ir = self->ir;
    await_page(self, EMPTY);
    const ir_value end = ir_add(ir, row[TASK_LOADS], times(ir, row[TASK_LOAD_COUNT], LOAD_WORDS));
    IR_FOR (ir, position, row[TASK_LOADS], end, u32(ir, LOAD_WORDS)) {
        position.unroll = 1;
        ir_value load[LOAD_WORDS];
        for (int i = 0; i < LOAD_WORDS; i += VECTOR_WORDS)
            words_at(self, plus(ir, position.counter, i), VECTOR_WORDS, load + i);
        const ir_value start = ir_multiply(ir, task, load[LOAD_TASK_STEP]);
        copy_box(self, row, load, ir_add(ir, start, ir_multiply(ir, piece, load[LOAD_PIECE_STEP])));
    }
    mbarrier_arrive_after_copies(ir, barrier_of(self, FULL, page_number(self)));
    turn_ring(self);
}

/* Returns how many pieces of the row that it goes to are loaded already. */
static ir_value pass_jump(const interpreter *self)
{
    ir_builder *ir = self->ir;
    ir_value row[TASK_ROW_WORDS], next;
    read_row(self, TASK_BODY, row);
    const ir_value loaded = visit_guess(self, row[TASK_GUESS], load_piece);
    await_jump_word(self, FULL);
    gpu_load(ir, jump_word(self), HLO_U32, 1, false, &next);
    mbarrier_arrive(ir, jump_barrier(self, EMPTY));
    ir_set(ir, self->row_number, next);
    return ir_select(ir, ir_compare(ir, HLO_EQ, next, row[TASK_GUESS]), loaded, u32(ir, 0));
}

void run_loader(const interpreter *self)
{
    ir_builder *ir = self->ir;
    const ir_variable loaded = ir_local(ir, u32(ir, 0));
    LLVMBasicBlockRef each_stretch = ir_do(ir);
    visit_pieces(self, ir_get(ir, loaded), UINT32_MAX, load_piece);
    const ir_value goes_on = is_at_jump(self);
    if (self->tasks->has_jumps)
        IR_IF (ir, goes_on)
            ir_set(ir, loaded, pass_jump(self));
    ir_while(ir, each_stretch, goes_on);
    tensor_await_copies(ir, 0); /* a thread must outlast its arrivals */
}
