/* The GPU that the simulator stands for, and what the environment asks of it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int architecture; /* 90 for sm_90 */
    const char *name;
    int multiprocessors;
    int threads, blocks, shared_kilobytes; /* that one multiprocessor holds */
    int memory_gigabytes, cache_megabytes;
} device_model;

enum {
    MAX_BLOCK_THREADS = 1024,
    MAX_CLUSTER_BLOCKS = 16,
    MAX_PARAMETER_BYTES = 32764,
    DEFAULT_SHARED_BYTES = 48 << 10,
    CONSTANT_BANK_BYTES = 64 << 10,
    MULTIPROCESSOR_REGISTERS = 64 << 10,
    MAX_WORKERS = 64,
    MAX_DEVICES = 256,
};

extern struct settings {
    const device_model *device;
    const struct machine *machine; /* whose time is predicted, or NULL */
    int device_count;              /* all of that model */
    bool check_races, check_poison;
    bool verbose;
    int workers;
    uint64_t seed;                             /* 0 runs blocks and warps in order */
    int driver_version;                        /* 12030 for CUDA 12.3 */
    uint64_t failing_call, failing_allocation; /* how many from now, or 0 */
} settings;

/* Reads the environment. Returns NULL, or what is wrong with it. */
const char *settings_read(void);

/* After that: starts or stops predicting. Returns the same. */
const char *settings_predict(bool is_on);

/* The version that the environment asks for, or 0 if it asks for none that there is. */
int driver_version_wanted(void);
/* The newest PTX that the driver reads: 83 for 8.3. */
int newest_ptx(void);

/* The shared memory that the system keeps for each block, and the most that a block can opt for. */
int reserved_shared_bytes(void);
int max_shared_bytes(void);
