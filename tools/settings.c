#include "tools/settings.h"

#include "compiler/cubin.h"
#include "tools/files.h"
#include "tools/options.h"

#include <string.h>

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

static bool open_weights(arena *memory, word_list paths, weight_options *weights, diagnostic *error)
{
    TRY(weights->tensors = open_checkpoint(memory, paths, error));
    for (const checkpoint_file *file = weights->tensors->files; file; file = file->next)
        protect_input(file->descriptor, file->path);
    return true;
}

static bool read_tuning(arena *memory, const char *path, compile_options *options,
                        diagnostic *error)
{
    source_file file;
    TRY(read_file(memory, path, &file, error));
    options->tuning = tuning_parse(memory, &file, error);
    return options->tuning != NULL;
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

bool compile_options_of(arena *memory, const command_line *line, compile_options *options,
                        diagnostic *error)
{
    *options = (compile_options){
        .name = line->name ? line->name : "model",
        .architectures = line->architectures,
        .parse = line->parse,
        .pipeline = pipeline_options_of(line),
        .listener = command_observer(line),
        .weights = {.patterns = line->weight_parameters, .renames = line->renames},
        .aliases = line->aliases,
        .external_weights = line->external_weights,
        .cubin = line->cubin,
        .triple = line->host};
    name_functions(memory, line->parse.custom_calls, &options->pipeline.passes);
    TRY(line->weights.count == 0 || open_weights(memory, line->weights, &options->weights, error));
    TRY(!line->tuning || read_tuning(memory, line->tuning, options, error));
    if (options->architectures.count == 0) {
        PUSH(memory, &options->architectures, target_find(DEFAULT_ARCHITECTURE));
        PUSH(memory, &options->architectures, target_find(SECOND_DEFAULT_ARCHITECTURE));
    }
    options->pipeline.passes.preference =
        COPY_ARRAY(memory, &(config_preference){.tile = line->tile}, 1);
    const bool wants_libdevice =
        line->math ? strcmp(line->math, "libdevice") == 0 : line->libdevice != NULL;
    return !wants_libdevice || read_libdevice(memory, line->libdevice, &options->math, error);
}

bool print_parameters(arena *memory, const source_file *sources, const compile_options *options,
                      diagnostic *error)
{
    text out = {.memory = memory};
    return list_parameters(memory, sources, options, &out, error) && print_text(&out, error);
}
