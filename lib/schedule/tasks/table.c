#include "schedule/tasks/table.h"

#include "base/integer.h"
#include "kernel/layout.h"
#include "schedule/estimate.h"

enum {
    MOST_ROWS = 512,
    MOST_WORDS = 8192,
    MOST_BODIES = 48, /* all are one function, whose time to compile grows faster than its length */
    USUAL_WAITS = 2,

    LEAST_THREADS = 256,
    MOST_THREADS = 512,
    MOST_REGISTERS = 1 << 16, /* of a block */
    OWN_REGISTERS = 16,       /* of a thread, beside those of an inner kernel */
    MOST_BLOCKS_EACH = 4,
    MOST_SLOTS = 16 - FIRST_SLOT_BARRIER,
    SLOT_ALIGNMENT = 128,
};

task_table task_table_create(arena *memory)
{
    return (task_table){.memory = memory,
                        .kernels = {.memory = memory},
                        .pointers = {.memory = memory},
                        .threads = LEAST_THREADS};
}

/* Rows */

/* An inner kernel is told its block and its barrier, so it can have no clusters, roles or grid of
 * its own.
 */
static bool can_run_as_tasks(const plan_kernel *kernel)
{
    REQUIRE(kernel->layout && !kernel->is_specialised && !kernel->most_blocks &&
            !kernel->is_cooperative && kernel->config.cluster <= 1);
    const kernel_problem *problem = &kernel->layout->problem;
    const int64_t room = problem->scope.shared_bytes - MOST_WORDS * (int64_t)sizeof(uint32_t);
    return (kind_runs_in(problem->kind, SCOPE_GRID) ||
            kind_is(problem->kind, KIND_FUSES_HORIZONTALLY) ||
            kind_is(problem->kind, KIND_RUNS_AS_SOLE_TASK)) &&
           kernel->threads % WARP_SIZE == 0 && kernel->threads <= MOST_THREADS &&
           kernel->blocks <= INT32_MAX / 2 && slot_shared_bytes(kernel) <= room;
}

/* More than a table holds, if the step cannot be in one. */
static int64_t count_rows(const plan_step *step)
{
    if (step->kind == STEP_LAUNCH && step->members.count == 0)
        return can_run_as_tasks(step->kernel) ? 1 : MOST_ROWS + 1;
    if (step->kind != STEP_LAUNCH && step->bodies.count == 0)
        return MOST_ROWS + 1;
    int64_t rows = step->kind == STEP_WHILE    ? 2
                   : step->kind == STEP_CHOOSE ? 2 * step->bodies.count - 1
                                               : 0;
    FOR_EACH (member, &step->members)
        rows += count_rows(*member);
    FOR_EACH (body, &step->bodies) {
        const int64_t copies = step->kind == STEP_REPEAT ? minimum(step->trip_count, MOST_ROWS + 1)
                               : step->kind == STEP_WHILE && body == step->bodies.items ? 2
                                                                                        : 1;
        FOR_EACH (inner, body)
            rows += copies * count_rows(*inner);
    }
    return minimum(rows, MOST_ROWS + 1);
}

bool can_be_tasks(const plan_step *step)
{
    const int64_t rows = count_rows(step);
    return rows > 0 && rows <= MOST_ROWS;
}

buffer_start start_of(const plan_buffer *buffer)
{
    return (buffer_start){buffer->space,
                          buffer->space == SPACE_ARGUMENT ? buffer->argument : buffer->offset};
}

static bool is_new(map *seen, const void *key, size_t size)
{
    void **slot = map_slot(seen, key, size);
    const bool was_new = !*slot;
    *slot = seen;
    return was_new;
}

static void add_row(task_table *table, task_row row)
{
    const plan_kernel *kernel = row.step->kernel;
    PUSH(table->memory, &table->rows, row);
    table->words += TASK_ROW_WORDS + 2 * USUAL_WAITS + row.step->buffers.count;
    FOR_EACH (buffer, &row.step->buffers) {
        const buffer_start start = start_of(*buffer);
        table->pointer_count += is_new(&table->pointers, &start, sizeof start);
    }
    if (!kernel)
        return;
    const uintptr_t identity = (uintptr_t)kernel;
    table->body_count += is_new(&table->kernels, &identity, sizeof identity);
    table->threads = (int)maximum(table->threads, kernel->threads);
    table->registers = (int)maximum(table->registers, kernel->work.registers + OWN_REGISTERS);
}

static void add_rows(task_table *table, const plan_step *step, double runs);

static void add_all(task_table *table, const plan_steps *steps, double runs)
{
    FOR_EACH (step, steps)
        add_rows(table, *step, runs);
}

/* A while's test is there twice, so that a trip has only one jump. */
static void add_while(task_table *table, const plan_step *loop, double runs)
{
    const plan_steps *test = &loop->bodies.items[0];
    add_all(table, test, runs);
    const int entry = table->rows.count;
    add_row(table, (task_row){loop, runs, JUMP_ON_FLAG, .value = true});
    runs *= runs_of(loop);
    add_all(table, &loop->bodies.items[1], runs);
    add_all(table, test, runs);
    add_row(table, (task_row){loop, runs, JUMP_ON_FLAG, .value = false, .target = entry + 1});
    table->rows.items[entry].target = table->rows.count;
}

static void add_branches(task_table *table, const plan_step *choice, int number, double runs)
{
    const bool is_last = number + 1 == choice->bodies.count;
    const int entry = table->rows.count;
    if (!is_last)
        add_row(table, (task_row){choice, runs, JUMP_ON_INDEX, .value = number});
    add_all(table, &choice->bodies.items[number], runs * runs_of(choice));
    const int end = table->rows.count;
    add_row(table, (task_row){choice, runs * runs_of(choice), JUMP_ALWAYS});
    if (!is_last) {
        table->rows.items[entry].target = table->rows.count;
        add_branches(table, choice, number + 1, runs);
    }
    table->rows.items[end].target = table->rows.count;
}

static void add_rows(task_table *table, const plan_step *step, double runs)
{
    if (step->kind == STEP_WHILE)
        add_while(table, step, runs);
    else if (step->kind == STEP_CHOOSE)
        add_branches(table, step, 0, runs);
    else if (step->kind == STEP_REPEAT)
        for (int64_t trip = 0; trip < step->trip_count && step->bodies.items->count; trip++)
            add_all(table, step->bodies.items, runs);
    else if (step->members.count)
        add_all(table, &step->members, runs);
    else
        add_row(table, (task_row){step, runs});
}

void add_task_rows(task_table *table, const plan_step *step)
{
    add_rows(table, step, 1);
}

bool task_table_fits(const task_table *table, int most_pointers)
{
    enum { OWN_POINTERS = 2 };
    return table->rows.count <= MOST_ROWS && table->words <= MOST_WORDS &&
           table->body_count <= MOST_BODIES &&
           table->pointer_count + OWN_POINTERS <= most_pointers &&
           (table->threads == LEAST_THREADS || table->threads * table->registers <= MOST_REGISTERS);
}

/* Waits */

static bool share_memory(const plan_buffer *a, const plan_buffer *b)
{
    REQUIRE(a->space == b->space);
    if (a->space == SPACE_ARGUMENT)
        return (a->twin ? a->twin : a)->argument == (b->twin ? b->twin : b)->argument;
    return a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

bool steps_clash(const plan_step *a, const plan_step *b)
{
    for (int i = 0; i < a->buffers.count; i++)
        for (int j = 0; j < b->buffers.count; j++)
            if ((plan_step_writes(a, i) || plan_step_writes(b, j)) &&
                share_memory(a->buffers.items[i], b->buffers.items[j]))
                return true;
    return false;
}

/* Going backwards finds the nearest first, so no wait is implied by another. Rows on the two sides
 * of a jump need none. */
void find_task_waits(task_table *table)
{
    const ptrdiff_t count = table->rows.count;
    bool *follows = NEW_ARRAY(table->memory, bool, count *count);
    for (int later = 0; later < count; later++) {
        task_row *row = &table->rows.items[later];
        bool *own = follows + later * count;
        for (int i = later - 1; row->step->kernel && i >= 0 && table->rows.items[i].step->kernel;
             i--) {
            if (own[i] || !steps_clash(row->step, table->rows.items[i].step))
                continue;
            PUSH(table->memory, &row->waits, i);
            for (int j = 0; j < i; j++)
                own[j] |= follows[i * count + j];
            own[i] = true;
        }
        table->words += 2 * (row->waits.count - USUAL_WAITS);
    }
}

/* The launch */

int64_t slot_shared_bytes(const plan_kernel *inner)
{
    return round_up(inner->shared_bytes, SLOT_ALIGNMENT);
}

/* Slots have as much shared memory between them as the hungriest inner kernel needs for one. */
task_launch shape_task_launch(const task_table *table, const kernel_scope *scope, bool is_grid)
{
    enum { LEAST_SHARED_BYTES = 16384 };
    int64_t shared_bytes = LEAST_SHARED_BYTES;
    FOR_EACH (row, &table->rows)
        if (row->step->kernel)
            shared_bytes = maximum(shared_bytes, slot_shared_bytes(row->step->kernel));
    const kernel_work block = {.threads = table->threads,
                               .registers = table->registers,
                               .shared_bytes =
                                   (int)shared_bytes + table->words * (int)sizeof(uint32_t)};
    const int each = is_grid ? (int)minimum(resident_blocks(&block, scope), MOST_BLOCKS_EACH) : 1;
    return (task_launch){.is_grid = is_grid,
                         .blocks_each = each,
                         .blocks = is_grid ? (int64_t)each * scope->multiprocessors : 1,
                         .shared_bytes = (int)shared_bytes};
}

/* An inner kernel with few blocks spreads them over the grid. */
task_body body_of(const task_table *table, const task_launch *launch, const plan_kernel *inner)
{
    int64_t slots = minimum(table->threads / inner->threads, MOST_SLOTS);
    slots = minimum(slots, launch->shared_bytes / maximum(slot_shared_bytes(inner), 1));
    slots = minimum(slots, ceiling_divide(inner->blocks, launch->blocks));
    if (kind_is(inner->layout->problem.kind, KIND_RUNS_AS_SOLE_TASK))
        slots = 1;
    return (task_body){inner, (int)slots, ceiling_divide(inner->blocks, slots)};
}
