#include "tools/inputs.h"

#include "tools/files.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    arena *memory;
    const signature *whole;
    const host_entry *entry;
    bool are_optional;
    const stored_array **given; /* by position in `whole` */
    stored_arrays unnamed;      /* for the other parameters, in order */
    const observer *listener;
    diagnostic *error;
} assignment;

/* In order of precedence. The keys of a path may be written as for --alias: cache.k for cache['k'].
 */
enum { BY_FIELD, BY_PATH, BY_KEYS, BY_NUMBER, SPELLING_COUNT };

static const char *numbered_name(arena *memory, const signature_array *array)
{
    text name = {.memory = memory};
    text_format(&name, "arg%lld", (long long)array->parameter);
    FOR_EACH (position, &array->index)
        text_format(&name, "_%lld", (long long)*position);
    return text_string(&name);
}

static bool is_called(arena *memory, const signature_array *array, const char *name, int spelling)
{
    switch (spelling) {
    case BY_FIELD: return strcmp(array->field, name) == 0;
    case BY_PATH: return array->path && strcmp(array->path, name) == 0;
    case BY_KEYS:
        return array->path && !strchr(name, '/') &&
               strcmp(identifier_from(memory, array->path), identifier_from(memory, name)) == 0;
    default: return strcmp(numbered_name(memory, array), name) == 0;
    }
}

/* How many parameters have the name, in the first spelling that any has it in; and one of them. */
static int find_parameter(const assignment *self, const char *name, int *position)
{
    int count = 0;
    for (int spelling = 0; spelling < SPELLING_COUNT && count == 0; spelling++)
        for (int i = 0; i < self->whole->parameter_count; i++)
            if (is_called(self->memory, &self->whole->arrays.items[i], name, spelling)) {
                *position = i;
                count++;
            }
    return count;
}

static bool takes_file(const assignment *self, int position)
{
    return !self->whole->arrays.items[position].is_token && !self->entry->weight_of.items[position];
}

static const char *fault_of(const assignment *self, int count, int position)
{
    return count > 1 ? "names several parameters, so give the field of one"
           : self->entry->weight_of.items[position] ? "is bound to a weight"
           : !takes_file(self, position)            ? "is a token, which has no file"
           : self->given[position]                  ? "has a file already"
                                                    : NULL;
}

/* A path may hold the sign too, so the name ends at the first one that completes a name. */
static bool assign_by_name(assignment *self, const char *request)
{
    for (const char *sign = strchr(request, '='); sign; sign = strchr(sign + 1, '=')) {
        const char *name = arena_string(self->memory, request, (size_t)(sign - request));
        int position;
        const int count = find_parameter(self, name, &position);
        if (count == 0)
            continue;
        const char *fault = fault_of(self, count, position);
        if (fault || !sign[1])
            return diagnose(self->error, NOWHERE, "--input %s: %s %s", request, name,
                            fault ? fault : "needs a file");
        stored_array *file = NEW(self->memory, stored_array);
        file->path = sign + 1;
        self->given[position] = file;
        TRY(map_file(self->memory, file->path, &file->npy, self->error));
        return !is_archive(file->npy) ||
               diagnose(self->error, NOWHERE,
                        "--input %s: an archive has its own names, so write --input %s", request,
                        file->path);
    }
    return diagnose(self->error, NOWHERE,
                    "--input %s: there is no such file, and no parameter %.*s; see "
                    "--list-parameters",
                    request, (int)strcspn(request, "="), request);
}

/* numpy.savez calls the arrays that it is given in order arr_0, arr_1 and so on. */
static bool assign_from_archive(assignment *self, const char *path, byte_span file)
{
    stored_arrays arrays = {0};
    TRY(list_archive(self->memory, file, path, &arrays, self->error));
    const stored_array *first_unused = NULL;
    int unused_count = 0;
    FOR_EACH (array, &arrays) {
        int position;
        const int count = find_parameter(self, array->name, &position);
        const char *fault = count ? fault_of(self, count, position) : NULL;
        if (fault)
            return diagnose(self->error, NOWHERE, "--input: %s %s", array->path, fault);
        if (count)
            self->given[position] = array;
        else if (array->member && fnmatch("arr_[0-9]*", array->name, 0) == 0)
            PUSH(self->memory, &self->unnamed, *array);
        else if (unused_count++ == 0)
            first_unused = array;
    }
    if (first_unused)
        observe_warning(self->listener, "no parameter has the name of %s%s", first_unused->path,
                        unused_count > 1
                            ? arena_format(self->memory, ", nor of %d more", unused_count - 1)
                            : "");
    return true;
}

static bool assign_file(assignment *self, const char *path)
{
    stored_array file = {.path = path};
    TRY(map_file(self->memory, path, &file.npy, self->error));
    if (is_archive(file.npy))
        return assign_from_archive(self, path, file.npy);
    PUSH(self->memory, &self->unnamed, file);
    return true;
}

static bool assign_in_order(assignment *self, bool has_named)
{
    const stored_arrays files = self->unnamed;
    enum { MOST_LISTED = 8 };
    text list = {.memory = self->memory};
    int wanted = 0;
    for (int i = 0; i < self->whole->parameter_count; i++) {
        const signature_array *array = &self->whole->arrays.items[i];
        if (!takes_file(self, i) || self->given[i])
            continue;
        self->given[i] = wanted < files.count ? &files.items[wanted] : NULL;
        if (wanted++ < MOST_LISTED)
            text_format(&list, "%s %s %s", wanted > 1 ? "," : ":",
                        hlo_shape_string(self->memory, signature_whole_shape(self->memory, array)),
                        array->field);
    }
    return files.count == wanted || (self->are_optional && files.count < wanted) ||
           diagnose(self->error, NOWHERE, "%s%d --input file%s given, and the module takes %d%s%s",
                    has_named ? "beyond those with names, " : "", files.count,
                    files.count == 1 ? " was" : "s were", wanted, text_string(&list),
                    wanted > MOST_LISTED ? ", ..." : "");
}

const stored_array **assign_inputs(arena *memory, word_list requests, const signature *whole,
                                   const host_entry *entry, bool are_optional,
                                   const observer *listener, diagnostic *error)
{
    assignment self = {.memory = memory,
                       .whole = whole,
                       .entry = entry,
                       .are_optional = are_optional,
                       .given = NEW_ARRAY(memory, const stored_array *, whole->arrays.count + 1),
                       .listener = listener,
                       .error = error};
    FOR_EACH (request, &requests) {
        const bool is_file = !strchr(*request, '=') || access(*request, F_OK) == 0;
        if (!(is_file ? assign_file : assign_by_name)(&self, *request))
            return NULL;
    }
    if (!assign_in_order(&self, self.unnamed.count < requests.count))
        return NULL;
    for (int i = 0, passed = 0; i < whole->parameter_count; i++)
        if (!entry->weight_of.items[i])
            self.given[passed++] = self.given[i];
    return self.given;
}

bool sizes_of_inputs(arena *memory, const signature *interface, const stored_array **given,
                     hlo_list *sizes, diagnostic *error)
{
    const size_table *table = interface->sizes;
    VECTOR(int64_t) values = {0};
    for (int i = 0; table && i < table->free.count; i++) {
        const free_size *size = &table->free.items[i];
        const stored_array *file = given[signature_array_of(interface, size)];
        hlo_list stored = HLO_NO_LIST;
        TRY(!file || stored_sizes(memory, file, &stored, error));
        PUSH(memory, &values,
             size->axis < stored.count ? stored.items[size->axis]
                                       : table->formulas.symbols.items[i].high);
    }
    *sizes = (hlo_list){values.items, values.count};
    return true;
}
