/* Choosing what hlo2ptx-run runs on, before there is a program to load. */
#pragma once

#include "runtime/gpu.h"
#include "tools/command.h"

typedef struct {
    const char *driver;
    gpu_device gpu; /* held open, so that a real device starts only once */
} run_device;

/* `choice` is "gpu", "sim", or NULL for a GPU if there is one. Close it even if this fails. */
bool device_open(run_device *self, arena *memory, const char *choice, device_list architectures,
                 int64_t rank_count, diagnostic *error);
void device_close(run_device *self);

/* Has the options compile for the device, unless the command line names architectures. */
bool aim_at_device(const run_device *self, const command_line *line, compile_options *options,
                   diagnostic *error);

static inline bool device_is_simulated(const run_device *self)
{
    return self->gpu.simulator_error != NULL;
}

/* The simulator stands for an H100 unless HLO2PTX_SIM_ARCH says otherwise. If an H100 could run
 * none of these architectures, this sets that variable to the first. Likewise it sets
 * HLO2PTX_SIM_DEVICES to the number of ranks. */
void suit_simulator_to(device_list architectures, int64_t rank_count);

/* Sets the simulator's environment, to predict for the GPU that the newest of the architectures
 * stands for; or not to, since a prediction computes no results. */
void suit_simulator_to_prediction(const command_line *line);
