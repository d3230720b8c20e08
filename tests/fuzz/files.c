/* The libFuzzer target for .npy and .safetensors files. The compiler and the runtime each read the
 * latter, and what the first accepts the second must find in the same place. */
#include "compiler/safetensors.h"
#include "runtime/safetensors.h"
#include "tools/npy.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const char *bytes, size_t size);

static void read_npy(arena *memory, byte_span file)
{
    static const hlo_type types[] = {HLO_PRED, HLO_S4, HLO_U16, HLO_BF16, HLO_F32, HLO_C64};
    const hlo_list sizes[] = {HLO_NO_LIST, HLO_LIST(0), HLO_LIST(2, 3)};
    for (size_t i = 0; i < COUNT_OF(types) * COUNT_OF(sizes); i++) {
        const hlo_shape *shape =
            hlo_array_shape(memory, types[i / COUNT_OF(sizes)], sizes[i % COUNT_OF(sizes)]);
        const hlo_literal *array = npy_decode(memory, file, "x", shape, "x", &(diagnostic){0});
        if (array)
            hlo_literal_copy(memory, array);
    }
}

/* Where the runtime finds a tensor, or NULL. */
static const void *find(const host_weight *tensor, byte_span file)
{
    const hlo2ptx_array array = {.name = tensor->name,
                                 .rank = tensor->shape->sizes.count,
                                 .sizes = tensor->shape->sizes.count ? tensor->shape->sizes.items
                                                                     : &(int64_t){0},
                                 .bytes = (int64_t)tensor->data.size};
    const hlo2ptx_program program = {.name = "fuzz",
                                     .weight_count = 1,
                                     .weights = (const hlo2ptx_array *[]){&array},
                                     .weight_places = &(hlo2ptx_weight){tensor->dtype}};
    const void *found = NULL;
    const safetensors_bytes contents = {"w", file.bytes, file.size};
    return hlo2ptx_find_tensors(&program, contents, &found) == HLO2PTX_OK ? found : NULL;
}

static void read_safetensors(arena *memory, byte_span file)
{
    const host_weight usual = {
        "layers.0.w", "F32", hlo_array_shape(memory, HLO_F32, HLO_LIST(4)), {NULL, 16}};
    const void *found = find(&usual, file);
    if (found)
        arena_copy(memory, found, usual.data.size, 1);

    weights_file table;
    if (!safetensors_decode(memory, file, "w", &table, &(diagnostic){0}) ||
        memmem(file.bytes, file.size, "-0", 2)) /* which is a size to Jansson alone */
        return;
    FOR_EACH (tensor, &table.tensors)
        if (tensor->shape && find(tensor, file) != tensor->data.bytes)
            abort();
}

int LLVMFuzzerTestOneInput(const char *bytes, size_t size)
{
    arena *memory = arena_create();
    if (size && *bytes == '\x93')
        read_npy(memory, (byte_span){bytes, size});
    read_safetensors(memory, (byte_span){bytes, size});
    arena_destroy(memory);
    return 0;
}
