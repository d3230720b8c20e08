/* The tables of kernel/matrix/gathered.h: filling them, and gathering from them. */
#include "base/integer.h"
#include "llvm/encoding.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/raw_parts.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

/* A thread loads for several of its items before it stores any, so that the loads overlap. */
enum { ITEMS_AT_ONCE = 4, GROUPS_IN_ITEM = 4 };

static LLVMValueRef row_address(const raw_rows *rows, int plane, expression fragment, int half,
                                expression group)
{
    element_emitter *emitter = rows->tiles->emitter;
    index_context *indices = emitter->indices;
    expression run = index_affine(indices, 2, fragment, (int64_t)plane * rows->tables->runs + half);
    expression row = index_combine(indices, rows->tables->pitch, run, group);
    return element_address(emitter, rows->table_memory, HLO_U8,
                           index_affine(indices, TABLE_ROW_BYTES, row, 0));
}

static LLVMValueRef group_address(const raw_rows *rows, expression depth)
{
    element_emitter *emitter = rows->tiles->emitter;
    return element_address(emitter,
                           bytes_on(emitter, rows->table_memory, rows->tables->groups_offset),
                           rows->tables->group_type, depth);
}

/* Filling. An item is some adjacent groups of the depth, or one group's values for a fragment. */

typedef struct {
    ir_value *(*make)(const raw_rows *rows, expression item);
    void (*store)(const raw_rows *rows, expression item, const ir_value *made);
    int64_t count;
    ir_value first, limit; /* of those that are wanted */
} item_job;

typedef struct {
    const item_job *job;
    expression number, is_wanted;
    const ir_value *made;
} loaded_item;

static loaded_item load_item(const raw_rows *rows, const item_job *job, ir_value place)
{
    element_emitter *emitter = rows->tiles->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value number = ir_add(ir, job->first, place);
    loaded_item item = {
        job, element_variable(emitter, ir_minimum(ir, number, u32(ir, job->count - 1)), job->count),
        as_condition(emitter, ir_compare(ir, HLO_LT, number, job->limit))};
    item.made = job->make(rows, item.number);
    return item;
}

/* The threads share out the items of two jobs, in as many trips as the longer needs. */
static void take_items(const raw_rows *rows, const pipeline *self, const item_job jobs[2])
{
    element_emitter *emitter = rows->tiles->emitter;
    ir_builder *ir = emitter->ir;
    int64_t together[2];
    ir_value trips = u32(ir, 0);
    for (int i = 0; i < 2; i++) {
        together[i] = minimum(ITEMS_AT_ONCE, ceiling_divide(jobs[i].count, self->threads));
        const ir_value each = u32(ir, together[i] * self->threads);
        const ir_value wanted = ir_subtract(ir, jobs[i].limit, jobs[i].first);
        trips = ir_maximum(ir, trips, ir_divide(ir, ir_add(ir, wanted, plus(ir, each, -1)), each));
    }
    IR_FOR (ir, trip, u32(ir, 0), trips, u32(ir, 1)) {
        trip.unroll = 1;
        element_begin_scope(emitter);
        VECTOR(loaded_item) items = {0};
        for (int i = 0; i < 2; i++) {
            const ir_value own =
                ir_add(ir, times(ir, trip.counter, (double)together[i] * self->threads),
                       element_index(emitter, self->thread));
            for (int j = 0; j < together[i]; j++)
                PUSH(emitter->memory, &items,
                     load_item(rows, &jobs[i], plus(ir, own, j * self->threads)));
        }
        FOR_EACH (item, &items)
            ELEMENT_IF (emitter, item->is_wanted)
                item->job->store(rows, item->number, item->made);
        element_end_scope(emitter);
    }
}

static ir_value *make_groups(const raw_rows *rows, expression item)
{
    element_emitter *emitter = rows->tiles->emitter;
    index_context *indices = emitter->indices;
    item = index_confine(indices, item, rows->operand->depth / GROUPS_IN_ITEM);
    expression groups[GROUPS_IN_ITEM];
    const index_point *points[GROUPS_IN_ITEM];
    for (int i = 0; i < GROUPS_IN_ITEM; i++) {
        const operand_place place = {rows->origin.batch, indices->zero,
                                     index_affine(indices, GROUPS_IN_ITEM, item, i)};
        groups[i] =
            group_of_element(indices, rows->raw, operand_read(indices, rows->operand, place));
        points[i] = groups[i]->point;
    }
    element_emit(emitter, groups[0]->array, (tile_layout){points, GROUPS_IN_ITEM});
    ir_value *made = NEW_ARRAY(emitter->memory, ir_value, GROUPS_IN_ITEM);
    for (int i = 0; i < GROUPS_IN_ITEM; i++)
        made[i] =
            ir_resize(emitter->ir, element_index(emitter, groups[i]), rows->tables->group_type);
    return made;
}

static void store_groups(const raw_rows *rows, expression item, const ir_value *made)
{
    element_emitter *emitter = rows->tiles->emitter;
    gpu_store(emitter->ir,
              group_address(rows, index_affine(emitter->indices, GROUPS_IN_ITEM, item, 0)), made,
              GROUPS_IN_ITEM);
}

/* As [value][half][TABLE_ROW_LINES]. They are those of some element of the depth, whose group the
 * emitter is told is the item's. */
static ir_value *make_values(const raw_rows *rows, expression item)
{
    element_emitter *emitter = rows->tiles->emitter;
    index_context *indices = emitter->indices;
    const int fragments = rows->tables->runs / 2, count = rows->raw->gathered.values.count;
    expression first_row =
        index_affine(indices, FRAGMENT_ROWS, index_modulo(indices, item, fragments), 0);
    operand_place place = {rows->origin.batch, indices->zero,
                           element_variable(emitter, u32(emitter->ir, 0), rows->operand->depth)};
    const ir_value group = element_index(emitter, index_divide(indices, item, fragments));
    element_bind(emitter,
                 group_of_element(indices, rows->raw, operand_read(indices, rows->operand, place)),
                 group);
    index_reads reads = {0};
    for (int i = 0; i < FRAGMENT_ROWS; i++) {
        place.line = raw_line_at(rows, first_row, index_constant(indices, i % TABLE_ROW_LINES),
                                 i / TABLE_ROW_LINES);
        raw_sides_of(indices, rows->raw, operand_read(indices, rows->operand, place), NULL, &reads);
    }
    ir_value *made = NEW_ARRAY(emitter->memory, ir_value, count * FRAGMENT_ROWS);
    for (int value = 0; value < count; value++) {
        const index_point *points[FRAGMENT_ROWS];
        for (int i = 0; i < FRAGMENT_ROWS; i++)
            points[i] = reads.items[i * count + value].point;
        const ir_value *own =
            element_emit(emitter, reads.items[value].array, (tile_layout){points, FRAGMENT_ROWS});
        for (int i = 0; i < FRAGMENT_ROWS; i++)
            made[value * FRAGMENT_ROWS + i] = own[i];
    }
    return made;
}

/* A plane of some values, in a type that is stored in 16 bits. */
static ir_value in_plane(ir_builder *ir, ir_value x, int plane)
{
    return hlo_type_bits(x.type) == 16
               ? x
               : ir_resize(ir, shifted(ir, encoding_of(ir, x), -16 * plane), HLO_U16);
}

static void store_values(const raw_rows *rows, expression item, const ir_value *made)
{
    element_emitter *emitter = rows->tiles->emitter;
    const int fragments = rows->tables->runs / 2;
    expression fragment = index_modulo(emitter->indices, item, fragments),
               group = index_divide(emitter->indices, item, fragments);
    int first = 0;
    FOR_EACH (value, &rows->raw->gathered.values) {
        for (int i = 0; i < 2 * planes_of(*value); i++) {
            ir_value row[TABLE_ROW_LINES];
            for (int line = 0; line < TABLE_ROW_LINES; line++)
                row[line] = in_plane(emitter->ir, made[i % 2 * TABLE_ROW_LINES + line], i / 2);
            gpu_store(emitter->ir, row_address(rows, first + i / 2, fragment, i % 2, group), row,
                      TABLE_ROW_LINES);
        }
        first += planes_of(*value);
        made += FRAGMENT_ROWS;
    }
}

/* The first barrier lets the slowest warp end the block's last main loop. */
void fill_side_tables(raw_rows *rows, const pipeline *self, const main_loop *loop)
{
    ir_builder *ir = rows->tiles->emitter->ir;
    rows->table_memory = shared_array(self->at, rows->tables->offset);
    const int64_t in_step = rows->depth / GROUPS_IN_ITEM,
                  values = rows->raw->gathered.groups * (rows->tables->runs / 2);
    const ir_value first = times(ir, loop->first, (double)in_step);
    const item_job jobs[] = {{make_groups, store_groups, loop->step_count * in_step, first,
                              times(ir, loop->limit, (double)in_step)},
                             {make_values, store_values, values, u32(ir, 0), u32(ir, values)}};
    pipeline_barrier(self);
    take_items(rows, self, jobs);
    pipeline_barrier(self);
}

/* Gathering */

const expression *groups_of_step(const raw_rows *rows, expression step)
{
    element_emitter *emitter = rows->tiles->emitter;
    const int chunks = rows->depth / RAW_CHUNK_DEPTH;
    expression first = index_combine(emitter->indices, rows->depth, step, rows->tiles->lane);
    expression *groups = NEW_ARRAY(emitter->memory, expression, chunks);
    for (int64_t i = 0; i < chunks; i++) {
        expression depth = index_affine(emitter->indices, 1, first, i * RAW_CHUNK_DEPTH);
        ir_value own;
        gpu_load(emitter->ir, group_address(rows, depth), rows->tables->group_type, 1, false, &own);
        groups[i] = element_variable(emitter, own, rows->raw->gathered.groups);
    }
    return groups;
}

const ir_value *gather_sides(const raw_rows *rows, int fragment, expression group)
{
    const warp_tile *tile = rows->tiles;
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const int planes = rows->tables->planes;
    expression number = index_divide(indices, first_row_of(tile, fragment), FRAGMENT_ROWS);
    ir_value *words = NEW_ARRAY(emitter->memory, ir_value, CHUNK_WORDS * planes);
    for (int plane = 0; plane < planes; plane++)
        for (int half = 0; half < 2; half++) {
            ir_value matrices[4];
            tensor_load_matrices(emitter->ir, row_address(rows, plane, number, half, group), true,
                                 matrices);
            for (int i = 0; i < 4; i++)
                words[(2 * i + half) * planes + plane] = matrices[i];
        }
    return words;
}

void define_gathered_sides(const raw_rows *rows, const index_read elements[2],
                           const ir_value *planes)
{
    element_emitter *emitter = rows->tiles->emitter;
    ir_builder *ir = emitter->ir;
    for (int half = 0; half < 2; half++) {
        index_reads values = {0};
        raw_sides_of(emitter->indices, rows->raw, elements[half], NULL, &values);
        const ir_value *own = planes;
        FOR_EACH (read, &values) {
            const ir_value bits =
                planes_of(read->array) == 2
                    ? tensor_pick_bytes(ir, own[0], own[1], u32(ir, half ? 0x7632 : 0x5410))
                    : masked(ir, shifted(ir, own[0], -16 * half), 0xffff);
            const ir_value value = encoding_value(ir, hlo_type_of(read->array), bits);
            element_remember(emitter, read->array, read->point,
                             COPY_ARRAY(emitter->memory, &value, 1));
            own += planes_of(read->array);
        }
    }
}
