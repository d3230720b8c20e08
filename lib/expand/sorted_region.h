/* What is computed along a sorted line, where its readers may need only the start. A top-p sampler
 * is the usual case:
 *
 *     s = sort(logits)                       the origin
 *     e = exp(s - max(s))                    permuted: the same values as without the sort
 *     p = e / sum(e)                         the max and the sum are totals, which need no order
 *     keep = cumsum(p) - p < top_p           ordered
 *     least = min(select(keep, s, inf))      a reader, which needs nothing after `keep` has failed
 */
#pragma once

#include "base/map.h"
#include "hlo/module.h"

typedef enum { NOT_SORTED, SORTED_PERMUTED, SORTED_ORDERED } sorted_role;

/* With a `mask`, it needs no element from the first on at which that is `ending`. With an `index`,
 * it needs none past that. With neither, it needs only the prefix. */
typedef struct {
    hlo_instruction *instruction;
    hlo_instruction *mask, *index;
    bool ending;
} sorted_reader;

typedef struct {
    hlo_instruction *sort, *origin; /* the second is the first, or its reverse */
    int64_t axis, prefix;           /* the second is a length */
    const sorted_role *roles;       /* by instruction id, below `id_limit` */
    int id_limit;
    hlo_instructions totals; /* producers first */
    VECTOR(sorted_reader) readers;
} sorted_region;

/* False if anything else depends on the order. */
bool find_sorted_region(arena *memory, hlo_instruction *sort, int64_t prefix,
                        sorted_region *region);

static inline sorted_role sorted_role_of(const sorted_region *region, const hlo_instruction *x)
{
    return x->id < region->id_limit ? region->roles[x->id] : NOT_SORTED;
}
