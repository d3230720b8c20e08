/* How a load learns its rank, and how the ranks' loads come to succeed or fail together.
 *
 * A rank that failed alone would leave the others waiting for it in NCCL. So all that the handshake
 * needs is made before anything else that might fail, on the communicator's own device, and every
 * rank answers it, whatever became of its load. */
#pragma once

#include "runtime/abi.h"
#include "runtime/nccl.h"

typedef struct {
    int64_t rank; /* -1 if the program does not need it, and the options do not say */
    gpu_device gpu;
    nccl_library nccl;
    void *answers; /* on the device; NULL if there will be no handshake */
    bool is_stuck; /* it has failed, and left work on the device that may never end */
} handshake;

/* Finish it even if this fails. */
INTERNAL hlo2ptx_status hlo2ptx_handshake_begin(handshake *call, const hlo2ptx_program *program,
                                                const hlo2ptx_options *options);

/* Passes on the load's status if that is a failure. Otherwise it fails if another rank's has, or if
 * their fingerprints differ. */
INTERNAL hlo2ptx_status hlo2ptx_handshake_finish(handshake *call, hlo2ptx_status status,
                                                 uint64_t fingerprint);
