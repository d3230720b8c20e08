/* The part of the CUDA driver API that the simulator exports, declared so that building it needs
 * no toolkit. Names, numbers and layouts are those of the driver's ABI. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CUDA_ERRORS(X)                                                                  \
    X(INVALID_VALUE, 1, "invalid argument")                                             \
    X(OUT_OF_MEMORY, 2, "out of memory")                                                \
    X(NOT_INITIALIZED, 3, "initialization error")                                       \
    X(CALL_REQUIRES_NEWER_DRIVER, 36, "the call needs a newer driver")                  \
    X(NO_DEVICE, 100, "no CUDA-capable device is detected")                             \
    X(INVALID_DEVICE, 101, "invalid device ordinal")                                    \
    X(INVALID_IMAGE, 200, "device kernel image is invalid")                             \
    X(INVALID_CONTEXT, 201, "invalid device context")                                   \
    X(NO_BINARY_FOR_GPU, 209, "no kernel image is available for the device")            \
    X(INVALID_PTX, 218, "a PTX JIT compilation failed")                                 \
    X(UNSUPPORTED_PTX_VERSION, 222, "the PTX is newer than the driver")                 \
    X(JIT_COMPILER_NOT_FOUND, 221, "PTX JIT compiler library not found")                \
    X(OPERATING_SYSTEM, 304, "OS call failed or operation not supported on this OS")    \
    X(INVALID_HANDLE, 400, "invalid resource handle")                                   \
    X(ILLEGAL_STATE, 401, "the operation is not allowed in the present state")          \
    X(LOSSY_QUERY, 402, "the query would lose information")                             \
    X(NOT_FOUND, 500, "named symbol not found")                                         \
    X(NOT_READY, 600, "the work has not finished")                                      \
    X(ILLEGAL_ADDRESS, 700, "an illegal memory access was encountered")                 \
    X(LAUNCH_OUT_OF_RESOURCES, 701, "too many resources requested for launch")          \
    X(LAUNCH_TIMEOUT, 702, "the launch timed out and was terminated")                   \
    X(CONTEXT_IS_DESTROYED, 709, "context is destroyed")                                \
    X(ASSERT, 710, "device-side assert triggered")                                      \
    X(HARDWARE_STACK_ERROR, 714, "hardware stack error")                                \
    X(ILLEGAL_INSTRUCTION, 715, "an illegal instruction was encountered")               \
    X(MISALIGNED_ADDRESS, 716, "misaligned address")                                    \
    X(INVALID_ADDRESS_SPACE, 717, "operation not supported on this address space")      \
    X(INVALID_PC, 718, "invalid program counter")                                       \
    X(LAUNCH_FAILED, 719, "unspecified launch failure")                                 \
    X(COOPERATIVE_LAUNCH_TOO_LARGE, 720, "too many blocks in a cooperative launch")     \
    X(NOT_SUPPORTED, 801, "operation not supported")                                    \
    X(STREAM_CAPTURE_UNSUPPORTED, 900, "not allowed while a stream is capturing")       \
    X(STREAM_CAPTURE_INVALIDATED, 901, "an earlier error invalidated the capture")      \
    X(STREAM_CAPTURE_MERGE, 902, "two captures would be merged")                        \
    X(STREAM_CAPTURE_UNMATCHED, 903, "the capture began on another stream")             \
    X(STREAM_CAPTURE_UNJOINED, 904, "the capture has work that was not joined")         \
    X(STREAM_CAPTURE_ISOLATION, 905, "a dependency would cross the capture's boundary") \
    X(STREAM_CAPTURE_IMPLICIT, 906, "the legacy stream would depend on a capture")      \
    X(CAPTURED_EVENT, 907, "the event was last recorded in a capture")                  \
    X(STREAM_CAPTURE_WRONG_THREAD, 908, "the capture began on another thread")          \
    X(GRAPH_EXEC_UPDATE_FAILURE, 910, "the executable graph cannot be so updated")      \
    X(INVALID_CLUSTER_SIZE, 912, "the launch has an invalid cluster size")              \
    X(UNKNOWN, 999, "unknown error")

#define X(name, code, text) CUDA_ERROR_##name = code,
typedef enum { CUDA_SUCCESS, CUDA_ERRORS(X) } CUresult;
#undef X

typedef int CUdevice;
typedef uint64_t CUdeviceptr;
typedef struct context *CUcontext;
typedef struct module *CUmodule;
typedef struct kernel *CUfunction;
typedef struct stream *CUstream;
typedef struct event *CUevent;

enum { CU_JIT_INFO_LOG_BUFFER = 3, CU_JIT_ERROR_LOG_BUFFER = 5 }; /* each size is the next option */

enum {
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
    CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT = 9,
    CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,
};

enum {
    CU_LAUNCH_ATTRIBUTE_COOPERATIVE = 2,
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
};

typedef union {
    uint64_t padding[8];
    int flag;
    unsigned cluster[3];
} CUlaunchAttributeValue;

typedef struct {
    int id;
    CUlaunchAttributeValue value;
} CUlaunchAttribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
    CUlaunchAttribute *attributes;
    unsigned attribute_count;
} CUlaunchConfig;

typedef struct {
    _Alignas(64) uint64_t opaque[16];
} CUtensorMap;

#pragma GCC visibility push(default)

CUresult cuInit(unsigned flags);
CUresult cuDriverGetVersion(int *version);
CUresult cuGetErrorName(CUresult error, const char **name);
CUresult cuGetErrorString(CUresult error, const char **text);

CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuDeviceGetCount(int *count);
CUresult cuDeviceGetName(char *name, int size, CUdevice device);
CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device);
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device);

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device);
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device);
CUresult cuCtxPushCurrent_v2(CUcontext context);
CUresult cuCtxPopCurrent_v2(CUcontext *context);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxGetDevice(CUdevice *device);
CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest);
CUresult cuCtxSynchronize(void);

CUresult cuModuleLoadData(CUmodule *loaded, const void *image);
CUresult cuModuleLoadDataEx(CUmodule *loaded, const void *image, unsigned option_count,
                            int *options, void **values);
CUresult cuModuleUnload(CUmodule loaded);
CUresult cuModuleGetFunction(CUfunction *found, CUmodule loaded, const char *name);
CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule loaded,
                              const char *name);
CUresult cuFuncLoad(CUfunction entry);
CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction entry);
CUresult cuFuncSetAttribute(CUfunction entry, int attribute, int value);
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction entry, int threads,
                                                     size_t shared_bytes);
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, CUfunction entry,
                                                              int threads, size_t shared_bytes,
                                                              unsigned flags);
CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction entry,
                                      const CUlaunchConfig *config);
CUresult cuLaunchCooperativeKernel(CUfunction entry, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void **parameters);
CUresult cuLaunchKernel(CUfunction entry, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra);
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction entry, void **parameters,
                          void **extra);

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size);
CUresult cuMemFree_v2(CUdeviceptr address);
CUresult cuMemAllocHost_v2(void **memory, size_t size);
CUresult cuMemHostAlloc(void **memory, size_t size, unsigned flags);
CUresult cuMemFreeHost(void *memory);
CUresult cuMemGetInfo_v2(size_t *available, size_t *total);
CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address);
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size);
CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size);
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size);
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream);
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream);
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream);
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size);
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream);
CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count);
CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, size_t count);
CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count);
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream);
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream);
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream);

CUresult cuStreamCreate(CUstream *stream, unsigned flags);
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority);
CUresult cuStreamDestroy_v2(CUstream stream);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuStreamQuery(CUstream stream);
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags);
CUresult cuEventCreate(CUevent *event, unsigned flags);
CUresult cuEventDestroy_v2(CUevent event);
CUresult cuEventRecord(CUevent event, CUstream stream);
CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags);
CUresult cuEventSynchronize(CUevent event);
CUresult cuEventQuery(CUevent event);
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);
CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end);

CUresult cuTensorMapEncodeTiled(CUtensorMap *encoded, int type, uint32_t rank, void *address,
                                const uint64_t *dimensions, const uint64_t *strides,
                                const uint32_t *box, const uint32_t *steps, int interleave,
                                int swizzle, int promotion, int fill);
CUresult cuTensorMapEncodeIm2col(CUtensorMap *encoded, int type, uint32_t rank, void *address,
                                 const uint64_t *dimensions, const uint64_t *strides,
                                 const int *lower, const int *upper, uint32_t channels,
                                 uint32_t pixels, const uint32_t *steps, int interleave,
                                 int swizzle, int promotion, int fill);

#pragma GCC visibility pop
