#include "runtime/nccl.h"

#include <dlfcn.h>
#include <sched.h>
#include <string.h>

/* A communicator means nothing to another copy of NCCL, so the application's comes first. If that
 * is not among the global symbols, the loader still finds it by its name. */
static void *open_library(const char *name)
{
    if (!name && !dlsym(RTLD_DEFAULT, "ncclCommInitAll"))
        name = SYSTEM_NCCL;
    return dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

hlo2ptx_status hlo2ptx_nccl_open(nccl_library *nccl, const gpu_device *gpu)
{
    static const struct {
        const char *symbol;
        size_t offset;
    } functions[] = {
#define X(name, symbol, result, parameters) {#symbol, offsetof(nccl_functions, name)},
        NCCL_FUNCTIONS(X)
#undef X
    };
    const char *name = gpu->options.nccl;
    *nccl = (nccl_library){0};
    if ((name || !gpu->simulator_error) && !(nccl->library = open_library(name)))
        return hlo2ptx_fail(HLO2PTX_NO_NCCL, "cannot load NCCL (%s): %s", dlerror(),
                            name ? "check the name of the library"
                                 : "install NCCL 2.18 or later, or put it on the library path");
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *address = dlsym(nccl->library ? nccl->library : gpu->library, functions[i].symbol);
        if (!address)
            return hlo2ptx_fail(HLO2PTX_NO_NCCL, "%s has no %s: install NCCL 2.18 or later",
                                name ? name : "this NCCL", functions[i].symbol);
        memcpy((char *)&nccl->call + functions[i].offset, &address, sizeof address);
    }
    return HLO2PTX_OK;
}

void hlo2ptx_nccl_close(nccl_library *nccl)
{
    if (nccl->library)
        dlclose(nccl->library);
    *nccl = (nccl_library){0};
}

hlo2ptx_status hlo2ptx_nccl_check(const nccl_library *nccl, nccl_result result, const char *action)
{
    if (result == 0)
        return HLO2PTX_OK;
    const char *detail = nccl->call.last_error(NULL);
    const bool has_detail = detail && *detail;
    return hlo2ptx_fail(HLO2PTX_NCCL_ERROR, "cannot %s: NCCL error %u, %s%s%s", action, result,
                        nccl->call.error_text(result), has_detail ? ": " : "",
                        has_detail ? detail : "");
}

hlo2ptx_status hlo2ptx_nccl_settle(const nccl_library *nccl, nccl_communicator communicator,
                                   nccl_result result, const char *action)
{
    while (result == NCCL_IN_PROGRESS) {
        if (nccl->is_abandoned)
            return hlo2ptx_fail(HLO2PTX_NCCL_ERROR, "cannot %s: the instance was abandoned",
                                action);
        PROPAGATE(NCCL_CALL(nccl, action, state, communicator, &result));
        if (result == NCCL_IN_PROGRESS)
            sched_yield();
    }
    return hlo2ptx_nccl_check(nccl, result, action);
}

hlo2ptx_status hlo2ptx_nccl_poll(const nccl_library *nccl, const nccl_communicator *communicators,
                                 int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (communicators[i])
            PROPAGATE(hlo2ptx_nccl_settle(nccl, communicators[i], NCCL_IN_PROGRESS,
                                          "finish a collective"));
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_nccl_wait(const nccl_library *nccl, const gpu_device *gpu,
                                 cuda_stream stream, const nccl_communicator *communicators,
                                 int64_t count)
{
    for (;; sched_yield()) {
        const cuda_result result = gpu->driver.query_stream(stream);
        if (result != DRIVER_NOT_READY)
            PROPAGATE(hlo2ptx_gpu_check(gpu, result, "finish the work on the device"));
        PROPAGATE(hlo2ptx_nccl_poll(nccl, communicators, count));
        if (result != DRIVER_NOT_READY)
            return HLO2PTX_OK;
    }
}
