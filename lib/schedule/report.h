/* The figures of one run, derived from a plan or counted by the simulator, and their JSON. */
#pragma once

#include "schedule/plan.h"

#include <hlo2ptx/sim.h>

/* The name under which device copies are listed among the kernels. */
#define REPORT_COPIES "(copy)"

/* What --benchmark finds. */
typedef struct {
    double mean, median; /* seconds of a run */
    double spread;       /* from the 10th to the 90th percentile, as a share of the median */
} run_times;

typedef struct {
    const plan *program;
    const char *entry;                    /* a C identifier, or NULL */
    VECTOR(hlo2ptx_sim_counters) kernels; /* only those that are launched */
    bool is_counted; /* if not, kernels have only launches, blocks and bytes_moved */
    run_times times; /* or zeros */

    /* Only with a prediction. For each kernel, that of its longest launch, with the seconds and
     * bytes of all. */
    const char *predicted_for;
    double predicted_seconds;
    hlo2ptx_sim_prediction *predictions;
} report;

/* With aliased arrays updated in place. A loop counts once for each trip, or once if their number
 * is unknown, and a choice counts as its costliest branch. */
report report_from_plan(arena *memory, const plan *program);

uint64_t report_launches(const report *figures);
uint64_t report_bytes_moved(const report *figures);

/* One JSON object for the first report, with any more in a list under "others". */
void report_print(const report *reports, int count, text *out);

typedef VECTOR(const char *) op_names;

/* The framework's names for what a kernel computes, each once. */
op_names kernel_op_names(arena *memory, const plan_kernel *kernel);
