/* Rules for operations that take arrays apart and join them. */
#include "base/integer.h"
#include "hlo/query.h"
#include "passes/rules.h"

/* The elements that a slice takes along each dimension. */
typedef struct {
    int rank;
    int64_t starts[HLO_MAX_RANK], sizes[HLO_MAX_RANK], strides[HLO_MAX_RANK];
} region;

static region region_of(const hlo_instruction *slice)
{
    region taken = {hlo_rank(slice)};
    for (int i = 0; i < taken.rank; i++) {
        taken.starts[i] = slice->attributes->starts.items[i];
        taken.sizes[i] = hlo_size(slice, i);
        taken.strides[i] = taken.sizes[i] == 1 ? 1 : slice->attributes->strides.items[i];
    }
    return taken;
}

static int64_t limit_of(const region *taken, int64_t dimension)
{
    return taken->starts[dimension] + (taken->sizes[dimension] - 1) * taken->strides[dimension] + 1;
}

static hlo_instruction *take(hlo_builder *builder, hlo_instruction *x, const region *taken)
{
    int64_t limits[HLO_MAX_RANK];
    const int rank = taken->rank;
    for (int i = 0; i < rank; i++)
        limits[i] = limit_of(taken, i);
    return hlo_slice(builder, x, (hlo_list){taken->starts, rank}, (hlo_list){limits, rank},
                     (hlo_list){taken->strides, rank});
}

static hlo_instruction *whole_operand(UNUSED hlo_builder *builder, hlo_instruction *part)
{
    hlo_instruction *x = hlo_operand(part, 0);
    return hlo_list_equal(hlo_sizes(x), hlo_sizes(part)) ? x : NULL;
}

static hlo_instruction *slice_twice(hlo_builder *builder, hlo_instruction *slice)
{
    const hlo_instruction *inner = hlo_operand(slice, 0);
    if (inner->opcode != HLO_SLICE)
        return NULL;
    const region first = region_of(inner);
    region taken = region_of(slice);
    for (int i = 0; i < taken.rank; i++) {
        taken.starts[i] = first.starts[i] + taken.starts[i] * first.strides[i];
        taken.strides[i] *= first.strides[i];
    }
    return take(builder, hlo_operand(inner, 0), &taken);
}

static hlo_instruction *slice_broadcast(hlo_builder *builder, hlo_instruction *slice)
{
    const hlo_instruction *broadcast = hlo_operand(slice, 0);
    if (broadcast->opcode != HLO_BROADCAST)
        return NULL;
    const hlo_list dimensions = broadcast->attributes->dimensions;
    const region outer = region_of(slice);
    region taken = {dimensions.count};
    for (int i = 0; i < taken.rank; i++) {
        taken.starts[i] = outer.starts[dimensions.items[i]];
        taken.sizes[i] = outer.sizes[dimensions.items[i]];
        taken.strides[i] = outer.strides[dimensions.items[i]];
    }
    return hlo_broadcast(builder, take(builder, hlo_operand(broadcast, 0), &taken),
                         hlo_sizes(slice), dimensions);
}

static hlo_instruction *slice_one_part(hlo_builder *builder, hlo_instruction *slice)
{
    const hlo_instruction *whole = hlo_operand(slice, 0);
    if (whole->opcode != HLO_CONCATENATE)
        return NULL;
    const int64_t dimension = whole->attributes->dimensions.items[0];
    region taken = region_of(slice);
    hlo_instruction *const *part = whole->operands.items;
    while (taken.starts[dimension] >= hlo_size(*part, dimension))
        taken.starts[dimension] -= hlo_size(*part++, dimension);
    return limit_of(&taken, dimension) <= hlo_size(*part, dimension) ? take(builder, *part, &taken)
                                                                     : NULL;
}

/* After `x.at[..., k].set(...)`, the other components are still those of x. */
static hlo_instruction *slice_beside_scatter(hlo_builder *builder, hlo_instruction *slice)
{
    const hlo_instruction *scatter = hlo_operand(slice, 0);
    if (scatter->opcode != HLO_SCATTER)
        return NULL;
    const hlo_indexing *indexing = &scatter->attributes->indexing;
    const double index = hlo_splat_value(hlo_operand(scatter, 1));
    const region taken = region_of(slice);
    FOR_EACH (dimension, &indexing->start_index_map)
        if (hlo_list_find(indexing->collapsed, *dimension) >= 0 &&
            (index < (double)taken.starts[*dimension] ||
             index >= (double)limit_of(&taken, *dimension)))
            return take(builder, hlo_operand(scatter, 0), &taken);
    return NULL;
}

static hlo_instruction *slice_inside_padding(hlo_builder *builder, hlo_instruction *slice)
{
    const hlo_instruction *pad = hlo_operand(slice, 0);
    if (pad->opcode != HLO_PAD)
        return NULL;
    hlo_instruction *x = hlo_operand(pad, 0);
    region taken = region_of(slice);
    for (int i = 0; i < taken.rank; i++) {
        taken.starts[i] -= pad->attributes->padding_low.items[i];
        if (pad->attributes->padding_interior.items[i] || taken.starts[i] < 0 ||
            limit_of(&taken, i) > hlo_size(x, i))
            return NULL;
    }
    return take(builder, x, &taken);
}

static hlo_instruction *constant_starts(hlo_builder *builder, hlo_instruction *slice)
{
    hlo_instruction *x = hlo_operand(slice, 0);
    region taken = {hlo_rank(slice)};
    if (slice->operands.count != 1 + taken.rank)
        return NULL;
    for (int i = 0; i < taken.rank; i++) {
        const int64_t room = hlo_size(x, i) - hlo_size(slice, i);
        int64_t start = 0;
        if (room && !known_integer(hlo_operand(slice, 1 + i), &start))
            return NULL;
        taken.starts[i] = clamp(start, 0, room);
        taken.sizes[i] = hlo_size(slice, i);
        taken.strides[i] = 1;
    }
    return take(builder, x, &taken);
}

static hlo_instruction *whole_update(UNUSED hlo_builder *builder, hlo_instruction *update)
{
    hlo_instruction *part = hlo_operand(update, 1);
    return hlo_list_equal(hlo_sizes(part), hlo_sizes(update)) ? part : NULL;
}

/* Padding that only takes away, if it does anything. */
static hlo_instruction *pad_with_nothing(hlo_builder *builder, hlo_instruction *pad)
{
    const hlo_attributes *padding = pad->attributes;
    region taken = {hlo_rank(pad)};
    for (int i = 0; i < taken.rank; i++) {
        if (padding->padding_low.items[i] > 0 || padding->padding_high.items[i] > 0 ||
            padding->padding_interior.items[i] > 0)
            return NULL;
        taken.starts[i] = -padding->padding_low.items[i];
        taken.sizes[i] = hlo_size(pad, i);
        taken.strides[i] = 1;
    }
    return take(builder, hlo_operand(pad, 0), &taken);
}

static hlo_instruction *reverse_nothing(UNUSED hlo_builder *builder, hlo_instruction *reverse)
{
    FOR_EACH (dimension, &reverse->attributes->dimensions)
        if (hlo_size(reverse, *dimension) != 1)
            return NULL;
    return hlo_operand(reverse, 0);
}

static hlo_instruction *reverse_twice(UNUSED hlo_builder *builder, hlo_instruction *reverse)
{
    const hlo_instruction *inner = hlo_operand(reverse, 0);
    const bool cancels =
        inner->opcode == HLO_REVERSE &&
        hlo_list_equal(inner->attributes->dimensions, reverse->attributes->dimensions);
    return cancels ? hlo_operand(inner, 0) : NULL;
}

/* Consecutive slices of one array along the dimension that joins them, which cover it. */
static hlo_instruction *rejoin_slices(UNUSED hlo_builder *builder, hlo_instruction *whole)
{
    const int64_t dimension = whole->attributes->dimensions.items[0];
    hlo_instruction *x = NULL;
    int64_t next = 0;
    FOR_EACH (part, &whole->operands) {
        if ((*part)->opcode != HLO_SLICE || (x && x != hlo_operand(*part, 0)) ||
            (*part)->attributes->starts.items[dimension] != next ||
            (*part)->attributes->strides.items[dimension] != 1)
            return NULL;
        x = hlo_operand(*part, 0);
        next += hlo_size(*part, dimension);
    }
    return x && hlo_list_equal(hlo_sizes(x), hlo_sizes(whole)) ? x : NULL;
}

/* clang-format off */
const simplification slice_rules[] = {
    {HLO_SLICE,                "x[:] => x",                             whole_operand},
    {HLO_SLICE,                "slice(slice(x)) => slice(x)",           slice_twice},
    {HLO_SLICE,                "slice(broadcast(x)) => broadcast(slice(x))", slice_broadcast},
    {HLO_SLICE,                "slice(concatenate(x, y)) => slice(y)",  slice_one_part},
    {HLO_SLICE,                "slice(pad(x)) => slice(x)",             slice_inside_padding},
    {HLO_SLICE,                "slice(scatter(x, elsewhere)) => slice(x)", slice_beside_scatter},
    {HLO_DYNAMIC_SLICE,        "dynamic-slice(x, c) => slice(x)",       constant_starts},
    {HLO_DYNAMIC_UPDATE_SLICE, "update(x, all of y) => y",              whole_update},
    {HLO_PAD,                  "pad(x, -1) => slice(x)",                pad_with_nothing},
    {HLO_REVERSE,              "reverse(x[1]) => x",                    reverse_nothing},
    {HLO_REVERSE,              "reverse(reverse(x)) => x",              reverse_twice},
    {HLO_CONCATENATE,          "concatenate(x) => x",                   whole_operand},
    {HLO_CONCATENATE,          "concatenate(x[:n], x[n:]) => x",        rejoin_slices},
    {0},
};
/* clang-format on */
