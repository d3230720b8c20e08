/* How the blocked algorithms divide a matrix.
 *
 *     +---+---+-------+      A *panel* is a few rows or columns, which a loop eliminates one at a
 *     | : | : |       |      time while they lie on chip. The rest of the matrix then takes them
 *     | : +---+-------+      all in at once, as a product.
 *     | : | : |   :   |
 *     | : | : |   :   |      A *strip* is a loop over panels. Its shapes are fixed, so its code is
 *     +---+---+-------+      made once, and masks keep it off what is finished. Strips are written
 *      strip   panels        out, each on a smaller matrix, so that little of the work is masked.
 */
#pragma once

#include "expand/algebra/matrix.h"

/* The most rows or columns in a panel. A square of that side fits in shared memory several times.
 */
int64_t panel_width(const hlo_instruction *a);

typedef struct {
    int64_t start, width; /* of the strip */
    int64_t panel;        /* divides the width */
} strip;

/* The strip that starts at `start`, of those that divide `count` rows or columns of `a`. What does
 * not fill a panel is the last strip. Its width is 0 at the end. */
strip strip_at(const hlo_instruction *a, int64_t count, int64_t start, int fineness);

/* Strips that are so many times finer waste less, but are more to compile. */
#define FOR_EACH_FINER_STRIP(each, a, count, fineness)               \
    for (strip each = strip_at(a, count, 0, fineness); (each).width; \
         (each) = strip_at(a, count, (each).start + (each).width, fineness))
#define FOR_EACH_STRIP(each, a, count) FOR_EACH_FINER_STRIP (each, a, count, 1)

/* Within a panel, a trip of the loop takes a *group* of rows, written out. It then passes over the
 * panel and waits at a barrier once for them all. The rows that are left are a last group, and
 * so is all of a small matrix. */
enum { GROUP_ROWS = 4, MOST_GROUP_ROWS = 7 };

static inline int64_t rows_in_groups(int64_t rows)
{
    return rows <= MOST_GROUP_ROWS ? 0 : rows - rows % GROUP_ROWS;
}

/* Rows, one under another. They are selected rather than concatenated, since a warp would otherwise
 * compute each in a branch of its own, with all the rows that it depends on. */
hlo_instruction *as_group(hlo_builder *builder, hlo_instruction *const *rows, int count);

/* `a` with a panel from position j on, which is a multiple of its width. This is a select rather
 * than an update, so that it joins the epilogue of the product that makes `a`. */
hlo_instruction *with_panel(hlo_builder *builder, hlo_instruction *a, int64_t axis,
                            hlo_instruction *j, hlo_instruction *panel);

/* Row i of the result is row i + j of `a`, or row i - j; or zeros, if there is none. */
hlo_instruction *moved_up(hlo_builder *builder, hlo_instruction *a, hlo_instruction *j);
hlo_instruction *moved_down(hlo_builder *builder, hlo_instruction *a, hlo_instruction *j);
