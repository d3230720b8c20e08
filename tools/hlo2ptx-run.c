/* hlo2ptx-run: a module and .npy files in, .npy files out. */
#include "run/check.h"
#include "run/measure.h"
#include "run/prediction.h"
#include "run/reference.h"
#include "run/rerun.h"
#include "run/unknown_control.h"
#include "tools/device.h"
#include "tools/inputs.h"
#include "tools/memory.h"
#include "tools/npy.h"
#include "tools/progress.h"
#include "tools/settings.h"
#include "tools/tuning.h"
#include "llvm/host/object.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    arena *memory;
    const command_line *line;
    diagnostic *error;
    source_file source;
    compile_options options;
    hlo_list sizes;             /* that the inputs have, of those that are chosen at run time */
    signature interface;        /* at those */
    const hlo_literal **arrays; /* a place for each array of the signature */
    const stored_array **given; /* for each parameter, if it has a file */
    named_arrays results;       /* for --output */
    const char *folder;         /* of the results in hand */
    int output_count;
} job;

static bool uses_reference(const command_line *line)
{
    return line->device && strcmp(line->device, "reference") == 0;
}

static bool check(arena *memory, command_line *line, diagnostic *error)
{
    (void)memory;
    if (line->predict && (line->output_folder || line->output))
        return diagnose(error, NOWHERE, "--predict computes no results, so it has no --output%s",
                        line->output ? "" : "-dir");
    if (line->output && !is_archive_name(line->output))
        return diagnose(
            error, NOWHERE,
            "--output takes a name that ends in .npz or .safetensors; a folder takes --output-dir");
    if (line->predict && line->device && strcmp(line->device, "sim") != 0)
        return diagnose(error, NOWHERE,
                        "--predict runs on the simulator, and on no other --device");
    if (line->predict && line->cubin)
        return diagnose(error, NOWHERE, "--predict assembles the PTX itself, so it has no --cubin");
    if (line->predict && line->keep_collectives)
        return diagnose(error, NOWHERE, "--predict knows no NCCL, so it has no --keep-collectives");
    if (line->rerun && (line->predict || uses_reference(line)))
        return diagnose(error, NOWHERE, "--rerun needs results from a GPU or the simulator");
    if (line->weight_parameters.count && !line->weights.count && !line->predict &&
        !line->list_parameters && !only_tunes(line))
        return diagnose(error, NOWHERE,
                        "a run needs the weights' values: add --weights, or --predict");
    if (line->check && (line->predict || uses_reference(line)))
        return diagnose(error, NOWHERE, "--check needs results from a GPU or the simulator");
    if (line->rerun && !line->output_folder)
        return diagnose(error, NOWHERE, "--rerun needs --output-dir DIR");
    if (line->flush_l2 && !line->benchmark_runs)
        return diagnose(error, NOWHERE, "--flush-l2 needs --benchmark");
    if (line->timeline && !line->predict && !line->profile)
        return diagnose(error, NOWHERE, "--timeline needs --profile or --predict");
    TRY(check_tuning_options(line, error));
    line->device = line->predict ? "sim" : line->device;
    if (!line->output_folder && !line->output && !line->list_parameters && !line->predict &&
        !line->check && !line->tune)
        return diagnose(error, NOWHERE,
                        "say where the results go, with --output-dir DIR or --output FILE.npz");
    if (uses_reference(line) && (line->report || line->benchmark_runs || line->profile))
        return diagnose(error, NOWHERE,
                        "the reference evaluator launches nothing, so it has no --report, "
                        "--benchmark or --profile");
    return true;
}

static const char *result_path(const job *self, int number)
{
    return arena_format(self->memory, "%s/out%d.npy", self->folder, number);
}

/* A run may be long, so what would stop its outputs is found before it. */
static bool check_outputs(const job *self)
{
    const command_line *line = self->line;
    TRY(!line->report || check_output(line->report, REPORT_FILE, self->error));
    TRY(!line->timeline || check_output(line->timeline, TIMELINE_FILE, self->error));
    TRY(!line->output || (check_archive(line->output, self->results, self->error) &&
                          check_output(line->output, ARCHIVE_FILE, self->error)));
    if (!self->folder)
        return true;
    for (int i = 0; i < self->results.count; i++)
        TRY(check_output(result_path(self, i), ARRAY_FILE, self->error));
    return make_folder(self->memory, self->folder, self->error);
}

static bool find_inputs(job *self, const compilation *program)
{
    const host_entry *entry = program->program.entries.items;
    self->given = assign_inputs(self->memory, self->line->inputs, program->signatures.items, entry,
                                self->line->predict, &self->options.listener, self->error);
    return self->given &&
           sizes_of_inputs(self->memory, &entry->interface, self->given, &self->sizes,
                           self->error) &&
           interface_at_sizes(self->memory, &program->program, self->sizes, &self->interface,
                              self->error);
}

/* The evaluator is a second opinion, so it is given the program at just the sizes of the inputs. */
static bool read_module(job *self, compilation *program)
{
    TRY(read_program(self->memory, &self->source, &self->options, program, self->error) &&
        find_inputs(self, program));
    if (self->sizes.count == 0 || !(uses_reference(self->line) || self->line->check))
        return true;
    compilation_release(program);
    self->options.parse.fixed_sizes = self->sizes;
    self->sizes = HLO_NO_LIST;
    TRY(read_program(self->memory, &self->source, &self->options, program, self->error));
    self->interface = program->program.entries.items->interface;
    return true;
}

/* A token has no file, going in or coming out. */
static bool read_inputs(job *self)
{
    arena *memory = self->memory;
    const stored_array **given = self->given;
    self->arrays = NEW_ARRAY(memory, const hlo_literal *, self->interface.arrays.count);
    const char *first_zeroed = NULL;
    int zeroed_count = 0;
    for (int i = 0; i < self->interface.parameter_count; i++) {
        const signature_array *array = &self->interface.arrays.items[i];
        if (!array->is_token && !given[i] && !is_zeroed_for_prediction(array))
            continue;
        if (!array->is_token && !given[i] && zeroed_count++ == 0)
            first_zeroed = array->field;
        if (!given[i]) {
            self->arrays[i] = hlo_literal_create(memory, array->shape);
        } else {
            const char *purpose = arena_format(memory, "parameter %lld (%s)",
                                               (long long)array->parameter, array->field);
            self->arrays[i] = read_stored(memory, given[i], signature_whole_shape(memory, array),
                                          purpose, self->error);
        }
        TRY(self->arrays[i]);
    }
    if (zeroed_count)
        observe_warning(
            &self->options.listener,
            "the prediction takes %s%s as zero; give lengths and indices with --input",
            first_zeroed,
            zeroed_count > 1 ? arena_format(memory, " and %d more inputs", zeroed_count - 1) : "");
    for (int i = self->interface.parameter_count; i < self->interface.arrays.count; i++) {
        const signature_array *array = &self->interface.arrays.items[i];
        if (!array->is_token)
            PUSH(
                memory, &self->results,
                (named_array){.name = array->field, .shape = signature_whole_shape(memory, array)});
    }
    return check_outputs(self);
}

static bool suit_module_to_prediction(const job *self, const compilation *program)
{
    const host_entry *entry = program->program.entries.items;
    bool *is_given = NEW_ARRAY(self->memory, bool, entry->weight_of.count + 1);
    for (int i = 0, passed = 0; i < entry->weight_of.count; i++) {
        const int position = entry->weight_of.items[i] ? -1 : passed++;
        is_given[i] = position < 0
                          ? !self->options.made_up_weights
                          : position >= self->interface.parameter_count || self->given[position] ||
                                self->interface.arrays.items[position].is_token;
    }
    for (int i = 0; i < program->program.entries.count; i++)
        TRY(limit_unknown_control(program->modules.items[i], is_given,
                                  i ? &(observer){0} : &self->options.listener, self->error));
    return true;
}

static bool keep_result(job *self, named_array *kept, const hlo_literal *result)
{
    const hlo_literal *copy = hlo_literal_copy(self->memory, result);
    if (!copy)
        return diagnose(self->error, NOWHERE, "not enough memory for %s", kept->name);
    kept->data = copy->data;
    return true;
}

static bool stage_archive(const job *self)
{
    const char *path = self->line->output;
    if (!path)
        return true;
    const byte_spans parts = archive_parts(self->memory, path, self->results);
    return stage_output(self->memory, path, ARCHIVE_FILE, parts.items, parts.count, self->error);
}

static bool stage_result(job *self, int position, const hlo_literal *result)
{
    if (self->interface.arrays.items[position].is_token)
        return true;
    const int number = self->output_count++;
    named_array *array = &self->results.items[number];
    TRY(!self->line->output || array->data || keep_result(self, array, result));
    const byte_span parts[] = {npy_header(self->memory, array->shape),
                               {result->data, (size_t)hlo_shape_bytes(array->shape)}};
    return !self->folder || stage_output(self->memory, result_path(self, number), ARRAY_FILE, parts,
                                         COUNT_OF(parts), self->error);
}

static const hlo_literal *literal_of(const job *self, const host_weight *weight)
{
    hlo_literal *literal = hlo_literal_create(self->memory, weight->shape);
    arena *scratch = arena_create();
    byte_span data;
    if (!literal)
        diagnose(self->error, NOWHERE, "not enough memory for %s", weight->name);
    else if (read_weight(scratch, weight, &data, self->error))
        hlo_literal_unpack(literal, data.bytes);
    arena_destroy(scratch);
    return self->error->failed ? NULL : literal;
}

/* The job's arrays with the weights among them, as the module has its parameters; or NULL. */
static const hlo_literal **with_weights(const job *self, const host_entry *entry)
{
    const hlo_literal **all = NEW_ARRAY(self->memory, const hlo_literal *, entry->weight_of.count);
    for (int i = 0, passed = 0; i < entry->weight_of.count; i++) {
        const host_weight *weight = entry->weight_of.items[i];
        all[i] = weight ? literal_of(self, weight) : self->arrays[passed++];
        if (weight && !all[i])
            return NULL;
    }
    return all;
}

static bool evaluate(job *self, const compilation *program)
{
    const host_entry *entry = program->program.entries.items;
    const hlo_literal **all = with_weights(self, entry);
    TRY(all);
    progress_say("evaluating");
    TRY(evaluate_arrays(self->memory, program->modules.items[0], all, self->error));
    const int weight_count = entry->weight_of.count - self->interface.arrays.count;
    for (int i = self->interface.parameter_count; i < self->interface.arrays.count; i++)
        TRY(stage_result(self, i, all[weight_count + i]));
    return stage_archive(self);
}

static bool run_on_reference(job *self)
{
    limit_memory();
    compilation program;
    const bool succeeded =
        read_module(self, &program) && read_inputs(self) &&
        run_passes(program.modules.items[0], "exact", &self->options.pipeline, self->error) &&
        evaluate(self, &program);
    compilation_release(&program);
    return succeeded;
}

/* Results come to the host one at a time. The simulator keeps its device's memory there too. */
static bool check_memory(const job *self, const host_program *program, bool is_simulated)
{
    double on_device = (double)host_workspace_bytes(program) + (double)host_weight_bytes(program);
    double largest_result = 0;
    for (int i = 0; i < self->interface.arrays.count; i++) {
        const signature_array *array = &self->interface.arrays.items[i];
        if (array->alias < i || self->line->separate_aliases)
            on_device += (double)array->bytes;
        if (i >= self->interface.parameter_count)
            largest_result =
                fmax(largest_result,
                     (double)hlo_shape_bytes(signature_whole_shape(self->memory, array)));
    }
    return require_memory(largest_result +
                              (is_simulated ? on_device * (double)program->rank_count : 0),
                          "the program's arrays", self->error);
}

static bool write_inputs(const job *self, const loaded_program *loaded)
{
    for (int i = 0; i < self->interface.parameter_count; i++)
        TRY(!self->arrays[i] || loaded_write(loaded, i, self->arrays[i]));
    return true;
}

static bool stage_results(job *self, const loaded_program *loaded)
{
    const int parameter_count = self->interface.parameter_count;
    self->output_count = 0;
    progress_say("writing the results");
    for (int i = 0; i < parameter_count && self->line->separate_aliases; i++)
        TRY(loaded_check_unchanged(loaded, i, self->arrays[i]));
    for (int i = parameter_count; i < self->interface.arrays.count; i++) {
        arena *scratch = arena_create();
        const hlo_literal *result = loaded_read(loaded, scratch, i);
        const bool succeeded = result && stage_result(self, i, result);
        arena_destroy(scratch);
        TRY(succeeded);
    }
    return true;
}

static void announce_run(const job *self, const loaded_program *loaded)
{
    const report planned = report_from_plan(self->memory, loaded->variant->program);
    if (self->line->predict)
        progress_say("predicting for %s", predicted_machine(loaded));
    else
        progress_say("running on %s", hlo2ptx_device_name(loaded->ranks->instance));
    progress_count_launches(SIMULATOR_FUNCTION(loaded, hlo2ptx_sim_launches),
                            report_launches(&planned));
}

static bool check_kernels(const job *self, const loaded_program *loaded)
{
    int64_t count;
    TRY(run_checked(loaded, &count));
    text out = {.memory = self->memory};
    text_format(&out, "%lld %s with the reference evaluator\n", (long long)count,
                count == 1 ? "launch agrees" : "launches agree");
    progress_clear();
    return print_text(&out, self->error);
}

static bool run_once(job *self, const loaded_program *loaded)
{
    announce_run(self, loaded);
    return write_inputs(self, loaded) &&
           (self->line->check ? check_kernels(self, loaded) : loaded_run(loaded)) &&
           (self->line->predict || (stage_results(self, loaded) && stage_archive(self)));
}

static bool run_again(job *self, const loaded_program *loaded)
{
    for (rerun_kind kind = 0; kind < RERUN_COUNT; kind++) {
        self->folder =
            arena_format(self->memory, "%s/%s", self->line->output_folder, rerun_names[kind]);
        announce_run(self, loaded);
        TRY(check_outputs(self) && rerun_prepare(loaded, kind) && write_inputs(self, loaded) &&
            rerun(loaded, kind) && stage_results(self, loaded));
    }
    return true;
}

/* A rehearsal of the GPU kit times the simulator, so that the code which times is tried too. */
static bool can_be_timed(const run_device *device)
{
    return !device_is_simulated(device) || getenv("HLO2PTX_REHEARSAL");
}

static bool stage_timeline(const job *self, const timeline *launches, const run_device *device)
{
    text json = {.memory = self->memory};
    timeline_print(launches,
                   arena_format(self->memory, "hlo2ptx, %s %s",
                                self->line->predict ? "predicted for" : "measured on",
                                device->gpu.name),
                   &json);
    return stage_text(self->memory, self->line->timeline, TIMELINE_FILE, &json, self->error);
}

static bool measure(const job *self, const loaded_program *loaded, const run_device *device)
{
    const command_line *line = self->line;
    timeline launches = {0};
    report figures = line->predict ? predicted_report(loaded, self->memory, &launches)
                                   : loaded_report(loaded, self->memory);
    figures.entry = entry_label(self->memory, loaded->entry);
    text out = {.memory = self->memory}, json = {.memory = self->memory};
    progress_say("measuring");
    if (line->predict)
        print_prediction(&figures, line->profile, &out);
    if (line->benchmark_runs) {
        const char *label = line->predict ? "predicted_" : "";
        TRY(benchmark(loaded, self->memory, line->benchmark_runs, line->flush_l2, &figures.times));
        text_format(&out, "%sseconds_per_run %.6e\n%smedian_seconds %.6e\n%sspread %.4f\n", label,
                    figures.times.mean, label, figures.times.median, label, figures.times.spread);
    }
    if (line->profile && !line->predict && can_be_timed(device))
        TRY(profile_times(loaded, line->timeline ? &launches : NULL, &out));
    else if (line->profile && !line->predict)
        profile_counters(&figures, &out);
    TRY(print_text(&out, self->error));
    TRY(!line->timeline || stage_timeline(self, &launches, device));
    report_print(&figures, 1, &json);
    return !line->report || stage_text(self->memory, line->report, REPORT_FILE, &json, self->error);
}

/* A NaN or an infinity that no kernel made may be the load's, as where a weight is cast to f16. So
 * this checks the program once more, with its weights as inputs and thus nothing prepared. */
static bool check_unprepared(job self, const host_entry *entry, const run_device *device)
{
    TRY(self.arrays = with_weights(&self, entry));
    self.options.weights = (weight_options){0};
    self.options.listener = (observer){0};
    compilation plain;
    bool succeeded = read_program(self.memory, &self.source, &self.options, &plain, self.error) &&
                     compile_program(self.memory, &self.options, &plain, self.error);
    if (succeeded) {
        self.interface = plain.program.entries.items->interface;
        loaded_program loaded;
        succeeded = loaded_open(&loaded, self.memory, &plain.program,
                                (loaded_options){.driver = device->driver}, self.error) &&
                    write_inputs(&self, &loaded) && run_checked(&loaded, &(int64_t){0});
        loaded_close(&loaded);
    }
    compilation_release(&plain);
    return succeeded;
}

static bool run_compiled(job *self, const compilation *compiled, const run_device *device)
{
    TRY(self->line->predict || check_memory(self, &compiled->program, device_is_simulated(device)));
    word_list paths = {0};
    FOR_EACH (path, &self->line->weights)
        PUSH(self->memory, &paths, *path);
    PUSH(self->memory, &paths, NULL);
    const loaded_options options = {.driver = device->driver,
                                    .separate_aliases = self->line->separate_aliases,
                                    .ignores_checks = self->line->predict,
                                    .weights_files = paths.items,
                                    .sizes = self->sizes,
                                    .listener = self->options.listener};
    progress_say("loading");
    loaded_program loaded;
    bool succeeded = loaded_open(&loaded, self->memory, &compiled->program, options, self->error);
    progress_clear();
    if (succeeded && !self->line->predict &&
        (!self->line->device || self->line->architectures.count != 1))
        fprintf(stderr, "hlo2ptx-run: running %s code on %s, %s\n",
                loaded.variant->program->target->architecture,
                device_is_simulated(device) ? "the simulator" : "the GPU", device->gpu.name);
    succeeded = succeeded && run_once(self, &loaded);
    const bool suspects_load =
        succeeded && self->line->check && self->line->weights.count && !has_finite_results(&loaded);
    succeeded = succeeded && measure(self, &loaded, device) &&
                (!self->line->rerun || run_again(self, &loaded));
    loaded_close(&loaded);
    return succeeded &&
           (!suspects_load || check_unprepared(*self, compiled->program.entries.items, device));
}

static bool run_on_device(job *self, compilation *program, const run_device *device)
{
    if ((self->line->benchmark_runs || self->line->timeline) && !self->line->predict &&
        !can_be_timed(device))
        return diagnose(self->error, NOWHERE,
                        "%s needs a GPU or --predict, since the simulator's own time says "
                        "nothing of a GPU's",
                        self->line->benchmark_runs ? "--benchmark" : "--timeline");
    TRY(aim_at_device(device, self->line, &self->options, self->error));
    return compile_program(self->memory, &self->options, program, self->error) &&
           run_compiled(self, program, device);
}

static bool run(arena *memory, const command_line *line, diagnostic *error)
{
    set_llvm_fatal_handler(exit_on_internal_error);
    job self = {memory, line, error, .folder = line->output_folder};
    TRY(read_file(memory, line->modules.items[0], &self.source, error));
    TRY(compile_options_of(memory, line, &self.options, error));
    if (line->list_parameters)
        return print_parameters(memory, &self.source, &self.options, error);
    if (uses_reference(line))
        return run_on_reference(&self);
    self.options.external_weights = true;
    self.options.made_up_weights = (line->predict || only_tunes(line)) && line->weights.count == 0;
    suit_simulator_to_prediction(line);
    TRY(!line->tune || tune_module(memory, line, &self.source, &self.options, error));
    if (only_tunes(line))
        return true;
    compilation program;
    run_device device = {0};
    const bool succeeded = read_module(&self, &program) && read_inputs(&self) &&
                           (!line->predict || suit_module_to_prediction(&self, &program)) &&
                           device_open(&device, memory, line->device, line->architectures,
                                       program.program.rank_count, error) &&
                           run_on_device(&self, &program, &device);
    compilation_release(&program);
    device_close(&device);
    return succeeded;
}

int main(int argument_count, char **arguments)
{
    static const command self = {
        RUN_COMMAND,
        "hlo2ptx-run",
        "MODULE [--input [NAME=]X.npy]... --output-dir DIR [OPTION]...",
        "Compiles a module and runs it, on a GPU, the simulator or the evaluator.",
        check,
        run,
    };
    return command_main(&self, argument_count, arguments);
}
