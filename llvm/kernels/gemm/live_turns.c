#include "llvm/kernels/gemm/live_turns.h"

#include "base/integer.h"
#include "kernel/gemm/layout.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"

typedef const index_expression *expression;

static const matrix_outputs *outputs_of(const element_emitter *emitter)
{
    const gemm_findings *found = emitter->kernel->layout->problem.findings.gemm;
    return &found->outputs;
}

static void list_products(const live_tiles *tiles, const expression lines[LIVE_AXES],
                          made_elements *made)
{
    element_emitter *emitter = tiles->emitter;
    const matrix_outputs *outputs = outputs_of(emitter);
    FOR_EACH (product, &outputs->products)
        add_made(emitter, made, *product,
                 product_point(emitter->indices, outputs, lines[0], lines[1], lines[2]));
}

static void list_outputs(const live_tiles *tiles, const expression lines[LIVE_AXES],
                         made_elements *made)
{
    element_emitter *emitter = tiles->emitter;
    const matrix_outputs *outputs = outputs_of(emitter);
    const hlo_instructions all = emitter->kernel->layout->problem.outputs;
    const index_point *point =
        product_point(emitter->indices, outputs, lines[0], lines[1], lines[2]);
    if (outputs->positions.count == all.count)
        FOR_EACH (output, &all)
            add_made(emitter, made, *output,
                     output_point(emitter->indices, outputs, *output, point));
}

/* The last wave is split, if the scratch has room for it. */
static ir_value count_split(const live_tiles *tiles)
{
    ir_builder *ir = tiles->emitter->ir;
    const plan_kernel *kernel = tiles->emitter->kernel;
    const gemm_tiling *tiling = kernel->layout->gemm;
    const int cluster = kernel->config.cluster;
    if (!tiling->splittable_tiles || !tiling->whole_tiles)
        return tiling->split_tiles ? tiles->count : u32(ir, 0);
    const ir_value last = ir_remainder(ir, tiles->count, u32(ir, kernel->blocks / cluster));
    return ir_select(ir, ir_compare(ir, HLO_LE, last, u32(ir, tiling->splittable_tiles / cluster)),
                     last, u32(ir, 0));
}

const live_turns *count_live_turns(element_emitter *emitter)
{
    const kernel_config *config = &emitter->kernel->config;
    const gemm_findings *found = emitter->kernel->layout->problem.findings.gemm;
    const int64_t rows = found->operands[0].lines, columns = found->operands[1].lines;
    const int64_t height = (int64_t)config->rows * config->cluster;
    live_turns *live = NEW(emitter->memory, live_turns);
    live->tiles = (live_tiles){
        emitter,
        list_outputs,
        {{hlo_element_count(found->outputs.products.items[0]->shape) / (rows * columns), 1},
         {rows, gemm_tile_pitch(found, config, false)},
         {columns, gemm_tile_pitch(found, config, true)}},
        minimum(emitter->kernel->layout->gemm->group_rows, ceiling_divide(rows, height)),
        .cluster = config->cluster};
    if (!count_live_tiles(&live->tiles))
        return NULL;
    live->split = count_split(&live->tiles);
    live->whole = ir_subtract(emitter->ir, live->tiles.count, live->split);
    live->count = ir_add(emitter->ir, live->whole, times(emitter->ir, live->split, config->splits));
    return live;
}

gemm_turn describe_live_turn(const live_turns *live, expression turn)
{
    element_emitter *emitter = live->tiles.emitter;
    ir_builder *ir = emitter->ir;
    const kernel_config *config = &emitter->kernel->config;
    const gemm_tiling *tiling = emitter->kernel->layout->gemm;
    expression zero = emitter->indices->zero;
    if (!tiling->splittable_tiles)
        return (gemm_turn){turn, zero, zero, zero};
    const ir_value place = ir_minimum(ir, element_index(emitter, turn), plus(ir, live->count, -1));
    const ir_value before = ir_minimum(ir, place, live->whole),
                   later = ir_subtract(ir, place, before);
    const ir_value tiles = ir_maximum(ir, live->split, u32(ir, 1));
    const ir_value number = ir_remainder(ir, later, tiles);
    return (gemm_turn){
        element_variable(emitter, ir_add(ir, before, number),
                         (tiling->whole_tiles + tiling->split_tiles) / config->cluster),
        tiling->whole_tiles ? as_condition(emitter, ir_compare(ir, HLO_GE, place, live->whole))
                            : emitter->indices->one,
        element_variable(emitter, ir_divide(ir, later, tiles), config->splits),
        element_variable(emitter, number, tiling->splittable_tiles / config->cluster)};
}

expression turn_may_be_needed(const live_turns *live, expression turn)
{
    element_emitter *emitter = live->tiles.emitter;
    const ir_value exists =
        ir_compare(emitter->ir, HLO_LT, element_index(emitter, turn), live->count);
    const ir_value number = element_index(emitter, describe_live_turn(live, turn).number);
    return index_both(emitter->indices, as_condition(emitter, exists),
                      tile_may_need(&live->tiles, number, list_outputs));
}

expression product_may_be_needed(const live_turns *live, const gemm_turn *turn)
{
    return tile_may_need(&live->tiles, element_index(live->tiles.emitter, turn->number),
                         list_products);
}
