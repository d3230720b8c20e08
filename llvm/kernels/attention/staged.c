#include "llvm/kernels/attention/staged.h"

#include "base/integer.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { WORD_BYTES = 4, WORDS_AT_ONCE = WIDEST_ACCESS_BYTES / WORD_BYTES };

static bool has_form(const attention_tile *tile, int number, bool is_by_column)
{
    return tile->tiling->staged_offsets[number] >= 0 &&
           (tile->found->staged.items[number].form == STAGED_BY_COLUMN) == is_by_column;
}

static bool has_any(const attention_tile *tile, bool is_by_column)
{
    for (int i = 0; i < tile->found->staged.count; i++)
        if (has_form(tile, i, is_by_column))
            return true;
    return false;
}

static LLVMValueRef address_in(const attention_tile *tile, int number, expression bytes)
{
    index_context *indices = tile->emitter->indices;
    const warp_memory *memory = &tile->tiling->staged;
    bytes = index_affine(indices, 1, bytes, memory->offset + tile->tiling->staged_offsets[number]);
    return shared_at(tile->emitter, tile->role->at->shared,
                     index_combine(indices, memory->stride, tile->role->warp, bytes));
}

/* The first of a run of elements, moved inside if it is not. */
static expression confine_run(index_context *indices, expression first, int width, int64_t count)
{
    expression run = index_confine(indices, index_divide(indices, first, width), count / width);
    return index_affine(indices, width, run, 0);
}

/* By column */

static hlo_type word_type(const hlo_instruction *x)
{
    return hlo_is_float(hlo_type_of(x)) ? HLO_F32 : HLO_U32;
}

static ir_value as_type(ir_builder *ir, ir_value x, hlo_type type)
{
    return hlo_is_float(type) ? ir_reinterpret(ir, x, type) : ir_resize(ir, x, type);
}

/* Of each 16 columns, a lane of a fragment has two pairs that are 8 apart. They are kept together.
 */
static expression word_of(const attention_tile *tile, expression column)
{
    index_context *indices = tile->emitter->indices;
    if (tile->lanes_per_row == 1)
        return column;
    const index_point *digits =
        index_delinearize(indices, column, HLO_LIST(ceiling_divide(column->high + 1, 16), 2, 4, 2));
    const expression swapped[] = {digits->items[0], digits->items[2], digits->items[1],
                                  digits->items[3]};
    return index_linearize(indices, index_point_of(indices, swapped, 4),
                           HLO_LIST(ceiling_divide(column->high + 1, 16), 4, 2, 2));
}

static expression column_of_lane(const attention_tile *tile, int turn)
{
    return index_affine(tile->emitter->indices, 1, tile->role->lane, (int64_t)turn * WARP_SIZE);
}

static int words_of_lane(const attention_tile *tile)
{
    return (int)ceiling_divide(tile->config->columns, WARP_SIZE);
}

static ir_value *fetch_columns(const attention_tile *tile, int number, expression step)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const staged_operand *staged = &tile->found->staged.items[number];
    tile_layout points = {0};
    for (int turn = 0; turn < words_of_lane(tile); turn++) {
        expression column =
            index_combine(indices, tile->config->columns, step, column_of_lane(tile, turn));
        column = index_confine(indices, column, tile->found->column_count);
        PUSH(emitter->memory, &points,
             staged_point(indices, staged, score_point(tile, indices->zero, column)));
    }
    ir_value *values = element_emit(emitter, staged->source, points);
    for (int turn = 0; turn < points.count; turn++)
        values[turn] = as_type(emitter->ir, values[turn], word_type(staged->source));
    return values;
}

static void store_columns(const attention_tile *tile, int number, carried_values words)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const ir_value *values = carried_get(emitter, words);
    for (int turn = 0; turn < words.count; turn++) {
        expression column = column_of_lane(tile, turn);
        expression bytes = index_affine(indices, WORD_BYTES, word_of(tile, column), 0);
        ELEMENT_IF (emitter, index_below(indices, column, tile->config->columns))
            gpu_store(emitter->ir, address_in(tile, number, bytes), &values[turn], 1);
    }
}

/* `loads` remembers each access by where it starts. */
static ir_value read_column(const attention_tile *tile, int number, const score_place *place,
                            map *loads)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const hlo_instruction *source = tile->found->staged.items[number].source;
    expression word = word_of(tile, place->column);
    const int64_t within = index_constant_term(word) % WORDS_AT_ONCE;
    expression first = index_affine(indices, WORD_BYTES, word, -within * WORD_BYTES);
    ir_value *words = MAP_GET(loads, first);
    if (!words) {
        words = *MAP_SLOT(loads, first) = NEW_ARRAY(emitter->memory, ir_value, WORDS_AT_ONCE);
        gpu_load(emitter->ir, address_in(tile, number, first), word_type(source), WORDS_AT_ONCE,
                 false, words);
    }
    return as_type(emitter->ir, words[within], hlo_type_of(source));
}

/* Tiles */

static expression bytes_in_tile(const attention_tile *tile, int number, expression row,
                                expression column)
{
    index_context *indices = tile->emitter->indices;
    const staged_operand *staged = &tile->found->staged.items[number];
    const bool is_row_major = staged->form == STAGED_ROW_MAJOR;
    expression within = index_affine(indices, hlo_type_bytes(hlo_type_of(staged->source)),
                                     is_row_major ? column : row, 0);
    return index_combine(indices, tile->tiling->staged_pitches[number], is_row_major ? row : column,
                         within);
}

/* Copies the run of elements that starts at one of the warp's rows and one of the step's columns.
 */
static void copy_run(const attention_tile *tile, int number, expression step, expression row,
                     expression column)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const attention_findings *found = tile->found;
    const staged_operand *staged = &found->staged.items[number];
    const hlo_instruction *source = staged->source;
    const int width = WIDEST_ACCESS_BYTES / hlo_type_bytes(hlo_type_of(source));
    const bool is_row_major = staged->form == STAGED_ROW_MAJOR;
    LLVMValueRef target = address_in(tile, number, bytes_in_tile(tile, number, row, column));

    row = index_combine(indices, tile->run_step - FRAGMENT_ROWS,
                        index_divide(indices, row, FRAGMENT_ROWS), row);
    row =
        index_combine(indices, 1, row, index_combine(indices, 1, tile->first_row, tile->warp_row));
    row = confine_run(indices, row, is_row_major ? 1 : width, found->row_count);
    column = index_combine(indices, tile->config->columns, step, column);
    column = confine_run(indices, column, is_row_major ? width : 1, found->column_count);
    const index_point *point = staged_point(indices, staged, score_point(tile, row, column));
    LLVMValueRef from =
        element_address(emitter, emitter->operands[source->attributes->number], hlo_type_of(source),
                        index_linearize(indices, point, hlo_sizes(source)));
    tensor_copy(emitter->ir, target, from, WIDEST_ACCESS_BYTES,
                ir_integer(emitter->ir, HLO_U32, WIDEST_ACCESS_BYTES));
}

static void fetch_tile(const attention_tile *tile, int number, expression step)
{
    index_context *indices = tile->emitter->indices;
    const staged_operand *staged = &tile->found->staged.items[number];
    const int width = WIDEST_ACCESS_BYTES / hlo_type_bytes(hlo_type_of(staged->source));
    const int rows = tile->config->rows / tile->config->warps_down, columns = tile->config->columns;
    const bool is_row_major = staged->form == STAGED_ROW_MAJOR;
    const int runs = rows * columns / width, across = (is_row_major ? columns : rows) / width;
    for (int turn = 0; turn * WARP_SIZE < runs; turn++) {
        expression run = column_of_lane(tile, turn), major = index_divide(indices, run, across);
        expression minor = index_affine(indices, width, index_modulo(indices, run, across), 0);
        ELEMENT_IF (tile->emitter, index_below(indices, run, runs))
            copy_run(tile, number, step, is_row_major ? major : minor,
                     is_row_major ? minor : major);
    }
}

/* `loads` remembers each pair of neighbours by its first place. */
static ir_value read_tile(const attention_tile *tile, int number, const score_place *place,
                          map *loads)
{
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const staged_operand *staged = &tile->found->staged.items[number];
    const int count = staged->form == STAGED_ROW_MAJOR ? 2 : 1;
    const ptrdiff_t within = (place - tile->places.items) % count;
    place -= within;
    ir_value *values = map_get(loads, (const void *)&place, sizeof(const score_place *));
    if (!values) {
        expression row = index_combine(indices, -1, tile->warp_row, tile->local_rows[place->row]);
        row = index_combine(indices, FRAGMENT_ROWS - tile->run_step,
                            index_divide(indices, row, tile->run_step), row);
        values = *map_slot(loads, (const void *)&place, sizeof(const score_place *)) =
            NEW_ARRAY(emitter->memory, ir_value, count);
        gpu_load(emitter->ir,
                 address_in(tile, number, bytes_in_tile(tile, number, row, place->column)),
                 hlo_type_of(staged->source), count, false, values);
    }
    return values[within];
}

/* Both */

/* wgmma without a lookahead has no registers to spare, and waits long enough for its scores. */
static bool fetches_words_early(const attention_tile *tile)
{
    return tile->config->unit != UNIT_WGMMA || tile->config->lookahead;
}

static void fetch_words(const attention_tile *tile, const staging *state, expression step)
{
    for (int i = 0; i < tile->found->staged.count; i++)
        if (has_form(tile, i, true))
            carried_set(tile->emitter, state->words[i], fetch_columns(tile, i, step));
}

static void fetch_tiles(const attention_tile *tile, expression step)
{
    if (!has_any(tile, false))
        return;
    tensor_warp_barrier(tile->emitter->ir);
    for (int i = 0; i < tile->found->staged.count; i++)
        if (has_form(tile, i, false))
            fetch_tile(tile, i, step);
    tensor_commit_copies(tile->emitter->ir);
}

staging begin_staging(const attention_tile *tile, expression first)
{
    staging state = {0};
    for (int i = 0; i < tile->found->staged.count; i++)
        if (has_form(tile, i, true))
            state.words[i] =
                carry_values(tile->emitter, fetch_columns(tile, i, first), words_of_lane(tile));
    fetch_tiles(tile, first);
    return state;
}

void fetch_staged(const attention_tile *tile, const staging *state, expression step)
{
    if (!fetches_words_early(tile))
        fetch_words(tile, state, step);
    fetch_tiles(tile, step);
}

void await_staged(const attention_tile *tile, const staging *state, expression step)
{
    element_emitter *emitter = tile->emitter;
    if (has_any(tile, true))
        tensor_warp_barrier(emitter->ir);
    for (int i = 0; i < tile->found->staged.count; i++)
        if (has_form(tile, i, true))
            store_columns(tile, i, state->words[i]);
    if (fetches_words_early(tile))
        fetch_words(tile, state, index_affine(emitter->indices, 1, step, 1));
    if (has_any(tile, false))
        tensor_await_copies(emitter->ir, 0);
    if (has_any(tile, true) || has_any(tile, false))
        tensor_warp_barrier(emitter->ir);
}

void define_staged(const attention_tile *tile, tile_layout points, const int *numbers)
{
    element_emitter *emitter = tile->emitter;
    for (int i = 0; i < tile->found->staged.count; i++) {
        const staged_operand *staged = &tile->found->staged.items[i];
        map loads = {.memory = emitter->memory};
        for (int j = 0; tile->tiling->staged_offsets[i] >= 0 && j < points.count; j++) {
            const index_point *point = staged_point(emitter->indices, staged, points.items[j]);
            if (element_recall(emitter, staged->source, point))
                continue;
            const ir_value value = (staged->form == STAGED_BY_COLUMN ? read_column : read_tile)(
                tile, i, &tile->places.items[numbers[j]], &loads);
            element_remember(emitter, staged->source, point,
                             COPY_ARRAY(emitter->memory, &value, 1));
        }
    }
}
