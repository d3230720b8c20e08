/* The kernels of a radix sort: one that counts every digit, and one for each pass, which reads and
 * writes the arrays once. In both, thread d looks after the digit d. */
#include "hlo/query.h"
#include "kernel/lines/match.h"
#include "kernel/radix/layout.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/look_back.h"
#include "llvm/sync.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { WARPS = DIGIT_VALUES / WARP_SIZE, OUTPUTS_AT_ONCE = 4, BIN_SHIFT = 2 };

typedef struct {
    const kernel_frame *at;
    element_emitter *emitter;
    const radix_tiling *tiling;
    hlo_lines lines;
    LLVMValueRef bins;
    ir_value thread;
    ir_value live_length;
    expression line;
} radix_kernel;

/* A thread's elements. Those that do not exist stand at the offsets of others, and are not live. */
typedef struct {
    expressions offsets, conditions;
} radix_tile;

static expression is_live(const radix_kernel *kernel, expression column)
{
    element_emitter *emitter = kernel->emitter;
    if (!hlo_live_length(hero_of(kernel->at)))
        return index_below(emitter->indices, column, kernel->lines.length);
    const ir_value position = ir_resize(emitter->ir, element_index(emitter, column), HLO_U32);
    return as_condition(emitter, ir_compare(emitter->ir, HLO_LT, position, kernel->live_length));
}

static void add_column(const radix_kernel *kernel, radix_tile *tile, expression column)
{
    index_context *indices = kernel->emitter->indices;
    const int64_t length = kernel->lines.length;
    PUSH(kernel->emitter->memory, &tile->conditions, is_live(kernel, column));
    PUSH(kernel->emitter->memory, &tile->offsets,
         index_combine(indices, length, kernel->line, index_confine(indices, column, length)));
}

/* This thread's element in a row of an array that has one for each digit. */
static LLVMValueRef own_bin(const radix_kernel *kernel, LLVMValueRef bins, int row)
{
    return element_address(
        kernel->emitter, bins, HLO_U32,
        index_affine(kernel->emitter->indices, 1, kernel->at->thread, (int64_t)row * DIGIT_VALUES));
}

static ir_value get_bin(const radix_kernel *kernel, int row)
{
    ir_value count;
    gpu_load(kernel->emitter->ir, own_bin(kernel, kernel->bins, row), HLO_U32, 1, false, &count);
    return count;
}

static void set_bin(const radix_kernel *kernel, int row, ir_value count)
{
    gpu_store(kernel->emitter->ir, own_bin(kernel, kernel->bins, row), &count, 1);
}

/* Counting */

static void count_tile(const radix_kernel *kernel, expression number, int digits)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const int vector = emitter->kernel->layout->vector, elements = kernel->tiling->elements;
    expression first = index_combine(emitter->indices, (int64_t)DIGIT_VALUES * elements / vector,
                                     number, kernel->at->thread);
    radix_tile tile = {0};
    for (int i = 0; i < elements; i++)
        add_column(kernel, &tile,
                   index_affine(emitter->indices, vector, first,
                                (int64_t)(i - i % vector) * DIGIT_VALUES + i % vector));
    const ir_value *keys = line_operand(kernel->at, 0, tile.offsets);
    const int together = hlo_live_length(hero_of(kernel->at)) ? 1 : vector;
    for (int start = 0; start < elements; start += together) {
        ELEMENT_IF (emitter, tile.conditions.items[start]) {
            for (int i = 0; i < together * digits; i++) {
                const int digit = i % digits;
                const ir_value rest = shifted(ir, keys[start + i / digits], -digit * DIGIT_BITS);
                const ir_value value = masked(ir, ir_resize(ir, rest, HLO_U32), DIGIT_VALUES - 1);
                LLVMValueRef row =
                    gpu_element_address(ir, kernel->bins, HLO_U32, u32(ir, digit * DIGIT_VALUES));
                gpu_atomic(ir, HLO_ADD, gpu_element_address(ir, row, HLO_U32, value), u32(ir, 1));
            }
        }
    }
}

/* Each block counts in shared memory and adds that to its line's counters. The last to do so takes
 * the totals, and leaves zeros. */
static void emit_counting(radix_kernel *kernel)
{
    const kernel_frame *at = kernel->at;
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const radix_tiling *tiling = kernel->tiling;
    const int digits = (int)hero_of(at)->attributes->k;
    expression piece = index_modulo(indices, at->block, tiling->pieces);
    for (int digit = 0; digit < digits; digit++)
        set_bin(kernel, digit, u32(ir, 0));
    frame_barrier(kernel->at);
    ELEMENT_FOR (emitter, loop, tiling->trips) {
        expression tile = index_combine(indices, tiling->pieces, loop.trip, piece);
        ELEMENT_IF (emitter,
                    is_live(kernel, index_affine(indices, (int64_t)DIGIT_VALUES * tiling->elements,
                                                 tile, 0)))
            count_tile(kernel, tile, digits);
    }
    frame_barrier(kernel->at);

    expression first = index_affine(indices, kernel->lines.result_length, kernel->line, 0);
    LLVMValueRef totals = element_address(emitter, at->counters, HLO_U32, first);
    for (int digit = 0; digit < digits; digit++) {
        const ir_value count = get_bin(kernel, digit);
        gpu_atomic(ir, HLO_ADD, own_bin(kernel, totals, digit), count);
    }
    frame_barrier(kernel->at);
    LLVMValueRef slot = shared_array(at, tiling->sums_offset);
    LLVMValueRef arrivals = element_address(
        emitter, bytes_on(emitter, at->counters, tiling->arrivals_offset), HLO_U32, kernel->line);
    IR_IF (ir, is(ir, kernel->thread, HLO_EQ, 0))
        store_element(ir, slot, u32(ir, 0), gpu_count(ir, arrivals, u32(ir, tiling->pieces - 1)));
    frame_barrier(kernel->at);

    const ir_value arrived = load_element(ir, slot, HLO_U32, u32(ir, 0));
    ELEMENT_IF (emitter,
                as_condition(emitter, is(ir, arrived, HLO_EQ, (double)tiling->pieces - 1))) {
        radix_tile results = {0};
        ir_value counts[sizeof(uint64_t)];
        for (int digit = 0; digit < digits; digit++) {
            LLVMValueRef total = own_bin(kernel, totals, digit);
            counts[digit] = ir_reinterpret(ir, sync_load(ir, total, HLO_U32), HLO_S32);
            sync_store(ir, total, u32(ir, 0));
            expression own = index_affine(indices, 1, at->thread, (int64_t)digit * DIGIT_VALUES);
            PUSH(emitter->memory, &results.offsets, index_combine(indices, 1, first, own));
            PUSH(emitter->memory, &results.conditions, index_constant(indices, 1));
        }
        store_line_results(at, results.offsets, results.conditions, counts);
    }
}

/* Partitioning:
 *
 *     each warp counts its digits
 *     thread d adds up the warps' counts of d, and publishes that for later tiles
 *     the tile is put in order in shared memory, so that each digit's elements are written together
 *     thread d looks back for how many of d came earlier
 *
 * Counting comes first so that the others have published by the time that this tile looks back, and
 * so that no rank has to wait in a register. Past a line's live length the digit is the greatest,
 * so those elements come last. */

/* All that an element keeps of its digit: the offset in bytes of that bin of its warp's. */
static ir_value offset_of_bin(const radix_kernel *kernel, ir_value digit)
{
    ir_builder *ir = kernel->emitter->ir;
    const ir_value warp = ir_divide(ir, kernel->thread, u32(ir, WARP_SIZE));
    ir_value offset = shifted(ir, ir_add(ir, times(ir, warp, DIGIT_VALUES), digit), BIN_SHIFT);
    tensor_pin(ir, &offset, 1);
    return offset;
}

static LLVMValueRef bin_at(const radix_kernel *kernel, ir_value offset)
{
    return gpu_element_address(kernel->emitter->ir, kernel->bins, HLO_U8, offset);
}

/* Takes the next places in the tile that each lane's bin has, and notes their digit. */
static ir_value take_place(const radix_kernel *kernel, ir_value offset, ir_value all_lanes)
{
    ir_builder *ir = kernel->emitter->ir;
    const ir_value lane = masked(ir, kernel->thread, WARP_SIZE - 1);
    const ir_value lower_lanes = plus(ir, ir_shift_left(ir, u32(ir, 1), lane), -1);
    const ir_value number = shifted(ir, offset, -BIN_SHIFT);
    const ir_value peers = sync_match_byte(ir, number, all_lanes);
    LLVMValueRef bin = bin_at(kernel, offset);
    const ir_value first = load_element(ir, bin, HLO_U32, u32(ir, 0));
    tensor_warp_barrier(ir);
    store_element(ir, bin, u32(ir, 0), ir_add(ir, first, IR_INTRINSIC(ir, "ctpop", peers)));
    tensor_warp_barrier(ir);
    const ir_value place =
        ir_add(ir, first, IR_INTRINSIC(ir, "ctpop", ir_and(ir, peers, lower_lanes)));
    store_element(ir, shared_array(kernel->at, kernel->tiling->digits_offset), place,
                  ir_resize(ir, number, HLO_U8));
    return place;
}

/* Turns the warps' counts into where their elements begin in the tile. Returns what takes a place
 * in the tile to one in the line, but for earlier tiles; and gives this tile's count. */
static ir_value place_digits(const radix_kernel *kernel, const look_back *looking, ir_value in_line,
                             ir_value *count)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    ir_value before[WARPS];
    *count = u32(ir, 0);
    for (int warp = 0; warp < WARPS; warp++) {
        before[warp] = *count;
        *count = ir_add(ir, *count, get_bin(kernel, warp));
    }
    look_back_publish(looking, (tile_total){NULL, count, 1});

    /* One sum serves the line's counts, in its upper half, and the tile's. */
    const ir_value upper = shifted(ir, ir_resize(ir, in_line, HLO_U64), 32);
    const ir_value starts =
        sum_over_earlier_threads(kernel->at, shared_array(kernel->at, kernel->tiling->sums_offset),
                                 ir_or(ir, upper, ir_resize(ir, *count, HLO_U64)));
    const ir_value start = ir_resize(ir, starts, HLO_U32);
    for (int warp = 0; warp < WARPS; warp++)
        set_bin(kernel, warp, ir_add(ir, start, before[warp]));
    return ir_subtract(ir, ir_resize(ir, shifted(ir, starts, -32), HLO_U32), start);
}

static void store_partitioned(const radix_kernel *kernel, expression tile_start)
{
    const kernel_frame *at = kernel->at;
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const radix_tiling *tiling = kernel->tiling;
    const hlo_instruction *hero = hero_of(at);
    const int64_t length = kernel->lines.length;
    const int results = hlo_result_count(hero),
              each = (int)minimum(tiling->elements, OUTPUTS_AT_ONCE);
    ELEMENT_FOR (emitter, loop, tiling->elements / each) {
        expression first =
            index_combine(indices, (int64_t)each * DIGIT_VALUES, loop.trip, at->thread);
        ir_value *values = NEW_ARRAY(emitter->memory, ir_value, each * results), digit;
        radix_tile moved = {0};
        for (int i = 0; i < each; i++) {
            expression place = index_affine(indices, 1, first, (int64_t)i * DIGIT_VALUES);
            for (int j = 0; j < results; j++) {
                const hlo_type type = hlo_result_shape(hero, j)->type;
                values[i * results + j] = ir_constant(ir, type, 0);
                if (is_result_used(hero, j))
                    load_run(emitter, shared_array(at, tiling->array_offsets[j]), type, place, 1,
                             &values[i * results + j]);
            }
            load_run(emitter, shared_array(at, tiling->digits_offset), HLO_U8, place, 1, &digit);
            const ir_value shift =
                load_element(ir, shared_array(at, tiling->shifts_offset), HLO_U32, digit);
            const ir_value column = ir_add(ir, element_index(emitter, place), shift);
            expression inside =
                element_variable(emitter, ir_minimum(ir, column, u32(ir, length - 1)), length);
            PUSH(emitter->memory, &moved.offsets,
                 index_combine(indices, length, kernel->line, inside));
            PUSH(emitter->memory, &moved.conditions,
                 index_below(indices, index_combine(indices, 1, tile_start, place), length));
        }
        store_line_results(at, moved.offsets, moved.conditions, values);
    }
}

static void emit_partition(radix_kernel *kernel, look_back looking)
{
    const kernel_frame *at = kernel->at;
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const radix_tiling *tiling = kernel->tiling;
    const int elements = tiling->elements, results = hlo_result_count(hero_of(at));
    for (int warp = 0; warp < WARPS; warp++)
        set_bin(kernel, warp, u32(ir, 0));
    look_back_begin(&looking);
    kernel->line = looking.chain;

    /* A warp's elements are in order by register, and then by lane. */
    expression warp = index_divide(indices, at->thread, WARP_SIZE);
    expression tile_start =
        index_affine(indices, (int64_t)DIGIT_VALUES * elements, looking.tile, 0);
    expression first = index_combine(indices, (int64_t)WARP_SIZE * elements, warp, tile_start);
    first = index_combine(indices, 1, first, index_modulo(indices, at->thread, WARP_SIZE));
    radix_tile tile = {0};
    for (int i = 0; i < elements; i++)
        add_column(kernel, &tile, index_affine(indices, 1, first, (int64_t)i * WARP_SIZE));
    const ir_value *digits = line_operand(at, 0, tile.offsets);
    const ir_value **arrays = NEW_ARRAY(emitter->memory, const ir_value *, results);
    for (int j = 0; j < results; j++)
        arrays[j] = is_result_used(hero_of(at), j) ? line_operand(at, 2 + j, tile.offsets) : NULL;

    expression own = index_combine(indices, DIGIT_VALUES, kernel->line, at->thread);
    const ir_value in_line = *line_operand(at, 1, (expressions){&own, 1});

    ir_value *offsets = NEW_ARRAY(emitter->memory, ir_value, elements);
    for (int i = 0; i < elements; i++) {
        const ir_value digit = ir_resize(ir, digits[i], HLO_U32);
        offsets[i] = offset_of_bin(kernel, element_choose(emitter, tile.conditions.items[i], digit,
                                                          u32(ir, DIGIT_VALUES - 1)));
        gpu_atomic(ir, HLO_ADD, bin_at(kernel, offsets[i]), u32(ir, 1));
    }
    frame_barrier(kernel->at);
    ir_value count, shift = place_digits(kernel, &looking, in_line, &count);
    frame_barrier(kernel->at);

    const ir_value all_lanes = sync_ballot(ir, ir_integer(ir, HLO_PRED, true));
    for (int i = 0; i < elements; i++) {
        const ir_value place = take_place(kernel, offsets[i], all_lanes);
        for (int j = 0; j < results; j++)
            if (arrays[j])
                store_element(ir, shared_array(at, tiling->array_offsets[j]), place, arrays[j][i]);
    }
    look_back_gather(&looking, (tile_total){NULL, &count, 1}, &shift);
    store_element(ir, shared_array(at, tiling->shifts_offset), kernel->thread, shift);
    frame_barrier(kernel->at);
    store_partitioned(kernel, tile_start);
    look_back_end(&looking);
}

static void count_if_needed(radix_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    kernel->line = index_divide(emitter->indices, kernel->at->block, kernel->tiling->pieces);
    made_elements made = {0};
    add_line_outputs(kernel->at, kernel->line, NULL, &made);
    ELEMENT_IF (emitter, may_need_made(emitter, &made))
        emit_counting(kernel);
}

/* Elements past the live length stay where they are, as those past the end of a line would. */
static void partition_if_needed(radix_kernel *kernel)
{
    const kernel_frame *at = kernel->at;
    ir_builder *ir = kernel->emitter->ir;
    const int each = DIGIT_VALUES * kernel->tiling->elements;
    const ir_value length = ir_maximum(ir, kernel->live_length, needed_line_length(at));
    const look_back looking = {at, &kernel->tiling->look_back, find_live_lines(at, 1),
                               hlo_live_length(hero_of(at))
                                   ? ir_divide(ir, plus(ir, length, each - 1), u32(ir, each))
                                   : u32(ir, kernel->tiling->look_back.tiles)};
    ELEMENT_IF (kernel->emitter, look_back_has_turn(&looking))
        emit_partition(kernel, looking);
}

void emit_radix_body(const kernel_frame *at)
{
    const radix_tiling *tiling = at->emitter->kernel->layout->radix;
    radix_kernel kernel = {at, at->emitter, tiling, hlo_lines_of(hero_of(at))};
    kernel.bins = shared_array(at, tiling->bins_offset);
    kernel.thread = element_index(at->emitter, at->thread);
    kernel.live_length = live_line_length(at);
    (hero_of(at)->opcode == HLO_COUNT_DIGITS ? count_if_needed : partition_if_needed)(&kernel);
}
