/* Small things that several passes need. */
#include "passes/support.h"

#include "hlo/tuple.h"
#include "hlo/visitor.h"

#include <string.h>

bool count_copy(pass_context *pass, int64_t *copied, const hlo_instruction *site,
                const hlo_computation *callee)
{
    *copied += callee->instruction_count;
    if (*copied <= MAX_COPIED_INSTRUCTIONS)
        return true;
    return refuse(pass->error, site,
                  "the module passes the limit of %d instructions when each call has its own copy; "
                  "write repeated calls as a loop, such as jax.lax.scan",
                  MAX_COPIED_INSTRUCTIONS);
}

bool refuse(diagnostic *error, const hlo_instruction *instruction, const char *format, ...)
{
    if (error->failed)
        return false;
    const hlo_origin *origin = &instruction->origin;
    va_list arguments;
    va_start(arguments, format);
    vdiagnose(error, origin->where, format, arguments);
    va_end(arguments);
    if (origin->source_file)
        diagnostic_append(error, " (from %s:%d)", origin->source_file, origin->source_line);
    return false;
}

bool is_callback(const hlo_instruction *instruction)
{
    return instruction->opcode == HLO_CUSTOM_CALL &&
           strstr(instruction->attributes->custom_call_target, "callback");
}

bool holds_no_data(const hlo_shape *shape)
{
    FOR_EACH (element, &shape->elements)
        if (!holds_no_data(*element))
            return false;
    return !hlo_is_array(shape) || hlo_element_count(shape) == 0;
}

hlo_instruction *build_zeros(hlo_builder *builder, const hlo_shape *shape)
{
    arena *memory = hlo_builder_memory(builder);
    if (hlo_is_tuple(shape)) {
        const hlo_shape_tree tree = hlo_shape_tree_create(memory, shape);
        FOR_EACH (leaf, &tree.leaves)
            (*leaf)->value = build_zeros(builder, (*leaf)->shape);
        return hlo_tuple_assemble(builder, &tree);
    }
    if (shape->type == HLO_TOKEN)
        return hlo_build(builder, &(hlo_request){.opcode = HLO_AFTER_ALL});
    const hlo_list sizes = holds_no_data(shape) ? shape->sizes : HLO_NO_LIST;
    hlo_instruction *zero = hlo_constant(
        builder, hlo_literal_create(memory, hlo_array_shape(memory, shape->type, sizes)));
    return holds_no_data(shape) ? zero : build_filled(builder, zero, shape->sizes);
}

hlo_instruction *build_filled(hlo_builder *builder, hlo_instruction *scalar, hlo_list sizes)
{
    return hlo_broadcast(builder, scalar, sizes, HLO_NO_LIST);
}

hlo_list physical_order(arena *memory, const hlo_shape *array)
{
    const int rank = array->sizes.count;
    int64_t *order = NEW_ARRAY(memory, int64_t, rank);
    for (int i = 0; i < rank; i++)
        order[i] = array->layout.count ? array->layout.items[rank - 1 - i] : i;
    return (hlo_list){order, rank};
}

static bool float_converts_exactly(hlo_type from, hlo_type to)
{
    const hlo_float_format a = hlo_types[from].format, b = hlo_types[to].format;
    return b.style == HLO_IEEE && b.mantissa_bits >= a.mantissa_bits &&
           b.exponent_bits >= a.exponent_bits + (a.style != HLO_IEEE);
}

bool converts_exactly(hlo_type from, hlo_type to)
{
    if (from == to)
        return true;
    if (hlo_is_complex(from) || hlo_is_complex(to))
        return false;
    if (hlo_is_float(from))
        return hlo_is_float(to) && float_converts_exactly(from, to);
    const int magnitude_bits = from == HLO_PRED ? 1 : hlo_type_bits(from) - hlo_is_signed(from);
    if (hlo_is_float(to))
        return hlo_type_bits(to) >= 16 && magnitude_bits <= hlo_types[to].format.mantissa_bits + 1;
    return hlo_is_integer(to) && hlo_is_signed(to) >= hlo_is_signed(from) &&
           hlo_type_bits(to) - hlo_is_signed(to) >= magnitude_bits;
}

bool known_integer(const hlo_instruction *instruction, int64_t *value)
{
    const hlo_type type = hlo_type_of(instruction);
    const hlo_literal *literal = hlo_splat_literal(instruction);
    if (!literal || !(hlo_is_integer(type) || type == HLO_PRED))
        return false;
    *value = hlo_literal_integer(literal, 0);
    if (*value < 0 && hlo_is_unsigned(type))
        *value = INT64_MAX;
    return true;
}

hlo_instruction *build_results(hlo_builder *builder, const hlo_instruction *instruction,
                               hlo_instructions results)
{
    return hlo_is_tuple(instruction->shape) ? hlo_tuple(builder, results) : results.items[0];
}

bool is_scalar_formula(const hlo_computation *computation)
{
    HLO_FOR_EACH_INSTRUCTION (instruction, computation) {
        const hlo_opcode opcode = instruction->opcode;
        if (opcode == HLO_TUPLE && hlo_is_root(instruction))
            continue;
        if (!hlo_is_array(instruction->shape) || hlo_rank(instruction) > 0)
            return false;
        if (opcode != HLO_PARAMETER && opcode != HLO_CONSTANT &&
            !hlo_opcode_is(opcode, HLO_ELEMENTWISE))
            return false;
    }
    return true;
}

hlo_instruction *apply_scalar_formula(hlo_builder *builder, const hlo_computation *formula,
                                      hlo_instructions arguments, hlo_list sizes)
{
    arena *memory = arena_create();
    hlo_instruction **values = NEW_ARRAY(memory, hlo_instruction *, formula->id_limit);
    const hlo_instructions order = hlo_post_order(memory, formula);
    FOR_EACH (each, &order) {
        const hlo_instruction *step = *each;
        hlo_instructions operands = {0};
        FOR_EACH (operand, &step->operands)
            PUSH(memory, &operands, values[(*operand)->id]);
        if (step->opcode == HLO_PARAMETER)
            values[step->id] = arguments.items[step->attributes->number];
        else if (step->opcode == HLO_CONSTANT)
            values[step->id] =
                build_filled(builder, hlo_constant(builder, step->attributes->literal), sizes);
        else
            values[step->id] = hlo_build_like(builder, step, operands);
    }
    hlo_instruction *result = values[formula->root->id];
    arena_destroy(memory);
    return result;
}

hlo_attributes *editable_attributes(hlo_instruction *instruction)
{
    hlo_attributes *own =
        COPY_ARRAY(instruction->parent->module->memory, instruction->attributes, 1);
    instruction->attributes = own;
    return own;
}
