/* The driver API: launches and occupancy, with the limits that a device sets. */
#include "sim/access.h"
#include "sim/predict/predict.h"
#include "sim/task.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PORTABLE_CLUSTER_BLOCKS = 8, MAX_BLOCK_DEPTH = 64, LAST_LAUNCH_ATTRIBUTE = 16 };

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction entry, int threads,
                                                     size_t shared_bytes)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(blocks);
    REQUIRE_VALID(threads > 0, "a block must have threads");
    TRY(check_function(entry));
    const bool fits = (unsigned)threads <= entry->max_threads &&
                      shared_bytes <= (size_t)entry->dynamic_shared_limit;
    *blocks = fits ? blocks_per_multiprocessor(entry, threads, shared_bytes) : 0;
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, CUfunction entry,
                                                              int threads, size_t shared_bytes,
                                                              unsigned flags)
{
    REQUIRE_VALID(flags <= 1, "unknown flags for an occupancy query");
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, entry, threads, shared_bytes);
}

static CUresult check_shape(const launch_request *request)
{
    const kernel *k = request->kernel;
    const uint32_t *grid = request->grid, *sizes = request->block;
    REQUIRE_VALID(grid[0] - 1 < INT32_MAX && grid[1] - 1 < UINT16_MAX && grid[2] - 1 < UINT16_MAX,
                  "kernel %s cannot have a grid of (%u,%u,%u)", k->name, grid[0], grid[1], grid[2]);
    const uint64_t threads = (uint64_t)sizes[0] * sizes[1] * sizes[2];
    REQUIRE_VALID(
        sizes[0] - 1 < MAX_BLOCK_THREADS && sizes[1] - 1 < MAX_BLOCK_THREADS &&
            sizes[2] - 1 < MAX_BLOCK_DEPTH && threads <= MIN(k->max_threads, MAX_BLOCK_THREADS) &&
            (!k->required_block[0] || !memcmp(sizes, k->required_block, sizeof request->block)),
        "kernel %s cannot have a block of (%u,%u,%u)", k->name, sizes[0], sizes[1], sizes[2]);
    REQUIRE_VALID(request->dynamic_shared_bytes <= (uint32_t)k->dynamic_shared_limit,
                  "kernel %s asks for %u bytes of dynamic shared memory, and may have %d until "
                  "cuFuncSetAttribute allows more",
                  k->name, request->dynamic_shared_bytes, k->dynamic_shared_limit);
    if (!blocks_per_multiprocessor(k, threads, request->dynamic_shared_bytes))
        return refuse(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
                      "a block of kernel %s needs too many registers", k->name);
    return CUDA_SUCCESS;
}

/* `given` is the launch's attribute, or NULL. */
static CUresult choose_cluster(launch_request *request, const unsigned *given)
{
    const kernel *k = request->kernel;
    const uint32_t *required = k->required_cluster[0] ? k->required_cluster : NULL;
    const uint32_t *sizes = given ? given : required;
    if (given && settings.device->architecture < 90)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "this device has no clusters");
    bool valid = !sizes || !required || !memcmp(sizes, required, sizeof request->cluster);
    uint64_t blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        const uint32_t size = request->cluster[axis] = sizes ? sizes[axis] : 1;
        valid = valid && size - 1 < MAX_CLUSTER_BLOCKS && request->grid[axis] % size == 0;
        blocks *= size;
    }
    request->explicit_cluster = sizes;
    request->cluster_by_attribute = given;
    if (valid && blocks <= (k->large_clusters ? MAX_CLUSTER_BLOCKS : PORTABLE_CLUSTER_BLOCKS))
        return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE,
                  "kernel %s cannot have clusters of (%u,%u,%u) in this grid", k->name,
                  request->cluster[0], request->cluster[1], request->cluster[2]);
}

static uint64_t product(const uint32_t sizes[3])
{
    return (uint64_t)sizes[0] * sizes[1] * sizes[2];
}

uint64_t resident_clusters(const launch_request *request)
{
    return blocks_per_multiprocessor(request->kernel, product(request->block),
                                     request->dynamic_shared_bytes) *
           settings.device->multiprocessors / product(request->cluster);
}

CUresult task_set_attribute(task *t, int id, const CUlaunchAttributeValue *value)
{
    launch_request changed = t->launch;
    REQUIRE_VALID(id >= 0 && id <= LAST_LAUNCH_ATTRIBUTE, "there is no launch attribute %d", id);
    if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        TRY(choose_cluster(&changed, value->cluster));
    if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        changed.cooperative = value->flag;
    if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        changed.programmatic = value->flag && settings.device->architecture >= 90;
    const uint64_t room = resident_clusters(&changed) * product(changed.cluster);
    if (changed.cooperative && product(changed.grid) > room)
        return refuse(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
                      "the device holds %" PRIu64 " blocks of kernel %s at once, not %" PRIu64,
                      room, changed.kernel->name, product(changed.grid));
    t->launch = changed;
    return CUDA_SUCCESS;
}

CUresult check_launch(const task *t)
{
    const kernel *k = t->launch.kernel;
    TRY(check_function(k));
    if (k->needs_cluster && !t->launch.explicit_cluster)
        return refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "kernel %s needs a cluster size", k->name);
    return CUDA_SUCCESS;
}

/* All but the parameters. */
static CUresult configure(task *made, const CUlaunchConfig *config, CUfunction entry)
{
    REQUIRE_POINTER(config);
    REQUIRE_VALID(!config->attribute_count || config->attributes,
                  "the launch's attributes are NULL");
    TRY(check_function(entry));
    *made = (task){CU_GRAPH_NODE_TYPE_KERNEL,
                   .launch = {.kernel = entry, .dynamic_shared_bytes = config->shared_bytes}};
    memcpy(made->launch.grid, config->grid, sizeof config->grid);
    memcpy(made->launch.block, config->block, sizeof config->block);
    TRY(check_shape(&made->launch));
    TRY(choose_cluster(&made->launch, NULL));
    for (unsigned i = 0; i < config->attribute_count; i++)
        TRY(task_set_attribute(made, config->attributes[i].id, &config->attributes[i].value));
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction entry, const CUlaunchConfig *config)
{
    ENTER_SINCE(11080, NEEDS_CONTEXT);
    REQUIRE_POINTER(clusters);
    task t;
    TRY(configure(&t, config, entry));
    if (!t.launch.explicit_cluster)
        return refuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the launch has no cluster size");
    *clusters = resident_clusters(&t.launch);
    return CUDA_SUCCESS;
}

/* `extra` is a list of keys and values: 1 for a buffer, 2 for a pointer to its size, 0 to end. */
static CUresult pack_parameters(const kernel *k, char *packed, void **parameters, void **extra)
{
    const extent_list *list = &k->entry->parameters;
    REQUIRE_VALID(!parameters || !extra, "a launch takes parameters or `extra`, not both");
    if (extra) {
        void *given[3] = {0};
        for (; *extra; extra += 2) {
            REQUIRE_VALID((uintptr_t)*extra < COUNT_OF(given), "`extra` has an unknown key");
            given[(uintptr_t)*extra] = extra[1];
        }
        REQUIRE_VALID(given[1] && given[2] && *(size_t *)given[2] >= k->parameter_bytes,
                      "kernel %s takes %u bytes of parameters", k->name, k->parameter_bytes);
        memcpy(packed, given[1], k->parameter_bytes);
        return CUDA_SUCCESS;
    }
    for (int i = 0; i < list->count; i++) {
        REQUIRE_VALID(parameters && parameters[i], "parameter %d of kernel %s is missing", i,
                      k->name);
        memcpy(packed + list->items[i].offset, parameters[i], list->items[i].size);
    }
    return CUDA_SUCCESS;
}

CUresult task_of_launch(task *made, const CUlaunchConfig *config, CUfunction entry,
                        void **parameters, void **extra)
{
    TRY(configure(made, config, entry));
    made->launch.parameter_bytes = entry->parameter_bytes + MAX_ACCESS_BYTES;
    if (!(made->launch.parameters = calloc(1, made->launch.parameter_bytes)))
        return out_of_host_memory();
    const CUresult result = pack_parameters(entry, made->launch.parameters, parameters, extra);
    if (result)
        task_free(made);
    return result;
}

static CUresult duplicate(char **bytes, size_t size)
{
    const char *original = *bytes;
    if (!(*bytes = malloc(size)))
        return out_of_host_memory();
    memcpy(*bytes, original, size);
    return CUDA_SUCCESS;
}

CUresult task_duplicate(task *made, const task *original)
{
    *made = *original;
    if (made->type == NODE_TYPE_NCCL)
        return duplicate(&made->nccl.calls, made->nccl.bytes);
    if (made->type == CU_GRAPH_NODE_TYPE_KERNEL)
        return duplicate(&made->launch.parameters, made->launch.parameter_bytes);
    return CUDA_SUCCESS;
}

void task_free(task *t)
{
    if (t->type == CU_GRAPH_NODE_TYPE_KERNEL)
        free(t->launch.parameters);
    if (t->type == NODE_TYPE_NCCL)
        free(t->nccl.calls);
}

/* A graph may have outlived the kernel's module. */
CUresult run_launch(const task *t, const launch_setting *setting)
{
    TRY(check_launch(t));
    TRY(check_owner(t->launch.kernel->module->device, "kernel"));
    if (settings.machine)
        return predict_launch(&t->launch, setting);
    char message[MESSAGE_BYTES];
    const CUresult result = launch_run(&t->launch, setting, message);
    return result ? spoil_context(result, message) : CUDA_SUCCESS;
}

static CUresult submit(const CUlaunchConfig *config, CUfunction entry, void **parameters,
                       void **extra)
{
    task t;
    TRY(task_of_launch(&t, config, entry, parameters, extra));
    return stream_submit(config->stream, &t);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction entry, void **parameters,
                          void **extra)
{
    ENTER_SINCE(11060, NEEDS_CONTEXT);
    return submit(config, entry, parameters, extra);
}

CUresult cuLaunchKernel(CUfunction entry, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra)
{
    ENTER(NEEDS_CONTEXT);
    const CUlaunchConfig config = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream};
    return submit(&config, entry, parameters, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction entry, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void **parameters)
{
    ENTER(NEEDS_CONTEXT);
    CUlaunchAttribute cooperative = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, {.flag = 1}};
    const CUlaunchConfig config = {{grid_x, grid_y, grid_z},
                                   {block_x, block_y, block_z},
                                   shared_bytes,
                                   stream,
                                   &cooperative,
                                   1};
    return submit(&config, entry, parameters, NULL);
}
