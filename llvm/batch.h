/* Some kernels of a plan that are compiled as one LLVM module, and when the code that was made for
 * one architecture's batch will do for another's. */
#pragma once

#include "schedule/plan.h"

typedef struct {
    const plan *program;
    int number;       /* among the plan's batches, which ends the names that are its own */
    int first, count; /* of the plan's kernels */
} kernel_batch;

static inline const plan_kernel *batch_kernel(const kernel_batch *batch, int position)
{
    return batch->program->kernels.items[batch->first + position];
}

/* The version of PTX that a plan needs beyond its architecture's, as `nvptx_open` takes it. */
int least_ptx_version(const plan *program);

/* Is it worth comparing their IR? If that is equal too, the model's PTX serves for the other. */
bool may_serve_for(const kernel_batch *model, const kernel_batch *other);

/* Appends the model's IR or PTX, with the other's names in it. */
void append_renamed(const char *code, const kernel_batch *model, const kernel_batch *other,
                    text *out);
