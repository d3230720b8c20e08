/* A collective command, as one group of NCCL calls. */
#include "runtime/communicators.h"

static const char ACTION[] = "start a collective";

/* One of a command's transfers, in the run in progress. */
typedef struct {
    const nccl_library *nccl;
    const hlo2ptx_transfer *transfer;
    const hlo2ptx_groups *groups;
    const membership *group;
    int64_t rank;
    nccl_communicator all;
    cuda_stream stream;
    const char *operand;
    char *result;
    size_t operand_bytes, result_bytes;
} movement;

static movement describe(const hlo2ptx_runner *runner, const hlo2ptx_command *command,
                         int64_t position, cuda_stream stream)
{
    const hlo2ptx_variant *variant = runner->variant;
    const hlo2ptx_transfer *transfer = &variant->transfers[command->kernel + position];
    const hlo2ptx_buffer *buffers = &variant->buffers[command->first_buffer];
    const int64_t result = command->buffer_count / 2 + position;
    return (movement){.nccl = &runner->instance->communicators->nccl,
                      .transfer = transfer,
                      .groups = variant->groups[transfer->groups],
                      .group = &runner->memberships[transfer->groups],
                      .rank = runner->instance->rank,
                      .all = runner->instance->communicators->handles[0],
                      .stream = stream,
                      .operand = runner->addresses[position],
                      .result = runner->addresses[result],
                      .operand_bytes = (size_t)buffers[position].bytes,
                      .result_bytes = (size_t)buffers[result].bytes};
}

static bool receives_nothing(const movement *m)
{
    if (m->transfer->kind != HLO2PTX_PERMUTE)
        return !m->group->members;
    for (int64_t pair = 0; pair < m->groups->count; pair++)
        if (m->groups->members[2 * pair + 1] == m->rank)
            return false;
    return true;
}

/* Within a group, a call that is in progress has only been noted. */
static hlo2ptx_status noted(const movement *m, nccl_result result)
{
    return result == NCCL_IN_PROGRESS ? HLO2PTX_OK : hlo2ptx_nccl_check(m->nccl, result, ACTION);
}

static hlo2ptx_status send_part(const movement *m, int64_t peer, size_t offset, size_t bytes)
{
    return noted(
        m, m->nccl->call.send(m->operand + offset, bytes, NCCL_U8, (int)peer, m->all, m->stream));
}

static hlo2ptx_status receive_part(const movement *m, int64_t peer, size_t offset, size_t bytes)
{
    return noted(
        m, m->nccl->call.receive(m->result + offset, bytes, NCCL_U8, (int)peer, m->all, m->stream));
}

static hlo2ptx_status all_to_all(const movement *m)
{
    const size_t part = m->operand_bytes / (size_t)m->group->size;
    for (int64_t i = 0; i < m->group->size; i++) {
        PROPAGATE(send_part(m, m->group->members[i], (size_t)i * part, part));
        PROPAGATE(receive_part(m, m->group->members[i], (size_t)i * part, part));
    }
    return HLO2PTX_OK;
}

static hlo2ptx_status permute(const movement *m)
{
    for (int64_t pair = 0; pair < m->groups->count; pair++) {
        const int64_t source = m->groups->members[2 * pair],
                      target = m->groups->members[2 * pair + 1];
        if (source == m->rank)
            PROPAGATE(send_part(m, target, 0, m->operand_bytes));
        if (target == m->rank)
            PROPAGATE(receive_part(m, source, 0, m->result_bytes));
    }
    return HLO2PTX_OK;
}

static hlo2ptx_status move(const movement *m)
{
    const nccl_functions *call = &m->nccl->call;
    nccl_communicator group = m->group->communicator;
    const unsigned type = (unsigned)m->transfer->type, reduction = (unsigned)m->transfer->reduction;
    const size_t operand_count = m->operand_bytes / (size_t)m->transfer->element_bytes;
    const size_t result_count = m->result_bytes / (size_t)m->transfer->element_bytes;
    if (result_count == 0 || !m->group->members)
        return HLO2PTX_OK;
    switch (m->transfer->kind) {
    case HLO2PTX_ALL_REDUCE:
        return noted(m, call->all_reduce(m->operand, m->result, result_count, type, reduction,
                                         group, m->stream));
    case HLO2PTX_ALL_GATHER:
        return noted(
            m, call->all_gather(m->operand, m->result, operand_count, type, group, m->stream));
    case HLO2PTX_REDUCE_SCATTER:
        return noted(m, call->reduce_scatter(m->operand, m->result, result_count, type, reduction,
                                             group, m->stream));
    case HLO2PTX_BROADCAST:
        return noted(
            m, call->broadcast(m->operand, m->result, result_count, type, 0, group, m->stream));
    case HLO2PTX_ALL_TO_ALL: return all_to_all(m);
    default: return permute(m);
    }
}

static hlo2ptx_status clear_unreached(const hlo2ptx_runner *runner, const hlo2ptx_command *command,
                                      cuda_stream stream)
{
    for (int64_t i = 0; i < command->buffer_count / 2; i++) {
        const movement m = describe(runner, command, i, stream);
        if (m.result_bytes && receives_nothing(&m))
            PROPAGATE(GPU_CALL(runner->gpu, "clear memory on the device", fill,
                               gpu_address(m.result), 0, m.result_bytes, stream));
    }
    return HLO2PTX_OK;
}

/* The group is closed whatever happens, since it belongs to the application's thread. With a
 * non-blocking communicator, the calls are on the stream only once that has settled. */
static hlo2ptx_status issue_group(const hlo2ptx_runner *runner, const hlo2ptx_command *command,
                                  cuda_stream stream)
{
    communicator_set *self = runner->instance->communicators;
    const nccl_library *nccl = &self->nccl;
    PROPAGATE(clear_unreached(runner, command, stream));
    PROPAGATE(hlo2ptx_nccl_check(nccl, nccl->call.start_group(), ACTION));
    self->has_issued = true;
    hlo2ptx_status status = HLO2PTX_OK;
    for (int64_t i = 0; i < command->buffer_count / 2 && status == HLO2PTX_OK; i++) {
        const movement m = describe(runner, command, i, stream);
        status = move(&m);
    }
    const nccl_result result = nccl->call.end_group();
    PROPAGATE(status);
    return result == NCCL_IN_PROGRESS ? hlo2ptx_nccl_poll(nccl, self->handles, self->count)
                                      : hlo2ptx_nccl_check(nccl, result, ACTION);
}

static hlo2ptx_status record(const gpu_device *gpu, cuda_event event, cuda_stream stream)
{
    return GPU_CALL(gpu, "record an event", record_event, event, stream);
}

static hlo2ptx_status await(const gpu_device *gpu, cuda_event event, cuda_stream stream)
{
    return GPU_CALL(gpu, "order two streams", await_event, stream, event, 0);
}

hlo2ptx_status hlo2ptx_issue_collective(const hlo2ptx_runner *runner,
                                        const hlo2ptx_command *command)
{
    const communicator_set *self = runner->instance->communicators;
    const gpu_device *gpu = runner->gpu;
    if (command->kind == HLO2PTX_AWAIT_COLLECTIVE)
        return await(gpu, runner->arrivals[command->kernel], runner->stream);
    if (command->kind == HLO2PTX_COLLECTIVE)
        return issue_group(runner, command, runner->stream);
    PROPAGATE(record(gpu, self->fork, runner->stream));
    PROPAGATE(await(gpu, self->fork, self->second_stream));
    PROPAGATE(issue_group(runner, command, self->second_stream));
    return record(gpu, runner->arrivals[command - runner->variant->commands], self->second_stream);
}
