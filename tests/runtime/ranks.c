#include "tests/runtime/ranks.h"

#include <pthread.h>
#include <stdlib.h>

/* The start of an ncclConfig_t, which is all that the simulator reads. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
} configuration;

typedef struct {
    char bytes[128];
} unique_id;

typedef struct {
    test_rank rank;
    rank_function *function;
    int argument;
    const unique_id *id; /* of a non-blocking communicator that it is to make */
    pthread_t thread;
} rank_thread;

static nccl_library nccl;

static void open_devices(void)
{
    setenv("HLO2PTX_SIM_DEVICES", "4", true);
    if (nccl.call.split)
        return;
    ASSERT_OK(hlo2ptx_nccl_open(&nccl, simulator()));
    for (int i = 1; i < RANKS; i++)
        ck_assert_int_eq(simulator()->driver.retain_context(&(cuda_context){0}, i), 0);
}

uint64_t held_on_devices(void)
{
    open_devices();
    return SIMULATOR(hlo2ptx_sim_held)();
}

void abort_communicator(test_rank *self)
{
    if (nccl.call.abort(self->options.communicator) != 0)
        ck_abort_msg("rank %d cannot abort", self->number);
    self->options.communicator = NULL;
}

static void listen(void *rank, hlo2ptx_log_level level, const char *message)
{
    if (level == HLO2PTX_LOG_WARNING && strstr(message, "is not freed"))
        ((test_rank *)rank)->has_given_up = true;
}

/* It is left in progress. */
static void join_without_blocking(test_rank *rank, const unique_id *id)
{
    nccl_result (*join)(void **, int, unique_id, int, configuration *) =
        dlsym(simulator()->library, "ncclCommInitRankConfig");
    gpu_device gpu;
    ASSERT_OK(hlo2ptx_gpu_open(&gpu, &rank->options));
    ASSERT_OK(hlo2ptx_gpu_enter(&gpu));
    ck_assert_int_eq(join(&rank->options.communicator, RANKS, *id, rank->number,
                          &(configuration){sizeof(configuration), 0xcafebeef, 0, false}),
                     NCCL_IN_PROGRESS);
    ASSERT_OK(hlo2ptx_gpu_leave(&gpu, HLO2PTX_OK));
    hlo2ptx_gpu_close(&gpu);
}

static void *run_rank(void *argument)
{
    rank_thread *self = argument;
    if (self->id)
        join_without_blocking(&self->rank, self->id);
    self->function(&self->rank, self->argument);
    ck_assert_msg(nccl.call.end_group() != 0, "a group was left open");
    abort_communicator(&self->rank);
    return NULL;
}

static void run_threads(int count, rank_thread each, const nccl_communicator *communicators)
{
    rank_thread threads[RANKS];
    for (int i = 0; i < count; i++) {
        threads[i] = each;
        threads[i].rank = (test_rank){.number = i, .options = simulated()};
        threads[i].rank.options.log = listen;
        threads[i].rank.options.user = &threads[i].rank;
        threads[i].rank.options.device = i;
        threads[i].rank.options.communicator = communicators[i];
        ck_assert_int_eq(pthread_create(&threads[i].thread, NULL, run_rank, &threads[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i].thread, NULL);
}

void on_ranks(int count, rank_function *function, int argument)
{
    nccl_communicator communicators[RANKS];
    open_devices();
    ASSERT_OK(NCCL_CALL(&nccl, "start", create_all, communicators, count, NULL));
    run_threads(count, (rank_thread){.function = function, .argument = argument}, communicators);
}

void on_non_blocking_ranks(rank_function *function, int argument)
{
    open_devices();
    unique_id id;
    nccl_result (*make_id)(unique_id *) = dlsym(simulator()->library, "ncclGetUniqueId");
    ck_assert_int_eq(make_id(&id), 0);
    run_threads(RANKS, (rank_thread){.function = function, .argument = argument, .id = &id},
                (nccl_communicator[RANKS]){0});
}

void assert_runs_sharded(const hlo2ptx_program *program, const hlo2ptx_options *options)
{
    static const float whole_x[] = {1, 2, 3, 4, 5, 6, 7, 8};
    static const float expected[][8] = {
        {16, 28, 24, 40}, {10, 20, 31, 41, 12, 22, 33, 43}, {24, 32, 40, 48, 56, 64, 8, 16}};
    hlo2ptx_instance *instance = load(program, options);
    const hlo2ptx_entry *entry = program->entries[0];
    float x[2], results[3][4], part[4];
    hlo2ptx_split(entry->arrays[0], hlo2ptx_rank(instance), x, whole_x);
    for (int run = 0; run < 2; run++) {
        ASSERT_OK(hlo2ptx_run_host(
            entry, instance, (void *[]){x, &(int32_t){3}, results[0], results[1], results[2]}));
        for (int i = 0; i < 3; i++) {
            hlo2ptx_split(entry->arrays[2 + i], hlo2ptx_rank(instance), part, expected[i]);
            ck_assert_mem_eq(results[i], part, (size_t)entry->arrays[2 + i]->bytes);
        }
    }
    hlo2ptx_unload(instance);
}

/* The program that is written out */

#define MIXING_FIELDS(F) \
    F(x) F(sum) F(gathered) F(scattered) F(exchanged) F(broadcast) F(permuted) F(greatest) F(rank)
#define BYTES_OF(field) ((int64_t)sizeof(((mixing_arrays *)0)->field))

#define F(field) AT_##field,
enum { MIXING_FIELDS(F) };
#undef F

#define F(field)                                                            \
    &(const hlo2ptx_array){.name = #field,                                  \
                           .type = "s32",                                   \
                           .rank = 1,                                       \
                           .sizes = (const int64_t[]){BYTES_OF(field) / 4}, \
                           .layout = (const int64_t[]){0},                  \
                           .bytes = BYTES_OF(field),                        \
                           .alias = -1},
static const hlo2ptx_array *const arrays[] = {MIXING_FIELDS(F)};
#undef F

#define GROUPS(count, size, ...)                                        \
    &(const hlo2ptx_groups){count, (const int64_t[]){size, size, size}, \
                            (const int64_t[]){__VA_ARGS__}}
enum { EVERYONE, PAIRS, BACKWARDS, MIDDLE, SHIFTS, PAIRS_AGAIN };
static const hlo2ptx_groups *const groups[] = {
    GROUPS(1, 4, 0, 1, 2, 3), GROUPS(2, 2, 2, 0, 1, 3),       GROUPS(1, 4, 3, 2, 1, 0),
    GROUPS(1, 2, 2, 1),       GROUPS(3, 2, 0, 1, 1, 2, 3, 3), GROUPS(2, 2, 2, 0, 1, 3),
};

enum { S32 = 2, SUM = 0 };
static const hlo2ptx_transfer transfers[] = {
    {HLO2PTX_ALL_REDUCE, EVERYONE, S32, 4, SUM},
    {HLO2PTX_ALL_GATHER, PAIRS, NCCL_U8, 1, 0},
    {HLO2PTX_REDUCE_SCATTER, PAIRS, S32, 4, SUM},
    {HLO2PTX_ALL_TO_ALL, BACKWARDS, NCCL_U8, 1, 0},
    {HLO2PTX_BROADCAST, MIDDLE, NCCL_U8, 1, 0},
    {HLO2PTX_PERMUTE, SHIFTS, NCCL_U8, 1, 0},
    {HLO2PTX_ALL_REDUCE, PAIRS_AGAIN, S32, 4, NCCL_MAXIMUM},
};

/* clang-format off */
#define IN(field) {AT_##field, 0, BYTES_OF(field)}
#define SCRATCH(slot) {HLO2PTX_IN_WORKSPACE, 16 * (slot), 16}
static const hlo2ptx_buffer buffers[] = {
    IN(x), SCRATCH(0),
    SCRATCH(0), SCRATCH(1),
    IN(x), IN(x), IN(gathered), IN(scattered),
    IN(x), IN(exchanged),
    SCRATCH(1), IN(sum),
    {HLO2PTX_IN_CONSTANTS, 16, 4}, IN(rank),
    IN(x), IN(broadcast),
    IN(x), IN(permuted),
    SCRATCH(0), SCRATCH(0),
    SCRATCH(0), IN(greatest),
};
static const hlo2ptx_command commands[] = {
    {HLO2PTX_COPY, 0, 0, 2},
    {HLO2PTX_START_COLLECTIVE, 0, 2, 2},
    {HLO2PTX_START_COLLECTIVE, 1, 4, 4},
    {HLO2PTX_START_COLLECTIVE, 3, 8, 2},
    {HLO2PTX_AWAIT_COLLECTIVE, 1, 10, 0},
    {HLO2PTX_COPY, 0, 10, 2},
    {HLO2PTX_COPY, 0, 12, 2},
    {HLO2PTX_AWAIT_COLLECTIVE, 3, 14, 0},
    {HLO2PTX_COLLECTIVE, 4, 14, 2},
    {HLO2PTX_COLLECTIVE, 5, 16, 2},
    {HLO2PTX_COLLECTIVE, 6, 18, 2},
    {HLO2PTX_COPY, 0, 20, 2},
};
/* clang-format on */
enum { COMMANDS = sizeof commands / sizeof *commands };

static const hlo2ptx_variant variant = {
    .architecture = "sm_80",
    .capability = 80,
    .workspace_bytes = 32,
    .constant_bytes = 20,
    .command_count = COMMANDS,
    .commands = commands,
    .buffers = buffers,
    .step_count = 1,
    .steps = &(const hlo2ptx_step){HLO2PTX_COMMANDS, 0, COMMANDS, 0},
    .read_counts = (const int64_t[]){1, 1, 2, 1, 0, 1, 1, 0, 1, 1, 1, 1},
    .rank_offset = 16,
    .transfer_count = sizeof transfers / sizeof *transfers,
    .transfers = transfers,
    .groups_count = PAIRS_AGAIN + 1,
    .groups = groups,
};

static const hlo2ptx_entry mixing_entry = {"mixing", 1, MIXING_ARRAYS - 1,
                                           arrays,   1, (const hlo2ptx_variant *const[]){&variant}};

const hlo2ptx_program mixing_program = {.abi_version = HLO2PTX_ABI_VERSION,
                                        .name = "mixing",
                                        .entry_count = 1,
                                        .entries = (const hlo2ptx_entry *const[]){&mixing_entry},
                                        .workspace_bytes = 32,
                                        .rank_count = RANKS};

mixing_arrays mixing_input(int rank)
{
    mixing_arrays input;
    memset(&input, 0x55, sizeof input);
    for (int i = 0; i < 4; i++)
        input.x[i] = 10 * rank + i;
    return input;
}

bool is_mixed(const mixing_arrays *got, int rank)
{
    /* clang-format off */
    static const mixing_arrays expected[RANKS] = {
        {{0, 1, 2, 3}, {60, 64, 68, 72}, {20, 21, 22, 23, 0, 1, 2, 3}, {24, 26}, {33, 23, 13, 3},
         {0}, {0}, {20, 21, 22, 23}, {0}},
        {{10, 11, 12, 13}, {60, 64, 68, 72}, {10, 11, 12, 13, 30, 31, 32, 33}, {40, 42}, {32, 22, 12, 2},
         {20, 21, 22, 23}, {0, 1, 2, 3}, {30, 31, 32, 33}, {1}},
        {{20, 21, 22, 23}, {60, 64, 68, 72}, {20, 21, 22, 23, 0, 1, 2, 3}, {20, 22}, {31, 21, 11, 1},
         {20, 21, 22, 23}, {10, 11, 12, 13}, {20, 21, 22, 23}, {2}},
        {{30, 31, 32, 33}, {60, 64, 68, 72}, {10, 11, 12, 13, 30, 31, 32, 33}, {44, 46}, {30, 20, 10, 0},
         {0}, {30, 31, 32, 33}, {30, 31, 32, 33}, {3}},
    };
    /* clang-format on */
#define F(field) &&memcmp(got->field, expected[rank].field, sizeof got->field) == 0
    return true MIXING_FIELDS(F);
#undef F
}

void point_at(void *pointers[MIXING_ARRAYS], void *all)
{
#define F(field) pointers[AT_##field] = (char *)all + offsetof(mixing_arrays, field);
    MIXING_FIELDS(F)
#undef F
}

hlo2ptx_status run_mixing(hlo2ptx_instance *instance)
{
    const int rank = (int)hlo2ptx_rank(instance);
    mixing_arrays values = mixing_input(rank);
    void *pointers[MIXING_ARRAYS];
    point_at(pointers, &values);
    const hlo2ptx_status status = hlo2ptx_run_host(&mixing_entry, instance, pointers);
    if (status == HLO2PTX_OK && !is_mixed(&values, rank))
        ck_abort_msg("rank %d has wrong values", rank);
    return status;
}
