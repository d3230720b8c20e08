/* hlo2ptx-opt: text in, passes, text out. It links no LLVM, and so starts at once. */
#include "compiler/dump.h"
#include "hlo/graphviz.h"
#include "hlo/printer.h"
#include "parse/parse.h"
#include "schedule/persistent/explain.h"
#include "tools/files.h"
#include "tools/memory.h"
#include "tools/options.h"

static bool check(arena *memory, command_line *line, diagnostic *error)
{
    if (line->architectures.count == 0)
        PUSH(memory, &line->architectures, target_find(DEFAULT_ARCHITECTURE));
    return line->architectures.count == 1 ||
           diagnose(error, NOWHERE, "--arch takes one architecture here");
}

static bool transform(arena *memory, const command_line *line, hlo_module *module,
                      diagnostic *error)
{
    const gpu_target *target = line->architectures.items[0];
    const observer listener = command_observer(line);
    dumper dumps = {.memory = memory, .listener = &listener, .label = target->architecture};
    pipeline_options options = with_dumps(pipeline_options_of(line), &dumps);
    options.passes.target = target;
    placement_table placements = {0};
    TRY(!line->passes || run_passes_placing(module, line->passes, &options, &placements, error));
    text out = {.memory = memory};
    if (line->graph) {
        hlo_print_graph(module, &out);
    } else {
        hlo_print_module(module, (hlo_print_options){0}, &out);
        print_placements(module, &placements, &out);
    }
    return print_text(&out, error);
}

static bool run(arena *memory, const command_line *line, diagnostic *error)
{
    limit_memory();
    source_file source;
    TRY(read_file(memory, line->modules.items[0], &source, error));
    parse_options options = line->parse;
    options.warnings = &(text){.memory = memory};
    hlo_module *module = parse_module_with(&source, &options, error);
    const observer listener = command_observer(line);
    observe_notes(&listener, options.warnings);
    const bool succeeded = module && transform(memory, line, module, error);
    hlo_module_destroy(module);
    return succeeded;
}

int main(int argument_count, char **arguments)
{
    static const command self = {
        OPT_COMMAND,
        "hlo2ptx-opt",
        "MODULE [--passes LIST] [OPTION]...",
        "Parses and verifies an HLO module, runs passes on it, and prints it.",
        check,
        run,
    };
    return command_main(&self, argument_count, arguments);
}
