/* The part of the CUDA driver API that we call, declared here so that building needs no toolkit.
 * tests/runtime/cuda_header.sh compares all of it with cuda.h, where that is installed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef unsigned cuda_result;
typedef unsigned long long cuda_pointer;
typedef struct CUctx_st *cuda_context;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_function;
typedef struct CUstream_st *cuda_stream;
typedef struct CUevent_st *cuda_event;
typedef struct CUgraph_st *cuda_graph;
typedef struct CUgraphNode_st *cuda_node;

typedef struct {
    _Alignas(128) unsigned char bytes[128];
} cuda_tensor_map;

/* cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col, which drivers before 12.0 lack. */
typedef cuda_result cuda_map_encoder(cuda_tensor_map *, unsigned type, unsigned rank, void *,
                                     const uint64_t *sizes, const uint64_t *strides,
                                     const uint32_t *box, const uint32_t *steps,
                                     unsigned interleave, unsigned swizzle, unsigned promotion,
                                     unsigned fill);
typedef cuda_result cuda_im2col_encoder(cuda_tensor_map *, unsigned type, unsigned rank, void *,
                                        const uint64_t *sizes, const uint64_t *strides,
                                        const int *lower, const int *upper, uint32_t channels,
                                        uint32_t pixels, const uint32_t *steps, unsigned interleave,
                                        unsigned swizzle, unsigned promotion, unsigned fill);

/* clang-format off */
#define DRIVER_CONSTANTS(X) /* our name, that of cuda.h, value */ \
    X(DRIVER_OUT_OF_MEMORY,       CUDA_ERROR_OUT_OF_MEMORY,                          2) \
    X(DRIVER_IS_A_STUB,           CUDA_ERROR_STUB_LIBRARY,                          34) \
    X(DRIVER_NO_DEVICE,           CUDA_ERROR_NO_DEVICE,                            100) \
    X(DRIVER_PTX_TOO_NEW,         CUDA_ERROR_UNSUPPORTED_PTX_VERSION,              222) \
    X(DRIVER_NOT_READY,           CUDA_ERROR_NOT_READY,                            600) \
    X(DRIVER_NON_BLOCKING,        CU_STREAM_NON_BLOCKING,                            1) \
    X(DRIVER_UNTIMED_EVENT,       CU_EVENT_DISABLE_TIMING,                           2) \
    X(DRIVER_WAIT_IN_GRAPH,       CU_EVENT_WAIT_EXTERNAL,                            1) \
    X(DRIVER_RECORD_IN_GRAPH,     CU_EVENT_RECORD_EXTERNAL,                          1) \
    X(DRIVER_MULTIPROCESSORS,     CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,         16) \
    X(DRIVER_CAPABILITY_MAJOR,    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,     75) \
    X(DRIVER_CAPABILITY_MINOR,    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,     76) \
    X(DRIVER_MOST_DYNAMIC_SHARED, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,   8) \
    X(DRIVER_MAP_OF_U8,           CU_TENSOR_MAP_DATA_TYPE_UINT8,                     0) \
    X(DRIVER_MAP_OF_U16,          CU_TENSOR_MAP_DATA_TYPE_UINT16,                    1) \
    X(DRIVER_MAP_OF_U64,          CU_TENSOR_MAP_DATA_TYPE_UINT64,                    4) \
    X(DRIVER_MAP_OF_TF32,         CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,                 11) \
    X(DRIVER_NO_INTERLEAVE,       CU_TENSOR_MAP_INTERLEAVE_NONE,                     0) \
    X(DRIVER_NO_SWIZZLE,          CU_TENSOR_MAP_SWIZZLE_NONE,                        0) \
    X(DRIVER_SWIZZLE_32,          CU_TENSOR_MAP_SWIZZLE_32B,                         1) \
    X(DRIVER_SWIZZLE_64,          CU_TENSOR_MAP_SWIZZLE_64B,                         2) \
    X(DRIVER_SWIZZLE_128_BY_32,   CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B,               4) \
    X(DRIVER_SWIZZLE_128,         CU_TENSOR_MAP_SWIZZLE_128B,                        3) \
    X(DRIVER_PROMOTE_128,         CU_TENSOR_MAP_L2_PROMOTION_L2_128B,                2) \
    X(DRIVER_FILL_WITH_ZEROS,     CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,                 0) \
    X(DRIVER_JIT_LOG,             CU_JIT_ERROR_LOG_BUFFER,                           5) \
    X(DRIVER_JIT_LOG_BYTES,       CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,                6)

/* The library also exports older forms of many of these, under the name with no suffix. */
#define DRIVER_FUNCTIONS(X) /* our name, symbol, parameters */ \
    X(initialise,       cuInit,                       (unsigned)) \
    X(version,          cuDriverGetVersion,           (int *)) \
    X(error_name,       cuGetErrorName,               (cuda_result, const char **)) \
    X(device_count,     cuDeviceGetCount,             (int *)) \
    X(device,           cuDeviceGet,                  (int *, int)) \
    X(device_name,      cuDeviceGetName,              (char *, int, int)) \
    X(device_attribute, cuDeviceGetAttribute,         (int *, unsigned, int)) \
    X(retain_context,   cuDevicePrimaryCtxRetain,     (cuda_context *, int)) \
    X(release_context,  cuDevicePrimaryCtxRelease_v2, (int)) \
    X(push_context,     cuCtxPushCurrent_v2,          (cuda_context)) \
    X(pop_context,      cuCtxPopCurrent_v2,           (cuda_context *)) \
    X(context_device,   cuCtxGetDevice,               (int *)) \
    X(wait_for_context, cuCtxSynchronize,             (void)) \
    X(wait_for_stream,  cuStreamSynchronize,          (cuda_stream)) \
    X(query_stream,     cuStreamQuery,                (cuda_stream)) \
    X(priority_range,   cuCtxGetStreamPriorityRange,  (int *, int *)) \
    X(create_stream,    cuStreamCreateWithPriority,   (cuda_stream *, unsigned, int)) \
    X(destroy_stream,   cuStreamDestroy_v2,           (cuda_stream)) \
    X(load_module,      cuModuleLoadDataEx,           (cuda_module *, const void *, unsigned, unsigned *, void **)) \
    X(unload_module,    cuModuleUnload,               (cuda_module)) \
    X(find_function,    cuModuleGetFunction,          (cuda_function *, cuda_module, const char *)) \
    X(set_attribute,    cuFuncSetAttribute,           (cuda_function, unsigned, int)) \
    X(occupancy,        cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *, cuda_function, int, size_t)) \
    X(launch,           cuLaunchKernel,               (cuda_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, cuda_stream, void **, void **)) \
    X(launch_together,  cuLaunchCooperativeKernel,    (cuda_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, cuda_stream, void **)) \
    X(is_capturing,     cuStreamIsCapturing,          (cuda_stream, unsigned *)) \
    X(allocate,         cuMemAlloc_v2,                (cuda_pointer *, size_t)) \
    X(free,             cuMemFree_v2,                 (cuda_pointer)) \
    X(allocate_pinned,  cuMemHostAlloc,               (void **, size_t, unsigned)) \
    X(free_pinned,      cuMemFreeHost,                (void *)) \
    X(copy_to_device,   cuMemcpyHtoDAsync_v2,         (cuda_pointer, const void *, size_t, cuda_stream)) \
    X(copy_to_host,     cuMemcpyDtoHAsync_v2,         (void *, cuda_pointer, size_t, cuda_stream)) \
    X(copy_on_device,   cuMemcpyDtoDAsync_v2,         (cuda_pointer, cuda_pointer, size_t, cuda_stream)) \
    X(fill,             cuMemsetD8Async,              (cuda_pointer, unsigned char, size_t, cuda_stream)) \
    X(create_event,     cuEventCreate,                (cuda_event *, unsigned)) \
    X(destroy_event,    cuEventDestroy_v2,            (cuda_event)) \
    X(record_event,     cuEventRecord,                (cuda_event, cuda_stream)) \
    X(query_event,      cuEventQuery,                 (cuda_event)) \
    X(wait_for_event,   cuEventSynchronize,           (cuda_event)) \
    X(await_event,      cuStreamWaitEvent,            (cuda_stream, cuda_event, unsigned)) \
    X(time_between,     cuEventElapsedTime,           (float *, cuda_event, cuda_event))

/* These came with CUDA 11.1 and 11.3, and are NULL before. */
#define CAPTURE_FUNCTIONS(X) \
    X(record_in_graph,  cuEventRecordWithFlags,       (cuda_event, cuda_stream, unsigned)) \
    X(capture_state,    cuStreamGetCaptureInfo_v2,    (cuda_stream, unsigned *, uint64_t *, cuda_graph *, const cuda_node **, size_t *))
/* clang-format on */

enum {
#define X(name, theirs, value) name = (value),
    DRIVER_CONSTANTS(X)
#undef X
};

typedef struct {
#define X(name, symbol, parameters) cuda_result(*name) parameters;
    DRIVER_FUNCTIONS(X)
    CAPTURE_FUNCTIONS(X)
#undef X
    cuda_map_encoder *encode_map;       /* or NULL */
    cuda_im2col_encoder *encode_im2col; /* likewise */
} driver_functions;
