/* What libhlo2ptx-sim exports beyond the CUDA driver API. Look these up with dlsym: a driver
 * library that has them is the simulator. */
#ifndef HLO2PTX_SIM_H
#define HLO2PTX_SIM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the launches of one kernel did, summed. Device copies and fills count as the kernels
 * "(copy)" and "(fill)". Copies to and from the host do not count, nor do NCCL's calls, nor any
 * device but the first. */
typedef struct {
    const char *name;
    uint64_t launches;
    uint64_t blocks;            /* of one launch: the latest */
    uint64_t bytes_moved;       /* distinct device bytes read plus distinct bytes written */
    uint64_t accesses;          /* single lanes' loads, stores, atomics, copies on device memory */
    uint64_t bytes_requested;   /* the bytes of those accesses */
    uint64_t sectors;           /* the 32-byte sectors that each warp instruction touches */
    uint64_t shared_accesses;   /* warp instructions on shared memory */
    uint64_t bank_conflicts;    /* the passes they need beyond the fewest for their bytes */
    uint64_t warp_instructions; /* instructions executed, once per warp */
} hlo2ptx_sim_counters;

/* The counters of the `index`th kernel, in order of first launch, or NULL past the last. They
 * stay readable until the next launch or reset. */
const hlo2ptx_sim_counters *hlo2ptx_sim_kernel_counters(size_t index);
void hlo2ptx_sim_reset_counters(void);

/* A launch, device copy or fill, as HLO2PTX_SIM_PREDICT has it. None of this is measured. */
typedef struct {
    const char *name;
    const char *bound;            /* what limits it, in words */
    double start_seconds;         /* on the clock that events read */
    double seconds;               /* with the gap before it */
    double memory_bytes;          /* to and from device memory */
    double l2_bytes;              /* to and from L2 */
    double occupancy;             /* the share of a multiprocessor's warps that it fills */
    int resident_blocks;          /* that a multiprocessor can hold */
    int registers, spilled_bytes; /* of a thread */
} hlo2ptx_sim_prediction;

/* The `index`th since the counters were reset, or NULL past the last. It stays readable until the
 * next launch or reset. */
const hlo2ptx_sim_prediction *hlo2ptx_sim_predicted_launch(size_t index);
/* The name of the GPU whose time is predicted, or NULL if none's is. A program that launches a
 * kernel before it has asked is told on standard error that its results are made up. */
const char *hlo2ptx_sim_predicted_machine(void);
/* Starts predicting, for the GPU that HLO2PTX_SIM_PREDICT names or else the usual one; or with 0
 * stops. L2 is then empty. No module or device memory may be held meanwhile. Returns NULL, or why
 * it cannot. */
const char *hlo2ptx_sim_predict(int is_on);

/* How many launches have ended since the reset. Any thread may ask, even during one. */
uint64_t hlo2ptx_sim_launches(void);

/* Why the calling thread's last failed driver call failed: for a fault in a kernel, its name,
 * PTX line, block and thread. Empty if none has. */
const char *hlo2ptx_sim_last_error(void);

/* Makes the `number`th driver call from now, counted from 1, do nothing and return the CUresult
 * `code`; 0 cancels that. Returns how many calls an earlier request had yet to count. */
uint64_t hlo2ptx_sim_fail_call(uint64_t number, int code);
/* The same among the calling thread's calls alone, with CUDA_ERROR_UNKNOWN. For both, NCCL's calls
 * count too, and return ncclSystemError. */
uint64_t hlo2ptx_sim_fail_own_call(uint64_t number);
/* The same for the `number`th allocation of device or page-locked memory, which runs out. */
uint64_t hlo2ptx_sim_fail_allocation(uint64_t number);

/* The allocated bytes, modules, streams, events, graphs, communicators and holds on contexts, added
 * up. A figure that does not come back to what it was shows a leak. */
uint64_t hlo2ptx_sim_held(void);

#ifdef __cplusplus
}
#endif

#endif
