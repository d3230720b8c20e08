#include "schedule/tasks/table.h"

#include "base/integer.h"
#include "kernel/layout.h"
#include "schedule/estimate.h"

enum {
    MOST_ROWS = 512,

    /* All are one function, whose time to compile grows faster than its length. */
    MOST_BODIES = 48,
    MOST_BODIES_IF_ASKED = 256,

    LEAST_TABLE_BYTES = 4096,
    MOST_TABLE_BYTES = 65536,

    LEAST_THREADS = 256,
    MOST_THREADS = 512,
    OWN_REGISTERS = 8, /* of a thread, beside those of an inner kernel */
};

task_table task_table_create(arena *memory, const kernel_scope *scope)
{
    return (task_table){.memory = memory,
                        .scope = scope,
                        .kernels = {.memory = memory},
                        .pointers = {.memory = memory},
                        .tensor_maps = {.memory = memory},
                        .words = TASK_ROW_WORDS,
                        .blocks_of_counter = ALL_BLOCKS,
                        .threads = LEAST_THREADS,
                        .registers = OWN_REGISTERS};
}

/* Rows */

/* An inner kernel is told its block and its barrier, so it can have no clusters, and its blocks
 * cannot wait for one another. */
static bool can_run_as_tasks(const plan_kernel *kernel)
{
    REQUIRE(kernel->layout && !kernel->is_cooperative && !needs_whole_launch(kernel) &&
            (kernel->is_specialised || !kernel->most_blocks));
    const kernel_problem *problem = &kernel->layout->problem;
    const int64_t room = problem->scope.target->block_shared_bytes - LEAST_TABLE_BYTES;
    return (kind_runs_in(problem->kind, SCOPE_GRID) ||
            kind_is(problem->kind, KIND_FUSES_HORIZONTALLY) ||
            kind_is(problem->kind, KIND_RUNS_AS_TASK)) &&
           kernel->threads % WARP_SIZE == 0 && kernel->threads <= MOST_THREADS &&
           kernel->blocks < WAIT_FOR_FLAG && slot_shared_bytes(kernel) <= room;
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

mapped_buffer mapped_buffer_of(const plan_step *launch, const plan_tensor_map *mapping)
{
    return (mapped_buffer){start_of(launch->buffers.items[mapping->operand]), mapping};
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
    table->words += TASK_ROW_WORDS + USUAL_WAIT_WORDS + row.step->buffers.count + 1;
    FOR_EACH (buffer, &row.step->buffers) {
        const buffer_start start = start_of(*buffer);
        table->pointer_count += is_new(&table->pointers, &start, sizeof start);
    }
    if (!kernel)
        return;
    table->words += kernel->tensor_maps.count;
    FOR_EACH (each, &kernel->tensor_maps) {
        const mapped_buffer mapped = mapped_buffer_of(row.step, each);
        table->map_count += is_new(&table->tensor_maps, &mapped, sizeof mapped);
    }
    const uintptr_t identity = (uintptr_t)kernel;
    if (!is_new(&table->kernels, &identity, sizeof identity))
        return;
    table->body_count++;
    table->words += (kernel->operand_count + 1) * LOAD_WORDS;
    table->shared_bytes = (int)maximum(table->shared_bytes, slot_shared_bytes(kernel));
    table->threads = (int)maximum(table->threads, kernel->threads);
    const int wanted = kernel->work.registers + (kernel->is_specialised ? 0 : OWN_REGISTERS);
    table->registers =
        (int)maximum(table->registers, minimum(wanted, MULTIPROCESSOR_REGISTERS / kernel->threads));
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

/* The members of a horizontal fusion run together, each on its share of the blocks. */
static void add_members(task_table *table, const plan_steps *members, double runs)
{
    double all = 0;
    FOR_EACH (member, members)
        all += cost_in_parts(&(*member)->kernel->work, table->scope).busy;
    FOR_EACH (member, members) {
        const double own = cost_in_parts(&(*member)->kernel->work, table->scope).busy;
        add_row(table, (task_row){*member, runs, .crowding = all > 0 ? 1 - own / all : 0});
    }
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
        add_members(table, &step->members, runs);
    else
        add_row(table, (task_row){step, runs});
}

void add_task_rows(task_table *table, const plan_step *step)
{
    add_rows(table, step, 1);
}

int64_t spare_table_words(const task_table *table)
{
    const int64_t room =
        table->scope->target->block_shared_bytes - maximum(table->shared_bytes, LEAST_SLOTS_BYTES);
    const int64_t most = table->scope->is_for_tasks ? 2 * MOST_TABLE_BYTES : MOST_TABLE_BYTES;
    return minimum(room, most) / (int64_t)sizeof(uint32_t) - table->words;
}

int room_beside_table(const task_table *table)
{
    return table->scope->target->block_shared_bytes - 2 * table->words * (int)sizeof(uint32_t);
}

bool task_table_fits(const task_table *table, int most_pointers)
{
    enum { OWN_POINTERS = 2 };
    return table->rows.count <= MOST_ROWS && spare_table_words(table) >= 0 &&
           table->body_count <= (table->scope->is_for_tasks ? MOST_BODIES_IF_ASKED : MOST_BODIES) &&
           parameter_words(table->pointer_count + OWN_POINTERS, table->map_count) <=
               most_pointers &&
           (table->threads == LEAST_THREADS ||
            table->threads * table->registers <= MULTIPROCESSOR_REGISTERS);
}

bool share_memory(const plan_buffer *a, const plan_buffer *b)
{
    REQUIRE(a->space == b->space);
    if (a->space == SPACE_ARGUMENT)
        return (a->twin ? a->twin : a)->argument == (b->twin ? b->twin : b)->argument;
    return a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

bool table_writes(const task_table *table, const plan_buffer *buffer)
{
    FOR_EACH (row, &table->rows)
        for (int i = 0; i < row->step->buffers.count; i++)
            if (plan_step_writes(row->step, i) && share_memory(row->step->buffers.items[i], buffer))
                return true;
    return false;
}
