#include "kernel/matrix/engine.h"

#include "base/integer.h"
#include "hlo/query.h"
#include "passes/rounding.h"
#include "passes/support.h"

#include <string.h>

bool has_highest_precision(const hlo_instruction *product)
{
    const hlo_precision *precision = product->attributes->precision;
    return precision[0] == HLO_PRECISION_HIGHEST || precision[1] == HLO_PRECISION_HIGHEST;
}

static bool allows_tf32(const hlo_instruction *product)
{
    const char *algorithm = product->attributes->algorithm;
    return algorithm ? strcmp(algorithm, "dot_tf32_tf32_f32") == 0
                     : !has_highest_precision(product);
}

static bool is_tensor_f8(hlo_type type)
{
    return type == HLO_F8E4M3FN || type == HLO_F8E5M2;
}

static bool take_type(matrix_engine *engine, hlo_type type)
{
    if (!converts_exactly(engine->types[0], type) || !converts_exactly(engine->types[1], type))
        return false;
    engine->types[0] = engine->types[1] = type;
    return true;
}

static target_feature feature_of(matrix_unit unit, hlo_type accumulator)
{
    if (unit == UNIT_TCGEN05)
        return accumulator == HLO_S32 ? FEATURE_TCGEN05_INTEGERS : FEATURE_TCGEN05;
    return unit == UNIT_WGMMA ? FEATURE_WGMMA : FEATURE_MMA;
}

bool find_tensor_engine(const hlo_instruction *product, matrix_unit unit, const kernel_scope *scope,
                        matrix_engine *engine)
{
    *engine = (matrix_engine){
        unit,
        {hlo_type_of(hlo_operand(product, 0)), hlo_type_of(hlo_operand(product, 1))},
        hlo_accumulator_type(product)};
    hlo_type *types = engine->types;
    if (!scope_has(scope, feature_of(unit, engine->accumulator)))
        return false;
    if (engine->accumulator == HLO_S32) {
        for (int side = 0; side < 2; side++) {
            REQUIRE(hlo_type_bits(types[side]) <= 8);
            types[side] = hlo_is_unsigned(types[side]) ? HLO_U8 : HLO_S8;
        }
        return unit != UNIT_WGMMA || types[0] == types[1]; /* a mixture would need PTX 8.4 */
    }

    /* Tensor cores truncate their sums of floats. */
    REQUIRE(engine->accumulator == HLO_F32 && !hlo_is_exact(product));
    if (unit_is_asynchronous(unit) && is_tensor_f8(types[0]) && is_tensor_f8(types[1]))
        return !has_highest_precision(product);
    if (take_type(engine, HLO_F16) || take_type(engine, HLO_BF16))
        return true;
    types[0] = types[1] = HLO_F32;
    return allows_tf32(product);
}

/* A product's error is up to 2^-21 of it, which only the roundings of a long sum outweigh. An
 * algorithm that names plain f32 gets that. */
static bool allows_bf16x6(const hlo_instruction *product)
{
    enum { LEAST_DEPTH = 64 };
    const char *algorithm = product->attributes->algorithm;
    arena *scratch = arena_create();
    const bool is_large = index_depth(product) >= LEAST_DEPTH && is_worth_tf32(scratch, product);
    arena_destroy(scratch);
    return is_large && !hlo_is_exact(product) && (!algorithm || strstr(algorithm, "_x3"));
}

bool find_any_tensor_engine(const hlo_instruction *product, matrix_unit unit,
                            const kernel_scope *scope, matrix_engine *engine)
{
    const bool is_found = find_tensor_engine(product, unit, scope, engine);
    if (unit != UNIT_MMA || !scope_has(scope, FEATURE_MMA))
        return is_found;
    const hlo_type left = hlo_type_of(hlo_operand(product, 0)),
                   right = hlo_type_of(hlo_operand(product, 1)), sum = engine->accumulator;
    if (is_found) {
        if (scope_has(scope, FEATURE_MMA_F8) && !scope_is_nested(scope) && is_tensor_f8(left) &&
            is_tensor_f8(right) && !has_highest_precision(product))
            *engine = (matrix_engine){unit, {left, right}, sum};
        return true;
    }
    *engine = (matrix_engine){unit, {sum, sum}, sum, .is_bf16x6 = sum == HLO_F32};
    return sum == HLO_F64 || (sum == HLO_F32 && allows_bf16x6(product));
}

bool is_copied_as(const matrix_operand *operand, hlo_type type, const kernel_scope *scope)
{
    /* No unit takes bytes that lie along the lines, so those are turned in registers: on their way
     * out of shared memory if they may be, and else on their way in. */
    return scope_has(scope, FEATURE_CP_ASYNC) && operand->run_bytes &&
           operand_type(operand) == type &&
           (operand->is_depth_minor || hlo_type_bytes(type) > 1 || operand->may_reorder_lines);
}

bool has_short_sums(const matrix_engine *engine)
{
    return engine->unit != UNIT_TCGEN05 && !engine->scale_block && engine->accumulator == HLO_F32 &&
           hlo_type_bytes(engine->types[0]) == 1;
}

/* The bias of a short sum grows with its terms. */
int step_depth_for(const matrix_engine *engine, int64_t product_depth, int most_bytes)
{
    enum { LONGEST_SHORT_SUM = 128 };
    const int size = hlo_type_bytes(engine->types[0]);
    const int least_bytes = size == 8 || engine->is_bf16x6 ? 2 * SLICE_BYTES : SLICE_BYTES;
    const int64_t depth =
        clamp(next_power_of_two(product_depth * size), least_bytes, most_bytes) / size;
    return (int)(has_short_sums(engine) ? minimum(depth, LONGEST_SHORT_SUM) : depth);
}
