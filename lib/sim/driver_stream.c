/* The driver API: streams, and capture into graphs. */
#include "sim/predict/clock.h"
#include "sim/stream.h"

#include <stdlib.h>

enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };
enum { STREAM_NON_BLOCKING = 1 };
enum { MODE_GLOBAL, MODE_THREAD_LOCAL, MODE_RELAXED };
enum { STATUS_NONE, STATUS_ACTIVE, STATUS_INVALIDATED };

static struct stream legacy_streams[MAX_DEVICES];
static int capture_count;
static _Thread_local int thread_mode;

#define EACH_CAPTURING(each)                                                                  \
    for (struct stream *each = capture_count ? handle_next(NULL, HANDLE_STREAM) : NULL; each; \
         each = handle_next(each, HANDLE_STREAM))                                             \
        if (each->capture)

capture *capture_numbered(uint64_t id)
{
    EACH_CAPTURING (s)
        if (s->capture->id == id)
            return s->capture;
    return NULL;
}

CUstream legacy_stream(void)
{
    return &legacy_streams[current_device()];
}

stream_identity identify_stream(const struct stream *s)
{
    return (stream_identity){s->handle.serial, s->blocking || s == legacy_stream()};
}

static CUresult land_all_on(const struct stream *s)
{
    const stream_identity identity = identify_stream(s);
    return arrivals_land(&identity, ALL_ARRIVALS);
}

CUresult invalidate_capture(capture *c, CUresult code, const char *reason)
{
    c->invalidated = true;
    return refuse(code, "%s", reason);
}

CUresult check_no_capture(bool any_mode, const char *call)
{
    bool found = false;
    EACH_CAPTURING (s) {
        const capture *c = s->capture;
        const bool is_mine = c->mode != MODE_RELAXED && pthread_equal(c->thread, pthread_self());
        if ((any_mode && !is_other_device(s->handle.device)) ||
            (thread_mode != MODE_RELAXED && is_mine) ||
            (thread_mode == MODE_GLOBAL && c->mode == MODE_GLOBAL))
            found = s->capture->invalidated = true;
    }
    return found ? refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                          "%s is not allowed while a stream is capturing", call)
                 : CUDA_SUCCESS;
}

static CUresult create_stream(CUstream *made, bool blocking)
{
    if (!(*made = handle_create(HANDLE_STREAM, sizeof **made)))
        return out_of_host_memory();
    (*made)->blocking = blocking;
    return CUDA_SUCCESS;
}

CUresult find_stream(CUstream *stream, bool uses)
{
    static _Thread_local uint64_t own_serials[MAX_DEVICES];
    if ((uintptr_t)*stream == PER_THREAD_STREAM) {
        uint64_t *serial = &own_serials[current_device()];
        CUstream own = handle_next(NULL, HANDLE_STREAM);
        while (own && own->handle.serial != *serial)
            own = handle_next(own, HANDLE_STREAM);
        if (!own)
            TRY(create_stream(&own, true));
        *serial = own->handle.serial;
        *stream = own;
    }
    if ((uintptr_t)*stream > LEGACY_STREAM)
        return handle_is(*stream, HANDLE_STREAM)
                   ? check_owner((*stream)->handle.device, "stream")
                   : refuse(CUDA_ERROR_INVALID_HANDLE, "there is no such stream");
    *stream = legacy_stream();
    EACH_CAPTURING (other) {
        if (other->blocking && !is_other_device(other->handle.device)) {
            other->capture->invalidated |= uses;
            return refuse(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                          "the legacy stream cannot be used while a blocking stream is capturing");
        }
    }
    return CUDA_SUCCESS;
}

CUresult check_capture(const capture *c)
{
    return c && c->invalidated ? refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                                        "an earlier error has invalidated the capture")
                               : CUDA_SUCCESS;
}

/* A dependent launch makes its edges from kernels programmatic. */
CUresult capture_task(CUstream s, task *t)
{
    const bool is_kernel = t->type == CU_GRAPH_NODE_TYPE_KERNEL;
    for (size_t i = 0; i < s->frontier.count; i++) {
        if (!is_kernel)
            s->frontier.data[i] = (CUgraphEdgeData){0};
        else if (t->launch.programmatic && s->frontier.nodes[i]->work.type == t->type)
            s->frontier.data[i] = (CUgraphEdgeData){.from_port = 1, .type = 1};
    }
    CUgraphNode node;
    TRY(graph_add_node(&node, s->capture->graph, &s->frontier, t));
    dependencies_clear(&s->frontier);
    return dependencies_add(&s->frontier, &(dependency_list){&node, NULL, 1});
}

static CUresult run_task(CUstream s, const task *t)
{
    const bool is_kernel = t->type == CU_GRAPH_NODE_TYPE_KERNEL;
    TRY(land_all_on(s));
    if (!is_kernel || !t->launch.programmatic)
        traffic_free(&s->unfinished);
    if (!is_kernel)
        return run_copy_or_fill(t, NULL);
    /* What a kernel uses is kept only where its module shows that a dependent one may follow. */
    traffic used = {0};
    const bool keeps = settings.check_races && t->launch.kernel->module->has_dependent_launch;
    const CUresult result = run_launch(t, &(launch_setting){&s->unfinished, keeps ? &used : NULL});
    traffic_free(&used);
    return result;
}

CUresult stream_submit(CUstream stream, task *t)
{
    CUresult result = find_stream(&stream, true);
    result = result ? result : check_capture(stream->capture);
    if (!result && stream->capture)
        return capture_task(stream, t);
    if (!result) {
        const bool is_dependent = t->type == CU_GRAPH_NODE_TYPE_KERNEL && t->launch.programmatic;
        cursor =
            (moment){clock_submission(stream->end), is_dependent ? AFTER_TRIGGER : AFTER_STREAM};
        result = run_task(stream, t);
        stream->end = cursor.seconds;
    }
    task_free(t);
    return result;
}

CUresult stream_examine(CUstream stream, stream_identity *identity, bool *is_capturing)
{
    TRY(find_stream(&stream, true));
    *identity = identify_stream(stream);
    *is_capturing = stream->capture;
    traffic_free(&stream->unfinished);
    return check_capture(stream->capture);
}

CUresult check_stream(CUstream stream)
{
    return find_stream(&stream, true);
}

/* For what cannot be captured, and comes after all the stream's work. */
static CUresult drain(CUstream stream, const char *refusal)
{
    if (stream->capture)
        return invalidate_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, refusal);
    traffic_free(&stream->unfinished);
    return land_all_on(stream);
}

CUresult stream_run_graph(CUstream stream, const struct executable *e)
{
    TRY(find_stream(&stream, true));
    TRY(drain(stream, "a graph cannot be launched into a stream that is capturing"));
    cursor = (moment){clock_submission(stream->end), AFTER_STREAM};
    TRY(e ? graph_run(e) : CUDA_SUCCESS);
    stream->end = cursor.seconds;
    return CUDA_SUCCESS;
}

CUresult streams_drain_all(void)
{
    traffic_free(&legacy_stream()->unfinished);
    EACH_HANDLE (struct stream, s, HANDLE_STREAM)
        if (!is_other_device(s->handle.device))
            traffic_free(&s->unfinished);
    clock_wait_for_all();
    return arrivals_land(NULL, ALL_ARRIVALS);
}

/* Returns the graph if the capture is still valid. */
static CUgraph stop_capture(capture *c)
{
    EACH_CAPTURING (s) {
        if (s->capture == c) {
            s->capture = NULL;
            dependencies_clear(&s->frontier);
        }
    }
    capture_count--;
    c->graph->captures--;
    if (c->invalidated && c->owns_graph && !graph_is_captured_into(c->graph))
        graph_destroy(c->graph);
    return c->invalidated ? NULL : c->graph;
}

static void destroy_stream(CUstream s)
{
    if (s->capture)
        s->capture->invalidated |= s->capture == &s->begun;
    if (s->capture == &s->begun)
        stop_capture(s->capture);
    dependencies_clear(&s->frontier);
    traffic_free(&s->unfinished);
    handle_destroy(s);
}

void streams_destroy_all(int device)
{
    traffic_free(&legacy_streams[device].unfinished);
    for (CUstream s; (s = handle_first_of(device, HANDLE_STREAM));)
        destroy_stream(s);
    events_destroy_all(device);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(stream);
    REQUIRE_VALID(flags <= STREAM_NON_BLOCKING, "unknown flags for a stream");
    return create_stream(stream, !flags);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, UNUSED int priority)
{
    return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    if (!handle_is(stream, HANDLE_STREAM))
        return refuse(CUDA_ERROR_INVALID_HANDLE, "there is no such stream");
    destroy_stream(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    TRY(find_stream(&stream, true));
    TRY(drain(stream, "a stream that is capturing cannot be waited for, or queried"));
    clock_wait(stream->end);
    return CUDA_SUCCESS;
}

CUresult as_query(CUresult waited)
{
    HOLD_DRIVER_LOCK;
    return waited == CUDA_ERROR_LAUNCH_TIMEOUT && !contexts[current_device()].fault
               ? CUDA_ERROR_NOT_READY
               : waited;
}

CUresult cuStreamQuery(CUstream stream)
{
    return as_query(cuStreamSynchronize(stream));
}

/* Makes a new graph if `g` is NULL. */
static CUresult begin_capture(CUstream s, CUgraph g, const dependency_list *frontier, int mode)
{
    static uint64_t serial;
    REQUIRE_VALID(mode >= 0 && mode <= MODE_RELAXED, "there is no capture mode %d", mode);
    if ((uintptr_t)s <= LEGACY_STREAM)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture");
    TRY(find_stream(&s, false));
    if (s->capture)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
    dependencies_clear(&s->frontier);
    TRY(dependencies_add(&s->frontier, frontier));
    s->begun = (capture){++serial, g, .owns_graph = !g, .mode = mode, .thread = pthread_self()};
    if (!g)
        TRY(graph_create(&s->begun.graph));
    s->capture = &s->begun;
    s->begun.graph->captures++;
    capture_count++;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode)
{
    ENTER(NEEDS_CONTEXT);
    return begin_capture(stream, NULL, &(dependency_list){0}, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph g, const CUgraphNode *dependencies,
                                     const CUgraphEdgeData *data, size_t count, int mode)
{
    ENTER_SINCE(12030, NEEDS_CONTEXT);
    const dependency_list frontier = {(CUgraphNode *)dependencies, (CUgraphEdgeData *)data, count};
    TRY(check_graph(g));
    TRY(check_dependencies(g, &frontier, CU_GRAPH_NODE_TYPE_KERNEL));
    return begin_capture(stream, g, &frontier, mode);
}

static void reach(const dependency_list *list, bool *reached, CUgraphNode *stack, size_t *height)
{
    for (size_t i = 0; i < list->count; i++) {
        if (!reached[list->nodes[i]->index])
            stack[(*height)++] = list->nodes[i];
        reached[list->nodes[i]->index] = true;
    }
}

/* Each stream that took part must lead back to the one that began. */
static CUresult check_joined(const struct stream *origin)
{
    const size_t count = origin->capture->graph->count;
    CUgraphNode *stack = calloc(count + 1, sizeof(CUgraphNode) + sizeof(bool));
    if (!stack)
        return out_of_host_memory();
    bool *reached = (bool *)(stack + count), joined = true;
    size_t height = 0;
    reach(&origin->frontier, reached, stack, &height);
    while (height)
        reach(&stack[--height]->dependencies, reached, stack, &height);
    EACH_CAPTURING (s)
        for (size_t i = 0; s->capture == origin->capture && i < s->frontier.count; i++)
            joined &= reached[s->frontier.nodes[i]->index];
    free(stack);
    return joined ? CUDA_SUCCESS
                  : refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                           "the capture forked to a stream whose work was not joined again");
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *captured)
{
    ENTER(NEEDS_CONTEXT);
    TRY(find_stream(&stream, false));
    capture *c = stream->capture;
    if (!c)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (c != &stream->begun)
        return invalidate_capture(c, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                                  "the capture began on another stream");
    if (c->mode != MODE_RELAXED && !pthread_equal(c->thread, pthread_self()))
        return refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                      "the capture began on another thread");
    CUresult result = check_capture(c);
    result = result ? result : check_joined(stream);
    c->invalidated = result || (!captured && c->owns_graph);
    CUgraph g = stop_capture(c);
    if (captured)
        *captured = g;
    return result;
}

static CUresult describe_capture(CUstream s, int *status, uint64_t *id, CUgraph *g,
                                 const CUgraphNode **dependencies, const CUgraphEdgeData **data,
                                 size_t *count)
{
    REQUIRE_VALID(status && (dependencies || !data), "a place for the capture's state is NULL");
    TRY(find_stream(&s, false));
    *status = !s->capture               ? STATUS_NONE
              : s->capture->invalidated ? STATUS_INVALIDATED
                                        : STATUS_ACTIVE;
    if (*status != STATUS_ACTIVE)
        return CUDA_SUCCESS;
    for (size_t i = 0; dependencies && !data && i < s->frontier.count; i++)
        if (s->frontier.data[i].type || s->frontier.data[i].from_port)
            return refuse(CUDA_ERROR_LOSSY_QUERY, "a dependency of the stream has edge data");
    if (id)
        *id = s->capture->id;
    if (g)
        *g = s->capture->graph;
    if (dependencies)
        *dependencies = s->frontier.nodes;
    if (data)
        *data = s->frontier.data;
    if (count)
        *count = s->frontier.count;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, int *status)
{
    ENTER(NEEDS_CONTEXT);
    return describe_capture(stream, status, NULL, NULL, NULL, NULL, NULL);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, int *status, uint64_t *id, CUgraph *g,
                                   const CUgraphNode **dependencies, size_t *count)
{
    ENTER_SINCE(11030, NEEDS_CONTEXT);
    return describe_capture(stream, status, id, g, dependencies, NULL, count);
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, int *status, uint64_t *id, CUgraph *g,
                                   const CUgraphNode **dependencies, const CUgraphEdgeData **data,
                                   size_t *count)
{
    ENTER_SINCE(12030, NEEDS_CONTEXT);
    return describe_capture(stream, status, id, g, dependencies, data, count);
}

/* `given` may be the stream's own list. */
static CUresult update_frontier(CUstream s, const dependency_list *given, unsigned replaces)
{
    REQUIRE_VALID(replaces <= 1, "unknown flags for a capture's dependencies");
    TRY(find_stream(&s, false));
    if (!s->capture)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    TRY(check_capture(s->capture));
    TRY(check_dependencies(s->capture->graph, given, CU_GRAPH_NODE_TYPE_KERNEL));
    if (!replaces)
        return dependencies_add(&s->frontier, given);
    dependency_list old = s->frontier;
    s->frontier = (dependency_list){0};
    const CUresult result = dependencies_add(&s->frontier, given);
    dependencies_clear(&old);
    return result;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode *dependencies, size_t count,
                                           unsigned flags)
{
    ENTER_SINCE(11030, NEEDS_CONTEXT);
    return update_frontier(stream, &(dependency_list){dependencies, NULL, count}, flags);
}

CUresult cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode *dependencies,
                                              const CUgraphEdgeData *data, size_t count,
                                              unsigned flags)
{
    ENTER_SINCE(12030, NEEDS_CONTEXT);
    return update_frontier(stream, &(dependency_list){dependencies, (CUgraphEdgeData *)data, count},
                           flags);
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode)
{
    REQUIRE_VALID(mode && *mode >= 0 && *mode <= MODE_RELAXED, "there is no such capture mode");
    const int old = thread_mode;
    thread_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}
