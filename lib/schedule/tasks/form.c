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
    map kernels;
} task_former;

/* Prices */

static double launch_seconds(const task_former *self, const plan_step *step)
{
    const plan *program = self->program;
    const kernel_cost cost = cost_in_parts(&step->kernel->work, &program->scope);
    const kernel_cost own = target_has(program->target, FEATURE_DEPENDENT_LAUNCH)
                                ? cost_as_dependent_launch(cost, program->target->machine)
                                : cost;
    return own.gap + own.running;
}

static double task_seconds(const task_former *self, const task_table *table,
                           const task_launch *launch, const plan_step *step)
{
    const task_body body = body_of(table, launch, step->kernel);
    return inner_tasks_seconds(&step->kernel->work, body.slots * launch->blocks_each,
                               launch->is_grid, self->program->target);
}

/* The longest path through a table's waits, as launches if `launch` is NULL. One block has only the
 * one path. */
static double price(const task_former *self, const task_table *table, const task_launch *launch)
{
    double *ends = NEW_ARRAY(table->memory, double, table->rows.count);
    double last_jump = 0, end = 0;
    for (int i = 0; i < table->rows.count; i++) {
        const task_row *row = &table->rows.items[i];
        if (!row->step->kernel) {
            end += row->runs * (launch ? jump_seconds(launch->is_grid, self->program->target)
                                       : (row->jump != JUMP_ALWAYS) * decision_seconds());
            last_jump = end;
            continue;
        }
        double start = launch && !launch->is_grid ? end : last_jump;
        FOR_EACH (earlier, &row->waits)
            start = fmax(start, ends[*earlier]);
        ends[i] = start + row->runs * (launch ? task_seconds(self, table, launch, row->step)
                                              : launch_seconds(self, row->step));
        end = fmax(end, ends[i]);
    }
    return end;
}

/* Stretches */

/* How many steps from the start of a list fit one table. */
static int count_fitting(plan_steps steps, int most_pointers)
{
    arena *scratch = arena_create();
    task_table table = task_table_create(scratch);
    int count = 0;
    for (; count < steps.count; count++) {
        add_task_rows(&table, steps.items[count]);
        if (!task_table_fits(&table, most_pointers))
            break;
    }
    arena_destroy(scratch);
    return count;
}

/* The launch of a task kernel for some steps, or NULL if they are better as they are. */
static plan_step *try_tasks(task_former *self, plan_steps steps, bool is_grid)
{
    arena *scratch = arena_create();
    task_table table = task_table_create(scratch);
    FOR_EACH (step, &steps)
        add_task_rows(&table, *step);
    find_task_waits(&table);
    plan_step *made = NULL;
    if (table.rows.count > 1 && table.body_count && task_table_fits(&table, MAX_TABLE_POINTERS)) {
        const gpu_target *target = self->program->target;
        const task_launch launch = shape_task_launch(&table, &self->program->scope, is_grid);
        const double seconds = task_setup_seconds(is_grid, target) + price(self, &table, &launch);
        const double handicap = target->machine->launch_seconds +
                                launches_to_spare * start_seconds(SCOPE_LAUNCH, target);
        if (self->is_forced || seconds + handicap < clear_gain * price(self, &table, NULL))
            made =
                launch_tasks(self->module, self->program, &self->kernels, &table, &launch, seconds);
    }
    arena_destroy(scratch);
    return made;
}

static bool is_faster_on_one_block(const task_former *self, const plan_step *step)
{
    arena *scratch = arena_create();
    task_table table = task_table_create(scratch);
    add_task_rows(&table, step);
    find_task_waits(&table);
    const task_launch launch = shape_task_launch(&table, &self->program->scope, false);
    const bool is_faster = price(self, &table, &launch) < price(self, &table, NULL);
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

/* These keep to the pointers that every driver takes. */
static void offer_to_one_block(task_former *self, plan_steps rest, plan_steps *arranged)
{
    while (rest.count) {
        int count = 0;
        while (count < rest.count && is_faster_on_one_block(self, rest.items[count]))
            count++;
        count = count_fitting((plan_steps){rest.items, count}, MAX_KERNEL_POINTERS);
        const plan_steps some = take_first(&rest, (int)maximum(count, 1));
        plan_step *made = count ? try_tasks(self, some, false) : NULL;
        keep(self, made ? (plan_steps){&made, 1} : some, arranged);
    }
}

static void offer_to_grid(task_former *self, plan_steps rest, plan_steps *arranged)
{
    while (rest.count) {
        const int count = count_fitting(rest, MAX_TABLE_POINTERS);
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
                        .kernels = {.memory = scratch}};
    arrange(&self, &program->steps);
    drop_members(scratch, program);
    arena_destroy(scratch);
}
