/* What a card has. These are round figures from data sheets and published measurements, from which
 * lib/cost ranks choices. No result depends on them, and no kernel relies on them to run. */
#pragma once

typedef struct {
    const char *name;
    int multiprocessors;
    int resident_threads, resident_shared_bytes; /* the most on one multiprocessor */
    double cycle_seconds;

    double bytes_per_second;                    /* of device memory */
    double cache_bytes, cache_bytes_per_second; /* of L2 */
    double operations_per_second;               /* lane instructions, as mixed code sustains them */
    double f64_per_second;                      /* likewise */

    /* Multiply-adds of 16-bit floats on the tensor cores, by mma.sync and by wgmma or tcgen05. */
    double mma_per_second, wgmma_per_second;
    double f64_mma_per_second; /* and of f64 */

    double load_seconds;   /* from asking device memory for a value to having it */
    double launch_seconds; /* from the end of a kernel to the start of the next, in a graph */
} gpu_machine;

extern const gpu_machine machine_t4, machine_a100, machine_rtx3090, machine_orin, machine_rtx4090,
    machine_h100, machine_b200, machine_thor, machine_rtx5090, machine_spark;
