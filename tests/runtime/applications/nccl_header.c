/* Compiles only if the runtime's declarations of NCCL are those of nccl.h. It prints the numbers
 * that the simulator has to share; or, given an argument, opens the installed library. */
#ifdef SIMULATED
#include "sim/api_nccl.h"
#else
#include <nccl.h>
#define NCCL_CONFIGURATION ncclConfig_t
#include "runtime/nccl.h"

#define X(name, theirs, value) _Static_assert((int)name == (int)theirs, #name " is not " #theirs);
NCCL_CONSTANTS(X)
#undef X

#define X(name, symbol, result, parameters)                                                 \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&symbol), result(*) parameters), \
                   #symbol " has another type");
NCCL_FUNCTIONS(X)
#undef X

#define NCCL_CONFIG_MAGIC ((ncclConfig_t)NCCL_CONFIG_INITIALIZER).magic
#endif

#include <stdio.h>

#define SHOW(number) printf("line %d: %lld\n", __LINE__, (long long)(number));
#define SHOW_FOUR(a, b, c, d) SHOW(a) SHOW(b) SHOW(c) SHOW(d)

int main(int count, char **words)
{
#ifndef SIMULATED
    if (count > 1) {
        nccl_library nccl;
        int size;
        if (hlo2ptx_nccl_open(&nccl, &(gpu_device){0}) == HLO2PTX_OK)
            NCCL_CALL(&nccl, "ask", size, NULL, &size);
        return puts(hlo2ptx_last_error()) < 0;
    }
#endif
    SHOW_FOUR(ncclSuccess, ncclUnhandledCudaError, ncclSystemError, ncclInternalError)
    SHOW_FOUR(ncclInvalidArgument, ncclInvalidUsage, ncclRemoteError, ncclInProgress)
    SHOW_FOUR(ncclInt8, ncclUint8, ncclInt32, ncclUint32)
    SHOW_FOUR(ncclInt64, ncclUint64, ncclFloat16, ncclFloat32)
    SHOW_FOUR(ncclFloat64, ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2)
    SHOW_FOUR(ncclSum, ncclProd, ncclMax, ncclMin)
    SHOW_FOUR(ncclAvg, NCCL_SPLIT_NOCOLOR, NCCL_CONFIG_MAGIC, sizeof(ncclUniqueId))
    SHOW(offsetof(ncclConfig_t, magic))
    SHOW(offsetof(ncclConfig_t, blocking))
    return 0;
}
