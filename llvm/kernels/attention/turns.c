#include "llvm/kernels/attention/turns.h"

#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { GROUP_THREADS = WARPGROUP_WARPS * WARP_SIZE, WORDS_AT_ONCE = WIDEST_ACCESS_BYTES / 4 };

static int turn_takers(const attention_tile *tile)
{
    return (tile->config->ping_pong || shares_weights(tile->config)) && !tile->role->is_producer
               ? tile->role->planned->warps / WARPGROUP_WARPS
               : 1;
}

static ir_value barrier_of_group(const attention_tile *tile, int ahead)
{
    index_context *indices = tile->emitter->indices;
    expression group =
        index_affine(indices, 1, index_divide(indices, tile->role->warp, WARPGROUP_WARPS), ahead);
    return element_index(tile->emitter,
                         index_affine(indices, 1, index_modulo(indices, group, turn_takers(tile)),
                                      FIRST_TURN_BARRIER));
}

void await_turn(const attention_tile *tile)
{
    if (turn_takers(tile) > 1)
        tensor_await_turn(tile->emitter->ir, barrier_of_group(tile, 0));
}

void give_turn(const attention_tile *tile)
{
    if (turn_takers(tile) > 1)
        tensor_give_turn(tile->emitter->ir, barrier_of_group(tile, 1));
}

expression is_in_group(const attention_tile *tile, int group)
{
    index_context *indices = tile->emitter->indices;
    return index_below(
        indices, index_affine(indices, 1, tile->role->warp, (int64_t)-group * WARPGROUP_WARPS),
        WARPGROUP_WARPS);
}

void begin_turns(const attention_tile *tile)
{
    if (turn_takers(tile) > 1)
        ELEMENT_IF (tile->emitter, is_in_group(tile, turn_takers(tile) - 1))
            give_turn(tile);
}

void end_turns(const attention_tile *tile)
{
    if (turn_takers(tile) > 1)
        ELEMENT_IF (tile->emitter, is_in_group(tile, 0))
            await_turn(tile);
}

static LLVMValueRef mailbox_at(const attention_tile *tile, int word)
{
    index_context *indices = tile->emitter->indices;
    const int first =
        tile->tiling->mailbox_offset + word / WORDS_AT_ONCE * GROUP_THREADS * WIDEST_ACCESS_BYTES;
    return shared_at(tile->emitter, tile->role->at->shared,
                     index_affine(indices, WIDEST_ACCESS_BYTES,
                                  index_modulo(indices, tile->role->thread, GROUP_THREADS), first));
}

void send_values(const attention_tile *tile, const ir_value *values, int count)
{
    ir_builder *ir = tile->emitter->ir;
    await_turn(tile);
    for (int first = 0; first < count; first += WORDS_AT_ONCE) {
        ir_value words[WORDS_AT_ONCE];
        for (int i = 0; i < WORDS_AT_ONCE; i++)
            words[i] = ir_reinterpret(ir, values[first + i < count ? first + i : first], HLO_U32);
        gpu_store(ir, mailbox_at(tile, first), words, WORDS_AT_ONCE);
    }
    give_turn(tile);
}

void receive_values(const attention_tile *tile, ir_value *values, int count)
{
    ir_builder *ir = tile->emitter->ir;
    await_turn(tile);
    for (int first = 0; first < count; first += WORDS_AT_ONCE) {
        ir_value words[WORDS_AT_ONCE];
        gpu_load(ir, mailbox_at(tile, first), HLO_U32, WORDS_AT_ONCE, false, words);
        for (int i = 0; i < WORDS_AT_ONCE && first + i < count; i++)
            values[first + i] = ir_reinterpret(ir, words[i], values[first + i].type);
    }
    give_turn(tile);
}
