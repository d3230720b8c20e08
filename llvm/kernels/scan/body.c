/* The scan kernel: one pass along any axis.
 *
 *     for each tile of the strip, or for the one that is this block's turn:
 *         each warp scans its part in registers, by shuffles
 *         a thread for each line finds what comes before each warp
 *         every thread adds that in, and stores the outputs
 *
 * Operands keep their order and the initial value counts once, so the combiner need not commute or
 * have an identity. Past the end of a line a thread works on copies, which affect only each other.
 */
#include "hlo/query.h"
#include "kernel/scan/layout.h"
#include "llvm/element/reduction.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/look_back.h"

typedef const index_expression *expression;

/* One value for each result of the scan. */
typedef const ir_value *item;

typedef struct {
    const kernel_frame *at;
    element_emitter *emitter;
    const scan_tiling *tiling;
    const hlo_instruction *hero;
    hlo_lines lines;
    int count; /* of the results */
    look_back looking;
    ir_value first_tile, tile_count; /* of a strip, that a run needs */
    bool skips_tiles;
    expression strip, strip_exists;
    expression side, lane, warp; /* this thread's place across the lines, and along them */
} scan_kernel;

/* A thread's elements: [round, step of the run, line]. */
typedef struct {
    expressions offsets, conditions;
    item *items;
} scan_tile;

static item sum_of(const scan_kernel *kernel, item earlier, item later)
{
    if (!earlier)
        return later;
    ir_value *sum = COPY_ARRAY(kernel->emitter->memory, earlier, kernel->count);
    reduction_step(kernel->emitter, kernel->hero, sum, later);
    return sum;
}

static item either(const scan_kernel *kernel, ir_value condition, item if_true, item if_false)
{
    ir_value *chosen = NEW_ARRAY(kernel->emitter->memory, ir_value, kernel->count);
    for (int i = 0; i < kernel->count; i++)
        chosen[i] = ir_select(kernel->emitter->ir, condition, if_true[i], if_false[i]);
    return chosen;
}

/* From the thread of the same lines that is `lane` along them in this warp. */
static item from_lane(const scan_kernel *kernel, item x, expression lane)
{
    element_emitter *emitter = kernel->emitter;
    if (kernel->tiling->lanes == 1)
        return x;
    expression distance = index_combine(emitter->indices, -1, kernel->lane, lane);
    const ir_value source =
        element_index(emitter, index_combine(emitter->indices, kernel->tiling->across, distance,
                                             kernel->at->thread));
    ir_value *moved = NEW_ARRAY(emitter->memory, ir_value, kernel->count);
    for (int i = 0; i < kernel->count; i++)
        moved[i] = gpu_shuffle_from(emitter->ir, x[i], source);
    return moved;
}

static scan_tile load_tile(const scan_kernel *kernel, expression number)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const scan_tiling *tiling = kernel->tiling;
    const hlo_lines lines = kernel->lines;
    expression outer = index_divide(indices, kernel->strip, tiling->strips);
    expression vector =
        index_combine(indices, tiling->across, index_modulo(indices, kernel->strip, tiling->strips),
                      kernel->side);
    expression lines_exist = index_both(indices, kernel->strip_exists,
                                        index_below(indices, vector, lines.inner / tiling->width));
    vector = index_confine(indices, vector, lines.inner / tiling->width);
    expression first_line = index_combine(indices, lines.length * lines.inner, outer,
                                          index_affine(indices, tiling->width, vector, 0));
    expression first_run =
        index_combine(indices, (int64_t)tiling->rounds * tiling->lanes,
                      index_combine(indices, tiling->warps, number, kernel->warp), kernel->lane);

    scan_tile tile = {0};
    for (int i = 0; i < tiling->rounds * tiling->run; i++) {
        const int64_t ahead = (int64_t)(i / tiling->run) * tiling->lanes * tiling->run;
        expression step = index_affine(indices, tiling->run, first_run, ahead + i % tiling->run);
        expression exists =
            index_both(indices, lines_exist, index_below(indices, step, lines.length));
        step = index_confine(indices, step, lines.length);
        if (kernel->hero->attributes->is_reverse)
            step = index_affine(indices, -1, step, lines.length - 1);
        expression first = index_combine(indices, lines.inner, step, first_line);
        for (int line = 0; line < tiling->width; line++) {
            PUSH(emitter->memory, &tile.offsets, index_affine(indices, 1, first, line));
            PUSH(emitter->memory, &tile.conditions, exists);
        }
    }

    const ir_value *values = line_operands(kernel->at, kernel->count, tile.offsets);
    tile.items = NEW_ARRAY(emitter->memory, item, tile.offsets.count);
    for (ptrdiff_t i = 0; i < tile.offsets.count; i++)
        tile.items[i] = values + i * kernel->count;
    return tile;
}

/* Scans one run in each lane, as if they were one, and returns their total. */
static item scan_round(const scan_kernel *kernel, item *run)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const scan_tiling *tiling = kernel->tiling;
    const ptrdiff_t stride = tiling->width, last = (tiling->run - 1) * stride;
    for (ptrdiff_t i = stride; i <= last; i += stride)
        run[i] = sum_of(kernel, run[i - stride], run[i]);
    if (tiling->lanes == 1)
        return run[last];

    const ir_value lane = element_index(emitter, kernel->lane);
    for (int distance = 1; distance < tiling->lanes; distance *= 2) {
        item earlier =
            from_lane(kernel, run[last], index_affine(indices, 1, kernel->lane, -distance));
        item sum = sum_of(kernel, earlier, run[last]);
        run[last] = either(kernel, is(emitter->ir, lane, HLO_GE, distance), sum, run[last]);
    }
    if (last > 0) {
        item earlier = from_lane(kernel, run[last], index_affine(indices, 1, kernel->lane, -1));
        const ir_value has_earlier = is(emitter->ir, lane, HLO_GT, 0);
        for (ptrdiff_t i = 0; i < last; i += stride)
            run[i] = either(kernel, has_earlier, sum_of(kernel, earlier, run[i]), run[i]);
    }
    return from_lane(kernel, run[last], index_constant(indices, tiling->lanes - 1));
}

/* Scans a warp's part of one line, and returns its total. */
static item scan_in_warp(const scan_kernel *kernel, item *line)
{
    const scan_tiling *tiling = kernel->tiling;
    item before = NULL;
    for (int round = 0; round < tiling->rounds; round++) {
        item *run = line + (ptrdiff_t)round * tiling->run * tiling->width;
        item total = scan_round(kernel, run);
        for (ptrdiff_t i = 0; i < tiling->run; i++)
            run[i * tiling->width] = sum_of(kernel, before, run[i * tiling->width]);
        before = sum_of(kernel, before, total);
    }
    return before;
}

/* Between warps */

static expression slot_of(const scan_kernel *kernel, expression warp, expression line)
{
    const int64_t lines = (int64_t)kernel->tiling->across * kernel->tiling->width;
    return index_combine(kernel->emitter->indices, lines, warp, line);
}

static void store_items(const scan_kernel *kernel, const int *offsets, expression slot,
                        const item *items, int count)
{
    ir_builder *ir = kernel->emitter->ir;
    for (int result = 0; result < kernel->count; result++) {
        ir_value values[WIDEST_ACCESS_BYTES];
        for (int i = 0; i < count; i++)
            values[i] = ir_reinterpret(ir, items[i][result], scanned_type(items[i][result].type));
        store_run(kernel->emitter, shared_array(kernel->at, offsets[result]), slot, count, values);
    }
}

static item *load_items(const scan_kernel *kernel, const int *offsets, expression slot, int count)
{
    element_emitter *emitter = kernel->emitter;
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, count * kernel->count);
    item *items = NEW_ARRAY(emitter->memory, item, count);
    for (int result = 0; result < kernel->count; result++) {
        const hlo_type type = hlo_result_shape(kernel->hero, result)->type;
        ir_value loaded[WIDEST_ACCESS_BYTES];
        load_run(emitter, shared_array(kernel->at, offsets[result]), scanned_type(type), slot,
                 count, loaded);
        for (int i = 0; i < count; i++) {
            values[i * kernel->count + result] = ir_reinterpret(emitter->ir, loaded[i], type);
            items[i] = values + (ptrdiff_t)i * kernel->count;
        }
    }
    return items;
}

/* One line's thread turns the totals of the warps into what comes before each. */
static void scan_warp_totals(const scan_kernel *kernel, carried_values carried)
{
    element_emitter *emitter = kernel->emitter;
    const scan_tiling *tiling = kernel->tiling;
    expression slots[MAX_BLOCK_THREADS / WARP_SIZE];
    item sums[MAX_BLOCK_THREADS / WARP_SIZE], total = NULL;
    for (int warp = 0; warp < tiling->warps; warp++) {
        slots[warp] = slot_of(kernel, index_constant(emitter->indices, warp), kernel->at->thread);
        sums[warp] = total =
            sum_of(kernel, total, *load_items(kernel, tiling->totals_offsets, slots[warp], 1));
    }
    ir_value *before = carried_get(emitter, carried);
    if (tiling->looks_back) {
        const tile_total own = {kernel->hero, total, kernel->count};
        look_back_publish(&kernel->looking, own);
        look_back_gather(&kernel->looking, own, before);
    }
    item prefix = before;
    for (int warp = 0; warp < tiling->warps; warp++) {
        store_items(kernel, tiling->prefixes_offsets, slots[warp], &prefix, 1);
        prefix = sum_of(kernel, before, sums[warp]);
    }
    carried_set(emitter, carried, prefix);
}

/* What comes before this warp, for each of a thread's lines. What is carried from tile to tile is
 * the total so far: of each of its lines, or with several warps, of the line that it looks after.
 */
static item *find_prefixes(const scan_kernel *kernel, const item *totals,
                           const carried_values *carried)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const scan_tiling *tiling = kernel->tiling;
    item *prefixes = NEW_ARRAY(emitter->memory, item, tiling->width);
    if (tiling->warps == 1) {
        for (int line = 0; line < tiling->width; line++) {
            prefixes[line] = carried_get(emitter, carried[line]);
            carried_set(emitter, carried[line], sum_of(kernel, prefixes[line], totals[line]));
        }
        return prefixes;
    }

    /* A thread's lines lie in pieces of one access, each beside the same piece of its neighbours.
     */
    const int together =
        (int)common_divisor(tiling->width, WIDEST_ACCESS_BYTES / hlo_type_bytes(HLO_F32));
    expression slot =
        slot_of(kernel, kernel->warp, index_affine(indices, together, kernel->side, 0));
    ELEMENT_IF (emitter, index_below(indices, kernel->lane, 1))
        for (int line = 0; line < tiling->width; line += together)
            store_items(kernel, tiling->totals_offsets,
                        index_affine(indices, 1, slot, (int64_t)line * tiling->across),
                        totals + line, together);
    frame_barrier(kernel->at);
    ELEMENT_IF (emitter,
                index_below(indices, kernel->at->thread, (int64_t)tiling->across * tiling->width))
        scan_warp_totals(kernel, carried[0]);
    frame_barrier(kernel->at);
    for (int line = 0; line < tiling->width; line += together) {
        const item *loaded =
            load_items(kernel, tiling->prefixes_offsets,
                       index_affine(indices, 1, slot, (int64_t)line * tiling->across), together);
        for (int i = 0; i < together; i++)
            prefixes[line + i] = loaded[i];
    }
    return prefixes;
}

static void emit_tile(const scan_kernel *kernel, expression number, const carried_values *carried)
{
    const int width = kernel->tiling->width;
    const scan_tile tile = load_tile(kernel, number);
    item totals[WIDEST_ACCESS_BYTES];
    for (int line = 0; line < width; line++)
        totals[line] = scan_in_warp(kernel, tile.items + line);
    const item *prefixes = find_prefixes(kernel, totals, carried);

    VECTOR(ir_value) results = {0};
    for (int i = 0; i < tile.offsets.count; i++) {
        item sum = sum_of(kernel, prefixes[i % width], tile.items[i]);
        for (int j = 0; j < kernel->count; j++)
            PUSH(kernel->emitter->memory, &results, sum[j]);
    }
    store_line_results(kernel->at, tile.offsets, tile.conditions, results.items);
}

/* If a line ends inside a run, its last tile has code of its own, so that the others' accesses can
 * be wide. */
static void emit_own_tile(const scan_kernel *kernel, const carried_values *carried)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    expression tile = element_variable(
        emitter,
        ir_add(emitter->ir, kernel->first_tile, element_index(emitter, kernel->looking.tile)),
        kernel->tiling->tiles);
    if (kernel->tiling->across > 1 || kernel->lines.length % kernel->tiling->run == 0) {
        emit_tile(kernel, tile, carried);
        return;
    }
    const int64_t last = kernel->tiling->tiles - 1;
    ELEMENT_IF (emitter, index_below(indices, tile, last))
        emit_tile(kernel, element_variable(emitter, element_index(emitter, tile), last), carried);
    ELEMENT_IF (emitter, index_below(indices, index_affine(indices, 1, tile, -last), 1))
        emit_tile(kernel, index_constant(indices, last), carried);
}

static bool is_masked_by_identity(const hlo_instruction *scan)
{
    const hlo_instruction *terms = hlo_operand(scan, 0);
    const hlo_literal *filler =
        terms->opcode == HLO_SELECT ? hlo_splat_literal(hlo_operand(terms, 2)) : NULL;
    hlo_opcode opcode;
    uint64_t identity;
    return filler && hlo_simple_reducer(scan->called.items[0], &opcode) &&
           hlo_identity_bits(opcode, hlo_type_of(terms), &identity) &&
           (hlo_literal_bits(filler, 0) == identity ||
            (opcode == HLO_ADD && hlo_literal_bits(filler, 0) == 0));
}

/* How many of a line's first terms may add anything, where a mask makes the rest the identity. */
static ir_value unmasked_length(const scan_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    hlo_instruction *terms = hlo_operand(kernel->hero, 0);
    live_axis axis = {kernel->lines.length, 1};
    made_elements made = {0};
    expression position = index_variable(indices, axis.lines);
    if (kernel->count == 1 && is_masked_by_identity(kernel->hero)) {
        expression at[HLO_MAX_RANK];
        for (int i = 0; i < hlo_rank(terms); i++)
            at[i] = i == kernel->hero->attributes->dimensions.items[0]
                        ? position
                        : index_variable(indices, hlo_size(terms, i));
        add_made(emitter, &made, hlo_operand(terms, 1),
                 index_point_of(indices, at, hlo_rank(terms)));
    }
    limit_axis(emitter, &axis, &made, position);
    return end_of_live_tiles(emitter->ir, &axis);
}

/* The dead end of a line comes last, or in reverse first. */
static void find_needed_tiles(scan_kernel *kernel)
{
    ir_builder *ir = kernel->emitter->ir;
    const scan_tiling *tiling = kernel->tiling;
    const int each = tiling->warps * tiling->rounds * tiling->lanes * tiling->run;
    kernel->first_tile = u32(ir, 0);
    kernel->tile_count = u32(ir, tiling->tiles);
    kernel->skips_tiles = tiling->tiles > 1 && kernel->lines.length <= INT32_MAX &&
                          has_needed_limits(kernel->emitter->kernel->layout->problem.outputs);
    if (!kernel->skips_tiles)
        return;
    const ir_value needed = needed_line_length(kernel->at);
    if (!kernel->hero->attributes->is_reverse) {
        kernel->tile_count = ir_divide(ir, plus(ir, needed, each - 1), u32(ir, each));
        return;
    }
    const ir_value live = ir_maximum(ir, needed, unmasked_length(kernel));
    kernel->first_tile =
        ir_divide(ir, ir_subtract(ir, u32(ir, kernel->lines.length), live), u32(ir, each));
    kernel->tile_count = ir_subtract(ir, kernel->tile_count, kernel->first_tile);
}

static expression is_needed_tile(const scan_kernel *kernel, expression tile)
{
    element_emitter *emitter = kernel->emitter;
    if (!kernel->skips_tiles)
        return emitter->indices->one;
    const ir_value later =
        ir_subtract(emitter->ir, element_index(emitter, tile), kernel->first_tile);
    return as_condition(emitter, ir_compare(emitter->ir, HLO_LT, later, kernel->tile_count));
}

static void list_strip(const kernel_frame *at, expression strip, made_elements *made)
{
    const scan_tiling *tiling = at->emitter->kernel->layout->scan;
    add_line_outputs(at, index_divide(at->emitter->indices, strip, tiling->strips), NULL, made);
}

static void emit_block(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const scan_tiling *tiling = emitter->kernel->layout->scan;
    const hlo_instruction *hero = hero_of(at);
    scan_kernel kernel = {at, emitter, tiling, hero, hlo_lines_of(hero), hlo_result_count(hero)};
    const index_point *place = index_delinearize(
        indices, at->thread, HLO_LIST(tiling->teams, tiling->warps, tiling->lanes, tiling->across));
    kernel.warp = place->items[1];
    kernel.lane = place->items[2];
    kernel.side = place->items[3];

    const ir_value *initial = reduction_start(emitter, hero);
    carried_values carried[WIDEST_ACCESS_BYTES];
    for (int line = 0; line < tiling->width; line++)
        carried[line] = carry_values(emitter, initial, kernel.count);

    find_needed_tiles(&kernel);
    if (tiling->looks_back) {
        kernel.looking = (look_back){at, &tiling->look_back, find_live_lines(at, tiling->strips),
                                     kernel.tile_count};
        ELEMENT_IF (emitter, look_back_has_turn(&kernel.looking)) {
            look_back_begin(&kernel.looking);
            kernel.strip = kernel.looking.chain;
            kernel.strip_exists = index_constant(indices, 1);
            emit_own_tile(&kernel, carried);
            look_back_end(&kernel.looking);
        }
        return;
    }
    const int64_t strips = kernel.lines.outer * tiling->strips;
    expression strip = index_combine(indices, tiling->teams, at->block, place->items[0]);
    kernel.strip_exists = index_below(indices, strip, strips);
    kernel.strip = element_variable(
        emitter, element_index(emitter, index_confine(indices, strip, strips)), strips);
    made_elements made = {0};
    list_strip(at,
               add_span(emitter, &made.spans, index_affine(indices, tiling->teams, at->block, 0),
                        tiling->teams),
               &made);
    ELEMENT_IF (emitter, may_need_made(emitter, &made))
        ELEMENT_FOR (emitter, loop, tiling->tiles)
            ELEMENT_IF (emitter, is_needed_tile(&kernel, loop.trip))
                emit_tile(&kernel, loop.trip, carried);
}

void emit_scan_body(const kernel_frame *at)
{
    const scan_tiling *tiling = at->emitter->kernel->layout->scan;
    frame_take_turns(at, (block_work){hlo_lines_of(hero_of(at)).outer * tiling->strips,
                                      tiling->teams, list_strip, emit_block});
}
