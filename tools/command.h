/* What the three commands share: their options, their exit statuses, and ending well whatever
 * happens. */
#pragma once

#include "compiler/compile.h"
#include "kernel/config.h"

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2 };

typedef enum { COMPILE_COMMAND = 1, RUN_COMMAND = 2, OPT_COMMAND = 4 } command_kind;

/* An option that was not given is zero. */
typedef struct {
    word_list modules;
    const char *prefix, *name, *report, *output_folder, *output, *dump_folder, *passes;
    const char *device, *math, *precision, *libdevice, *fusion_queue, *loops;
    device_list architectures;
    const char *host;
    word_list inputs, weights, weight_parameters, renames, aliases;
    bool external_weights, list_parameters, cubin;
    parse_options parse;
    bool keep_layouts;
    tile_size tile;
    int benchmark_runs;
    bool separate_aliases, profile, predict, check, rerun, flush_l2;
    const char *timeline, *tune, *tuning;
    int tune_seconds;
    bool no_fusion, deterministic, keep_collectives, verify_each, time_passes;
    bool explain, graph;
    bool list_passes, help, version;
} command_line;

typedef struct {
    command_kind kind;
    const char *name, *usage, *summary;

    /* Checks what the table of options cannot. A failure is bad usage. May be NULL. */
    bool (*check)(arena *memory, command_line *line, diagnostic *error);

    /* Does the job. What it stages is committed if it succeeds. */
    bool (*run)(arena *memory, const command_line *line, diagnostic *error);
} command;

/* All of main(). */
int command_main(const command *self, int argument_count, char **arguments);

/* Discards the staged outputs, says that the compiler is at fault, and exits. */
_Noreturn void exit_on_internal_error(const char *reason);

/* Writes to standard output. */
bool print_text(const text *contents, diagnostic *error);

/* Prints notes and progress on standard error, and serves --time-passes and --dump. */
observer command_observer(const command_line *line);
