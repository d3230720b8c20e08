/* Checkpoints as they are published, in a folder of the test's own. */
#include "tests/runtime/fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define INDEX "model.safetensors.index.json"
#define MAP(first, second) \
    "{\"weight_map\":{\"layers.0.w\":\"" first "\",\"layers/1/w\":\"" second "\"}}"

static char folder[] = "/tmp/checkpoint-XXXXXX";

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* The last few last. */
static const char *in_folder(const char *name)
{
    static char paths[4][256];
    static int count;
    if (count == 0)
        ck_assert(mkdtemp(folder) && atexit(remove_folder) == 0);
    char *path = paths[count++ % 4];
    snprintf(path, sizeof *paths, "%s/%s", folder, name);
    return path;
}

static void write_bytes(const char *name, const void *bytes, size_t size)
{
    FILE *file = fopen(in_folder(name), "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static void write_text(const char *name, const char *contents)
{
    write_bytes(name, contents, strlen(contents));
}

static void write_tensors(const char *name, const char *header)
{
    const hlo2ptx_options options = with_weights(header);
    write_bytes(name, options.weights, options.weights_bytes);
}

/* The second also has a stale tensor, which no index should let in. */
static void write_shards(void)
{
    write_tensors("a.safetensors", "{" W0 "}");
    write_tensors("b.safetensors", "{" W1 "," TENSOR("layers.0.w", "F32", "[4]", "[16,32]") "}");
}

static hlo2ptx_options from(const char *name)
{
    hlo2ptx_options options = simulated();
    options.weights_file = in_folder(name);
    return options;
}

static void assert_loads(hlo2ptx_options options)
{
    float x[4] = {1, 1, 1, 1}, result[4];
    hlo2ptx_instance *instance = load(&external_program, &options);
    ASSERT_OK(hlo2ptx_run_host(external_program.entries[0], instance, (void *[]){x, result}));
    ASSERT_FLOATS(result, 20, 60, 120, 200);
    hlo2ptx_unload(instance);
}

static int lowest_free_descriptor(void)
{
    const int descriptor = open("/dev/null", O_RDONLY);
    close(descriptor);
    return descriptor;
}

static void assert_refused(hlo2ptx_options options, const char *words)
{
    const uint64_t held = SIMULATOR(hlo2ptx_sim_held)();
    const int descriptor = lowest_free_descriptor();
    hlo2ptx_instance *instance;
    const hlo2ptx_status status = hlo2ptx_load(&external_program, &instance, &options);
    const bool leaks = lowest_free_descriptor() != descriptor;
    ASSERT_FAILS(status, HLO2PTX_BAD_WEIGHTS, words);
    ck_assert(!leaks && SIMULATOR(hlo2ptx_sim_held)() == held);
}

TEST(an_index_leads_to_the_shards_and_a_folder_to_the_index)
{
    write_shards();
    write_text(INDEX, "\xef\xbb\xbf{\r\n \"metadata\": {\"total_size\": 32},\r\n \"weight_map\": {"
                      "\"layers/1/w\": \"b.safetensors\", \"layers.0.w\": \"a.safetensors\"}}\r\n");
    assert_loads(from(INDEX));
    assert_loads(from(""));
}

TEST(several_files_may_be_named)
{
    write_tensors("a.safetensors", "{" W0 "}");
    write_tensors("b.safetensors", "{" W1 "}");
    hlo2ptx_options options = simulated();
    options.weights_files =
        (const char *[]){in_folder("b.safetensors"), in_folder("a.safetensors"), NULL};
    assert_loads(options);
    assert_refused(from("."), "and no model.safetensors: name what is meant");
}

TEST(the_links_of_a_cache_are_followed)
{
    const char *const folders[] = {"blobs", "refs", "snapshots", "snapshots/12ab"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        ck_assert_int_eq(mkdir(in_folder(folders[i]), 0700), 0);
    write_tensors("blobs/1", "{" W0 "}");
    write_tensors("blobs/2", "{" W1 "}");
    write_text("blobs/3", MAP("a.safetensors", "b.safetensors"));
    write_text("refs/main", "12ab");
    ck_assert(!symlink("../../blobs/1", in_folder("snapshots/12ab/a.safetensors")) &&
              !symlink("../../blobs/2", in_folder("snapshots/12ab/b.safetensors")) &&
              !symlink("../../blobs/3", in_folder("snapshots/12ab/" INDEX)));
    assert_loads(from("snapshots/12ab"));
    assert_loads(from("."));
}

static const char *const bad_indexes[][2] = {
    {MAP("a.safetensors", "c.safetensors"), "/c.safetensors: No such file"},
    {MAP("a.safetensors", "a.safetensors"), "puts the tensor layers/1/w in"},
    {MAP("a.safetensors", "../b.safetensors"), "'../b.safetensors', which is not in its folder"},
    {MAP("a.safetensors", "x/../../b.safetensors"), "not in its folder"},
    {MAP("a.safetensors", "\\/b.safetensors"), "not in its folder"},
    {MAP("a.safetensors", ""), "not in its folder"},
    {MAP("a.safetensors", INDEX), INDEX " is not a .safetensors file"},
    {MAP("a.safetensors", "pointer"), "git lfs pull"},
    {"{\"weight_map\":{\"layers.0.w\":\"a.safetensors\"}}", "has no tensor layers/1/w"},
    {"{\"weight_map\":{\"layers.0.w\":1}}", INDEX " is not a valid index, at byte 28"},
    {"{\"weight_map\":{\"layers.0.w\":\"a.safe", "not a valid index"},
    {"{\"architectures\":[]}", "no weight_map"},
    {"", "not a valid index"},
};

TEST_EACH(a_bad_index_is_refused_and_leaks_nothing, bad_indexes)
{
    write_shards();
    write_text("pointer", "version https://git-lfs.github.com/spec/v1\n");
    write_text(INDEX, bad_indexes[_i][0]);
    assert_refused(from(""), bad_indexes[_i][1]);
}

TEST(a_folder_must_have_weights)
{
    write_text("._model.safetensors", "what macOS leaves");
    assert_refused(from(""), "has no .safetensors file");
    write_tensors("diffusion_pytorch_model.safetensors", "{" W0 "," W1 "}");
    assert_loads(from(""));
}

/* The weights' memory is allocated when the tables have been read, and before any data is. */
static void *change_file_and_allocate(void *shrinks, size_t bytes)
{
    const char *path = in_folder("model.safetensors");
    if (shrinks)
        ck_assert_int_eq(truncate(path, 150), 0);
    else
        ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){{1}, {1}}, 0), 0);
    cuda_pointer address;
    return simulator()->driver.allocate(&address, bytes) ? NULL : (void *)(uintptr_t)address;
}

static void deallocate(void *user, void *device)
{
    (void)user;
    simulator()->driver.free(gpu_address(device));
}

TEST_LOOP(a_file_that_changes_while_it_is_read_is_refused, 2)
{
    write_tensors("model.safetensors", "{" W0 "," W1 "}");
    hlo2ptx_options options = from("");
    options.allocate = change_file_and_allocate;
    options.deallocate = deallocate;
    options.user = _i ? &options : NULL;
    assert_refused(options, "/model.safetensors changed while it was being read");
}

static hlo2ptx_options with_doubles(const double values[8])
{
    static const char header[] = "{" TENSOR("layers.0.w", "F64", "[4]", "[0,32]") "," TENSOR(
        "layers.1.w", "F64", "[4]", "[32,64]") "}";
    char file[256];
    const uint64_t length = strlen(header);
    char *end = mempcpy(mempcpy(file, &length, sizeof length), header, length);
    end = mempcpy(end, values, 8 * sizeof *values);
    write_bytes("wide.safetensors", file, (size_t)(end - file));
    return from("wide.safetensors");
}

TEST(values_are_converted_unless_they_overflow)
{
    assert_loads(with_doubles((double[]){1, 2, 3 + 1e-9, 4, 10, 20, 30, 40}));
    assert_refused(with_doubles((double[]){1, 2, 3, 4, 10, 20, 1e39, 40}),
                   "element 2 of the f64 tensor layers.1.w of ");
}

static void keep_last_message(void *last, hlo2ptx_log_level level, const char *message)
{
    if (level == HLO2PTX_LOG_INFO && strstr(message, "weights"))
        snprintf(last, 128, "%s", message);
}

TEST(the_log_hears_of_progress)
{
    char last[128] = "";
    hlo2ptx_options options = with_weights("{" W0 "," W1 "}");
    options.log = keep_last_message;
    options.user = last;
    assert_loads(options);
    ck_assert_str_eq(last, "loaded 1 of 1 MB of the weights of external");
}
