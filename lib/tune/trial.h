/* One kernel by itself in one of its configurations: compiled, timed, and checked. */
#pragma once

#include "compiler/compile.h"
#include "runtime/gpu.h"

/* Where trials run. */
typedef struct {
    const compile_options *options;
    pass_options passes; /* with the architecture */
    const char *driver;
    gpu_device gpu;
    const char *(*predict)(int is_on); /* the simulator's switch, or NULL on a GPU */
} test_bench;

/* Has a kernel left the device unable to run another? */
bool bench_has_faulted(const test_bench *bench);

/* A kernel under trial. It keeps its operands and the default's outputs in `memory`. */
typedef struct {
    arena *memory;
    const test_bench *bench;
    const plan_kernel *kernel;
    const hlo_literal **operands, **expected; /* each NULL until it is needed */
} kernel_trials;

/* The lines of the kernel's configurations: the default, then the others from the most likely. */
bool list_candidates(arena *memory, const test_bench *bench, const plan_kernel *kernel,
                     word_list *lines, diagnostic *error);

bool time_candidate(kernel_trials *self, const char *line, double *seconds, diagnostic *error);

/* Does a configuration give the results that the one of `default_line` does? If either fails to
 * run, the answer is no, with an error. */
bool candidate_agrees(kernel_trials *self, const char *line, const char *default_line,
                      diagnostic *error);
