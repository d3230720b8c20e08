/* A program's weights on the device. Instances that have the same values in one context share a
 * copy. The context must be current. */
#pragma once

#include "runtime/abi.h"
#include "runtime/gpu.h"

/* Prepares them from the rank's shard of each. Takes external weights from the device's options.
 * Gives NULL if there are no bytes. */
INTERNAL hlo2ptx_status hlo2ptx_weights_acquire(const gpu_device *gpu,
                                                const hlo2ptx_program *program,
                                                const hlo2ptx_preparation *preparation,
                                                int64_t rank, void **device);
INTERNAL void hlo2ptx_weights_release(const gpu_device *gpu, void *device);
