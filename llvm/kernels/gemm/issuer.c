#include "llvm/kernels/gemm/issuer.h"

#include "kernel/gemm/layout.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"
#include "llvm/kernels/matrix/tensor_memory.h"

typedef struct {
    ir_value slot, uses;
} slot_turn;

static slot_turn next_slot(const pipeline *self)
{
    ir_builder *ir = self->at->emitter->ir;
    const ir_value count = ir_get(ir, self->handed),
                   slots = like(ir, count, self->planned->tensor_memory.slots);
    ir_set(ir, self->handed, plus(ir, count, 1));
    const ir_value slot = ir_remainder(ir, count, slots);
    return (slot_turn){slot, ir_divide(ir, count, slots)};
}

static int product_count(const plan_kernel *kernel)
{
    const gemm_findings *found = kernel->tiling->analysis.findings;
    return found->outputs.products.count;
}

static ir_value first_column(const pipeline *self, slot_turn turn, int product)
{
    ir_builder *ir = self->at->emitter->ir;
    const plan_kernel *kernel = self->at->emitter->kernel;
    return times(ir, plus(ir, times(ir, turn.slot, product_count(kernel)), product),
                 kernel->config.columns);
}

void issue_turn(pipeline *issuer, const main_loop *loop)
{
    ir_builder *ir = issuer->at->emitter->ir;
    const plan_kernel *kernel = issuer->at->emitter->kernel;
    const slot_turn turn = next_slot(issuer);
    slot_await_returns(issuer, turn.slot, turn.uses);
    PIPELINE_FOR(issuer, step, loop)
    {
        held_product product = {&kernel->tiling->gemm->engine,
                                .left = pipeline_panel(issuer, &step, 0),
                                .adds = ir_compare(ir, HLO_NE, step.loop.counter, loop->first)};
        for (int i = 0; i < product_count(kernel); i++) {
            product.column = first_column(issuer, turn, i);
            product.right = pipeline_panel(issuer, &step, 1 + i);
            issue_product(issuer, &product);
        }
    }
    slot_publish(issuer, turn.slot);
}

/* A warp can reach only the quarter of the lanes that its number gives, so two share each. */
void collect_turn(pipeline *reader, const main_loop *loop, warp_tile *tiles)
{
    element_emitter *emitter = reader->at->emitter;
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    const int count = product_count(emitter->kernel);
    const index_expression *run =
        index_combine(indices, 2, index_modulo(indices, reader->warp, WARPGROUP_WARPS),
                      index_divide(indices, reader->warp, WARPGROUP_WARPS));
    for (int i = 0; i < count; i++)
        tiles[i].row = index_affine(indices, FRAGMENT_ROWS, run, 0);
    const slot_turn turn = next_slot(reader);
    slot_await_result(reader, turn.slot, turn.uses);
    ELEMENT_IF (emitter, as_condition(emitter, ir_compare(ir, HLO_LT, loop->first, loop->limit)))
        for (int i = 0; i < count; i++)
            load_held_tile(reader, &tiles[i], first_column(reader, turn, i));
    slot_return(reader, turn.slot);
}
