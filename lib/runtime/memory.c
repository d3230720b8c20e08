/* Device memory for applications that do not use CUDA themselves. */
#include "runtime/communicators.h"

static hlo2ptx_status enter(const hlo2ptx_instance *instance, bool has_pointers, const char *caller)
{
    if (!instance || !has_pointers)
        return report_for(instance,
                          hlo2ptx_fail(HLO2PTX_INVALID_ARGUMENT, "%s was given NULL", caller));
    return report_for(instance, hlo2ptx_gpu_enter(&instance->gpu));
}

static hlo2ptx_status leave(const hlo2ptx_instance *instance, hlo2ptx_status status)
{
    return report_for(instance, hlo2ptx_gpu_leave(&instance->gpu, status));
}

/* For a call that waits for the stream. If it fails, it has left again. */
static hlo2ptx_status enter_after(const hlo2ptx_instance *instance, void *stream, bool has_pointers,
                                  const char *caller)
{
    PROPAGATE(enter(instance, has_pointers, caller));
    const hlo2ptx_status status = hlo2ptx_communicators_watch(instance, stream);
    return status == HLO2PTX_OK ? status : leave(instance, status);
}

static hlo2ptx_status leave_after_wait(hlo2ptx_instance *instance, void *stream,
                                       hlo2ptx_status status)
{
    return leave(instance, status == HLO2PTX_OK ? hlo2ptx_report_traps(instance, stream) : status);
}

hlo2ptx_status hlo2ptx_allocate(hlo2ptx_instance *instance, void **device, size_t bytes)
{
    if (device)
        *device = NULL;
    PROPAGATE(enter(instance, device, __func__));
    const hlo2ptx_status status =
        leave(instance, hlo2ptx_gpu_allocate(&instance->gpu, device, bytes));
    if (status != HLO2PTX_OK) {
        hlo2ptx_gpu_free(&instance->gpu, *device);
        *device = NULL;
    }
    return status;
}

hlo2ptx_status hlo2ptx_free(hlo2ptx_instance *instance, void *device)
{
    if (!device)
        return HLO2PTX_OK;
    PROPAGATE(enter(instance, true, __func__));
    const gpu_device *gpu = &instance->gpu;
    hlo2ptx_status status = hlo2ptx_communicators_allow_free(instance);
    if (status == HLO2PTX_OK)
        status = hlo2ptx_gpu_check(gpu, hlo2ptx_gpu_free(gpu, device), "free device memory");
    return leave(instance, status);
}

hlo2ptx_status hlo2ptx_copy_to_device(hlo2ptx_instance *instance, void *device, const void *host,
                                      size_t bytes)
{
    PROPAGATE(enter_after(instance, NULL, bytes == 0 || (device && host), __func__));
    return leave(instance, hlo2ptx_gpu_upload(&instance->gpu, device, host, bytes));
}

hlo2ptx_status hlo2ptx_copy_to_host(hlo2ptx_instance *instance, void *host, const void *device,
                                    size_t bytes)
{
    PROPAGATE(enter_after(instance, NULL, bytes == 0 || (device && host), __func__));
    return leave_after_wait(instance, NULL,
                            hlo2ptx_gpu_download(&instance->gpu, host, device, bytes, NULL));
}

hlo2ptx_status hlo2ptx_synchronize(hlo2ptx_instance *instance, void *stream)
{
    PROPAGATE(enter_after(instance, stream, true, __func__));
    return leave_after_wait(instance, stream, hlo2ptx_gpu_wait(&instance->gpu, stream));
}
