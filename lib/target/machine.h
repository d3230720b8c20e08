/* What a card has. These are round figures from data sheets and published measurements, from which
 * lib/cost ranks choices. No result depends on them, and no kernel relies on them to run. */
#pragma once

typedef struct {
    const char *name;
    int multiprocessors;
    double bytes_per_second;      /* of device memory */
    double operations_per_second; /* lane instructions */

    /* Multiply-adds of 16-bit floats on the tensor cores, by each instruction that we use there. */
    double mma_per_second, wgmma_per_second;
} gpu_machine;

extern const gpu_machine machine_t4, machine_a100, machine_rtx3090, machine_orin, machine_rtx4090,
    machine_h100, machine_b200, machine_thor, machine_rtx5090, machine_spark;
