#include "run/rerun.h"

#include "runtime/graph_api.h"

enum { SPOILED_BYTE = 0xff, THREAD_LOCAL_CAPTURE = 1 };

const char *const rerun_names[] = {"again", "moved", "captured"};

/* Each new array is allocated while the old one is still there, and so lies elsewhere. */
static hlo2ptx_status move_arrays(void *context, int rank)
{
    const loaded_program *self = context;
    const loaded_rank *own = &self->ranks[rank];
    const signature *interface = &self->entry->interface;
    for (int i = 0; i < interface->arrays.count; i++) {
        const int alias = interface->arrays.items[i].alias;
        void *old = own->arrays[i], *moved;
        const bool is_shared = alias >= 0 && own->arrays[alias] == old;
        if (is_shared && alias < i)
            continue;
        PROPAGATE(
            hlo2ptx_allocate(own->instance, &moved, (size_t)interface->arrays.items[i].bytes));
        own->arrays[i] = own->arrays[is_shared ? alias : i] = moved;
        hlo2ptx_free(own->instance, old);
    }
    return HLO2PTX_OK;
}

static hlo2ptx_status spoil_arrays(void *context, int rank)
{
    const loaded_program *self = context;
    const loaded_rank *own = &self->ranks[rank];
    const gpu_device *gpu = &own->instance->gpu;
    PROPAGATE(hlo2ptx_gpu_enter(gpu));
    hlo2ptx_status status = HLO2PTX_OK;
    for (int i = 0; status == HLO2PTX_OK && i < self->entry->interface.arrays.count; i++)
        status = GPU_CALL(gpu, "fill an array", fill, (cuda_pointer)own->arrays[i], SPOILED_BYTE,
                          (size_t)self->entry->interface.arrays.items[i].bytes, NULL);
    return hlo2ptx_gpu_leave(gpu, status == HLO2PTX_OK ? hlo2ptx_gpu_wait(gpu, NULL) : status);
}

bool rerun_prepare(const loaded_program *self, rerun_kind kind)
{
    return (kind != RERUN_MOVED || loaded_each_rank(self, move_arrays, (void *)self)) &&
           loaded_each_rank(self, spoil_arrays, (void *)self);
}

/* Calls that the runtime has no use for. Drivers have them from CUDA 11.4 on. */
#define DRIVER_CALL(gpu, symbol, parameters, ...) \
    hlo2ptx_gpu_check(                            \
        gpu, ((cuda_result(*) parameters)dlsym((gpu)->library, #symbol))(__VA_ARGS__), #symbol)

static hlo2ptx_status launch_graph(const gpu_device *gpu, cuda_graph graph, cuda_stream stream)
{
    cuda_executable executable;
    PROPAGATE(DRIVER_CALL(gpu, cuGraphInstantiateWithFlags,
                          (cuda_executable *, cuda_graph, unsigned long long), &executable, graph,
                          0));
    const hlo2ptx_status status =
        DRIVER_CALL(gpu, cuGraphLaunch, (cuda_executable, cuda_stream), executable, stream);
    DRIVER_CALL(gpu, cuGraphExecDestroy, (cuda_executable), executable);
    return status == HLO2PTX_OK ? hlo2ptx_gpu_wait(gpu, stream) : status;
}

static hlo2ptx_status capture_and_launch(const loaded_rank *own, cuda_stream stream)
{
    const gpu_device *gpu = &own->instance->gpu;
    PROPAGATE(DRIVER_CALL(gpu, cuStreamBeginCapture_v2, (cuda_stream, int), stream,
                          THREAD_LOCAL_CAPTURE));
    PROPAGATE(loaded_submit(own, stream));
    cuda_graph graph;
    PROPAGATE(DRIVER_CALL(gpu, cuStreamEndCapture, (cuda_stream, cuda_graph *), stream, &graph));
    const hlo2ptx_status status = launch_graph(gpu, graph, stream);
    DRIVER_CALL(gpu, cuGraphDestroy, (cuda_graph), graph);
    return status;
}

static hlo2ptx_status run_captured(void *context, int rank)
{
    const loaded_program *self = context;
    const gpu_device *gpu = &self->ranks[rank].instance->gpu;
    if (!dlsym(gpu->library, "cuGraphInstantiateWithFlags"))
        return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT, "--rerun needs a driver for CUDA 11.4");
    PROPAGATE(hlo2ptx_gpu_enter(gpu));
    cuda_stream stream;
    hlo2ptx_status status =
        GPU_CALL(gpu, "make a stream", create_stream, &stream, DRIVER_NON_BLOCKING, 0);
    if (status == HLO2PTX_OK) {
        status = capture_and_launch(&self->ranks[rank], stream);
        gpu->driver.destroy_stream(stream);
    }
    return hlo2ptx_gpu_leave(gpu, status);
}

bool rerun(const loaded_program *self, rerun_kind kind)
{
    return kind == RERUN_CAPTURED ? loaded_each_rank(self, run_captured, (void *)self)
                                  : loaded_run(self);
}
