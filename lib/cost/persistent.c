#include "cost/persistent.h"

#include "base/integer.h"

#include <math.h>

static const double shared_bytes_per_second = 2e11; /* of one multiprocessor */

/* Where each thread has a part, the lanes of a warp are in different sectors of device memory. */
static const double scattered_bytes_per_second = 2e10;

/* A part has less indexing to do than the whole, but keeps at least this share of its work. */
static const double least_share_of_operations = 0.25;

/* Past this a thread's arrays spill from its registers, and most operations need a load. */
enum { REGISTER_BYTES = 768, SPILLED_SLOWDOWN = 3 };

/* The indices of each inner kernel are made once, and then held. */
enum { USUAL_REGISTERS = 64, KERNELS_IN_USUAL_REGISTERS = 64 };

void count_barrier(persistent_work *total, scope_level barrier, double times)
{
    if (barrier != SCOPE_THREAD)
        total->chain_seconds += times * start_seconds(barrier, total->scope.target);
}

/* An inner kernel's own estimate starts with a barrier, but barriers are counted where they really
 * stand. So only the rest of each of these counts. */

static kernel_cost cost_in_grid(const persistent_work *total, const inner_work *inner)
{
    kernel_work rest = *inner->work;
    rest.bytes = maximum(0, rest.bytes - inner->kept_bytes);
    rest.cached_bytes = minimum(rest.cached_bytes, rest.bytes);
    const double keeping = (double)inner->block_kept_bytes / shared_bytes_per_second;
    return (kernel_cost){.running = cost_in_parts(&rest, &total->scope).running + keeping};
}

static kernel_cost cost_in_local_scope(const persistent_work *total, const inner_work *inner)
{
    kernel_scope scope =
        sized_scope(total->scope.target, inner->scope, total->scope.multiprocessors);
    scope.threads = total->threads;
    kernel_work rest = *inner->work;
    if (!inner->block_kept_bytes)
        rest.lookups = fmax(0, rest.lookups - (double)inner->kept_bytes / CACHE_LINE_BYTES);
    kernel_cost cost = cost_in_parts(&rest, &scope);
    const double fetching = (inner->device_bytes - (double)inner->kept_bytes) / byte_rate(&scope);
    cost.busy = fmax(cost.busy, fetching);
    cost.running = fmax(cost.running, fetching) +
                   inner->awaits_device * (double)inner->rounds * cached_load_seconds(scope.target);
    return cost;
}

static kernel_cost cost_in_threads(const persistent_work *total, const inner_work *inner)
{
    const gpu_target *target = total->scope.target;
    const kernel_scope thread = scope_of(target, SCOPE_THREAD),
                       block = scope_of(target, SCOPE_BLOCK);
    const bool is_part = total->scope.level == SCOPE_THREAD;
    const double operations = inner->work->operations;
    kernel_cost cost = {.running = operations / operation_rate(&thread),
                        .busy = operations * (is_part ? arithmetic_share() : total->threads) /
                                operation_rate(&block)};
    if (inner->awaits_device) {
        cost.running += (double)inner->rounds * cached_load_seconds(target);
        cost.busy += is_part * inner->device_bytes / scattered_bytes_per_second;
    }
    return cost;
}

void count_inner_kernel(persistent_work *total, const inner_work *inner, double times)
{
    const kernel_cost cost = (inner->scope == SCOPE_GRID     ? cost_in_grid
                              : inner->scope == SCOPE_THREAD ? cost_in_threads
                                                             : cost_in_local_scope)(total, inner);
    total->inner_kernels++;
    total->chain_seconds += times * cost.running;
    total->busy_seconds += times * cost.busy;
}

double persistent_seconds(const persistent_work *total)
{
    const gpu_target *target = total->scope.target;
    const kernel_scope whole = scope_of(target, SCOPE_LAUNCH),
                       block = scope_of(target, SCOPE_BLOCK);
    const kernel_work launch = {
        .threads = total->threads,
        .registers = USUAL_REGISTERS * (1 + (total->inner_kernels > KERNELS_IN_USUAL_REGISTERS)),
        .shared_bytes = total->shared_bytes};
    const int64_t turns = ceiling_divide(total->blocks, whole.multiprocessors);
    const double waves = (double)ceiling_divide(turns, resident_blocks(&launch, &whole));
    const double chain = total->chain_seconds + (double)total->copied_bytes / byte_rate(&block);
    const int parts_in_block = total->scope.level == SCOPE_THREAD ? total->threads : 1;
    const double busy = total->busy_seconds * (double)(turns * parts_in_block);
    const double running =
        turns > 1 && parts_in_block == 1 ? hypot(waves * chain, busy) : fmax(waves * chain, busy);
    const double slowdown = 2 * total->private_bytes > REGISTER_BYTES ? SPILLED_SLOWDOWN : 1;
    return start_seconds(SCOPE_LAUNCH, target) +
           fmax(slowdown * running, total->bytes / byte_rate(&whole));
}

double least_persistent_seconds(double operations, const kernel_scope *scope, int64_t part_count)
{
    const kernel_scope whole = scope_of(scope->target, SCOPE_LAUNCH);
    const double lanes = scope->level == SCOPE_WARP
                             ? WARP_SIZE / scope->target->machine->cycle_seconds
                             : operation_rate(scope);
    return least_share_of_operations * operations /
           fmin(lanes * (double)part_count, operation_rate(&whole));
}
