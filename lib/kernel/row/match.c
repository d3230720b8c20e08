#include "kernel/row/match.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "kernel/row/partners.h"

#include <math.h>

typedef const index_expression *expression;

enum {
    WARP_TOTAL_BYTES = 8, /* at most, of one result */
    TALLEST_STACK = 4,
};

typedef struct {
    const hlo_instruction *lead;
    expression row, column, lane;
    expression offset; /* in the lead's operand */
    row_findings found;
    bool *is_cross, *is_read_in_place;
} row_trace;

const index_point *row_term_point(index_context *context, const hlo_instruction *reduce,
                                  const index_expression *result, const index_expression *step)
{
    const index_point *point = index_delinearize(context, result, index_sizes(reduce));
    return index_reads_of(context, reduce, point, step).items[0].point;
}

static expression term_offset(index_context *context, const hlo_instruction *reduce,
                              expression result, expression step)
{
    return index_linearize(context, row_term_point(context, reduce, result, step),
                           hlo_sizes(hlo_operand(reduce, 0)));
}

row_extent row_extent_of(const row_findings *found, const hlo_instruction *output)
{
    if (found->follows_cross[output->id])
        return EACH_COLUMN;
    FOR_EACH (vector, &found->vector_outputs)
        if (*vector == output)
            return EACH_COLUMN;
    return hlo_element_count(output->shape) == found->rows ? EACH_ROW : EACH_ELEMENT;
}

/* The transpose that an array is, but for a reshape, if that only puts whole rows of the lead's
 * operand in another order, as from batch first to sequence first. Otherwise NULL. */
static const hlo_instruction *reordering_of(const hlo_instruction *array,
                                            const hlo_instruction *lead)
{
    const hlo_instruction *moved = array->opcode == HLO_RESHAPE ? hlo_operand(array, 0) : array;
    const hlo_list sizes = hlo_sizes(hlo_operand(lead, 0));
    if (moved->opcode != HLO_TRANSPOSE ||
        !hlo_list_equal(hlo_sizes(hlo_operand(moved, 0)), sizes) ||
        hlo_list_equal(hlo_sizes(moved), sizes))
        return NULL;
    FOR_EACH (reduced, &lead->attributes->dimensions)
        if (moved->attributes->dimensions.items[*reduced] != *reduced)
            return NULL;
    return row_adjacent_count(lead) == 1 ? moved : NULL;
}

/* The transpose of the lead's totals that a few elementwise steps make an array from, as in a
 * product with a few columns. Or NULL. Rows no longer than a warp are left to a loop kernel, which
 * stores them in order. */
static const hlo_instruction *turned_totals_of(const hlo_instruction *array,
                                               const hlo_instruction *lead, int steps)
{
    if (array->opcode == HLO_TRANSPOSE)
        return hlo_operand(array, 0) == lead ? array : NULL;
    const hlo_instruction *found = NULL;
    if (steps > 0 && hlo_opcode_is(array->opcode, HLO_ELEMENTWISE))
        FOR_EACH (operand, &array->operands)
            found = found ? found : turned_totals_of(*operand, lead, steps - 1);
    return found;
}

static const index_point *turn_point(index_context *context, const index_point *point,
                                     const hlo_instruction *transpose)
{
    expression at[HLO_MAX_RANK];
    for (int i = 0; i < point->count; i++)
        at[i] = point->items[transpose->attributes->dimensions.items[i]];
    return index_point_of(context, at, point->count);
}

const index_point *row_point(index_context *context, const hlo_instruction *lead, row_extent extent,
                             const hlo_instruction *array, const index_expression *row,
                             const index_expression *column)
{
    enum { MOST_STEPS = 6 };
    const hlo_instruction *moved = extent == EACH_ELEMENT ? reordering_of(array, lead) : NULL;
    if (moved) {
        const index_point *point =
            turn_point(context, row_term_point(context, lead, row, column), moved);
        return index_delinearize(context, index_linearize(context, point, hlo_sizes(moved)),
                                 hlo_sizes(array));
    }
    if (extent == EACH_ROW && index_depth(lead) > WARP_SIZE)
        moved = turned_totals_of(array, lead, MOST_STEPS);
    if (moved)
        return turn_point(context, index_delinearize(context, row, index_sizes(lead)), moved);
    if (extent == EACH_ELEMENT &&
        hlo_list_equal(index_sizes(array), hlo_sizes(hlo_operand(lead, 0))))
        return row_term_point(context, lead, row, column);
    expression offset = extent == EACH_ROW      ? row
                        : extent == EACH_COLUMN ? column
                                                : term_offset(context, lead, row, column);
    return index_delinearize(context, offset, index_sizes(array));
}

static bool reduces_to(const hlo_instruction *instruction, int64_t results, int64_t depth)
{
    return instruction->opcode == HLO_REDUCE && index_depth(instruction) == depth &&
           hlo_list_product(index_sizes(instruction)) == results;
}

static void find_cross_reduces(trace *tracing, row_trace *own)
{
    arena *memory = tracing->context->memory;
    row_findings *found = &own->found;
    bool *follows = NEW_ARRAY(memory, bool, tracing->computation->id_limit);
    found->follows_cross = follows;
    own->is_cross = NEW_ARRAY(memory, bool, tracing->computation->id_limit);
    if (tracing->result.kind != KERNEL_ROW || found->rows == 1 ||
        scope_is_local(&tracing->result.scope))
        return;
    FOR_EACH (each, &tracing->order) {
        FOR_EACH (operand, &(*each)->operands)
            follows[(*each)->id] |= follows[(*operand)->id];
        if (!follows[(*each)->id] && reduces_to(*each, found->length, found->rows) &&
            term_offset(tracing->context, *each, own->column, own->row) == own->offset) {
            follows[(*each)->id] = own->is_cross[(*each)->id] = true;
            PUSH(memory, &found->cross_reduces, *each);
        }
    }
}

static void find_vector_outputs(const trace *tracing, row_findings *found)
{
    arena *memory = tracing->context->memory;
    const kernel_problem *problem = &tracing->result;
    if (!problem->prologue.reduces.count || found->cross_reduces.count || problem->updates ||
        found->rows == 1 || found->rows == found->length)
        return;
    bool *is_late = NEW_ARRAY(memory, bool, tracing->computation->id_limit);
    FOR_EACH (each, &tracing->order) {
        if ((*each)->attributes->needed.count)
            return; /* a run may skip the first row */
        is_late[(*each)->id] = index_is_reduction(*each) && !is_prologue_reduce(*each);
        FOR_EACH (operand, &(*each)->operands)
            is_late[(*each)->id] |= is_late[(*operand)->id];
    }
    FOR_EACH (output, &problem->outputs)
        if (!is_late[(*output)->id] && hlo_element_count((*output)->shape) == found->length)
            PUSH(memory, &found->vector_outputs, *output);
}

static bool is_wanted_only_at(const trace *tracing, const hlo_instruction *reduce,
                              expression offset)
{
    const demands *wanted = &tracing->wanted[reduce->id];
    return wanted->count == 1 &&
           index_linearize(tracing->context, wanted->items[0].point, index_sizes(reduce)) == offset;
}

/* All of a kernel's reduces must agree on the pairs. Code that skips dead rows does not know them.
 */
static bool is_wanted_in_pairs(const trace *tracing, const hlo_instruction *reduce,
                               row_findings *found)
{
    REQUIRE(!scope_is_nested(&tracing->result.scope) && !found->cross_reduces.count);
    FOR_EACH (each, &tracing->order)
        REQUIRE((*each)->attributes->needed.count == 0);
    const int64_t distance = find_partner_distance(tracing, reduce);
    REQUIRE(distance && (!found->partner_distance || found->partner_distance == distance));
    found->partner_distance = distance;
    return true;
}

/* Threads share a reduce that has the kernel's rows, if only its own row reads it, or that and its
 * partner. */
static bool take_reduce(trace *tracing, hlo_instruction *instruction)
{
    row_trace *own = tracing->kind_state;
    row_findings *found = &own->found;
    const index_point *point = tracing->wanted[instruction->id].items[0].point;
    expression step = own->column;
    if (own->is_cross[instruction->id]) {
        step = own->row;
        if (!is_wanted_only_at(tracing, instruction, own->column))
            trace_refuse(tracing, "a column's total is read by another column");
    } else if (reduces_to(instruction, found->rows, found->length) &&
               !found->follows_cross[instruction->id] &&
               (is_wanted_only_at(tracing, instruction, own->row) ||
                is_wanted_in_pairs(tracing, instruction, found))) {
        if (found->partner_distance)
            point = index_delinearize(tracing->context, own->row, index_sizes(instruction));
        PUSH(tracing->context->memory, &tracing->result.heroes, instruction);
    } else {
        return false;
    }
    const demand whole = {point,     (double)tracing->result.elements,
                          1,         1,
                          own->lane, found->adjacent_rows < TYPICAL_VECTOR ? step : NULL};
    trace_element(tracing, instruction, whole, step);
    return true;
}

static void note_read(trace *tracing, const hlo_instruction *parameter, expression offset,
                      const demand *wanted)
{
    row_trace *own = tracing->kind_state;
    const int64_t words = hlo_element_count(parameter->shape) * own->found.stack;
    const int64_t packing = tracing->result.elements / words;
    const bool may_be_codes = !wanted->indirections || hlo_type_of(parameter) == HLO_U8;
    own->found.has_packed_weights |= wanted->account != FOR_PROLOGUE && may_be_codes &&
                                     hlo_is_integer(hlo_type_of(parameter)) &&
                                     packing * words == tracing->result.elements && packing > 1 &&
                                     packing <= hlo_type_bits(hlo_type_of(parameter)) / 2 &&
                                     packing < minimum(own->found.rows, own->found.length);
    own->is_read_in_place[parameter->attributes->number] =
        offset == own->offset && tracing->wanted[parameter->id].count == 1 &&
        hlo_element_count(parameter->shape) == tracing->result.elements;
}

static bool moves_with(const demand *wanted, expression variable)
{
    FOR_EACH (coordinate, wanted->point)
        if (stride_along(*coordinate, variable))
            return true;
    return false;
}

/* Keeps apart the work that several of a thread's elements share: FOR_COLUMNS what is common, and
 * FOR_ROWS what those of a stack do. */
static void share_work(trace *tracing, demand *wanted)
{
    row_trace *own = tracing->kind_state;
    row_findings *found = &own->found;
    if (wanted->account != ONCE || found->cross_reduces.count)
        return;
    const int stack = (int)fmin(wanted->repeats, TALLEST_STACK) + 1;
    const bool by_row = moves_with(wanted, own->row), by_column = moves_with(wanted, own->column);
    if (!by_row || !by_column) {
        if (wanted->evaluations > (double)found->rows &&
            (tracing->result.kind == KERNEL_ROW ? by_column : by_row))
            wanted->account = FOR_COLUMNS;
    } else if (stack > 1 && stack <= TALLEST_STACK && found->rows % stack == 0 &&
               (found->stack == 1 || found->stack == stack)) {
        found->stack = stack;
        wanted->account = FOR_ROWS;
    }
}

static void settle_accounts(trace *tracing, row_findings *found)
{
    const element_work common = tracing->accounts[FOR_COLUMNS],
                       stacked = tracing->accounts[FOR_ROWS];
    element_work *all = &tracing->accounts[ONCE];
    found->common_operations = common.operations;
    found->common_lookups = common.lookups;
    all->operations += common.operations + stacked.operations / found->stack;
    all->lookups += common.lookups + stacked.lookups / found->stack;
    all->scattered_accesses +=
        common.scattered_accesses + stacked.scattered_accesses / found->stack;
}

static bool want_outputs(trace *tracing, const row_trace *own)
{
    const int64_t counts[] = {[EACH_ELEMENT] = tracing->result.elements,
                              [EACH_ROW] = own->found.rows,
                              [EACH_COLUMN] = own->found.length};
    FOR_EACH (output, &tracing->result.outputs) {
        const row_extent extent = row_extent_of(&own->found, *output);
        if (hlo_element_count((*output)->shape) != counts[extent])
            return trace_refuse(tracing, "the outputs differ in size");
        trace_output(tracing, *output,
                     row_point(tracing->context, own->lead, extent, *output, own->row, own->column),
                     extent == EACH_ELEMENT ? own->lane : NULL);
    }
    return true;
}

static void assign_rounds(trace *tracing, row_findings *found)
{
    int *rounds = NEW_ARRAY(tracing->context->memory, int, tracing->computation->id_limit);
    FOR_EACH (hero, &tracing->result.heroes)
        rounds[(*hero)->id] = 1;
    FOR_EACH (each, &tracing->order) {
        int64_t before = 0;
        FOR_EACH (operand, &(*each)->operands)
            before = maximum(before, rounds[(*operand)->id]);
        rounds[(*each)->id] += (int)before;
    }
    found->rounds_before = rounds;
    found->round_count = rounds[tracing->computation->root->id];
    FOR_EACH (output, &tracing->result.outputs)
        found->ends_with_rows |= row_extent_of(found, *output) == EACH_ELEMENT &&
                                 rounds[(*output)->id] == found->round_count;
    FOR_EACH (cross, &found->cross_reduces)
        found->ends_with_rows |= rounds[(*cross)->id] == found->round_count;
}

/* The least that any tiling needs. With cross reduces, a thread holds its share of a whole row: the
 * operands, as much again that is made of them, and the columns' totals. */
static void count_resources(trace *tracing, const row_findings *found)
{
    kernel_problem *result = &tracing->result;
    const bool may_be_flat = result->kind == KERNEL_ROW || scope_is_local(&result->scope);
    const int height = row_set_count(found) * (may_be_flat ? 1 : TYPICAL_VECTOR);
    int totals = 0, cross_totals = 0, streamed = 0;
    FOR_EACH (hero, &result->heroes)
        totals += height * hlo_result_count(*hero);
    FOR_EACH (cross, &found->cross_reduces)
        cross_totals += hlo_result_count(*cross);
    for (int i = 0; i < tracing->computation->parameters.count; i++)
        streamed += result->operands[i].is_streamed;

    const int64_t share = maximum(ceiling_divide(found->length, MAX_ROW_THREADS), TYPICAL_VECTOR);
    const int64_t held = cross_totals ? share * 2 * (streamed + cross_totals) : 0;
    result->registers = (int)minimum(INT64_C(2) * totals + held, INT32_MAX);
    const int64_t exchanged = (int64_t)totals * (result->kind == KERNEL_ROW ? 1 : WARP_SIZE) *
                              (MAX_ROW_THREADS / WARP_SIZE);
    result->shared_bytes = (int)minimum(
        WARP_TOTAL_BYTES * (exchanged + cross_totals * minimum(share, 16) * MAX_ROW_THREADS / 2),
        INT32_MAX);
}

/* Sorts the work into what a sweep does for each element, and what is left for each row. */
static bool trace_by_extent(trace *tracing, row_findings *found)
{
    const kernel_problem *result = &tracing->result;
    bool *is_swept = NEW_ARRAY(tracing->context->memory, bool, tracing->computation->id_limit);
    FOR_EACH (output, &result->outputs)
        is_swept[(*output)->id] = row_extent_of(found, *output) != EACH_ROW;
    double code_size = 1;
    for (int i = tracing->order.count - 1; i >= 0; i--) {
        const hlo_instruction *each = tracing->order.items[i];
        const double code_before = tracing->code_size, before = tracing->accounts[ONCE].operations;
        REQUIRE(trace_back(tracing, i, i + 1));
        is_swept[each->id] |= index_is_reduction(each) && index_depth(each) > SHORT_DEPTH;
        FOR_EACH (operand, &each->operands)
            is_swept[(*operand)->id] |= is_swept[each->id];
        if (is_swept[each->id])
            code_size += tracing->code_size - code_before;
        else
            found->closing_operations +=
                (tracing->accounts[ONCE].operations - before) / (double)found->rows;
    }
    found->element_code_size =
        (int)fmin(found->length > SHORT_DEPTH ? code_size : tracing->code_size + 1, 1e9);
    return true;
}

static bool trace_rows(trace *tracing, row_trace *own)
{
    row_findings *found = &own->found;
    find_cross_reduces(tracing, own);
    find_vector_outputs(tracing, found);
    REQUIRE(want_outputs(tracing, own));
    REQUIRE(trace_by_extent(tracing, found));

    /* The lead lays out the outputs, so it has to be a hero. The trace met them last to first. */
    hlo_instructions *heroes = &tracing->result.heroes;
    if (heroes->count == 0 || LAST(heroes) != own->lead)
        return trace_refuse(tracing, "a reduction is read by other rows than its own");
    if (found->partner_distance && found->rows / found->stack % (2 * found->partner_distance))
        return trace_refuse(tracing, "a pair of rows would have different vectors");
    if (tracing->result.updates && found->cross_reduces.count)
        return trace_refuse(tracing, "an update takes no totals of columns");
    for (int i = 0, j = heroes->count - 1; i < j; i++, j--) {
        hlo_instruction *later = heroes->items[i];
        heroes->items[i] = heroes->items[j];
        heroes->items[j] = later;
    }
    assign_rounds(tracing, found);
    FOR_EACH (each, &tracing->order)
        if (is_prologue_reduce(*each) && found->rounds_before[(*each)->id])
            return trace_refuse(tracing, "a prologue has to come first");
    count_resources(tracing, found);
    settle_accounts(tracing, found);
    return true;
}

int64_t row_adjacent_count(const hlo_instruction *reduce)
{
    const hlo_list sizes = hlo_sizes(hlo_operand(reduce, 0));
    int64_t count = 1;
    for (int i = sizes.count - 1; i >= 0; count *= sizes.items[i--])
        if (sizes.items[i] > 1 && hlo_list_find(reduce->attributes->dimensions, i) >= 0)
            break;
    return count;
}

static void try_with_lead(kind_search *search, kernel_kind kind, const hlo_instruction *lead)
{
    index_context *context = search->context;
    row_trace *own = NEW(context->memory, row_trace);
    own->lead = lead;
    own->is_read_in_place = NEW_ARRAY(context->memory, bool, search->computation->parameters.count);
    own->found = (row_findings){hlo_list_product(index_sizes(lead)), index_depth(lead),
                                row_adjacent_count(lead), .stack = 1,
                                .is_read_in_place = own->is_read_in_place};
    own->row = index_variable(context, own->found.rows);
    own->column = index_variable(context, own->found.length);
    own->lane = kind == KERNEL_ROW ? own->column : own->row;
    own->offset = term_offset(context, lead, own->row, own->column);

    trace tracing = trace_begin(search, kind, own->found.rows * own->found.length);
    tracing.kind_state = own;
    tracing.take_hero = take_reduce;
    tracing.on_read = note_read;
    tracing.on_broadcast = share_work;
    tracing.result.findings.row = &own->found;
    trace_rows(&tracing, own);
    trace_end(search, &tracing);
}

/* The first of the deepest reduces, among those that run along memory or across it; or NULL. */
static const hlo_instruction *find_lead(const kind_search *search, bool runs_across)
{
    const hlo_instruction *lead = NULL;
    FOR_EACH (each, &search->order)
        if ((*each)->opcode == HLO_REDUCE && !is_prologue_reduce(*each) &&
            (row_adjacent_count(*each) > 1) == runs_across &&
            index_depth(*each) > (lead ? index_depth(lead) : 1))
            lead = *each;
    return lead;
}

void match_row(kind_search *search)
{
    const hlo_instruction *lead = find_lead(search, false);
    if (lead)
        try_with_lead(search, KERNEL_ROW, lead);
}

void match_column(kind_search *search)
{
    const hlo_instruction *across = find_lead(search, true);
    if (across)
        try_with_lead(search, KERNEL_COLUMN, across);

    /* A transpose that is fused in turns one kind into the other. */
    const hlo_instruction *along = find_lead(search, false);
    if (search->best.refusal || search->best.work.scattered_accesses == 0)
        return;
    if (across)
        try_with_lead(search, KERNEL_ROW, across);
    if (along && hlo_list_product(index_sizes(along)) > 1)
        try_with_lead(search, KERNEL_COLUMN, along);
}
