/* Attention whose columns are shared among blocks. Each block's totals are relative to its own
 * maximum, so they are merged just as the steps of one block are. */
#include "llvm/formula.h"
#include "llvm/kernels/attention/body.h"
#include "llvm/kernels/lines.h"
#include "llvm/tensor.h"

#include <math.h>

typedef const index_expression *expression;

/* One or two adjacent totals of a row, and where a piece keeps them. */
typedef struct {
    const ir_variable *variables;
    int count;
    expression word;
    bool is_scaled, is_maximum;
} total;

typedef VECTOR(total) totals;

/* The maximum comes first. */
static totals totals_of_row(const attention_kernel *kernel, int row)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    const attention_findings *found = kernel->found;
    totals all = {0};
    int word = 0;
    for (int i = 0; i < found->products.count; i++)
        word += kernel->products[i].across * FRAGMENT_COLUMNS;
    if (found->maximum)
        PUSH(emitter->memory, &all,
             (total){&kernel->maximum.variables[row], 1, index_constant(indices, word++),
                     .is_maximum = true});
    for (int i = 0; i < found->sums.count; i++)
        PUSH(emitter->memory, &all,
             (total){&kernel->sums[i].variables[row], 1, index_constant(indices, word++),
                     is_scaled_sink(found, found->sums.items[i])});
    word = 0;
    for (int i = 0; i < found->products.count; i++) {
        const warp_tile *tile = &kernel->products[i];
        for (int j = 0; j < tile->sums.count; j += 2)
            if (row_of_element(tile, j) == row)
                PUSH(emitter->memory, &all,
                     (total){&tile->sums.variables[j], 2,
                             index_affine(indices, 1, warp_tile_column(tile, j), word),
                             is_scaled_sink(found, found->products.items[i])});
        word += tile->across * FRAGMENT_COLUMNS;
    }
    return all;
}

static LLVMValueRef address_of(const attention_kernel *kernel, int row, expression piece,
                               const total *kept)
{
    index_context *indices = kernel->emitter->indices;
    expression number =
        index_combine(indices, kernel->found->row_count, kernel->batch, kernel->rows[row]);
    number = index_combine(indices, kernel->config->splits, number, piece);
    return element_address(kernel->emitter, kernel->pipeline->at->scratch, HLO_F32,
                           index_combine(indices, kernel->tiling->piece_words, number, kept->word));
}

static void store_row(const attention_kernel *kernel, int row)
{
    element_emitter *emitter = kernel->emitter;
    index_context *indices = emitter->indices;
    expression leads = index_below(indices, index_modulo(indices, kernel->pipeline->lane, 4), 1);
    const totals all = totals_of_row(kernel, row);
    FOR_EACH (each, &all) {
        ir_value values[2];
        for (int i = 0; i < each->count; i++)
            values[i] = ir_get(emitter->ir, each->variables[i]);
        ELEMENT_IF (emitter, each->count == 1 ? leads : index_constant(indices, 1))
            gpu_store(emitter->ir, address_of(kernel, row, kernel->piece, each), values,
                      each->count);
    }
}

expression hand_in_piece(const attention_kernel *kernel)
{
    element_emitter *emitter = kernel->emitter;
    ir_builder *ir = emitter->ir;
    const kernel_frame *at = kernel->pipeline->at;
    for (int row = 0; row < kernel->row_count; row++)
        ELEMENT_IF (emitter, kernel->row_exists[row])
            store_row(kernel, row);

    LLVMValueRef ticket = bytes_on(emitter, at->shared, kernel->tiling->ticket_offset);
    const ir_value last = ir_integer(ir, HLO_U32, kernel->config->splits - 1);
    pipeline_barrier(kernel->pipeline);
    ELEMENT_IF (emitter, index_below(emitter->indices, kernel->pipeline->thread, 1)) {
        const ir_value before =
            gpu_count(ir, element_address(emitter, at->counters, HLO_U32, kernel->tile), last);
        gpu_store(ir, ticket, &before, 1);
    }
    pipeline_barrier(kernel->pipeline);
    ir_value before;
    gpu_load(ir, ticket, HLO_U32, 1, false, &before);
    return as_condition(emitter, ir_compare(ir, HLO_EQ, before, last));
}

static void merge_piece(const attention_kernel *kernel, int row, totals all, expression piece)
{
    ir_builder *ir = kernel->emitter->ir;
    ir_value kept_scale = {0}, added_scale = {0};
    FOR_EACH (each, &all) {
        ir_value added[2];
        gpu_load(ir, address_of(kernel, row, piece, each), HLO_F32, each->count, false, added);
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
                kept = ir_add(ir, kept, added[i]);
            }
            ir_set(ir, each->variables[i], kept);
        }
    }
}

void collect_pieces(const attention_kernel *kernel)
{
    enum { LOADS_IN_FLIGHT = 48 };
    element_emitter *emitter = kernel->emitter;
    for (int row = 0; row < kernel->row_count; row++) {
        ELEMENT_IF (emitter, kernel->row_exists[row]) {
            const totals all = totals_of_row(kernel, row);
            FOR_EACH (each, &all)
                for (int i = 0; i < each->count; i++)
                    ir_set(emitter->ir, each->variables[i],
                           ir_real(emitter->ir, HLO_F32, each->is_maximum ? -INFINITY : 0));
            ELEMENT_FOR (emitter, loop, kernel->config->splits) {
                loop.loop.unroll = 4 * all.count <= LOADS_IN_FLIGHT   ? 4
                                   : 2 * all.count <= LOADS_IN_FLIGHT ? 2
                                                                      : 1;
                merge_piece(kernel, row, all, loop.trip);
            }
        }
    }
}
