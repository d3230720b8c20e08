/* The checks on tensor memory and tcgen05. What the instructions compute is held to the PTX of
 * other compilers, in tests/sim/vectors. */
#include "tests/sim/device.h"

#include <stdlib.h>

#define ADDRESS CUDA_ERROR_ILLEGAL_ADDRESS
#define FAILED CUDA_ERROR_LAUNCH_FAILED
#define ILLEGAL CUDA_ERROR_ILLEGAL_INSTRUCTION

/* %p0 says that this is the first warp, %r0 is the allocation, and %r1 the warp's quarter of it.
 * An mbarrier lies at the end of shared memory. */
#define DONE "[%s + 4080]"
#define ALLOCATE(columns)                                                                    \
    "setp.lt.u32 %p0, %t, 32; @%first mbarrier.init.shared.b64 " DONE ", 1;"                 \
    "@%p0 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%s + 4088], " columns ";" \
    "bar.sync 0; ld.shared.u32 %r0, [%s + 4088]; and.b32 %r1, %t, 96; mad.lo.u32 %r1, %r1, " \
    "65536, %r0;"
#define FREE_AT_ONCE "@%p0 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r0, 32;"
#define FREE "bar.sync 0;" FREE_AT_ONCE
#define USING(body) ALLOCATE("32") body FREE, 128

#define CLUSTER_BARRIER "barrier.cluster.arrive; barrier.cluster.wait;"
#define ALLOCATE_AND_FREE_IN_PAIR                                                       \
    "tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%s], 32;" CLUSTER_BARRIER \
    "ld.shared.u32 %r0, [%s]; tcgen05.dealloc.cta_group::2.sync.aligned.b32 %r0, 32;"

#define STORE(address) "tcgen05.st.sync.aligned.32x32b.x1.b32 [" address "], {%t};"
#define LOAD(address) "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r2}, [" address "];"
#define STORED "tcgen05.wait::st.sync.aligned;"
#define LOADED "tcgen05.wait::ld.sync.aligned;"
#define BEFORE "tcgen05.fence::before_thread_sync;"
#define AFTER "tcgen05.fence::after_thread_sync;"

/* A and B are both the 256 bytes at %s. The product is 128 x 16, of f16 into f32. */
#define MULTIPLY_AS(version, shape)                                           \
    "cvt.u64.u32 %d0, %s; shr.u64 %d0, %d0, 4; or.b64 %d0, %d0, " version ";" \
    "@%first tcgen05.mma.cta_group::1.kind::f16 [%r0], %d0, %d0, " shape ", 0;"
#define MULTIPLY MULTIPLY_AS("0x400000080000", "0x8040010")
#define COMMIT \
    "@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 " DONE ";"
#define AWAIT "{ AGAIN: mbarrier.try_wait.parity.shared.b64 %p7, " DONE ", 0; @!%p7 bra AGAIN; }"
#define MULTIPLIED COMMIT AWAIT
#define WRITE "st.shared.u32 [%st], 0;"

static const fault_case cases[] = {
    {FAILED, "has not freed 32 columns", ALLOCATE("32") "<<##" FREE ">>", 128},
    {ILLEGAL, "a power of two of columns", ALLOCATE("<<48##32>>") FREE, 128},
    {ILLEGAL, "no allocation of 32 columns", ALLOCATE("<<64##32>>") FREE, 128},
    {ILLEGAL, "has given up its right",
     "<<tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;##>>" USING("")},
    {FAILED, "the other block may not have started",
     "<<##" CLUSTER_BARRIER ">>" ALLOCATE_AND_FREE_IN_PAIR, 32, 2, 2},
    {ADDRESS, "of tensor memory, and not 0 to 31", USING(LOAD("<<%r0##%r1>>") LOADED)},
    {ADDRESS, "are not all allocated", USING(LOAD("%r1 + <<32##31>>") LOADED)},

    {FAILED, "no tcgen05.wait::st", USING(STORE("%r1") "<<##" STORED ">>" LOAD("%r1") LOADED)},
    {FAILED, "no tcgen05.wait::ld", USING(LOAD("%r1") "<<##" LOADED ">>")},
    {FAILED, "no barrier",
     ALLOCATE("32") "<<##bar.sync 0;>>" STORE("%r1") STORED "<<##bar.sync 0;>>" FREE_AT_ONCE, 128},
    {FAILED, "no wait for a tcgen05.commit",
     USING(MULTIPLY COMMIT "<<bar.sync 0;##" AWAIT ">>" LOAD("%r1") LOADED)},
    {FAILED, "no wait for a tcgen05.commit",
     USING("<<" COMMIT MULTIPLY "##" MULTIPLY COMMIT ">>" AWAIT)},
    {FAILED, "no tcgen05.fence::before_thread_sync",
     ALLOCATE("32") STORE("%r1") STORED "<<##" BEFORE ">> bar.sync 0;" AFTER FREE_AT_ONCE, 128},
    {FAILED, "no tcgen05.fence::after_thread_sync",
     ALLOCATE("32") STORE("%r1") STORED BEFORE "bar.sync 0; <<##" AFTER ">>" FREE_AT_ONCE, 128},

    {FAILED, "no wait for the tcgen05.commit of what reads it",
     USING(MULTIPLY COMMIT "<<bar.sync 0;##" AWAIT ">>" WRITE AWAIT)},
    {FAILED, "no fence.proxy.async",
     USING(WRITE "<<##fence.proxy.async;>> bar.sync 0;" MULTIPLY MULTIPLIED)},
    {ILLEGAL, "bits 46 to 48",
     USING(MULTIPLY_AS("<<0x80000##0x400000080000>>", "0x8040010") MULTIPLIED)},
    {ILLEGAL, "N is out of range",
     USING(MULTIPLY_AS("0x400000080000", "<<0x8020010##0x8040010>>") MULTIPLIED)},
};

TEST_EACH(catches_the_faulty_kernel, cases)
{
    setenv("HLO2PTX_SIM_ARCH", "sm_100a", 1);
    expect_fault(&cases[_i]); /* which lets the correct one through too */
}

TEST(hopper_has_no_tensor_memory)
{
    CUmodule module;
    char *text = kernel_text(STORED);
    REFUSED(cuModuleLoadData(&module, text), INVALID_PTX, "needs .target sm_100a");
    free(text);
}

TEST(computes_on_pairs_and_triples_of_floats)
{
    setenv("HLO2PTX_SIM_ARCH", "sm_100", 1);
    const CUdeviceptr out = upload(NULL, 12);
    OK(LAUNCH(load_kernel("mov.b32 %r0, 0f40000000; mov.b32 %r1, 0f40400000;"
                          "mov.b64 %d0, {%r0, %r1}; fma.rn.f32x2 %d1, %d0, %d0, %d0;"
                          "st.global.b64 [%out], %d1; max.f32 %r2, %r0, %r0, %r1;"
                          "st.global.b32 [%out + 8], %r2;"),
              .threads = 1, .out = out));
    ck_assert_uint_eq(read_word(out, 0), 0x40c00000); /* 6 */
    ck_assert_uint_eq(read_word(out, 1), 0x41400000); /* 12 */
    ck_assert_uint_eq(read_word(out, 2), 0x40400000); /* 3 */
}
