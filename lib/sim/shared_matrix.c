#include "sim/shared_matrix.h"

#include "sim/tensor_map.h"

shared_matrix shared_matrix_of(uint64_t descriptor, uint32_t span, bool transposed)
{
    return (shared_matrix){.start = (descriptor & 0x3fff) << 4,
                           .leading = (descriptor >> 16 & 0x3fff) << 4,
                           .stride = (descriptor >> 32 & 0x3fff) << 4,
                           .span = span,
                           .base = (descriptor >> 49 & 7) << 7,
                           .transposed = transposed,
                           .element_bytes = 2};
}

/* Core matrices are counted `across` M or N, and `along` K. */
VECTORIZED static void list_cores(uint32_t *offsets, const shared_matrix *m, int wide, int deep)
{
    const uint32_t chunks = m->span / PLANE_ROW_BYTES;
    for (int across = 0; across < wide; across++) {
        for (int along = 0; along < deep; along++, offsets += PLANE_ROWS) {
            uint32_t core = m->start;
            if (chunks == 1)
                core += across * m->stride + along * m->leading;
            else if (!m->transposed)
                core += across * m->stride + along * PLANE_ROW_BYTES;
            else
                core += (across & (chunks - 1)) * PLANE_ROW_BYTES +
                        (across >> __builtin_ctz(chunks)) * m->leading + along * m->stride;
            for (int row = 0; row < PLANE_ROWS; row++)
                offsets[row] = swizzled(core + row * m->span - m->base, m->span) + m->base;
        }
    }
}

/* Each piece has four rows or columns of tf32, and comes for eight depths. */
static void list_transposed_words(uint32_t *offsets, const shared_matrix *m, int pieces)
{
    for (int piece = 0; piece < pieces; piece++)
        for (int k = 0; k < 8; k++)
            *offsets++ =
                swizzled_by_pairs(m->start + piece % 8 * PLANE_ROW_BYTES + piece / 8 * m->leading +
                                  k % 4 * m->span + k / 4 * m->stride);
}

void shared_matrix_list(uint32_t *offsets, const shared_matrix *m, int groups)
{
    const int together = m->transposed && m->element_bytes == 1 ? 2 : 1;
    if (m->transposed && m->element_bytes == 4)
        list_transposed_words(offsets, m, 2 * groups);
    else
        list_cores(offsets, m, groups / together, MAX_TILE_PLANES * together);
}
