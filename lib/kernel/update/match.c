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

/* Does it only overwrite an array that nothing else here reads, with what a reduction has made, at
 * places that none has to find? */
static bool may_ride(const hlo_instruction *update, const bool *has_reduction)
{
    const hlo_instruction *target = hlo_operand(update, 0);
    REQUIRE(index_target_count(update) == 1 && !hlo_is_stacking(update) &&
            target->opcode == HLO_PARAMETER && target->users.count == 1 &&
            update->users.count == !hlo_is_root(update));
    if (update->opcode == HLO_SCATTER) {
        const hlo_computation *combiner = update->called.items[0];
        REQUIRE(combiner->root == combiner->parameters.items[1]);
    }
    const int position = update->opcode == HLO_SCATTER ? 2 : 1;
    for (int i = 0; i < update->operands.count; i++)
        REQUIRE(has_reduction[hlo_operand(update, i)->id] == (i == position));
    return true;
}

static bool is_update(const hlo_instruction *x)
{
    return x->opcode == HLO_SCATTER || x->opcode == HLO_DYNAMIC_UPDATE_SLICE;
}

/* Puts its values in the place of each update among the outputs, if all of those may ride. */
static bool find_riders(kind_search *search)
{
    arena *memory = search->context->memory;
    const hlo_instructions outputs = search->outputs;
    bool has_update = false;
    FOR_EACH (output, &outputs)
        has_update |= is_update(*output);
    REQUIRE(has_update && !scope_is_nested(search->scope));

    bool *has_reduction = NEW_ARRAY(memory, bool, search->computation->id_limit);
    FOR_EACH (each, &search->order) {
        has_reduction[(*each)->id] = index_is_reduction(*each);
        FOR_EACH (operand, &(*each)->operands)
            has_reduction[(*each)->id] |= has_reduction[(*operand)->id];
    }
    const hlo_instruction **updates = NEW_ARRAY(memory, const hlo_instruction *, outputs.count);
    search->updates = updates;
    search->outputs.items = COPY_ARRAY(memory, outputs.items, outputs.count);
    for (int i = 0; i < outputs.count; i++) {
        if (!is_update(outputs.items[i]))
            continue;
        REQUIRE(may_ride(outputs.items[i], has_reduction));
        updates[i] = outputs.items[i];
        search->outputs.items[i] = (hlo_instruction *)index_update_of(updates[i], 0);
    }
    return true;
}

/* A reduction that stores its own updates saves a launch only if it leaves room beside it for its
 * siblings. Otherwise the update costs nothing as it is, since it shares one's launch. Products
 * that store an update each do better side by side than as one kernel. */
static void match_riding_in_reduction(kind_search *search)
{
    enum { SIBLINGS = 4 };
    kind_search riding = *search;
    match_row(&riding);
    match_column(&riding);
    const kernel_work *work = &riding.best.work;
    const bool is_product = riding.best.kind == KERNEL_COLUMN || riding.best.prologue.reduces.count;
    if (!riding.best.refusal && (riding.outputs.count == 1 || !is_product) &&
        SIBLINGS * work->blocks * work->threads <= threads_to_fill(search->scope))
        search->best = riding.best;
}

/* The product that makes some updates can store them too, as a decoder's do for its cache. */
static void match_riders(kind_search *search)
{
    kind_search riding = *search;
    if (!find_riders(&riding))
        return;
    match_riding_in_reduction(&riding);
    match_gemm(&riding);
    if (riding.best.refusal || !riding.best.updates)
        return;
    search->best = riding.best;
    search->is_settled = true;
}

void match_update(kind_search *search)
{
    hlo_instruction *update = update_at_root(&search->outputs);
    if (update) {
        const hlo_instruction **updates =
            NEW_ARRAY(search->context->memory, const hlo_instruction *, search->outputs.count);
        for (int i = 0; i < search->outputs.count; i++)
            updates[i] = update;
        search->updates = updates;
        trace tracing = trace_begin(search, KERNEL_UPDATE,
                                    hlo_element_count(index_update_of(update, 0)->shape));
        trace_update(&tracing, update);
        trace_end(search, &tracing);
        search->is_settled = true;
    }
    match_riders(search);
}
