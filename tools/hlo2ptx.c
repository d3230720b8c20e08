/* hlo2ptx: modules in; PTX, a header and an object out. */
#include "program/header.h"
#include "schedule/explain.h"
#include "schedule/report.h"
#include "tools/files.h"
#include "tools/memory.h"
#include "tools/settings.h"
#include "llvm/host/weights.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

/* NAME_load must be an identifier, and not the runtime's own hlo2ptx_load. */
static bool is_good_name(const char *name)
{
    for (const char *each = name; *each; each++)
        REQUIRE(isalnum((unsigned char)*each) || *each == '_');
    return isalpha((unsigned char)*name) && strcmp(name, "hlo2ptx") != 0;
}

static const char *last_part_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool check_name(arena *memory, command_line *line, diagnostic *error)
{
    if (!line->prefix && line->list_parameters)
        return true;
    if (!line->prefix)
        return diagnose(error, NOWHERE, "say where the output goes, with -o PREFIX");
    const char *last_part = last_part_of(line->prefix);
    if (!*last_part)
        return diagnose(error, NOWHERE, "-o takes the start of a file's name, such as %smodel",
                        line->prefix);
    if (line->name)
        return is_good_name(line->name) ||
               diagnose(error, NOWHERE,
                        "--name takes a C identifier that starts with a letter and is not "
                        "hlo2ptx, not '%s'",
                        line->name);
    line->name = is_good_name(last_part) ? last_part : identifier_from(memory, last_part);
    if (!is_good_name(line->name))
        line->name = identifier_from(memory, arena_format(memory, "model_%s", last_part));
    return true;
}

/* One module needs no name of its own. Each of several is named after its file. */
static word_list entry_names_of(arena *memory, word_list modules)
{
    word_list names = {0};
    for (int i = 0; modules.count > 1 && i < modules.count; i++) {
        const char *file = last_part_of(modules.items[i]), *dot = strrchr(file, '.');
        PUSH(
            memory, &names,
            identifier_from(memory, dot ? arena_string(memory, file, (size_t)(dot - file)) : file));
    }
    return names;
}

static bool check_entries(arena *memory, word_list modules, diagnostic *error)
{
    const word_list names = entry_names_of(memory, modules);
    for (int i = 0; i < names.count; i++) {
        if (!*names.items[i])
            return diagnose(error, NOWHERE,
                            "an entry is named after its file, and '%s' gives no name",
                            modules.items[i]);
        for (int j = 0; j < i; j++)
            if (strcmp(names.items[i], names.items[j]) == 0)
                return diagnose(error, NOWHERE, "%s and %s would both be the entry %s: rename one",
                                modules.items[j], modules.items[i], names.items[i]);
    }
    return true;
}

/* Takes a processor's name, or a triple for Linux that starts with one. */
static bool check_host(arena *memory, command_line *line, diagnostic *error)
{
    const char *processor = arena_string(memory, line->host, strcspn(line->host, "-"));
    if ((strcmp(processor, "x86_64") != 0 && strcmp(processor, "aarch64") != 0) ||
        (strchr(line->host, '-') && !strstr(line->host, "-linux")))
        return diagnose(error, NOWHERE, "--host takes x86_64 or aarch64, for Linux, not '%s'",
                        line->host);
    line->host = arena_format(memory, "%s-unknown-linux-gnu", processor);
    return true;
}

/* The runtime has the names that start with hlo2ptx_, and the object some that start with NAME_. */
static bool is_free_symbol(arena *memory, const char *symbol, const char *name)
{
    static const char *const endings[] = {"load", "program", "*run", "*run_host", "*args"};
    for (size_t i = 0; name && i < COUNT_OF(endings); i++)
        REQUIRE(fnmatch(arena_format(memory, "%s_%s", name, endings[i]), symbol, 0) != 0);
    return is_good_name(symbol) && fnmatch("hlo2ptx_*", symbol, 0) != 0;
}

static bool check(arena *memory, command_line *line, diagnostic *error)
{
    TRY(check_name(memory, line, error));
    if (line->external_weights && line->weights.count + line->weight_parameters.count == 0)
        return diagnose(
            error, NOWHERE,
            "--external-weights needs --weights or --weight-parameters, to learn which they are");
    FOR_EACH (pair, &line->parse.custom_calls) {
        const char *symbol = strrchr(*pair, '=') + 1;
        if (!is_free_symbol(memory, symbol, line->name))
            return diagnose(error, NOWHERE,
                            "--custom-call takes the name of your own C function, not '%s'",
                            symbol);
    }
    return check_entries(memory, line->modules, error) &&
           (!line->host || check_host(memory, line, error));
}

static bool stage_report(arena *memory, const char *path, const host_program *program,
                         diagnostic *error)
{
    VECTOR(report) reports = {0};
    FOR_EACH (entry, &program->entries)
        FOR_EACH (variant, &entry->variants) {
            PUSH(memory, &reports, report_from_plan(memory, variant->program));
            LAST(&reports).entry = entry_label(memory, entry);
        }
    text json = {.memory = memory};
    report_print(reports.items, reports.count, &json);
    return stage_text(memory, path, REPORT_FILE, &json, error);
}

/* PREFIX.ENTRY.ARCH.ptx, less the parts of which there is only one, or that are the default. */
static bool stage_ptx(arena *memory, const command_line *line, const char *stem,
                      const host_entry *entry, diagnostic *error)
{
    FOR_EACH (variant, &entry->variants) {
        const char *path =
            variant == entry->variants.items && line->architectures.count <= 1
                ? arena_format(memory, "%s.ptx", stem)
                : arena_format(memory, "%s.%s.ptx", stem, variant->program->target->architecture);
        TRY(stage_text(memory, path, PTX_FILE, &variant->ptx, error));
    }
    return true;
}

static bool stage_outputs(arena *memory, const command_line *line, word_list entry_names,
                          const compilation *result, diagnostic *error)
{
    const host_program *program = &result->program;
    FOR_EACH (entry, &program->entries) {
        const char *stem = entry_names.count ? arena_format(memory, "%s.%s", line->prefix,
                                                            entry_names.items[entry->source])
                                             : line->prefix;
        TRY(stage_ptx(memory, line,
                      entry->tier_name ? arena_format(memory, "%s.%s", stem, entry->tier_name)
                                       : stem,
                      entry, error));
    }
    text header = {.memory = memory};
    print_header(program, &header);
    TRY(stage_text(memory, arena_format(memory, "%s.h", line->prefix), HEADER_FILE, &header,
                   error));
    const file_parts object = object_file_parts(memory, program, result->object);
    TRY(stage_output(memory, arena_format(memory, "%s.o", line->prefix), OBJECT_FILE, object.items,
                     object.count, error));
    return !line->report || stage_report(memory, line->report, program, error);
}

static bool explain(arena *memory, const host_program *program, const pass_options *options,
                    diagnostic *error)
{
    text out = {.memory = memory};
    FOR_EACH (entry, &program->entries)
        FOR_EACH (variant, &entry->variants) {
            if (entry->tier_name)
                text_format(&out, "\nThe tier %s:\n", entry_label(memory, entry));
            explain_plan(variant->program, options, &out);
        }
    for (int i = 0; i < program->preparations.count; i++)
        text_format(&out, "\nWeights for %s: %s",
                    program->entries.items->variants.items[i].program->target->architecture,
                    program->preparations.items[i].split.explanation);
    return print_text(&out, error);
}

static bool run(arena *memory, const command_line *line, diagnostic *error)
{
    limit_memory();
    set_llvm_fatal_handler(exit_on_internal_error);
    source_file *sources = NEW_ARRAY(memory, source_file, line->modules.count);
    for (int i = 0; i < line->modules.count; i++)
        TRY(read_file(memory, line->modules.items[i], &sources[i], error));
    compile_options options;
    TRY(compile_options_of(memory, line, &options, error));
    options.entry_names = entry_names_of(memory, line->modules);
    if (line->list_parameters)
        return print_parameters(memory, sources, &options, error);
    compilation result;
    const bool succeeded =
        compile(memory, sources, &options, &result, error) &&
        compile_object(memory, &options, &result, error) &&
        stage_outputs(memory, line, options.entry_names, &result, error) &&
        (!line->explain || explain(memory, &result.program, &options.pipeline.passes, error));
    compilation_release(&result);
    return succeeded;
}

int main(int argument_count, char **arguments)
{
    static const command self = {
        COMPILE_COMMAND,
        "hlo2ptx",
        "MODULE... -o PREFIX [OPTION]...",
        "Compiles HLO or StableHLO to PTX, and to an object and a header for C and C++.\n"
        "Each of several modules becomes an entry point, named after its file.",
        check,
        run,
    };
    return command_main(&self, argument_count, arguments);
}
