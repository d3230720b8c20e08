#include "hlo/attributes.h"

#include "base/integer.h"
#include "base/map.h"

#include <string.h>

const hlo_attributes hlo_no_attributes;

typedef enum { PLAIN, LIST, STRING, LITERAL } field_kind;

typedef struct {
    field_kind kind;
    size_t offset, size;
} field;

/* clang-format off */
#define FIELD(name)                                                                      \
    {_Generic(hlo_no_attributes.name, hlo_list: LIST, const char *: STRING,              \
              const hlo_literal *: LITERAL, default: PLAIN),                             \
     offsetof(hlo_attributes, name), sizeof hlo_no_attributes.name}
#define LABELS(i) FIELD(labels[i].batch), FIELD(labels[i].feature), FIELD(labels[i].spatial)

/* Every field of hlo_attributes, in order. */
static const field fields[] = {
    FIELD(number), FIELD(literal), FIELD(dimensions),
    FIELD(starts), FIELD(limits), FIELD(strides), FIELD(slice_sizes),
    FIELD(padding_low), FIELD(padding_high), FIELD(padding_interior),
    FIELD(window.sizes), FIELD(window.strides), FIELD(window.padding_low),
    FIELD(window.padding_high), FIELD(window.base_dilations), FIELD(window.window_dilations),
    FIELD(window.reversals),
    FIELD(indexing.window), FIELD(indexing.collapsed), FIELD(indexing.start_index_map),
    FIELD(indexing.operand_batching), FIELD(indexing.indices_batching),
    FIELD(indexing.index_vector_dimension), FIELD(indexing.indices_are_sorted),
    FIELD(indexing.unique_indices),
    FIELD(batch[0]), FIELD(batch[1]), FIELD(contracting[0]), FIELD(contracting[1]),
    FIELD(ragged), FIELD(groups), LABELS(0), LABELS(1), LABELS(2),
    FIELD(feature_group_count), FIELD(batch_group_count), FIELD(precision), FIELD(algorithm),
    FIELD(direction), FIELD(total_order), FIELD(weak_order),
    FIELD(exponent_bits), FIELD(mantissa_bits),
    FIELD(result_accuracy), FIELD(excess_precision),
    FIELD(k), FIELD(largest), FIELD(is_stable), FIELD(segment_length), FIELD(sorted_length),
    FIELD(carry_count), FIELD(is_reverse),
    FIELD(epsilon), FIELD(fft_type), FIELD(fft_length),
    FIELD(left_side), FIELD(lower), FIELD(unit_diagonal), FIELD(transpose_a),
    FIELD(distribution), FIELD(kind), FIELD(mark), FIELD(placement), FIELD(needed),
    FIELD(is_counted), FIELD(trip_count),
    FIELD(live_terms),
    FIELD(replica_groups.sizes), FIELD(replica_groups.members), FIELD(channel),
    FIELD(use_global_device_ids), FIELD(has_dynamic_root),
    FIELD(custom_call_target), FIELD(backend_config), FIELD(has_side_effect),
    FIELD(others),
};
/* clang-format on */

static const void *place_of(const hlo_attributes *attributes, const field *each)
{
    return (const char *)attributes + each->offset;
}

static bool fields_equal(const field *each, const void *a, const void *b)
{
    switch (each->kind) {
    case LIST: return hlo_list_equal(*(const hlo_list *)a, *(const hlo_list *)b);
    case STRING: {
        const char *x = *(const char *const *)a, *y = *(const char *const *)b;
        return x == y || (x && y && !strcmp(x, y));
    }
    case LITERAL: {
        const hlo_literal *x = *(const hlo_literal *const *)a, *y = *(const hlo_literal *const *)b;
        return x == y || (x && y && hlo_literal_equal(x, y));
    }
    default: return !memcmp(a, b, each->size);
    }
}

bool hlo_attributes_equal(const hlo_attributes *a, const hlo_attributes *b)
{
    if (a == b || !memcmp((const char *)a, b, sizeof *a)) /* the usual way to be equal */
        return true;
    for (const field *each = fields; each < fields + COUNT_OF(fields); each++)
        if (!fields_equal(each, place_of(a, each), place_of(b, each)))
            return false;
    return true;
}

#define FOUR(n) {.number = (n)}, {.number = (n) + 1}, {.number = (n) + 2}, {.number = (n) + 3}
static const hlo_attributes numbered[] = {FOUR(0), FOUR(4), FOUR(8), FOUR(12)};
#undef FOUR

static bool is_small_number(int64_t number)
{
    return number >= 0 && number < (int64_t)COUNT_OF(numbered);
}

const hlo_attributes *hlo_numbered(arena *memory, int64_t number)
{
    if (is_small_number(number))
        return &numbered[number];
    hlo_attributes *made = NEW(memory, hlo_attributes);
    made->number = number;
    return made;
}

const hlo_attributes *hlo_attributes_copy(arena *memory, const hlo_attributes *attributes)
{
    const int64_t number = attributes->number;
    if (is_small_number(number) && hlo_attributes_equal(attributes, &numbered[number]))
        return number ? &numbered[number] : &hlo_no_attributes;
    hlo_attributes *copy = COPY_ARRAY(memory, attributes, 1);
    for (const field *each = fields; each < fields + COUNT_OF(fields); each++) {
        void *place = (char *)copy + each->offset;
        if (each->kind == LIST) {
            hlo_list *list = place;
            *list = hlo_list_copy(memory, *list);
        } else if (each->kind == STRING) {
            const char **string = place;
            *string = *string ? arena_string(memory, *string, strlen(*string)) : NULL;
        }
    }
    return copy;
}

/* The start of a large constant tells it from others well enough. */
static uint64_t hash_literal(uint64_t hash, const hlo_literal *literal)
{
    enum { HASHED_BYTES = 4096 };
    if (!literal || !hlo_is_array(literal->shape))
        return hash;
    return hash_bytes(hash, literal->data,
                      (size_t)minimum(hlo_shape_bytes(literal->shape), HASHED_BYTES));
}

static uint64_t hash_field(uint64_t hash, const field *each, const void *place)
{
    switch (each->kind) {
    case LIST: {
        const hlo_list *list = place;
        return hash_bytes(hash, list->items, (size_t)list->count * sizeof *list->items);
    }
    case STRING: {
        const char *string = *(const char *const *)place;
        return hash_bytes(hash, string, string ? strlen(string) : 0);
    }
    case LITERAL: return hash_literal(hash, *(const hlo_literal *const *)place);
    default: return hash_bytes(hash, place, each->size);
    }
}

/* A word at a time, which is several times as fast as a call to memcmp. */
static bool is_all_zeros(const char *place, size_t size)
{
    uint64_t bits = 0;
    for (uint64_t word; size >= sizeof word; size -= sizeof word, place += sizeof word) {
        memcpy(&word, place, sizeof word);
        bits |= word;
    }
    while (size--)
        bits |= (unsigned char)*place++;
    return !bits;
}

/* Most fields are unset, and add nothing. */
uint64_t hlo_attributes_hash(const hlo_attributes *attributes)
{
    uint64_t hash = 0;
    if (attributes == &hlo_no_attributes)
        return hash;
    const int64_t number = attributes->number;
    const bool is_only_a_number = is_small_number(number) && attributes == &numbered[number];
    for (const field *each = fields; each < fields + (is_only_a_number ? 1 : COUNT_OF(fields));
         each++) {
        const void *place = place_of(attributes, each);
        if (!is_all_zeros(place, each->size) &&
            !fields_equal(each, place, place_of(&hlo_no_attributes, each)))
            hash = hash_field(hash + each->offset, each, place);
    }
    return hash;
}

static void fill_list(arena *memory, hlo_list *list, int count, int64_t value)
{
    if (count && !list->count)
        *list = hlo_list_repeat(memory, value, count);
}

void hlo_fill_defaults(arena *memory, hlo_opcode opcode, hlo_attributes *attributes)
{
    hlo_window *window = &attributes->window;
    const int rank = window->sizes.count;
    fill_list(memory, &window->strides, rank, 1);
    fill_list(memory, &window->padding_low, rank, 0);
    fill_list(memory, &window->padding_high, rank, 0);
    fill_list(memory, &window->base_dilations, rank, 1);
    fill_list(memory, &window->window_dilations, rank, 1);
    fill_list(memory, &window->reversals, rank, 0);
    fill_list(memory, &attributes->strides, attributes->starts.count, 1);
    fill_list(memory, &attributes->padding_interior, attributes->padding_low.count, 0);
    if (opcode == HLO_CONVOLUTION && !attributes->feature_group_count)
        attributes->feature_group_count = 1;
    if (opcode == HLO_CONVOLUTION && !attributes->batch_group_count)
        attributes->batch_group_count = 1;
}
