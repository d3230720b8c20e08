#include "schedule/estimate.h"

#include "base/integer.h"
#include "cost/persistent.h"
#include "cost/steps.h"
#include "hlo/visitor.h"
#include "index/map.h"
#include "kernel/update/match.h"

#include <math.h>

/* A loop whose end depends on its data is taken to be fairly short. Were it taken to be long, the
 * innermost of a nest of them would outweigh all the launches around it. */
static const double unknown_trips = 16;

/* The second trip of a double-buffered while is a branch, which counts for half. */
double runs_of(const plan_step *step)
{
    return step->kind == STEP_REPEAT  ? (double)step->trip_count
           : step->kind == STEP_WHILE ? unknown_trips * 2 / (double)(1 + step->trip_count)
                                      : 1.0 / (double)maximum(step->bodies.count, 1);
}

/* The host's steps */

/* Nothing is known of a custom call but its arrays. */
double estimate_step(const plan_step *step, const gpu_target *target)
{
    if (step->kind == STEP_LAUNCH)
        return step->kernel->persistent ? step->kernel->persistent->seconds
                                        : step->kernel->layout->problem.seconds;
    int64_t bytes = 0;
    FOR_EACH (buffer, &step->buffers)
        bytes += (*buffer)->bytes;
    return step->joins_alias ? 0 : streaming_seconds(bytes, target);
}

/* The device's steps */

/* Returns what one run of a step moves in device memory, and adds what all runs in all parts do.
 * Parts that read the same operand find it in the cache. */
static double add_traffic(const plan_step *step, double times, persistent_work *total)
{
    double own = 0;
    for (int i = 0; i < step->kernel->operand_count + step->kernel->output_count; i++) {
        const plan_buffer *buffer = step->buffers.items[i];
        if (!is_in_device_memory(buffer))
            continue;
        const double bytes = (double)bytes_touched(step, i);
        const double all = times * (double)total->part_count * bytes;
        own += bytes;
        total->bytes += buffer->space == SPACE_OPERAND ? fmin(all, (double)buffer->bytes) : all;
    }
    return own;
}

/* A thread that makes a whole inner kernel in straight code makes no element twice, and knows
 * which part of a pad or a concatenation holds it. Only the indices that it loads need work. */
static double unrolled_operations(const plan_step *step, double device_bytes)
{
    enum { FOR_INDEXED_ELEMENT = 3 };
    double operations = device_bytes / sizeof(uint32_t);
    HLO_FOR_EACH_INSTRUCTION (each, inner_problem(step)->computation) {
        if (each->opcode == HLO_GATHER || each->opcode == HLO_DYNAMIC_SLICE)
            operations += FOR_INDEXED_ELEMENT * (double)hlo_element_count(each->shape);
        else if (each->opcode != HLO_PAD && each->opcode != HLO_CONCATENATE &&
                 estimate_operations(each))
            operations += estimate_operations(each) * (double)hlo_list_product(index_sizes(each)) *
                          (double)(index_is_reduction(each) ? index_depth(each) : 1);
    }
    return fmax(operations, 1);
}

/* The lanes of a warp take the parts of a concatenation in turn, and each waits for its own loads.
 * In shared memory, an atomic sum of floats is a loop that compares and swaps. */
static double serial_loads(const kernel_problem *problem)
{
    enum { LOADS_PER_SWAP = 4 };
    double loads = 0;
    HLO_FOR_EACH_INSTRUCTION (each, problem->computation) {
        if (each->opcode == HLO_CONCATENATE)
            loads += each->operands.count - 1;
        if (each->opcode == HLO_SCATTER && scatter_may_collide(each))
            loads += LOADS_PER_SWAP;
    }
    return loads;
}

static void add_inner_kernel(const plan_step *step, double times, persistent_work *total)
{
    const kernel_problem *problem = inner_problem(step);
    const device_step *own = &step->device;

    /* A GEMM's own estimate has its weights kept already, if they fit. */
    const int64_t kept_bytes = problem->kind == KERNEL_GEMM ? 0 : own->kept_bytes;
    bool awaits_device = false;
    for (int i = 0; i < step->kernel->operand_count; i++) {
        const plan_buffer *read = step->buffers.items[i];
        awaits_device |= is_in_device_memory(read) && read->space != SPACE_OPERAND &&
                         !(problem->kind == KERNEL_UPDATE && read == LAST(&step->buffers));
    }
    const double device_bytes = add_traffic(step, times, total);
    kernel_work work = problem->work;
    if (total->scope.level == SCOPE_THREAD && problem->kind == KERNEL_LOOP &&
        step->kernel->blocks == 1)
        work.operations = fmin(work.operations, unrolled_operations(step, device_bytes));
    if (own->scope == SCOPE_WARP || own->scope == SCOPE_BLOCK)
        work.loads += serial_loads(problem) * fmax(problem->traced.loads, 1);
    const inner_work inner = {
        .scope = own->scope,
        .work = &work,
        .rounds = own->rounds,
        .device_bytes = device_bytes,
        .awaits_device = awaits_device,
        .kept_bytes = kept_bytes * step->kernel->blocks,
        .block_kept_bytes = own->keeps_in_registers ? 0 : kept_bytes * own->slots * own->rounds};
    count_inner_kernel(total, &inner, times);
    HLO_FOR_EACH_INSTRUCTION (each, problem->computation)
        if (each->attributes->mark == HLO_MARK_VOTES)
            count_barrier(total, SCOPE_GRID, times);
}

static void add_device_steps(const plan_steps *steps, double times, persistent_work *total)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        count_barrier(total, step->device.entry_barrier, times);
        count_barrier(total, step->device.barrier,
                      times * (step->kind == STEP_WHILE ? runs_of(step) : 1));
        if (step->kernel)
            add_inner_kernel(step, times, total);
        FOR_EACH (body, &step->bodies)
            add_device_steps(body, times * runs_of(step), total);
    }
}

double estimate_persistent_kernel(const persistent_kernel *kernel, const gpu_target *target)
{
    persistent_work total = {.scope = sized_scope(target, kernel->scope, kernel->cluster),
                             .part_count = kernel->part_count,
                             .blocks = kernel->blocks,
                             .threads = kernel->threads,
                             .shared_bytes = kernel->shared_bytes};
    add_device_steps(&kernel->steps, 1, &total);
    FOR_EACH (each, &kernel->buffers) {
        const plan_buffer *buffer = *each;
        if (buffer->space == SPACE_REGISTERS)
            total.private_bytes = maximum(total.private_bytes, buffer->bytes);
        if (buffer->original) {
            total.copied_bytes += buffer->bytes;
            total.bytes += (double)buffer->original->bytes;
        }
    }
    return persistent_seconds(&total);
}
