#include "tools/compile.h"

#include "base/activity.h"
#include "parse/parse.h"
#include "passes/copy.h"
#include "ranks/ranks.h"
#include "schedule/early.h"
#include "schedule/side_by_side.h"
#include "schedule/verifier.h"
#include "tools/aliases.h"
#include "tools/cubin.h"
#include "tools/dump.h"
#include "tools/files.h"
#include "tools/options.h"
#include "tools/progress.h"
#include "tools/weights.h"
#include "llvm/kernels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static bool read_libdevice(arena *memory, const char *path, math_library *math, diagnostic *error)
{
    if (!path)
        path = toolkit_file(memory, "nvvm/libdevice/libdevice.10.bc");
    source_file file;
    if (!read_file(memory, path, &file, error))
        return diagnostic_append(error, "; set CUDA_HOME, or name the file with --libdevice");
    *math = (math_library){file.characters, file.length};
    return true;
}

static bool read_weights(arena *memory, const char *path, weights_file **weights, diagnostic *error)
{
    byte_span contents;
    *weights = NEW(memory, weights_file);
    return map_file(memory, path, &contents, error) &&
           safetensors_decode(memory, contents, path, *weights, error);
}

static void name_functions(arena *memory, word_list pairs, pass_options *options)
{
    application_function *functions = NEW_ARRAY(memory, application_function, pairs.count);
    for (int i = 0; i < pairs.count; i++) {
        const char *pair = pairs.items[i], *sign = strrchr(pair, '=');
        functions[i] =
            (application_function){arena_string(memory, pair, (size_t)(sign - pair)), sign + 1};
    }
    options->application_functions = functions;
    options->application_function_count = pairs.count;
}

const device_model *with_tile(arena *memory, const device_model *device, tile_size tile)
{
    device_model *copy = COPY_ARRAY(memory, device, 1);
    copy->forced_tile = tile;
    return copy;
}

bool compile_options_of(arena *memory, const command_line *line, compile_options *options,
                        diagnostic *error)
{
    *options = (compile_options){.name = line->name ? line->name : "model",
                                 .architectures = line->architectures,
                                 .parse = line->parse,
                                 .pipeline = pipeline_options_of(line),
                                 .dump_folder = line->dump_folder,
                                 .aliases = line->aliases,
                                 .external_weights = line->external_weights,
                                 .cubin = line->cubin,
                                 .triple = line->host};
    name_functions(memory, line->parse.custom_calls, &options->pipeline.passes);
    if (line->weights.count > 1)
        return diagnose(error, NOWHERE, "--weights takes one file: merge %s and %s",
                        line->weights.items[0], line->weights.items[1]);
    TRY(line->weights.count == 0 ||
        read_weights(memory, line->weights.items[0], &options->weights, error));
    if (options->architectures.count == 0) {
        PUSH(memory, &options->architectures, device_find(DEFAULT_ARCHITECTURE));
        PUSH(memory, &options->architectures, device_find(SECOND_DEFAULT_ARCHITECTURE));
    }
    FOR_EACH (device, &options->architectures)
        *device = with_tile(memory, *device, line->tile);
    const bool wants_libdevice =
        line->math ? strcmp(line->math, "libdevice") == 0 : line->libdevice != NULL;
    return !wants_libdevice || read_libdevice(memory, line->libdevice, &options->math, error);
}

typedef struct {
    arena *memory;
    const source_file *sources;
    const compile_options *options;
    compilation *result;
    diagnostic *error;
    double stage_start;
} compiler;

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void end_stage(compiler *self, const char *name)
{
    const double now = seconds_now();
    if (self->options->pipeline.time_passes)
        fprintf(stderr, "%10.2f ms  %s\n", 1e3 * (now - self->stage_start), name);
    self->stage_start = now;
}

/* --shape ENTRY:x=... is for that entry alone. */
static parse_options parse_options_for(const compiler *self, int number)
{
    const compile_options *options = self->options;
    const char *name =
        options->entry_names.count ? options->entry_names.items[number] : options->name;
    parse_options own = options->parse;
    own.shapes = (word_list){0};
    FOR_EACH (shape, &options->parse.shapes) {
        const size_t length = strcspn(*shape, ":=[");
        if ((*shape)[length] != ':')
            PUSH(self->memory, &own.shapes, *shape);
        else if (strlen(name) == length && !strncmp(*shape, name, length))
            PUSH(self->memory, &own.shapes, *shape + length + 1);
    }
    return own;
}

static hlo_module *parse_entry(compiler *self, int number)
{
    progress_say("reading %s", self->result->program.entries.items[number].name);
    text notes = {.memory = self->memory};
    parse_options options = parse_options_for(self, number);
    options.warnings = &notes;
    hlo_module *module = parse_module_with(&self->sources[number], &options, self->error);
    if (module)
        PUSH(self->memory, &self->result->modules, module);
    end_stage(self, "parsing");
    if (!module || !localise_module(module, &notes, self->error))
        return NULL;
    print_notes(&notes);
    return module;
}

/* An entry of one rank runs alike on each of several. */
static bool count_ranks(compiler *self, int number, int64_t count)
{
    int64_t *ranks = &self->result->program.rank_count;
    if (count > 1 && *ranks > 1 && count != *ranks)
        return diagnose(self->error, NOWHERE,
                        "%s is for %lld ranks, but an earlier entry is for %lld",
                        self->sources[number].name, (long long)count, (long long)*ranks);
    *ranks = count > *ranks ? count : *ranks;
    return true;
}

static bool read_entry(compiler *self, int number, bool *alias_is_used)
{
    arena *memory = self->memory;
    const compile_options *options = self->options;
    const char *own_name = options->entry_names.count ? options->entry_names.items[number] : NULL;
    PUSH(memory, &self->result->program.entries,
         (host_entry){.name = own_name ? arena_format(memory, "%s_%s", options->name, own_name)
                                       : options->name});
    const hlo_module *module = parse_entry(self, number);
    TRY(module && count_ranks(self, number, module->replica_count));
    signature whole = signature_of(memory, module);
    for (int i = 0; i < options->aliases.count; i++)
        TRY(apply_alias(memory, options->aliases.items[i], own_name ? own_name : options->name,
                        &whole, &alias_is_used[i], self->error));
    TRY(bind_weights(memory, options->weights, self->sources[number].name, &whole,
                     &LAST(&self->result->program.entries), self->error));
    PUSH(memory, &self->result->signatures, whole);
    return true;
}

bool read_program(arena *memory, const source_file *sources, const compile_options *options,
                  compilation *result, diagnostic *error)
{
    *result = (compilation){.program = {.name = options->name,
                                        .has_external_weights = options->external_weights,
                                        .triple = options->triple}};
    compiler self = {memory, sources, options, result, error, seconds_now()};
    bool *alias_is_used = NEW_ARRAY(memory, bool, options->aliases.count);
    for (int i = 0; i == 0 || i < options->entry_names.count; i++)
        TRY(read_entry(&self, i, alias_is_used));
    for (int i = 0; i < options->aliases.count; i++)
        if (!alias_is_used[i])
            return diagnose(error, NOWHERE,
                            "--alias %s: there is no such parameter; see --list-parameters",
                            options->aliases.items[i]);
    if (!options->weights)
        return true;
    text notes = {.memory = memory};
    const bool succeeded =
        gather_weights(memory, options->weights, sources, &result->program, &notes, error);
    print_notes(&notes);
    return succeeded;
}

static plan *plan_launches(hlo_module *module, const pipeline_options *pipeline, diagnostic *error)
{
    plan *program = plan_module(module, &pipeline->passes, error);
    if (!program ||
        (pipeline->passes.fusion != FUSION_OFF && !launch_side_by_side(module, program, error)) ||
        (pipeline->verify_each && !verify_plan(program, error)))
        return NULL;
    start_kernels_early(module->memory, program);
    return program;
}

/* An entry on its way to one architecture. */
typedef struct {
    hlo_module *module;
    dumper dumps;
    pipeline_options pipeline;
    text llvm_text;
} target;

static void aim(compiler *self, const host_entry *entry, const device_model *device, target *own)
{
    const char *label = self->options->entry_names.count
                            ? arena_format(self->memory, "%s.%s", entry->name, device->architecture)
                            : device->architecture;
    own->dumps = (dumper){self->memory, self->options->dump_folder, label};
    own->pipeline = with_dumps(self->options->pipeline, &own->dumps);
    own->pipeline.passes.device = device;
    own->llvm_text.memory = self->memory;
}

/* The passes work in place, so each target gets a module of its own, as late as may be. */
static bool lower_for_all(compiler *self, hlo_module *module, target *targets, int count)
{
    const bool is_shared = !lowering_needs_device(module);
    pipeline_options for_any_device = targets->pipeline;
    for_any_device.passes.device = NULL;
    TRY(!is_shared || lower_module(module, &for_any_device, self->error));
    targets->module = module;
    for (int i = 1; i < count; i++) {
        targets[i].module = copy_module(module);
        PUSH(self->memory, &self->result->modules, targets[i].module);
    }
    for (int i = 0; i < count && !is_shared; i++)
        TRY(lower_module(targets[i].module, &targets[i].pipeline, self->error));
    end_stage(self, "lowering");
    return true;
}

static bool plan_variant(compiler *self, host_entry *entry, target *own)
{
    progress_say("optimising %s for %s", entry->name, own->pipeline.passes.device->architecture);
    TRY(fuse_module(own->module, &own->pipeline, self->error));
    end_stage(self, "fusion");

    const activity outer = begin_pass("plan");
    const plan *program = plan_launches(own->module, &own->pipeline, self->error);
    current_activity = outer;
    TRY(program);
    PUSH(self->memory, &entry->variants, ((host_variant){program, {.memory = self->memory}}));
    end_stage(self, "planning");
    return true;
}

static bool generate_ptx(compiler *self, host_entry *entry, target *targets)
{
    const int count = entry->variants.count;
    kernel_request *requests = NEW_ARRAY(self->memory, kernel_request, count);
    for (int i = 0; i < count; i++)
        requests[i] =
            (kernel_request){entry->variants.items[i].program, &entry->variants.items[i].ptx,
                             self->options->dump_folder ? &targets[i].llvm_text : NULL};
    progress_say("generating %d kernels of %s", requests->program->kernels.count, entry->name);
    const bool succeeded = emit_kernels(requests, count, &self->options->math, self->error);
    end_stage(self, "kernels");
    for (int i = 0; i < count; i++) {
        dumper *dumps = &targets[i].dumps;
        TRY(dump_stage(dumps, "kernels", "ll", text_string(&targets[i].llvm_text), self->error));
        TRY(!succeeded ||
            dump_stage(dumps, "kernels", "ptx", text_string(requests[i].ptx), self->error));
    }
    return succeeded;
}

static bool add_cubin(compiler *self, const host_entry *entry, host_variant *variant)
{
    const char *architecture = variant->program->device->architecture;
    progress_say("running ptxas on %s for %s", entry->name, architecture);
    TRY(assemble_cubin(self->memory, &variant->ptx, architecture, &variant->cubin, self->error));
    end_stage(self, "ptxas");
    return true;
}

static bool compile_entry(compiler *self, int number)
{
    host_entry *entry = &self->result->program.entries.items[number];
    hlo_module *module = self->result->modules.items[number];
    signature_write_aliases(&self->result->signatures.items[number], module);
    const device_list devices = self->options->architectures;
    target *targets = NEW_ARRAY(self->memory, target, devices.count);
    for (int i = 0; i < devices.count; i++)
        aim(self, entry, devices.items[i], &targets[i]);

    progress_say("lowering %s", entry->name);
    TRY(lower_for_all(self, module, targets, devices.count));
    for (int i = 0; i < devices.count; i++)
        TRY(plan_variant(self, entry, &targets[i]));
    TRY(generate_ptx(self, entry, targets));
    FOR_EACH (variant, &entry->variants)
        TRY(!self->options->cubin || add_cubin(self, entry, variant));
    return true;
}

bool compile_program(arena *memory, const compile_options *options, compilation *result,
                     diagnostic *error)
{
    compiler self = {memory, NULL, options, result, error, seconds_now()};
    for (int i = 0; i < result->program.entries.count; i++)
        TRY(compile_entry(&self, i));

    progress_say("writing the object");
    text llvm_text = {.memory = memory};
    dumper dumps = {memory, options->dump_folder, "host"};
    const bool succeeded = emit_object(memory, &result->program, &result->object,
                                       dumps.folder ? &llvm_text : NULL, error);
    end_stage(&self, "host object");
    return dump_stage(&dumps, "object", "ll", text_string(&llvm_text), error) && succeeded;
}

bool compile(arena *memory, const source_file *sources, const compile_options *options,
             compilation *result, diagnostic *error)
{
    return read_program(memory, sources, options, result, error) &&
           compile_program(memory, options, result, error);
}

void compilation_release(compilation *result)
{
    while (result->modules.count)
        hlo_module_destroy(POP(&result->modules));
}

bool list_parameters(arena *memory, const source_file *sources, const compile_options *options,
                     diagnostic *error)
{
    compilation result;
    const bool succeeded = read_program(memory, sources, options, &result, error);
    text out = {.memory = memory};
    for (int i = 0; succeeded && i < result.signatures.count; i++) {
        if (options->entry_names.count)
            text_format(&out, "%s%s:\n", i ? "\n" : "", options->entry_names.items[i]);
        list_arrays(&result.signatures.items[i], &result.program.entries.items[i], &out);
    }
    compilation_release(&result);
    return succeeded && print_text(&out, error);
}
