/* What raw.c shares with codes.c and gathered.c. */
#pragma once

#include "llvm/kernels/matrix/raw.h"

enum { CHUNK_SLICES = RAW_CHUNK_DEPTH / RAW_SLICE_DEPTH, CHUNK_WORDS = CHUNK_SLICES * LEFT_WORDS };

/* One word of a left operand. */
typedef struct {
    int slice, fragment, word;
} word_place;

static inline const index_expression *first_row_of(const warp_tile *tile, int fragment)
{
    return index_affine(tile->emitter->indices, 1, tile->row, (int64_t)fragment * tile->row_step);
}

/* The operand's line that a group of four lanes has in one half of a fragment, and the element in
 * one half of a word. Past an edge, each stands in for some other. */
const index_expression *raw_line_at(const raw_rows *rows, const index_expression *first_row,
                                    const index_expression *group, int half);
index_read raw_element_at(const raw_rows *rows, const index_expression *step, word_place at,
                          int half);

/* A fragment's words for a chunk, with the codes in the low bits of their halves and anything above
 * those. */
void load_raw_codes(const raw_rows *rows, panel from, int fragment, int chunk, ir_value *words);

/* Gathered sides. All the warps that multiply fill the tables before a main loop. */
void fill_side_tables(raw_rows *rows, const pipeline *self, const main_loop *loop);

/* For each chunk of a step, the group of the depth that has the lane's number in it. */
const index_expression *const *groups_of_step(const raw_rows *rows, const index_expression *step);

/* From one of those, a fragment's values for that chunk, as [CHUNK_WORDS][plane]. The second hands
 * those of one word to the emitter. */
const ir_value *gather_sides(const raw_rows *rows, int fragment, const index_expression *group);
void define_gathered_sides(const raw_rows *rows, const index_read elements[2],
                           const ir_value *planes);
