/* The part of NCCL that the simulator exports, declared as in api.h. */
#pragma once

#include "sim/api.h"

#define NCCL_RESULTS(X)                                   \
    X(ncclSuccess, "no error")                            \
    X(ncclUnhandledCudaError, "unhandled cuda error")     \
    X(ncclSystemError, "unhandled system error")          \
    X(ncclInternalError, "internal error")                \
    X(ncclInvalidArgument, "invalid argument")            \
    X(ncclInvalidUsage, "invalid usage")                  \
    X(ncclRemoteError, "remote process exited or failed") \
    X(ncclInProgress, "operation in progress")

/* clang-format off */
#define NCCL_TYPES(X) /* name, that of PTX, bytes */ \
    X(ncclInt8,       S8,   1) \
    X(ncclUint8,      U8,   1) \
    X(ncclInt32,      S32,  4) \
    X(ncclUint32,     U32,  4) \
    X(ncclInt64,      S64,  8) \
    X(ncclUint64,     U64,  8) \
    X(ncclFloat16,    F16,  2) \
    X(ncclFloat32,    F32,  4) \
    X(ncclFloat64,    F64,  8) \
    X(ncclBfloat16,   BF16, 2) \
    X(ncclFloat8e4m3, E4M3, 1) \
    X(ncclFloat8e5m2, E5M2, 1)
/* clang-format on */

#define NCCL_REDUCTIONS(X) X(ncclSum, ) X(ncclProd, ) X(ncclMax, ) X(ncclMin, ) X(ncclAvg, )

#define X(name, ...) name,
typedef enum { NCCL_RESULTS(X) ncclNumResults } ncclResult_t;
typedef enum { NCCL_TYPES(X) ncclNumTypes } ncclDataType_t;
typedef enum { NCCL_REDUCTIONS(X) ncclNumOps } ncclRedOp_t;
#undef X

enum { NCCL_SPLIT_NOCOLOR = -1 };

typedef struct communicator *ncclComm_t;

typedef struct {
    char internal[128];
} ncclUniqueId;

/* The start of it, which is all that is read. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
} ncclConfig_t;

#define NCCL_CONFIG_MAGIC 0xcafebeefu

#pragma GCC visibility push(default)

ncclResult_t ncclGetVersion(int *version);
const char *ncclGetErrorString(ncclResult_t result);
const char *ncclGetLastError(ncclComm_t comm);

ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
ncclResult_t ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config);
ncclResult_t ncclCommInitAll(ncclComm_t *made, int size, const int *devices);
ncclResult_t ncclCommSplit(ncclComm_t comm, int colour, int key, ncclComm_t *made,
                           ncclConfig_t *config);
ncclResult_t ncclCommFinalize(ncclComm_t comm);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommAbort(ncclComm_t comm);
ncclResult_t ncclCommCount(ncclComm_t comm, int *answer);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *answer);
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *answer);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state);

ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclAllReduce(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, CUstream stream);
ncclResult_t ncclReduceScatter(const void *source, void *target, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t comm, CUstream stream);
ncclResult_t ncclAllGather(const void *source, void *target, size_t count, ncclDataType_t type,
                           ncclComm_t comm, CUstream stream);
ncclResult_t ncclBroadcast(const void *source, void *target, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, CUstream stream);
ncclResult_t ncclSend(const void *source, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, CUstream stream);
ncclResult_t ncclRecv(void *target, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      CUstream stream);

#pragma GCC visibility pop
