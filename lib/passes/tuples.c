/* Simplifies tuples toward one form, in which the passes on loops and conditionals can follow each
 * element: only a `tuple` instruction is used whole, and no element is taken from one. */
#include "hlo/tuple.h"
#include "hlo/visitor.h"
#include "passes/passes.h"
#include "passes/state.h"
#include "passes/trip_count.h"

/* f(t) => f(tuple(t.0, t.1)) */
static hlo_instruction *expose_elements(UNUSED void *pass, hlo_builder *builder,
                                        hlo_instruction *value)
{
    if (!hlo_is_tuple(value->shape) || value->opcode == HLO_TUPLE || is_read_by_element(value))
        return NULL;
    return hlo_tuple_duplicate(builder, value);
}

/* tuple(x, y).0 => x */
static hlo_instruction *take_element(void *pass, hlo_builder *builder, hlo_instruction *element)
{
    hlo_instruction *tuple = hlo_operand(element, 0);
    if (tuple->opcode != HLO_TUPLE)
        return expose_elements(pass, builder, element);
    return hlo_tuple_element_at(builder, tuple, HLO_LIST(element->attributes->number));
}

/* State that every trip overwrites unread needs no initial value, if there is a first trip. */
static hlo_instruction *drop_initial_values(void *context, hlo_builder *builder,
                                            hlo_instruction *loop)
{
    const pass_context *pass = context;
    if (!has_plain_state(loop))
        return expose_elements(context, builder, loop);
    bool *is_read = NEW_ARRAY(pass->scratch, bool, hlo_result_count(loop));
    FOR_EACH (callee, &loop->called)
        FOR_EACH (element, &(*callee)->parameters.items[0]->users)
            is_read[(*element)->attributes->number] = true;

    hlo_instruction *initial = hlo_operand(loop, 0);
    int64_t trips = 0;
    for (int i = 0; i < hlo_result_count(loop); i++) {
        const hlo_instruction *value = hlo_operand(initial, i);
        if (is_read[i] || !hlo_is_array(value->shape) || holds_no_data(value->shape) ||
            hlo_is_free_to_repeat(value) || value->opcode == HLO_PARAMETER)
            continue;
        if (!trips && (!while_trip_count(loop, &trips) || !trips))
            return NULL;
        hlo_instruction *zeros = build_zeros(builder, value->shape);
        initial = hlo_tuple_replace(builder, initial, HLO_LIST(i), zeros, false);
    }
    if (!trips)
        return NULL;
    hlo_set_operand(loop, 0, initial);
    return loop;
}

bool simplify_tuples(pass_context *pass)
{
    static const hlo_rewriter rewriter = {
        .on = {[HLO_GET_TUPLE_ELEMENT] = take_element, [HLO_WHILE] = drop_initial_values},
        .otherwise = expose_elements};
    return hlo_rewrite_module(pass->module, &rewriter, pass, &pass->changed, pass->error);
}
