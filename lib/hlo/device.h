/* The GPUs that we compile for: their limits, and round figures for the cost model. */
#pragma once

#include <stdbool.h>

enum { WARP_SIZE = 32, WIDEST_ACCESS_BYTES = 16, MAX_BLOCK_THREADS = 1024 };

typedef struct {
    int rows, columns;
} tile_size;

typedef struct {
    const char *architecture; /* as --arch spells it */
    int capability;           /* 90 for sm_90 and sm_90a */
    bool is_specific;         /* an "a" target, whose code no later GPU runs */
    int block_shared_bytes;   /* the most that a block may have, on every GPU that runs the code */
    int multiprocessors;      /* this and the rest are of a typical GPU of the architecture */
    double bytes_per_second;
    double operations_per_second; /* lane instructions */
    double products_per_second;   /* 16-bit multiply-adds on tensor cores, where we use them */

    tile_size forced_tile; /* for matrix kernels to take where it fits; zero but in a copy */

    /* Zero, except as the stages of a resident loop see the device: see plan/resident.h. */
    struct {
        unsigned kinds; /* a bit for each kind of kernel that can be a guest */
        bool is_one_thread;
        int grid_shared_bytes; /* only in a grid: what a block has for its guests and their weights
                                */
        double stage_seconds, serial_step_seconds; /* for those of a launch */
    } crew;
} device_model;

/* In order of capability, ending with a NULL architecture. */
extern const device_model device_models[];

const device_model *device_find(const char *architecture); /* or NULL */

/* The best target for a GPU of a capability, or NULL if it is too old. */
const device_model *device_best_for(int capability);
