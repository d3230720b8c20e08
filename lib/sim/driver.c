/* The driver API: initialisation, errors, the devices and their contexts. */
#include "sim/driver.h"

#include "sim/allocation.h"
#include "sim/arrival.h"
#include "sim/machine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_CONTEXT_DEPTH = 1024 };

struct context contexts[MAX_DEVICES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialized;

static _Thread_local char last_error[MESSAGE_BYTES];
static _Thread_local uint8_t context_stack[MAX_CONTEXT_DEPTH]; /* of devices */
static _Thread_local int context_depth;

int driver_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void driver_unlock(UNUSED int *held)
{
    pthread_mutex_unlock(&lock);
}

CUresult refuse(CUresult code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    if (settings.verbose)
        fprintf(stderr, "hlo2ptx-sim: %s\n", last_error);
    return code;
}

const char *hlo2ptx_sim_last_error(void)
{
    return last_error;
}

int current_device(void)
{
    return context_depth ? context_stack[context_depth - 1] : 0;
}

bool is_other_device(int device)
{
    return context_depth && device != current_device();
}

CUresult check_owner(int device, const char *what)
{
    return is_other_device(device)
               ? refuse(CUDA_ERROR_INVALID_HANDLE, "the %s belongs to device %d, not to device %d",
                        what, device, current_device())
               : CUDA_SUCCESS;
}

CUresult spoil_context(CUresult code, const char *reason)
{
    struct context *context = &contexts[current_device()];
    free(context->fault_reason);
    context->fault_reason = strdup(reason);
    context->fault = code;
    return refuse(code, "%s", reason);
}

CUresult out_of_host_memory(void)
{
    return refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
}

CUresult check_version(int since, const char *call)
{
    return settings.driver_version >= since
               ? CUDA_SUCCESS
               : refuse(CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER, "%s needs a driver for CUDA %d.%d",
                        call, since / 1000, since % 1000 / 10);
}

CUresult driver_check(requirement needed)
{
    if (!initialized)
        return refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    TRY(injected_failure());
    return needed == NEEDS_CONTEXT ? check_current_context() : CUDA_SUCCESS;
}

CUresult check_current_context(void)
{
    if (!context_depth)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
    const struct context *context = &contexts[current_device()];
    if (!context->retained)
        return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
    return context->fault
               ? refuse(context->fault, "%s", context->fault_reason ? context->fault_reason : "")
               : CUDA_SUCCESS;
}

CUresult driver_start(void)
{
    const char *problem = initialized ? NULL : settings_read();
    if (problem)
        return refuse(CUDA_ERROR_NO_DEVICE, "%s", problem);
    initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    HOLD_DRIVER_LOCK;
    REQUIRE_VALID(!flags, "cuInit takes no flags");
    return driver_start();
}

CUresult cuDriverGetVersion(int *version)
{
    REQUIRE_POINTER(version);
    HOLD_DRIVER_LOCK;
    *version = initialized ? settings.driver_version : driver_version_wanted();
    return CUDA_SUCCESS;
}

static CUresult describe(CUresult error, const char **answer, bool by_name)
{
    REQUIRE_POINTER(answer);
    switch (error) {
    case CUDA_SUCCESS: *answer = by_name ? "CUDA_SUCCESS" : "no error"; break;
#define X(name, code, text) \
    case code: *answer = by_name ? "CUDA_ERROR_" #name : text; break;
        CUDA_ERRORS(X)
#undef X
    default: *answer = NULL;
    }
    return *answer ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    return describe(error, name, true);
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    return describe(error, text, false);
}

static CUresult check_device(CUdevice device)
{
    return device < 0 || device >= settings.device_count
               ? refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device)
               : CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(device);
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(count);
    *count = settings.device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_VALID(name && size > 0, "there is no room for the device's name");
    TRY(check_device(device));
    snprintf(name, size, "Simulated %s", settings.device->name);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(bytes);
    TRY(check_device(device));
    *bytes = (size_t)settings.device->memory_gigabytes << 30;
    return CUDA_SUCCESS;
}

/* Numbered as CUdevice_attribute is. A feature that is not listed is absent. */
static int device_attribute(const device_model *device, int attribute)
{
    switch (attribute) {
    case 1: /* threads of a block, and its x and y */
    case 2:
    case 3: return MAX_BLOCK_THREADS;
    case 4: return 64;
    case 5: return INT32_MAX; /* the grid's x, y and z */
    case 6:
    case 7: return UINT16_MAX;
    case 8: return DEFAULT_SHARED_BYTES;
    case 9: return CONSTANT_BANK_BYTES;
    case 10: return WARP_SIZE;
    case 12:
    case 82: return MULTIPROCESSOR_REGISTERS;
    case 16: return device->multiprocessors;
    case 38: return device->cache_megabytes << 20;
    case 39: return device->threads;
    case 41: return 1; /* unified addressing */
    case 75: return device->architecture / 10;
    case 76: return device->architecture % 10;
    case 81: return device->shared_kilobytes << 10;
    case 95: return 1; /* cooperative launch */
    case 97: return max_shared_bytes();
    case 106: return device->blocks;
    case 111: return reserved_shared_bytes();
    case 120: /* clusters, and tensor maps */
    case 127: return device->architecture >= 90;
    default: return 0;
    }
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(value);
    REQUIRE_VALID(attribute > 0 && attribute < 148, "there is no device attribute %d", attribute);
    TRY(check_device(device));
    *value = device_attribute(settings.device, attribute);
    return CUDA_SUCCESS;
}

static void reset(int device)
{
    struct context *context = &contexts[device];
    for (module *each = context->modules, *next; each; each = next) {
        next = each->next;
        module_unload(each);
    }
    arrivals_drop(device, NULL);
    streams_destroy_all(device);
    graphs_destroy_all(device);
    allocations_destroy_all(device);
    launch_release_memory();
    free(context->fault_reason);
    *context = (struct context){.retained = context->retained};
}

void context_release(int device)
{
    if (contexts[device].retained && !--contexts[device].retained)
        reset(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(context);
    TRY(check_device(device));
    contexts[device].retained++;
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    ENTER(NEEDS_INITIALIZATION);
    TRY(check_device(device));
    if (!contexts[device].retained)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the primary context has not been retained");
    context_release(device);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    ENTER(NEEDS_INITIALIZATION);
    TRY(check_device(device));
    reset(device);
    return CUDA_SUCCESS;
}

CUresult check_context(CUcontext context)
{
    const uintptr_t offset = (uintptr_t)context - (uintptr_t)contexts;
    return offset % sizeof *context == 0 && offset / sizeof *context < (size_t)settings.device_count
               ? CUDA_SUCCESS
               : refuse(CUDA_ERROR_INVALID_CONTEXT, "there is no such context");
}

CUresult check_context_or_current(CUcontext context)
{
    return context ? check_context(context) : driver_check(NEEDS_CONTEXT);
}

CUresult context_push(int device)
{
    if (context_depth == MAX_CONTEXT_DEPTH)
        return refuse(CUDA_ERROR_OUT_OF_MEMORY, "the thread's stack of contexts is full");
    context_stack[context_depth++] = device;
    return CUDA_SUCCESS;
}

void context_pop(void)
{
    context_depth = MAX(context_depth - 1, 0);
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(context);
    TRY(check_context(context));
    return context_push(context - contexts);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    ENTER(NEEDS_INITIALIZATION);
    if (!context_depth)
        return driver_check(NEEDS_CONTEXT);
    if (context)
        *context = &contexts[current_device()];
    context_pop();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER(NEEDS_INITIALIZATION);
    if (context)
        TRY(check_context(context));
    context_pop();
    return context ? context_push(context - contexts) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER(NEEDS_INITIALIZATION);
    REQUIRE_POINTER(context);
    *context = context_depth ? &contexts[current_device()] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(device);
    *device = current_device();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    ENTER(NEEDS_CONTEXT);
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_no_capture(true, __func__));
    return streams_drain_all();
}
