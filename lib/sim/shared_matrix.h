/* A matrix in shared memory, as the descriptors of wgmma and tcgen05 give it. It is made of core
 * matrices, each of which is a plane in the sense of tile.h. */
#pragma once

#include "sim/tile.h"

typedef struct {
    uint32_t start, leading, stride; /* in bytes */
    uint32_t span, base;             /* of the swizzle; a span of 16 is none */
    bool transposed;                 /* its 16-byte pieces run along M or N, and not along K */
    uint8_t element_bytes; /* which count only then. With 4, pieces are swizzled in pairs */
} shared_matrix;

/* A group is eight rows of A, or eight columns of B, with 32 bytes of depth. */
enum { GROUP_OFFSETS = MAX_TILE_PLANES * PLANE_ROWS };

/* Reads the fields that the two kinds of descriptor share. */
shared_matrix shared_matrix_of(uint64_t descriptor, uint32_t span, bool transposed);

/* Lists the 16-byte pieces of the first groups, GROUP_OFFSETS for each. Transposed bytes come in
 * pairs of groups. */
void shared_matrix_list(uint32_t *offsets, const shared_matrix *m, int groups);

/* The first or second plane of a group, from such a list. */
INLINE void shared_matrix_gather(word *to, const shared_matrix *m, const char *shared,
                                 const uint32_t *offsets, int group, int half)
{
    if (m->transposed && m->element_bytes == 4) {
        offsets += group * GROUP_OFFSETS + half * 4;
        for (int i = 0; i < WARP_SIZE; i++) /* the word of row i / 4 and depth i % 4 */
            memcpy(to + i, shared + offsets[i / 16 * PLANE_ROWS + i % 4] + i / 4 % 4 * sizeof *to,
                   sizeof *to);
        return;
    }
    if (m->transposed && m->element_bytes == 1) {
        offsets += (group / 2 * MAX_TILE_PLANES + half) * PLANE_ROW_BYTES;
        for (int row = 0; row < PLANE_ROWS; row++)
            for (int k = 0; k < PLANE_ROW_BYTES; k++)
                ((char *)to)[row * PLANE_ROW_BYTES + k] =
                    shared[offsets[k] + group % 2 * PLANE_ROWS + row];
        return;
    }
    offsets += group * GROUP_OFFSETS + half * PLANE_ROWS;
    for (int row = 0; row < PLANE_ROWS; row++)
        memcpy(to + 4 * row, shared + offsets[row], PLANE_ROW_BYTES);
    if (m->transposed)
        plane_transpose(to, to);
}
