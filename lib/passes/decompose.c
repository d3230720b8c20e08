/* Removes what only guides a scheduler or a partitioner, and writes small operations in terms of
 * core ones. With no side effects left to order, data dependencies are all that a program needs. */
#include "hlo/visitor.h"
#include "passes/bits.h"
#include "passes/passes.h"
#include "passes/support.h"

#include <string.h>

static hlo_instruction *first_operand(UNUSED void *pass, UNUSED hlo_builder *builder,
                                      hlo_instruction *instruction)
{
    return hlo_operand(instruction, 0);
}

static hlo_instruction *zeros(UNUSED void *pass, hlo_builder *builder, hlo_instruction *instruction)
{
    return build_zeros(builder, instruction->shape);
}

static hlo_instruction *only_rank(void *pass, hlo_builder *builder, hlo_instruction *rank)
{
    return builder->computation->module->replica_count == 1 ? zeros(pass, builder, rank) : NULL;
}

static hlo_instruction *after_all(UNUSED void *pass, hlo_builder *builder,
                                  hlo_instruction *instruction)
{
    return instruction->operands.count ? build_zeros(builder, instruction->shape) : NULL;
}

static hlo_instruction *dimension_size(UNUSED void *pass, hlo_builder *builder,
                                       hlo_instruction *instruction)
{
    const int64_t size =
        hlo_size(hlo_operand(instruction, 0), instruction->attributes->dimensions.items[0]);
    return hlo_scalar(builder, hlo_type_of(instruction), (double)size);
}

/* 1 / (1 + exp(-x)). A narrow float works in f32, where exp does not overflow so soon. */
static hlo_instruction *logistic(UNUSED void *pass, hlo_builder *builder,
                                 hlo_instruction *instruction)
{
    const hlo_type type = hlo_type_of(instruction);
    hlo_instruction *x = hlo_convert(builder, hlo_operand(instruction, 0),
                                     hlo_is_narrow_float(type) ? HLO_F32 : type);
    hlo_instruction *one = hlo_splat_like(builder, x, 1);
    hlo_instruction *negated = hlo_unary(builder, HLO_NEGATE, x);
    hlo_instruction *decay =
        hlo_build(builder, &(hlo_request){.opcode = HLO_EXPONENTIAL,
                                          .operands = HLO_OPERANDS(negated),
                                          .attributes = *instruction->attributes});
    return hlo_convert(builder, hlo_divide(builder, one, hlo_add(builder, one, decay)), type);
}

static hlo_instruction *tuple_constant(void *pass, hlo_builder *builder, hlo_instruction *constant)
{
    if (!hlo_is_tuple(constant->shape))
        return NULL;
    hlo_instructions elements = {0};
    for (int i = 0; i < hlo_result_count(constant); i++) {
        hlo_instruction *element =
            hlo_constant(builder, constant->attributes->literal->elements[i]);
        hlo_instruction *nested = tuple_constant(pass, builder, element);
        PUSH(hlo_builder_memory(builder), &elements, nested ? nested : element);
    }
    return hlo_tuple(builder, elements);
}

static hlo_instruction *bitcast_convert(UNUSED void *pass, hlo_builder *builder,
                                        hlo_instruction *instruction)
{
    hlo_instruction *x = hlo_operand(instruction, 0);
    const hlo_type from = hlo_type_of(x), to = hlo_type_of(instruction);
    if (hlo_type_bits(from) == hlo_type_bits(to) && !hlo_is_complex(from) && !hlo_is_complex(to))
        return NULL;
    return build_reinterpretation(builder, x, to, hlo_sizes(instruction));
}

static hlo_instruction *broadcast_scalars(UNUSED void *pass, hlo_builder *builder,
                                          hlo_instruction *ternary)
{
    hlo_instruction *const *operands = ternary->operands.items;
    if (hlo_rank(operands[0]) == hlo_rank(ternary) && hlo_rank(operands[2]) == hlo_rank(ternary))
        return NULL;
    return hlo_ternary(builder, ternary->opcode, operands[0], operands[1], operands[2]);
}

/* The narrowest type that holds two real ones, or else `otherwise`. */
static hlo_type common_type(hlo_type a, hlo_type b, hlo_type otherwise)
{
    const hlo_type candidates[] = {a, b, HLO_F16, HLO_BF16, HLO_F32};
    const size_t count = hlo_is_float(otherwise) ? COUNT_OF(candidates) : 2;
    for (size_t i = 0; i < count; i++)
        if (converts_exactly(a, candidates[i]) && converts_exactly(b, candidates[i]))
            return candidates[i];
    return otherwise;
}

/* Tensor cores multiply these as they are. */
static bool are_bytes_of_one_family(hlo_type a, hlo_type b, hlo_type result)
{
    const hlo_type *family = result == HLO_S32 ? (const hlo_type[]){HLO_S8, HLO_U8}
                                               : (const hlo_type[]){HLO_F8E4M3FN, HLO_F8E5M2};
    return (result == HLO_S32 || hlo_is_float(result)) && (a == family[0] || a == family[1]) &&
           (b == family[0] || b == family[1]);
}

/* Gives the operands of a dot or convolution one type, unless they are of one family of
 * bytes. The result keeps its own. */
static hlo_instruction *match_factors(UNUSED void *pass, hlo_builder *builder,
                                      hlo_instruction *product)
{
    hlo_instruction *left = hlo_operand(product, 0), *right = hlo_operand(product, 1);
    if (hlo_type_of(left) == hlo_type_of(right) ||
        are_bytes_of_one_family(hlo_type_of(left), hlo_type_of(right), hlo_type_of(product)))
        return NULL;
    const hlo_type type = common_type(hlo_type_of(left), hlo_type_of(right), hlo_type_of(product));
    hlo_set_operand(product, 0, hlo_convert(builder, left, type));
    hlo_set_operand(product, 1, hlo_convert(builder, right, type));
    return product;
}

static hlo_instruction *custom_call(UNUSED void *pass, hlo_builder *builder, hlo_instruction *call)
{
    const char *target = call->attributes->custom_call_target;
    hlo_instruction *value = NULL;
    if (strcmp(target, HLO_UNFILLED_TARGET) == 0) /* whose contents are undefined */
        value = build_zeros(builder, call->shape);
    else if (!hlo_is_annotation(call))
        return NULL;
    else if (call->operands.count == 1 &&
             hlo_shape_compatible(hlo_operand(call, 0)->shape, call->shape))
        value = hlo_operand(call, 0);
    else
        value = hlo_tuple(builder, call->operands);

    if (!hlo_shape_compatible(value->shape, call->shape)) {
        refuse(builder->error, call, "'%s' must give the shapes that it takes", target);
        return NULL;
    }
    return value;
}

static const hlo_rewriter decompositions = {.on = {
                                                [HLO_ADD_DEPENDENCY] = first_operand,
                                                [HLO_AFTER_ALL] = after_all,
                                                [HLO_BITCAST_CONVERT] = bitcast_convert,
                                                [HLO_CLAMP] = broadcast_scalars,
                                                [HLO_CONSTANT] = tuple_constant,
                                                [HLO_CONVOLUTION] = match_factors,
                                                [HLO_COPY] = first_operand,
                                                [HLO_CUSTOM_CALL] = custom_call,
                                                [HLO_DOT] = match_factors,
                                                [HLO_GET_DIMENSION_SIZE] = dimension_size,
                                                [HLO_LOGISTIC] = logistic,
                                                [HLO_PARTITION_ID] = zeros,
                                                [HLO_REPLICA_ID] = only_rank,
                                                [HLO_SELECT] = broadcast_scalars,
                                            }};

bool decompose_operations(pass_context *pass)
{
    FOR_EACH (computation, &pass->module->computations)
        HLO_FOR_EACH_INSTRUCTION (instruction, *computation) {
            pass->changed |=
                instruction->control_predecessors.count || instruction->control_successors.count;
            hlo_drop_control_dependencies(instruction);
        }
    return hlo_rewrite_module(pass->module, &decompositions, pass, &pass->changed, pass->error);
}
