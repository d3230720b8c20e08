#include "cost/tasks.h"

#include "base/integer.h"

/* A barrier, a row and its pointers from shared memory, and the branches to the row's code. */
static const double dispatch_cycles = 250;

/* A counter is released, polled and acquired just as a grid's barrier is. */
double inner_tasks_seconds(const kernel_work *work, int resident, bool is_grid,
                           const gpu_target *target)
{
    gpu_machine machine = *target->machine;
    machine.resident_threads =
        (int)minimum(machine.resident_threads, (int64_t)resident * work->threads);
    gpu_target narrowed = *target;
    narrowed.machine = &machine;
    kernel_scope scope = scope_of(&narrowed, SCOPE_GRID);
    scope.multiprocessors = is_grid ? machine.multiprocessors : 1;

    const kernel_cost cost = cost_in_parts(work, &scope);
    const int64_t turns = ceiling_divide(work->blocks, (int64_t)resident * scope.multiprocessors);
    return is_grid * cost.gap + cost.running +
           (double)turns * dispatch_cycles * machine.cycle_seconds;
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
