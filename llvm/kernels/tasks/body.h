/* The code of a task kernel (schedule/tasks/kernel.h), as an entry of the builder's module. */
#pragma once

#include "llvm/kernels/frame.h"

void emit_task_kernel(ir_builder *ir, const plan_kernel *kernel);
