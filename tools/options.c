#include "tools/options.h"

#include "kernel/gemm/tiles.h"

#include <stdlib.h>
#include <string.h>

typedef enum { FLAG, WORD, CHOICE, WORDS, PAIRS, COUNT, ARCHITECTURES, TILE } option_type;

typedef struct {
    const char *name;
    const char *value; /* as --help shows it; for a choice, the alternatives with | between */
    option_type type;
    size_t field;
    unsigned commands;
    const char *help;
} option;

enum {
    COMPILE = COMPILE_COMMAND,
    RUN = RUN_COMMAND,
    OPT = OPT_COMMAND,
    ALL = COMPILE | RUN | OPT,
};

#define IN(field) offsetof(command_line, field)

/* clang-format off */
static const option options[] = {
    {"-o", "PREFIX", WORD, IN(prefix), COMPILE,
     "write PREFIX.ptx, PREFIX.h and PREFIX.o"},
    {"--name", "NAME", WORD, IN(name), COMPILE,
     "what C names start with (default: from PREFIX)"},
    {"--input", "[NAME=]X.npy", WORDS, IN(inputs), RUN,
     "that parameter (field, path or argN), or the next"},
    {"--input", "ARCHIVE", WORDS, IN(inputs), RUN,
     "those that a .npz or .safetensors file names"},
    {"--output", "ARCHIVE", WORD, IN(output), RUN,
     "write the results by name, as .npz or .safetensors"},
    {"--output-dir", "DIR", WORD, IN(output_folder), RUN,
     "write DIR/out0.npy, DIR/out1.npy, ..."},
    {"--device", "sim|gpu|reference", CHOICE, IN(device), RUN,
     "default: a GPU if there is one, else the simulator"},
    {"--passes", "LIST", WORD, IN(passes), OPT,
     "the passes to run, with commas between"},
    {"--list-passes", NULL, FLAG, IN(list_passes), OPT,
     "name the passes and exit"},
    {"--arch", "LIST", ARCHITECTURES, IN(architectures), COMPILE,
     "the GPUs to serve, or all (default: sm_80,sm_90a)"},
    {"--arch", "LIST", ARCHITECTURES, IN(architectures), RUN,
     "such as sm_90a (default: the best for the device)"},
    {"--arch", "ARCH", ARCHITECTURES, IN(architectures), OPT,
     "what the passes aim at (default: sm_80)"},
    {"--cubin", NULL, FLAG, IN(cubin), COMPILE | RUN,
     "also embed what ptxas makes, so a load needs no JIT"},
    {"--host", "x86_64|aarch64", WORD, IN(host), COMPILE,
     "what the object is for (default: this machine)"},
    {"--weights", "PATH", WORDS, IN(weights), COMPILE | RUN,
     "bind a .safetensors file, index or folder by name"},
    {"--weight-parameters", "GLOB", WORDS, IN(weight_parameters), COMPILE | RUN,
     "these are external weights; no file is needed"},
    {"--rename", "PATTERN=NAME", PAIRS, IN(renames), COMPILE | RUN,
     "the tensor's name, as in '*.kernel=*.weight'"},
    {"--external-weights", NULL, FLAG, IN(external_weights), COMPILE,
     "leave them out of the object, to be given at load"},
    {"--alias", "PARAMETER=RESULT", PAIRS, IN(aliases), COMPILE | RUN,
     "let that result update that parameter in place"},
    {"--list-parameters", NULL, FLAG, IN(list_parameters), COMPILE | RUN,
     "show paths, types, shapes and aliases, and exit"},
    {"--custom-call", "TARGET=SYMBOL", PAIRS, IN(parse.custom_calls), COMPILE | RUN,
     "have the application's function serve that call"},
    {"--shape", "PARAMETER=SIZES", PAIRS, IN(parse.shapes), ALL,
     "a symbolic shape: x=8,128, or a range as in x=1..64,128"},
    {"--platform-index", "N", WORD, IN(parse.platform_index), ALL,
     "which platform of an export for several, from 0"},
    {"--keep-layouts", NULL, FLAG, IN(keep_layouts), ALL,
     "obey the entry layouts of HLO (default: row-major)"},
    {"--row-major", NULL, FLAG, IN(parse.row_major), ALL,
     "ignore the layouts that StableHLO states"},
    {"--drop-callbacks", NULL, FLAG, IN(parse.drop_callbacks), ALL,
     "remove callbacks with no result, as jax.debug.print"},
    {"--report", "FILE", WORD, IN(report), COMPILE | RUN,
     "write launches, bytes moved and workspace as JSON"},
    {"--benchmark", "N", COUNT, IN(benchmark_runs), RUN,
     "time N runs, on a GPU or with --predict"},
    {"--flush-l2", NULL, FLAG, IN(flush_l2), RUN,
     "empty the L2 cache before each of those runs"},
    {"--profile", NULL, FLAG, IN(profile), RUN,
     "show each kernel's time, or its counters"},
    {"--predict", NULL, FLAG, IN(predict), RUN,
     "predict each kernel's time on the GPU of --arch"},
    {"--timeline", "FILE", WORD, IN(timeline), RUN,
     "write the times of --profile or --predict for Perfetto"},
    {"--check", NULL, FLAG, IN(check), RUN,
     "name the first kernel that is wrong, or makes a NaN"},
    {"--tune", "FILE", WORD, IN(tune), RUN,
     "time each kernel's choices, and add the best to FILE"},
    {"--tune-seconds", "N", COUNT, IN(tune_seconds), RUN,
     "stop tuning after that long (default: 600)"},
    {"--tuning", "FILE", WORD, IN(tuning), COMPILE | RUN,
     "give kernels the choices that --tune put in FILE"},
    {"--separate-aliases", NULL, FLAG, IN(separate_aliases), RUN,
     "update nothing in place, and check the inputs after"},
    {"--rerun", NULL, FLAG, IN(rerun), RUN,
     "also run again, on moved arrays, and in a capture"},
    {"--math", "own|libdevice", CHOICE, IN(math), COMPILE | RUN,
     "where math functions come from (default: own)"},
    {"--libdevice", "FILE", WORD, IN(libdevice), COMPILE | RUN,
     "take them from this copy of libdevice.10.bc"},
    {"--precision", "default|exact", CHOICE, IN(precision), ALL,
     "exact: no tf32, approximation or extra precision"},
    {"--deterministic", NULL, FLAG, IN(deterministic), ALL,
     "use no float atomics, whose order varies"},
    {"--keep-collectives", NULL, FLAG, IN(keep_collectives), ALL,
     "call NCCL even for a group of one rank, to try it on one GPU"},
    {"--fusion-queue", "priority|reverse-post-order", CHOICE, IN(fusion_queue), ALL,
     "the order of fusing (default: priority)"},
    {"--tile", "ROWSxCOLUMNS", TILE, IN(tile), COMPILE | RUN,
     "give products this tile wherever it fits"},
    {"--no-fusion", NULL, FLAG, IN(no_fusion), ALL,
     "give each operation a kernel of its own"},
    {"--loops", "cheapest|launches|threads|warps|blocks|clusters|grid|tasks", CHOICE, IN(loops), ALL,
     "where loops run (default: cheapest)"},
    {"--explain", NULL, FLAG, IN(explain), COMPILE,
     "describe each kernel, and why fusion stopped there"},
    {"--graph", NULL, FLAG, IN(graph), OPT,
     "print Graphviz, with fusions as clusters"},
    {"--dump", "DIR", WORD, IN(dump_folder), ALL,
     "write what each stage makes into DIR"},
    {"--verify-each", NULL, FLAG, IN(verify_each), ALL,
     "verify the module after each pass"},
    {"--time-passes", NULL, FLAG, IN(time_passes), ALL,
     "show where the compile time goes"},
    {"--help", NULL, FLAG, IN(help), ALL,
     "show this and exit"},
    {"--version", NULL, FLAG, IN(version), ALL,
     "show the version and exit"},
};
/* clang-format on */

static const option *find_option(command_kind kind, const char *name, size_t length)
{
    for (const option *each = options; each < options + COUNT_OF(options); each++)
        if (each->commands & kind && strlen(each->name) == length &&
            memcmp(each->name, name, length) == 0)
            return each;
    return NULL;
}

static bool add_architecture(arena *memory, const char *name, device_list *list, diagnostic *error)
{
    if (strcmp(name, "all") == 0) {
        for (const gpu_target *each = gpu_targets; each->architecture; each++)
            TRY(!device_is_best_of_its_capability(each) ||
                add_architecture(memory, each->architecture, list, error));
        return true;
    }
    const gpu_target *target = target_find(name);
    if (!target) {
        diagnose(error, NOWHERE, "unknown architecture '%s'; the known ones are", name);
        for (target = gpu_targets; target->architecture; target++)
            diagnostic_append(error, " %s", target->architecture);
        return false;
    }
    FOR_EACH (known, list)
        if (*known == target)
            return true;
    PUSH(memory, list, target);
    return true;
}

static bool is_among(arena *memory, const char *word, const char *alternatives)
{
    return !strchr(word, '|') &&
           strstr(arena_format(memory, "|%s|", alternatives), arena_format(memory, "|%s|", word));
}

static bool read_count(const option *which, const char *value, int *count, diagnostic *error)
{
    enum { MOST = 1000000000 };
    char *end;
    const long number = strtol(value, &end, 10);
    if (*end || number < 1 || number > MOST)
        return diagnose(error, NOWHERE, "%s takes a number from 1 to %d, not '%s'", which->name,
                        MOST, value);
    *count = (int)number;
    return true;
}

static bool read_tile(arena *memory, const char *value, tile_size *tile, diagnostic *error)
{
    text known = {.memory = memory};
    return find_tile_size(value, tile, &known) ||
           diagnose(error, NOWHERE, "--tile takes one of%s, not '%s'", text_string(&known), value);
}

static bool apply(arena *memory, const option *which, const char *value, command_line *line,
                  diagnostic *error)
{
    void *field = (char *)line + which->field;
    if (which->type == FLAG) {
        *(bool *)field = true;
        return !value || diagnose(error, NOWHERE, "%s takes no value", which->name);
    }
    if (!value || !*value)
        return diagnose(error, NOWHERE, "%s needs a value: %s", which->name, which->value);
    if (which->type == CHOICE && !is_among(memory, value, which->value))
        return diagnose(error, NOWHERE, "%s takes %s, not '%s'", which->name, which->value, value);

    const char *sign = strchr(value, '=');
    if (which->type == PAIRS && (!sign || sign == value || !sign[1]))
        return diagnose(error, NOWHERE, "%s takes %s, not '%s'", which->name, which->value, value);

    switch (which->type) {
    case COUNT: return read_count(which, value, field, error);
    case TILE: return read_tile(memory, value, field, error);
    case PAIRS:
    case WORDS: PUSH(memory, (word_list *)field, value); return true;
    case ARCHITECTURES:
        for (char *rest = arena_format(memory, "%s", value); rest;)
            TRY(add_architecture(memory, strsep(&rest, ","), field, error));
        return true;
    default: *(const char **)field = value; return true;
    }
}

bool parse_command_line(arena *memory, command_kind kind, int word_count, char **words,
                        command_line *line, diagnostic *error)
{
    bool options_ended = false;
    for (int i = 0; i < word_count; i++) {
        const char *word = words[i];
        if (options_ended || word[0] != '-' || !word[1]) {
            PUSH(memory, &line->modules, word);
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else {
            const size_t length = strcspn(word, "=");
            const option *which = find_option(kind, word, length);
            if (!which)
                return diagnose(error, NOWHERE, "unknown option %.*s", (int)length, word);
            const char *value = word[length] ? word + length + 1 : NULL;
            if (!value && which->type != FLAG && i + 1 < word_count)
                value = words[++i];
            TRY(apply(memory, which, value, line, error));
        }
    }
    line->parse.row_major_in_hlo = !line->keep_layouts;
    return !line->keep_layouts || !line->parse.row_major ||
           diagnose(error, NOWHERE, "--keep-layouts and --row-major contradict each other");
}

void describe_options(command_kind kind, text *out)
{
    enum { HELP_COLUMN = 26 };
    for (const option *each = options; each < options + COUNT_OF(options); each++) {
        if (!(each->commands & kind))
            continue;
        const char *form =
            arena_format(out->memory, "  %s %s", each->name, each->value ? each->value : "");
        if (strlen(form) < HELP_COLUMN)
            text_format(out, "%-*s%s\n", HELP_COLUMN, form, each->help);
        else
            text_format(out, "%s\n%*s%s\n", form, HELP_COLUMN, "", each->help);
    }
}

static loop_placement loop_placement_of(const char *name)
{
    static const char *const names[] = {
        [LOOPS_BY_COST] = "cheapest",     [LOOPS_AS_LAUNCHES] = "launches",
        [LOOPS_IN_THREADS] = "threads",   [LOOPS_IN_WARPS] = "warps",
        [LOOPS_IN_CLUSTERS] = "clusters", [LOOPS_IN_BLOCKS] = "blocks",
        [LOOPS_IN_GRID] = "grid",         [LOOPS_AS_TASKS] = "tasks"};
    for (size_t i = 0; name && i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return (loop_placement)i;
    return LOOPS_BY_COST;
}

pipeline_options pipeline_options_of(const command_line *line)
{
    const bool by_priority = !line->fusion_queue || strcmp(line->fusion_queue, "priority") == 0;
    return (pipeline_options){
        .passes = {.fusion = line->no_fusion ? FUSION_OFF
                             : by_priority   ? FUSION_BY_PRIORITY
                                             : FUSION_BY_REVERSE_POST_ORDER,
                   .loops = loop_placement_of(line->loops),
                   .inspects_launches = line->check,
                   .deterministic = line->deterministic,
                   .keeps_collectives = line->keep_collectives,
                   .exact = line->precision && strcmp(line->precision, "exact") == 0},
        .verify_each = line->verify_each,
    };
}
