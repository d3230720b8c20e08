#include "fusion/attention/columns.h"

#include "fusion/attention/commit.h"
#include "fusion/attention/region.h"
#include "hlo/query.h"
#include "kernel/attention/match.h"

enum { MOST_PARTS = 4, MOST_JOINED = 256, FARTHEST_PADDING = 6 };

/* So few columns are reduced one by one, which leaves a formula of values by query. */
enum { FEW_COLUMNS = 4 };

/* An array that has all the columns, along one of its dimensions. */
typedef struct {
    hlo_instruction *array;
    int64_t dimension;
} joined_array;

typedef struct {
    joined_array read;
    hlo_instruction *user;
} joined_use;

typedef struct {
    arena *memory;
    hlo_builder builder;
    int part_count;
    int64_t starts[MOST_PARTS + 1];
    VECTOR(joined_array) joined; /* the concatenation, and what follows from it */
    VECTOR(joined_use) uses;     /* by which the columns leave those */
    map parts;
} separation;

/* Where a dimension of a reshape's operand is in its result, or the other way round; or -1. */
static int64_t matching_dimension(hlo_list from, int64_t dimension, hlo_list to)
{
    const int64_t before = hlo_list_product((hlo_list){from.items, (int)dimension});
    for (int i = 0; i < to.count; i++)
        if (to.items[i] == from.items[dimension] &&
            hlo_list_product((hlo_list){to.items, i}) == before)
            return i;
    return -1;
}

static bool is_joined(const separation *self, const hlo_instruction *x, int64_t dimension)
{
    FOR_EACH (known, &self->joined)
        if (known->array == x && known->dimension == dimension)
            return true;
    return false;
}

/* The part that a slice lies in, or -1. */
static int part_sliced(const separation *self, const hlo_instruction *slice, int64_t dimension)
{
    for (int i = 0; i < self->part_count; i++)
        if (slice->attributes->starts.items[dimension] >= self->starts[i] &&
            slice->attributes->limits.items[dimension] <= self->starts[i + 1])
            return i;
    return -1;
}

static int side_of(joined_use use)
{
    return hlo_operand(use.user, 0) != use.read.array;
}

static bool takes_parts(const separation *self, joined_use use)
{
    const hlo_instruction *user = use.user;
    const int64_t dimension = use.read.dimension;
    hlo_opcode reducer;
    switch (user->opcode) {
    case HLO_SLICE: return part_sliced(self, user, dimension) >= 0;
    case HLO_REDUCE:
        return is_plain_float_reduce(user, &reducer) &&
               hlo_list_find(user->attributes->dimensions, dimension) >= 0;
    case HLO_DOT:
        return hlo_operand(user, 0) != hlo_operand(user, 1) &&
               hlo_accumulator_type(user) == HLO_F32 &&
               hlo_list_find(user->attributes->contracting[side_of(use)], dimension) >= 0;
    default: return false;
    }
}

static bool follow(separation *self, joined_array from)
{
    REQUIRE(!hlo_is_root(from.array) && !hlo_is_exact(from.array));
    FOR_EACH (each, &from.array->users) {
        hlo_instruction *user = *each;
        int64_t dimension = from.dimension;
        if (user->opcode == HLO_RESHAPE) {
            dimension = matching_dimension(hlo_sizes(from.array), dimension, hlo_sizes(user));
        } else if (user->opcode == HLO_TRANSPOSE) {
            dimension = hlo_list_find(user->attributes->dimensions, dimension);
        } else if (!hlo_opcode_is(user->opcode, HLO_ELEMENTWISE)) {
            PUSH(self->memory, &self->uses, (joined_use){from, user});
            REQUIRE(takes_parts(self, LAST(&self->uses)));
            continue;
        }
        REQUIRE(dimension >= 0);
        if (!is_joined(self, user, dimension))
            PUSH(self->memory, &self->joined, (joined_array){user, dimension});
    }
    return self->joined.count <= MOST_JOINED;
}

/* Parts */

static hlo_instruction *part_of(separation *self, hlo_instruction *x, int64_t dimension, int part,
                                int reach);

/* The gradient of a slice is a pad, whose operand is one part and whose filler makes the others. */
static hlo_instruction *part_of_pad(separation *self, hlo_instruction *pad, int64_t dimension,
                                    int part, hlo_list sizes)
{
    const hlo_attributes *padding = pad->attributes;
    for (int i = 0; i < hlo_rank(pad); i++)
        if (padding->padding_interior.items[i] ||
            (i != dimension && (padding->padding_low.items[i] || padding->padding_high.items[i])))
            return NULL;
    const int64_t first = padding->padding_low.items[dimension];
    const int64_t limit = first + hlo_size(hlo_operand(pad, 0), dimension);
    if (first == self->starts[part] && limit == self->starts[part + 1])
        return hlo_operand(pad, 0);
    if (limit <= self->starts[part] || first >= self->starts[part + 1])
        return hlo_broadcast(&self->builder, hlo_operand(pad, 1), sizes, HLO_NO_LIST);
    return NULL;
}

/* NULL where a slice is the best that can be done. */
static hlo_instruction *make_part(separation *self, hlo_instruction *x, int64_t dimension, int part,
                                  int reach)
{
    hlo_builder *builder = &self->builder;
    const hlo_list sizes = hlo_list_with(self->memory, hlo_sizes(x), dimension,
                                         self->starts[part + 1] - self->starts[part]);
    const hlo_list dimensions = x->attributes->dimensions;
    if (x == self->joined.items->array && dimension == self->joined.items->dimension)
        return hlo_operand(x, part);
    if (x->opcode == HLO_PAD)
        return part_of_pad(self, x, dimension, part, sizes);
    if (x->opcode == HLO_BROADCAST && hlo_list_find(dimensions, dimension) < 0)
        return hlo_broadcast(builder, hlo_operand(x, 0), sizes, dimensions);
    reach = is_joined(self, x, dimension) ? FARTHEST_PADDING : reach - 1;
    if (reach == 0)
        return NULL;
    if (only_reorders(x)) {
        hlo_instruction *operand = hlo_operand(x, 0);
        const int64_t inner = x->opcode == HLO_TRANSPOSE
                                  ? dimensions.items[dimension]
                                  : matching_dimension(hlo_sizes(x), dimension, hlo_sizes(operand));
        if (inner < 0)
            return NULL;
        operand = part_of(self, operand, inner, part, reach);
        return x->opcode == HLO_TRANSPOSE ? hlo_transpose(builder, operand, dimensions)
                                          : hlo_reshape(builder, operand, sizes);
    }
    if (!hlo_opcode_is(x->opcode, HLO_ELEMENTWISE))
        return NULL;
    hlo_instruction *operands[3];
    for (int i = 0; i < x->operands.count; i++)
        operands[i] = part_of(self, hlo_operand(x, i), dimension, part, reach);
    return hlo_build_like(builder, x, (hlo_instructions){operands, x->operands.count});
}

static hlo_instruction *part_of(separation *self, hlo_instruction *x, int64_t dimension, int part,
                                int reach)
{
    const int64_t key[] = {x->id, dimension, part};
    hlo_instruction *made = MAP_GET(&self->parts, key);
    if (!made)
        made = make_part(self, x, dimension, part, reach);
    if (!made)
        made = hlo_slice_along(&self->builder, x, dimension, self->starts[part],
                               self->starts[part + 1]);
    *MAP_SLOT(&self->parts, key) = made;
    return made;
}

/* Uses */

static hlo_instruction *reduce_part(separation *self, joined_use use, hlo_opcode reducer,
                                    hlo_instruction *part)
{
    hlo_builder *builder = &self->builder;
    const hlo_list reduced = use.user->attributes->dimensions;
    const int64_t count = hlo_size(part, use.read.dimension);
    if (reduced.count > 1 || count > FEW_COLUMNS)
        return hlo_reduce(builder, reducer, part, reduced);
    hlo_instruction *total = NULL;
    for (int64_t i = 0; i < count; i++) {
        hlo_instruction *column =
            hlo_reshape(builder, hlo_slice_along(builder, part, use.read.dimension, i, i + 1),
                        hlo_sizes(use.user));
        total = total ? hlo_binary(builder, reducer, total, column) : column;
    }
    return total;
}

static hlo_instruction *multiply_part(separation *self, joined_use use, int part)
{
    const hlo_attributes *attributes = use.user->attributes;
    const int pair = hlo_list_find(attributes->contracting[side_of(use)], use.read.dimension);
    hlo_instruction *operands[2];
    for (int side = 0; side < 2; side++)
        operands[side] = part_of(self, hlo_operand(use.user, side),
                                 attributes->contracting[side].items[pair], part, 1);
    const hlo_shape *shape =
        hlo_shape_with_type(hlo_builder_memory(&self->builder), use.user->shape, HLO_F32);
    return hlo_build(
        &self->builder,
        &(hlo_request){HLO_DOT, {operands, 2}, .shape = shape, .attributes = *attributes});
}

static hlo_instruction *slice_part(separation *self, joined_use use)
{
    const hlo_attributes *slice = use.user->attributes;
    const int64_t dimension = use.read.dimension;
    const int part = part_sliced(self, use.user, dimension);
    hlo_list ends[] = {slice->starts, slice->limits};
    for (int i = 0; i < 2; i++)
        ends[i] = hlo_list_with(self->memory, ends[i], dimension,
                                ends[i].items[dimension] - self->starts[part]);
    return hlo_slice(&self->builder, part_of(self, use.read.array, dimension, part, 1), ends[0],
                     ends[1], slice->strides);
}

/* Sums are kept in f32 until all their parts are in. */
static hlo_instruction *from_parts(separation *self, joined_use use)
{
    hlo_builder *builder = &self->builder;
    if (use.user->opcode == HLO_SLICE)
        return slice_part(self, use);
    hlo_opcode reducer = HLO_ADD;
    const bool is_reduce = is_plain_float_reduce(use.user, &reducer);
    const hlo_type type = reducer == HLO_ADD ? HLO_F32 : hlo_type_of(use.user);
    hlo_instruction *total = NULL;
    for (int i = 0; i < self->part_count; i++) {
        hlo_instruction *part = part_of(self, use.read.array, use.read.dimension, i, 1);
        part = is_reduce ? reduce_part(self, use, reducer, hlo_convert(builder, part, type))
                         : multiply_part(self, use, i);
        total = total ? hlo_binary(builder, reducer, total, part) : part;
    }
    return hlo_convert(builder, total, hlo_type_of(use.user));
}

bool separate_columns(arena *memory, hlo_instruction *concatenation, diagnostic *error)
{
    const int64_t dimension = concatenation->attributes->dimensions.items[0];
    separation self = {memory, hlo_builder_at(concatenation, error), concatenation->operands.count,
                       .parts = {.memory = memory}};
    REQUIRE(self.part_count <= MOST_PARTS);
    for (int i = 0; i < self.part_count; i++)
        self.starts[i + 1] = self.starts[i] + hlo_size(hlo_operand(concatenation, i), dimension);
    PUSH(memory, &self.joined, (joined_array){concatenation, dimension});
    for (int i = 0; i < self.joined.count; i++)
        REQUIRE(follow(&self, self.joined.items[i]));

    hlo_computation *computation = concatenation->parent;
    const int first_id = computation->id_limit;
    hlo_instructions replacements = {0};
    FOR_EACH (use, &self.uses)
        PUSH(memory, &replacements, from_parts(&self, *use));
    for (int i = 0; i < self.uses.count; i++)
        hlo_replace_uses(self.uses.items[i].user, replacements.items[i]);
    FOR_EACH (use, &self.uses)
        hlo_remove_if_dead(use->user);
    remove_unused_from(memory, computation, first_id);
    return true;
}
