/* What lets an application's tests try its handling of a failing driver. */
#include "sim/allocation.h"
#include "sim/counters.h"
#include "sim/driver.h"
#include "sim/handle.h"
#include "sim/settings.h"

static CUresult injected = CUDA_ERROR_UNKNOWN;
static _Thread_local uint64_t failing_own_call;

uint64_t hlo2ptx_sim_fail_call(uint64_t number, int code)
{
    HOLD_DRIVER_LOCK;
    const uint64_t left = settings.failing_call;
    settings.failing_call = number;
    injected = (CUresult)code;
    return left;
}

uint64_t hlo2ptx_sim_fail_own_call(uint64_t number)
{
    const uint64_t left = failing_own_call;
    failing_own_call = number;
    return left;
}

uint64_t hlo2ptx_sim_fail_allocation(uint64_t number)
{
    HOLD_DRIVER_LOCK;
    const uint64_t left = settings.failing_allocation;
    settings.failing_allocation = number;
    return left;
}

static CUresult count_down(uint64_t *left, CUresult code)
{
    return *left && --*left == 0 ? refuse(code, "this failure was injected") : CUDA_SUCCESS;
}

CUresult injected_failure(void)
{
    TRY(count_down(&failing_own_call, CUDA_ERROR_UNKNOWN));
    return count_down(&settings.failing_call, injected);
}

CUresult injected_shortage(void)
{
    return count_down(&settings.failing_allocation, CUDA_ERROR_OUT_OF_MEMORY);
}

uint64_t hlo2ptx_sim_held(void)
{
    HOLD_DRIVER_LOCK;
    uint64_t held = handle_count();
    for (int device = 0; device < settings.device_count; device++) {
        held += (uint64_t)contexts[device].retained + allocated_bytes(device);
        for (const module *each = contexts[device].modules; each; each = each->next)
            held++;
    }
    return held;
}
