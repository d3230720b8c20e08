/* The sort kernel, for `argsort`. A team finds the order of its segment by the tiling's method, and
 * leaves the positions in shared memory. From there it takes them as vectors, for the outputs.
 *
 * A team past the last one works on a copy of it, so all lanes reach the shuffles and barriers. */
#include "llvm/formula.h"
#include "llvm/kernels/sort/network.h"
#include "llvm/kernels/sort/select.h"
#include "llvm/sync.h"

typedef const index_expression *expression;

enum { OUTPUTS_AT_ONCE = 4 };

typedef struct {
    const kernel_frame *at;
    element_emitter *emitter;
    const sort_tiling *tiling;
    hlo_lines lines;
    int64_t segment_length, k;
    expression team, member; /* in the block, and in the team */
    expression line, segment, tile, exists;
    expression start; /* of the segment, in its line */
    network sorter;
} sort_kernel;

/* The offset of the keys at a position in the segment, or of some others if there is none. */
static expression offset_at(const sort_kernel *kernel, expression position)
{
    index_context *indices = kernel->emitter->indices;
    expression column = index_combine(indices, 1, kernel->start, position);
    return index_combine(indices, kernel->lines.length, kernel->line,
                         index_confine(indices, column, kernel->lines.length));
}

static expression offset_at_value(const sort_kernel *kernel, ir_value position)
{
    ir_builder *ir = kernel->emitter->ir;
    position = ir_minimum(ir, position, u32(ir, kernel->segment_length - 1));
    return offset_at(kernel, element_variable(kernel->emitter, position, kernel->segment_length));
}

/* Vector v goes to thread v % threads, so that a warp's accesses are contiguous. */
static expression spread_position(const sort_kernel *kernel, int vector, expression trip,
                                  int number)
{
    index_context *indices = kernel->emitter->indices;
    const int64_t threads = kernel->tiling->threads;
    return index_affine(indices, vector, index_combine(indices, threads, trip, kernel->member),
                        number / vector * threads * vector + number % vector);
}

static expressions spread_over_segment(const sort_kernel *kernel, ir_value **positions)
{
    element_emitter *emitter = kernel->emitter;
    expressions offsets = {0};
    *positions = NEW_ARRAY(emitter->memory, ir_value, kernel->tiling->elements);
    for (int i = 0; i < kernel->tiling->elements; i++) {
        expression position = spread_position(kernel, emitter->kernel->layout->vector,
                                              index_constant(emitter->indices, 0), i);
        (*positions)[i] = element_index(emitter, position);
        PUSH(emitter->memory, &offsets, offset_at(kernel, position));
    }
    return offsets;
}

static record *load_segment(const sort_kernel *kernel)
{
    ir_value *positions;
    const expressions offsets = spread_over_segment(kernel, &positions);
    return load_records(&kernel->sorter, offsets, positions);
}

/* The order */

/* The gaps let both its writers and its readers meet every bank. */
static LLVMValueRef order_address(const sort_kernel *kernel, expression rank)
{
    index_context *indices = kernel->emitter->indices;
    const network_tiling *tiling = &kernel->tiling->network;
    expression slot =
        index_combine(indices, (int64_t)tiling->threads * tiling->elements, kernel->team, rank);
    slot = index_combine(indices, 1, slot, index_divide(indices, slot, WARP_SIZE));
    return element_address(kernel->emitter, shared_array(kernel->at, kernel->tiling->order_offset),
                           HLO_U32, slot);
}

static void put_in_order(const sort_kernel *kernel, expression rank, ir_value position)
{
    gpu_store(kernel->emitter->ir, order_address(kernel, rank), &position, 1);
}

static void sort_records(const sort_kernel *kernel, record *records)
{
    index_context *indices = kernel->emitter->indices;
    const network_tiling *tiling = &kernel->tiling->network;
    expression member = index_modulo(indices, kernel->member, tiling->threads);
    network_sort(&kernel->sorter, records);
    for (int i = 0; i < tiling->elements; i++)
        put_in_order(kernel, index_affine(indices, tiling->elements, member, i),
                     position_of(&kernel->sorter, records[i]));
}

/* Where few of a long segment's elements may be live, each thread takes adjacent ones, so that the
 * first threads have them all. */
static void sort_whole(sort_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    const network_tiling *tiling = &kernel->tiling->network;
    if (!hlo_live_length(hero_of(kernel->at)) || tiling->threads <= WARP_SIZE) {
        sort_records(kernel, load_segment(kernel));
        return;
    }
    expressions offsets = {0};
    ir_value *positions = NEW_ARRAY(emitter->memory, ir_value, tiling->elements);
    for (int i = 0; i < tiling->elements; i++) {
        expression position = index_affine(emitter->indices, tiling->elements, kernel->member, i);
        positions[i] = element_index(emitter, position);
        PUSH(emitter->memory, &offsets, offset_at(kernel, position));
    }
    kernel->sorter.is_packed = true;
    sort_records(kernel, load_records(&kernel->sorter, offsets, positions));
}

static void take_extracted(const void *context, expression rank, record least)
{
    const sort_kernel *kernel = context;
    ELEMENT_IF (kernel->emitter, index_below(kernel->emitter->indices, kernel->member, 1))
        put_in_order(kernel, rank, position_of(&kernel->sorter, least));
}

/* Selecting. The few candidates' keys are made again, so that only positions are moved. */
static void select_and_sort(const sort_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const sort_tiling *tiling = kernel->tiling;
    ir_value *positions;
    ir_value *keys = line_operand(kernel->at, 0, spread_over_segment(kernel, &positions));
    for (int i = 0; i < tiling->elements; i++)
        keys[i] = ir_select(ir, ir_compare(ir, HLO_LT, positions[i], kernel->sorter.count), keys[i],
                            like(ir, keys[i], -1));
    const ir_value found = select_candidates(kernel->at, keys);

    ELEMENT_IF (emitter, index_below(emitter->indices, kernel->member, tiling->network.threads)) {
        LLVMValueRef candidates = shared_array(kernel->at, tiling->candidates_offset);
        ir_value *chosen = NEW_ARRAY(emitter->memory, ir_value, tiling->network.elements);
        expressions offsets = {0};
        for (int i = 0; i < tiling->network.elements; i++) {
            const ir_value slot = plus(ir, kernel->sorter.member, i * tiling->network.threads);
            const ir_value is_filled = ir_compare(ir, HLO_LT, slot, found);
            chosen[i] =
                load_element(ir, candidates, HLO_U32, ir_select(ir, is_filled, slot, u32(ir, 0)));
            chosen[i] = ir_select(ir, is_filled, chosen[i], kernel->sorter.count);
            PUSH(emitter->memory, &offsets, offset_at_value(kernel, chosen[i]));
        }
        sort_records(kernel, load_records(&kernel->sorter, offsets, chosen));
    }
}

/* Merging */

/* How many of the first `taken` elements of the merge come from the first run. Each half of a warp
 * seeks its own answer, and narrows it 16 times at each step. */
static ir_value find_split(const sort_kernel *kernel, ir_value taken, ir_value length)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const int64_t run = hero_of(kernel->at)->attributes->sorted_length;
    const ir_value first_length = ir_minimum(ir, length, u32(ir, run));
    const ir_value second_length = ir_subtract(ir, length, first_length);
    const ir_value high = ir_minimum(ir, taken, first_length);
    const ir_value thread = element_index(emitter, kernel->at->thread);
    int64_t widest = 1;
    while (widest * PROBES < run)
        widest *= PROBES;
    const ir_variable low =
        ir_local(ir, ir_subtract(ir, taken, ir_minimum(ir, taken, second_length)));
    const ir_variable next_stride = ir_local(ir, u32(ir, widest));

    /* The two records of a probe are at positions 0 and 1, which are not padding. */
    network pair = kernel->sorter;
    pair.count = u32(ir, 2);
    LLVMBasicBlockRef step = ir_do(ir);
    const ir_value from = ir_get(ir, low), stride = ir_get(ir, next_stride);
    const ir_value reach = ir_multiply(ir, plus(ir, masked(ir, thread, PROBES - 1), 1), stride);
    const ir_value probe = plus(ir, ir_add(ir, from, reach), -1);
    const ir_value rival = plus(ir, ir_subtract(ir, taken, probe), (double)(run - 1));
    expression offsets[2];
    offsets[0] = offset_at_value(kernel, probe);
    offsets[1] = offset_at_value(kernel, rival);
    const record *records =
        load_records(&pair, (expressions){offsets, 2}, (ir_value[]){u32(ir, 0), u32(ir, 1)});
    const ir_value is_inside = ir_compare(ir, HLO_LT, probe, high);
    const ir_value votes =
        sync_ballot(ir, ir_and(ir, is_inside, precedes(&pair, records[0], records[1])));
    const ir_value own =
        masked(ir, ir_shift_right(ir, votes, masked(ir, thread, PROBES)), ones(PROBES));
    const ir_value split =
        ir_add(ir, from, ir_multiply(ir, IR_INTRINSIC(ir, "ctpop", own), stride));
    ir_set(ir, low, split);
    ir_set(ir, next_stride, ir_divide(ir, stride, u32(ir, PROBES)));
    ir_while(ir, step, is(ir, stride, HLO_GT, 1));
    return split;
}

/* The tile's share of the first run rises, and then its share of the second falls. */
static void merge_tile(sort_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const int elements = kernel->tiling->elements, size = kernel->tiling->threads * elements;
    const ir_value length = kernel->sorter.count,
                   thread = element_index(emitter, kernel->at->thread);
    const ir_value begin =
        ir_minimum(ir, times(ir, element_index(emitter, kernel->tile), size), length);
    const ir_value end = ir_minimum(ir, plus(ir, begin, size), length);
    const ir_value seeks_end = is(ir, masked(ir, thread, PROBES), HLO_NE, 0);
    const ir_value split = find_split(kernel, ir_select(ir, seeks_end, end, begin), length);
    const ir_value first_start = gpu_shuffle_from(ir, split, u32(ir, 0));
    const ir_value first_end = gpu_shuffle_from(ir, split, u32(ir, PROBES));

    /* Positions number the first share and then the second, and so break ties as they should. */
    kernel->sorter.count = ir_subtract(ir, end, begin);
    const ir_value first_count =
        ir_minimum(ir, ir_subtract(ir, first_end, first_start), kernel->sorter.count);
    const ir_value second_start = plus(ir, ir_subtract(ir, begin, first_start),
                                       (double)hero_of(kernel->at)->attributes->sorted_length);
    const ir_value second_shift = ir_subtract(ir, second_start, first_count);
    expression *ranks = NEW_ARRAY(emitter->memory, expression, elements);
    ir_value *positions = NEW_ARRAY(emitter->memory, ir_value, elements);
    expressions offsets = {0};
    for (int i = 0; i < elements; i++) {
        ranks[i] = spread_position(kernel, 1, index_constant(emitter->indices, 0), i);
        const ir_value slot = element_index(emitter, ranks[i]);
        const ir_value is_first = ir_compare(ir, HLO_LT, slot, first_count);
        const ir_value mirrored = plus(ir, ir_subtract(ir, first_count, slot), size - 1);
        positions[i] = ir_select(ir, is_first, slot, mirrored);
        const ir_value shift = ir_select(ir, is_first, first_start, second_shift);
        PUSH(emitter->memory, &offsets, offset_at_value(kernel, ir_add(ir, positions[i], shift)));
    }
    record *records = load_records(&kernel->sorter, offsets, positions);
    network_merge(&kernel->sorter, records);
    for (int i = 0; i < elements; i++) {
        const ir_value position = position_of(&kernel->sorter, records[i]);
        const ir_value shift =
            ir_select(ir, ir_compare(ir, HLO_LT, position, first_count), first_start, second_shift);
        put_in_order(kernel, ranks[i], ir_add(ir, position, shift));
    }
}

/* The outputs */

static void store_order(const sort_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const sort_tiling *tiling = kernel->tiling;
    const int64_t length = kernel->lines.result_length;
    const int vector =
        (int)common_divisor(emitter->kernel->layout->vector, common_divisor(kernel->k, length));
    const int64_t all = round_up(ceiling_divide(tiling->kept, tiling->threads), vector);
    const int each = (int)minimum(all, maximum(vector, OUTPUTS_AT_ONCE));
    const int64_t tile_length = (int64_t)tiling->threads * tiling->elements;
    const ir_value start = element_index(emitter, kernel->start);

    ELEMENT_FOR (emitter, loop, ceiling_divide(all, each)) {
        expression trip = index_affine(indices, each / vector, loop.trip, 0);
        expressions offsets = {0}, conditions = {0};
        ir_value *origins = NEW_ARRAY(emitter->memory, ir_value, each);
        for (int i = 0; i < each; i++) {
            expression rank = spread_position(kernel, vector, trip, i);
            expression in_segment = index_combine(indices, tile_length, kernel->tile, rank);
            expression column = index_combine(indices, kernel->k, kernel->segment, in_segment);
            expression exists = index_both(indices, index_below(indices, in_segment, kernel->k),
                                           index_below(indices, column, length));
            exists = index_both(indices, exists, index_below(indices, rank, tiling->kept));
            PUSH(emitter->memory, &conditions, index_both(indices, kernel->exists, exists));
            PUSH(emitter->memory, &offsets,
                 index_combine(indices, length, kernel->line,
                               index_confine(indices, column, length)));
            gpu_load(emitter->ir, order_address(kernel, index_confine(indices, rank, tiling->kept)),
                     HLO_U32, 1, false, &origins[i]);
            origins[i] =
                ir_reinterpret(emitter->ir, ir_add(emitter->ir, start, origins[i]), HLO_S32);
        }
        store_line_results(kernel->at, offsets, conditions, origins);
    }
}

static sort_kernel locate(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    index_context *indices = emitter->indices;
    const sort_tiling *tiling = emitter->kernel->layout->sort;
    const hlo_attributes *attributes = hero_of(at)->attributes;
    sort_kernel kernel = {at, emitter, tiling, hlo_lines_of(hero_of(at))};
    kernel.segment_length = minimum(attributes->segment_length, kernel.lines.length);
    kernel.k = minimum(attributes->k, kernel.segment_length);
    kernel.team = index_divide(indices, at->thread, tiling->threads);
    kernel.member = index_modulo(indices, at->thread, tiling->threads);

    const hlo_list work = HLO_LIST(kernel.lines.outer, tiling->segments, tiling->tiles);
    const int64_t teams = hlo_list_product(work);
    expression number = index_combine(indices, tiling->teams, at->block, kernel.team);
    kernel.exists = index_below(indices, number, teams);
    number = element_variable(emitter,
                              element_index(emitter, index_confine(indices, number, teams)), teams);
    const index_point *place = index_delinearize(indices, number, work);
    kernel.line = place->items[0];
    kernel.segment = place->items[1];
    kernel.tile = place->items[2];
    kernel.start = index_affine(indices, kernel.segment_length, kernel.segment, 0);

    ir_value count = u32(emitter->ir, kernel.segment_length);
    if (kernel.lines.length % kernel.segment_length) {
        expression rest = index_affine(indices, -1, kernel.start, kernel.lines.length);
        count = ir_minimum(emitter->ir, count, element_index(emitter, rest));
    }
    if (hlo_live_length(hero_of(at))) {
        const ir_value start = element_index(emitter, kernel.start);
        const ir_value end = ir_maximum(emitter->ir, live_line_length(at), start);
        count = ir_minimum(emitter->ir, count, ir_subtract(emitter->ir, end, start));
    }
    kernel.sorter = (network){at, tiling, element_index(emitter, kernel.member), count};
    return kernel;
}

static void sort_segments(const kernel_frame *at)
{
    sort_kernel kernel = locate(at);
    switch (kernel.tiling->method) {
    case SORT_WHOLE: sort_whole(&kernel); break;
    case SORT_EXTRACTING:
        network_extract(&kernel.sorter, load_segment(&kernel), kernel.tiling->kept, take_extracted,
                        &kernel);
        break;
    case SORT_SELECTING: select_and_sort(&kernel); break;
    case SORT_MERGING: merge_tile(&kernel); break;
    }
    frame_barrier(at);
    store_order(&kernel);
}

static void list_team(const kernel_frame *at, expression number, made_elements *made)
{
    index_context *indices = at->emitter->indices;
    const sort_tiling *tiling = at->emitter->kernel->layout->sort;
    const hlo_lines lines = hlo_lines_of(hero_of(at));
    const int64_t k = minimum(hero_of(at)->attributes->k, lines.result_length);
    const index_point *place =
        index_delinearize(indices, number, HLO_LIST(lines.outer, tiling->segments, tiling->tiles));
    expression first = index_combine(indices, k, place->items[1],
                                     index_affine(indices, tiling->kept, place->items[2], 0));
    add_line_outputs(at, place->items[0], add_span(at->emitter, &made->spans, first, tiling->kept),
                     made);
}

static void emit_block(const kernel_frame *at)
{
    element_emitter *emitter = at->emitter;
    const int teams = emitter->kernel->layout->sort->teams;
    made_elements made = {0};
    expression first = index_affine(emitter->indices, teams, at->block, 0);
    list_team(at, add_span(emitter, &made.spans, first, teams), &made);
    ELEMENT_IF (emitter, may_need_made(emitter, &made))
        sort_segments(at);
}

void emit_sort_body(const kernel_frame *at)
{
    const sort_tiling *tiling = at->emitter->kernel->layout->sort;
    const int64_t teams = hlo_lines_of(hero_of(at)).outer * tiling->segments * tiling->tiles;
    frame_take_turns(at, (block_work){teams, tiling->teams, list_team, emit_block});
}
