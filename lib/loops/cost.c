/* What a loop costs as launches, and as a crew. A crew is bound by the longest of three: its own
 * chain of steps, the arithmetic of all crews, and their traffic. The figures are round ones from
 * data sheets and published measurements, and rank choices. They are not timings. */
#include "base/integer.h"
#include "loops/crew.h"

#include <math.h>

/* A loop whose end depends on its data is taken to be fairly short. Were it taken to be long, the
 * innermost of a nest of them would outweigh all the launches around it. */
static const double unknown_trips = 16;

static const double launch_seconds = 2e-6, decision_seconds = 5e-6;
static const double barrier_seconds[] = {[REACH_BLOCK] = 3e-8, [REACH_GRID] = 1.2e-6};

/* One thread's instructions mostly wait for one another, and the first of a stage for a load. */
static const double instruction_seconds = 1.2e-9, block_stage_seconds = 4e-8,
                    grid_stage_seconds = 4e-7;
static const double multiprocessor_bytes_per_second = 1e11, shared_bytes_per_second = 2e11;

/* For an element that is not beside the next thread's: vectors of them take turns at the banks. */
static const double scattered_access_seconds = 1.5e-10;

/* A grid keeps fewer threads on the device than a launch would, and hides less latency. */
static const double grid_slowdown = 1.2;

/* Past this a thread's arrays spill from its registers, and most operations need a load. */
enum { REGISTER_BYTES = 768, SPILLED_SLOWDOWN = 3 };
enum { RESIDENT_THREADS = 1024 }; /* of a multiprocessor */

/* The second trip of a pair is a branch, which counts for half. */
double runs_of(plan_step_kind kind, int64_t trip_count, int body_count)
{
    return kind == STEP_REPEAT  ? (double)trip_count
           : kind == STEP_WHILE ? unknown_trips * 2 / (double)(1 + trip_count)
                                : 1.0 / (double)maximum(body_count, 1);
}

static void add_launches(const plan_steps *steps, double times, const device_model *device,
                         launch_estimate *total)
{
    FOR_EACH (each, steps) {
        const plan_step *step = *each;
        if (step->joins_alias)
            continue;
        if (step->kind == STEP_LAUNCH) {
            total->seconds += times * step->kernel->tiling->analysis.seconds;
            total->operations += times * step->kernel->tiling->analysis.work.operations;
        } else if (step->kind == STEP_COPY) {
            const double bytes = 2 * (double)step->buffers.items[0]->bytes;
            total->seconds += times * (launch_seconds + bytes / device->machine->bytes_per_second);
        }
        const double runs = runs_of(step->kind, step->trip_count, step->bodies.count);
        const double decisions = step->kind == STEP_WHILE ? runs : step->kind == STEP_CHOOSE;
        total->seconds += times * decisions * decision_seconds;
        total->overhead +=
            times * (step->bodies.count ? decisions * decision_seconds : launch_seconds);
        FOR_EACH (body, &step->bodies)
            add_launches(body, times * runs, device, total);
    }
}

launch_estimate estimate_launches(const plan *program)
{
    launch_estimate total = {0};
    add_launches(&program->steps, 1, program->device, &total);
    return total;
}

typedef struct {
    const resident_loop *loop;
    const device_model *device;
    double chain_seconds, operations; /* of one crew */
    double bytes;                     /* of all */
} crew_estimate;

/* Crews that read the same array find it in the cache. */
static void add_traffic(const crew_step *step, double times, crew_estimate *total, double *own)
{
    const double crews = (double)total->loop->crew_count;
    for (int i = 0; i < step->guest->operand_count + step->guest->output_count; i++) {
        const crew_array *array = step->arrays.items[i];
        if (!is_in_device_memory(array))
            continue;
        const double bytes = (double)bytes_touched(step, i);
        *own += bytes;
        total->bytes += array->home == HOME_OPERAND
                            ? fmin(times * crews * bytes, (double)array->bytes)
                            : times * crews * bytes;
    }
}

/* A matrix guest's own estimate has its weights kept already, if they fit. */
static double seconds_saved_by_keeping(const crew_step *step, const device_model *device)
{
    const fusion_analysis *analysis = guest_analysis(step);
    if (!step->kept_bytes || analysis->kind == KERNEL_GEMM)
        return 0;
    kernel_work rest = analysis->work;
    rest.bytes = maximum(0, rest.bytes - step->kept_bytes * step->guest->blocks);
    const kernel_scope whole = scope_of(device, SCOPE_LAUNCH);
    return estimate_seconds(&analysis->work, &whole) - estimate_seconds(&rest, &whole) -
           (double)(step->slots * step->rounds * step->kept_bytes) / shared_bytes_per_second;
}

static void add_guest(const crew_step *step, double times, crew_estimate *total)
{
    const fusion_analysis *analysis = guest_analysis(step);
    const kernel_work *work = &analysis->work;
    const device_model *device = total->device;
    double bytes = 0, seconds, operations = work->operations;
    add_traffic(step, times, total, &bytes);
    if (step->reach == REACH_GRID) {
        seconds = (step->barrier == REACH_GRID) * grid_stage_seconds +
                  grid_slowdown * (analysis->seconds - barrier_seconds[REACH_GRID] -
                                   seconds_saved_by_keeping(step, device));
    } else if (step->reach == REACH_THREAD) {
        seconds = operations * instruction_seconds;
        operations *= total->loop->crew == REACH_THREAD ? 1 : total->loop->threads;
    } else {
        const double threads = fmin(work->threads, total->loop->threads);
        const double rate =
            device->machine->operations_per_second / device->machine->multiprocessors;
        const double overlap =
            (double)analysis->elements >= 2 * threads ? 2 : 1; /* of a thread's elements */
        const double levels = analysis->kind == KERNEL_UPDATE ? 0 : analysis->heroes.count;
        seconds = block_stage_seconds * (1 + 2 * levels) + bytes / multiprocessor_bytes_per_second +
                  work->scattered_accesses * scattered_access_seconds +
                  fmax(operations / threads * instruction_seconds / overlap, operations / rate);
        operations *= fmax(1, WARP_SIZE / threads);
    }
    total->chain_seconds += times * seconds;
    total->operations += times * operations;
}

static void add_steps(const crew_steps *steps, double times, crew_estimate *total)
{
    FOR_EACH (each, steps) {
        const crew_step *step = *each;
        const double runs = runs_of(step->kind, step->trip_count, step->bodies.count);
        total->chain_seconds +=
            times * (barrier_seconds[step->entry_barrier] +
                     barrier_seconds[step->barrier] * (step->kind == STEP_WHILE ? runs : 1));
        if (step->guest)
            add_guest(step, times, total);
        FOR_EACH (body, &step->bodies)
            add_steps(body, times * runs, total);
    }
}

double estimate_crew(const resident_loop *loop, const device_model *device)
{
    crew_estimate total = {loop, device};
    add_steps(&loop->steps, 1, &total);
    int64_t private_bytes = 0;
    FOR_EACH (each, &loop->arrays) {
        const crew_array *array = *each;
        if (array->home == HOME_REGISTERS)
            private_bytes = maximum(private_bytes, array->bytes);
        if (array->original) {
            total.chain_seconds += (double)array->bytes / multiprocessor_bytes_per_second;
            total.bytes += (double)array->original->bytes;
        }
    }
    const double slowdown = 2 * private_bytes > REGISTER_BYTES ? SPILLED_SLOWDOWN : 1;

    const int64_t resident = clamp(device->block_shared_bytes / maximum(loop->shared_bytes, 1), 1,
                                   maximum(1, RESIDENT_THREADS / loop->threads));
    const double waves =
        (double)ceiling_divide(loop->blocks, resident * device->machine->multiprocessors);
    const double arithmetic =
        total.operations * (double)loop->crew_count / device->machine->operations_per_second;
    return launch_seconds + fmax(slowdown * fmax(waves * total.chain_seconds, arithmetic),
                                 total.bytes / device->machine->bytes_per_second);
}

double least_crew_seconds(double operations, crew_reach crew, int64_t crew_count,
                          const device_model *device)
{
    const double rate = crew == REACH_THREAD ? 1 / instruction_seconds
                                             : device->machine->operations_per_second /
                                                   device->machine->multiprocessors;
    return operations / (rate * (double)crew_count) / 4; /* a part has less indexing to do */
}
