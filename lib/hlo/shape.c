#include "hlo/shape.h"

#include "base/integer.h"

#include <string.h>

hlo_list hlo_list_copy(arena *memory, hlo_list list)
{
    return list.count ? (hlo_list){COPY_ARRAY(memory, list.items, list.count), list.count}
                      : HLO_NO_LIST;
}

hlo_list hlo_list_range(arena *memory, int64_t first, int64_t limit)
{
    const int count = (int)maximum(limit - first, 0);
    int64_t *items = NEW_ARRAY(memory, int64_t, count);
    for (int i = 0; i < count; i++)
        items[i] = first + i;
    return (hlo_list){items, count};
}

hlo_list hlo_list_repeat(arena *memory, int64_t value, int count)
{
    int64_t *items = NEW_ARRAY(memory, int64_t, count);
    for (int i = 0; i < count; i++)
        items[i] = value;
    return (hlo_list){items, count};
}

hlo_list hlo_list_with(arena *memory, hlo_list list, int64_t position, int64_t value)
{
    int64_t *items = COPY_ARRAY(memory, list.items, list.count);
    items[position] = value;
    return (hlo_list){items, list.count};
}

hlo_list hlo_list_join(arena *memory, hlo_list front, hlo_list back)
{
    const int count = front.count + back.count;
    int64_t *items = NEW_ARRAY(memory, int64_t, count);
    for (int i = 0; i < count; i++)
        items[i] = i < front.count ? front.items[i] : back.items[i - front.count];
    return (hlo_list){items, count};
}

hlo_list hlo_list_pick(arena *memory, hlo_list from, hlo_list positions)
{
    int64_t *items = NEW_ARRAY(memory, int64_t, positions.count);
    for (int i = 0; i < positions.count; i++)
        items[i] = from.items[positions.items[i]];
    return (hlo_list){items, positions.count};
}

hlo_list hlo_list_others(arena *memory, int rank, hlo_list taken)
{
    int64_t *items = NEW_ARRAY(memory, int64_t, rank);
    int count = 0;
    for (int dimension = 0; dimension < rank; dimension++)
        if (hlo_list_find(taken, dimension) < 0)
            items[count++] = dimension;
    return (hlo_list){items, count};
}

hlo_list hlo_list_inverse(arena *memory, hlo_list permutation)
{
    int64_t *items = NEW_ARRAY(memory, int64_t, permutation.count);
    for (int i = 0; i < permutation.count; i++)
        items[permutation.items[i]] = i;
    return (hlo_list){items, permutation.count};
}

int hlo_list_find(hlo_list list, int64_t value)
{
    for (int i = 0; i < list.count; i++)
        if (list.items[i] == value)
            return i;
    return -1;
}

/* Unsigned, since the sizes beside a zero may multiply to anything. */
int64_t hlo_list_product(hlo_list list)
{
    uint64_t product = 1;
    for (int i = 0; i < list.count; i++)
        product *= (uint64_t)list.items[i];
    return (int64_t)product;
}

bool hlo_list_equal(hlo_list a, hlo_list b)
{
    return a.count == b.count && (a.count == 0 || a.items == b.items ||
                                  !memcmp(a.items, b.items, (size_t)a.count * sizeof *a.items));
}

bool hlo_list_is_range(hlo_list list, int64_t first)
{
    for (int i = 0; i < list.count; i++)
        if (list.items[i] != first + i)
            return false;
    return true;
}

bool hlo_list_all_are(hlo_list list, int64_t value)
{
    for (int i = 0; i < list.count; i++)
        if (list.items[i] != value)
            return false;
    return true;
}

void hlo_print_integer(int64_t value, text *out)
{
    char digits[24], *const end = digits + sizeof digits, *first = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--first = '-';
    text_append_bytes(out, first, (size_t)(end - first));
}

void hlo_list_print(hlo_list list, const char brackets[2], text *out)
{
    text_append_bytes(out, &brackets[0], 1);
    for (int i = 0; i < list.count; i++) {
        if (i)
            text_append(out, ",");
        hlo_print_integer(list.items[i], out);
    }
    text_append_bytes(out, &brackets[1], 1);
}

static bool are_within(hlo_list sizes, int rank, int64_t elements)
{
    int64_t product = 1;
    for (int i = 0; i < sizes.count; i++)
        if (sizes.items[i] < 0 ||
            __builtin_mul_overflow(product, maximum(sizes.items[i], 1), &product))
            return false;
    return sizes.count <= rank && product <= elements;
}

bool hlo_sizes_are_valid(hlo_list sizes)
{
    return are_within(sizes, HLO_MAX_GIVEN_RANK, HLO_MAX_ELEMENTS);
}

bool hlo_sizes_can_be_made(hlo_list sizes)
{
    return are_within(sizes, HLO_MAX_RANK, 8 * HLO_MAX_ELEMENTS);
}

static const hlo_shape *make_shape(arena *memory, hlo_shape shape)
{
    return COPY_ARRAY(memory, &shape, 1);
}

const hlo_shape *hlo_array_shape(arena *memory, hlo_type type, hlo_list sizes)
{
    return make_shape(memory, (hlo_shape){.type = type, .sizes = hlo_list_copy(memory, sizes)});
}

const hlo_shape *hlo_tuple_shape(arena *memory, const hlo_shape *const *elements, int count)
{
    return make_shape(memory,
                      (hlo_shape){.type = HLO_TUPLE_TYPE,
                                  .elements = {COPY_ARRAY(memory, elements, count), count}});
}

const hlo_shape *hlo_shape_with_type(arena *memory, const hlo_shape *array, hlo_type type)
{
    const hlo_list sizes = hlo_list_copy(memory, array->sizes);
    return make_shape(memory, (hlo_shape){type, sizes, hlo_list_copy(memory, array->layout)});
}

static bool is_row_major(hlo_list layout)
{
    for (int i = 0; i < layout.count; i++)
        if (layout.items[i] != layout.count - 1 - i)
            return false;
    return true;
}

const hlo_shape *hlo_shape_with_layout(arena *memory, const hlo_shape *array, hlo_list layout)
{
    hlo_shape shape = {.type = array->type, .sizes = hlo_list_copy(memory, array->sizes)};
    if (!is_row_major(layout))
        shape.layout = hlo_list_copy(memory, layout);
    return make_shape(memory, shape);
}

const hlo_shape *hlo_shape_copy(arena *memory, const hlo_shape *shape)
{
    if (!hlo_is_tuple(shape))
        return hlo_shape_with_type(memory, shape, shape->type);
    const int count = shape->elements.count;
    const hlo_shape **elements = NEW_ARRAY(memory, const hlo_shape *, count);
    for (int i = 0; i < count; i++)
        elements[i] = hlo_shape_copy(memory, shape->elements.items[i]);
    return make_shape(memory, (hlo_shape){.type = HLO_TUPLE_TYPE, .elements = {elements, count}});
}

const hlo_shape *hlo_subshape(const hlo_shape *shape, hlo_list index)
{
    for (int i = 0; i < index.count; i++) {
        if (index.items[i] < 0 || index.items[i] >= shape->elements.count)
            return NULL;
        shape = shape->elements.items[index.items[i]];
    }
    return shape;
}

int64_t hlo_element_count(const hlo_shape *array)
{
    return hlo_list_product(array->sizes);
}

/* Saturates, since enough of the largest arrays would overflow. */
static int64_t count_bytes(const hlo_shape *shape, bool packed)
{
    const int bits = packed ? hlo_type_bits(shape->type) : 8 * hlo_type_bytes(shape->type);
    int64_t bytes = ceiling_divide(hlo_element_count(shape) * bits, 8);
    for (int i = 0; i < shape->elements.count; i++)
        bytes = minimum(bytes + count_bytes(shape->elements.items[i], packed), INT64_MAX / 2);
    return bytes;
}

int64_t hlo_shape_bytes(const hlo_shape *shape)
{
    return count_bytes(shape, false);
}

int64_t hlo_shape_packed_bytes(const hlo_shape *shape)
{
    return count_bytes(shape, true);
}

static bool shapes_match(const hlo_shape *a, const hlo_shape *b, bool with_layouts)
{
    if (a == b)
        return true;
    if (a->type != b->type || a->elements.count != b->elements.count ||
        !hlo_list_equal(a->sizes, b->sizes) ||
        (with_layouts && !hlo_list_equal(a->layout, b->layout)))
        return false;
    for (int i = 0; i < a->elements.count; i++)
        if (!shapes_match(a->elements.items[i], b->elements.items[i], with_layouts))
            return false;
    return true;
}

bool hlo_shape_equal(const hlo_shape *a, const hlo_shape *b)
{
    return shapes_match(a, b, true);
}

bool hlo_shape_compatible(const hlo_shape *a, const hlo_shape *b)
{
    return shapes_match(a, b, false);
}

void hlo_shape_print(const hlo_shape *shape, text *out)
{
    if (hlo_is_tuple(shape)) {
        text_append(out, "(");
        for (int i = 0; i < shape->elements.count; i++) {
            text_append(out, i ? ", " : "");
            hlo_shape_print(shape->elements.items[i], out);
        }
        text_append(out, ")");
        return;
    }
    text_append(out, hlo_type_name(shape->type));
    hlo_list_print(shape->sizes, "[]", out);
    if (shape->layout.count)
        hlo_list_print(shape->layout, "{}", out);
}

const char *hlo_shape_string(arena *memory, const hlo_shape *shape)
{
    text out = {.memory = memory};
    hlo_shape_print(shape, &out);
    return text_string(&out);
}

const hlo_shape *hlo_shape_without_layout(arena *memory, const hlo_shape *shape)
{
    if (!hlo_is_tuple(shape))
        return hlo_array_shape(memory, shape->type, shape->sizes);
    const hlo_shape **elements = NEW_ARRAY(memory, const hlo_shape *, shape->elements.count);
    for (int i = 0; i < shape->elements.count; i++)
        elements[i] = hlo_shape_without_layout(memory, shape->elements.items[i]);
    return hlo_tuple_shape(memory, elements, shape->elements.count);
}
