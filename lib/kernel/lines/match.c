#include "kernel/lines/match.h"

#include "hlo/query.h"

typedef const index_expression *expression;

enum { MAX_OUTPUT_MULTIPLE = 4 };

int output_multiple(const hlo_instruction *hero, const hlo_instruction *output)
{
    const int64_t own = hlo_list_product(index_sizes(hero));
    const int64_t count = hlo_element_count(output->shape);
    return count % own == 0 && count / own <= MAX_OUTPUT_MULTIPLE ? (int)(count / own) : 0;
}

bool is_result_used(const hlo_instruction *hero, int number)
{
    if (!hlo_is_tuple(hero->shape))
        return true;
    FOR_EACH (user, &hero->users)
        if ((*user)->attributes->number == number)
            return true;
    return false;
}

static int position_in(hlo_instructions order, const hlo_instruction *instruction)
{
    int position = 0;
    while (order.items[position] != instruction)
        position++;
    return position;
}

/* Follows the outputs back to just after the hero. */
static bool trace_to_hero(trace *tracing, const hlo_instruction *hero, expression offset,
                          double copies)
{
    const double elements = (double)hlo_list_product(index_sizes(hero));
    FOR_EACH (output, &tracing->result.outputs) {
        const int multiple = output_multiple(hero, *output);
        if (multiple == 0)
            return trace_refuse(tracing, "the outputs differ in size");
        for (int i = 0; i < multiple; i++) {
            expression own = index_affine(tracing->context, multiple, offset, i);
            const index_point *point = index_delinearize(tracing->context, own, hlo_sizes(*output));
            trace_want(tracing, *output, (demand){point, elements, copies, 1, offset, NULL});
        }
        tracing->result.traced.bytes += hlo_shape_bytes((*output)->shape);
    }
    return trace_back(tracing, position_in(tracing->order, hero) + 1, tracing->order.count);
}

demands hero_demands(index_context *context, hlo_instructions order, const kernel_problem *problem,
                     const index_expression *offset)
{
    const hlo_instruction *hero = problem->heroes.items[0];
    const kind_search search = {context, hero->parent, order, problem->outputs};
    trace tracing = trace_begin(&search, problem->kind, problem->elements);
    trace_to_hero(&tracing, hero, offset, 1);
    return tracing.wanted[hero->id];
}

/* Any kernel is allowed two copies of the longest code. */
static double copies_for(hero_needs needs)
{
    return (double)ceiling_divide(needs.least_elements, 2);
}

static void want_operands(trace *tracing, const hlo_instruction *hero, expression offset,
                          hero_needs needs)
{
    index_context *context = tracing->context;
    expression lane = offset;
    if (needs.reads_along_lines) {
        const hlo_lines lines = hlo_lines_of(hero);
        lane = index_variable(context, lines.length);
        offset = index_combine(context, lines.length, index_variable(context, lines.outer), lane);
        offset = index_combine(context, lines.inner, offset, index_variable(context, lines.inner));
    }
    for (int i = 0; i < hero->operands.count; i++) {
        if (hero->opcode == HLO_PARTITION && i >= 2 && !is_result_used(hero, i - 2))
            continue;
        const hlo_instruction *operand = hlo_operand(hero, i);
        const int64_t count = hlo_element_count(operand->shape);
        const bool is_lines = count == tracing->result.elements;
        expression own = is_lines ? offset : index_variable(context, count);
        trace_want(tracing, operand,
                   (demand){index_delinearize(context, own, hlo_sizes(operand)), (double)count,
                            copies_for(needs), 1, is_lines ? lane : own, NULL});
    }
}

static bool trace_lines(trace *tracing, hlo_instruction *hero, hero_needs needs)
{
    index_context *context = tracing->context;
    if (needs.refusal)
        return trace_refuse(tracing, needs.refusal);
    tracing->result.traced.operations = (double)needs.operations * (double)tracing->result.elements;
    expression offset = index_variable(context, hlo_list_product(index_sizes(hero)));
    PUSH(context->memory, &tracing->result.heroes, hero);
    REQUIRE(trace_to_hero(tracing, hero, offset, hero->opcode == HLO_DFT ? copies_for(needs) : 1));
    FOR_EACH (wanted, &tracing->wanted[hero->id])
        if (index_linearize(context, wanted->point, index_sizes(hero)) != offset)
            return trace_refuse(tracing, "a result would be read where another thread makes it");

    /* Only a scan makes a result in the thread that read the operands at the same place. */
    if (hero->opcode != HLO_ACCUMULATE)
        offset = index_variable(context, tracing->result.elements);
    want_operands(tracing, hero, offset, needs);
    return trace_back(tracing, 0, position_in(tracing->order, hero));
}

hlo_instruction *find_hero(const kind_search *search, hlo_opcode opcode)
{
    FOR_EACH (each, &search->order)
        if ((*each)->opcode == opcode)
            return *each;
    return NULL;
}

void match_lines(kind_search *search, kernel_kind kind, hlo_instruction *hero, hero_needs needs)
{
    trace tracing = trace_begin(search, kind, hlo_element_count(hlo_operand(hero, 0)->shape));
    tracing.result.needs = COPY_ARRAY(search->context->memory, &needs, 1);
    trace_lines(&tracing, hero, needs);
    trace_end(search, &tracing);
    search->is_settled = true;
}
