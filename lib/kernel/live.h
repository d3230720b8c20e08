/* How a kernel's plan allows for runs that need only a part of it, where sizes are chosen at run
 * time. llvm/element/needed.h has the code that finds that part. */
#pragma once

#include "kernel/layout.h"

/* The instructions whose limits say what a run needs of the kernel. */
hlo_instructions limited_arrays(const kernel_problem *problem);

/* Has each of them elements that may not be needed? If not, a kernel need not ask. */
bool has_needed_limits(hlo_instructions arrays);

/* Is it a GEMM or attention whose runs number the tiles that they need among themselves? */
bool renumbers_tiles(const plan_kernel *kernel);

/* How many of some equal parts of the outputs a small run needs: see `free_size`. */
int64_t parts_in_small_run(const kernel_problem *problem, int64_t parts);

/* Even a block with nothing to do takes time to start. So a grid that a run may not need has no
 * more than this many. */
int64_t most_skippable_blocks(const kernel_scope *scope);

/* Cuts a longer grid to that, if its blocks can take the needed ones in turns. */
void shorten_grid(plan_kernel *kernel, kernel_layout *layout);
