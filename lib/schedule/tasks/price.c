/* The time of a table: as launches, on one block, or on a grid. */
#include "base/integer.h"
#include "cost/steps.h"
#include "cost/tasks.h"
#include "kernel/row/layout.h"
#include "schedule/tasks/table.h"

#include <math.h>

/* Loaders cannot pass so many bytes of all the weights before a time. */
typedef struct {
    double bytes, time;
} stream_limit;

typedef VECTOR(stream_limit) stream_limits;

typedef struct {
    const task_table *table;
    const task_launch *launch;
    double *ends; /* of each row */
    double end, last_jump;
    double streamed; /* when device memory, or the pipes, would be done with the rows so far */

    /* Of a grid. */
    double *free_at;       /* for each block */
    bool *has_free_half;   /* likewise */
    const int64_t *starts; /* of the rows */
    double bytes;          /* that the rows so far have taken from device memory */
    stream_limits limits;
} timetable;

static double end_of_waits(const timetable *self, const task_row *row)
{
    double end = self->last_jump;
    FOR_EACH (wait, &row->waits)
        end = fmax(end, self->ends[wait->row]);
    return end;
}

/* What a row saves where each thread loads its first tile of weights before it waits. */
static double head_start(const timetable *self, const task_row *row, const plan_kernel *kernel)
{
    const kernel_problem *problem = &kernel->layout->problem;
    if ((problem->kind != KERNEL_ROW && problem->kind != KERNEL_COLUMN) ||
        !row_may_fetch_early(problem->findings.row, kernel->layout->row))
        return 0;
    double weights = 0;
    for (int i = 0; i < kernel->operand_count; i++) {
        const plan_buffer *buffer = row->step->buffers.items[i];
        if (buffer->space != SPACE_WORKSPACE && !buffer->twin &&
            problem->operands[i].bytes_read >= buffer->bytes)
            weights += (double)buffer->bytes;
    }
    const double share = fmin(weights / fmax((double)kernel->work.bytes, 1), 1);
    return share * early_load_seconds(self->table->scope->target);
}

/* Launches that do not wait for each other overlap, as far as the device has room. With one trip, a
 * dependent launch is no faster than its estimate for having a head start. */
static double add_launch(timetable *self, const task_row *row)
{
    const kernel_scope *scope = self->table->scope;
    const plan_kernel *kernel = row->step->kernel;
    kernel_cost cost = cost_in_parts(&kernel->work, scope);
    if (target_has(scope->target, FEATURE_DEPENDENT_LAUNCH)) {
        cost = cost_as_dependent_launch(cost, scope->target->machine);
        cost.running -= kernel->work.loads > 1 ? head_start(self, row, kernel) : 0;
    }
    const double start = end_of_waits(self, row) + row->runs * cost.gap;
    self->streamed = fmax(self->streamed, start) + row->runs * cost.busy;
    return fmax(start + row->runs * cost.running, self->streamed);
}

static double add_to_block(timetable *self, const task_row *row)
{
    return self->end +
           row->runs * body_seconds(self->table, &self->launch->bodies.items[row->body]);
}

/* Until a row starts, its blocks' loaders can be no more than their rings ahead. Returns when it
 * could have taken the last of its weights. One that outlasts its rings ends while memory is busy.
 */
static double stream_weights(timetable *self, const task_row *row, double start)
{
    const gpu_target *target = self->table->scope->target;
    const task_body *body = &self->launch->bodies.items[row->body];
    const double ring = (double)count_pages(self->table, self->launch) * body->page_bytes *
                        (double)minimum(body->tasks, self->launch->blocks);
    PUSH(self->table->memory, &self->limits, ((stream_limit){self->bytes + ring, start}));
    self->bytes += row->runs * (double)staged_bytes(body);
    double arrival = staging_seconds(self->bytes, target);
    FOR_EACH (limit, &self->limits)
        if (limit->bytes < self->bytes)
            arrival =
                fmax(arrival, limit->time + staging_seconds(self->bytes - limit->bytes, target));
    const double in_flight = (double)self->launch->blocks * LOADER_BYTES_IN_FLIGHT;
    return arrival +
           ((double)staged_bytes(body) > ring ? streaming_lag_seconds(in_flight, target) : 0);
}

/* With no head start, a GEMM asks for its weights only once its block is free. */
static double lag_behind_block(const timetable *self, const task_body *body, int64_t block)
{
    const bool has_started = body->has_head_start && self->has_free_half[block];
    return has_started || !is_gemm_with_producer(body->kernel)
               ? 0
               : first_stage_seconds(self->table->scope->target);
}

static double end_of_polls(const timetable *self, const task_row *row, double handover)
{
    const int number = (int)(row - self->table->rows.items);
    double end = self->last_jump;
    FOR_EACH (wait, &row->waits)
        if (needs_poll(self->table, self->launch, self->starts, number, *wait))
            end = fmax(end, self->ends[wait->row] + row->runs * handover);
    return end;
}

static double add_to_grid(timetable *self, const task_row *row)
{
    const gpu_target *target = self->table->scope->target;
    const task_body *body = &self->launch->bodies.items[row->body];
    const int64_t blocks = self->launch->blocks;
    const double turn = row->runs * body_seconds(self->table, body) /
                        (double)ceiling_divide(body->tasks, body->blocks);
    const int64_t first = self->starts[row - self->table->rows.items];
    const double ahead = body->pieces ? 0 : head_start(self, row, body->kernel);
    const double ready = end_of_polls(self, row, handover_seconds(target) - ahead);
    double end = 0;
    if (body->pieces)
        end = stream_weights(self, row, fmax(ready, self->free_at[first])) +
              turn / (double)body->pieces;
    else
        self->bytes += row->runs * (double)body->kernel->work.bytes;
    const double earliest_end = end;
    for (int64_t task = 0; task < minimum(body->tasks, blocks); task++) {
        const int64_t block = (first + task) % blocks;
        double *free_at = &self->free_at[block];
        const double turns = (double)ceiling_divide(body->tasks - task, blocks);
        const double start =
            fmax(*free_at + row->runs * lag_behind_block(self, body, block), ready);
        *free_at = fmax(start + turns * turn, earliest_end);
        self->has_free_half[block] = body->leaves_half;
        end = fmax(end, *free_at);
    }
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
                      .free_at = NEW_ARRAY(table->memory, double, table->scope->multiprocessors),
                      .has_free_half =
                          NEW_ARRAY(table->memory, bool, table->scope->multiprocessors)};
    if (add == add_to_grid)
        self.starts = find_row_starts(table, launch);
    for (int i = 0; i < table->rows.count; i++) {
        const task_row *row = &table->rows.items[i];
        const bool is_free = add == add_launch && row->jump == JUMP_ALWAYS;
        if (row->step->kernel) {
            self.end = fmax(self.end, self.ends[i] = add(&self, row));
        } else {
            self.last_jump = self.end += is_free ? 0 : row->runs * jump;
            if (row->jump == JUMP_ON_INDEX) /* loaders go past the others */
                PUSH(table->memory, &self.limits, ((stream_limit){self.bytes, self.end}));
        }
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

double least_grid_seconds(const task_table *table, double launches_seconds)
{
    const gpu_target *target = table->scope->target;
    double bytes = 0, running = launches_seconds;
    FOR_EACH (row, &table->rows) {
        bytes += row->step->kernel ? row->runs * (double)row->step->kernel->work.bytes : 0;
        running -=
            row->runs * (row->step->kernel ? most_saved_by_task(target) : decision_seconds());
    }
    return task_setup_seconds(true, target) +
           fmax(price(table, NULL, add_at_best, jump_seconds(true, target)),
                fmax(staging_seconds(bytes, target), running));
}
