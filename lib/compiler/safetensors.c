#include "compiler/safetensors.h"

#include <jansson.h>
#include <string.h>

/* The limit on the header is the format's own. */
enum { LENGTH_BYTES = 8, MOST_HEADER_BYTES = 100000000 };

static const char *const dtypes[HLO_TYPE_COUNT] = {
    [HLO_PRED] = "BOOL",         [HLO_S8] = "I8",
    [HLO_S16] = "I16",           [HLO_S32] = "I32",
    [HLO_S64] = "I64",           [HLO_U8] = "U8",
    [HLO_U16] = "U16",           [HLO_U32] = "U32",
    [HLO_U64] = "U64",           [HLO_F4E2M1FN] = "F4",
    [HLO_F8E4M3FN] = "F8_E4M3",  [HLO_F8E4M3FNUZ] = "F8_E4M3FNUZ",
    [HLO_F8E5M2] = "F8_E5M2",    [HLO_F8E5M2FNUZ] = "F8_E5M2FNUZ",
    [HLO_F8E8M0FNU] = "F8_E8M0", [HLO_F16] = "F16",
    [HLO_BF16] = "BF16",         [HLO_F32] = "F32",
    [HLO_F64] = "F64",           [HLO_C64] = "C64",
};

static bool read_numbers(arena *memory, const json_t *array, hlo_list *list)
{
    const size_t count = json_array_size(array);
    REQUIRE(json_is_array(array) && count <= HLO_MAX_GIVEN_RANK);
    int64_t *items = NEW_ARRAY(memory, int64_t, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(array, i);
        items[i] = json_integer_value(item);
        REQUIRE(json_is_integer(item) && items[i] >= 0);
    }
    *list = (hlo_list){items, (int)count};
    return true;
}

static bool read_tensor(arena *memory, const char *name, const json_t *facts, byte_span data,
                        weights_file *file, diagnostic *error)
{
    const char *dtype = json_string_value(json_object_get(facts, "dtype"));
    hlo_list sizes, offsets;
    if (!dtype || !read_numbers(memory, json_object_get(facts, "shape"), &sizes) ||
        !hlo_sizes_are_valid(sizes) ||
        !read_numbers(memory, json_object_get(facts, "data_offsets"), &offsets) ||
        offsets.count != 2 || offsets.items[0] > offsets.items[1])
        return diagnose(error, NOWHERE, "%s has no valid dtype, shape and data_offsets for %s",
                        file->path, name);
    if ((size_t)offsets.items[1] > data.size)
        return diagnose(error, NOWHERE, "%s is cut short, before the end of the tensor %s",
                        file->path, name);

    host_weight tensor = {.name = arena_format(memory, "%s", name),
                          .dtype = arena_format(memory, "%s", dtype),
                          .data = {(const char *)data.bytes + offsets.items[0],
                                   (size_t)(offsets.items[1] - offsets.items[0])}};
    for (hlo_type type = 0; type < HLO_TYPE_COUNT; type++)
        if (dtypes[type] && strcmp(dtypes[type], dtype) == 0)
            tensor.shape = hlo_array_shape(memory, type, sizes);
    if (tensor.shape && (size_t)hlo_shape_packed_bytes(tensor.shape) != tensor.data.size)
        return diagnose(error, NOWHERE, "%s gives the tensor %s %zu bytes, and %s takes %lld",
                        file->path, name, tensor.data.size, hlo_shape_string(memory, tensor.shape),
                        (long long)hlo_shape_packed_bytes(tensor.shape));
    PUSH(memory, &file->tensors, tensor);
    return true;
}

bool safetensors_decode(arena *memory, byte_span contents, const char *path, weights_file *file,
                        diagnostic *error)
{
    *file = (weights_file){path, contents};
    const char *bytes = contents.bytes;
    uint64_t length = UINT64_MAX;
    if (contents.size > LENGTH_BYTES && bytes[LENGTH_BYTES] == '{')
        memcpy(&length, bytes, LENGTH_BYTES);
    if (length > MOST_HEADER_BYTES)
        return diagnose(error, NOWHERE,
                        "%s is not a .safetensors file: write it with safetensors.numpy.save_file",
                        path);
    if (length > contents.size - LENGTH_BYTES)
        return diagnose(error, NOWHERE, "%s is cut short, inside its header", path);

    /* Jansson would skip one that follows a number, and the runtime would not. */
    if (memchr(bytes + LENGTH_BYTES, '\0', length))
        return diagnose(error, NOWHERE, "the header of %s is not valid: it holds a NUL", path);
    json_error_t fault;
    json_t *header = json_loadb(bytes + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &fault);
    if (!header)
        return diagnose(error, NOWHERE, "the header of %s is not valid, at byte %d: %s", path,
                        LENGTH_BYTES + fault.position, fault.text);
    const byte_span data = {bytes + LENGTH_BYTES + length, contents.size - LENGTH_BYTES - length};
    bool succeeded = true;
    for (void *at = json_object_iter(header); at && succeeded;
         at = json_object_iter_next(header, at))
        if (strcmp(json_object_iter_key(at), "__metadata__") != 0)
            succeeded = read_tensor(memory, json_object_iter_key(at), json_object_iter_value(at),
                                    data, file, error);
    json_decref(header);
    return succeeded;
}
