#include "tune/trial.h"

#include "base/recovery.h"
#include "compiler/one_fusion.h"
#include "run/measure.h"
#include "run/prediction.h"
#include "tune/operands.h"

#include <string.h>

enum { TIMED_RUNS = 25 };

bool bench_has_faulted(const test_bench *bench)
{
    const gpu_device *gpu = &bench->gpu;
    return hlo2ptx_gpu_enter(gpu) != HLO2PTX_OK ||
           hlo2ptx_gpu_leave(gpu, hlo2ptx_gpu_wait(gpu, NULL)) != HLO2PTX_OK;
}

typedef struct {
    arena *memory;
    const hlo_computation *fusion; /* any other kernel of the plan is a copy */
    const char *wanted;            /* or NULL for the default */
    word_list lines;
} picker;

static int pick(void *context, const hlo_computation *fusion, const kernel_scope *scope,
                const char *const *lines, int count)
{
    (void)scope;
    picker *self = context;
    if (fusion != self->fusion)
        return 0;
    int picked = 0;
    self->lines = (word_list){0};
    for (int i = 0; i < count; i++) {
        PUSH(self->memory, &self->lines, arena_format(self->memory, "%s", lines[i]));
        if (self->wanted && strcmp(lines[i], self->wanted) == 0)
            picked = i;
    }
    return picked;
}

static bool plan_with(arena *scratch, const test_bench *bench, const plan_kernel *kernel,
                      picker *chooser, host_program *program, diagnostic *error)
{
    chooser->fusion = kernel->fusion->called.items[0];
    pass_options passes = bench->passes;
    config_preference *preference = NEW(scratch, config_preference);
    if (passes.preference)
        *preference = *passes.preference;
    preference->pick = pick;
    preference->context = chooser;
    passes.preference = preference;
    return plan_alone(scratch, kernel, &passes, program, error);
}

bool list_candidates(arena *memory, const test_bench *bench, const plan_kernel *kernel,
                     word_list *lines, diagnostic *error)
{
    arena *scratch = arena_create();
    picker chooser = {.memory = memory};
    const bool succeeded = plan_with(scratch, bench, kernel, &chooser, &(host_program){0}, error);
    arena_destroy(scratch);
    *lines = chooser.lines;
    return succeeded;
}

static void unload(void *loaded)
{
    loaded_close(loaded);
}

/* A prediction makes up its own floats. */
static bool write_operands(kernel_trials *self, const loaded_program *loaded, bool predicts)
{
    const signature *interface = &loaded->entry->interface;
    if (!self->operands)
        self->operands = NEW_ARRAY(self->memory, const hlo_literal *, interface->parameter_count);
    for (int i = 0; i < interface->parameter_count; i++) {
        if (predicts && !is_zeroed_for_prediction(&interface->arrays.items[i]))
            continue;
        if (!self->operands[i])
            self->operands[i] = make_up_operand(self->memory, self->kernel, i);
        if (!self->operands[i])
            return diagnose(loaded->error, NOWHERE, "not enough memory for the operands of %s",
                            self->kernel->name);
        TRY(loaded_write(loaded, i, self->operands[i]));
    }
    return true;
}

/* Compiles a configuration and runs it once. It stays loaded while `scratch` lives. */
static const loaded_program *run_once(kernel_trials *self, arena *scratch, const char *line,
                                      bool predicts, diagnostic *error)
{
    const test_bench *bench = self->bench;
    const char *refusal = bench->predict ? bench->predict(predicts) : NULL;
    if (refusal)
        diagnose(error, NOWHERE, "%s", refusal);
    host_program *program = NEW(scratch, host_program);
    if (refusal ||
        !plan_with(scratch, bench, self->kernel, &(picker){.memory = scratch, .wanted = line},
                   program, error) ||
        !emit_alone(program, &bench->options->math, error))
        return NULL;
    loaded_program *loaded = NEW(scratch, loaded_program);
    const loaded_options options = {.driver = bench->driver, .listener = bench->options->listener};
    const bool is_open = loaded_open(loaded, scratch, program, options, error);
    arena_on_destroy(scratch, unload, loaded);
    return is_open && write_operands(self, loaded, predicts) && loaded_run(loaded) ? loaded : NULL;
}

/* L2 is flushed before each run, since a kernel seldom finds its weights there. The flush also
 * keeps the GPU busy while the launch is queued, so the host's time is left out. */
static bool time_loaded(const kernel_trials *self, arena *scratch, const loaded_program *loaded,
                        double *seconds)
{
    run_times times = {0};
    if (self->bench->predict)
        times.median = predicted_report(loaded, scratch, &(timeline){0}).predicted_seconds;
    else
        TRY(benchmark(loaded, scratch, TIMED_RUNS, true, &times));
    *seconds = times.median;
    return true;
}

bool time_candidate(kernel_trials *self, const char *line, double *seconds, diagnostic *error)
{
    arena *scratch = arena_create();
    const loaded_program *loaded = run_once(self, scratch, line, self->bench->predict, error);
    const bool succeeded = loaded && time_loaded(self, scratch, loaded, seconds);
    arena_destroy(scratch);
    return succeeded;
}

/* The outputs, in `memory`; or NULL on error. */
static const hlo_literal **compute(kernel_trials *self, arena *memory, const char *line,
                                   diagnostic *error)
{
    const int count = self->kernel->output_count;
    const hlo_literal **outputs = NEW_ARRAY(memory, const hlo_literal *, count);
    arena *scratch = arena_create();
    const loaded_program *loaded = run_once(self, scratch, line, false, error);
    for (int i = 0; loaded && i < count && !error->failed; i++) {
        hlo_literal *output =
            (hlo_literal *)loaded_read(loaded, memory, self->kernel->operand_count + i);
        if (output)
            output->shape = hlo_shape_copy(memory, output->shape);
        outputs[i] = output;
    }
    arena_destroy(scratch);
    return error->failed ? NULL : outputs;
}

bool candidate_agrees(kernel_trials *self, const char *line, const char *default_line,
                      diagnostic *error)
{
    if (!self->expected)
        self->expected = compute(self, self->memory, default_line, error);
    TRY(self->expected);
    arena *scratch = arena_create();
    const hlo_literal **got = compute(self, scratch, line, error);
    bool agrees = got != NULL;
    for (int i = 0; agrees && i < self->kernel->output_count; i++)
        agrees = outputs_agree(self->kernel->fusion->called.items[0], got[i], self->expected[i]);
    arena_destroy(scratch);
    return agrees;
}
