/* Runs a launch's clusters on the host's threads.
 *
 * A worker runs one cluster to its end, and then takes the next. It takes more only while all
 * workers are waiting for other blocks, and never more than the device would hold. So blocks that
 * wait for each other go on, or deadlock, as they would there. The caller is the first worker, and
 * the others start only when the launch has proved long. */
#include "sim/access.h"
#include "sim/allocation.h"
#include "sim/predict/sampling.h"

#include <fenv.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { INSTRUCTIONS_BEFORE_THREADS = 30000, GRID_WORKSPACE_BYTES = 16 };

/* A prediction keeps warps abreast, so that they meet in the caches as they would on a GPU. */
enum { TRIPS_PER_TURN = 2048, PREDICTED_TRIPS_PER_TURN = 3 };
enum { ROUNDS_PER_TURN = 16, PREDICTED_ROUNDS_PER_TURN = 4 };

static worker workers[MAX_WORKERS];
static int workers_used; /* the pages of the others are never touched */

/* Only the first fault of a launch is told. */
static _Noreturn void fail(worker *self, CUresult code, const char *text)
{
    CUresult none = CUDA_SUCCESS;
    if (atomic_compare_exchange_strong(&self->launch->error, &none, code))
        snprintf(self->launch->message, MESSAGE_BYTES, "%s", text);
    longjmp(self->escape, 1);
}

_Noreturn void fault(const warp *w, int lane, CUresult code, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    uint32_t thread[3];
    thread_index(w, lane, thread);
    const uint32_t *in = w->block->index;
    const int length = snprintf(text, sizeof text,
                                "kernel %.200s, PTX line %u, block (%u,%u,%u), thread (%u,%u,%u): ",
                                w->cluster->launch->request.kernel->name, w->executing->line, in[0],
                                in[1], in[2], thread[0], thread[1], thread[2]);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, sizeof text - length, format, arguments);
    va_end(arguments);
    fail(w->cluster->worker, code, text);
}

_Noreturn void fault_out_of_memory(worker *self)
{
    fail(self, CUDA_ERROR_OUT_OF_MEMORY, "the host has too little memory to simulate the launch");
}

void *grown(worker *self, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    const size_t wanted = MAX(2 * *capacity, 64);
    if (!(items = realloc(items, wanted * size)))
        fault_out_of_memory(self);
    *capacity = wanted;
    return items;
}

int blocks_per_multiprocessor(const kernel *entry, int threads, uint32_t dynamic_shared_bytes)
{
    const device_model *device = settings.device;
    const uint64_t whole_warps = round_up(threads, WARP_SIZE);
    const uint64_t shared = round_up(
        (uint64_t)entry->static_shared_bytes + dynamic_shared_bytes + reserved_shared_bytes(), 128);
    uint64_t blocks = MIN((uint64_t)device->blocks, device->threads / whole_warps);
    if (shared)
        blocks = MIN(blocks, device->shared_kilobytes * 1024 / shared);
    if (entry->registers) /* each scheduler has a quarter, and gives them out in eights */
        blocks =
            MIN(blocks, MULTIPROCESSOR_REGISTERS / 4 / (WARP_SIZE * round_up(entry->registers, 8)) *
                            4 * WARP_SIZE / whole_warps);
    else if (entry->max_registers)
        blocks = MIN(blocks, MULTIPROCESSOR_REGISTERS / (whole_warps * entry->max_registers));
    return blocks;
}

static void start_cluster(worker *self, uint64_t position)
{
    const launch *l = self->launch;
    cluster *c = self->spare ? self->spare : calloc(1, sizeof *c);
    if (!c)
        fault_out_of_memory(self);
    self->spare = c->next;
    c->next = self->resident;
    self->resident = c;
    c->worker = self;
    c->launch = l;
    c->watch = (cluster_watch){0};
    if (l->setting.sampling)
        position = sampling_start(l->setting.sampling, c);
    const __uint128_t number = (__uint128_t)position * l->order_stride + l->order_start;
    cluster_start(c, settings.seed ? (uint64_t)(number % l->cluster_count) : position);
}

static void retire(worker *self, cluster **link)
{
    cluster *c = *link;
    if (self->launch->overlaps && !c->has_waited)
        self->launch->triggers_early = true;
    cluster_stop(c);
    *link = c->next;
    c->next = self->spare;
    self->spare = c;
}

/* What came of giving each of a worker's clusters a turn. */
typedef struct {
    turn_result liveliest;
    uint64_t finished, left;
    uint64_t progress; /* of the launch, beforehand */
} round_result;

static void run_round(worker *self, round_result *result)
{
    result->liveliest = TURN_IDLE;
    result->finished = result->left = 0;
    for (cluster **link = &self->resident; *link;) {
        const turn_result turn = cluster_run(*link);
        result->liveliest = MIN(result->liveliest, turn);
        if (turn == TURN_DONE) {
            retire(self, link);
            result->finished++;
        } else {
            link = &(*link)->next;
            result->left++;
        }
    }
}

typedef struct {
    uint64_t first, count; /* clusters to start */
    bool done, deadlocked;
} orders;

/* Reports a round and decides on the next. The launch is deadlocked when every worker has had a
 * whole round with nothing changing anywhere, and no more clusters can start. */
static orders report(worker *self, round_result *result)
{
    launch *l = self->launch;
    orders next = {0};
    pthread_mutex_lock(&l->lock);
    l->resident -= result->finished;
    const bool waiting = result->liveliest >= TURN_WAITED;
    l->waiting_workers += waiting - self->waiting;
    self->waiting = waiting;
    if (!result->left || l->waiting_workers == l->active_workers) {
        const uint64_t end = result->left ? l->cluster_count : MAX(l->wanted, l->started);
        const uint64_t room = MIN(l->resident_limit - l->resident, end - l->started);
        next = (orders){.first = l->started, .count = MIN(MAX(result->left, l->batch), room)};
        l->started += next.count;
        l->resident += next.count;
    }
    next.done = !result->left && !next.count && l->started >= l->wanted;
    if (next.done || next.count) {
        l->active_workers -= next.done;
        l->waiting_workers -= self->waiting;
        self->waiting = false;
    }
    if (result->liveliest != TURN_IDLE || next.count || next.done) {
        l->progress++;
        l->stuck_workers = 0;
    } else if (result->progress == l->progress && self->stuck_at != l->progress + 1) {
        self->stuck_at = l->progress + 1;
        l->stuck_workers++;
    }
    next.deadlocked = result->left && l->stuck_workers == l->active_workers;
    result->progress = l->progress;
    pthread_mutex_unlock(&l->lock);
    return next;
}

static void *work(void *argument);

static void enlist(worker *self, launch *l)
{
    workers_used = MAX(workers_used, self - workers + 1);
    self->launch = l;
    self->counters = (hlo2ptx_sim_counters){0};
    self->alone = self->waiting = false;
    self->stuck_at = 0;
}

static void start_threads(worker *self)
{
    launch *l = self->launch;
    pthread_mutex_lock(&l->lock);
    const uint64_t wanted = MIN((uint64_t)settings.workers, l->cluster_count - l->started + 1);
    for (; (uint64_t)l->worker_count < wanted; l->worker_count++, l->active_workers++) {
        worker *added = &workers[l->worker_count];
        enlist(added, l);
        if (pthread_create(&added->thread, NULL, work, added))
            break;
    }
    self->alone = l->worker_count == 1;
    pthread_mutex_unlock(&l->lock);
}

static void run_clusters(worker *self)
{
    round_result result = {.liveliest = TURN_MOVED};
    while (!self->launch->error) {
        const orders next = report(self, &result);
        if (next.done)
            return;
        if (next.deadlocked)
            cluster_report_deadlock(self->resident);
        for (uint64_t i = 0; i < next.count; i++)
            start_cluster(self, next.first + i);
        if (self->alone && self->counters.warp_instructions > INSTRUCTIONS_BEFORE_THREADS)
            start_threads(self);
        if (self->waiting && !self->alone)
            sched_yield();
        run_round(self, &result);
    }
}

/* The application's rounding and flushing modes must not reach the kernel. */
static void *work(void *argument)
{
    worker *self = argument;
    fenv_t application;
    fegetenv(&application);
    fesetenv(FE_DFL_ENV);
    if (!setjmp(self->escape))
        run_clusters(self);
    fesetenv(&application);
    while (self->resident)
        retire(self, &self->resident);
    return NULL;
}

static void drop_spares(worker *self, int kept)
{
    cluster **link = kept && self->spare ? &self->spare->next : &self->spare;
    while (*link) {
        cluster *dropped = *link;
        *link = dropped->next;
        cluster_destroy(dropped);
    }
}

void launch_release_memory(void)
{
    for (worker *each = workers; each < workers + workers_used; each++) {
        drop_spares(each, 0);
        free(each->touched);
        each->touched = NULL;
        each->touched_capacity = 0;
    }
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

static void measure(launch *l)
{
    const launch_request *request = &l->request;
    const uint32_t *grid = request->grid, *threads = request->block, *blocks = request->cluster;
    l->block_threads = threads[0] * threads[1] * threads[2];
    l->block_warps = round_up(l->block_threads, WARP_SIZE) / WARP_SIZE;
    l->cluster_blocks = blocks[0] * blocks[1] * blocks[2];
    l->cluster_warps = l->cluster_blocks * l->block_warps;
    l->cluster_count = (uint64_t)grid[0] * grid[1] * grid[2] / l->cluster_blocks;
    l->shared_end = request->kernel->dynamic_shared_base + request->dynamic_shared_bytes;
    l->resident_limit = resident_clusters(request);
    const sampling *sampled = l->setting.sampling;
    l->started = sampled ? sampled->started : 0;
    l->wanted = sampled ? sampled->wanted : l->cluster_count;
    l->batch = sampled && sampled->runs_abreast ? l->cluster_count : 1;
    l->rounds_per_turn = sampled ? PREDICTED_ROUNDS_PER_TURN : ROUNDS_PER_TURN;
    l->trips_per_turn = sampled ? PREDICTED_TRIPS_PER_TURN : TRIPS_PER_TURN;
    if (!settings.seed)
        return;
    l->order_start = mix(settings.seed, l->serial) % l->cluster_count;
    l->order_stride = mix(settings.seed, l->order_start + 1) % l->cluster_count;
    while (common_divisor(l->order_stride, l->cluster_count) != 1)
        l->order_stride++;
}

CUresult launch_run(const launch_request *request, const launch_setting *setting,
                    char message[MESSAGE_BYTES])
{
    static uint64_t serial;
    launch l = {.request = *request,
                .setting = *setting,
                .device = request->kernel->module->device,
                .overlaps = !traffic_is_empty(setting->unfinished),
                .serial = ++serial,
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .worker_count = 1,
                .active_workers = 1,
                .message = message};
    measure(&l);
    traffic_sort(setting->unfinished);
    allocation *workspace =
        request->cooperative ? allocation_create_zeroed(GRID_WORKSPACE_BYTES) : NULL;
    l.grid_workspace = workspace ? workspace->base : 0;
    enlist(workers, &l);
    workers->alone = true;
    work(workers);
    for (int i = 1; i < l.worker_count; i++)
        pthread_join(workers[i].thread, NULL);
    hlo2ptx_sim_counters sum = {.blocks = l.cluster_count * l.cluster_blocks};
    for (worker *each = workers; each < workers + l.worker_count; each++) {
        global_settle(each);
        counters_add(&sum, &each->counters);
        drop_spares(each, 1);
    }
    allocation_destroy(workspace);
    if (!l.triggers_early)
        traffic_free(setting->unfinished);
    if (setting->used)
        traffic_merge(setting->unfinished, setting->used);
    if (setting->sampling)
        setting->sampling->instructions += sum.warp_instructions;
    else
        counters_record(request->kernel->name, &sum);
    return l.error;
}
