#include "runtime/abi.h"
#include "tests/runtime/fixture.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static hlo2ptx_status try_load(const hlo2ptx_program *program, const hlo2ptx_options *options)
{
    hlo2ptx_instance *instance = (hlo2ptx_instance *)&instance;
    const hlo2ptx_status status = hlo2ptx_load(program, &instance, options);
    ck_assert((status == HLO2PTX_OK) == (instance != NULL));
    hlo2ptx_unload(instance);
    return status;
}

static void assert_counts_steps(hlo2ptx_instance *instance)
{
    int32_t n = 6, result[4];
    ASSERT_OK(hlo2ptx_run_host(looping_program.entries[0], instance, (void *[]){&n, result}));
    ck_assert_mem_eq(result, ((int32_t[]){8, 80, 56, -24}), sizeof result);
}

static const char *const choices[][2] = {
    {"sm_80", "sm_80"}, {"sm_86", "sm_80"}, {"sm_89", "sm_89"}, {"sm_90", "sm_90a"}};

TEST_EACH(the_best_code_for_the_device_is_chosen, choices)
{
    setenv("HLO2PTX_SIM_ARCH", choices[_i][0], true);
    hlo2ptx_instance *instance = load(&stepping_program, NULL);
    ck_assert_str_eq(hlo2ptx_architecture(instance), choices[_i][1]);
    hlo2ptx_unload(instance);
}

TEST(a_gpu_that_is_too_old_is_told_what_to_do)
{
    setenv("HLO2PTX_SIM_ARCH", "sm_75", true);
    const hlo2ptx_options options = simulated();
    ASSERT_FAILS(try_load(&stepping_program, &options), HLO2PTX_TOO_OLD,
                 "compile it with sm_75 in --arch");
}

static char heard[4096];

static void listen(void *user, hlo2ptx_log_level level, const char *message)
{
    ck_assert_ptr_eq(user, heard);
    snprintf(heard + strlen(heard), sizeof heard - strlen(heard), "%c %s\n", "EWI"[level], message);
}

static hlo2ptx_options logged(void)
{
    hlo2ptx_options options = simulated();
    options.log = listen;
    options.user = heard;
    return options;
}

TEST(a_driver_that_is_too_old_gets_earlier_code_or_says_what_is_needed)
{
    hlo2ptx_entry entry = *stepping_program.entries[0];
    hlo2ptx_variant future = *entry.variants[2];
    ck_assert_int_ge(future.least_driver, 12000);
    ck_assert_int_eq(entry.variants[0]->least_driver / 1000, 11);
    future.ptx = (const char *[]){".version 99.0\n.target sm_90a\n.address_size 64\n", NULL};
    future.least_driver = 14020;
    entry.variants = (const hlo2ptx_variant *[]){&future, entry.variants[0]};
    hlo2ptx_program program = stepping_program;
    program.entries = (const hlo2ptx_entry *[]){&entry};
    const hlo2ptx_options options = logged();

    entry.variant_count = 2;
    ASSERT_OK(try_load(&program, &options));
    ck_assert(strstr(heard, "W the sm_90a code") && strstr(heard, "I loaded the sm_80 PTX"));
    entry.variant_count = 1;
    ASSERT_FAILS(try_load(&program, &options), HLO2PTX_TOO_OLD,
                 "needs an NVIDIA driver for CUDA 14.2, and this one is for 13.0");
}

/* The simulator reads no machine code, as a driver may not that is older than the ptxas. */
TEST(a_cubin_that_the_driver_refuses_gives_way_to_the_ptx)
{
    hlo2ptx_entry entry = *stepping_program.entries[0];
    hlo2ptx_variant variant = *entry.variants[2];
    variant.cubin = "\177ELF";
    entry.variants = (const hlo2ptx_variant *[]){&variant};
    entry.variant_count = 1;
    hlo2ptx_program program = stepping_program;
    program.entries = (const hlo2ptx_entry *[]){&entry};
    const hlo2ptx_options options = logged();
    ASSERT_OK(try_load(&program, &options));
    ck_assert(strstr(heard, "W cannot load the cubin") && strstr(heard, "I loaded the sm_90a PTX"));
}

TEST(each_failure_is_logged_once)
{
    const hlo2ptx_options options = logged();
    hlo2ptx_instance *instance = load(&looping_program, &options);
    *heard = '\0';
    hlo2ptx_run(looping_program.entries[0], instance, (void *[]){NULL, NULL}, NULL);
    hlo2ptx_allocate(instance, NULL, 1);
    ck_assert_str_eq(heard, "E looping: n is NULL\nE hlo2ptx_allocate was given NULL\n");
    hlo2ptx_unload(instance);
}

TEST(a_missing_driver_or_device_is_an_error)
{
    hlo2ptx_options options = simulated();
    options.device = 1;
    ASSERT_FAILS(try_load(&looping_program, &options), HLO2PTX_NO_DEVICE, "no device 1");
    options.driver = "./absent.so";
    ASSERT_FAILS(try_load(&looping_program, &options), HLO2PTX_NO_DRIVER, "absent.so");
    options.driver = "libm.so.6";
    ASSERT_FAILS(try_load(&looping_program, &options), HLO2PTX_TOO_OLD, "has no cuInit");
    setenv("HLO2PTX_DEVICE", "cpu", true);
    ASSERT_FAILS(try_load(&looping_program, NULL), HLO2PTX_INVALID_ARGUMENT, "'gpu' or 'sim'");
}

TEST(a_wrong_setting_of_the_simulator_is_named)
{
    setenv("HLO2PTX_SIM_ARCH", "sm_1", true);
    const hlo2ptx_options options = simulated();
    ASSERT_FAILS(try_load(&looping_program, &options), HLO2PTX_DEVICE_ERROR, "HLO2PTX_SIM_ARCH");
}

TEST_LOOP(an_object_of_another_version_is_refused, 2)
{
    const hlo2ptx_program program = {HLO2PTX_ABI_VERSION + (_i ? 1 : -1), "other"};
    ASSERT_FAILS(try_load(&program, NULL), HLO2PTX_TOO_OLD, "other was compiled for ABI version");
    ck_assert(strstr(hlo2ptx_last_error(), "compile it again"));
}

TEST(options_of_another_size_are_refused)
{
    hlo2ptx_options options = simulated();
    options.size -= sizeof(void *);
    ASSERT_FAILS(try_load(&looping_program, &options), HLO2PTX_INVALID_ARGUMENT,
                 "compile the application again");
    options.size = 0;
    ASSERT_FAILS(try_load(&looping_program, &options), HLO2PTX_INVALID_ARGUMENT,
                 "HLO2PTX_DEFAULT_OPTIONS");
}

TEST(the_application_may_supply_the_workspace)
{
    ck_assert_int_gt(looping_program.workspace_bytes, 0);
    hlo2ptx_instance *owner = load(&stepping_program, NULL);
    hlo2ptx_options options = simulated();
    options.workspace_bytes = (size_t)looping_program.workspace_bytes;
    ASSERT_OK(hlo2ptx_allocate(owner, &options.workspace, options.workspace_bytes));
    hlo2ptx_instance *instance = load(&looping_program, &options);
    assert_counts_steps(instance);
    hlo2ptx_unload(instance);
    options.workspace_bytes--;
    ASSERT_FAILS(try_load(&looping_program, &options), HLO2PTX_INVALID_ARGUMENT, "looping needs");
    ASSERT_OK(hlo2ptx_free(owner, options.workspace));
    hlo2ptx_unload(owner);
}

typedef struct {
    char *next;
    int given, returned;
} pool;

static void *take(void *user, size_t bytes)
{
    pool *self = user;
    self->given++;
    char *start = self->next;
    self->next += (bytes + 255) / 256 * 256;
    return start;
}

static void give_back(void *user, void *device)
{
    ck_assert_ptr_nonnull(device);
    ((pool *)user)->returned++;
}

TEST(the_application_may_supply_the_allocator)
{
    hlo2ptx_instance *owner = load(&stepping_program, NULL);
    pool memory = {0};
    ASSERT_OK(hlo2ptx_allocate(owner, (void **)&memory.next, 1 << 16));
    hlo2ptx_options options = simulated();
    options.allocate = take;
    options.user = &memory;
    ASSERT_FAILS(try_load(&looping_program, &options), HLO2PTX_INVALID_ARGUMENT, "or neither");
    options.deallocate = give_back;
    hlo2ptx_instance *instance = load(&looping_program, &options);
    assert_counts_steps(instance);
    hlo2ptx_unload(instance);
    ck_assert_int_ge(memory.given, 4); /* the workspace, the constants and two arrays */
    memory.next += 8;
    ASSERT_FAILS(try_load(&looping_program, &options), HLO2PTX_INVALID_ARGUMENT, "not aligned");
    ck_assert_int_eq(memory.returned, memory.given);
    hlo2ptx_unload(owner);
}

TEST(a_context_of_the_application_is_used_and_not_released)
{
    hlo2ptx_options options = simulated();
    options.context = simulator()->context;
    options.device = 7;
    const uint64_t before = SIMULATOR(hlo2ptx_sim_held)();
    hlo2ptx_instance *instance = load(&looping_program, &options);
    assert_counts_steps(instance);
    hlo2ptx_unload(instance);
    ck_assert_uint_eq(SIMULATOR(hlo2ptx_sim_held)(), before);
    ck_assert_msg(simulator()->driver.pop_context(NULL) != 0, "a context was left current");
}

static void *fail_on_this_thread(void *unused)
{
    ck_assert_str_eq(hlo2ptx_last_error(), "");
    ASSERT_FAILS(hlo2ptx_synchronize(NULL, NULL), HLO2PTX_INVALID_ARGUMENT, "synchronize");
    return unused;
}

TEST(each_thread_has_its_own_last_error)
{
    ck_assert_int_eq(try_load(NULL, NULL), HLO2PTX_INVALID_ARGUMENT);
    pthread_t thread;
    ck_assert(!pthread_create(&thread, NULL, fail_on_this_thread, NULL));
    pthread_join(thread, NULL);
    ck_assert(strstr(hlo2ptx_last_error(), "a load needs a program"));
}
