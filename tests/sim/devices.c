/* Several devices, each with a context, memory and faults of its own. */
#include "tests/sim/device.h"

#include <stdlib.h>

static const char store[] = "st.global.u32 [%outt], %t;";

/* Leaves the first current. */
static void open_two(CUcontext contexts[2])
{
    setenv("HLO2PTX_SIM_DEVICES", "2", true);
    contexts[0] = open_device();
    OK(cuDevicePrimaryCtxRetain(&contexts[1], 1));
}

TEST(the_number_of_devices_comes_from_the_environment)
{
    setenv("HLO2PTX_SIM_DEVICES", "257", true);
    REFUSED(cuInit(0), NO_DEVICE, "from 1 to 256");
    setenv("HLO2PTX_SIM_DEVICES", "256", true);
    int count;
    CUdevice device;
    CUcontext first = open_device(), last, popped;
    OK(cuDeviceGetCount(&count));
    ck_assert_int_eq(count, 256);
    REFUSED(cuDeviceGet(&device, 256), INVALID_DEVICE, "no device 256");
    OK(cuDevicePrimaryCtxRetain(&last, 255));
    OK(cuCtxPushCurrent_v2(last));
    OK(cuCtxGetDevice(&device));
    OK(cuCtxPopCurrent_v2(&popped));
    ck_assert(device == 255 && popped == last && last != first);
    OK(cuCtxGetCurrent(&popped));
    ck_assert_ptr_eq(popped, first);
}

TEST(what_belongs_to_one_device_is_refused_on_another)
{
    CUcontext contexts[2];
    open_two(contexts);
    CUfunction kernel = load_kernel(store);
    const CUdeviceptr memory = upload_zeros(128);
    CUstream stream;
    CUevent event;
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamCreate(&stream, 0));
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, stream));
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));

    OK(cuCtxSetCurrent(contexts[1]));
    const CUdeviceptr own = upload_zeros(128);
    REFUSED(LAUNCH(kernel, .out = own), INVALID_HANDLE, "kernel belongs to device 0");
    REFUSED(cuMemsetD8Async(own, 0, 4, stream), INVALID_HANDLE, "stream belongs to device 0");
    REFUSED(cuEventRecord(event, NULL), INVALID_HANDLE, "event belongs to device 0");
    REFUSED(cuGraphLaunch(executable, NULL), INVALID_HANDLE, "graph belongs to device 0");
    REFUSED(cuMemcpyDtoD_v2(own, memory, 4), INVALID_VALUE, "on device 0, not on device 1");
    OK(cuStreamWaitEvent(NULL, event, 0));
    REFUSED(LAUNCH(load_kernel(store), .out = memory), ILLEGAL_ADDRESS, "which is on device 0");
}

TEST(a_fault_a_reset_and_a_capture_stay_on_their_device)
{
    CUcontext contexts[2];
    open_two(contexts);
    CUfunction kernel = load_kernel(store);
    const CUdeviceptr memory = upload_zeros(128);
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamBeginCapture_v2(stream, 2));
    OK(LAUNCH(kernel, .out = memory, .stream = stream));

    OK(cuCtxPushCurrent_v2(contexts[1]));
    OK(cuCtxSynchronize());
    REFUSED(LAUNCH(load_kernel(store), .out = upload_zeros(4)), ILLEGAL_ADDRESS, "out of bounds");
    OK(cuCtxPopCurrent_v2(NULL));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuDevicePrimaryCtxRelease_v2(1));
    OK(cuGraphLaunch(executable, stream));
    ck_assert_int_eq(read_word(memory, 31), 31);
    ck_assert_int_eq(hlo2ptx_sim_launches(), 1); /* only the first device counts */
}
