/* The driver API: modules and their functions. */
#include "sim/arrival.h"
#include "sim/machine.h"
#include "sim/predict/probes.h"

#include <stdio.h>

/* Fills a log that the options ask for, and sets its size to the length. */
static void write_log(unsigned count, const int *options, void **values, int wanted,
                      const char *text)
{
    char *buffer = NULL;
    for (unsigned i = 0; i < count; i++)
        buffer = options[i] == wanted ? values[i] : buffer;
    for (unsigned i = 0; buffer && i < count; i++) {
        const unsigned size = (uintptr_t)values[i];
        if (options[i] == wanted + 1 && size) {
            snprintf(buffer, size, "%s", text);
            values[i] = (void *)(uintptr_t)strlen(buffer);
        }
    }
}

CUresult cuModuleLoadDataEx(CUmodule *loaded, const void *image, unsigned option_count,
                            int *options, void **values)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(loaded);
    REQUIRE_POINTER(image);
    REQUIRE_VALID(!option_count || (options && values), "the options are NULL");
    if (!strncmp(image, "\177ELF", 4) || !strncmp(image, "\x50\xed\x55\xba", 4))
        return refuse(CUDA_ERROR_NO_BINARY_FOR_GPU,
                      "the simulator runs PTX text, not machine code");
    char log[MESSAGE_BYTES];
    CUresult result = module_load(loaded, image, log, sizeof log);
    if (!result && settings.machine && (result = probes_install(*loaded, image))) {
        snprintf(log, sizeof log, "%s", hlo2ptx_sim_last_error());
        module_unload(*loaded);
        *loaded = NULL;
    }
    write_log(option_count, options, values, CU_JIT_INFO_LOG_BUFFER, "");
    write_log(option_count, options, values, CU_JIT_ERROR_LOG_BUFFER, result ? log : "");
    if (result)
        return refuse(result, "%s", log);
    const int device = (*loaded)->device = current_device();
    (*loaded)->next = contexts[device].modules;
    contexts[device].modules = *loaded;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *loaded, const void *image)
{
    return cuModuleLoadDataEx(loaded, image, 0, NULL, NULL);
}

static CUresult find_module(CUmodule wanted, module ***link)
{
    for (*link = &contexts[current_device()].modules; **link; *link = &(**link)->next)
        if (**link == wanted)
            return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_HANDLE, "the current context has no such module");
}

CUresult check_function(const kernel *wanted)
{
    for (int tried = 0; tried < settings.device_count; tried++) {
        const struct context *context =
            &contexts[(current_device() + tried) % settings.device_count];
        for (const module *m = context->modules; m; m = m->next)
            for (int i = 0; i < m->kernels.count; i++)
                if (m->kernels.items[i] == wanted)
                    return CUDA_SUCCESS;
    }
    return refuse(CUDA_ERROR_INVALID_HANDLE, "there is no such function");
}

CUresult cuModuleUnload(CUmodule loaded)
{
    ENTER(NEEDS_CONTEXT);
    module **link;
    TRY(find_module(loaded, &link));
    TRY(arrivals_land(NULL, ALL_ARRIVALS));
    *link = loaded->next;
    module_unload(loaded);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule loaded, const char *name)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(found);
    REQUIRE_POINTER(name);
    module **link;
    TRY(find_module(loaded, &link));
    for (int i = 0; i < loaded->kernels.count; i++) {
        if (!strcmp(loaded->kernels.items[i]->name, name)) {
            *found = loaded->kernels.items[i];
            return CUDA_SUCCESS;
        }
    }
    return refuse(CUDA_ERROR_NOT_FOUND, "the module has no kernel '%s'", name);
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule loaded, const char *name)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(name);
    module **link;
    TRY(find_module(loaded, &link));
    for (int i = 0; i < loaded->variables.count; i++) {
        const device_variable *variable = &loaded->variables.items[i];
        if (strcmp(variable->name, name))
            continue;
        if (address)
            *address = variable->address;
        if (size)
            *size = variable->size;
        return CUDA_SUCCESS;
    }
    return refuse(CUDA_ERROR_NOT_FOUND, "the module has no variable '%s'", name);
}

CUresult cuFuncLoad(CUfunction entry)
{
    ENTER_SINCE(12040, NEEDS_CONTEXT);
    return check_function(entry);
}

CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction entry)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(value);
    TRY(check_function(entry));
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = entry->max_threads; break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = entry->static_shared_bytes; break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
        *value = entry->registers ? entry->registers : entry->max_registers;
        break;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: *value = entry->entry->frame_bytes; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        *value = entry->dynamic_shared_limit;
        break;
    default: return refuse(CUDA_ERROR_NOT_SUPPORTED, "attribute %d is not simulated", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction entry, int attribute, int value)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_function(entry));
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
        const int room = max_shared_bytes() - entry->static_shared_bytes;
        REQUIRE_VALID(value >= 0 && value <= room,
                      "kernel %s can have %d bytes of dynamic shared memory on this device, not %d",
                      entry->name, room, value);
        entry->dynamic_shared_limit = value;
    } else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
        entry->large_clusters = value;
    } else {
        REQUIRE_VALID(attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT &&
                          value >= -1 && value <= 100,
                      "attribute %d cannot be set to %d", attribute, value);
    }
    return CUDA_SUCCESS;
}
