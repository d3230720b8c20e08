/* What a task kernel takes (schedule/tasks/kernel.h), on a grid that fills the device or on one
 * block. */
#pragma once

#include "cost/cost.h"

/* From the end of the inner kernel before to its own end, with at most `resident` of its blocks on
 * a multiprocessor. */
double inner_tasks_seconds(const kernel_work *work, int resident, bool is_grid,
                           const gpu_target *target);

double jump_seconds(bool is_grid, const gpu_target *target);

/* Before its first inner kernel and after its last. */
double task_setup_seconds(bool is_grid, const gpu_target *target);
