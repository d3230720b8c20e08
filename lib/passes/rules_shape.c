/* Rules for broadcast, reshape and transpose, and for the elementwise operations that follow them.
 * They bring each chain to the form broadcast(transpose(reshape(x))), and do arithmetic once for
 * each distinct value, so that two spellings of one computation meet in CSE. */
#include "hlo/domain_metadata.h"
#include "passes/rules.h"

hlo_list significant_dimensions(arena *memory, hlo_list sizes)
{
    int64_t *dimensions = NEW_ARRAY(memory, int64_t, sizes.count);
    int count = 0;
    for (int i = 0; i < sizes.count; i++)
        if (sizes.items[i] != 1)
            dimensions[count++] = i;
    return (hlo_list){dimensions, count};
}

static hlo_list significant_sizes(arena *memory, hlo_list sizes)
{
    return hlo_list_pick(memory, sizes, significant_dimensions(memory, sizes));
}

static bool ascends(hlo_list list)
{
    for (int i = 1; i < list.count; i++)
        if (list.items[i - 1] > list.items[i])
            return false;
    return true;
}

static hlo_list dimensions_of(const hlo_instruction *instruction)
{
    return instruction->attributes->dimensions;
}

static hlo_instruction *source_of(const hlo_instruction *instruction)
{
    return hlo_operand(instruction, 0);
}

static hlo_instruction *element_of_tuple(UNUSED hlo_builder *builder, hlo_instruction *element)
{
    const hlo_instruction *tuple = source_of(element);
    return tuple->opcode == HLO_TUPLE ? hlo_operand(tuple, (int)element->attributes->number) : NULL;
}

/* Such a pair is left where a tuple of another precision was simplified away. */
static hlo_instruction *there_and_back(hlo_builder *builder, hlo_instruction *domain)
{
    const hlo_instruction *earlier = source_of(domain);
    hlo_border there, back;
    if (earlier->opcode != HLO_DOMAIN ||
        !hlo_read_border(hlo_builder_memory(builder), earlier, &there, builder->error) ||
        !hlo_read_border(hlo_builder_memory(builder), domain, &back, builder->error))
        return NULL;
    const bool cancels =
        back.entry->kind == &hlo_precision_kind && hlo_metadata_matches(there.exit, back.entry);
    return cancels ? source_of(earlier) : NULL;
}

static hlo_instruction *splat_constant(hlo_builder *builder, hlo_instruction *constant)
{
    const hlo_literal *literal = constant->attributes->literal;
    if (hlo_is_tuple(constant->shape) || hlo_rank(constant) == 0 || !hlo_literal_is_splat(literal))
        return NULL;
    const hlo_literal first = {
        hlo_array_shape(hlo_builder_memory(builder), hlo_type_of(constant), HLO_NO_LIST),
        literal->data};
    return build_filled(builder, hlo_constant(builder, &first), hlo_sizes(constant));
}

static hlo_instruction *iota_of_one_dimension(hlo_builder *builder, hlo_instruction *iota)
{
    const int64_t dimension = iota->attributes->number, size = hlo_size(iota, dimension);
    if (size == 1)
        return hlo_splat_like(builder, iota, 0);
    if (hlo_rank(iota) == 1)
        return NULL;
    return hlo_broadcast(builder, hlo_iota(builder, hlo_type_of(iota), HLO_LIST(size), 0),
                         hlo_sizes(iota), HLO_LIST(dimension));
}

/* A slice, reverse or gather of a repeated scalar, or a pad or concatenation of it with itself. */
static hlo_instruction *move_scalar(hlo_builder *builder, hlo_instruction *move)
{
    hlo_instruction *scalar = repeated_scalar(source_of(move));
    if (!scalar || move->opcode == HLO_BROADCAST || move->opcode == HLO_BITCAST)
        return NULL;
    const int data_count = move->opcode == HLO_CONCATENATE ? move->operands.count
                           : move->opcode == HLO_PAD || move->opcode == HLO_DYNAMIC_UPDATE_SLICE
                               ? 2
                               : 1;
    for (int i = 1; i < data_count; i++)
        if (repeated_scalar(hlo_operand(move, i)) != scalar)
            return NULL;
    return build_filled(builder, scalar, hlo_sizes(move));
}

static hlo_instruction *broadcast_twice(hlo_builder *builder, hlo_instruction *outer)
{
    const hlo_instruction *inner = source_of(outer);
    if (inner->opcode != HLO_BROADCAST)
        return NULL;
    return hlo_broadcast(
        builder, source_of(inner), hlo_sizes(outer),
        hlo_list_pick(hlo_builder_memory(builder), dimensions_of(outer), dimensions_of(inner)));
}

static hlo_instruction *broadcast_in_order(hlo_builder *builder, hlo_instruction *broadcast)
{
    const hlo_list dimensions = dimensions_of(broadcast);
    if (ascends(dimensions))
        return NULL;
    int64_t order[HLO_MAX_RANK];
    hlo_list permutation = {order, 0};
    for (int i = 0; i < hlo_rank(broadcast); i++)
        if (hlo_list_find(dimensions, i) >= 0)
            order[permutation.count++] = hlo_list_find(dimensions, i);
    return hlo_broadcast(builder, hlo_transpose(builder, source_of(broadcast), permutation),
                         hlo_sizes(broadcast),
                         hlo_list_pick(hlo_builder_memory(builder), dimensions, permutation));
}

static hlo_instruction *broadcast_of_nothing(hlo_builder *builder, hlo_instruction *broadcast)
{
    hlo_instruction *x = source_of(broadcast);
    if (hlo_element_count(x->shape) != hlo_element_count(broadcast->shape) ||
        (hlo_rank(x) == 0 && hlo_rank(broadcast) > 0))
        return NULL;
    return hlo_reshape(builder, x, hlo_sizes(broadcast));
}

static hlo_instruction *broadcast_squeezed(hlo_builder *builder, hlo_instruction *broadcast)
{
    hlo_instruction *x = source_of(broadcast);
    if (hlo_list_find(hlo_sizes(x), 1) < 0)
        return NULL;
    arena *memory = hlo_builder_memory(builder);
    const hlo_list kept = significant_dimensions(memory, hlo_sizes(x));
    x = hlo_reshape(builder, x, hlo_list_pick(memory, hlo_sizes(x), kept));
    return hlo_broadcast(builder, x, hlo_sizes(broadcast),
                         hlo_list_pick(memory, dimensions_of(broadcast), kept));
}

static hlo_instruction *reshape_twice(hlo_builder *builder, hlo_instruction *reshape)
{
    hlo_instruction *x = source_of(reshape);
    if (x->opcode != HLO_RESHAPE && !hlo_list_equal(hlo_sizes(x), hlo_sizes(reshape)))
        return NULL;
    return hlo_reshape(builder, x->opcode == HLO_RESHAPE ? source_of(x) : x, hlo_sizes(reshape));
}

/* Which of `sizes` come from a broadcast's operand? Fails if one would mix those with new ones. */
static bool find_operand_dimensions(const hlo_instruction *broadcast, hlo_list sizes,
                                    int64_t *dimensions, int *count)
{
    int next = 0;
    int64_t rest = 1; /* of the broadcast's dimensions that have been entered, all of one kind */
    bool is_operands = false;
    for (int i = 0; i < sizes.count; i++) {
        while (rest % sizes.items[i]) {
            const int64_t size = hlo_size(broadcast, next);
            const bool kind = hlo_list_find(dimensions_of(broadcast), next++) >= 0;
            if (size == 1)
                continue;
            REQUIRE(rest == 1 || kind == is_operands);
            is_operands = kind;
            rest *= size;
        }
        rest /= sizes.items[i];
        if (is_operands && sizes.items[i] != 1)
            dimensions[(*count)++] = i;
    }
    return true;
}

static hlo_instruction *reshape_broadcast(hlo_builder *builder, hlo_instruction *reshape)
{
    const hlo_instruction *broadcast = source_of(reshape);
    int64_t items[HLO_MAX_RANK];
    hlo_list dimensions = {items, 0};
    if (broadcast->opcode != HLO_BROADCAST || !ascends(dimensions_of(broadcast)) ||
        !find_operand_dimensions(broadcast, hlo_sizes(reshape), items, &dimensions.count))
        return NULL;
    const hlo_list sizes =
        hlo_list_pick(hlo_builder_memory(builder), hlo_sizes(reshape), dimensions);
    return hlo_broadcast(builder, hlo_reshape(builder, source_of(broadcast), sizes),
                         hlo_sizes(reshape), dimensions);
}

static hlo_instruction *transpose_twice(hlo_builder *builder, hlo_instruction *outer)
{
    const hlo_instruction *inner = source_of(outer);
    if (inner->opcode != HLO_TRANSPOSE)
        return NULL;
    return hlo_transpose(
        builder, source_of(inner),
        hlo_list_pick(hlo_builder_memory(builder), dimensions_of(inner), dimensions_of(outer)));
}

static hlo_instruction *transpose_of_nothing(hlo_builder *builder, hlo_instruction *transpose)
{
    arena *memory = hlo_builder_memory(builder);
    if (!ascends(hlo_list_pick(memory, dimensions_of(transpose),
                               significant_dimensions(memory, hlo_sizes(transpose)))))
        return NULL;
    return hlo_reshape(builder, source_of(transpose), hlo_sizes(transpose));
}

static hlo_instruction *transpose_broadcast(hlo_builder *builder, hlo_instruction *transpose)
{
    const hlo_instruction *broadcast = source_of(transpose);
    if (broadcast->opcode != HLO_BROADCAST)
        return NULL;
    arena *memory = hlo_builder_memory(builder);
    const hlo_list destinations = hlo_list_inverse(memory, dimensions_of(transpose));
    return hlo_broadcast(builder, source_of(broadcast), hlo_sizes(transpose),
                         hlo_list_pick(memory, destinations, dimensions_of(broadcast)));
}

/* The dimensions along which a broadcast may vary. A reshape that only adds or drops dimensions of
 * size 1 counts as one, since a broadcast that adds no elements is written so. */
static bool find_varying_dimensions(arena *memory, const hlo_instruction *x, hlo_list *dimensions)
{
    if (x->opcode == HLO_BROADCAST) {
        *dimensions = dimensions_of(x);
        return ascends(*dimensions);
    }
    REQUIRE(x->opcode == HLO_RESHAPE && hlo_list_find(hlo_sizes(x), 1) >= 0);
    *dimensions = significant_dimensions(memory, hlo_sizes(x));
    return hlo_list_equal(hlo_list_pick(memory, hlo_sizes(x), *dimensions),
                          significant_sizes(memory, hlo_sizes(source_of(x))));
}

enum { MAX_ELEMENTWISE_OPERANDS = 3 };

static hlo_instruction *compute_before_broadcast(hlo_builder *builder, hlo_instruction *x)
{
    arena *memory = hlo_builder_memory(builder);
    hlo_list varying[MAX_ELEMENTWISE_OPERANDS];
    bool varies[HLO_MAX_RANK] = {0};
    for (int i = 0; i < x->operands.count; i++) {
        if (!find_varying_dimensions(memory, hlo_operand(x, i), &varying[i]))
            return NULL;
        FOR_EACH (dimension, &varying[i])
            varies[*dimension] = true;
    }
    int64_t items[HLO_MAX_RANK], places[HLO_MAX_RANK];
    hlo_list kept = {items, 0};
    for (int i = 0; i < hlo_rank(x); i++)
        if (varies[i]) {
            places[i] = kept.count;
            items[kept.count++] = i;
        }
    if (kept.count == hlo_rank(x))
        return NULL;

    const hlo_list sizes = hlo_list_pick(memory, hlo_sizes(x), kept);
    hlo_instruction *operands[MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < x->operands.count; i++) {
        hlo_instruction *source = hlo_reshape(builder, source_of(hlo_operand(x, i)),
                                              hlo_list_pick(memory, hlo_sizes(x), varying[i]));
        operands[i] =
            hlo_broadcast(builder, source, sizes,
                          hlo_list_pick(memory, (hlo_list){places, hlo_rank(x)}, varying[i]));
    }
    hlo_instruction *once =
        hlo_build_like(builder, x, (hlo_instructions){operands, x->operands.count});
    return hlo_broadcast(builder, once, hlo_sizes(x), kept);
}

static hlo_instruction *compute_before_reshape(hlo_builder *builder, hlo_instruction *x)
{
    const hlo_instruction *model = NULL;
    FOR_EACH (operand, &x->operands) {
        if ((*operand)->opcode != HLO_RESHAPE) {
            if (hlo_rank(x) == 0 || !repeated_scalar(*operand))
                return NULL;
        } else if (!model) {
            model = source_of(*operand);
        } else if (!hlo_list_equal(hlo_sizes(model), hlo_sizes(source_of(*operand)))) {
            return NULL;
        }
    }
    if (!model || hlo_rank(x) == 0)
        return NULL;
    hlo_instruction *operands[MAX_ELEMENTWISE_OPERANDS];
    for (int i = 0; i < x->operands.count; i++) {
        operands[i] = source_of(hlo_operand(x, i));
        if (hlo_operand(x, i)->opcode != HLO_RESHAPE)
            operands[i] = build_filled(builder, operands[i], hlo_sizes(model));
    }
    return hlo_reshape(builder,
                       hlo_build_like(builder, x, (hlo_instructions){operands, x->operands.count}),
                       hlo_sizes(x));
}

/* clang-format off */
const simplification shape_rules[] = {
    {HLO_GET_TUPLE_ELEMENT, "tuple(x, y).0 => x",                                 element_of_tuple},
    {HLO_DOMAIN,      "leave(enter(x)) => x",                                     there_and_back},
    {HLO_CONSTANT,    "{c, c, c} => broadcast(c)",                                splat_constant},
    {HLO_IOTA,        "iota[m, n] => broadcast(iota[n])",                         iota_of_one_dimension},
    {ANY_MOVEMENT,    "move(broadcast(s)) => broadcast(s)",                       move_scalar},
    {HLO_BROADCAST,   "broadcast(broadcast(x)) => broadcast(x)",                  broadcast_twice},
    {HLO_BROADCAST,   "broadcast(x, {1, 0}) => broadcast(transpose(x), {0, 1})",  broadcast_in_order},
    {HLO_BROADCAST,   "broadcast(x[n])[n, 1] => reshape(x)",                      broadcast_of_nothing},
    {HLO_BROADCAST,   "broadcast(x[n, 1]) => broadcast(reshape(x)[n])",           broadcast_squeezed},
    {HLO_RESHAPE,     "reshape(reshape(x)) => reshape(x)",                        reshape_twice},
    {HLO_RESHAPE,     "reshape(broadcast(x)) => broadcast(reshape(x))",           reshape_broadcast},
    {HLO_TRANSPOSE,   "transpose(transpose(x)) => transpose(x)",                  transpose_twice},
    {HLO_TRANSPOSE,   "transpose(x[n, 1]) => reshape(x)",                         transpose_of_nothing},
    {HLO_TRANSPOSE,   "transpose(broadcast(x)) => broadcast(x)",                  transpose_broadcast},
    {ANY_ELEMENTWISE, "f(broadcast(x), broadcast(y)) => broadcast(f(x, y))",      compute_before_broadcast},
    {ANY_ELEMENTWISE, "f(reshape(x), reshape(y)) => reshape(f(x, y))",            compute_before_reshape},
    {0},
};
/* clang-format on */
