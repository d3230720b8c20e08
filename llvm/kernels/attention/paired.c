#include "llvm/kernels/attention/paired.h"

#include "llvm/formula.h"

typedef LLVMValueRef pair;

static LLVMValueRef position(ir_builder *ir, int i)
{
    return ir_integer(ir, HLO_U32, i).llvm;
}

static pair pair_of(ir_builder *ir, ir_value first, ir_value second)
{
    pair made = LLVMGetPoison(LLVMVectorType(ir_carrier_type(ir, HLO_F32), 2));
    made = LLVMBuildInsertElement(ir->builder, made, first.llvm, position(ir, 0), "");
    return LLVMBuildInsertElement(ir->builder, made, second.llvm, position(ir, 1), "");
}

static pair twice(ir_builder *ir, double number)
{
    return pair_of(ir, ir_real(ir, HLO_F32, number), ir_real(ir, HLO_F32, number));
}

static ir_value half_of(ir_builder *ir, pair x, int i)
{
    return (ir_value){LLVMBuildExtractElement(ir->builder, x, position(ir, i), ""), HLO_F32};
}

static pair multiply_add(ir_builder *ir, pair x, pair y, pair z)
{
    return ir_call(ir, "llvm.fma.v2f32", LLVMTypeOf(x), (LLVMValueRef[]){x, y, z}, 3);
}

/* exp2(n + f) for an integer n and |f| <= 1/2. Adding 1.5 * 2^23 leaves n in the lowest bits, from
 * where a shift takes it to the exponent. The coefficients make the greatest relative error least.
 */
static void exp2_by_polynomial(ir_builder *ir, ir_value x[2])
{
    static const double coefficients[] = {0.05500905, 0.24221099, 0.69328290, 1},
                        rounder = 0x1.8p23;
    for (int i = 0; i < 2; i++)
        x[i] = ir_maximum(ir, x[i], like(ir, x[i], -127));
    pair clamped = pair_of(ir, x[0], x[1]);
    pair raised = LLVMBuildFAdd(ir->builder, clamped, twice(ir, rounder), "");
    pair whole = LLVMBuildFAdd(ir->builder, raised, twice(ir, -rounder), "");
    pair fraction = LLVMBuildFSub(ir->builder, clamped, whole, "");
    pair value = twice(ir, coefficients[0]);
    for (size_t i = 1; i < COUNT_OF(coefficients); i++)
        value = multiply_add(ir, value, fraction, twice(ir, coefficients[i]));
    for (int i = 0; i < 2; i++) {
        const ir_value exponent =
            shifted(ir, ir_reinterpret(ir, half_of(ir, raised, i), HLO_U32), 23);
        x[i] = ir_reinterpret(
            ir, ir_add(ir, exponent, ir_reinterpret(ir, half_of(ir, value, i), HLO_U32)), HLO_F32);
    }
}

void exponentiate_pair(ir_builder *ir, ir_value x[2], ir_value slope, ir_value offset,
                       bool by_polynomial)
{
    pair scores = pair_of(ir, x[0], x[1]), slopes = pair_of(ir, slope, slope);
    pair powers = multiply_add(ir, scores, slopes, pair_of(ir, offset, offset));
    for (int i = 0; i < 2; i++)
        x[i] = half_of(ir, powers, i);
    if (by_polynomial)
        exp2_by_polynomial(ir, x);
    for (int i = 0; !by_polynomial && i < 2; i++)
        x[i] = IR_APPLY(ir, "llvm.nvvm.ex2.approx.ftz.f32", HLO_F32, x[i]);
}

void add_pairs(ir_builder *ir, ir_value sums[2], const ir_value terms[2])
{
    pair before = pair_of(ir, sums[0], sums[1]);
    pair after = LLVMBuildFAdd(ir->builder, before, pair_of(ir, terms[0], terms[1]), "");
    for (int i = 0; i < 2; i++)
        sums[i] = half_of(ir, after, i);
}
