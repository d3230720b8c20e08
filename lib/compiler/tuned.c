#include "compiler/tuned.h"

#include "base/map.h"

#include <string.h>

struct tuned_choices {
    arena *memory;
    const tuning_file *file;
    const char *device;
    const observer *listener;
    map asked; /* the entries whose kernels have come up */
};

tuned_choices *tuned_choices_create(arena *memory, const tuning_file *file, const char *device,
                                    const observer *listener)
{
    tuned_choices *self = NEW(memory, tuned_choices);
    *self = (tuned_choices){.memory = memory,
                            .file = file,
                            .device = device,
                            .listener = listener,
                            .asked = {.memory = memory}};
    return self;
}

static void warn_at(const tuned_choices *self, location where, const char *message)
{
    diagnostic located = {0};
    diagnose(&located, where, "%s", printable(self->memory, message));
    text line = {.memory = self->memory};
    text_format(&line, "%s: warning: %s\n", where.file ? located.place : self->file->source->name,
                located.message);
    observe_notes(self->listener, &line);
}

static int merit(const tuned_choices *self, const tuning_machine *machine)
{
    return 2 * !machine->is_predicted + (self->device && !strcmp(machine->device, self->device));
}

/* Of the sections that have the key; or of all for the architecture, if it is NULL. */
static const tuning_section *best_section(const tuned_choices *self, const char *architecture,
                                          const char *key)
{
    const tuning_section *best = NULL;
    FOR_EACH (each, &self->file->sections)
        if (strcmp(each->machine.architecture, architecture) == 0 &&
            (!key || tuning_find(self->file, &each->machine, key)) &&
            (!best || merit(self, &each->machine) > merit(self, &best->machine)))
            best = each;
    return best;
}

static bool was_asked(const tuned_choices *self, const tuning_entry *entry)
{
    return map_get(&self->asked, (const void *)&entry, sizeof(const tuning_entry *));
}

/* `name` is such as " stages=". */
static bool mentions_field(const tuning_entry *entry, const char *name)
{
    FOR_EACH (trial, &entry->trials)
        if (strstr(trial->line, name))
            return true;
    return strstr(entry->chosen, name) != NULL;
}

/* A line without the fields that are newer than the entry: those that none of its lines has. */
static const char *as_entry_knew(arena *scratch, const tuning_entry *entry, const char *line)
{
    text known = {.memory = scratch};
    for (const char *word = line; *word;) {
        const int length = 1 + (int)strcspn(word + 1, " "), name = 1 + (int)strcspn(word, "=");
        if (name > length || mentions_field(entry, arena_format(scratch, "%.*s", name, word)))
            text_format(&known, "%.*s", length, word);
        word += length;
    }
    return text_string(&known);
}

/* The position of the entry's choice, or -1. If configurations have gained fields since, it is the
 * first that agrees in the others, so the cost model chooses the new ones. */
static int find_choice(arena *scratch, const tuning_entry *entry, const char *const *lines,
                       int count)
{
    for (int i = 0; i < count; i++)
        if (strcmp(lines[i], entry->chosen) == 0)
            return i;
    for (int i = 0; i < count; i++)
        if (strcmp(as_entry_knew(scratch, entry, lines[i]), entry->chosen) == 0)
            return i;
    return -1;
}

/* Kernels are timed as launches, which says nothing of one inside a persistent kernel. */
static int pick(void *context, const hlo_computation *fusion, const kernel_scope *scope,
                const char *const *lines, int count)
{
    tuned_choices *self = context;
    if (scope_is_nested(scope))
        return 0;
    const char *key = tuning_key(self->memory, fusion);
    const tuning_section *section = best_section(self, scope->target->architecture, key);
    if (!section)
        return 0;
    const tuning_entry *entry = tuning_find(self->file, &section->machine, key);
    const bool is_new = !was_asked(self, entry);
    *map_slot(&self->asked, (const void *)&entry, sizeof(const tuning_entry *)) = self;
    const int found = find_choice(self->memory, entry, lines, count);
    if (found >= 0)
        return found;
    if (is_new)
        warn_at(self, entry->where,
                arena_format(self->memory,
                             "'%s' is no longer a configuration of this kernel, so the entry is "
                             "ignored; tune again",
                             entry->chosen));
    return 0;
}

const config_preference *tuned_preference(tuned_choices *self, const config_preference *base)
{
    config_preference *own = NEW(self->memory, config_preference);
    if (base)
        *own = *base;
    own->pick = pick;
    own->context = self;
    return own;
}

static void warn_of_unused_entries(const tuned_choices *self, const tuning_section *section)
{
    const tuning_entry *first = NULL;
    int count = 0;
    FOR_EACH (entry, &section->entries)
        if (!was_asked(self, entry) && count++ == 0)
            first = entry;
    if (count)
        warn_at(self, first->where,
                arena_format(self->memory,
                             "%d of the %d entries for %s on %s, from this one on, match no kernel "
                             "of this program and are ignored; if it has changed, tune again",
                             count, section->entries.count, section->machine.architecture,
                             section->machine.device));
}

static void warn_of_rivals(const tuned_choices *self, const tuning_section *best)
{
    FOR_EACH (each, &self->file->sections)
        if (each != best && !strcmp(each->machine.architecture, best->machine.architecture) &&
            merit(self, &each->machine) == merit(self, &best->machine))
            warn_at(self, each->where,
                    arena_format(self->memory,
                                 "the entries for %s give way to those for %s, since there is one "
                                 "%s code; to build for each, keep a file for each",
                                 each->machine.device, best->machine.device,
                                 best->machine.architecture));
}

void warn_of_unused_tuning(const tuned_choices *self, const gpu_target *const *targets, int count)
{
    bool serves = false;
    text names = {.memory = self->memory};
    for (int i = 0; i < count; i++) {
        text_format(&names, "%s%s", i ? " or " : "", targets[i]->architecture);
        const tuning_section *best = best_section(self, targets[i]->architecture, NULL);
        if (!best)
            continue;
        serves = true;
        warn_of_rivals(self, best);
        warn_of_unused_entries(self, best);
    }
    if (!serves)
        warn_at(self, NOWHERE,
                arena_format(self->memory, "it has nothing for %s, and is ignored",
                             text_string(&names)));
}
