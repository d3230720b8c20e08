#include "llvm/kernels/attention/scores.h"

#include "hlo/query.h"
#include "llvm/elementary.h"
#include "llvm/encoding.h"
#include "llvm/kernels/attention/mask.h"
#include "llvm/kernels/attention/staged.h"
#include "llvm/kernels/lines.h"
#include "llvm/scalar.h"

typedef const index_expression *expression;

step_scores lay_out_step(const attention_tile *tile, expression step, ir_value *const *accumulators)
{
    arena *memory = tile->emitter->memory;
    index_context *indices = tile->emitter->indices;
    const int64_t count = tile->found->column_count;
    step_scores scores = {tile, step, accumulators};
    for (int i = 0; i < tile->places.count; i++) {
        const score_place place = tile->places.items[i];
        expression column = index_combine(indices, tile->config->columns, step, place.column);
        expression exists = index_below(indices, column, count);
        if (tile->row_exists[place.row]->high == 0 || exists->high == 0)
            continue;
        PUSH(memory, &scores.points,
             score_point(tile, tile->rows[place.row], index_confine(indices, column, count)));
        PUSH(memory, &scores.numbers, i);
        PUSH(memory, &scores.column_exists, exists);
    }
    return scores;
}

/* A soft cap takes in the factor that comes before it. */
static void approximate(const step_scores *scores, const hlo_instruction *function)
{
    element_emitter *emitter = scores->tile->emitter;
    ir_builder *ir = emitter->ir;
    const bool is_cap = function->opcode == HLO_TANH;
    const hlo_instruction *x = hlo_operand(function, 0);
    const double factor = is_cap && x->opcode == HLO_MULTIPLY && hlo_type_of(x) == HLO_F32
                              ? hlo_splat_value(hlo_operand(x, 1))
                              : NAN;
    const bool is_scaled = factor >= 0x1p-16 && factor <= 0x1p16;
    ir_value *values = element_emit(emitter, is_scaled ? hlo_operand(x, 0) : x, scores->points);
    for (int i = 0; i < scores->points.count; i++) {
        const int share = scores->tile->tiling->polynomial_cap_eighths;
        ir_value value = as_f32(ir, values[i]);
        if (!is_cap)
            value = fast_exp(ir, value);
        else if (scores->numbers.items[i] * share % 8 < share)
            value = elementary_coarse_tanh(ir, value, is_scaled ? factor : 1);
        else
            value = elementary_short_tanh(ir, value, is_scaled ? factor : 1);
        values[i] = ir_reinterpret(ir, value, hlo_type_of(function));
    }
    element_define(emitter, function, scores->points, values);
}

void define_step(const step_scores *scores)
{
    element_emitter *emitter = scores->tile->emitter;
    ir_builder *ir = emitter->ir;
    const attention_findings *found = scores->tile->found;
    for (int i = 0; i < found->scores.count; i++) {
        ir_value *values = NEW_ARRAY(emitter->memory, ir_value, scores->points.count);
        for (int j = 0; j < scores->points.count; j++)
            values[j] = reduction_finish(ir, found->scores.items[i],
                                         scores->accumulators[i][scores->numbers.items[j]]);
        element_define(emitter, found->scores.items[i], scores->points, values);
    }
    define_staged(scores->tile, scores->points, scores->numbers.items);
    FOR_EACH (each, &found->swept) {
        const hlo_mark mark = (*each)->attributes->mark;
        if (mark == HLO_MARK_SOFTMAX_WEIGHTS || mark == HLO_MARK_SOFT_CAP)
            approximate(scores, *each);
    }
}

/* The mask is open throughout the step, and all its columns exist. */
static expression is_plain_step(const step_scores *scores)
{
    const attention_tile *tile = scores->tile;
    element_emitter *emitter = tile->emitter;
    expression is_whole = index_below(emitter->indices, scores->step,
                                      tile->found->column_count / tile->config->columns);
    if (!tile->found->mask.gate)
        return is_whole;
    const ir_value is_open = is_step_open(tile, element_index(emitter, scores->step));
    return index_both(emitter->indices, is_whole, as_condition(emitter, is_open));
}

/* The same scores in a step that is known to be plain. */
static step_scores as_plain(const step_scores *scores)
{
    const attention_tile *tile = scores->tile;
    element_emitter *emitter = tile->emitter;
    const attention_mask *mask = &tile->found->mask;
    const int64_t whole_steps = tile->found->column_count / tile->config->columns;
    const step_scores plain = lay_out_step(
        tile, element_variable(emitter, element_index(emitter, scores->step), whole_steps),
        scores->accumulators);
    if (!mask->gate)
        return plain;
    ir_value *values = NEW_ARRAY(emitter->memory, ir_value, plain.points.count);
    for (int i = 0; i < plain.points.count; i++)
        values[i] = like(emitter->ir, ir_constant(emitter->ir, hlo_type_of(mask->gate), 0),
                         mask->open_value);
    element_define(emitter, mask->gate, plain.points, values);
    return plain;
}

/* With no mask, the step that is not plain is the last, and most of its columns are known to exist
 * or not to. */
static step_scores as_cut(const step_scores *scores)
{
    const attention_tile *tile = scores->tile;
    if (tile->found->mask.gate)
        return *scores;
    return lay_out_step(tile, index_constant(tile->emitter->indices, count_steps(tile) - 1),
                        scores->accumulators);
}

static void emit_wanted(const step_scores *scores, wanted_values *wanted, int count, bool is_plain)
{
    element_emitter *emitter = scores->tile->emitter;
    ir_builder *ir = emitter->ir;
    element_begin_scope(emitter);
    const step_scores taken = is_plain ? as_plain(scores) : as_cut(scores);
    define_step(&taken);
    for (wanted_values *each = wanted; each < wanted + count; each++) {
        const hlo_type type = hlo_type_of(each->masked);
        const ir_value *made =
            element_emit(emitter, is_plain ? each->plain : each->masked, taken.points);
        const ir_value filler = like(ir, ir_constant(ir, type, 0), each->filler);
        ir_value *values = NEW_ARRAY(emitter->memory, ir_value, scores->points.count);
        for (int i = 0; i < scores->points.count; i++)
            values[i] = filler;
        for (int i = 0, j = 0; j < taken.points.count; i++) {
            if (scores->numbers.items[i] != taken.numbers.items[j])
                continue;
            values[i] = hlo_is_float(type) ? ir_reinterpret(ir, made[j], type) : made[j];
            values[i] = element_choose(emitter, taken.column_exists.items[j++], values[i], filler);
        }
        for (ptrdiff_t i = 0; each->packs_for && i < each->values.count; i++) {
            ir_value pair[2];
            for (int j = 0; j < 2; j++)
                pair[j] =
                    scalar_convert_unrounded(ir, values[2 * i + j], each->packs_for->types[0]);
            values[i] = encoding_pack(ir, pair, 2);
        }
        carried_set(emitter, each->values, values);
    }
    element_end_scope(emitter);
}

expression emit_masked(const step_scores *scores, wanted_values *wanted, int count)
{
    element_emitter *emitter = scores->tile->emitter;
    ir_builder *ir = emitter->ir;
    ir_value *zeros = NEW_ARRAY(emitter->memory, ir_value, scores->points.count);
    for (wanted_values *each = wanted; each < wanted + count; each++) {
        for (int i = 0; i < scores->points.count; i++)
            zeros[i] = ir_constant(ir, each->packs_for ? HLO_U32 : hlo_type_of(each->masked), 0);
        each->values =
            carry_values(emitter, zeros, scores->points.count / (each->packs_for ? 2 : 1));
    }
    expression is_plain = is_plain_step(scores);
    if (index_is_constant(is_plain)) {
        emit_wanted(scores, wanted, count, is_plain->low);
        return is_plain;
    }
    ir_branch branch = ir_begin_if(ir, element_condition(emitter, is_plain));
    emit_wanted(scores, wanted, count, true);
    ir_else(ir, &branch);
    emit_wanted(scores, wanted, count, false);
    ir_end_if(ir, &branch);
    return is_plain;
}
