#include "sim/arrival.h"

#include "sim/allocation.h"
#include "sim/machine.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct pending {
    struct pending *next;
    uint64_t number;
    uint64_t digest; /* of its buffers when it began */
    arrival is;
} pending;

static pending *queues[MAX_DEVICES]; /* the oldest first */
static uint64_t added_count;

static uint64_t add_to_digest(uint64_t digest, device_range range)
{
    device_place at;
    if (!settings.check_races || !range.bytes || locate(&at, range.address, range.bytes))
        return digest;
    for (uint64_t done = 0, value = 0; done < range.bytes; done += sizeof value) {
        memcpy(&value, at.home->bytes + at.offset + done, MIN(sizeof value, range.bytes - done));
        digest = mix(digest, value);
    }
    return digest;
}

static uint64_t digest_of(const arrival *a)
{
    return add_to_digest(add_to_digest(0, a->source), a->target);
}

CUresult arrival_add(const arrival *added)
{
    pending *made = malloc(sizeof *made), **link = &queues[current_device()];
    if (!made) {
        free(added->bytes);
        return out_of_host_memory();
    }
    device_place at;
    if (added->target.bytes && !locate(&at, added->target.address, added->target.bytes))
        allocation_poison(at.home, at.offset, added->target.bytes);
    *made = (pending){NULL, added_count++, digest_of(added), *added};
    while (*link)
        link = &(*link)->next;
    *link = made;
    return CUDA_SUCCESS;
}

uint64_t arrival_count(void)
{
    return added_count;
}

/* The legacy stream and the other blocking ones wait for each other. */
static bool follows(const stream_identity *later, const stream_identity *earlier)
{
    return !later || later->serial == earlier->serial ||
           (later->blocking && earlier->blocking && (!later->serial || !earlier->serial));
}

bool arrivals_obstruct(const stream_identity *stream, device_range range)
{
    for (const pending *each = queues[current_device()]; each; each = each->next)
        if (follows(stream, &each->is.stream) &&
            (each->is.is_stuck || ranges_overlap(range, each->is.source) ||
             ranges_overlap(range, each->is.target)))
            return true;
    return false;
}

static void unlink_pending(pending **link)
{
    pending *dropped = *link;
    *link = dropped->next;
    free(dropped->is.bytes);
    free(dropped);
}

CUresult device_write(device_range target, const char *bytes)
{
    if (!target.bytes)
        return CUDA_SUCCESS;
    device_place at;
    TRY(locate(&at, target.address, target.bytes));
    memcpy(at.home->bytes + at.offset, bytes, target.bytes);
    allocation_define(at.home, at.offset, target.bytes);
    return CUDA_SUCCESS;
}

static CUresult land(const pending *due)
{
    const arrival *a = &due->is;
    if (a->is_stuck)
        return refuse(CUDA_ERROR_LAUNCH_TIMEOUT, "this would wait for ever, since %s", a->bytes);
    if (digest_of(a) != due->digest) {
        char message[MESSAGE_BYTES];
        snprintf(message, sizeof message,
                 "race: a buffer of %s was written by work that did not wait for it", a->call);
        return spoil_context(CUDA_ERROR_LAUNCH_FAILED, message);
    }
    return device_write(a->target, a->bytes);
}

CUresult arrivals_land(const stream_identity *stream, uint64_t count)
{
    for (pending **link = &queues[current_device()]; *link && (*link)->number < count;) {
        if (follows(stream, &(*link)->is.stream)) {
            TRY(land(*link));
            unlink_pending(link);
        } else {
            link = &(*link)->next;
        }
    }
    return CUDA_SUCCESS;
}

CUresult arrivals_land_for(int device, const void *communicator)
{
    TRY(context_push(device));
    CUresult result = CUDA_SUCCESS;
    for (pending **link = &queues[device]; *link && !result;) {
        if ((*link)->is.communicator != communicator)
            link = &(*link)->next;
        else if (!(result = land(*link)))
            unlink_pending(link);
    }
    context_pop();
    return result;
}

void arrivals_drop(int device, const void *communicator)
{
    for (pending **link = &queues[device]; *link;) {
        if (!communicator || (*link)->is.communicator == communicator)
            unlink_pending(link);
        else
            link = &(*link)->next;
    }
}
