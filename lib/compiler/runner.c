/* Runs passes, and gives each of them scratch memory, verification, dumps and timing. */
#include "compiler/runner.h"

#include "base/activity.h"
#include "base/observer.h"
#include "hlo/printer.h"
#include "hlo/verifier.h"
#include "schedule/persistent/explain.h"

#include <string.h>

/* A group that has not settled by now is left as it is, which is correct but may be slower. */
enum { MAX_ROUNDS = 32 };

typedef struct {
    const char *name;
    int runs;
    double seconds;
} pass_time;

typedef struct {
    hlo_module *module;
    const pipeline_options *options;
    diagnostic *error;
    arena *memory;
    placement_table *placements;
    VECTOR(pass_time) times;
    int changes; /* how many passes have changed the module */
} runner;

static void record_time(runner *run, const char *name, double seconds)
{
    FOR_EACH (time, &run->times)
        if (strcmp(time->name, name) == 0) {
            time->runs++;
            time->seconds += seconds;
            return;
        }
    PUSH(run->memory, &run->times, (pass_time){name, 1, seconds});
}

static bool report_times(const runner *run)
{
    if (!run->options->times)
        return true;
    text out = {.memory = run->memory};
    FOR_EACH (time, &run->times)
        text_format(&out, "%-16s %9.2f ms in %d run%s\n", time->name, time->seconds * 1e3,
                    time->runs, time->runs == 1 ? "" : "s");
    run->options->times(run->options->dump_context, text_string(&out));
    return true;
}

static bool dump_module(const runner *run, const char *name)
{
    if (!run->options->dump)
        return true;
    text out = {.memory = arena_create()};
    hlo_print_module(run->module, (hlo_print_options){0}, &out);
    print_placements(run->module, run->placements, &out);
    const bool dumped =
        run->options->dump(run->options->dump_context, name, text_string(&out), run->error);
    arena_destroy(out.memory);
    return dumped;
}

static bool verify_after(const runner *run, const pass_entry *entry)
{
    const activity outer = begin_pass(entry->name);
    const bool is_valid = hlo_verify(run->module, run->error) || blame_compiler(run->error);
    current_activity = outer;
    return is_valid;
}

static bool run_function(runner *run, const pass_entry *entry)
{
    pass_context pass = {run->module, &run->options->passes, arena_create(), run->error};
    if (pass.options->target)
        pass.scope = scope_for(pass.options);
    const double start = seconds_now();
    const activity outer = begin_pass(entry->name);
    const bool succeeded =
        entry->drive ? entry->drive(&pass, run->options, run->placements) : entry->run(&pass);
    current_activity = outer;
    arena_destroy(pass.scratch);
    record_time(run, entry->name, seconds_now() - start);
    TRY(succeeded && !run->error->failed);

    if (pass.changed) {
        run->changes++;
        TRY(dump_module(run, entry->name));
    }
    return !run->options->verify_each || verify_after(run, entry);
}

/* Goes round a group until each of its passes has run since the last change. */
static bool run_group(runner *run, const pass_entry *group)
{
    const pass_entry *last_to_change = NULL;
    for (int round = 0; round < MAX_ROUNDS && (round == 0 || last_to_change); round++)
        for (const pass_entry *entry = group; entry->name; entry++) {
            const int changes = run->changes;
            TRY(run_function(run, entry));
            if (run->changes != changes)
                last_to_change = entry;
            else if (entry == last_to_change)
                return true;
        }
    return true;
}

static bool run_entry(runner *run, const pass_entry *entry)
{
    return entry->group ? run_group(run, entry->group) : run_function(run, entry);
}

static const pass_entry *find_entry(const pass_entry *table, const char *name)
{
    for (const pass_entry *entry = table; entry->name; entry++) {
        if (strcmp(entry->name, name) == 0)
            return entry;
        const pass_entry *member = entry->group ? find_entry(entry->group, name) : NULL;
        if (member)
            return member;
    }
    return NULL;
}

static bool run_named(runner *run, const char *name)
{
    const bool lowers = strcmp(name, "lower") == 0;
    if (lowers || strcmp(name, "all") == 0) {
        for (const pass_entry *entry = pipeline_passes;
             entry->name && !(lowers && entry->begins_fusion); entry++)
            TRY(run_entry(run, entry));
        return true;
    }
    const pass_entry *entry = find_entry(pipeline_passes, name);
    if (entry)
        return run_entry(run, entry);
    text known = {.memory = run->memory};
    for (entry = pipeline_passes; entry->name; entry++)
        if (find_entry(pipeline_passes, entry->name) == entry) {
            text_format(&known, ", %s", entry->name);
            for (const pass_entry *member = entry->group; member && member->name; member++)
                text_format(&known, ", %s", member->name);
        }
    return diagnose(run->error, NOWHERE, "unknown pass '%s'; the passes are all, lower%s", name,
                    text_string(&known));
}

static bool run_list(runner *run, const char *names)
{
    TRY(dump_module(run, "input"));
    while (*names) {
        const size_t length = strcspn(names, ",");
        TRY(run_named(run, arena_string(run->memory, names, length)));
        names += length + (names[length] == ',');
    }
    return report_times(run);
}

bool run_passes_placing(hlo_module *module, const char *names, const pipeline_options *options,
                        placement_table *placements, diagnostic *error)
{
    runner run = {.module = module,
                  .options = options,
                  .error = error,
                  .memory = arena_create(),
                  .placements = placements};
    const bool succeeded = run_list(&run, names);
    arena_destroy(run.memory);
    return succeeded;
}

bool run_passes(hlo_module *module, const char *names, const pipeline_options *options,
                diagnostic *error)
{
    return run_passes_placing(module, names, options, &(placement_table){0}, error);
}

/* A long transform is split into those that fit in shared memory. */
bool lowering_needs_device(const hlo_module *module)
{
    FOR_EACH (computation, &module->computations)
        if (hlo_may_hold(*computation, HLO_FFT))
            return true;
    return false;
}

bool lower_module(hlo_module *module, const pipeline_options *options, diagnostic *error)
{
    return run_passes(module, "lower", options, error);
}

/* With no `end`, it runs all the rest. */
static bool run_range(hlo_module *module, const pass_entry *entry, const pass_entry *end,
                      const pipeline_options *options, placement_table *placements,
                      diagnostic *error)
{
    runner run = {.module = module,
                  .options = options,
                  .error = error,
                  .memory = arena_create(),
                  .placements = placements};
    bool succeeded = true;
    for (; succeeded && entry != end && entry->name; entry++)
        succeeded = run_entry(&run, entry);
    succeeded = succeeded && report_times(&run);
    arena_destroy(run.memory);
    return succeeded;
}

/* The end of the table, for the part after the last. */
static const pass_entry *start_of_part(int part)
{
    const pass_entry *entry = pipeline_passes;
    while (!entry->begins_fusion)
        entry++;
    while (part > 0 && entry->name)
        part -= (++entry)->follows_weights;
    return entry;
}

bool run_fusion_part(hlo_module *module, fusion_part part, const pipeline_options *options,
                     placement_table *placements, diagnostic *error)
{
    return run_range(module, start_of_part((int)part), start_of_part((int)part + 1), options,
                     placements, error);
}

bool run_passes_after(hlo_module *module, driver_step *last_done, const pipeline_options *options,
                      diagnostic *error)
{
    const pass_entry *entry = pipeline_passes;
    while (entry->drive != last_done)
        entry++;
    return run_range(module, entry + 1, NULL, options, &(placement_table){0}, error);
}

void describe_passes(text *out)
{
    for (const pass_entry *entry = pipeline_passes; entry->name; entry++) {
        if (find_entry(pipeline_passes, entry->name) != entry)
            continue;
        text_format(out, "%-16s %s\n", entry->name, entry->summary);
        for (const pass_entry *member = entry->group; member && member->name; member++)
            text_format(out, "  %-14s %s\n", member->name, member->summary);
    }
}
