#include "kernel/update/match.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/trace.h"

typedef const index_expression *expression;

bool scatter_may_collide(const hlo_instruction *scatter)
{
    return !scatter->attributes->indexing.unique_indices && hlo_windows_in_batch(scatter) > 1;
}

/* The scatter or dynamic-update-slice that is all that the computation returns, if the arrays that
 * it updates are in memory. */
static hlo_instruction *update_at_root(const hlo_instructions *outputs)
{
    hlo_instruction *update = maker_of(outputs->items[0]);
    if (update->opcode != HLO_SCATTER && update->opcode != HLO_DYNAMIC_UPDATE_SLICE)
        return NULL;
    FOR_EACH (output, outputs)
        if (maker_of(*output) != update)
            return NULL;
    for (int i = 0; i < index_target_count(update); i++)
        if (hlo_operand(update, i)->opcode != HLO_PARAMETER)
            return NULL;
    return update;
}

/* Atomics leave a thread no vector, over which to share what is the same along a window. */
static void share_nothing(trace *tracing, demand *wanted)
{
    (void)tracing;
    FOR_EACH (coordinate, wanted->point)
        if (stride_along(*coordinate, wanted->lane))
            return;
    wanted->lane = NULL;
}

static bool trace_update(trace *tracing, hlo_instruction *update)
{
    index_context *context = tracing->context;
    kernel_problem *result = &tracing->result;
    const hlo_list sizes = hlo_sizes(index_update_of(update, 0));
    PUSH(context->memory, &result->heroes, update);

    expression element = index_variable(context, result->elements);
    const demand wanted = {
        index_delinearize(context, element, sizes), (double)result->elements, 1, 1, element, NULL};
    const index_read target = index_target_of(context, update, wanted.point);
    if (update->opcode == HLO_DYNAMIC_UPDATE_SLICE)
        tracing->own_offset = index_linearize(context, target.point, hlo_sizes(update));
    if (update->opcode == HLO_SCATTER && scatter_may_collide(update))
        tracing->on_broadcast = share_nothing;
    REQUIRE(trace_starts(tracing, update, &target, wanted));
    for (int i = 0; i < index_target_count(update); i++)
        trace_want(tracing, index_update_of(update, i), wanted);
    result->traced.operations += (1 + estimate_operations(update)) * wanted.evaluations;
    if (update->opcode == HLO_DYNAMIC_UPDATE_SLICE)
        result->placing_operations += estimate_operations(update) * wanted.evaluations;
    REQUIRE(trace_back(tracing, 0, tracing->order.count));

    /* An array that is read while it changes has to be copied first. */
    for (int i = 0; i < index_target_count(update); i++) {
        const hlo_instruction *array = hlo_operand(update, i);
        const int64_t bytes = hlo_shape_bytes(array->shape);
        result->traced.bytes += minimum(bytes, hlo_shape_bytes(index_update_of(update, i)->shape));
        if (result->operands[array->attributes->number].is_read_apart)
            result->traced.copied_bytes += bytes;
    }
    return true;
}

/* Does it only overwrite, each element once, at places that no reduction has to find? */
static bool may_ride(const kind_search *search, const hlo_instruction *update)
{
    const hlo_instruction *values = index_update_of(update, 0);
    REQUIRE(!scope_is_nested(search->scope) && search->outputs.count == 1 &&
            index_target_count(update) == 1 && !hlo_is_stacking(update) &&
            hlo_operand(update, 0)->users.count == 1 && values != hlo_operand(update, 0));
    if (update->opcode == HLO_SCATTER) {
        const hlo_computation *combiner = update->called.items[0];
        REQUIRE(!scatter_may_collide(update) && combiner->root == combiner->parameters.items[1]);
    }
    bool *has_reduction = NEW_ARRAY(search->context->memory, bool, search->computation->id_limit);
    FOR_EACH (each, &search->order) {
        REQUIRE((*each)->attributes->needed.count == 0);
        has_reduction[(*each)->id] = index_is_reduction(*each);
        FOR_EACH (operand, &(*each)->operands)
            has_reduction[(*each)->id] |= has_reduction[(*operand)->id];
    }
    const int position = update->opcode == HLO_SCATTER ? 2 : 1;
    for (int i = 0; i < update->operands.count; i++)
        REQUIRE(has_reduction[hlo_operand(update, i)->id] == (i == position));
    return true;
}

/* The reduction that makes the updates can store them too, as a decoder's products do for its
 * cache. That saves a launch only if it leaves room beside it for its siblings. Otherwise the
 * update costs nothing as it is, since it shares the launch of one of those. */
static void match_as_rider(kind_search *search, const hlo_instruction *update)
{
    enum { SIBLINGS = 4 };
    hlo_instruction *values = (hlo_instruction *)index_update_of(update, 0);
    kind_search riding = *search;
    riding.outputs = (hlo_instructions){COPY_ARRAY(search->context->memory, &values, 1), 1};
    match_row(&riding);
    match_column(&riding);
    const kernel_work *work = &riding.best.work;
    if (!riding.best.refusal &&
        SIBLINGS * work->blocks * work->threads <= threads_to_fill(search->scope))
        search->best = riding.best;
}

void match_update(kind_search *search)
{
    hlo_instruction *update = update_at_root(&search->outputs);
    if (!update)
        return;
    search->update = update;
    trace tracing =
        trace_begin(search, KERNEL_UPDATE, hlo_element_count(index_update_of(update, 0)->shape));
    trace_update(&tracing, update);
    trace_end(search, &tracing);
    if (may_ride(search, update))
        match_as_rider(search, update);
    search->is_settled = true;
}
