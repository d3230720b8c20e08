#include "llvm/kernels/gemm/steps.h"

#include "kernel/gemm/layout.h"
#include "kernel/gemm/phases.h"
#include "llvm/formula.h"
#include "llvm/kernels/lines.h"

#include <assert.h>

typedef const index_expression *expression;

static const matrix_operand *rows_of(const element_emitter *emitter)
{
    return emitter->kernel->layout->problem.findings.gemm->operands;
}

/* The steps of a tile's own phase: see phases.h. */
static step_digits steps_of_phase(element_emitter *emitter, expression batch, int64_t tap_steps)
{
    index_context *indices = emitter->indices;
    const matrix_operand *operand = rows_of(emitter);
    const hlo_instruction *product = operand->product;
    const hlo_list window = product->attributes->window.sizes;
    const index_point *point =
        index_matrix_point(indices, product, &operand->shape, batch, indices->zero, indices->zero);
    expression last = index_constant(indices, index_depth(product) - 1);
    step_digits digits = {
        tap_steps, index_step_sizes(product, NEW_ARRAY(indices->memory, int64_t, HLO_MAX_RANK))};
    digits.sizes.count = window.count;
    for (int i = 0; i < window.count; i++)
        digits.is_whole[i] =
            has_uneven_phases(product, i)
                ? index_below(indices, index_tap_of(indices, product, i, point, last).tap,
                              window.items[i])
                : indices->one;
    return digits;
}

/* Those with a term that the run's sizes leave live. */
static const live_axis *find_live_steps(element_emitter *emitter)
{
    const matrix_operand *operand = rows_of(emitter);
    const hlo_list limits = operand->product->attributes->live_terms;
    if (limits.count == 0)
        return NULL;
    live_axis *steps = NEW(emitter->memory, live_axis);
    *steps = (live_axis){operand->depth, emitter->kernel->config.depth};
    assert(index_term_granule(operand->product) % steps->tile_lines == 0);
    limit_axis_by(emitter, steps, limits);
    return steps;
}

/* Each split takes an equal part of the steps that are taken. Of the live ones, that may be none.
 */
static ir_value first_taken_step(element_emitter *emitter, const main_loop *loop, ir_value count,
                                 expression split)
{
    ir_builder *ir = emitter->ir;
    const int splits = emitter->kernel->config.splits;
    const hlo_type type = loop->step_count * splits > UINT32_MAX ? HLO_U64 : HLO_U32;
    const ir_value number = ir_resize(ir, element_index(emitter, split), type);
    const ir_value before = ir_multiply(ir, ir_resize(ir, count, type), number);
    return ir_divide(ir, before, ir_integer(ir, type, splits));
}

bool takes_all_steps(const main_loop *loop)
{
    return !loop->taken.sizes.count && !loop->taken.live;
}

void find_steps(element_emitter *emitter, const gemm_turn *turn, expression batch, main_loop *loop)
{
    ir_builder *ir = emitter->ir;
    const kernel_config *config = &emitter->kernel->config;
    const int64_t tap_steps = gemm_tap_steps(&emitter->kernel->layout->problem, config);
    if (tap_steps)
        loop->taken = steps_of_phase(emitter, batch, tap_steps);
    loop->taken.live = find_live_steps(emitter);
    const ir_value count = takes_all_steps(loop) ? u32(ir, loop->step_count)
                                                 : count_taken_steps(emitter, &loop->taken);
    ir_value *ends[] = {&loop->first, &loop->limit};
    for (int i = 0; i < 2; i++) {
        expression split = index_affine(emitter->indices, 1, turn->split, i);
        const ir_value end =
            takes_all_steps(loop)
                ? element_index(emitter, gemm_first_step(emitter->indices, emitter->kernel, split))
                : first_taken_step(emitter, loop, count, split);
        *ends[i] = element_choose(emitter, turn->is_split, ir_resize(ir, end, HLO_U32),
                                  i ? count : u32(ir, 0));
    }
}

static expression ranked_tile(element_emitter *emitter, const phase_ranking *ranking,
                              expression place)
{
    enum { PHASE_BITS = 4 };
    static_assert(MOST_RANKED_PHASES == 1 << PHASE_BITS, "the phases' numbers fill a u64");
    index_context *indices = emitter->indices;
    ir_builder *ir = emitter->ir;
    expression wave = index_divide(indices, place, ranking->wave);
    expression block = index_modulo(indices, place, ranking->wave);
    expression is_forward = index_below(
        indices, index_modulo(indices, index_affine(indices, 1, wave, last_wave_of(ranking)), 2),
        1);
    expression backward = index_combine(indices, ranking->wave, wave,
                                        index_affine(indices, -1, block, ranking->wave - 1));
    expression rank =
        element_variable(emitter,
                         element_choose(emitter, is_forward, element_index(emitter, place),
                                        element_index(emitter, backward)),
                         ranking->tiles);

    uint64_t numbers = 0;
    for (int i = 0; i < ranking->count; i++)
        numbers |= (uint64_t)ranking->phases[i].number << PHASE_BITS * i;
    const int64_t each = ranking->tiles / ranking->count;
    const ir_value shift = element_index(
        emitter, index_affine(indices, PHASE_BITS, index_divide(indices, rank, each), 0));
    const ir_value number =
        ir_shift_right(ir, ir_constant(ir, HLO_U64, numbers), ir_resize(ir, shift, HLO_U64));
    expression phase =
        element_variable(emitter, masked(ir, number, ones(PHASE_BITS)), ranking->count);
    return index_combine(indices, each, phase, index_modulo(indices, rank, each));
}

expression tile_among_phases(element_emitter *emitter, expression place)
{
    const kernel_problem *problem = &emitter->kernel->layout->problem;
    const kernel_config *config = &emitter->kernel->config;
    if (interleaves_phases(problem, config))
        return interleaved_tile(emitter->indices, problem, config, place);
    const phase_ranking ranking = rank_phases(problem, config);
    return ranking.count ? ranked_tile(emitter, &ranking, place) : place;
}
