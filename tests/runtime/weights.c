#include "runtime/weights.h"
#include "tests/runtime/ranks.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const float *run_entry(const hlo2ptx_entry *entry, hlo2ptx_instance *instance)
{
    static float x[4] = {1, 1, 1, 1}, result[4];
    ASSERT_OK(hlo2ptx_run_host(entry, instance, (void *[]){x, result}));
    return result;
}

TEST(entries_share_the_weights_in_the_object)
{
    ck_assert_int_eq(embedded_program.weight_count, 2);
    ck_assert_str_eq(embedded_program.weights[0]->name, "layers.0.w");
    ck_assert_str_eq(embedded_program.entries[1]->name, "embedded_bias");
    hlo2ptx_instance *instance = load(&embedded_program, NULL);
    ASSERT_FLOATS(run_entry(embedded_program.entries[0], instance), 20, 60, 120, 200);
    ASSERT_FLOATS(run_entry(embedded_program.entries[1], instance), 0, -1, -2, -3);
    hlo2ptx_unload(instance);
}

TEST(instances_share_one_copy_until_the_last_is_gone)
{
    const uint64_t before = SIMULATOR(hlo2ptx_sim_held)();
    hlo2ptx_instance *first = load(&embedded_program, NULL);
    const uint64_t one = SIMULATOR(hlo2ptx_sim_held)() - before;
    hlo2ptx_instance *second = load(&embedded_program, NULL);
    ck_assert_uint_eq(SIMULATOR(hlo2ptx_sim_held)() - before,
                      2 * one - embedded_program.weight_bytes);
    hlo2ptx_unload(first);
    ASSERT_FLOATS(run_entry(embedded_program.entries[0], second), 20, 60, 120, 200);
    hlo2ptx_unload(second);
    ck_assert_uint_eq(SIMULATOR(hlo2ptx_sim_held)(), before);
}

/* The buffer has one address throughout, so only its contents tell the loads apart. */
TEST(external_weights_are_shared_only_if_they_are_equal)
{
    hlo2ptx_options options = with_weights("{" W0 "," W1 "}");
    const uint64_t before = SIMULATOR(hlo2ptx_sim_held)();
    hlo2ptx_instance *first = load(&external_program, &options);
    const uint64_t one = SIMULATOR(hlo2ptx_sim_held)() - before;
    options = with_weights("{" W1 "," W0 "}");
    hlo2ptx_instance *same = load(&external_program, &options);
    options = with_weights("{" TENSOR("layers.0.w", "F32", "[4]", "[16,32]") "," TENSOR(
        "layers/1/w", "F32", "[4]", "[0,16]") "}");
    hlo2ptx_instance *swapped = load(&external_program, &options);
    ck_assert_uint_eq(SIMULATOR(hlo2ptx_sim_held)() - before,
                      3 * one - external_program.weight_bytes);
    ASSERT_FLOATS(run_entry(external_program.entries[0], same), 20, 60, 120, 200);
    ASSERT_FLOATS(run_entry(external_program.entries[0], swapped), 11, 42, 93, 164);
    hlo2ptx_unload(first);
    hlo2ptx_unload(same);
    hlo2ptx_unload(swapped);
}

TEST(they_come_from_a_file)
{
    const hlo2ptx_options contents = with_weights("{" W0 "," W1 "}");
    const int file = memfd_create("weights", 0);
    ck_assert_int_eq(write(file, contents.weights, contents.weights_bytes), contents.weights_bytes);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    hlo2ptx_options options = simulated();
    options.weights_file = path;
    hlo2ptx_instance *instance = load(&external_program, &options);
    close(file);
    ASSERT_FLOATS(run_entry(external_program.entries[0], instance), 20, 60, 120, 200);
    hlo2ptx_unload(instance);

    options.weights_file = "absent.safetensors";
    ASSERT_FAILS(hlo2ptx_load(&external_program, &instance, &options), HLO2PTX_BAD_WEIGHTS,
                 "cannot read absent.safetensors: No such file");
    options.weights_file = "/dev/null";
    ASSERT_FAILS(hlo2ptx_load(&external_program, &instance, &options), HLO2PTX_BAD_WEIGHTS,
                 "no regular file");
}

/* clang-format off */
static const char *const spellings[] = {
    "{\"__metadata__\":{\"a\":\"}\\\"{\",\"layers.0.w\":\"\"}," W0 "," W1 "}    ",
    "{" TENSOR("layers.0.w.more", "I8", "[]", "[0,1]") "," W1 "," W0 "}",
    "{" TENSOR("\\u00e9\\ud83d\\ude00", "F6_E2M3", "[0]", "[0,0]") "," W1 "," W0 "}",
    "{" TENSOR("l\\u0061yers\\/1/w", "F32", "[4]", "[16,32]") "," W0 "}",
    "{ \"layers.0.w\" : { \"data_offsets\" : [ 0 , 16 ] ,\n \"new\" : [ { } , 1.5 ] ,"
    " \"shape\" : [ 4 ] , \"dtype\" : \"F32\" } , " W1 " }",
};

static const struct {
    const char *header, *words;
} faults[] = {
    {"{" W0 "}", "no tensor layers/1/w, which external needs; the nearest name is layers.0.w"},
    {"{" W0 "," W1 "," W0 "}", "layers.0.w matches two tensors"},
    {"{" TENSOR("layers.0.w", "I32", "[4]", "[0,16]") "}", "is s32[4], but external needs f32[4]"},
    {"{" TENSOR("layers.0.w", "F32", "[2,2]", "[0,16]") "}", "is f32[2,2], but"},
    {"{" TENSOR("layers.0.w", "F32", "[4]", "[16,0]") "}", "no valid"},
    {"{" TENSOR("layers.0.w", "F32", "[4.0]", "[0,16]") "}", "no valid"},
    {"{" TENSOR("a", "U8", "[4294967296,4294967296]", "[0,0]") "}", "no valid"},
    {"{\"a\":3}", "no valid dtype, shape and data_offsets for a"},
    {"{" TENSOR("layers.0.w", "F32", "[4]", "[0,12]") "}", "12 bytes, not 16"},
    {"{" TENSOR("layers.0.w", "F32", "[4]", "[20,36]") "}", "cut short"},
    {"{" TENSOR("layers.0.w", "F32", "[4]", "[-16,0]") "}", "no valid"},
    {"{" TENSOR("layers.0.w", "F32", "[4]", "[0,99999999999999999999]") "}", "no valid"},
    {"{" W0 W1 "}", "not valid, at byte 71"},
    {"{" W0 "," W1 "}}", "not valid"},
    {"[]", "not a .safetensors file"},
};
/* clang-format on */

TEST_EACH(any_spelling_of_the_header_will_do, spellings)
{
    const hlo2ptx_options options = with_weights(spellings[_i]);
    hlo2ptx_instance *instance = load(&external_program, &options);
    ASSERT_FLOATS(run_entry(external_program.entries[0], instance), 20, 60, 120, 200);
    hlo2ptx_unload(instance);
}

TEST_EACH(they_are_checked_against_what_was_compiled, faults)
{
    const hlo2ptx_options options = with_weights(faults[_i].header);
    hlo2ptx_instance *instance;
    ASSERT_FAILS(hlo2ptx_load(&external_program, &instance, &options), HLO2PTX_BAD_WEIGHTS,
                 faults[_i].words);
}

/* The header's length is cut too, or the first check would catch every case. */
TEST(a_file_that_is_cut_anywhere_is_refused)
{
    const hlo2ptx_options whole = with_weights(spellings[0]);
    for (size_t size = 1; size < whole.weights_bytes; size++) {
        hlo2ptx_options options = whole;
        char *part = memcpy(malloc(size), whole.weights, size);
        const uint64_t length = size - sizeof length;
        if (size >= sizeof length && length < strlen(spellings[0]))
            memcpy(part, &length, sizeof length);
        options.weights = part;
        options.weights_bytes = size;
        hlo2ptx_instance *instance;
        ck_assert_int_eq(hlo2ptx_load(&external_program, &instance, &options), HLO2PTX_BAD_WEIGHTS);
        free(part);
    }
}

TEST(only_a_program_with_external_weights_takes_them)
{
    const hlo2ptx_options none = simulated(), some = with_weights("{" W0 "," W1 "}");
    hlo2ptx_instance *instance;
    ASSERT_FAILS(hlo2ptx_load(&external_program, &instance, &none), HLO2PTX_INVALID_ARGUMENT,
                 "weights_file");
    ASSERT_FAILS(hlo2ptx_load(&embedded_program, &instance, &some), HLO2PTX_INVALID_ARGUMENT,
                 "not compiled with --external-weights");
}

TEST(ranks_in_one_context_have_copies_of_their_own)
{
    const gpu_device *gpu = simulator();
    void *copies[3];
    float w1[2];
    ASSERT_OK(hlo2ptx_gpu_enter(gpu));
    const hlo2ptx_preparation *prepared = sharded_program.entries[0]->variants[0]->preparation;
    for (int i = 0; i < 3; i++)
        ASSERT_OK(hlo2ptx_weights_acquire(gpu, &sharded_program, prepared, i % 2, &copies[i]));
    ck_assert(copies[0] != copies[1] && copies[0] == copies[2]);
    const int64_t offset = prepared->pieces[prepared->ingredients[0] != 1].offset;
    ASSERT_OK(hlo2ptx_gpu_download(gpu, w1, (char *)copies[1] + offset, sizeof w1, NULL));
    ASSERT_FLOATS(w1, 30, 40);
}

TEST(a_file_must_have_the_whole_of_a_split_weight)
{
    hlo2ptx_program external = sharded_program;
    external.weight_data = NULL;
    gpu_device gpu = *simulator();
    void *copy;
    gpu.options = with_weights("{" TENSOR("layers.0.w", "F32", "[2]", "[0,8]") "," W1 "}");
    ASSERT_FAILS(hlo2ptx_weights_acquire(&gpu, &external,
                                         external.entries[0]->variants[0]->preparation, 0, &copy),
                 HLO2PTX_BAD_WEIGHTS, "is f32[2], but sharded needs f32[4]");
}
