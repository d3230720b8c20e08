#include "tools/archive.h"

#include "base/json.h"
#include "base/observer.h"
#include "base/recovery.h"
#include "tools/conversion.h"
#include "tools/npy.h"

#include <string.h>

/* A .safetensors file starts with the length of its header, which is JSON. */
enum { LENGTH_BYTES = 8 };

static bool ends_with(const char *name, const char *ending)
{
    return strlen(name) >= strlen(ending) && !strcmp(name + strlen(name) - strlen(ending), ending);
}

bool is_archive(byte_span file)
{
    const char *bytes = file.bytes;
    return is_zip(file) || (file.size > LENGTH_BYTES && !bytes[6] && bytes[LENGTH_BYTES] == '{');
}

static stored_array part_of(arena *memory, const char *path, const char *name)
{
    return (stored_array){.name = name,
                          .path = arena_format(memory, "%s in %s", printable(memory, name), path)};
}

static void close_tensors(void *opened)
{
    hlo2ptx_checkpoint_close(opened);
}

static bool list_tensors(arena *memory, byte_span file, const char *path, stored_arrays *arrays,
                         diagnostic *error)
{
    checkpoint *opened = NEW(memory, checkpoint);
    arena_on_destroy(memory, close_tensors, opened);
    if (hlo2ptx_checkpoint_open_bytes(opened, path, file.bytes, file.size) != HLO2PTX_OK)
        return diagnose(error, NOWHERE, "%s", hlo2ptx_last_error());
    for (int64_t i = 0; i < opened->count; i++) {
        PUSH(memory, arrays, part_of(memory, path, opened->tensors[i]->name));
        LAST(arrays).tensor = opened->tensors[i];
    }
    return true;
}

bool list_archive(arena *memory, byte_span file, const char *path, stored_arrays *arrays,
                  diagnostic *error)
{
    if (!is_zip(file))
        return list_tensors(memory, file, path, arrays, error);
    zip_members members = {0};
    TRY(zip_list(memory, file, path, &members, error));
    FOR_EACH (member, &members) {
        if (!ends_with(member->name, ".npy"))
            return diagnose(error, NOWHERE, "%s is a zip file, but no .npz: it holds %.200s", path,
                            printable(memory, member->name));
        const char *name =
            arena_string(memory, member->name, strlen(member->name) - strlen(".npy"));
        PUSH(memory, arrays, part_of(memory, path, name));
        LAST(arrays).member = member;
    }
    return true;
}

static const hlo_literal *read_tensor(arena *memory, const stored_array *array,
                                      const hlo_shape *shape, const char *purpose,
                                      diagnostic *error)
{
    const checkpoint_tensor *tensor = array->tensor;
    const hlo_list sizes = {tensor->sizes, tensor->rank};
    hlo_type type;
    if (!tensor->type ||
        !hlo_type_from_name(tensor->type->name, strlen(tensor->type->name), &type) ||
        !hlo_list_equal(sizes, shape->sizes) || !is_convertible(type, shape->type)) {
        text found = {.memory = memory};
        hlo_list_print(sizes, "[]", &found);
        diagnose(error, NOWHERE, "%s holds %.20s%s, but %s is %s", array->path,
                 tensor->type ? tensor->type->name : printable(memory, tensor->dtype),
                 found.characters, purpose,
                 hlo_shape_string(memory, hlo_array_shape(memory, shape->type, shape->sizes)));
        return NULL;
    }
    hlo_literal *stored = hlo_literal_create(memory, hlo_array_shape(memory, type, sizes));
    if (stored)
        hlo_literal_unpack(stored, tensor->file->bytes + tensor->offset);
    return convert_input(memory, stored, array->path, shape, purpose, error);
}

const hlo_literal *read_stored(arena *memory, const stored_array *array, const hlo_shape *shape,
                               const char *purpose, diagnostic *error)
{
    if (array->tensor)
        return read_tensor(memory, array, shape, purpose, error);
    byte_span npy = array->npy;
    if (array->member && !zip_extract(memory, array->member, array->path, &npy, error))
        return NULL;
    return npy_decode(memory, npy, array->path, shape, purpose, error);
}

bool stored_sizes(arena *memory, const stored_array *array, hlo_list *sizes, diagnostic *error)
{
    if (array->tensor) {
        *sizes = (hlo_list){array->tensor->sizes, (int)array->tensor->rank};
        return true;
    }
    byte_span npy = array->npy;
    return (!array->member || zip_extract(memory, array->member, array->path, &npy, error)) &&
           npy_sizes(memory, npy, array->path, sizes, error);
}

bool is_archive_name(const char *path)
{
    return ends_with(path, ".npz") || ends_with(path, ".safetensors");
}

/* Or NULL, for a type that the format lacks, or packs where a literal does not. */
static const char *dtype_of(const hlo_shape *shape)
{
    const element_type *type = hlo2ptx_type_named(hlo_type_name(shape->type));
    return type && *type->dtype && type->bits >= 8 ? type->dtype : NULL;
}

bool check_archive(const char *path, named_arrays arrays, diagnostic *error)
{
    FOR_EACH (array, &arrays)
        if (!ends_with(path, ".npz") && !dtype_of(array->shape))
            return diagnose(error, NOWHERE,
                            "%s cannot hold the %s of %s: write a .npz file instead", path,
                            hlo_type_name(array->shape->type), array->name);
    return true;
}

static byte_span data_of(const named_array *array)
{
    return (byte_span){array->data, (size_t)hlo_shape_bytes(array->shape)};
}

static byte_spans safetensors_parts(arena *memory, named_arrays arrays)
{
    json_t *table = owned_json(memory, json_object());
    put_member(table, "__metadata__", json_pack("{s:s}", "holds", ARCHIVE_MARK));
    json_int_t offset = 0;
    FOR_EACH (array, &arrays) {
        const json_int_t end = offset + hlo_shape_bytes(array->shape);
        json_t *entry = put_member(table, array->name,
                                   json_pack("{s:s, s:[I, I]}", "dtype", dtype_of(array->shape),
                                             "data_offsets", offset, end));
        json_t *sizes = put_member(entry, "shape", json_array());
        FOR_EACH (size, &array->shape->sizes)
            put_item(sizes, json_integer(*size));
        offset = end;
    }
    text header = {.memory = memory};
    print_json(table, JSON_COMPACT, &header);
    text_format(&header, "%*s", (int)(-header.length % LENGTH_BYTES), "");
    const uint64_t length = header.length;

    byte_spans parts = {0};
    PUSH(memory, &parts, (byte_span){COPY_ARRAY(memory, &length, 1), LENGTH_BYTES});
    PUSH(memory, &parts, (byte_span){header.characters, header.length});
    FOR_EACH (array, &arrays)
        PUSH(memory, &parts, data_of(array));
    return parts;
}

byte_spans archive_parts(arena *memory, const char *path, named_arrays arrays)
{
    if (!ends_with(path, ".npz"))
        return safetensors_parts(memory, arrays);
    zip_writer out = {.memory = memory};
    FOR_EACH (array, &arrays)
        zip_add(&out, arena_format(memory, "%s.npy", array->name), npy_header(memory, array->shape),
                data_of(array));
    return zip_finish(&out, ARCHIVE_MARK);
}
