/* The driver API: events. */
#include "sim/predict/clock.h"
#include "sim/stream.h"

#include <time.h>

enum { EVENT_DISABLE_TIMING = 2, EVENT_EXTERNAL = 1 };

struct event {
    struct handle handle;
    bool timed, recorded;
    double seconds;
    stream_identity stream; /* of its last record, */
    uint64_t arrivals;      /* and how many there had been by then */
    uint64_t capture_id;    /* of its last record, or 0 */
    dependency_list frontier;
};

static void destroy_event(CUevent event)
{
    dependencies_clear(&event->frontier);
    handle_destroy(event);
}

void events_destroy_all(int device)
{
    for (CUevent event; (event = handle_first_of(device, HANDLE_EVENT));)
        destroy_event(event);
}

static CUresult check_event(CUevent event)
{
    return handle_is(event, HANDLE_EVENT)
               ? CUDA_SUCCESS
               : refuse(CUDA_ERROR_INVALID_HANDLE, "there is no such event");
}

static CUresult land_before(const struct event *event)
{
    TRY(context_push(event->handle.device));
    const CUresult result = arrivals_land(&event->stream, event->arrivals);
    context_pop();
    return result;
}

/* A node that waits for an event or records it. Graphs run when launched, so it has no work. */
static CUresult capture_event_node(CUstream s)
{
    if (!s->capture)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "only a capture can use an external event");
    if (s->capture->graph->parent && s->capture->graph->parent->condition)
        return invalidate_capture(s->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                  "the body of a conditional node cannot use an event");
    TRY(check_capture(s->capture));
    return capture_task(s, &(task){.type = CU_GRAPH_NODE_TYPE_EMPTY});
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_VALID(flags <= EVENT_EXTERNAL, "unknown flags for a wait");
    TRY(find_stream(&stream, true));
    TRY(check_event(event));
    if (flags)
        return capture_event_node(stream);
    TRY(check_capture(stream->capture));
    capture *joined = capture_numbered(event->capture_id);
    REQUIRE_VALID(joined || !event->capture_id,
                  "the event was recorded in a capture that has ended");
    if (!joined && settings.machine)
        stream->end = MAX(stream->end, event->seconds);
    if (!joined)
        return stream->capture && event->recorded
                   ? invalidate_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                                        "captured work cannot wait for work that is not captured")
                   : land_before(event);
    if (stream == legacy_stream())
        return invalidate_capture(joined, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                                  "the legacy stream cannot wait for captured work");
    if (stream->capture && stream->capture != joined)
        return invalidate_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                                  "the wait would merge two captures");
    stream->capture = joined;
    return dependencies_add(&stream->frontier, &event->frontier);
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(event);
    REQUIRE_VALID(flags < 8, "unknown flags for an event");
    if (!(*event = handle_create(HANDLE_EVENT, sizeof **event)))
        return out_of_host_memory();
    (*event)->timed = !(flags & EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_event(event));
    destroy_event(event);
    return CUDA_SUCCESS;
}

static double host_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_event(event));
    TRY(check_owner(event->handle.device, "event"));
    TRY(find_stream(&stream, true));
    TRY(check_capture(stream->capture));
    event->seconds = settings.machine ? clock_submission(stream->end) : host_seconds();
    event->recorded = true;
    event->stream = identify_stream(stream);
    event->arrivals = arrival_count();
    event->capture_id = stream->capture ? stream->capture->id : 0;
    dependencies_clear(&event->frontier);
    return dependencies_add(&event->frontier, &stream->frontier);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
    if (!flags)
        return cuEventRecord(event, stream);
    ENTER_SINCE(11010, NEEDS_CONTEXT);
    REQUIRE_VALID(flags == EVENT_EXTERNAL, "unknown flags for a record");
    TRY(check_event(event));
    TRY(check_owner(event->handle.device, "event"));
    TRY(find_stream(&stream, true));
    return capture_event_node(stream);
}

static CUresult check_observable(CUevent event)
{
    TRY(check_event(event));
    capture *c = capture_numbered(event->capture_id);
    if (c)
        c->invalidated = true;
    return event->capture_id
               ? refuse(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture")
               : land_before(event);
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_observable(event));
    clock_wait(event->seconds);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    return as_query(cuEventSynchronize(event));
}

/* Without a prediction the time is the host's, and says nothing of a GPU's. */
CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(milliseconds);
    TRY(check_observable(start));
    TRY(check_observable(end));
    if (!start->recorded || !end->recorded || !start->timed || !end->timed)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "both events must be timed, and recorded");
    clock_wait(end->seconds); /* a host that asks has waited */
    *milliseconds = (end->seconds - start->seconds) * 1e3;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    return cuEventElapsedTime_v2(milliseconds, start, end);
}
