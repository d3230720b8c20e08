/* Tensor memory: 128 lanes of 512 words in each block, and the record of who last used them.
 *
 * Data moves when an instruction is issued, and vector clocks say who may know that it has. The
 * multiplications and copies that a warp issues are done in order by an agent of their own, whose
 * time only tcgen05.commit passes on. A warp's loads and stores take their time from the wait for
 * them. So a missing wait of either kind is a race.
 *
 * The manual also wants tcgen05.fence on both sides of each synchronisation. Triton writes none, so
 * only a kernel that has one is held to have them all. */
#pragma once

#include "sim/order.h"

enum {
    TENSOR_LANES = 128,
    TENSOR_COLUMNS = 512,
    TENSOR_HALF = 16, /* lanes: no instruction uses fewer */
};

/* Some halves of warps' quarters, by some columns. */
typedef struct {
    uint32_t lane, column;
    uint32_t lane_count, column_count;
} tensor_patch;

INLINE tensor_patch patch_at(uint32_t address, uint32_t lane_count, uint32_t column_count)
{
    return (tensor_patch){address >> 16, address & 0xffff, lane_count, column_count};
}

/* Checks and records a use by the multiplication or copy that a lane is issuing. */
void tensor_memory_use(const warp *w, int lane, const block *owner, tensor_patch patch,
                       bool writes);

/* A word of a patch that has been used. The lanes of a quarter follow each other, and columns are
 * WARP_SIZE words apart. */
word *tensor_word(const block *owner, uint32_t lane, uint32_t column);

struct reader;
/* Notes the instruction's .cta_group, which must be the same throughout a kernel. */
void prepare_tensor_group(struct reader *r, instruction *self);

/* The warp was the last of its block. */
void tensor_memory_note_exit(const warp *w);
void tensor_memory_destroy(block *b);
