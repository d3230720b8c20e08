/* Split-KV: several blocks share the columns of a tile. Each block's totals are relative to its own
 * maximum, so they are merged just as the steps of one block are. */
#include "llvm/formula.h"
#include "llvm/kernels/attention/batch_sum.h"
#include "llvm/kernels/lines.h"
#include "llvm/tensor.h"

typedef const index_expression *expression;

/* Slots */

LLVMValueRef address_in_slot(const attention_tile *tile, expression slot, int count, int first)
{
    index_context *indices = tile->emitter->indices;
    expression word = index_combine(indices, (int64_t)count * tile->role->threads, slot,
                                    index_affine(indices, SLOT_VECTOR, tile->role->thread,
                                                 (int64_t)first * tile->role->threads));
    return element_address(tile->emitter, tile->role->at->scratch, HLO_F32, word);
}

void store_in_slot(const attention_tile *tile, expression slot, carried_values sums)
{
    const ir_value *values = carried_get(tile->emitter, sums);
    for (int i = 0; i < sums.count; i += SLOT_VECTOR)
        gpu_store(tile->emitter->ir, address_in_slot(tile, slot, sums.count, i), &values[i],
                  SLOT_VECTOR);
}

ir_value *load_from_slot(const attention_tile *tile, expression slot, int count)
{
    ir_value *values = NEW_ARRAY(tile->emitter->memory, ir_value, count);
    for (int i = 0; i < count; i += SLOT_VECTOR)
        gpu_load(tile->emitter->ir, address_in_slot(tile, slot, count, i), HLO_F32, SLOT_VECTOR,
                 false, &values[i]);
    return values;
}

/* Totals of rows */

/* One or two adjacent totals of a row, and where a block leaves them. */
typedef struct {
    const ir_variable *variables;
    int count;
    expression word;
    bool is_scaled;
    hlo_opcode reducer;
    bool is_maximum; /* the softmax's */
} total;

typedef VECTOR(total) totals;

/* The maximum comes first. */
static totals totals_of_row(const fragment_sweep *sweep, int row)
{
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    const attention_findings *found = tile->found;
    totals all = {0};
    int word = 0;
    for (int i = 0; i < found->products.count; i++)
        word += sweep->products[i].across * FRAGMENT_COLUMNS * tile->config->warps_across;
    if (found->maximum)
        PUSH(emitter->memory, &all,
             (total){&tile->maximum.variables[row], 1, index_constant(indices, word++), false,
                     HLO_MAXIMUM, true});
    for (int i = 0; i < found->reductions.count; i++)
        PUSH(emitter->memory, &all,
             (total){&tile->reductions[i].variables[row], 1, index_constant(indices, word++),
                     is_scaled_sink(found, found->reductions.items[i]),
                     reducer_of(found->reductions.items[i])});
    word = 0;
    for (int i = 0; i < found->products.count; i++) {
        const warp_tile *product = &sweep->products[i];
        for (int j = 0; j < product->sums.count; j += 2)
            if (row_of_element(product, j) == row)
                PUSH(emitter->memory, &all,
                     (total){&product->sums.variables[j], 2,
                             index_affine(indices, 1, warp_tile_column(product, j), word),
                             is_scaled_sink(found, found->products.items[i]), HLO_ADD});
        word += product->across * FRAGMENT_COLUMNS * tile->config->warps_across;
    }
    return all;
}

static LLVMValueRef address_of(const fragment_sweep *sweep, expression row, expression split,
                               const total *kept)
{
    const attention_tile *tile = sweep->tile;
    index_context *indices = tile->emitter->indices;
    expression number = index_combine(indices, tile->found->row_count, tile->batch, row);
    number = index_combine(indices, tile->config->splits, number, split);
    return element_address(tile->emitter, tile->role->at->scratch, HLO_F32,
                           index_combine(indices, tile->tiling->partial_words, number, kept->word));
}

static void store_row(const fragment_sweep *sweep, int row)
{
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    expression leads = leads_rows(tile);
    const totals all = totals_of_row(sweep, row);
    FOR_EACH (each, &all) {
        ir_value values[2];
        for (int i = 0; i < each->count; i++)
            values[i] = ir_get(emitter->ir, each->variables[i]);
        ELEMENT_IF (emitter, each->count == 1 ? leads : index_constant(indices, 1))
            gpu_store(emitter->ir, address_of(sweep, tile->rows[row], tile->split, each), values,
                      each->count);
    }
}

expression hand_in_split(const fragment_sweep *sweep)
{
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    const kernel_frame *at = tile->role->at;
    if (tile->found->batch_sum)
        hand_in_batch_sum(tile);
    for (int row = 0; !tile->found->batch_sum && row < tile->row_count; row++)
        ELEMENT_IF (emitter, tile->row_exists[row])
            store_row(sweep, row);

    LLVMValueRef ticket = bytes_on(emitter, at->shared, tile->tiling->ticket_offset);
    const ir_value last = ir_integer(ir, HLO_U32, tile->config->splits - 1);
    pipeline_barrier(tile->role);
    ELEMENT_IF (emitter, index_below(emitter->indices, tile->role->thread, 1)) {
        const ir_value before =
            gpu_count(ir, element_address(emitter, at->counters, HLO_U32, tile->number), last);
        gpu_store(ir, ticket, &before, 1);
    }
    pipeline_barrier(tile->role);
    ir_value before;
    gpu_load(ir, ticket, HLO_U32, 1, false, &before);
    return as_condition(emitter, ir_compare(ir, HLO_EQ, before, last));
}

/* `added` has two values for each total. */
static void merge_totals(ir_builder *ir, totals all, const ir_value *added)
{
    ir_value kept_scale = {0}, added_scale = {0};
    FOR_EACH (each, &all) {
        for (int i = 0; i < each->count; i++) {
            ir_value kept = ir_get(ir, each->variables[i]);
            if (each->is_maximum) {
                const ir_value greatest = ir_maximum(ir, kept, added[i]);
                kept_scale = softmax_weight(ir, kept, greatest);
                added_scale = softmax_weight(ir, added[i], greatest);
                kept = greatest;
            } else if (each->is_scaled) {
                kept =
                    ir_multiply_add(ir, added[i], added_scale, ir_multiply(ir, kept, kept_scale));
            } else {
                kept = reduce_pair(ir, each->reducer, kept, added[i]);
            }
            ir_set(ir, each->variables[i], kept);
        }
        added += 2;
    }
}

/* Merges every `stride`th split, from `first` on. */
static void merge_row(const fragment_sweep *sweep, totals all, expression row, expression first,
                      int stride)
{
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    ir_builder *ir = emitter->ir;
    ir_value *added = NEW_ARRAY(emitter->memory, ir_value, 2 * all.count);
    FOR_EACH (each, &all)
        for (int i = 0; i < each->count; i++)
            ir_set(ir, each->variables[i], ir_real(ir, HLO_F32, reduce_identity(each->reducer)));
    ELEMENT_FOR (emitter, loop, tile->config->splits / stride) {
        loop.loop.unroll = splits_in_flight(tile->tiling->partial_words);
        expression split = index_combine(emitter->indices, stride, loop.trip, first);
        for (ptrdiff_t i = 0; i < all.count; i++)
            gpu_load(ir, address_of(sweep, row, split, &all.items[i]), HLO_F32, all.items[i].count,
                     false, &added[2 * i]);
        merge_totals(ir, all, added);
    }
}

/* The lanes whose rows do not exist each take some splits of a row that does. */
static void merge_in_teams(const fragment_sweep *sweep, int teams)
{
    const attention_tile *tile = sweep->tile;
    element_emitter *emitter = tile->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const int rows = (int)next_power_of_two(tile->found->row_count);
    const totals all = totals_of_row(sweep, 0);
    expression row = index_modulo(indices, tile->local_rows[0], rows);
    merge_row(sweep, all, index_confine(indices, row, tile->found->row_count),
              index_modulo(indices, index_divide(indices, tile->local_rows[0], rows), teams),
              teams);
    ir_value *added = NEW_ARRAY(emitter->memory, ir_value, 2 * all.count);
    ELEMENT_FOR (emitter, loop, __builtin_ctz((unsigned)teams)) {
        loop.loop.unroll = 1;
        const ir_value apart = ir_shift_left(ir, u32(ir, (int64_t)rows * tile->lanes_per_row),
                                             element_index(emitter, loop.trip));
        for (int i = 0; i < all.count; i++)
            for (int j = 0; j < all.items[i].count; j++)
                added[2 * i + j] =
                    gpu_shuffle_across(ir, ir_get(ir, all.items[i].variables[j]), apart);
        merge_totals(ir, all, added);
    }
}

void merge_splits(const fragment_sweep *sweep)
{
    const attention_tile *tile = sweep->tile;
    const int teams = merging_teams(tile->found, tile->config);
    if (teams > 1) {
        merge_in_teams(sweep, teams);
        return;
    }
    for (int row = 0; row < tile->row_count; row++)
        ELEMENT_IF (tile->emitter, tile->row_exists[row])
            merge_row(sweep, totals_of_row(sweep, row), tile->rows[row],
                      tile->emitter->indices->zero, 1);
}
