/* What a task kernel takes (schedule/tasks/kernel.h), on a grid that fills the device or on one
 * block. */
#pragma once

#include "cost/cost.h"

/* All the tasks of an inner kernel, of `slots` of its blocks each, once they may start. Some of its
 * bytes may be in shared memory by then. No task takes less than the second of these. */
double inner_tasks_seconds(const kernel_work *work, int slots, int64_t staged_bytes,
                           int multiprocessors, const gpu_target *target);
double least_task_seconds(const gpu_target *target);

/* From the end of a task until one that waits for it goes on. */
double handover_seconds(const gpu_target *target);

double staging_seconds(double bytes, const gpu_target *target);
double jump_seconds(bool is_grid, const gpu_target *target);

/* Before its first inner kernel and after its last. */
double task_setup_seconds(bool is_grid, const gpu_target *target);
