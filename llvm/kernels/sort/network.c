/* Batcher's networks. The stages within a thread are straight code, and those between threads are
 * loops, so the code does not grow with the length. */
#include "llvm/kernels/sort/network.h"

#include "llvm/element/reduction.h"
#include "llvm/formula.h"

static int field_count(const network *sorter)
{
    return sorter->tiling->record.fields.count;
}

static ir_value *new_record(const network *sorter)
{
    return NEW_ARRAY(sorter->at->emitter->memory, ir_value, field_count(sorter));
}

/* Records */

static void append_bits(ir_builder *ir, ir_value *field, hlo_type type, ir_value x, int bits)
{
    x = ir_resize(ir, x, type);
    *field = field->llvm ? ir_or(ir, shifted(ir, *field, bits), x) : x;
}

static record make_record(const network *sorter, const ir_value *keys, ir_value position)
{
    ir_builder *ir = sorter->at->emitter->ir;
    const hlo_instruction *hero = hero_of(sorter->at);
    const record_form *form = &sorter->tiling->record;
    const ir_value is_padding = ir_compare(ir, HLO_GE, position, sorter->count);
    ir_value *made = new_record(sorter);
    for (int i = 0; i < hlo_line_operands(hero).count; i++) {
        const int field = form->field_of[i];
        if (hero->called.count) {
            made[field] = keys[i];
            continue;
        }
        const ir_value key = ir_select(ir, is_padding, like(ir, keys[i], -1), keys[i]);
        append_bits(ir, &made[field], form->fields.items[field], key, hlo_type_bits(key.type));
    }
    append_bits(ir, &made[form->fields.count - 1], LAST(&form->fields), position,
                form->position_bits);
    return made;
}

record *load_records(const network *sorter, expressions offsets, const ir_value *positions)
{
    arena *memory = sorter->at->emitter->memory;
    const int count = hlo_line_operands(hero_of(sorter->at)).count;
    const ir_value *keys = line_operands(sorter->at, count, offsets);
    record *records = NEW_ARRAY(memory, record, offsets.count);
    for (int i = 0; i < offsets.count; i++)
        records[i] = make_record(sorter, keys + (ptrdiff_t)i * count, positions[i]);
    return records;
}

ir_value position_of(const network *sorter, record x)
{
    ir_builder *ir = sorter->at->emitter->ir;
    return masked(ir, ir_resize(ir, x[field_count(sorter) - 1], HLO_U32),
                  ones(sorter->tiling->record.position_bits));
}

static record either(const network *sorter, ir_value condition, record if_true, record if_false)
{
    ir_value *chosen = new_record(sorter);
    for (int i = 0; i < field_count(sorter); i++)
        chosen[i] = ir_select(sorter->at->emitter->ir, condition, if_true[i], if_false[i]);
    return chosen;
}

/* The comparator is only ever asked whether the later of two overtakes the earlier, so the two
 * threads that exchange them agree. */
static ir_value precedes_by_comparator(const network *sorter, record a, record b)
{
    element_emitter *emitter = sorter->at->emitter;
    ir_builder *ir = emitter->ir;
    const int keys = field_count(sorter) - 1;
    const ir_value a_is_earlier = ir_compare(ir, HLO_LT, a[keys], b[keys]);
    record earlier = either(sorter, a_is_earlier, a, b), later = either(sorter, a_is_earlier, b, a);
    ir_value *arguments = NEW_ARRAY(emitter->memory, ir_value, 2 * keys), overtakes;
    for (ptrdiff_t i = 0; i < keys; i++) {
        arguments[2 * i] = later[i];
        arguments[2 * i + 1] = earlier[i];
    }
    apply_computation(emitter, hero_of(sorter->at)->called.items[0], arguments, &overtakes);
    overtakes = ir_and(ir, overtakes, ir_compare(ir, HLO_LT, later[keys], sorter->count));
    return ir_xor(ir, a_is_earlier, overtakes);
}

ir_value precedes(const network *sorter, record a, record b)
{
    if (hero_of(sorter->at)->called.count)
        return precedes_by_comparator(sorter, a, b);
    ir_builder *ir = sorter->at->emitter->ir;
    int field = field_count(sorter) - 1;
    ir_value verdict = ir_compare(ir, HLO_LT, a[field], b[field]);
    while (field--) {
        const ir_value is_less = ir_compare(ir, HLO_LT, a[field], b[field]);
        verdict = ir_select(ir, ir_compare(ir, HLO_EQ, a[field], b[field]), verdict, is_less);
    }
    return verdict;
}

/* Within a thread */

static void order_pair(const network *sorter, record *low, record *high)
{
    const ir_value is_inverted = precedes(sorter, *high, *low);
    record least = either(sorter, is_inverted, *high, *low);
    *high = either(sorter, is_inverted, *low, *high);
    *low = least;
}

/* The odd-even merge sort, which has fewer comparisons than the bitonic one. */
static void sort_own(const network *sorter, record *records)
{
    const int count = sorter->tiling->network.elements;
    for (int run = 1; run < count; run *= 2)
        for (int gap = run; gap; gap /= 2)
            for (int i = gap % run; i + gap < count; i++)
                if ((i - gap % run) / gap % 2 == 0 && i / (2 * run) == (i + gap) / (2 * run))
                    order_pair(sorter, &records[i], &records[i + gap]);
}

static void merge_own(const network *sorter, record *records)
{
    const int count = sorter->tiling->network.elements;
    for (int gap = count / 2; gap; gap /= 2)
        for (int i = 0; i < count; i++)
            if (!(i & gap))
                order_pair(sorter, &records[i], &records[i + gap]);
}

/* Between threads */

static carried_values *carry_records(const network *sorter, const record *records)
{
    element_emitter *emitter = sorter->at->emitter;
    const int count = sorter->tiling->network.elements;
    carried_values *carried = NEW_ARRAY(emitter->memory, carried_values, count);
    for (int i = 0; i < count; i++)
        carried[i] = carry_values(emitter, records[i], field_count(sorter));
    return carried;
}

static void get_records(const network *sorter, const carried_values *carried, record *records)
{
    for (int i = 0; i < sorter->tiling->network.elements; i++)
        records[i] = carried_get(sorter->at->emitter, carried[i]);
}

static void set_records(const network *sorter, const carried_values *carried, const record *records)
{
    for (int i = 0; i < sorter->tiling->network.elements; i++)
        carried_set(sorter->at->emitter, carried[i], records[i]);
}

static record from_lane(const network *sorter, record own, ir_value mask)
{
    element_emitter *emitter = sorter->at->emitter;
    const ir_value lane = ir_xor(emitter->ir, element_index(emitter, sorter->at->thread), mask);
    ir_value *other = new_record(sorter);
    for (int i = 0; i < field_count(sorter); i++)
        other[i] = gpu_shuffle_from(emitter->ir, own[i], lane);
    return other;
}

/* Shared memory is [field, element, thread]. */
static LLVMValueRef exchange_row(const network *sorter, int field, int element)
{
    const network_tiling *tiling = &sorter->tiling->network;
    const hlo_type *types = sorter->tiling->record.fields.items;
    int bytes = element * hlo_type_bytes(types[field]);
    for (int i = 0; i < field; i++)
        bytes += tiling->elements * hlo_type_bytes(types[i]);
    return shared_array(sorter->at, tiling->exchange_offset + bytes * tiling->threads);
}

static record from_shared(const network *sorter, int element, ir_value mask)
{
    ir_builder *ir = sorter->at->emitter->ir;
    const ir_value partner = ir_xor(ir, sorter->member, mask);
    ir_value *other = new_record(sorter);
    for (int i = 0; i < field_count(sorter); i++)
        other[i] = load_element(ir, exchange_row(sorter, i, element),
                                sorter->tiling->record.fields.items[i], partner);
    return other;
}

/* The threads that take part in a sort: a power of two. */
static ir_value count_active(const network *sorter)
{
    ir_builder *ir = sorter->at->emitter->ir;
    const network_tiling *tiling = &sorter->tiling->network;
    if (!sorter->is_packed)
        return u32(ir, tiling->threads);
    const ir_value last =
        plus(ir, ir_maximum(ir, sorter->count, u32(ir, 2 * tiling->elements)), -1);
    const ir_value zeros = IR_INTRINSIC(ir, "ctlz", ir_divide(ir, last, u32(ir, tiling->elements)),
                                        ir_integer(ir, HLO_PRED, true));
    return ir_shift_left(ir, u32(ir, 1), ir_subtract(ir, u32(ir, 32), zeros));
}

/* A condition. A warp that has none of those threads only meets the barriers. */
static const index_expression *is_active(const network *sorter)
{
    element_emitter *emitter = sorter->at->emitter;
    ir_builder *ir = emitter->ir;
    if (!sorter->is_packed)
        return emitter->indices->one;
    const ir_value threads = ir_maximum(ir, count_active(sorter), u32(ir, WARP_SIZE));
    return as_condition(emitter, ir_compare(ir, HLO_LT, sorter->member, threads));
}

/* Changes the carried records in the active warps. */
static void change_records(const network *sorter, const carried_values *carried, record *records,
                           void (*change)(const network *sorter, record *records))
{
    ELEMENT_IF (sorter->at->emitter, is_active(sorter)) {
        get_records(sorter, carried, records);
        change(sorter, records);
        set_records(sorter, carried, records);
    }
}

static void share_records(const network *sorter, record *records)
{
    for (int i = 0; i < sorter->tiling->network.elements; i++)
        for (int field = 0; field < field_count(sorter); field++)
            store_element(sorter->at->emitter->ir, exchange_row(sorter, field, i), sorter->member,
                          records[i][field]);
}

/* One stage: each record meets its like in thread `member ^ mask`, and the thread that has `bit`,
 * the highest of the mask, keeps the greater. */
static void exchange(const network *sorter, const carried_values *carried, record *records,
                     ir_value bit, ir_value mask, bool spans_warps)
{
    ir_builder *ir = sorter->at->emitter->ir;
    if (spans_warps) {
        change_records(sorter, carried, records, share_records);
        frame_barrier(sorter->at);
    }
    ELEMENT_IF (sorter->at->emitter, is_active(sorter)) {
        get_records(sorter, carried, records);
        const ir_value is_upper = is(ir, ir_and(ir, sorter->member, bit), HLO_NE, 0);
        for (int i = 0; i < sorter->tiling->network.elements; i++) {
            record other =
                spans_warps ? from_shared(sorter, i, mask) : from_lane(sorter, records[i], mask);
            const ir_value takes = ir_xor(ir, precedes(sorter, other, records[i]), is_upper);
            records[i] = either(sorter, takes, other, records[i]);
        }
        set_records(sorter, carried, records);
    }
    if (spans_warps)
        frame_barrier(sorter->at);
}

/* The stages between threads from `top` down, of which the first has a mask of its own. */
static void exchange_from(const network *sorter, record *records, ir_value top, ir_value first_mask)
{
    element_emitter *emitter = sorter->at->emitter;
    ir_builder *ir = emitter->ir;
    const carried_values *carried = carry_records(sorter, records);
    const ir_variable next_bit = ir_local(ir, top), next_mask = ir_local(ir, first_mask);
    for (int spans_warps = sorter->tiling->network.threads > WARP_SIZE; spans_warps >= 0;
         spans_warps--) {
        const int least = spans_warps ? WARP_SIZE : 1;
        IR_IF (ir, is(ir, ir_get(ir, next_bit), HLO_GE, least)) {
            LLVMBasicBlockRef stages = ir_do(ir);
            const ir_value bit = ir_get(ir, next_bit), lower = shifted(ir, bit, -1);
            exchange(sorter, carried, records, bit, ir_get(ir, next_mask), spans_warps);
            ir_set(ir, next_bit, lower);
            ir_set(ir, next_mask, lower);
            ir_while(ir, stages, is(ir, lower, HLO_GE, least));
        }
    }
    get_records(sorter, carried, records);
}

void network_merge(const network *sorter, record *records)
{
    const ir_value top = u32(sorter->at->emitter->ir, sorter->tiling->network.threads / 2);
    merge_own(sorter, records);
    exchange_from(sorter, records, top, top);
}

/* Two rising runs are merged by first meeting end to end. So the upper one's threads turn their own
 * records round, and meet their mirror images. */
void network_sort(const network *sorter, record *records)
{
    ir_builder *ir = sorter->at->emitter->ir;
    const network_tiling *tiling = &sorter->tiling->network;
    const carried_values *carried = carry_records(sorter, records);
    change_records(sorter, carried, records, sort_own);
    if (tiling->threads == 1)
        return;
    const ir_variable next_run = ir_local(ir, u32(ir, 1));
    LLVMBasicBlockRef merges = ir_do(ir);
    const ir_value run = ir_get(ir, next_run), doubled = shifted(ir, run, 1);
    const ir_value is_upper = is(ir, ir_and(ir, sorter->member, run), HLO_NE, 0);
    get_records(sorter, carried, records);
    for (int i = 0, j = tiling->elements - 1; i < j; i++, j--) {
        record first = either(sorter, is_upper, records[j], records[i]);
        records[j] = either(sorter, is_upper, records[i], records[j]);
        records[i] = first;
    }
    exchange_from(sorter, records, run, plus(ir, doubled, -1));
    set_records(sorter, carried, records);
    change_records(sorter, carried, records, merge_own);
    ir_set(ir, next_run, doubled);
    ir_while(ir, merges, ir_compare(ir, HLO_LT, doubled, count_active(sorter)));
    get_records(sorter, carried, records);
}

/* Each thread's records are a sorted queue, and the least of their heads leaves. */
void network_extract(const network *sorter, record *records, int count,
                     void (*take)(const void *context, const index_expression *rank, record least),
                     const void *context)
{
    element_emitter *emitter = sorter->at->emitter;
    ir_builder *ir = emitter->ir;
    const network_tiling *tiling = &sorter->tiling->network;
    const hlo_instruction *hero = hero_of(sorter->at);
    ir_value *zeros = NEW_ARRAY(emitter->memory, ir_value, hlo_line_operands(hero).count);
    for (int i = 0; i < hlo_line_operands(hero).count; i++)
        zeros[i] = ir_constant(ir, hlo_type_of(hlo_operand(hero, i)), 0);
    record padding =
        make_record(sorter, zeros, u32(ir, (int64_t)tiling->threads * tiling->elements));

    sort_own(sorter, records);
    const carried_values *carried = carry_records(sorter, records);
    ELEMENT_FOR (emitter, loop, count) {
        get_records(sorter, carried, records);
        record least = records[0];
        for (int mask = 1; mask < tiling->threads; mask *= 2) {
            record other = from_lane(sorter, least, u32(ir, mask));
            least = either(sorter, precedes(sorter, other, least), other, least);
        }
        take(context, loop.trip, least);
        const ir_value taken = position_of(sorter, least);
        const ir_value leaves = ir_compare(ir, HLO_EQ, taken, position_of(sorter, records[0]));
        for (int i = 0; i < minimum(tiling->elements, count); i++)
            records[i] = either(sorter, leaves, i + 1 < tiling->elements ? records[i + 1] : padding,
                                records[i]);
        set_records(sorter, carried, records);
    }
}
