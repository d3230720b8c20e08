#include "runtime/communicators.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* How long work that may never end is given to do so. */
enum { PATIENCE_SECONDS = 2 };

#define EACH_RUNNER(type, runner, instance)  \
    for (type *runner = (instance)->runners; \
         runner < (instance)->runners + runner_count((instance)->program); runner++)

#define EACH_COLLECTIVE(command, variant)                                     \
    for (const hlo2ptx_command *command = (variant)->commands;                \
         command < (variant)->commands + (variant)->command_count; command++) \
        if (is_collective(command))

/* Loading */

bool hlo2ptx_has_transfers(const hlo2ptx_program *program)
{
    for (int64_t i = 0; i < program->entry_count; i++)
        for (int64_t v = 0; v < program->entries[i]->variant_count; v++)
            if (program->entries[i]->variants[v]->transfer_count)
                return true;
    return false;
}

static membership find_membership(const hlo2ptx_groups *groups, int64_t rank)
{
    const int64_t *members = groups->members;
    for (int colour = 0; colour < groups->count; members += groups->sizes[colour++])
        for (int position = 0; position < groups->sizes[colour]; position++)
            if (members[position] == rank)
                return (membership){members, groups->sizes[colour], colour, position, NULL};
    return (membership){.colour = NCCL_NO_COLOUR};
}

static hlo2ptx_status open_runner(hlo2ptx_runner *runner)
{
    const hlo2ptx_variant *variant = runner->variant;
    runner->memberships = calloc((size_t)variant->groups_count + 1, sizeof *runner->memberships);
    runner->arrivals = calloc((size_t)variant->command_count + 1, sizeof(cuda_event));
    if (!runner->memberships || !runner->arrivals)
        return hlo2ptx_fail_for_memory();
    for (int64_t i = 0; i < variant->groups_count; i++)
        runner->memberships[i] = find_membership(variant->groups[i], runner->instance->rank);
    for (int64_t i = 0; i < variant->command_count; i++)
        if (variant->commands[i].kind == HLO2PTX_START_COLLECTIVE)
            PROPAGATE(hlo2ptx_gpu_create_event(runner->gpu, &runner->arrivals[i]));
    return HLO2PTX_OK;
}

static hlo2ptx_status check_device(const communicator_set *self, const gpu_device *gpu)
{
    int number, handle;
    PROPAGATE(NCCL_CALL(&self->nccl, "ask about the communicator", device,
                        gpu->options.communicator, &number));
    PROPAGATE(GPU_CALL(gpu, "ask about the device", device, &handle, number));
    return handle == gpu->handle
               ? HLO2PTX_OK
               : hlo2ptx_fail(
                     HLO2PTX_INVALID_ARGUMENT,
                     "the communicator is on device %d, and the options' %s is not that one",
                     number, gpu->options.context ? "context" : "device");
}

/* NCCL makes the primary context current on the thread that calls it, in the middle of a run. */
static hlo2ptx_status check_context(const gpu_device *gpu)
{
    if (!gpu->options.context)
        return HLO2PTX_OK;
    cuda_context primary;
    PROPAGATE(GPU_CALL(gpu, "open the device", retain_context, &primary, gpu->handle));
    gpu->driver.release_context(gpu->handle);
    return gpu->context == primary
               ? HLO2PTX_OK
               : hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                              "the options' context is not its device's primary one, the only one "
                              "that NCCL works in: for a program with collectives, set the "
                              "options' device instead");
}

/* Its priority lets NCCL's blocks start while a long kernel still has others waiting. */
static hlo2ptx_status create_second_stream(communicator_set *self, const gpu_device *gpu)
{
    int least, greatest;
    cuda_stream stream;
    PROPAGATE(GPU_CALL(gpu, "ask about the device", priority_range, &least, &greatest));
    PROPAGATE(
        GPU_CALL(gpu, "create a stream", create_stream, &stream, DRIVER_NON_BLOCKING, greatest));
    self->second_stream = stream;
    PROPAGATE(hlo2ptx_gpu_create_event(gpu, &self->fork));
    return hlo2ptx_gpu_create_event(gpu, &self->run_end);
}

hlo2ptx_status hlo2ptx_communicators_open(hlo2ptx_instance *instance)
{
    if (!hlo2ptx_has_transfers(instance->program))
        return HLO2PTX_OK;
    const gpu_device *gpu = &instance->gpu;
    communicator_set *self = instance->communicators = calloc(1, sizeof *self);
    if (!self)
        return hlo2ptx_fail_for_memory();
    PROPAGATE(hlo2ptx_nccl_open(&self->nccl, gpu));
    PROPAGATE(check_device(self, gpu));
    PROPAGATE(check_context(gpu));
    size_t most = 1;
    EACH_RUNNER (hlo2ptx_runner, runner, instance) {
        PROPAGATE(open_runner(runner));
        most += (size_t)runner->variant->groups_count;
    }
    self->handles = calloc(most, sizeof(nccl_communicator));
    self->split_by = calloc(most, sizeof(hlo2ptx_groups *));
    if (!self->handles || !self->split_by)
        return hlo2ptx_fail_for_memory();
    self->handles[self->count++] = gpu->options.communicator;
    return create_second_stream(self, gpu);
}

static int64_t count_members(const hlo2ptx_groups *groups)
{
    int64_t count = 0;
    for (int64_t i = 0; i < groups->count; i++)
        count += groups->sizes[i];
    return count;
}

static void fold(uint64_t *hash, const int64_t *words, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        *hash = (*hash + (uint64_t)words[i] + 1) * 0x9e3779b97f4a7c15;
        *hash ^= *hash >> 29;
    }
}

static void fold_collective(uint64_t *hash, const hlo2ptx_variant *variant,
                            const hlo2ptx_command *command)
{
    fold(hash, &command->buffer_count, 1);
    for (int64_t i = 0; i < command->buffer_count / 2; i++) {
        const hlo2ptx_transfer *each = &variant->transfers[command->kernel + i];
        const hlo2ptx_groups *groups = variant->groups[each->groups];
        const int64_t bytes = variant->buffers[command->first_buffer + i].bytes;
        fold(hash, (int64_t[]){each->kind, each->type, each->reduction, bytes, groups->count}, 5);
        fold(hash, groups->sizes, groups->count);
        fold(hash, groups->members, count_members(groups));
    }
}

uint64_t hlo2ptx_communicators_fingerprint(const hlo2ptx_instance *instance)
{
    uint64_t hash = 0;
    EACH_RUNNER (const hlo2ptx_runner, runner, instance) {
        EACH_COLLECTIVE (command, runner->variant)
            fold_collective(&hash, runner->variant, command);
        fold(&hash, &instance->program->entry_count, 1);
    }
    return hash;
}

static bool is_everyone_in_order(const hlo2ptx_groups *groups, int64_t rank_count)
{
    bool is = groups->count == 1 && groups->sizes[0] == rank_count;
    for (int64_t i = 0; is && i < rank_count; i++)
        is = groups->members[i] == i;
    return is;
}

static bool are_equal(const hlo2ptx_groups *a, const hlo2ptx_groups *b)
{
    return a->count == b->count &&
           memcmp(a->sizes, b->sizes, (size_t)a->count * sizeof *a->sizes) == 0 &&
           memcmp(a->members, b->members, (size_t)count_members(a) * sizeof *a->members) == 0;
}

/* A non-blocking split gives its communicator only once the parent has settled. */
static hlo2ptx_status find_or_split(const hlo2ptx_instance *instance, const hlo2ptx_groups *groups,
                                    membership *own)
{
    static const char action[] = "split the communicator";
    communicator_set *self = instance->communicators;
    nccl_communicator all = self->handles[0];
    int64_t at = is_everyone_in_order(groups, instance->program->rank_count) ? 0 : 1;
    while (at && at < self->count && !are_equal(self->split_by[at], groups))
        at++;
    if (at == self->count) {
        nccl_communicator *made = &self->handles[self->count++];
        self->split_by[at] = groups;
        const nccl_result result =
            self->nccl.call.split(all, own->colour, own->position, made, NULL);
        PROPAGATE(
            hlo2ptx_nccl_settle(&self->nccl, all, result ? result : NCCL_IN_PROGRESS, action));
        if (*made)
            PROPAGATE(hlo2ptx_nccl_settle(&self->nccl, *made, NCCL_IN_PROGRESS, action));
    }
    own->communicator = self->handles[at];
    return HLO2PTX_OK;
}

/* In the order of use, which the fingerprint covers. */
static hlo2ptx_status split_for_all(hlo2ptx_instance *instance)
{
    EACH_RUNNER (hlo2ptx_runner, runner, instance) {
        const hlo2ptx_variant *variant = runner->variant;
        EACH_COLLECTIVE (command, variant) {
            const hlo2ptx_transfer *each = &variant->transfers[command->kernel];
            for (int64_t i = 0; i < command->buffer_count / 2; i++, each++)
                if (needs_communicator(each))
                    PROPAGATE(find_or_split(instance, variant->groups[each->groups],
                                            &runner->memberships[each->groups]));
        }
    }
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_communicators_split(hlo2ptx_instance *instance)
{
    hlo2ptx_status status = hlo2ptx_gpu_enter(&instance->gpu);
    if (status == HLO2PTX_OK)
        status = hlo2ptx_gpu_leave(&instance->gpu, split_for_all(instance));
    instance->communicators->is_out_of_step = status != HLO2PTX_OK;
    return status;
}

/* Running */

void hlo2ptx_abandon(hlo2ptx_instance *instance)
{
    if (instance && instance->communicators)
        instance->communicators->nccl.is_abandoned = true;
}

static bool is_in_step(const communicator_set *self)
{
    return !self->is_out_of_step && !self->nccl.is_abandoned;
}

static hlo2ptx_status check_in_step(const communicator_set *self)
{
    return !is_in_step(self)
               ? hlo2ptx_fail(HLO2PTX_NCCL_ERROR,
                              "an earlier failure has left this rank out of step with the others: "
                              "abort the communicator, and unload the instance")
               : HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_communicators_begin_run(const hlo2ptx_instance *instance)
{
    if (!instance->communicators)
        return HLO2PTX_OK;
    instance->communicators->has_issued = false;
    return check_in_step(instance->communicators);
}

hlo2ptx_status hlo2ptx_communicators_end_run(const hlo2ptx_runner *runner)
{
    communicator_set *self = runner->instance->communicators;
    if (!self)
        return runner->status;
    const cuda_result marked =
        runner->is_captured ? 0 : runner->gpu->driver.record_event(self->run_end, runner->stream);
    const hlo2ptx_status status = runner->status == HLO2PTX_OK
                                      ? hlo2ptx_gpu_check(runner->gpu, marked, "record an event")
                                      : runner->status;
    if (status == HLO2PTX_OK || !self->has_issued)
        return status;
    self->is_out_of_step = true;
    if (status == HLO2PTX_DEVICE_ERROR)
        PROPAGATE(hlo2ptx_nccl_poll(&self->nccl, self->handles, self->count));
    return status;
}

hlo2ptx_status hlo2ptx_communicators_watch(const hlo2ptx_instance *instance, cuda_stream stream)
{
    communicator_set *self = instance->communicators;
    if (!self)
        return HLO2PTX_OK;
    PROPAGATE(check_in_step(self));
    const hlo2ptx_status status =
        hlo2ptx_nccl_wait(&self->nccl, &instance->gpu, stream, self->handles, self->count);
    self->is_out_of_step = status == HLO2PTX_NCCL_ERROR;
    self->has_failed |= status != HLO2PTX_OK;
    return status;
}

/* Giving up */

static bool has_ended(const communicator_set *self, const gpu_device *gpu, int seconds)
{
    for (int milliseconds = 0;; milliseconds++) {
        if (gpu->driver.query_event(self->run_end) != DRIVER_NOT_READY &&
            gpu->driver.query_stream(self->second_stream) != DRIVER_NOT_READY)
            return true;
        if (milliseconds == 1000 * seconds)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

hlo2ptx_status hlo2ptx_communicators_allow_free(const hlo2ptx_instance *instance)
{
    communicator_set *self = instance->communicators;
    if (!self || is_in_step(self))
        return HLO2PTX_OK;
    const int seconds = self->has_been_patient ? 0 : PATIENCE_SECONDS;
    self->has_been_patient = true;
    return has_ended(self, &instance->gpu, seconds) ? HLO2PTX_OK : check_in_step(self);
}

/* In one group, since each abort may wait for the kernels of the others. */
static void *abort_splits(void *argument)
{
    const communicator_set *self = argument;
    const bool is_grouped = self->nccl.call.start_group() == 0;
    for (int64_t i = 1; i < self->count; i++)
        if (self->handles[i])
            self->nccl.call.abort(self->handles[i]);
    if (is_grouped)
        self->nccl.call.end_group();
    return NULL;
}

/* It may also wait for those of the application's communicator, which is not ours to abort. So it
 * gets a thread of its own, which keeps the set if it takes too long. */
static bool abort_splits_in_time(communicator_set *self)
{
    pthread_t thread;
    struct timespec deadline;
    if (self->count < 2)
        return true;
    if (pthread_create(&thread, NULL, abort_splits, self) != 0)
        return false;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 5 * PATIENCE_SECONDS;
    if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
        return true;
    pthread_detach(thread);
    return false;
}

/* The application may have aborted its communicator by now, so that one is not touched. Returns
 * whether the set can be freed. */
static bool end_communicators(communicator_set *self, gpu_device *gpu)
{
    const error_message kept = hlo2ptx_keep_error();
    const int64_t splits = self->count - 1;
    if (is_in_step(self) &&
        hlo2ptx_nccl_poll(&self->nccl, self->handles + 1, splits) != HLO2PTX_OK) {
        self->is_out_of_step = true;
        hlo2ptx_restore_error(&kept);
    }
    if (is_in_step(self) && gpu->driver.wait_for_context() == 0 && !self->has_failed) {
        for (int64_t i = 1; i < self->count; i++)
            if (self->handles[i])
                self->nccl.call.destroy(self->handles[i]);
        return true;
    }
    const bool is_aborted = abort_splits_in_time(self);
    if (!is_aborted || !has_ended(self, gpu, PATIENCE_SECONDS))
        hlo2ptx_gpu_give_up(gpu);
    return is_aborted;
}

void hlo2ptx_communicators_close(hlo2ptx_instance *instance)
{
    communicator_set *self = instance->communicators;
    gpu_device *gpu = &instance->gpu;
    const bool can_free = !self->run_end || gpu->is_stuck || end_communicators(self, gpu);
    EACH_RUNNER (hlo2ptx_runner, runner, instance) {
        for (int64_t i = 0; runner->arrivals && i < runner->variant->command_count; i++)
            hlo2ptx_gpu_destroy_event(gpu, runner->arrivals[i]);
        free(runner->arrivals);
        free(runner->memberships);
    }
    hlo2ptx_gpu_destroy_event(gpu, self->fork);
    hlo2ptx_gpu_destroy_event(gpu, self->run_end);
    if (self->second_stream)
        gpu->driver.destroy_stream(self->second_stream);
    if (!can_free)
        return;
    hlo2ptx_nccl_close(&self->nccl);
    free(self->handles);
    free(self->split_by);
    free(self);
}
