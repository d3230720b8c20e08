#include "runtime/gpu.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OR_SIMULATE "or set HLO2PTX_DEVICE=sim to run on the simulator"

/* A driver keeps threads and state of its own, so it is never unmapped. */
static void *open_library(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

/* Beside the file that holds this code, or else wherever the loader looks. */
static void *open_simulator(void)
{
    static const char here = 0;
    Dl_info self;
    const char *slash = dladdr(&here, &self) ? strrchr(self.dli_fname, '/') : NULL;
    void *library = NULL;
    if (slash) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/" SIMULATOR_DRIVER, (int)(slash - self.dli_fname),
                 self.dli_fname);
        library = open_library(path);
    }
    return library ? library : open_library(SIMULATOR_DRIVER);
}

static hlo2ptx_status open_driver(gpu_device *gpu, const char *driver)
{
    const char *choice = driver ? NULL : secure_getenv("HLO2PTX_DEVICE");
    const char *advice = "check the name of the library";
    if (choice && strcmp(choice, "sim") == 0) {
        gpu->library = open_simulator();
        advice = "install " SIMULATOR_DRIVER " beside libhlo2ptx-rt, or on the library path";
    } else if (choice && *choice && strcmp(choice, "gpu") != 0) {
        return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                            "HLO2PTX_DEVICE is '%s', and must be 'gpu' or 'sim'", choice);
    } else {
        gpu->library = open_library(driver ? driver : SYSTEM_DRIVER);
        if (!driver || strcmp(driver, SYSTEM_DRIVER) == 0)
            advice = "install the NVIDIA driver, " OR_SIMULATE;
    }
    if (!gpu->library)
        return hlo2ptx_fail(HLO2PTX_NO_DRIVER, "cannot load the driver (%s): %s", dlerror(),
                            advice);
    return HLO2PTX_OK;
}

static hlo2ptx_status find_functions(gpu_device *gpu)
{
    static const struct {
        const char *symbol;
        size_t offset;
    } functions[] = {
#define X(name, symbol, parameters) {#symbol, offsetof(driver_functions, name)},
        DRIVER_FUNCTIONS(X)
#undef X
    };
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *address = dlsym(gpu->library, functions[i].symbol);
        if (!address)
            return hlo2ptx_fail(HLO2PTX_TOO_OLD, "the driver has no %s: install a newer one",
                                functions[i].symbol);
        memcpy((char *)&gpu->driver + functions[i].offset, &address, sizeof address);
    }
#define X(name, symbol, parameters) \
    gpu->driver.name = (cuda_result(*) parameters)dlsym(gpu->library, #symbol);
    CAPTURE_FUNCTIONS(X)
#undef X
    gpu->driver.encode_map = (cuda_map_encoder *)dlsym(gpu->library, "cuTensorMapEncodeTiled");
    gpu->driver.encode_im2col =
        (cuda_im2col_encoder *)dlsym(gpu->library, "cuTensorMapEncodeIm2col");
    gpu->simulator_error = (const char *(*)(void))dlsym(gpu->library, "hlo2ptx_sim_last_error");
    return HLO2PTX_OK;
}

static hlo2ptx_status count_devices(const gpu_device *gpu, int *count)
{
    const cuda_result result = gpu->driver.initialise(0);
    if (result == DRIVER_IS_A_STUB)
        return hlo2ptx_fail(HLO2PTX_NO_DRIVER,
                            SYSTEM_DRIVER " is the CUDA toolkit's stub: put the NVIDIA driver "
                                          "before it on the library path, " OR_SIMULATE);
    if (result != DRIVER_NO_DEVICE || gpu->simulator_error) { /* which has a better reason */
        PROPAGATE(hlo2ptx_gpu_check(gpu, result, "start the driver"));
        PROPAGATE(GPU_CALL(gpu, "count the devices", device_count, count));
    }
    if (*count == 0)
        return hlo2ptx_fail(HLO2PTX_NO_DEVICE, "the driver finds no GPU: check nvidia-smi and "
                                               "CUDA_VISIBLE_DEVICES, " OR_SIMULATE);
    return HLO2PTX_OK;
}

static const char ASK[] = "ask about the device";

static hlo2ptx_status open_primary_context(gpu_device *gpu)
{
    const int64_t number = gpu->options.device;
    if (number < 0 || number >= gpu->device_count)
        return hlo2ptx_fail(HLO2PTX_NO_DEVICE, "there is no device %lld: they are numbered 0 to %d",
                            (long long)number, gpu->device_count - 1);
    PROPAGATE(GPU_CALL(gpu, ASK, device, &gpu->handle, (int)number));
    cuda_context context;
    PROPAGATE(GPU_CALL(gpu, "open the device", retain_context, &context, gpu->handle));
    gpu->context = context;
    return HLO2PTX_OK;
}

static hlo2ptx_status adopt_context(gpu_device *gpu)
{
    gpu->context = gpu->options.context;
    PROPAGATE(hlo2ptx_gpu_enter(gpu));
    return hlo2ptx_gpu_leave(gpu, GPU_CALL(gpu, ASK, context_device, &gpu->handle));
}

hlo2ptx_status hlo2ptx_gpu_start(gpu_device *gpu, const hlo2ptx_options *options)
{
    *gpu = (gpu_device){.options = *options};
    PROPAGATE(open_driver(gpu, options->driver));
    PROPAGATE(find_functions(gpu));
    return count_devices(gpu, &gpu->device_count);
}

hlo2ptx_status hlo2ptx_gpu_choose(gpu_device *gpu)
{
    int major, minor;
    PROPAGATE(gpu->options.context ? adopt_context(gpu) : open_primary_context(gpu));
    PROPAGATE(GPU_CALL(gpu, ASK, device_name, gpu->name, sizeof gpu->name - 1, gpu->handle));
    PROPAGATE(GPU_CALL(gpu, ASK, device_attribute, &major, DRIVER_CAPABILITY_MAJOR, gpu->handle));
    PROPAGATE(GPU_CALL(gpu, ASK, device_attribute, &minor, DRIVER_CAPABILITY_MINOR, gpu->handle));
    gpu->capability = 10 * major + minor;
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_gpu_open(gpu_device *gpu, const hlo2ptx_options *options)
{
    PROPAGATE(hlo2ptx_gpu_start(gpu, options));
    return hlo2ptx_gpu_choose(gpu);
}

void hlo2ptx_gpu_close(gpu_device *gpu)
{
    if (gpu->context && !gpu->options.context)
        gpu->driver.release_context(gpu->handle);
    if (gpu->library)
        dlclose(gpu->library);
    *gpu = (gpu_device){0};
}

void hlo2ptx_gpu_give_up(gpu_device *gpu)
{
    gpu->is_stuck = true;
    hlo2ptx_log(&gpu->options, HLO2PTX_LOG_WARNING,
                "a collective does not end, so the instance's device memory is not freed: after a "
                "failure, abort the communicator before anything else");
}

hlo2ptx_status hlo2ptx_gpu_enter(const gpu_device *gpu)
{
    return GPU_CALL(gpu, "make the context current", push_context, gpu->context);
}

hlo2ptx_status hlo2ptx_gpu_leave(const gpu_device *gpu, hlo2ptx_status status)
{
    cuda_context ours;
    const cuda_result result = gpu->driver.pop_context(&ours);
    return status != HLO2PTX_OK ? status : hlo2ptx_gpu_check(gpu, result, "restore the context");
}

hlo2ptx_status hlo2ptx_gpu_check(const gpu_device *gpu, cuda_result result, const char *action)
{
    if (result == 0)
        return HLO2PTX_OK;
    const char *detail = gpu->simulator_error ? gpu->simulator_error() : "", *name = NULL;
    gpu->driver.error_name(result, &name);
    return hlo2ptx_fail(result == DRIVER_OUT_OF_MEMORY ? HLO2PTX_OUT_OF_MEMORY
                                                       : HLO2PTX_DEVICE_ERROR,
                        "cannot %s: %s (%u)%s%s", action, name ? name : "driver error", result,
                        *detail ? ": " : "", detail);
}

static hlo2ptx_status allocate_from_application(const hlo2ptx_options *options, void **device,
                                                size_t bytes, const char *action)
{
    void *given = options->allocate(options->user, bytes);
    if (!given)
        return hlo2ptx_fail(HLO2PTX_OUT_OF_MEMORY, "cannot %s: the options' allocator has none",
                            action);
    if (gpu_address(given) % HLO2PTX_ALIGNMENT) {
        options->deallocate(options->user, given);
        return hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT,
                            "the options' allocator gave memory that is not aligned to %d bytes",
                            HLO2PTX_ALIGNMENT);
    }
    *device = given;
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_gpu_allocate(const gpu_device *gpu, void **device, size_t bytes)
{
    *device = NULL;
    if (bytes == 0)
        return HLO2PTX_OK;
    char action[64];
    snprintf(action, sizeof action, "allocate %zu bytes of device memory", bytes);

    /* An atomic on a one-byte element touches the aligned two bytes that hold it. */
    const size_t even = bytes < SIZE_MAX ? bytes + bytes % 2 : bytes;
    if (gpu->options.allocate)
        return allocate_from_application(&gpu->options, device, even, action);
    cuda_pointer address;
    PROPAGATE(GPU_CALL(gpu, action, allocate, &address, even));
    *device = (void *)(uintptr_t)address;
    return HLO2PTX_OK;
}

cuda_result hlo2ptx_gpu_free(const gpu_device *gpu, void *device)
{
    if (!device || gpu->is_stuck)
        return 0;
    if (!gpu->options.deallocate)
        return gpu->driver.free(gpu_address(device));
    gpu->options.deallocate(gpu->options.user, device);
    return 0;
}

void hlo2ptx_gpu_unload(const gpu_device *gpu, cuda_module module)
{
    if (module && !gpu->is_stuck)
        gpu->driver.unload_module(module);
}

hlo2ptx_status hlo2ptx_gpu_upload(const gpu_device *gpu, void *device, const void *host,
                                  size_t bytes)
{
    if (bytes == 0)
        return HLO2PTX_OK;
    PROPAGATE(GPU_CALL(gpu, "copy to the device", copy_to_device, gpu_address(device), host, bytes,
                       NULL));
    return hlo2ptx_gpu_wait(gpu, NULL);
}

hlo2ptx_status hlo2ptx_gpu_download(const gpu_device *gpu, void *host, const void *device,
                                    size_t bytes, cuda_stream stream)
{
    if (bytes == 0)
        return HLO2PTX_OK;
    PROPAGATE(GPU_CALL(gpu, "copy from the device", copy_to_host, host, gpu_address(device), bytes,
                       stream));
    return hlo2ptx_gpu_wait(gpu, stream);
}

hlo2ptx_status hlo2ptx_gpu_wait(const gpu_device *gpu, cuda_stream stream)
{
    return GPU_CALL(gpu, "finish the work on the device", wait_for_stream, stream);
}

hlo2ptx_status hlo2ptx_gpu_create_event(const gpu_device *gpu, cuda_event *made)
{
    cuda_event event;
    PROPAGATE(GPU_CALL(gpu, "create an event", create_event, &event, DRIVER_UNTIMED_EVENT));
    *made = event;
    return HLO2PTX_OK;
}

void hlo2ptx_gpu_destroy_event(const gpu_device *gpu, cuda_event event)
{
    if (event)
        gpu->driver.destroy_event(event);
}
