/* A checkpoint's tensors, by name. */
#include "runtime/checkpoint/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The next character of a name's keys, with one dot between each two and NUL at the end. */
static int next_in_keys(const char **name)
{
    const size_t gap = strspn(*name, KEY_PUNCTUATION);
    *name += gap;
    return !**name ? '\0' : gap ? '.' : (unsigned char)*(*name)++;
}

int hlo2ptx_compare_keys(const char *left, const char *right)
{
    left += strspn(left, KEY_PUNCTUATION);
    right += strspn(right, KEY_PUNCTUATION);
    for (;;) {
        const int a = next_in_keys(&left), b = next_in_keys(&right);
        if (a != b || !a)
            return a - b;
    }
}

static int compare_tensors(const void *left, const void *right)
{
    const checkpoint_tensor *a = *(const checkpoint_tensor *const *)left;
    const checkpoint_tensor *b = *(const checkpoint_tensor *const *)right;
    const int order = hlo2ptx_compare_keys(a->name, b->name);
    return order ? order : strcmp(a->file->path, b->file->path);
}

static hlo2ptx_status sort_tensors(checkpoint *self, const checkpoint_tensor *list)
{
    size_t count = 0;
    for (const checkpoint_tensor *tensor = list; tensor; tensor = tensor->next)
        count++;
    self->tensors = hlo2ptx_checkpoint_allocate(self, count * sizeof list);
    if (!self->tensors)
        return HLO2PTX_OUT_OF_MEMORY;
    for (; list; list = list->next)
        self->tensors[self->count++] = list;
    qsort(self->tensors, count, sizeof list, compare_tensors);
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_checkpoint_open(checkpoint *self, const char *const *paths)
{
    static const char others[] = " (and others)";
    *self = (checkpoint){0};
    const size_t size = strlen(*paths) + sizeof others;
    char *name = hlo2ptx_checkpoint_allocate(self, size);
    if (!name)
        return HLO2PTX_OUT_OF_MEMORY;
    snprintf(name, size, "%s%s", *paths, paths[1] ? others : "");
    self->name = name;
    checkpoint_tensor *list = NULL;
    for (; *paths; paths++)
        PROPAGATE(hlo2ptx_list_path(self, *paths, &list));
    return sort_tensors(self, list);
}

hlo2ptx_status hlo2ptx_checkpoint_open_bytes(checkpoint *self, const char *name, const void *bytes,
                                             size_t size)
{
    *self = (checkpoint){.name = name};
    checkpoint_file *file = hlo2ptx_checkpoint_allocate(self, sizeof *file);
    if (!file)
        return HLO2PTX_OUT_OF_MEMORY;
    *file = (checkpoint_file){.path = name, .bytes = bytes, .size = (int64_t)size};
    checkpoint_tensor *list = NULL;
    PROPAGATE(hlo2ptx_list_file(self, file, &list));
    return sort_tensors(self, list);
}

/* The position of the first tensor whose keys do not come before those of a name. */
static int64_t first_from(const checkpoint *self, const char *name)
{
    int64_t low = 0, high = self->count;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (hlo2ptx_compare_keys(self->tensors[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

hlo2ptx_status hlo2ptx_checkpoint_find(const checkpoint *self, const char *const *names,
                                       const char *seeker, const checkpoint_tensor **found)
{
    *found = NULL;
    for (int i = 0; names[i] && !(*found && i % 2 == 0); i++)
        for (int64_t at = first_from(self, names[i]);
             at < self->count && hlo2ptx_compare_keys(self->tensors[at]->name, names[i]) == 0;
             at++) {
            const checkpoint_tensor *tensor = self->tensors[at];
            if (*found && *found != tensor)
                return BAD_WEIGHTS("%s matches two tensors, %s of %s and %s of %s: keep only one",
                                   seeker, (*found)->name, (*found)->file->path, tensor->name,
                                   tensor->file->path);
            *found = tensor;
        }
    return HLO2PTX_OK;
}

/* Levenshtein's distance, a row at a time. */
int hlo2ptx_name_distance(const char *left, const char *right)
{
    enum { LONGEST = 255 };
    const int width = (int)strnlen(right, LONGEST);
    int row[LONGEST + 1];
    for (int j = 0; j <= width; j++)
        row[j] = j;
    for (int i = 0; left[i] && i < LONGEST; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= width; j++) {
            const int changed = diagonal + (left[i] != right[j - 1]);
            const int shifted = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            diagonal = row[j];
            row[j] = changed < shifted ? changed : shifted;
        }
    }
    return row[width];
}

hlo2ptx_status hlo2ptx_checkpoint_lacks(const checkpoint *self, const char *name,
                                        const char *seeker)
{
    const char *nearest = NULL;
    int least = 0;
    for (int64_t i = 0; i < self->count; i++) {
        const int distance = hlo2ptx_name_distance(name, self->tensors[i]->name);
        if (!nearest || distance < least) {
            nearest = self->tensors[i]->name;
            least = distance;
        }
    }
    return BAD_WEIGHTS("%s has no tensor %s, which %s needs%s%s", self->name, name, seeker,
                       nearest ? "; the nearest name is " : "", nearest ? nearest : "");
}
