#include "runtime/upload.h"

/* A buffer takes a millisecond to copy, which hides the cost of starting. */
enum { MOST_BUFFER_BYTES = 16 << 20, GRAIN = 256 };

static size_t in_whole_grains(size_t bytes)
{
    return (bytes + GRAIN - 1) / GRAIN * GRAIN;
}

hlo2ptx_status hlo2ptx_uploader_open(uploader *self, const gpu_device *gpu, int64_t total_bytes)
{
    *self = (uploader){.gpu = gpu, .buffer_bytes = MOST_BUFFER_BYTES};
    if (total_bytes < MOST_BUFFER_BYTES)
        self->buffer_bytes = in_whole_grains((size_t)total_bytes + 1);
    void *buffers;
    PROPAGATE(GPU_CALL(gpu, "allocate pinned memory for the weights", allocate_pinned, &buffers,
                       2 * self->buffer_bytes, 0));
    self->buffers = buffers;
    for (int i = 0; i < 2; i++)
        PROPAGATE(hlo2ptx_gpu_create_event(gpu, &self->emptied[i]));
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_uploader_close(uploader *self, hlo2ptx_status status)
{
    const gpu_device *gpu = self->gpu;
    if (status == HLO2PTX_OK)
        status = hlo2ptx_gpu_wait(gpu, NULL);
    if (status != HLO2PTX_OK)
        gpu->driver.wait_for_stream(NULL); /* which leaves the first failure's message */
    for (int i = 0; i < 2; i++)
        hlo2ptx_gpu_destroy_event(gpu, self->emptied[i]);
    if (self->buffers)
        gpu->driver.free_pinned(self->buffers);
    return status;
}

static char *start_of_room(const uploader *self)
{
    return self->buffers + (size_t)self->current * self->buffer_bytes + self->used;
}

/* An event that was never recorded counts as passed. */
hlo2ptx_status hlo2ptx_uploader_room(uploader *self, void **host, size_t *bytes)
{
    static const char ACTION[] = "copy weights to the device";
    if (self->used == self->buffer_bytes) {
        PROPAGATE(GPU_CALL(self->gpu, ACTION, record_event, self->emptied[self->current], NULL));
        self->current = !self->current;
        self->used = 0;
        PROPAGATE(GPU_CALL(self->gpu, ACTION, wait_for_event, self->emptied[self->current]));
    }
    *host = start_of_room(self);
    *bytes = self->buffer_bytes - self->used;
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_uploader_send(uploader *self, void *device, size_t bytes)
{
    const char *host = start_of_room(self);
    self->used += in_whole_grains(bytes);
    return GPU_CALL(self->gpu, "copy weights to the device", copy_to_device, gpu_address(device),
                    host, bytes, NULL);
}
