/* NCCL: the calls that move data, the groups that they are made in, and how a group runs. */
#include "sim/allocation.h"
#include "sim/graph.h"
#include "sim/nccl.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { POLLS_BEFORE_SUCCESS = 2 };

#define X(kind, function) #function,
const char *const call_names[] = {CALL_KINDS(X)};
#undef X

typedef struct {
    nccl_call *calls;
    size_t count;
} call_list;

static _Thread_local call_list group;
static _Thread_local int group_depth;

static bool has_stream(const nccl_call *call)
{
    return call->terms.kind != CALL_JOIN && call->terms.kind != CALL_SPLIT;
}

/* NCCL makes the communicator's device current by itself. */
static CUresult on_its_device(nccl_call *call, CUresult (*action)(nccl_call *call))
{
    TRY(context_push(call->comm->handle.device));
    CUresult result = check_current_context();
    result = result ? result : action(call);
    context_pop();
    return result;
}

/* Running */

static CUresult read_source(nccl_call *call)
{
    const device_range *source = &call->source;
    if (!has_stream(call)) {
        memcpy(call->input, &call->choice, source->bytes);
        return CUDA_SUCCESS;
    }
    if (!call->terms.is_captured && (arrivals_obstruct(&call->identity, call->source) ||
                                     arrivals_obstruct(&call->identity, call->target)))
        TRY(arrivals_land(&call->identity, ALL_ARRIVALS));
    if (!source->bytes)
        return CUDA_SUCCESS;
    device_place at;
    TRY(locate(&at, source->address, source->bytes));
    const uint64_t undefined = next_undefined(at.home, at.offset, at.offset + source->bytes);
    if (undefined < at.offset + source->bytes) {
        char message[MESSAGE_BYTES];
        snprintf(message, sizeof message,
                 "poison: %s on rank %d sends memory that nothing has written, from byte %" PRIu64,
                 call_names[call->terms.kind], call->comm->rank, undefined - at.offset);
        return spoil_context(CUDA_ERROR_LAUNCH_FAILED, message);
    }
    memcpy(call->input, at.home->bytes + at.offset, source->bytes);
    return CUDA_SUCCESS;
}

static ncclResult_t prepare(nccl_call *call)
{
    call->input = malloc(call->source.bytes + 1);
    call->output = malloc(call->target.bytes + 1);
    return from_driver(call->input && call->output ? on_its_device(call, read_source)
                                                   : out_of_host_memory());
}

static CUresult deliver(nccl_call *call)
{
    const bool is_stuck = call->comm->error;
    char *bytes = is_stuck ? strdup(call->comm->reason) : call->output;
    if (!bytes)
        return out_of_host_memory();
    if (!is_stuck)
        call->output = NULL;
    return arrival_add(&(arrival){call->comm, call_names[call->terms.kind], call->identity,
                                  call->source, call->target, bytes, is_stuck});
}

static CUresult deliver_now(nccl_call *call)
{
    return device_write(call->target, call->output);
}

/* The calls of one board go together, and the boards in the order of their first calls. */
static ncclResult_t exchange(call_list list)
{
    ncclResult_t result = ncclSuccess;
    driver_unlock(NULL);
    for (size_t first = 0, end = 0; first < list.count && !result; first = end) {
        for (size_t i = first; i < list.count; i++) {
            const nccl_call moved = list.calls[i];
            if (moved.comm->board != list.calls[first].comm->board)
                continue;
            memmove(&list.calls[end + 1], &list.calls[end], (i - end) * sizeof moved);
            list.calls[end++] = moved;
        }
        result = board_exchange(&list.calls[first], end - first);
    }
    driver_lock();
    return result;
}

/* As in NCCL, a rank that has left does not fail a call on a stream. The work never ends, and the
 * communicator has an asynchronous error. */
static ncclResult_t finish(nccl_call *call, ncclResult_t result)
{
    communicator *comm = call->comm;
    if (result && !comm->error) {
        comm->error = result;
        snprintf(comm->reason, sizeof comm->reason, "%s", hlo2ptx_sim_last_error());
    }
    if (call->terms.kind == CALL_SPLIT)
        finish_split(call, result);
    if (!has_stream(call) || comm->is_destroyed)
        return result;
    if (call->terms.is_captured)
        return result ? result : from_driver(on_its_device(call, deliver_now));
    return result && result != ncclRemoteError ? result : from_driver(on_its_device(call, deliver));
}

/* The caller is a user of each call's communicator. */
static ncclResult_t run_calls(call_list list)
{
    ncclResult_t result = ncclSuccess, outcome = ncclSuccess;
    for (size_t i = 0; i < list.count && !result; i++)
        result = prepare(&list.calls[i]);
    result = result ? result : exchange(list);
    for (size_t i = 0; i < list.count; i++) {
        const ncclResult_t each = finish(&list.calls[i], result);
        outcome = outcome ? outcome : each;
        free(list.calls[i].input);
        free(list.calls[i].output);
    }
    return outcome;
}

static void release_calls(call_list list)
{
    for (size_t i = 0; i < list.count; i++)
        communicator_release(list.calls[i].comm);
    free(list.calls);
}

CUresult run_nccl(const task *t, traffic *used)
{
    const nccl_call *calls = (const nccl_call *)t->nccl.calls;
    const size_t count = t->nccl.bytes / sizeof *calls;
    for (size_t i = 0; i < count; i++) {
        if (check_usable(calls[i].comm))
            return CUDA_ERROR_LAUNCH_FAILED;
        REQUIRE_VALID(calls[i].comm->handle.serial == calls[i].serial,
                      "there is no such communicator");
    }
    task copy;
    TRY(task_duplicate(&copy, t));
    const call_list list = {(nccl_call *)copy.nccl.calls, count};
    for (size_t i = 0; i < count; i++) {
        calls[i].comm->users++;
        if (used && calls[i].source.bytes)
            traffic_add(used, USE_READ, calls[i].source.address, calls[i].source.bytes);
        if (used && calls[i].target.bytes)
            traffic_add(used, USE_WRITE, calls[i].target.address, calls[i].target.bytes);
    }
    const ncclResult_t result = run_calls(list);
    release_calls(list);
    return result ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

/* Groups */

static CUresult capture_group(nccl_call *first)
{
    task copy;
    TRY(task_duplicate(
        &copy, &(task){NODE_TYPE_NCCL, .nccl = {(char *)first, group.count * sizeof *first}}));
    return stream_submit(first->stream, &copy);
}

static ncclResult_t check_together(const nccl_call *a, const nccl_call *b)
{
    if (has_stream(a) != has_stream(b))
        return reject(ncclInvalidUsage, "a group cannot both make communicators and move data");
    if ((a->terms.is_captured || b->terms.is_captured) && a->identity.serial != b->identity.serial)
        return reject(ncclInvalidUsage, "a group that is captured must keep to one stream");
    if (has_stream(a) &&
        (ranges_overlap(a->target, b->target) || ranges_overlap(a->target, b->source) ||
         ranges_overlap(a->source, b->target)))
        return reject(ncclInvalidUsage,
                      "race: in one group, %s and %s use the same memory, and one writes it",
                      call_names[a->terms.kind], call_names[b->terms.kind]);
    return ncclSuccess;
}

static ncclResult_t check_group(void)
{
    for (size_t i = 0; i < group.count; i++) {
        PASS_ON(check_usable(group.calls[i].comm));
        for (size_t earlier = 0; earlier < i; earlier++)
            PASS_ON(check_together(&group.calls[earlier], &group.calls[i]));
    }
    return ncclSuccess;
}

void group_start(void)
{
    group_depth++;
}

static void clear_group(void)
{
    release_calls(group);
    group = (call_list){0};
}

void group_abandon(void)
{
    if (--group_depth)
        return;
    for (size_t i = 0; i < group.count; i++)
        if (group.calls[i].terms.kind == CALL_SPLIT)
            finish_split(&group.calls[i], ncclInvalidUsage);
    clear_group();
}

ncclResult_t group_end(void)
{
    ncclResult_t result = group_depth == 1 ? check_group() : ncclSuccess;
    if (result)
        group_abandon();
    if (result || --group_depth || !group.count)
        return result;
    result = group.calls->terms.is_captured ? from_driver(on_its_device(group.calls, capture_group))
                                            : run_calls(group);
    for (size_t i = 0; i < group.count; i++) {
        if (!group.calls[i].comm->is_blocking && (!result || result == ncclInProgress)) {
            group.calls[i].comm->polls_left = POLLS_BEFORE_SUCCESS;
            result = ncclInProgress;
        }
    }
    clear_group();
    return result;
}

ncclResult_t group_add(const nccl_call *call)
{
    PASS_ON(from_driver(MAKE_ROOM(group.calls, group.count)));
    group.calls[group.count] = *call;
    group.calls[group.count++].serial = call->comm->handle.serial;
    call->comm->users++;
    group_start();
    return group_end();
}

ncclResult_t ncclGroupStart(void)
{
    ENTER_NCCL;
    group_start();
    return ncclSuccess;
}

/* It closes the group even if it fails. */
ncclResult_t ncclGroupEnd(void)
{
    HOLD_DRIVER_LOCK;
    if (!group_depth)
        return reject(ncclInvalidUsage, "ncclGroupEnd has no ncclGroupStart");
    const ncclResult_t result = nccl_start();
    if (result)
        group_abandon();
    return result ? result : group_end();
}

/* The calls */

static CUresult check_buffer(const nccl_call *call, device_range buffer)
{
    device_place at;
    REQUIRE_VALID(!buffer.bytes || buffer.address % nccl_types[call->terms.type].bytes == 0,
                  "a buffer of %s is not aligned to its elements", call_names[call->terms.kind]);
    return buffer.bytes ? locate(&at, buffer.address, buffer.bytes) : CUDA_SUCCESS;
}

static CUresult examine(nccl_call *call)
{
    TRY(check_buffer(call, call->source));
    TRY(check_buffer(call, call->target));
    return stream_examine(call->stream, &call->identity, &call->terms.is_captured);
}

/* Buffers may meet only if the smaller is the rank's own part of the larger. */
static bool keeps_in_place_rule(const nccl_call *call)
{
    const device_range from = call->source, to = call->target;
    const int rank = call->comm->rank;
    return !ranges_overlap(from, to) ||
           (from.bytes < to.bytes   ? from.address == to.address + rank * from.bytes
            : from.bytes > to.bytes ? to.address == from.address + rank * to.bytes
                                    : from.address == to.address);
}

static ncclResult_t submit(call_terms terms, const void *source, void *target, ncclComm_t comm,
                           CUstream stream)
{
    ENTER_NCCL;
    PASS_ON(check_usable(comm));
    const call_kind kind = terms.kind;
    const char *name = call_names[kind];
    DEMAND((unsigned)terms.type < ncclNumTypes, "%s: there is no type %d", name, terms.type);
    DEMAND((unsigned)terms.reduction < ncclNumOps, "%s: there is no reduction %d", name,
           terms.reduction);
    DEMAND(terms.peer >= 0 && terms.peer < comm->size, "%s: there is no rank %d", name, terms.peer);
    DEMAND(terms.count >> WINDOW_BITS == 0, "%s: no allocation has %" PRIu64 " elements", name,
           terms.count);
    DEMAND(settings.device->architecture >= 90 ||
               (kind != CALL_ALL_REDUCE && kind != CALL_REDUCE_SCATTER) ||
               terms.type < ncclFloat8e4m3,
           "%s: a reduction of %s needs sm_90", name, nccl_types[terms.type].name);
    const uint64_t part = terms.count * nccl_types[terms.type].bytes, whole = part * comm->size;
    const bool sends = kind != CALL_RECEIVE && (kind != CALL_BROADCAST || terms.peer == comm->rank);
    nccl_call call = {comm, .terms = terms, .stream = stream};
    if (sends)
        call.source = (device_range){(uintptr_t)source, kind == CALL_REDUCE_SCATTER ? whole : part};
    if (kind != CALL_SEND)
        call.target = (device_range){(uintptr_t)target, kind == CALL_ALL_GATHER ? whole : part};
    const CUresult result = on_its_device(&call, examine);
    if (result)
        return result == CUDA_ERROR_INVALID_VALUE ? ncclInvalidArgument : ncclUnhandledCudaError;
    DEMAND(keeps_in_place_rule(&call),
           "%s: the buffers overlap, and are not as in-place ones must be", name);
    return group_add(&call);
}

ncclResult_t ncclAllReduce(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, CUstream stream)
{
    return submit((call_terms){CALL_ALL_REDUCE, count, type, reduction}, source, target, comm,
                  stream);
}

ncclResult_t ncclReduceScatter(const void *source, void *target, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t comm, CUstream stream)
{
    return submit((call_terms){CALL_REDUCE_SCATTER, count, type, reduction}, source, target, comm,
                  stream);
}

ncclResult_t ncclAllGather(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclComm_t comm, CUstream stream)
{
    return submit((call_terms){CALL_ALL_GATHER, count, type}, source, target, comm, stream);
}

ncclResult_t ncclBroadcast(const void *source, void *target, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, CUstream stream)
{
    return submit((call_terms){CALL_BROADCAST, count, type, .peer = root}, source, target, comm,
                  stream);
}

ncclResult_t ncclSend(const void *source, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, CUstream stream)
{
    return submit((call_terms){CALL_SEND, count, type, .peer = peer}, source, NULL, comm, stream);
}

ncclResult_t ncclRecv(void *target, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      CUstream stream)
{
    return submit((call_terms){CALL_RECEIVE, count, type, .peer = peer}, NULL, target, comm,
                  stream);
}
