/* Index expressions as IR. Each has the narrowest type that its range allows. A sum may wrap on the
 * way, since its result is known to fit. */
#include "llvm/element/element.h"

#include "llvm/assembly.h"
#include "llvm/encoding.h"

#include <assert.h>

static hlo_type type_for(int64_t low, int64_t high)
{
    if (low >= INT32_MIN && high <= INT32_MAX)
        return low < 0 ? HLO_S32 : HLO_U32;
    return low < 0 ? HLO_S64 : HLO_U64;
}

static ir_value remember(element_emitter *emitter, const index_expression *x, ir_value value)
{
    element_remember(emitter, x, NULL, COPY_ARRAY(emitter->memory, &value, 1));
    return value;
}

void element_bind(element_emitter *emitter, const index_expression *variable, ir_value value)
{
    if (!index_is_constant(variable))
        remember(emitter, variable, ir_resize(emitter->ir, value, type_for(0, variable->high)));
}

const index_expression *element_variable(element_emitter *emitter, ir_value value, int64_t count)
{
    const index_expression *variable = index_variable(emitter->indices, count);
    element_bind(emitter, variable, value);
    return variable;
}

const index_expression *element_confined(element_emitter *emitter, const index_expression *x,
                                         int64_t count)
{
    x = index_confine(emitter->indices, x, count);
    return index_is_constant(x) ? x : element_variable(emitter, element_index(emitter, x), count);
}

const index_expression *element_alias(element_emitter *emitter, const index_expression *x,
                                      int64_t count)
{
    const index_expression *alias = index_alias(emitter->indices, x, count);
    if (!index_is_constant(alias))
        remember(emitter, alias,
                 ir_resize(emitter->ir, element_index(emitter, x), type_for(0, count - 1)));
    return alias;
}

/* The constant comes last, so that the elements of a tile share the rest. Before it comes the term
 * of the youngest variable, so that a loop's trips share what is left. */
static ir_value emit_sum(element_emitter *emitter, const index_expression *x, hlo_type type)
{
    ir_builder *ir = emitter->ir;
    const ir_value constant = ir_integer(ir, type, x->constant);
    if (x->terms.count == 0)
        return constant;
    if (x->constant) {
        const ir_value varying = element_index(emitter, index_varying_part(emitter->indices, x));
        return ir_add(ir, ir_resize(ir, varying, type), constant);
    }
    const index_term *youngest = x->terms.items;
    FOR_EACH (term, &x->terms)
        youngest = term->atom->youngest >= youngest->atom->youngest ? term : youngest;
    const index_expression *older =
        index_combine(emitter->indices, -youngest->coefficient, youngest->atom, x);
    const ir_value first = ir_resize(ir, element_index(emitter, older), type);
    ir_value last = ir_resize(ir, element_index(emitter, youngest->atom), type);
    if (youngest->coefficient != 1)
        last = ir_multiply(ir, last, ir_integer(ir, type, youngest->coefficient));
    return x->terms.count == 1 ? last : ir_add(ir, first, last);
}

/* A start index may be of any integer type, and anywhere in it. */
static ir_value emit_start_index(element_emitter *emitter, const index_expression *x)
{
    ir_builder *ir = emitter->ir;
    const index_point *point = x->point;
    ir_value value = *element_emit(emitter, x->array, (tile_layout){&point, 1});
    const bool is_signed = hlo_is_signed(value.type);
    const bool is_wide = hlo_type_bits(value.type) == 64 || x->last > INT32_MAX;
    value = ir_resize(ir, value,
                      hlo_integer_type(is_signed ? HLO_SIGNED : HLO_UNSIGNED, is_wide ? 64 : 32));
    if (is_signed)
        value = ir_maximum(ir, value, ir_integer(ir, value.type, x->first));
    return ir_minimum(ir, value, ir_integer(ir, value.type, x->last));
}

static void find_start_indices(arena *memory, const index_expression *x,
                               const hlo_instruction *array, tile_layout *found)
{
    if (x->kind == INDEX_ELEMENT && x->array == array)
        PUSH(memory, found, x->point);
    FOR_EACH (term, &x->terms)
        find_start_indices(memory, term->atom, array, found);
}

void element_emit_start_indices(element_emitter *emitter, const hlo_instruction *array,
                                tile_layout points)
{
    tile_layout found = {0};
    FOR_EACH (point, &points)
        FOR_EACH (coordinate, *point)
            find_start_indices(emitter->memory, *coordinate, array, &found);
    element_emit(emitter, array, found);
}

static ir_value emit_atom(element_emitter *emitter, const index_expression *x)
{
    ir_builder *ir = emitter->ir;
    if (x->kind == INDEX_ELEMENT)
        return emit_start_index(emitter, x);
    assert(x->kind != INDEX_WITHIN && x->kind != INDEX_BOTH); /* see `element_condition` */
    assert(x->operand); /* a variable is remembered from its making */
    ir_value value = element_index(emitter, x->operand);
    if (x->kind == INDEX_QUOTIENT)
        return ir_divide(ir, value, ir_integer(ir, value.type, x->constant));
    if (x->kind == INDEX_REMAINDER)
        return ir_remainder(ir, value, ir_integer(ir, value.type, x->constant));
    if (x->operand->low < x->first)
        value = ir_maximum(ir, value, ir_integer(ir, value.type, x->first));
    if (x->operand->high > x->last)
        value = ir_minimum(ir, value, ir_integer(ir, value.type, x->last));
    return value;
}

ir_value element_index(element_emitter *emitter, const index_expression *x)
{
    const ir_value *known = element_recall(emitter, x, NULL);
    if (known)
        return *known;
    const hlo_type type = type_for(x->low, x->high);
    const ir_value value =
        x->kind == INDEX_SUM ? emit_sum(emitter, x, type) : emit_atom(emitter, x);
    return remember(emitter, x, ir_resize(emitter->ir, value, type));
}

ir_value element_condition(element_emitter *emitter, const index_expression *condition)
{
    ir_builder *ir = emitter->ir;
    if (index_is_constant(condition))
        return ir_integer(ir, HLO_PRED, condition->high);
    const ir_value *known = element_recall(emitter, condition, NULL);
    if (known)
        return *known;
    if (condition->kind == INDEX_BOTH) {
        const ir_value first = element_condition(emitter, condition->operand);
        return remember(emitter, condition,
                        ir_and(ir, first, element_condition(emitter, condition->other)));
    }

    /* Unsigned, x - first is at most last - first only where x is between them. */
    ir_value x = element_index(emitter, condition->operand);
    x = ir_resize(ir, x, hlo_integer_type(HLO_UNSIGNED, hlo_type_bits(x.type)));
    const ir_value distance = ir_subtract(ir, x, ir_integer(ir, x.type, condition->first));
    return remember(emitter, condition,
                    ir_compare(ir, HLO_LE, distance,
                               ir_integer(ir, x.type, condition->last - condition->first)));
}

const index_expression *as_condition(element_emitter *emitter, ir_value predicate)
{
    const index_expression *flag = element_variable(emitter, predicate, 2);
    return index_below(emitter->indices, index_affine(emitter->indices, 1, flag, -1), 1);
}

ir_value element_choose(element_emitter *emitter, const index_expression *condition, ir_value value,
                        ir_value otherwise)
{
    if (index_is_constant(condition))
        return condition->high ? value : otherwise;
    return encoding_select(emitter->ir, element_condition(emitter, condition), value, otherwise);
}

/* The constant is added to the address and not to the index, so that it becomes an immediate. */
LLVMValueRef element_address(element_emitter *emitter, LLVMValueRef array, hlo_type type,
                             const index_expression *offset)
{
    ir_builder *ir = emitter->ir;
    const ir_value varying = element_index(emitter, index_varying_part(emitter->indices, offset));
    LLVMValueRef base = gpu_element_address(ir, array, type, varying);
    const int64_t constant = index_constant_term(offset);
    if (constant == 0)
        return base;
    LLVMValueRef steps[] = {base,
                            gpu_element_address(ir, base, type, ir_integer(ir, HLO_S64, constant))};
    for (int i = 0; i < 2 && (constant < 0 || offset->low < constant); i++)
        if (LLVMIsAGetElementPtrInst(steps[i]) && steps[i] != array)
            LLVMSetIsInBounds(steps[i], false); /* the first may leave the array */
    return steps[1];
}

ir_value element_unchecked_address(element_emitter *emitter, LLVMValueRef array, hlo_type type,
                                   const index_expression *offset)
{
    ir_builder *ir = emitter->ir;
    const int64_t size = hlo_type_bytes(type);
    const ir_value varying = element_index(emitter, index_varying_part(emitter->indices, offset));
    const ir_value wide = ir_resize(ir, ir_resize(ir, varying, HLO_S64), HLO_U64);
    const ir_value bytes = ir_multiply(ir, wide, ir_integer(ir, HLO_U64, size));
    const ir_value base = ir_add(ir, as_number(ir, array, HLO_U64), bytes);
    return ir_add(ir, base, ir_integer(ir, HLO_U64, size * index_constant_term(offset)));
}
