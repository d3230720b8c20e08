#include "hlo/query.h"

#include "hlo/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const hlo_literal *hlo_splat_literal(const hlo_instruction *instruction)
{
    while (instruction->opcode == HLO_BROADCAST || instruction->opcode == HLO_RESHAPE)
        instruction = hlo_operand(instruction, 0);
    if (instruction->opcode != HLO_CONSTANT || !hlo_is_array(instruction->shape))
        return NULL;
    const hlo_literal *literal = instruction->attributes->literal;
    return hlo_literal_is_splat(literal) ? literal : NULL;
}

double hlo_splat_value(const hlo_instruction *instruction)
{
    const hlo_literal *splat = hlo_splat_literal(instruction);
    return splat ? hlo_literal_real(splat, 0) : NAN;
}

bool hlo_is_free_move(const hlo_instruction *instruction)
{
    const hlo_opcode opcode = instruction->opcode;
    return opcode == HLO_RESHAPE || opcode == HLO_TRANSPOSE || opcode == HLO_BROADCAST;
}

hlo_instruction *hlo_before_reshapes(hlo_instruction *x)
{
    while (x->opcode == HLO_RESHAPE)
        x = hlo_operand(x, 0);
    return x;
}

bool hlo_is_same_along(const hlo_instruction *x, int64_t axis)
{
    return hlo_splat_literal(x) ||
           (x->opcode == HLO_BROADCAST && hlo_list_find(x->attributes->dimensions, axis) < 0);
}

static bool combines_both_parameters(const hlo_instruction *step, hlo_opcode *opcode)
{
    if (step->parent->parameters.count != 2 || !hlo_opcode_is(step->opcode, HLO_COMMUTES))
        return false;
    const hlo_instruction *x = hlo_operand(step, 0), *y = hlo_operand(step, 1);
    if (x == y || x->opcode != HLO_PARAMETER || y->opcode != HLO_PARAMETER)
        return false;
    *opcode = step->opcode;
    return true;
}

bool hlo_is_lookup(const hlo_instruction *instruction)
{
    enum { MOST_ENTRIES = 256 };
    REQUIRE(instruction->opcode == HLO_GATHER &&
            instruction->attributes->mark != HLO_MARK_READS_DENSE);
    const hlo_instruction *table = hlo_operand(instruction, 0);
    const hlo_indexing *indexing = &instruction->attributes->indexing;
    return hlo_rank(table) == 1 && hlo_size(table, 0) <= MOST_ENTRIES &&
           indexing->collapsed.count == 1 && indexing->start_index_map.count == 1;
}

bool hlo_gathers_rows(const hlo_instruction *instruction, int axis)
{
    REQUIRE(instruction->opcode == HLO_GATHER && hlo_rank(instruction) == 2);
    const hlo_indexing *indexing = &instruction->attributes->indexing;
    return indexing->window.count == 1 && indexing->window.items[0] != axis &&
           indexing->start_index_map.count == 1 && !indexing->operand_batching.count;
}

bool hlo_simple_reducer(const hlo_computation *reducer, hlo_opcode *opcode)
{
    return combines_both_parameters(reducer->root, opcode);
}

bool hlo_simple_scan(const hlo_instruction *scan, hlo_opcode *opcode)
{
    const hlo_instruction *root = scan->called.items[0]->root;
    REQUIRE(scan->attributes->carry_count == 1 &&
            hlo_element_count(hlo_operand(scan, 0)->shape) > 0);
    REQUIRE(root->opcode == HLO_TUPLE && root->operands.count == 2);
    return hlo_operand(root, 0) == hlo_operand(root, 1) &&
           combines_both_parameters(hlo_operand(root, 0), opcode);
}

static uint64_t all_ones(hlo_type type)
{
    return type == HLO_PRED ? 1 : UINT64_MAX >> (64 - hlo_type_bits(type));
}

bool hlo_identity_bits(hlo_opcode opcode, hlo_type type, uint64_t *bits)
{
    const bool is_float = hlo_is_float(type);
    switch (opcode) {
    case HLO_ADD:
        *bits = is_float ? hlo_float_encode(type, -0.0) : 0;
        return !is_float || hlo_float_decode(type, *bits) == 0; /* one format has no zero */
    case HLO_MULTIPLY: *bits = is_float ? hlo_float_encode(type, 1) : 1; return true;
    case HLO_MAXIMUM: *bits = hlo_lowest_bits(type); return true;
    case HLO_MINIMUM: *bits = hlo_highest_bits(type); return true;
    case HLO_AND: *bits = all_ones(type); return !is_float;
    case HLO_OR:
    case HLO_XOR: *bits = 0; return !is_float;
    default: return false;
    }
}

hlo_list hlo_dot_free_dimensions(arena *memory, const hlo_instruction *dot, int side)
{
    const hlo_attributes *attributes = dot->attributes;
    const hlo_list taken =
        hlo_list_join(memory, attributes->batch[side], attributes->contracting[side]);
    return hlo_list_others(memory, hlo_rank(hlo_operand(dot, side)), taken);
}

hlo_type hlo_accumulator_type(const hlo_instruction *product)
{
    const hlo_type types[] = {hlo_type_of(product), hlo_type_of(hlo_operand(product, 0)),
                              hlo_type_of(hlo_operand(product, 1))};
    hlo_type accumulator = hlo_type_bits(types[0]) >= 32 ? types[0] : HLO_S32;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (hlo_is_float(types[i]) && accumulator != HLO_F64)
            accumulator = types[i] == HLO_F64 ? HLO_F64 : HLO_F32;
    return accumulator;
}

bool hlo_is_exact(const hlo_instruction *instruction)
{
    const char *rest = instruction->origin.frontend_attributes;
    while (rest && (rest = strpbrk(rest, "{,"))) {
        int matched = 0;
        if (sscanf(++rest, " precision = \"exact\"%n", &matched) == 0 && matched)
            return true;
    }
    return false;
}

static bool is_square(const hlo_instruction *x)
{
    return x->opcode == HLO_MULTIPLY && hlo_operand(x, 0) == hlo_operand(x, 1);
}

bool hlo_products_may_cancel(const hlo_instruction *sum)
{
    REQUIRE(sum->opcode == HLO_ADD || sum->opcode == HLO_SUBTRACT);
    FOR_EACH (operand, &sum->operands) {
        const hlo_instruction *term = *operand;
        while (term->opcode == HLO_NEGATE || term->opcode == HLO_BROADCAST ||
               term->opcode == HLO_RESHAPE)
            term = hlo_operand(term, 0);
        REQUIRE(term->opcode == HLO_MULTIPLY);
    }
    return sum->opcode == HLO_SUBTRACT || !is_square(hlo_operand(sum, 0)) ||
           !is_square(hlo_operand(sum, 1));
}

bool hlo_is_summed_unrounded(const hlo_instruction *product)
{
    return product->opcode == HLO_MULTIPLY && product->attributes->excess_precision &&
           !hlo_is_narrow_float(hlo_type_of(product));
}

int hlo_result_count(const hlo_instruction *instruction)
{
    return hlo_is_tuple(instruction->shape) ? instruction->shape->elements.count : 1;
}

const hlo_shape *hlo_result_shape(const hlo_instruction *instruction, int position)
{
    const hlo_shape *shape = instruction->shape;
    return hlo_is_tuple(shape) ? shape->elements.items[position] : shape;
}

bool hlo_known_trip_count(const hlo_instruction *loop, int64_t *trips)
{
    if (loop->attributes->is_counted)
        *trips = loop->attributes->trip_count;
    return loop->attributes->is_counted;
}

static bool has_accuracy(const hlo_instruction *instruction, const char *mode)
{
    const char *accuracy = instruction->attributes->result_accuracy;
    return accuracy && strcmp(accuracy, mode) == 0 && !hlo_is_exact(instruction);
}

bool hlo_is_rough(const hlo_instruction *instruction)
{
    return has_accuracy(instruction, HLO_ROUGH_ACCURACY);
}

bool hlo_is_coarse(const hlo_instruction *division)
{
    return has_accuracy(division, HLO_COARSE_ACCURACY);
}

bool hlo_is_unfilled(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_CUSTOM_CALL &&
           strcmp(instruction->attributes->custom_call_target, HLO_UNFILLED_TARGET) == 0;
}

int hlo_scan_direction(const hlo_instruction *instruction)
{
    const hlo_mark mark = instruction->attributes->mark;
    if (instruction->opcode != HLO_DYNAMIC_SLICE)
        return 0;
    return mark == HLO_MARK_SCANS_FORWARD ? 1 : mark == HLO_MARK_SCANS_BACKWARD ? -1 : 0;
}

bool hlo_is_stacking(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_DYNAMIC_UPDATE_SLICE &&
           instruction->attributes->mark == HLO_MARK_STACKS;
}

bool hlo_is_annotation(const hlo_instruction *call)
{
    static const char *const targets[] = {
        "Sharding",
        "SPMDFullToShardShape",
        "SPMDShardToFullShape",
        "xla.sdy.FuncResultSharding",
        "xla.sdy.GlobalToLocalShape",
        "xla.sdy.LocalToGlobalShape",
        "xla.sdy.PropagationBarrier",
        "LayoutConstraint",
        "annotate_device_placement",
        "MoveToDevice",
        "MoveToHost",
    };
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        if (!strcmp(call->attributes->custom_call_target, targets[i]))
            return true;
    return false;
}

int64_t hlo_windows_in_batch(const hlo_instruction *scatter)
{
    const hlo_indexing *indexing = &scatter->attributes->indexing;
    const hlo_instruction *indices = hlo_operand(scatter, scatter->operands.count / 2);
    int64_t windows = 1;
    for (int i = 0; i < hlo_rank(indices); i++)
        if (i != indexing->index_vector_dimension &&
            hlo_list_find(indexing->indices_batching, i) < 0)
            windows *= hlo_size(indices, i);
    return windows;
}

bool hlo_is_free_to_repeat(const hlo_instruction *instruction)
{
    while (instruction->opcode == HLO_BROADCAST)
        instruction = hlo_operand(instruction, 0);
    return instruction->opcode == HLO_IOTA || instruction->opcode == HLO_RUN_SIZE ||
           (instruction->opcode == HLO_CONSTANT && hlo_is_array(instruction->shape) &&
            hlo_element_count(instruction->shape) == 1);
}

bool hlo_may_take_shortcuts(const hlo_module *module)
{
    FOR_EACH (computation, &module->computations)
        HLO_FOR_EACH_INSTRUCTION (each, *computation)
            REQUIRE(each->opcode != HLO_CUSTOM_CALL &&
                    !hlo_opcode_is(each->opcode, HLO_COLLECTIVE));
    return true;
}
