/* The whole compiler as a library: text in; PTX, tables and a host object out. It prints nothing,
 * writes no file and never exits, and running out of memory is an error like any other. */
#pragma once

#include "base/observer.h"
#include "compiler/pipeline.h"
#include "compiler/tuning_file.h"
#include "compiler/weights.h"
#include "parse/options.h"
#include "llvm/nvptx.h"

/* Every later GPU runs the first's code. An object has the second's too, for an H100. */
#define DEFAULT_ARCHITECTURE "sm_80"
#define SECOND_DEFAULT_ARCHITECTURE "sm_90a"

typedef VECTOR(const gpu_target *) device_list;

typedef struct {
    const char *name;
    word_list entry_names;     /* one for each source; none if there is one, which has `name` */
    device_list architectures; /* at least one */
    parse_options parse;
    pipeline_options pipeline; /* its device, dump and times are set for each architecture */
    math_library math;
    weight_options weights;
    word_list aliases;
    bool external_weights; /* as they always are where patterns choose them */
    bool made_up_weights;  /* for a prediction: the load gives them room, and no values */
    bool cubin;
    const char *triple; /* of the host, or NULL for this machine's */
    observer listener;

    /* Overrules the cost model, if not NULL. The device's name, which may be NULL, says which of
     * the file's machines to prefer. */
    const tuning_file *tuning;
    const char *tuning_device;
} compile_options;

typedef struct {
    host_program program; /* its entries have a variant for each architecture, in order */
    byte_span object;
    VECTOR(signature) signatures; /* for each entry, with its weights */
    VECTOR(hlo_module *) modules; /* the first for each entry, then any more; the plans live here */
} compilation;

/* The three stages, in order. Release the result even if one of them fails.
 * - `read_program` parses the modules, and settles their interfaces and weights.
 * - `compile_program` makes the plans and their PTX. `program_as_data` can then load the program.
 * - `compile_object` makes the object file. */
bool read_program(arena *memory, const source_file *sources, const compile_options *options,
                  compilation *result, diagnostic *error);
bool compile_program(arena *memory, const compile_options *options, compilation *result,
                     diagnostic *error);
bool compile_object(arena *memory, const compile_options *options, compilation *result,
                    diagnostic *error);
void compilation_release(compilation *result);

/* The first two stages. */
bool compile(arena *memory, const source_file *sources, const compile_options *options,
             compilation *result, diagnostic *error);

/* A line for each array of each entry, with its name, shape, path, and alias or tensor. */
bool list_parameters(arena *memory, const source_file *sources, const compile_options *options,
                     text *out, diagnostic *error);
