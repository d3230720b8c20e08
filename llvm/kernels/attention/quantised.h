/* A cache in int8 or f8. Its codes are copied to shared memory as they are stored, and each warp
 * makes its fragments of them in registers: see kernel/matrix/raw.h. Only mma.sync takes a right
 * operand from there. */
#pragma once

#include "llvm/kernels/attention/fragments.h"

/* A score's keys or a product's values. */
typedef struct {
    const attention_tile *tile;
    const raw_operand *raw; /* NULL if they are not taken raw */
    const matrix_operand *operand;
    const warp_tile *sums;
    bool is_keys;
    carried_values sides; /* scales and the like, which are loaded a step ahead */
} raw_cache;

/* Before the main loop, once all but `sides` is set. */
void begin_raw_cache(raw_cache *cache, const index_expression *first_step);

/* sums = own * keys, and sums += weights * values. */
void multiply_raw_keys(const raw_cache *cache, const index_expression *step, panel own,
                       panel codes);
void multiply_raw_values(const raw_cache *cache, const index_expression *step,
                         packed_values weights, panel codes);

/* After the main loop, puts the sums of a product in their usual order. */
void end_raw_values(const raw_cache *cache);
