/* The words of a left operand's fragment are also those of two fragments of a right operand, so the
 * GEMM's raw rows serve here. */
#include "llvm/kernels/attention/quantised.h"

#include "llvm/formula.h"
#include "llvm/kernels/matrix/raw.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

enum { CHUNK_SLICES = RAW_CHUNK_DEPTH / RAW_SLICE_DEPTH };

/* Codes that lie along the lines come two lines to a word. Of each 16 features, one fragment then
 * has the even ones and the next the odd. */
static bool interleaves(const raw_cache *cache)
{
    return !cache->raw->source.is_depth_minor;
}

/* The cache in one step, as raw rows. */
typedef struct {
    raw_rows rows;
    expression step; /* along the depth */
} cache_step;

static cache_step step_of(const raw_cache *cache, expression step)
{
    const attention_tile *tile = cache->tile;
    index_context *indices = tile->emitter->indices;
    const int columns = tile->config->columns;
    const warp_tile lines = {tile->emitter,
                             cache->sums->engine,
                             tile->role->lane,
                             indices->zero,
                             .down = cache->sums->across / 2,
                             .row_step = FRAGMENT_ROWS,
                             .lines_in_word = interleaves(cache) ? 2 : 0};
    const operand_place origin = {
        tile->batch, index_affine(indices, cache->is_keys ? columns : 0, step, 0), indices->zero};
    return (cache_step){{COPY_ARRAY(tile->emitter->memory, &lines, 1), 1, cache->raw,
                         cache->operand, origin,
                         cache->is_keys ? (int)cache->operand->depth : columns},
                        cache->is_keys ? indices->zero : step};
}

/* Sides */

static index_reads distinct_sides(const cache_step *at)
{
    arena *memory = at->rows.tiles->emitter->memory;
    const index_reads all = sides_of_step(&at->rows, at->step);
    index_reads distinct = {0};
    map seen = {.memory = memory};
    FOR_EACH (side, &all) {
        const void *key[] = {side->array, side->point};
        void **slot = MAP_SLOT(&seen, key);
        if (!*slot)
            PUSH(memory, &distinct, *side);
        *slot = side;
    }
    return distinct;
}

/* A step past the last stands for that one. */
static ir_value *load_sides(const raw_cache *cache, expression step, int *count)
{
    element_emitter *emitter = cache->tile->emitter;
    const int64_t steps = count_steps(cache->tile);
    const ir_value number = element_index(emitter, step);
    const cache_step at =
        step_of(cache, element_variable(emitter,
                                        ir_minimum(emitter->ir, number,
                                                   like(emitter->ir, number, (double)steps - 1)),
                                        steps));
    const index_reads sides = distinct_sides(&at);
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, sides.count + 1);
    for (int i = 0; i < sides.count; i++)
        values[i] =
            *element_emit(emitter, sides.items[i].array, (tile_layout){&sides.items[i].point, 1});
    *count = sides.count;
    return values;
}

void begin_raw_cache(raw_cache *cache, expression first_step)
{
    int count;
    const ir_value *values = load_sides(cache, first_step, &count);
    cache->sides = carry_values(cache->tile->emitter, values, count);
}

/* Gives the emitter this step's sides, and starts to load the next's. */
static cache_step begin_step(const raw_cache *cache, expression step)
{
    element_emitter *emitter = cache->tile->emitter;
    const cache_step at = step_of(cache, step);
    const index_reads sides = distinct_sides(&at);
    const ir_value *present = carried_get(emitter, cache->sides);
    for (int i = 0; i < sides.count; i++)
        element_remember(emitter, sides.items[i].array, sides.items[i].point, &present[i]);
    carried_set(emitter, cache->sides,
                load_sides(cache, index_affine(emitter->indices, 1, step, 1), &(int){0}));
    return at;
}

/* Products */

/* `left` has a chunk's words, as [slice][LEFT_WORDS]. The warp has one fragment going down. */
static void multiply_chunk(const raw_cache *cache, const cache_step *at, panel codes, int chunk,
                           const ir_value *left, ir_value *sums)
{
    for (int fragment = 0; fragment < at->rows.tiles->down; fragment++) {
        ir_value words[CHUNK_SLICES][LEFT_WORDS];
        make_raw_words(&at->rows, at->step, codes, fragment, chunk, words[0]);
        for (ptrdiff_t slice = 0; slice < CHUNK_SLICES; slice++)
            for (ptrdiff_t half = 0; half < 2; half++)
                tensor_multiply_warp(cache->tile->emitter->ir, cache->sums->engine,
                                     &left[slice * LEFT_WORDS],
                                     (ir_value[]){words[slice][half], words[slice][2 + half]},
                                     &sums[(2L * fragment + half) * FRAGMENT_ELEMENTS]);
    }
}

void multiply_raw_keys(const raw_cache *cache, expression step, panel own, panel codes)
{
    element_emitter *emitter = cache->tile->emitter;
    const cache_step at = begin_step(cache, step);
    ir_value *sums = NEW_ARRAY(emitter->memory, ir_value, cache->sums->sums.count);
    for (int i = 0; i < cache->sums->sums.count; i++)
        sums[i] = ir_real(emitter->ir, HLO_F32, 0);
    for (int chunk = 0; chunk < at.rows.depth / RAW_CHUNK_DEPTH; chunk++) {
        ir_value left[CHUNK_SLICES][LEFT_WORDS];
        for (int slice = 0; slice < CHUNK_SLICES; slice++)
            load_left_words(cache->sums, own, 0, chunk * CHUNK_SLICES + slice, left[slice]);
        multiply_chunk(cache, &at, codes, chunk, left[0], sums);
    }
    carried_set(emitter, cache->sums->sums, sums);
}

void multiply_raw_values(const raw_cache *cache, expression step, packed_values weights,
                         panel codes)
{
    const cache_step at = begin_step(cache, step);
    ir_value *sums = carried_get(cache->tile->emitter, cache->sums->sums);
    for (ptrdiff_t chunk = 0; chunk < at.rows.depth / RAW_CHUNK_DEPTH; chunk++)
        multiply_chunk(cache, &at, codes, (int)chunk,
                       &weights.items[chunk * CHUNK_SLICES * LEFT_WORDS], sums);
    carried_set(cache->tile->emitter, cache->sums->sums, sums);
}

/* Lane t of a row has the features 4t to 4t + 3 of each 16, and should have 2t and 2t + 1 of
 * each 8. */
void end_raw_values(const raw_cache *cache)
{
    if (!interleaves(cache))
        return;
    element_emitter *emitter = cache->tile->emitter;
    ir_builder *ir = emitter->ir;
    const ir_value lane = element_index(emitter, cache->tile->role->lane);
    const ir_value nearer = ir_or(ir, masked(ir, lane, ~3U), shifted(ir, masked(ir, lane, 3), -1));
    const ir_value wants_first = is(ir, masked(ir, lane, 1), HLO_EQ, 0);
    const ir_value *held = carried_get(emitter, cache->sums->sums);
    for (int i = 0; i < cache->sums->sums.count; i++) {
        const int fragment = i / FRAGMENT_ELEMENTS, row = i / 2 % 2;
        if (cache->tile->row_exists[row]->high == 0)
            continue;
        const ir_value *pair =
            &held[(fragment - fragment % 2 + i % 2) * FRAGMENT_ELEMENTS + 2 * row];
        const ir_value holder = plus(ir, nearer, 2 * (fragment % 2));
        const ir_value first = gpu_shuffle_from(ir, pair[0], holder);
        ir_set(ir, cache->sums->sums.variables[i],
               ir_select(ir, wants_first, first, gpu_shuffle_from(ir, pair[1], holder)));
    }
}
