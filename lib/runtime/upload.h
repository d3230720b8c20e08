/* Copies to the device through two pinned buffers, so that one is filled while the other is copied.
 * The copies are on the default stream, and the context must be current. */
#pragma once

#include "runtime/gpu.h"

typedef struct {
    const gpu_device *gpu;
    char *buffers; /* one after the other */
    size_t buffer_bytes;
    cuda_event emptied[2];
    int current;
    size_t used; /* of that one */
} uploader;

/* Close it even if this fails. `total_bytes` only keeps the buffers from being larger than need
 * be. */
INTERNAL hlo2ptx_status hlo2ptx_uploader_open(uploader *self, const gpu_device *gpu,
                                              int64_t total_bytes);

/* Waits for the stream, and passes `status` on. */
INTERNAL hlo2ptx_status hlo2ptx_uploader_close(uploader *self, hlo2ptx_status status);

/* Gives room to fill, of a multiple of 16 bytes and not 0. */
INTERNAL hlo2ptx_status hlo2ptx_uploader_room(uploader *self, void **host, size_t *bytes);

/* Starts to copy the first bytes of that room. */
INTERNAL hlo2ptx_status hlo2ptx_uploader_send(uploader *self, void *device, size_t bytes);
