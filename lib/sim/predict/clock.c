#include "sim/predict/clock.h"

#include "sim/driver.h"
#include "sim/predict/footprint.h"
#include "sim/predict/machines.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

moment cursor;

static double host, last_end;
static double device_free; /* when it would be done, if all work so far were packed together */

static bool is_disclosed; /* that time is predicted */

static pool memory;
static LIST(hlo2ptx_sim_prediction) timeline;

double clock_submission(double stream_end)
{
    return fmax(stream_end, host);
}

/* The host hears of the end about as late as the device hears of a launch. */
void clock_wait(double seconds)
{
    if (settings.machine && seconds > host)
        host = seconds + settings.machine->stream_gap_ns * 1e-9;
}

void clock_wait_for_all(void)
{
    clock_wait(last_end);
}

static void record(const hlo2ptx_sim_prediction *told)
{
    static jmp_buf escape;
    memory.escape = &escape;
    if (!setjmp(escape))
        APPEND(&memory, &timeline, *told);
}

void clock_run(hlo2ptx_sim_prediction told, const estimate *cost)
{
#define X(id, words) words,
    static const char *const bounds[] = {BOUNDS(X)};
#undef X
    const machine *m = settings.machine;
    const double gap = 1e-9 * (cursor.follows == AFTER_STREAM ? m->stream_gap_ns
                               : cursor.follows == AFTER_EDGE ? m->graph_gap_ns
                                                              : m->dependent_gap_ns);
    const double start = cursor.seconds + gap;
    device_free = fmax(device_free, start) + cost->share * cost->seconds;
    cursor.seconds = fmax(start + cost->seconds, device_free);
    last_end = fmax(last_end, cursor.seconds);
    told.seconds = gap + cost->seconds;
    told.start_seconds = cursor.seconds - told.seconds;
    told.bound = bounds[gap > cost->seconds ? BOUND_LAUNCH : cost->bound];
    told.memory_bytes = cost->memory_bytes;
    told.l2_bytes = cost->l2_bytes;
    if (told.name)
        record(&told);
}

void clock_disclose(void)
{
    if (!is_disclosed)
        fputs("hlo2ptx-sim: warning: HLO2PTX_SIM_PREDICT is set, so results are made up and times "
              "are predicted\n",
              stderr);
    is_disclosed = true;
}

void clock_decide(void)
{
    if (settings.machine)
        cursor = (moment){cursor.seconds + settings.machine->graph_gap_ns * 1e-9, AFTER_EDGE};
}

void clock_forget_timeline(void)
{
    memset(&timeline, 0, sizeof timeline);
    pool_release(&memory);
}

const hlo2ptx_sim_prediction *hlo2ptx_sim_predicted_launch(size_t index)
{
    HOLD_DRIVER_LOCK;
    return index < (size_t)timeline.count ? &timeline.items[index] : NULL;
}

const char *hlo2ptx_sim_predicted_machine(void)
{
    HOLD_DRIVER_LOCK;
    is_disclosed = true;
    return settings.machine ? settings.machine->device.name : NULL;
}

const char *hlo2ptx_sim_predict(int is_on)
{
    HOLD_DRIVER_LOCK;
    is_disclosed = true;
    l2_forget(0, UINT64_MAX);
    return settings.device ? settings_predict(is_on) : "the driver has not been initialised";
}
