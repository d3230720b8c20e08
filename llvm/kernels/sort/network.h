/* Sorting networks on records that a team of threads holds in registers.
 *
 * A record ends in its position, which breaks ties. So a network, which is not stable by itself,
 * gives the stable order; and whatever a comparator answers, the records stay a permutation. */
#pragma once

#include "kernel/sort/layout.h"
#include "llvm/kernels/lines.h"

typedef const ir_value *record; /* see `record_form` */

typedef struct {
    const kernel_frame *at;
    const sort_tiling *tiling;
    ir_value member; /* this thread's number in the team */
    ir_value count;  /* positions from this on are padding, and come last */
    bool is_packed;  /* the first threads have those before it, so the later warps can rest */
} network;

/* Records of the hero's keys at some offsets. A position may be up to the number of records. */
record *load_records(const network *sorter, expressions offsets, const ir_value *positions);

ir_value position_of(const network *sorter, record x);
ir_value precedes(const network *sorter, record a, record b);

/* Thread m of the team ends with the records from m * elements on. All of a warp must take part,
 * and all of the block if the team has several. */
void network_sort(const network *sorter, record *records);

/* The same for records that rise and then fall. Here thread m has each `threads`th from m on. */
void network_merge(const network *sorter, record *records);

/* The same as the start of a sort, for a team within a warp: calls `take` on each of the first
 * `count` records, in a loop and in all of the team. */
void network_extract(const network *sorter, record *records, int count,
                     void (*take)(const void *context, const index_expression *rank, record least),
                     const void *context);
