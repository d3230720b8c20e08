/* Which stretches of a plan become task kernels. Each is priced three ways: as its launches, on a
 * grid, and on one block. */
#include "base/integer.h"
#include "cost/steps.h"
#include "cost/tasks.h"
#include "schedule/horizontal.h"
#include "schedule/overlap.h"
#include "schedule/tasks/table.h"

#include <math.h>

/* Launches can be profiled one by one, and overlap with others. So tasks have to win by a share of
 * the time, and by some launches beside that. */
static const double clear_gain = 0.9, launches_to_spare = 1;

typedef struct {
    hlo_module *module;
    plan *program;
    bool is_forced, may_fill_device;
    bool may_configure; /* unless a tuning file or a test picks the configurations */
    unsigned forced_choices;
    map kernels;
} task_former;

/* Stretches */

/* How many steps from the start of a list fit one table. */
static int count_fitting(const task_former *self, plan_steps steps, int most_pointers)
{
    arena *scratch = arena_create();
    task_table table = task_table_create(scratch, &self->program->scope);
    int count = 0;
    for (; count < steps.count; count++) {
        add_task_rows(&table, steps.items[count]);
        if (!task_table_fits(&table, most_pointers))
            break;
    }
    arena_destroy(scratch);
    return count;
}

static task_table table_of(const task_former *self, arena *memory, plan_steps steps)
{
    task_table table = task_table_create(memory, &self->program->scope);
    FOR_EACH (step, &steps)
        add_task_rows(&table, *step);
    find_task_waits(&table, NULL);
    return table;
}

static void keep_unless_slower(const task_former *self, const task_table *table, unsigned form,
                               const task_launch *other, task_launch *best)
{
    if (self->forced_choices & form || price_table(table, other) <= price_table(table, best))
        *best = *other;
}

/* A loader takes threads and registers from the workers, and head starts take stages from GEMMs. So
 * each is priced against a grid with neither. */
static task_launch shape_grid(const task_former *self, task_table *table)
{
    enum { LEAST_PAGES = 3 };
    arena *memory = self->module->memory;
    task_launch launch = shape_task_launch(memory, table, true, self->may_configure),
                other = launch;
    if (shape_with_head_starts(memory, table, self->may_configure, &other))
        keep_unless_slower(self, table, FORCE_HEAD_STARTS, &other, &launch);
    if (!(launch.half_bytes && self->forced_choices & FORCE_HEAD_STARTS) &&
        shape_with_loader(memory, table, self->may_configure, &other))
        keep_unless_slower(self, table, FORCE_LOADER, &other, &launch);
    table->shared_bytes = launch.slots_bytes;
    if (launch.page_bytes)
        table->shared_bytes += LEAST_PAGES * launch.page_bytes + RING_BARRIER_BYTES;
    find_task_waits(table, &launch);
    return launch;
}

static double price_on_one_block(task_table *table)
{
    const task_launch launch = shape_task_launch(table->memory, table, false, false);
    return price_table(table, &launch);
}

static plan_step *launch_if_faster(task_former *self, task_table *table, bool is_grid)
{
    const gpu_target *target = self->program->target;
    const double handicap =
        target->machine->launch_seconds + launches_to_spare * start_seconds(SCOPE_LAUNCH, target);
    const double launches = price_table(table, NULL);
    double limit = self->is_forced ? INFINITY : clear_gain * launches - handicap;
    if (table->rows.count < 2 || !table->body_count ||
        (is_grid && least_grid_seconds(table, launches) > limit))
        return NULL;
    if (is_grid && !self->is_forced)
        limit = fmin(limit, price_on_one_block(table));
    const task_launch launch = is_grid
                                   ? shape_grid(self, table)
                                   : shape_task_launch(self->module->memory, table, false, false);
    const double seconds = price_table(table, &launch);
    if (seconds > limit || !task_table_fits(table, MAX_TABLE_POINTERS))
        return NULL;
    return launch_tasks(self->module, self->program, &self->kernels, table, &launch, seconds);
}

/* The launch of a task kernel for some steps, or NULL if they are better as they are. */
static plan_step *try_tasks(task_former *self, plan_steps steps, bool is_grid)
{
    arena *scratch = arena_create();
    task_table table = table_of(self, scratch, steps);
    plan_step *made = launch_if_faster(self, &table, is_grid);
    arena_destroy(scratch);
    return made;
}

static bool is_faster_on_one_block(const task_former *self, plan_step *step)
{
    arena *scratch = arena_create();
    task_table table = table_of(self, scratch, (plan_steps){&step, 1});
    const bool is_faster =
        price_on_one_block(&table) - task_setup_seconds(false, self->program->target) <
        price_table(&table, NULL);
    arena_destroy(scratch);
    return is_faster;
}

static void arrange(task_former *self, plan_steps *steps);

static void keep(task_former *self, plan_steps steps, plan_steps *arranged)
{
    FOR_EACH (step, &steps) {
        FOR_EACH (body, &(*step)->bodies)
            arrange(self, body);
        PUSH(self->module->memory, arranged, *step);
    }
}

static plan_steps take_first(plan_steps *steps, int count)
{
    const plan_steps first = {steps->items, count};
    *steps = (plan_steps){steps->items + count, steps->count - count};
    return first;
}

/* Its tables keep to the pointers that every driver takes. */
static void offer_to_one_block(task_former *self, plan_steps rest, plan_steps *arranged)
{
    while (rest.count) {
        int count = 0;
        while (count < rest.count && is_faster_on_one_block(self, rest.items[count]))
            count++;
        count = count_fitting(self, (plan_steps){rest.items, count}, MAX_KERNEL_POINTERS);
        const plan_steps some = take_first(&rest, (int)maximum(count, 1));
        plan_step *made = count ? try_tasks(self, some, false) : NULL;
        keep(self, made ? (plan_steps){&made, 1} : some, arranged);
    }
}

/* Only where tasks are asked for does a table take more pointers than every driver does. */
static void offer_to_grid(task_former *self, plan_steps rest, plan_steps *arranged)
{
    while (rest.count) {
        const int count =
            count_fitting(self, rest, self->is_forced ? MAX_TABLE_POINTERS : MAX_KERNEL_POINTERS);
        const plan_steps some = take_first(&rest, (int)maximum(count, 1));
        plan_step *made = count && self->may_fill_device ? try_tasks(self, some, true) : NULL;
        if (made)
            PUSH(self->module->memory, arranged, made);
        else
            offer_to_one_block(self, some, arranged);
    }
}

static bool touches(const plan_step *step, const plan_buffer *buffer, bool only_by_writing)
{
    for (int i = 0; i < step->buffers.count; i++)
        if (step->buffers.items[i]->space == buffer->space &&
            step->buffers.items[i]->argument == buffer->argument &&
            (!only_by_writing || plan_step_writes(step, i)))
            return true;
    FOR_EACH (body, &step->bodies)
        FOR_EACH (inner, body)
            if (touches(*inner, buffer, only_by_writing))
                return true;
    return false;
}

/* A copy between aliases does nothing where they are one memory, so only their two buffers count.
 */
static bool may_come_first(const plan_step *step, plan_steps others)
{
    REQUIRE(step->kind == STEP_COPY && step->joins_alias);
    FOR_EACH (other, &others)
        REQUIRE(!touches(*other, step->buffers.items[0], true) &&
                !touches(*other, step->buffers.items[1], false));
    return true;
}

static void arrange(task_former *self, plan_steps *steps)
{
    arena *scratch = arena_create();
    plan_steps arranged = {0}, stretch = {0};
    FOR_EACH (step, steps) {
        if (can_be_tasks(*step)) {
            PUSH(scratch, &stretch, *step);
            continue;
        }
        if (!may_come_first(*step, stretch)) {
            offer_to_grid(self, stretch, &arranged);
            stretch.count = 0;
        }
        keep(self, (plan_steps){step, 1}, &arranged);
    }
    offer_to_grid(self, stretch, &arranged);
    *steps = arranged;
    arena_destroy(scratch);
}

void form_task_kernels(hlo_module *module, plan *program, const pass_options *options)
{
    const bool is_forced = options->loops == LOOPS_AS_TASKS;
    if (options->inspects_launches ||
        (!is_forced && (options->loops != LOOPS_BY_COST || options->fusion == FUSION_OFF)))
        return;

    /* A grid would keep a collective's kernel from running beside it. */
    arena *scratch = arena_create();
    task_former self = {.module = module,
                        .program = program,
                        .is_forced = is_forced,
                        .may_fill_device = !plan_communicates(&program->steps),
                        .may_configure = !options->preference || !options->preference->pick,
                        .forced_choices = options->forced_choices,
                        .kernels = {.memory = scratch}};
    arrange(&self, &program->steps);
    drop_members(scratch, program);
    arena_destroy(scratch);
}
