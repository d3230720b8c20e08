#include "compiler/tuning_file.h"

#include "base/json.h"
#include "base/recovery.h"
#include "base/source.h"
#include "hlo/printer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_NAME "hlo2ptx tuning"

/* The hash is part of the format, so it is not that of the hash tables, which may change. */
const char *tuning_key(arena *memory, const hlo_computation *fusion)
{
    text canonical = {.memory = arena_create()};
    hlo_print_computation(fusion, (hlo_print_options){.canonical = true}, &canonical);
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < canonical.length; i++)
        hash = (hash ^ (unsigned char)canonical.characters[i]) * 0x100000001b3;
    arena_destroy(canonical.memory);
    return arena_format(memory, "%016" PRIx64, hash);
}

/* Reading. */

typedef struct {
    arena *memory;
    location at; /* of the key that was last looked for */
    diagnostic *error;
} reader;

/* Jansson keeps no places, but it keeps the order. So this moves on to where the text next has a
 * key, and stays if it has none. */
static location move_to(reader *self, const char *key)
{
    const char *start = self->at.file->characters;
    const char *found = strstr(start + self->at.offset, arena_format(self->memory, "\"%s\"", key));
    if (found)
        self->at.offset = (size_t)(found - start) + 1;
    return (location){self->at.file, self->at.offset - (found != NULL)};
}

static bool expected(reader *self, const char *key, const char *what)
{
    return diagnose(self->error, move_to(self, key),
                    "this tuning file is damaged: \"%s\" must be %s", key, what);
}

static bool read_string(reader *self, const json_t *object, const char *key, const char **string)
{
    *string = json_string_value(json_object_get(object, key));
    if (*string)
        return true;
    return json_object_get(object, key)
               ? expected(self, key, "a string")
               : diagnose(self->error, self->at, "this tuning file is damaged: \"%s\" is missing",
                          key);
}

static bool read_trials(reader *self, json_t *times, tuning_entry *entry)
{
    if (times && !json_is_object(times))
        return expected(self, "microseconds", "an object");
    for (void *at = json_object_iter(times); at; at = json_object_iter_next(times, at)) {
        const json_t *time = json_object_iter_value(at);
        if (!json_is_null(time) && !(json_is_number(time) && json_number_value(time) >= 0)) {
            move_to(self, "microseconds");
            return expected(self, json_object_iter_key(at), "a time, or null");
        }
        PUSH(self->memory, &entry->trials,
             (tuning_trial){.line = json_object_iter_key(at),
                            .seconds =
                                json_is_null(time) ? INFINITY : 1e-6 * json_number_value(time)});
    }
    return true;
}

static bool read_entry(reader *self, const char *key, const json_t *object, tuning_entry *entry)
{
    if (!json_is_object(object))
        return expected(self, key, "an object");
    *entry = (tuning_entry){.key = key,
                            .summary = json_string_value(json_object_get(object, "fusion")),
                            .compiler = json_string_value(json_object_get(object, "compiler")),
                            .is_checked = json_is_true(json_object_get(object, "checked")),
                            .where = move_to(self, key)};
    return read_string(self, object, "configuration", &entry->chosen) &&
           read_trials(self, json_object_get(object, "microseconds"), entry);
}

static bool read_machine(reader *self, const json_t *object, tuning_machine *machine)
{
    const char *times;
    TRY(read_string(self, object, "architecture", &machine->architecture) &&
        read_string(self, object, "device", &machine->device) &&
        read_string(self, object, "times", &times));
    machine->is_predicted = strcmp(times, "predicted") == 0;
    return machine->is_predicted || strcmp(times, "measured") == 0 ||
           expected(self, "times", "\"measured\" or \"predicted\"");
}

static bool read_section(reader *self, const json_t *object, tuning_section *section)
{
    TRY(read_machine(self, object, &section->machine));
    section->where = move_to(self, "architecture");
    json_t *kernels = json_object_get(object, "kernels");
    if (!json_is_object(kernels))
        return expected(self, "kernels", "an object");
    for (void *at = json_object_iter(kernels); at; at = json_object_iter_next(kernels, at)) {
        PUSH(self->memory, &section->entries, (tuning_entry){0});
        TRY(read_entry(self, json_object_iter_key(at), json_object_iter_value(at),
                       &LAST(&section->entries)));
    }
    return true;
}

static bool read_root(reader *self, const json_t *root, tuning_file *file)
{
    const char *format = json_string_value(json_object_get(root, "format"));
    if (!format || strcmp(format, FORMAT_NAME) != 0)
        return diagnose(self->error, self->at,
                        "this is not a tuning file, which has \"format\": \"" FORMAT_NAME "\"");
    const json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (version < 1)
        return expected(self, "version", "a whole number, from 1");
    if (version > TUNING_VERSION)
        return diagnose(self->error, move_to(self, "version"),
                        "this tuning file is of version %lld, and this hlo2ptx reads none after "
                        "%d: upgrade it, or tune into a new file",
                        (long long)version, TUNING_VERSION);
    const json_t *machines = json_object_get(root, "machines");
    if (!json_is_array(machines))
        return expected(self, "machines", "a list");
    move_to(self, "machines");
    for (size_t i = 0; i < json_array_size(machines); i++) {
        PUSH(self->memory, &file->sections, (tuning_section){0});
        TRY(read_section(self, json_array_get(machines, i), &LAST(&file->sections)));
    }
    return true;
}

/* Returns the JSON that the file's strings lie in, or NULL. */
static json_t *parse(arena *memory, const source_file *saved, tuning_file *file, diagnostic *error)
{
    file->source =
        decode_source(memory, saved->name, (byte_span){saved->characters, saved->length});
    json_t *root = parse_json(memory, file->source, error);
    reader self = {.memory = memory, .at = {file->source}, .error = error};
    return root && read_root(&self, root, file) ? root : NULL;
}

const tuning_file *tuning_parse(arena *memory, const source_file *source, diagnostic *error)
{
    tuning_file *file = NEW(memory, tuning_file);
    return parse(memory, source, file, error) ? file : NULL;
}

static bool cannot(const char *verb, const char *path, diagnostic *error)
{
    return diagnose(error, NOWHERE, "cannot %s %s: %s", verb, path, strerror(errno));
}

static bool read_if_there(const char *path, text *contents, diagnostic *error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT || cannot("read", path, error);
    if (!S_ISREG(status.st_mode))
        return diagnose(error, NOWHERE, "cannot tune into %s: it is not a plain file", path);
    const size_t size = (size_t)status.st_size;
    contents->characters = NEW_ARRAY(contents->memory, char, size + 1);
    FILE *stream = fopen(path, "re");
    if (!stream)
        return cannot("read", path, error);
    contents->length = fread(contents->characters, 1, size, stream);
    const bool succeeded = !ferror(stream) || cannot("read", path, error);
    fclose(stream);
    return succeeded;
}

static json_t *open_file(arena *memory, const char *path, tuning_file *file, diagnostic *error)
{
    text contents = {.memory = memory};
    if (!read_if_there(path, &contents, error))
        return NULL;
    if (contents.length)
        return parse(memory, &(source_file){path, contents.characters, contents.length}, file,
                     error);
    return owned_json(memory, json_pack("{ss si s[]}", "format", FORMAT_NAME, "version",
                                        TUNING_VERSION, "machines"));
}

const tuning_file *tuning_open(arena *memory, const char *path, diagnostic *error)
{
    tuning_file *file = NEW(memory, tuning_file);
    return open_file(memory, path, file, error) ? file : NULL;
}

/* Its position, or -1. */
static int find_section(const tuning_file *file, const tuning_machine *machine)
{
    for (int i = 0; i < file->sections.count; i++) {
        const tuning_machine *own = &file->sections.items[i].machine;
        if (own->is_predicted == machine->is_predicted && !strcmp(own->device, machine->device) &&
            !strcmp(own->architecture, machine->architecture))
            return i;
    }
    return -1;
}

const tuning_entry *tuning_find(const tuning_file *file, const tuning_machine *machine,
                                const char *key)
{
    const int section = find_section(file, machine);
    if (section >= 0)
        FOR_EACH (entry, &file->sections.items[section].entries)
            if (strcmp(entry->key, key) == 0)
                return entry;
    return NULL;
}

/* Writing. The JSON that was read is edited, so that members which a later release or the user has
 * added are kept. */

static json_t *kernels_of(json_t *root, const tuning_file *file, const tuning_machine *machine)
{
    json_t *machines = json_object_get(root, "machines");
    const int section = find_section(file, machine);
    json_t *object =
        section >= 0
            ? json_array_get(machines, (size_t)section)
            : put_item(machines,
                       json_pack("{ss ss ss s{}}", "architecture", machine->architecture, "device",
                                 machine->device, "times",
                                 machine->is_predicted ? "predicted" : "measured", "kernels"));
    return json_object_get(object, "kernels");
}

static void put_entry(json_t *kernels, const tuning_entry *entry)
{
    json_t *object = json_object_get(kernels, entry->key);
    if (!object)
        object = put_member(kernels, entry->key, json_object());
    put_member(object, "fusion", json_string(entry->summary));
    put_member(object, "configuration", json_string(entry->chosen));
    put_member(object, "compiler", json_string(entry->compiler));
    put_member(object, "checked", json_boolean(entry->is_checked));
    json_t *times = put_member(object, "microseconds", json_object());
    FOR_EACH (trial, &entry->trials)
        put_member(times, trial->line,
                   isfinite(trial->seconds) ? json_real(round(1e9 * trial->seconds) / 1e3)
                                            : json_null());
}

static bool write_durably(const char *path, const char *model, const text *contents)
{
    unlink(path);
    FILE *stream = fopen(path, "wxe");
    REQUIRE(stream);
    struct stat earlier;
    if (stat(model, &earlier) == 0)
        fchmod(fileno(stream), earlier.st_mode & 0777);
    const bool is_written = fputs(text_string(contents), stream) >= 0 && fflush(stream) == 0 &&
                            fsync(fileno(stream)) == 0;
    return fclose(stream) == 0 && is_written;
}

/* Signals wait, so that an interrupt leaves no temporary file behind. */
static bool replace(const char *path, const text *contents, diagnostic *error)
{
    const char *temporary = arena_format(contents->memory, "%s.hlo2ptx-new", path);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const bool succeeded =
        (write_durably(temporary, path, contents) && rename(temporary, path) == 0) ||
        cannot("write", path, error);
    if (!succeeded)
        unlink(temporary);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return succeeded;
}

static void close_descriptor(void *descriptor)
{
    close((int)(intptr_t)descriptor);
}

/* The file is replaced and not rewritten, so the lock is on its folder. It is held until the arena
 * goes. A file system with no locks serves one process at a time. */
static void lock_folder_of(arena *scratch, const char *path)
{
    const int folder = open(dirname(arena_format(scratch, "%s", path)), O_RDONLY | O_CLOEXEC);
    if (folder < 0)
        return;
    arena_on_destroy(scratch, close_descriptor, (void *)(intptr_t)folder);
    while (flock(folder, LOCK_EX) != 0 && errno == EINTR)
        continue;
}

static bool record(arena *scratch, const char *path, const tuning_machine *machine,
                   const tuning_entry *entry, diagnostic *error)
{
    char resolved[PATH_MAX];
    const char *target = realpath(path, resolved) ? resolved : path; /* so that a link stays one */
    lock_folder_of(scratch, target);
    tuning_file file = {0};
    json_t *root = open_file(scratch, path, &file, error);
    TRY(root);
    if (!entry && find_section(&file, machine) >= 0)
        return true;
    json_t *kernels = kernels_of(root, &file, machine);
    if (entry)
        put_entry(kernels, entry);
    text contents = {.memory = scratch};
    print_json(root, JSON_INDENT(2) | JSON_REAL_PRECISION(15), &contents);
    return replace(target, &contents, error);
}

bool tuning_record(const char *path, const tuning_machine *machine, const tuning_entry *entry,
                   diagnostic *error)
{
    arena *scratch = arena_create();
    const bool succeeded = record(scratch, path, machine, entry, error);
    arena_destroy(scratch);
    return succeeded;
}
