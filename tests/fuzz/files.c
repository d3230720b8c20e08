/* The libFuzzer target for .npy and .npz files, and for checkpoints. An input that starts with a
 * brace is an index, in a folder that has the shard a.safetensors. */
#include "runtime/checkpoint/checkpoint.h"
#include "tools/archive.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const char *bytes, size_t size);

static void read_array(arena *memory, const stored_array *file)
{
    static const hlo_type types[] = {HLO_PRED, HLO_S4, HLO_U16, HLO_BF16, HLO_F32, HLO_C64};
    const hlo_list sizes[] = {HLO_NO_LIST, HLO_LIST(0), HLO_LIST(2, 3)};
    for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(sizes); i++) {
        const hlo_shape *shape =
            hlo_array_shape(memory, types[i / COUNT_OF(sizes)], sizes[i % COUNT_OF(sizes)]);
        const hlo_literal *array = read_stored(memory, file, shape, "x", &(diagnostic){0});
        if (array)
            hlo_literal_copy(memory, array);
    }
}

/* Each tensor must be found by its name, and is read as every type that it can become. */
static void read_tensors(const checkpoint *opened)
{
    static const char *const types[] = {"pred", "s2",  "u4",   "s32",      "u64",        "f4e2m1fn",
                                        "f16",  "f64", "bf16", "f8e4m3fn", "f8e5m2fnuz", "c64"};
    hlo2ptx_checkpoint_lacks(opened, "layers.0.w", "fuzz");
    for (int64_t i = 0; i < opened->count; i++) {
        const checkpoint_tensor *tensor = opened->tensors[i], *found;
        const char *const names[] = {tensor->name, NULL};
        if (hlo2ptx_checkpoint_find(opened, names, "fuzz", &found) == HLO2PTX_OK && found != tensor)
            abort();
        for (size_t j = 0; j < COUNT_OF(types); j++) {
            if (hlo2ptx_tensor_check(tensor, types[j], tensor->rank, tensor->sizes, "fuzz"))
                continue;
            const int64_t count = hlo_list_product((hlo_list){tensor->sizes, tensor->rank});
            const element_type *type = hlo2ptx_type_named(types[j]);
            const element_run to = {type, malloc((size_t)bytes_of_elements(type, count))};
            hlo2ptx_tensor_read(tensor, 0, count, to);
            free(to.bytes);
        }
    }
}

static hlo2ptx_status open_as_index(checkpoint *opened, const char *bytes, size_t size)
{
    static const char path[] = "model.safetensors.index.json";
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        abort();
    return hlo2ptx_checkpoint_open(opened, (const char *[]){".", NULL});
}

int LLVMFuzzerTestOneInput(const char *bytes, size_t size)
{
    arena *memory = arena_create();
    if (size && *bytes == '\x93')
        read_array(memory, &(stored_array){.path = "x", .npy = {bytes, size}});
    stored_arrays arrays = {0};
    if (is_archive((byte_span){bytes, size}))
        list_archive(memory, (byte_span){bytes, size}, "x", &arrays, &(diagnostic){0});
    FOR_EACH (array, &arrays)
        read_array(memory, array);
    checkpoint opened;
    if ((size && *bytes == '{'
             ? open_as_index(&opened, bytes, size)
             : hlo2ptx_checkpoint_open_bytes(&opened, "w", bytes, size)) == HLO2PTX_OK)
        read_tensors(&opened);
    hlo2ptx_checkpoint_close(&opened);
    arena_destroy(memory);
    return 0;
}
