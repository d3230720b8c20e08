/* Kernels whose time can be worked out on paper. The machine is an H100 with round constants, and
 * its clock is 1 GHz, so a cycle is a nanosecond. Without ptxas or nvdisasm all are skipped. */
#pragma once

#include "tests/sim/device.h"

enum {
    MULTIPROCESSORS = 132,
    WHOLE_SHARED_BYTES = 200 << 10, /* leaves a block alone on its multiprocessor */
    GAP_NS = 2000,                  /* in a stream */
    EDGE_NS = 1000,
    DEPENDENT_GAP_NS = 500,
    L2_GB_PER_S = 5000,
    MEMORY_GB_PER_S = 2000,
    MEMORY_NS = 500,
};

/* Sets constants for this test, as in "f32_cycles=2". It must come before the first kernel. */
void change_machine(const char *constants);

/* A kernel of tests/sim/device.h that runs `body` for `trips`, counted in %r0. `step` follows it
 * `repeats` times, with each `#` replaced by one of 1 to 8 in turn. %r1 to %r8 start from %t, as do
 * the doubles %d1 to %d8, and all that the loop changes is used afterwards. */
typedef struct {
    const char *before, *body, *step;
    int trips, repeats;
    bool may_unroll;
    const char *after; /* the loop */
} loop;

CUfunction load_loop(const loop *given);
#define LOOP(...) load_loop(&(loop){__VA_ARGS__})

/* Launches in the legacy stream, and returns the prediction with that gap taken off. */
hlo2ptx_sim_prediction predict_with(CUfunction kernel, const launch_options *options);
#define PREDICT(kernel, ...) predict_with(kernel, &(launch_options){__VA_ARGS__})

/* Within a tenth. */
#define EXPECT_NANOSECONDS(seconds, expected) \
    ck_assert_double_eq_tol(1e9 * (seconds), expected, 0.1 * (expected))
