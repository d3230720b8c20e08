/* From a path to the files that hold the tensors: through a folder, and through an index, whose
 * "weight_map" gives the shard of each tensor. Links are followed, for Hugging Face's cache is made
 * of them. */
#include "runtime/checkpoint/files.h"
#include "runtime/checkpoint/json.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define FILE_ENDING ".safetensors"
#define INDEX_ENDING FILE_ENDING ".index.json"

static bool ends_with(const char *string, const char *ending)
{
    const size_t length = strlen(string), ending_length = strlen(ending);
    return length >= ending_length && strcmp(string + length - ending_length, ending) == 0;
}

/* The first `length` characters of `folder`, and a name in that. NULL if memory ran out. */
static char *path_in(checkpoint *self, const char *folder, size_t length, const char *name)
{
    const size_t size = length + strlen(name) + 2;
    char *path = hlo2ptx_checkpoint_allocate(self, size);
    if (path)
        snprintf(path, size, "%.*s%s%s", (int)length, folder,
                 length && folder[length - 1] != '/' ? "/" : "", name);
    return path;
}

static bool stays_in_folder(const char *name)
{
    if (!*name || *name == '/')
        return false;
    for (; *name; name += strspn(name, "/")) {
        const size_t length = strcspn(name, "/");
        if (length == 2 && strncmp(name, "..", 2) == 0)
            return false;
        name += length;
    }
    return true;
}

/* Indexes */

typedef struct {
    const char *shard, *tensor;
    bool is_found;
} index_row;

typedef struct {
    index_row *items;
    size_t count;
} index_rows;

static bool read_row(void *context, const char *key, json_cursor *text)
{
    index_rows *rows = context;
    index_row *row = &rows->items[rows->count++];
    *row = (index_row){.tensor = key, .shard = hlo2ptx_json_string(text)};
    return row->shard != NULL;
}

static bool read_index_member(void *rows, const char *key, json_cursor *text)
{
    return strcmp(key, "weight_map") == 0 ? hlo2ptx_json_object(text, read_row, rows)
                                          : hlo2ptx_json_skip(text);
}

static int compare_rows(const void *left, const void *right)
{
    const index_row *a = left, *b = right;
    const int order = strcmp(a->shard, b->shard);
    return order ? order : strcmp(a->tensor, b->tensor);
}

/* Gives them in the order of their shards. */
static hlo2ptx_status read_rows(checkpoint *self, const checkpoint_file *index, index_rows *rows)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (index->size > MOST_TABLE_BYTES)
        return BAD_WEIGHTS("%s is too large to be an index", index->path);
    char *start;
    PROPAGATE(hlo2ptx_file_read_text(self, index, 0, index->size, &start));
    size_t colons = 0;
    for (const char *at = start; *at; at++)
        colons += *at == ':';
    *rows = (index_rows){.items = hlo2ptx_checkpoint_allocate(self, colons * sizeof(index_row))};
    if (!rows->items)
        return HLO2PTX_OUT_OF_MEMORY;

    json_cursor text = {start};
    if (strncmp(start, byte_order_mark, strlen(byte_order_mark)) == 0)
        text.at += strlen(byte_order_mark);
    if (!hlo2ptx_json_object(&text, read_index_member, rows) || !hlo2ptx_json_accept(&text, '\0'))
        return BAD_WEIGHTS("%s is not a valid index, at byte %td", index->path, text.at - start);
    if (rows->count == 0)
        return BAD_WEIGHTS("%s is no index of tensors: it has no weight_map, or an empty one",
                           index->path);
    qsort(rows->items, rows->count, sizeof(index_row), compare_rows);
    return hlo2ptx_file_check_unchanged(index);
}

/* The rows are all those of one shard. What else it holds is no part of the checkpoint. */
static hlo2ptx_status list_shard(checkpoint *self, const char *index, index_rows rows,
                                 checkpoint_tensor **list)
{
    const char *shard = rows.items->shard, *slash = strrchr(index, '/');
    if (!stays_in_folder(shard))
        return BAD_WEIGHTS("%s names the shard '%s', which is not in its folder", index, shard);
    const char *path = path_in(self, index, slash ? (size_t)(slash + 1 - index) : 0, shard);
    if (!path)
        return HLO2PTX_OUT_OF_MEMORY;
    const checkpoint_file *file;
    checkpoint_tensor *held = NULL;
    PROPAGATE(hlo2ptx_file_open(self, path, &file));
    PROPAGATE(hlo2ptx_list_file(self, file, &held));
    while (held) {
        checkpoint_tensor *tensor = held;
        held = tensor->next;
        index_row *row = bsearch(&(index_row){.shard = shard, .tensor = tensor->name}, rows.items,
                                 rows.count, sizeof *row, compare_rows);
        if (row) {
            row->is_found = true;
            tensor->next = *list;
            *list = tensor;
        }
    }
    for (const index_row *row = rows.items; row < rows.items + rows.count; row++)
        if (!row->is_found)
            return BAD_WEIGHTS("%s puts the tensor %s in %s, which lacks it", index, row->tensor,
                               path);
    return HLO2PTX_OK;
}

static hlo2ptx_status list_index(checkpoint *self, const checkpoint_file *index,
                                 checkpoint_tensor **list)
{
    index_rows rows = {0};
    PROPAGATE(read_rows(self, index, &rows));
    for (size_t first = 0, end = 0; first < rows.count; first = end) {
        while (end < rows.count && strcmp(rows.items[end].shard, rows.items[first].shard) == 0)
            end++;
        PROPAGATE(
            list_shard(self, index->path, (index_rows){rows.items + first, end - first}, list));
    }
    return HLO2PTX_OK;
}

/* Folders */

static bool is_folder(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

/* A link counts even if it leads nowhere, so that the error names it. */
static bool is_there(const char *path)
{
    struct stat about;
    return lstat(path, &about) == 0;
}

/* In Hugging Face's cache, a model's folder has its revisions under snapshots/, and the name of the
 * usual one in refs/main. Any other folder stays as it is. */
static hlo2ptx_status enter_snapshot(checkpoint *self, const char **folder)
{
    enum { LONGEST_REVISION = 128 };
    const char *reference = path_in(self, *folder, strlen(*folder), "refs/main");
    const char *snapshots = path_in(self, *folder, strlen(*folder), "snapshots");
    if (!reference || !snapshots)
        return HLO2PTX_OUT_OF_MEMORY;
    if (!is_there(reference) || !is_folder(snapshots))
        return HLO2PTX_OK;
    const checkpoint_file *file;
    char *revision;
    PROPAGATE(hlo2ptx_file_open(self, reference, &file));
    PROPAGATE(hlo2ptx_file_read_text(
        self, file, 0, file->size < LONGEST_REVISION ? file->size : LONGEST_REVISION, &revision));
    revision[strcspn(revision, "\r\n")] = '\0';
    if (!stays_in_folder(revision))
        return BAD_WEIGHTS("%s names no snapshot", reference);
    *folder = path_in(self, snapshots, strlen(snapshots), revision);
    return *folder ? HLO2PTX_OK : HLO2PTX_OUT_OF_MEMORY;
}

/* Finds "model" with that ending, or else the one name that has it, if any does. */
static hlo2ptx_status find_only(checkpoint *self, const char *folder, DIR *listing,
                                const char *usual, const char **found)
{
    const char *ending = strchr(usual, '.'), *other = NULL;
    rewinddir(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (*entry->d_name == '.' || !ends_with(entry->d_name, ending))
            continue;
        other = *found;
        *found = path_in(self, folder, strlen(folder), entry->d_name);
        if (!*found)
            return HLO2PTX_OUT_OF_MEMORY;
        if (strcmp(entry->d_name, usual) == 0)
            return HLO2PTX_OK;
    }
    return other ? BAD_WEIGHTS("there are both %s and %s, and no %s: name what is meant", other,
                               *found, usual)
                 : HLO2PTX_OK;
}

/* A model.safetensors comes before an index, as it does for transformers. */
static hlo2ptx_status choose_in_folder(checkpoint *self, const char *folder, const char **chosen)
{
    PROPAGATE(enter_snapshot(self, &folder));
    *chosen = path_in(self, folder, strlen(folder), "model" FILE_ENDING);
    if (!*chosen)
        return HLO2PTX_OUT_OF_MEMORY;
    if (is_there(*chosen))
        return HLO2PTX_OK;
    *chosen = NULL;
    DIR *listing = opendir(folder);
    if (!listing)
        return BAD_WEIGHTS("cannot read %s: %s", folder, strerror(errno));
    hlo2ptx_status status = find_only(self, folder, listing, "model" INDEX_ENDING, chosen);
    if (status == HLO2PTX_OK && !*chosen)
        status = find_only(self, folder, listing, "model" FILE_ENDING, chosen);
    closedir(listing);
    return status == HLO2PTX_OK && !*chosen
               ? BAD_WEIGHTS("%s has no " FILE_ENDING " file, and no index of such files", folder)
               : status;
}

hlo2ptx_status hlo2ptx_list_path(checkpoint *self, const char *path, checkpoint_tensor **list)
{
    if (is_folder(path))
        PROPAGATE(choose_in_folder(self, path, &path));
    else if (!(path = path_in(self, "", 0, path)))
        return HLO2PTX_OUT_OF_MEMORY;
    const checkpoint_file *file;
    PROPAGATE(hlo2ptx_file_open(self, path, &file));
    return ends_with(path, ".json") ? list_index(self, file, list)
                                    : hlo2ptx_list_file(self, file, list);
}
