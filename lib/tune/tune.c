#include "tune/tune.h"

#include "base/integer.h"
#include "base/map.h"
#include "base/recovery.h"
#include "compiler/one_fusion.h"
#include "config.h"
#include "run/loaded.h"
#include "schedule/report.h"
#include "tune/trial.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Every kernel has its likeliest configurations tried before any has the rest, so that a short
 * budget is not spent on the first few kernels. */
static const int candidates_by_round[] = {6, INT_MAX};

/* What a configuration must save to replace the default: more than a time's noise or error. */
static const double least_measured_gain = 0.02, least_predicted_gain = 0.05;

/* The simulator takes up to this many times as long as a GPU to compute a kernel. So of a long
 * kernel, it checks only the configurations that are about to be chosen. */
static const double simulator_slowdown = 1e5, longest_simulated_seconds = 10e-6;

typedef struct {
    arena *memory;
    const host_program *program;
    const tune_options *tuning;
    tune_result *result;
    diagnostic *error;
    test_bench bench;
    bool was_predicting;
    double start;
    int trial_count;
} tuner;

/* The kernels, and their order. */

/* The position of the variant that the runtime would choose, or -1. */
static int best_variant(const host_entry *entry, int capability)
{
    int best = -1, best_merit = 0;
    for (int i = 0; i < entry->variants.count; i++) {
        const gpu_target *target = entry->variants.items[i].program->target;
        const int merit = 2 * target->capability + target->is_specific;
        if (device_runs_on(target, capability) && merit > best_merit) {
            best = i;
            best_merit = merit;
        }
    }
    return best;
}

/* Such as "bf16[512,64] bf16[64,512] -> f32[512,512]". */
static const char *summary_of(arena *memory, const hlo_instruction *fusion)
{
    enum { MOST_OPERANDS = 6 };
    text out = {.memory = memory};
    for (int i = 0; i < fusion->operands.count && i < MOST_OPERANDS; i++)
        text_format(&out, "%s ", hlo_shape_string(memory, hlo_operand(fusion, i)->shape));
    text_format(&out, "%s-> %s", fusion->operands.count > MOST_OPERANDS ? "... " : "",
                hlo_shape_string(memory, fusion->shape));
    return text_string(&out);
}

static void count_launches(tuner *self, map *positions, const plan_kernel *kernel,
                           uint64_t launches)
{
    FOR_EACH (member, &kernel->members)
        count_launches(self, positions, member->kernel, launches * (uint64_t)member->count);
    if (kernel->members.count || !can_stand_alone(kernel))
        return;
    const char *key = tuning_key(self->memory, kernel->fusion->called.items[0]);
    __typeof__(self->result->kernels) *kernels = &self->result->kernels;
    void **position = map_slot(positions, key, strlen(key));
    if (!*position) {
        *position = COPY_ARRAY(self->memory, &kernels->count, 1);
        PUSH(self->memory, kernels, (tuned_kernel){.kernel = kernel, .entry = {.key = key}});
    }
    kernels->items[*(const int *)*position].launches += launches;
}

static void gather_kernels(tuner *self, int variant)
{
    map positions = {.memory = self->memory};
    FOR_EACH (entry, &self->program->entries) {
        const plan *program = entry->variants.items[variant].program;
        const report planned = report_from_plan(self->memory, program);
        FOR_EACH (kernel, &program->kernels) {
            uint64_t launches = 0;
            FOR_EACH (row, &planned.kernels)
                launches += row->name == (*kernel)->name ? row->launches : 0;
            count_launches(self, &positions, *kernel, launches);
        }
    }
}

static int most_costly_first(const void *left, const void *right, void *scope)
{
    const tuned_kernel *a = left, *b = right;
    const double first = (double)a->launches * cost_seconds(&a->kernel->work, scope);
    const double second = (double)b->launches * cost_seconds(&b->kernel->work, scope);
    return first > second ? -1 : first < second ? 1 : strcmp(a->entry.key, b->entry.key);
}

/* Times of another version's code cannot be compared with this one's, so they are taken anew. */
static bool list_choices(tuner *self, const tuning_file *file)
{
    tune_result *result = self->result;
    int kept = 0;
    FOR_EACH (each, &result->kernels) {
        TRY(list_candidates(self->memory, &self->bench, each->kernel, &each->lines, self->error));
        const tuning_entry *earlier = tuning_find(file, &result->machine, each->entry.key);
        if (earlier && earlier->compiler && strcmp(earlier->compiler, PACKAGE_VERSION) == 0)
            each->entry = *earlier;
        each->entry.summary = summary_of(self->memory, each->kernel->fusion);
        each->entry.compiler = PACKAGE_VERSION;
        if (each->lines.count > 1)
            result->kernels.items[kept++] = *each;
    }
    result->kernels.count = kept;
    kernel_scope scope = scope_of(self->bench.passes.target, SCOPE_LAUNCH);
    if (kept)
        qsort_r(result->kernels.items, (size_t)kept, sizeof(tuned_kernel), most_costly_first,
                &scope);
    return true;
}

/* Trials. */

static tuning_trial *trial_of(const tuned_kernel *own, const char *line)
{
    FOR_EACH (trial, &own->entry.trials)
        if (line && strcmp(trial->line, line) == 0)
            return trial;
    return NULL;
}

/* NAN if it has not been tried. */
static double seconds_of(const tuned_kernel *own, const char *line)
{
    const tuning_trial *trial = trial_of(own, line);
    return trial ? trial->seconds : NAN;
}

static const char *default_of(const tuned_kernel *own)
{
    return own->lines.items[0];
}

/* The default, unless another is clearly faster. */
static const char *fastest_of(const tuner *self, const tuned_kernel *own)
{
    const double gain = self->bench.predict ? least_predicted_gain : least_measured_gain;
    const char *fastest = default_of(own);
    double to_beat = (1 - gain) * seconds_of(own, fastest);
    FOR_EACH (line, &own->lines)
        if (seconds_of(own, *line) < to_beat) {
            to_beat = seconds_of(own, *line);
            fastest = *line;
        }
    return fastest;
}

static bool record_choice(tuner *self, tuned_kernel *own, const char *line)
{
    own->entry.chosen = line;
    return tuning_record(self->tuning->path, &self->result->machine, &own->entry, self->error);
}

/* Times are rounded as the file has them, so that a resumed search chooses as a whole one does. */
static bool record_trial(tuner *self, tuned_kernel *own, const char *line, double seconds)
{
    if (!trial_of(own, line))
        PUSH(self->memory, &own->entry.trials, (tuning_trial){.line = line});
    trial_of(own, line)->seconds = 1e-6 * (round(1e9 * seconds) / 1e3);
    self->trial_count++;
    return record_choice(self, own,
                         own->entry.is_checked ? fastest_of(self, own)
                         : own->entry.chosen   ? own->entry.chosen
                                               : default_of(own));
}

static bool try_default(tuner *self, tuned_kernel *own, kernel_trials *trials)
{
    double seconds;
    TRY(time_candidate(trials, default_of(own), &seconds, self->error));
    if (own->entry.trials.count == 0)
        own->entry.is_checked = !self->bench.predict || seconds <= longest_simulated_seconds;
    return record_trial(self, own, default_of(own), seconds);
}

/* A configuration that fails is recorded as such, so that the search can go on past it. But that is
 * only done if the default still runs: the trouble may be the device's, or an interrupt. A fault
 * leaves a CUDA context useless, so after one the search goes on in the next process. */
static bool reject(tuner *self, tuned_kernel *own, kernel_trials *trials, const char *line,
                   const diagnostic *failure)
{
    const bool has_faulted = failure->failed && bench_has_faulted(&self->bench);
    if (failure->failed && !has_faulted)
        TRY(time_candidate(trials, default_of(own), &(double){0}, self->error));
    observe_warning(&self->bench.options->listener,
                    "%s is never given '%s': %s; please report this, with the module",
                    own->kernel->name, line,
                    failure->failed ? failure->message : "its results are not the default's");
    TRY(record_trial(self, own, line, INFINITY));
    return !has_faulted ||
           diagnose(self->error, NOWHERE, "a kernel has faulted: tune again to go on without it");
}

static bool try_other(tuner *self, tuned_kernel *own, kernel_trials *trials, const char *line)
{
    diagnostic failure = {0};
    double seconds;
    if ((!own->entry.is_checked || candidate_agrees(trials, line, default_of(own), &failure)) &&
        time_candidate(trials, line, &seconds, &failure))
        return record_trial(self, own, line, seconds);
    return reject(self, own, trials, line, &failure);
}

static double seconds_left(const tuner *self)
{
    return self->tuning->budget_seconds - (seconds_now() - self->start);
}

static bool has_time(const tuner *self)
{
    return self->trial_count == 0 || seconds_left(self) > 0;
}

static void announce(const tuner *self, const tuned_kernel *own, const char *work)
{
    const tune_result *result = self->result;
    observe_progress(&self->bench.options->listener, "tuning kernel %d of %d: %s",
                     (int)(own - result->kernels.items) + 1, result->kernels.count, work);
}

static bool is_settled(const tuner *self, const tuned_kernel *own)
{
    return !own->entry.chosen || strcmp(own->entry.chosen, fastest_of(self, own)) == 0;
}

/* What the simulator may need to compute the kernel as the default and as the fastest. */
static double seconds_to_check(const tuned_kernel *own)
{
    return 2 * simulator_slowdown * seconds_of(own, default_of(own));
}

/* Chooses the fastest configuration, once its results have been checked. */
static bool settle(tuner *self, tuned_kernel *own, kernel_trials *trials)
{
    while (!is_settled(self, own)) {
        const char *fastest = fastest_of(self, own);
        if (own->entry.is_checked || fastest == default_of(own))
            return record_choice(self, own, fastest);
        if (seconds_to_check(own) > seconds_left(self))
            break;
        announce(self, own, "checking the fastest");
        diagnostic failure = {0};
        TRY(candidate_agrees(trials, fastest, default_of(own), &failure)
                ? record_choice(self, own, fastest)
                : reject(self, own, trials, fastest, &failure));
    }
    return true;
}

static bool try_kernel(tuner *self, tuned_kernel *own, kernel_trials *trials, int limit)
{
    for (int i = 0; i < minimum(limit, own->lines.count) && has_time(self); i++) {
        const char *line = own->lines.items[i];
        if (trial_of(own, line))
            continue;
        announce(self, own,
                 arena_format(trials->memory, "configuration %d of %d", i + 1, own->lines.count));
        TRY(i == 0 ? try_default(self, own, trials) : try_other(self, own, trials, line));
    }
    return settle(self, own, trials);
}

static bool search(tuner *self)
{
    for (size_t round = 0; round < COUNT_OF(candidates_by_round); round++)
        FOR_EACH (own, &self->result->kernels) {
            kernel_trials trials = {
                .memory = arena_create(), .bench = &self->bench, .kernel = own->kernel};
            const bool succeeded = try_kernel(self, own, &trials, candidates_by_round[round]);
            arena_destroy(trials.memory);
            TRY(succeeded);
        }
    FOR_EACH (own, &self->result->kernels) {
        FOR_EACH (line, &own->lines)
            self->result->untried_count += !trial_of(own, *line);
        self->result->seconds_to_check += is_settled(self, own) ? 0 : seconds_to_check(own);
    }
    return true;
}

/* The simulator's name for the GPU is that of the one whose time it predicts. */
static bool identify_machine(tuner *self, int *variant)
{
    test_bench *bench = &self->bench;
    const char *name = bench->gpu.name;
    if (bench->gpu.simulator_error && !self->tuning->rehearses) {
        const char *(*predicted)(void) =
            SIMULATOR_FUNCTION_OF(bench->gpu, hlo2ptx_sim_predicted_machine);
        bench->predict = SIMULATOR_FUNCTION_OF(bench->gpu, hlo2ptx_sim_predict);
        self->was_predicting = predicted() != NULL;
        const char *refusal = bench->predict(true);
        if (refusal)
            return diagnose(self->error, NOWHERE, "cannot tune on the simulator: %s", refusal);
        name = predicted();
    }
    const host_entry *first = self->program->entries.items;
    *variant = best_variant(first, bench->gpu.capability);
    if (*variant < 0)
        return diagnose(self->error, NOWHERE, "cannot tune on %s, which cannot run %s code", name,
                        first->variants.items->program->target->architecture);
    bench->passes.target = first->variants.items[*variant].program->target;
    self->result->machine = (tuning_machine){.architecture = bench->passes.target->architecture,
                                             .device = arena_format(self->memory, "%s", name),
                                             .is_predicted = bench->predict != NULL};
    return true;
}

static bool tune(void *context)
{
    tuner *self = context;
    int variant = 0;
    const tuning_file *file = tuning_open(self->memory, self->tuning->path, self->error);
    TRY(file && identify_machine(self, &variant) &&
        tuning_record(self->tuning->path, &self->result->machine, NULL, self->error));
    gather_kernels(self, variant);
    return list_choices(self, file) && search(self);
}

bool tune_program(arena *memory, const compile_options *options, const host_program *program,
                  const tune_options *tuning, tune_result *result, diagnostic *error)
{
    *result = (tune_result){0};
    tuner self = {
        .memory = memory,
        .program = program,
        .tuning = tuning,
        .result = result,
        .error = error,
        .bench = {.options = options, .passes = options->pipeline.passes, .driver = tuning->driver},
        .start = seconds_now()};
    const bool succeeded =
        hlo2ptx_gpu_open(&self.bench.gpu, &(hlo2ptx_options){.driver = tuning->driver}) ==
                HLO2PTX_OK
            ? catch_out_of_memory(tune, &self, &(bool){false}, error)
            : diagnose(error, NOWHERE, "%s", hlo2ptx_last_error());
    if (self.bench.predict)
        self.bench.predict(self.was_predicting);
    hlo2ptx_gpu_close(&self.bench.gpu);
    return succeeded;
}

void print_tune_result(const tune_result *result, text *out)
{
    double before = 0, after = 0;
    text_format(out, "%-28s %8s %11s %11s  %s\n", "kernel", "launches", "default us", "tuned us",
                "configuration");
    FOR_EACH (own, &result->kernels) {
        const double usual = seconds_of(own, default_of(own));
        const double tuned = seconds_of(own, own->entry.chosen);
        if (!isfinite(usual) || !isfinite(tuned))
            continue;
        text_format(out, "%-28s %8" PRIu64 " %11.1f %11.1f  %s\n", own->kernel->name, own->launches,
                    1e6 * usual, 1e6 * tuned, own->entry.chosen);
        before += (double)own->launches * usual;
        after += (double)own->launches * tuned;
    }
    text_format(out, "%-37s %11.1f %11.1f  (each by itself, %s %s)\n", "all launches", 1e6 * before,
                1e6 * after, result->machine.is_predicted ? "not measured: predicted for" : "on",
                result->machine.device);
    if (result->untried_count)
        text_format(out, "The time is up with %d configurations untried. Tune again to go on.\n",
                    result->untried_count);
    else if (result->seconds_to_check)
        text_format(
            out,
            "Faster configurations were found, but not checked in the time, so they are not "
            "chosen. Tune again, for %.0f seconds.\n",
            ceil(1.1 * result->seconds_to_check));
}
