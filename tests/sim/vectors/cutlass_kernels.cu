/* Small products from CUTLASS's wrappers of single instructions, and its descriptors. */
#include <cuda.h>
#include <cute/config.hpp>
#include <cutlass/arch/barrier.h>

#if __CUDA_ARCH__ < 1200
#include <cute/tensor.hpp>

#include <cute/arch/copy_sm100.hpp>
#include <cute/arch/copy_sm100_tma.hpp>
#include <cute/arch/mma_sm100_umma.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cute/atom/mma_traits_sm100.hpp>

using namespace cute;
using cutlass::arch::ClusterTransactionBarrier;

struct storage {
    uint8_t a[128 * 128], b[64 * 128], scales[2][512];
    ClusterTransactionBarrier loaded, multiplied;
    uint32_t columns;
};

__device__ uint64_t describe(const void *start, int stride, UMMA::LayoutType layout)
{
    UMMA::SmemDescriptor made;
    made.start_address_ = cast_smem_ptr_to_uint(start) >> 4;
    made.stride_byte_offset_ = stride >> 4;
    made.version_ = 1;
    made.layout_type_ = uint8_t(layout);
    return made;
}

/* MXFP8, 256 x 128 x 128, by a pair of blocks. Both load by TMA and signal the first, which copies
 * the scales to tensor memory and multiplies. The scales of 128 rows come as 32 rows of 16 bytes.
 */
extern "C" __global__ void __cluster_dims__(2)
    scaled_pair(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                const uint32_t *a_scales, const uint32_t *b_scales, uint32_t *c)
{
    extern __shared__ __align__(1024) uint8_t shared[];
    storage &s = *reinterpret_cast<storage *>(shared);
    const int t = threadIdx.x, rank = block_rank_in_cluster();
    TMEM::Allocator2Sm allocator;
    cluster_sync();
    if (t < 32)
        allocator.allocate(256, &s.columns);
    if (t == 0) {
        s.loaded.init(1);
        s.multiplied.init(1);
    }
    reinterpret_cast<uint32_t *>(s.scales[0])[t % 32 * 4 + t / 32] = a_scales[rank * 128 + t];
    reinterpret_cast<uint32_t *>(s.scales[1])[t % 32 * 4 + t / 32] = b_scales[t];
    cutlass::arch::fence_view_async_shared();
    cluster_sync();

    const uint32_t sums = s.columns, scales = sums + 128;
    if (t == 0) {
        uint64_t *loaded = reinterpret_cast<uint64_t *>(&s.loaded);
        const uint64_t hint = uint64_t(TMA::CacheHintSm100::EVICT_NORMAL);
        if (rank == 0)
            s.loaded.arrive_and_expect_tx(2 * (sizeof s.a + sizeof s.b));
        SM100_TMA_2SM_LOAD_2D::copy(&a, loaded, hint, s.a, 0, rank * 128);
        SM100_TMA_2SM_LOAD_2D::copy(&b, loaded, hint, s.b, 0, rank * 64);
    }
    if (t < 32 && rank == 0) {
        using f8 = float_e4m3_t;
        constexpr auto K = UMMA::Major::K;
        s.loaded.wait(0);
        for (int i = 0; i < 2; i++)
            if (elect_one_sync())
                SM100::TMEM::UTCCP::SM100_UTCCP_4x32dp128bit_2cta::copy(
                    describe(s.scales[i], 128, UMMA::LayoutType::SWIZZLE_NONE), scales + 4 * i);
        for (uint32_t k = 0; k < 4; k++) {
            const uint32_t x = scales | k << 30, y = x + 4; /* the top bits choose a byte */
            SM100_MMA_MXF8F6F4_2x1SM_SS<f8, f8, float, float_ue8m0_t, 256, 128, K, K>::fma(
                describe(s.a + 32 * k, 1024, UMMA::LayoutType::SWIZZLE_128B),
                describe(s.b + 32 * k, 1024, UMMA::LayoutType::SWIZZLE_128B), sums, k,
                UMMA::make_runtime_instr_desc_block_scaled<f8, f8, float, float_ue8m0_t, 256, 128,
                                                           K, K>(x, y),
                x, y);
        }
        cutlass::arch::umma_arrive_multicast_2x1SM(reinterpret_cast<uint64_t *>(&s.multiplied), 3);
    }
    s.multiplied.wait(0);
    for (int column = 0; column < 128; column += 2) {
        uint32_t *to = c + (rank * 128 + t) * 128 + column;
        SM100::TMEM::LOAD::SM100_TMEM_LOAD_32dp32b2x::copy(sums + (t / 32 * 32 << 16) + column,
                                                           to[0], to[1]);
    }
    cutlass::arch::fence_view_async_tmem_load();
    cluster_sync();
    if (t < 32)
        allocator.free(sums, 256);
}

/* tf32, 128 x 64 x 8, with both operands transposed. TMA brings B in boxes of 32 columns, and
 * threads store A. CUTLASS gives the layout and its descriptors. */
extern "C" __global__ void turned_tf32(const __grid_constant__ CUtensorMap b, const tfloat32_t *a,
                                       uint32_t *c)
{
    using atom = UMMA::Layout_MN_SW128_32B_Atom<tfloat32_t>;
    constexpr auto MN = UMMA::Major::MN;
    extern __shared__ __align__(1024) uint8_t shared[];
    storage &s = *reinterpret_cast<storage *>(shared);
    auto x = make_tensor(make_smem_ptr<tfloat32_t>(s.a), tile_to_shape(atom{}, Shape<_128, _8>{}));
    auto y = make_tensor(make_smem_ptr<tfloat32_t>(s.b),
                         tile_to_shape(atom{}, Shape<_64, _8>{}, Step<_2, _1>{}));
    const int t = threadIdx.x;
    TMEM::Allocator1Sm allocator;
    if (t < 32)
        allocator.allocate(64, &s.columns);
    if (t == 0) {
        s.loaded.init(1);
        s.multiplied.init(1);
        s.loaded.arrive_and_expect_tx(2048);
        for (int i = 0; i < 2; i++)
            SM90_TMA_LOAD_2D::copy(&b, reinterpret_cast<uint64_t *>(&s.loaded), 0, s.b + 1024 * i,
                                   128 * i, 0);
    }
    for (int k = 0; k < 8; k++)
        x(t, k) = a[128 * k + t];
    cutlass::arch::fence_view_async_shared();
    __syncthreads();

    if (t < 32) {
        using tf32 = tfloat32_t;
        s.loaded.wait(0);
        SM100_MMA_TF32_SS<tf32, tf32, float, 128, 64, MN, MN>::fma(
            UMMA::make_umma_desc<MN>(x), UMMA::make_umma_desc<MN>(y), s.columns, 0,
            UMMA::make_runtime_instr_desc<tf32, tf32, float, 128, 64, MN, MN>());
        cutlass::arch::umma_arrive(reinterpret_cast<uint64_t *>(&s.multiplied));
    }
    s.multiplied.wait(0);
    for (int column = 0; column < 64; column++)
        SM100::TMEM::LOAD::SM100_TMEM_LOAD_32dp32b1x::copy(s.columns + (t / 32 * 32 << 16) + column,
                                                           c[64 * t + column]);
    cutlass::arch::fence_view_async_tmem_load();
    __syncthreads();
    if (t < 32)
        allocator.free(s.columns, 64);
}
#else
#include <cute/arch/mma_sm120.hpp>

using namespace cute;

/* NVFP4, 16 x 8 x 64, with the fragments that CUTLASS's traits give this instruction. */
extern "C" __global__ void scaled_warp(const uint32_t *a, const uint32_t *b,
                                       const uint32_t *a_scales, const uint32_t *b_scales, float *c)
{
    const int t = threadIdx.x, at = t / 4 * 8 + t % 4;
    float *to = c + 2 * t;
    SM120::BLOCKSCALED::SM120_16x8x64_TN_VS<float_e2m1_t, float_e2m1_t, float, float_ue4m3_t,
                                            16>::fma(to[0], to[1], to[64], to[65], a[at],
                                                     a[at + 64], a[at + 4], a[at + 68], b[at],
                                                     b[at + 4], 0, 0, 0, 0,
                                                     a_scales[t % 2 * 8 + t / 4], b_scales[t / 4]);
}
#endif
