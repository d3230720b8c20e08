#include "tools/tuning.h"

#include "run/loaded.h"
#include "tools/device.h"
#include "tune/tune.h"

#include <stdlib.h>

enum { DEFAULT_BUDGET_SECONDS = 600 };

bool check_tuning_options(const command_line *line, diagnostic *error)
{
    if (line->tune_seconds && !line->tune)
        return diagnose(error, NOWHERE, "--tune-seconds needs --tune");
    if (line->tune && line->tuning)
        return diagnose(error, NOWHERE, "--tune uses its own file, so it has no --tuning");
    if (line->tune && line->device && strcmp(line->device, "reference") == 0)
        return diagnose(error, NOWHERE, "the reference evaluator has no kernels to --tune");
    if (line->parse.custom_calls.count && !only_tunes(line))
        return diagnose(error, NOWHERE,
                        "only an application can run a --custom-call; here it serves --tune alone");
    const bool needs_a_run = line->report || line->benchmark_runs || line->profile || line->rerun;
    return !only_tunes(line) || !needs_a_run ||
           diagnose(error, NOWHERE,
                    "--report, --benchmark, --profile and --rerun need a run after --tune: add "
                    "--output-dir DIR or --predict");
}

static bool tune_on(const run_device *device, arena *memory, const command_line *line,
                    const compile_options *options, const host_program *program, diagnostic *error)
{
    const tune_options tuning = {.path = line->tune,
                                 .driver = device->driver,
                                 .budget_seconds = line->tune_seconds ? line->tune_seconds
                                                                      : DEFAULT_BUDGET_SECONDS,
                                 .rehearses = getenv("HLO2PTX_REHEARSAL") && !line->predict};
    const char *(*predict)(int is_on) = SIMULATOR_FUNCTION_OF(device->gpu, hlo2ptx_sim_predict);
    if (predict)
        predict(line->predict); /* as the run that follows needs it */
    tune_result result;
    TRY(tune_program(memory, options, program, &tuning, &result, error));
    text out = {.memory = memory};
    print_tune_result(&result, &out);
    return print_text(&out, error);
}

bool tune_module(arena *memory, const command_line *line, const source_file *source,
                 compile_options *options, diagnostic *error)
{
    TRY(tuning_open(memory, line->tune, error)); /* to fail before long work */
    compile_options quiet = *options, own = *options;
    if (!only_tunes(line))
        quiet.listener.notes = NULL; /* the run's compilation has the same ones */
    compilation compiled;
    run_device device = {0};
    const bool succeeded = read_program(memory, source, &quiet, &compiled, error) &&
                           device_open(&device, memory, line->device, line->architectures,
                                       only_tunes(line) ? 1 : compiled.program.rank_count, error) &&
                           aim_at_device(&device, line, &own, error) &&
                           compile_program(memory, &own, &compiled, error) &&
                           tune_on(&device, memory, line, &own, &compiled.program, error);
    compilation_release(&compiled);
    device_close(&device);
    TRY(succeeded);
    options->tuning = tuning_open(memory, line->tune, error);
    return options->tuning != NULL;
}
