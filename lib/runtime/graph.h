/* A run as one launch of a CUDA graph.
 *
 * The first run builds the graph, and a later one changes only the nodes whose arrays have moved.
 * If the entry calls the application or NCCL, or has control flow that the driver's graphs cannot
 * hold, the host interprets its steps instead, and each unbroken stretch of commands is a graph.
 * Whatever the driver refuses falls back a step, in the end to single launches. */
#pragma once

#include "runtime/instance.h"

/* These need the context to be current. Close the graphs even if they fail to open. */
INTERNAL hlo2ptx_status hlo2ptx_graphs_open(hlo2ptx_runner *runner);
INTERNAL void hlo2ptx_graphs_close(hlo2ptx_runner *runner);

/* Each submits, and sets the runner's status; or does nothing and returns false, which leaves the
 * work to its caller. A run starts with the first. No command of a stretch needs the host. */
INTERNAL bool hlo2ptx_graphs_submit_run(hlo2ptx_runner *runner);
INTERNAL bool hlo2ptx_graphs_submit_stretch(hlo2ptx_runner *runner, int64_t first_command,
                                            int64_t count);
