#include "llvm/kernels/matrix/epilogue.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "llvm/encoding.h"
#include "llvm/formula.h"
#include "llvm/kernels/matrix/runs.h"
#include "llvm/kernels/matrix/writer.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { CODE_TO_SKEW = 4 }; /* for each element */
enum { MOST_VECTORS_AT_ONCE = 8 };

writer plan_staging(const pipeline *self, const epilogue *work, bool is_whole)
{
    const matrix_outputs *outputs = work->outputs;
    const warp_tile *tile = work->tiles;
    writer writing = {self, self->at->emitter, work, outputs->products.count};
    writing.counts[outputs->is_swapped] = outputs->shape.row_count;
    writing.counts[!outputs->is_swapped] = outputs->shape.column_count;
    const hlo_type type = staged_type(outputs, tile->engine->accumulator);
    const int size = hlo_type_bytes(type), columns = tile->across * FRAGMENT_COLUMNS;
    const int column_bytes = FRAGMENT_ROWS * size * writing.product_count;
    writing.width = piece_width(outputs, tile->engine->accumulator, columns, is_whole);
    writing.across = columns / writing.width;
    writing.piece_bytes = writing.width * column_bytes;
    writing.vector = (int)minimum(outputs->vector, FRAGMENT_ROWS * writing.width / WARP_SIZE);
    if (outputs->is_row_minor && tile->lines_in_word == 4)
        writing.vector = (int)minimum(writing.vector, 2);
    writing.is_skewed = is_piece_skewed(outputs, writing.width);
    if (writing.is_skewed)
        writing.vector = outputs->skewed_vector;
    for (int i = 0; i < writing.product_count; i++)
        writing.plans[i] = (panel_plan){.type = type,
                                        .is_depth_minor = true,
                                        .major = FRAGMENT_ROWS,
                                        .span = (int)minimum(writing.width, 128 / size),
                                        .swizzles_pairs = size == 4,
                                        .offset = i * FRAGMENT_ROWS * writing.width * size};
    const int own_bytes = is_whole ? tile->down * columns * column_bytes : STAGING_BYTES;
    writing.base =
        work->own_staging
            ? work->own_staging
            : shared_at(writing.emitter, work->staging,
                        index_affine(writing.emitter->indices, own_bytes, self->warp, 0));
    return writing;
}

/* The writer for one piece of a whole tile. */
static writer at_piece(writer writing, expression piece)
{
    writing.base = shared_at(writing.emitter, writing.base,
                             index_affine(writing.emitter->indices, writing.piece_bytes, piece, 0));
    return writing;
}

/* A warp writes four adjacent rows of words at once, and may read rows that are four apart. So each
 * four are rotated by their number, and both find different banks. */
LLVMValueRef staged_at(const writer *writing, int product, expression row, expression column)
{
    index_context *indices = writing->emitter->indices;
    if (writing->plans->swizzles_pairs && writing->work->outputs->is_row_minor) {
        expression four = index_divide(indices, row, 4);
        row = index_combine(indices, 4, four,
                            index_modulo(indices, index_combine(indices, 1, row, four), 4));
    }
    return panel_address(writing->emitter, (panel){&writing->plans[product], writing->base}, row,
                         column);
}

static void stage_by_pairs(const writer *writing, int product, const ir_value *sums, int count)
{
    index_context *indices = writing->emitter->indices;
    const warp_tile *tile = &writing->work->tiles[product];
    for (int i = 0; i < count; i += 2) {
        expression row = index_combine(indices, -1, tile->row, warp_tile_row(tile, i));
        expression column = index_combine(indices, -1, tile->column, warp_tile_column(tile, i));
        gpu_store(writing->emitter->ir, staged_at(writing, product, row, column), sums + i, 2);
    }
}

/* Two fragments at a time: each half of the warp says where the rows of one go. */
static void stage_by_matrices(const writer *writing, int product, const ir_value *sums, int count)
{
    index_context *indices = writing->emitter->indices;
    ir_builder *ir = writing->emitter->ir;
    expression row = index_modulo(indices, writing->pipeline->lane, FRAGMENT_ROWS);
    expression half = index_divide(indices, writing->pipeline->lane, FRAGMENT_ROWS);
    for (int fragment = 0; fragment < count / FRAGMENT_ELEMENTS; fragment += 2) {
        ir_value words[4];
        for (int i = 0; i < 4; i++, sums += 2)
            words[i] = encoding_pack(ir, sums, 2);
        expression column =
            index_affine(indices, FRAGMENT_COLUMNS, index_affine(indices, 1, half, fragment), 0);
        tensor_store_matrices(ir, staged_at(writing, product, row, column), words);
    }
}

static void stage_piece(const writer *writing, int piece)
{
    ir_builder *ir = writing->emitter->ir;
    const hlo_type type = writing->plans->type;
    const int count = writing->width / FRAGMENT_COLUMNS * FRAGMENT_ELEMENTS;
    const bool has_matrices = target_has(ir->target, FEATURE_STMATRIX) &&
                              hlo_type_bytes(type) == 2 &&
                              writing->width % (2 * FRAGMENT_COLUMNS) == 0;
    for (int product = 0; product < writing->product_count; product++) {
        const ir_variable *variables = writing->work->tiles[product].sums.variables;
        ir_value sums[WIDEST_PIECE / FRAGMENT_COLUMNS * FRAGMENT_ELEMENTS];
        for (int i = 0; i < count; i++)
            sums[i] = ir_reinterpret(ir, ir_get(ir, variables[piece * count + i]), type);
        (has_matrices ? stage_by_matrices : stage_by_pairs)(writing, product, sums, count);
    }
}

bool take_point(const writer *writing, const expression lines[2], expression exists,
                batch_of_sums *taken)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    expression inside[2];
    for (int side = 0; side < 2; side++) {
        exists =
            index_both(indices, exists, index_below(indices, lines[side], writing->counts[side]));
        inside[side] = index_confine(indices, lines[side], writing->counts[side]);
    }
    exists = index_both(indices, exists,
                        is_within_crop(indices, writing->work->outputs, writing->work->batch,
                                       inside[0], inside[1]));
    REQUIRE(exists->high > 0);
    PUSH(
        emitter->memory, &taken->made,
        product_point(indices, writing->work->outputs, writing->work->batch, inside[0], inside[1]));
    PUSH(emitter->memory, &taken->conditions, exists);
    return true;
}

expression product_row(const writer *writing, expression start, expression nth)
{
    return index_combine(writing->emitter->indices, 1, writing->work->row,
                         warp_tile_line(writing->work->tiles, start, nth));
}

expression staged_row(const writer *writing, expression nth)
{
    index_context *indices = writing->emitter->indices;
    return !writing->work->tiles->lines_in_word
               ? nth
               : index_combine(indices, FRAGMENT_ROWS / 2, index_modulo(indices, nth, 2),
                               index_divide(indices, nth, 2));
}

void take_elements(const writer *writing, const expression first[2], int count,
                   const expression starts[2], expression is_wanted, batch_of_sums *taken)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    const int minor = !writing->work->outputs->is_row_minor;
    const int run =
        minor ? (int)minimum(count, WIDEST_ACCESS_BYTES / hlo_type_bytes(writing->plans->type)) : 1;
    ir_value values[MAX_SIBLING_PRODUCTS][WIDEST_ACCESS_BYTES];
    for (int i = 0; i < count; i++) {
        expression within[] = {first[0], first[1]};
        within[minor] = index_affine(indices, 1, first[minor], i);
        expression row = product_row(writing, starts[0], within[0]);
        expression column = index_combine(indices, 1, starts[1], within[1]);
        for (int product = 0; i % run == 0 && product < writing->product_count; product++)
            gpu_load(emitter->ir,
                     staged_at(writing, product, staged_row(writing, within[0]), within[1]),
                     writing->plans->type, run, false, values[product]);
        if (!take_point(writing, (expression[]){row, column}, is_wanted, taken))
            continue;
        PUSH(emitter->memory, &taken->rows, staged_row(writing, within[0]));
        for (int product = 0; product < writing->product_count; product++)
            PUSH(emitter->memory, &taken->values[product], values[product][i % run]);
    }
}

static void take_vector(const writer *writing, expression number, const expression starts[2],
                        batch_of_sums *taken)
{
    index_context *indices = writing->emitter->indices;
    const int minor = !writing->work->outputs->is_row_minor;
    const int across = (minor ? writing->width : FRAGMENT_ROWS) / writing->vector;
    expression first[2];
    first[minor] = index_affine(indices, writing->vector, index_modulo(indices, number, across), 0);
    first[!minor] = index_divide(indices, number, across);
    take_elements(writing, first, writing->vector, starts, indices->one, taken);
}

/* Row g of a fragment, and row g + 8, are with lane 4g. */
static ir_value value_of_row(const writer *writing, const row_values *from, expression down,
                             expression row)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    const ir_value *known = element_recall(emitter, from, row);
    if (known)
        return *known;
    const ir_value lane =
        element_index(emitter, index_affine(indices, 4, index_modulo(indices, row, 8), 0));
    expression wanted = index_combine(indices, 2, down, index_divide(indices, row, 8));
    ir_value value = from->values[0];
    for (int i = 0; i < 2 * writing->work->tiles->down; i++)
        value =
            element_choose(emitter, index_below(indices, index_affine(indices, 1, wanted, -i), 1),
                           gpu_shuffle_from(emitter->ir, from->values[i], lane), value);
    element_remember(emitter, from, row, COPY_ARRAY(emitter->memory, &value, 1));
    return value;
}

void define_hero(element_emitter *emitter, const matrix_outputs *outputs,
                 const hlo_instruction *output, tile_layout layout, const hlo_instruction *hero,
                 const ir_value *values)
{
    tile_layout points = {0};
    VECTOR(ir_value) repeated = {0};
    for (int i = 0; i < layout.count; i++) {
        const index_points read =
            points_read(emitter->indices, outputs, output, layout.items[i], hero);
        FOR_EACH (point, &read) {
            if (element_recall(emitter, hero, *point))
                continue;
            PUSH(emitter->memory, &points, *point);
            PUSH(emitter->memory, &repeated, values[i]);
        }
    }
    if (points.count)
        element_define(emitter, hero, points, repeated.items);
}

/* The elements of an output, or of a reduce's operand, that are made from a batch. */
static const ir_value *emit_from_batch(const writer *writing, const batch_of_sums *taken,
                                       const hlo_instruction *array, tile_layout layout,
                                       expression down)
{
    element_emitter *emitter = writing->emitter;
    const epilogue *work = writing->work;
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, layout.count);
    for (int product = 0; product < writing->product_count; product++) {
        const hlo_instruction *hero = work->outputs->products.items[product];
        for (int i = 0; i < layout.count; i++) {
            const ir_value sum = taken->values[product].items[i];
            values[i] =
                sum.type == hlo_type_of(hero) ? sum : reduction_finish(emitter->ir, hero, sum);
        }
        define_hero(emitter, work->outputs, array, layout, hero, values);
    }
    for (const row_values *from = work->rows; from < work->rows + work->row_count; from++) {
        for (int i = 0; i < layout.count; i++)
            values[i] = value_of_row(writing, from, down, taken->rows.items[i]);
        define_hero(emitter, work->outputs, array, layout, from->reduce, values);
    }
    return element_emit(emitter, array, layout);
}

const ir_value **emit_run_terms(const writer *writing, const batch_of_sums *taken,
                                const reduced_run *run, expression down)
{
    element_emitter *emitter = writing->emitter;
    tile_layout layout = {0};
    FOR_EACH (point, &taken->made)
        PUSH(emitter->memory, &layout,
             run_term_point(emitter->indices, writing->work->outputs, run, *point));
    const int count = hlo_result_count(run->reduce);
    const ir_value **terms = NEW_ARRAY(emitter->memory, const ir_value *, count);
    for (int i = 0; i < count; i++)
        terms[i] = emit_from_batch(writing, taken, hlo_operand(run->reduce, i), layout, down);
    return terms;
}

static void reduce_runs(const writer *writing, const batch_of_sums *taken, expression down,
                        run_batch batch, const carried_values *carried)
{
    batch.made = taken->made;
    batch.conditions = taken->conditions.items;
    FOR_EACH (run, &batch.outputs->runs)
        reduce_batch(&batch, run, *carried++, emit_run_terms(writing, taken, run, down));
}

/* All outputs are made before any is stored, since one may take the place of an operand. */
void write_batch(const writer *writing, const batch_of_sums *taken, expression down)
{
    element_emitter *emitter = writing->emitter;
    const matrix_outputs *outputs = writing->work->outputs;
    const hlo_instructions all = emitter->kernel->layout->problem.outputs;
    tile_layout *layouts = NEW_ARRAY(emitter->memory, tile_layout, all.count);
    const ir_value **results = NEW_ARRAY(emitter->memory, const ir_value *, all.count);
    FOR_EACH (position, &outputs->positions) {
        const hlo_instruction *output = all.items[*position];
        tile_layout *layout = &layouts[*position];
        FOR_EACH (point, &taken->made)
            PUSH(emitter->memory, layout, output_point(emitter->indices, outputs, output, *point));
        results[*position] = emit_from_batch(writing, taken, output, *layout, down);
    }
    FOR_EACH (position, &outputs->positions)
        element_store(emitter, writing->pipeline->at->outputs[*position],
                      all.items[*position]->shape, layouts[*position], taken->conditions.items,
                      results[*position]);
}

/* A batch is straight code. Epilogue warps with light work have time to spare, and need little. It
 * is worth more of that to have a residual's loads in flight together, unless a fourth warpgroup
 * leaves too few registers. */
static int most_code_at_once(const writer *writing, int for_vector)
{
    enum { LITTLE = 96, USUAL = 512, MUCH = 1536 };
    const int epilogue_warps = writing->pipeline->planned->epilogue_warps;
    if (writing->work->outputs->reads_residual)
        return epilogue_warps < WARPGROUP_WARPS ? MUCH : USUAL;
    return epilogue_warps && for_vector <= LITTLE / 2 ? LITTLE : USUAL;
}

static int vectors_at_once(const writer *writing, int vectors)
{
    int at_once = (int)minimum(vectors, MOST_VECTORS_AT_ONCE);
    const int each =
        writing->work->outputs->between.count + (writing->is_skewed ? CODE_TO_SKEW : 0);
    const int for_vector = writing->vector * each;
    while (at_once > 1 && at_once * for_vector > most_code_at_once(writing, for_vector))
        at_once /= 2;
    return at_once;
}

static void write_piece(const writer *writing, expression piece)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    const warp_tile *tile = writing->work->tiles;
    expression down = index_divide(indices, piece, writing->across), starts[2];
    starts[0] = index_combine(indices, tile->row_step, down, tile->row);
    starts[1] =
        index_combine(indices, writing->width, index_modulo(indices, piece, writing->across),
                      index_combine(indices, 1, writing->work->column, tile->column));
    const int vectors = FRAGMENT_ROWS * writing->width / WARP_SIZE / writing->vector;
    const int at_once = vectors_at_once(writing, vectors);
    run_batch batch = {.at = writing->pipeline->at,
                       .outputs = writing->work->outputs,
                       .lane = writing->pipeline->lane,
                       .vector = writing->vector,
                       .lanes_across = writing->width / writing->vector,
                       .count = vectors / at_once};
    VECTOR(carried_values) carried = {0};
    FOR_EACH (run, &batch.outputs->runs)
        PUSH(emitter->memory, &carried, begin_run(emitter, run, writing->vector));
    ELEMENT_FOR (emitter, loop, batch.count) {
        batch_of_sums taken = {0};
        for (int i = 0; i < at_once; i++)
            (writing->is_skewed ? take_skewed_vector : take_vector)(
                writing,
                index_combine(indices, WARP_SIZE, index_affine(indices, at_once, loop.trip, i),
                              writing->pipeline->lane),
                starts, &taken);
        batch.number = loop.trip;
        if (taken.made.count)
            reduce_runs(writing, &taken, down, batch, carried.items);
        write_batch(writing, &taken, down);
    }
    if (writing->is_skewed)
        write_skewed_ends(writing, starts, down);
}

void emit_epilogue(const pipeline *self, const epilogue *work)
{
    const writer writing = plan_staging(self, work, false);
    element_emitter *emitter = writing.emitter;
    index_context *indices = emitter->indices;
    const int pieces = work->tiles->down * writing.across;
    element_begin_scope(emitter);
    ELEMENT_FOR (emitter, piece, pieces) {
        for (int i = 0; i < pieces; i++)
            ELEMENT_IF (emitter, index_below(indices, index_affine(indices, 1, piece.trip, -i), 1))
                stage_piece(&writing, i);
        tensor_warp_barrier(emitter->ir);
        write_piece(&writing, piece.trip);
        tensor_warp_barrier(emitter->ir);
    }
    element_end_scope(emitter);
}

void stage_tile(const pipeline *self, const epilogue *work)
{
    const writer writing = plan_staging(self, work, true);
    for (int i = 0; i < work->tiles->down * writing.across; i++) {
        const writer piece = at_piece(writing, index_constant(writing.emitter->indices, i));
        stage_piece(&piece, i);
    }
}

void write_staged_piece(const pipeline *self, const epilogue *work, expression piece)
{
    const writer writing = at_piece(plan_staging(self, work, true), piece);
    write_piece(&writing, piece);
}

int staged_pieces(const pipeline *self, const epilogue *work)
{
    return work->tiles->down * plan_staging(self, work, true).across;
}
