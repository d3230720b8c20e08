/* Loading and running a program of several ranks. */
#include "runtime/communicators.h"
#include "runtime/graph_api.h"
#include "tests/runtime/ranks.h"

#include <pthread.h>
#include <unistd.h>

static void load_and_run(test_rank *self, int no_graphs)
{
    self->options.no_graphs = no_graphs;
    hlo2ptx_instance *instance = load(&mixing_program, &self->options);
    ck_assert_int_eq(hlo2ptx_rank(instance), self->number);
    ck_assert_int_eq(instance->communicators->count, 3); /* and two splits for six groups */
    for (int run = 0; run < 2; run++)
        ASSERT_OK(run_mixing(instance));
    hlo2ptx_unload(instance);
}

TEST_LOOP(every_kind_of_transfer_runs_with_graphs_and_without, 2)
{
    const uint64_t before = held_on_devices();
    on_ranks(RANKS, load_and_run, _i);
    ck_assert_int_eq(held_on_devices(), before);
}

TEST(a_communicator_may_be_non_blocking)
{
    const uint64_t before = held_on_devices();
    on_non_blocking_ranks(load_and_run, false);
    ck_assert_int_eq(held_on_devices(), before);
}

static void run_compiled(test_rank *self, int no_graphs)
{
    self->options.no_graphs = no_graphs;
    assert_runs_sharded(&sharded_program, &self->options);
}

TEST_LOOP(a_compiled_program_runs_with_its_part_of_the_weights, 2)
{
    const uint64_t before = held_on_devices();
    on_ranks(RANKS, run_compiled, _i);
    ck_assert_int_eq(held_on_devices(), before);
}

cuda_result cuStreamBeginCapture_v2(cuda_stream, unsigned);
cuda_result cuStreamEndCapture(cuda_stream, cuda_graph *);
cuda_result cuGraphInstantiateWithFlags(cuda_executable *, cuda_graph, unsigned long long);
cuda_result cuGraphLaunch(cuda_executable, cuda_stream);

/* Runs on arrays that it leaves on the device, in one allocation. */
static hlo2ptx_status submit(hlo2ptx_instance *instance, void *arrays, cuda_stream stream)
{
    void *pointers[MIXING_ARRAYS];
    point_at(pointers, arrays);
    return hlo2ptx_run(mixing_program.entries[0], instance, pointers, stream);
}

static void put_input(hlo2ptx_instance *instance, void **arrays)
{
    const mixing_arrays input = mixing_input((int)hlo2ptx_rank(instance));
    if (!*arrays)
        ASSERT_OK(hlo2ptx_allocate(instance, arrays, sizeof input));
    ASSERT_OK(hlo2ptx_copy_to_device(instance, *arrays, &input, sizeof input));
}

static void run_on_a_stream(test_rank *self, int is_captured)
{
    enum { THREAD_LOCAL = 1 };
    hlo2ptx_instance *instance = load(&mixing_program, &self->options);
    const gpu_device *gpu = &instance->gpu;
    void *arrays = NULL;
    cuda_stream stream;
    cuda_graph graph;
    cuda_executable executable = NULL;
    put_input(instance, &arrays);
    ASSERT_OK(hlo2ptx_gpu_enter(gpu));
    ck_assert(!gpu->driver.create_stream(&stream, DRIVER_NON_BLOCKING, 0));
    if (is_captured) {
        ck_assert(!SIMULATOR(cuStreamBeginCapture_v2)(stream, THREAD_LOCAL));
        ASSERT_OK(submit(instance, arrays, stream));
        ck_assert(!SIMULATOR(cuStreamEndCapture)(stream, &graph));
        ck_assert(!SIMULATOR(cuGraphInstantiateWithFlags)(&executable, graph, 0));
    }
    for (int run = 0; run < 4; run++) {
        mixing_arrays got;
        put_input(instance, &arrays);
        if (executable && run != 2)
            ASSERT_OK(
                hlo2ptx_gpu_check(gpu, SIMULATOR(cuGraphLaunch)(executable, stream), "launch"));
        else
            ASSERT_OK(submit(instance, arrays, stream));
        ASSERT_OK(hlo2ptx_synchronize(instance, stream));
        ASSERT_OK(hlo2ptx_copy_to_host(instance, &got, arrays, sizeof got));
        ck_assert(is_mixed(&got, self->number));
    }
    hlo2ptx_unload(instance);
}

TEST_LOOP(a_run_goes_on_the_callers_stream_or_into_its_capture, 2)
{
    on_ranks(RANKS, run_on_a_stream, _i);
}

/* A copy of the program, for a test to change. */
typedef struct {
    hlo2ptx_program program;
    hlo2ptx_entry entry;
    hlo2ptx_variant variant;
    const hlo2ptx_entry *entries[1];
    const hlo2ptx_variant *variants[1];
} changed_program;

static void copy_program(changed_program *copy)
{
    *copy = (changed_program){mixing_program,
                              *mixing_program.entries[0],
                              *mixing_program.entries[0]->variants[0],
                              {&copy->entry},
                              {&copy->variant}};
    copy->program.entries = copy->entries;
    copy->entry.variants = copy->variants;
}

static hlo2ptx_status try_load(const hlo2ptx_program *program, const hlo2ptx_options *options)
{
    hlo2ptx_instance *instance;
    const hlo2ptx_status status = hlo2ptx_load(program, &instance, options);
    hlo2ptx_unload(instance);
    return status;
}

static pthread_barrier_t all_ranks;

enum {
    ON_ANOTHER_DEVICE,
    ON_NO_DEVICE,
    SMALL_WORKSPACE,
    OTHER_RANK,
    NEWER_GPU,
    OTHER_TRANSFERS,
    MISTAKES
};

/* No rank aborts until all have failed, and the communicator then still works. */
static void load_with_a_mistake_on_rank_2(test_rank *self, int mistake)
{
    static const struct {
        hlo2ptx_status status;
        const char *words;
    } expected[MISTAKES] = {
        {HLO2PTX_INVALID_ARGUMENT, "the communicator is on device 2"},
        {HLO2PTX_NO_DEVICE, "no device 7"},
        {HLO2PTX_INVALID_ARGUMENT, "the workspace has 0 bytes"},
        {HLO2PTX_INVALID_ARGUMENT, "the options say rank 0 of 4, and their communicator 2 of 4"},
        {HLO2PTX_TOO_OLD, "cannot run"},
        {HLO2PTX_NCCL_ERROR, "different collectives"},
    };
    changed_program copy;
    copy_program(&copy);
    hlo2ptx_options options = self->options;
    if (self->number == 2) {
        options.device = mistake == ON_ANOTHER_DEVICE ? 0 : mistake == ON_NO_DEVICE ? 7 : 2;
        options.workspace = mistake == SMALL_WORKSPACE ? (void *)256 : NULL;
        options.rank_count = mistake == OTHER_RANK ? RANKS : 0;
        copy.variant.capability = mistake == NEWER_GPU ? 100 : 80;
        copy.variant.command_count -= mistake == OTHER_TRANSFERS ? 2 : 0;
    }
    if (self->number == 2 || mistake == OTHER_TRANSFERS)
        ASSERT_FAILS(try_load(&copy.program, &options), expected[mistake].status,
                     expected[mistake].words);
    else
        ASSERT_FAILS(try_load(&copy.program, &options), HLO2PTX_NCCL_ERROR, "failed on rank 2");
    pthread_barrier_wait(&all_ranks);
    load_and_run(self, false);
}

TEST_LOOP(the_loads_of_all_ranks_fail_together, MISTAKES)
{
    const uint64_t before = held_on_devices();
    pthread_barrier_init(&all_ranks, NULL, RANKS);
    on_ranks(RANKS, load_with_a_mistake_on_rank_2, _i);
    ck_assert_int_eq(held_on_devices(), before);
}

/* The simulator has only primary contexts, so another is made up, which stands for device 2's. */
static char other_context;

static cuda_context primary_context(int device)
{
    cuda_context context;
    ck_assert(!simulator()->driver.retain_context(&context, device));
    ck_assert(!simulator()->driver.release_context(device));
    return context;
}

static cuda_result push_any_context(cuda_context context)
{
    return simulator()->driver.push_context((void *)context == &other_context ? primary_context(2)
                                                                              : context);
}

static void load_in_another_context_on_rank_2(test_rank *self, int unused)
{
    hlo2ptx_options options = self->options;
    options.context = self->number == 2 ? (void *)&other_context : primary_context(self->number);
    ASSERT_OK(try_load(&looping_program, &options));
    if (self->number == 2)
        ASSERT_FAILS(try_load(&mixing_program, &options), HLO2PTX_INVALID_ARGUMENT,
                     "not its device's primary one");
    else
        ASSERT_FAILS(try_load(&mixing_program, &options), HLO2PTX_NCCL_ERROR, "failed on rank 2");
    self->options.context = primary_context(self->number);
    load_and_run(self, unused);
}

TEST(collectives_need_the_primary_context)
{
    const uint64_t before = held_on_devices();
    REPLACE_IN_DRIVER(cuCtxPushCurrent_v2, push_any_context);
    on_ranks(RANKS, load_in_another_context_on_rank_2, false);
    ck_assert_int_eq(held_on_devices(), before);
}

static void load_among_too_few(test_rank *self, int count)
{
    hlo2ptx_options options = self->options;
    ASSERT_FAILS(try_load(&mixing_program, &options), HLO2PTX_INVALID_ARGUMENT,
                 count == 1 ? "compiled for 4 ranks, and the communicator has 1"
                            : "compiled for 4 ranks, and the communicator has 3");
    options.nccl = "./absent.so";
    ASSERT_FAILS(try_load(&mixing_program, &options), HLO2PTX_NO_NCCL, "absent.so");
    ASSERT_OK(try_load(&looping_program, &options));
    options.nccl = "libm.so.6";
    ASSERT_FAILS(try_load(&mixing_program, &options), HLO2PTX_NO_NCCL, "install NCCL 2.18");
    options.nccl = SIMULATOR_PATH;
    options.communicator = &options;
    ASSERT_FAILS(try_load(&mixing_program, &options), HLO2PTX_NCCL_ERROR,
                 "invalid argument: there is no such communicator");
    options.communicator = NULL;
    options.rank_count = RANKS;
    ASSERT_FAILS(try_load(&mixing_program, &options), HLO2PTX_INVALID_ARGUMENT, "ncclComm_t");
}

TEST(a_wrong_communicator_or_library_is_an_error)
{
    on_ranks(1, load_among_too_few, 1);
    on_ranks(3, load_among_too_few, 3);
}

static int64_t rank_of(const hlo2ptx_program *program, const hlo2ptx_options *options)
{
    hlo2ptx_instance *instance = load(program, options);
    const int64_t rank = hlo2ptx_rank(instance);
    ck_assert_ptr_null(instance->communicators);
    hlo2ptx_unload(instance);
    return rank;
}

static void load_with_no_transfers(test_rank *self, int has_rank_offset)
{
    changed_program copy;
    copy_program(&copy);
    copy.variant.command_count = 1;
    copy.variant.transfer_count = 0;
    copy.variant.rank_offset = has_rank_offset ? 16 : -1;
    hlo2ptx_options options = self->options;
    ck_assert_int_eq(rank_of(&copy.program, &options), self->number);
    options.nccl = "./absent.so";
    options.communicator = NULL;
    if (has_rank_offset)
        ASSERT_FAILS(try_load(&copy.program, &options), HLO2PTX_INVALID_ARGUMENT, "set rank and");
    else
        ck_assert_int_eq(rank_of(&copy.program, &options), -1);
    options.rank = 3;
    options.rank_count = 8;
    ASSERT_FAILS(try_load(&copy.program, &options), HLO2PTX_INVALID_ARGUMENT, "the options say 8");
    ck_assert_int_eq(rank_of(&looping_program, &options), 0);
    options.rank_count = RANKS;
    ck_assert_int_eq(rank_of(&copy.program, &options), 3);
    options.rank = RANKS;
    ASSERT_FAILS(try_load(&copy.program, &options), HLO2PTX_INVALID_ARGUMENT, "no rank 4");
}

TEST_LOOP(a_program_with_no_transfers_needs_no_nccl, 2)
{
    on_ranks(RANKS, load_with_no_transfers, _i);
}

/* The others' first collective never ends, and is on the application's communicator. */
static void lose_rank_3(test_rank *self, int aborts_first)
{
    hlo2ptx_instance *instance = load(&mixing_program, &self->options);
    void *arrays = NULL;
    put_input(instance, &arrays);
    if (self->number == 3) {
        ASSERT_FAILS(hlo2ptx_run(mixing_program.entries[0], instance, NULL, NULL),
                     HLO2PTX_INVALID_ARGUMENT, "NULL");
    } else {
        ASSERT_FAILS(submit(instance, arrays, NULL), HLO2PTX_NCCL_ERROR, "has failed or left");
        ASSERT_FAILS(run_mixing(instance), HLO2PTX_NCCL_ERROR, "out of step");
        ASSERT_FAILS(hlo2ptx_synchronize(instance, NULL), HLO2PTX_NCCL_ERROR, "out of step");
    }
    if (aborts_first || self->number == 3) {
        abort_communicator(self);
        ASSERT_OK(hlo2ptx_free(instance, arrays));
    } else {
        ASSERT_FAILS(hlo2ptx_free(instance, arrays), HLO2PTX_NCCL_ERROR, "abort the communicator");
    }
    hlo2ptx_unload(instance);
    ck_assert_int_eq(self->has_given_up, !aborts_first && self->number != 3);
}

TEST_LOOP(nothing_waits_for_ever_after_a_rank_is_lost, 2)
{
    const uint64_t before = held_on_devices();
    on_ranks(RANKS, lose_rank_3, _i);
    ck_assert_int_eq(held_on_devices() == before, _i);
}

static const hlo2ptx_step only_the_permutation = {HLO2PTX_COMMANDS, .first = 9, .count = 1};

/* Rank 1 alone runs, and finds out only when it waits. */
static void lose_the_others_unseen(test_rank *self, int on_host)
{
    changed_program copy;
    copy_program(&copy);
    copy.variant.steps = &only_the_permutation;
    hlo2ptx_instance *instance = load(&copy.program, &self->options);
    void *arrays = NULL, *pointers[MIXING_ARRAYS];
    mixing_arrays values = mixing_input(self->number);
    put_input(instance, &arrays);
    point_at(pointers, on_host ? &values : arrays);
    if (self->number == 1 && on_host) {
        ASSERT_FAILS(hlo2ptx_run_host(&copy.entry, instance, pointers), HLO2PTX_NCCL_ERROR,
                     "has failed or left");
    } else if (self->number == 1) {
        ASSERT_OK(hlo2ptx_run(&copy.entry, instance, pointers, NULL));
        ASSERT_FAILS(hlo2ptx_copy_to_host(instance, &values, arrays, sizeof values),
                     HLO2PTX_NCCL_ERROR, "has failed or left");
    }
    abort_communicator(self);
    hlo2ptx_unload(instance);
    ck_assert(!self->has_given_up);
}

TEST_LOOP(a_wait_reports_an_asynchronous_error, 2)
{
    on_ranks(RANKS, lose_the_others_unseen, _i);
}

static const hlo2ptx_step only_the_maximum = {HLO2PTX_COMMANDS, .first = 10, .count = 1};

/* Rank 0's stream is stuck in a collective of another instance, so its wait sees no error. */
static void abandon_rank_0(test_rank *self, int is_during_the_wait)
{
    static hlo2ptx_instance *waiting;
    changed_program copy;
    copy_program(&copy);
    copy.variant.steps = &only_the_maximum;
    hlo2ptx_instance *instance = load(&mixing_program, &self->options);
    hlo2ptx_instance *other = load(&copy.program, &self->options);
    void *arrays = NULL, *pointers[MIXING_ARRAYS];
    if (self->number == 0) {
        waiting = instance;
        put_input(other, &arrays);
        point_at(pointers, arrays);
        ASSERT_OK(hlo2ptx_copy_to_device(other, other->workspace, (int32_t[4]){0}, 16));
        ASSERT_OK(hlo2ptx_run(&copy.entry, other, pointers, NULL));
        hlo2ptx_abandon(is_during_the_wait ? NULL : instance);
    } else {
        hlo2ptx_unload(other);
    }
    pthread_barrier_wait(&all_ranks);
    if (self->number == 1) {
        usleep(10000);
        hlo2ptx_abandon(waiting);
    }
    if (self->number == 0) {
        ck_assert_int_eq(hlo2ptx_synchronize(instance, NULL), HLO2PTX_NCCL_ERROR);
        hlo2ptx_abandon(other);
        hlo2ptx_unload(other);
        ASSERT_FAILS(run_mixing(instance), HLO2PTX_NCCL_ERROR, "out of step");
        ASSERT_OK(hlo2ptx_free(instance, arrays));
    }
    pthread_barrier_wait(&all_ranks);
    hlo2ptx_unload(instance);
}

TEST_LOOP(abandoning_an_instance_ends_its_waits, 2)
{
    const uint64_t before = held_on_devices();
    pthread_barrier_init(&all_ranks, NULL, RANKS);
    on_ranks(RANKS, abandon_rank_0, _i);
    ck_assert_int_eq(held_on_devices(), before);
}
