/* Collectives as NCCL has them. What it takes to get there is plain HLO, which fuses into the
 * kernels on either side. */
#include "hlo/collective.h"
#include "hlo/tuple.h"
#include "hlo/visitor.h"
#include "passes/bits.h"
#include "passes/support.h"
#include "ranks/ranks.h"

/* One array of a collective. */
typedef struct {
    hlo_builder *builder;
    arena *memory;
    const hlo_instruction *original;
    hlo_groups groups;
    int64_t parts; /* the size of each group, or 0 if they differ */
    bool keeps_idle;
} lowering;

static hlo_instruction *build_collective(const lowering *self, hlo_opcode opcode,
                                         hlo_instruction *x, hlo_list dimensions,
                                         hlo_computation *reducer)
{
    return hlo_build(self->builder, &(hlo_request){opcode,
                                                   HLO_OPERANDS(x),
                                                   {&reducer, reducer != NULL},
                                                   .attributes = {.dimensions = dimensions,
                                                                  .replica_groups = self->groups}});
}

static hlo_list with_first(const lowering *self, int64_t first, hlo_list rest)
{
    return hlo_list_join(self->memory, HLO_LIST(first), rest);
}

static hlo_list without_first(hlo_list list)
{
    return (hlo_list){list.items + 1, list.count - 1};
}

/* Do the parts along a dimension already lie one after another? */
static bool is_outermost(const hlo_instruction *x, int64_t dimension)
{
    return hlo_list_all_are((hlo_list){hlo_sizes(x).items, (int)dimension}, 1);
}

/* Puts the parts along a dimension one after another along the first; and back. */
static hlo_instruction *parts_outermost(const lowering *self, hlo_instruction *x, int64_t dimension)
{
    return hlo_join_parts(self->builder,
                          hlo_split_into_parts(self->builder, x, dimension, self->parts), 0);
}

static hlo_instruction *parts_along(const lowering *self, hlo_instruction *x, int64_t dimension)
{
    return hlo_join_parts(self->builder, hlo_split_into_parts(self->builder, x, 0, self->parts),
                          dimension);
}

/* Moving */

/* Complex numbers travel as pairs of real ones, in a last dimension of two. */
static hlo_instruction *as_pairs(const lowering *self, hlo_instruction *x)
{
    return build_reinterpretation(self->builder, x, hlo_real_type(hlo_type_of(x)),
                                  hlo_list_join(self->memory, hlo_sizes(x), HLO_LIST(2)));
}

static hlo_instruction *as_complex(const lowering *self, hlo_instruction *pairs, hlo_type type)
{
    return build_reinterpretation(self->builder, pairs, type,
                                  (hlo_list){hlo_sizes(pairs).items, hlo_rank(pairs) - 1});
}

static hlo_instruction *move(const lowering *self, hlo_opcode opcode, hlo_instruction *x,
                             hlo_list dimensions)
{
    const hlo_type type = hlo_type_of(x);
    if (hlo_is_complex(type))
        return as_complex(self, move(self, opcode, as_pairs(self, x), dimensions), type);
    if (dimensions.count == 0 || is_outermost(x, dimensions.items[0]))
        return build_collective(self, opcode, x, dimensions, NULL);
    if (opcode == HLO_ALL_TO_ALL)
        x = parts_outermost(self, x, dimensions.items[0]);
    return parts_along(self, build_collective(self, opcode, x, HLO_LIST(0), NULL),
                       dimensions.items[0]);
}

static hlo_instruction *layer(const lowering *self, hlo_instruction *stack, int64_t position)
{
    return hlo_reshape(self->builder,
                       hlo_slice_along(self->builder, stack, 0, position, position + 1),
                       without_first(hlo_sizes(stack)));
}

static hlo_instruction *as_layer(const lowering *self, hlo_instruction *x)
{
    return hlo_reshape(self->builder, x, with_first(self, 1, hlo_sizes(x)));
}

static hlo_instruction *exchange_operands(const lowering *self)
{
    hlo_instructions layers = {0};
    FOR_EACH (x, &self->original->operands)
        PUSH(self->memory, &layers, as_layer(self, *x));
    hlo_instruction *stack = hlo_concatenate(self->builder, layers, 0);
    if (self->parts > 1 && !holds_no_data(stack->shape))
        stack = move(self, HLO_ALL_TO_ALL, stack, HLO_LIST(0));
    for (int i = 0; i < layers.count; i++)
        layers.items[i] = layer(self, stack, i);
    return hlo_tuple(self->builder, layers);
}

/* Reducing by NCCL */

static hlo_instruction *transfer_reduced(const lowering *self, hlo_instruction *x,
                                         hlo_opcode opcode)
{
    hlo_computation *reducer = hlo_reducer(self->builder, opcode, hlo_type_of(x));
    hlo_list dimensions = self->original->attributes->dimensions;
    if (self->original->opcode == HLO_ALL_REDUCE)
        return build_collective(self, HLO_ALL_REDUCE, x, HLO_NO_LIST, reducer);
    if (!is_outermost(x, dimensions.items[0])) {
        x = parts_outermost(self, x, dimensions.items[0]);
        dimensions = hlo_list_range(self->memory, 0, 1);
    }
    return build_collective(self, HLO_REDUCE_SCATTER, x, dimensions, reducer);
}

/* Flips the magnitude of a negative float's bits, which then order as integers do; and back. */
static hlo_instruction *flip_negatives(hlo_builder *builder, hlo_instruction *bits)
{
    const int width = hlo_type_bits(hlo_type_of(bits));
    hlo_instruction *signs = hlo_binary(builder, HLO_SHIFT_RIGHT_ARITHMETIC, bits,
                                        hlo_splat_like(builder, bits, width - 1));
    hlo_instruction *mask =
        hlo_binary(builder, HLO_SHIFT_RIGHT_LOGICAL, signs, hlo_splat_like(builder, bits, 1));
    return hlo_binary(builder, HLO_XOR, bits, mask);
}

/* NCCL's minimum and maximum of floats need not pass NaN on, or tell the zeros apart. So they work
 * on integers in the same order, where NaN is the one that wins. */
static hlo_instruction *transfer_extreme(const lowering *self, hlo_instruction *x,
                                         hlo_opcode opcode)
{
    hlo_builder *builder = self->builder;
    const hlo_type type = hlo_type_of(x), wide = type == HLO_F64 ? HLO_F64 : HLO_F32;
    const hlo_type integer = hlo_integer_type(HLO_SIGNED, hlo_type_bits(wide));
    const uint64_t least = UINT64_C(1) << (hlo_type_bits(wide) - 1);
    x = hlo_convert(builder, x, wide);
    hlo_instruction *is_nan = hlo_compare(builder, HLO_NE, x, x);
    hlo_instruction *keys = flip_negatives(builder, hlo_bitcast_convert(builder, x, integer));
    hlo_instruction *winner = hlo_scalar_bits(builder, integer, least - (opcode == HLO_MAXIMUM));
    keys = transfer_reduced(self, hlo_select(builder, is_nan, winner, keys), opcode);
    return hlo_convert(builder, hlo_bitcast_convert(builder, flip_negatives(builder, keys), wide),
                       type);
}

/* NULL if NCCL has nothing that gives the same result. */
static hlo_instruction *reduce_by_transfer(const lowering *self, hlo_instruction *x,
                                           hlo_opcode opcode)
{
    hlo_builder *builder = self->builder;
    const hlo_type type = hlo_type_of(x);
    const bool is_extreme = opcode == HLO_MINIMUM || opcode == HLO_MAXIMUM;
    if (type == HLO_PRED && (opcode == HLO_AND || opcode == HLO_OR || is_extreme)) {
        const bool needs_all = opcode == HLO_AND || opcode == HLO_MINIMUM;
        x = transfer_reduced(self, hlo_convert(builder, x, HLO_U8),
                             needs_all ? HLO_MINIMUM : HLO_MAXIMUM);
        return hlo_convert(builder, x, HLO_PRED);
    }
    if (hlo_is_complex(type) && opcode == HLO_ADD)
        return as_complex(self, transfer_reduced(self, as_pairs(self, x), opcode), type);
    if (hlo_transfer_type(type) < 0 || hlo_transfer_reduction(opcode) < 0)
        return NULL;
    return hlo_is_float(type) && is_extreme ? transfer_extreme(self, x, opcode)
                                            : transfer_reduced(self, x, opcode);
}

/* Reducing on each rank */

static hlo_instruction *combine(const lowering *self, hlo_instruction *x, hlo_instruction *y)
{
    hlo_computation *reducer = self->original->called.items[0];
    if (is_scalar_formula(reducer))
        return apply_scalar_formula(self->builder, reducer, HLO_OPERANDS(x, y), hlo_sizes(x));
    refuse(
        self->builder->error, self->original,
        "the computation of this %s may hold only elementwise operations on scalars, with no loops",
        hlo_opcode_name(self->original->opcode));
    return x;
}

/* By halves, and in order, so that a reducer need not commute. */
static hlo_instruction *combine_layers(const lowering *self, hlo_instruction *stack, int64_t first,
                                       int64_t count)
{
    if (count == 1)
        return layer(self, stack, first);
    hlo_instruction *front = combine_layers(self, stack, first, count / 2);
    return combine(self, front, combine_layers(self, stack, first + count / 2, count - count / 2));
}

/* The array of the member that is `distance` further round the group, if the group is that large.
 */
static hlo_instruction *fetch_from_member(const lowering *self, hlo_instruction *x, int distance)
{
    VECTOR(int64_t) pairs = {0};
    HLO_FOR_EACH_GROUP (group, self->groups)
        for (int i = 0; distance < group.count && i < group.count; i++) {
            PUSH(self->memory, &pairs, group.items[(i + distance) % group.count]);
            PUSH(self->memory, &pairs, group.items[i]);
        }
    lowering shift = *self;
    shift.groups = hlo_even_groups(self->memory, (hlo_list){pairs.items, pairs.count}, 2);
    return move(&shift, HLO_COLLECTIVE_PERMUTE, x, HLO_NO_LIST);
}

/* For each rank, how far round its group the member at `position` is, or -1 if there is none. */
static hlo_instruction *distance_to_member(const lowering *self, int position)
{
    const int ranks = self->groups.members.count;
    int64_t *table = NEW_ARRAY(self->memory, int64_t, ranks);
    HLO_FOR_EACH_GROUP (group, self->groups)
        for (int i = 0; i < group.count; i++)
            table[group.items[i]] =
                position < group.count ? (position + group.count - i) % group.count : -1;
    return hlo_by_rank(self->builder, (hlo_list){table, ranks});
}

/* A gather needs groups of one size. One among all ranks would wait for other groups, which may
 * be in another branch. So members send their arrays to each other. */
static hlo_instruction *reduce_uneven_groups(const lowering *self, hlo_instruction *x)
{
    hlo_builder *builder = self->builder;
    hlo_instructions layers = {0};
    PUSH(self->memory, &layers, as_layer(self, x));
    FOR_EACH (size, &self->groups.sizes)
        while (layers.count < *size) {
            hlo_instruction *fetched = fetch_from_member(self, layers.items[0], layers.count);
            PUSH(self->memory, &layers, fetched);
        }
    hlo_instruction *stack = hlo_concatenate(builder, layers, 0), *total = NULL;
    hlo_instruction *zero = hlo_scalar(builder, HLO_S32, 0);
    for (int i = 0; i < layers.count; i++) {
        hlo_instruction *distance = distance_to_member(self, i);
        hlo_instructions starts = {0};
        while (starts.count < hlo_rank(stack)) {
            hlo_instruction *start = starts.count ? zero : distance;
            PUSH(self->memory, &starts, start);
        }
        hlo_instruction *next =
            layer(self, hlo_dynamic_slice(builder, stack, starts, hlo_sizes(layers.items[0])), 0);
        hlo_instruction *is_there = hlo_compare(builder, HLO_GE, distance, zero);
        total = total ? hlo_select(builder, is_there, combine(self, total, next), total) : next;
    }
    return total;
}

static hlo_instruction *reduce(const lowering *self, hlo_instruction *x)
{
    hlo_opcode opcode;
    const bool is_simple = hlo_simple_reducer(self->original->called.items[0], &opcode);
    hlo_instruction *result = is_simple ? reduce_by_transfer(self, x, opcode) : NULL;
    if (result)
        return result;
    if (!self->parts)
        return reduce_uneven_groups(self, x);
    hlo_instruction *stack;
    if (self->original->opcode == HLO_ALL_REDUCE) {
        stack = move(self, HLO_ALL_GATHER, as_layer(self, x), HLO_LIST(0));
    } else {
        const int64_t dimension = self->original->attributes->dimensions.items[0];
        stack = move(self, HLO_ALL_TO_ALL,
                     hlo_split_into_parts(self->builder, x, dimension, self->parts), HLO_LIST(0));
    }
    /* Where the order cannot matter, one reduction does for any number of ranks. */
    const hlo_type type = hlo_type_of(x);
    if (is_simple && (type == HLO_PRED || hlo_is_integer(type)) &&
        hlo_identity_bits(opcode, type, &(uint64_t){0}))
        return hlo_reduce(self->builder, opcode, stack, HLO_LIST(0));
    return combine_layers(self, stack, 0, self->parts);
}

/* Any collective */

/* Does each rank just keep what it has? */
static bool is_idle(const lowering *self)
{
    const hlo_list members = self->groups.members;
    const int64_t ranks = self->builder->computation->module->replica_count;
    if (self->original->opcode != HLO_COLLECTIVE_PERMUTE)
        return self->parts == 1 && members.count == ranks;
    for (int i = 0; i < members.count; i += 2)
        REQUIRE(members.items[i] == members.items[i + 1]);
    return members.count == 2 * ranks;
}

static hlo_instruction *lower_array(const lowering *self, hlo_instruction *x,
                                    const hlo_shape *result)
{
    if (holds_no_data(result) || self->groups.members.count == 0)
        return build_zeros(self->builder, result);
    if (!self->keeps_idle && is_idle(self))
        return x;
    return self->original->called.count
               ? reduce(self, x)
               : move(self, self->original->opcode, x, self->original->attributes->dimensions);
}

static hlo_instruction *lower(void *context, hlo_builder *builder, hlo_instruction *collective)
{
    const pass_context *pass = context;
    if (!hlo_opcode_is(collective->opcode, HLO_COLLECTIVE))
        return NULL;
    const hlo_groups groups = collective->attributes->replica_groups;
    const lowering self = {builder, pass->scratch,          collective,
                           groups,  hlo_group_size(groups), pass->options->keeps_collectives};
    if (collective->opcode == HLO_ALL_TO_ALL && collective->attributes->dimensions.count == 0)
        return exchange_operands(&self);
    hlo_instructions results = {0};
    FOR_EACH (x, &collective->operands)
        PUSH(pass->scratch, &results,
             lower_array(&self, *x, hlo_result_shape(collective, results.count)));
    return build_results(builder, collective, results);
}

bool lower_collectives(pass_context *pass)
{
    static const hlo_rewriter rewriter = {.otherwise = lower};
    return localise_ranks(pass) &&
           hlo_rewrite_module(pass->module, &rewriter, pass, &pass->changed, pass->error);
}
