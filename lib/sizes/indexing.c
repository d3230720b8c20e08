/* Operations whose positions are data. A start is clamped, or a window dropped, by the run's sizes
 * and not by the bounds. */
#include "expand/vocabulary.h"
#include "sizes/padder.h"

typedef const size_formula *formula;

/* Indices in a type that holds any size. */
static hlo_instruction *widened_indices(const padder *self, hlo_instruction *indices,
                                        const hlo_instruction *array)
{
    const hlo_type type = hlo_type_of(indices), least = index_type(hlo_element_count(array->shape));
    return hlo_type_bits(type) < hlo_type_bits(least) ? hlo_convert(self->builder, indices, least)
                                                      : indices;
}

/* The last place at which a window fits in a dimension. */
static formula last_start(const padder *self, formula whole, formula window)
{
    if (sizes_agree(self->table, whole, window))
        return size_constant(self->formulas, 0);
    require_at_most(self, window, whole);
    return size_subtract(self->formulas, whole, window);
}

/* Pads a dimension until the window's bound fits at every start, so that the static operation
 * clamps none further. Returns the last. See `take_progression` for the mask. */
static formula make_room(const padder *self, bounded *x, int64_t dimension, formula window)
{
    size_context *formulas = self->formulas;
    formula last = last_start(self, x->sizes.items[dimension], window);
    if (size_varies(last))
        x->array = masked(self, *x, HLO_LIST(dimension), NULL);
    formula room =
        size_constant(formulas, size_bound(formulas, last) + size_bound(formulas, window));
    *x = fitted(self, x->array, size_list_with(formulas, x->sizes, dimension, room));
    return last;
}

static hlo_instruction *at_most(const padder *self, hlo_instruction *start, formula last,
                                const hlo_instruction *array)
{
    start = widened_indices(self, start, array);
    hlo_instruction *limit = build_size(self->builder, last, hlo_type_of(start));
    return size_is(last, 0) ? limit : hlo_binary(self->builder, HLO_MINIMUM, start, limit);
}

bounded_list bounded_dynamic_slice(const padder *self, bounded_request *request)
{
    bounded *x = request->operands.items, *starts = x + 1;
    for (int i = 0; i < x->sizes.count; i++) {
        formula last = make_room(self, x, i, request->given.sizes.items[i]);
        if (size_varies(last))
            starts[i].array = at_most(self, starts[i].array, last, x->array);
    }
    return build_at_bounds(self, request, request->given.sizes);
}

/* Gathers and scatters */

/* The dimension of the indices that goes with one of those of the slices which is no window. */
static int64_t dimension_of_indices(const hlo_indexing *indexing, int number)
{
    return number + (number >= indexing->index_vector_dimension);
}

static hlo_list windowed_dimensions(const padder *self, const hlo_indexing *indexing, int rank)
{
    return hlo_list_others(
        self->memory, rank,
        hlo_list_join(self->memory, indexing->collapsed, indexing->operand_batching));
}

static bool unify_batches(const padder *self, const hlo_indexing *indexing, bounded *x,
                          bounded *indices)
{
    for (int i = 0; i < indexing->operand_batching.count; i++)
        unify(self, x, indexing->operand_batching.items[i], indices,
              indexing->indices_batching.items[i]);
    if (indexing->index_vector_dimension < indices->sizes.count &&
        size_varies(indices->sizes.items[indexing->index_vector_dimension]))
        cannot_vary(self, "the length of an index");
    return !self->builder->error->failed;
}

static void clamp_indices(const padder *self, bounded_request *gather)
{
    hlo_builder *builder = self->builder;
    const hlo_indexing *indexing = &gather->request.attributes.indexing;
    bounded *x = gather->operands.items, *indices = x + 1;
    size_list lasts = {0};
    FOR_EACH (dimension, &indexing->start_index_map)
        PUSH(self->memory, &lasts,
             make_room(self, x, *dimension, gather->given.sizes.items[*dimension]));
    if (!size_list_varies(lasts))
        return;
    hlo_instruction *starts = widened_indices(self, indices->array, x->array);
    hlo_instructions parts = {0};
    FOR_EACH (last, &lasts)
        PUSH(self->memory, &parts,
             hlo_reshape(builder, build_size(builder, *last, hlo_type_of(starts)), HLO_LIST(1)));
    hlo_instruction *limits =
        parts.count == 1
            ? hlo_reshape(builder, parts.items[0], HLO_NO_LIST)
            : hlo_broadcast(builder, hlo_concatenate(builder, parts, 0), hlo_sizes(starts),
                            HLO_LIST(indexing->index_vector_dimension));
    indices->array = hlo_binary(builder, HLO_MINIMUM, starts, limits);
}

bounded_list bounded_gather(const padder *self, bounded_request *request)
{
    const hlo_indexing *indexing = &request->request.attributes.indexing;
    bounded *x = request->operands.items, *indices = x + 1;
    if (!unify_batches(self, indexing, x, indices))
        return (bounded_list){0};
    const hlo_list windowed = windowed_dimensions(self, indexing, x->sizes.count);
    FOR_EACH (dimension, &windowed)
        if (hlo_list_find(indexing->start_index_map, *dimension) < 0) {
            formula window = request->given.sizes.items[*dimension];
            require_at_most(self, window, x->sizes.items[*dimension]);
            *x = fitted(self, x->array,
                        size_list_with(self->formulas, x->sizes, *dimension, window));
        }
    clamp_indices(self, request);

    const int batch_count =
        indices->sizes.count - (indexing->index_vector_dimension < indices->sizes.count);
    size_list sizes = {0};
    for (int in_batch = 0; sizes.count < batch_count + windowed.count;) {
        const int in_window = hlo_list_find(indexing->window, sizes.count);
        PUSH(self->memory, &sizes,
             in_window < 0 ? indices->sizes.items[dimension_of_indices(indexing, in_batch++)]
                           : request->given.sizes.items[windowed.items[in_window]]);
    }
    return build_at_bounds(self, request, sizes);
}

/* A scatter on its way to one whose windows are static. Each dimension of a window that varies
 * becomes one between windows, so that a dead update is a whole window, which an index drops. */
typedef struct {
    const padder *padding;
    hlo_indexing old;
    bounded x, indices, updates;
    hlo_list windowed;  /* the dimensions of x that the old windows span */
    hlo_list old_batch; /* those of the updates between the old windows */
    hlo_list batch;     /* and between the new ones */
    size_list batch_sizes;
    hlo_type type;
    hlo_instruction *is_kept; /* for each new window; NULL for all */
} rescatter;

/* The dimension of the updates along which an old window spans one of x, or -1. */
static int64_t spanning(const rescatter *self, int64_t dimension)
{
    const int position = hlo_list_find(self->windowed, dimension);
    return position < 0 ? -1 : self->old.window.items[position];
}

static hlo_instruction *positions_in_batch(const rescatter *self, int64_t update_dimension)
{
    return hlo_iota(self->padding->builder, self->type,
                    size_bounds(self->padding->formulas, self->batch_sizes),
                    hlo_list_find(self->batch, update_dimension));
}

/* One component of the old indices, for each new window. */
static hlo_instruction *old_start(rescatter *self, int component, int64_t dimension)
{
    const padder *padding = self->padding;
    hlo_builder *builder = padding->builder;
    hlo_instruction *start = hlo_convert(builder, self->indices.array, self->type);
    if (self->old.index_vector_dimension < hlo_rank(start))
        start = hlo_slice_along(builder, start, self->old.index_vector_dimension, component,
                                component + 1);
    start = hlo_reshape(
        builder, start,
        hlo_list_pick(padding->memory, hlo_sizes(self->updates.array), self->old_batch));
    int64_t places[HLO_MAX_RANK];
    for (int i = 0; i < self->old_batch.count; i++)
        places[i] = hlo_list_find(self->batch, self->old_batch.items[i]);
    start = hlo_broadcast(builder, start, size_bounds(padding->formulas, self->batch_sizes),
                          (hlo_list){places, self->old_batch.count});

    const int64_t along = spanning(self, dimension);
    formula whole = self->x.sizes.items[dimension];
    formula window =
        along < 0 ? size_constant(padding->formulas, 1) : self->updates.sizes.items[along];
    if (size_varies(whole) || size_varies(window)) {
        hlo_instruction *last =
            build_size(builder, size_subtract(padding->formulas, whole, window), self->type);
        hlo_instruction *fits = holds_number(builder, start, HLO_GE, 0);
        fits = both(builder, fits, hlo_compare(builder, HLO_LE, start, last));
        self->is_kept = self->is_kept ? both(builder, self->is_kept, fits) : fits;
    }
    return start;
}

/* Where each new window starts along a dimension of x, or NULL if it has no need of an index. */
static hlo_instruction *new_start(rescatter *self, int64_t dimension)
{
    const int component = hlo_list_find(self->old.start_index_map, dimension);
    hlo_instruction *start = component < 0 ? NULL : old_start(self, component, dimension);
    const int paired = hlo_list_find(self->old.operand_batching, dimension);
    const int64_t in_indices = paired < 0 ? -1 : self->old.indices_batching.items[paired];
    const int64_t along =
        paired < 0
            ? spanning(self, dimension)
            : self->old_batch.items[in_indices - (in_indices > self->old.index_vector_dimension)];
    if (hlo_list_find(self->batch, along) < 0)
        return start;
    hlo_instruction *offset = positions_in_batch(self, along);
    return start ? hlo_add(self->padding->builder, start, offset) : offset;
}

static hlo_instruction *index_windows(rescatter *self, hlo_indexing *indexing)
{
    arena *memory = self->padding->memory;
    hlo_builder *builder = self->padding->builder;
    const hlo_list sizes = size_bounds(self->padding->formulas, self->batch_sizes);
    const hlo_list batch = hlo_list_range(memory, 0, sizes.count);
    hlo_instructions starts = {0};
    for (int64_t i = 0; i < self->x.sizes.count; i++) {
        hlo_instruction *start = new_start(self, i);
        if (hlo_list_find(indexing->window, spanning(self, i)) < 0)
            indexing->collapsed = hlo_list_join(memory, indexing->collapsed, HLO_LIST(i));
        if (!start && (starts.count || i + 1 < self->x.sizes.count))
            continue;
        start = start ? start : hlo_splat(builder, self->type, sizes, 0);
        indexing->start_index_map = hlo_list_join(memory, indexing->start_index_map, HLO_LIST(i));
        PUSH(memory, &starts,
             hlo_reshape(builder, start, hlo_list_join(memory, sizes, HLO_LIST(1))));
    }
    hlo_instruction *indices = hlo_concatenate(builder, starts, sizes.count);
    if (!self->is_kept)
        return indices;
    hlo_instruction *is_kept = hlo_broadcast(builder, self->is_kept, hlo_sizes(indices), batch);
    return hlo_select(builder, is_kept, indices, hlo_scalar(builder, self->type, -1));
}

static rescatter begin_rescatter(const padder *self, const hlo_indexing *indexing, bounded x,
                                 bounded indices, bounded updates)
{
    rescatter plan = {self,
                      *indexing,
                      x,
                      indices,
                      updates,
                      windowed_dimensions(self, indexing, x.sizes.count),
                      hlo_list_others(self->memory, updates.sizes.count, indexing->window)};
    for (int64_t i = 0; i < updates.sizes.count; i++)
        if (size_varies(updates.sizes.items[i]) || hlo_list_find(plan.old_batch, i) >= 0)
            plan.batch = hlo_list_join(self->memory, plan.batch, HLO_LIST(i));
    plan.batch_sizes = size_list_pick(self->formulas, updates.sizes, plan.batch);
    const bool is_wide = hlo_type_bits(hlo_type_of(indices.array)) == 64;
    plan.type = is_wide ? HLO_S64 : index_type(hlo_element_count(x.array->shape));
    plan.is_kept = build_is_live(self, plan.batch_sizes, all_dimensions(self, plan.batch_sizes));
    return plan;
}

/* Windows that differ in a batching dimension never meet. */
static bool has_one_window_in_batch(const hlo_indexing *indexing, size_list index_sizes)
{
    for (int i = 0; i < index_sizes.count; i++)
        REQUIRE(size_is(index_sizes.items[i], 1) || i == indexing->index_vector_dimension ||
                hlo_list_find(indexing->indices_batching, i) >= 0);
    return true;
}

bounded_list bounded_scatter(const padder *self, bounded_request *request)
{
    hlo_indexing *indexing = &request->request.attributes.indexing;
    const int count = request->operands.count / 2;
    bounded *x = request->operands.items, *indices = x + count, *updates = indices + 1;
    const hlo_list batch = hlo_list_others(self->memory, updates->sizes.count, indexing->window);
    for (int i = 0; i < batch.count; i++)
        unify(self, indices, dimension_of_indices(indexing, i), updates, batch.items[i]);
    if (!unify_batches(self, indexing, x, indices))
        return (bounded_list){0};
    for (int i = 0; i < batch.count; i++)
        unify(self, indices, dimension_of_indices(indexing, i), updates, batch.items[i]);
    unify_all(self, (bounded_list){x, count}, -1);
    unify_all(self, (bounded_list){updates, count}, -1);

    rescatter plan = begin_rescatter(self, indexing, *x, *indices, *updates);
    FOR_EACH (dimension, &plan.windowed)
        require_at_most(self, updates->sizes.items[spanning(&plan, *dimension)],
                        x->sizes.items[*dimension]);
    *indexing =
        (hlo_indexing){.window = hlo_list_others(self->memory, updates->sizes.count, plan.batch),
                       .index_vector_dimension = plan.batch.count,
                       .unique_indices = plan.old.unique_indices ||
                                         has_one_window_in_batch(&plan.old, indices->sizes)};
    indices->array = index_windows(&plan, indexing);
    return build_at_bounds(self, request, x->sizes);
}

/* Updates of slices */

hlo_computation *build_overwriting(hlo_builder *outer, hlo_type type)
{
    hlo_builder inner = hlo_builder_for_new(outer, "overwrite");
    const hlo_shape *scalar = hlo_parameter(&inner, &(hlo_shape){type})->shape;
    inner.computation->root = hlo_parameter(&inner, scalar);
    return inner.computation;
}

bounded_list scatter_update_slice(const padder *self, bounded_request *request)
{
    hlo_builder *builder = self->builder;
    const bounded x = request->operands.items[0], update = request->operands.items[1];
    const hlo_type type = index_type(hlo_element_count(x.array->shape));
    hlo_indexing indexing = {.window = all_dimensions(self, x.sizes), .unique_indices = true};
    hlo_instructions starts = {0};
    for (int64_t i = 0; i < x.sizes.count; i++) {
        formula last = last_start(self, x.sizes.items[i], update.sizes.items[i]);
        if (size_is(last, 0))
            continue;
        hlo_instruction *start = at_most(self, request->operands.items[2 + i].array, last, x.array);
        start = hlo_convert(builder, combine_number(builder, HLO_MAXIMUM, start, 0), type);
        PUSH(self->memory, &starts, hlo_reshape(builder, start, HLO_LIST(1)));
        indexing.start_index_map =
            hlo_list_join(self->memory, indexing.start_index_map, HLO_LIST(i));
    }
    hlo_instruction *indices = starts.count ? hlo_concatenate(builder, starts, 0)
                                            : hlo_splat(builder, type, HLO_LIST(0), 0);
    hlo_computation *overwriting = build_overwriting(builder, hlo_type_of(x.array));
    bounded operands[] = {x, {indices, size_list_of(self->formulas, hlo_sizes(indices))}, update};
    return bounded_scatter(self, &(bounded_request){{HLO_SCATTER, .called = {&overwriting, 1},
                                                     .attributes.indexing = indexing},
                                                    {operands, COUNT_OF(operands)}});
}

/* An update's dead elements may be written where they land on dead ones. */
bounded_list bounded_update_slice(const padder *self, bounded_request *request)
{
    bounded *x = request->operands.items, *update = x + 1, *starts = x + 2;
    for (int i = 0; i < x->sizes.count; i++)
        if (size_varies(update->sizes.items[i]) &&
            !sizes_agree(self->table, x->sizes.items[i], update->sizes.items[i]))
            return scatter_update_slice(self, request);
    for (int i = 0; i < x->sizes.count; i++) {
        if (size_varies(update->sizes.items[i]))
            unify(self, x, i, update, i);
        formula last = last_start(self, x->sizes.items[i], update->sizes.items[i]);
        if (size_varies(last))
            starts[i].array = at_most(self, starts[i].array, last, x->array);
    }
    return build_at_bounds(self, request, x->sizes);
}
