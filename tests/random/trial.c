#include "tests/random/trial.h"

#include "compiler/compile.h"
#include "hlo/shape_tree.h"
#include "parse/parse.h"
#include "run/loaded.h"
#include "run/reference.h"
#include "tests/random/accuracy/data.h"
#include "tests/random/accuracy/judge.h"
#include "tests/support/weights.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CPU_SECONDS_BEFORE_HUNG = 120 };

typedef struct {
    arena *memory;
    diagnostic *error;
    compile_options options;
    bool separate_aliases;
    signature interface;
    const hlo_literal **arrays; /* the inputs, then what the results should be */
    double *tolerances;         /* by the same positions */
    const hlo_module *lowered;  /* while the passes work on it */
    source_file source;         /* what the compiler is given */
    text kernels;
} judge;

uint64_t next_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static int64_t real_count(const hlo_shape *shape)
{
    return hlo_element_count(shape) * (hlo_is_complex(shape->type) ? 2 : 1);
}

/* Reading a trial */

/* A few of a GPU's multiprocessors. Small arrays fill those, and so take the paths of large ones.
 */
static void shrink_device(arena *memory, gpu_target *target, int multiprocessors)
{
    gpu_machine *machine = COPY_ARRAY(memory, target->machine, 1);
    const double share = (double)multiprocessors / machine->multiprocessors;
    machine->multiprocessors = multiprocessors;
    machine->bytes_per_second *= share;
    machine->cache_bytes *= share * share;
    machine->cache_bytes_per_second *= share;
    machine->operations_per_second *= share;
    machine->f64_per_second *= share;
    machine->mma_per_second *= share;
    machine->wgmma_per_second *= share;
    target->machine = machine;
}

typedef struct {
    unsigned seed;
    char liked[32]; /* a part of a configuration's line */
} config_drawing;

/* Any configuration will do, as a tuning file may name any. It is one that is liked, if any is. */
static int draw_config(void *context, const hlo_computation *fusion, const kernel_scope *scope,
                       const char *const *lines, int count)
{
    (void)scope;
    const config_drawing *drawing = context;
    const unsigned number =
        (drawing->seed + (unsigned)fusion->instruction_count) * 2654435761U >> 8;
    unsigned liked = 0;
    for (int i = 0; i < count; i++)
        liked += strstr(lines[i], drawing->liked) != NULL;
    unsigned rest = number % (liked ? liked : (unsigned)count);
    for (int i = 0;; i++)
        if ((!liked || strstr(lines[i], drawing->liked)) && rest-- == 0)
            return i;
}

static bool read_options(judge *self, const char *line)
{
    char architecture[16], driver[8] = "";
    int fusion, exact, deterministic, separate, order, loops = 0, multiprocessors = 0;
    unsigned forms = 0, choices = 0;
    config_preference *preference = NEW(self->memory, config_preference);
    config_drawing *configs = preference->context = NEW(self->memory, config_drawing);
    REQUIRE(
        sscanf(line,
               "// options %15s fusion=%d exact=%d deterministic=%d separate=%d order=%d loops=%d "
               "multiprocessors=%d tile=%dx%d driver=%7s forms=%x configs=%u choices=%x liked=%31s",
               architecture, &fusion, &exact, &deterministic, &separate, &order, &loops,
               &multiprocessors, &preference->tile.rows, &preference->tile.columns, driver, &forms,
               &configs->seed, &choices, configs->liked) >= 6);
    REQUIRE(target_find(architecture));
    gpu_target *target = COPY_ARRAY(self->memory, target_find(architecture), 1);
    preference->pick = configs->seed ? draw_config : NULL;
    if (multiprocessors)
        shrink_device(self->memory, target, multiprocessors);
    self->options = (compile_options){.name = "trial",
                                      .pipeline = {.passes = {.target = target,
                                                              .fusion = (fusion_order)fusion,
                                                              .deterministic = deterministic,
                                                              .exact = exact,
                                                              .forced_forms = forms,
                                                              .forced_choices = choices,
                                                              .preference = preference,
                                                              .loops = (loop_placement)loops},
                                                   .verify_each = true}};
    PUSH(self->memory, &self->options.architectures, target);
    self->separate_aliases = separate;
    setenv("HLO2PTX_SIM_ARCH", architecture, true);
    setenv("HLO2PTX_SIM_DRIVER", driver, true);
    setenv("HLO2PTX_SIM_SEED", arena_format(self->memory, "%d", order), true);
    if (loops == LOOPS_AS_TASKS && order % 3 == 0) /* fewer blocks than were planned */
        setenv("HLO2PTX_SIM_MULTIPROCESSORS", arena_format(self->memory, "%d", 2 + order % 5),
               true);
    return true;
}

static bool read_input(judge *self, int position, const char *line)
{
    const hlo_shape *shape = self->interface.arrays.items[position].shape;
    distribution data;
    if (read_distribution(line, &data))
        return (self->arrays[position] = draw_data(self->memory, shape, data));
    double low, high, spacing;
    int seed;
    REQUIRE(sscanf(line, "// input %lg %lg %lg seed=%d", &low, &high, &spacing, &seed) == 4);
    hlo_literal *array = hlo_literal_create(self->memory, shape);
    uint64_t state = (uint64_t)seed;
    for (int64_t i = 0; i < real_count(shape); i++) {
        const uint64_t bits = next_random(&state);
        if (spacing == 0)
            hlo_literal_set_bits(array, i, bits >> (64 - hlo_type_bits(shape->type)));
        else
            hlo_literal_set_real(
                array, i, low + spacing * (double)(bits % (uint64_t)((high - low) / spacing + 1)));
    }
    self->arrays[position] = array;
    return true;
}

static bool read_header(judge *self, const char *line, trial_kind kind)
{
    TRY(read_options(self, line));
    const int count =
        kind == FOR_ACCURACY ? self->interface.parameter_count : self->interface.arrays.count;
    for (int i = 0; i < count; i++) {
        line = strchr(line, '\n') + 1;
        TRY(i < self->interface.parameter_count
                ? read_input(self, i, line)
                : sscanf(line, "// output %lg", &self->tolerances[i]) == 1);
    }
    return true;
}

/* Judging */

/* The signs of a zero and of a NaN are left open. */
static bool is_near(double got, double expected, double tolerance)
{
    return isnan(expected) ? isnan(got) : got == expected || fabs(got - expected) <= tolerance;
}

static bool check_result(const judge *self, int position, const hlo_literal *got, const char *when)
{
    const hlo_literal *expected = self->arrays[position];
    const hlo_type type = expected->shape->type;
    const int64_t count = real_count(expected->shape);
    int64_t wrong = 0, first = 0;
    for (int64_t i = 0; i < count; i++) {
        const bool agrees = hlo_is_float(hlo_real_type(type))
                                ? is_near(hlo_literal_real(got, i), hlo_literal_real(expected, i),
                                          self->tolerances[position])
                                : hlo_literal_bits(got, i) == hlo_literal_bits(expected, i);
        if (!agrees && wrong++ == 0)
            first = i;
    }
    return wrong == 0 ||
           diagnose(self->error, NOWHERE,
                    "wrong numbers %s: %lld of %lld in result %d; number %lld is %.9g, not %.9g",
                    when, (long long)wrong, (long long)count,
                    position - self->interface.parameter_count, (long long)first,
                    hlo_literal_real(got, first), hlo_literal_real(expected, first));
}

/* The array of another shape that lies in the same bytes. */
static const hlo_literal *recast(arena *memory, const hlo_literal *array, const hlo_shape *from,
                                 const hlo_shape *to)
{
    void *bytes = NEW_ARRAY(memory, char, hlo_shape_packed_bytes(from));
    hlo_literal_pack(&(hlo_literal){from, array->data}, bytes);
    hlo_literal *result = hlo_literal_create(memory, to);
    hlo_literal_unpack(result, bytes);
    return result;
}

static bool check_lowered(void *context, const char *pass, const char *contents, diagnostic *error)
{
    (void)contents;
    const judge *self = context;
    arena *memory = arena_create();
    const signature_array *before = self->interface.arrays.items;
    const signature now = signature_of(memory, self->lowered);
    const hlo_literal **arrays = NEW_ARRAY(memory, const hlo_literal *, now.arrays.count);
    for (int i = 0; i < now.parameter_count; i++)
        arrays[i] = recast(memory, self->arrays[i], before[i].shape, now.arrays.items[i].shape);
    bool succeeded = evaluate_arrays(memory, self->lowered, arrays, error);
    for (int i = now.parameter_count; succeeded && i < now.arrays.count; i++)
        succeeded = check_result(
            self, i, recast(memory, arrays[i], now.arrays.items[i].shape, before[i].shape),
            arena_format(memory, "after the pass '%s'", pass));
    arena_destroy(memory);
    return succeeded;
}

static bool check_passes(judge *self)
{
    const source_file *source = &self->source;
    hlo_module *module =
        parse_module(source->name, source->characters, source->length, self->error);
    self->lowered = module;
    pipeline_options options = self->options.pipeline;
    options.dump = check_lowered;
    options.dump_context = self;
    return module && run_passes(module, "all", &options, self->error);
}

static bool load(judge *self, const compile_options *options, loaded_program *loaded)
{
    compilation *compiled = NEW(self->memory, compilation);
    TRY(compile(self->memory, &self->source, options, compiled, self->error));
    const loaded_options settings = {
        .driver = SIMULATOR_PATH,
        .separate_aliases = self->separate_aliases,
        .weights_files =
            checkpoint_for(self->memory, compiled->program.entries.items, self->arrays)};
    return loaded_open(loaded, self->memory, &compiled->program, settings, self->error);
}

/* The results, or NULL. */
static const hlo_literal *const *simulate(judge *self, const loaded_program *loaded)
{
    VECTOR(const hlo_literal *) passed = {0};
    for (int i = 0; i < self->interface.parameter_count; i++)
        if (!loaded->entry->weight_of.items[i])
            PUSH(self->memory, &passed, self->arrays[i]);
    const int inputs = passed.count, count = loaded->entry->interface.arrays.count;
    const hlo_literal **results = NEW_ARRAY(self->memory, const hlo_literal *, count - inputs);
    bool succeeded = true;
    for (int i = 0; i < inputs; i++)
        succeeded = succeeded && loaded_write(loaded, i, passed.items[i]);
    succeeded = succeeded && loaded_run(loaded);
    for (int i = 0; succeeded && i < count; i++)
        succeeded = i < inputs
                        ? loaded_check_unchanged(loaded, i, passed.items[i])
                        : (results[i - inputs] = loaded_read(loaded, self->memory, i)) != NULL;
    return succeeded ? results : NULL;
}

static void note_kernels(judge *self, const loaded_program *loaded)
{
    const report counted = loaded_report(loaded, self->memory);
    FOR_EACH (kernel, &counted.kernels)
        text_format(&self->kernels, "%s\n", kernel->name);
}

/* It runs twice, since a program must not count on what an earlier run left in its workspace. */
static bool check_simulator(judge *self)
{
    loaded_program loaded;
    TRY(load(self, &self->options, &loaded));
    const int inputs = self->interface.parameter_count;
    for (int run = 0; run < 2; run++) {
        const hlo_literal *const *got = simulate(self, &loaded);
        TRY(got);
        for (int i = inputs; i < self->interface.arrays.count; i++)
            TRY(check_result(self, i, got[i - inputs],
                             run ? "in a second run" : "on the simulator"));
    }
    note_kernels(self, &loaded);
    return true;
}

static const hlo_literal *const *run_for_accuracy(void *context, bool without_fusion)
{
    judge *self = context;
    compile_options options = self->options;
    options.pipeline.passes.exact = false; /* the rule is about defaults */
    if (without_fusion)
        options.pipeline.passes.fusion = FUSION_OFF;
    loaded_program loaded;
    const hlo_literal *const *got = load(self, &options, &loaded) ? simulate(self, &loaded) : NULL;
    if (got && !without_fusion)
        note_kernels(self, &loaded);
    return got;
}

static const char *with_planted(arena *memory, const char *trial, const char *const *planted)
{
    text changed = {.memory = memory};
    for (const char *at; planted && (at = strstr(trial, planted[0]));
         trial = at + strlen(planted[0]))
        text_format(&changed, "%.*s%s", (int)(at - trial), trial, planted[1]);
    text_append(&changed, trial);
    return changed.characters;
}

/* Sizes chosen at run time */

/* The last element is the nearest to the padding. */
static void plant_infinities(hlo_literal *input)
{
    const int64_t count = hlo_element_count(input->shape);
    hlo_literal_set_real(input, count - 1, INFINITY);
    hlo_literal_set_real(
        input, (int64_t)(next_random(&(uint64_t){(uint64_t)count}) % (uint64_t)count), -INFINITY);
}

/* Inputs and results at the sizes of one run. Rounding is all that may differ, by little. */
static bool evaluate_at(judge *self, hlo_list sizes)
{
    parse_options exact = self->options.parse;
    exact.fixed_sizes = sizes;
    const hlo_module *module = parse_module_with(&self->source, &exact, self->error);
    TRY(module);
    self->interface = signature_of(self->memory, module);
    const int inputs = self->interface.parameter_count, count = self->interface.arrays.count;
    self->arrays = NEW_ARRAY(self->memory, const hlo_literal *, count);
    self->tolerances = NEW_ARRAY(self->memory, double, count);
    for (int i = 0; i < inputs; i++)
        TRY(read_input(self, i, arena_format(self->memory, "// input -1 1 0.03125 seed=%d", i)));
    if (strstr(self->source.characters, "\n// infinities"))
        plant_infinities((hlo_literal *)self->arrays[0]);
    TRY(evaluate_arrays(self->memory, module, self->arrays, self->error));
    for (int i = inputs; i < count; i++)
        for (int64_t j = 0; j < real_count(self->arrays[i]->shape); j++)
            if (isfinite(hlo_literal_real(self->arrays[i], j)))
                self->tolerances[i] = fmax(
                    self->tolerances[i], 0.03 * fabs(hlo_literal_real(self->arrays[i], j)) + 1e-3);
    return true;
}

/* The arrays have just the run's sizes, so the simulator stops at any access past an end. */
static bool check_run(judge *self, const host_program *program, const char *line)
{
    VECTOR(int64_t) sizes = {0};
    const char *when = arena_format(self->memory, "at%.*s", (int)strcspn(line, "\n"), line);
    for (char *end; *line == ' '; line = end)
        PUSH(self->memory, &sizes, strtol(line, &end, 10));
    const loaded_options settings = {SIMULATOR_PATH, .sizes = {sizes.items, sizes.count}};
    loaded_program loaded;
    TRY(evaluate_at(self, settings.sizes) &&
        loaded_open(&loaded, self->memory, program, settings, self->error));
    const hlo_literal *const *got = simulate(self, &loaded);
    TRY(got);
    for (int i = self->interface.parameter_count; i < self->interface.arrays.count; i++)
        TRY(check_result(self, i, *got++, when));
    note_kernels(self, &loaded);
    loaded_close(&loaded);
    return true;
}

static bool check_sizes(judge *self, const char *trial)
{
    char shape[128];
    if (!read_options(self, trial) || sscanf(strchr(trial, '\n'), " // shape %127s", shape) != 1)
        return diagnose(self->error, NOWHERE, "the trial's first lines lack its options or shape");
    PUSH(self->memory, &self->options.parse.shapes, shape);
    self->source = (source_file){"trial", trial, strlen(trial)};
    compilation compiled = {0};
    TRY(compile(self->memory, &self->source, &self->options, &compiled, self->error));
    for (const char *line = trial; (line = strstr(line, "\n// run"));)
        TRY(check_run(self, &compiled.program, line += strlen("\n// run")));
    return true;
}

/* The process ends after this, so nothing is released. */
static bool check(judge *self, const char *trial, trial_kind kind, const char *const *planted)
{
    hlo_module *module = parse_module("trial", trial, strlen(trial), self->error);
    TRY(module);
    self->interface = signature_of(self->memory, module);
    self->arrays = NEW_ARRAY(self->memory, const hlo_literal *, self->interface.arrays.count);
    self->tolerances = NEW_ARRAY(self->memory, double, self->interface.arrays.count);
    if (!read_header(self, trial, kind))
        return diagnose(self->error, NOWHERE, "the trial's first lines do not fit its module");
    trial = with_planted(self->memory, trial, planted);
    if (kind == WITH_WEIGHTS) {
        uint64_t state = strlen(trial);
        const uint64_t half = next_random(&state);
        TRY(trial = with_weights(self->memory, trial, half | next_random(&state), &self->options,
                                 self->error));
    }
    self->source = (source_file){"trial", trial, strlen(trial)};
    if (kind == FOR_ACCURACY) {
        const yardstick reference = make_yardstick(self->memory, module, self->arrays, self->error);
        return judge_accuracy(self->memory, &reference, run_for_accuracy, self, &self->kernels);
    }
    TRY(evaluate_arrays(self->memory, module, self->arrays, self->error));
    return (kind == AFTER_EACH_PASS ? check_passes : check_simulator)(self);
}

/* Writes the names of the kernels, or what went wrong. */
static _Noreturn void run_as_child(arena *memory, const char *trial, trial_kind kind,
                                   const char *const *planted, int channel)
{
    setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS_BEFORE_HUNG, RLIM_INFINITY});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(channel, STDERR_FILENO);
    diagnostic error = {0};
    judge self = {memory, &error, .kernels = {.memory = memory}};
    const bool passed =
        kind == WITH_SIZES ? check_sizes(&self, trial) : check(&self, trial, kind, planted);
    dprintf(channel, "%s", passed ? text_string(&self.kernels) : error.message);
    _exit(!passed);
}

const char *run_trial(arena *memory, const char *trial, trial_kind kind, const char *const *planted,
                      text *kernels)
{
    int channel[2];
    const pid_t child = pipe(channel) == 0 ? fork() : -1;
    if (child < 0)
        return "cannot start a process";
    if (child == 0)
        run_as_child(memory, trial, kind, planted, channel[1]);
    close(channel[1]);
    text said = {.memory = memory};
    char chunk[4096];
    for (ssize_t length; (length = read(channel[0], chunk, sizeof chunk)) > 0;)
        text_append_bytes(&said, chunk, (size_t)length);
    close(channel[0]);
    int status = 0;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        return arena_format(memory, "%s: %s", strsignal(WTERMSIG(status)), text_string(&said));
    if (status == 0 && kernels)
        text_append(kernels, text_string(&said));
    return status == 0 ? NULL : text_string(&said);
}
