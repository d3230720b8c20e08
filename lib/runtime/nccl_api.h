/* The part of NCCL that we call, declared here so that building does not need it.
 * tests/runtime/nccl_header.sh compares all of it with nccl.h, where that is installed. */
#pragma once

#include "runtime/driver_api.h"

typedef unsigned nccl_result;
typedef struct ncclComm *nccl_communicator;

/* A tag of NCCL's own changes with its version, and we only ever pass NULL. */
#ifndef NCCL_CONFIGURATION
#define NCCL_CONFIGURATION void
#endif

/* clang-format off */
#define NCCL_CONSTANTS(X) /* our name, that of nccl.h, value */ \
    X(NCCL_IN_PROGRESS, ncclInProgress,      7) \
    X(NCCL_NO_COLOUR,   NCCL_SPLIT_NOCOLOR, -1) \
    X(NCCL_U8,          ncclUint8,           1) \
    X(NCCL_U64,         ncclUint64,          5) \
    X(NCCL_MAXIMUM,     ncclMax,             2)

/* The latest of these, ncclCommSplit, came with NCCL 2.18. */
#define NCCL_FUNCTIONS(X) /* our name, symbol, result, parameters */ \
    X(error_text,     ncclGetErrorString,    const char *, (nccl_result)) \
    X(last_error,     ncclGetLastError,      const char *, (nccl_communicator)) \
    X(create_all,     ncclCommInitAll,       nccl_result,  (nccl_communicator *, int, const int *)) \
    X(split,          ncclCommSplit,         nccl_result,  (nccl_communicator, int, int, nccl_communicator *, NCCL_CONFIGURATION *)) \
    X(destroy,        ncclCommDestroy,       nccl_result,  (nccl_communicator)) \
    X(abort,          ncclCommAbort,         nccl_result,  (nccl_communicator)) \
    X(size,           ncclCommCount,         nccl_result,  (nccl_communicator, int *)) \
    X(rank,           ncclCommUserRank,      nccl_result,  (nccl_communicator, int *)) \
    X(device,         ncclCommCuDevice,      nccl_result,  (nccl_communicator, int *)) \
    X(state,          ncclCommGetAsyncError, nccl_result,  (nccl_communicator, nccl_result *)) \
    X(start_group,    ncclGroupStart,        nccl_result,  (void)) \
    X(end_group,      ncclGroupEnd,          nccl_result,  (void)) \
    X(all_reduce,     ncclAllReduce,         nccl_result,  (const void *, void *, size_t, unsigned, unsigned, nccl_communicator, cuda_stream)) \
    X(reduce_scatter, ncclReduceScatter,     nccl_result,  (const void *, void *, size_t, unsigned, unsigned, nccl_communicator, cuda_stream)) \
    X(all_gather,     ncclAllGather,         nccl_result,  (const void *, void *, size_t, unsigned, nccl_communicator, cuda_stream)) \
    X(broadcast,      ncclBroadcast,         nccl_result,  (const void *, void *, size_t, unsigned, int, nccl_communicator, cuda_stream)) \
    X(send,           ncclSend,              nccl_result,  (const void *, size_t, unsigned, int, nccl_communicator, cuda_stream)) \
    X(receive,        ncclRecv,              nccl_result,  (void *, size_t, unsigned, int, nccl_communicator, cuda_stream))
/* clang-format on */

enum {
#define X(name, theirs, value) name = (value),
    NCCL_CONSTANTS(X)
#undef X
};

typedef struct {
#define X(name, symbol, result, parameters) result(*name) parameters;
    NCCL_FUNCTIONS(X)
#undef X
} nccl_functions;
