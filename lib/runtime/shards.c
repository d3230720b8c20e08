/* Arrays of which each rank holds a shard. */
#include "runtime/checkpoint/elements.h"

#include <string.h>

static int64_t bits_of(const char *type, const int64_t *sizes, int64_t rank)
{
    int64_t bits = hlo2ptx_type_named(type)->bits;
    for (int64_t i = 0; i < rank; i++)
        bits *= sizes[i];
    return bits;
}

/* A copy between a shard and its whole. All positions and strides are in bits. */
typedef struct {
    const hlo2ptx_array *array;
    const int64_t *whole_sizes, *starts; /* of the shard's own dimensions */
    unsigned char *to;
    const unsigned char *from;
    bool is_to_whole;
} box_copy;

static void copy_bits(const box_copy *copy, int64_t in_part, int64_t in_whole, int64_t count)
{
    int64_t to = copy->is_to_whole ? in_whole : in_part,
            from = copy->is_to_whole ? in_part : in_whole;
    const int64_t end = to + count;
    if (to % 8 == 0 && from % 8 == 0) {
        memcpy(copy->to + to / 8, copy->from + from / 8, (size_t)count / 8);
        to += count / 8 * 8;
        from += count / 8 * 8;
    }
    for (; to < end; to++, from++) {
        const unsigned bit = copy->from[from / 8] >> from % 8 & 1;
        copy->to[to / 8] = (unsigned char)((copy->to[to / 8] & ~(1u << to % 8)) | bit << to % 8);
    }
}

/* Copies a slab of the `count` fastest dimensions, given its size in the shard and in the whole. */
static void copy_slab(const box_copy *copy, int64_t count, int64_t in_part, int64_t part_bits,
                      int64_t in_whole, int64_t whole_bits)
{
    if (part_bits == whole_bits) {
        copy_bits(copy, in_part, in_whole, part_bits);
        return;
    }
    const int64_t dimension = copy->array->layout[count - 1], size = copy->array->sizes[dimension];
    const int64_t part_stride = part_bits / size;
    const int64_t whole_stride = whole_bits / copy->whole_sizes[dimension];
    in_whole += copy->starts[dimension] * whole_stride;
    if (part_stride == whole_stride)
        copy_bits(copy, in_part, in_whole, part_bits);
    else
        for (int64_t i = 0; i < size; i++)
            copy_slab(copy, count - 1, in_part + i * part_stride, part_stride,
                      in_whole + i * whole_stride, whole_stride);
}

static void copy_box(const hlo2ptx_array *array, int64_t rank, void *to, const void *from,
                     bool is_to_whole)
{
    if (array->bytes == 0 || (array->starts && rank < 0))
        return;
    if (!array->starts) {
        memcpy(to, from, (size_t)array->bytes);
        return;
    }
    const int64_t stacked = array->whole_rank - array->rank;
    const int64_t *starts = array->starts + rank * array->whole_rank;
    const box_copy copy = {array,      array->whole_sizes + stacked, starts + stacked, to, from,
                           is_to_whole};
    const int64_t layer_bits = bits_of(array->type, copy.whole_sizes, array->rank);
    if (!is_to_whole)
        copy.to[array->bytes - 1] = 0; /* for the bits after the last element */
    copy_slab(&copy, array->rank, 0, bits_of(array->type, array->sizes, array->rank),
              stacked ? starts[0] * layer_bits : 0, layer_bits);
}

void hlo2ptx_split(const hlo2ptx_array *array, int64_t rank, void *part, const void *whole)
{
    copy_box(array, rank, part, whole, false);
}

void hlo2ptx_join(const hlo2ptx_array *array, int64_t rank, void *whole, const void *part)
{
    copy_box(array, rank, whole, part, true);
}
