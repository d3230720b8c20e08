/* A tensor as the values of a parameter. */
#include "runtime/checkpoint/files.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    char characters[256];
} shape_text;

static shape_text describe(const char *type, int64_t rank, const int64_t *sizes)
{
    shape_text out;
    char *at = out.characters, *const last = at + sizeof out.characters - 32;
    at += sprintf(at, "%.31s[", type);
    for (int64_t i = 0; i < rank && at < last; i++)
        at += sprintf(at, "%s%lld", i ? "," : "", (long long)sizes[i]);
    sprintf(at, "]");
    return out;
}

hlo2ptx_status hlo2ptx_tensor_check(const checkpoint_tensor *tensor, const char *type, int64_t rank,
                                    const int64_t *sizes, const char *seeker)
{
    const element_type *wanted = hlo2ptx_type_named(type);
    bool has_sizes = tensor->rank == rank, has_them_reversed = has_sizes;
    for (int64_t i = 0; i < rank && tensor->rank == rank; i++) {
        has_sizes &= tensor->sizes[i] == sizes[i];
        has_them_reversed &= tensor->sizes[i] == sizes[rank - 1 - i];
    }
    if (has_sizes && tensor->type && wanted && hlo2ptx_can_convert(tensor->type, wanted))
        return HLO2PTX_OK;
    const char *own_type = tensor->type ? tensor->type->name : tensor->dtype;
    return BAD_WEIGHTS(
        "the tensor %s of %s is %s, but %s needs %s%s", tensor->name, tensor->file->path,
        describe(own_type, tensor->rank, tensor->sizes).characters, seeker,
        describe(type, rank, sizes).characters,
        has_sizes           ? ": only floats become floats, and integers integers"
        : has_them_reversed ? ": transpose it in the model, which costs a run nothing"
                            : "");
}

hlo2ptx_status hlo2ptx_tensor_read(const checkpoint_tensor *tensor, int64_t first, int64_t count,
                                   element_run to)
{
    const element_type *type = tensor->type;
    if (type == to.type && first * type->bits % 8 == 0 && to.position * type->bits % 8 == 0) {
        const int64_t bytes = count * type->bits / 8, whole = bytes * 8 / type->bits;
        PROPAGATE(hlo2ptx_file_read(tensor->file, tensor->offset + first * type->bits / 8, bytes,
                                    (char *)to.bytes + to.position * type->bits / 8));
        first += whole;
        to.position += whole;
        count -= whole;
    }

    char buffer[32 << 10];
    const int64_t most = 8 * (int64_t)(sizeof buffer - 1) / type->bits;
    while (count > 0) {
        const int64_t step = count < most ? count : most, bit = first * type->bits;
        const element_run from = {.type = type, .bytes = buffer, .position = bit % 8 / type->bits};
        PROPAGATE(hlo2ptx_file_read(tensor->file, tensor->offset + bit / 8,
                                    bytes_of_elements(type, from.position + step), buffer));
        const int64_t converted = hlo2ptx_convert(to, from, step);
        if (converted < step)
            return BAD_WEIGHTS("element %lld of the %s tensor %s of %s does not fit in %s",
                               (long long)(first + converted), type->name, tensor->name,
                               tensor->file->path, to.type->name);
        first += step;
        to.position += step;
        count -= step;
    }
    return HLO2PTX_OK;
}
