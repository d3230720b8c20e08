#include "compiler/weights.h"

#include "base/integer.h"
#include "base/observer.h"
#include "base/recovery.h"
#include "compiler/weight_names.h"

#include <stdlib.h>
#include <string.h>

/* The reader's messages quote names from files. */
static bool passes(arena *memory, hlo2ptx_status status, diagnostic *error)
{
    return status == HLO2PTX_OK ||
           diagnose(error, NOWHERE, "%s", printable(memory, hlo2ptx_last_error()));
}

static void close_checkpoint(void *opened)
{
    hlo2ptx_checkpoint_close(opened);
}

const checkpoint *open_checkpoint(arena *memory, word_list paths, diagnostic *error)
{
    const char **list = NEW_ARRAY(memory, const char *, paths.count + 1);
    for (int i = 0; i < paths.count; i++)
        list[i] = paths.items[i];
    checkpoint *opened = NEW(memory, checkpoint);
    arena_on_destroy(memory, close_checkpoint, opened);
    return passes(memory, hlo2ptx_checkpoint_open(opened, list), error) ? opened : NULL;
}

bool read_weight(arena *memory, const host_weight *weight, byte_span *data, diagnostic *error)
{
    const size_t size = (size_t)hlo_shape_packed_bytes(weight->shape);
    const element_run to = {.type = hlo2ptx_type_named(hlo_type_name(weight->shape->type)),
                            .bytes = arena_try_allocate(memory, size + 1, 1)};
    if (!to.bytes)
        return diagnose(error, NOWHERE, "not enough memory for %s", weight->name);
    *data = (byte_span){to.bytes, size};
    const int64_t count = hlo_element_count(weight->shape);
    return passes(memory, hlo2ptx_tensor_read(weight->tensor, 0, count, to), error) &&
           passes(memory, hlo2ptx_file_check_unchanged(weight->tensor->file), error);
}

bool begin_binding(weight_binder *self, arena *memory, weight_options options,
                   host_program *program, diagnostic *error)
{
    *self = (weight_binder){.memory = memory,
                            .options = options,
                            .program = program,
                            .error = error,
                            .weights = {.memory = memory},
                            .pattern_is_used = NEW_ARRAY(memory, bool, options.patterns.count),
                            .rename_is_used = NEW_ARRAY(memory, bool, options.renames.count),
                            .notes = {.memory = memory}};
    return check_renames(options.renames, error);
}

/* A parameter that may be a weight. */
typedef struct {
    const signature_array *parameter;
    int position;
    tensor_name name;
} candidate;

typedef VECTOR(candidate) candidates;

static bool is_chosen(weight_binder *self, const signature_array *parameter)
{
    REQUIRE(parameter->path && !parameter->is_token);
    bool is_matched = false;
    for (int i = 0; i < self->options.patterns.count; i++)
        if (path_matches(self->memory, self->options.patterns.items[i], parameter->path))
            is_matched = self->pattern_is_used[i] = true;
    return self->options.patterns.count ? is_matched : self->options.tensors != NULL;
}

static candidates candidates_of(weight_binder *self, const signature *whole)
{
    candidates found = {0};
    for (int i = 0; i < whole->parameter_count; i++) {
        const signature_array *parameter = &whole->arrays.items[i];
        if (is_chosen(self, parameter))
            PUSH(self->memory, &found,
                 (candidate){parameter, i,
                             name_for_path(self->memory, parameter->path, self->options.renames,
                                           self->rename_is_used)});
    }
    return found;
}

/* encoder['w'] and decoder['w'] must not both take a tensor w at the load, where nobody asked for
 * that. So with no checkpoint to look at, such tensors must have the arguments' names. */
static void keep_apart(arena *memory, candidates all)
{
    map first_with_name = {.memory = memory};
    FOR_EACH (each, &all) {
        if (each->name.is_renamed)
            continue;
        candidate **first =
            (candidate **)map_slot(&first_with_name, each->name.inner, strlen(each->name.inner));
        if (*first) {
            each->name.inner = each->name.whole;
            (*first)->name.inner = (*first)->name.whole;
        }
        *first = each;
    }
}

/* Gives NULL for a parameter that is left to the caller. `takers` has the parameter that each
 * tensor is bound to by its own name: two share a tensor only where a renaming says so. */
static bool find_tensor(weight_binder *self, const candidate *seeker, map *takers,
                        const checkpoint_tensor **tensor)
{
    arena *memory = self->memory;
    const checkpoint *tensors = self->options.tensors;
    const char *path = seeker->parameter->path;
    TRY(passes(memory,
               hlo2ptx_checkpoint_find(tensors, spellings_of(memory, seeker->name), path, tensor),
               self->error));
    if (!*tensor)
        return self->options.patterns.count == 0 ||
               passes(memory, hlo2ptx_checkpoint_lacks(tensors, seeker->name.inner, path),
                      self->error);
    const char *other = seeker->name.is_renamed ? NULL : MAP_GET(takers, *tensor);
    if (other)
        return diagnose(self->error, NOWHERE,
                        "the tensor %s of %s matches both %s and %s: if it is for both, say so "
                        "with --rename, or else give the other its own name",
                        printable(memory, (*tensor)->name), (*tensor)->file->path, other, path);
    if (!seeker->name.is_renamed)
        *MAP_SLOT(takers, *tensor) = (void *)path;
    const hlo_shape *whole = signature_whole_shape(memory, seeker->parameter);
    return passes(memory,
                  hlo2ptx_tensor_check(*tensor, hlo_type_name(whole->type), whole->sizes.count,
                                       whole->sizes.items, path),
                  self->error);
}

/* A rank holds a tensor once for all the parameters of one type, in all the entries. */
static bool find_weight(weight_binder *self, const candidate *seeker,
                        const checkpoint_tensor *tensor, const host_weight **found)
{
    arena *memory = self->memory;
    const signature_array *parameter = seeker->parameter;
    if (parameter->sizes.count)
        return diagnose(self->error, NOWHERE,
                        "%s is a weight, so its sizes cannot vary at run time", parameter->path);
    if (parameter->shape->layout.count)
        return diagnose(self->error, NOWHERE,
                        "%s is %s, but a weight is row-major: compile with --row-major",
                        parameter->path, hlo_shape_string(memory, parameter->shape));
    const char *key = arena_format(memory, "%s %s", hlo_type_name(parameter->shape->type),
                                   tensor ? tensor->name : seeker->name.whole);
    host_weight **weight = (host_weight **)map_slot(&self->weights, key, strlen(key));
    const hlo_shape *whole = signature_whole_shape(memory, parameter);
    if (!*weight) {
        const char *name = arena_format(memory, "%s", tensor ? tensor->name : seeker->name.inner);
        const char *const exactly[] = {name, NULL};
        *weight = NEW(memory, host_weight);
        **weight =
            (host_weight){.name = name,
                          .spellings = tensor ? COPY_ARRAY(memory, exactly, COUNT_OF(exactly))
                                              : spellings_of(memory, seeker->name),
                          .tensor = tensor,
                          .shape = whole,
                          .part = parameter->shape,
                          .boxes = parameter->boxes,
                          .number = self->program->weights.count};
        PUSH(memory, &self->program->weights, *weight);
    }
    *found = *weight;
    if (!hlo_shape_equal((*found)->shape, whole))
        return diagnose(self->error, NOWHERE, "the weight %s is both %s and %s", (*found)->name,
                        hlo_shape_string(memory, (*found)->shape), hlo_shape_string(memory, whole));
    return (hlo_shape_equal((*found)->part, parameter->shape) &&
            hlo_list_equal((*found)->boxes.starts, parameter->boxes.starts)) ||
           diagnose(self->error, NOWHERE,
                    "two entries or parameters divide the tensor %s among the ranks in different "
                    "ways",
                    printable(memory, (*found)->name));
}

static bool has_paths(const signature *whole)
{
    for (int i = 0; i < whole->parameter_count; i++)
        if (whole->arrays.items[i].path)
            return true;
    return whole->parameter_count == 0;
}

/* What is left of a signature when its weights are taken out. */
static signature without_weights(arena *memory, const signature *whole, const host_entry *entry)
{
    signature rest = *whole;
    rest.arrays = (__typeof__(rest.arrays)){0};
    int *positions = NEW_ARRAY(memory, int, whole->arrays.count);
    for (int i = 0; i < whole->arrays.count; i++) {
        positions[i] = rest.arrays.count;
        if (entry->weight_of.items[i])
            rest.parameter_count--;
        else
            PUSH(memory, &rest.arrays, whole->arrays.items[i]);
    }
    FOR_EACH (array, &rest.arrays)
        array->alias = array->alias < 0 ? -1 : positions[array->alias];
    return rest;
}

bool bind_weights(weight_binder *self, const char *module_name, signature *whole, host_entry *entry)
{
    arena *memory = self->memory;
    const checkpoint *tensors = self->options.tensors;
    if ((tensors || self->options.patterns.count) && !has_paths(whole))
        return diagnose(self->error, NOWHERE,
                        "the parameters of %s have no names, and weights are never matched by "
                        "position: export it with as_text(..., debug_info=True)",
                        module_name);
    for (int i = 0; i < whole->arrays.count; i++)
        PUSH(memory, &entry->weight_of, NULL);
    const candidates all = candidates_of(self, whole);
    if (!tensors)
        keep_apart(memory, all);
    map takers = {.memory = memory};
    FOR_EACH (each, &all) {
        const checkpoint_tensor *tensor = NULL;
        TRY(!tensors || find_tensor(self, each, &takers, &tensor));
        if (tensors && !tensor)
            continue;
        TRY(find_weight(self, each, tensor, &entry->weight_of.items[each->position]));
        signature_unpair(whole, each->position);
    }
    entry->interface = without_weights(memory, whole, entry);
    return true;
}

/* What is left over */

enum { MOST_LISTED = 16 };

static void note(weight_binder *self, const char *owner, const char *what, word_list names)
{
    if (names.count == 0)
        return;
    text_format(&self->notes, "%s: note: %s: ", owner, what);
    for (int i = 0; i < names.count && i < MOST_LISTED; i++)
        text_format(&self->notes, "%s%s", i ? ", " : "", printable(self->memory, names.items[i]));
    if (names.count > MOST_LISTED)
        text_format(&self->notes, " and %d more", names.count - MOST_LISTED);
    text_append(&self->notes, "\n");
}

static word_list tensors_left(const weight_binder *self)
{
    map used = {.memory = self->memory};
    FOR_EACH (weight, &self->program->weights)
        *MAP_SLOT(&used, (*weight)->tensor) = *weight;
    word_list names = {0};
    for (int64_t i = 0; i < self->options.tensors->count; i++)
        if (!MAP_GET(&used, self->options.tensors->tensors[i]))
            PUSH(self->memory, &names, self->options.tensors->tensors[i]->name);
    return names;
}

/* A parameter's path, with the nearest of some names if that is at all like it. */
static const char *with_suggestion(weight_binder *self, const char *path, word_list names)
{
    const char *own =
        name_for_path(self->memory, path, self->options.renames, self->rename_is_used).inner;
    const char *nearest = NULL;
    int least = INT32_MAX;
    FOR_EACH (name, &names) {
        const int distance = hlo2ptx_name_distance(own, *name);
        if (distance < least && 3 * distance <= 2 * maximum((int)strlen(own), (int)strlen(*name))) {
            nearest = *name;
            least = distance;
        }
    }
    return nearest ? arena_format(self->memory, "%s (nearest: %s)", path, nearest) : path;
}

static void note_leftovers(weight_binder *self, const source_file *modules)
{
    const word_list unused = tensors_left(self);
    note(self, self->options.tensors->name, "tensors that match no parameter", unused);
    for (int i = 0; i < public_entry_count(self->program) && !self->options.patterns.count; i++) {
        const signature *interface = &self->program->entries.items[i].interface;
        word_list names = {0};
        for (int j = 0; j < interface->parameter_count; j++) {
            const signature_array *array = &interface->arrays.items[j];
            PUSH(self->memory, &names,
                 !array->path      ? array->field
                 : j < MOST_LISTED ? with_suggestion(self, array->path, unused)
                                   : array->path);
        }
        note(self, modules[i].name, "parameters that match no tensor, and are left to the caller",
             names);
    }
}

static bool check_all_used(const char *option, word_list values, const bool *is_used,
                           diagnostic *error)
{
    for (int i = 0; i < values.count; i++)
        if (!is_used[i])
            return diagnose(error, NOWHERE, "%s %s matches no parameter; see --list-parameters",
                            option, values.items[i]);
    return true;
}

static int by_name(const void *left, const void *right)
{
    const host_weight *a = *(host_weight *const *)left, *b = *(host_weight *const *)right;
    const int order = strcmp(a->name, b->name);
    return order ? order : a->number - b->number;
}

bool finish_binding(weight_binder *self, const source_file *modules)
{
    const weight_options *options = &self->options;
    host_program *program = self->program;
    TRY(check_all_used("--weight-parameters", options->patterns, self->pattern_is_used,
                       self->error) &&
        check_all_used("--rename", options->renames, self->rename_is_used, self->error));
    if (options->tensors)
        note_leftovers(self, modules);
    if (program->weights.count == 0)
        return !options->tensors ||
               diagnose(self->error, NOWHERE,
                        "no tensor of %s matches a parameter; --rename can make them match",
                        options->tensors->name);
    qsort(program->weights.items, (size_t)program->weights.count, sizeof(host_weight *), by_name);
    int64_t end = 0;
    for (int i = 0; i < program->weights.count; i++) {
        host_weight *weight = program->weights.items[i];
        weight->number = i;
        weight->source = end;
        end += hlo_shape_packed_bytes(weight->shape);
    }
    return true;
}

static void list_free_sizes(const signature *whole, int field_width, text *out)
{
    for (int i = 0; whole->sizes && i < whole->sizes->free.count; i++) {
        const free_size *size = &whole->sizes->free.items[i];
        text_format(out, "%-9s  %-*s  ", "size", field_width, whole->size_fields[i]);
        if (size->is_open)
            text_append(out, "needs --shape");
        else
            text_format(out, "%lld..%lld", (long long)size->given.low, (long long)size->given.high);
        if (size->symbol)
            text_format(out, "  the export's %s", printable(out->memory, size->symbol));
        text_append(out, "\n");
    }
}

void list_arrays(const signature *whole, const host_entry *entry, text *out)
{
    arena *memory = out->memory;
    int field_width = 0, shape_width = 0;
    FOR_EACH (array, &whole->arrays) {
        field_width = (int)maximum(field_width, (int64_t)strlen(array->field));
        shape_width = (int)maximum(shape_width,
                                   (int64_t)strlen(signature_shape_string(memory, whole, array)));
    }
    for (int i = 0; i < whole->arrays.count; i++) {
        const signature_array *array = &whole->arrays.items[i];
        const host_weight *weight = entry->weight_of.items[i];
        const char *role = weight ? "weight" : i < whole->parameter_count ? "parameter" : "result";
        text_format(out, "%-9s  %-*s  %-*s  %s", role, field_width, array->field, shape_width,
                    signature_shape_string(memory, whole, array),
                    array->path ? printable(memory, array->path) : "-");
        if (array->boxes.starts.count)
            text_format(out, "  part of %s",
                        hlo_shape_string(memory, signature_whole_shape(memory, array)));
        if (weight)
            text_format(out, "  tensor %s", printable(memory, weight->name));
        if (array->alias >= 0)
            text_format(out, "  alias %s", whole->arrays.items[array->alias].field);
        text_append(out, "\n");
    }
    list_free_sizes(whole, field_width, out);
}
