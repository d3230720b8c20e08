/* Makes the prepared weights of one rank on the device, a piece at a time. The context must be
 * current. */
#pragma once

#include "runtime/abi.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/gpu.h"

typedef struct {
    const gpu_device *gpu;
    const hlo2ptx_program *program;
    const hlo2ptx_preparation *preparation;
    int64_t rank;
    const checkpoint_tensor *tensors; /* the whole of each of the program's weights */
} weight_source;

/* XXH3-128 of all that goes to the device, and so of the values once they have their types. */
typedef struct {
    uint64_t low, high;
} weights_hash;

/* Fills the `preparation->bytes` at `device`, and gives the hash. Either may be NULL. */
INTERNAL hlo2ptx_status hlo2ptx_prepare(const weight_source *from, void *device,
                                        weights_hash *hash);
