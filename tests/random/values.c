/* Chance, and the pool of values that steps draw on. */
#include "hlo/number.h"
#include "tests/random/steps.h"

int64_t draw(generator *self, int64_t count)
{
    return (int64_t)(next_random(&self->random) % (uint64_t)maximum(count, 1));
}

bool chance(generator *self, int percent)
{
    return draw(self, 100) < percent;
}

int64_t draw_size(generator *self, int64_t limit)
{
    const int64_t highest = ilogb((double)maximum(limit, 1));
    const int64_t power = INT64_C(1) << (chance(self, 60) ? maximum(highest - draw(self, 2), 0)
                                                          : draw(self, highest + 1));
    int64_t size = power;
    switch (draw(self, 6)) {
    case 0: size += draw(self, 3) - 1; break;
    case 1: size += draw(self, power); break;
    case 2: size = round_up(size + draw(self, power), 8); break;
    case 3: size = size * 3 / 2; break;
    default: break;
    }
    return clamp(size, 1, maximum(limit, 1));
}

hlo_list draw_sizes(generator *self, int rank, int64_t elements)
{
    int64_t *sizes = NEW_ARRAY(self->memory, int64_t, rank);
    const hlo_list order = draw_permutation(self, rank);
    for (int i = 0; i < rank; i++) {
        const double share = i + 1 == rank ? 1 : 1.2 / (rank - i);
        sizes[order.items[i]] = draw_size(self, (int64_t)pow((double)elements, share));
        elements = maximum(elements / sizes[order.items[i]], 1);
    }
    return (hlo_list){sizes, rank};
}

hlo_list draw_permutation(generator *self, int count)
{
    int64_t *order = NEW_ARRAY(self->memory, int64_t, count);
    for (int i = 0; i < count; i++) {
        const int64_t other = draw(self, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return (hlo_list){order, count};
}

hlo_list draw_subset(generator *self, int count, int percent)
{
    VECTOR(int64_t) chosen = {0};
    for (int i = 0; i < count; i++)
        if (chance(self, percent))
            PUSH(self->memory, &chosen, i);
    return (hlo_list){chosen.items, chosen.count};
}

hlo_type draw_type(generator *self)
{
    return chance(self, 65)   ? self->main_type
           : chance(self, 30) ? HLO_S32
                              : (hlo_type)draw(self, HLO_C128 + 1);
}

static bool is_floating(hlo_type type)
{
    return hlo_is_float(type) && hlo_type_bits(type) >= 16;
}

static bool is_tiny_float(hlo_type type)
{
    return hlo_is_float(type) && !is_floating(type);
}

hlo_type draw_float_type(generator *self)
{
    return is_floating(self->main_type) && chance(self, 80)
               ? self->main_type
               : DRAW_AMONG(self, hlo_type, HLO_F32, HLO_F32, HLO_BF16, HLO_F16, HLO_F64);
}

/* Grids and bounds */

value merged(hlo_instruction *node, value a, value b)
{
    return (value){node, fmax(a.bound, b.bound), fmin(a.grid, b.grid), fmax(a.error, b.error)};
}

static hlo_instruction *clamped(generator *self, hlo_instruction *x, double bound)
{
    if (hlo_is_complex(hlo_type_of(x))) {
        hlo_instruction *real = clamped(self, hlo_unary(self->builder, HLO_REAL, x), bound);
        return hlo_binary(self->builder, HLO_COMPLEX, real,
                          clamped(self, hlo_unary(self->builder, HLO_IMAG, x), bound));
    }
    hlo_instruction *low = hlo_scalar(self->builder, hlo_type_of(x), -bound);
    return hlo_ternary(self->builder, HLO_CLAMP, low, x,
                       hlo_scalar(self->builder, hlo_type_of(x), bound));
}

value tame(generator *self, value x, double units)
{
    const double bound = units * x.grid;
    if (!has_grid(type_of(x)) || x.bound <= bound)
        return x;
    if (!is_tiny_float(type_of(x)))
        return (value){clamped(self, x.node, bound), bound, x.grid, x.error};
    return as_type(self, tame(self, as_type(self, x, HLO_F32), units), type_of(x));
}

value on_grid(generator *self, value x, double grid)
{
    const hlo_type type = type_of(x);
    if (!has_grid(type) || x.grid >= grid)
        return x;
    if (x.error > 0)
        return (value){x.node, x.bound, grid, x.error};
    if (!is_floating(type))
        return as_type(self, on_grid(self, as_type(self, x, HLO_F32), grid), type);
    const hlo_opcode rounding = DRAW_AMONG(self, hlo_opcode, HLO_FLOOR, HLO_CEIL,
                                           HLO_ROUND_NEAREST_AFZ, HLO_ROUND_NEAREST_EVEN);
    return (value){hlo_unary(self->builder, rounding, x.node), ceil(x.bound), 1};
}

/* Rounding keeps order, so what a clamp lets through is the same whether it was rounded or not. */
value settle(generator *self, value result)
{
    const double ulp = ulp_of(type_of(result));
    if (!has_grid(type_of(result)))
        return result;
    if (result.error > 0) {
        result.error += 2 * ulp * fmax(result.bound, 0x1p-10);
        return tame(self, result, 256 / result.grid);
    }
    const double units =
        fmin(2 / ulp, (type_of(result) == HLO_F16 ? 0x1p12 : 0x1p24) / result.grid);
    return result.bound <= units * result.grid ? result : tame(self, result, units / 4);
}

value with_plain_zeros(generator *self, value x)
{
    if (!hlo_is_float(type_of(x)) || type_of(x) == HLO_F8E8M0FNU)
        return x;
    return moved(hlo_add(self->builder, x.node, hlo_splat_like(self->builder, x.node, 0)), x);
}

bool add_specials(generator *self, value *x)
{
    REQUIRE(chance(self, 12) && is_floating(type_of(*x)));
    hlo_builder *builder = self->builder;
    const int64_t count = hlo_element_count(x->node->shape);
    hlo_instruction *place = hlo_iota(builder, HLO_S32, HLO_LIST(count), 0);
    place = hlo_reshape(builder, place, hlo_sizes(x->node));
    for (int64_t left = 1 + draw(self, 3); left > 0; left--) {
        const int64_t at =
            DRAW_AMONG(self, int, 0, 1, 2) ? draw(self, count) : (count - 1) * (left % 2);
        hlo_instruction *is_there =
            hlo_compare(builder, HLO_EQ, place, hlo_splat_like(builder, place, (double)at));
        const double special = DRAW_AMONG(self, double, NAN, INFINITY, -INFINITY);
        x->node = hlo_select(builder, is_there, hlo_splat_like(builder, x->node, special), x->node);
    }
    return true;
}

hlo_instruction *made_finite(generator *self, hlo_instruction *x, double grid)
{
    hlo_builder *builder = self->builder;
    hlo_instruction *is_nan = hlo_compare(builder, HLO_NE, x, x);
    hlo_instruction *end = clamped(self, x, grid);
    end = hlo_select(builder, is_nan, hlo_splat_like(builder, x, 0), end);
    return hlo_select(builder, hlo_unary(builder, HLO_IS_FINITE, x), x, end);
}

/* Types and sizes */

static value integer_as_float(generator *self, value x, hlo_type type)
{
    if (hlo_type_bits(type_of(x)) > 4 && type_of(x) != HLO_PRED)
        x.node = hlo_binary(self->builder, HLO_REMAINDER, x.node,
                            hlo_splat_like(self->builder, x.node, 9));
    return (value){hlo_convert(self->builder, x.node, type),
                   hlo_type_bits(type_of(x)) == 4 ? 16 : 8, 1};
}

/* An exact value rounds in only one way, and stays on its grid. */
value as_type(generator *self, value x, hlo_type type)
{
    hlo_builder *builder = self->builder;
    const hlo_type from = type_of(x);
    if (from == type)
        return x;
    if (hlo_is_complex(from) && !hlo_is_complex(type)) {
        const hlo_opcode part = chance(self, 50) ? HLO_REAL : HLO_IMAG;
        return as_type(self, moved(hlo_unary(builder, part, x.node), x), type);
    }
    if (!has_grid(type))
        return (value){hlo_convert(builder, x.node, type)};
    if (!has_grid(from))
        return as_type(self, integer_as_float(self, x, is_floating(type) ? type : HLO_F32), type);
    if (is_tiny_float(type) && !is_floating(from))
        return as_type(self, as_type(self, x, HLO_F32), type);
    if (type == HLO_F8E8M0FNU) { /* which has only positive numbers */
        x = tame(self, x, 4 / x.grid);
        x.node = hlo_unary(builder, HLO_ABS, x.node);
        x.node = hlo_binary(builder, HLO_MAXIMUM, x.node, hlo_splat_like(builder, x.node, 1));
        return (value){hlo_convert(builder, x.node, type), 4, 1};
    }
    if (is_tiny_float(type) || type == HLO_F16)
        x = tame(self, x, (type == HLO_F16 ? 0x1p12 : 4) / x.grid);
    x.node = hlo_convert(builder, x.node, type);
    x.bound = exp2(ceil(log2(x.bound)));
    if (hlo_is_complex(type) && !hlo_is_complex(from) && chance(self, 70)) {
        hlo_instruction *real = hlo_unary(builder, HLO_REAL, x.node);
        const hlo_list all = hlo_list_range(self->memory, 0, hlo_rank(real));
        x.node = hlo_binary(builder, HLO_COMPLEX, real, hlo_reverse(builder, real, all));
    }
    return x.error > 0 ? settle(self, x) : x;
}

/* The dimensions of `sizes` that can stand for those of `part`, in order; or too few. */
static hlo_list embedding(generator *self, hlo_list part, hlo_list sizes)
{
    VECTOR(int64_t) found = {0};
    for (int i = 0; i < sizes.count && found.count < part.count; i++)
        if (sizes.items[i] == part.items[found.count])
            PUSH(self->memory, &found, i);
    return (hlo_list){found.items, found.count};
}

value as_sizes(generator *self, value x, hlo_list sizes)
{
    hlo_builder *builder = self->builder;
    const hlo_list dimensions = embedding(self, hlo_sizes(x.node), sizes);
    if (dimensions.count == hlo_rank(x.node))
        return moved(hlo_broadcast(builder, x.node, sizes, dimensions), x);
    const int64_t have = hlo_element_count(x.node->shape), need = hlo_list_product(sizes);
    const int64_t copies = ceiling_divide(need, have);
    hlo_instruction *flat = hlo_reshape(builder, x.node, HLO_LIST(have));
    if (copies > 1)
        flat = hlo_broadcast(builder, flat, HLO_LIST(copies, have), HLO_LIST(1));
    flat = hlo_reshape(builder, flat, HLO_LIST(copies * have));
    const int64_t start = chance(self, 50) ? 0 : draw(self, copies * have - need + 1);
    return moved(
        hlo_reshape(builder, hlo_slice_along(builder, flat, 0, start, start + need), sizes), x);
}

/* The pool */

static hlo_instruction *add_input(generator *self, const hlo_shape *shape, input range)
{
    const hlo_origin origin = self->builder->origin;
    self->builder->origin = (hlo_origin){0};
    range.parameter = hlo_parameter(self->builder, shape);
    self->builder->origin = origin;
    PUSH(self->memory, &self->inputs, range);
    return range.parameter;
}

static input range_of(hlo_type type, double bound, double grid, int seed)
{
    if (type == HLO_PRED || type == HLO_F8E8M0FNU)
        return (input){NULL, type != HLO_PRED, 1 + (type != HLO_PRED), 1, seed};
    if (!has_grid(type) && (bound == 0 || hlo_type_bits(type) < 8))
        return (input){.seed = seed};
    bound = floor(bound / grid) * grid;
    return (input){NULL, hlo_is_unsigned(type) ? 0 : -bound, bound, grid, seed};
}

value new_input(generator *self, hlo_type type, hlo_list sizes)
{
    value x = {NULL, DRAW_AMONG(self, double, 2, 4, 4), 1};
    if (!has_grid(type))
        x.bound = chance(self, 40) ? 0 : 20;
    else if (chance(self, 50))
        x.grid = hlo_type_bits(type) < 32 ? 0.5 : chance(self, 80) ? 0.125 : 0x1p-9;
    const hlo_shape *shape = hlo_array_shape(hlo_builder_memory(self->builder), type, sizes);
    const hlo_list layout = draw_permutation(self, sizes.count);
    if (chance(self, 12) && !self->recipe->plain_signature)
        shape = hlo_shape_with_layout(hlo_builder_memory(self->builder), shape, layout);
    x.node = add_input(self, shape, range_of(type, x.bound, x.grid, (int)draw(self, 1000)));
    return x;
}

static hlo_instruction *stand_in(generator *self, value x, int number)
{
    const hlo_type type = type_of(x);
    if (self->scope->depth > 0)
        return hlo_splat_like(self->builder, x.node, has_grid(type) ? x.grid : 1);
    const hlo_shape *shape =
        hlo_array_shape(hlo_builder_memory(self->builder), type, hlo_sizes(x.node));
    const double bound = has_grid(type) ? fmin(x.bound, 64 * x.grid) : 0;
    return add_input(self, shape, range_of(type, bound, x.grid, number));
}

void give(generator *self, value result)
{
    if (hlo_element_count(result.node->shape) > 4 * self->budget || self->value_count == MAX_VALUES)
        return;
    const int number = self->value_count++;
    if (self->recipe->fates[number] & CUT)
        result.node = stand_in(self, result, number);
    PUSH(self->memory, &self->scope->pool, {result, number});
}

/* A value whose error has grown large would hide faults in all that used it. */
static offer *choose(generator *self, bool must_be_exact)
{
    const int count = self->scope->pool.count;
    for (int attempt = 0; attempt < 2 * count; attempt++) {
        const int64_t back = attempt >= count   ? attempt - count
                             : chance(self, 55) ? minimum(attempt, count - 1)
                                                : draw(self, count);
        offer *choice = &self->scope->pool.items[count - 1 - back];
        if (choice->value.error <= (must_be_exact ? 0 : 0.05))
            return choice;
    }
    return NULL;
}

static value pick_any(generator *self, bool must_be_exact)
{
    offer *choice = choose(self, must_be_exact);
    if (!choice)
        return (value){hlo_iota(self->builder, HLO_S32, HLO_LIST(7), 0)};
    choice->is_used = true;
    return choice->value;
}

value pick(generator *self, demands wanted)
{
    value x = pick_any(self, wanted & EXACT);
    const hlo_type type = type_of(x);
    if ((wanted & FLOATING && !is_floating(type)) || (wanted & REAL && hlo_is_complex(type)) ||
        (wanted & ARITHMETIC && (type == HLO_PRED || is_tiny_float(type))))
        x = as_type(self, x, draw_float_type(self));
    if (wanted & RANKED && hlo_rank(x.node) == 0) {
        const hlo_list sizes = draw_sizes(self, 1 + (int)draw(self, 3), self->budget);
        const value spread = as_sizes(self, x, sizes);
        const value other = pick_like(self, spread, wanted);
        const hlo_instruction *choice = pick_shaped(self, HLO_PRED, sizes, EXACT).node;
        x = merged(hlo_select(self->builder, (hlo_instruction *)choice, spread.node, other.node),
                   spread, other);
    }
    return x;
}

value pick_shaped(generator *self, hlo_type type, hlo_list sizes, demands wanted)
{
    const bool must_be_exact = wanted & EXACT || !has_grid(type) || is_tiny_float(type);
    for (int attempt = 0; attempt < 3; attempt++) {
        offer *choice = choose(self, must_be_exact);
        if (choice && hlo_list_equal(hlo_sizes(choice->value.node), sizes) && chance(self, 50)) {
            choice->is_used = true;
            return as_type(self, choice->value, type);
        }
    }
    if (self->scope->depth == 0 && chance(self, 55))
        return new_input(self, type, sizes);
    return as_sizes(self, as_type(self, pick_any(self, must_be_exact), type), sizes);
}

value pick_like(generator *self, value model, demands wanted)
{
    const hlo_list sizes = hlo_sizes(model.node);
    if (chance(self, 70))
        return pick_shaped(self, type_of(model), sizes, wanted);
    const hlo_list dimensions = draw_subset(self, sizes.count, 50);
    const value part =
        pick_shaped(self, type_of(model), hlo_list_pick(self->memory, sizes, dimensions), wanted);
    return moved(hlo_broadcast(self->builder, part.node, sizes, dimensions), part);
}

value pick_lines(generator *self, demands wanted, int64_t *along)
{
    value x = pick(self, RANKED | wanted);
    *along = chance(self, 50) ? hlo_rank(x.node) - 1 : draw(self, hlo_rank(x.node));
    if (self->budget < 1000 || chance(self, 50))
        return x;
    const int64_t lines = DRAW_AMONG(self, int, 1, 1, 2, 3, 8);
    const int64_t length = draw_size(self, 2 * self->budget / lines);
    *along = chance(self, 80);
    const hlo_list sizes = *along ? HLO_LIST(lines, length) : HLO_LIST(length, lines);
    return pick_shaped(self, type_of(x), sizes, wanted);
}

hlo_instruction *pick_indices(generator *self, hlo_list sizes, int64_t limit)
{
    hlo_builder *builder = self->builder;
    if (sizes.count == 0 && self->scope->counter && chance(self, 70))
        return self->scope->counter;
    if (sizes.count == 0 && chance(self, 20))
        return hlo_scalar(builder, HLO_S32, (double)(draw(self, limit + 4) - 2));
    if (self->scope->depth == 0 && chance(self, 70))
        return add_input(self, hlo_array_shape(hlo_builder_memory(builder), HLO_S32, sizes),
                         (input){NULL, -1, (double)limit, 1, (int)draw(self, 1000)});
    hlo_instruction *any = pick_shaped(self, HLO_S32, sizes, EXACT).node;
    if (chance(self, 20))
        return any;
    any = hlo_multiply(builder, any, hlo_splat_like(builder, any, 40503));
    any = hlo_binary(builder, HLO_REMAINDER, any, hlo_splat_like(builder, any, (double)limit + 1));
    return hlo_unary(builder, HLO_ABS, any);
}

hlo_computation *combiner(generator *self, const hlo_opcode *opcodes, const hlo_type *types,
                          int count)
{
    hlo_builder builder = hlo_builder_for_new(self->builder, "combine");
    for (int i = 0; i < 2 * count; i++)
        hlo_parameter(&builder,
                      hlo_array_shape(hlo_builder_memory(&builder), types[i % count], HLO_NO_LIST));
    hlo_instruction *const *parameters = builder.computation->parameters.items;
    hlo_instructions results = {0};
    for (int i = 0; i < count; i++)
        PUSH(self->memory, &results,
             opcodes[i] == HLO_COPY
                 ? parameters[count + i]
                 : hlo_binary(&builder, opcodes[i], parameters[i], parameters[count + i]));
    builder.computation->root = count == 1 ? results.items[0] : hlo_tuple(&builder, results);
    return builder.computation;
}
