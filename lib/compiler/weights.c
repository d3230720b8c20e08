#include "compiler/weights.h"

#include "base/integer.h"
#include "base/map.h"
#include "base/observer.h"
#include "parse/options.h"

#include <stdlib.h>
#include <string.h>

/* As the driver aligns an allocation, so that a weight is as good as an array of the caller's. */
enum { WEIGHT_ALIGNMENT = 256 };

/* The keys of a path or of a tensor's name, with a dot between each two. */
static const char *keys_of(arena *memory, const char *name)
{
    static const char punctuation[] = "[]'\"./";
    text keys = {.memory = memory};
    while (*(name += strspn(name, punctuation))) {
        const size_t length = strcspn(name, punctuation);
        text_append(&keys, keys.length ? "." : "");
        text_append_bytes(&keys, name, length);
        name += length;
    }
    return text_string(&keys);
}

/* The tensors whose names have the same keys. */
typedef VECTOR(const host_weight *) namesakes;

typedef struct {
    arena *memory;
    const weights_file *file;
    map tensors; /* from keys to namesakes */
    map takers;  /* from a tensor to the parameter that it is bound to */
    diagnostic *error;
} matcher;

static void index_tensors(matcher *self)
{
    FOR_EACH (tensor, &self->file->tensors) {
        const char *keys = keys_of(self->memory, tensor->name);
        void **slot = map_slot(&self->tensors, keys, strlen(keys));
        if (!*slot)
            *slot = NEW(self->memory, namesakes);
        PUSH(self->memory, (namesakes *)*slot, tensor);
    }
}

static void add_matches(matcher *self, const char *path, namesakes *found)
{
    const char *whole = keys_of(self->memory, path), *dot = strchr(whole, '.');
    const char *forms[] = {whole, dot ? dot + 1 : NULL};
    for (size_t i = 0; i < COUNT_OF(forms) && forms[i]; i++) {
        const namesakes *matches = map_get(&self->tensors, forms[i], strlen(forms[i]));
        for (int j = 0; matches && j < matches->count; j++)
            PUSH(self->memory, found, matches->items[j]);
    }
}

/* Flax NNX keeps each array in a variable's `.value`, which its checkpoints leave out. */
static namesakes matches_of(matcher *self, const char *path)
{
    namesakes found = {0};
    add_matches(self, path, &found);
    const char *last = strrchr(path, '.');
    if (found.count == 0 && last && strcmp(last, ".value") == 0)
        add_matches(self, arena_string(self->memory, path, (size_t)(last - path)), &found);
    return found;
}

/* A rank holds each tensor once, for all the entries. */
static bool divide_like(matcher *self, const signature_array *parameter, host_weight *tensor)
{
    if (tensor->part && (!hlo_shape_equal(tensor->part, parameter->shape) ||
                         !hlo_list_equal(tensor->boxes.starts, parameter->boxes.starts)))
        return diagnose(self->error, NOWHERE,
                        "two entries divide the tensor %s of %s among the ranks in different ways",
                        tensor->name, self->file->path);
    tensor->part = parameter->shape;
    tensor->boxes = parameter->boxes;
    return true;
}

static bool check_match(matcher *self, const signature_array *parameter, const host_weight *tensor)
{
    const char *file = self->file->path;
    const signature_array *other = MAP_GET(&self->takers, tensor);
    if (other)
        return diagnose(self->error, NOWHERE,
                        "the tensor %s of %s matches both %s and %s: put the argument's name in "
                        "front of the tensor's",
                        tensor->name, file, other->path, parameter->path);
    *MAP_SLOT(&self->takers, tensor) = (void *)parameter;
    const hlo_shape *whole = signature_whole_shape(self->memory, parameter);
    if (tensor->shape && !parameter->shape->layout.count && hlo_shape_equal(tensor->shape, whole))
        return divide_like(self, parameter,
                           &self->file->tensors.items[tensor - self->file->tensors.items]);
    if (parameter->shape->layout.count)
        whole = parameter->shape;
    return diagnose(self->error, NOWHERE, "the tensor %s of %s is %s, but the parameter %s is %s",
                    tensor->name, file,
                    tensor->shape ? hlo_shape_string(self->memory, tensor->shape) : tensor->dtype,
                    parameter->path, hlo_shape_string(self->memory, whole));
}

static bool match(matcher *self, const signature_array *parameter, const host_weight **tensor)
{
    const namesakes found = parameter->path ? matches_of(self, parameter->path) : (namesakes){0};
    if (found.count > 1)
        return diagnose(self->error, NOWHERE,
                        "the parameter %s matches two tensors of %s, %s and %s: keep only one",
                        parameter->path, self->file->path, found.items[0]->name,
                        found.items[1]->name);
    *tensor = found.count ? found.items[0] : NULL;
    return !*tensor || check_match(self, parameter, *tensor);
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
    signature rest = {.parameter_count = whole->parameter_count, .rank_count = whole->rank_count};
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

bool bind_weights(arena *memory, const weights_file *file, const char *module_name,
                  signature *whole, host_entry *entry, diagnostic *error)
{
    matcher self = {memory, file, {.memory = memory}, {.memory = memory}, error};
    if (file && !has_paths(whole))
        return diagnose(error, NOWHERE,
                        "the parameters of %s have no names, and weights are never matched by "
                        "position: export it with as_text(..., debug_info=True)",
                        module_name);
    if (file)
        index_tensors(&self);
    for (int i = 0; i < whole->arrays.count; i++) {
        const host_weight *tensor = NULL;
        TRY(!file || i >= whole->parameter_count || match(&self, &whole->arrays.items[i], &tensor));
        if (tensor)
            signature_unpair(whole, i);
        PUSH(memory, &entry->weight_of, tensor);
    }
    entry->interface = without_weights(memory, whole, entry);
    return true;
}

static void print_names(word_list names, text *out)
{
    enum { MOST_LISTED = 16 };
    for (int i = 0; i < names.count && i < MOST_LISTED; i++)
        text_format(out, "%s%s", i ? ", " : "", printable(out->memory, names.items[i]));
    if (names.count > MOST_LISTED)
        text_format(out, " and %d more", names.count - MOST_LISTED);
}

static word_list parameters_left(arena *memory, const signature *interface)
{
    word_list names = {0};
    for (int i = 0; i < interface->parameter_count; i++) {
        const signature_array *array = &interface->arrays.items[i];
        PUSH(memory, &names, array->path ? array->path : array->field);
    }
    return names;
}

static int by_name(const void *left, const void *right)
{
    return strcmp((*(const host_weight *const *)left)->name,
                  (*(const host_weight *const *)right)->name);
}

static void note(const char *owner, const char *what, word_list names, text *notes)
{
    if (names.count == 0)
        return;
    text_format(notes, "%s: note: %s: ", owner, what);
    print_names(names, notes);
    text_append(notes, "\n");
}

bool gather_weights(arena *memory, weights_file *file, const source_file *modules,
                    host_program *program, text *notes, diagnostic *error)
{
    bool *is_used = NEW_ARRAY(memory, bool, file->tensors.count);
    FOR_EACH (entry, &program->entries)
        FOR_EACH (weight, &entry->weight_of)
            if (*weight)
                is_used[*weight - file->tensors.items] = true;
    word_list unused = {0};
    FOR_EACH (tensor, &file->tensors)
        if (is_used[tensor - file->tensors.items])
            PUSH(memory, &program->weights, tensor);
        else
            PUSH(memory, &unused, tensor->name);

    note(file->path, "tensors that match no parameter", unused, notes);
    FOR_EACH (entry, &program->entries)
        note(modules[entry - program->entries.items].name,
             "parameters that match no tensor, and are left to the caller",
             parameters_left(memory, &entry->interface), notes);
    if (program->weights.count == 0)
        return diagnose(error, NOWHERE, "no tensor of %s matches a parameter", file->path);

    qsort(program->weights.items, (size_t)program->weights.count, sizeof(host_weight *), by_name);
    int64_t whole_bytes = 0;
    FOR_EACH (each, &program->weights) {
        host_weight *weight = &file->tensors.items[*each - file->tensors.items];
        weight->offset = round_up(program->weight_bytes, WEIGHT_ALIGNMENT);
        program->weight_bytes = weight->offset + hlo_shape_packed_bytes(weight->part);
        weight->source = round_up(whole_bytes, WEIGHT_ALIGNMENT);
        whole_bytes = weight->source + (int64_t)weight->data.size;
    }
    return true;
}

void list_arrays(const signature *whole, const host_entry *entry, text *out)
{
    arena *memory = out->memory;
    int field_width = 0, shape_width = 0;
    FOR_EACH (array, &whole->arrays) {
        field_width = (int)maximum(field_width, (int64_t)strlen(array->field));
        shape_width =
            (int)maximum(shape_width, (int64_t)strlen(hlo_shape_string(memory, array->shape)));
    }
    for (int i = 0; i < whole->arrays.count; i++) {
        const signature_array *array = &whole->arrays.items[i];
        const host_weight *weight = entry->weight_of.items[i];
        const char *role = weight ? "weight" : i < whole->parameter_count ? "parameter" : "result";
        text_format(out, "%-9s  %-*s  %-*s  %s", role, field_width, array->field, shape_width,
                    hlo_shape_string(memory, array->shape),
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
}
