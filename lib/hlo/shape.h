/* Shapes: arrays with a layout, tokens, and nested tuples. A shape never changes once made. */
#pragma once

#include "base/text.h"
#include "hlo/type.h"

#include <stdint.h>

/* Lowering adds dimensions to those that a file gives, such as one for a complex number's parts. */
enum { HLO_MAX_GIVEN_RANK = 64, HLO_MAX_RANK = HLO_MAX_GIVEN_RANK + 16, HLO_MAX_NESTING = 100 };

/* No array in a file has more elements, so that sizes in bytes, and sums of them, fit 64 bits. */
#define HLO_MAX_ELEMENTS (INT64_C(1) << 48)

/* A list of sizes or dimension numbers. It does not own its items. */
typedef struct {
    const int64_t *items;
    int count;
} hlo_list;

/* A list that lives as long as the enclosing block: HLO_LIST(2, rows, 4). */
#define HLO_LIST(...) \
    ((hlo_list){(const int64_t[]){__VA_ARGS__}, (int)COUNT_OF(((const int64_t[]){__VA_ARGS__}))})
#define HLO_NO_LIST ((hlo_list){0})

hlo_list hlo_list_copy(arena *memory, hlo_list list);
hlo_list hlo_list_range(arena *memory, int64_t first, int64_t limit); /* first ... limit - 1 */
hlo_list hlo_list_repeat(arena *memory, int64_t value, int count);
hlo_list hlo_list_with(arena *memory, hlo_list list, int64_t position, int64_t value);
hlo_list hlo_list_join(arena *memory, hlo_list front, hlo_list back);
hlo_list hlo_list_pick(arena *memory, hlo_list from, hlo_list positions); /* from[positions[i]] */
hlo_list hlo_list_others(arena *memory, int rank,
                         hlo_list taken); /* 0 ... rank - 1, less `taken` */
hlo_list hlo_list_inverse(arena *memory, hlo_list permutation);
int hlo_list_find(hlo_list list, int64_t value); /* its position, or -1 */
int64_t hlo_list_product(hlo_list list);
bool hlo_list_equal(hlo_list a, hlo_list b);
bool hlo_list_all_are(hlo_list list, int64_t value);
bool hlo_list_is_range(hlo_list list, int64_t first);                  /* first, first + 1, ... */
void hlo_list_print(hlo_list list, const char brackets[2], text *out); /* "{1,2}" for "{}" */
void hlo_print_integer(int64_t value, text *out);

/* None is negative, and even with any zeros left out they are within the limits: those of a file,
 * or the wider ones that leave lowering some room. */
bool hlo_sizes_are_valid(hlo_list sizes);
bool hlo_sizes_can_be_made(hlo_list sizes);

typedef struct hlo_shape hlo_shape;
struct hlo_shape {
    hlo_type type;
    hlo_list sizes;  /* of an array's dimensions; the rank is their count */
    hlo_list layout; /* minor to major; empty for row-major, however the text spelled that */
    struct {
        const hlo_shape *const *items;
        int count;
    } elements; /* of a tuple */
};

/* These copy the lists that they are given. */
const hlo_shape *hlo_array_shape(arena *memory, hlo_type type, hlo_list sizes);
const hlo_shape *hlo_tuple_shape(arena *memory, const hlo_shape *const *elements, int count);
const hlo_shape *hlo_shape_with_type(arena *memory, const hlo_shape *array, hlo_type type);
const hlo_shape *hlo_shape_with_layout(arena *memory, const hlo_shape *array, hlo_list layout);
const hlo_shape *hlo_shape_without_layout(arena *memory, const hlo_shape *shape); /* at any depth */
const hlo_shape *hlo_shape_copy(arena *memory, const hlo_shape *shape); /* a tuple's elements too */

/* What a list of tuple positions leads to, or NULL. */
const hlo_shape *hlo_subshape(const hlo_shape *shape, hlo_list index);

static inline bool hlo_is_tuple(const hlo_shape *shape)
{
    return shape->type == HLO_TUPLE_TYPE;
}
static inline bool hlo_is_array(const hlo_shape *shape)
{
    return shape->type < HLO_TOKEN;
}

int64_t hlo_element_count(const hlo_shape *array);
int64_t hlo_shape_bytes(const hlo_shape *shape); /* see hlo_type_bytes; a tuple's is the sum */
int64_t hlo_shape_packed_bytes(const hlo_shape *shape); /* as a parameter or result */

bool hlo_shape_equal(const hlo_shape *a, const hlo_shape *b);      /* layouts included */
bool hlo_shape_compatible(const hlo_shape *a, const hlo_shape *b); /* layouts aside */

/* "f32[8,128]", with a layout only if it is not row-major. */
void hlo_shape_print(const hlo_shape *shape, text *out);
const char *hlo_shape_string(arena *memory, const hlo_shape *shape);
