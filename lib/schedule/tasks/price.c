/* The time of a table: as launches, on one block, or on a grid. */
#include "base/integer.h"
#include "cost/steps.h"
#include "cost/tasks.h"
#include "schedule/tasks/table.h"

#include <math.h>

typedef struct {
    const task_table *table;
    const task_launch *launch;
    double *ends; /* of each row */
    double end, last_jump;
    double streamed; /* when device memory, or the pipes, would be done with the rows so far */

    /* Of a grid. */
    double *free_at;  /* for each block */
    int64_t start;    /* the block that takes the next task */
    double staged_at; /* when the last row that stages its weights started */
} timetable;

static double end_of_waits(const timetable *self, const task_row *row)
{
    double end = self->last_jump;
    FOR_EACH (wait, &row->waits)
        end = fmax(end, self->ends[wait->row]);
    return end;
}

/* Launches that do not wait for each other overlap, as far as the device has room. */
static double add_launch(timetable *self, const task_row *row)
{
    const kernel_scope *scope = self->table->scope;
    kernel_cost cost = cost_in_parts(&row->step->kernel->work, scope);
    if (target_has(scope->target, FEATURE_DEPENDENT_LAUNCH))
        cost = cost_as_dependent_launch(cost, scope->target->machine);
    const double start = end_of_waits(self, row) + row->runs * cost.gap;
    self->streamed = fmax(self->streamed, start) + row->runs * cost.busy;
    return fmax(start + row->runs * cost.running, self->streamed);
}

static double add_to_block(timetable *self, const task_row *row)
{
    return self->end +
           row->runs * body_seconds(self->table, &self->launch->bodies.items[row->body]);
}

/* Staged weights set out when the last row that had any starts. */
static double add_to_grid(timetable *self, const task_row *row)
{
    const gpu_target *target = self->table->scope->target;
    const task_body *body = &self->launch->bodies.items[row->body];
    const int64_t blocks = self->launch->blocks;
    const double turn = row->runs * body_seconds(self->table, body) /
                        (double)ceiling_divide(body->tasks, body->blocks);
    const double ready =
        end_of_waits(self, row) + (row->waits.count ? row->runs * handover_seconds(target) : 0);
    const double start = fmax(ready, self->free_at[self->start]);
    const double staged = (double)staged_bytes(body);
    double end = 0;
    if (staged) {
        self->streamed =
            fmax(self->streamed, self->staged_at) + row->runs * staging_seconds(staged, target);
        self->staged_at = start;
    }
    for (int64_t task = 0; task < minimum(body->tasks, blocks); task++) {
        double *free_at = &self->free_at[(self->start + task) % blocks];
        const double turns = (double)ceiling_divide(body->tasks - task, blocks);
        *free_at = fmax(fmax(*free_at, ready) + turns * turn, staged ? self->streamed + turn : 0);
        end = fmax(end, *free_at);
    }
    self->start = (self->start + body->tasks) % blocks;
    return end;
}

static double add_at_best(timetable *self, const task_row *row)
{
    const gpu_target *target = self->table->scope->target;
    return end_of_waits(self, row) +
           row->runs * (handover_seconds(target) + least_task_seconds(target));
}

static double price(const task_table *table, const task_launch *launch,
                    double (*add)(timetable *self, const task_row *row), double jump)
{
    timetable self = {table, launch, NEW_ARRAY(table->memory, double, table->rows.count),
                      .free_at = NEW_ARRAY(table->memory, double, table->scope->multiprocessors)};
    for (int i = 0; i < table->rows.count; i++) {
        const task_row *row = &table->rows.items[i];
        const bool is_free = add == add_launch && row->jump == JUMP_ALWAYS;
        if (row->step->kernel)
            self.end = fmax(self.end, self.ends[i] = add(&self, row));
        else
            self.staged_at = self.last_jump = self.end += is_free ? 0 : row->runs * jump;
    }
    return self.end;
}

double price_table(const task_table *table, const task_launch *launch)
{
    const gpu_target *target = table->scope->target;
    if (!launch)
        return price(table, NULL, add_launch, decision_seconds());
    return task_setup_seconds(launch->is_grid, target) +
           price(table, launch, launch->is_grid ? add_to_grid : add_to_block,
                 jump_seconds(launch->is_grid, target));
}

double least_grid_seconds(const task_table *table)
{
    const gpu_target *target = table->scope->target;
    double bytes = 0;
    FOR_EACH (row, &table->rows)
        bytes += row->step->kernel ? row->runs * (double)row->step->kernel->work.bytes : 0;
    return task_setup_seconds(true, target) +
           fmax(price(table, NULL, add_at_best, jump_seconds(true, target)),
                staging_seconds(bytes, target));
}
