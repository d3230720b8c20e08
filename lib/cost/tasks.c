#include "cost/tasks.h"

#include "base/integer.h"

#include <math.h>

/* A barrier, a row and its pointers from shared memory, and the branches to the row's code. */
static const double dispatch_cycles = 250;

/* A fence, an update of a counter and a poll, in loads from device memory. */
static const double loads_per_handover = 1.3;

/* With all its terms in shared memory, a task loads from L2 at its start and for its results. A
 * trip waits for this share of such a load. */
static const double loads_beside_trips = 2, shared_load_share = 0.3;

/* Fitted to the predictor. The slowest block's last piece, its own loads and its stores each wait
 * in device memory's queue. */
static const double queues_in_lag = 3;

/* Staged weights are counted as if they were in L2. */
double inner_tasks_seconds(const task_work *tasks, const gpu_target *target)
{
    const kernel_work *work = tasks->work;
    const int slots = tasks->slots;
    gpu_machine machine = *target->machine;
    machine.resident_threads =
        (int)minimum(machine.resident_threads, (int64_t)slots * work->threads);
    gpu_target narrowed = *target;
    narrowed.machine = &machine;
    kernel_scope scope = scope_of(&narrowed, SCOPE_GRID);
    scope.multiprocessors = tasks->multiprocessors;
    scope.threads = machine.resident_threads;

    kernel_work own = *work;
    own.cached_bytes = tasks->staged_bytes;
    if (tasks->copies_vectors)
        own.loads = loads_beside_trips + shared_load_share * work->loads;
    const double each = (double)ceiling_divide(work->blocks, scope.multiprocessors);
    const double turns = ceil(each / slots);
    return cost_in_parts(&own, &scope).running * turns * fmin(slots, each) / each +
           turns * dispatch_cycles * machine.cycle_seconds;
}

double least_task_seconds(const gpu_target *target)
{
    return dispatch_cycles * target->machine->cycle_seconds + cached_load_seconds(target);
}

double handover_seconds(const gpu_target *target)
{
    return loads_per_handover * target->machine->load_seconds;
}

double early_load_seconds(const gpu_target *target)
{
    return fmax(target->machine->load_seconds - loads_beside_trips * cached_load_seconds(target),
                0);
}

double first_stage_seconds(const gpu_target *target)
{
    return dispatch_cycles * target->machine->cycle_seconds + target->machine->load_seconds;
}

double most_saved_by_task(const gpu_target *target)
{
    return start_seconds(SCOPE_LAUNCH, target) + 2 * target->machine->load_seconds;
}

double staging_seconds(double bytes, const gpu_target *target)
{
    return bytes / target->machine->bytes_per_second;
}

double streaming_lag_seconds(double bytes_in_flight, const gpu_target *target)
{
    return queues_in_lag * staging_seconds(bytes_in_flight, target);
}

/* A grid meets before the flag is read, and after. */
double jump_seconds(bool is_grid, const gpu_target *target)
{
    return cached_load_seconds(target) +
           2 * start_seconds(is_grid ? SCOPE_GRID : SCOPE_BLOCK, target);
}

/* The table comes from device memory, and a grid meets at the end to clear its counters. */
double task_setup_seconds(bool is_grid, const gpu_target *target)
{
    return target->machine->load_seconds + is_grid * start_seconds(SCOPE_GRID, target);
}
