/* Warpgroups that take turns: at the tensor cores in ping-pong, or at a mailbox where they share
 * their weights. Each has a named barrier, at which the one before it arrives when its own turn
 * ends. Where the configuration has neither, these emit nothing. */
#pragma once

#include "llvm/kernels/attention/tile.h"

/* Around all else that a block does. The first warpgroup starts. */
void begin_turns(const attention_tile *tile);
void end_turns(const attention_tile *tile);

void await_turn(const attention_tile *tile);
void give_turn(const attention_tile *tile);

const index_expression *is_in_group(const attention_tile *tile, int group);

/* Each of these is a turn. A thread of the first warpgroup leaves up to `mailbox_words` values of
 * 32 bits, and its fellow in the second takes them. `values` has their types when that is called.
 */
void send_values(const attention_tile *tile, const ir_value *values, int count);
void receive_values(const attention_tile *tile, ir_value *values, int count);
