/* A model that decodes normalises a few vectors, and then multiplies a large matrix by them. The
 * norm's reduces would be a launch of a few blocks. Marked as a prologue (kernel/prologue.h), they
 * can ride in the products instead, and fusion then prices that for each. So can those of a
 * softmax in the top-k that follows it, as in a mixture's router. */
#include "kernel/prologue.h"
#include "fusion/shaping/rules.h"
#include "hlo/lines.h"
#include "hlo/query.h"
#include "kernel/row/match.h"
#include "passes/support.h"

enum { MOST_VISITS = 96, USUAL_THREADS = 256, OPERATIONS_FOR_A_TERM = 3 };

/* Is it a product or a reduce that takes each of `terms` elements many times, or a sort of just so
 * many that needs one launch? */
static bool may_carry(const hlo_instruction *x, int64_t terms)
{
    if (x->opcode == HLO_ARGSORT)
        return hlo_element_count(hlo_operand(x, 0)->shape) == terms && !hlo_live_length(x) &&
               !x->attributes->sorted_length &&
               x->attributes->segment_length >= hlo_lines_of(x).length;
    return (x->opcode == HLO_REDUCE || x->opcode == HLO_DOT) && index_depth(x) > SHORT_DEPTH &&
           (double)index_depth(x) * (double)hlo_list_product(index_sizes(x)) >
               (double)terms * SHORT_DEPTH;
}

/* Does a value reach one of those, by elementwise steps, moves and reduces no larger than its own?
 */
static bool feeds_carrier(const hlo_instruction *value, int64_t terms, int *visits)
{
    FOR_EACH (each, &value->users) {
        const hlo_instruction *user = *each;
        REQUIRE(++*visits <= MOST_VISITS);
        if (may_carry(user, terms) ||
            ((hlo_opcode_is(user->opcode, HLO_ELEMENTWISE | HLO_MOVES) ||
              user->opcode == HLO_REDUCE || user->opcode == HLO_GET_TUPLE_ELEMENT) &&
             feeds_carrier(user, terms, visits)))
            return true;
    }
    return false;
}

/* If it does not, no kernel would gain by taking it in. */
static bool one_block_beats_a_launch(hlo_instruction *reduce, int64_t terms,
                                     const kernel_scope *scope)
{
    const kernel_prologue alone = {
        .reduces = {&reduce, 1},
        .operations = (double)terms * (estimate_operations(reduce) + OPERATIONS_FOR_A_TERM)};
    kernel_work work = {.blocks = 1, .threads = USUAL_THREADS};
    count_prologue(&alone, &work);
    return cost_in_parts(&work, scope).running < start_seconds(scope->level, scope->target);
}

hlo_instruction *mark_prologue(void *context, UNUSED hlo_builder *builder, hlo_instruction *reduce)
{
    const kernel_scope *scope = ((const shaping *)context)->scope;
    const int64_t terms = hlo_element_count(hlo_operand(reduce, 0)->shape);
    if (scope_is_nested(scope) || reduce->attributes->mark || index_depth(reduce) <= SHORT_DEPTH ||
        row_adjacent_count(reduce) > 1 || !one_block_beats_a_launch(reduce, terms, scope) ||
        !feeds_carrier(reduce, terms, &(int){0}))
        return NULL;
    editable_attributes(reduce)->mark = HLO_MARK_PROLOGUE;
    store_input_of_norm(reduce);
    return reduce;
}

static bool follows_prologue(const hlo_instruction *x, int *visits)
{
    if (may_be_prologue(x))
        return true;
    REQUIRE(++*visits <= MOST_VISITS &&
            (hlo_opcode_is(x->opcode, HLO_ELEMENTWISE) || hlo_is_free_move(x)));
    FOR_EACH (operand, &x->operands)
        if (follows_prologue(*operand, visits))
            return true;
    return false;
}

/* Were the values of a top-k gathered by those who read them, the whole softmax would be stored. */
hlo_instruction *keep_values_with_sort(UNUSED void *context, UNUSED hlo_builder *builder,
                                       hlo_instruction *gather)
{
    const hlo_instruction *values = hlo_operand(gather, 0), *order = hlo_operand(gather, 1);
    while (order->opcode == HLO_RESHAPE)
        order = hlo_operand(order, 0);
    if (order->opcode != HLO_ARGSORT || !may_carry(order, hlo_element_count(values->shape)) ||
        hlo_element_count(gather->shape) != hlo_element_count(order->shape) ||
        !follows_prologue(values, &(int){0}))
        return NULL;
    editable_attributes(gather)->mark = HLO_MARK_ENDS_EPILOGUE;
    return gather;
}
