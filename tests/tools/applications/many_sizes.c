/* An application, for sizes.sh: one instance of sized.mlir at many sizes. Each array has
 * just its run's size, so the simulator stops at any access past an end. */
#include "sized.h"

#include <stdio.h>
#include <stdlib.h>

/* From the CUDA driver, for which the simulator stands in. */
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxPushCurrent_v2(void *context);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamBeginCapture_v2(void *stream, int mode);
int cuStreamEndCapture(void *stream, void **graph);
int cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags);
int cuGraphLaunch(void *executable, void *stream);
int cuStreamSynchronize(void *stream);

enum { MOST_ELEMENTS = SIZED_X_BYTES / sizeof(float), RUNS = 24 };

#define CHECK(condition) \
    ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, hlo2ptx_last_error()), exit(1)))

static hlo2ptx_instance *model;
static float counting[MOST_ELEMENTS]; /* both inputs hold 0, 1, 2... */

static float *on_device(int64_t bytes)
{
    void *array;
    CHECK(!hlo2ptx_allocate(model, &array, (size_t)bytes) &&
          !hlo2ptx_copy_to_device(model, array, counting, (size_t)bytes));
    return array;
}

static sized_args arguments_for(int64_t b, int64_t n, int64_t m)
{
    sized_args args = {.x_size0 = b, .x_size1 = n, .y_size1 = m};
    CHECK(sized_out_joined_size1(&args) == (n + m + 1) / 2);
    args.x = on_device(sized_x_bytes(&args));
    args.y = on_device(sized_y_bytes(&args));
    args.out_joined = on_device(sized_out_joined_bytes(&args));
    args.out_mean = on_device(sized_out_mean_bytes(&args));
    return args;
}

static void check_values(const sized_args *args, const float *joined, const float *mean)
{
    const int64_t n = args->x_size1, m = args->y_size1;
    for (int64_t row = 0; row < args->x_size0; row++) {
        const float error = mean[row] - ((float)(row * n) + (float)(n - 1) / 2);
        CHECK(error > -1e-3f && error < 1e-3f);
        for (int64_t i = 0; i < n + m; i += 2)
            CHECK(*joined++ == (float)(i < n ? row * n + i : row * m + i - n));
    }
}

/* It then spoils the means, so that a later run has to write them again. */
static void check_results(const sized_args *args)
{
    float joined[MOST_ELEMENTS], mean[MOST_ELEMENTS];
    const size_t mean_bytes = (size_t)sized_out_mean_bytes(args);
    CHECK(!hlo2ptx_copy_to_host(model, joined, args->out_joined,
                                (size_t)sized_out_joined_bytes(args)) &&
          !hlo2ptx_copy_to_host(model, mean, args->out_mean, mean_bytes) &&
          !hlo2ptx_copy_to_device(model, args->out_mean, counting + 7, mean_bytes));
    check_values(args, joined, mean);
}

static void run_back_to_back(void *stream)
{
    sized_args runs[RUNS];
    for (int i = 0; i < RUNS; i++) {
        const int n = i ? 1 + i * 37 % (i % 3 ? 12 : 100) : 100;
        runs[i] = arguments_for(8 - i % 8, n, n < 50 ? n - i % n : 50);
    }
    for (int i = 0; i < RUNS; i++)
        CHECK(!sized_run(model, &runs[i], stream));
    CHECK(!cuStreamSynchronize(stream));
    for (int i = 0; i < RUNS; i++)
        check_results(&runs[i]);
}

/* A graph keeps its own sizes, and leaves none behind for the next run. */
static void run_between_graphs(void *stream)
{
    const sized_args captured = arguments_for(7, 90, 41), direct = arguments_for(5, 61, 33);
    void *graph, *executable;
    CHECK(!cuStreamBeginCapture_v2(stream, 0) && !sized_run(model, &captured, stream) &&
          !cuStreamEndCapture(stream, &graph) &&
          !cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 2; i++) {
        CHECK(!sized_run(model, &direct, stream) && !cuGraphLaunch(executable, stream) &&
              !cuStreamSynchronize(stream));
        check_results(&direct);
        check_results(&captured);
    }
}

static void run_on_host(int64_t b, int64_t n, int64_t m)
{
    float joined[MOST_ELEMENTS], mean[MOST_ELEMENTS];
    const sized_args args = {counting, counting, joined, mean, b, n, m};
    const hlo2ptx_status status = sized_run_host(model, &args);
    if (status == HLO2PTX_OK) {
        check_values(&args, joined, mean);
        return;
    }
    puts(hlo2ptx_last_error());
    CHECK(status == HLO2PTX_INVALID_ARGUMENT && sized_x_bytes(&args) == -1);
}

int main(void)
{
    void *context, *stream;
    for (int i = 0; i < MOST_ELEMENTS; i++)
        counting[i] = (float)i;
    CHECK(!sized_load(&model, NULL) && !cuDevicePrimaryCtxRetain(&context, 0) &&
          !cuCtxPushCurrent_v2(context) && !cuStreamCreate(&stream, 0));
    run_back_to_back(stream);
    run_between_graphs(stream);
    run_on_host(1, 1, 1);
    run_on_host(9, 1, 1);
    run_on_host(2, 0, 1);
    run_on_host(2, 3, 4);
    run_on_host(8, 100, 50);
    hlo2ptx_unload(model);
    puts("all were right");
    return 0;
}
