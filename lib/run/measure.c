#include "run/measure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_RUNS = 3, MOST_RUNS_ALONE = 1000, MOST_NAMES_SHOWN = 12 };

/* Twice the largest L2 there is. */
enum { FLUSHED_BYTES = 256 << 20 };

/* Reading a lap's time waits for the device, so a profile does that only after this many. */
enum { LAPS_IN_FLIGHT = 512 };

typedef struct {
    cuda_event start, end;
    double *total;    /* where its seconds are to be added */
    const char *name; /* in the timeline */
} lap;

/* While one is open, the device's context is current. */
typedef struct {
    const loaded_program *run;
    const loaded_rank *rank;
    const gpu_device *gpu;
    lap laps[LAPS_IN_FLIGHT];
    int lap_count;
    /* Only for a timeline. Each batch of laps is placed at the end of the one before. */
    arena *memory;
    timeline *launches;
    double batch_start;
} stopwatch;

static hlo2ptx_status read_laps(stopwatch *watch)
{
    PROPAGATE(hlo2ptx_gpu_wait(watch->gpu, NULL));
    const double batch_start = watch->batch_start;
    for (const lap *each = watch->laps; each < watch->laps + watch->lap_count; each++) {
        float milliseconds;
        PROPAGATE(GPU_CALL(watch->gpu, "read a time", time_between, &milliseconds, each->start,
                           each->end));
        *each->total += 1e-3 * milliseconds;
        if (!watch->launches)
            continue;
        float offset;
        PROPAGATE(GPU_CALL(watch->gpu, "read a time", time_between, &offset, watch->laps->start,
                           each->start));
        PUSH(watch->memory, watch->launches,
             (timed_launch){each->name, NULL, batch_start + 1e-3 * offset, 1e-3 * milliseconds});
        watch->batch_start = batch_start + 1e-3 * (offset + milliseconds);
    }
    watch->lap_count = 0;
    return HLO2PTX_OK;
}

static hlo2ptx_status start_lap(stopwatch *watch, double *total, const char *name)
{
    if (watch->lap_count == LAPS_IN_FLIGHT)
        PROPAGATE(read_laps(watch));
    lap *next = &watch->laps[watch->lap_count];
    next->total = total;
    next->name = name;
    if (!next->start) {
        PROPAGATE(GPU_CALL(watch->gpu, "make an event", create_event, &next->start, 0));
        PROPAGATE(GPU_CALL(watch->gpu, "make an event", create_event, &next->end, 0));
    }
    return GPU_CALL(watch->gpu, "record an event", record_event, next->start, NULL);
}

static hlo2ptx_status end_lap(stopwatch *watch)
{
    return GPU_CALL(watch->gpu, "record an event", record_event,
                    watch->laps[watch->lap_count++].end, NULL);
}

static hlo2ptx_status open_stopwatch(stopwatch *watch, const loaded_program *run, int rank)
{
    *watch = (stopwatch){run, &run->ranks[rank], &run->ranks[rank].instance->gpu};
    return hlo2ptx_gpu_enter(watch->gpu);
}

/* Reads the last laps, unless `status` is a failure, which it passes on. */
static hlo2ptx_status close_stopwatch(stopwatch *watch, hlo2ptx_status status)
{
    if (status == HLO2PTX_OK)
        status = read_laps(watch);
    for (const lap *each = watch->laps; each < watch->laps + LAPS_IN_FLIGHT; each++) {
        if (each->start)
            watch->gpu->driver.destroy_event(each->start);
        if (each->end)
            watch->gpu->driver.destroy_event(each->end);
    }
    return hlo2ptx_gpu_leave(watch->gpu, status);
}

static hlo2ptx_status submit_runs(const stopwatch *watch, int runs)
{
    for (int i = 0; i < runs; i++)
        PROPAGATE(loaded_submit(watch->rank, NULL));
    return HLO2PTX_OK;
}

typedef struct {
    const loaded_program *run;
    int runs;
    bool flushes;
    double *seconds; /* for each rank: each run alone, and then all back to back */
} trial;

static int runs_alone(int runs)
{
    return runs < MOST_RUNS_ALONE ? runs : MOST_RUNS_ALONE;
}

static hlo2ptx_status time_together(stopwatch *watch, int runs, double *seconds)
{
    PROPAGATE(start_lap(watch, seconds, NULL));
    PROPAGATE(submit_runs(watch, runs));
    return end_lap(watch);
}

/* Filling `spare`, if there is one, pushes all else out of L2. */
static hlo2ptx_status time_runs(stopwatch *watch, int runs, void *spare, double *seconds)
{
    PROPAGATE(submit_runs(watch, WARM_UP_RUNS));
    PROPAGATE(hlo2ptx_gpu_wait(watch->gpu, NULL));
    if (!spare)
        PROPAGATE(time_together(watch, runs, &seconds[runs_alone(runs)]));
    for (int i = 0; i < runs_alone(runs); i++) {
        if (spare)
            PROPAGATE(GPU_CALL(watch->gpu, "flush L2", fill, (cuda_pointer)spare, 0, FLUSHED_BYTES,
                               NULL));
        PROPAGATE(time_together(watch, 1, &seconds[i]));
    }
    return HLO2PTX_OK;
}

static hlo2ptx_status time_rank(void *context, int rank)
{
    const trial *self = context;
    hlo2ptx_instance *instance = self->run->ranks[rank].instance;
    double *seconds = self->seconds + (ptrdiff_t)rank * (MOST_RUNS_ALONE + 1);
    void *spare = NULL;
    if (self->flushes)
        PROPAGATE(hlo2ptx_allocate(instance, &spare, FLUSHED_BYTES));
    stopwatch watch;
    hlo2ptx_status status = open_stopwatch(&watch, self->run, rank);
    if (status == HLO2PTX_OK)
        status = close_stopwatch(&watch, time_runs(&watch, self->runs, spare, seconds));
    hlo2ptx_free(instance, spare);
    return status;
}

static int shortest_first(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

bool benchmark(const loaded_program *self, arena *memory, int runs, bool flushes, run_times *times)
{
    double *seconds = NEW_ARRAY(memory, double, self->rank_count *(MOST_RUNS_ALONE + 1));
    TRY(loaded_each_rank(self, time_rank, &(trial){self, runs, flushes, seconds}));
    const int count = runs_alone(runs);
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += seconds[i];
    qsort(seconds, (size_t)count, sizeof *seconds, shortest_first);
    const double median = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
    const double range = seconds[count - 1 - count / 10] - seconds[count / 10];
    *times = (run_times){flushes ? sum / count : seconds[count] / runs, median,
                         median > 0 ? range / median : 0};
    return true;
}

static void print_op_names(const plan_kernel *kernel, text *out)
{
    const op_names names = kernel ? kernel_op_names(out->memory, kernel) : (op_names){0};
    for (int i = 0; i < names.count && i < MOST_NAMES_SHOWN; i++)
        text_format(out, "    %s\n", printable(out->memory, names.items[i]));
    if (names.count > MOST_NAMES_SHOWN)
        text_format(out, "    and %d more\n", names.count - MOST_NAMES_SHOWN);
}

void print_op_names_of(const plan *program, const char *name, text *out)
{
    FOR_EACH (kernel, &program->kernels)
        if (strcmp((*kernel)->name, name) == 0)
            print_op_names(*kernel, out);
}

typedef struct {
    const plan_kernel *kernel; /* NULL for copies */
    int position;
    int64_t launches, bytes_moved;
    double seconds;
} kernel_time;

typedef struct {
    const loaded_program *run;
    stopwatch watch;
    kernel_time *rows; /* for each kernel, and a last one for copies */
    arena *memory;
    timeline *launches;
} profiler;

static hlo2ptx_status time_command(void *context, const hlo2ptx_command *work)
{
    profiler *self = context;
    hlo2ptx_runner *runner = &self->watch.rank->instance->runners[self->run->runner];
    const hlo2ptx_variant *variant = runner->variant;
    if (work->kind != HLO2PTX_LAUNCH && work->kind != HLO2PTX_COPY)
        return hlo2ptx_issue(runner, work);
    kernel_time *row =
        &self->rows[work->kind == HLO2PTX_COPY ? variant->kernel_count : work->kernel];
    row->launches++;
    row->bytes_moved +=
        row->kernel ? row->kernel->bytes_moved : 2 * variant->buffers[work->first_buffer].bytes;
    PROPAGATE(
        start_lap(&self->watch, &row->seconds, row->kernel ? row->kernel->name : REPORT_COPIES));
    PROPAGATE(hlo2ptx_issue(runner, work));
    return end_lap(&self->watch);
}

static int slowest_first(const void *left, const void *right)
{
    const kernel_time *a = left, *b = right;
    return a->seconds > b->seconds ? -1 : a->seconds < b->seconds ? 1 : a->position - b->position;
}

static void print_times(kernel_time *rows, int count, text *out)
{
    double total = 0;
    for (int i = 0; i < count; i++)
        total += rows[i].seconds;
    qsort(rows, (size_t)count, sizeof *rows, slowest_first);
    text_format(out, "%-28s %9s %12s %7s %8s\n", "kernel", "launches", "total us", "share", "GB/s");
    for (const kernel_time *row = rows; row < rows + count; row++) {
        if (row->launches == 0)
            continue;
        const bool took_time = row->seconds > 0;
        text_format(out, "%-28s %9" PRId64 " %12.1f %6.1f%% %8.0f\n",
                    row->kernel ? row->kernel->name : REPORT_COPIES, row->launches,
                    1e6 * row->seconds, took_time ? 100 * row->seconds / total : 0,
                    took_time ? 1e-9 * (double)row->bytes_moved / row->seconds : 0);
        print_op_names(row->kernel, out);
    }
}

/* The other ranks only keep the first one company. */
static hlo2ptx_status profile_rank(void *context, int rank)
{
    profiler *self = context;
    stopwatch own, *watch = rank ? &own : &self->watch;
    PROPAGATE(open_stopwatch(watch, self->run, rank));
    watch->memory = self->memory;
    watch->launches = self->launches;
    hlo2ptx_runner *runner = &watch->rank->instance->runners[self->run->runner];
    runner->intercept = rank ? NULL : time_command;
    runner->intercept_context = self;
    const hlo2ptx_status status = close_stopwatch(watch, submit_runs(watch, 1));
    runner->intercept = NULL;
    runner->intercept_context = NULL;
    return status;
}

bool profile_times(const loaded_program *self, timeline *launches, text *out)
{
    const plan *program = self->variant->program;
    const int count = program->kernels.count + 1;
    profiler watcher = {self, .rows = NEW_ARRAY(out->memory, kernel_time, count), out->memory,
                        launches};
    for (int i = 0; i < count; i++)
        watcher.rows[i] = (kernel_time){i < count - 1 ? program->kernels.items[i] : NULL, i};

    TRY(loaded_each_rank(self, profile_rank, &watcher));
    print_times(watcher.rows, count, out);
    return true;
}

static double ratio(uint64_t amount, uint64_t each)
{
    return each ? (double)amount / (double)each : 0;
}

void profile_counters(const report *figures, text *out)
{
    text_format(out, "%-28s %9s %8s %12s %9s %9s %9s %9s\n", "kernel", "launches", "blocks",
                "bytes moved", "B/access", "sectorB/B", "instr/B", "conflicts");
    FOR_EACH (row, &figures->kernels) {
        text_format(out,
                    "%-28s %9" PRIu64 " %8" PRIu64 " %12" PRIu64 " %9.1f %9.2f %9.2f %8.0f%%\n",
                    row->name, row->launches, row->blocks, row->bytes_moved,
                    ratio(row->bytes_requested, row->accesses),
                    SECTOR_BYTES * ratio(row->sectors, row->bytes_moved),
                    WARP_SIZE * ratio(row->warp_instructions, row->bytes_moved),
                    100 * ratio(row->bank_conflicts, row->shared_accesses));
        print_op_names_of(figures->program, row->name, out);
    }
}
