/* Shape inference for opcodes that take their indices from operands. */
#include "hlo/infer_rules.h"

#include <inttypes.h>

static bool require_starts(const inference *state, int first)
{
    MUST_HOLD(state->operand_count >= first, "has too few operands");
    const int rank = operand_shape(state, 0)->sizes.count;
    MUST_HOLD(state->operand_count - first == rank, "needs %d start indices, not %d", rank,
              state->operand_count - first);
    for (int i = first; i < state->operand_count; i++) {
        const hlo_shape *start = operand_shape(state, i);
        MUST_HOLD(hlo_is_integer(start->type) && !start->sizes.count,
                  "a start index must be an integer scalar, not %s", SHAPE_TEXT(start));
    }
    return true;
}

static bool require_part_of(const inference *state, const char *what, hlo_list sizes,
                            const hlo_shape *whole)
{
    TRY(require_one_each(state, what, sizes, whole->sizes.count));
    for (int i = 0; i < sizes.count; i++)
        MUST_HOLD(sizes.items[i] >= 0 && sizes.items[i] <= whole->sizes.items[i],
                  "%s %s does not fit in %s", what, LIST_TEXT(sizes), SHAPE_TEXT(whole));
    return true;
}

bool infer_dynamic_slice(inference *state)
{
    TRY(require_starts(state, 1));
    const hlo_shape *x = operand_shape(state, 0);
    TRY(require_part_of(state, "dynamic_slice_sizes", state->attributes->slice_sizes, x));
    return result_is_array(state, x->type, state->attributes->slice_sizes);
}

bool infer_dynamic_update_slice(inference *state)
{
    TRY(require_starts(state, 2));
    const hlo_shape *x = operand_shape(state, 0), *update = operand_shape(state, 1);
    MUST_HOLD(x->type == update->type, "operands %s and %s differ in type", SHAPE_TEXT(x),
              SHAPE_TEXT(update));
    TRY(require_part_of(state, "the update's size", update->sizes, x));
    return result_is_array(state, x->type, x->sizes);
}

/* What the text calls the fields of hlo_indexing. */
typedef struct {
    const char *window, *collapsed, *start_index_map, *operand_batching, *indices_batching;
} indexing_names;

/* The array of slices, which a gather makes and a scatter takes. */
typedef struct {
    int rank;
    hlo_list window_sources; /* the operand's dimension for each window dimension */
    hlo_list batch;          /* the other dimensions */
    hlo_list batch_sizes;
} slices_form;

static bool require_ascending(const inference *state, const char *what, hlo_list list, int rank)
{
    TRY(require_dimensions(state, what, list, rank));
    for (int i = 1; i < list.count; i++)
        MUST_HOLD(list.items[i - 1] < list.items[i], "%s must be in ascending order, not %s", what,
                  LIST_TEXT(list));
    return true;
}

static bool require_batching(const inference *state, const indexing_names *names,
                             const hlo_shape *x, const hlo_shape *indices)
{
    const hlo_indexing *indexing = &state->attributes->indexing;
    const hlo_list in_operand = indexing->operand_batching, in_indices = indexing->indices_batching;
    TRY(require_dimensions(state, names->operand_batching, in_operand, x->sizes.count));
    TRY(require_dimensions(state, names->indices_batching, in_indices, indices->sizes.count));
    TRY(require_one_each(state, names->indices_batching, in_indices, in_operand.count));
    for (int i = 0; i < in_operand.count; i++) {
        const int64_t dimension = in_operand.items[i];
        MUST_HOLD(hlo_list_find(indexing->collapsed, dimension) < 0 &&
                      hlo_list_find(indexing->start_index_map, dimension) < 0,
                  "dimension %" PRId64 " of %s cannot also be in %s or %s", dimension,
                  names->operand_batching, names->collapsed, names->start_index_map);
        MUST_HOLD(in_indices.items[i] != indexing->index_vector_dimension,
                  "%s cannot include index_vector_dim", names->indices_batching);
        MUST_HOLD(x->sizes.items[dimension] == indices->sizes.items[in_indices.items[i]],
                  "the batching dimensions of %s and %s differ in size", SHAPE_TEXT(x),
                  SHAPE_TEXT(indices));
    }
    return true;
}

static bool infer_slices_form(const inference *state, const indexing_names *names,
                              const hlo_shape *x, const hlo_shape *indices, slices_form *form)
{
    arena *memory = state->memory;
    const hlo_indexing *indexing = &state->attributes->indexing;
    const int64_t vector = indexing->index_vector_dimension;
    const int rank = x->sizes.count, indices_rank = indices->sizes.count;
    MUST_HOLD(hlo_is_integer(indices->type), "the indices must be integers, not %s",
              SHAPE_TEXT(indices));
    MUST_HOLD(vector >= 0 && vector <= indices_rank,
              "index_vector_dim %" PRId64 " is out of range for %s", vector, SHAPE_TEXT(indices));
    const int64_t vector_size = vector < indices_rank ? indices->sizes.items[vector] : 1;
    MUST_HOLD(indexing->start_index_map.count == vector_size,
              "%s lists %d dimensions, but each index has %" PRId64, names->start_index_map,
              indexing->start_index_map.count, vector_size);
    TRY(require_dimensions(state, names->start_index_map, indexing->start_index_map, rank));
    TRY(require_ascending(state, names->collapsed, indexing->collapsed, rank));
    TRY(require_batching(state, names, x, indices));

    form->window_sources = hlo_list_others(
        memory, rank, hlo_list_join(memory, indexing->collapsed, indexing->operand_batching));
    form->batch_sizes = hlo_list_pick(memory, indices->sizes,
                                      hlo_list_others(memory, indices_rank, HLO_LIST(vector)));
    form->rank = form->window_sources.count + form->batch_sizes.count;
    TRY(require_one_each(state, names->window, indexing->window, form->window_sources.count));
    TRY(require_ascending(state, names->window, indexing->window, form->rank));
    form->batch = hlo_list_others(memory, form->rank, indexing->window);
    return true;
}

bool infer_gather(inference *state)
{
    static const indexing_names names = {"offset_dims", "collapsed_slice_dims", "start_index_map",
                                         "operand_batching_dims", "start_indices_batching_dims"};
    const hlo_shape *x = operand_shape(state, 0);
    const hlo_list slice_sizes = state->attributes->slice_sizes;
    slices_form form = {0};
    TRY(infer_slices_form(state, &names, x, operand_shape(state, 1), &form));
    TRY(require_part_of(state, "slice_sizes", slice_sizes, x));
    for (int i = 0; i < slice_sizes.count; i++)
        MUST_HOLD(slice_sizes.items[i] <= 1 || hlo_list_find(form.window_sources, i) >= 0,
                  "dimension %d is collapsed or batching, so its slice size cannot be %" PRId64, i,
                  slice_sizes.items[i]);

    int64_t *sizes = NEW_ARRAY(state->memory, int64_t, form.rank);
    for (int i = 0; i < form.batch.count; i++)
        sizes[form.batch.items[i]] = form.batch_sizes.items[i];
    for (int i = 0; i < form.window_sources.count; i++)
        sizes[state->attributes->indexing.window.items[i]] =
            slice_sizes.items[form.window_sources.items[i]];
    return result_is_array(state, x->type, (hlo_list){sizes, form.rank});
}

bool infer_scatter(inference *state)
{
    static const indexing_names names = {"update_window_dims", "inserted_window_dims",
                                         "scatter_dims_to_operand_dims", "input_batching_dims",
                                         "scatter_indices_batching_dims"};
    const int count = state->operand_count / 2;
    MUST_HOLD(count > 0 && state->operand_count % 2,
              "takes arrays, indices, and an update for each");
    TRY(require_same_sizes(state, 0, count) && require_same_sizes(state, count + 1, count));
    for (int i = 0; i < count; i++)
        MUST_HOLD(operand_shape(state, i)->type == operand_shape(state, count + 1 + i)->type,
                  "%s and its update %s differ in type", SHAPE_TEXT(operand_shape(state, i)),
                  SHAPE_TEXT(operand_shape(state, count + 1 + i)));
    TRY(require_reducer(state, called_computation(state, 0), count));

    const hlo_shape *x = operand_shape(state, 0), *indices = operand_shape(state, count);
    const hlo_shape *updates = operand_shape(state, count + 1);
    slices_form form = {0};
    TRY(infer_slices_form(state, &names, x, indices, &form));
    MUST_HOLD(updates->sizes.count == form.rank, "the updates must have rank %d, unlike %s",
              form.rank, SHAPE_TEXT(updates));
    MUST_HOLD(
        hlo_list_equal(hlo_list_pick(state->memory, updates->sizes, form.batch), form.batch_sizes),
        "the updates %s do not have a window for each index of %s", SHAPE_TEXT(updates),
        SHAPE_TEXT(indices));
    for (int i = 0; i < form.window_sources.count; i++)
        MUST_HOLD(updates->sizes.items[state->attributes->indexing.window.items[i]] <=
                      x->sizes.items[form.window_sources.items[i]],
                  "a window of the updates %s does not fit in %s", SHAPE_TEXT(updates),
                  SHAPE_TEXT(x));
    return result_is_like_operands(state, count, x->sizes);
}
