/* What a task kernel takes (schedule/tasks/kernel.h), on a grid that fills the device or on one
 * block. */
#pragma once

#include "cost/cost.h"

typedef struct {
    const kernel_work *work; /* of an inner kernel */
    int slots;               /* its blocks in one task */
    int multiprocessors;
    int64_t staged_bytes; /* that are in shared memory when they are wanted */
    bool copies_vectors;  /* there too, when a task starts, so that its trips wait for no L2 */
} task_work;

/* All the tasks of an inner kernel, once they may start; and the least that any task takes. */
double inner_tasks_seconds(const task_work *tasks, const gpu_target *target);
double least_task_seconds(const gpu_target *target);

/* From the end of a task until one that waits for it goes on. */
double handover_seconds(const gpu_target *target);

/* What a task saves if its first weights have arrived when its wait ends. */
double early_load_seconds(const gpu_target *target);

/* From a block's last task until a GEMM has set up, and has its first weights. */
double first_stage_seconds(const gpu_target *target);

/* Against a launch: its gap, its ramp and its tail. */
double most_saved_by_task(const gpu_target *target);

double staging_seconds(double bytes, const gpu_target *target);

/* From the arrival of a row's weights to its end, while loaders have so many bytes in flight. */
double streaming_lag_seconds(double bytes_in_flight, const gpu_target *target);

double jump_seconds(bool is_grid, const gpu_target *target);

/* Before its first inner kernel and after its last. */
double task_setup_seconds(bool is_grid, const gpu_target *target);
