#include "tools/device.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { H100_CAPABILITY = 90 };

void suit_simulator_to(device_list architectures, int64_t rank_count)
{
    char count[24];
    snprintf(count, sizeof count, "%lld", (long long)rank_count);
    if (rank_count > 1)
        setenv("HLO2PTX_SIM_DEVICES", count, false);
    FOR_EACH (device, &architectures)
        if ((*device)->capability <= H100_CAPABILITY)
            return;
    if (architectures.count)
        setenv("HLO2PTX_SIM_ARCH", architectures.items[0]->architecture, false);
}

/* The simulator that came with this command, in a build tree or an installation that may have been
 * moved; or else whichever the loader finds. */
static const char *find_simulator(arena *memory)
{
    static const char *const folders[] = {".libs", "../lib"};
    char self[PATH_MAX] = "";
    const char *slash =
        readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    for (size_t i = 0; slash && i < COUNT_OF(folders); i++) {
        const char *path = arena_format(memory, "%.*s/%s/" SIMULATOR_DRIVER, (int)(slash - self),
                                        self, folders[i]);
        if (access(path, R_OK) == 0)
            return path;
    }
    return SIMULATOR_DRIVER;
}

static hlo2ptx_status open_with(run_device *self, const char *driver)
{
    device_close(self);
    self->driver = driver;
    return hlo2ptx_gpu_open(&self->gpu, &(hlo2ptx_options){.driver = driver});
}

/* A GPU that is there but does not work is an error, and no reason to simulate. */
bool device_open(run_device *self, arena *memory, const char *choice, device_list architectures,
                 int64_t rank_count, diagnostic *error)
{
    *self = (run_device){0};
    const char *wish = choice ? choice : getenv("HLO2PTX_DEVICE");
    const bool must_simulate = wish && strcmp(wish, "sim") == 0;
    const bool may_simulate = must_simulate || !wish || !*wish;
    if (!may_simulate && strcmp(wish, "gpu") != 0)
        return diagnose(error, NOWHERE, "HLO2PTX_DEVICE is '%s', and must be 'gpu' or 'sim'", wish);

    suit_simulator_to(architectures, rank_count);
    hlo2ptx_status status = must_simulate ? HLO2PTX_NO_DEVICE : open_with(self, SYSTEM_DRIVER);
    if (may_simulate && (status == HLO2PTX_NO_DRIVER || status == HLO2PTX_NO_DEVICE))
        status = open_with(self, find_simulator(memory));
    if (status != HLO2PTX_OK)
        return diagnose(error, NOWHERE, "%s", hlo2ptx_last_error());
    return self->gpu.device_count >= rank_count ||
           diagnose(error, NOWHERE,
                    "the program needs %lld GPUs, one for each rank, and there %s %d: %s",
                    (long long)rank_count, self->gpu.device_count == 1 ? "is" : "are",
                    self->gpu.device_count,
                    device_is_simulated(self)
                        ? "unset HLO2PTX_SIM_DEVICES"
                        : "export it for a smaller mesh, or try it with --device sim");
}

void device_close(run_device *self)
{
    hlo2ptx_gpu_close(&self->gpu);
}

void suit_simulator_to_prediction(const command_line *line)
{
    if (!line->predict && !line->tune) {
        unsetenv("HLO2PTX_SIM_PREDICT");
        return;
    }
    const gpu_target *newest = NULL;
    FOR_EACH (device, &line->architectures)
        newest = !newest || (*device)->capability > newest->capability ? *device : newest;
    if (newest)
        setenv("HLO2PTX_SIM_ARCH", newest->architecture, false);
    const char *chosen = getenv("HLO2PTX_SIM_PREDICT");
    setenv("HLO2PTX_SIM_PREDICT", "auto", !chosen || !*chosen);
}

bool aim_at_device(const run_device *self, const command_line *line, compile_options *options,
                   diagnostic *error)
{
    const gpu_target *best = target_best_for(self->gpu.capability);
    if (!best)
        return diagnose(error, NOWHERE, "%s is sm_%d, and the oldest that will do is %s",
                        self->gpu.name, self->gpu.capability, gpu_targets[0].architecture);
    if (line->architectures.count == 0) {
        options->architectures.items[0] = best;
        options->architectures.count = 1;
    }
    options->tuning_device = self->gpu.name;
    return true;
}
