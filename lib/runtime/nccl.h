/* An NCCL library, real or simulated. */
#pragma once

#include "runtime/gpu.h"
#include "runtime/nccl_api.h"

#define SYSTEM_NCCL "libnccl.so.2"

typedef struct {
    void *library; /* NULL if it is the device's simulator */
    nccl_functions call;
    _Atomic bool is_abandoned; /* any thread may set it, to end the waits below */
} nccl_library;

/* Opens the one that the device's options name; or else the simulator's own, if that is the driver;
 * or else the system's. Close it even if this fails. */
INTERNAL hlo2ptx_status hlo2ptx_nccl_open(nccl_library *nccl, const gpu_device *gpu);
INTERNAL void hlo2ptx_nccl_close(nccl_library *nccl);

/* The status for NCCL's result. On failure the message reads "cannot ACTION: reason". */
INTERNAL hlo2ptx_status hlo2ptx_nccl_check(const nccl_library *nccl, nccl_result result,
                                           const char *action);

#define NCCL_CALL(nccl, action, function, ...) \
    hlo2ptx_nccl_check(nccl, (nccl)->call.function(__VA_ARGS__), action)

/* The same for a call that a non-blocking communicator may have left in progress: waits for it.
 * With NCCL_IN_PROGRESS for a result, it also tells of a communicator's asynchronous error. */
INTERNAL hlo2ptx_status hlo2ptx_nccl_settle(const nccl_library *nccl,
                                            nccl_communicator communicator, nccl_result result,
                                            const char *action);

/* Waits for a stream, unless one of the communicators fails, after which its work would never end.
 * The context must be current. A communicator may be NULL. */
INTERNAL hlo2ptx_status hlo2ptx_nccl_wait(const nccl_library *nccl, const gpu_device *gpu,
                                          cuda_stream stream,
                                          const nccl_communicator *communicators, int64_t count);
/* Fails if one of them has. */
INTERNAL hlo2ptx_status hlo2ptx_nccl_poll(const nccl_library *nccl,
                                          const nccl_communicator *communicators, int64_t count);
