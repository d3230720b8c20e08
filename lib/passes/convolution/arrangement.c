#include "passes/convolution/arrangement.h"

#include "base/integer.h"

int64_t stride_of_dimension(hlo_list sizes, int64_t dimension)
{
    return hlo_list_product(
        (hlo_list){sizes.items + dimension + 1, sizes.count - (int)dimension - 1});
}

arrangement arrange_dimensions(arena *memory, hlo_list sizes, hlo_list order)
{
    arrangement digits = {0};
    FOR_EACH (each, &order)
        PUSH(memory, &digits,
             ((digit){sizes.items[*each], stride_of_dimension(sizes, *each), (int)*each}));
    return digits;
}

arrangement fewest_digits(arena *memory, arrangement digits)
{
    arrangement fewest = {0};
    FOR_EACH (each, &digits) {
        if (each->size == 1)
            continue;
        if (fewest.count && LAST(&fewest).stride == each->size * each->stride)
            LAST(&fewest) = (digit){LAST(&fewest).size * each->size, each->stride};
        else
            PUSH(memory, &fewest, *each);
    }
    return fewest;
}

bool same_arrangement(arena *memory, arrangement a, arrangement b)
{
    a = fewest_digits(memory, a);
    b = fewest_digits(memory, b);
    REQUIRE(a.count == b.count);
    for (int i = 0; i < a.count; i++)
        REQUIRE(a.items[i].size == b.items[i].size && a.items[i].stride == b.items[i].stride);
    return true;
}

/* Dimensions of one element could go anywhere, and go first. */
bool cut_by_dimensions(arena *memory, arrangement digits, hlo_list sizes, arrangement *cut)
{
    *cut = (arrangement){0};
    for (int i = 0; i < sizes.count; i++)
        if (sizes.items[i] == 1)
            PUSH(memory, cut, ((digit){1, stride_of_dimension(sizes, i), i}));
    digits = fewest_digits(memory, digits);
    FOR_EACH (each, &digits)
        for (int i = 0; i < sizes.count; i++) {
            const int64_t stride = stride_of_dimension(sizes, i);
            const int64_t low = maximum(stride, each->stride);
            const int64_t high = minimum(stride * sizes.items[i], each->stride * each->size);
            if (low >= high)
                continue;
            REQUIRE(high % low == 0);
            PUSH(memory, cut, ((digit){high / low, low, i}));
        }
    return cut->count <= HLO_MAX_RANK;
}

arrangement pick_dimensions(arena *memory, arrangement cut, hlo_list sizes, hlo_list picked)
{
    const hlo_list picked_sizes = hlo_list_pick(memory, sizes, picked);
    arrangement digits = {0};
    FOR_EACH (each, &cut) {
        const int place = hlo_list_find(picked, each->dimension);
        const int64_t within = each->stride / stride_of_dimension(sizes, each->dimension);
        if (place >= 0)
            PUSH(memory, &digits,
                 ((digit){each->size, within * stride_of_dimension(picked_sizes, place), place}));
    }
    return digits;
}

hlo_list digit_sizes(arena *memory, arrangement digits)
{
    int64_t *sizes = NEW_ARRAY(memory, int64_t, digits.count);
    for (int i = 0; i < digits.count; i++)
        sizes[i] = digits.items[i].size;
    return (hlo_list){sizes, digits.count};
}

hlo_list digit_dimensions(arena *memory, arrangement digits)
{
    int64_t *dimensions = NEW_ARRAY(memory, int64_t, digits.count);
    for (int i = 0; i < digits.count; i++)
        dimensions[i] = digits.items[i].dimension;
    return (hlo_list){dimensions, digits.count};
}

/* Only a digit of one value can have the stride of another. */
static bool is_slower(const digit *a, const digit *b)
{
    return a->stride != b->stride ? a->stride > b->stride : a->dimension < b->dimension;
}

hlo_list row_major_order(arena *memory, arrangement digits)
{
    int64_t *order = NEW_ARRAY(memory, int64_t, digits.count);
    for (int i = 0; i < digits.count; i++) {
        int place = i;
        for (; place > 0 && is_slower(&digits.items[i], &digits.items[order[place - 1]]); place--)
            order[place] = order[place - 1];
        order[place] = i;
    }
    return (hlo_list){order, digits.count};
}
