/* The stand-in for NCCL. Most tests drive all ranks from one thread, in a group. */
#include "sim/api_nccl.h"
#include "tests/sim/device.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 3, WORDS = 64 };

#define FINE(call) ck_assert_msg((call) == ncclSuccess, "%s", ncclGetLastError(NULL))
#define REJECTED(call, code, text)    \
    do {                              \
        ck_assert_int_eq(call, code); \
        expect_reason(text);          \
    } while (0)

/* The first word of `in` is one more than the rank, and each other is 100 more than the last. */
static struct rank {
    CUcontext context;
    ncclComm_t comm;
    CUstream stream; /* non-blocking */
    uint32_t *in, *out;
} ranks[RANKS];

#define EACH_RANK(r) for (struct rank *r = ranks; r < ranks + RANKS; r++)

static CUdeviceptr address(const void *pointer)
{
    return (uintptr_t)pointer;
}

static void open_rank(struct rank *r, int device, int number)
{
    uint32_t words[WORDS];
    for (int i = 0; i < WORDS; i++)
        words[i] = 100 * i + number + 1;
    open_device();
    OK(cuDevicePrimaryCtxRetain(&r->context, device));
    OK(cuCtxSetCurrent(r->context));
    OK(cuStreamCreate(&r->stream, 1));
    r->in = (uint32_t *)(uintptr_t)upload(words, sizeof words);
    r->out = (uint32_t *)(uintptr_t)upload(NULL, sizeof words);
}

/* Leaves the first current. */
static void open_ranks(void)
{
    ncclComm_t comms[RANKS];
    setenv("HLO2PTX_SIM_DEVICES", "3", true);
    FINE(ncclCommInitAll(comms, RANKS, NULL));
    for (int i = RANKS; i--;) {
        open_rank(&ranks[i], i, i);
        ranks[i].comm = comms[i];
    }
}

static uint32_t result(const struct rank *r, const uint32_t *word)
{
    OK(cuCtxSetCurrent(r->context));
    OK(cuStreamSynchronize(r->stream));
    return read_word(address(word), 0);
}

static ncclResult_t sum(const struct rank *r)
{
    return ncclAllReduce(r->in, r->out, 4, ncclInt32, ncclSum, r->comm, r->stream);
}

static void sum_on_all(void)
{
    FINE(ncclGroupStart());
    EACH_RANK (r)
        FINE(sum(r));
    FINE(ncclGroupEnd());
}

TEST(collectives_work_in_place)
{
    open_ranks();
    FINE(ncclGroupStart());
    EACH_RANK (r) {
        const int i = r - ranks;
        FINE(ncclAllReduce(r->in, r->in, 2, ncclUint32, ncclMax, r->comm, r->stream));
        FINE(ncclAllGather(r->in + 10 + i, r->in + 10, 1, ncclUint32, r->comm, r->stream));
        FINE(ncclReduceScatter(r->in + 20, r->in + 20 + i, 1, ncclUint32, ncclSum, r->comm,
                               r->stream));
        FINE(ncclBroadcast(i == 1 ? r->in + 30 : NULL, r->in + 30, 1, ncclUint32, 1, r->comm,
                           r->stream));
    }
    FINE(ncclGroupEnd());
    EACH_RANK (r) {
        const int i = r - ranks;
        ck_assert_int_eq(result(r, r->in + 1), 103);
        ck_assert_int_eq(result(r, r->in + 12), 1203);
        ck_assert_int_eq(result(r, r->in + 20 + i), 300 * (20 + i) + 6);
        ck_assert_int_eq(result(r, r->in + 30), 3002);
    }
}

static const struct {
    ncclDataType_t type;
    ncclRedOp_t reduction;
    int bytes;
    uint64_t values[RANKS], expected;
} reductions[] = {
    {ncclInt8, ncclMin, 1, {1, 0x80, 5}, 0x80},
    {ncclUint8, ncclMin, 1, {1, 0x80, 5}, 1},
    {ncclUint8, ncclSum, 1, {200, 100, 1}, 45},
    {ncclInt32, ncclAvg, 4, {(uint32_t)-20, 3, 5}, (uint32_t)-4},
    {ncclInt64, ncclProd, 8, {-3ull, 1ull << 40, 2}, -(6ull << 40)},
    {ncclUint64, ncclMax, 8, {1, ~0ull, 2}, ~0ull},
    {ncclBfloat16, ncclSum, 2, {0x4380, 0x3f80, 0x3f80}, 0x4380}, /* 256 + 1 is rounded, twice */
    {ncclFloat16, ncclProd, 2, {0x4000, 0x4200, 0xbc00}, 0xc600},
    {ncclFloat32, ncclSum, 4, {0x3f800000, 0x40000000, 0x40400000}, 0x40c00000},
    {ncclFloat32, ncclMax, 4, {0x7fc00000, 0x3f800000, 0x7fc00000}, 0x3f800000},
    {ncclFloat64, ncclAvg, 8, {0, 0x4018ull << 48, 0}, 0x4000ull << 48},
    {ncclFloat8e4m3, ncclSum, 1, {0x7e, 0x7e, 0}, 0x7e},
};

TEST_EACH(reduces_each_kind_of_type, reductions)
{
    open_ranks();
    FINE(ncclGroupStart());
    EACH_RANK (r) {
        OK(cuCtxSetCurrent(r->context));
        OK(cuMemcpyHtoD_v2(address(r->in), &reductions[_i].values[r - ranks], 8));
        FINE(ncclAllReduce(r->in, r->out, 1, reductions[_i].type, reductions[_i].reduction, r->comm,
                           NULL));
    }
    FINE(ncclGroupEnd());
    uint64_t got = 0;
    OK(cuMemcpyDtoH_v2(&got, address(ranks[RANKS - 1].out), reductions[_i].bytes));
    ck_assert_uint_eq(got, reductions[_i].expected);
}

static const char *const mismatches[] = {
    "mismatched counts: rank 0 calls ncclAllReduce of 4 ncclInt32 by ncclSum where rank 2 calls "
    "ncclAllReduce of 5",
    "mismatched types",
    "mismatched reductions",
    "mismatched order: rank 0 calls ncclAllReduce of 4 ncclInt32 by ncclSum where rank 2 calls "
    "ncclBroadcast",
    "mismatched roots",
    "mismatched counts: rank 0 calls ncclSend of 1 ncclInt32 to rank 1 where rank 1 calls ncclRecv "
    "of 2",
    "deadlock: all ranks wait, and rank 0 in ncclSend of 1 ncclInt32 to rank 1",
    "race: in one group, ncclAllReduce and ncclBroadcast use the same memory",
};

TEST_EACH(reports_ranks_that_disagree, mismatches)
{
    open_ranks();
    FINE(ncclGroupStart());
    EACH_RANK (r) {
        const int wrong = r == &ranks[2] ? _i : -1;
        if (wrong != 3)
            FINE(ncclAllReduce(r->in, r->out, wrong == 0 ? 5 : 4,
                               wrong == 1 ? ncclFloat32 : ncclInt32, wrong == 2 ? ncclMin : ncclSum,
                               r->comm, r->stream));
        FINE(ncclBroadcast(r->in, r->out + (wrong == 7 ? 3 : 8), 1, ncclInt32, wrong == 4, r->comm,
                           r->stream));
    }
    FINE(ncclSend(ranks[0].in, 1, ncclInt32, 1, ranks[0].comm, NULL));
    FINE(ncclRecv(ranks[1].out + 16, _i == 5 ? 2 : 1, ncclInt32, _i == 6 ? 2 : 0, ranks[1].comm,
                  NULL));
    REJECTED(ncclGroupEnd(), ncclInvalidUsage, mismatches[_i]);
    REJECTED(ncclGroupEnd(), ncclInvalidUsage, "has no ncclGroupStart");
}

TEST(refuses_wrong_arguments_and_goes_on)
{
    open_ranks();
    const struct rank *r = &ranks[1];
#define REDUCE(from, to, count, stream) \
    ncclAllReduce(from, to, count, ncclInt32, ncclSum, r->comm, stream)
    REJECTED(REDUCE(r->in, r->in + 1, 2, NULL), ncclInvalidArgument, "the buffers overlap");
    REJECTED(ncclAllGather(r->in, r->in, 1, ncclInt32, r->comm, NULL), ncclInvalidArgument,
             "overlap");
    REJECTED(ncclReduceScatter(r->in, r->in + 2, 1, ncclInt32, ncclSum, r->comm, NULL),
             ncclInvalidArgument, "overlap");
    REJECTED(ncclAllGather(r->in, r->out, 22, ncclInt32, r->comm, NULL), ncclInvalidArgument,
             "264 bytes");
    REJECTED(REDUCE((char *)r->in + 1, r->out, 1, NULL), ncclInvalidArgument, "not aligned");
    REJECTED(REDUCE(ranks[0].in, r->out, 1, NULL), ncclInvalidArgument,
             "on device 0, not on device 1");
    REJECTED(REDUCE(r->in, r->out, 1, ranks[0].stream), ncclUnhandledCudaError,
             "stream belongs to device 0");
    REJECTED(ncclSend(r->in, 1, ncclInt32, RANKS, r->comm, NULL), ncclInvalidArgument, "no rank 3");
    REJECTED(ncclSend(r->in, 1, ncclNumTypes, 0, r->comm, NULL), ncclInvalidArgument, "no type");
    sum_on_all();
    ck_assert_int_eq(result(r, r->out), 6);
    REJECTED(REDUCE(r->out, r->in, 5, NULL), ncclUnhandledCudaError,
             "poison: ncclAllReduce on rank 1");

    const uint64_t held = hlo2ptx_sim_held();
    ncclComm_t comms[4];
    REJECTED(ncclCommInitAll(comms, 4, NULL), ncclInvalidArgument, "HLO2PTX_SIM_DEVICES is 3");
    REJECTED(ncclCommInitAll(comms, 2, (int[]){2, 2}), ncclInvalidUsage, "both on device 2");
    REJECTED(ncclCommInitRank(comms, 1, (ncclUniqueId){"x"}, 0), ncclInvalidArgument,
             "the id is not from");
    ck_assert_int_eq(hlo2ptx_sim_held(), held);
}

static const char copy[] = "ld.global.u32 %r0, [%in]; st.global.u32 [%outt], %r0;";

/* An event from before the sum does not cover it, and a later call leaves it in flight. */
TEST_LOOP(a_result_arrives_only_when_it_is_awaited, 2)
{
    open_ranks();
    CUevent events[2];
    CUfunction kernel = load_kernel(copy);
    const CUdeviceptr seen = upload_zeros(128);
    for (int i = 0; i < 2; i++) {
        OK(cuEventCreate(&events[i], 0));
        OK(cuEventRecord(events[i], ranks->stream));
        FINE(ncclGroupStart());
        EACH_RANK (r)
            FINE(ncclAllReduce(r->in + i, r->out + i, 1, ncclInt32, ncclSum, r->comm, r->stream));
        FINE(ncclGroupEnd());
    }
    OK(cuStreamWaitEvent(NULL, events[_i], 0));
    ck_assert_uint_eq(read_word(address(ranks->out), 1), 0xffffffff);
    if (_i == 0) {
        REFUSED(LAUNCH(kernel, .out = seen, .in = address(ranks->out)), LAUNCH_FAILED,
                "uninitialised");
    } else {
        OK(LAUNCH(kernel, .out = seen, .in = address(ranks->out)));
        ck_assert_int_eq(read_word(seen, 0), 6);
    }
}

TEST_LOOP(a_write_to_a_buffer_in_flight_is_a_race, 2)
{
    open_ranks();
    sum_on_all();
    OK(cuMemsetD8_v2(address(_i ? ranks->in : ranks->out) + 15, 7, 1));
    REFUSED(cuStreamSynchronize(ranks->stream), LAUNCH_FAILED, "race: a buffer of ncclAllReduce");
}

TEST(a_split_orders_ranks_by_key)
{
    open_ranks();
    const uint64_t held = hlo2ptx_sim_held();
    ncclComm_t children[RANKS];
    FINE(ncclGroupStart());
    for (int i = 0; i < RANKS; i++)
        FINE(ncclCommSplit(ranks[i].comm, i == 1 ? NCCL_SPLIT_NOCOLOR : 9, -i, &children[i], NULL));
    FINE(ncclGroupEnd());
    int rank, size, device;
    FINE(ncclCommUserRank(children[2], &rank));
    FINE(ncclCommCount(children[2], &size));
    FINE(ncclCommCuDevice(children[2], &device));
    ck_assert(rank == 0 && size == 2 && device == 2 && !children[1]);
    FINE(ncclGroupStart());
    for (int i = 0; i < RANKS; i += 2)
        FINE(ncclAllGather(ranks[i].in, ranks[i].out, 1, ncclInt32, children[i], ranks[i].stream));
    FINE(ncclGroupEnd());
    for (int i = 0; i < RANKS; i++)
        FINE(ncclCommDestroy(children[i]));
    ck_assert(result(ranks, ranks->out) == 3 && result(ranks, ranks->out + 1) == 1);
    ck_assert_int_eq(hlo2ptx_sim_held(), held);
}

static void *send_then_receive(void *rank)
{
    const struct rank *r = rank;
    REJECTED(ncclSend(r->in, 1, ncclInt32, (r - ranks + 1) % RANKS, r->comm, NULL),
             ncclInvalidUsage, "deadlock");
    return NULL;
}

TEST(a_ring_of_sends_with_no_group_is_a_deadlock)
{
    open_ranks();
    pthread_t threads[RANKS];
    for (int i = 0; i < RANKS; i++)
        ck_assert(!pthread_create(&threads[i], NULL, send_then_receive, &ranks[i]));
    for (int i = 0; i < RANKS; i++)
        pthread_join(threads[i], NULL);
}

static void expect_stuck(const struct rank *r)
{
    ncclResult_t state;
    FINE(ncclCommGetAsyncError(r->comm, &state));
    REJECTED(state, ncclRemoteError, "for rank 1, which has failed or left");
    ck_assert_int_eq(cuStreamQuery(r->stream), CUDA_ERROR_NOT_READY);
    REFUSED(cuMemFree_v2(address(r->in)), LAUNCH_TIMEOUT, "would wait for ever");
    REJECTED(ncclCommDestroy(r->comm), ncclUnhandledCudaError, "would wait for ever");
    FINE(ncclCommAbort(r->comm));
    OK(cuCtxSynchronize());
}

TEST(a_rank_that_has_left_is_an_asynchronous_error)
{
    open_ranks();
    FINE(ncclCommDestroy(ranks[1].comm));
    FINE(sum(ranks));
    expect_stuck(ranks);
    REJECTED(sum(ranks), ncclInvalidArgument, "no such communicator");
}

static void *sum_until_aborted(void *rank)
{
    ck_assert_int_ne(sum(rank), ncclSuccess);
    return NULL;
}

TEST(another_thread_may_abort_a_rank_that_waits)
{
    open_ranks();
    pthread_t thread;
    ck_assert(!pthread_create(&thread, NULL, sum_until_aborted, ranks));
    usleep(10000);
    FINE(ncclCommAbort(ranks->comm));
    pthread_join(thread, NULL);
}

/* The child is forked before there is an id, so it has to find the parent's memory. */
TEST(ranks_may_be_processes_and_may_die)
{
    int channel[2], status;
    ncclUniqueId id;
    ck_assert(!pipe(channel));
    const pid_t child = fork();
    if (child) {
        FINE(ncclGetUniqueId(&id));
        ck_assert(write(channel[1], &id, sizeof id) == sizeof id);
    } else {
        ck_assert(read(channel[0], &id, sizeof id) == sizeof id);
    }
    open_rank(ranks, 0, !child);
    FINE(ncclCommInitRank(&ranks->comm, 2, id, !child));
    FINE(sum(ranks));
    const bool is_right = result(ranks, ranks->out + 3) == 603;
    if (!child)
        _exit(!is_right);
    FINE(sum(ranks));
    expect_stuck(ranks);
    ck_assert(is_right && waitpid(child, &status, 0) == child && status == 0);
}

TEST(a_non_blocking_communicator_must_be_polled)
{
    ncclUniqueId id;
    ncclComm_t comm, child;
    ncclResult_t state;
    FINE(ncclGetUniqueId(&id));
    REJECTED(ncclCommInitRankConfig(&comm, 1, id, 0, &(ncclConfig_t){0}), ncclInvalidArgument,
             "INITIALIZER");
    ck_assert_int_eq(
        ncclCommInitRankConfig(&comm, 1, id, 0, &(ncclConfig_t){.magic = NCCL_CONFIG_MAGIC}),
        ncclInProgress);
    REJECTED(ncclCommSplit(comm, 0, 0, &child, NULL), ncclInvalidUsage, "still in progress");
    for (int step = 0; step < 2; step++) {
        if (step)
            ck_assert(ncclCommSplit(comm, 0, 0, &child, NULL) == ncclInProgress && !child);
        do
            FINE(ncclCommGetAsyncError(comm, &state));
        while (state == ncclInProgress);
        FINE(state);
    }
    ck_assert_ptr_nonnull(child);
}

/* In the graph, the fill and the sum have no path between them unless the streams are ordered. */
TEST_LOOP(a_captured_call_runs_with_its_graph, 2)
{
    open_rank(ranks, 0, 0);
    FINE(ncclCommInitAll(&ranks->comm, 1, NULL));
    CUstream stream;
    CUevent event;
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamCreate(&stream, 1));
    OK(cuEventCreate(&event, 0));
    OK(cuStreamBeginCapture_v2(stream, 0));
    for (int step = 0; step < 2; step++) {
        if (step == _i)
            OK(cuMemsetD32Async(address(ranks->in), 7, 1, stream));
        if (step == 0)
            OK(cuEventRecord(event, stream));
    }
    OK(cuStreamWaitEvent(ranks->stream, event, 0));
    FINE(sum(ranks));
    OK(cuEventRecord(event, ranks->stream));
    OK(cuStreamWaitEvent(stream, event, 0));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    ck_assert_uint_eq(result(ranks, ranks->out), 0xffffffff);
    if (_i) {
        REFUSED(cuGraphLaunch(executable, stream), LAUNCH_FAILED, "(NCCL) of a graph have no path");
        return;
    }
    OK(cuGraphLaunch(executable, stream));
    ck_assert_int_eq(result(ranks, ranks->out), 7);
    FINE(ncclCommDestroy(ranks->comm));
    REFUSED(cuGraphLaunch(executable, stream), LAUNCH_FAILED, "no such communicator");
}
