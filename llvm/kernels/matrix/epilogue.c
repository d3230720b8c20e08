#include "llvm/kernels/matrix/epilogue.h"

#include "base/integer.h"
#include "llvm/encoding.h"
#include "llvm/formula.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { WIDEST_PIECE = 64, MOST_VECTORS_AT_ONCE = 8, CODE_AT_ONCE = 1024 };

typedef struct {
    const pipeline *pipeline;
    element_emitter *emitter;
    const epilogue *work;
    int product_count;
    int64_t counts[2]; /* of the kernel's rows and columns */

    /* A piece is FRAGMENT_ROWS by `width`, and each product has a panel for it. */
    int width, vector;
    panel_plan plans[MAX_SIBLING_PRODUCTS];
    LLVMValueRef base;
} writer;

/* The elements that a thread takes from a piece at once. */
typedef struct {
    tile_layout made;
    expressions conditions, rows;
    VECTOR(ir_value) values[MAX_SIBLING_PRODUCTS];
} batch_of_sums;

/* A 16-bit result is rounded on its way in, which halves the traffic. */
static hlo_type staged_type(const epilogue *work)
{
    const hlo_type type = hlo_type_of(work->outputs->products.items[0]);
    const hlo_type accumulator = work->tiles->engine->accumulator;
    return accumulator == HLO_F32 && (type == HLO_F16 || type == HLO_BF16) ? type : accumulator;
}

static writer plan_staging(const pipeline *self, const epilogue *work)
{
    const matrix_outputs *outputs = work->outputs;
    writer writing = {self, self->at->emitter, work, outputs->products.count};
    writing.counts[outputs->is_swapped] = outputs->shape.row_count;
    writing.counts[!outputs->is_swapped] = outputs->shape.column_count;
    const hlo_type type = staged_type(work);
    const int size = hlo_type_bytes(type);
    const int64_t room = STAGING_BYTES / (FRAGMENT_ROWS * size * writing.product_count);
    writing.width = (int)common_divisor(minimum(room, WIDEST_PIECE),
                                        (int64_t)work->tiles->across * FRAGMENT_COLUMNS);
    writing.vector = (int)minimum(outputs->vector, FRAGMENT_ROWS * writing.width / WARP_SIZE);
    for (int i = 0; i < writing.product_count; i++)
        writing.plans[i] = (panel_plan){.type = type,
                                        .is_depth_minor = true,
                                        .major = FRAGMENT_ROWS,
                                        .span = (int)minimum(writing.width, 128 / size),
                                        .swizzles_pairs = size == 4 && !outputs->is_row_minor,
                                        .offset = i * FRAGMENT_ROWS * writing.width * size};
    writing.base = shared_at(writing.emitter, work->staging,
                             index_affine(writing.emitter->indices, STAGING_BYTES, self->warp, 0));
    return writing;
}

static LLVMValueRef staged_at(const writer *writing, int product, expression row, expression column)
{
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
    const bool has_matrices = device_has(ir->device, FEATURE_STMATRIX) &&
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

/* Elements past an edge stand in for some others, and are not stored. */
static void take_vector(const writer *writing, expression number, const expression starts[2],
                        batch_of_sums *taken)
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    const matrix_outputs *outputs = writing->work->outputs;
    const int minor = !outputs->is_row_minor;
    const int across = (minor ? writing->width : FRAGMENT_ROWS) / writing->vector;
    const int run = minor ? (int)minimum(writing->vector,
                                         WIDEST_ACCESS_BYTES / hlo_type_bytes(writing->plans->type))
                          : 1;
    for (int i = 0; i < writing->vector; i++) {
        expression within[2], inside[2], exists = index_constant(indices, 1);
        within[minor] =
            index_affine(indices, writing->vector, index_modulo(indices, number, across), i);
        within[!minor] = index_divide(indices, number, across);
        for (int side = 0; side < 2; side++) {
            expression line = index_combine(indices, 1, starts[side], within[side]);
            exists = index_both(indices, exists, index_below(indices, line, writing->counts[side]));
            inside[side] = index_confine(indices, line, writing->counts[side]);
        }
        if (exists->high == 0)
            return;
        PUSH(emitter->memory, &taken->made,
             product_point(indices, outputs, writing->work->batch, inside[0], inside[1]));
        PUSH(emitter->memory, &taken->conditions, exists);
        PUSH(emitter->memory, &taken->rows, within[0]);
        for (int product = 0; i % run == 0 && product < writing->product_count; product++) {
            ir_value values[WIDEST_ACCESS_BYTES];
            gpu_load(emitter->ir, staged_at(writing, product, within[0], within[1]),
                     writing->plans->type, run, false, values);
            for (int j = 0; j < run; j++)
                PUSH(emitter->memory, &taken->values[product], values[j]);
        }
    }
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

/* All outputs are made before any is stored, since one may take the place of an operand. */
static void write_batch(const writer *writing, const batch_of_sums *taken, expression down)
{
    element_emitter *emitter = writing->emitter;
    const epilogue *work = writing->work;
    const matrix_outputs *outputs = work->outputs;
    const hlo_instructions all = emitter->kernel->tiling->analysis.outputs;
    const int count = taken->made.count;
    tile_layout *layouts = NEW_ARRAY(emitter->memory, tile_layout, all.count);
    const ir_value **results = NEW_ARRAY(emitter->memory, const ir_value *, all.count);
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, count);
    FOR_EACH (position, &outputs->positions) {
        const hlo_instruction *output = all.items[*position];
        tile_layout *layout = &layouts[*position];
        FOR_EACH (point, &taken->made)
            PUSH(emitter->memory, layout, output_point(emitter->indices, outputs, output, *point));
        for (int product = 0; product < writing->product_count; product++) {
            const hlo_instruction *hero = outputs->products.items[product];
            for (int i = 0; i < count; i++)
                values[i] =
                    taken->values[product].items[i].type == hlo_type_of(hero)
                        ? taken->values[product].items[i]
                        : reduction_finish(emitter->ir, hero, taken->values[product].items[i]);
            define_hero(emitter, outputs, output, *layout, hero, values);
        }
        for (const row_values *from = work->rows; from < work->rows + work->row_count; from++) {
            for (int i = 0; i < count; i++)
                values[i] = value_of_row(writing, from, down, taken->rows.items[i]);
            define_hero(emitter, outputs, output, *layout, from->reduce, values);
        }
        results[*position] = element_emit(emitter, output, *layout);
    }
    FOR_EACH (position, &outputs->positions)
        element_store(emitter, writing->pipeline->at->outputs[*position],
                      all.items[*position]->shape, layouts[*position], taken->conditions.items,
                      results[*position]);
}

static void write_piece(const writer *writing, expression down, const expression starts[2])
{
    element_emitter *emitter = writing->emitter;
    index_context *indices = emitter->indices;
    const int vectors = FRAGMENT_ROWS * writing->width / WARP_SIZE / writing->vector;
    int at_once = (int)minimum(vectors, MOST_VECTORS_AT_ONCE);
    while (at_once > 1 &&
           at_once * writing->vector * writing->work->outputs->between.count > CODE_AT_ONCE / 2)
        at_once /= 2;
    ELEMENT_FOR (emitter, loop, vectors / at_once) {
        batch_of_sums taken = {0};
        for (int i = 0; i < at_once; i++)
            take_vector(writing,
                        index_combine(indices, WARP_SIZE,
                                      index_affine(indices, at_once, loop.trip, i),
                                      writing->pipeline->lane),
                        starts, &taken);
        write_batch(writing, &taken, down);
    }
}

void emit_epilogue(const pipeline *self, const epilogue *work)
{
    const writer writing = plan_staging(self, work);
    element_emitter *emitter = writing.emitter;
    index_context *indices = emitter->indices;
    const warp_tile *tile = work->tiles;
    const int across = tile->across * FRAGMENT_COLUMNS / writing.width;
    element_begin_scope(emitter);
    ELEMENT_FOR (emitter, piece, tile->down * across) {
        for (int i = 0; i < tile->down * across; i++)
            ELEMENT_IF (emitter, index_below(indices, index_affine(indices, 1, piece.trip, -i), 1))
                stage_piece(&writing, i);
        tensor_warp_barrier(emitter->ir);

        expression down = index_divide(indices, piece.trip, across), starts[2];
        starts[0] = index_combine(indices, tile->row_step, down,
                                  index_combine(indices, 1, work->row, tile->row));
        starts[1] = index_combine(indices, writing.width, index_modulo(indices, piece.trip, across),
                                  index_combine(indices, 1, work->column, tile->column));
        write_piece(&writing, down, starts);
        tensor_warp_barrier(emitter->ir);
    }
    element_end_scope(emitter);
}
