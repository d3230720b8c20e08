/* A program's weights on the device. Instances that have the same values in one context share a
 * copy. The context must be current. */
#pragma once

#include "runtime/gpu.h"

/* Uploads the rank's box of each. Takes external weights from the device's options. Gives NULL if
 * there are no bytes. */
INTERNAL hlo2ptx_status hlo2ptx_weights_acquire(const gpu_device *gpu,
                                                const hlo2ptx_program *program, int64_t rank,
                                                void **device);
INTERNAL void hlo2ptx_weights_release(const gpu_device *gpu, void *device);
