#include "llvm/kernels/look_back.h"

#include "llvm/element/reduction.h"
#include "llvm/encoding.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/sync.h"

#include "kernel/scan/layout.h"

static ir_value count_turns(const look_back *looking)
{
    return ir_multiply(looking->at->emitter->ir, looking->chains.count, looking->tiles);
}

const index_expression *look_back_has_turn(const look_back *looking)
{
    element_emitter *emitter = looking->at->emitter;
    const ir_value turns = count_turns(looking);
    if (turns.llvm == u32(emitter->ir, emitter->kernel->blocks).llvm)
        return emitter->indices->one;
    return as_condition(emitter, ir_compare(emitter->ir, HLO_LT,
                                            element_index(emitter, looking->at->block), turns));
}

void look_back_begin(look_back *looking)
{
    const kernel_frame *at = looking->at;
    element_emitter *emitter = at->emitter;
    ir_builder *ir = emitter->ir;
    LLVMValueRef slot = shared_array(at, looking->tree->turn_offset);
    ELEMENT_IF (emitter, index_below(emitter->indices, at->thread, 1))
        store_element(ir, slot, u32(ir, 0),
                      sync_count_up(ir, at->counters, plus(ir, count_turns(looking), -1)));
    frame_barrier(at);

    /* Chains take turns, so that what a tile waits for began as long ago as can be. */
    const ir_value turn = load_element(ir, slot, HLO_U32, u32(ir, 0)),
                   chains = looking->chains.count;
    looking->chain = find_live_tile(emitter, &looking->chains, ir_remainder(ir, turn, chains));
    looking->tile = element_variable(emitter, ir_divide(ir, turn, chains), looking->tree->tiles);
}

/* The way up the tree */

/* A node, on a level that has `members` nodes and whose groups are numbered from `first_group`. */
typedef struct {
    ir_value number, members, first_group;
} node;

enum { NODE_VALUES = sizeof(node) / sizeof(ir_value) };

static node leaf_of(const look_back *looking)
{
    element_emitter *emitter = looking->at->emitter;
    const ir_value tile = element_index(emitter, looking->tile);
    const ir_value chain = element_index(emitter, looking->chain);
    return (node){tile, looking->tiles, times(emitter->ir, chain, (double)looking->tree->groups)};
}

static carried_values start_climb(const look_back *looking)
{
    const node leaf = leaf_of(looking);
    return carry_values(looking->at->emitter, IR_LIST(leaf.number, leaf.members, leaf.first_group));
}

/* Where a node is among its siblings. */
typedef struct {
    ir_value group, place, siblings;
    ir_value is_top;
} family;

static family family_of(const look_back *looking, node here)
{
    ir_builder *ir = looking->at->emitter->ir;
    const ir_value fan_in = u32(ir, looking->tree->fan_in);
    family found = {ir_add(ir, here.first_group, ir_divide(ir, here.number, fan_in))};
    found.place = ir_remainder(ir, here.number, fan_in);
    const ir_value first = ir_subtract(ir, here.number, found.place);
    found.siblings = ir_minimum(ir, ir_subtract(ir, here.members, first), fan_in);
    found.is_top = ir_compare(ir, HLO_LE, here.members, fan_in);
    return found;
}

/* Returns the family of the node at hand, and moves on to its parent. */
static family climb(const look_back *looking, carried_values climbing)
{
    element_emitter *emitter = looking->at->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value *now = carried_get(emitter, climbing), fan_in = u32(ir, looking->tree->fan_in);
    const node here = {now[0], now[1], now[2]};
    const ir_value parent = ir_divide(ir, here.number, fan_in);
    const ir_value groups =
        ir_divide(ir, plus(ir, here.members, looking->tree->fan_in - 1), fan_in);
    carried_set(emitter, climbing,
                (ir_value[]){parent, groups, ir_add(ir, here.first_group, groups)});
    return family_of(looking, here);
}

/* Entries */

static LLVMValueRef counters_at(const look_back *looking, int64_t offset, ir_value index, int bytes)
{
    ir_builder *ir = looking->at->emitter->ir;
    const ir_value start = times(ir, ir_resize(ir, index, HLO_U64), bytes);
    return gpu_element_address(ir, looking->at->counters, HLO_U8, plus(ir, start, (double)offset));
}

static LLVMValueRef entries_of(const look_back *looking, ir_value group)
{
    return counters_at(looking, looking->tree->entries_offset, group, looking->tree->group_bytes);
}

/* A group's entries are [place, word, column]. */
static LLVMValueRef word_address(const look_back *looking, ir_value group, ir_value place, int word)
{
    element_emitter *emitter = looking->at->emitter;
    ir_builder *ir = emitter->ir;
    const look_back_plan *tree = looking->tree;
    LLVMValueRef own =
        element_address(emitter, entries_of(looking, group), tree->word_type, looking->at->thread);
    const ir_value row = plus(ir, times(ir, place, tree->words), word);
    return gpu_element_address(ir, own, tree->word_type, times(ir, row, tree->columns));
}

static void publish(const look_back *looking, family own, tile_total total)
{
    ir_builder *ir = looking->at->emitter->ir;
    const ir_value mark = ir_constant(ir, HLO_U64, UINT64_C(1) << 32);
    IR_IF (ir, ir_compare(ir, HLO_LT, plus(ir, own.place, 1), own.siblings)) {
        for (int i = 0, word = 0; i < total.count; i++) {
            const ir_value x = total.values[i];
            const ir_value bits = encoding_of(ir, ir_reinterpret(ir, x, scanned_type(x.type)));
            for (int low = 0; low < hlo_type_bits(bits.type); low += 32) {
                const ir_value part = ir_resize(ir, shifted(ir, bits, -low), HLO_U32);
                const ir_value marked = total.reduction
                                            ? ir_or(ir, ir_resize(ir, part, HLO_U64), mark)
                                            : plus(ir, part, 1);
                sync_store(ir, word_address(looking, own.group, own.place, word++), marked);
            }
        }
    }
}

/* The values that some published words stand for. */
static ir_value *decode(element_emitter *emitter, tile_total like_this, const ir_variable *words)
{
    ir_builder *ir = emitter->ir;
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, like_this.count);
    for (int i = 0; i < like_this.count; i++) {
        const hlo_type type = like_this.values[i].type;
        ir_value bits = ir_resize(ir, ir_get(ir, *words++), HLO_U32);
        if (hlo_type_bits(type) == 64) {
            const ir_value high = shifted(ir, ir_get(ir, *words++), 32);
            bits = ir_or(ir, high, ir_resize(ir, bits, HLO_U64));
        }
        if (!like_this.reduction)
            bits = plus(ir, bits, -1);
        values[i] = ir_reinterpret(ir, encoding_value(ir, scanned_type(type), bits), type);
    }
    return values;
}

/* earlier + later, or `otherwise` where a condition fails. */
static ir_value *add_where(element_emitter *emitter, tile_total like_this, ir_value condition,
                           const ir_value *earlier, const ir_value *later,
                           const ir_value *otherwise)
{
    ir_value *sum = COPY_ARRAY(emitter->memory, earlier, like_this.count);
    if (like_this.reduction)
        reduction_step(emitter, like_this.reduction, sum, later);
    else
        *sum = ir_add(emitter->ir, *sum, *later);
    for (int i = 0; i < like_this.count; i++)
        sum[i] = ir_select(emitter->ir, condition, sum[i], otherwise[i]);
    return sum;
}

/* The total of a node's earlier siblings, of which it has some. Their loads are all in flight at
 * once, and are tried again until each finds something. The other places read as a count of 0. */
static ir_value *await_siblings(const look_back *looking, family own, tile_total like_this)
{
    element_emitter *emitter = looking->at->emitter;
    ir_builder *ir = emitter->ir;
    const look_back_plan *tree = looking->tree;
    const int places = (int)minimum(tree->fan_in, tree->tiles) - 1, count = places * tree->words;
    ir_variable *words = NEW_ARRAY(emitter->memory, ir_variable, count);

    LLVMBasicBlockRef attempt = ir_do(ir);
    for (int i = 0; i < count; i++) {
        const int place = i / tree->words;
        LLVMValueRef address = word_address(looking, own.group, u32(ir, place), i % tree->words);
        words[i] = ir_local(ir, ir_integer(ir, tree->word_type, 1));
        IR_IF (ir, is(ir, own.place, HLO_GT, place))
            ir_set(ir, words[i], sync_load(ir, address, tree->word_type));
    }
    ir_value is_missing = ir_integer(ir, HLO_PRED, false);
    for (int i = 0; i < count; i++)
        is_missing = ir_or(ir, is_missing, is(ir, ir_get(ir, words[i]), HLO_EQ, 0));
    ir_while(ir, attempt, is_missing);

    ir_value *sum = decode(emitter, like_this, words);
    for (int place = 1; place < places; place++) {
        const ir_value *next = decode(emitter, like_this, words + (ptrdiff_t)place * tree->words);
        const ir_value counts =
            like_this.reduction ? is(ir, own.place, HLO_GT, place) : ir_integer(ir, HLO_PRED, true);
        sum = add_where(emitter, like_this, counts, sum, next, sum);
    }
    return sum;
}

void look_back_publish(const look_back *looking, tile_total total)
{
    publish(looking, family_of(looking, leaf_of(looking)), total);
}

void look_back_gather(const look_back *looking, tile_total total, ir_value *prefix)
{
    element_emitter *emitter = looking->at->emitter;
    ir_builder *ir = emitter->ir;
    const carried_values climbing = start_climb(looking);
    const carried_values before = carry_values(emitter, total.values, total.count);
    const ir_variable has_any = ir_local(ir, ir_integer(ir, HLO_PRED, false));
    const ir_variable is_last_so_far = ir_local(ir, ir_integer(ir, HLO_PRED, true));

    /* `before` is the total of the earlier tiles under the node at hand, if it has any. */
    LLVMBasicBlockRef level = ir_do(ir);
    const family own = climb(looking, climbing);
    const ir_value is_last = ir_get(ir, is_last_so_far), had_any = ir_get(ir, has_any);
    const ir_value *so_far = carried_get(emitter, before);
    IR_IF (ir, ir_and(ir, is_last, had_any)) {
        tile_total whole = total;
        whole.values = add_where(emitter, total, had_any, so_far, total.values, total.values);
        publish(looking, own, whole);
    }
    const ir_value has_siblings = is(ir, own.place, HLO_GT, 0);
    ELEMENT_IF (emitter, as_condition(emitter, has_siblings)) {
        const ir_value *siblings = await_siblings(looking, own, total);
        carried_set(emitter, before,
                    add_where(emitter, total, had_any, siblings, so_far, siblings));
    }
    ir_set(ir, has_any, ir_or(ir, had_any, has_siblings));
    ir_set(ir, is_last_so_far,
           ir_and(ir, is_last, is(ir, own.place, HLO_EQ, looking->tree->fan_in - 1)));
    ir_while(ir, level, ir_not(ir, own.is_top));

    const ir_value *earlier = carried_get(emitter, before);
    const ir_value *sum = add_where(emitter, total, ir_get(ir, has_any), prefix, earlier, prefix);
    for (int i = 0; i < total.count; i++)
        prefix[i] = sum[i];
}

/* Only the tiles under a group read it. So the last of them to leave clears it, and then leaves the
 * group above on behalf of them all. */
void look_back_end(const look_back *looking)
{
    element_emitter *emitter = looking->at->emitter;
    ir_builder *ir = emitter->ir;
    const look_back_plan *tree = looking->tree;
    const ir_value lane = element_index(emitter, looking->at->thread), zero = u32(ir, 0);
    const int word_bytes = hlo_type_bytes(HLO_U32), vector = WIDEST_ACCESS_BYTES / word_bytes;
    ELEMENT_IF (emitter, index_below(emitter->indices, looking->at->thread, WARP_SIZE)) {
        const carried_values climbing = start_climb(looking);
        LLVMBasicBlockRef level = ir_do(ir);
        const family own = climb(looking, climbing);
        const ir_value others = plus(ir, own.siblings, -1);
        const ir_variable gone = ir_local(ir, zero);
        IR_IF (ir, is(ir, lane, HLO_EQ, 0)) {
            LLVMValueRef visits = counters_at(looking, tree->visits_offset, own.group, word_bytes);
            ir_set(ir, gone, gpu_count(ir, visits, others));
        }
        const ir_value is_last =
            ir_compare(ir, HLO_EQ, gpu_shuffle_from(ir, ir_get(ir, gone), zero), others);
        IR_IF (ir, is_last) {
            sync_fence(ir);
            LLVMValueRef entries = entries_of(looking, own.group);
            IR_FOR (ir, word, times(ir, lane, vector), u32(ir, tree->group_bytes / word_bytes),
                    u32(ir, (int64_t)WARP_SIZE * vector)) {
                word.unroll = 1;
                gpu_store(ir, gpu_element_address(ir, entries, HLO_U32, word.counter),
                          (ir_value[]){zero, zero, zero, zero}, vector);
            }
        }
        ir_while(ir, level, ir_and(ir, is_last, ir_not(ir, own.is_top)));
    }
}
