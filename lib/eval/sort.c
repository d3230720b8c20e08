/* Sorts of all kinds, by a merge sort of positions: stable, and safe whatever a comparator says. */
#include "eval/function.h"
#include "hlo/lines.h"
#include "hlo/query.h"

#include <string.h>

typedef struct {
    const operation *step;
    function *comparator; /* or NULL, for the total order of the keys */
    int key_count;
    element *arguments;
    int64_t length;
    int64_t *positions, *spare;
} sorter;

static bool make_sorter(const operation *step, int64_t length, sorter *sorting)
{
    *sorting = (sorter){
        .step = step,
        .comparator = step->instruction->called.count ? eval_function(step, 0) : NULL,
        .key_count = step->instruction->opcode == HLO_PARTITION
                         ? 1
                         : hlo_line_operands(step->instruction).count,
        .arguments = NEW_ARRAY(step->scratch, element, 2 * step->operand_count),
        .length = length,
        .positions = eval_scratch(step, length, sizeof(int64_t)),
        .spare = eval_scratch(step, length, sizeof(int64_t)),
    };
    return sorting->positions && sorting->spare;
}

static bool goes_before(const sorter *sorting, int64_t a, int64_t b)
{
    const operation *step = sorting->step;
    element *arguments = sorting->arguments;
    for (int i = 0; i < sorting->key_count; i++) {
        arguments[2 * i] = eval_get(step->operands[i], a);
        arguments[2 * i + 1] = eval_get(step->operands[i], b);
    }
    if (sorting->comparator)
        return !step->error->failed && eval_apply(sorting->comparator, arguments, arguments) &&
               arguments[0].bits;
    int order = 0;
    for (int i = 0; order == 0 && i < sorting->key_count; i++)
        order = eval_total_order(step->operands[i]->shape->type, arguments[2 * i],
                                 arguments[2 * i + 1]);
    return step->attributes->largest ? order > 0 : order < 0;
}

static void merge(const sorter *sorting, int64_t first, int64_t middle, int64_t limit)
{
    const int64_t *from = sorting->positions;
    for (int64_t i = first, left = first, right = middle; i < limit; i++) {
        const bool takes_right =
            left == middle || (right < limit && goes_before(sorting, from[right], from[left]));
        sorting->spare[i] = from[takes_right ? right++ : left++];
    }
}

/* Puts the positions `start`, `start + stride`, ... in order. */
static void sort_line(const sorter *sorting, int64_t start, int64_t stride)
{
    const int64_t length = sorting->length;
    for (int64_t i = 0; i < length; i++)
        sorting->positions[i] = start + i * stride;
    for (int64_t run = 1; run < length; run *= 2) {
        for (int64_t i = 0; i < length; i += 2 * run)
            merge(sorting, i, minimum(i + run, length), minimum(i + 2 * run, length));
        memcpy(sorting->positions, sorting->spare, (size_t)length * sizeof(int64_t));
    }
}

bool eval_sort(const operation *step)
{
    const hlo_list sizes = eval_sizes(step->operands[0]);
    const int64_t dimension = step->attributes->dimensions.items[0];
    const hlo_list others = hlo_list_others(step->scratch, sizes.count, HLO_LIST(dimension));
    const view whole = eval_view(step->operands[0]), lines = eval_view_of(&whole, others);
    sorter sorting;
    TRY(make_sorter(step, sizes.items[dimension], &sorting));
    FOR_EACH_INDEX (line, hlo_list_pick(step->scratch, sizes, others)) {
        const int64_t start = eval_offset(&lines, &line), stride = whole.strides[dimension];
        sort_line(&sorting, start, stride);
        for (int part = 0; part < step->operand_count; part++)
            for (int64_t i = 0; i < sorting.length; i++)
                eval_put(eval_part(step->result, part), start + i * stride,
                         eval_get(step->operands[part], sorting.positions[i]));
    }
    return true;
}

bool eval_top_k(const operation *step)
{
    const hlo_literal *operand = step->operands[0];
    const int64_t length = LAST(&operand->shape->sizes), k = step->attributes->k;
    sorter sorting;
    TRY(make_sorter(step, length, &sorting));
    for (int64_t row = 0; row < eval_count(operand) / length; row++) {
        sort_line(&sorting, row * length, 1);
        for (int64_t i = 0; i < k; i++) {
            const int64_t position = sorting.positions[i];
            eval_put(step->result->elements[0], row * k + i, eval_get(operand, position));
            eval_put_wide(step->result->elements[1], row * k + i, position - row * length);
        }
    }
    return true;
}

static int64_t live_length(const operation *step)
{
    const int64_t length = hlo_lines_of(step->instruction).length;
    if (!hlo_live_length(step->instruction))
        return length;
    return minimum((uint32_t)eval_get(step->operands[step->operand_count - 1], 0).bits, length);
}

bool eval_argsort(const operation *step)
{
    const hlo_lines lines = hlo_lines_of(step->instruction);
    const int64_t segment = step->attributes->segment_length;
    sorter sorting;
    TRY(make_sorter(step, lines.length, &sorting));
    for (int64_t line = 0, written = 0; line < lines.outer; line++) {
        for (int64_t first = 0; first < lines.length; first += segment) {
            const int64_t kept =
                minimum(minimum(segment, lines.length - first), step->attributes->k);
            sorting.length = clamp(live_length(step) - first, 0, segment);
            sort_line(&sorting, line * lines.length + first, 1);
            for (int64_t i = 0; i < kept; i++)
                eval_put_wide(step->result, written++,
                              i < sorting.length ? sorting.positions[i] % lines.length : first + i);
        }
    }
    return true;
}

bool eval_count_digits(const operation *step)
{
    const hlo_lines lines = hlo_lines_of(step->instruction);
    const int64_t live = live_length(step);
    for (int64_t i = 0; i < eval_count(step->operands[0]); i++) {
        const uint64_t key = eval_get(step->operands[0], i).bits;
        for (int64_t digit = 0; digit < step->attributes->k && i % lines.length < live; digit++) {
            const int64_t bin = i / lines.length * lines.result_length + digit * DIGIT_VALUES +
                                (int64_t)((key >> digit * DIGIT_BITS) % DIGIT_VALUES);
            eval_put(step->result, bin, (element){eval_get(step->result, bin).bits + 1});
        }
    }
    return true;
}

bool eval_partition(const operation *step)
{
    const hlo_lines lines = hlo_lines_of(step->instruction);
    sorter sorting;
    TRY(make_sorter(step, lines.length, &sorting));
    sorting.length = live_length(step);
    for (int64_t start = 0; start < eval_count(step->operands[0]); start += lines.length) {
        sort_line(&sorting, start, 1);
        for (int part = 0; part < hlo_result_count(step->instruction); part++)
            for (int64_t i = 0; i < sorting.length; i++)
                eval_put(eval_part(step->result, part), start + i,
                         eval_get(step->operands[2 + part], sorting.positions[i]));
    }
    return true;
}
