/* A range of keys is known to hold the last that is wanted. Each round counts the keys in 256 equal
 * parts of it, a part to each thread, and keeps one part. That ends once all keys up to the end of
 * the range fit among the candidates: for most data, after two rounds. If the range is down to one
 * key that too many share, their positions take its place, and the rounds go on. */
#include "llvm/kernels/sort/select.h"

#include "kernel/sort/layout.h"
#include "llvm/element/reduction.h"
#include "llvm/formula.h"
#include "llvm/sync.h"

/* What a round finds: the part, how many keys lie before it, and how many up to its end. */
enum { PART, BEFORE, THROUGH, VERDICT_WORDS, NEXT_CANDIDATE = VERDICT_WORDS };

typedef struct {
    const kernel_frame *at;
    const sort_tiling *tiling;
    carried_values keys;
    ir_value thread;
    ir_variable last, found; /* the end of the range, and how many keys lie up to there */
} selection;

/* Keys outside the range, which wrap round if they are below it, go to spare bins. That takes fewer
 * instructions than a branch. */
static void count_parts(const selection *selecting, ir_value low, ir_value shift)
{
    element_emitter *emitter = selecting->at->emitter;
    ir_builder *ir = emitter->ir;
    LLVMValueRef bins = shared_array(selecting->at, selecting->tiling->bins_offset);
    const ir_value *keys = carried_get(emitter, selecting->keys);
    const ir_value lane = masked(ir, selecting->thread, WARP_SIZE - 1);
    const ir_value spare = ir_resize(ir, plus(ir, lane, DIGIT_VALUES), low.type);
    for (int i = 0; i < selecting->keys.count; i++) {
        const ir_value part = ir_shift_right(ir, ir_subtract(ir, keys[i], low), shift);
        gpu_atomic(ir, HLO_ADD, gpu_element_address(ir, bins, HLO_U32, ir_minimum(ir, part, spare)),
                   u32(ir, 1));
    }
    frame_barrier(selecting->at);
}

static void choose_part(const selection *selecting, ir_value before, ir_value *verdict)
{
    const kernel_frame *at = selecting->at;
    ir_builder *ir = at->emitter->ir;
    const sort_tiling *tiling = selecting->tiling;
    LLVMValueRef bins = shared_array(at, tiling->bins_offset);
    LLVMValueRef slots = shared_array(at, tiling->verdict_offset);
    const index_expression *start = index_constant(at->emitter->indices, 0);

    verdict[PART] = selecting->thread;
    const ir_value own = load_element(ir, bins, HLO_U32, verdict[PART]);
    store_element(ir, bins, verdict[PART], u32(ir, 0));
    const ir_value earlier =
        sum_over_earlier_threads(at, shared_array(at, tiling->sums_offset), own);
    verdict[BEFORE] = ir_add(ir, before, earlier);
    verdict[THROUGH] = ir_add(ir, verdict[BEFORE], own);
    const ir_value reaches = is(ir, verdict[THROUGH], HLO_GE, tiling->kept);
    ELEMENT_IF (at->emitter,
                as_condition(at->emitter,
                             ir_and(ir, reaches, is(ir, verdict[BEFORE], HLO_LT, tiling->kept))))
        store_run(at->emitter, slots, start, VERDICT_WORDS, verdict);
    frame_barrier(selecting->at);
    load_run(at->emitter, slots, HLO_U32, start, VERDICT_WORDS, verdict);
}

static ir_value are_too_many(const selection *selecting)
{
    ir_builder *ir = selecting->at->emitter->ir;
    const network_tiling *room = &selecting->tiling->network;
    return is(ir, ir_get(ir, selecting->found), HLO_GT, room->threads * room->elements);
}

/* The range starts as all keys of so many bits. */
static void narrow(const selection *selecting, int bits)
{
    ir_builder *ir = selecting->at->emitter->ir;
    const hlo_type type = selecting->last.type;
    const ir_variable next_low = ir_local(ir, ir_integer(ir, type, 0));
    const ir_variable next_shift =
        ir_local(ir, ir_integer(ir, type, maximum(bits - DIGIT_BITS, 0)));
    const ir_variable before = ir_local(ir, u32(ir, 0));

    LLVMBasicBlockRef round = ir_do(ir);
    ir_value low = ir_get(ir, next_low), verdict[VERDICT_WORDS];
    const ir_value shift = ir_get(ir, next_shift),
                   step = ir_shift_left(ir, like(ir, low, 1), shift);
    count_parts(selecting, low, shift);
    choose_part(selecting, ir_get(ir, before), verdict);
    low = ir_add(ir, low, ir_shift_left(ir, ir_resize(ir, verdict[PART], type), shift));
    ir_set(ir, next_low, low);
    ir_set(ir, next_shift, plus(ir, shift, -DIGIT_BITS));
    ir_set(ir, before, verdict[BEFORE]);
    ir_set(ir, selecting->last, ir_add(ir, low, plus(ir, step, -1)));
    ir_set(ir, selecting->found, verdict[THROUGH]);
    const ir_value has_digits_left = is(ir, shift, HLO_NE, 0);
    ir_while(ir, round, ir_and(ir, has_digits_left, are_too_many(selecting)));
}

/* Of one of this thread's keys. */
static ir_value position_of_key(const selection *selecting, ir_value number)
{
    ir_builder *ir = selecting->at->emitter->ir;
    const int vector = selecting->at->emitter->kernel->layout->vector;
    const ir_value trip = ir_divide(ir, number, u32(ir, vector));
    const ir_value first =
        times(ir, ir_add(ir, selecting->thread, times(ir, trip, DIGIT_VALUES)), vector);
    return ir_add(ir, first, ir_remainder(ir, number, u32(ir, vector)));
}

/* Lesser keys become 0, tied ones their position plus 1, and greater ones the greatest. */
static void break_tie(const selection *selecting)
{
    element_emitter *emitter = selecting->at->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value tied = ir_get(ir, selecting->last);
    ir_value *keys = carried_get(emitter, selecting->keys);
    for (int i = 0; i < selecting->keys.count; i++) {
        const ir_value place =
            ir_resize(ir, plus(ir, position_of_key(selecting, u32(ir, i)), 1), tied.type);
        const ir_value end = ir_select(ir, ir_compare(ir, HLO_LT, keys[i], tied), like(ir, tied, 0),
                                       like(ir, tied, -1));
        keys[i] = ir_select(ir, ir_compare(ir, HLO_EQ, keys[i], tied), place, end);
    }
    carried_set(emitter, selecting->keys, keys);
    narrow(selecting, 2 * DIGIT_BITS);
}

/* A thread has at most 32 keys, so a word marks its candidates. Most have none. */
static void put_candidates(const selection *selecting, LLVMValueRef next_free)
{
    ir_builder *ir = selecting->at->emitter->ir;
    const ir_value *keys = carried_get(selecting->at->emitter, selecting->keys);
    const ir_value last = ir_get(ir, selecting->last);
    ir_value marks = u32(ir, 0);
    for (int i = 0; i < selecting->keys.count; i++)
        marks = ir_or(ir, marks,
                      ir_select(ir, ir_compare(ir, HLO_LE, keys[i], last), u32(ir, INT64_C(1) << i),
                                u32(ir, 0)));
    IR_IF (ir, is(ir, marks, HLO_NE, 0)) {
        const ir_variable left = ir_local(ir, marks);
        const ir_variable slot =
            ir_local(ir, sync_fetch_add(ir, next_free, IR_INTRINSIC(ir, "ctpop", marks)));
        LLVMBasicBlockRef each = ir_do(ir);
        const ir_value now = ir_get(ir, left), place = ir_get(ir, slot);
        const ir_value number = IR_INTRINSIC(ir, "cttz", now, ir_integer(ir, HLO_PRED, true));
        const ir_value position = position_of_key(selecting, number);
        store_element(ir, shared_array(selecting->at, selecting->tiling->candidates_offset), place,
                      position);
        const ir_value rest = ir_and(ir, now, plus(ir, now, -1));
        ir_set(ir, left, rest);
        ir_set(ir, slot, plus(ir, place, 1));
        ir_while(ir, each, is(ir, rest, HLO_NE, 0));
    }
    frame_barrier(selecting->at);
}

ir_value select_candidates(const kernel_frame *at, const ir_value *keys)
{
    element_emitter *emitter = at->emitter;
    ir_builder *ir = emitter->ir;
    const sort_tiling *tiling = emitter->kernel->layout->sort;
    const int bits = hlo_type_bits(keys->type);
    const hlo_type type = bits > 32 ? HLO_U64 : HLO_U32;
    ir_value *widened = NEW_ARRAY(emitter->memory, ir_value, tiling->elements);
    for (int i = 0; i < tiling->elements; i++)
        widened[i] = ir_resize(ir, keys[i], type);
    selection selecting = {at, tiling, carry_values(emitter, widened, tiling->elements)};
    selecting.thread = element_index(emitter, at->thread);
    selecting.last = ir_local(ir, ir_integer(ir, type, 0));
    selecting.found = ir_local(ir, u32(ir, 0));

    LLVMValueRef next_free = gpu_element_address(ir, shared_array(at, tiling->verdict_offset),
                                                 HLO_U32, u32(ir, NEXT_CANDIDATE));
    LLVMValueRef bins = shared_array(at, tiling->bins_offset);
    store_element(ir, bins, selecting.thread, u32(ir, 0));
    IR_IF (ir, is(ir, selecting.thread, HLO_LT, WARP_SIZE))
        store_element(ir, bins, plus(ir, selecting.thread, DIGIT_VALUES), u32(ir, 0));
    IR_IF (ir, is(ir, selecting.thread, HLO_EQ, 0))
        store_element(ir, next_free, u32(ir, 0), u32(ir, 0));
    frame_barrier(at);

    narrow(&selecting, bits);
    ELEMENT_IF (emitter, as_condition(emitter, are_too_many(&selecting)))
        break_tie(&selecting);
    put_candidates(&selecting, next_free);
    return ir_get(ir, selecting.found);
}
