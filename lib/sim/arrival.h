/* What NCCL has received, and has yet to put in device memory. That happens as late as it legally
 * may: when something waits for the stream. Until then the target holds poison, so work that should
 * have waited reads that, and work that writes to either buffer is found out. */
#pragma once

#include "sim/driver.h"

/* It outlives its stream. The legacy stream has the serial number 0, and is blocking. */
typedef struct {
    uint64_t serial;
    bool blocking;
} stream_identity;

typedef struct {
    CUdeviceptr address;
    uint64_t bytes;
} device_range;

static inline bool ranges_overlap(device_range a, device_range b)
{
    return a.bytes && b.bytes && a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

CUresult device_write(device_range target, const char *bytes);

typedef struct {
    const void *communicator;
    const char *call;
    stream_identity stream;
    device_range source, target;
    char *bytes;   /* for the target; or, if `is_stuck`, the reason. From malloc. */
    bool is_stuck; /* it will never come, and only an abort of its communicator ends it */
} arrival;

/* These are of the current device. The first takes over the bytes, even if it fails. */
CUresult arrival_add(const arrival *added);
/* Is one still to come, before new work on the stream, that is stuck or uses any of the range? */
bool arrivals_obstruct(const stream_identity *stream, device_range range);
/* Lands those among the first `count` that work on the stream follows, or that any does for NULL.
 * One that is stuck gives CUDA_ERROR_LAUNCH_TIMEOUT, where a GPU would hang. */
CUresult arrivals_land(const stream_identity *stream, uint64_t count);

#define ALL_ARRIVALS UINT64_MAX
uint64_t arrival_count(void); /* that there have been, on all devices */

/* Those of one communicator land; or they never do, nor for NULL any other. */
CUresult arrivals_land_for(int device, const void *communicator);
void arrivals_drop(int device, const void *communicator);
