/* The driver API: allocations, copies and fills. */
#include "sim/allocation.h"
#include "sim/handle.h"
#include "sim/predict/made_up.h"
#include "sim/predict/predict.h"
#include "sim/task.h"

#include <inttypes.h>

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(address);
    REQUIRE_VALID(size, "an allocation cannot be empty");
    TRY(check_no_capture(false, __func__));
    TRY(injected_shortage());
    const allocation *made = allocation_create(size, OWNER_APPLICATION);
    if (!made)
        return refuse(CUDA_ERROR_OUT_OF_MEMORY, "there is no room for %zu bytes", size);
    *address = made->base;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_no_capture(false, __func__));
    allocation *found = allocation_at(address);
    REQUIRE_VALID(!address ||
                      (found && found->base == address && found->owner == OWNER_APPLICATION),
                  "%#" PRIx64 " is not from cuMemAlloc, or was freed already", address);
    TRY(arrivals_land(NULL, ALL_ARRIVALS));
    allocation_destroy(found);
    return CUDA_SUCCESS;
}

/* Page-locked memory follows its handle. Kernels cannot reach it. */
enum { HOST_HEADER_BYTES = 64 };

CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(memory);
    REQUIRE_VALID(flags < 8, "unknown flags for host memory");
    TRY(check_no_capture(false, __func__));
    TRY(injected_shortage());
    char *made =
        size < SIZE_MAX / 2 ? handle_create(HANDLE_HOST_MEMORY, HOST_HEADER_BYTES + size) : NULL;
    if (!made)
        return out_of_host_memory();
    *memory = memset(made + HOST_HEADER_BYTES, POISON_BYTE, size);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void **memory, size_t size)
{
    return cuMemHostAlloc(memory, size, 0);
}

CUresult cuMemFreeHost(void *memory)
{
    ENTER(NEEDS_CONTEXT);
    TRY(check_no_capture(false, __func__));
    void *made = (void *)((uintptr_t)memory - HOST_HEADER_BYTES);
    REQUIRE_VALID(!memory || handle_is(made, HANDLE_HOST_MEMORY),
                  "the memory is not from cuMemHostAlloc, or was freed already");
    if (memory)
        handle_destroy(made);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(available);
    REQUIRE_POINTER(total);
    *total = (size_t)settings.device->memory_gigabytes << 30;
    *available = *total - allocated_bytes(current_device());
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    ENTER(NEEDS_CONTEXT);
    const allocation *found = allocation_at(address);
    if (!found || address - found->base >= found->size)
        return refuse(CUDA_ERROR_NOT_FOUND, "%#" PRIx64 " is in no allocation", address);
    if (base)
        *base = found->base;
    if (size)
        *size = found->size;
    return CUDA_SUCCESS;
}

CUresult locate(device_place *found, CUdeviceptr address, size_t size)
{
    allocation *home = allocation_at(address);
    *found = (device_place){home, home ? address - home->base : 0};
    REQUIRE_VALID(home && found->offset <= home->size && size <= home->size - found->offset,
                  "the %zu bytes at %#" PRIx64 " are not all in one allocation", size, address);
    REQUIRE_VALID(!is_other_device(home->device),
                  "the %zu bytes at %#" PRIx64 " are on device %d, not on device %d", size, address,
                  home->device, current_device());
    return CUDA_SUCCESS;
}

/* A copy or a fill counts as a kernel that is perfectly coalesced. */
static void count_transfer(const char *name, uint64_t size, int passes)
{
    counters_record(name, &(hlo2ptx_sim_counters){.bytes_moved = passes * size,
                                                  .accesses = passes * round_up(size, 16) / 16,
                                                  .bytes_requested = passes * size,
                                                  .sectors = passes * round_up(size, 32) / 32});
}

/* A place that is on the host has no home. */
static CUresult locate_copy(const task *t, device_place *target, device_place *origin)
{
    const uint64_t to = t->copy.to, from = t->copy.from, size = t->copy.size;
    *target = *origin = (device_place){0};
    REQUIRE_VALID(to && from, "an end of a copy is NULL");
    if (!t->copy.to_host)
        TRY(locate(target, to, size));
    if (!t->copy.from_host)
        TRY(locate(origin, from, size));
    REQUIRE_VALID(t->copy.to_host != t->copy.from_host || to == from || to + size <= from ||
                      from + size <= to,
                  "the ranges of a copy overlap");
    return CUDA_SUCCESS;
}

static CUresult run_copy(const task *t, traffic *used)
{
    device_place target, origin;
    TRY(locate_copy(t, &target, &origin));
    const uint64_t size = t->copy.size;
    void *host_target = (void *)(uintptr_t)t->copy.to;
    const void *host_origin = (const void *)(uintptr_t)t->copy.from;
    if (target.home && origin.home) {
        if (settings.machine)
            made_up_copy(target, origin, size);
        else if (t->copy.to != t->copy.from)
            allocation_copy(target.home, target.offset, origin.home, origin.offset, size);
        count_transfer("(copy)", size, 2);
    } else if (target.home) {
        memcpy(target.home->bytes + target.offset, host_origin, size);
        allocation_define(target.home, target.offset, size);
    } else if (origin.home) {
        allocation_read(origin.home, origin.offset, size, host_target);
    } else {
        memmove(host_target, host_origin, size);
    }
    if (settings.machine)
        predict_transfer(target.home && origin.home ? "(copy)" : NULL, target, origin, size);
    if (used && target.home)
        traffic_add(used, USE_WRITE, t->copy.to, size);
    if (used && origin.home)
        traffic_add(used, USE_READ, t->copy.from, size);
    return CUDA_SUCCESS;
}

static CUresult locate_fill(const task *t, device_place *target)
{
    const uint32_t unit = t->fill.unit;
    REQUIRE_VALID(t->fill.to % unit == 0, "a fill of %u-byte values at %#" PRIx64 " is misaligned",
                  unit, t->fill.to);
    return locate(target, t->fill.to,
                  t->fill.count > SIZE_MAX / unit ? SIZE_MAX : t->fill.count * unit);
}

static CUresult run_fill(const task *t, traffic *used)
{
    device_place target;
    TRY(locate_fill(t, &target));
    const size_t size = t->fill.count * t->fill.unit;
    char *bytes = memcpy(target.home->bytes + target.offset, &t->fill.value, t->fill.unit);
    for (size_t done = t->fill.unit; done < size; done *= 2)
        memcpy(bytes + done, bytes, MIN(done, size - done));
    allocation_define(target.home, target.offset, size);
    count_transfer("(fill)", size, 1);
    if (settings.machine)
        predict_transfer("(fill)", target, (device_place){0}, size);
    if (used)
        traffic_add(used, USE_WRITE, t->fill.to, size);
    return CUDA_SUCCESS;
}

CUresult run_copy_or_fill(const task *t, traffic *used)
{
    return t->type == CU_GRAPH_NODE_TYPE_MEMCPY ? run_copy(t, used) : run_fill(t, used);
}

/* The host's addresses may lie in an allocation's window, but hardly within the allocation. */
static bool is_on_host(CUdeviceptr address)
{
    const allocation *found = allocation_at(address);
    return !found || address - found->base > found->size;
}

static CUresult read_end(const copy_end *end, uint64_t *address, bool *on_host)
{
    REQUIRE_VALID(end->type == CU_MEMORYTYPE_HOST || end->type == CU_MEMORYTYPE_DEVICE ||
                      end->type == CU_MEMORYTYPE_UNIFIED,
                  "an end of a copy has no valid memory type");
    REQUIRE_VALID(!end->level && !end->reserved, "the unused fields of a copy must be zero");
    *address = end->type == CU_MEMORYTYPE_HOST ? (uintptr_t)end->host : end->device;
    *on_host =
        end->type == CU_MEMORYTYPE_UNIFIED ? is_on_host(*address) : end->type == CU_MEMORYTYPE_HOST;
    *address += end->x + (end->y + end->z * end->height) * end->pitch;
    return CUDA_SUCCESS;
}

static CUresult check_one_row(size_t width, size_t height, size_t depth)
{
    REQUIRE_VALID(width && height && depth, "a copy or fill node cannot be empty");
    return height == 1 && depth == 1
               ? CUDA_SUCCESS
               : refuse(CUDA_ERROR_NOT_SUPPORTED, "only copies and fills of one row are simulated");
}

CUresult task_of_copy(task *made, const CUDA_MEMCPY3D *copy)
{
    TRY(check_one_row(copy->width, copy->height, copy->depth));
    *made = (task){CU_GRAPH_NODE_TYPE_MEMCPY, .copy.size = copy->width};
    TRY(read_end(&copy->to, &made->copy.to, &made->copy.to_host));
    TRY(read_end(&copy->from, &made->copy.from, &made->copy.from_host));
    device_place target, origin;
    return locate_copy(made, &target, &origin);
}

CUresult task_of_fill(task *made, const CUDA_MEMSET_NODE_PARAMS *fill)
{
    TRY(check_one_row(fill->width, fill->height, 1));
    REQUIRE_VALID(fill->unit == 1 || fill->unit == 2 || fill->unit == 4,
                  "a fill's values have 1, 2 or 4 bytes");
    *made =
        (task){CU_GRAPH_NODE_TYPE_MEMSET, .fill = {fill->to, fill->width, fill->value, fill->unit}};
    device_place target;
    return locate_fill(made, &target);
}

static CUresult submit_copy(uint64_t to, bool to_host, uint64_t from, bool from_host, size_t size,
                            CUstream stream)
{
    if (!size)
        return check_stream(stream);
    task t = {CU_GRAPH_NODE_TYPE_MEMCPY, .copy = {to, from, size, to_host, from_host}};
    device_place target, origin;
    TRY(locate_copy(&t, &target, &origin));
    return stream_submit(stream, &t);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    return submit_copy(to, false, (uintptr_t)from, true, size, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    return submit_copy((uintptr_t)to, true, from, false, size, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    return submit_copy(to, false, from, false, size, stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    return submit_copy(to, is_on_host(to), from, is_on_host(from), size, stream);
}

static CUresult submit_fill(CUdeviceptr to, uint32_t value, uint32_t unit, size_t count,
                            CUstream stream)
{
    ENTER(NEEDS_CONTEXT);
    if (!count)
        return check_stream(stream);
    task t;
    TRY(task_of_fill(&t, &(CUDA_MEMSET_NODE_PARAMS){to, 0, value, unit, count, 1}));
    return stream_submit(stream, &t);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return cuMemcpyAsync(to, from, size, NULL);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
    return cuMemcpyHtoDAsync_v2(to, from, size, NULL);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
    return cuMemcpyDtoHAsync_v2(to, from, size, NULL);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return cuMemcpyDtoDAsync_v2(to, from, size, NULL);
}

#define DEFINE_FILL(bits, type)                                                                \
    CUresult cuMemsetD##bits##Async(CUdeviceptr to, type value, size_t count, CUstream stream) \
    {                                                                                          \
        return submit_fill(to, value, sizeof value, count, stream);                            \
    }                                                                                          \
    CUresult cuMemsetD##bits##_v2(CUdeviceptr to, type value, size_t count)                    \
    {                                                                                          \
        return submit_fill(to, value, sizeof value, count, NULL);                              \
    }

DEFINE_FILL(8, unsigned char)
DEFINE_FILL(16, unsigned short)
DEFINE_FILL(32, unsigned)
