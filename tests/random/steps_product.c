/* Steps that contract: dots and convolutions. */
#include "tests/random/steps.h"

/* The evaluator's multiplications for each element of the budget. */
enum { WORK = 48 };

static hlo_type draw_factor_type(generator *self)
{
    if (chance(self, 75))
        return draw_float_type(self);
    return DRAW_AMONG(self, hlo_type, HLO_S8, HLO_S8, HLO_U8, HLO_S32, HLO_F8E4M3FN, HLO_F8E5M2,
                      HLO_C64);
}

static hlo_type draw_product_type(generator *self, hlo_type factors)
{
    if (hlo_type_bits(factors) == 8)
        return hlo_is_integer(factors) ? HLO_S32 : DRAW_AMONG(self, hlo_type, HLO_F32, HLO_BF16);
    return hlo_is_narrow_float(factors) && chance(self, 40) ? HLO_F32 : factors;
}

/* Small enough for tf32, and for f32 to hold any sum of `depth` products. */
static value as_factor(generator *self, value x, int64_t depth)
{
    x = on_grid(self, x, 0.125);
    return tame(self, x, power_below(fmin(sqrt(0x1p22 / (double)depth), 256)));
}

static value contracted(generator *self, hlo_instruction *node, const value factors[2],
                        int64_t depth)
{
    const double terms = (double)depth * (hlo_is_complex(hlo_type_of(node)) ? 2 : 1);
    return settle(self, (value){node, terms * factors[0].bound * factors[1].bound,
                                factors[0].grid * factors[1].grid});
}

static hlo_instruction *dot_of(generator *self, hlo_type type, const value factors[2],
                               const hlo_attributes *attributes)
{
    return BUILD(self, HLO_DOT, HLO_OPERANDS(factors[0].node, factors[1].node),
                 .shape = scalar_shape(self, type), .attributes = *attributes);
}

/* Gives the dimensions of `x` their roles, and finds a factor to go with it. */
static void dot_with(generator *self, value x)
{
    arena *memory = self->memory;
    const int rank = hlo_rank(x.node), side = chance(self, 25);
    const hlo_list roles =
        chance(self, 50) ? hlo_list_range(memory, 0, rank) : draw_permutation(self, rank);
    const int summed = (int)minimum(DRAW_AMONG(self, int, 1, 1, 1, 1, 1, 1, 2, 0), rank);
    const int batched =
        rank - summed > 1 && chance(self, 60) ? 1 + (rank > 3 && chance(self, 50)) : 0;
    hlo_attributes dot = {0};
    dot.batch[side] = (hlo_list){roles.items, batched};
    dot.contracting[side] = (hlo_list){roles.items + rank - summed, summed};
    dot.precision[0] = dot.precision[1] = chance(self, 20) ? HLO_PRECISION_HIGHEST : 0;
    if (type_of(x) == HLO_F32 && !dot.precision[0] && chance(self, 40))
        dot.algorithm = DRAW_AMONG(self, char *, "dot_tf32_tf32_f32", "dot_tf32_tf32_f32",
                                   "dot_bf16_bf16_f32", "dot_f16_f16_f32", "dot_f32_f32_f32");

    const hlo_list batch = hlo_list_pick(memory, hlo_sizes(x.node), dot.batch[side]);
    const hlo_list inner = hlo_list_pick(memory, hlo_sizes(x.node), dot.contracting[side]);
    const int64_t depth = hlo_list_product(inner), count = hlo_element_count(x.node->shape);
    const int64_t room =
        minimum(minimum(2 * self->budget * depth / count, WORK * self->budget / count),
                2 * self->budget / depth / hlo_list_product(batch));
    const hlo_list free = draw_sizes(self, DRAW_AMONG(self, int, 1, 1, 1, 1, 2, 0), room);
    const hlo_list all = hlo_list_join(memory, hlo_list_join(memory, batch, inner), free);
    const hlo_list places =
        chance(self, 50) ? hlo_list_range(memory, 0, all.count) : draw_permutation(self, all.count);
    dot.batch[!side] = (hlo_list){places.items, batched};
    dot.contracting[!side] = (hlo_list){places.items + batched, summed};

    const hlo_list sizes = hlo_list_pick(memory, all, hlo_list_inverse(memory, places));
    value factors[2];
    factors[side] = as_factor(self, x, depth);
    const hlo_type stored =
        chance(self, 10) ? DRAW_AMONG(self, hlo_type, HLO_S8, HLO_S4) : type_of(x);
    factors[!side] =
        as_factor(self, as_type(self, pick_shaped(self, stored, sizes, EXACT), type_of(x)), depth);
    const hlo_type type = draw_product_type(self, type_of(x));
    if (type == HLO_F32 && !dot.algorithm && chance(self, 10)) /* the factors may differ in type */
        factors[!side] = as_type(self, factors[!side], HLO_BF16);
    const bool has_specials = add_specials(self, &factors[draw(self, 2)]);
    value result = contracted(self, dot_of(self, type, factors, &dot), factors, depth);
    if (!has_specials && !hlo_is_complex(type) && chance(self, 15)) { /* a gate, as in SwiGLU */
        factors[!side] = as_factor(self, pick_shaped(self, type_of(x), sizes, EXACT), depth);
        const value gate = contracted(self, dot_of(self, type, factors, &dot), factors, depth);
        result =
            merged(hlo_binary(self->builder, HLO_MAXIMUM, result.node, gate.node), result, gate);
    }
    give(self, has_specials ? moved(made_finite(self, result.node, result.grid), result) : result);
}

static void dot(generator *self)
{
    const hlo_type type = draw_factor_type(self);
    const hlo_list sizes = draw_sizes(self, 2 + chance(self, 25), self->budget / 2);
    const value x = chance(self, 60) ? as_type(self, pick(self, EXACT | RANKED), type)
                                     : pick_shaped(self, type, sizes, EXACT);
    for (int siblings = 1 + chance(self, 15); siblings > 0; siblings--)
        dot_with(self, x);
}

/* A type of bytes may meet its sibling. */
static hlo_type draw_partner_type(generator *self, hlo_type type)
{
    return type == HLO_S8 && chance(self, 30)         ? HLO_U8
           : type == HLO_F8E4M3FN && chance(self, 30) ? HLO_F8E5M2
                                                      : type;
}

/* Of two matrices that lie either way round. */
static void multiply_matrices(generator *self, hlo_type type, const int64_t lines[2], int64_t depth)
{
    const int64_t turned[] = {chance(self, 70), chance(self, 50)};
    value factors[2];
    for (int side = 0; side < 2; side++) {
        const hlo_list sizes =
            turned[side] ? HLO_LIST(lines[side], depth) : HLO_LIST(depth, lines[side]);
        const hlo_type own = side ? type : draw_partner_type(self, type);
        factors[side] = as_factor(self, pick_shaped(self, own, sizes, EXACT), depth);
    }
    const hlo_attributes dot = {.contracting = {{turned, 1}, {turned + 1, 1}}};
    hlo_instruction *result = dot_of(self, draw_product_type(self, type), factors, &dot);
    give(self, contracted(self, result, factors, depth));
}

/* Deep enough for the depth to be shared among blocks. */
static void deep_dot(generator *self)
{
    const int64_t lines[] = {8 + draw(self, 24), 8 + draw(self, 24)};
    const int64_t depth = draw_size(self, 4 * self->budget / lines[0]);
    multiply_matrices(self, draw_factor_type(self), lines, depth);
}

/* With several of the largest tiles, and mostly with rows that the copy engine can take. */
static void wide_dot(generator *self)
{
    const hlo_type type =
        DRAW_AMONG(self, hlo_type, HLO_BF16, HLO_BF16, HLO_F16, HLO_F32, HLO_S8, HLO_F8E4M3FN);
    const int64_t unit = chance(self, 80) ? 16 : 1, side = (int64_t)sqrt((double)self->budget);
    int64_t lines[2];
    lines[0] = round_up(draw_size(self, minimum(4 * side, 2400)), unit);
    lines[1] = round_up(draw_size(self, minimum(3 * self->budget / lines[0], 512)), unit);
    multiply_matrices(self, type, lines, round_up(draw_size(self, minimum(side / 2, 300)), unit));
}

/* With rows that start on 2, 4 or 8 bytes, which copy warps bring to wgmma. */
static void odd_dot(generator *self)
{
    if (self->budget < 1000)
        return;
    const hlo_type type = DRAW_AMONG(self, hlo_type, HLO_BF16, HLO_F16, HLO_F32);
    const int64_t unit = DRAW_AMONG(self, int, 1, 2, 2, 4),
                  spread = self->budget < 10000 ? 16 : 140;
    int64_t lines[2];
    for (int i = 0; i < 2; i++)
        lines[i] = round_up(58 + draw(self, spread), unit);
    const int64_t for_tf32 = type == HLO_F32 ? (1 << 21) / (lines[0] * lines[1]) : 0;
    multiply_matrices(self, type, lines, round_up(for_tf32 + 100 + draw(self, 200), unit));
}

static void ragged_dot(generator *self)
{
    const hlo_type type = draw_float_type(self);
    const hlo_list sizes = draw_sizes(self, 3, self->budget * 4);
    const int64_t rows = sizes.items[0], depth = sizes.items[1], groups = 1 + draw(self, 4);
    const bool sums_rows = chance(self, 30); /* as the gradient of the weights does */
    const int64_t terms = sums_rows ? rows : depth;
    const hlo_list right =
        sums_rows ? HLO_LIST(rows, sizes.items[2]) : HLO_LIST(groups, depth, sizes.items[2]);
    value factors[2];
    factors[0] = as_factor(self, pick_shaped(self, type, HLO_LIST(rows, depth), EXACT), terms);
    factors[1] = as_factor(self, pick_shaped(self, type, right, EXACT), terms);
    hlo_instruction *lengths = pick_indices(self, HLO_LIST(groups), rows / groups);
    hlo_instruction *zero = hlo_scalar(self->builder, HLO_S32, 0);
    lengths = hlo_ternary(self->builder, HLO_CLAMP, zero, lengths,
                          hlo_scalar(self->builder, HLO_S32, floor((double)rows / (double)groups)));
    give(self,
         contracted(
             self,
             BUILD(self, HLO_RAGGED_DOT, HLO_OPERANDS(factors[0].node, factors[1].node, lengths),
                   .shape = scalar_shape(self, type),
                   .attributes = {.contracting = {HLO_LIST(!sums_rows), HLO_LIST(!sums_rows)},
                                  .ragged = HLO_LIST(0),
                                  .groups = sums_rows ? HLO_NO_LIST : HLO_LIST(0)}),
             factors, terms));
}

/* Lays out {batch, feature, spatial...}, mostly with the features last. Returns the sizes. */
static hlo_list draw_labels(generator *self, hlo_list sizes, hlo_convolution_labels *labels)
{
    const int rank = sizes.count;
    const hlo_list places = chance(self, 50)
                                ? draw_permutation(self, rank)
                                : hlo_list_join(self->memory, HLO_LIST(0, rank - 1),
                                                hlo_list_range(self->memory, 1, rank - 1));
    *labels =
        (hlo_convolution_labels){places.items[0], places.items[1], {places.items + 2, rank - 2}};
    return hlo_list_pick(self->memory, sizes, hlo_list_inverse(self->memory, places));
}

/* The features of one side of a group. Those of a narrow convolution suit a direct kernel. */
static int64_t draw_features(generator *self, bool is_narrow, int64_t most)
{
    return is_narrow ? DRAW_AMONG(self, int, 3, 4, 8, 8, 8, 16, 20) : draw_size(self, most);
}

/* Gives the operands, whose sizes are {batch, feature, spatial...}, their layouts and values. A
 * producer can load only those that are stored. */
static void convolve(generator *self, hlo_attributes conv, const hlo_list sizes[2], hlo_type type,
                     bool are_stored)
{
    const int64_t depth = sizes[1].items[1] * hlo_list_product(conv.window.sizes);
    value factors[2];
    for (int i = 0; i < 2; i++) {
        const hlo_list laid = draw_labels(self, sizes[i], &conv.labels[i]);
        factors[i] = as_factor(self, pick_shaped(self, type, laid, EXACT), depth);
    }
    draw_labels(self, sizes[0], &conv.labels[2]);
    const hlo_shape *shape = scalar_shape(self, draw_product_type(self, type));

    /* Only in the input, since padding times an infinite weight is left open. */
    const bool has_specials = add_specials(self, &factors[0]);
    for (int i = 0; are_stored && i < 2; i++)
        factors[i].node = hlo_unary(self->builder, HLO_OPT_BARRIER, factors[i].node);
    const value result =
        contracted(self,
                   BUILD(self, HLO_CONVOLUTION, HLO_OPERANDS(factors[0].node, factors[1].node),
                         .shape = shape, .attributes = conv),
                   factors, depth);
    give(self, has_specials ? moved(made_finite(self, result.node, result.grid), result) : result);
}

enum { WINDOW_FIELDS = 7 };

static void add_axis(arena *memory, hlo_window *window, const int64_t items[WINDOW_FIELDS])
{
    hlo_list *lists[WINDOW_FIELDS] = {&window->sizes,           &window->strides,
                                      &window->padding_low,     &window->padding_high,
                                      &window->base_dilations,  &window->reversals,
                                      &window->window_dilations};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        *lists[i] = hlo_list_join(memory, *lists[i], HLO_LIST(items[i]));
}

static void convolution(generator *self)
{
    arena *memory = self->memory;
    const int rank = DRAW_AMONG(self, int, 0, 1, 1, 2, 2, 2, 2, 3);
    const bool is_narrow = self->budget > 1000 && chance(self, 50);
    const int64_t groups = chance(self, is_narrow ? 70 : 30) ? 2 + draw(self, 7) : 1;
    const int64_t widest = (int64_t)cbrt((double)self->budget) * 2 / groups;
    const bool is_gradient = chance(self, 25); /* of a kernel, so the window is nearly the image */
    const bool groups_batch = is_narrow ? is_gradient : chance(self, 25);
    const int64_t in_group = chance(self, 40) ? 1 + draw(self, 4) : widest;
    const int64_t batch =
        is_gradient ? draw_features(self, is_narrow, in_group) : 1 + draw(self, 3);
    const int64_t inputs =
        is_gradient ? draw_size(self, 16)
                    : draw_features(self, is_narrow, chance(self, 30) ? widest : in_group);
    const int64_t outputs = draw_features(self, is_narrow, in_group) * groups;
    const hlo_list image =
        draw_sizes(self, rank,
                   is_gradient ? 8 * self->budget / (batch * inputs * outputs)
                               : self->budget / (batch * maximum(inputs * groups, outputs)) / 2);

    hlo_attributes conv = {.feature_group_count = groups_batch ? 1 : groups,
                           .batch_group_count = groups_batch ? groups : 1};
    hlo_window *window = &conv.window;
    FOR_EACH (extent, &image) {
        const int64_t short_side = 1 + draw(self, minimum(*extent, 3));
        int64_t items[WINDOW_FIELDS] = {is_gradient ? *extent + 1 - short_side : short_side};
        items[1] = 1 + chance(self, 30);
        items[2] = draw(self, 3) - (!is_gradient && *extent > 6 && chance(self, 15));
        items[3] = draw(self, 3);
        items[4] = 1 + chance(self, is_narrow ? 10 : 25);
        items[5] = !(is_narrow && is_gradient) && chance(self, 15);
        items[6] = 1 + (!is_gradient && *extent > 6 && chance(self, 20));
        add_axis(memory, window, items);
    }
    const hlo_list leading =
        HLO_LIST(batch * conv.batch_group_count, inputs * conv.feature_group_count);
    const hlo_list sizes[] = {hlo_list_join(memory, leading, image),
                              hlo_list_join(memory, HLO_LIST(outputs, inputs), window->sizes)};
    const hlo_type type =
        is_narrow ? DRAW_AMONG(self, hlo_type, HLO_BF16, HLO_F16) : draw_factor_type(self);
    convolve(self, conv, sizes, type, false);
}

/* Too wide for a direct kernel. A transposed one has whole steps of features, and equal phases. */
static void wide_convolution(generator *self, bool is_transposed)
{
    arena *memory = self->memory;
    const hlo_type type = DRAW_AMONG(self, hlo_type, HLO_BF16, HLO_BF16, HLO_F16, HLO_F32);
    const int64_t inputs = is_transposed ? 64 : DRAW_AMONG(self, int, 33, 34, 36, 66);
    const int64_t images = 1 + chance(self, is_transposed ? 15 : 70);
    const int64_t outputs = DRAW_AMONG(self, int, 40, 45, 64, 66);
    const hlo_list image = chance(self, 25) ? HLO_LIST(70 + draw(self, 60))
                                            : HLO_LIST(6 + draw(self, 5), 7 + draw(self, 5));
    hlo_attributes conv = {.feature_group_count = 1, .batch_group_count = 1};
    FOR_EACH (extent, &image) {
        const int64_t phases = is_transposed ? 2 + chance(self, 30) : 1;
        const int64_t taps = is_transposed ? phases + 1 : 2 + draw(self, 2);
        const int64_t stride = 1 + (!is_transposed && chance(self, 25)), low = draw(self, taps);
        const int64_t high = is_transposed ? taps + phases - 2 - low : draw(self, 3) - 1;
        add_axis(memory, &conv.window,
                 (int64_t[]){taps, stride, low, high, phases, chance(self, 30), 1});
    }
    const hlo_list sizes[] = {hlo_list_join(memory, HLO_LIST(images, inputs), image),
                              hlo_list_join(memory, HLO_LIST(outputs, inputs), conv.window.sizes)};
    convolve(self, conv, sizes, type, true);
}

void feed_producer(generator *self)
{
    if (chance(self, 20))
        odd_dot(self);
    else
        wide_convolution(self, chance(self, 65));
}

/* Decoding */

static value project(generator *self, value vectors, int64_t lines)
{
    const int64_t depth = hlo_size(vectors.node, 1), summed[] = {1, chance(self, 50)};
    const hlo_list sizes = summed[1] ? HLO_LIST(lines, depth) : HLO_LIST(depth, lines);
    const hlo_type type = type_of(vectors), stored = chance(self, 15) ? HLO_S8 : type;
    const value weights = as_type(self, pick_shaped(self, stored, sizes, EXACT), type);
    const value factors[] = {vectors, as_factor(self, weights, depth)};
    const hlo_attributes dot = {.contracting = {{summed, 1}, {summed + 1, 1}}};
    hlo_instruction *product = dot_of(self, type, factors, &dot);
    if (vectors.error == 0)
        return contracted(self, product, factors, depth);
    const double gain = (double)depth * factors[1].bound;
    return settle(self, (value){product, gain * vectors.bound, 1, gain * vectors.error});
}

static value draw_vectors(generator *self, hlo_type type)
{
    const int64_t count = chance(self, 15) ? 1 : 2 + draw(self, chance(self, 50) ? 15 : 63),
                  depth = 16 + 16 * draw(self, 24);
    return as_factor(self, pick_shaped(self, type, HLO_LIST(count, depth), EXACT), depth);
}

/* Each result of [vectors, heads, size] meets others of its head. */
static value mix_in_heads(generator *self, value x)
{
    hlo_builder *builder = self->builder;
    const int64_t size = hlo_size(x.node, 2), cut = chance(self, 70) ? size / 2 : draw(self, size);
    hlo_instruction *others = hlo_reverse(builder, x.node, HLO_LIST(2));
    if (chance(self, 40)) {
        others = hlo_reduce(builder, HLO_MINIMUM, x.node, HLO_LIST(2));
        give(self, moved(others, x));
        others = hlo_broadcast(builder, others, hlo_sizes(x.node), HLO_LIST(0, 1));
        others = hlo_unary(builder, HLO_NEGATE, others);
    } else if (cut && chance(self, 80)) {
        const int64_t turned = chance(self, 70) ? size : cut + 1 + draw(self, size - cut);
        hlo_instruction *parts[] = {hlo_slice_along(builder, x.node, 2, cut, turned), NULL, NULL};
        parts[0] = hlo_unary(builder, HLO_NEGATE, parts[0]);
        parts[1] = hlo_slice_along(builder, x.node, 2, 0, cut);
        if (turned < size)
            parts[2] = hlo_slice_along(builder, x.node, 2, turned, size);
        others = hlo_concatenate(builder, (hlo_instructions){parts, 2 + (turned < size)}, 2);
    }
    return moved(hlo_binary(builder, HLO_MAXIMUM, x.node, others), x);
}

/* Into a cache of [vectors, positions, heads, size], at one position or at one for each vector. */
static void put_in_cache(generator *self, value x)
{
    enum { POSITIONS = 9 };
    hlo_builder *builder = self->builder;
    const int64_t vectors = hlo_size(x.node, 0), heads = hlo_size(x.node, 1),
                  size = hlo_size(x.node, 2);
    const value cache = pick_shaped(self, type_of(x), HLO_LIST(vectors, POSITIONS, heads, size), 0);
    if (chance(self, 40)) {
        hlo_instruction *zero = hlo_scalar(builder, HLO_S32, 0);
        hlo_instruction *at = pick_indices(self, HLO_NO_LIST, POSITIONS);
        hlo_instruction *row = hlo_reshape(builder, x.node, HLO_LIST(vectors, 1, heads, size));
        give(self, merged(hlo_dynamic_update_slice(builder, cache.node, row,
                                                   HLO_OPERANDS(zero, at, zero, zero)),
                          cache, x));
        return;
    }
    hlo_instruction *rows = hlo_iota(builder, HLO_S32, HLO_LIST(vectors, 1), 0);
    hlo_instruction *at = hlo_concatenate(
        builder, HLO_OPERANDS(rows, pick_indices(self, HLO_LIST(vectors, 1), POSITIONS)), 1);
    hlo_computation *replace = combiner(self, &(hlo_opcode){HLO_COPY}, &(hlo_type){type_of(x)}, 1);
    const hlo_indexing indexing = {.window = HLO_LIST(1, 2),
                                   .collapsed = HLO_LIST(0, 1),
                                   .start_index_map = HLO_LIST(0, 1),
                                   .index_vector_dimension = 1,
                                   .unique_indices = chance(self, 50)};
    give(self, merged(BUILD(self, HLO_SCATTER, HLO_OPERANDS(cache.node, at, x.node), {&replace, 1},
                            .attributes.indexing = indexing),
                      cache, x));
}

/* Heads of a few vectors, as the keys and values of a step of decoding are made. */
static void cached_heads(generator *self)
{
    const value vectors =
        draw_vectors(self, DRAW_AMONG(self, hlo_type, HLO_BF16, HLO_F16, HLO_F32));
    const int64_t size = DRAW_AMONG(self, int, 8, 16, 24, 32, 40, 64, 64, 80, 96, 128, 192);
    const int64_t heads = 1 + draw(self, 400 / size);
    for (int products = 1 + chance(self, 40); products > 0; products--) {
        value x = project(self, vectors, heads * size);
        x.node = hlo_reshape(self->builder, x.node, HLO_LIST(hlo_size(x.node, 0), heads, size));
        for (int parts = 1 + chance(self, 30); parts > 0; parts--) {
            value part = x;
            if (chance(self, 40)) {
                const int64_t stride = 1 + draw(self, 3),
                              first = draw(self, stride > 1 ? minimum(stride, heads) : heads);
                part.node = hlo_slice(self->builder, x.node, HLO_LIST(0, first, 0),
                                      hlo_sizes(x.node), HLO_LIST(1, stride, 1));
            }
            while (chance(self, 50))
                part = mix_in_heads(self, part);
            (chance(self, 80) ? put_in_cache : give)(self, part);
        }
    }
}

/* The normalised vectors are 1 on average, which bounds the products as if each element were. */
static void norm_between_products(generator *self)
{
    hlo_builder *builder = self->builder;
    const int64_t width = 8 * (2 + draw(self, 30));
    const hlo_type type = chance(self, 70) ? HLO_BF16 : HLO_F16;
    const value x = project(self, draw_vectors(self, type), width);
    if (chance(self, 50))
        give(self, x);
    hlo_instruction *wide = hlo_convert(builder, x.node, HLO_F32);
    if (chance(self, 30)) { /* centred on what is exact, as a mean would not be */
        hlo_instruction *top = hlo_reduce(builder, HLO_MAXIMUM, wide, HLO_LIST(1));
        wide =
            hlo_subtract(builder, wide, hlo_broadcast(builder, top, hlo_sizes(wide), HLO_LIST(0)));
    }
    hlo_instruction *mean =
        hlo_reduce(builder, HLO_ADD, hlo_multiply(builder, wide, wide), HLO_LIST(1));
    mean = hlo_divide(builder, mean, hlo_splat_like(builder, mean, (double)width));
    hlo_instruction *factor =
        hlo_unary(builder, HLO_RSQRT, hlo_add(builder, mean, hlo_splat_like(builder, mean, 1)));
    wide =
        hlo_multiply(builder, wide, hlo_broadcast(builder, factor, hlo_sizes(wide), HLO_LIST(0)));
    const value normalised = {hlo_convert(builder, wide, type), 1, 1, ulp_of(type)};
    if (chance(self, 25)) /* as a residual that waits for a norm is */
        give(self, (value){wide, sqrt((double)width), 1, sqrt((double)width) * ulp_of(type)});
    for (int64_t products = 1 + draw(self, 3); products > 0; products--)
        give(self, project(self, normalised, 8 * (8 + draw(self, 16))));
}

/* Mixtures of experts */

static hlo_instruction *order_of(generator *self, hlo_instruction *keys)
{
    hlo_builder builder = hlo_builder_for_new(self->builder, "less");
    hlo_instruction *pairs[4];
    for (int i = 0; i < 4; i++)
        pairs[i] = hlo_parameter(&builder, scalar_shape(self, HLO_S32));
    builder.computation->root = hlo_compare(&builder, HLO_LT, pairs[0], pairs[1]);
    hlo_instruction *rows = hlo_iota(self->builder, HLO_S32, hlo_sizes(keys), 0);
    return hlo_element(self->builder,
                       BUILD(self, HLO_SORT, HLO_OPERANDS(keys, rows), {&builder.computation, 1},
                             .attributes = {.dimensions = HLO_LIST(0), .is_stable = true}),
                       1);
}

static hlo_indexing by_rows(generator *self, const hlo_instruction *x)
{
    const hlo_list first = hlo_list_range(self->memory, 0, 1);
    return (hlo_indexing){.window = hlo_list_range(self->memory, 1, hlo_rank(x)),
                          .collapsed = first,
                          .start_index_map = first,
                          .index_vector_dimension = 1};
}

static hlo_instruction *take_rows(generator *self, hlo_instruction *x, hlo_instruction *at)
{
    return BUILD(
        self, HLO_GATHER, HLO_OPERANDS(x, at),
        .attributes = {.indexing = by_rows(self, x), .slice_sizes = HLO_LIST(1, hlo_size(x, 1))});
}

/* Into an array of zeros. */
static hlo_instruction *scatter_rows(generator *self, hlo_opcode opcode, int64_t rows,
                                     hlo_instruction *at, hlo_instruction *x)
{
    const hlo_type type = hlo_type_of(x);
    hlo_computation *combining = combiner(self, &opcode, &type, 1);
    hlo_instruction *zeros =
        hlo_splat(self->builder, type, hlo_list_with(self->memory, hlo_sizes(x), 0, rows), 0);
    return BUILD(self, HLO_SCATTER, HLO_OPERANDS(zeros, at, x), {&combining, 1},
                 .attributes.indexing = by_rows(self, x));
}

/* The weights, of which there are `chosen` for each token. `experts` gets whose they are. */
static value route(generator *self, int64_t tokens, int64_t groups, int64_t chosen,
                   hlo_instruction **experts)
{
    hlo_builder *builder = self->builder;
    value scores = pick_shaped(self, HLO_F32, HLO_LIST(tokens, groups), EXACT);
    scores = with_plain_zeros(self, tame(self, on_grid(self, scores, 0.125), 2));
    hlo_instruction *top = hlo_reduce(builder, HLO_MAXIMUM, scores.node, HLO_LIST(1));
    top = hlo_broadcast(builder, top, hlo_sizes(scores.node), HLO_LIST(0));
    hlo_instruction *best =
        BUILD(self, HLO_TOPK, HLO_OPERANDS(hlo_subtract(builder, scores.node, top)),
              .attributes = {.k = chosen, .largest = true});
    *experts = hlo_reshape(builder, hlo_element(builder, best, 1), HLO_LIST(tokens * chosen));
    return (value){hlo_element(builder, best, 0), 2 * scores.bound, scores.grid};
}

/* Rows are sorted by their experts, multiplied, and put back by a gather or a scatter. */
static void mixture(generator *self)
{
    hlo_builder *builder = self->builder;
    const int64_t tokens = 1 + draw(self, 4), chosen = 1 + draw(self, 4),
                  groups = 4 + draw(self, 20);
    const int64_t depth = 8 + 8 * draw(self, 8), width = draw_size(self, 64),
                  terms = 4 * chosen * depth;
    const hlo_type type = DRAW_AMONG(self, hlo_type, HLO_BF16, HLO_F16, HLO_F32);
    hlo_instruction *experts;
    const value weights = route(self, tokens, groups, chosen, &experts);
    hlo_instruction *order = order_of(self, experts);
    hlo_instruction *token =
        hlo_divide(builder, order, hlo_splat_like(builder, order, (double)chosen));
    hlo_instruction *counts =
        scatter_rows(self, HLO_ADD, groups, experts, hlo_splat_like(builder, order, 1));

    const int64_t summed = 1 + chance(self, 50);
    const value x = as_factor(self, pick_shaped(self, type, HLO_LIST(tokens, depth), EXACT), terms);
    const hlo_list sizes =
        summed == 1 ? HLO_LIST(groups, depth, width) : HLO_LIST(groups, width, depth);
    const value matrices = as_factor(self, pick_shaped(self, type, sizes, EXACT), terms);
    hlo_instruction *y = BUILD(self, HLO_RAGGED_DOT,
                               HLO_OPERANDS(take_rows(self, x.node, token), matrices.node, counts),
                               .shape = scalar_shape(self, HLO_F32),
                               .attributes = {.contracting = {HLO_LIST(1), HLO_LIST(summed)},
                                              .ragged = HLO_LIST(0),
                                              .groups = HLO_LIST(0)});
    value result = {NULL, (double)(chosen * depth) * x.bound * matrices.bound,
                    x.grid * matrices.grid};
    if (chance(self, 25)) {
        result.node = scatter_rows(self, HLO_ADD, tokens, token, y);
    } else {
        y = chance(self, 60) ? take_rows(self, y, order_of(self, order))
                             : scatter_rows(self, HLO_COPY, tokens * chosen, order, y);
        y = hlo_reshape(builder, y, HLO_LIST(tokens, chosen, width));
        y = hlo_multiply(builder, y,
                         hlo_broadcast(builder, weights.node, hlo_sizes(y), HLO_LIST(0, 1)));
        result = (value){hlo_reduce(builder, HLO_ADD, y, HLO_LIST(1)), result.bound * weights.bound,
                         result.grid * weights.grid};
    }
    give(self, settle(self, result));
}

const step product_steps[] = {
    {dot, 36},         {deep_dot, 2},
    {wide_dot, 2},     {odd_dot, 6},
    {ragged_dot, 1},   {convolution, 10},
    {cached_heads, 3}, {norm_between_products, 1},
    {mixture, 2},      {0},
};
