#include "llvm/element/needed.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/matrix/operand.h"

typedef const index_expression *expression;

/* The least and the greatest value of an expression over some spans, as expressions without them.
 */
typedef struct {
    expression low, high;
} bounds;

expression add_span(element_emitter *emitter, index_spans *spans, expression first, int64_t count)
{
    PUSH(emitter->memory, spans, index_variable(emitter->indices, count));
    return index_combine(emitter->indices, 1, first, LAST(spans));
}

static bounds bounds_of(element_emitter *emitter, expression x, index_spans spans);

static bounds all_values(index_context *indices, expression x)
{
    return (bounds){index_constant(indices, x->low), index_constant(indices, x->high)};
}

static bounds bounds_of_sum(element_emitter *emitter, expression sum, index_spans spans)
{
    index_context *indices = emitter->indices;
    bounds total = {index_constant(indices, sum->constant), index_constant(indices, sum->constant)};
    FOR_EACH (term, &sum->terms) {
        const bounds atom = bounds_of(emitter, term->atom, spans);
        const bool rises = term->coefficient > 0;
        total.low =
            index_combine(indices, term->coefficient, rises ? atom.low : atom.high, total.low);
        total.high =
            index_combine(indices, term->coefficient, rises ? atom.high : atom.low, total.high);
    }
    return total;
}

static expression chosen(element_emitter *emitter, expression condition, expression x,
                         int64_t otherwise)
{
    if (index_is_constant(condition))
        return condition->high ? x : index_constant(emitter->indices, otherwise);
    const int64_t count = maximum(x->high, otherwise) + 1;
    const hlo_type type = count > INT32_MAX ? HLO_U64 : HLO_U32;
    const ir_value value = ir_resize(emitter->ir, element_index(emitter, x), type);
    return element_variable(
        emitter,
        element_choose(emitter, condition, value, ir_integer(emitter->ir, type, otherwise)), count);
}

/* A range that passes a multiple of the divisor has every remainder. */
static bounds bounds_of_remainder(element_emitter *emitter, bounds whole, int64_t divisor)
{
    index_context *indices = emitter->indices;
    expression passed = index_combine(indices, -1, index_divide(indices, whole.low, divisor),
                                      index_divide(indices, whole.high, divisor));
    expression stays = index_below(indices, passed, 1);
    expression low = chosen(emitter, stays, index_modulo(indices, whole.low, divisor), 0);
    return (bounds){
        low, chosen(emitter, stays, index_modulo(indices, whole.high, divisor), divisor - 1)};
}

static bounds bounds_of(element_emitter *emitter, expression x, index_spans spans)
{
    index_context *indices = emitter->indices;
    bool is_fixed = true;
    FOR_EACH (variable, &spans)
        is_fixed &= !mentions_variable(x, *variable);
    if (is_fixed)
        return (bounds){x, x};
    if (x->kind == INDEX_SUM)
        return bounds_of_sum(emitter, x, spans);
    if (x->kind != INDEX_QUOTIENT && x->kind != INDEX_REMAINDER)
        return all_values(indices, x);
    const bounds whole = bounds_of(emitter, x->operand, spans);
    if (x->kind == INDEX_REMAINDER)
        return bounds_of_remainder(emitter, whole, x->constant);
    return (bounds){index_divide(indices, whole.low, x->constant),
                    index_divide(indices, whole.high, x->constant)};
}

static expression may_be_within(element_emitter *emitter, hlo_list limits, const index_point *point,
                                index_spans spans)
{
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    expression all = index_constant(indices, 1);
    for (int i = 0; i < hlo_limit_count(limits); i++) {
        const hlo_limit limit = hlo_limit_at(limits, i);
        expression least = bounds_of(emitter, index_limited(indices, limit, point), spans).low;
        if (index_is_constant(least) && least->low <= 0)
            continue;
        const ir_value position = ir_resize(ir, element_index(emitter, least), HLO_S32);
        all = index_both(indices, all,
                         as_condition(emitter, ir_compare(ir, HLO_LT, position,
                                                          gpu_run_size(ir, limit.size, HLO_S32))));
    }
    return all;
}

expression element_may_need(element_emitter *emitter, const hlo_instruction *array,
                            const index_point *point, index_spans spans)
{
    return may_be_within(emitter, array->attributes->needed, point, spans);
}

expression may_be_live_term(element_emitter *emitter, const hlo_instruction *product,
                            expression step)
{
    return may_be_within(emitter, product->attributes->live_terms,
                         index_point_of(emitter->indices, &step, 1), (index_spans){0});
}

bool has_masked_terms(const hlo_instruction *reduce)
{
    const int count = reduce->operands.count / 2;
    for (int i = 0; i < count; i++) {
        const hlo_instruction *terms = hlo_operand(reduce, i);
        REQUIRE(terms->opcode == HLO_SELECT && hlo_operand(terms, 1)->attributes->needed.count);
        const hlo_literal *filler = hlo_splat_literal(hlo_operand(terms, 2));
        const hlo_literal *initial = hlo_splat_literal(hlo_operand(reduce, count + i));
        REQUIRE(filler && initial && hlo_literal_bits(filler, 0) == hlo_literal_bits(initial, 0));
    }
    return true;
}

expression may_need_terms(element_emitter *emitter, const hlo_instruction *reduce,
                          const index_point *point, index_spans spans)
{
    expression any = index_constant(emitter->indices, 0);
    for (int i = 0; i < reduce->operands.count / 2; i++)
        any = element_either(
            emitter, any,
            element_may_need(emitter, hlo_operand(hlo_operand(reduce, i), 1), point, spans));
    return any;
}

expression element_either(element_emitter *emitter, expression a, expression b)
{
    if (index_is_constant(a) || index_is_constant(b))
        return a->low || !b->high ? a : b;
    const ir_value first = element_condition(emitter, a);
    return as_condition(emitter, ir_or(emitter->ir, first, element_condition(emitter, b)));
}
