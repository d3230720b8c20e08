#include "schedule/launch_times.h"

#include "cost/cache.h"
#include "cost/steps.h"
#include "schedule/dependences.h"
#include "schedule/estimate.h"
#include "schedule/tasks/kernel.h"

#include <math.h>

typedef struct {
    const plan *program;
    dependence_graph dependences;
    cache_model cache;
    cache_uses uses; /* of the step at hand */
    launches_estimate total;
    double *launches; /* as `kernel_seconds` */
} walker;

static void add_uses(walker *self, const plan_step *step)
{
    FOR_EACH (member, &step->members)
        add_uses(self, *member);
    const bool is_traced = step->kernel && step->kernel->layout;
    for (int i = 0; step->members.count == 0 && i < step->buffers.count; i++) {
        const plan_buffer *buffer = step->buffers.items[i];
        PUSH(self->cache.memory, &self->uses,
             ((cache_use){.array = buffer->twin ? buffer->twin : buffer,
                          .bytes = (double)(is_traced ? bytes_touched(step, i) : buffer->bytes),
                          .whole_bytes = (double)buffer->bytes,
                          .writes = plan_step_writes(step, i)}));
    }
}

static kernel_cost cost_of(walker *self, const plan_step *step, double times, double cached_share)
{
    if (step->kernel && step->kernel->tasks)
        return (kernel_cost){.gap = self->program->target->machine->launch_seconds,
                             .running = step->kernel->tasks->seconds};
    kernel_cost together = {0};
    for (int i = 0; i < step->members.count; i++) {
        const kernel_cost own = cost_of(self, step->members.items[i], times, cached_share);
        together = i ? cost_side_by_side(together, own) : own;
    }
    if (step->members.count)
        return together;

    const plan_kernel *kernel = step->kernel;
    if (kernel && kernel->persistent)
        self->total.operations += times * kernel->persistent->operations;
    if (!kernel || !kernel->layout)
        return (kernel_cost){.running = estimate_step(step, self->program->target)};
    kernel_work work = kernel->work;
    work.cached_bytes = (int64_t)(cached_share * (double)work.bytes);
    self->total.operations += times * work.operations;
    return cost_in_parts(&work, &self->program->scope);
}

static bool has_open_loop(const plan_steps *steps)
{
    FOR_EACH (step, steps) {
        if ((*step)->kind == STEP_WHILE)
            return true;
        FOR_EACH (body, &(*step)->bodies)
            if (has_open_loop(body))
                return true;
    }
    return false;
}

static bool follows_nothing(const walker *self, const plan_step *step)
{
    return node_of(&self->dependences, step)->predecessors.count == 0;
}

static void add_step(walker *self, const plan_step *step, double times)
{
    const gpu_target *target = self->program->target;
    self->uses.count = 0;
    add_uses(self, step);
    kernel_cost cost = cost_of(self, step, times, use_cache(&self->cache, &self->uses));
    const double alone = times * (submission_seconds(target) + cost.gap + cost.running);
    if (step->kernel && step->kernel->is_dependent_launch)
        cost = cost_as_dependent_launch(cost, target->machine);
    const double following = times * (cost.gap + cost.running);

    /* All steps that follow no other wait for the submission, but they do so together. */
    const bool is_first = self->total.seconds == 0;
    const double seconds =
        is_first || (times == 1 && follows_nothing(self, step)) ? alone : following;
    self->total.seconds += is_first ? alone : following;
    self->total.overhead += times * start_seconds(SCOPE_LAUNCH, target);
    if (step->kind == STEP_LAUNCH || step->kind == STEP_COPY) {
        const int row = step->kernel ? step->kernel->number : self->program->kernels.count;
        const plan_kernel *kernel = step->kernel;
        const bool is_open =
            kernel && ((kernel->persistent && has_open_loop(&kernel->persistent->steps)) ||
                       (kernel->tasks && kernel->tasks->has_jumps));
        self->total.kernel_seconds[row] += is_open ? NAN : seconds;
        self->launches[row] += times;
    }
}

static bool is_straight(const plan_steps *steps)
{
    FOR_EACH (step, steps)
        REQUIRE((*step)->bodies.count == 0);
    return true;
}

/* An innermost loop is walked twice, since its later trips find what the first has left. */
static void add_steps(walker *self, const plan_steps *steps, double times)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        const double runs = runs_of(step);
        const double decisions = step->kind == STEP_WHILE ? runs : step->kind == STEP_CHOOSE;
        self->total.seconds += times * decisions * decision_seconds();
        self->total.overhead += times * decisions * decision_seconds();
        FOR_EACH (body, &step->bodies) {
            const double first = runs > 1 && is_straight(body) ? 1 : 0;
            if (first)
                add_steps(self, body, times);
            add_steps(self, body, times * (runs - first));
        }
        if (step->bodies.count == 0 && !step->joins_alias)
            add_step(self, step, times);
    }
}

launches_estimate estimate_launches(arena *memory, const plan *program)
{
    const int rows = program->kernels.count + 1;
    walker self = {.program = program,
                   .dependences = find_dependences(memory, program->steps),
                   .cache = {memory, program->target->machine},
                   .total.kernel_seconds = NEW_ARRAY(memory, double, rows),
                   .launches = NEW_ARRAY(memory, double, rows)};
    add_steps(&self, &program->steps, 1);
    for (int i = 0; i < rows; i++)
        self.total.kernel_seconds[i] /= self.launches[i] ? self.launches[i] : 1;
    return self.total;
}
