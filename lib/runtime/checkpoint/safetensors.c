/* The table of a .safetensors file: eight bytes of length, and a JSON header of that length. The
 * data follows, and the header's offsets count from its start. */
#include "runtime/checkpoint/files.h"
#include "runtime/checkpoint/json.h"

#include <string.h>

enum { LENGTH_BYTES = 8, MOST_DIMENSIONS = 64 };

/* What the header says of one tensor. */
typedef struct {
    const char *dtype;
    int64_t sizes[MOST_DIMENSIONS], offsets[2];
    int rank, offset_count;
} tensor_facts;

typedef struct {
    checkpoint *owner;
    const checkpoint_file *file;
    int64_t data_start;
    checkpoint_tensor **list;
    hlo2ptx_status status; /* of a failure that has its message already */
} header_reader;

static bool read_fact(void *context, const char *key, json_cursor *text)
{
    tensor_facts *facts = context;
    if (strcmp(key, "dtype") == 0)
        return (facts->dtype = hlo2ptx_json_string(text)) != NULL;
    if (strcmp(key, "shape") == 0)
        return hlo2ptx_json_sizes(text, facts->sizes, MOST_DIMENSIONS, &facts->rank);
    if (strcmp(key, "data_offsets") == 0)
        return hlo2ptx_json_sizes(text, facts->offsets, 2, &facts->offset_count);
    return hlo2ptx_json_skip(text);
}

/* False if there are so many that their bits could not be counted. */
static bool count_elements(const tensor_facts *facts, int64_t *count)
{
    *count = 1;
    for (int i = 0; i < facts->rank; i++)
        if (__builtin_mul_overflow(*count, facts->sizes[i], count))
            return false;
    return *count <= INT64_MAX / UINT8_MAX;
}

static hlo2ptx_status add_tensor(header_reader *self, const char *name, json_cursor *text)
{
    const char *path = self->file->path;
    tensor_facts facts = {.rank = -1};
    int64_t count;
    if (!hlo2ptx_json_object(text, read_fact, &facts) || !facts.dtype || facts.rank < 0 ||
        facts.offset_count != 2 || facts.offsets[0] > facts.offsets[1] ||
        !count_elements(&facts, &count))
        return BAD_WEIGHTS("%s has no valid dtype, shape and data_offsets for %s", path, name);
    if (facts.offsets[1] > self->file->size - self->data_start)
        return BAD_WEIGHTS("%s is cut short, before the end of the tensor %s", path, name);
    const element_type *type = hlo2ptx_type_of_dtype(facts.dtype);
    const int64_t bytes = facts.offsets[1] - facts.offsets[0];
    if (type && bytes != bytes_of_elements(type, count))
        return BAD_WEIGHTS("%s gives the tensor %s %lld bytes, not %lld", path, name,
                           (long long)bytes, (long long)bytes_of_elements(type, count));

    const size_t size_bytes = (size_t)facts.rank * sizeof *facts.sizes;
    checkpoint_tensor *tensor =
        hlo2ptx_checkpoint_allocate(self->owner, sizeof *tensor + size_bytes);
    if (!tensor)
        return HLO2PTX_OUT_OF_MEMORY;
    *tensor = (checkpoint_tensor){.name = name,
                                  .dtype = facts.dtype,
                                  .type = type,
                                  .rank = facts.rank,
                                  .sizes = memcpy(tensor + 1, facts.sizes, size_bytes),
                                  .file = self->file,
                                  .offset = self->data_start + facts.offsets[0],
                                  .next = *self->list};
    *self->list = tensor;
    return HLO2PTX_OK;
}

static bool read_member(void *context, const char *key, json_cursor *text)
{
    header_reader *self = context;
    if (strcmp(key, "__metadata__") == 0)
        return hlo2ptx_json_skip(text);
    self->status = add_tensor(self, key, text);
    return self->status == HLO2PTX_OK;
}

static hlo2ptx_status read_length(const checkpoint_file *file, int64_t *length)
{
    static const char lfs_pointer[] = "version https://git-lfs";
    char start[sizeof lfs_pointer] = "";
    const int64_t most = sizeof start - 1;
    PROPAGATE(hlo2ptx_file_read(file, 0, file->size < most ? file->size : most, start));
    memcpy(length, start, LENGTH_BYTES);
    if (strcmp(start, lfs_pointer) == 0)
        return BAD_WEIGHTS("%s is only a pointer to the weights: fetch them with git lfs pull",
                           file->path);
    if (file->size <= LENGTH_BYTES)
        return BAD_WEIGHTS("%s is cut short, before its header", file->path);
    if (*length <= 0 || *length > MOST_TABLE_BYTES || start[LENGTH_BYTES] != '{')
        return BAD_WEIGHTS("%s is not a .safetensors file: write it with "
                           "safetensors.numpy.save_file",
                           file->path);
    if (*length > file->size - LENGTH_BYTES)
        return BAD_WEIGHTS("%s is cut short, inside its header", file->path);
    return HLO2PTX_OK;
}

hlo2ptx_status hlo2ptx_list_file(checkpoint *self, const checkpoint_file *file,
                                 checkpoint_tensor **list)
{
    int64_t length;
    char *header;
    PROPAGATE(read_length(file, &length));
    PROPAGATE(hlo2ptx_file_read_text(self, file, LENGTH_BYTES, length, &header));
    header_reader reader = {
        .owner = self, .file = file, .data_start = LENGTH_BYTES + length, .list = list};
    json_cursor text = {header};
    if (hlo2ptx_json_object(&text, read_member, &reader) && hlo2ptx_json_accept(&text, '\0') &&
        text.at == header + length)
        return HLO2PTX_OK;
    PROPAGATE(reader.status);
    return BAD_WEIGHTS("the header of %s is not valid, at byte %td", file->path,
                       LENGTH_BYTES + (text.at - header));
}
