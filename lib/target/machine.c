#include "target/machine.h"

const gpu_machine machine_t4 = {.name = "T4",
                                .multiprocessors = 40,
                                .bytes_per_second = 0.32e12,
                                .operations_per_second = 4e12};

const gpu_machine machine_a100 = {.name = "A100",
                                  .multiprocessors = 108,
                                  .bytes_per_second = 2.0e12,
                                  .operations_per_second = 10e12,
                                  .mma_per_second = 156e12};

const gpu_machine machine_rtx3090 = {.name = "RTX 3090",
                                     .multiprocessors = 82,
                                     .bytes_per_second = 0.94e12,
                                     .operations_per_second = 17e12,
                                     .mma_per_second = 35e12};

const gpu_machine machine_orin = {.name = "Jetson Orin",
                                  .multiprocessors = 16,
                                  .bytes_per_second = 0.2e12,
                                  .operations_per_second = 2.6e12,
                                  .mma_per_second = 21e12};

const gpu_machine machine_rtx4090 = {.name = "RTX 4090",
                                     .multiprocessors = 128,
                                     .bytes_per_second = 1.0e12,
                                     .operations_per_second = 41e12,
                                     .mma_per_second = 82e12};

const gpu_machine machine_h100 = {.name = "H100 SXM",
                                  .multiprocessors = 132,
                                  .bytes_per_second = 3.0e12,
                                  .operations_per_second = 30e12,
                                  .mma_per_second = 279e12,
                                  .wgmma_per_second = 450e12};

const gpu_machine machine_b200 = {.name = "B200",
                                  .multiprocessors = 148,
                                  .bytes_per_second = 7.0e12,
                                  .operations_per_second = 37e12,
                                  .mma_per_second = 500e12};

const gpu_machine machine_thor = {.name = "Jetson Thor",
                                  .multiprocessors = 20,
                                  .bytes_per_second = 0.27e12,
                                  .operations_per_second = 4e12,
                                  .mma_per_second = 30e12};

const gpu_machine machine_rtx5090 = {.name = "RTX 5090",
                                     .multiprocessors = 170,
                                     .bytes_per_second = 1.8e12,
                                     .operations_per_second = 52e12,
                                     .mma_per_second = 105e12};

const gpu_machine machine_spark = {.name = "DGX Spark",
                                   .multiprocessors = 48,
                                   .bytes_per_second = 0.27e12,
                                   .operations_per_second = 15e12,
                                   .mma_per_second = 30e12};
