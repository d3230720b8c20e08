#include "kernel/attention/staged.h"

#include "hlo/query.h"
#include "kernel/attention/match.h"

typedef const index_expression *expression;

enum { LARGEST_FORMULA = 128, MOST_HEADS = 256 };

typedef struct {
    index_context *context;
    const attention_findings *found;
    expression batch, row, column;
    staged_operands staged;
    index_points points; /* of each of those */
    int budget;          /* of instructions, since a formula is walked as a tree */
} staging_search;

const index_point *staged_point(index_context *context, const staged_operand *staged,
                                const index_point *score)
{
    index_read read = {staged->operand, score};
    FOR_EACH (position, &staged->path)
        read = index_reads_of(context, read.array, read.point, NULL).items[*position];
    return read.point;
}

static bool point_mentions(const index_point *point, expression variable)
{
    FOR_EACH (coordinate, point)
        if (mentions_variable(*coordinate, variable))
            return true;
    return false;
}

static bool only_moves(const hlo_instruction *x)
{
    return hlo_is_free_move(x) || x->opcode == HLO_SLICE;
}

static bool loads_by_column(staging_search *search, const hlo_instruction *x,
                            const index_point *point)
{
    REQUIRE(--search->budget > 0 && point_mentions(point, search->column));
    if (!only_moves(x) && !hlo_opcode_is(x->opcode, HLO_ELEMENTWISE))
        return !hlo_is_free_to_repeat(x);
    const index_reads reads = index_reads_of(search->context, x, point, NULL);
    FOR_EACH (read, &reads)
        if (loads_by_column(search, read->array, read->point))
            return true;
    return false;
}

static expression offset_at(const staging_search *search, const staged_operand *staged,
                            expression batch, expression row, expression column)
{
    const index_point *score =
        index_point_of(search->context, (expression[]){batch, row, column}, 3);
    return index_linearize(search->context, staged_point(search->context, staged, score),
                           hlo_sizes(staged->source));
}

/* Do its columns, or its rows, lie in aligned runs of 16 bytes? */
static bool has_runs(const staging_search *search, const staged_operand *staged, bool along_rows)
{
    index_context *context = search->context;
    const int64_t count = along_rows ? search->found->row_count : search->found->column_count;
    const int width = WIDEST_ACCESS_BYTES / hlo_type_bytes(hlo_type_of(staged->source));
    REQUIRE(count % width == 0 && width <= FRAGMENT_ROWS);
    expression within = index_variable(context, width);
    expression line = index_combine(context, width, index_variable(context, count / width), within);
    expression first =
        index_combine(context, -1, within,
                      offset_at(search, staged, search->batch, along_rows ? line : search->row,
                                along_rows ? search->column : line));
    return !mentions_variable(first, within) && index_alignment(first) % width == 0 &&
           index_constant_term(first) % width == 0;
}

static int64_t find_batch_period(const staging_search *search, const staged_operand *staged)
{
    index_context *context = search->context;
    const int64_t count = search->found->batch_count;
    for (int64_t period = 2; period < count && period <= MOST_HEADS; period++) {
        if (count % period)
            continue;
        expression repeat = index_variable(context, count / period);
        expression batch = index_combine(context, period, repeat, index_variable(context, period));
        if (!mentions_variable(offset_at(search, staged, batch, search->row, search->column),
                               repeat))
            return period;
    }
    return 0;
}

static void add_staged(staging_search *search, staged_operand staged, const index_point *point)
{
    for (int i = 0; i < search->staged.count; i++)
        if (search->staged.items[i].source == staged.source && search->points.items[i] == point)
            return;
    if (search->staged.count == MAX_STAGED_OPERANDS)
        return;
    PUSH(search->context->memory, &search->staged, staged);
    PUSH(search->context->memory, &search->points, point);
}

static void search_from(staging_search *search, staged_operand staged, const index_point *point)
{
    const hlo_instruction *x = staged.source;
    const int bits = hlo_type_of(x) == HLO_PRED ? 8 : hlo_type_bits(hlo_type_of(x));
    if (--search->budget < 0 || !point_mentions(point, search->column))
        return;
    if (!only_moves(x) && !point_mentions(point, search->row)) {
        if (bits <= 32 && loads_by_column(search, x, point))
            add_staged(search, staged, point);
    } else if (x->opcode == HLO_PARAMETER) {
        if (bits < 8 || bits > 32)
            return;
        staged.form = has_runs(search, &staged, false) ? STAGED_ROW_MAJOR : STAGED_COLUMN_MAJOR;
        staged.batch_period = find_batch_period(search, &staged);
        if (staged.form == STAGED_ROW_MAJOR || has_runs(search, &staged, true))
            add_staged(search, staged, point);
    } else if (only_moves(x) || hlo_opcode_is(x->opcode, HLO_ELEMENTWISE)) {
        const index_reads reads = index_reads_of(search->context, x, point, NULL);
        for (int i = 0; i < reads.count; i++) {
            staged_operand deeper = staged;
            deeper.source = reads.items[i].array;
            deeper.path = hlo_list_join(search->context->memory, staged.path, HLO_LIST(i));
            search_from(search, deeper, reads.items[i].point);
        }
    }
}

static bool is_made_in_sweep(const attention_findings *found, const hlo_instruction *x)
{
    const hlo_instruction *difference =
        found->exponential ? hlo_operand(found->exponential, 0) : NULL;
    return has_instruction(found->swept, x) || has_instruction(found->scores, x) ||
           (difference && x == hlo_operand(difference, 1));
}

staged_operands find_staged_operands(index_context *context, const attention_findings *found)
{
    staging_search search = {context, found, index_variable(context, found->batch_count)};
    search.row = index_variable(context, found->row_count);
    search.column = index_variable(context, found->column_count);
    const index_point *score =
        index_point_of(context, (expression[]){search.batch, search.row, search.column}, 3);
    FOR_EACH (each, &found->swept) {
        FOR_EACH (operand, &(*each)->operands) {
            search.budget = LARGEST_FORMULA;
            if (found->row_count >= FRAGMENT_ROWS && !is_made_in_sweep(found, *operand))
                search_from(&search, (staged_operand){STAGED_BY_COLUMN, *operand, *operand}, score);
        }
    }
    return search.staged;
}
