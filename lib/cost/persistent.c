#include "cost/persistent.h"

#include "base/integer.h"

#include <math.h>

/* The rest of what it takes to start an inner kernel in a block is its first load. */
static const double block_barrier_seconds = 3e-8;

static const double shared_bytes_per_second = 2e11; /* of one multiprocessor */

/* For an element that is not beside the next thread's: vectors of them take turns at the banks. */
static const double scattered_access_seconds = 1.5e-10;

/* A part has less indexing to do than the whole, but keeps at least this share of its work. */
static const double least_share_of_operations = 0.25;

/* Past this a thread's arrays spill from its registers, and most operations need a load. */
enum { REGISTER_BYTES = 768, SPILLED_SLOWDOWN = 3 };
enum { RESIDENT_THREADS = 1024 }; /* of a multiprocessor */

void count_barrier(persistent_work *total, scope_level barrier, double times)
{
    if (barrier != SCOPE_THREAD)
        total->chain_seconds +=
            times * (barrier == SCOPE_GRID ? start_seconds(SCOPE_GRID, total->target)
                                           : block_barrier_seconds);
}

static double seconds_saved_by_keeping(const inner_work *inner, const device_model *target)
{
    if (!inner->kept_bytes)
        return 0;
    const kernel_scope grid = scope_of(target, SCOPE_GRID);
    kernel_work rest = *inner->work;
    rest.bytes = maximum(0, rest.bytes - inner->kept_bytes);
    rest.cached_bytes = minimum(rest.cached_bytes, rest.bytes);
    return cost_seconds(inner->work, &grid) - cost_seconds(&rest, &grid) -
           (double)inner->block_kept_bytes / shared_bytes_per_second;
}

/* Its own estimate starts with a barrier, but barriers are counted where they really stand. */
static double seconds_in_grid(const inner_work *inner, const device_model *target)
{
    return inner->seconds - start_seconds(SCOPE_GRID, target) -
           seconds_saved_by_keeping(inner, target);
}

/* One thread's instructions mostly wait for one another, unless it has several elements. */
static double seconds_in_block(const inner_work *inner, double threads, const device_model *target)
{
    const kernel_scope block = scope_of(target, SCOPE_BLOCK);
    const kernel_scope thread = scope_of(target, SCOPE_THREAD);
    const kernel_work *work = inner->work;
    const double overlap = (double)inner->elements >= 2 * threads ? 2 : 1;
    const double load_seconds = start_seconds(SCOPE_BLOCK, target) - block_barrier_seconds;
    const double rate = fmin(threads * overlap * operation_rate(&thread), operation_rate(&block));
    return load_seconds * (1 + 2 * inner->reductions) + inner->device_bytes / byte_rate(&block) +
           work->scattered_accesses * scattered_access_seconds + work->operations / rate;
}

void count_inner_kernel(persistent_work *total, const inner_work *inner, double times)
{
    double seconds, operations = inner->work->operations;
    if (inner->scope == SCOPE_GRID) {
        seconds = seconds_in_grid(inner, total->target);
    } else if (inner->scope == SCOPE_BLOCK) {
        const double threads = fmin((double)inner->elements, total->threads);
        seconds = seconds_in_block(inner, threads, total->target);
        operations *= fmax(1, WARP_SIZE / threads);
    } else {
        const kernel_scope thread = scope_of(total->target, SCOPE_THREAD);
        seconds = operations / operation_rate(&thread);
        operations *= total->scope == SCOPE_THREAD ? 1 : total->threads;
    }
    total->chain_seconds += times * seconds;
    total->operations += times * operations;
}

double persistent_seconds(const persistent_work *total)
{
    const kernel_scope whole = scope_of(total->target, SCOPE_LAUNCH);
    const kernel_scope block = scope_of(total->target, SCOPE_BLOCK);
    const int64_t resident = clamp(whole.shared_bytes / maximum(total->shared_bytes, 1), 1,
                                   maximum(1, RESIDENT_THREADS / total->threads));
    const double waves = (double)ceiling_divide(total->blocks, resident * whole.multiprocessors);
    const double chain = total->chain_seconds + (double)total->copied_bytes / byte_rate(&block);
    const double arithmetic =
        total->operations * (double)total->part_count / operation_rate(&whole);
    const double slowdown = 2 * total->private_bytes > REGISTER_BYTES ? SPILLED_SLOWDOWN : 1;
    return start_seconds(SCOPE_LAUNCH, total->target) +
           fmax(slowdown * fmax(waves * chain, arithmetic), total->bytes / byte_rate(&whole));
}

double least_persistent_seconds(double operations, const kernel_scope *scope, int64_t part_count)
{
    return least_share_of_operations * operations / (operation_rate(scope) * (double)part_count);
}
