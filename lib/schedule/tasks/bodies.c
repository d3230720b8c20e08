/* How each distinct inner kernel runs as tasks: its configuration, and how many of its blocks are
 * in a task. */
#include "base/integer.h"
#include "cost/tasks.h"
#include "kernel/choose.h"
#include "kernel/live.h"
#include "kernel/row/layout.h"
#include "schedule/tasks/table.h"

#include <math.h>

enum {
    MOST_SLOTS = WORKERS_BARRIER - FIRST_SLOT_BARRIER,
    SLOT_ALIGNMENT = 128,
    WARPGROUP_THREADS = 128, /* a warp for each scheduler, which has a quarter of the registers */
    TINY_BYTES = 8192,
    LEAST_WORKERS = 256,
    MOST_WORKERS = 512,

    /* One page is in flight, and the rest are what a block can be ahead. A page has room for 32
     * KB of a matrix, and for the vectors beside it. */
    USUAL_PAGES = 4,
    MOST_PAGE_BYTES = 34 << 10,
    SHARES_OF_VECTORS = 7, /* beside pages, the slots have at least one of so many of the memory */
};

int64_t slot_shared_bytes(const plan_kernel *inner)
{
    return round_up(inner->shared_bytes, SLOT_ALIGNMENT);
}

bool is_gemm_with_producer(const plan_kernel *inner)
{
    return inner->is_specialised && inner->layout->problem.kind == KERNEL_GEMM;
}

typedef struct {
    arena *memory;
    const task_table *table;
    const task_launch *launch;
    const plan_kernel *kernel;        /* as its launches have it */
    int64_t blocks;                   /* of the grid, that are left to it */
    const copyable_operand *operands; /* or NULL, if nothing is to be staged */
} body_maker;

static int ring_room(const task_table *table, const task_launch *launch)
{
    return table->scope->target->block_shared_bytes - launch->slots_bytes - RING_BARRIER_BYTES -
           table->words * (int)sizeof(uint32_t);
}

int count_pages(const task_table *table, const task_launch *launch)
{
    return launch->page_bytes
               ? (int)minimum(ring_room(table, launch) / launch->page_bytes, MOST_PAGES)
               : 0;
}

/* An inner kernel with few blocks spreads them over the grid. But a tiny one is as fast with a warp
 * on each scheduler of one block, and leaves the other blocks to the rows beside it. */
static task_body body_of(const body_maker *self, const plan_kernel *inner)
{
    const task_launch *launch = self->launch;
    int64_t slots = minimum(launch->workers / inner->threads, MOST_SLOTS);
    slots = minimum(slots, launch->slots_bytes / maximum(slot_shared_bytes(inner), 1));
    if (inner->is_specialised || inner->config.ping_pong) /* these name barriers of their own */
        slots = 1;
    const int64_t each =
        inner->work.bytes <= TINY_BYTES && inner->blocks * inner->threads <= WARPGROUP_THREADS
            ? inner->blocks
            : ceiling_divide(inner->blocks, self->blocks);
    slots = ceiling_divide(each, ceiling_divide(each, slots));
    task_body body = {inner, (int)slots, ceiling_divide(inner->blocks, slots), self->blocks,
                      .slot_bytes = (int)slot_shared_bytes(inner)};
    const int page_bytes =
        (int)minimum(ring_room(self->table, launch) / USUAL_PAGES, MOST_PAGE_BYTES);
    if (self->operands)
        body = stage_weights(self->memory, body, self->operands, page_bytes);
    if (body.pieces)
        copy_vectors(self->memory, &body, self->operands, launch->slots_bytes);
    return body;
}

double body_seconds(const task_table *table, const task_body *body)
{
    const task_work work = {.work = &body->kernel->work,
                            .slots = body->slots,
                            .multiprocessors = (int)body->blocks,
                            .staged_bytes = staged_bytes(body),
                            .copies_vectors = body->copied.count > 0};
    return inner_tasks_seconds(&work, table->scope->target);
}

/* The workspace is packed, and outputs are placed over operands, for the launch's configuration. */
static bool may_replace(const body_maker *self, const plan_kernel *other)
{
    return !other->scratch_bytes && !other->counter_bytes && !config_has_clusters(&other->config) &&
           (self->kernel->layout->overhangs || !other->layout->overhangs) &&
           other->threads % WARP_SIZE == 0 && other->threads <= self->launch->workers &&
           other->work.registers <= maximum(self->kernel->work.registers,
                                            MULTIPROCESSOR_REGISTERS / self->launch->threads / 2) &&
           slot_shared_bytes(other) <= self->launch->slots_bytes && other->blocks < WAIT_FOR_FLAG;
}

/* A launch's configuration counts on all of a multiprocessor's threads, and tasks have few. */
static config_list list_other_configs(const body_maker *self)
{
    const kernel_problem *problem = &self->kernel->layout->problem;
    kernel_problem in_grid = *problem;
    in_grid.scope.level = SCOPE_GRID;
    config_list list = list_configs(self->table->memory, problem, true);
    const int count = list.configs.count;
    if (kind_runs_in(problem->kind, SCOPE_GRID))
        offer_config(&list, list_configs(self->table->memory, &in_grid, false).configs.items[0]);
    if (self->operands && (problem->kind == KERNEL_ROW || problem->kind == KERNEL_COLUMN))
        for (int i = 0; i < count; i++)
            if (i == 0 || list.configs.items[i].threads > self->launch->workers)
                offer_streamed_rows(problem, list.configs.items[i], &list);
    return list;
}

plan_kernel *lay_out_again(arena *memory, const plan_kernel *kernel, const kernel_config *config)
{
    plan_kernel *other = NEW(memory, plan_kernel);
    *other = (plan_kernel){kernel->name, .fusion = kernel->fusion,
                           .operand_is_written = kernel->operand_is_written};
    lay_out(memory, &kernel->layout->problem, config, other);
    return other;
}

/* It has no kernel if none fits the workers. */
static task_body choose_body(const body_maker *self, bool may_configure)
{
    const kernel_problem *problem = &self->kernel->layout->problem;
    task_body best = {0};
    if (self->kernel->threads <= self->launch->workers)
        best = body_of(self, self->kernel);
    if (!may_configure || !kind_is(problem->kind, KIND_FUSES_HORIZONTALLY))
        return best;
    double least = best.kernel ? body_seconds(self->table, &best) : INFINITY;
    const config_list list = list_other_configs(self);
    FOR_EACH (config, &list.configs) {
        const plan_kernel *other = lay_out_again(self->memory, self->kernel, config);
        if (!may_replace(self, other))
            continue;
        const task_body body = body_of(self, other);
        const double seconds = body_seconds(self->table, &body);
        if (seconds < least) {
            least = seconds;
            best = body;
        }
    }
    return best;
}

/* A run spreads the tiles that it needs over the first blocks, and no slice could say which block
 * has which. That gains nothing where all the blocks run at once. */
static void keep_tile_order(arena *memory, const task_launch *launch, task_body *body)
{
    if (!launch->is_grid || body->tasks > launch->blocks || body->kernel->most_blocks ||
        !renumbers_tiles(body->kernel))
        return;
    plan_kernel *kernel = COPY_ARRAY(memory, body->kernel, 1);
    kernel->keeps_tile_order = true;
    body->kernel = kernel;
}

static bool choose_bodies(arena *memory, task_table *table, bool may_configure, task_launch *launch)
{
    VECTOR(const plan_kernel *) kernels = {0};
    FOR_EACH (row, &table->rows) {
        const plan_kernel *kernel = row->step->kernel;
        for (row->body = 0; row->body < kernels.count && kernels.items[row->body] != kernel;)
            row->body++;
        if (!kernel || row->body < kernels.count)
            continue;
        const body_maker maker = {
            .memory = memory,
            .table = table,
            .launch = launch,
            .kernel = kernel,
            .blocks = maximum((int64_t)((1 - row->crowding) * (double)launch->blocks), 1),
            .operands =
                launch->workers < launch->threads ? find_copyable_operands(table, kernel) : NULL};
        task_body body = choose_body(&maker, may_configure);
        REQUIRE(body.kernel);
        keep_tile_order(memory, launch, &body);
        launch->page_bytes = (int)maximum(launch->page_bytes, body.page_bytes);
        PUSH(table->memory, &kernels, kernel);
        PUSH(memory, &launch->bodies, body);
    }
    return true;
}

static int fitting_threads(const task_table *table)
{
    return MULTIPROCESSOR_REGISTERS / table->registers / WARPGROUP_THREADS * WARPGROUP_THREADS;
}

/* A grid's blocks are as large as the hungriest inner kernel's registers allow. Slots have at least
 * as much shared memory between them as the hungriest needs for one. */
static task_launch begin_launch(const task_table *table, bool is_grid)
{
    const int threads =
        (int)maximum(table->threads, is_grid * minimum(fitting_threads(table), MOST_WORKERS));
    return (task_launch){.is_grid = is_grid,
                         .threads = threads,
                         .workers = threads,
                         .blocks = is_grid ? table->scope->multiprocessors : 1,
                         .slots_bytes = (int)maximum(table->shared_bytes, LEAST_SLOTS_BYTES)};
}

static void trim_slots(task_launch *launch)
{
    int64_t used = 0;
    FOR_EACH (body, &launch->bodies)
        used = maximum(used, (int64_t)body->slots * body->slot_bytes);
    launch->slots_bytes = (int)round_up(used, SLOT_ALIGNMENT);
}

task_launch shape_task_launch(arena *memory, task_table *table, bool is_grid, bool may_configure)
{
    task_launch launch = begin_launch(table, is_grid);
    if (is_grid)
        launch.slots_bytes = (int)maximum(launch.slots_bytes, room_beside_table(table));
    choose_bodies(memory, table, is_grid && may_configure, &launch);
    trim_slots(&launch);
    return launch;
}

bool shape_with_loader(arena *memory, task_table *table, bool may_configure, task_launch *launch)
{
    *launch = begin_launch(table, true);
    launch->workers = (int)minimum(fitting_threads(table) - LOADER_THREADS, MOST_WORKERS);
    launch->threads = launch->workers + LOADER_THREADS;
    const int64_t for_vectors = table->scope->target->block_shared_bytes / SHARES_OF_VECTORS;
    launch->slots_bytes = (int)maximum(launch->slots_bytes, round_up(for_vectors, SLOT_ALIGNMENT));
    REQUIRE(scope_has(table->scope, FEATURE_CP_ASYNC) && launch->workers >= LEAST_WORKERS &&
            choose_bodies(memory, table, may_configure, launch));
    trim_slots(launch);
    return launch->page_bytes;
}
