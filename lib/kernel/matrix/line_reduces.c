#include "kernel/matrix/line_reduces.h"

#include "base/integer.h"
#include "hlo/query.h"

#include <math.h>

typedef const index_expression *expression;

/* The lanes of a line would otherwise want different results, and mix their terms. */
static bool is_one_for_line(index_context *context, const matrix_operand *operand,
                            const line_reduces *found, const hlo_instruction *reduce)
{
    const operand_place place = any_place_in(context, operand);
    const index_read element = operand_read(context, operand, place);
    const index_points read =
        points_read(context, &found->way, element.array, element.point, reduce);
    REQUIRE(read.count == 1);
    FOR_EACH (coordinate, read.items[0])
        REQUIRE(!mentions_variable(*coordinate, place.depth) && !picks_by_index(*coordinate));
    return true;
}

const line_reduces *find_line_reduces(const kind_search *search, const matrix_operand *operand,
                                      hlo_type type)
{
    arena *memory = search->context->memory;
    const int64_t lanes = operand->depth / LINE_RUN;
    if (operand->parameter || !operand->is_depth_minor ||
        hlo_type_bytes(type) * LINE_RUN != WIDEST_ACCESS_BYTES || lanes < 2 || lanes > WARP_SIZE ||
        next_power_of_two(lanes) * LINE_RUN != operand->depth)
        return NULL;
    line_reduces *found = NEW(memory, line_reduces);
    bool *follows = NEW_ARRAY(memory, bool, search->computation->id_limit);
    hlo_instructions candidates = {0};
    FOR_EACH (each, &search->order) {
        FOR_EACH (input, &(*each)->operands)
            follows[(*each)->id] |= follows[(*input)->id];
        if (follows[(*each)->id])
            PUSH(memory, &found->way.between, *each);
        if ((*each)->opcode == HLO_REDUCE && index_depth(*each) == operand->depth &&
            !may_be_prologue(*each)) {
            PUSH(memory, &candidates, *each);
            follows[(*each)->id] = true;
        }
    }
    FOR_EACH (reduce, &candidates)
        if (is_one_for_line(search->context, operand, found, *reduce))
            PUSH(memory, &found->reduces, *reduce);
    return found->reduces.count ? found : NULL;
}

bool take_line_reduce(trace *tracing, const matrix_operand *operand,
                      const hlo_instruction *instruction)
{
    const demands *wanted = &tracing->wanted[instruction->id];
    REQUIRE(operand->reduces && has_instruction(operand->reduces->reduces, instruction));
    if (wanted->count > 1 || wanted->items[0].account != FOR_ROWS)
        return !trace_refuse(tracing, "copies of a reduction could round differently");
    demand terms = wanted->items[0];
    terms.evaluations =
        (double)(operand->shape.batch_count * operand->lines) * (double)operand->depth;
    terms.lane = index_variable(tracing->context, operand->depth);
    tracing->accounts[FOR_ROWS].operations +=
        2 * log2((double)operand->depth / LINE_RUN) * terms.evaluations / LINE_RUN;
    trace_element(tracing, instruction, terms, terms.lane);
    return true;
}
