/* Steps that move elements, by fixed or by computed indices. */
#include "tests/random/steps.h"

static int64_t *new_list(generator *self, hlo_list *list, int count)
{
    int64_t *items = NEW_ARRAY(self->memory, int64_t, count);
    *list = (hlo_list){items, count};
    return items;
}

static void broadcast(generator *self)
{
    const value x = pick(self, 0);
    const int rank = hlo_rank(x.node), added = 1 + chance(self, 30);
    const int64_t room = 2 * self->budget / hlo_element_count(x.node->shape);
    const hlo_list all =
        hlo_list_join(self->memory, hlo_sizes(x.node), draw_sizes(self, added, maximum(room, 1)));
    const hlo_list places = draw_permutation(self, rank + added);
    const hlo_list sizes = hlo_list_pick(self->memory, all, hlo_list_inverse(self->memory, places));
    if (rank + added <= 6)
        give(self,
             moved(hlo_broadcast(self->builder, x.node, sizes, (hlo_list){places.items, rank}), x));
}

/* Regroups the prime factors, mostly in their order. */
static void reshape(generator *self)
{
    const value x = pick(self, 0);
    VECTOR(int64_t) factors = {0}, sizes = {0};
    FOR_EACH (size, &x.node->shape->sizes)
        for (int64_t rest = *size, factor = 2; rest > 1; factor++)
            for (factor = factor * factor > rest ? rest : factor; rest % factor == 0;
                 rest /= factor)
                PUSH(self->memory, &factors, factor);
    const hlo_list order = chance(self, 30) ? draw_permutation(self, factors.count)
                                            : hlo_list_range(self->memory, 0, factors.count);
    FOR_EACH (position, &order) {
        if (sizes.count == 0 || (sizes.count < 5 && draw(self, factors.count) < 2))
            PUSH(self->memory, &sizes, 1);
        LAST(&sizes) *= factors.items[*position];
    }
    if (chance(self, 15))
        PUSH(self->memory, &sizes, 1);
    give(self, moved(hlo_reshape(self->builder, x.node, (hlo_list){sizes.items, sizes.count}), x));
}

static void transpose(generator *self)
{
    const value x = pick(self, RANKED);
    const hlo_list order = draw_permutation(self, hlo_rank(x.node));
    give(self, moved(hlo_transpose(self->builder, x.node, order), x));
}

static void bitcast(generator *self)
{
    const value x = pick(self, RANKED);
    const hlo_shape *before = hlo_shape_with_layout(self->memory, x.node->shape,
                                                    draw_permutation(self, hlo_rank(x.node)));
    const hlo_list sizes =
        hlo_list_pick(self->memory, before->sizes, draw_permutation(self, hlo_rank(x.node)));
    const hlo_shape *after =
        hlo_shape_with_layout(self->memory, hlo_array_shape(self->memory, type_of(x), sizes),
                              draw_permutation(self, sizes.count));
    hlo_instruction *laid = BUILD(self, HLO_COPY, HLO_OPERANDS(x.node), .shape = before);
    give(self, moved(BUILD(self, HLO_BITCAST, HLO_OPERANDS(laid), .shape = after), x));
}

static void reverse(generator *self)
{
    const value x = pick(self, RANKED);
    const hlo_list dimensions = draw_subset(self, hlo_rank(x.node), 60);
    give(self, moved(hlo_reverse(self->builder, x.node, dimensions), x));
}

static void slice(generator *self)
{
    const value x = pick(self, RANKED);
    hlo_list lists[3];
    const int rank = hlo_rank(x.node);
    int64_t *starts = new_list(self, &lists[0], rank), *limits = new_list(self, &lists[1], rank),
            *strides = new_list(self, &lists[2], rank);
    for (int i = 0; i < rank; i++) {
        const int64_t size = hlo_size(x.node, i);
        const int64_t length = chance(self, 40) ? size : draw_size(self, size);
        starts[i] = chance(self, 30) ? size - length : draw(self, size - length + 1);
        limits[i] = starts[i] + length;
        strides[i] = DRAW_AMONG(self, int, 1, 1, 1, 1, 1, 2, 3);
    }
    give(self, moved(hlo_slice(self->builder, x.node, lists[0], lists[1], lists[2]), x));
}

static void pad(generator *self)
{
    const value x = pick(self, RANKED), filler = pick_shaped(self, type_of(x), HLO_NO_LIST, 0);
    hlo_attributes padding = {0};
    const int rank = hlo_rank(x.node);
    int64_t *low = new_list(self, &padding.padding_low, rank),
            *high = new_list(self, &padding.padding_high, rank),
            *interior = new_list(self, &padding.padding_interior, rank);
    for (int i = 0; i < rank; i++) {
        if (chance(self, 40))
            continue;
        const int64_t size = hlo_size(x.node, i);
        interior[i] = DRAW_AMONG(self, int, 0, 0, 0, 1, 2);
        low[i] = maximum(draw(self, 8) - 3, -(size - 1) / 2);
        high[i] = maximum(draw(self, 8) - 3, -(size - 1) / 2);
    }
    give(self,
         merged(BUILD(self, HLO_PAD, HLO_OPERANDS(x.node, filler.node), .attributes = padding), x,
                filler));
}

static void concatenate(generator *self)
{
    const value x = pick(self, RANKED);
    const int64_t along = draw(self, hlo_rank(x.node)), size = hlo_size(x.node, along);
    const int count = size * 8 < self->budget && chance(self, 5) ? 40 : 2 + (int)draw(self, 3);
    value all = x;
    hlo_instructions parts = {0};
    for (int i = 0, own = (int)draw(self, count); i < count; i++) {
        const int64_t length = count > 4 ? 1 : chance(self, 50) ? size : draw_size(self, size);
        const hlo_list sizes = hlo_list_with(self->memory, hlo_sizes(x.node), along, length);
        const value part = i == own ? x : pick_shaped(self, type_of(x), sizes, 0);
        PUSH(self->memory, &parts, part.node);
        all = merged(NULL, all, part);
    }
    give(self, moved(hlo_concatenate(self->builder, parts, along), all));
}

/* Each element's neighbour, which an update in place must not overwrite first. */
static void roll(generator *self)
{
    const value x = pick(self, RANKED);
    const int64_t along = draw(self, hlo_rank(x.node)), size = hlo_size(x.node, along);
    const int64_t cut = chance(self, 50) ? 1 : draw(self, size + 1);
    hlo_instruction *back = hlo_slice_along(self->builder, x.node, along, cut, size);
    hlo_instruction *front = hlo_slice_along(self->builder, x.node, along, 0, cut);
    give(self, moved(hlo_concatenate(self->builder, HLO_OPERANDS(back, front), along), x));
}

static void through_nothing(generator *self)
{
    const value x = pick(self, RANKED | REAL | ARITHMETIC);
    const int64_t along = draw(self, hlo_rank(x.node));
    hlo_instruction *empty = hlo_slice_along(self->builder, x.node, along, 0, 0);
    empty = hlo_unary(self->builder, HLO_NEGATE, empty);
    if (chance(self, 25)) {
        const hlo_list all = hlo_list_range(self->memory, 0, hlo_rank(empty));
        give(self, moved(BUILD(self, HLO_DOT, HLO_OPERANDS(empty, empty), .shape = empty->shape,
                               .attributes.contracting = {all, all}),
                         x));
        return;
    }
    if (chance(self, 50)) {
        give(self, moved(hlo_reduce(self->builder, HLO_ADD, empty, HLO_LIST(along)), x));
        return;
    }
    const value filler = pick_shaped(self, type_of(x), HLO_NO_LIST, 0);
    give(self, moved(hlo_pad_along(self->builder, empty, filler.node, along, 1, 2), filler));
}

/* Indexing */

static hlo_list draw_window(generator *self, hlo_list whole)
{
    hlo_list window;
    int64_t *sizes = new_list(self, &window, whole.count);
    for (int i = 0; i < whole.count; i++)
        sizes[i] = chance(self, 50)   ? whole.items[i]
                   : chance(self, 50) ? 1
                                      : draw_size(self, whole.items[i]);
    return window;
}

static hlo_instructions draw_starts(generator *self, hlo_list whole, hlo_list window)
{
    hlo_instructions starts = {0};
    for (int i = 0; i < whole.count; i++)
        PUSH(self->memory, &starts,
             window.items[i] == whole.items[i] && chance(self, 80)
                 ? hlo_scalar(self->builder, HLO_S32, 0)
                 : pick_indices(self, HLO_NO_LIST, whole.items[i]));
    return starts;
}

static value slice_anywhere(generator *self, value x, hlo_list window)
{
    const hlo_instructions starts = draw_starts(self, hlo_sizes(x.node), window);
    return moved(hlo_dynamic_slice(self->builder, x.node, starts, window), x);
}

static void dynamic_slice(generator *self)
{
    const value x = pick(self, RANKED);
    give(self, slice_anywhere(self, x, draw_window(self, hlo_sizes(x.node))));
}

static void dynamic_update(generator *self)
{
    const value x = pick(self, RANKED);
    const hlo_list window = draw_window(self, hlo_sizes(x.node));
    const hlo_instructions starts = draw_starts(self, hlo_sizes(x.node), window);
    value update = pick_shaped(self, type_of(x), window, 0);
    if (chance(self, 40) && !hlo_is_complex(type_of(x))) {
        hlo_instruction *old = chance(self, 50)
                                   ? hlo_dynamic_slice(self->builder, x.node, starts, window)
                                   : slice_anywhere(self, x, window).node;
        update.node = hlo_binary(self->builder, HLO_MAXIMUM, old, update.node);
    }
    give(self,
         merged(hlo_dynamic_update_slice(self->builder, x.node, update.node, starts), x, update));
}

/* What a gather reads or a scatter writes. */
typedef struct {
    hlo_indexing indexing;
    hlo_list window, index_sizes, sizes; /* the last are of the windows together */
    int64_t window_count, longest_indexed;
} access;

static access draw_access(generator *self, hlo_list whole)
{
    arena *memory = self->memory;
    access plan = {.window = draw_window(self, whole)};
    hlo_indexing *indexing = &plan.indexing;
    const hlo_list roles = draw_permutation(self, whole.count);
    const int indexed = 1 + (whole.count > 1 && chance(self, 30));
    const int batched = indexed < whole.count && chance(self, 25);
    indexing->start_index_map = (hlo_list){roles.items, indexed};
    indexing->operand_batching = (hlo_list){roles.items + indexed, batched};
    for (int i = 0; i < indexed + batched; i++)
        if (i >= indexed || chance(self, 70))
            plan.window = hlo_list_with(memory, plan.window, roles.items[i], 1);
    FOR_EACH (dimension, &indexing->start_index_map)
        plan.longest_indexed = maximum(plan.longest_indexed, whole.items[*dimension]);

    hlo_list kept = {0};
    for (int i = 0; i < whole.count; i++) {
        if (hlo_list_find(indexing->operand_batching, i) >= 0)
            continue;
        if (plan.window.items[i] == 1 && chance(self, 70))
            indexing->collapsed = hlo_list_join(memory, indexing->collapsed, HLO_LIST(i));
        else
            kept = hlo_list_join(memory, kept, HLO_LIST(plan.window.items[i]));
    }

    const hlo_list shared = hlo_list_pick(memory, whole, indexing->operand_batching);
    const int64_t room = self->budget / hlo_list_product(kept) / hlo_list_product(shared);
    const hlo_list own = draw_sizes(self, DRAW_AMONG(self, int, 0, 1, 1, 1, 2), maximum(room, 3));
    const hlo_list batch = hlo_list_join(memory, shared, own);
    plan.window_count = hlo_list_product(batch);
    const bool is_vector_first = chance(self, 20);
    indexing->index_vector_dimension = is_vector_first ? 0 : batch.count;
    indexing->indices_batching = hlo_list_range(memory, is_vector_first, is_vector_first + batched);
    plan.index_sizes = is_vector_first ? hlo_list_join(memory, HLO_LIST(indexed), batch)
                       : indexed == 1 && chance(self, 30)
                           ? batch
                           : hlo_list_join(memory, batch, HLO_LIST(indexed));

    const int rank = batch.count + kept.count;
    const hlo_list places =
        chance(self, 60) ? hlo_list_range(memory, 0, rank) : draw_permutation(self, rank);
    indexing->window = hlo_list_others(memory, rank, (hlo_list){places.items, batch.count});
    const hlo_list order =
        hlo_list_join(memory, hlo_list_others(memory, rank, indexing->window), indexing->window);
    plan.sizes =
        hlo_list_pick(memory, hlo_list_join(memory, batch, kept), hlo_list_inverse(memory, order));
    return plan;
}

static hlo_instruction *pick_access_indices(generator *self, const access *plan)
{
    hlo_instruction *indices = pick_indices(self, plan->index_sizes, plan->longest_indexed);
    return hlo_convert(self->builder, indices,
                       DRAW_AMONG(self, hlo_type, HLO_S32, HLO_S32, HLO_S32, HLO_S64, HLO_U32,
                                  HLO_U64, HLO_U8, HLO_S16));
}

static void gather(generator *self)
{
    const value x = pick(self, RANKED);
    const access plan = draw_access(self, hlo_sizes(x.node));
    hlo_instruction *indices = pick_access_indices(self, &plan);
    give(self, moved(BUILD(self, HLO_GATHER, HLO_OPERANDS(x.node, indices),
                           .attributes = {.indexing = plan.indexing, .slice_sizes = plan.window}),
                     x));
}

/* Where windows meet, the order of the updates must not show. */
static void scatter(generator *self)
{
    value targets[2] = {pick(self, RANKED | EXACT | ARITHMETIC)}, updates[2];
    const access plan = draw_access(self, hlo_sizes(targets[0].node));
    const int count = 1 + chance(self, 15);
    if (count == 2)
        targets[1] = pick_shaped(self, HLO_S32, hlo_sizes(targets[0].node), EXACT);
    hlo_opcode opcodes[2];
    hlo_type types[2];
    for (int i = 0; i < count; i++) {
        types[i] = type_of(targets[i]);
        updates[i] = pick_shaped(self, types[i], plan.sizes, EXACT);
        const double units = 0.5 / ulp_of(types[i]) / (double)(plan.window_count + 1);
        const bool may_add = !has_grid(types[i]) || units >= 1;
        opcodes[i] = plan.window_count == 1 && chance(self, 50)                  ? HLO_COPY
                     : hlo_is_complex(types[i]) || (may_add && chance(self, 70)) ? HLO_ADD
                     : has_grid(types[i]) ? HLO_MAXIMUM
                                          : DRAW_AMONG(self, hlo_opcode, HLO_MINIMUM, HLO_MULTIPLY,
                                                       HLO_XOR, HLO_SUBTRACT);
        if (opcodes[i] != HLO_ADD || !has_grid(types[i]))
            continue;
        targets[i] = tame(self, on_grid(self, targets[i], 1), power_below(units));
        updates[i] = tame(self, on_grid(self, updates[i], 1), power_below(units));
        updates[i].bound = targets[i].bound + updates[i].bound * (double)plan.window_count;
    }
    hlo_computation *combine = combiner(self, opcodes, types, count);
    hlo_instruction *indices = pick_access_indices(self, &plan);
    hlo_instruction *result =
        BUILD(self, HLO_SCATTER,
              count == 1 ? HLO_OPERANDS(targets[0].node, indices, updates[0].node)
                         : HLO_OPERANDS(targets[0].node, targets[1].node, indices, updates[0].node,
                                        updates[1].node),
              {&combine, 1}, .attributes.indexing = plan.indexing);
    for (int i = 0; i < count; i++)
        give(self, merged(count == 1 ? result : hlo_element(self->builder, result, i), targets[i],
                          updates[i]));
}

/* x.at[start::stride].set(rows), with indices that cannot repeat. */
static void scatter_rows(generator *self)
{
    hlo_builder *builder = self->builder;
    const value x = pick(self, RANKED);
    const int64_t count = draw_size(self, hlo_size(x.node, 0));
    hlo_instruction *rows = hlo_iota(builder, HLO_S32, HLO_LIST(count, 1), 0);
    const double stride = DRAW_AMONG(self, double, 1, 2, -1);
    rows = hlo_multiply(builder, rows, hlo_splat_like(builder, rows, stride));
    rows = hlo_add(builder, rows, pick_indices(self, HLO_NO_LIST, hlo_size(x.node, 0)));
    const value update =
        pick_shaped(self, type_of(x), hlo_list_with(self->memory, hlo_sizes(x.node), 0, count), 0);
    hlo_computation *replace = combiner(self, &(hlo_opcode){HLO_COPY}, &(hlo_type){type_of(x)}, 1);
    const hlo_indexing indexing = {.window = hlo_list_range(self->memory, 1, hlo_rank(x.node)),
                                   .collapsed = HLO_LIST(0),
                                   .start_index_map = HLO_LIST(0),
                                   .index_vector_dimension = 1,
                                   .indices_are_sorted = stride > 0 && chance(self, 30),
                                   .unique_indices = chance(self, 50)};
    give(self, merged(BUILD(self, HLO_SCATTER, HLO_OPERANDS(x.node, rows, update.node),
                            {&replace, 1}, .attributes.indexing = indexing),
                      x, update));
}

const step movement_steps[] = {
    {broadcast, 14}, {reshape, 22},        {transpose, 26},     {bitcast, 3},
    {reverse, 10},   {slice, 20},          {pad, 14},           {concatenate, 12},
    {roll, 6},       {through_nothing, 1}, {dynamic_slice, 10}, {dynamic_update, 16},
    {gather, 12},    {scatter, 12},        {scatter_rows, 5},   {0},
};
