/* PTX that the reader refuses, with its line and the reason. */
#include "tests/sim/device.h"

#include <stdlib.h>
#include <string.h>

static const char *const bodies[][2] = {
    {"frobnicate.u32 %r0, %r1;", "PTX line 13: unknown instruction 'frobnicate.u32'"},
    {"\n\nadd.u32 %r0, %r1, %r200;", "PTX line 15: unknown name '%r200'"},
    {"add.u32 %r0, %d0, 1;", "wrong type"},
    {"add.u32 %r0, %r1;", "expected ','"},
    {"add.rn.u32 %r0, %r1, 1;", "unknown instruction"},
    {"bra NOWHERE;", "unknown label"},
    {"A: A: ret;", "defined twice"},
    {"{", "never closed"},
    {"ld.global.v4.u32 {%r0, %r1}, [%in];", "must have 4 elements"},
    {".shared .b8 a[49153]; mov.u32 %r0, a;", "static shared memory"},
    {"cp.async.cg.shared.global [%s], [%in], 8;", "copies 16 bytes"},
    {"cp.async.wait_group %r0;", "must be a number"},
    {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r0}, {%r1}, {%r2}, {%r3};", "4 elements"},
    {"wgmma.mma_async.sync.aligned.m64n12k16.f32.f16.f16 {%r0}, %d0, %d0, 1, 1, 1, 0, 0;", "shape"},
    {"cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0}], [%s];", "coordinates"},
    {"setmaxnreg.inc.sync.aligned.u32 100;", "multiple of 8"},
};

TEST_EACH(refuses_a_malformed_kernel, bodies)
{
    char *text = kernel_text(bodies[_i][0]), log[200];
    CUmodule module;
    int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER + 1};
    void *values[] = {log, (void *)sizeof log};
    REFUSED(cuModuleLoadDataEx(&module, text, 2, options, values), INVALID_PTX, bodies[_i][1]);
    ck_assert_str_eq(log, hlo2ptx_sim_last_error());
    free(text);
}

#define MODULE(version, target, body) \
    ".version " version "\n.target " target "\n.address_size 64\n.entry k() { " body " }"

static const struct {
    const char *text;
    CUresult code;
    const char *reason;
} modules[] = {
    {"", CUDA_ERROR_INVALID_PTX, "expected '.version'"},
    {"\177ELF", CUDA_ERROR_NO_BINARY_FOR_GPU, "PTX text"},
    {MODULE("9.1", "sm_90", ""), CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "newer than this driver"},
    {MODULE("8.7", "sm_100", ""), CUDA_ERROR_INVALID_PTX, "cannot run on this device"},
    {MODULE("8.0", "sm_90", "wgmma.fence.sync.aligned;"), CUDA_ERROR_INVALID_PTX, "sm_90a"},
    {MODULE("8.0", "sm_75", "cp.async.wait_all;"), CUDA_ERROR_INVALID_PTX, "sm_80 or later"},
    {MODULE("7.8", "sm_90", "barrier.cluster.arrive.relaxed;"), CUDA_ERROR_INVALID_PTX,
     ".version 8.0"},
    {MODULE("8.3", "sm_90a", "wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.s8;"),
     CUDA_ERROR_INVALID_PTX, ".version 8.4"},
};

TEST_EACH(refuses_a_module_that_the_device_cannot_run, modules)
{
    CUmodule module;
    open_device();
    ck_assert_int_eq(cuModuleLoadData(&module, modules[_i].text), modules[_i].code);
    expect_reason(modules[_i].reason);
}

TEST(every_beginning_of_a_module_is_loaded_or_refused_and_leaks_nothing)
{
    char *text = kernel_text(".global .u32 v[2] = {1, 2}; .const .u64 c = v; L: @%first bra L;"
                             "{ .param .b64 a; call cudaGraphSetConditional, (a, a); }");
    const uint64_t held = hlo2ptx_sim_held();
    for (size_t length = strlen(text); length; text[--length] = 0) {
        CUmodule module;
        const CUresult result = cuModuleLoadData(&module, text);
        ck_assert(result == CUDA_ERROR_INVALID_PTX || (!result && !cuModuleUnload(module)));
    }
    ck_assert_uint_eq(hlo2ptx_sim_held(), held);
    free(text);
}
