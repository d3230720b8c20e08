/* The PTX that accesses, conversions and atomics come out as. */
#include "llvm/gpu.h"
#include "tests/support/test.h"
#include "llvm/math_library.h"
#include "llvm/scalar.h"

#include <string.h>

static diagnostic error;

static ir_builder *begin(const char *architecture, const math_library *math)
{
    error = (diagnostic){0};
    ir_builder *ir = nvptx_open(target_find(architecture), 0, math, &error);
    gpu_begin_kernel(ir, "kernel", 2, 128);
    return ir;
}

/* The text lives as long as the builder. */
static const char *finish(ir_builder *ir)
{
    text ptx = {ir->memory};
    gpu_end_kernel(ir);
    return nvptx_finish(ir, &ptx) ? ptx.characters : NULL;
}

static int occurrences(const char *ptx, const char *word)
{
    ck_assert_msg(ptx, "%s", error.message);
    int count = 0;
    while ((ptx = strstr(ptx, word)))
        count++, ptx++;
    return count;
}

static const hlo_type narrow_types[] = {HLO_BF16, HLO_F16, HLO_F8E4M3FN, HLO_F8E5M2FNUZ};

TEST_EACH(a_value_that_is_only_moved_is_never_converted, narrow_types)
{
    const hlo_type type = narrow_types[_i];
    const int count = WIDEST_ACCESS_BYTES / hlo_type_bytes(type);
    ir_builder *ir = begin("sm_90", NULL);
    ir_value values[WIDEST_ACCESS_BYTES];
    ir_variable chosen[WIDEST_ACCESS_BYTES];
    for (int i = 0; i < count; i++)
        chosen[i] = ir_local(ir, ir_real(ir, type, 1));
    IR_IF (ir, ir_resize(ir, gpu_thread_number(ir), HLO_PRED)) {
        gpu_load(ir, gpu_parameter(ir, 0), type, count, true, values);
        for (int i = 0; i < count; i++)
            ir_set(ir, chosen[i], values[i]);
    }
    for (int i = 0; i < count; i++)
        values[i] = ir_get(ir, chosen[i]);
    scalar_round(ir, values, count);
    gpu_store(ir, gpu_parameter(ir, 1), values, count);

    const char *ptx = finish(ir);
    ck_assert_int_eq(occurrences(ptx, "ld.global.nc.v4"), 1);
    ck_assert_int_eq(occurrences(ptx, "st.global.v4"), 1);
    ck_assert_int_eq(occurrences(ptx, ".f32"), 0);
    nvptx_close(ir);
}

TEST_LOOP(results_are_rounded_once_and_in_pairs, 2)
{
    ir_builder *ir = begin("sm_80", NULL);
    ir_value values[8];
    gpu_load(ir, gpu_parameter(ir, 0), _i ? HLO_F16 : HLO_BF16, 8, false, values);
    for (int i = 0; i < 8; i++)
        values[i] = scalar_convert(ir, ir_multiply(ir, values[i], values[i]), HLO_BF16);
    scalar_round(ir, values, 8);
    gpu_store(ir, gpu_parameter(ir, 1), values, 8);

    const char *ptx = finish(ir);
    ck_assert_int_eq(occurrences(ptx, "cvt.rn.bf16x2.f32"), 4);
    ck_assert_int_eq(occurrences(ptx, "cvt."), _i ? 12 : 4);
    ck_assert_int_eq(occurrences(ptx, ".nc"), 0);
    ck_assert_int_eq(occurrences(ptx, ".func"), 0);
    nvptx_close(ir);
}

static const struct {
    const char *architecture;
    hlo_opcode opcode;
    hlo_type type;
    const char *instruction; /* NULL if there is none */
} atomics[] = {
    {"sm_80", HLO_ADD, HLO_F32, "add.f32"},     {"sm_80", HLO_MINIMUM, HLO_U64, "min.u64"},
    {"sm_80", HLO_MAXIMUM, HLO_S32, "max.s32"}, {"sm_90", HLO_ADD, HLO_BF16, "add.noftz.bf16"},
    {"sm_80", HLO_ADD, HLO_BF16, NULL},         {"sm_80", HLO_MAXIMUM, HLO_F32, NULL},
    {"sm_80", HLO_ADD, HLO_S8, NULL},           {"sm_80", HLO_MULTIPLY, HLO_S32, NULL},
};

TEST_EACH(an_atomic_is_one_instruction_or_is_refused, atomics)
{
    ir_builder *ir = begin(atomics[_i].architecture, NULL);
    ir_value value;
    gpu_load(ir, gpu_parameter(ir, 0), atomics[_i].type, 1, true, &value);
    const bool emitted = gpu_atomic(ir, atomics[_i].opcode, gpu_parameter(ir, 1), value);
    ck_assert_int_eq(emitted, atomics[_i].instruction != NULL);
    const char *ptx = finish(ir);
    ck_assert_int_eq(occurrences(ptx, emitted ? atomics[_i].instruction : "global.add"), emitted);
    ck_assert_int_eq(occurrences(ptx, ".cas"), 0);
    nvptx_close(ir);
}

TEST(an_unknown_intrinsic_is_an_error)
{
    ir_builder *ir = begin("sm_80", NULL);
    ir_call(ir, "llvm.nvvm.barrier0", LLVMVoidTypeInContext(ir->context), NULL, 0);
    ck_assert_ptr_null(finish(ir));
    ck_assert_ptr_nonnull(strstr(error.message, "no intrinsic llvm.nvvm.barrier0"));
    nvptx_close(ir);
}

TEST(a_library_that_is_not_bitcode_is_an_error)
{
    static const char junk[] = "this is not bitcode";
    const math_library math = {junk, sizeof junk};
    ir_builder *ir = begin("sm_80", &math);
    const ir_value one = ir_real(ir, HLO_F32, 1);
    math_library_call(ir, "tan", &one, 1);
    ck_assert_ptr_null(finish(ir));
    ck_assert_ptr_nonnull(strstr(error.message, "math library"));
    nvptx_close(ir);
}
