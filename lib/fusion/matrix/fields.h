/* Weights that a program unpacks from wider integers, in either of two spellings:
 *
 *     (broadcast(words) >> shifts) & 15
 *     concatenate(f(bytes & 15), f(bytes >> 4))      where f is elementwise, or a table
 *
 * The kernels know only u4(words >> 4 * iota), and the same for u8, with any moves after it. */
#pragma once

#include "hlo/builder.h"

/* Weight i of a word is its field (i % ways) * (count / ways) + i / ways, from the lowest up, or
 * from the highest down if they are reversed. */
typedef struct {
    int count, ways;
    bool is_reversed;
} field_order;

typedef struct {
    hlo_instruction *words;          /* NULL if there are no fields */
    const hlo_instruction *repeated; /* their broadcast; or NULL, if the fields are concatenated */
    int axis;                        /* of either */
    bool is_signed;
    int bits;
    field_order order;
} packed_fields;

packed_fields match_fields(const hlo_instruction *x);

/* Replaces x, which has those fields, by the form that the kernels know. Gives the fields there, in
 * their own narrow type. */
hlo_instruction *respell_fields(hlo_builder *builder, hlo_instruction *x, packed_fields fields);

/* Takes each run of `count` elements along an axis as `rows` rows, and transposes it. */
hlo_instruction *transpose_runs(hlo_builder *builder, hlo_instruction *x, int axis, int64_t count,
                                int64_t rows);

/* Has it one user, and may it be rewritten? */
bool is_private_step(const hlo_instruction *x);

/* Is it a conversion from one integer type to another of at least 8 bits? */
bool is_between_integers(const hlo_instruction *x);
